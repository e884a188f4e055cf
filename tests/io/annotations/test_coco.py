"""COCO files: the round trip of every field, the written shapes, splits, results and panoptic files."""

import json
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import segstudio
from segstudio.core.errors import AnnotationError, ExportError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.io.annotations.base import AmbiguousClassListError, ClassMask, ExportImage, ReadOptions, WriteOptions
from segstudio.io.annotations.formats.coco import FORMAT
from segstudio.io.annotations.registry import read_annotations

IMAGE_SHAPE = (20, 30)
CROWD = JsonObject.from_mapping({"crowd": True})


def create_box_pixels(left, top, right, bottom):
    pixels = np.zeros(IMAGE_SHAPE, bool)
    pixels[top:bottom, left:right] = True
    return pixels


def encode_rle(pixels):
    return {
        "size": list(IMAGE_SHAPE),
        "counts": coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode(),
    }


def fill_polygons(polygons):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, *IMAGE_SHAPE))).astype(bool)


def create_document(convert_id=int):
    """Return a document with every kind of annotation, whose records are sorted neither by id nor by image."""
    cvat_attributes = {"occluded": True, "rotation": 90.0, "track_id": 4, "keyframe": True, "tags": ["a"], "score": "x"}
    shapes = [
        {"segmentation": [[2.25, 2, 12, 2.5, 12.125, 9]], "keypoints": [3, 3, 2, 0, 0, 0], "num_keypoints": 1},
        {"segmentation": [[2.0, 2.0, 9.0, 2.0, 9.0, 9.0, 2.0, 2.0], [1, 1, 2, 2]], "score": 0.5, "category_id": 7},
        {"segmentation": {"size": list(IMAGE_SHAPE), "counts": [40, 20, 0, 20, 520]}, "iscrowd": 1},
        {"segmentation": [[5, 5, 7, 5]], "extra": {"nested": None}},
        {"segmentation": encode_rle(create_box_pixels(1, 1, 4, 4)), "iscrowd": 1, "attributes": {}},
        {"segmentation": encode_rle(create_box_pixels(2, 2, 5, 5))},
        {"segmentation": [], "bbox": [10, 8, 10, 4], "attributes": cvat_attributes},
        {"bbox": [1.1, 2.2, 3.3, 4.4]},
        {"segmentation": [[1, 1, 8, 1, 8, 8]], "iscrowd": 1},
    ]
    annotations = [
        {
            "id": 90 - index,
            "image_id": (5, 0)[index % 2],
            "category_id": 0,
            "iscrowd": 0,
            "area": 1.5,
            "bbox": [1, 2.0, 3, 4],
        }
        | shape
        for index, shape in enumerate(shapes)
    ]
    images = [
        {"id": image_id, "file_name": name, "height": 20, "width": 30, "license": 1}
        for image_id, name in [(5, "b.png"), (9, "negative.png"), (0, "a.png")]
    ]
    categories = [
        {"id": 18, "name": "unused", "skeleton": [[1, 2]]},
        {"id": 0, "name": "cat", "supercategory": "animal"},
        {"id": 3, "name": "background"},
        {"id": 7, "name": "cat", "supercategory": "machine"},
    ]
    for record in [*annotations, *images, *categories]:
        record |= {key: convert_id(record[key]) for key in ("id", "image_id", "category_id") if key in record}
    header = {"info": {"year": 2020}, "licenses": [{"id": 1}], "type": "instances"}
    return header | {"images": images, "annotations": annotations, "categories": categories}


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def serialize_document(document):
    """Return text that differs if a value, a number's type or the order of a list does."""
    return json.dumps(document, sort_keys=True, indent=0)


def read_export_input(path):
    """Read `path`, and return the images and options that an export of the unedited import would write."""
    _, parsed = read_annotations(path, None)
    images = []
    for entry in sorted(parsed.entries, key=lambda entry: entry.image_names[0]):
        objects = entry.read_objects(IMAGE_SHAPE, [])
        image = ExportImage(entry.image_names[0], "", IMAGE_SHAPE, [item for item in objects if item.mask], entry.split)
        empty_objects = [item for item in objects if not item.mask]
        images.append(image._replace(source_fields=entry.source_fields, empty_objects=empty_objects))
    class_colours = dict.fromkeys(parsed.class_colours, 0)
    options = WriteOptions(
        class_colours, polygons=True, class_fields=parsed.class_fields, source_fields=parsed.source_fields
    )
    return images, options


