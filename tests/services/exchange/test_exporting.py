"""Exporting: the selection of content, the output layout, and the protection of existing files."""

import csv
import json
import threading
import zipfile
from pathlib import Path

import pytest
import yaml

from segstudio import ExportError, ParameterError, SegStudioError
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.services.exchange.export_content import ProjectSnapshot
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.exporter import export_content
from tests.services.exchange.consumers import CONSUMERS
from tests.services.exchange.helpers import (
    FORMATS,
    IMAGE_SHAPE,
    annotate_image,
    assert_objects_equal,
    create_box_mask,
    create_disjoint_masks,
    get_image_objects,
    list_visible_files,
    read_directory_files,
    save_image,
)

SPECIAL_CLASS_NAMES = [
    "../../up",
    "/root",
    "a\\b",
    'say "hi"',
    "it's",
    "=1+1",
    "no",
    "1.0",
    "null",
    "猫",
    "🐈",
    "a, b",
    "x #2",
]
SPECIAL_FILE_NAMES = [
    'q"uote.png',
    "=sum.png",
    "no.png",
    "1.0.png",
    "a:b.png",
    "фото 猫.png",
    "a..b/c.png",
    "x_plane1.png",
]
SINGLE_MASK = [create_box_mask(1, 1, 5, 5)]


