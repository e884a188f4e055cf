"""Tests of runs that are slow, cancelled, superseded or failing."""

import os
import sys
import threading
from dataclasses import replace
from functools import partial

import pytest
from PySide6.QtGui import QGuiApplication

from segstudio import SegStudioError
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.gui.state.jobs import JobQueue, JobRunner
from tests.driver import compute_default_region_counts


class BlockingMethodStub:
    """Patches k-means to block until it is cancelled or `resume_event` is set, and then to raise `error`, if any."""

    def __init__(self, monkeypatch):
        self.started_event = threading.Event()
        self.stopped_event = threading.Event()
        self.resume_event = threading.Event()
        self.error, self.thread = None, None
        self._original_run = ALL_METHODS["kmeans"].run
        monkeypatch.setitem(ALL_METHODS.built_in, "kmeans", replace(ALL_METHODS["kmeans"], run=self._run))

    def _run(self, image, params, context):
        if image.area > 10_000:  # Do not block on the small warm-up image.
            self.thread = threading.current_thread()
            self.started_event.set()
            try:
                while not self.resume_event.wait(0.005):
                    context.report_progress(0.5)
            finally:
                self.stopped_event.set()
            if self.error:
                raise self.error
        return self._original_run(image, params, context)


@pytest.fixture
def blocking_method(app, monkeypatch):
    stub = BlockingMethodStub(monkeypatch)
    app.select_item(app.window.parameter_panel.method_box, "k-means")
    app.qtbot.waitUntil(stub.started_event.is_set, timeout=60_000)
    return stub


def test_run_reports_progress_from_worker_thread_and_allows_cancel_and_retry(app, blocking_method):
    status_bar = app.window.status_bar
    pane = app.panes[1]
    assert blocking_method.thread is not threading.main_thread()
    app.qtbot.waitUntil(lambda: 40 < status_bar.progress_bar.value() < 60)
    app.click_widget(status_bar.cancel_button)
    assert not status_bar.progress_bar.isVisible()
    assert pane.error_label.text() == "Cancelled."
    assert blocking_method.stopped_event.wait(10)
    blocking_method.resume_event.set()
    app.click_widget(pane.retry_button)
    app.wait_until_idle()
    component_count = pane.pane.run.stats["pieces"].sum()
    assert pane.detail_label.text() == f"8 clusters, {component_count:,} pieces"
    assert not pane.error_label.isVisible()


def test_method_change_cancels_superseded_run(app, blocking_method):
    app.select_item(app.window.parameter_panel.method_box, "SLIC")
    assert blocking_method.stopped_event.wait(10)
    app.wait_until_idle()
    assert "kmeans" not in {run.recipe.method_name for run in app.state.comparison.data.runs}


def test_image_change_discards_results_of_previous_image(app, blocking_method):
    app.window.open_controller.open_sample("Coins")
    app.qtbot.waitUntil(lambda: app.state.image_state.image.name == "coins.png")
    blocking_method.resume_event.set()
    app.wait_until_idle()
    assert {run.result.image for run in app.state.comparison.data.runs} == {app.state.image_state.image}
    assert all(pane.is_current for pane in app.state.comparison.panes)


def test_closing_window_stops_active_run(app, blocking_method):
    app.window.close()
    assert blocking_method.stopped_event.is_set()


def test_failed_run_shows_error_only_in_its_pane(app, blocking_method):
    blocking_method.error = SegStudioError("Too <big>.")
    blocking_method.resume_event.set()
    app.wait_until_idle()
    assert [pane.error_label.isVisible() for pane in app.panes] == [False, True, False]
    assert app.panes[1].error_label.text() == "Too <big>."


def test_unexpected_error_is_logged_and_copyable_and_keeps_results(app, blocking_method, caplog):
    blocking_method.error = ZeroDivisionError("oops")
    blocking_method.resume_event.set()
    app.wait_until_idle()
    app.click_widget(next(button for button in app.get_dialog().buttons() if button.text() == "Copy details"))
    assert "ZeroDivisionError: oops" in QGuiApplication.clipboard().text()
    assert "ZeroDivisionError: oops" in caplog.text
    assert app.region_counts == compute_default_region_counts()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems use Qt's thread priorities.")
def test_jobs_run_at_lower_priority_than_main_thread(app):
    jobs = JobRunner()
    initial_niceness = os.nice(0)
    job_results = []
    jobs.submit_job("niceness", "", lambda _: os.nice(0), job_results.append, job_results.append)
    app.qtbot.waitUntil(lambda: bool(job_results))
    jobs.shut_down()
    assert (job_results, os.nice(0)) == ([min(initial_niceness + 5, 19)], initial_niceness)


def test_job_runner_starts_download_while_all_workers_are_busy(qtbot):
    runner, release_event, results = JobRunner(), threading.Event(), []
    try:
        for key in range(20):
            runner.submit_job(key, "", lambda _: release_event.wait(), results.append, results.append)
        runner.submit_job(
            "model", "", lambda _: "downloaded", results.append, results.append, job_queue=JobQueue.DOWNLOAD
        )
        qtbot.waitUntil(lambda: results == ["downloaded"])
    finally:
        release_event.set()
        runner.shut_down()


@pytest.mark.parametrize("job_queue", [JobQueue.CUTOUT, JobQueue.RUNS])
def test_waiting_jobs_keep_their_order_skip_cancelled_ones_and_occupy_no_general_worker(qtbot, monkeypatch, job_queue):
    monkeypatch.setattr("segstudio.gui.state.jobs.get_core_count", lambda: 1)
    runner, started_keys, results = JobRunner(), [], []

    def run_job(key, context):
        started_keys.append(key)
        if key == 0:
            context.cancel_event.wait()
        return key

    try:
        for key in range(8):
            runner.submit_job(key, "", partial(run_job, key), results.append, results.append, job_queue=job_queue)
        runner.submit_job("other", "", lambda _: "other", results.append, results.append)
        qtbot.waitUntil(lambda: (started_keys, results) == ([0], ["other"]))
        runner.cancel_job(2)
        runner.cancel_job(0)
        qtbot.waitUntil(lambda: not runner.active_jobs)
    finally:
        runner.shut_down()
    assert (started_keys, results) == ([0, 1, 3, 4, 5, 6, 7], ["other", 1, 3, 4, 5, 6, 7])
