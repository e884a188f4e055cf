"""A 200-megapixel photograph in the main window: each step's time, its longest stall, and the peak memory."""

import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.data import DATA_DIRECTORY
from benchmarks.window import WindowHarness
from benchmarks.workloads import compile_kernels
from segstudio.engine.cutout.apply_prompt import create_box_prompt
from segstudio.services.results.result_export import export_result


def _measure_step(harness, name, action):
    start_time = time.perf_counter()
    action()
    stall_seconds = max(time.perf_counter() - start_time, harness.wait_until_idle())
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{name:<44}{time.perf_counter() - start_time:>6.1f} s, stall {1000 * stall_seconds:>4.0f} ms, "
        f"peak {peak_gib:.1f} GiB (must 8)",
        flush=True,
    )


def run_benchmark():
    if not (source_path := DATA_DIRECTORY / "formats" / "heic" / "200MP.heic").exists():
        raise SystemExit(f"This benchmark needs the data in {DATA_DIRECTORY}; see docs/benchmarks.md.")
    compile_kernels()
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=directory)
        (path := Path(directory) / source_path.name).symlink_to(source_path)
        harness = WindowHarness()
        state, window = harness.state, harness.window
        _measure_step(
            harness, "open, segment at three levels and measure", lambda: window.open_controller.open_path(path)
        )
        harness.camera.zoom_by(4)
        harness.measure_latency(
            "pan: median and worst ms",
            lambda frame: harness.camera.pan_by(7 * np.cos(frame / 9), 7 * np.sin(frame / 9)),
        )
        _measure_step(
            harness,
            "inspect a region",
            lambda: state.comparison.select_region_at(state.comparison.active_pane, 6000, 8000, False),
        )

        def submit_export(name, format):
            def run_export(context):
                export_result(state.comparison.active_pane.run.result, Path(directory) / name, format, context)

            state.jobs.submit_job("export", "Exporting", run_export, lambda _: None, print)

        for name, format in (("a_labels.png", "png"), ("a_masks.tif", "tiff"), ("a_overlay.png", "overlay")):
            _measure_step(harness, f"export {format}", lambda name=name, format=format: submit_export(name, format))
        window.workspace.options_bar.backend_chooser.choose_backend("grabcut")
        _measure_step(harness, "switch to Annotate", lambda: window.workspace.use_tool("cutout"))
        submit_prompt = window.workspace.cutout_controller.submit_prompt
        _measure_step(
            harness,
            "cut out from a box",
            lambda: submit_prompt(lambda image: create_box_prompt(image, (3000, 4000, 9000, 12000))),
        )
        window.close()
