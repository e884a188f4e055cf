"""The Review workspace, through the window."""

from collections import Counter
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import PIL.Image
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QLabel

from segstudio.core.records import ImageKey
from segstudio.engine.rendering.display_pyramid import DisplayPyramid, unpack_argb
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.review.crop_rendering import ReducedPyramid
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.io.images.reader import read_image, read_reduced_image
from segstudio.services.project.project import Project
from segstudio.services.review.listing import ListingQuery, create_listing
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.object_index import EMPTY_INDEX, ProjectSnapshot, update_object_index
from segstudio.services.runs.recipe import Recipe
from tests.driver import LEFT_BUTTON, NO_MODIFIER
from tests.review_project import GREY_LEVELS, create_review_project, create_square

_ALL_NAMES = ["original", "copy", "wearer", "collar", "speckled", "tiny", "whole", "part"]


class ReviewDriver:
    """Sends input events to the Review workspace of the Driver `app`, whose objects have the `ids` by name."""

    def __init__(self, app, ids):
        self.app, self.ids, self.workspace = app, ids, app.window.workspace
        self.project = self.workspace.project_controller.project
        self.press_shortcuts("Shift+F4")
        self.page = app.window.review_workspace.page
        self.grid = self.page.grid

    @property
    def names(self):
        names = {object_id: name for name, object_id in self.ids.items()}
        return [names[object_id] for object_id in self.grid.ids]

    @property
    def selected_names(self):
        return [name for name, is_selected in zip(self.names, self.grid.is_selected, strict=True) if is_selected]

    def get_record(self, name):
        annotations = map(self.project.get_annotation, self.project.image_records.values())
        return next(record for annotation in annotations for record in annotation.select_objects([self.ids[name]]))

    def press_shortcuts(self, *shortcuts):
        for shortcut in shortcuts:
            self.app.press_shortcut(shortcut)
            self.app.wait_until_idle()

    def get_cell_centre(self, name):
        return self.grid.get_cell_rect(self.names.index(name)).center()

    def click_object(self, name, modifier=NO_MODIFIER):
        self.app.qtbot.mouseClick(self.grid.viewport(), LEFT_BUTTON, modifier, self.get_cell_centre(name))

    def click_group(self, title):
        group_list = self.page.group_list
        self.app.click_cell(group_list, [row.title for row in group_list.rows].index(title))
        self.app.wait_until_idle()

    def sort_objects(self, title):
        self.app.select_item(self.page.sort_bar.sort_box, title)
        self.app.wait_until_idle()

    def load_crop(self, name):
        self.grid.viewport().repaint()
        self.app.wait_until_idle()
        return self.page.loader.get_crop(self.ids[name])


@pytest.fixture
def review(launch, tmp_path):
    ids = create_review_project(tmp_path)
    app = launch(tmp_path, wait=False)
    app.show_recipes(Recipe("slic"))
    assert "page" not in vars(app.window.review_workspace)
    return ReviewDriver(app, ids)


def test_review_selects_by_mouse_and_keyboard_and_opens_object(review):
    app, grid = review.app, review.grid
    assert review.names == _ALL_NAMES
    review.click_object("copy")
    review.click_object("collar", Qt.KeyboardModifier.ShiftModifier)
    review.click_object("wearer", Qt.KeyboardModifier.ControlModifier)
    assert review.selected_names == ["copy", "collar"]
    app.drag_mouse(grid.viewport(), review.get_cell_centre("collar"), review.get_cell_centre("tiny"))
    assert review.selected_names == ["collar", "speckled", "tiny"]
    QApplication.sendEvent(grid.viewport(), QContextMenuEvent(QContextMenuEvent.Reason.Mouse, QPoint(9, 9), QPoint()))
    menu_titles = [action.text() for action in QApplication.activePopupWidget().actions()]
    assert menu_titles == ["&Open in Annotate", "Set &class…", "Remove &specks", "&Delete"]
    QApplication.activePopupWidget().close()
    app.qtbot.wait(1)
    app.activate_window()
    review.press_shortcuts("Ctrl+A")
    assert review.selected_names == _ALL_NAMES
    review.page.sort_bar.size_slider.setValue(320)
    review.press_shortcuts("Esc", "End", "Left", "Shift+Left")
    assert review.selected_names == ["tiny", "whole"]
    assert (scroll_position := grid.verticalScrollBar().value()) > 0

    review.press_shortcuts("Return")
    assert app.state.view_state.mode == WorkspaceMode.ANNOTATE
    assert review.workspace.project_controller.image_key == ImageKey("b.png")
    assert review.workspace.editor.selected_ids == {review.ids["tiny"]}
    assert (app.camera.x, app.camera.y) == (81, 21)
    review.press_shortcuts("Del")
    assert len(review.workspace.project_controller.annotation.objects) == 2
    assert "tiny" in review.names, "Review must do no work while it is hidden"
    review.press_shortcuts("Shift+F4")
    assert (review.selected_names, grid.verticalScrollBar().value()) == (["whole"], scroll_position)


