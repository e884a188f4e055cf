"""The Compare workspace: comparing, scoring and tuning runs, checked against the Python API."""

import csv

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import segstudio
from segstudio.core.palette import get_distinct_colours
from segstudio.engine.rendering import comparison_views
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.search.sweep_dialog import SweepDialog
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.runs.recipe import Recipe
from tests.driver import LEFT_BUTTON, NO_MODIFIER
from tests.sample_images import create_disc_image, load_sample_pixels


@pytest.fixture
def app(launch, tmp_path):
    Image.fromarray(load_sample_pixels("Coffee", 3)).save(tmp_path / "coffee.png")
    return launch(tmp_path / "coffee.png")


@pytest.fixture
def app_with_truth(launch, tmp_path):
    """Return the window on six discs, and its ground truth, in which disc 1 is split and disc 2 is absent."""
    pixels, truth = create_disc_image(150, 200)
    truth = np.where((truth == 1) & (np.arange(200) < 30), 7, truth * (truth != 2)).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "discs.png")
    Image.fromarray(truth).save(tmp_path / "discs_labels.png")
    app = launch(tmp_path / "discs.png")
    app.press_shortcut("Ctrl+G")
    app.select_file(tmp_path / "discs_labels.png")
    return app, truth


def get_results(app):
    return [pane.run.result for pane in app.state.comparison.panes]


def get_pixel_colour(app, pane, x, y):
    point = app.map_to_view(pane, x, y)
    return app.grab_pane(pane)[point.y(), point.x()].astype(int)


def unpack_rgb(packed_rgb):
    return np.array([packed_rgb >> 16, packed_rgb >> 8 & 255, packed_rgb & 255])


def test_sweep_of_two_parameters_arranges_panes_in_grid(app):
    app.select_item(app.window.parameter_panel.method_box, "Felzenszwalb")
    app.press_shortcut("Ctrl+P")
    dialog = app.get_dialog(SweepDialog)
    app.select_item(dialog.parameter_boxes[1], "Blur")
    dialog.value_fields[0].setText("30, 300, 900, 2000")
    assert not dialog.confirm_button.isEnabled()
    assert "12 panes" in dialog.message_label.text()
    dialog.value_fields[1].setText("0,5; 2")
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    grid = [(scale, sigma) for sigma in (0.5, 2) for scale in (30, 300, 900, 2000)]
    assert app.region_counts == [
        segstudio.segment(app.state.image_state.image, "felzenszwalb", scale=scale, sigma=sigma).count
        for scale, sigma in grid
    ]
    assert [pane.y() == app.panes[0].y() for pane in app.panes] == [True] * 4 + [False] * 4


def test_match_methods_equalises_counts_and_python_calls_reproduce_labels(app):
    target_count = app.region_counts[1]
    app.press_shortcut("Ctrl+M")
    app.wait_until_idle()
    assert all(abs(count - target_count) <= target_count / 10 for count in app.region_counts)
    for pane in app.state.comparison.panes:
        assert np.array_equal(
            eval(pane.recipe.to_python_call(app.state.image_state.image)).labels, pane.run.result.labels
        )
    app.click_pixel(3, 100, 50)
    app.wait_until_idle()
    x, y = app.state.comparison.selection[0]
    areas = [f"{np.sum(result.labels == result.labels[y, x]):,}" for result in get_results(app)]
    assert app.read_cells(app.window.results_panel.inspector.table)[1] == areas


def test_match_methods_from_over_pane_limits_clusters_to_over_level(launch, tmp_path):
    Image.fromarray(load_sample_pixels(step=6)).save(tmp_path / "small.png")
    app = launch(tmp_path / "small.png")
    app.show_recipes(Recipe("agglomerative", {"level": "over"}))
    app.press_shortcut("Ctrl+M")
    app.wait_until_idle()
    params = {result.method.name: result.params for result in get_results(app)}
    assert [params[name].clusters for name in ("kmeans", "mrf", "spectral")] == [20, 20, 40]
    assert params["ncut"].regions == params["agglomerative"].regions > 100


def test_agreement_table_shows_adjusted_rand_index_between_seeds(app):
    app.window.action_registry["segment.seeds"].trigger()
    app.wait_until_idle()
    assert [(result.method.name, result.params.seed) for result in get_results(app)] == [
        ("kmeans", seed) for seed in range(4)
    ]
    app.click_tab(app.window.results_panel.tabs.tabBar(), "Agreement")
    labels = [result.labels.ravel() for result in get_results(app)]
    expected = [
        [f"{adjusted_rand_score(row_labels, column_labels):.2f}" for column_labels in labels] for row_labels in labels
    ]
    assert app.read_cells(app.window.results_panel.agreement_panel.table) == expected


