"""The latency from an input to its repaint in the main window, and the longest stall of the GUI thread."""

import gc
import os
import tempfile
import time
from functools import partial
from itertools import cycle
from pathlib import Path
from threading import Event

import numpy as np

import segstudio
from benchmarks.data import load_photographs
from segstudio.engine.rendering.overlay import VIEW_TITLES, ViewMode
from segstudio.services.runs.presets import create_all_method_recipes
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run

_WINDOW_SIZE = (1920, 1080)
_FRAME_COUNT = 120
_CANCEL_DELAYS_SECONDS = 0.05, 0.15, 0.4
_MAX_MEDIAN_MS, _MAX_STALL_MS, _MAX_RESPONSE_MS = 16, 50, 100


class WindowHarness:
    """A main window whose event loop the benchmarks run and time."""

    def __init__(self):
        from PySide6.QtWidgets import QApplication

        from segstudio.core.process_setup import configure_process
        from segstudio.engine.registry.warmup import warm_up_kernels
        from segstudio.engine.runtime.context import RunContext
        from segstudio.gui.app import preload_modules
        from segstudio.gui.shell.main_window import MainWindow

        self.app = QApplication.instance() or QApplication([])
        gc.disable()  # As the application does.
        configure_process(has_window=True)
        self.window = MainWindow()
        self.state, self.camera = self.window.state, self.window.pane_grid.camera
        self.window.resize(*_WINDOW_SIZE)
        self.window.show()
        # The application does both on other threads, in the first seconds after start-up.
        preload_modules()
        warm_up_kernels(RunContext())

    def wait_until_idle(self):
        """Process events until no work is pending, and return the longest event loop iteration in seconds."""
        max_seconds = 0
        while True:
            start_time = time.perf_counter()
            self.app.processEvents()
            max_seconds = max(max_seconds, time.perf_counter() - start_time)
            if self.window.is_idle and not self.state.jobs.active_jobs:
                return max_seconds
            time.sleep(0.002)

    def open_image(self, pixels, *recipes):
        self.state.image_state.load_image("", lambda: segstudio.open_image(pixels))
        self.state.comparison.arrange_panes(lambda _: recipes)
        self.wait_until_idle()

    def measure_latency(self, name, action, frame_count=_FRAME_COUNT, prepare=None):
        """Call `action(frame)` `frame_count` times, and print the median and worst latency as row `name`.

        `prepare(frame)` and its repaint come before each call, and are not timed.
        """
        durations_ms = []
        self.wait_until_idle()
        for frame in range(frame_count):
            if prepare:
                prepare(frame)
                self.app.processEvents()
            start_time = time.perf_counter()
            action(frame)
            if frame_count > 1:  # A single action's repaint is timed by wait_until_idle instead.
                self.app.processEvents()
            durations_ms.append(1000 * (time.perf_counter() - start_time))
        max_ms = max(*durations_ms, 1000 * self.wait_until_idle())
        median_ms = np.median(durations_ms) if frame_count > 1 else 0
        warning = "  OVER TARGET" * bool(median_ms > _MAX_MEDIAN_MS or max_ms > _MAX_STALL_MS)
        print(f"{name:<48}{f'{median_ms:.1f}' if median_ms else '':>8}{max_ms:>8.1f}{warning}", flush=True)

    def measure_zoom(self, name):
        """Measure a pinch that zooms in by 2.7 times, and one that zooms out. The worst includes the frame after it."""
        for direction, factor in (("in", 1.025), ("out", 1 / 1.025)):
            self.measure_latency(
                f"{name} {direction}", lambda _, factor=factor: self.camera.zoom_by(factor, (200, 150)), frame_count=40
            )

    def measure_response(self, name, action, is_complete, prepare=lambda: None, repeat_count=5):
        """Print the median and worst time from `action()` until `is_complete()` and the repaint, as row `name`."""
        durations_ms = []
        for _ in range(repeat_count):
            self.wait_until_idle()
            prepare()
            start_time = time.perf_counter()
            action()
            self.process_events_until(is_complete)
            self.app.processEvents()
            durations_ms.append(1000 * (time.perf_counter() - start_time))
        warning = "  OVER TARGET" * (max(durations_ms) > _MAX_RESPONSE_MS)
        print(f"{name:<48}{np.median(durations_ms):>8.1f}{max(durations_ms):>8.1f}{warning}", flush=True)

    def process_events_until(self, is_complete):
        while not is_complete():
            self.app.processEvents()
            time.sleep(0.001)


