"""Running a large edit on a worker thread, while the window keeps painting."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from PySide6.QtCore import QEventLoop, QObject, QTimer
from PySide6.QtWidgets import QApplication

from segstudio.core.annotation import Annotation
from segstudio.core.records import ObjectRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.input_queue import InputQueue
from segstudio.gui.state.jobs import JobRunner
from segstudio.services.project.project import Project, UndoEntry
from segstudio.services.project.record_index import LARGE_EDIT_RECORD_COUNT

_LARGE_ENTRY_BYTES = 50_000
_QUIET_SECONDS = 0.02
"""An edit that ends within this time processes no events."""
_PROGRESS_DELAY_SECONDS = 0.2
_EVENT_INTERVAL_SECONDS = 0.008
_RELEASE_INTERVAL_MS = 50
_RECORDS_PER_RELEASE = 5000


class EditRunner(QObject):
    """Runs one edit at a time on a worker thread, and returns its result like an ordinary call.

    Meanwhile the GUI thread processes paint and timer events, under the project's `index_lock`, so it sees the records
    either before or after the edit. User input and the results of jobs are deferred until the edit has ended.
    Once its progress is shown, Esc or the Cancel button cancels an edit whose commit has not begun.
    """

    def __init__(self, jobs: JobRunner, get_annotation: Callable[[], Annotation], parent: QObject) -> None:
        super().__init__(parent)
        self._jobs, self._get_annotation = jobs, get_annotation
        self._retained_records: list[ObjectRecord] = []
        """The objects shown before the last edit. Freeing 50,000 at once would stall the next frame."""
        self._release_timer = QTimer(self, interval=_RELEASE_INTERVAL_MS)
        self._release_timer.timeout.connect(self._release_records)
        self._running_edit: tuple[Future[Any], threading.Condition] | None = None
        self._input_queue = InputQueue(self)

    @property
    def is_running(self) -> bool:
        return self._running_edit is not None

    def replay_entry(self, project: Project, is_undo: bool) -> UndoEntry | None:
        """Undo or redo the next entry of `project` through `run_edit`, and return it."""
        stack = project.undo_stack if is_undo else project.redo_stack
        is_large = bool(stack) and stack[-1].byte_count > _LARGE_ENTRY_BYTES
        title, replay = ("Undoing", Project.undo) if is_undo else ("Redoing", Project.redo)
        return self.run_edit(title, project, replay, is_large)

    def run_edit[Result](
        self, title: str, project: Project, edit: Callable[[Project, RunContext], Result], is_large: bool
    ) -> Result:
        """Return `edit(project, context)`, or raise its error. The status bar shows `title` if that takes long.

        It runs on the calling thread unless `is_large` is set or `project` has many records.
        """
        self.wait_for_edit()
        record_count = project.class_counts.total() + len(project.image_records) + project.suggestion_counts.total()
        context = RunContext()
        if self.is_running or not (is_large or record_count > LARGE_EDIT_RECORD_COUNT):
            return edit(project, context)
        project.acquire_write_lock()  # This may reload the records, which the GUI thread is reading.
        previous_objects, revision = self._get_annotation().objects, project.revision
        condition = threading.Condition(project.index_lock)

        def notify_waiter(_: Future[Result]) -> None:
            with condition:
                condition.notify_all()

        with ThreadPoolExecutor(1, "edit") as executor, condition:
            future = executor.submit(edit, project, context)
            future.add_done_callback(notify_waiter)
            self._running_edit = future, condition
            try:
                if not condition.wait_for(future.done, _QUIET_SECONDS):
                    self._process_events(title, project, context, partial(condition.wait_for, future.done), revision)
            finally:
                self.wait_for_edit()
                self._running_edit = None
        if len(previous_objects) > _RECORDS_PER_RELEASE:
            self._retained_records = list(previous_objects)
            self._release_timer.start()
        return future.result()

    def wait_for_edit(self) -> None:
        """Block until the running edit has ended. Call it before changing the project from a timer."""
        if self._running_edit:
            future, condition = self._running_edit
            condition.wait_for(future.done)

    def _process_events(
        self, title: str, project: Project, context: RunContext, wait_for_end: Callable[[float], bool], revision: int
    ) -> None:
        """Process events until `wait_for_end(timeout)` is true. The commit has begun once `revision` is outdated."""

        def cancel_edit() -> bool:
            if is_cancellable := project.revision == revision:
                context.cancel_event.set()
            return is_cancellable

        progress_time = time.monotonic() + _PROGRESS_DELAY_SECONDS
        self._input_queue.pause_replay()
        try:
            with self._jobs.defer_results() as job:
                while not wait_for_end(_EVENT_INTERVAL_SECONDS):
                    job.is_cancellable = project.revision == revision
                    if job.title:
                        QApplication.processEvents()
                    elif time.monotonic() < progress_time:
                        QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
                    else:
                        self._input_queue.capture_input()
                        QApplication.processEvents()  # An Esc that was pressed before the progress showed is queued.
                        self._input_queue.cancel_work = cancel_edit
                        self._jobs.set_job_title(job, title)
        finally:
            self._input_queue.resume_replay()

    def _release_records(self) -> None:
        del self._retained_records[-_RECORDS_PER_RELEASE:]
        if not self._retained_records:
            self._release_timer.stop()
