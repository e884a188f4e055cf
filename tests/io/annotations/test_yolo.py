"""Reading the YOLO layouts of other tools, and writing them back unchanged."""

import json

import numpy as np
import pytest
import yaml

import segstudio
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.io.annotations.base import AmbiguousClassListError, ClassMask, ExportImage, ReadOptions, WriteOptions
from segstudio.io.annotations.formats.yolo import FORMAT
from tests.services.exchange.helpers import save_image

IMAGE_SHAPE = (80, 120)
BOX = "0.5 0.5 0.2 0.2"
POLYGON = "0.1 0.1 0.4123456789 0.10 0.4 0.5 0.1 0.5"
POSE_YAML = "names: [person]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"


@pytest.fixture
def write_files(tmp_path):
    def write_data_set(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write_data_set


def read_objects(path):
    return [item for entry in FORMAT.read(path, ReadOptions()).entries for item in entry.read_objects(IMAGE_SHAPE, [])]


def reencode_data_set(path, added_objects=(), **option_values):
    """Read the data set `path`, add `added_objects` to each image, and return the text of each encoded file."""
    annotations = FORMAT.read(path, ReadOptions())
    images = []
    for entry in annotations.entries:
        objects = [*entry.read_objects(IMAGE_SHAPE, []), *added_objects]
        stem = entry.image_names[0].rpartition("/")[2]
        image = ExportImage(stem, stem, IMAGE_SHAPE, [item for item in objects if item.mask], entry.split)
        images.append(image._replace(empty_objects=[item for item in objects if not item.mask]))
    options = WriteOptions(
        dict.fromkeys([*(item.class_name for item in added_objects), *annotations.class_colours], 0),
        class_fields=annotations.class_fields,
        source_fields=annotations.source_fields,
        **option_values,
    )
    format = FORMAT.specialize(images, options)
    files = [*(file for image in images for file in format.encode_image(image, options))]
    return {name: content.decode() for name, content in [*files, *format.encode_index(images, options)]}


def create_mask_object(class_name):
    pixels = np.zeros(IMAGE_SHAPE, bool)
    pixels[20:40, 30:60] = True
    return ClassMask.from_array(pixels, class_name, 1)


@pytest.mark.parametrize(
    ("class_list", "text"),
    [
        ("names: [a, b, c]", f"2 {POLYGON}\n1 0.1 0.1 0.5 0.1 0.5 1\n"),
        ("names: [a, b, a]", f"2 {BOX}\n0 0.5 0.5 0.001 0.001\n1 0.5 0.5 0 0\n"),
        ("names: [a]", f"0 {BOX} 0.87\n"),
        ("names: [a]", f"0 {POLYGON} 0.87 1\n0 {POLYGON} 0.5 12\n"),
        ("names: [a]", ""),
        (POSE_YAML, f"0 {BOX} 0.45 0.5 2 0 0 0\n"),
    ],
    ids=["polygons", "boxes", "confidence", "tracks", "empty", "pose"],
)
def test_round_trip_keeps_label_text_and_yaml(write_files, class_list, text):
    files = reencode_data_set(write_files({"data.yaml": class_list, "labels/a.txt": text}))
    assert files["labels/a.txt"] == text
    assert yaml.safe_load(files["data.yaml"]).items() >= yaml.safe_load(class_list).items()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"0 {BOX} 0.87 1", [("box", 0.87, 1)]),
        (f"0 {BOX} 1", [("box", 1, None)]),
        (f"0 {BOX} 0\n0 {BOX} 1", [("box", None, 0), ("box", None, 1)]),
        (f"0 {POLYGON} 7", [("polygon", None, 7)]),
        (f"0 {POLYGON} 0.1 1", [("polygon", None, None)]),
        (f"0 {POLYGON} 0.9\n0 0.31\n0", [("polygon", 0.9, None)]),
    ],
)
def test_read_distinguishes_coordinates_confidences_and_track_ids(write_files, text, expected):
    objects = read_objects(write_files({"labels/a.txt": text}))
    assert [(item.geometry.kind, item.attributes.get("score"), item.track_id) for item in objects] == expected


