"""The latency of annotating in the main window, with every edit committed to a project on disk."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.data import BSDS_MEGAPIXELS, load_photographs
from benchmarks.window import WindowHarness
from segstudio.core.records import ImageKey
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.runs.recipe import Recipe

_STROKE_COUNT = 30
_LAUNCH_SCRIPT = """
import sys, os
from pathlib import Path
from segstudio.gui import app
from segstudio.gui.canvas.frame_cache import FrameCache
render_frame = FrameCache.render_frame
FrameCache.render_frame = lambda *arguments: render_frame(*arguments) and os._exit(0)
app.run_window(Path(sys.argv[1]))
"""


def _create_image_directory(parent_directory, name, *images):
    (directory := Path(parent_directory) / name).mkdir()
    for index, pixels in enumerate(images):
        Image.fromarray(pixels).save(directory / f"{index}.jpg", quality=95)
    return directory


def _start_annotating(harness, directory, recipe):
    harness.window.open_controller.open_path(directory)
    harness.wait_until_idle()
    harness.window.workspace.show_workspace(WorkspaceMode.ANNOTATE)
    harness.state.comparison.set_recipe(recipe)
    harness.wait_until_idle()


def _benchmark_edits(harness, name, centre):
    """Time strokes near `centre` (a press, five moves, a release, the commit, a repaint), their release, and undo."""
    workspace = harness.window.workspace

    def drag_tool(index):
        tool, (x, y) = workspace.canvas.view.tool, centre + np.array([-190 + 12 * index, -100])
        tool.handle_press((x, y), is_removing=False, is_adding=False)
        for step in range(1, 6):
            tool.handle_drag((x, y + 40 * step))

    def release_tool(_):
        workspace.canvas.view.tool.handle_release()
        workspace.editor.select_objects(())

    def draw_stroke(index):
        drag_tool(index)
        release_tool(index)

    workspace.editor.set_option("overlap_policy", "overlap")
    for tool in ("brush", "regions"):
        workspace.use_tool(tool)
        harness.measure_latency(f"{name}: {tool}", draw_stroke, _STROKE_COUNT)
        harness.measure_latency(f"{name}: {tool}, the release", release_tool, _STROKE_COUNT, prepare=drag_tool)
        harness.measure_latency(f"{name}: undo", lambda _: workspace.project_controller.undo(), 2 * _STROKE_COUNT)


def _benchmark_image_sizes(harness, parent_directory):
    """Time the same strokes on a small and a large image, at equal zoom and with regions of about equal size."""
    for megapixels in (BSDS_MEGAPIXELS, 24):
        pixels = load_photographs(megapixels)[0][0]
        pixels = pixels if pixels.shape[1] > pixels.shape[0] else pixels.swapaxes(0, 1)
        _start_annotating(
            harness,
            _create_image_directory(parent_directory, str(megapixels), pixels),
            Recipe("slic", {"regions": pixels.size // 3 // 800}),
        )
        harness.camera.zoom_by(3 / harness.camera.zoom)
        _benchmark_edits(harness, f"{megapixels} MP", np.array(pixels.shape[1::-1]) / 2)


def _benchmark_many_objects(harness, parent_directory):
    pixels, workspace = load_photographs(12)[0][0], harness.window.workspace
    _start_annotating(
        harness,
        _create_image_directory(parent_directory, "many", pixels, pixels[::-1], pixels[:, ::-1]),
        Recipe("slic", {"regions": 5000}),
    )
    workspace.region_converter.convert_regions(False)
    harness.wait_until_idle()
    name, view = f"{len(workspace.project_controller.annotation.objects):,} objects", workspace.canvas.view
    object_ids = workspace.project_controller.annotation.ids.tolist()
    harness.measure_latency(f"{name}: hover", lambda frame: view.tool.handle_hover((30.0 * frame, 1000.0)))
    harness.measure_latency(f"{name}: select", lambda frame: workspace.editor.select_objects([object_ids[40 * frame]]))
    workspace.editor.select_objects(())
    _benchmark_edits(harness, name, np.array(pixels.shape[1::-1]) / 2)
    workspace.use_tool("brush")
    view.tool.handle_press((100.0, 100.0), is_removing=False, is_adding=False)
    harness.measure_latency(
        f"{name}: brush drag", lambda frame: view.tool.handle_drag((100.0 + 25 * frame, 100.0 + 20 * frame))
    )
    view.tool.cancel_gesture()
    harness.camera.zoom_by(1.5)
    harness.measure_latency(
        f"{name}: pan", lambda frame: harness.camera.pan_by(7 * np.cos(frame / 9), 7 * np.sin(frame / 9))
    )
    harness.measure_zoom(f"{name}: zoom")
    navigator = workspace.navigator
    for title, prepare in (("prefetched", lambda: None), ("not prefetched", navigator.prefetcher.clear_image)):
        navigator.go_to_image(ImageKey("0.jpg"))
        harness.measure_response(
            f"next 12 MP image, {title}",
            lambda: navigator.go_to_offset(1),
            lambda: workspace.project_controller.image_key == navigator.target_key,
            prepare,
            repeat_count=2,
        )


def _benchmark_launch(parent_directory):
    source_path = _create_image_directory(parent_directory, "source", load_photographs(BSDS_MEGAPIXELS)[0][0]) / "0.jpg"
    for image_count in (10, 10_000):
        directory, durations_ms = _create_image_directory(parent_directory, f"images_{image_count}"), []
        for index in range(image_count):
            (directory / f"photo{index}.jpg").hardlink_to(source_path)
        for _ in range(5):
            start_time = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", _LAUNCH_SCRIPT, str(directory)], check=True, stderr=subprocess.DEVNULL
            )
            durations_ms.append(1000 * (time.perf_counter() - start_time))
        title = f"launch to first paint, {image_count:,} images"
        print(f"{title:<48}{np.median(durations_ms):>8.0f}")


def run_benchmark():
    with tempfile.TemporaryDirectory() as parent_directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=parent_directory)
        _benchmark_launch(parent_directory)
        harness = WindowHarness()
        _benchmark_image_sizes(harness, parent_directory)
        _benchmark_many_objects(harness, parent_directory)
        harness.window.close()
