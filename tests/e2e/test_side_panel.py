"""The side panel of the Annotate workspace: hiding, locking, attributes, class search and object navigation."""

from contextlib import closing

import numpy as np
import PIL.Image
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

import segstudio
from segstudio.gui.annotate.views.attribute_dialog import AttributeDialog
from segstudio.gui.annotate.views.panel_table import HIDDEN_COLUMN, LOCKED_COLUMN
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.project import Project
from tests.annotate_driver import AnnotateDriver


@pytest.fixture
def annotator(launch, tmp_path):
    """A window on the first of two images, which has three boxes. The project has 20 classes."""
    (directory := tmp_path / "photos").mkdir()
    for seed, name in enumerate(("a.png", "b.png")):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 90), np.uint8)).save(directory / name)
    with closing(Project.from_path(directory)) as project, project.open_transaction("") as transaction:
        get_or_add_classes(transaction, dict.fromkeys(f"kind {index}" for index in range(20)))
    with segstudio.open_project(directory) as project:
        for index, class_name in enumerate(("kind 15", "kind 15", "kind 17")):
            project.add_box("a.png", (30 * index, 5, 30 * index + 10 + index, 20), class_name, attributes={"n": index})
    annotator = AnnotateDriver(launch(directory))
    annotator.press_shortcuts("I")
    return annotator


def get_objects(annotator):
    return annotator.workspace.project_controller.annotation.objects


def get_fields(annotator):
    QApplication.processEvents()
    return annotator.workspace.panel.attribute_form.fields


def test_hidden_and_locked_objects_survive_edits(annotator):
    app, workspace, editor = annotator.app, annotator.workspace, annotator.editor
    first, second, third = (record.id for record in get_objects(annotator))
    messages = []
    app.state.notifier.status_message.connect(messages.append)
    app.click_cell(workspace.object_list, 1, LOCKED_COLUMN)
    app.click_cell(workspace.class_list.table, 1, HIDDEN_COLUMN)
    assert not editor.selected_ids
    assert editor.visible_annotation.ids.tolist() == [first, second]
    annotator.press_shortcuts("Ctrl+A", "Del", "Tab", "Del")
    assert f"Object {second} is locked" in messages[-1]
    assert [row[0] for row in app.read_cells(workspace.object_list)] == [str(second), str(third)]
    annotator.press_shortcuts("Shift+L", "H")
    assert not editor.visible_annotation.objects
    annotator.press_shortcuts("Shift+H")
    assert editor.editable_annotation.ids.tolist() == [second, third]
    annotator.press_shortcuts("Esc", "B")
    app.click_cell(workspace.class_list.table, 2, LOCKED_COLUMN)
    annotator.draw_stroke((20, 32))
    assert messages[-1] == "The class kind 0 is locked, so nothing was drawn."
    assert len(get_objects(annotator)) == 2


def test_tab_cycles_in_list_order_and_zoom_fits_selection(annotator):
    first, _, third = (record.id for record in get_objects(annotator))
    annotator.workspace.object_list.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    annotator.press_shortcuts("Tab")
    assert annotator.editor.selected_ids == {third}
    camera = annotator.app.window.pane_grid.camera
    zoom = camera.zoom
    annotator.press_shortcuts("Shift+Tab", "Z", "Ctrl+]")
    assert annotator.editor.selected_ids == {first}
    assert (camera.x, camera.y) == (5, 12.5)
    assert camera.zoom > zoom
    assert [record.z_order for record in get_objects(annotator)] == [1, 0, 0]
    annotator.press_shortcuts("F6")
    assert annotator.workspace.object_list.hasFocus()
    for menu_id in ("menu.annotate", "annotate.objects", "annotate.classes"):
        assert annotator.app.window.action_registry.get_menu(menu_id).sizeHint().height() < 600