def encode_documents(images, options):
    contents = defaultdict(bytes)
    for name, chunk in FORMAT.encode_index(iter(images), options):
        contents[name.removeprefix("annotations/instances_").removesuffix(".json")] += chunk
    return {name: json.loads(content) for name, content in contents.items()}


def encode_annotations(objects, **options):
    image = ExportImage("a.png", "a", IMAGE_SHAPE, objects)
    return encode_documents([image], WriteOptions({"cat": 0}, **options))["default"]["annotations"]


@pytest.mark.parametrize("convert_id", [int, "id-{}".format])
def test_coco_round_trip_keeps_every_field(tmp_path, convert_id):
    document = create_document(convert_id)
    actual = encode_documents(*read_export_input(write_json(tmp_path / "instances.json", document)))
    assert serialize_document(actual) == serialize_document({"default": document})


def test_coco_reader_interprets_shapes_and_attributes(tmp_path):
    [first_image, second_image, _], _ = read_export_input(write_json(tmp_path / "instances.json", create_document()))
    polygon, crowd, _, rotated_box, _ = second_image.objects
    assert polygon.geometry.rings == (((2.25, 2), (12, 2.5), (12.125, 9)),)
    assert crowd.attributes == {"crowd": True}
    assert rotated_box.geometry.rings == (((17, 5), (17, 15), (13, 15), (13, 5)),)
    assert rotated_box.mask.box == (13, 5, 17, 15)
    assert rotated_box.attributes == {"occluded": True, "keyframe": True}
    assert rotated_box.track_id == 4
    assert first_image.objects[0].attributes == {"score": 0.5}
    assert first_image.objects[-1].geometry.kind == GeometryKind.BOX
    assert len(first_image.empty_objects) == 1


@pytest.mark.parametrize(("convert_id", "expected_ids"), [(int, [91, 92]), (str, ["91", "92"])])
def test_coco_writer_recomputes_edited_shape_and_allocates_unused_ids(tmp_path, convert_id, expected_ids):
    images, options = read_export_input(write_json(tmp_path / "instances.json", create_document(convert_id)))
    objects = list(images[1].objects)
    new_object = ClassMask.from_array(create_box_pixels(1, 2, 4, 6), "dog", 6)
    objects[3] = objects[3]._replace(mask=new_object.mask, geometry=MASK_GEOMETRY)
    images[1] = images[1]._replace(objects=[*objects, objects[0], new_object])
    document = encode_documents(images, options._replace(class_colours={**options.class_colours, "dog": 0}))["default"]
    annotations = {annotation["id"]: annotation for annotation in document["annotations"]}
    edited = annotations[convert_id(84)]
    assert (edited["bbox"], edited["area"], edited["attributes"]["rotation"]) == ([1, 2, 3, 4], 12, 0)
    assert np.array_equal(fill_polygons(edited["segmentation"]), create_box_pixels(1, 2, 4, 6))
    assert annotations.keys() == {*map(convert_id, range(82, 91)), *expected_ids}
    assert document["categories"][-1] == {"id": convert_id(19), "name": "dog", "supercategory": ""}


def test_coco_writer_follows_renamed_and_deleted_classes(tmp_path):
    images, options = read_export_input(write_json(tmp_path / "instances.json", create_document()))
    images = [image._replace(objects=[item._replace(class_name="lion") for item in image.objects]) for image in images]
    options = options._replace(class_colours={"lion": 0}, class_fields={"lion": options.class_fields["cat"]})
    document = encode_documents(images, options)["default"]
    assert [(item["id"], item["name"]) for item in document["categories"]] == [
        (0, "lion"),
        (7, "lion"),
    ]
    assert document["annotations"] == create_document()["annotations"]


def test_coco_writer_rejects_malformed_stored_fields():
    with pytest.raises(ExportError, match=r"malformed .*categories"):
        encode_annotations([], source_fields=JsonObject.from_mapping({"coco": {"train": {}}}))


def test_coco_writer_traces_exact_polygons_of_three_or_more_vertices():
    rng = np.random.default_rng(0)
    arrays = [create_box_pixels(0, 0, 1, 1), *(rng.random(IMAGE_SHAPE) < density for density in (0.1, 0.5, 0.7, 0.9))]
    annotations = encode_annotations([ClassMask.from_array(pixels, "cat", 1) for pixels in arrays], polygons=True)
    for annotation, pixels in zip(annotations, arrays, strict=True):
        assert np.array_equal(fill_polygons(annotation["segmentation"]), pixels)
        assert min(map(len, annotation["segmentation"])) >= 6
        assert annotation["area"] == pixels.sum()


