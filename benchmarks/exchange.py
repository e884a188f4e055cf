"""Exports against a pycocotools loop, and batch time against a scikit-image script, with peak memory."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile
from pycocotools import mask as coco_mask

import segstudio
from benchmarks.data import DATA_DIRECTORY, list_bsds_images

_OBJECTS_PER_IMAGE = 50
_CELL_COUNT, _CELLS_PER_ROW, _CELL_SPACING = 50_000, 250, 20
_RLE_OPTIONS = {"polygons": False, "copy_images": False}
_PEER_SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from skimage import io, segmentation
output_directory = Path(sys.argv[2]); output_directory.mkdir()
for path in sorted(Path(sys.argv[1]).glob("*.jpg")):
    labels = segmentation.{call}
    io.imsave(output_directory / f"{{path.stem}}_labels.png", labels.astype(np.uint16), check_contrast=False)
"""
_PEER_CALLS_BY_METHOD = {
    "felzenszwalb --scale 300 --sigma 0.8 --min-size 50": "felzenszwalb(io.imread(path), 300, 0.8, 50)",
    "slic --regions 400": "slic(io.imread(path), 400)",
}


def _measure_seconds(call):
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def _time_pycocotools_export(labels_by_name, path):
    """Write `labels_by_name` to `path` as COCO, and return the seconds taken, excluding mask creation."""
    images, annotations, seconds = [], [], 0
    for image_id, (name, labels) in enumerate(labels_by_name.items(), 1):
        masks, start_time = [labels == label for label in range(1, labels.max() + 1)], time.perf_counter()
        images.append({"id": image_id, "file_name": name, "height": labels.shape[0], "width": labels.shape[1]})
        for mask in masks:
            rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
            geometry = {"area": int(coco_mask.area(rle)), "bbox": coco_mask.toBbox(rle).tolist(), "iscrowd": 0}
            geometry["segmentation"] = rle | {"counts": rle["counts"].decode()}
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, "category_id": 1, **geometry})
        seconds += time.perf_counter() - start_time
    return seconds + _measure_seconds(
        lambda: path.write_text(json.dumps({"images": images, "annotations": annotations}))
    )


def _export_project(project_directory, format_name, **options):
    with segstudio.open_project(project_directory) as project:
        assert project.export(format_name, tempfile.mkdtemp(dir=project_directory.parent), **options).lowest_iou == 1


def _compare_formats(project_directory):
    """Print the time of each vector format with its defaults, and return the seconds for COCO as RLE without images."""
    export_project = partial(_export_project, project_directory)
    rle_seconds = statistics.median(_measure_seconds(partial(export_project, "coco", **_RLE_OPTIONS)) for _ in range(3))
    print(f"  coco as RLE without images: {rle_seconds:.2f} s including verification")
    for format_name in ("coco", "geojson", "imagej"):
        seconds = _measure_seconds(partial(export_project, format_name))
        target = "" if format_name == "coco" else " (must 0.3, goal 1)"
        print(f"  {format_name} with polygons and images: {seconds:.2f} s: {rle_seconds / seconds:.2f}x{target}")
    return rle_seconds


def _benchmark_region_exports(image_directory, scratch_directory):
    shutil.copytree(image_directory, scratch_directory / "project")
    labels_by_name = {}
    for path in sorted(image_directory.iterdir()):
        result = segstudio.segment(path, regions=_OBJECTS_PER_IMAGE)
        segstudio.export(result, scratch_directory / "masks" / f"{path.stem}.png")
        labels_by_name[path.name] = result.labels
    with segstudio.open_project(scratch_directory / "project") as project:
        print(project.import_annotations(scratch_directory / "masks"))
    seconds = _compare_formats(scratch_directory / "project")
    # The peer writes RLE and no images.
    peer_seconds = statistics.median(
        _time_pycocotools_export(labels_by_name, scratch_directory / "peer.json") for _ in range(3)
    )
    print(f"  pycocotools: {peer_seconds:.2f} s: {peer_seconds / seconds:.1f}x (must 2)")


def _benchmark_cell_exports(scratch_directory):
    """Compare the formats for _CELL_COUNT random ellipses on one image."""
    generator = np.random.default_rng(0)
    labels = np.zeros((_CELL_COUNT // _CELLS_PER_ROW * _CELL_SPACING, _CELLS_PER_ROW * _CELL_SPACING), np.int32)
    for index in range(_CELL_COUNT):
        y, x = (position * _CELL_SPACING + _CELL_SPACING // 2 for position in divmod(index, _CELLS_PER_ROW))
        radii = generator.integers(4, _CELL_SPACING // 2, 2).tolist()
        cv2.ellipse(labels, (x, y), radii, generator.uniform(0, 180), 0, 360, index + 1, cv2.FILLED)
    (project_directory := scratch_directory / "cells").mkdir()
    cv2.imwrite(project_directory / "cells.png", (labels > 0).astype(np.uint8))
    tifffile.imwrite(scratch_directory / "cells.tif", labels)
    with segstudio.open_project(project_directory) as project:
        print(project.import_annotations(scratch_directory / "cells.tif"))
    _compare_formats(project_directory)


def _measure_process(*arguments):
    """Run Python with `arguments`, and return its duration in seconds and its peak memory in MB."""
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


def _measure_batch(directory, scratch_directory, method):
    return _measure_process(
        "-m",
        "segstudio",
        "run",
        directory,
        "--out",
        tempfile.mkdtemp(dir=scratch_directory),
        "--method",
        *method.split(),
    )


def _benchmark_batches(image_directory, scratch_directory):
    for index, (method, peer_call) in enumerate(_PEER_CALLS_BY_METHOD.items()):
        _measure_batch(next(image_directory.iterdir()), scratch_directory, method)
        seconds, peer_seconds = (
            _measure_batch(image_directory, scratch_directory, method)[0],
            _measure_process(
                "-c", _PEER_SCRIPT.format(call=peer_call), image_directory, scratch_directory / str(index)
            )[0],
        )
        print(
            f"batch, {method}: {seconds:.1f} s, "
            f"scikit-image {peer_seconds:.1f} s: {peer_seconds / seconds:.1f}x (must 5)"
        )
    for copy_index in range(10):
        shutil.copytree(image_directory, scratch_directory / "many" / str(copy_index), copy_function=os.link)
    for directory in (image_directory, scratch_directory / "many"):
        seconds, peak_megabytes = _measure_batch(
            directory, scratch_directory, "felzenszwalb --format png --format coco"
        )
        image_count = len(list(directory.rglob("*.jpg")))
        print(f"batch of {image_count:,} images to png and coco: {seconds:.1f} s, {peak_megabytes:.0f} MB")


@contextmanager
def _copy_photographs():
    """Yield a directory with the BSDS500 photographs, and the temporary directory that contains it."""
    if not (paths := [*list_bsds_images("train"), *list_bsds_images("val")]):
        raise SystemExit(f"The exchange benchmark needs the data in {DATA_DIRECTORY}; see docs/benchmarks.md.")
    with tempfile.TemporaryDirectory() as directory:
        (image_directory := Path(directory) / "photos").mkdir()
        for path in paths:
            shutil.copy(path, image_directory)
        yield image_directory, Path(directory)


def run_export_benchmark():
    with _copy_photographs() as (image_directory, scratch_directory):
        _benchmark_region_exports(image_directory, scratch_directory)
        _benchmark_cell_exports(scratch_directory)


def run_benchmark():
    with _copy_photographs() as (image_directory, scratch_directory):
        _benchmark_batches(image_directory, scratch_directory)
    run_export_benchmark()
