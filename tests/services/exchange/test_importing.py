"""Importing: matching annotations to images, and adding their objects atomically."""

import io
import zipfile

import numpy as np
import pytest
from roifile import ImagejRoi

from segstudio import AnnotationError
from tests.services.exchange.helpers import (
    IMAGE_SHAPE,
    annotate_image,
    assert_objects_equal,
    create_box_mask,
    get_image_objects,
    read_directory_files,
    save_image,
)

YOLO_LINE = "0 0.5 0.5 0.2 0.2\n"


def create_coco_data(*names, image_shape=IMAGE_SHAPE, **overrides):
    """Return COCO data in which image N has a box N pixels wide. `overrides` updates the last annotation."""
    saved_images = [
        {"id": image_id, "file_name": name, "height": image_shape[0], "width": image_shape[1]}
        for image_id, name in enumerate(names, 1)
    ]
    annotations = [
        {
            "id": 10 + image_id,
            "image_id": image_id,
            "category_id": 7,
            "segmentation": [[0, 0, image_id, 0, image_id, 2, 0, 2]],
        }
        for image_id in range(1, len(names) + 1)
    ]
    annotations[-1] |= overrides
    return {"images": saved_images, "annotations": annotations, "categories": [{"id": 7, "name": "bee"}]}


@pytest.fixture(autouse=True)
def saved_images(image_directory):
    for name in ("a.png", "b.jpg", "x/c.png", "y/c.png"):
        save_image(image_directory / name)


@pytest.mark.parametrize(
    ("file_name", "expected_image"),
    [
        ("A.PNG", "a.png"),
        ("a.jpg", "a.png"),
        ("b", "b.jpg"),
        ("y/c.png", "y/c.png"),
        ("C:\\data\\x\\c.png", "x/c.png"),
        ("/home/someone/b.jpg", "b.jpg"),
        ("../../a.png", "a.png"),
    ],
)
def test_import_matches_file_name_to_image(project, write_input_file, file_name, expected_image):
    project.import_annotations(write_input_file("i.json", create_coco_data(file_name)))
    assert [name for name in project.images if project.objects(name)] == [expected_image]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (create_coco_data("a.png", "absent.png"), "there is no image absent.png"),
        (create_coco_data("a.png", "z/c.png"), "there is no image z/c.png"),
        (create_coco_data("a.png", "c.png"), "c.png could be x/c.png or y/c.png"),
        (create_coco_data("a.png", "a.png"), "a.png is described twice"),
        (create_coco_data("a.png", image_shape=(5, 6)), "its a.png is 6 × 5, and a.png is 31 × 23"),
        (create_coco_data("a.png", image_shape=IMAGE_SHAPE[::-1]), "without its EXIF rotation"),
        (create_coco_data("a.png", "b.jpg", category_id=8), "annotation 12: its category 8 is not listed"),
        (create_coco_data("a.png", "b.jpg", image_id=9), "annotation 12: image_id 9 is not listed"),
        (create_coco_data("a.png", "b.jpg", segmentation=[[1, 2, 3, 4, 5]]), "annotation 12: it has an odd number"),
        (create_coco_data("a.png", "b.jpg", segmentation=[[1, 2, 3, 4, 1e12, 0]]), "annotation 12: .*far outside"),
        (
            create_coco_data("a.png", "b.jpg", segmentation={"size": IMAGE_SHAPE, "counts": [3, 4]}),
            "annotation 12: .*do not add up",
        ),
        (
            create_coco_data("a.png", "b.jpg", segmentation={"size": IMAGE_SHAPE, "counts": "é"}),
            "annotation 12: .*not a run-length",
        ),
        (
            create_coco_data("a.png", "b.jpg", segmentation={"size": [2, 2], "counts": [4]}),
            "annotation 12: its mask's size",
        ),
        ('{"images": [', r"i\.json: it is malformed .*line 1"),
        ({"something": "else"}, "holds no annotations"),
    ],
)
def test_import_names_error_and_leaves_project_unchanged(project, write_input_file, data, message):
    with pytest.raises(AnnotationError, match=message):
        project.import_annotations(write_input_file("i.json", data))
    assert project.classes == []
    assert project.objects("a.png") == []
    assert not project.undo()