def test_read_returns_box_corners_and_pixels(write_files):
    [item] = read_objects(write_files({"labels/a.txt": f"0 {BOX}"}))
    assert item.geometry.rings == (((48, 32), (72, 48)),)
    assert tuple(item.mask.box) == (48, 32, 72, 48)


def test_read_rejects_wrong_keypoint_count(write_files):
    with pytest.raises(AnnotationError, match=r"a\.txt, line 1: kpt_shape requires 10 numbers"):
        read_objects(write_files({"data.yaml": POSE_YAML, "labels/a.txt": f"0 {POLYGON}"}))


@pytest.mark.parametrize("class_files", [{}, {"data.yaml": "names: {1: class 1, 3: class 3}"}])
def test_export_keeps_index_gaps_and_appends_new_classes(write_files, class_files):
    path = write_files({"labels/a.txt": f"3 {POLYGON}\n1 {POLYGON}"} | class_files)
    files = reencode_data_set(path, [create_mask_object("new")])
    assert [line.split()[0] for line in files["labels/a.txt"].splitlines()] == ["3", "1", "4"]
    assert yaml.safe_load(files["data.yaml"])["names"] == {index: f"class {index}" for index in range(4)} | {4: "new"}


def test_export_keeps_yaml_keys_except_paths(write_files):
    text = "path: ../set\nnc: 1\nnames: [a]\nroboflow: {version: 3, url: 'https://x.test'}\ncache: /home/me\nw: C:\\me"
    files = reencode_data_set(write_files({"data.yaml": text, "train/labels/a.txt": "", "valid/labels/b.txt": ""}))
    assert yaml.safe_load(files["data.yaml"]) == {
        "train": "images/train",
        "val": "images/val",
        "nc": 1,
        "names": ["a"],
        "roboflow": {"version": 3, "url": "https://x.test"},
    }


def test_export_with_added_mask_has_only_trainable_polygons(write_files):
    path = write_files({"classes.txt": "a", "labels/a.txt": f"0 {BOX} 0.9 2"})
    lines = reencode_data_set(path, [create_mask_object("a")])["labels/a.txt"].splitlines()
    assert [len(line.split()) for line in lines] == [9, 9]


def test_export_boxes_writes_bounding_boxes(write_files):
    path = write_files({"classes.txt": "a", "labels/a.txt": "0 0.1 0.2 0.5 0.2 0.3 0.8"})
    lines = reencode_data_set(path, [create_mask_object("a")], boxes=True)["labels/a.txt"].splitlines()
    assert np.loadtxt(lines).tolist() == [[0, 0.3, 0.5, 0.4, 0.6], [0, 0.375, 0.375, 0.25, 0.25]]


def test_export_writes_every_vertex_of_separate_rings(write_files):
    rings = (((1.5, 2.0), (30.0, 2.0), (30.0, 20.5)), ((60.0, 40.0), (90.0, 40.0), (90.0, 60.0)))
    item = create_mask_object("a")._replace(geometry=Geometry(GeometryKind.POLYGON, rings))
    text = reencode_data_set(write_files({"labels/a.txt": ""}), [item])["labels/a.txt"]
    points = np.array(text.split()[1:], float).reshape(-1, 2) * IMAGE_SHAPE[::-1]
    assert set(map(tuple, points.round(2).tolist())) == {*rings[0], *rings[1]}