def test_class_is_chosen_by_typing_in_list_and_context_menu(annotator):
    app, class_list = annotator.app, annotator.workspace.class_list
    assert [item.name for item in class_list.model.classes[:3]] == ["kind 15", "kind 17", "kind 0"]
    annotator.press_shortcuts("Tab", "/")
    app.enter_text(QApplication.focusWidget(), "D 12")
    assert annotator.view.hasFocus()
    annotator.draw_stroke((35, 10), button=Qt.MouseButton.RightButton)
    menu = QApplication.activePopupWidget()
    menu.setActiveAction(menu.actions()[0])
    class_menu = app.window.panel_actions.class_menu
    app.qtbot.waitUntil(class_menu.isVisible)
    app.qtbot.keyClicks(class_menu, "kind 1")
    app.qtbot.keyClick(class_menu.search_field, Qt.Key.Key_Return)
    assert QApplication.activePopupWidget() is None
    assert [row[1] for row in app.read_cells(annotator.workspace.object_list)] == ["kind 12", "kind 1", "kind 17"]


def test_form_edits_many_objects_and_keeps_typed_text(annotator):
    app = annotator.app
    annotator.press_shortcuts("Tab", "O", "Ctrl+A")
    fields = get_fields(annotator)
    assert fields["occluded"].checkState() == Qt.CheckState.PartiallyChecked
    assert fields["n"].placeholderText() == "Mixed"
    fields["occluded"].click()
    fields["n"].setFocus()
    app.qtbot.keyClicks(fields["n"], "1e2")
    assert annotator.editor.tool_name == "select"
    annotator.editor.select_objects([get_objects(annotator)[0].id])
    get_fields(annotator)["n"].selectAll()
    app.qtbot.keyClicks(fields["n"], "7")
    annotator.press_shortcuts("PgDown", "PgUp")
    assert [dict(record.attributes) for record in get_objects(annotator)] == [
        {"n": number, "occluded": True} for number in (7, 100, 100)
    ]


def test_dialog_defines_image_attribute_and_confirms_deleting_values(annotator):
    app, controller = annotator.app, annotator.workspace.project_controller
    app.window.action_registry["attributes.define_for_images"].trigger()
    dialog = app.get_dialog(AttributeDialog)
    dialog.rows[0].name_field.setText("weather")
    dialog.rows[0].type_box.setCurrentText("Choice")
    dialog.rows[0].choices_field.setText('sun, "rain, heavy"')
    dialog.apply_definitions()
    app.wait_until_idle()
    app.select_item(get_fields(annotator)["weather"], "rain, heavy")
    app.window.action_registry["attributes.define_for_images"].trigger()
    dialog = app.get_dialog(AttributeDialog)
    assert dialog.rows[0].get_edit().definition.choices == ("sun", "rain, heavy")
    dialog.rows[0].remove_button.click()
    dialog.apply_definitions()
    app.wait_until_idle()
    assert controller.image_record.attributes == {"weather": "rain, heavy"}
    message_box = app.get_dialog(QMessageBox)
    assert "1 stored value" in message_box.text()
    next(button for button in message_box.buttons() if button.text() == "Delete values").click()
    assert controller.image_record.attributes == {}
    assert get_fields(annotator) == {}


def test_typed_class_name_survives_a_change_of_image(annotator):
    workspace = annotator.workspace
    annotator.press_shortcuts("Ctrl+N")
    annotator.app.qtbot.keyClicks(QApplication.focusWidget(), "heron")
    workspace.navigator.go_to_offset(1)
    annotator.app.wait_until_idle()
    annotator.press_shortcuts("Return")
    annotator.app.qtbot.wait(1)
    assert annotator.editor.current_class.name == "heron"
    assert workspace.class_list.model.classes[0].name == "kind 0"


def test_class_chooser_sets_the_class_of_the_selection(annotator):
    annotator.press_shortcuts("Tab", "F2")
    chooser = annotator.workspace.panel.class_chooser
    assert chooser.isVisible()
    annotator.app.enter_text(chooser.search_box, "ind 3")
    classes = annotator.workspace.project_controller.project.classes
    assert [classes[record.class_id].name for record in get_objects(annotator)] == ["kind 3", "kind 15", "kind 17"]


def test_class_search_adds_the_typed_class(annotator):
    app, class_list = annotator.app, annotator.workspace.class_list
    app.qtbot.keyClicks(class_list.search_field, "chipmunk")
    assert "Enter adds the class “chipmunk”" in class_list.table.placeholder_label.text()
    app.qtbot.keyClick(class_list.search_field, Qt.Key.Key_Return)
    assert annotator.editor.current_class.name == "chipmunk"
    for name in ("kind", "chipmunk"):
        app.qtbot.keyClicks(class_list.search_field, name)
        app.click_widget(class_list.add_button)
        assert annotator.editor.current_class.name == name
    assert len(class_list.model.classes) == 22


