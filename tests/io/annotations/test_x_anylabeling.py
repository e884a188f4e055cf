"""Round trips of the LabelMe variant that X-AnyLabeling writes."""

import math

import pytest
from PIL import Image

import segstudio
from segstudio.core.json_object import JsonObject
from tests.io.annotations.test_vector_formats import SQUARE, read_json, read_objects, write_json, write_objects

ROTATED_CORNERS = [[30, 5], [62, 29], [50, 45], [18, 21]]
"""A rectangle of 40 × 20 pixels."""


def create_shape(shape_type, points, **fields):
    return {
        "label": shape_type,
        "score": None,
        "points": points,
        "group_id": None,
        "description": None,
        "difficult": False,
        "shape_type": shape_type,
        "flags": None,
        "attributes": {},
        "kie_linking": [],
    } | fields


@pytest.fixture
def document():
    attributes = {"colour": "red", "damage": ["dent", "rust"]}
    shapes = [
        create_shape("rectangle", SQUARE, score=0.9, difficult=True, attributes=attributes, group_id=0),
        create_shape("ellipse", ROTATED_CORNERS, direction=math.atan2(3, 4)),
        create_shape("rotation", ROTATED_CORNERS, direction=math.atan2(3, 4), group_id=1, kie_linking=[[0, 1]]),
        create_shape("quadrilateral", SQUARE, locked=True),
        create_shape("cuboid", SQUARE + [[x + 5, y - 5] for x, y in SQUARE], cuboid3d={"depth_vector": [5, -5]}),
    ]
    image_fields = {"imagePath": "a.png", "imageData": None, "imageHeight": 60, "imageWidth": 80}
    return {"version": "3.3.0", "flags": {}, "checked": True, "shapes": shapes, "description": "", **image_fields}


def test_round_trip_keeps_document(tmp_path, document):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (80, 60)).save(tmp_path / "photos/a.png")
    with segstudio.open_project(tmp_path / "photos") as project:
        assert project.import_annotations(write_json(tmp_path / "a.json", document)).objects == 4
        project.export("labelme", tmp_path / "output")
    assert read_json(tmp_path / "output/a.json") == document


def test_read_fills_rotated_ellipse(tmp_path, document):
    pixels = read_objects("labelme", write_json(tmp_path / "a.json", document))[1].to_array((60, 80))
    assert pixels.sum() == pytest.approx(math.pi * 20.5 * 10.5, rel=0.05)
    assert pixels[36, 54]
    assert not pixels[14, 54]


def test_write_keeps_list_attributes_after_edit(tmp_path, document):
    rectangle = read_objects("labelme", write_json(tmp_path / "a.json", document))[0]
    assert dict(rectangle.attributes) == {"colour": "red", "score": 0.9, "difficult": True}
    edited_rectangle = rectangle._replace(attributes=JsonObject.from_mapping({"colour": "blue"}))
    [shape] = read_json(write_objects("labelme", tmp_path, [edited_rectangle]))["shapes"]
    assert (shape["difficult"], shape["attributes"]) == (False, {"colour": "blue", "damage": ["dent", "rust"]})