def test_coco_writer_keeps_vertices_and_holes_of_other_formats():
    rings = (
        ((1, 1), (15, 1), (15, 15), (1, 15)),
        ((3, 4), (6, 4), (6, 9), (3, 9)),
        ((8, 8), (12, 8), (12, 11), (8, 11)),
    )
    pixels = create_box_pixels(1, 1, 15, 15) & ~create_box_pixels(3, 4, 6, 9) & ~create_box_pixels(8, 8, 12, 11)
    polygon = ClassMask.from_array(pixels, "cat", 1)._replace(geometry=Geometry(GeometryKind.POLYGON, rings, (1, 2)))
    [annotation] = encode_annotations([polygon], polygons=True)
    assert annotation["segmentation"][0][:8] == [1, 1, 15, 1, 15, 15, 1, 15]
    assert np.array_equal(fill_polygons(annotation["segmentation"]), pixels)


@pytest.mark.parametrize(("attributes", "polygons"), [(CROWD, True), (JsonObject(), False)])
def test_coco_writer_encodes_rle_for_crowd_or_on_request(attributes, polygons):
    pixels = create_box_pixels(1, 2, 4, 6)
    class_mask = ClassMask.from_array(pixels, "cat", 1)._replace(attributes=attributes)
    [annotation] = encode_annotations([class_mask], polygons=polygons)
    assert annotation["segmentation"] == encode_rle(pixels)
    assert annotation["iscrowd"] == len(attributes)


def test_coco_writer_writes_axis_aligned_boxes_on_request(tmp_path):
    images, options = read_export_input(write_json(tmp_path / "instances.json", create_document()))
    annotations = encode_documents(images, options._replace(boxes=True))["default"]["annotations"]
    [rotated_box] = [annotation for annotation in annotations if annotation["id"] == 84]
    assert [annotation["segmentation"] for annotation in annotations] == [[]] * 8
    assert (rotated_box["bbox"], rotated_box["area"], rotated_box["attributes"]["rotation"]) == ([13, 5, 4, 10], 40, 0)


@pytest.mark.parametrize(
    ("name", "expected_split"),
    [
        ("annotations/instances_train2017.json", "train"),
        ("annotations/person_keypoints_val2014.json", "val"),
        ("annotations/instances_Validation.json", "val"),
        ("annotations/instances_night.json", "night"),
        ("annotations/instances_default.json", ""),
        ("valid/_annotations.coco.json", "val"),
        ("test/_annotations.coco.json", "test"),
        ("trains/latest_values.json", ""),
    ],
)
def test_coco_reader_infers_split_from_path(tmp_path, name, expected_split):
    _, parsed = read_annotations(write_json(tmp_path / name, create_document()), None)
    assert {entry.split for entry in parsed.entries} == {expected_split}


def test_coco_round_trip_keeps_ids_and_categories_of_each_split(tmp_path):
    training_document = create_document()
    validation_document = create_document() | {"info": {"year": 1999}}
    del validation_document["categories"][0]
    write_json(tmp_path / "train/_annotations.coco.json", training_document)
    write_json(tmp_path / "valid/_annotations.coco.json", validation_document)
    assert encode_documents(*read_export_input(tmp_path)) == {"train": training_document, "val": validation_document}


def write_results(directory):
    results = [
        {"image_id": 5, "category_id": 18, "score": 0.75, "bbox": [1, 2, 3, 4]},
        {"image_id": 5, "category_id": 0, "score": 0.25, "segmentation": encode_rle(create_box_pixels(0, 0, 2, 2))},
    ]
    return write_json(directory / "results.json", results)


def test_coco_results_resolve_ids_through_sibling_file(tmp_path):
    write_json(tmp_path / "instances.json", create_document())
    [image], _ = read_export_input(write_results(tmp_path))
    assert image.name == "b.png"
    assert [(item.class_name, item.attributes["score"], item.mask.box) for item in image.objects] == [
        ("unused", 0.75, (1, 2, 4, 6)),
        ("cat", 0.25, (0, 0, 2, 2)),
    ]


