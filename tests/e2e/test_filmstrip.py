"""The filmstrip: its filter, thumbnails and context menu, and exports that follow the filter."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QUrl
from PySide6.QtGui import QContextMenuEvent, QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QApplication

import segstudio
from segstudio.gui.annotate.views import thumbnail_cache
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.gui.state.view_state import WorkspaceMode
from tests.annotate_driver import AnnotateDriver
from tests.driver import LEFT_BUTTON, SHIFT_MODIFIER

GREY = 120
NAMES = ["a.png", "b.png", "c.png", "d.png", "e.png", "f.png"]
LEFT_HALF = np.tile(np.arange(188) < 94, (108, 1))


@pytest.fixture
def annotator(launch, tmp_path):
    """Open a project: a is done, b is begun, c is in review, d is empty, e is untouched, and f is begun."""
    (directory := tmp_path / "photos").mkdir()
    for index, name in enumerate(NAMES):
        Image.new("RGB", (188, 108), (GREY, GREY, GREY + index)).save(directory / name)
    with segstudio.open_project(directory) as project:
        project.add_object("a.png", LEFT_HALF, "cat", attributes={"coat": "red"})
        project.add_object("b.png", LEFT_HALF, "dog", attributes={"coat": "black"})
        project.add_object("c.png", LEFT_HALF, "dog")
        project.add_object("f.png", LEFT_HALF, "dog", attributes={"coat": "red"})
        project.add_object("f.png", ~LEFT_HALF, "cat")
        project.add_object("f.png", np.eye(108, 188, dtype=bool), "background")
        for name, status in (("a.png", "done"), ("c.png", "review"), ("d.png", "empty")):
            project.set_state(name, status)
    annotator = AnnotateDriver(launch(directory))
    annotator.workspace.show_workspace(WorkspaceMode.ANNOTATE)
    annotator.app.wait_until_idle()
    return annotator


def get_thumbnail_centre(view, name):
    return view.visualRect(view.image_model.index(view.image_model.paths.index(name))).center()


def trigger_context_action(annotator, name, *titles):
    """Open the context menu of the thumbnail `name`, and trigger the action at the end of the path `titles`."""
    view = annotator.workspace.filmstrip.view
    position = get_thumbnail_centre(view, name)
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, view.viewport().mapToGlobal(position))
    QApplication.sendEvent(view.viewport(), event)
    menu = popup = QApplication.activePopupWidget()
    for title in titles:
        action = next(action for action in menu.actions() if action.text().replace("&", "") == title)
        menu = next((child for child in menu.findChildren(type(menu)) if child.menuAction() is action), None)
    popup.close()
    action.trigger()
    annotator.app.wait_until_idle()


def test_filter_combines_criteria_and_directs_navigation(annotator):
    app, filmstrip, navigator = annotator.app, annotator.workspace.filmstrip, annotator.workspace.navigator
    bar, model = filmstrip.filter_bar, filmstrip.view.image_model
    app.select_item(bar.class_box, "dog")
    assert (model.paths, bar.count_label.text()) == (["b.png", "c.png", "f.png"], "3 of 6 images")
    assert filmstrip.progress_label.text() == "This image is filtered out"
    visited_names = []
    for key in "DDDDA":
        annotator.press_shortcuts(key)
        visited_names.append(navigator.target_key.path)
    assert visited_names == ["b.png", "c.png", "f.png", "f.png", "c.png"]

    # An image that stops matching leaves the strip, and navigation continues from its position.
    app.select_item(bar.status_box, "Unfinished")
    annotator.press_shortcuts("Ctrl+Return")
    assert (model.paths, navigator.target_key.path) == (["b.png", "f.png"], "f.png")
    app.select_item(filmstrip.status_box, "Done")
    assert (model.paths, navigator.target_key.path) == (["b.png"], "f.png")
    annotator.press_shortcuts("Ctrl+Z")
    assert model.paths == ["b.png", "f.png"]

    app.select_item(bar.attribute_box, "coat")
    app.enter_text(bar.value_box.lineEdit(), "BLACK")
    app.wait_until_idle()
    assert (model.paths, navigator.target_key.path) == (["b.png"], "b.png")
    annotator.press_shortcuts("Ctrl+F", "D", "Esc")
    assert (model.paths, filmstrip.view.empty_text) == ([], "No image matches the filter.")
    assert annotator.view.hasFocus()
    app.click_widget(bar.clear_button)
    assert (model.paths, bar.name_field.text(), bar.class_box.currentText()) == (NAMES, "", "Any class")


def test_thumbnails_follow_edits_and_undo_and_are_bounded(annotator, monkeypatch):
    filmstrip, wait_until = annotator.workspace.filmstrip, annotator.app.qtbot.waitUntil
    cache, model = filmstrip.thumbnail_cache, filmstrip.view.image_model

    def find_covered_halves(name):
        image = cache.get_image(name)
        return image and [image.pixelColor(x, 27).getRgb()[:2] != (GREY, GREY) for x in (20, 70)]

    wait_until(lambda: find_covered_halves("a.png") == [True, False])
    wait_until(lambda: find_covered_halves("d.png") == [False, False])
    assert [model.get_object_count(name) for name in NAMES] == [1, 1, 1, 0, 0, 2]
    annotator.press_shortcuts("Ctrl+A", "Del")
    wait_until(lambda: find_covered_halves("a.png") == [False, False])
    assert model.get_object_count("a.png") == 0
    annotator.press_shortcuts("Ctrl+Z")
    wait_until(lambda: find_covered_halves("a.png") == [True, False])

    # Each device pixel has its own thumbnail pixel. A hidden strip renders nothing by itself.
    filmstrip.view.hide()
    annotator.app.qtbot.wait(1)
    annotator.app.wait_until_idle()
    cache.thumbnails.clear()
    monkeypatch.setattr(thumbnail_cache, "MAX_CACHED_THUMBNAILS", 2)
    for name in NAMES[:3]:
        cache.render_next_thumbnail([name], 2.0)
        annotator.app.wait_until_idle()
    assert [path.name for path in cache.thumbnails] == NAMES[1:3]
    assert cache.get_image("c.png").size().toTuple() == (188, 108)


def test_context_menu_acts_on_clicked_or_selected_thumbnails(annotator, monkeypatch):
    app, view, navigator = annotator.app, annotator.workspace.filmstrip.view, annotator.workspace.navigator
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened_urls.append)
    trigger_context_action(annotator, "b.png", "Copy path")
    trigger_context_action(annotator, "b.png", "Show in file manager")
    assert QGuiApplication.clipboard().text() == str(navigator.directory / "b.png")
    assert opened_urls == [QUrl.fromLocalFile(navigator.directory)]
    trigger_context_action(annotator, "b.png", "Delete 1 object")
    assert (view.image_model.get_object_count("b.png"), navigator.target_key.path) == (0, "a.png")
    trigger_context_action(annotator, "c.png", "Open")

    # The range includes an image without a record.
    statuses_before = annotator.status_by_path
    app.qtbot.mouseClick(view.viewport(), LEFT_BUTTON, SHIFT_MODIFIER, get_thumbnail_centre(view, "e.png"))
    trigger_context_action(annotator, "d.png", "Status of 3 images", "Done")
    assert annotator.status_by_path == statuses_before | {"c.png": "done", "e.png": "empty"}
    assert navigator.target_key.path == "c.png"
    app.activate_window()
    annotator.press_shortcuts("Ctrl+Z")
    assert annotator.status_by_path == statuses_before

    trigger_context_action(annotator, "a.png", "Export this image…")
    dialog = app.get_dialog(ObjectExportDialog)
    assert (dialog.scope_box.currentText(), dialog.count_label.text()) == ("The image a.png", "1 object on 1 image")


def test_export_preselects_filter_and_writes_what_it_counts(annotator, tmp_path):
    app = annotator.app

    def export_and_count():
        """Export, and return the dialog's count and the images and objects in the files."""
        dialog.output_field.setText(str(directory := tmp_path / f"export-{len(list(tmp_path.iterdir()))}"))
        app.wait_until_idle()
        count_text = dialog.count_label.text()
        app.click_widget(dialog.confirm_button)
        app.wait_until_idle()
        if (table_path := directory / "objects.csv").exists():
            rows = list(csv.DictReader(table_path.read_text("utf-8-sig").splitlines()))
            return count_text, "".join(sorted({row["image"][0] for row in rows})), len(rows)
        data = json.loads(next(directory.rglob("instances_*.json")).read_text())
        return count_text, "".join(sorted(image["file_name"][0] for image in data["images"])), len(data["annotations"])

    app.select_item(annotator.workspace.filmstrip.filter_bar.class_box, "dog")
    annotator.press_shortcuts("Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    assert dialog.scope_box.currentText() == "The 3 filtered images"
    assert dialog.output_field.path.name == "export-coco-filtered-dog"
    assert export_and_count() == ("3 objects on 2 images. Left out: 1 in review", "bf", 3)
    dialog.include_review_checkbox.click()
    assert export_and_count() == ("4 objects on 3 images", "bcf", 4)
    dialog.reject()
    app.activate_window()
    annotator.press_shortcuts("Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    assert dialog.include_review_checkbox.isChecked()
    app.select_item(dialog.scope_box, "The whole project")
    assert export_and_count() == ("5 objects on 5 images. Left out: 1 not started", "abcdf", 5)
    dialog.only_finished_checkbox.click()
    assert export_and_count() == ("1 object on 2 images. Left out: 4 unfinished", "ad", 1)
    dialog.only_finished_checkbox.click()
    app.select_item(dialog.format_box, "Measurements (CSV)")
    assert export_and_count() == ("5 objects on 4 images. Left out: 1 empty, 1 not started", "abcf", 5)

    # An unreadable image is left out only if the images are copied.
    (annotator.workspace.navigator.directory / "f.png").write_bytes(b"")
    app.select_item(dialog.format_box, "COCO")
    app.select_item(dialog.scope_box, "The 3 filtered images")
    assert export_and_count() == ("2 objects on 2 images. Left out: 1 unreadable", "bc", 2)
    dialog.copy_images_checkbox.click()
    assert export_and_count() == ("4 objects on 3 images", "bcf", 4)