def test_object_list_scrolls_to_the_object_opened_from_review(launch, tmp_path):
    with segstudio.open_project(tmp_path) as project:
        for name, box_count in (("a.png", 1), ("b.png", 40)):
            Image.new("L", (90, 40), box_count).save(tmp_path / name)
            for index in range(box_count):
                project.add_box(name, (2 * index, 5, 2 * index + 2, 20), "cell")
    annotator = AnnotateDriver(launch(tmp_path / "a.png"))
    app, table = annotator.app, annotator.workspace.object_list
    annotator.workspace.show_workspace(WorkspaceMode.REVIEW)
    app.wait_until_idle()
    annotator.press_shortcuts("End", "Return")
    app.wait_until_idle()
    assert table.currentIndex().row() == 39
    app.qtbot.waitUntil(lambda: table.viewport().rect().contains(table.visualRect(table.currentIndex())))


def test_class_key_reclasses_object_selected_in_list_and_finishes_drawn_object(annotator):
    app, object_list = annotator.app, annotator.workspace.object_list

    def list_class_names():
        return [row[1] for row in app.read_cells(object_list)]

    annotator.press_shortcuts("B")
    annotator.draw_stroke((20, 32))
    annotator.press_shortcuts("2")
    annotator.draw_stroke((70, 32))
    assert list_class_names()[3:] == ["kind 0", "kind 1"]
    app.click_cell(object_list, 4)
    annotator.press_shortcuts("3", "4")
    assert list_class_names()[3:] == ["kind 0", "kind 3"]
    assert app.window.status_bar.message_label.text().startswith("Changed the selection's class.")
    app.click_cell(object_list, 0)
    annotator.draw_stroke((2, 6), button=Qt.MouseButton.RightButton)
    annotator.press_shortcuts("5")
    assert (list_class_names()[0], annotator.editor.selected_ids) == ("kind 15", set())


def test_renaming_a_class_by_double_click_keeps_the_class_of_the_selection(launch, qtbot, qtlog, tmp_path):
    PIL.Image.new("L", (40, 40)).save(tmp_path / "a.png")
    with segstudio.open_project(tmp_path) as project:
        for name, pixels in (("cat", np.tri(40, k=-20, dtype=bool)), ("dog", ~np.tri(40, k=20, dtype=bool))):
            project.add_object("a.png", pixels, name)
    annotator = AnnotateDriver(launch(tmp_path))
    annotator.press_shortcuts("I")
    controller, table = annotator.workspace.project_controller, annotator.workspace.panel.class_list.table
    annotator.editor.select_objects([controller.annotation.objects[0].id], is_explicit=True)
    position = table.visualRect(table.model().index(1, 1)).center()
    qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=position)
    qtbot.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=position)
    annotator.workspace.panel.class_list.rename_class()  # Qt would log a warning about the open editor.
    assert "edit: editing failed" not in [record.message for record in qtlog.records]
    annotator.app.enter_text(table.viewport().focusWidget(), "wolf")
    annotator.app.wait_until_idle()
    qtbot.waitUntil(lambda: "wolf" in [item.name for item in controller.project.classes.values()])
    assert [controller.project.classes[item.class_id].name for item in controller.annotation.objects] == ["cat", "wolf"]


def test_side_panel_keeps_its_width_after_a_restart(launch, qtbot):
    window = launch().window
    window.workspace.show_workspace(WorkspaceMode.ANNOTATE)
    window.resizeDocks([window.dock_layout.annotation_dock], [450], Qt.Orientation.Horizontal)
    qtbot.waitUntil(lambda: window.dock_layout.annotation_dock.width() == 450)
    window.close()
    assert launch().window.dock_layout.annotation_dock.width() == 450


def test_focus_returns_to_the_canvas_when_the_focused_attribute_field_disappears(annotator):
    annotator.press_shortcuts("Tab")
    field = get_fields(annotator)["n"]
    field.setFocus()
    annotator.app.qtbot.keyClicks(field, "3")
    annotator.workspace.navigator.go_to_offset(1)
    annotator.app.wait_until_idle()
    annotator.app.qtbot.waitUntil(lambda: "n" not in get_fields(annotator))
    assert QApplication.focusWidget() is annotator.workspace.canvas.view
