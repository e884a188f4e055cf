"""Copying, cutting and pasting objects, through the window."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtGui import QGuiApplication, QImage

import segstudio
from segstudio.core.records import ImageKey
from tests.annotate_driver import AnnotateDriver

TRIANGLE = [[10.25, 10], [40, 12.5], [20, 36]]


@pytest.fixture
def annotator(launch, tmp_path):
    """Return a driver for a.png, which has a polygon, a box and a mask. Images c and d are smaller."""
    for name, size in {"1/a": 80, "1/b": 80, "1/c": 30, "1/d": 8, "2/e": 80}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (size, size), ord(name[-1])).save(tmp_path / f"{name}.png")
    with segstudio.open_project(tmp_path / "1") as project:
        project.add_polygon("a.png", TRIANGLE, "sail", attributes={"occluded": True})
        project.add_box("a.png", (20, 22, 50, 60), "hull")
        project.add_object("a.png", np.pad(np.eye(10, dtype=bool), (60, 10)), "mast")
    annotator = AnnotateDriver(launch(tmp_path / "1"))
    annotator.press_shortcuts("I", "Ctrl+A")
    return annotator


def describe_objects(annotator):
    controller = annotator.workspace.project_controller
    return [
        (controller.project.classes[record.class_id].name, record.mask, record.geometry, dict(record.attributes))
        for record in controller.annotation.objects
    ]


def test_paste_offsets_duplicates_and_restores_cut_objects(annotator):
    originals, original_ids = describe_objects(annotator), annotator.editor.selected_ids
    annotator.press_shortcuts("Ctrl+C", "Ctrl+V", "Ctrl+V")
    masks = annotator.masks
    assert [mask.tolist() for mask in masks[3:]] == [np.roll(mask, (2, 2), (0, 1)).tolist() for mask in masks[:6]]
    assert len(annotator.editor.selected_ids - original_ids) == 3
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z", "Ctrl+A", "Ctrl+X")
    assert describe_objects(annotator) == []
    annotator.press_shortcuts("Ctrl+V")
    assert describe_objects(annotator) == originals


def test_paste_clips_to_a_smaller_image_and_adds_classes_to_another_project(annotator, tmp_path):
    originals, masks = describe_objects(annotator), annotator.masks
    annotator.press_shortcuts("Ctrl+C", "D", "D", "Ctrl+V")
    assert [mask.tolist() for mask in annotator.masks] == [mask[:30, :30].tolist() for mask in masks[:2]]
    polygon, box = (geometry for _, _, geometry, _ in describe_objects(annotator))
    assert (np.max(polygon.rings), box.rings) == (30, (((20, 22), (30, 30)),))

    messages = []
    annotator.app.state.notifier.status_message.connect(messages.append)
    annotator.press_shortcuts("D", "Ctrl+V")
    assert describe_objects(annotator) == []
    assert "outside this image" in messages[-1]

    annotator.workspace.navigator.open_path(tmp_path / "2")
    annotator.app.wait_until_idle()
    annotator.press_shortcuts("I", "Ctrl+V")
    assert describe_objects(annotator) == originals

    QGuiApplication.clipboard().setImage(QImage(tmp_path.joinpath("1/d.png").as_posix()))
    annotator.press_shortcuts("Ctrl+V")
    assert annotator.app.state.image_state.image.shape == (8, 8)


def test_copy_from_previous_image_or_plane_adds_no_duplicates(annotator, tmp_path):
    originals = describe_objects(annotator)
    annotator.press_shortcuts("Ctrl+Shift+V", "D", "Ctrl+Shift+V", "Ctrl+Shift+V")
    assert describe_objects(annotator) == originals
    tifffile.imwrite(tmp_path / "1/b2.tif", np.zeros((5, 80, 80), np.uint8), imagej=True, metadata={"axes": "ZYX"})
    annotator.rescan_directory()
    for plane in range(2):
        annotator.workspace.navigator.go_to_image(ImageKey("b2.tif", plane))
        annotator.app.wait_until_idle()
        annotator.press_shortcuts("Ctrl+Shift+V")
        assert describe_objects(annotator) == originals
    annotator.press_shortcuts("Ctrl+Z")
    assert describe_objects(annotator) == []
