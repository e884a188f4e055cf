"""COCO results lists become suggestions, as pycocotools reads them."""

import json
from contextlib import closing

import numpy as np
import pytest
from pycocotools.coco import COCO

import segstudio
from segstudio.core.errors import AnnotationError
from segstudio.core.records import ImageKey
from segstudio.services.project.project import Project
from segstudio.services.suggestion.edits import list_pending_suggestions
from tests.io.annotations.test_coco import IMAGE_SHAPE, create_box_pixels, encode_rle
from tests.services.exchange.helpers import save_image

_LABEL = {"id": 1, "image_id": 5, "category_id": 18, "bbox": [20, 10, 8, 8], "area": 64, "iscrowd": 0}
_DOCUMENT = {
    "info": {},
    "images": [
        {"id": image_id, "file_name": name, "height": IMAGE_SHAPE[0], "width": IMAGE_SHAPE[1]}
        for image_id, name in ((5, "a.png"), (9, "b.png"))
    ],
    "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
    "annotations": [_LABEL],
}
_BOXES = [
    {"image_id": 5, "category_id": 3, "score": 0.75, "bbox": [1, 2, 3, 4]},
    {"image_id": 9, "category_id": 18, "score": 0.25, "bbox": [10, 5, 12, 9]},
    {"image_id": 9, "category_id": 3, "score": 1, "bbox": [0, 0, 6, 6]},
]
_RING_PIXELS = create_box_pixels(2, 2, 12, 12) ^ create_box_pixels(5, 5, 8, 8)
_MASKS = [{"image_id": 5, "category_id": 18, "score": 0.125, "segmentation": encode_rle(_RING_PIXELS)}]


@pytest.fixture(autouse=True)
def create_images(tmp_path):
    for name in ("a.png", "b.png"):
        save_image(tmp_path / "photos" / name, IMAGE_SHAPE)


def write_json(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def read_suggestions(directory, image_name):
    """Return (score, class name, pixels as a list) for each pending suggestion of `image_name`."""
    with closing(Project.from_path(directory)) as project:
        box = (0, 0, *IMAGE_SHAPE[::-1])
        return [
            (record.score, project.classes[record.class_id].name, record.mask.to_array(box).tolist())
            for record in list_pending_suggestions(project, project.image_records.get(ImageKey(image_name)))
        ]


@pytest.mark.parametrize("results", [_BOXES, _MASKS])
def test_results_import_matches_pycocotools(tmp_path, results):
    oracle = COCO(write_json(tmp_path / "instances.json", _DOCUMENT)).loadRes(
        str(path := write_json(tmp_path / "results.json", results))
    )
    with segstudio.open_project(tmp_path / "photos") as project:
        for _ in range(2):
            report = project.import_annotations(path)
        assert (report.objects, report.suggestions) == (0, len(results))
        assert [(project.objects(name), project.state(name)) for name in project.images] == [([], "todo")] * 2
    for image_id, image in oracle.imgs.items():
        expected = [
            (item["score"], oracle.cats[item["category_id"]]["name"], oracle.annToMask(item).astype(bool).tolist())
            for item in oracle.imgToAnns[image_id]
        ]
        assert read_suggestions(tmp_path / "photos", image["file_name"]) == sorted(expected, reverse=True)


def test_results_import_uses_stored_ids_and_keeps_objects(cli, tmp_path):
    write_json(tmp_path / "instances.json", _DOCUMENT)
    write_json(tmp_path / "run" / "results.json", [*_BOXES, _LABEL | {"score": 0.9}])
    assert "a.png: 1 object" in cli("import photos instances.json --preview")[1]
    cli("import photos instances.json")
    preview = cli("import photos run/results.json --preview")[1]
    assert "a.png: 2 suggestions" in preview
    assert "Already finished: 1 image" in preview
    assert cli("import photos run/results.json --replace")[1].startswith("Imported 3 suggestions on 2 images.")
    with segstudio.open_project(tmp_path / "photos") as project:
        assert [item.area for item in project.objects("a.png")] == [64]
    assert [item[:2] for item in read_suggestions(tmp_path / "photos", "a.png")] == [(0.75, "car")]


def test_results_import_without_reference_needs_numeric_file_stems(tmp_path):
    path = write_json(tmp_path / "run" / "results.json", _BOXES[:1])
    with segstudio.open_project(tmp_path / "photos") as project:
        with pytest.raises(AnnotationError, match=r"(?s)there is no image 5.*put the data set's COCO file beside it"):
            project.import_annotations(path)
        for name in ("000000000005.jpg", "000000000015.jpg"):
            save_image(tmp_path / "photos" / name, IMAGE_SHAPE)
        project.import_annotations(path)
    [(_, class_name, pixels)] = read_suggestions(tmp_path / "photos", "000000000005.jpg")
    assert (class_name, np.sum(pixels)) == ("category 3", 12)


@pytest.mark.parametrize("score", [87.5, -0.1, "high", None])
def test_results_import_rejects_invalid_score(tmp_path, score):
    write_json(tmp_path / "instances.json", _DOCUMENT)
    path = write_json(tmp_path / "results.json", [_BOXES[0], _BOXES[1] | {"score": score}])
    with segstudio.open_project(tmp_path / "photos") as project:
        with pytest.raises(AnnotationError, match=r"b\.png, detection 1: score must be a number from 0 to 1"):
            project.import_annotations(path)
        assert project.classes == []


def test_import_keeps_scored_document_and_unscored_list_as_objects(tmp_path):
    document_path = write_json(tmp_path / "instances.json", _DOCUMENT | {"annotations": [_LABEL | {"score": 0.5}]})
    with segstudio.open_project(tmp_path / "photos") as project:
        for path in (document_path, write_json(tmp_path / "list.json", [_LABEL | {"image_id": 9}])):
            report = project.import_annotations(path)
            assert (report.objects, report.suggestions) == (1, None)