def list_coco_images(output_directory, split="default"):
    return [
        image["file_name"]
        for image in json.loads((output_directory / f"annotations/instances_{split}.json").read_bytes())["images"]
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_export_keeps_special_names_literal_and_inside_output_directory(
    project, open_other_project, image_directory, output_directory, tmp_path, format
):
    classes = SPECIAL_CLASS_NAMES + ["C:\\x", "a: b", "#1"] * (format != "voc")
    expected_objects = {
        "a.png": annotate_image(
            project, "a.png", [create_box_mask(index, 0, index + 1, 4) for index in range(len(classes))], classes
        )
    }
    expected_objects |= {
        name: annotate_image(project, name, [create_box_mask(index, 5, index + 3, 9)])
        for index, name in enumerate(SPECIAL_FILE_NAMES)
    }
    project.export(format, output_directory, validation=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "photos"]
    actual = CONSUMERS[format](output_directory, "a", IMAGE_SHAPE)
    assert_objects_equal(
        [("=1+1" if name == "'=1+1" else name, mask) for name, mask in actual], expected_objects["a.png"]
    )
    (other_project := open_other_project()).import_annotations(output_directory)
    for name, objects in expected_objects.items():
        assert_objects_equal(get_image_objects(other_project, name), objects)


def test_export_escapes_class_names_in_csv_and_zip(project, output_directory):
    annotate_image(project, "a.png", create_disjoint_masks(0, 2), ["=1+1", "../../up"])
    for format in ("png", "imagej"):
        project.export(format, output_directory)
    assert list(csv.reader((output_directory / "a_classes.csv").read_text("utf-8-sig").splitlines()))[1] == [
        "1",
        "'=1+1",
    ]
    with zipfile.ZipFile(output_directory / "a_rois.zip") as archive:
        assert archive.namelist() == ["0001-_1_1.roi", "0002-_up.roi"]


@pytest.mark.parametrize(
    ("only_finished", "images", "notes"),
    [
        (
            False,
            ["done.png", "empty.png", "started.png"],
            [
                "Not marked as done, so objects may be missing: started.png.",
                "Left out as unfinished: 2 images, such as in_review.png.",
            ],
        ),
        (True, ["done.png", "empty.png"], ["Left out as unfinished: 3 images, such as in_review.png."]),
    ],
)
def test_export_omits_unfinished_images_without_objects(
    project, image_directory, tmp_path, only_finished, images, notes
):
    save_image(image_directory / "untouched.png")
    for name, masks, state in [
        ("done", SINGLE_MASK, "done"),
        ("started", SINGLE_MASK, "todo"),
        ("empty", [], "empty"),
        ("in_review", [], "review"),
    ]:
        annotate_image(project, f"{name}.png", masks, state=state)
    for format in FORMATS:
        receipt = project.export(format, tmp_path / format, only_finished=only_finished, validation=0)
        conversion_notes = [f"Encoded as JPEG at quality 95: {len(images)} images, such as done.png."]
        assert (receipt.images, receipt.notes) == (len(images), notes + conversion_notes * (format == "voc"))
        written = b" ".join(
            name.encode() + content for name, content in read_directory_files(tmp_path / format).items()
        )
        assert b"untouched" not in written
        assert b"in_review" not in written
    assert list_coco_images(tmp_path / "coco") == images
    assert (tmp_path / "yolo/labels/empty.txt").read_bytes() == b""
    assert "without a label file" in str(project.export("yolo", tmp_path / "without_images", copy_images=False))


def test_export_writes_only_selected_objects_or_images(project, output_directory):
    annotate_image(project, "a.png", create_disjoint_masks(0, 3))
    annotate_image(project, "b.png", SINGLE_MASK)
    annotate_image(project, "c.png", [])
    assert project.export("coco", output_directory / "objects", objects=[project.objects("a.png")[1].id]).objects == 1
    assert_objects_equal(
        CONSUMERS["coco"](output_directory / "objects", "a", IMAGE_SHAPE), get_image_objects(project, "a.png")[1:2]
    )
    assert list_coco_images(output_directory / "objects") == ["a.png"]
    project.export("coco", output_directory / "images", images=["b.png", "c.png"])
    assert list_coco_images(output_directory / "images") == ["b.png", "c.png"]


def test_export_split_is_determined_by_seed(project, output_directory):
    names = [f"{number}.png" for number in range(10)]
    for name in names:
        annotate_image(project, name, SINGLE_MASK)
    for directory, seed in (("first", 1), ("repeated", 1), ("other", 2)):
        project.export("coco", output_directory / directory, validation=0.3, seed=seed)
    validation_images = list_coco_images(output_directory / "first", "val")
    assert len(validation_images) == 3
    assert sorted(validation_images + list_coco_images(output_directory / "first", "train")) == names
    assert (
        list_coco_images(output_directory / "repeated", "val")
        == validation_images
        != list_coco_images(output_directory / "other", "val")
    )


@pytest.mark.parametrize("validation", [0, 0.5])
def test_yolo_export_matches_ultralytics_label_paths(project, output_directory, validation):
    for name in ("a.jpg", "a.png", "images/a.png", "x/images/y/b.png"):
        annotate_image(project, name, SINGLE_MASK)
    project.export("yolo", output_directory, copy_images=True, validation=validation)
    data = yaml.safe_load((output_directory / "data.yaml").read_bytes())
    images = {path for split in ("train", "val") for path in (output_directory / data[split]).rglob("*.[jp][pn]g")}
    labels = {Path("/labels/".join(path.as_posix().rsplit("/images/", 1))).with_suffix(".txt") for path in images}
    assert labels == set(output_directory.rglob("*.txt"))
    assert len(labels) == 4


@pytest.mark.parametrize(
    ("format", "options", "error", "message"),
    [
        ("cocoa", {}, ParameterError, "Did you mean 'coco'"),
        ("coco", {"copy": True}, ParameterError, "Unknown option 'copy'"),
        ("coco", {"by_class": True}, ParameterError, "not an option of coco, but of png, png-palette, tiff"),
        ("png", {"simplify": 1}, ParameterError, "not an option of png"),
        ("yolo", {"simplify": -1}, ParameterError, "simplify"),
        ("yolo", {"validation": 20}, ParameterError, "validation"),
        ("yolo", {"validation": 0.5}, ExportError, "at least two images"),
        ("yolo", {"only_finished": True}, ExportError, "no image here is finished"),
        ("voc", {}, ExportError, "VOC cannot hold the class a:b"),
    ],
)
def test_export_rejects_invalid_request_without_writing(
    project, output_directory, tmp_path, format, options, error, message
):
    annotate_image(project, "a.png", SINGLE_MASK, ["a:b"], state="todo")
    with pytest.raises(error, match=message):
        project.export(format, output_directory, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


def test_export_rejects_content_beyond_format_limits(project, output_directory):
    annotate_image(project, "many.png", create_disjoint_masks(0, 255))
    annotate_image(project, "wide.png", [create_box_mask(0, 0, 40_000, 1, (1, 40_000))])
    with pytest.raises(ExportError, match=r"254 objects per image, and many\.png has 255"):
        project.export("voc", output_directory)
    with pytest.raises(ExportError, match=r"32,767 pixels, and wide\.png is 40000 × 1"):
        project.export("imagej", output_directory)
    assert not output_directory.exists()


def test_export_names_missing_or_resized_image(project, image_directory, output_directory):
    annotate_image(project, "a.png", SINGLE_MASK)
    (image_directory / "a.png").unlink()
    with pytest.raises(SegStudioError, match=r"a\.png.*does not exist"):
        project.export("coco", output_directory, copy_images=True)
    assert project.export("coco", output_directory).notes == ["The image is missing or cannot be read: a.png."]
    save_image(image_directory / "a.png", (9, 9))
    with pytest.raises(ExportError, match=r"a\.png"):
        project.export("coco", output_directory)


@pytest.mark.parametrize("format", FORMATS)
def test_export_into_image_directory_preserves_images(project, image_directory, format):
    save_image(image_directory / "rotated.jpg", orientation=3)
    for name in ("a.png", "rotated.jpg"):
        annotate_image(project, name, SINGLE_MASK)
    original_files = {name: (image_directory / name).read_bytes() for name in project.images}
    with pytest.raises(ExportError, match="listed as additional project images"):
        project.export(format, image_directory, copy_images=True)
    (image_directory / "new").mkdir()
    project.export(format, image_directory / "new", copy_images=True)
    assert project.images == list(original_files)
    project.export(format, image_directory)
    assert {name: (image_directory / name).read_bytes() for name in original_files} == original_files


def test_export_does_not_overwrite_unrelated_or_edited_file(project, output_directory):
    annotate_image(project, "a.png", SINGLE_MASK)
    project.export("yolo", output_directory, validation=0)
    annotate_image(project, "b.png", SINGLE_MASK)
    for name, reason in (("b.txt", "is not from this export"), ("a.txt", "has changed since")):
        (output_directory / "labels" / name).write_text("user content")
        original_files = read_directory_files(output_directory)
        with pytest.raises(ExportError, match=f"{name} {reason}"):
            project.export("yolo", output_directory, validation=0)
        assert read_directory_files(output_directory) == original_files
        (output_directory / "labels" / name).unlink()


def test_export_does_not_overwrite_existing_image(project, output_directory):
    annotate_image(project, "a.png", SINGLE_MASK)
    save_image(output_directory / "a.png", (5, 5))
    with pytest.raises(ExportError, match=r"a\.png is not from this export"):
        project.export("labelme", output_directory, copy_images=True)


def test_export_does_not_overwrite_export_of_other_project(project, open_other_project, output_directory):
    annotate_image(project, "a.png", SINGLE_MASK)
    project.export("coco", output_directory)
    annotate_image(other_project := open_other_project(), "a.png", [create_box_mask(0, 0, 2, 2)])
    with pytest.raises(ExportError, match="is not from this export"):
        other_project.export("coco", output_directory)


@pytest.mark.parametrize("format", FORMATS)
def test_repeated_export_removes_only_its_stale_files(project, output_directory, tmp_path, format):
    for name in ("a.png", "b.png", "x/c.png"):
        annotate_image(project, name, SINGLE_MASK)
    project.export(format, output_directory, copy_images=True, validation=0.3)
    (output_directory / "notes.md").write_text("user content")
    project.remove_object("x/c.png", project.objects("x/c.png")[0].id)
    project.set_state("x/c.png", "todo")
    stale_files = set(list_visible_files(output_directory))
    receipt, _ = (project.export(format, directory) for directory in (output_directory, tmp_path / "fresh"))
    stale_files -= set(list_visible_files(output_directory))
    assert f"Removed {len(stale_files)} file" in str(receipt)
    assert list_visible_files(output_directory) == sorted([*list_visible_files(tmp_path / "fresh"), "notes.md"])


def test_partial_export_extends_previous_export_unless_index_changes(project, output_directory):
    for name in ("a.png", "b.png"):
        annotate_image(project, name, SINGLE_MASK)
        project.export("yolo", output_directory / "yolo", images=name, copy_images=False)
    assert list_visible_files(output_directory / "yolo") == ["data.yaml", "labels/a.txt", "labels/b.txt"]
    project.export("coco", output_directory / "coco")
    with pytest.raises(ExportError, match="an export of other images"):
        project.export("coco", output_directory / "coco", images="a.png")


@pytest.mark.parametrize("cancel_fraction", [0, 0.25, 0.6])
def test_cancelled_export_preserves_previous_export(project, output_directory, cancel_fraction):
    annotate_image(project, "a.png", SINGLE_MASK)
    project.export("labelme", output_directory)
    for name in "bcde":
        annotate_image(project, f"{name}.png", SINGLE_MASK)
    original_files = read_directory_files(output_directory)
    cancel_event = threading.Event()
    context = RunContext(cancel_event, lambda progress: progress >= cancel_fraction and cancel_event.set())
    content = ProjectSnapshot.from_project(project._project).collect_content(False, None, None, RunContext())
    with pytest.raises(Cancelled):
        export_content(content, "labelme", output_directory, Options(copy_images=True), context)
    assert read_directory_files(output_directory) == original_files


def test_export_rolls_back_when_commit_fails(project, output_directory):
    annotate_image(project, "a.png", SINGLE_MASK)
    project.export("geojson", output_directory)
    for name in ("a.png", "x/b.png", "y/c.png"):
        annotate_image(project, name, SINGLE_MASK)
    (output_directory / "y").write_text("blocks the directory")
    original_files = read_directory_files(output_directory), sorted(output_directory.iterdir())
    with pytest.raises(ExportError, match="a file is in the way"):
        project.export("geojson", output_directory)
    assert (read_directory_files(output_directory), sorted(output_directory.iterdir())) == original_files
