"""Tests of the lesson window, and of references side by side."""

import numpy as np
import pytest
import scipy.io
from PIL import Image
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication

from segstudio.core.palette import get_distinct_colours
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.figures.plot_capture import capture_chart
from segstudio.gui.lessons.catalog import LESSONS
from segstudio.services.figures.panels import Caption, PlotPoints
from segstudio.services.runs.recipe import Recipe
from tests.driver import TIMEOUT_MS


@pytest.fixture
def small_app(launch, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 60, 3), np.uint8)).save(tmp_path / "photo.png")
    return launch(tmp_path / "photo.png")


def open_lesson(app, name):
    """Trigger the action of the lesson `name`, and return its bar and window once the first step is shown."""
    app.window.action_registry[f"help.lesson.{name}"].trigger()
    app.qtbot.waitUntil(lambda: app.window.lesson_actions.is_idle, timeout=TIMEOUT_MS)
    bar = app.window.lesson_actions.player.bar
    window = bar.window()
    window.resize(1280, 720)
    app.qtbot.waitUntil(lambda: window.is_idle and window.isActiveWindow(), timeout=TIMEOUT_MS)
    return bar, window


def test_lesson_sets_scenes_and_leaves_user_state_unchanged(small_app):
    app = small_app
    app.show_recipes(Recipe("kmeans"), Recipe("slic"))
    user_state = app.state.image_state.image, list(app.state.comparison.data.runs), app.window.saveState()
    last_image_path = app.window.settings.last_image_path
    bar, window = open_lesson(app, "linkages")
    comparison = window.state.comparison
    assert [pane.recipe.overrides["linkage"] for pane in comparison.panes] == ["single", "complete"]
    assert window.explain_panel.current_page.TITLE == "Dendrogram"
    assert (bar.position_label.text(), bar.back_button.isEnabled()) == ("1/3", False)
    assert bar.height() < 90

    app.click_widget(bar.playground_button)
    assert window.playground.window.isVisible()
    window.playground.window.close()
    window.activateWindow()
    app.qtbot.waitUntil(window.isActiveWindow)
    comparison.remove_pane(comparison.panes[0])
    app.press_shortcut("Ctrl+PgDown")
    assert (bar.position_label.text(), comparison.panes.index(comparison.active_pane)) == ("2/3", 1)
    app.click_widget(bar.next_button)
    assert (len(comparison.panes), bar.next_button.isEnabled(), window.explain_panel.isVisible()) == (3, False, False)

    app.click_widget(bar.close_button)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert app.window.lesson_actions.player is None
    assert (app.state.image_state.image, app.state.comparison.data.runs, app.window.saveState()) == user_state
    stored_settings = type(app.window.settings).load()
    assert (stored_settings.last_image_path, stored_settings.pane_recipe_data) == (last_image_path, [])


def test_lesson_window_closes_with_user_window_which_saves_its_own_panes(small_app):
    small_app.show_recipes(Recipe("kmeans"))
    _, window = open_lesson(small_app, "references")
    assert [pane.title for pane in window.state.comparison.panes] == ["Reference 1", "Reference 2", "Reference 3"]
    small_app.window.close()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert small_app.window.lesson_actions.player is None
    assert type(small_app.window.settings).load().get_pane_recipes() == [Recipe("kmeans")]


def test_last_lesson_chosen_during_the_construction_opens_in_one_window(small_app):
    small_app.window.action_registry["help.lesson.linkages"].trigger()
    QApplication.processEvents()
    _, window = open_lesson(small_app, "references")
    assert window.state.comparison.panes[0].title == "Reference 1"
    assert sum(type(widget) is type(window) for widget in QApplication.topLevelWidgets()) == 2


def test_closing_the_user_window_during_the_construction_closes_the_lesson_window(small_app):
    small_app.window.action_registry["help.lesson.linkages"].trigger()
    QApplication.processEvents()
    assert not small_app.window.lesson_actions.is_idle
    assert small_app.window.close()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert [widget for widget in QApplication.topLevelWidgets() if widget.isVisible()] == []


