"""Tests of opening images, exporting results and restoring the previous session."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QImage

from segstudio import paths
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.gui.widgets import theme
from segstudio.io.images.reader import read_image
from segstudio.io.images.sample_images import (
    GENERATED_SAMPLE_FILES,
    SAMPLE_FILES,
    get_sample_path,
    get_sample_truth_path,
)
from segstudio.io.labels.reader import read_ground_truth
from segstudio.services.runs.recipe import Recipe
from tests.driver import LEFT_BUTTON, NO_MODIFIER, compute_default_region_counts
from tests.sample_images import create_noise_image, load_sample_pixels


@pytest.fixture
def image_path(tmp_path):
    Image.fromarray(load_sample_pixels()).save(tmp_path / "a & b.png")
    return tmp_path / "a & b.png"


def test_sample_files_are_installed():
    assert [name for name in SAMPLE_FILES if not get_sample_path(name).is_file()] == []


@pytest.mark.parametrize("title", GENERATED_SAMPLE_FILES)
def test_generated_sample_has_distinct_references(title):
    image = read_image(path := get_sample_path(title))
    references = read_ground_truth(get_sample_truth_path(path), image.shape)
    assert len({labels.tobytes() for labels in references}) == (3 if title == "Ambiguous scene" else 1)
    assert image.has_next_frame == (title == "Gestalt: Common fate")


def test_generated_sample_opens_with_scores_and_offers_motion_only_with_next_frame(app):
    app.show_recipes(Recipe("kmeans", {"clusters": 2}))
    comparison = app.window.state.comparison
    for title, has_truth, has_motion in (("Gestalt: Common fate", True, True), ("Coins", False, False)):
        app.window.action_registry[f"file.sample.{title}"].trigger()
        app.wait_until_idle()
        assert bool(comparison.truth and comparison.active_pane.run in comparison.truth.run_scores) == has_truth
        assert app.fields["features"].option_actions["motion"].isVisible() == has_motion
        assert app.window.workspace.project_controller.project.file_path is None


def test_drop_opens_file_with_copy_action_and_adds_it_to_recent(app, image_path):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(image_path)])
    drop_event = QDropEvent(
        QPointF(9, 9), Qt.DropAction.MoveAction | Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, NO_MODIFIER
    )
    app.window.dropEvent(drop_event)
    app.wait_until_idle()
    assert (app.state.image_state.image.path, drop_event.dropAction()) == (image_path, Qt.DropAction.CopyAction)
    recent_menu = app.window.action_registry.get_menu("file.recent")
    recent_menu.aboutToShow.emit()
    assert [action.text().split("  ")[0] for action in recent_menu.actions()] == ["a && b.png"]


def test_paste_opens_clipboard_image(app, image_path):
    QGuiApplication.clipboard().setImage(QImage(str(image_path)))
    app.press_shortcut("Ctrl+V")
    app.wait_until_idle()
    QGuiApplication.clipboard().clear()
    assert np.array_equal(app.state.image_state.image.pixels, load_sample_pixels())


def test_open_reports_invalid_file_and_keeps_results(app, tmp_path):
    (tmp_path / "<b>.png").write_text("not an image")
    app.window.open_controller.open_path(tmp_path / "<b>.png")
    app.wait_until_idle()
    assert "<b>.png. It is not an image" in app.get_dialog().text()
    assert app.get_dialog().textFormat() == Qt.TextFormat.PlainText
    assert app.region_counts == compute_default_region_counts()


def test_plane_selector_opens_plane_of_stack(launch, tmp_path):
    stack = np.stack([create_noise_image(30, 40, 2, seed).transpose(2, 0, 1) for seed in range(3)])
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    app = launch(tmp_path / "stack.tif")
    app.enter_text(app.get_axis_control("Z").number_box, "3")
    app.wait_until_idle()
    assert np.array_equal(app.state.comparison.active_pane.run.result.image.pixels, stack[2].transpose(1, 2, 0))


def test_export_writes_selection_in_format_of_file_extension(app, tmp_path):
    labels = app.state.comparison.active_pane.run.result.labels
    app.click_pixel(1, 290, 150)
    app.press_shortcut("Ctrl+E")
    dialog = app.get_dialog(ResultExportDialog)
    dialog.selection_button.click()
    app.enter_text(dialog.path_field, str(tmp_path / "cup.tif"))
    app.wait_until_idle()
    assert np.array_equal(tifffile.imread(tmp_path / "cup.tif"), labels * (labels == labels[150, 290]))


def test_export_dialog_reports_errors_and_confirms_overwrite(launch, image_path):
    app = launch(image_path)
    app.press_shortcut("Ctrl+E")
    dialog = app.get_dialog(ResultExportDialog)
    assert dialog.path_field.text() == str(image_path.with_name("a & b_labels.png"))
    for output_path, expected_cause in (
        (image_path, "the image itself"),
        (image_path / "mask.png", "a file has that name"),
    ):
        app.enter_text(dialog.path_field, str(output_path))
        app.wait_until_idle()
        assert expected_cause in dialog.error_label.text()

    existing_path = image_path.with_name("existing.npy")
    existing_path.write_bytes(b"existing")
    app.enter_text(dialog.path_field, str(existing_path))
    app.wait_until_idle()
    assert existing_path.read_bytes() == b"existing"
    app.click_widget(next(button for button in app.get_dialog().buttons() if "Replace" in button.text()))
    app.wait_until_idle()
    assert np.array_equal(np.load(existing_path), app.state.comparison.active_pane.run.result.labels)


def test_export_finishes_when_window_closes(app, tmp_path):
    app.press_shortcut("Ctrl+E")
    app.enter_text(app.get_dialog(ResultExportDialog).path_field, str(tmp_path / "mask.npy"))
    app.window.close()
    assert np.array_equal(np.load(tmp_path / "mask.npy"), app.state.comparison.active_pane.run.result.labels)


def test_launch_restores_previous_session_and_reset_restores_defaults(launch, image_path):
    first_app = launch(image_path)
    first_app.enter_text(first_app.fields["regions"].box, "33")
    first_app.panes[1].view.setFocus()
    first_app.press_shortcut("Ctrl+T")
    first_app.press_shortcut("Alt+2")
    first_app.window.dock_layout.results_dock.hide()
    first_app.window.action_registry["view.theme.dark"].trigger()
    first_app.window.close()

    second_app = launch()
    assert second_app.state.image_state.image.path == image_path
    assert second_app.region_counts == first_app.region_counts
    assert second_app.state.view_state.style.view == ViewMode.MEAN
    assert second_app.region_counts[1:3] == [33, 33]
    assert not second_app.window.dock_layout.results_dock.isVisible()
    assert second_app.window.palette().window().color().name() == theme.colours.window == "#22252a"
    second_app.window.action_registry["view.reset_layout"].trigger()
    second_app.wait_until_idle()
    assert second_app.region_counts == compute_default_region_counts(image_path)
    assert second_app.window.dock_layout.results_dock.isVisible()


@pytest.mark.parametrize(
    "settings_json", ["{", "[1]", '{"panes": [{"method": "gone"}], "last_image": "gone.png", "view": 3}']
)
def test_launch_uses_defaults_for_corrupt_settings(launch, settings_json):
    (paths.get_settings_directory() / "window.json").write_text(settings_json)
    app = launch()
    assert (app.state.image_state.image.name, app.region_counts) == ("coffee.png", compute_default_region_counts())
