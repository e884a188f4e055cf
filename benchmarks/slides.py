"""A synthetic slide with a known number of nuclei: the count's time, accuracy and memory, and the window's frame times.

`python -m benchmarks.slides MEGAPIXELS` runs it at another size than a gigapixel.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import psutil
import tifffile
from scipy.spatial import KDTree

from benchmarks.window import WindowHarness
from benchmarks.workloads import compile_kernels

_BLOCK_SIDE, _TILE_SIDE, _VARIANT_COUNT = 1024, 256, 4
_TISSUE_FRACTION, _NUCLEI_PER_SIDE = 0.6, 30
_GLASS, _EOSIN, _HAEMATOXYLIN = (243, 242, 244), (228, 170, 205), (85, 55, 140)
_MAX_MATCH_DISTANCE = 5


def _draw_block(random, has_tissue):
    """Return the RGB pixels of one block, and the (x, y) centres of its nuclei."""
    shape = _BLOCK_SIDE, _BLOCK_SIDE
    pixels, centres = np.full((*shape, 3), _EOSIN if has_tissue else _GLASS, np.float32), np.empty((0, 2), int)
    if has_tissue:
        pixels += 40 * cv2.GaussianBlur(random.standard_normal(shape, np.float32), (0, 0), 3)[..., None]
        grid = (np.indices((_NUCLEI_PER_SIDE,) * 2).reshape(2, -1).T + 0.5) * _BLOCK_SIDE / _NUCLEI_PER_SIDE
        centres = np.rint(grid + random.uniform(-5, 5, grid.shape)).astype(int)
        for centre in centres.tolist():
            axes = int(random.integers(9, 13)), int(random.integers(7, 10))
            colour = np.add(_HAEMATOXYLIN, random.uniform(-20, 40)).tolist()
            cv2.ellipse(pixels, centre, axes, random.uniform(0, 180), 0, 360, colour, -1)
    pixels = cv2.GaussianBlur(pixels, (0, 0), 0.9) + random.normal(0, 2, pixels.shape)
    return pixels.clip(0, 255).astype(np.uint8), centres


def write_slide(path, megapixels):
    """Write a pyramidal JPEG TIFF with a disc of tissue on glass, and return the centres of its nuclei.

    It repeats a few blocks, whose tiles are compressed once.
    """
    random = np.random.default_rng(0)
    blocks, centres = zip(*(_draw_block(random, index > 0) for index in range(_VARIANT_COUNT + 1)), strict=True)
    side = max(round(math.sqrt(megapixels * 1e6) / _BLOCK_SIDE), 2)
    distances = np.hypot(*(np.indices((side, side)) - (side - 1) / 2))
    is_tissue = distances.ravel().argsort(kind="stable").argsort().reshape(side, side) < _TISSUE_FRACTION * side**2
    layout = random.integers(1, _VARIANT_COUNT + 1, (side, side)) * is_tissue
    step = _BLOCK_SIDE // _TILE_SIDE
    tiles = {
        (index, row, column): imagecodecs.jpeg8_encode(np.vsplit(np.hsplit(block, step)[column], step)[row].copy(), 85)
        for index, block in enumerate(blocks)
        for row, column in np.ndindex(step, step)
    }
    options = {"tile": (_TILE_SIDE,) * 2, "compression": "jpeg", "photometric": "rgb"}
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as writer:
        writer.write(
            (tiles[layout[y // step, x // step], y % step, x % step] for y, x in np.ndindex(side * step, side * step)),
            shape=(side * _BLOCK_SIDE, side * _BLOCK_SIDE, 3),
            dtype=np.uint8,
            subifds=3,
            metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5},
            **options,
        )
        for factor in (4, 16, 64):
            reduced = [
                cv2.resize(block, (_BLOCK_SIDE // factor,) * 2, interpolation=cv2.INTER_AREA) for block in blocks
            ]
            writer.write(
                np.vstack([np.hstack([reduced[index] for index in row]) for row in layout]), subfiletype=1, **options
            )
    return np.vstack([centres[index] + np.multiply((x, y), _BLOCK_SIDE) for (y, x), index in np.ndenumerate(layout)])


def _measure_count(path, method, output_directory, expected_centres):
    """Count the slide in a new process, and print its time, peak memory and accuracy."""
    start_time, peak_bytes = time.perf_counter(), 0
    command = [sys.executable, "-m", "segstudio", "count", path, "--method", method, "--out", output_directory]
    with psutil.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        # A child's ru_maxrss would start at the size of this process.
        while process.status() != psutil.STATUS_ZOMBIE and process.is_running():
            peak_bytes, cpu_seconds = max(peak_bytes, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.02)
        if process.wait():
            raise SystemExit(process.stderr.read())
    seconds = time.perf_counter() - start_time
    with (output_directory / f"{path.stem}_regions.csv").open() as file:
        column = file.readline().split(",").index("centroid_x")
        centres = np.loadtxt(file, delimiter=",", usecols=(column, column + 1))
    distances, indices = KDTree(expected_centres).query(centres)
    match_count = len(np.unique(indices[distances <= _MAX_MATCH_DISTANCE]))
    print(
        f"{method:<10}{len(centres):>9,} objects, {len(expected_centres) - match_count:,} missed, "
        f"{len(centres) - match_count:,} extra; {seconds:.0f} s, {cpu_seconds:.0f} CPU s, "
        f"peak {peak_bytes / 2**30:.2f} GiB (must 2)",
        flush=True,
    )


def _measure_window(path, output_directory):
    harness = WindowHarness()
    window, state, camera = harness.window, harness.state, harness.camera
    state.comparison.arrange_panes(lambda recipe: [recipe])
    for name, action in (
        ("open the slide", lambda: window.open_controller.open_path(path)),
        ("load the count", lambda: window.slide_counter.open_count(output_directory)),
    ):
        start_time = time.perf_counter()
        action()
        harness.wait_until_idle()
        print(f"{name:<48}{time.perf_counter() - start_time:>8.2f} s", flush=True)
    print(f"{'with the count shown, ms':<48}{'median':>8}{'worst':>8}")
    fitted_zoom = camera.zoom
    for zoom in (fitted_zoom * 1.5, 0.25, 0.5, 1, 4):
        camera.zoom_by(zoom / camera.zoom)
        harness.measure_latency(
            f"pan at {zoom:.0%}", lambda frame: camera.pan_by(20 * np.cos(frame / 19), 20 * np.sin(frame / 19))
        )
    harness.measure_latency(
        "zoom out and in", lambda frame: camera.zoom_by((fitted_zoom / 4) ** ((1 if frame < 60 else -1) / 60))
    )
    window.close()


def run_benchmark(megapixels=1000):
    compile_kernels()
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=directory)
        centres = write_slide(path := Path(directory) / "slide.tif", megapixels)
        print(f"{megapixels:,g} megapixels, {len(centres):,} nuclei, {path.stat().st_size / 2**20:.0f} MiB", flush=True)
        for method in ("watershed", "nuclei"):
            _measure_count(path, method, Path(directory) / method, centres)
        _measure_window(path, Path(directory) / "nuclei")


if __name__ == "__main__":
    run_benchmark(*map(float, sys.argv[1:]))
