"""The defaults of an export: splits, images in review, polygons and boxes, and what the receipt names as dropped."""

import json

import numpy as np
import pytest
from PIL import Image

from segstudio import ExportError
from segstudio.io.annotations.base import ClassMask, ExportImage
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_splits import assign_splits
from tests.services.exchange.helpers import FORMATS, IMAGE_SHAPE, annotate_image, create_box_mask, list_visible_files

SINGLE_MASK = [create_box_mask(1, 1, 5, 5)]


def compute_splits(imported_splits, needs_validation_split=True, pixel_hashes=None, **options):
    """Return the assignment for images that are named by the keys of `imported_splits`."""
    images = [ExportImage(name, name, IMAGE_SHAPE, [], split) for name, split in imported_splits.items()]
    return assign_splits(images, pixel_hashes or {}, Options(**options), needs_validation_split)


def read_coco_file(output_directory):
    return json.loads((output_directory / "annotations/instances_default.json").read_bytes())


def import_coco_polygon(project, write_input_file, class_name="cat", **fields):
    """Import one triangle of `class_name` onto a.png, with further annotation `fields`."""
    annotate_image(project, "a.png", [], state="todo")
    document = {
        "images": [{"id": 7, "file_name": "a.png", "height": IMAGE_SHAPE[0], "width": IMAGE_SHAPE[1]}],
        "categories": [{"id": 3, "name": class_name}],
        "annotations": [{"id": 5, "image_id": 7, "category_id": 3, "segmentation": [[1.5, 1, 9, 1, 9, 9]], **fields}],
    }
    project.import_annotations(write_input_file("input.json", document))


@pytest.mark.parametrize(
    ("needs_validation_split", "validation", "expected_count"), [(True, None, 2), (True, 0, 0), (False, None, 0)]
)
def test_assign_splits_defaults_to_a_fifth_only_where_needed(needs_validation_split, validation, expected_count):
    splits, _ = compute_splits(dict.fromkeys("abcdefghij", ""), needs_validation_split, validation=validation)
    assert list(splits.values()).count("val") == expected_count


def test_assign_splits_keeps_imported_splits_and_adds_new_images():
    imported_splits = {"a": "train", "b": "valid", "c": "test", "new": "", "duplicate": ""}
    splits, _ = compute_splits(imported_splits, pixel_hashes={"b": ["x"], "duplicate": ["x"]})
    assert splits == imported_splits | {"new": "train", "duplicate": "valid"}


def test_assign_splits_reassigns_for_explicit_fraction():
    splits, _ = compute_splits({"a": "train", "b": "train", "c": "train", "d": "val"}, validation=0.5)
    assert sorted(splits.values()) == ["train", "train", "val", "val"]


def test_assign_splits_adds_missing_validation_set_without_test_images():
    splits, _ = compute_splits({"a": "train", "b": "train", "c": "test"})
    assert splits["c"] == "test"
    assert {splits["a"], splits["b"]} == {"train", "val"}


@pytest.mark.parametrize("seed", range(8))
def test_assign_splits_keeps_identical_pixels_together(seed):
    pixel_hashes = {"a": ["x"], "stack": ["x", "y"], "b": ["y"], "c": ["z"], "d": ["z"], "e": ["w"]}
    splits, _ = compute_splits(dict.fromkeys(pixel_hashes, ""), pixel_hashes=pixel_hashes, validation=0.5, seed=seed)
    assert splits["a"] == splits["stack"] == splits["b"]
    assert splits["c"] == splits["d"]
    assert set(splits.values()) == {"train", "val"}


def test_assign_splits_reports_single_image():
    splits, [note] = compute_splits({"a": ""})
    assert splits == {}
    assert "only one image" in note


def test_yolo_export_keeps_imported_split_layout(open_other_project, tmp_path, output_directory, write_input_file):
    stems = ["train/a", "train/b", "val/a"]
    for index, stem in enumerate(stems):
        write_input_file(f"labels/{stem}.txt", "0 0.1 0.1 0.5 0.1 0.5 0.5\n")
        Image.new("L", (20, 20), index).save(write_input_file(f"images/{stem}.png", b""))
    write_input_file("data.yaml", "train: images/train\nval: images/val\nnames: [cat]\n")
    project = open_other_project(tmp_path / "input/images")
    project.import_annotations(tmp_path / "input")
    project.export("yolo", output_directory)
    expected_files = ["data.yaml", *(f"images/{stem}.png" for stem in stems), *(f"labels/{stem}.txt" for stem in stems)]
    assert list_visible_files(output_directory) == expected_files


def test_export_omits_images_in_review_unless_requested(project, tmp_path):
    annotate_image(project, "a.png", SINGLE_MASK, state="review")
    with pytest.raises(ExportError, match="include_review"):
        project.export("coco", tmp_path / "none")
    annotate_image(project, "b.png", SINGLE_MASK)
    receipt = project.export("coco", tmp_path / "default")
    assert (receipt.images, receipt.notes) == (1, ["Left out as in review: a.png."])
    assert project.export("coco", tmp_path / "all", include_review=True).images == 2
    assert project.export("coco", tmp_path / "named", images="a.png").images == 1


