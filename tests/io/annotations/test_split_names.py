"""Normalising split names, and the file names that other programs give to label images."""

import pytest
from PIL import Image

import segstudio
from segstudio.io.annotations.base import ReadOptions, get_split_role
from segstudio.io.annotations.formats.cvat.reader import convert_subset_to_split
from segstudio.io.annotations.formats.yolo.splits import parse_yolo_split_name
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.annotations.split_names import parse_split_name
from segstudio.io.labels import naming
from segstudio.services.results.name_variants import parse_split_directory

PARSERS = (parse_split_name, get_split_role, convert_subset_to_split, parse_yolo_split_name, parse_split_directory)


@pytest.mark.parametrize(
    ("name", "expected_split"),
    [("Train", "train"), ("train2017", "train"), ("valid", "val"), ("Validation", "val"), ("testing", "test")],
)
def test_split_parsers_agree(tmp_path, name, expected_split):
    assert {parse(name) for parse in PARSERS} == {expected_split}
    (tmp_path / name).mkdir()
    (tmp_path / name / "a_mask.png").touch()
    [entry] = ANNOTATION_FORMATS["png"].read(tmp_path, ReadOptions()).entries
    assert entry.split == name


@pytest.mark.parametrize("name", ["", "valves", "trains", "contest", "default"])
def test_parse_split_name_rejects_other_words(name):
    assert parse_split_name(name) == ""


def test_get_split_role_accepts_suffixes():
    assert list(map(get_split_role, ["trainval", "test-dev", "night"])) == ["train", "test", "night"]


@pytest.mark.parametrize(
    "stem",
    [
        "Mask of Mask of a",
        "Count Masks of Mask of a",
        "a_Simple Segmentation Stage 2",
        "a_Multicut Segmentation",
        "a_Object-Identities",
        "a_Blockwise Object Predictions",
        "a_cp_masks",
        "a-labels",
    ],
)
def test_strip_label_affixes_returns_image_stem(stem):
    assert naming.strip_label_affixes(stem) == "a"


def test_exclude_renderings_removes_ilastik_probabilities():
    assert naming.exclude_renderings(["a_Object Probabilities.tif", "a_Probabilities Stage 2.tif", "a.tif"]) == [
        "a.tif"
    ]


@pytest.mark.parametrize("directory_name", ["Train", "validation", "test2017"])
def test_label_image_round_trip_keeps_split_directory(tmp_path, directory_name):
    for parent_name in ("photos", "source"):
        (tmp_path / parent_name / directory_name).mkdir(parents=True)
    Image.new("RGB", (8, 6)).save(tmp_path / "photos" / directory_name / "a.png")
    Image.new("L", (8, 6), 1).save(tmp_path / "source" / directory_name / "a_mask.png")
    with segstudio.open_project(tmp_path / "photos") as project:
        project.import_annotations(tmp_path / "source")
        project.export("png", tmp_path / "output")
    assert (tmp_path / "output" / directory_name / "a_labels.png").exists()