def test_region_colours_match_across_panes_and_persist_after_recut(app_with_truth):
    app, _ = app_with_truth
    app.show_recipes(Recipe(), Recipe("kmeans", {"clusters": 7}), Recipe("felzenszwalb", {"min_size": 400}))
    app.state.view_state.update_style(view=ViewMode.COLOURS, opacity=1)
    centres = [(x, y) for x in (40, 100, 164) for y in (40, 111)]
    colours = [[tuple(get_pixel_colour(app, pane, *centre)) for centre in centres] for pane in range(3)]
    assert colours[0] == colours[1] == colours[2]
    assert len(set(colours[0]) & {tuple(colour) for colour in get_distinct_colours(np.arange(1021))}) == 6
    app.enter_text(app.fields["regions"].box, "6")
    assert (
        sum(
            tuple(get_pixel_colour(app, 0, *centre)) == colour
            for centre, colour in zip(centres, colours[0], strict=True)
        )
        == 5
    )


def test_wipe_shows_one_run_on_each_side_of_divider(app):
    app.press_shortcut("Alt+2")
    app.press_shortcut("W")
    view = app.panes[1].view
    assert [pane.isVisible() for pane in app.panes] == [False, True, False]

    def match_mean_colours(x):
        """Return, for the runs of panes 1 and 2, whether the view shows that run's mean colour at (x, 50)."""
        runs = (app.state.comparison.panes[pane].run for pane in (1, 2))
        return [
            np.array_equal(get_pixel_colour(app, 1, x, 50), run.overlay.mean_colours[run.result.labels[50, x]])
            for run in runs
        ]

    assert (match_mean_colours(90), match_mean_colours(110)) == ([True, False], [False, True])
    app.drag_mouse(view, view.rect().center(), QPoint(view.width() - 30, 50))
    assert (match_mean_colours(110), len(app.state.comparison.selection)) == ([True, False], 0)
    app.press_shortcut("W")
    assert all(pane.isVisible() for pane in app.panes)


def test_consensus_view_colours_boundaries_by_vote_count(app_with_truth):
    app, _ = app_with_truth
    app.show_recipes(Recipe(), Recipe("gestalt", {"regions": 1}))
    app.press_shortcut("Alt+5")
    single_vote_pixel_count, unanimous_pixel_count = (
        (app.grab_pane(0)[:-40] == unpack_rgb(colour)).all(axis=2).sum()
        for colour in comparison_views.CONSENSUS_COLOURS[::2]
    )
    assert single_vote_pixel_count > 500
    assert unanimous_pixel_count == 0
    app.state.comparison.set_recipe(Recipe("gestalt", {"regions": 7}), app.state.comparison.panes[1])
    assert (app.grab_pane(0)[:-40] == unpack_rgb(comparison_views.CONSENSUS_COLOURS[2])).all(
        axis=2
    ).sum() == single_vote_pixel_count


def test_scores_panel_sorts_plots_and_recuts_from_curve(app_with_truth):
    app, truth = app_with_truth
    panel = app.window.results_panel.scores_panel

    # The table starts in descending order of covering; a click on a header sorts by that column.
    scores = sorted((segstudio.score(result, truth) for result in get_results(app)), key=lambda score: -score.covering)
    assert [row[2:4] for row in app.read_cells(panel.table)] == [
        [f"{score.covering:.3f}", f"{score.variation_of_information:.3f}"] for score in scores
    ]
    header = panel.table.horizontalHeader()
    app.qtbot.mouseClick(header.viewport(), LEFT_BUTTON, NO_MODIFIER, QPoint(header.sectionViewportPosition(3) + 12, 8))
    assert [float(row[3]) for row in app.read_cells(panel.table)] == sorted(
        round(score.variation_of_information, 3) for score in scores
    )

    # The plot has one point per run, and a curve over the cuts of the hierarchy.
    assert np.array(sorted(panel.plot.points.tolist())) == pytest.approx(
        np.array(sorted((score.splitting, score.merging) for score in scores))
    )
    [entry] = panel.plot.curves
    for regions, *error_terms in entry.scores.curve[::6]:
        cut_score = segstudio.score(entry.run.result.cut(regions=int(regions)), truth)
        assert error_terms == pytest.approx([cut_score.splitting, cut_score.merging])

    # A click on the curve recuts the run.
    app.click_chart(panel.plot, *entry.scores.curve[0, 1:])
    assert (app.region_counts[1], len(app.read_cells(panel.table))) == (1, 4)


