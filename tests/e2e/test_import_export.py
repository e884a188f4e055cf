"""The export, import and batch dialogs."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

import segstudio
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.gui.exchange.import_dialog import ImportDialog
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.gui.state.view_state import WorkspaceMode
from tests.annotate_driver import AnnotateDriver
from tests.sample_images import create_disc_image

PIXELS, TRUTH = create_disc_image(150, 200)
MARKUP_CLASS_NAME = "<b>cat</b>"


@pytest.fixture
def project_directory(tmp_path):
    """Return a project with three objects; `tmp_path` also gets its COCO export and an unlabelled copy."""
    (project_directory := tmp_path / "photos").mkdir()
    for name in ("a.png", "b.png", "c.png"):
        Image.fromarray(PIXELS).save(project_directory / name)
    shutil.copytree(project_directory, tmp_path / "unlabelled")
    with segstudio.open_project(project_directory) as project:
        project.add_object("a.png", TRUTH == 1, MARKUP_CLASS_NAME)
        project.add_object("a.png", (TRUTH == 2) | (TRUTH == 6), "dog")
        project.add_object("b.png", TRUTH == 3, "dog")
        project.export("coco", tmp_path / "coco")
    return project_directory


def submit_dialog(app, dialog):
    """Click the confirm button of `dialog`, wait until idle, and return its result message."""
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    return dialog.message_label.text()


def read_coco_masks(export_directory):
    data = json.loads((export_directory / "annotations" / "instances_default.json").read_text())
    polygon_codes = [
        coco_mask.frPyObjects(annotation["segmentation"], *TRUTH.shape) for annotation in data["annotations"]
    ]
    return [coco_mask.decode(coco_mask.merge(codes)).astype(bool).tolist() for codes in polygon_codes]


def test_export_dialog_writes_project_or_selection_and_reports_summary(launch, project_directory):
    annotator = AnnotateDriver(app := launch(project_directory))
    annotator.press_shortcuts("I")
    annotator.draw_stroke((100, 40))
    annotator.press_shortcuts("Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)

    # The project export omits the unfinished image.
    assert "3 objects on 2 images" in submit_dialog(app, dialog)
    assert "Left out as unfinished: c.png" in dialog.details_box.toPlainText()
    assert read_coco_masks(project_directory / "export-coco") == [
        np.isin(TRUTH, labels).tolist() for labels in (1, (2, 6), 3)
    ]

    # The selection is exported to its own directory.
    app.select_item(dialog.scope_box, "The selection: 1 object")
    submit_dialog(app, dialog)
    assert read_coco_masks(project_directory / "export-coco-a") == [np.isin(TRUTH, (2, 6)).tolist()]

    # YOLO cannot store an object with two parts, which the summary reports.
    app.select_item(dialog.format_box, "YOLO")
    assert dialog.copy_images_checkbox.isChecked()
    assert "1 object changed" in submit_dialog(app, dialog)
    assert "2 separate parts became 1" in dialog.details_box.toPlainText()

    # Exported images are not listed as project images.
    dialog.reject()
    annotator.rescan_directory()
    assert annotator.workspace.navigator.listing.paths == ["a.png", "b.png", "c.png"]


def test_export_includes_edit_that_ends_while_dialog_is_open(launch, project_directory):
    annotator = AnnotateDriver(app := launch(project_directory))
    annotator.press_shortcuts("I", "Ctrl+A", "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    annotator.workspace.editor.delete_selection()
    submit_dialog(app, dialog)
    assert read_coco_masks(project_directory / "export-coco") == [(TRUTH == 3).tolist()]


def test_tiff_export_includes_pixel_size_override(launch, project_directory):
    app = launch(project_directory)
    app.enter_text(app.window.image_panel.pixel_size_field, "0.5 um")
    app.wait_until_idle()
    AnnotateDriver(app).view.setFocus()
    AnnotateDriver(app).press_shortcuts("I", "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    dialog.format_box.setCurrentIndex(dialog.format_box.findData("tiff"))
    submit_dialog(app, dialog)
    pixel_sizes = {
        path.name[0]: segstudio.open_image(path).pixel_size
        for path in (project_directory / "export-tiff").rglob("*.tif")
    }
    assert pixel_sizes == {"a": segstudio.PixelSize(0.5, 0.5, "µm"), "b": None}


def test_export_dialog_reports_error_when_no_image_is_finished(launch, project_directory):
    annotator = AnnotateDriver(app := launch(project_directory))
    annotator.press_shortcuts("I", "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    dialog.only_finished_checkbox.click()
    assert "no image here is finished" in submit_dialog(app, dialog)
    assert not (project_directory / "export-coco").exists()
    dialog.only_finished_checkbox.click()
    assert "every pixel is the same" in submit_dialog(app, dialog)


def test_export_dialog_keeps_focus_and_layout_and_opens_output_directory(launch, project_directory, monkeypatch):
    annotator = AnnotateDriver(app := launch(project_directory))
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened_urls.append)
    annotator.press_shortcuts("I", "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    app.qtbot.waitUntil(dialog.isActiveWindow)
    position_before = dialog.output_field.mapTo(dialog, dialog.output_field.rect().topLeft())
    assert not dialog.show_directory_button.isVisible()
    app.enter_text(dialog.output_field, "out")
    app.wait_until_idle()
    assert dialog.focusWidget() is dialog.output_field
    assert dialog.output_field.mapTo(dialog, dialog.output_field.rect().topLeft()) == position_before
    app.click_widget(dialog.show_directory_button)
    assert opened_urls == [QUrl.fromLocalFile(project_directory / "out")]


def test_export_dialog_writes_selected_region_as_object(launch, project_directory):
    app = launch(project_directory / "c.png")
    app.click_pixel(1, 36, 40)
    app.press_shortcut("Ctrl+E")
    app.click_widget(app.find_dialog_button(ResultExportDialog, "objects"))
    dialog = app.get_dialog(ObjectExportDialog)
    labels = app.state.comparison.active_pane.run.result.labels
    app.select_item(dialog.scope_box, "The selection: 1 region")
    submit_dialog(app, dialog)
    assert read_coco_masks(project_directory / "export-coco-c") == [(labels == labels[40, 36]).tolist()]


def preview_import(annotator, path):
    """Open the import dialog, enter `path`, and return the dialog once its preview is ready."""
    annotator.press_shortcuts("Ctrl+Shift+I")
    dialog = annotator.app.get_dialog(ImportDialog)
    assert dialog.focusWidget() is dialog.source_field
    annotator.app.enter_text(dialog.source_field, str(path))
    annotator.app.wait_until_idle()
    assert dialog.isVisible()
    return dialog


def test_import_dialog_previews_matches_and_imports_in_one_undo_step(launch, project_directory, tmp_path):
    (tmp_path / "unlabelled" / "b.png").unlink()
    annotator = AnnotateDriver(app := launch(tmp_path / "unlabelled"))

    # A missing image blocks the import until the user opts to skip it.
    dialog = preview_import(annotator, tmp_path / "coco")
    assert app.read_cells(dialog.table) == [["b.png", "0", "No such image"], ["a.png", "2", "Matched"]]
    assert not dialog.confirm_button.isEnabled()
    assert dialog.table.y() > dialog.replace_checkbox.mapTo(dialog, dialog.replace_checkbox.rect().center()).y()
    dialog.skip_missing_checkbox.click()
    app.click_widget(dialog.confirm_button)
    app.activate_window()
    assert [mask.tolist() for mask in annotator.masks] == [np.isin(TRUTH, labels).tolist() for labels in (1, (2, 6))]
    assert [object_class.name for object_class in annotator.workspace.project_controller.project.ordered_classes] == [
        MARKUP_CLASS_NAME,
        "dog",
    ]

    # One undo removes the imported objects and classes.
    annotator.press_shortcuts("Ctrl+Z")
    assert (annotator.masks, annotator.workspace.project_controller.project.classes) == ([], {})


def test_import_as_truth_creates_no_project(launch, project_directory, tmp_path):
    annotator = AnnotateDriver(app := launch(tmp_path / "unlabelled"))
    app.click_widget(preview_import(annotator, tmp_path / "coco").use_as_truth_button)
    app.wait_until_idle()
    assert np.array_equal(app.state.comparison.truth.references[0], (TRUTH == 1) + 2 * np.isin(TRUTH, (2, 6)))
    assert not annotator.workspace.project_controller.project.has_file


def test_batch_dialog_applies_active_recipe_and_names_failed_file(launch, project_directory):
    (project_directory / "bad.png").touch()
    app = launch(project_directory)
    app.press_shortcut("Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    assert "3 images segmented, 1 failed" in submit_dialog(app, dialog)
    assert "bad.png" in dialog.details_box.toPlainText()
    assert np.array_equal(
        Image.open(project_directory / "results" / "c_labels.png"), app.state.comparison.active_pane.run.result.labels
    )
    assert "3 up to date" in submit_dialog(app, dialog)


def test_export_dialog_applies_format_defaults_and_options(launch, project_directory):
    annotator = AnnotateDriver(app := launch(project_directory))
    annotator.press_shortcuts("I", "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    assert dialog.polygons_checkbox.isChecked()
    app.select_item(dialog.format_box, "LabelMe")
    assert not dialog.polygons_checkbox.isChecked()
    app.select_item(dialog.format_box, "YOLO")
    dialog.boxes_checkbox.click()
    assert not any(box.isVisible() for box in (dialog.simplify_checkbox, dialog.tiles_checkbox, dialog.split_box))
    app.click_widget(dialog.advanced_button)
    app.select_item(dialog.split_box, "Set aside for validation")
    app.click_widget(dialog.advanced_button)
    assert dialog.split_box.isVisible()
    assert "every bounding box is the same" in submit_dialog(app, dialog)
    image_paths = (project_directory / "export-yolo/images").rglob("*.png")
    assert sorted(path.parent.name for path in image_paths) == ["train", "val"]


def test_export_dialog_writes_table_of_measurements(launch, project_directory):
    with segstudio.open_project(project_directory) as project:
        project.set_state("b.png", "review")
    annotator = AnnotateDriver(app := launch(project_directory))
    app.click_widget(app.window.toolbar.workspace_selector.buttons[WorkspaceMode.ANNOTATE])
    annotator.press_shortcuts("Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    app.select_item(dialog.format_box, "Measurements (CSV)")
    assert not dialog.include_review_checkbox.isVisible()
    assert "3 objects on 2 images" in submit_dialog(app, dialog)
    rows = csv.DictReader((project_directory / "export-csv/objects.csv").read_text("utf-8-sig").splitlines())
    expected_areas = [np.isin(TRUTH, labels).sum() for labels in (1, (2, 6), 3)]
    assert [int(row["area"]) for row in rows] == expected_areas
    app.select_item(dialog.scope_box, "This image")
    assert "2 objects on 1 image" in submit_dialog(app, dialog)
    dialog.reject()


def test_import_is_disabled_while_preview_shows_error(launch, project_directory, tmp_path):
    annotator = AnnotateDriver(app := launch(tmp_path / "unlabelled"))
    (tmp_path / "broken.json").write_text("{")
    dialog = preview_import(annotator, tmp_path / "broken.json")
    assert (dialog.message_label.property("role"), dialog.confirm_button.isEnabled()) == ("problem", False)
    app.enter_text(dialog.source_field, str(tmp_path / "coco"))
    app.wait_until_idle()
    assert dialog.confirm_button.isEnabled()
    dialog.reject()


def test_import_dialog_previews_annotation_file_of_open_directory(launch, project_directory, tmp_path):
    annotation_path = tmp_path / "unlabelled" / "instances.json"
    shutil.copy(tmp_path / "coco" / "annotations" / "instances_default.json", annotation_path)
    annotator = AnnotateDriver(app := launch(annotation_path.parent))
    annotator.press_shortcuts("Ctrl+Shift+I")
    dialog = app.get_dialog(ImportDialog)
    app.wait_until_idle()
    assert dialog.source_field.path == annotation_path
    assert "COCO: 3 objects on 2 of 2 images" in dialog.message_label.text()
    assert dialog.confirm_button.isEnabled()
