"""The monkey test session, which drives the main window with random actions."""

import faulthandler
import gc
import logging
import re
import shutil
import sys
import tempfile
import threading
import traceback
import warnings
from collections import Counter, deque
from contextlib import contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

import pytest
from PySide6.QtCore import QEvent, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from segstudio.engine.cutout.backends import CUTOUT_BACKENDS
from segstudio.engine.registry.methods import METHODS
from segstudio.gui.plots.canvas import PlotCanvas
from segstudio.gui.plots.chart import Chart
from segstudio.services.runs.recipe import Recipe
from tests.driver import TIMEOUT_MS, Driver, assert_no_leaked_widgets
from tests.fake_cutout_backend import create_fake_backend
from tests.fake_suggester import install_fake_engine
from tests.fake_tracker import install_fake_tracker
from tests.monkey import image_directory
from tests.monkey.actions import MonkeyActions
from tests.monkey.coverage import ActionCoverage
from tests.monkey.fault_injector import FaultInjector
from tests.monkey.invariants import InvariantChecker, measure_resource_usage
from tests.slide_files import lower_slide_thresholds

_MAX_LOG_LENGTH = 12
_WAIT_IDLE_PROBABILITY, _PAUSE_PROBABILITY, _NO_WAIT_PROBABILITY = 0.02, 0.15, 0.25
_ACTIONS_PER_GC = 20
# Warnings of the offscreen platform plug-in about unsupported features.
_IGNORED_QT_MESSAGE = re.compile("This plugin does not support")


