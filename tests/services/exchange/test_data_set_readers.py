"""Loading exported data sets, with their images, in supervision and Datumaro."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.services.exchange.helpers import (
    IMAGE_SHAPE,
    annotate_image,
    assert_objects_equal,
    create_box_mask,
    create_disjoint_masks,
    create_edge_case_masks,
    save_image,
    split_components,
)

DATUMARO_PYTHON = (
    Path(__file__).parents[3] / ".venv-datumaro" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
)
SPECIAL_CLASS_NAMES = ("cat", "sea lion", "no", "1.0", "猫", "a/b", "=A1", 'it\'s "x"')


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_supervision_loads_exported_objects(project, image_directory, output_directory, format):
    from supervision import DetectionDataset

    save_image(image_directory / "rotated.jpg", orientation=6)
    masks = [mask for mask in create_edge_case_masks(2) if format == "coco" or len(split_components(mask)) == 1]
    expected_objects = {
        "rotated": annotate_image(project, "rotated.jpg", masks, SPECIAL_CLASS_NAMES),
        "a_jpg": annotate_image(project, "a.jpg", [create_box_mask(3, 3, 4, 4)]),
        "a_png": annotate_image(project, "a.png", []),
        "wide": annotate_image(
            project, "wide.png", [create_box_mask(left, 1, left + 2, 3, (4, 9001)) for left in range(0, 9000, 997)]
        ),
    }
    project.export(format, output_directory, copy_images=True)
    if format == "coco":
        dataset = DetectionDataset.from_coco(
            str(output_directory / "images/default"),
            str(output_directory / "annotations/instances_default.json"),
            mask_rasterizer="pycocotools",
        )
    else:
        split_paths = ((f"images/{split}", f"labels/{split}", "data.yaml") for split in ("train", "val"))
        dataset = DetectionDataset.merge(
            [DetectionDataset.from_yolo(*(str(output_directory / path) for path in paths)) for paths in split_paths]
        )
    for path, image, detections in dataset:
        objects = expected_objects.pop(Path(path).stem)
        assert_objects_equal(
            [(dataset.classes[class_index], mask) for _, mask, _, class_index, *_ in detections], objects
        )
        assert all(mask.shape == image.shape[:2] for _, mask in objects)
    assert expected_objects == {}


@pytest.mark.skipif(
    not DATUMARO_PYTHON.exists(), reason="needs Datumaro: python3 packaging/launch.py install-consumers"
)
def test_datumaro_loads_exported_objects_and_splits(project, image_directory, tmp_path):
    save_image(image_directory / "rotated.jpg", orientation=8)
    expected_objects = {
        "rotated": annotate_image(project, "rotated.jpg", create_disjoint_masks(1, 9), SPECIAL_CLASS_NAMES),
        "a_jpg": annotate_image(project, "a.jpg", create_disjoint_masks(2, 254)),
        "a_png": annotate_image(project, "a.png", []),
        "x/my photo.1": annotate_image(project, "x/my photo.1.png", create_disjoint_masks(3, 4)),
    }
    project.export("voc", tmp_path / "voc", copy_images=True, validation=0.25)
    overlapping = {"b": annotate_image(project, "b.png", create_edge_case_masks(4))}
    project.export("coco", tmp_path / "coco", copy_images=True, polygons=False, validation=0.25)
    arguments = [f"voc_segmentation={tmp_path / 'voc'}", f"coco_instances={tmp_path / 'coco'}"]
    script = Path(__file__).with_name("datumaro_consumer.py")
    process = subprocess.run([DATUMARO_PYTHON, "-I", script, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    for items, expected in zip(
        json.loads(process.stdout), (expected_objects, expected_objects | overlapping), strict=True
    ):
        assert items.keys() == expected.keys()
        assert sorted(item["subset"] for item in items.values()) == ["train"] * (len(items) - 1) + ["val"]
        for name, item in items.items():
            assert tuple(item["size"]) == IMAGE_SHAPE
            actual = [labelled_mask for labelled_mask in item["objects"] if labelled_mask[0] != "background"]
            assert_objects_equal(sorted(actual), sorted((label, mask.tolist()) for label, mask in expected[name]))
