"""The Explain panel: its plots match the engine, and are linked to the canvas in both directions."""

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint

import segstudio
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.registry.methods import METHODS
from segstudio.gui.plots.dendrogram import compute_cut_height
from segstudio.services.runs.recipe import Recipe
from tests.driver import SHIFT_MODIFIER
from tests.sample_images import create_noise_image, load_sample_pixels


@pytest.fixture
def app(launch, tmp_path):
    Image.fromarray(load_sample_pixels("Coffee", 2)).save(tmp_path / "coffee.png")
    return launch(tmp_path / "coffee.png")


def get_active_result(app):
    return app.state.comparison.active_pane.run.result


def test_working_result_is_computed_once_and_only_on_demand(app, monkeypatch):
    calls = []
    original_constructor = WorkingResult.from_result
    monkeypatch.setattr(
        WorkingResult, "from_result", lambda *arguments: calls.append(1) or original_constructor(*arguments)
    )
    app.click_pixel(1, 145, 75)
    app.wait_until_idle()
    assert calls == []
    app.open_explain_page("Dendrogram")
    app.enter_text(app.fields["regions"].box, "9")
    app.wait_until_idle()
    assert calls == [1]


def test_dendrogram_recuts_on_drag_and_links_branches_to_canvas(app):
    page = app.open_explain_page("Dendrogram")
    tree = get_active_result(app).tree
    plot, layout = page.dendrogram_plot, page.explanation

    # Dragging the cut line, or clicking the height curve, recuts the same tree.
    drag_end = plot.map_to_position(5, 0.3).toPoint()
    app.drag_mouse(plot, plot.map_to_position(5, compute_cut_height(tree, app.region_counts[1])).toPoint(), drag_end)
    assert app.region_counts[1] == plot.region_count == tree.count_regions_at(plot.map_to_values(drag_end)[1]) > 20
    assert get_active_result(app).tree is tree
    app.click_chart(page.height_plot, 4, 0.5)
    assert app.region_counts[1] == 4
    assert page.height_plot.heights[3] == tree.heights[-4]

    # Hovering over the canvas highlights a leaf; hovering over a leaf dims the rest of the canvas.
    app.move_mouse(app.panes[1].view, app.map_to_view(1, 145, 75))
    assert plot.highlighted_node == layout.leaf_map[app.state.view_state.hover_point[::-1]]
    undimmed_canvas = app.grab_pane(1)
    app.move_mouse(plot, plot.map_to_position(layout.xs[40], 0.01).toPoint())
    assert np.array_equal(app.state.view_state.explain_overlay.rgba[..., 3] == 0, layout.leaf_map == 40)
    corner = app.map_to_view(1, 280, 30).toTuple()[::-1]
    assert app.grab_pane(1)[corner] == pytest.approx(undimmed_canvas[corner] * 105.0 / 255, abs=2)

    # Clicking a leaf selects its point.
    app.click_chart(plot, layout.xs[40], 0.01)
    assert app.state.comparison.selection.tolist() == [layout.points[40].tolist()]


def test_dendrogram_shows_larger_top_cluster_for_single_than_complete_linkage(app):
    largest_areas = []
    for linkage in ("single", "complete"):
        app.show_recipes(Recipe("agglomerative", {"linkage": linkage, "regions": 12}))
        layout = app.open_explain_page("Dendrogram").explanation
        largest_areas.append(layout.areas[:-11].max())
        assert largest_areas[-1] == get_active_result(app).stats()["area"].max()
    assert largest_areas[0] > 1.5 * largest_areas[1]


def test_feature_pages_show_method_features_and_link_to_canvas(app):
    app.show_recipes(Recipe("slic", {"sigma": 1, "features": "lab+gradient"}))
    features = segstudio.features(app.state.image_state.image, "lab+gradient", sigma=1)

    # The gallery captions give the feature values of the hovered pixel.
    gallery = app.open_explain_page("Features").thumbnails
    app.move_mouse(gallery.viewport(), gallery.compute_tile_rect(1).center().toPoint())
    x, y = app.state.view_state.hover_point
    assert abs(x - 150) + abs(y - 100) < 6
    assert [float(caption.split(": ")[1]) for caption in gallery.captions] == pytest.approx(features[y, x], abs=0.051)

    # The scatter plot shows the two selected features.
    page = app.open_explain_page("Feature space")
    app.select_item(page.axis_boxes[0], "a*")
    app.select_item(page.axis_boxes[1], "df/dy")
    xs, ys = page.explanation.positions.T
    assert np.array_equal(page.scatter.points, features[ys, xs][:, [1, 4]])

    # Clicking a point selects its pixel; hovering over the canvas moves the marker.
    outlier = page.scatter.points[:, 1].argmax()
    app.click_chart(page.scatter, *page.scatter.points[outlier])
    assert app.state.comparison.selection.tolist() == [[xs[outlier], ys[outlier]]]
    labels = get_active_result(app).labels[ys, xs]
    assert np.array_equal(page.scatter.colours[:, 3] > 200, labels == labels[outlier])
    app.move_mouse(app.panes[0].view, app.map_to_view(0, 30, 40))
    assert np.array_equal(page.scatter.marker, features[app.state.view_state.hover_point[::-1]][[1, 4]])