def _benchmark_nine_panes(harness, directory):
    [(pixels, _)] = load_photographs(12)
    state, window, random = harness.state, harness.window, np.random.default_rng(0)
    harness.open_image(pixels, Recipe())
    harness.measure_latency(
        "load nine panes, 12 MP",
        lambda _: state.comparison.arrange_panes(create_all_method_recipes, target_count=12),
        frame_count=1,
    )
    truth_path = segstudio.export(segstudio.segment(pixels, regions=30), Path(directory) / "truth.tif")
    harness.measure_latency("load ground truth", lambda _: state.comparison.load_truth(truth_path), frame_count=1)
    hover_points = (random.random((_FRAME_COUNT, 2)) * pixels.shape[1::-1]).astype(int).tolist()
    for view in [view for view in VIEW_TITLES if view != "original"]:
        state.view_state.update_style(view=view)
        harness.camera.fit_image()
        harness.measure_latency(
            f"{view}: hover", lambda frame: state.view_state.set_hover_point(tuple(hover_points[frame]))
        )
        harness.measure_latency(
            f"{view}: recut", lambda frame: window.parameter_panel.fields["regions"].box.setValue(5 + 3 * frame)
        )
        harness.camera.zoom_by(3)
        state.view_state.set_hover_point(None)  # As a drag does.
        harness.measure_latency(
            f"{view}: pan", lambda frame: harness.camera.pan_by(7 * np.cos(frame / 9), 7 * np.sin(frame / 9))
        )
        harness.measure_zoom(f"{view}: zoom")
    state.view_state.update_style(view=ViewMode.OUTLINES)


def _benchmark_region_table(harness):
    [(pixels, _)] = load_photographs(12)
    harness.open_image(pixels, Recipe("slic", {"regions": 100_000}))
    docks, row_count = harness.window.dock_layout, harness.state.comparison.active_pane.run.result.count
    table = harness.window.measurements_panel.table
    harness.measure_latency(
        f"table of {row_count:,} rows: measure and show",
        lambda _: (docks.set_measurements_visible(True), harness.wait_until_idle()),
        frame_count=1,
    )
    harness.measure_latency("table: scroll", lambda frame: table.verticalScrollBar().setValue(800 * frame))
    sort_order = table.horizontalHeader().sortIndicatorOrder()
    harness.measure_latency("table: sort", lambda _: table.sortByColumn(3, sort_order), frame_count=1)
    harness.measure_latency("table: select a row", lambda frame: table.selectRow(800 * frame))
    harness.measure_latency("table: select all", lambda _: table.selectAll(), frame_count=1)
    docks.set_measurements_visible(False)
    harness.state.comparison.clear_selection()


def _benchmark_dendrogram(harness):
    pixels = load_photographs(0.15)[0][0]
    harness.open_image(pixels, Recipe("agglomerative", {"base": "pixels"}))
    leaf_count = harness.state.comparison.active_pane.run.result.tree.leaf_count
    harness.measure_latency(
        f"dendrogram of {leaf_count:,} leaves: show",
        lambda _: harness.window.dock_layout.explain_dock.show(),
        frame_count=1,
    )
    plot = harness.window.explain_panel.current_page.dendrogram_plot
    harness.measure_latency("dendrogram: drag the cut", lambda frame: plot.cut_requested.emit(2 + frame % 70))
    harness.measure_latency("dendrogram: hover over a branch", lambda frame: plot.node_hovered.emit(frame))


def _benchmark_lesson(harness):
    harness.measure_latency(
        "open a lesson", lambda _: harness.window.action_registry["help.lesson.linkages"].trigger(), frame_count=1
    )
    harness.window.lesson_actions.close_lesson_window()


def _benchmark_cancel(harness):
    """Time a cancel of a 12 MP run that is under way, until its worker thread is free."""
    [(pixels, _)] = load_photographs(12)
    harness.open_image(pixels, Recipe("slic"))
    state, ended_event = harness.state, Event()

    def start_run(recipe):
        def run_recipe(context):
            try:
                return Run.from_recipe(state.image_state.image, state.image_state.pyramid, recipe, None, context)
            finally:
                ended_event.set()

        ended_event.clear()
        state.jobs.clear_cache()
        state.jobs.submit_job(ended_event, "Segmenting", run_recipe, lambda _: None, state.notifier.show_error)
        cancel_time = time.perf_counter() + next(delays)
        harness.process_events_until(lambda: time.perf_counter() > cancel_time)

    delays = cycle(_CANCEL_DELAYS_SECONDS)
    for recipe in create_all_method_recipes(Recipe()):
        harness.measure_response(
            f"cancel {recipe.method_name}, 12 MP",
            harness.window.status_bar.cancel_button.click,
            ended_event.is_set,
            partial(start_run, recipe),
            len(_CANCEL_DELAYS_SECONDS),
        )


def run_benchmark():
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=directory)
        harness = WindowHarness()
        title = f"ms; goals: median {_MAX_MEDIAN_MS}, worst {_MAX_STALL_MS}, cancel {_MAX_RESPONSE_MS}"
        print(f"{title:<48}{'median':>8}{'worst':>8}")
        _benchmark_nine_panes(harness, directory)
        _benchmark_region_table(harness)
        _benchmark_dendrogram(harness)
        _benchmark_cancel(harness)
        _benchmark_lesson(harness)
        harness.window.close()
