"""The time of every feature through the API, the CLI and the GUI, at three image sizes and three pixel formats.

No default was tuned on the photograph.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile

import segstudio
from benchmarks.data import DATA_DIRECTORY
from benchmarks.window import WindowHarness
from benchmarks.workloads import compile_kernels
from segstudio.engine.registry.methods import METHODS
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.services.runs.recipe import Recipe

_MEGAPIXELS = (0.15, 2, 24)
_PIXEL_FORMATS = {
    "RGB": lambda rgb: rgb,
    "grey": lambda rgb: rgb[..., 1],
    "16-bit": lambda rgb: rgb[..., 1] * np.uint16(11),
}


def _generate_api_steps(path):
    """Yield (name, callable) for each Python API step on the image at `path`, in execution order."""
    image, directory = segstudio.open_image(path), path.parent
    yield "open", partial(segstudio.open_image, path)
    for method in METHODS:
        yield method, partial(segstudio.segment, image, method)
    result, cutout = segstudio.segment(image, regions=50), segstudio.Cutout(image)
    yield "statistics", result.stats
    yield "score", lambda: segstudio.score(result, result.cut(regions=8)).as_dict()
    yield "cut-out: box", partial(cutout.box, *(np.array([0.2, 0.2, 0.7, 0.8]) * (image.shape[::-1] * 2)))
    yield "cut-out: click", partial(cutout.click, image.width * 0.3, image.height * 0.3, not cutout.mask.all())
    yield "remove background", partial(cutout.save, directory / "x_cutout.png")
    yield "export overlay", partial(segstudio.export, result, directory / "x_overlay.png")
    for format in ANNOTATION_FORMATS:
        yield f"export {format}", partial(segstudio.export_objects, result, directory / format, format)
    with segstudio.open_project(directory) as project:
        yield "import coco", partial(project.import_annotations, directory / "coco")


def _generate_cli_steps(path):
    command = [sys.executable, "-m", "segstudio", "run", path, "--out", path.parent / "run"]
    yield "command: run", partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)


def _generate_gui_steps(harness, path):
    def wrap_with_wait(action):
        return lambda: (action(), harness.wait_until_idle())

    state = harness.state
    yield "window: open and segment", wrap_with_wait(partial(harness.window.open_controller.open_path, path))
    yield "window: change method", wrap_with_wait(partial(state.comparison.set_recipe, Recipe("slic")))
    yield "window: set display range", wrap_with_wait(lambda: harness.window.image_panel.white_box.setValue(200))
    wrap_with_wait(partial(state.comparison.set_recipe, Recipe()))()


def run_benchmark():
    if not (source_path := DATA_DIRECTORY / "formats" / "heic" / "200MP.heic").exists():
        raise SystemExit(f"This benchmark needs the data in {DATA_DIRECTORY}; see docs/benchmarks.md.")
    photo, durations_by_step = segstudio.open_image(source_path).pixels, {}
    compile_kernels()
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=directory)
        harness = WindowHarness()
        # The first round loads the libraries, so it is not reported.
        for round_index, megapixels in enumerate((_MEGAPIXELS[0], *_MEGAPIXELS)):
            factor = (megapixels * 3e6 / photo.size) ** 0.5
            rgb = cv2.resize(photo, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            for pixel_format, convert in _PIXEL_FORMATS.items():
                (path := Path(directory) / f"{round_index}{pixel_format}" / "image.tif").parent.mkdir()
                tifffile.imwrite(path, convert(rgb))
                for steps in (_generate_api_steps(path), _generate_cli_steps(path), _generate_gui_steps(harness, path)):
                    for name, call in steps:
                        start_time = time.perf_counter()
                        call()
                        durations_by_step.setdefault(name, []).append(1000 * (time.perf_counter() - start_time))
        harness.window.close()
    print(
        "ms".ljust(26)
        + "".join(f"{size} {pixel_format}".rjust(12) for size in _MEGAPIXELS for pixel_format in _PIXEL_FORMATS)
    )
    for name, durations_ms in durations_by_step.items():
        cells = "".join(f"{duration:>12.0f}" for duration in durations_ms[len(_PIXEL_FORMATS) :])
        print(f"{name:<26}{cells}")