def test_results_show_whole_names_columns_and_markers_with_nine_panes(app_with_truth):
    app, _ = app_with_truth
    results, panel = app.window.results_panel, app.window.results_panel.scores_panel
    app.show_recipes(*(Recipe("kmeans", {"clusters": 7, "seed": seed}) for seed in range(8)), Recipe("ncut"))
    table, metrics = panel.table, panel.table.fontMetrics()
    names = [row[1] for row in app.read_cells(table)]
    assert {"Normalized cuts", "k-means, seed 3", "Gestalt, over"} <= set(names)

    # The Right key reaches every score, and no column is partly hidden.
    shown_columns = set()
    table.setFocus()
    for _ in range(table.model().columnCount()):
        columns = {column for column in range(table.model().columnCount()) if not table.isColumnHidden(column)}
        assert table.horizontalHeader().length() <= table.viewport().width()
        assert len(columns) >= 3
        for row, cells in enumerate(app.read_cells(table)):
            title_rect = table.compute_title_rect(row)
            assert table.get_row_title(row).endswith(cells[1])
            assert title_rect.right() < table.viewport().width()
            assert title_rect.height() + metrics.height() < table.rowHeight(row)
            assert all(table.columnWidth(column) >= metrics.horizontalAdvance(cells[column]) + 14 for column in columns)
        shown_columns |= columns
        app.press_shortcut("Right")
    assert shown_columns == set(range(2, table.model().columnCount()))

    # Runs with equal scores get separate markers, and a click on one activates its pane.
    centres = panel.plot.compute_marker_centres()[[bool(entry.pane_numbers) for entry in panel.plot.entries]]
    assert pdist(panel.plot.points).min() == 0
    assert pdist(centres).min() >= 16
    app.qtbot.mouseClick(panel.plot, LEFT_BUTTON, NO_MODIFIER, QPoint(*centres[5].round().astype(int).tolist()))
    assert app.state.comparison.active_pane.run is [entry.run for entry in panel.plot.entries if entry.pane_numbers][5]
    assert {entry.text for entry in panel.plot.legend} == {"Gestalt", "k-means", "Normalized cuts", "all cuts"}

    for title, model, expected in (
        ("Region", results.inspector.model, "Normalized cuts\npane 9"),
        ("Agreement", results.agreement_panel.table.model(), "9 Normalized cuts"),
    ):
        app.click_tab(results.tabs.tabBar(), title)
        assert model.headerData(8, Qt.Orientation.Horizontal) == expected


def test_scores_panel_offers_adjacent_truth_file_and_keeps_top_row_visible(app_with_truth):
    app, truth = app_with_truth
    panel = app.window.results_panel.scores_panel
    app.state.comparison.set_truth(None)
    assert panel.load_sibling_button.text() == "Load discs_labels.png"
    panel.load_sibling_button.setFocus()
    app.press_shortcut("Space")
    app.wait_until_idle()
    assert panel.table.hasFocus()
    app.show_recipes(*(Recipe("slic", {"regions": regions}) for regions in range(900, 0, -100)))
    assert np.array_equal(app.state.comparison.truth.references[0], truth)
    assert (panel.table.row_keys[-1], panel.table.rowAt(0)) == (app.state.comparison.active_pane.run, 0)
    app.window.open_controller.open_sample("Coins")
    app.wait_until_idle()
    assert not panel.load_sibling_button.isVisible()


def test_error_view_colours_split_and_merged_regions(app_with_truth):
    app, _ = app_with_truth
    app.select_item(app.window.toolbar.view_selector, "Splits and merges")
    merged_colour, split_colour, correct_colour = (
        get_pixel_colour(app, 1, *point) for point in ((22, 40), (100, 40), (164, 40))
    )
    assert np.abs(merged_colour - unpack_rgb(comparison_views.MERGED_COLOUR)).max() < 60
    assert np.abs(split_colour - unpack_rgb(comparison_views.SPLIT_COLOUR)).max() < 60
    assert np.ptp(correct_colour) == 0
    app.window.open_controller.open_sample("Coins")
    app.wait_until_idle()
    assert (app.state.comparison.truth, app.state.view_state.style.view) == (None, ViewMode.OUTLINES)


def test_load_truth_rejects_size_mismatch_and_reports_both_sizes(app, tmp_path):
    Image.new("L", (30, 20)).save(tmp_path / "small.png")
    app.state.comparison.load_truth(tmp_path / "small.png")
    app.wait_until_idle()
    assert "30 × 20 pixels and the image is 200 × 134" in app.get_dialog().text()
    assert app.state.comparison.truth is None