def test_reference_panes_show_each_reference_until_truth_changes(small_app, tmp_path):
    app, comparison = small_app, small_app.state.comparison
    rows, columns = np.indices((40, 60))
    references = [1 + (columns > 29), 1 + (rows > 9) + (rows > 29)]
    cells = np.array([[{"Segmentation": labels.astype(np.uint16)} for labels in references]], object)
    scipy.io.savemat(tmp_path / "photo.mat", {"groundTruth": cells})
    action = app.window.action_registry["segment.references"]
    assert not action.isEnabled()
    comparison.load_truth(tmp_path / "photo.mat")
    app.wait_until_idle()
    action.trigger()
    app.wait_until_idle()
    assert np.array_equal([pane.run.result.labels for pane in comparison.panes], references)
    assert app.state.view_state.style.view == ViewMode.CONSENSUS
    agreement_table = app.window.results_panel.agreement_panel.table
    assert (agreement_table.isVisible(), agreement_table.model().rowCount()) == (True, 2)
    app.open_explain_page("Feature space")
    assert app.window.explain_panel.current_page.TITLE == "Feature space"
    comparison.set_truth(None)
    app.wait_until_idle()
    assert [pane.run.recipe for pane in comparison.panes] == [Recipe()] * 2


def show_lesson_figure(app, window, lesson_name, step_index):
    """Show a step and the Figure dialog in the lesson `window`, and return the checked sources."""
    window.figure_launcher.dialog.close()
    window.lesson_actions.player.show_step(LESSONS[lesson_name], step_index)
    app.qtbot.waitUntil(lambda: window.is_idle, timeout=TIMEOUT_MS)
    window.figure_launcher.show_dialog()
    window.state.jobs.cancel_job(window.figure_launcher.dialog.preview)
    return window.figure_launcher.dialog.panel_list.list_checked_sources()


def test_lesson_figure_resets_title_ticks_plot_and_draws_panes_in_one_style(small_app):
    _, window = open_lesson(small_app, "references")
    sources = show_lesson_figure(small_app, window, "references", 0)
    assert sources[1].caption == Caption("Reference 2\n3 regions")
    assert window.state.comparison.truth.run_scores
    dialog = window.figure_launcher.dialog
    dialog.form.title_field.setText("Slide 1")
    dialog.panel_list.list.item(1).setCheckState(Qt.CheckState.Unchecked)

    show_lesson_figure(small_app, window, "references", 2)
    assert [run.recipe.method_name for run in window.results_panel.scores_panel.table.row_keys] == ["gestalt"]

    lines = show_lesson_figure(small_app, window, "closure", 1)[1].caption.text.splitlines()
    assert lines[2::2] == ["Covering 0.500", "Adjusted Rand 0.399"]

    *pane_sources, plot_source = show_lesson_figure(small_app, window, "cuts", 2)
    assert dialog.form.title_field.text() == "Minimum cut and normalized cut"
    assert plot_source.caption.text == "The split: Fiedler vector\nNormalized cuts: Criterion Ncut"
    contents = [source.capture()(None) for source in pane_sources]
    assert [(content.render_options.style.view, content.rgba) for content in contents] == [(ViewMode.COLOURS, None)] * 2


def test_plot_has_colours_of_pane_in_mean_and_distinct_views(small_app):
    app = small_app
    app.show_recipes(Recipe("kmeans", {"clusters": 3}))
    app.open_explain_page("Feature space")
    run = app.state.comparison.active_pane.run
    for view, expected in (
        (ViewMode.MEAN, run.overlay.mean_colours),
        (ViewMode.COLOURS, get_distinct_colours(app.state.comparison.data.get_colour_indices(run))),
    ):
        app.state.view_state.update_style(view=view)
        shapes = capture_chart(app.window.explain_panel.current_page.scatter, False).shapes
        colours = next(shape.colours for shape in shapes if isinstance(shape, PlotPoints))
        assert np.array_equal(np.unique(np.rint(255 * colours[:, :3]), axis=0), np.unique(expected[1:], axis=0))
