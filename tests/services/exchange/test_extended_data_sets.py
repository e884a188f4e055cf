"""Exporting a data set to which images and polygons were added: file names and the receipt."""

import json

import pytest
from skimage.draw import polygon2mask

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import ClassMask
from segstudio.io.annotations.registry import find_annotation_file
from segstudio.services.exchange.vertex_comparison import differs_only_in_rasterization
from tests.services.exchange.helpers import IMAGE_SHAPE, annotate_image, create_box_mask, save_image

RING = ((1.31, 1.72), (17.43, 3.11), (14.57, 15.46), (8.2, 6.45), (2.66, 13.9))


def test_export_names_new_images_like_imported_neighbours(project, image_directory, output_directory, write_input_file):
    height, width = IMAGE_SHAPE
    for name in ("a.png", "b.png"):
        save_image(image_directory / "images" / name)
    data = {
        "images": [{"id": 1, "file_name": "a.png", "height": height, "width": width}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 4, 4]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    project.import_annotations(write_input_file("instances.json", data))
    for name in ("images/b.png", "images/c.png", "c.png", "other/d.png"):
        annotate_image(project, name, [create_box_mask(0, 0, 3, 3)])
    project.export("coco", output_directory)
    images = json.loads((output_directory / "annotations/instances_default.json").read_text())["images"]
    file_names = sorted(image["file_name"] for image in images)
    assert file_names == ["a.png", "b.png", "c.png", "images/c.png", "other/d.png"]
    assert all((output_directory / "images/default" / name).is_file() for name in file_names)


def test_receipt_names_objects_by_id(project, output_directory):
    annotate_image(project, "a.png", [create_box_mask(0, 0, 3, 3)] * 2)
    annotate_image(project, "b.png", [create_box_mask(0, 0, 3, 1) | create_box_mask(6, 0, 9, 1)])
    [loss] = project.export("yolo", output_directory).losses
    [expected] = project.objects("b.png")
    assert (loss.object, loss.object_id) == (1, expected.id)
    assert expected.id > 1
    assert str(loss).startswith(f"b.png, object {expected.id} (")


def test_receipt_reports_no_loss_for_unchanged_vertices(project, image_directory, output_directory, write_input_file):
    save_image(image_directory / "a.png")
    shape = {"label": "cat", "points": RING, "shape_type": "polygon"}
    project.import_annotations(write_input_file("a.json", {"imagePath": "a.png", "shapes": [shape]}), "labelme")
    receipt = project.export("coco", output_directory)
    [annotation] = json.loads((output_directory / "annotations/instances_default.json").read_text())["annotations"]
    # LabelMe puts integer coordinates at pixel centres.
    assert annotation["segmentation"] == [[value + 0.5 for vertex in RING for value in vertex]]
    assert (receipt.losses, receipt.rerasterized_count) == ([], 1)
    assert "no object changed" in str(receipt)
    assert "The vertices of 1 polygon are written as drawn" in str(receipt)
    assert project.export("coco", output_directory, simplify=3).losses


@pytest.mark.parametrize(("pixel", "offset", "expected"), [((2, 5), 0, True), ((6, 13), 0, False), ((2, 5), 1, False)])
def test_vertex_comparison_requires_equal_vertices_and_interior(pixel, offset, expected):
    pixels = polygon2mask((20, 20), [(y - 0.5, x - 0.5) for x, y in RING])
    geometry = Geometry(GeometryKind.POLYGON, (RING,))
    original = ClassMask(Mask.from_array(pixels), "cat", 1, geometry)
    pixels[pixel] ^= True
    decoded = ClassMask(Mask.from_array(pixels), "cat", 1, geometry.translate(offset, 0))
    assert differs_only_in_rasterization(original, decoded) == expected


@pytest.mark.parametrize(
    ("names", "expected_name"),
    [
        (["instances.json", "a.json"], "instances.json"),
        (["annotations/instances_val.json", "annotations/captions_val.json"], "annotations/instances_val.json"),
        (["instances.json", "annotations/instances_val.json"], None),
        (["package.json", "train/instances.json"], None),
    ],
)
def test_find_annotation_file_requires_one_candidate(tmp_path, write_input_file, names, expected_name):
    paths = {name: write_input_file(name, "") for name in names}
    assert find_annotation_file(tmp_path / "input") == paths.get(expected_name)