def test_iterations_slider_steps_through_kmeans_centres(app):
    app.show_recipes(Recipe("kmeans", {"clusters": 4}))
    page = app.open_explain_page("Iterations")
    lab = segstudio.features(app.state.image_state.image)
    labels = get_active_result(app).labels
    means = np.array([lab[labels == label].mean(axis=0) for label in range(1, 5)])
    assert page.scatter.overlay.centres == pytest.approx(means[:, page.axis_indices], abs=1)
    assert app.state.view_state.explain_overlay.rgba is None
    page.slider.setFocus()
    app.press_shortcut("Home")
    assert page.caption.text() == "The seeds"
    assert np.array_equal(page.scatter.overlay.centres, page.explanation.centres[0][:, page.axis_indices])
    assert len(np.unique(app.state.view_state.explain_overlay.rgba.reshape(-1, 4), axis=0)) == 4


def test_climb_page_shows_mean_shift_trajectory_of_clicked_pixel(app):
    app.show_recipes(Recipe("meanshift"))
    page = app.open_explain_page("Climb")
    assert len(page.scatter.overlay.modes) == len(page.scatter.points)
    app.click_pixel(0, 100, 60)
    app.wait_until_idle()
    x, y = app.state.comparison.selection[0]
    [trajectory] = page.scatter.overlay.trajectories
    assert trajectory[0] == pytest.approx(
        segstudio.features(app.state.image_state.image, "luv")[y, x, page.axis_indices], abs=1e-3
    )
    assert app.state.view_state.explain_overlay.path[0].tolist() == [x + 0.5, y + 0.5]
    assert len(app.state.view_state.explain_overlay.path) == len(trajectory)

    # Clicking the close-up starts a trajectory at another pixel.
    app.drag_mouse(page.magnifier, QPoint(20, 20), QPoint(20, 20))
    app.wait_until_idle()
    assert (
        app.state.view_state.explain_overlay.path[0].tolist()
        == (app.state.comparison.selection[0] + 0.5).tolist()
        != [x + 0.5, y + 0.5]
    )


@pytest.mark.parametrize(("method", "title"), [("felzenszwalb", "Merge rule"), ("gestalt", "Cues")])
def test_neighbour_is_selectable_in_table_and_on_canvas(app, method, title):
    app.show_recipes(Recipe(method))
    assert app.open_explain_page(title) is None
    assert "Click a region" in app.window.explain_panel.message_label.text()
    app.click_pixel(0, 280, 30)
    app.wait_until_idle()
    page = app.window.explain_panel.current_page
    result = get_active_result(app)
    neighbours = result.inspect(result.labels[30, 280]).neighbours["label"].tolist()
    assert set(neighbours) <= set(page.table.row_keys)

    # Shift+click on the canvas selects the neighbour in the table.
    largest = max(neighbours, key=lambda label: np.sum(result.labels == label))
    stats = result.stats()
    app.click_pixel(0, stats["inside_x"][largest - 1], stats["inside_y"][largest - 1], SHIFT_MODIFIER)
    app.wait_until_idle()
    assert page.table.current_key == largest

    # Selecting a row highlights that neighbour and plots its merge terms.
    app.click_cell(page.table, 1)
    entry = page.explanation[-1][1]
    assert set(result.labels[app.state.view_state.explain_overlay.rgba[..., 0] == 255]) == {entry.neighbour}
    lengths = [sum(part[0] for part in row.segments) for row in page.bars.rows]
    expected = (
        entry.shapley_values
        if method == "gestalt"
        else [entry.weight, *(side.internal_difference + side.threshold for side in entry.components)]
    )
    assert lengths == pytest.approx(expected)


def test_ncut_pages_show_splits_eigenvectors_and_affinities(app):
    app.show_recipes(Recipe("ncut"), Recipe("ncut", {"criterion": "mincut", "regions": 2}))

    # Clicking a split recuts the run. The minimum cut has a lower weight but a higher Ncut value.
    page = app.open_explain_page("Splits")
    assert np.array_equal(page.ncut_chart.values, get_active_result(app).tree.ncuts[::-1])
    app.click_chart(page.ncut_chart, 0.5, 1)
    assert (app.region_counts[0], page.ncut_chart.current_index) == (2, 0)
    normalized_splits = page.explanation
    app.click_pixel(1, 150, 100)
    app.wait_until_idle()
    assert page.explanation.cut_weight < normalized_splits.cut_weight
    assert page.explanation.ncuts[0] > normalized_splits.ncuts[0]

    # Clicking an eigenvalue overlays its eigenvector: red where positive, blue where negative.
    page = app.open_explain_page("Eigenvectors")
    spectrum = page.explanation[0]
    assert np.array_equal(page.eigenvalue_chart.values, spectrum.eigenvalues)
    app.click_chart(page.eigenvalue_chart, 2.5, 0)
    overlay_rgba = app.state.view_state.explain_overlay.rgba.astype(int)
    vector = spectrum.eigenvectors[2][spectrum.nodes - 1]
    assert page.thumbnails.current_index == 2
    assert np.all((overlay_rgba[..., 0] - overlay_rgba[..., 2]) * vector >= 0)

    # The plot shows the affinities of the selected node; closing the panel clears the overlay.
    page = app.open_explain_page("Affinities")
    assert page.explanation.node == spectrum.nodes[tuple(app.state.comparison.selection[0][::-1])]
    assert np.array_equal(page.weight_chart.values, page.explanation.weights)
    app.press_shortcut("Ctrl+I")
    assert app.state.view_state.explain_overlay.is_empty


