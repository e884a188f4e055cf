"""Importing: the fields that a project stores, negative images, EXIF frames and stacks."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from segstudio.core.records import ImageKey
from segstudio.io.images import reader
from segstudio.services.exchange.empty_objects import decode_empty_objects
from tests.services.exchange.helpers import IMAGE_SHAPE, annotate_image, create_box_mask, save_image

SQUARE = [[2, 2, 6, 2, 6, 6, 2, 6]]


def create_coco_data(annotations, names=("a.png",), image_shape=IMAGE_SHAPE, category_id=7, **fields):
    """Return COCO data with `annotations` on the first of `names`, and the top-level `fields`."""
    height, width = image_shape
    return {
        **fields,
        "images": [
            {"id": image_id, "file_name": name, "height": height, "width": width}
            for image_id, name in enumerate(names, 40)
        ],
        "annotations": [{"image_id": 40, "category_id": category_id, **annotation} for annotation in annotations],
        "categories": [{"id": category_id, "name": "bee"}],
    }


def get_records(project, name="a.png"):
    return project._project.get_annotation_by_key(ImageKey(name)).objects


def export_coco(project, output_directory):
    project.export("coco", output_directory)
    (path,) = output_directory.glob("annotations/*.json")
    return json.loads(path.read_text())


@pytest.fixture(autouse=True)
def saved_images(image_directory):
    save_image(image_directory / "a.png")
    save_image(image_directory / "b.png")


def test_import_keeps_identical_shapes_and_ignores_repeated_file(project, write_input_file, output_directory):
    annotations = [{"id": 9, "segmentation": SQUARE}, {"id": 3, "segmentation": SQUARE}]
    annotations += [{"id": 5, "segmentation": [[1, 1, 4, 4]]}]
    path = write_input_file("i.json", create_coco_data(annotations, ("a.png", "b.png"), info={"year": 2020}))
    assert project.import_annotations(path).objects == 2
    assert project.import_annotations(path).objects == 0
    assert project.import_annotations(path, replace=True).objects == 0
    assert len(decode_empty_objects(project._project.image_records[ImageKey("a.png")].source_fields)) == 1
    assert [item["id"] for item in export_coco(project, output_directory)["annotations"]] == [9, 3, 5]
    assert project.undo()
    assert not project._project.image_records
    assert not project._project.get_property("source_fields")
    assert not project.undo()


def test_import_with_replace_restores_file_order(project, write_input_file):
    annotate_image(project, "a.png", [create_box_mask(2, 2, 6, 6)], ["bee"])
    annotations = [{"id": 1, "bbox": [9, 9, 2, 2]}, {"id": 2, "segmentation": SQUARE}]
    project.import_annotations(write_input_file("i.json", create_coco_data(annotations)), replace=True)
    assert [(record.mask.area, record.geometry.kind) for record in get_records(project)] == [
        (4, "box"),
        (16, "polygon"),
    ]


def test_import_marks_image_without_objects_as_empty(project, write_input_file):
    annotate_image(project, "b.png", [create_box_mask(2, 2, 6, 6)])
    project.import_annotations(write_input_file("i.json", create_coco_data([], ("a.png", "b.png"))))
    assert project.state("a.png") == "empty"
    assert project.state("b.png") == "done"


def test_import_into_reviewed_image_is_in_default_export(project, write_input_file, output_directory):
    project.set_state("a.png", "review")
    project.import_annotations(write_input_file("i.json", create_coco_data([{"id": 1, "segmentation": SQUARE}])))
    assert len(export_coco(project, output_directory)["annotations"]) == 1


def test_second_import_keeps_fields_of_first(project, write_input_file, output_directory):
    first_data = create_coco_data([{"id": 1, "segmentation": SQUARE}], info={"year": 2020})
    second_data = create_coco_data([], ("b.png",), category_id=8, info={"year": 1999})
    project.import_annotations(write_input_file("first.json", first_data))
    project.import_annotations(write_input_file("second.json", second_data))
    exported_data = export_coco(project, output_directory)
    assert exported_data["info"] == {"year": 2020}
    assert [category["id"] for category in exported_data["categories"]] == [7]


def test_second_import_adds_fields_of_other_split(project, write_input_file, output_directory):
    years = {"train": 2020, "val": 1999}
    for (split, year), name in zip(years.items(), ("a.png", "b.png"), strict=True):
        data = create_coco_data([], (name,), info={"year": year})
        project.import_annotations(write_input_file(f"instances_{split}.json", data))
    project.export("coco", output_directory)
    for split, year in years.items():
        exported_data = json.loads((output_directory / "annotations" / f"instances_{split}.json").read_text())
        assert exported_data["info"] == {"year": year}


def test_split_parts_drops_geometry_of_pieces_only(project, write_input_file):
    annotations = [{"id": 1, "segmentation": [*SQUARE, [9, 9, 12, 9, 12, 12]]}, {"id": 2, "segmentation": SQUARE}]
    project.import_annotations(write_input_file("i.json", create_coco_data(annotations)), split_parts=True)
    assert [record.geometry.kind for record in get_records(project)] == ["mask", "mask", "polygon"]


def orient_with_pillow(stored_mask, orientation):
    stored_image = Image.fromarray(stored_mask)
    stored_image.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(stored_image))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_import_rotates_stored_frame_to_upright(project, image_directory, write_input_file, orientation):
    save_image(image_directory / "p.jpg", orientation=orientation)
    stored_shape = IMAGE_SHAPE[::-1] if orientation > 4 else IMAGE_SHAPE
    stored_box = create_box_mask(1, 2, 4, 9, stored_shape)
    expected_box = orient_with_pillow(stored_box, orientation)
    expected_polygon = orient_with_pillow(stored_box | create_box_mask(1, 2, 7, 4, stored_shape), orientation)
    annotations = [{"id": 1, "bbox": [1, 2, 3, 7]}, {"id": 2, "segmentation": [[1, 2, 7, 2, 7, 4, 4, 4, 4, 9, 1, 9]]}]
    path = write_input_file("i.json", create_coco_data(annotations, ("p.jpg",), stored_shape))
    project.import_annotations(path, stored_frame=orientation <= 4)
    box, polygon = get_records(project, "p.jpg")
    np.testing.assert_array_equal([item.mask for item in project.objects("p.jpg")], [expected_box, expected_polygon])
    assert box.geometry.rings == ((box.mask.box[:2], box.mask.box[2:]),)
    # A vertex of a rectilinear outline has an odd number of inner pixels among its four neighbours.
    neighbour_counts = np.lib.stride_tricks.sliding_window_view(np.pad(expected_polygon, 1), (2, 2)).sum((2, 3))
    assert set(polygon.geometry.rings[0]) == {(x, y) for y, x in np.argwhere(neighbour_counts % 2).tolist()}


def test_import_prefers_stated_size_to_stored_frame(project, image_directory, write_input_file):
    save_image(image_directory / "p.jpg", orientation=6)
    path = write_input_file("i.json", create_coco_data([{"id": 1, "segmentation": SQUARE}], ("p.jpg",)))
    assert project.import_annotations(path, stored_frame=True).notes == []
    assert get_records(project, "p.jpg")[0].mask.box == (2, 2, 6, 6)


def test_import_names_stored_frame_option_if_size_fits_both(project, image_directory, write_input_file):
    save_image(image_directory / "p.jpg", orientation=3)
    path = write_input_file("i.json", create_coco_data([{"id": 1, "segmentation": SQUARE}], ("p.jpg",)))
    assert "--stored-frame" in str(project.import_annotations(path))


def test_import_detects_stored_frame_of_label_image(project, image_directory, write_input_file):
    save_image(image_directory / "p.jpg", orientation=8)
    stored_mask = create_box_mask(1, 2, 4, 9, IMAGE_SHAPE[::-1])
    Image.fromarray(stored_mask.astype(np.uint8)).save(path := write_input_file("p_labels.png", b""))
    project.import_annotations(path)
    np.testing.assert_array_equal(project.objects("p.jpg")[0].mask, orient_with_pillow(stored_mask, 8))


def test_import_opens_stack_once(project, image_directory, write_input_file, monkeypatch):
    tifffile.imwrite(image_directory / "s.tif", np.zeros((6, *IMAGE_SHAPE), np.uint8), photometric="minisblack")
    path = write_input_file("i.json", create_coco_data([], [f"s_plane{plane}.png" for plane in range(6)]))
    opened_paths = []
    open_file = reader.open_file
    monkeypatch.setattr(reader, "open_file", lambda path: opened_paths.append(path) or open_file(path))
    assert project.import_annotations(path).images == 6
    assert opened_paths == [image_directory / "s.tif"]
