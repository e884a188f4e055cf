"""Choosing the class list, an ambiguous image and the EXIF frame, in the import dialog and on the command line."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import segstudio
from tests.annotate_driver import AnnotateDriver
from tests.e2e.test_import_export import preview_import
from tests.services.exchange.helpers import save_image

IMAGE_NAME = "y=1/c=2.jpg"
UPRIGHT_BOX = (30, 10, 40, 20)


@pytest.fixture(autouse=True)
def create_input_files(tmp_path):
    """Create a YOLO data set with two class lists, whose only label file fits two photographs that are upside down."""
    for name in ("x/c=2.jpg", IMAGE_NAME):
        save_image(tmp_path / "photos" / name, (20, 40), orientation=3)
    (tmp_path / "set" / "labels").mkdir(parents=True)
    (tmp_path / "set" / "labels" / "c=2.txt").write_text("0 0.125 0.25 0.25 0.5\n")
    (tmp_path / "set" / "bees.yaml").write_text("train: images\nnames: [bee]\n")
    (tmp_path / "set" / "wasps.yaml").write_text("train: images\nnames: [wasp]\n")


def select_next_item(app, combo_box):
    QTest.keyClick(combo_box, Qt.Key.Key_Down)
    app.wait_until_idle()


def test_import_dialog_offers_class_list_image_and_frame(launch, tmp_path):
    annotator = AnnotateDriver(app := launch(tmp_path / "photos"))
    dialog = preview_import(annotator, tmp_path / "set")
    assert dialog.class_list_box.isVisible()
    assert not dialog.confirm_button.isEnabled()
    for _ in range(2):
        select_next_item(app, dialog.class_list_box)
    assert not dialog.confirm_button.isEnabled()
    for _ in range(2):
        select_next_item(app, dialog.table.indexWidget(dialog.table.item_model.index(0, 2)))
    assert dialog.stored_frame_checkbox.isVisible()
    dialog.stored_frame_checkbox.click()
    app.wait_until_idle()
    assert "Classes: wasp" in dialog.details_box.toPlainText().splitlines()
    app.click_widget(dialog.confirm_button)
    project = annotator.workspace.project_controller.project
    (image_record,) = project.image_records.values()
    assert image_record.path == IMAGE_NAME
    assert [record.mask.box for record in project.get_annotation(image_record).objects] == [UPRIGHT_BOX]
    assert [object_class.name for object_class in project.ordered_classes] == ["wasp"]


def test_import_command_names_and_applies_each_choice(cli, tmp_path):
    assert "--class-list" in cli("import photos set")[2]
    assert "--match" in cli("import photos set --class-list set/wasps.yaml")[2]
    assert "expected NAME=IMAGE" in cli("import photos set --match c")[2]
    assert cli(f"import photos set --class-list set/wasps.yaml --match c=2={IMAGE_NAME} --stored-frame")[0] == 0
    with segstudio.open_project(tmp_path / "photos") as project:
        (imported_object,) = project.objects(IMAGE_NAME)
    assert imported_object.class_name == "wasp"
    assert imported_object.mask[10:, 30:].all()
