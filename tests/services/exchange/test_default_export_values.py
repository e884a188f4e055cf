"""Key points follow a photo's rotation, and a split does not interleave the frames of one video."""

import json
from xml.etree import ElementTree

import numpy as np
import PIL.Image

import segstudio


def test_import_in_stored_frame_rotates_coco_keypoints(tmp_path):
    (directory := tmp_path / "images").mkdir()
    (exif := PIL.Image.Exif())[274] = 6
    PIL.Image.new("RGB", (30, 20)).save(directory / "a.jpg", exif=exif)
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 30, "height": 20}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [2, 3, 8, 5], "keypoints": [4, 5, 2, 0, 0, 0]}
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(content))
    with segstudio.open_project(directory) as project:
        project.import_annotations(tmp_path / "coco.json")
        project.export("coco", tmp_path / "output")
    [path] = (tmp_path / "output" / "annotations").iterdir()
    [annotation] = json.loads(path.read_text())["annotations"]
    assert (annotation["bbox"], annotation["keypoints"]) == ([12, 2, 5, 8], [15, 4, 2, 0, 0, 0])


def test_export_of_one_sequence_validates_on_last_frames(tmp_path):
    (directory := tmp_path / "images").mkdir()
    for index in range(1, 11):
        PIL.Image.new("L", (8, 8), index).save(directory / f"frame{index}.png")
    with segstudio.open_project(directory) as project:
        for image in project.images:
            project.add_object(image, np.ones((8, 8), bool), "car")
        project.link_objects()
        project.export("yolo", tmp_path / "output")
    assert {path.stem for path in (tmp_path / "output" / "labels" / "val").iterdir()} == {"frame9", "frame10"}


def round_trip_in_stored_frame(directory, format, files):
    """Import `files` for a 30 × 20 photo that is rotated clockwise, and return the directory of their export."""
    (exif := PIL.Image.Exif())[274] = 6
    for name, text in files.items():
        (path := directory / "input" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (directory / "images").mkdir()
    PIL.Image.new("RGB", (30, 20)).save(directory / "images/a.jpg", exif=exif)
    with segstudio.open_project(directory / "images") as project:
        project.import_annotations(directory / "input", format=format, stored_frame=True)
        project.export(format, directory / "output")
    return directory / "output"


def test_import_in_stored_frame_rotates_labelme_points(tmp_path):
    shapes = [
        {"label": "person", "shape_type": "rectangle", "points": [[2, 3], [9, 7]]},
        {"label": "nose", "shape_type": "point", "points": [[4, 5]]},
    ]
    content = {"imagePath": "a.jpg", "imageWidth": 30, "imageHeight": 20, "shapes": shapes}
    [path] = round_trip_in_stored_frame(tmp_path, "labelme", {"a.json": json.dumps(content)}).rglob("a.json")
    assert [shape["points"] for shape in json.loads(path.read_text())["shapes"]] == [[[12, 2], [16, 9]], [[14, 4]]]


def test_import_in_stored_frame_rotates_cvat_lines(tmp_path):
    xml = (
        '<annotations><version>1.1</version><image id="0" name="a.jpg" width="30" height="20">'
        '<box label="person" xtl="2" ytl="3" xbr="10" ybr="8"/><polyline label="person" points="4,5;6,1"/>'
        "</image></annotations>"
    )
    [path] = round_trip_in_stored_frame(tmp_path, "cvat", {"annotations.xml": xml}).rglob("*.xml")
    assert ElementTree.parse(path).find(".//polyline").get("points") == "15.00,4.00;19.00,6.00"


def test_import_in_stored_frame_rotates_yolo_keypoints(tmp_path):
    files = {
        "data.yaml": "train: images/train\nval: images/train\nnames: [person]\nkpt_shape: [2, 3]\n",
        "labels/train/a.txt": "0 0.2 0.25 0.2 0.3 0.2 0.25 2 0 0 0\n",
    }
    [path, *_] = round_trip_in_stored_frame(tmp_path, "yolo", files).rglob("a.txt")
    assert path.read_text().split()[5:] == ["0.75", "0.2", "2", "0", "0", "0"]