@pytest.mark.parametrize(("options", "expected_type"), [({}, list), ({"polygons": False}, dict)])
def test_coco_export_defaults_to_polygons(project, output_directory, options, expected_type):
    annotate_image(project, "a.png", SINGLE_MASK)
    project.export("coco", output_directory, **options)
    assert isinstance(read_coco_file(output_directory)["annotations"][0]["segmentation"], expected_type)


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_boxes_receipt_has_no_losses(project, output_directory, format):
    annotate_image(project, "a.png", [np.eye(*IMAGE_SHAPE, dtype=bool)])
    receipt = project.export(format, output_directory, boxes=True)
    assert receipt.losses == []
    assert "every bounding box is the same" in receipt.verification_summary
    assert receipt.dropped == ["the outlines of 1 object"]


def test_receipt_names_properties_that_conversion_drops(project, tmp_path, write_input_file):
    import_coco_polygon(project, write_input_file, attributes={"occluded": True, "track_id": 4})
    assert project.export("coco", tmp_path / "coco").dropped == []
    receipt = project.export("png", tmp_path / "png")
    assert "some data is not stored" in receipt.verification_summary
    for description in ("the attribute 'occluded'", "the vertices", "the imported coco fields"):
        assert f"Not stored: {description} of 1 object." in receipt.notes
    assert "the track ids of 1 object" in project.export("voc", tmp_path / "voc").dropped


def test_export_keeps_imported_background_class(project, output_directory, write_input_file):
    import_coco_polygon(project, write_input_file, class_name="background")
    project.export("coco", output_directory)
    document = read_coco_file(output_directory)
    assert document["categories"] == [{"id": 3, "name": "background"}]
    assert len(document["annotations"]) == 1


def test_export_extends_and_replaces_export_with_record_of_version_0_1_0(project, output_directory):
    for name in ("a.png", "b.png"):
        annotate_image(project, name, SINGLE_MASK)
    project.export("geojson", output_directory, images="a.png", copy_images=False)
    record_path = output_directory / ".segstudio-export"
    [(key, (files, stems, stored_options))] = json.loads(record_path.read_bytes()).items()
    assert stored_options["copy_images"] is False
    options_repr = (
        "Options(by_class=False, polygons=False, simplify=0.0, copy_images=False, validation=0.0, seed=0, "
        "only_finished=False)"
    )
    record_path.write_text(json.dumps({key: [files, stems, options_repr]}))
    project.export("geojson", output_directory, images="b.png", copy_images=False)
    assert list_visible_files(output_directory) == ["a.geojson", "b.geojson"]
    record_path.write_text(json.dumps({key: [files, stems, options_repr]}))
    annotate_image(project, "a.png", SINGLE_MASK)
    assert project.export("geojson", output_directory).objects == 3


@pytest.mark.parametrize("format", FORMATS)
def test_export_writes_background_class_that_labelme_declared(project, output_directory, write_input_file, format):
    annotate_image(project, "a.png", [], state="todo")
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [[left, 1], [left + 5, 9]]}
        for label, left in (("background", 1), ("cat", 12))
    ]
    project.import_annotations(write_input_file("a.json", {"shapes": shapes, "imagePath": "a.png", "imageData": None}))
    receipt = project.export(format, output_directory)
    assert receipt.objects == 2
    vanished_details = [loss.detail for loss in receipt.losses if loss.iou == 0]
    assert vanished_details == (["it became the unlabelled background"] if format == "voc" else [])


def split_by_class(class_names, seed):
    """Return the default assignment for images that each have one object, of their entry of `class_names`."""
    images = [
        ExportImage(str(index), str(index), IMAGE_SHAPE, [ClassMask(SINGLE_MASK[0], name, 1)])
        for index, name in enumerate(class_names)
    ]
    return assign_splits(images, {}, Options(seed=seed), needs_validation_split=True)


@pytest.mark.parametrize("seed", range(8))
def test_assign_splits_keeps_each_class_in_the_training_set(seed):
    splits, notes = split_by_class(["person", "cat", "dog", "dog", "bird"], seed)
    assert [name for name, split in splits.items() if split == "val"] in (["2"], ["3"])
    assert notes == []


def test_assign_splits_names_a_class_that_no_training_image_has():
    splits, notes = split_by_class(["cat", "dog"], 0)
    name = "cat" if splits["0"] == "val" else "dog"
    assert notes == [f"No training image has the class {name}. Label it on more images."]


@pytest.mark.parametrize("seed", range(8))
def test_assign_splits_gives_the_validation_set_an_object(seed):
    objects = [ClassMask(SINGLE_MASK[0], "cat", 1)]
    images = [ExportImage(str(index), str(index), IMAGE_SHAPE, objects * (index < 2)) for index in range(10)]
    splits, notes = assign_splits(images, {}, Options(seed=seed), needs_validation_split=True)
    assert (sorted([splits["0"], splits["1"]]), list(splits.values()).count("val"), notes) == (["train", "val"], 2, [])


def test_export_command_names_the_option_for_images_in_review(project, cli):
    annotate_image(project, "a.png", SINGLE_MASK, state="review")
    annotate_image(project, "b.png", SINGLE_MASK)
    assert "--include-review" in cli("export photos --format coco --out default")[1]
    assert "--include-review" not in cli("export photos --format coco --out all --include-review")[1]