def test_import_does_not_treat_dot_in_stem_as_suffix(project, write_input_file):
    with pytest.raises(AnnotationError, match=r"there is no image a\.001"):
        project.import_annotations(write_input_file("labels/a.001.txt", YOLO_LINE).parent)


def test_import_skips_missing_images_unless_all_are_missing(project, write_input_file):
    report = project.import_annotations(
        write_input_file("i.json", create_coco_data("a.png", "absent.png")), skip_missing=True
    )
    assert str(report) == "Imported 1 object on 1 image.\nSkipped because the image is missing: 1, such as absent.png."
    with pytest.raises(AnnotationError, match="no image absent"):
        project.import_annotations(write_input_file("i.json", create_coco_data("absent.png")), skip_missing=True)


def test_import_is_reverted_by_one_undo(project, write_input_file):
    original_objects = annotate_image(project, "a.png", [create_box_mask(5, 5, 9, 9)])
    annotate_image(project, "b.jpg", [])
    project.import_annotations(write_input_file("i.json", create_coco_data("a.png", "b.jpg")), replace=True)
    assert_objects_equal(get_image_objects(project, "a.png"), [("bee", create_box_mask(0, 0, 1, 2))])
    assert project.state("b.jpg") != "empty"
    assert project.undo()
    assert_objects_equal(get_image_objects(project, "a.png"), original_objects)
    assert (project.classes, project.objects("b.jpg"), project.state("b.jpg")) == (["cat"], [], "empty")


def test_repeated_import_adds_no_duplicates_and_keeps_existing_objects(project, write_input_file):
    original_objects = annotate_image(project, "a.png", [create_box_mask(5, 5, 9, 9)])
    path = write_input_file("i.json", create_coco_data("a.png"))
    assert [project.import_annotations(path).objects for _ in range(2)] == [1, 0]
    assert_objects_equal(get_image_objects(project, "a.png"), [*original_objects, ("bee", create_box_mask(0, 0, 1, 2))])


def test_import_splits_components_into_objects(project, write_input_file):
    np.save(path := write_input_file("a.npy", b""), create_box_mask(0, 0, 4, 4) | create_box_mask(9, 9, 11, 11))
    project.import_annotations(path, split_parts=True)
    assert_objects_equal(
        get_image_objects(project, "a.png"),
        [("object", create_box_mask(0, 0, 4, 4)), ("object", create_box_mask(9, 9, 11, 11))],
    )


def test_import_does_not_follow_paths_in_annotation_files(project, write_input_file, tmp_path):
    save_image(outside_path := tmp_path / "outside.png")
    for name in ("../outside.png", str(outside_path)):
        with pytest.raises(AnnotationError, match="there is no image"):
            project.import_annotations(write_input_file("i.json", create_coco_data(name)))
    write_input_file("elsewhere/labels/a.txt", YOLO_LINE)
    with pytest.raises(AnnotationError, match="holds no annotations"):
        project.import_annotations(write_input_file("set/data.yaml", "path: ../elsewhere\ntrain: images\nnames: [bee]"))


def test_import_does_not_extract_zip_to_disk(project, write_input_file, tmp_path):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("../escaped.roi", ImagejRoi.frompoints([[1, 1], [4, 1], [4, 3], [1, 3]]).tobytes())
    project.import_annotations(write_input_file("a_rois.zip", content.getvalue()))
    assert_objects_equal(get_image_objects(project, "a.png"), [("object", create_box_mask(1, 1, 4, 3))])
    assert [name for name in read_directory_files(tmp_path) if "escaped" in name] == []


def test_import_requires_format_for_mixed_directory(project, write_input_file):
    write_input_file("i.json", create_coco_data("a.png"))
    directory = write_input_file("labels/b.txt", YOLO_LINE).parents[1]
    with pytest.raises(AnnotationError, match="several formats: coco, yolo"):
        project.import_annotations(directory)
    assert project.import_annotations(directory, "yolo")[:3] == ("yolo", 1, 1)
