"""Converting a project's boxes to masks, and refining its objects, from Python."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_dilation, binary_erosion

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.cutout.grabcut.backend import GrabCutBackend
from tests.engine.cutout.helpers import compute_iou
from tests.sample_images import create_disc_image

PIXELS, LABELS = create_disc_image(150, 200)


def get_disc_box(label):
    return Mask.from_array(label == LABELS).box


@pytest.fixture
def project(tmp_path):
    for name in ("a.png", "b.png"):
        Image.fromarray(PIXELS).save(tmp_path / name)
    with segstudio.open_project(tmp_path) as project:
        yield project


def test_convert_boxes_keeps_fields_marks_review_and_undoes_in_one_step(project):
    ids = [project.add_box(name, get_disc_box(1), "disc", attributes={"occluded": True}) for name in project.images]
    project.add_polygon("a.png", [[2, 3], [20, 4], [12, 21]], "sail")
    project.set_state("a.png", "done")
    assert project.convert_boxes_to_masks(method="grabcut") == 2
    for name, object_id in zip(project.images, ids, strict=True):
        item = project.objects(name)[0]
        assert (item.id, item.class_name, item.geometry) == (object_id, "disc", "mask")
        assert item.attributes == {"occluded": True}
        assert compute_iou(item.mask, LABELS == 1) > 0.95
        assert project.state(name) == "review"
    assert project.objects("a.png")[1].geometry == "polygon"
    project.undo()
    assert [project.objects(name)[0].geometry for name in project.images] == ["box", "box"]
    assert [project.state(name) for name in project.images] == ["done", "todo"]


def test_convert_boxes_lets_overlapping_boxes_share_pixels(project):
    for _ in range(2):
        project.add_box("a.png", get_disc_box(2), "disc")
    project.add_box("b.png", get_disc_box(2), "disc")
    assert project.convert_boxes_to_masks("a.png", "grabcut") == 2
    assert all(compute_iou(item.mask, LABELS == 2) > 0.95 for item in project.objects("a.png"))
    assert project.objects("b.png")[0].geometry == "box"


@pytest.mark.parametrize("replacement", [None, PIXELS[::-1], PIXELS[:100]], ids=["unreadable", "changed", "resized"])
def test_convert_boxes_skips_unusable_image_with_warning(project, tmp_path, replacement):
    for name in project.images:
        project.add_box(name, get_disc_box(1), "disc")
    if replacement is None:
        (tmp_path / "a.png").write_bytes(b"not an image")
    else:
        Image.fromarray(replacement).save(tmp_path / "a.png")
    with pytest.warns(UserWarning, match=r"a\.png"):
        assert project.convert_boxes_to_masks(method="grabcut") == 1
    assert [project.objects(name)[0].geometry for name in project.images] == ["box", "mask"]


def test_convert_boxes_stores_finished_masks_when_interrupted(project, monkeypatch):
    for label in (1, 2):
        project.add_box("a.png", get_disc_box(label), "disc")

    def predict_mask(self, image, state, prompt, context):
        if prompt == get_disc_box(2):
            raise KeyboardInterrupt
        return Mask.from_array(LABELS == 1), None

    monkeypatch.setattr(GrabCutBackend, "predict_mask", predict_mask)
    with pytest.raises(KeyboardInterrupt):
        project.convert_boxes_to_masks(method="grabcut")
    assert [item.geometry for item in project.objects("a.png")] == ["mask", "box"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"method": "magic"}, "magic"), ({"images": ["c.png"]}, "c.png"), ({"objects": [999]}, "objects.*999")],
)
def test_convert_boxes_rejects_invalid_argument(project, arguments, message):
    project.add_box("a.png", get_disc_box(1), "disc")
    with pytest.raises(segstudio.SegStudioError, match=message):
        project.convert_boxes_to_masks(**{"method": "grabcut"} | arguments)
    assert project.objects("a.png")[0].geometry == "box"


def test_refine_objects_changes_only_named_objects_and_keeps_status(project):
    rough_masks = [binary_dilation(label == LABELS, iterations=2) for label in (1, 2)]
    ids = [project.add_object("a.png", mask, "disc") for mask in rough_masks]
    project.set_state("a.png", "done")
    assert project.refine_objects(method="grabcut", objects=ids[:1]) == 1
    refined, untouched = project.objects("a.png")
    assert compute_iou(refined.mask, LABELS == 1) > 0.99
    assert np.array_equal(untouched.mask, rough_masks[1])
    assert project.state("a.png") == "done"


def test_refine_objects_takes_no_pixel_from_neighbour_but_ignores_enclosing_objects(project):
    disc = LABELS == 5
    eroded = binary_erosion(disc, iterations=2)
    neighbour = disc & ~eroded & (np.arange(200) < 90)
    object_id = project.add_object("a.png", eroded, "disc")
    project.add_object("a.png", neighbour, "rim")
    project.add_object("a.png", LABELS >= 0, "table")
    project.add_box("a.png", (100, 0, 200, 150), "area")
    project.refine_objects("a.png", "grabcut", objects=[object_id])
    refined = project.objects("a.png")[0].mask
    assert not (refined & neighbour).any()
    assert compute_iou(refined, disc & ~neighbour) > 0.99
