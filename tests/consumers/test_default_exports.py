"""Default exports, loaded by the programs that train on them with their own defaults."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import segstudio
from tests.sample_images import DATA_DIRECTORY, requires_data

MAX_MEAN_PIXEL_ERROR = 4


def export_project(directory, format, output_directory, **options):
    """Export the project in `directory`, then move the export, which must not depend on its location."""
    staging_directory = output_directory.with_name("before_move")
    with segstudio.open_project(directory) as project:
        project.export(format, staging_directory, **options)
    return staging_directory.rename(output_directory)


@pytest.mark.parametrize(
    ("environment_name", "loader_name", "format"),
    [
        ("ultralytics", "pycocotools", "coco"),
        ("ultralytics", "torchvision-coco", "coco"),
        ("ultralytics", "torchvision-voc", "voc"),
        ("ultralytics", "ultralytics", "yolo"),
        ("datumaro", "datumaro-coco", "coco"),
        ("datumaro", "datumaro-voc", "voc"),
        ("datumaro", "datumaro-cvat", "cvat"),
        ("labelme", "labelme", "labelme"),
    ],
)
def test_consumer_loads_default_export(
    annotated_directory, run_loader, tmp_path, environment_name, loader_name, format
):
    directory, expected_images = annotated_directory
    samples = run_loader(environment_name, loader_name, export_project(directory, format, tmp_path / "export"))
    shapes = [np.shape(sample["pixels"])[:2] for sample in samples]
    # Each image occurs once, so the splits are disjoint.
    assert sorted(shapes) == sorted(expected_images)
    if format == "yolo":
        assert {sample["split"] for sample in samples} == {"train", "val"}
    for shape, sample in zip(shapes, samples, strict=True):
        expected = expected_images[shape]
        assert np.abs(np.array(sample["pixels"]) - expected.pixels).mean() < MAX_MEAN_PIXEL_ERROR, sample["path"]
        actual_objects = sorted((name, np.flatnonzero(mask).tolist()) for name, mask in sample["objects"])
        expected_objects = sorted((name, np.flatnonzero(mask).tolist()) for name, mask in expected.objects)
        assert actual_objects == expected_objects, sample["path"]


def test_ultralytics_loads_detection_boxes(annotated_directory, run_loader, tmp_path):
    directory, expected_images = annotated_directory
    export_directory = export_project(directory, "yolo", tmp_path / "export", boxes=True)
    samples = run_loader("ultralytics", "ultralytics-detect-summary", export_directory)
    assert sorted(tuple(sample["shape"]) for sample in samples) == sorted(expected_images)
    for sample in samples:
        height, width = sample["shape"]
        expected_objects = expected_images[height, width].objects
        assert sample["segment_count"] == 0
        assert sample["names"] == [name for name, _ in expected_objects]
        for box, (_, mask) in zip(sample["boxes"], expected_objects, strict=True):
            points = np.argwhere(mask)[:, ::-1]
            expected_box = [*(points.min(axis=0) + points.max(axis=0) + 1) / 2, *np.ptp(points, axis=0) + 1]
            assert np.multiply(box, [width, height] * 2) == pytest.approx(expected_box, abs=0.001)


@requires_data
def test_ultralytics_loads_converted_coco_sample(run_loader, tmp_path):
    annotation_path = DATA_DIRECTORY / "coco" / "instances.json"
    directory = shutil.copytree(annotation_path.with_name("images"), tmp_path / "photos")
    directory.chmod(0o755)
    with segstudio.open_project(directory) as project:
        project.import_annotations(annotation_path)
    export_directory = export_project(directory, "yolo", tmp_path / "export")
    samples = run_loader("ultralytics", "ultralytics-segment-summary", export_directory)
    coco = json.loads(annotation_path.read_bytes())
    stems = {image["id"]: Path(image["file_name"]).stem for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert sorted(Path(sample["path"]).stem for sample in samples) == sorted(stems.values())
    assert {sample["split"] for sample in samples} == {"train", "val"}
    assert all(sample["segment_count"] == len(sample["names"]) for sample in samples)
    actual_counts = Counter((Path(sample["path"]).stem, name) for sample in samples for name in sample["names"])
    expected_counts = Counter((stems[item["image_id"]], names[item["category_id"]]) for item in coco["annotations"])
    assert actual_counts == expected_counts