def test_graph_pages_follow_cut_and_link_to_canvas(app):
    app.show_recipes(Recipe("ncut", {"regions": 2}))
    page = app.open_explain_page("Affinity matrix")
    assert set(page.explanation.node_labels) == {1, 2}
    app.enter_text(app.fields["regions"].box, "5")
    app.wait_until_idle()
    assert len(page.region_order_plot.marks[1].endpoints) == 5 * 4
    assert page.region_order_plot.plot_rect.width() == page.region_order_plot.plot_rect.height()

    # Clicking the whole graph selects that pixel, and shows the edges around it.
    page = app.open_explain_page("Graph")
    assert page.explanation.box == (0, 0, 300, 200)
    app.click_chart(page.cut_plot, 250, -40)
    assert app.state.comparison.selection[0] == pytest.approx([250, 40], abs=2)
    assert page.explanation.endpoints[..., 0].min() > 50
    assert [row[4] for row in page.weight_plot.get_data_rows()[1:]] == page.explanation.weights.tolist()

    # Clicking a point of the embedding selects a pixel of its node, which the marker then shows.
    page = app.open_explain_page("Embedding")
    app.click_chart(page.scatter, *page.scatter.points[0])
    app.state.view_state.set_image_hover_point(None)
    assert (page.scatter.x_axis.title, page.scatter.y_axis.title) == ("eigenvector 2", "eigenvector 3")
    assert page.scatter.map_to_position(*page.scatter.marker).toTuple() == pytest.approx(
        page.scatter.map_to_position(*page.scatter.points[0]).toTuple(), abs=2
    )


def test_energy_and_density_pages_step_through_history(app):
    app.show_recipes(Recipe("mrf", {"clusters": 3}))
    page = app.open_explain_page("Energy")
    assert [entry.text for entry in page.energy_plot.legend] == ["total", "data term", "smoothness term"]
    assert app.state.view_state.explain_overlay.is_empty
    app.click_chart(page.energy_plot, 1, 0)
    assert (page.slider.value(), page.change_chart.current_index) == (1, 0)
    colours = page.compute_region_colours()[page.explanation.labels[page.explanation.cluster_maps[1]]]
    assert np.array_equal(app.state.view_state.explain_overlay.rgba[..., :3], colours)

    app.show_recipes(Recipe("meanshift"))
    page = app.open_explain_page("Density")
    page.slider.setFocus()
    app.press_shortcut("Home")
    starts = page.explanation.space.points[page.axis_indices, :400]
    assert page.density_plot.marks[-1].points == pytest.approx(page.density_plot.to_fractions(*starts), abs=1e-4)
    app.select_item(page.axis_boxes[1], page.axis_boxes[0].currentText())
    assert page.density_plot.y_axis.title == "step"


def create_disconnected_image():
    """Return a noise image that a vertical band of NaN divides in two."""
    pixels = create_noise_image(60, 80, 5)
    pixels[:, 38:42] = np.nan
    return pixels


@pytest.mark.parametrize(
    ("pixels", "overrides"),
    [
        (np.zeros((1, 1)), {}),
        (np.zeros((30, 40)), {}),
        (load_sample_pixels()[:1], {}),
        (create_disconnected_image(), {"resolution": 0.002}),
    ],
    ids=["one pixel", "constant", "one row", "downscaled and disconnected"],
)
def test_every_page_shows_result_or_message_for_degenerate_image(app, pixels, overrides):
    errors = []
    app.state.notifier.error_reported.connect(errors.append)
    app.state.image_state.load_image("odd", lambda: segstudio.open_image(pixels))
    app.wait_until_idle()
    app.press_shortcut("Ctrl+I")
    panel = app.window.explain_panel
    for method in METHODS:
        app.show_recipes(Recipe(method, overrides))
        app.state.comparison.set_selection(np.array([(0, 0)]))
        for tab_index in range(panel.tabs.count()):
            panel.tabs.setCurrentIndex(tab_index)
            app.qtbot.waitUntil(lambda: not app.state.jobs.find_job(panel), timeout=60_000)
            assert not app.window.grab().isNull()
            assert panel.current_page or panel.message_label.text().endswith(".")
    assert errors == []