def test_review_edits_many_images_in_one_undo_step_and_skips_locked_object(review):
    with review.project.open_transaction("Lock") as transaction:
        transaction.stage_change(record := review.get_record("wearer"), record._replace(is_locked=True))
    review.workspace.project_controller.save_project()
    review.press_shortcuts("Ctrl+Return", "D")
    assert not review.app.window.action_registry["image_file.delete_objects"].isEnabled()
    assert review.project.undo_stack[-1].title == "Lock"
    assert review.workspace.navigator.target_key == ImageKey("a.png")
    review.click_group("cat")
    review.press_shortcuts("Ctrl+A", "2")
    assert review.names == ["wearer"]
    assert review.grid.get_cell(0).badge == "Locked"
    review.press_shortcuts("Ctrl+Z")
    assert review.app.state.view_state.mode == WorkspaceMode.REVIEW
    assert review.names == ["original", "copy", "wearer", "speckled", "tiny"]

    review.click_object("tiny")
    review.press_shortcuts("F2")
    review.app.enter_text(review.page.class_chooser.search_box, "OG")
    review.app.activate_window()
    review.app.wait_until_idle()
    assert review.project.classes[review.get_record("tiny").class_id].name == "dog"
    review.click_group("Duplicates")
    assert review.grid.get_cell(0).detail == f"Copy, IoU {29**2 / (1800 - 29**2):.2f}"
    review.press_shortcuts("Ctrl+A", "Del")
    review.click_group("Specks")
    assert review.grid.get_cell(0).detail == "Stray + pinhole"
    review.press_shortcuts("Ctrl+A")
    review.app.click_widget(review.page.buttons["review.remove_specks"])
    assert review.get_record("speckled").mask == create_square(10, 10, 28)
    review.click_group("All objects")
    assert review.names == [name for name in _ALL_NAMES if name != "copy"]


def test_dismissed_mistake_is_stored_until_object_changes_or_list_is_restored(review, tmp_path):
    review.click_group("Heavy overlaps")
    review.click_object("part")
    review.press_shortcuts("Shift+X")
    assert review.names == []
    assert review.page.status_label.text().startswith("2 dismissed.")
    review.click_group("Specks")
    review.click_object("speckled")
    review.app.click_widget(review.page.buttons["review.dismiss"])
    review.app.wait_until_idle()
    with closing(Project.from_path(tmp_path)) as stored_project:
        snapshot = ProjectSnapshot.from_project(stored_project)
        index = update_object_index(EMPTY_INDEX, snapshot, RunContext())
    counts = create_listing(index, EMPTY_INDEX, snapshot, ListingQuery()).mistake_counts
    assert +Counter(counts) == {Mistake.DUPLICATE: 1, Mistake.TINY: 1}

    review.workspace.project_controller.apply_edit(
        "Add a speck",
        lambda transaction: transaction.stage_change(
            record := review.get_record("speckled"), record.replace_mask(record.mask | create_square(70, 70, 1))
        ),
    )
    review.app.wait_until_idle()
    assert review.names == ["speckled"]
    review.press_shortcuts("Ctrl+Z")
    review.click_group("Heavy overlaps")
    review.app.click_widget(review.page.buttons["review.restore_dismissed"])
    review.app.wait_until_idle()
    assert review.names == ["whole", "part"]
    review.click_group("Specks")
    assert review.names == []


