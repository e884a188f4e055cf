"""Polygons, boxes and attributes in the Python API."""

import math

import numpy as np
import pytest
from PIL import Image
from skimage.measure import points_in_poly

import segstudio

SHAPE = (20, 30)
TRIANGLE = [[2.5, 3.25], [35, 4], [12.75, 18.1]]


@pytest.fixture
def project(tmp_path):
    Image.fromarray(np.zeros(SHAPE, np.uint8)).save(tmp_path / "a.png")
    with segstudio.open_project(tmp_path) as project:
        yield project


def read_objects(project):
    with segstudio.open_project(project.path) as reopened:
        return reopened.objects("a.png")


def test_add_polygon_keeps_vertices_and_covers_pixel_centres(project):
    polygons = np.random.default_rng(0).uniform(-5, 30, (5, 7, 2))
    ids = [project.add_polygon("a.png", vertices, "sail") for vertices in polygons]
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    for item, object_id, vertices in zip(read_objects(project), ids, polygons, strict=True):
        assert item.id == object_id
        assert item.geometry == "polygon"
        np.testing.assert_array_equal(item.vertices, [vertices])
        np.testing.assert_array_equal(item.mask.ravel(), points_in_poly(centres, vertices))


def test_add_polygon_drops_closing_vertex(project):
    project.add_polygon("a.png", [*TRIANGLE, TRIANGLE[0]], "sail")
    np.testing.assert_array_equal(project.objects("a.png")[0].vertices, [TRIANGLE])


@pytest.mark.parametrize(("box", "expected_box"), [((1, 2, 9, 20), (1, 2, 9, 20)), ((-3, 2.4, 8.6, 99), (0, 2, 9, 20))])
def test_add_box_excludes_its_far_edges(project, box, expected_box):
    project.add_box("a.png", box, "hull")
    [item] = read_objects(project)
    assert item.geometry == "box"
    assert item.vertices is None
    assert item.box == expected_box
    assert item.area == (expected_box[2] - expected_box[0]) * 18


def test_add_object_stores_attributes_with_their_types(project):
    project.add_object(
        "a.png", np.ones(SHAPE), "cat", 0, attributes={"occluded": np.True_, "age": np.int8(3), "tag": "ü"}
    )
    [item] = read_objects(project)
    item.attributes.clear()
    assert repr(item.attributes) == "{'occluded': True, 'age': 3, 'tag': 'ü'}"
    assert item.geometry == "mask"
    assert item.track_id is None


@pytest.mark.parametrize(
    ("method", "shape", "attributes", "message"),
    [
        ("add_polygon", TRIANGLE[:2], None, "at least 3 points; got 2"),
        ("add_polygon", [1, 2, 3, 4, 5, 6], None, r"shape \(N, 2\)"),
        ("add_polygon", [[1, 2], [3], [4, 5]], None, "vertices must be an array of finite numbers"),
        ("add_polygon", [*TRIANGLE, [math.nan, 1]], None, "vertices must be an array of finite numbers"),
        ("add_polygon", [[0, 0], [5, 0], [9, 0]], None, "contains no pixel centre"),
        ("add_box", (5, 5, 2, 9), None, "x0 < x1"),
        ("add_box", "1234", None, "box must be an array of finite numbers"),
        ("add_box", (40, 0, 50, 9), None, "contains no pixel centre of a.png, which is 30 × 20"),
        ("add_polygon", TRIANGLE, ["occluded"], "attributes must be a mapping"),
        ("add_polygon", TRIANGLE, {1: True}, "attribute name must be a non-empty str; got 1"),
        ("add_polygon", TRIANGLE, {"size": math.inf}, r"attributes\['size'\] must be"),
        ("add_polygon", TRIANGLE, {"tags": {1}}, r"attributes\['tags'\] must be"),
    ],
)
def test_invalid_argument_raises_and_changes_nothing(project, method, shape, attributes, message):
    with pytest.raises(segstudio.SegStudioError, match=message):
        getattr(project, method)("a.png", shape, "cat", attributes=attributes)
    assert not project.path.exists()