@pytest.mark.parametrize(
    ("files", "label_names"),
    [
        ({}, ["labels/train2017/a", "labels/val2017/b"]),
        ({"train/_darknet.labels": "x", "valid/_darknet.labels": "x"}, ["train/a", "valid/b"]),
        ({"d.yaml": "names: [x]\ntrain: [/old/set/images/p]\nval: images/q"}, ["labels/p/a", "labels/q/b"]),
        (
            {"d.yaml": "names: [x]\ntrain: p.txt\nval: q.txt", "p.txt": "./images/a.jpg", "q.txt": "./images/b.jpg"},
            ["labels/a", "labels/b"],
        ),
        (
            {"obj.names": "x", "Train.txt": "data/obj_Train_data/a.jpg"},
            ["obj_Train_data/a", "obj_Validation_data/b"],
        ),
        (
            {
                "obj.names": "x",
                "obj.data": "train = data/train.txt\nvalid = data/test.txt",
                "train.txt": "data\\obj\\a.jpg",
                "test.txt": "data\\obj\\b.jpg",
            },
            ["obj/a", "obj/b"],
        ),
    ],
    ids=["directories", "Roboflow", "declared", "list files", "CVAT", "Darknet"],
)
def test_read_assigns_splits(write_files, files, label_names):
    path = write_files(files | {f"{name}.txt": f"0 {BOX}" for name in label_names})
    entries = FORMAT.read(path, ReadOptions()).entries
    assert [(entry.image_names[0][-1], entry.split) for entry in entries] == [("a", "train"), ("b", "val")]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pets/pets.yaml": "names: [cat]"}, "cat"),
        ({}, "class 0"),
        ({"data.yaml": "train: pets/images\nnames: [cat]"}, "cat"),
        ({"pets/labels/classes.txt": "cat"}, "cat"),
        (
            {
                "pets/classes.txt": "dog\ncat",
                "pets/notes.json": json.dumps({"categories": [{"id": 5, "name": "dog"}, {"id": 0, "name": "cat"}]}),
            },
            "cat",
        ),
    ],
)
def test_read_ignores_unrelated_parent_class_list(write_files, files, expected):
    root = write_files({"data.yaml": "train: images\nnames: [helmet]", "pets/labels/a.txt": f"0 {BOX}"} | files)
    for name in ("pets", "pets/labels", "pets/labels/a.txt"):
        assert [item.class_name for item in read_objects(root / name)] == [expected]


def test_read_requires_choice_between_class_lists(write_files):
    root = write_files({"data.yaml": "names: [cat]", "classes.txt": "dog", "labels/a.txt": f"0 {BOX}"})
    with pytest.raises(AmbiguousClassListError) as error_info:
        FORMAT.read(root, ReadOptions())
    assert set(error_info.value.candidate_paths) == {root / "data.yaml", root / "classes.txt"}
    annotations = FORMAT.read(root, ReadOptions(class_list_path=root / "classes.txt"))
    assert list(annotations.class_colours) == ["dog"]
    assert annotations.notes == [f"The class names are from {root / 'classes.txt'}."]


@pytest.mark.parametrize("image_directory", ["set", "set/images"])
@pytest.mark.parametrize(
    ("class_list", "line"),
    [
        ("names: [unused, b, b]", f"2 {POLYGON}\n"),
        ("names: [unused, b]", f"1 {BOX}\n1 0.1 0.1 0 0\n"),
        ("names: [a]", f"0 {BOX} 0.87 4\n"),
        (POSE_YAML, f"0 {BOX} 0.45 0.5 2 0 0 0\n"),
    ],
    ids=["polygon", "box", "track", "pose"],
)
def test_project_round_trip_keeps_files(write_files, image_directory, class_list, line):
    labels = {"labels/train/a.txt": line, "labels/train/b.txt": "", "labels/val/a.txt": line, "labels/test/c.txt": line}
    data_text = f"train: images/train\nval: images/val\ntest: images/test\n{class_list}"
    root = write_files({f"set/{name}": text for name, text in (labels | {"data.yaml": data_text}).items()})
    for name in labels:
        save_image(root / "set" / name.replace("labels", "images").replace(".txt", ".png"), IMAGE_SHAPE)
    with segstudio.open_project(root / image_directory) as project:
        project.import_annotations(root / "set")
    with segstudio.open_project(root / image_directory) as project:
        project.export("yolo", root / "out")
    assert {path.relative_to(root / "out").as_posix(): path.read_text() for path in root.glob("out/**/*.txt")} == labels
    assert yaml.safe_load((root / "out/data.yaml").read_text()) == yaml.safe_load(data_text)


def test_project_import_matches_equal_stems_in_roboflow_splits(write_files):
    root = write_files({"set/train/labels/a.txt": f"0 {BOX}", "set/valid/labels/a.txt": f"1 {BOX}"})
    names = ["train/images/a.jpg", "valid/images/a.jpg"]
    for name in names:
        save_image(root / "set" / name, IMAGE_SHAPE)
    with segstudio.open_project(root / "set") as project:
        project.import_annotations(root / "set")
        assert [project.objects(name)[0].class_name for name in names] == ["class 0", "class 1"]