def test_review_sorts_by_intensity_follows_filter_and_survives_missing_image(review, tmp_path):
    image = review.load_crop("whole").image
    assert image.pixelColor(1, 1).getRgb() == (GREY_LEVELS["c.png"],) * 3 + (255,)
    row = np.array([image.pixelColor(x, image.height() // 2).getRgb()[:3] for x in range(image.width())])
    class_colour = review.project.classes[review.get_record("whole").class_id].colour.to_bytes(3)
    assert np.abs(row - list(class_colour)).max(axis=1).min() < 40
    review.sort_objects("Intensity and more…")
    assert review.page.sort_bar.sort_box.currentText() == "Mean red"
    assert review.names[:4] == ["speckled", "tiny", "whole", "part"]
    assert review.grid.get_cell(0).detail == "40.0"

    review.press_shortcuts("Ctrl+F")
    review.app.enter_text(QApplication.focusWidget(), "c.png")
    review.press_shortcuts("Shift+F4")
    assert review.names == ["whole", "part"]
    assert review.page.sort_bar.filter_label.text() == "in 1 of 3 images: “c.png”"
    review.app.click_widget(review.page.sort_bar.clear_filter_button)
    review.sort_objects("Area (px)")
    assert review.names[:2] == ["tiny", "collar"]

    review.page.sort_bar.sort_box.activated.emit(review.page.sort_bar.sort_box.findText("Mean red"))
    review.app.state.comparison.cancel_jobs()
    review.app.qtbot.waitUntil(lambda: review.page.sort_bar.sort_box.currentText() == "Image")
    (tmp_path / "c.png").unlink()
    review.page.sort_bar.size_slider.setValue(80)
    assert "does not exist" in review.load_crop("whole").error_message


def test_review_sorts_mistakes_by_severity_and_zooms_only_crops(review):
    app, sort_bar = review.app, review.page.sort_bar
    review.sort_objects("Area (px)")
    review.click_group("Specks")
    assert (sort_bar.sort_box.currentText(), sort_bar.order_button.text()) == ("Severity", "Descending")
    assert review.grid.fontMetrics().horizontalAdvance(review.grid.get_cell(0).detail) <= sort_bar.size_slider.value()
    review.click_group("cat")
    assert (sort_bar.sort_box.currentText(), sort_bar.order_button.text()) == ("Area (px)", "Ascending")

    labels = [
        label for label in app.window.status_bar.findChildren(QLabel) if label.text().startswith(("Zoom", "100 ×"))
    ]
    assert [label.isVisible() for label in labels] == [False, False]
    zoom = app.camera.zoom
    review.press_shortcuts("Ctrl+=", "Ctrl+=", "Ctrl+-", "Ctrl+1")
    assert (sort_bar.size_slider.value(), app.camera.zoom) == (144, zoom)
    review.press_shortcuts("Shift+F4", "Ctrl+-")
    assert [label.isVisible() for label in labels] == [True, True]
    assert sort_bar.size_slider.value() == 144


@pytest.mark.parametrize(
    ("orientation", "max_factor", "expected_factor"), [(1, 5, 4), (6, 2, 2), (3, 100, 8), (1, 0.5, 1)]
)
def test_reduced_jpeg_renders_like_full_image(tmp_path, orientation, max_factor, expected_factor):
    ys, xs = np.mgrid[:301, :403]
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(np.dstack([ys // 2, xs // 2, xs * 0]).astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    image, factor = read_reduced_image(tmp_path / "a.jpg", 0, max_factor)
    assert factor == expected_factor
    viewport = Viewport(100, 60, 1 / 8, 16, 16)
    actual = ReducedPyramid(DisplayPyramid(image, RunContext()), factor).render_viewport(viewport)
    expected = read_image(tmp_path / "a.jpg").pixels[64:188:8, 104:228:8]
    assert np.abs(unpack_argb(actual).astype(int) - expected).max() <= 8


def test_review_shows_that_its_listing_failed_in_one_dialog_and_until_it_is_shown_again(review, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("segstudio.gui.review.listing_controller.create_listing", Mock(side_effect=MemoryError))
        review.page.controller.update_query(is_descending=True)
        review.app.wait_until_idle()
        review.app.get_dialog().accept()
        review.app.activate_window()
        review.app.wait_until_idle()
    assert QApplication.activeModalWidget() is None
    assert "not enough memory" in review.page.status_label.text()
    review.press_shortcuts("F4", "Shift+F4")
    assert "not enough memory" not in review.page.status_label.text()
    assert review.page.controller.listing.query.is_descending