def test_inspector_shows_copies_and_saves_region_statistics(app, tmp_path):
    app.click_pixel(1, 97, 50)
    result = get_results(app)[1]
    inspector = app.window.results_panel.inspector
    x, y = app.state.comparison.selection[0]
    expected = result.inspect(result.labels[y, x])
    detail = inspector.detail_box

    # The texture plots and the neighbour table match `Segmentation.inspect`.
    for kind in ("texture", "HOG"):
        app.click_widget(detail.measurement_selector.buttons[kind])
        app.wait_until_idle()
        assert (detail.texture_chart.values.tolist(), detail.direction_chart.values.tolist()) == tuple(
            map(list, expected.texture)
        )
    app.click_widget(detail.measurement_selector.buttons["neighbours"])
    app.wait_until_idle()
    assert [row[1] for row in app.read_cells(detail.neighbour_table)] == [
        f"{distance:.1f}" for distance in expected.neighbours["colour_distance"]
    ]

    # Save and Copy give the same rows, in which a run name that resembles a formula stays text.
    app.state.comparison.active_pane.run.name = "=1+1"
    app.click_widget(inspector.save_button)
    app.select_file(tmp_path / "region")
    app.click_widget(inspector.copy_button)
    app.wait_until_idle()
    rows = list(csv.reader((tmp_path / "region.csv").read_text("utf-8-sig").splitlines()))
    assert rows == [line.split("\t") for line in QGuiApplication.clipboard().text().splitlines()]
    column = {row[0]: row[2] for row in rows}
    assert (column["statistic"], int(column["area"])) == ("pane 2: =1+1", np.sum(result.labels == result.labels[y, x]))
    assert float(column["hog_from_40"]) == expected.texture.directions[2]


def test_saved_scores_match_the_python_api_in_the_displayed_order(app_with_truth, tmp_path):
    app, truth = app_with_truth
    scores_panel = app.window.results_panel.scores_panel
    app.click_widget(scores_panel.save_button)
    app.select_file(tmp_path / "scores")
    with (tmp_path / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(app.panes)
    for row, run in zip(rows, scores_panel.table.row_keys, strict=True):
        expected = segstudio.score(run.result, truth)
        assert (row["run"], int(row["regions"])) == (run.title, run.result.count)
        assert (float(row["covering"]), float(row["boundary_f"])) == pytest.approx(
            (expected.covering, expected.boundary_f)
        )


def test_compare_hides_the_image_status_until_the_project_has_objects(launch, tmp_path):
    Image.fromarray(load_sample_pixels("Coins")).save(tmp_path / "a.png")
    workspace = (app := launch(tmp_path)).window.workspace
    assert (workspace.filmstrip.isVisible(), workspace.filmstrip.done_button.isVisible()) == (True, False)
    workspace.region_converter.convert_regions(only_selected=False)
    app.wait_until_idle()
    workspace.show_workspace(WorkspaceMode.COMPARE)
    assert workspace.filmstrip.done_button.isVisible()


def test_tuning_dialog_finds_and_saves_best_recipe(app_with_truth, tmp_path):
    app, truth = app_with_truth
    app.press_shortcut("Ctrl+Shift+T")
    dialog = app.window.segment_actions.tuning_dialog
    dialog.time_limit_box.setValue(600)

    # Start the search, and stop it once all eleven methods have a row.
    app.click_widget(dialog.start_button)
    app.qtbot.waitUntil(lambda: len(app.read_cells(dialog.table)) == 11, timeout=120_000)
    app.click_widget(dialog.start_button)
    app.wait_until_idle()
    best_covering = float(app.read_cells(dialog.table)[0][0])
    assert best_covering >= max(float(row[1]) for row in app.read_cells(dialog.table))

    # The saved recipe reproduces the best covering when it is loaded.
    app.click_widget(dialog.save_button)
    app.select_file(tmp_path / "best")
    dialog.close()
    app.window.action_registry["file.load_recipe"].trigger()
    app.select_file(tmp_path / "best.toml")
    assert segstudio.score(app.state.comparison.active_pane.run.result, truth).covering == pytest.approx(
        best_covering, abs=5e-4
    )


def test_tuning_dialog_names_missing_truth_file(app, tmp_path):
    app.press_shortcut("Ctrl+Shift+T")
    app.window.segment_actions.tuning_dialog.images_field.setText(str(tmp_path))
    app.click_widget(app.window.segment_actions.tuning_dialog.start_button)
    app.wait_until_idle()
    assert "coffee_labels.png" in app.window.segment_actions.tuning_dialog.message_label.text()
