"""The CPU time of operations at several input sizes. Ten times the input may cost at most twelve times the time."""

import gc
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

import segstudio
from benchmarks.window import WindowHarness
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.datasets.discovery import find_labelled_images
from segstudio.services.runs.recipe import Recipe

_MAX_GROWTH = 1.2
"""The limit of the time ratio divided by the size ratio."""
_CELL_SIZE, _CELLS_PER_ROW = 6, 250
_STACK_OPTIONS = {"LZW": {"compression": "lzw"}, "OME": {"ome": True, "metadata": {"axes": "ZYX"}}}


def _measure_cpu_seconds(call):
    gc.collect()
    start_time = time.process_time()
    call()
    return time.process_time() - start_time


def _create_labels(row_count, column_count):
    """Return a label image with a grid of squares that are one pixel apart."""
    cell = np.pad(np.ones((_CELL_SIZE - 1,) * 2, np.uint16), (0, 1))
    return np.kron(np.arange(1, row_count * column_count + 1, dtype=np.uint16).reshape(row_count, -1), cell)


def _import_labels(directory, expected_object_count):
    with segstudio.open_project(directory / "images") as project:
        assert project.import_annotations(directory / "labels").objects == expected_object_count


def _measure_shared_names(directory, file_count):
    labels = _create_labels(1, 2).astype(np.uint8)
    for name, pixels in (("images", labels * 100), ("labels", labels)):
        content = imagecodecs.png_encode(pixels)
        for index in range(file_count):
            (case_directory := directory / name / f"case{index}").mkdir(parents=True)
            (case_directory / "frame.png").write_bytes(content)
    return {
        "pair truths of caseN/frame.png": _measure_cpu_seconds(
            partial(find_labelled_images, directory / "images", directory / "labels")
        ),
        "import caseN/frame.png": _measure_cpu_seconds(partial(_import_labels, directory, 2 * file_count)),
    }


def _measure_stack(kind, directory, plane_count):
    labels = _create_labels(2, 4)
    for name in ("images", "labels"):
        (directory / name).mkdir()
    pixels = np.stack([labels * 1000] * plane_count)
    tifffile.imwrite(directory / "images" / "stack.tif", pixels, photometric="minisblack", **_STACK_OPTIONS[kind])
    for plane in range(plane_count):
        tifffile.imwrite(directory / "labels" / f"stack_plane{plane}_masks.tif", labels)

    def export_stack():
        with segstudio.open_project(directory / "images") as project:
            assert project.export("tiff", directory / "export").images == plane_count

    return {
        f"import on an {kind} stack": _measure_cpu_seconds(partial(_import_labels, directory, 8 * plane_count)),
        f"export of an {kind} stack": _measure_cpu_seconds(export_stack),
    }


def _measure_grow(harness, directory, object_count):
    labels = _create_labels(object_count // _CELLS_PER_ROW, _CELLS_PER_ROW)
    for name, pixels in (("images", np.zeros(labels.shape, np.uint8)), ("labels", labels)):
        (directory / name).mkdir()
        tifffile.imwrite(directory / name / "cells.tif", pixels)
    _import_labels(directory, object_count)
    window = harness.window
    window.open_controller.open_path(directory / "images")
    harness.wait_until_idle()
    window.workspace.show_workspace(WorkspaceMode.ANNOTATE)
    harness.wait_until_idle()
    controller = window.workspace.project_controller
    initial_area = controller.annotation.areas.sum()

    def grow_all_objects():
        for action_id in ("annotate.select_all", "objects.grow"):
            window.action_registry[action_id].trigger()
            harness.wait_until_idle()

    seconds = _measure_cpu_seconds(grow_all_objects)
    assert controller.annotation.areas.sum() > initial_area
    return {"select all, then grow": seconds}


def _print_scaling(parent_directory, measure, sizes):
    """Print a row for each operation that `measure(directory, size)` times. A first run warms up the caches."""
    _, *results = (measure(Path(tempfile.mkdtemp(dir=parent_directory)), size) for size in (sizes[0], *sizes))
    for name in results[0]:
        seconds = np.array([result[name] for result in results])
        ratios, limits = seconds[1:] / seconds[:-1], _MAX_GROWTH * np.divide(sizes[1:], sizes[:-1])
        size_text = ", ".join(f"{size:,}" for size in sizes)
        seconds_text = ", ".join(f"{value:.2f}" for value in seconds)
        ratio_text = ", ".join(f"{ratio:.1f} ({limit:g})" for ratio, limit in zip(ratios, limits, strict=True))
        warning = "  OVER TARGET" * bool((ratios > limits).any())
        print(f"{name:<34}{size_text:<22}{seconds_text:<22}{ratio_text}{warning}", flush=True)


def run_benchmark():
    print(f"{'operation':<34}{'sizes':<22}{'CPU seconds':<22}ratios (limits)")
    with tempfile.TemporaryDirectory() as directory:
        _print_scaling(directory, _measure_shared_names, (100, 1_000, 3_000))
        for kind in _STACK_OPTIONS:
            _print_scaling(directory, partial(_measure_stack, kind), (50, 500))
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=directory)
        harness = WindowHarness()
        harness.state.comparison.arrange_panes(lambda _: [Recipe("slic", {"regions": 10})])
        _print_scaling(directory, partial(_measure_grow, harness), (500, 5_000, 50_000))
        harness.window.close()