class MonkeySession:
    """Performs random actions on a main window with test files in `root_directory`, and records the failures.

    `seed` fixes the random numbers, but the timing of background jobs still varies between runs.
    """

    def __init__(self, qtbot, root_directory, seed):
        self._qtbot = qtbot
        self._root_directory = root_directory
        self._image_path = root_directory / "images" / "colour.png"
        self._random = Random(seed)
        self.failures = {}
        """The first report of each distinct failure, with the preceding actions."""
        self.action_counts = Counter()
        self.coverage = ActionCoverage()
        self.busy_action_count = 0
        self._log = deque(maxlen=_MAX_LOG_LENGTH)
        self._fault_injector = FaultInjector(Random(seed))
        image_directory.create_test_files(root_directory)

    @contextmanager
    def open_window(self):
        """Keep a window open with fault injection for the context, and fail on exit if a thread or widget leaked."""
        with (
            self._capture_errors(),
            self._fault_injector.patch_job_runner(),
            patch.dict(CUTOUT_BACKENDS, sam=create_fake_backend()),
            pytest.MonkeyPatch.context() as monkeypatch,
        ):
            self._fake_engine = install_fake_engine(monkeypatch)
            install_fake_tracker(monkeypatch)
            lower_slide_thresholds(monkeypatch, max_side=128)
            self._launch_window(self._root_directory / "images")
            try:
                yield
            finally:
                self._close_window()
        assert_no_leaked_widgets()

    def perform_actions(self, action_count):
        """Perform `action_count` random actions, checking the invariants after each."""
        random = self._random
        for _ in range(action_count):
            action = self._actions.choose_action()
            self.action_counts[action.__name__] += 1
            self.busy_action_count += not self.app.window.is_idle
            self._log.append(action.__name__)
            with self._record_exceptions():
                self._log[-1] += f": {action()}"
            if (random_value := random.random()) < _WAIT_IDLE_PROBABILITY:
                self._wait_and_check_idle()
            elif random_value < _WAIT_IDLE_PROBABILITY + _PAUSE_PROBABILITY:
                self._qtbot.wait(random.choice([1, 5, 20, 60, 200]))
            elif random_value < 1 - _NO_WAIT_PROBABILITY:  # Otherwise the next input precedes any result or repaint.
                self._qtbot.wait(0)
            with self._record_exceptions():
                self._invariant_checker.check_after_action()
            if self.action_counts.total() % _ACTIONS_PER_GC == 0:
                gc.collect(1)

    def relaunch_window(self):
        """Close the window without waiting until it is idle, and open a new one."""
        self._log.append("relaunch")
        self._close_window()
        self._launch_window(None)

    def create_lazy_widgets(self):
        """Create the lazily built Review page, Explain pages, plots and dialogs, which are no leaks."""
        window, tabs = self.app.window, self.app.window.explain_panel.tabs
        with self._fault_injector.suspend_faults():
            self._reset_window(self._image_path)
            _ = window.review_workspace.page, window.workspace.panel.class_chooser
            window.segment_actions.show_tuning_dialog()
            window.figure_launcher.show_dialog()
            window.action_registry["help.playground"].trigger()
            window.dock_layout.explain_dock.show()
            for name in METHODS:
                self.app.show_recipes(Recipe(name))
                for index in range(tabs.count()):
                    tabs.setCurrentIndex(index)
            for chart in window.findChildren(Chart):
                chart.canvas = chart.canvas or PlotCanvas(chart)

    def measure_resource_usage(self):
        """Return the memory use and object counts in a fixed state, with an image that has no project."""
        # The directory is outside the root, which the monkey may have made a project.
        with self._fault_injector.suspend_faults(), tempfile.TemporaryDirectory() as directory:
            if (playground := self.app.window.playground.window) is not None:
                playground.show_preset("outliers", "mincut")  # The number of its fields depends on the algorithms.
            self._reset_window(Path(shutil.copy(self._image_path, directory)))
            self._fake_engine.training_sets.clear()
            usage = measure_resource_usage(self.app.window)
            self._reset_window(self._image_path)
        return usage

    def _reset_window(self, image_path):
        """Restore a fixed state: no dialog, the default layout, and `image_path` newly opened."""
        window = self.app.window
        self._wait_and_check_idle()
        for path in (self._root_directory / "other", image_path):
            self._actions.close_popups_and_dialogs()
            window.open_controller.open_path(path)
            self._wait_and_check_idle()
            window.action_registry["view.reset_layout"].trigger()
            self._wait_and_check_idle()
        self._qtbot.waitUntil(lambda: not window.state.jobs.active_jobs, timeout=TIMEOUT_MS)
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def _launch_window(self, path):
        self.app = Driver(self._qtbot, path, wait=False)
        self._actions, self._invariant_checker = (
            MonkeyActions(self.app, self._random, self._root_directory, self.coverage),
            InvariantChecker(self.app.window),
        )
        self.app.state.image_state.image_changed.connect(self._invariant_checker.check_after_image_change)

    def _close_window(self):
        with self._record_exceptions():
            if player := self.app.window.lesson_actions.player:
                player.bar.window().workspace.project_controller.discard_changes()
            self.app.close_window()
        del self.app, self._actions, self._invariant_checker
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def _wait_and_check_idle(self):
        if (tuning_dialog := self.app.window.segment_actions.tuning_dialog) and self.app.state.jobs.find_job(
            tuning_dialog
        ):
            tuning_dialog.reject()  # A parameter search would run until its time limit.
        self.app.window.sequence_actions.playback.pause()
        with self._record_exceptions():
            try:
                self.app.wait_until_idle()
            except self._qtbot.TimeoutError as error:
                error.add_note(f"Active jobs: {[(job.key, job.title) for job in self.app.state.jobs.active_jobs]}")
                faulthandler.dump_traceback(sys.__stderr__)
                raise
            self._invariant_checker.check_when_idle()

    @contextmanager
    def _record_exceptions(self):
        try:
            yield
        except Exception as error:
            self._record_error(error)

    def _record_error(self, error):
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        failure_key = f"{type(error).__name__} in {frames[0].name}, line {frames[0].lineno}" if frames else repr(error)
        self._record_failure(failure_key, "".join(traceback.format_exception(error)))

    def _record_failure(self, failure_key, details):
        """Store and print `details` and the recent actions under `failure_key`, unless that key has a report."""
        if failure_key not in self.failures:
            self.failures[failure_key] = "\n".join(
                [f"After {self.action_counts.total()} actions:", *self._log, details]
            )
            print(self.failures[failure_key], flush=True)  # At once, in case that the process crashes later.

    @contextmanager
    def _capture_errors(self):
        """Record uncaught exceptions, logged unexpected errors and Qt warnings as failures within the context."""

        def handle_qt_message(_, __, message):
            if not _IGNORED_QT_MESSAGE.match(message):
                self._record_failure(
                    re.sub("0x[0-9a-f]+", "", message), message + "\n" + "".join(traceback.format_stack(limit=8))
                )

        handler = logging.Handler(logging.ERROR)
        logger = logging.getLogger("segstudio")
        handler.emit = lambda record: self._record_error(record.exc_info[1])
        logger.addHandler(handler)
        previous_qt_handler = qInstallMessageHandler(handle_qt_message)
        try:
            with (
                warnings.catch_warnings(action="error", category=RuntimeWarning),
                patch.object(sys, "excepthook", lambda _, error, __: self._record_error(error)),
                patch.object(sys, "unraisablehook", lambda event: self._record_error(event.exc_value)),
                patch.object(threading, "excepthook", lambda event: self._record_error(event.exc_value)),
            ):
                yield
        finally:
            qInstallMessageHandler(previous_qt_handler)
            logger.removeHandler(handler)