def test_coco_results_need_choice_between_conflicting_files(tmp_path):
    document = create_document()
    first_path = write_json(tmp_path / "first.json", document)
    document["categories"][0]["name"] = "dog"
    second_path = write_json(tmp_path / "second.json", document)
    with pytest.raises(AmbiguousClassListError) as error:
        read_annotations(write_results(tmp_path), None)
    assert error.value.candidate_paths == [first_path, second_path]
    _, parsed = read_annotations(write_results(tmp_path), None, ReadOptions(class_list_path=second_path))
    assert parsed.entries[0].read_objects(IMAGE_SHAPE, [])[0].class_name == "dog"


def test_coco_results_without_reference_report_numbered_classes(tmp_path):
    _, parsed = read_annotations(write_results(tmp_path), None)
    assert {"5", "000000000005"} <= set(parsed.entries[0].image_names)
    assert [item.class_name for item in parsed.entries[0].read_objects(IMAGE_SHAPE, [])] == [
        "category 18",
        "category 0",
    ]
    assert "named by category_id" in parsed.notes[0]


def write_panoptic_files(directory, file_name):
    pixels = np.zeros((*IMAGE_SHAPE, 3), np.uint8)
    pixels[:5] = (1, 2, 3)
    pixels[10:, :4] = (9, 9, 9)
    (directory / "panoptic_val").mkdir()
    Image.fromarray(pixels).save(directory / "panoptic_val/a.png")
    segments = [{"id": 0x030201, "category_id": 1, "iscrowd": 0}, {"id": 0x090909, "category_id": 2, "iscrowd": 1}]
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 20, "width": 30}],
        "annotations": [{"image_id": 1, "file_name": file_name, "segments_info": segments}],
        "categories": [{"id": 1, "name": "sky", "isthing": 0}, {"id": 2, "name": "cat", "isthing": 1}],
    }
    return write_json(directory / "panoptic_val.json", document)


def test_coco_panoptic_converts_segments_to_instances(tmp_path):
    images, options = read_export_input(write_panoptic_files(tmp_path, "a.png"))
    document = encode_documents(images, options)["val"]
    assert [(item["id"], item["category_id"], item["iscrowd"], item["bbox"]) for item in document["annotations"]] == [
        (0x030201, 1, 0, [0, 0, 30, 5]),
        (0x090909, 2, 1, [0, 10, 4, 10]),
    ]
    assert [category["isthing"] for category in document["categories"]] == [0, 1]


def test_coco_panoptic_opens_only_listed_files(tmp_path):
    with pytest.raises(AnnotationError, match=r"image_id 1: its file_name \.\./panoptic_val/a\.png is not in"):
        read_export_input(write_panoptic_files(tmp_path, "../panoptic_val/a.png"))


def save_images(directory, names=("a.png", "b.png", "negative.png")):
    directory.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        Image.fromarray(np.full(IMAGE_SHAPE, index, np.uint8)).save(directory / name)


def convert_through_project(project_directory, annotation_path, output_directory):
    """Import `annotation_path`, reopen the project, and return the document of a default export."""
    with segstudio.open_project(project_directory) as project:
        project.import_annotations(annotation_path)
    with segstudio.open_project(project_directory) as project:
        assert project.export("coco", output_directory).losses == []
    return json.loads((output_directory / "annotations/instances_default.json").read_text())


@pytest.mark.parametrize(("project_name", "negative_name"), [("data", "a.jpg"), ("data/images", "negative.png")])
def test_coco_project_round_trip_keeps_every_field(tmp_path, project_name, negative_name):
    document = create_document()
    document["images"][1]["file_name"] = negative_name
    save_images(tmp_path / "data/images", ("a.png", "b.png", negative_name))
    path = write_json(tmp_path / "data/instances.json", document)
    actual = convert_through_project(tmp_path / project_name, path, tmp_path / "out")
    assert serialize_document(actual) == serialize_document(document)
    assert {path.name for path in (tmp_path / "out/images/default").iterdir()} == {"a.png", "b.png", negative_name}


def test_coco_export_replaces_file_name_outside_image_directory(tmp_path):
    document = create_document()
    document["images"][0]["file_name"] = "../../upload/1/b.png"
    save_images(tmp_path / "photos")
    path = write_json(tmp_path / "instances.json", document)
    assert convert_through_project(tmp_path / "photos", path, tmp_path / "out") == create_document()
