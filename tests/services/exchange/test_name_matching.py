"""Matching the image names that other programs write, and resolving ambiguous matches."""

import sys

import pytest

from segstudio import AnnotationError
from segstudio.io.annotations.base import ImportEntry
from segstudio.services.results.file_naming import ImageNameMatcher
from tests.services.exchange.helpers import save_image
from tests.services.exchange.test_importing import create_coco_data

ROBOFLOW_HASH = "0123456789abcdef0123456789abcdef"


def create_entry(name, source_path="annotations.json", split=""):
    return ImportEntry([name], source_path, None, lambda *_: [], split=split)


def match_entry(entry, image_names):
    return [image_key.path for image_key in ImageNameMatcher(image_names).match_entries([entry])[0]]


@pytest.mark.parametrize(
    ("entry_name", "expected_image"),
    [
        ("../../label-studio/media/upload/1/0a1b2c3d-a.png", "export/0a1b2c3d-a.png"),
        ("/data/upload/12/0a1b2c3d-a.png", "photos/a.png"),
        ("/data/upload/12/0a1b2c3d-my_cat_1.jpg", "my cat (1).jpg"),
        ("images/0a1b2c3d__a.png", "a.png"),
        ("12345678-a", "a.png"),
        ("/data/local-files/?d=set%201%5Ccaf%C3%A9.png", "set 1/cafe\u0301.png"),
        ("s3://bucket/batch/a%20b.png?X-Amz-Signature=a/b", "photos/a b.png"),
        ("data/local-files/set/a.png", "photos/a.png"),
        ("a%20b.png", "a b.png"),
        (f"a_png.rf.{ROBOFLOW_HASH}.jpg", "a.png"),
        (f"my-cat-1_JPG.rf.{ROBOFLOW_HASH}", "my cat.1.jpg"),
        (f"a_png.rf.{ROBOFLOW_HASH}.jpg", f"train/images/a_png.rf.{ROBOFLOW_HASH}.jpg"),
        ("data/obj_train_data/a", "images/a.png"),
        ("C:\\Users\\Ann\\Desktop\\a.png", "images/train/a.png"),
        ("valid/a", "images/val/a.png"),
        ("./a.png", "photos/a.png"),
        ("a", "a.ome.tif"),
        ("Mask of a", "a.tif"),
    ],
)
def test_matcher_reverses_name_changes(entry_name, expected_image):
    assert match_entry(create_entry(entry_name), [expected_image, "other.png"]) == [expected_image]


@pytest.mark.parametrize(
    ("entry_name", "image_name"),
    [
        ("train/a.png", "val/a.png"),
        ("C:\\data\\x\\c.png", "y/c.png"),
        ("20240131-a.png", "a.png"),
        ("00000012-a.png", "a.png"),
        ("a-1.png", "a_1.png"),
        ("", "a.png"),
    ],
)
def test_matcher_rejects_other_image(entry_name, image_name):
    assert match_entry(create_entry(entry_name), [image_name]) == []


def test_matcher_prefers_literal_name():
    assert match_entry(create_entry("0a1b2c3d-a.png"), ["a.png", "x/0a1b2c3d-a.png"]) == ["x/0a1b2c3d-a.png"]


def test_matcher_resolves_tie_by_split_or_directory():
    image_names = ["train/images/a.png", "valid/images/a.png"]
    assert match_entry(create_entry("a.png", split="val"), image_names) == ["valid/images/a.png"]
    assert match_entry(create_entry("a.png", "/set/train/annotations.json"), image_names) == ["train/images/a.png"]
    assert match_entry(create_entry("a.png"), image_names) == image_names


@pytest.mark.parametrize("name_pattern", ["case{}/frame.png", "/old/case{}/frame.jpg", "frame.png"])
def test_matcher_executes_linear_line_count(name_pattern):
    def count_executed_lines(image_count):
        entries = [create_entry(name_pattern.format(index)) for index in range(image_count)]
        matcher = ImageNameMatcher(f"case{index}/frame.png" for index in range(image_count))
        line_count = 0

        def trace_line(*_):
            nonlocal line_count
            line_count += 1
            return trace_line

        previous_tracer = sys.gettrace()
        sys.settrace(trace_line)
        try:
            matcher.match_entries(entries)
        finally:
            sys.settrace(previous_tracer)
        return line_count

    assert count_executed_lines(200) <= 10.5 * count_executed_lines(20)


@pytest.fixture
def ambiguous_path(image_directory, write_input_file):
    for name in ("a.png", "x/c.png", "y/c.png"):
        save_image(image_directory / name)
    return write_input_file("i.json", create_coco_data("a.png", "c.png"))


@pytest.mark.parametrize(("image_name", "expected_images"), [("y/c.png", ["a.png", "y/c.png"]), ("", ["a.png"])])
def test_import_uses_chosen_image(project, ambiguous_path, image_name, expected_images):
    project.import_annotations(ambiguous_path, matches={"c.png": image_name})
    assert [name for name in project.images if project.objects(name)] == expected_images


@pytest.mark.parametrize(
    ("matches", "message"),
    [
        (None, r"""--match "c.png=x/c.png", or matches=\{'c.png': 'x/c.png'\}"""),
        ({"d.png": "x/c.png"}, "d.png=x/c.png names no entry"),
        ({"c.png": "z/c.png"}, "c.png=z/c.png must name one image"),
    ],
)
def test_import_rejects_unresolved_match(project, ambiguous_path, matches, message):
    with pytest.raises(AnnotationError, match=message):
        project.import_annotations(ambiguous_path, matches=matches)
    assert not project.undo()
