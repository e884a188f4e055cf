"""Linking a project's objects, and exporting and importing their track ids."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio
from segstudio.core.errors import ExportError, ParameterError, ProjectError
from segstudio.io.annotations.base import ExportImage
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_sequences import find_frame_groups
from segstudio.services.exchange.export_splits import assign_splits
from tests.cli.test_batch_planes import read_columns

SHAPE = (30, 40)


def create_square(left, top=2):
    mask = np.zeros(SHAPE, bool)
    mask[top : top + 8, left : left + 8] = True
    return mask


def write_frames(directory, names):
    random = np.random.default_rng(0)
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, SHAPE, np.uint8)).save(directory / name)


def list_tracks(project, name, plane=0):
    return sorted((item.track_id or 0, item.class_name, item.box) for item in project.objects(name, plane))


@pytest.fixture
def stack_project(tmp_path):
    """A project with three time points, in which the order of the cat and the dog alternates."""
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        pixels = np.arange(3 * 30 * 40).reshape(3, *SHAPE).astype(np.uint8)
        tifffile.imwrite(tmp_path / name / "clip.tif", pixels, imagej=True, metadata={"axes": "TYX"})
    with segstudio.open_project(tmp_path / "first") as project:
        for plane in range(3):
            objects = [(create_square(2 + 3 * plane), "cat"), (create_square(20, 20), "dog")]
            for mask, class_name in objects[:: (-1) ** plane]:
                project.add_object("clip.tif", mask, class_name, plane=plane)
        yield project


def test_link_objects_is_one_undo_step_and_adds_columns(stack_project):
    assert "track_id" not in stack_project.measure_objects()
    assert stack_project.link_objects() == (6, 2)
    table = stack_project.measure_objects()
    assert (table["T"].tolist(), table["track_id"].tolist()) == ([0, 0, 1, 1, 2, 2], [1, 2, 2, 1, 1, 2])
    np.testing.assert_allclose(table["speed"], [np.nan, np.nan, 0, 3, 3, 0])
    stack_project.undo()
    assert "track_id" not in stack_project.measure_objects()
    stack_project.link_objects("clip.tif", axis="Z")
    assert stack_project.measure_objects()["volume"].tolist() == [3 * 64] * 6


def test_link_objects_keeps_ids_and_separates_classes(stack_project):
    stack_project.link_objects()
    stack_project.add_object("clip.tif", create_square(30), "cat", plane=0)
    stack_project.add_object("clip.tif", create_square(30), "dog", plane=1)
    assert stack_project.link_objects() == (2, 4)
    assert stack_project.measure_objects()["track_id"].tolist() == [1, 2, 3, 2, 1, 4, 1, 2]


def test_link_objects_rejects_invalid_request(tmp_path):
    write_frames(tmp_path, ["a.png"])
    with segstudio.open_project(tmp_path) as project:
        project.add_object("a.png", create_square(2), "cat")
        with pytest.raises(ProjectError, match="no objects to link"):
            project.link_objects()
        with pytest.raises(ParameterError, match="axis"):
            project.link_objects(axis="X")


@pytest.mark.parametrize("format", ["coco", "cvat", "labelme", "geojson", "png", "tiff", "davis"])
def test_track_ids_survive_round_trip(stack_project, tmp_path, format):
    stack_project.link_objects()
    stack_project.add_object("clip.tif", create_square(30), "cat", plane=1)
    receipt = stack_project.export(format, tmp_path / "out")
    assert (receipt.dropped, receipt.losses) == ([], [])
    with segstudio.open_project(tmp_path / "second") as other_project:
        assert other_project.import_annotations(tmp_path / "out").format == format
        for plane in range(3):
            assert list_tracks(other_project, "clip.tif", plane) == list_tracks(stack_project, "clip.tif", plane)
    mask_paths = {"png": "clip_plane1_labels.png", "davis": "Annotations/clip/00001.png"}
    if format in mask_paths:
        expected = create_square(5) + 2 * create_square(20, 20) + 3 * create_square(30)
        assert np.array_equal(Image.open(tmp_path / "out" / mask_paths[format]), expected)


def test_table_export_writes_track_ids_as_integers(stack_project, tmp_path):
    stack_project.link_objects()
    stack_project.add_object("clip.tif", create_square(30), "cat", plane=2)
    stack_project.export("csv", tmp_path / "objects.csv")
    assert read_columns(tmp_path / "objects.csv", "T", "track_id")[-2:] == [("2", "2"), ("2", "")]


def test_receipt_names_lost_track_ids(stack_project, tmp_path):
    stack_project.link_objects()
    assert stack_project.export("imagej", tmp_path / "out").dropped == ["the track ids of 6 objects"]


def test_split_keeps_frames_of_sequence_together(tmp_path):
    names = [f"{sequence}/f{index}.png" for sequence in ("camel", "swan") for index in range(8, 12)]
    write_frames(tmp_path / "images", names)
    with segstudio.open_project(tmp_path / "images") as project:
        for name in names:
            project.add_object(name, create_square(2), "animal")
        assert project.link_objects() == (8, 2)
        project.export("yolo", tmp_path / "yolo")
        project.export("davis", tmp_path / "davis", validation=0.3)
        with pytest.raises(ExportError, match="two splits"):
            project.export("davis", tmp_path / "single", images=names[:4], validation=0.3)
    assert sorted(len(list(path.iterdir())) for path in tmp_path.glob("yolo/images/*/*")) == [4, 4]
    assert sorted(path.read_text() for path in tmp_path.glob("davis/ImageSets/2017/*")) == ["camel_f\n", "swan_f\n"]
    frames = sorted(path.name for path in tmp_path.glob("davis/JPEGImages/swan_f/*"))
    assert frames == [f"0000{index}.jpg" for index in range(4)]
    mask = Image.open(tmp_path / "davis/Annotations/swan_f/00003.png")
    assert (mask.mode, mask.getpalette()[3:6], np.max(mask)) == ("P", [128, 0, 0], 1)


@pytest.mark.parametrize(("prefix", "expected_count"), [("frame", 10), ("IMG_", 4)])
def test_split_groups_untracked_files_only_if_named_like_frames(prefix, expected_count):
    names = [f"{sequence}/{prefix}{index}.png" for sequence in "ab" for index in range(10)]
    images = [ExportImage(name, name, SHAPE, []) for name in names]
    splits, _ = assign_splits(images, {}, Options(validation=0.2), False, find_frame_groups(images, False))
    assert list(splits.values()).count("val") == expected_count


def test_import_reads_published_davis_layout(tmp_path):
    write_frames(tmp_path, [f"JPEGImages/480p/{sequence}/00000.jpg" for sequence in ("bear", "swan")])
    for sequence, value in (("bear", 2), ("swan", 1)):
        (directory := tmp_path / "Annotations/480p" / sequence).mkdir(parents=True)
        mask = Image.fromarray((value * create_square(2) + 255 * create_square(20)).astype(np.uint8))
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [9, 8, 7] * 253)
        mask.save(directory / "00000.png")
    with segstudio.open_project(tmp_path) as project:
        assert project.import_annotations(tmp_path)[:3] == ("davis", 2, 2)
        assert list_tracks(project, "JPEGImages/480p/bear/00000.jpg") == [(2, "object", (2, 2, 10, 10))]
