"""A pool of worker threads, whose results are delivered on the GUI thread."""

import queue
import traceback
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from threading import Event
from typing import Any

from PySide6.QtCore import QObject, Qt, QThread, QTimer, Signal

from segstudio.core.errors import SegStudioError, is_out_of_memory
from segstudio.core.process_setup import raise_thread_niceness
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.engine.runtime.thread_pool import get_core_count

_MAX_WORKER_COUNT = 4
_MAX_CACHE_BYTES = 512 * 2**20


class JobKey(StrEnum):
    """Keys of the jobs that exist at most once in a window. Other jobs are keyed by an object, such as a pane."""

    OPEN = "open"
    TRUTH = "truth"
    RECIPE = "recipe"
    REDRAW = "redraw"
    REGION = "region"
    WARM_UP = "warm up"
    RECOVER = "recover"
    FLATTEN = "flatten"
    REGION_INDEX = "region index"
    PREPARE_CUTOUT = "prepare cutout"
    PREFETCH_CUTOUT = "prefetch cutout"
    ACCEPT_PREDICTION = "accept prediction"
    PREDICT_DIRECTORY = "predict directory"
    EDIT = "edit"


class JobQueue(Enum):
    """A queue with workers of its own, which start its jobs in the order of submission as they become free."""

    GENERAL = auto()
    RUNS = auto()
    """One worker for each core. With more, one is often preempted while it holds the GIL, which stalls the window."""
    CUTOUT = auto()
    """One worker, so that the results are delivered in order."""
    DOWNLOAD = auto()

    @property
    def worker_count(self) -> int:
        if self is JobQueue.RUNS:
            return min(get_core_count(), _MAX_WORKER_COUNT)
        return _MAX_WORKER_COUNT if self is JobQueue.GENERAL else 1


@dataclass(eq=False)
class Job:
    """One unit of background work, with its callbacks, progress and cancel flag."""

    key: Hashable
    title: str
    """The status bar shows it while the job runs. A job with an empty title is not shown."""
    work: Callable[[RunContext], Any]
    on_done: Callable[[Any], None]
    on_error: Callable[[Exception], None]
    must_finish: bool
    survives_image_change: bool
    cancel_event: Event = field(default_factory=Event)
    progress: float = 0.0
    is_cancellable: bool = True

    def report_progress(self, progress: float) -> None:
        """Raise the job's progress to `progress`, a fraction from 0 to 1. Progress never decreases."""
        self.progress = max(self.progress, progress)


class _Worker(QThread):
    """A thread that runs jobs from a shared queue until it receives None."""

    job_ended = Signal(object, object, object)
    """Carries the job, its result and its error. The error is None if the job succeeded."""

    def __init__(
        self,
        job_queue: queue.SimpleQueue[Job | None],
        get_cache: Callable[[], WorkCache],
        clear_cache: Callable[[], None],
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self.job_queue, self._get_cache, self._clear_cache = job_queue, get_cache, clear_cache

    def run(self) -> None:
        raise_thread_niceness()
        while self._run_job(self.job_queue.get()):
            pass

    def _run_job(self, job: Job | None) -> bool:
        """Run `job` and emit `job_ended`. Return False if `job` is None, the sentinel that stops the worker."""
        if job is None:
            return False
        context = RunContext(job.cancel_event, job.report_progress, self._get_cache())
        try:
            context.check_cancelled()
            self.job_ended.emit(job, job.work(context), None)
        except Exception as error:
            self.job_ended.emit(job, None, self._prepare_error(job, error))
        return True

    def _prepare_error(self, job: Job, error: Exception) -> Exception:
        """Release the arrays that the traceback of `error` holds, and return the error to report for `job`."""
        causes = list(_iterate_error_chain(error))
        for cause in causes:
            traceback.clear_frames(cause.__traceback__)
        if any(map(is_out_of_memory, causes)):
            self._clear_cache()
        if is_out_of_memory(error):
            prefix = f"{job.title}: there" if job.title else "There"
            return SegStudioError(f"{prefix} is not enough memory. Close other programs or some panes, and try again.")
        return error


def _iterate_error_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error`, and then each exception in its `__context__` chain."""
    while error:
        yield error
        error = error.__context__


class JobRunner(QObject):
    """Runs jobs on worker threads, at most one job per key, and calls their callbacks on the GUI thread.

    It owns the threads for the window's lifetime, because destroying a running QThread aborts the process.
    """

    changed = Signal()
    """A job was submitted, was cancelled or ended."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.cache = WorkCache(_MAX_CACHE_BYTES)
        self._jobs_by_key: dict[Hashable, Job] = {}
        self._is_deferring = False
        self._deferred_results: deque[tuple[Job, Any, Exception | None]] = deque()
        self._queues = {job_queue: queue.SimpleQueue[Job | None]() for job_queue in JobQueue}
        self._workers = [
            _Worker(self._queues[job_queue], lambda: self.cache, self.clear_cache, self)
            for job_queue in JobQueue
            for _ in range(job_queue.worker_count)
        ]
        for worker in self._workers:
            worker.job_ended.connect(self._on_job_ended, Qt.ConnectionType.QueuedConnection)
            worker.start(QThread.Priority.LowPriority)  # The GUI thread takes precedence over the workers.

    @property
    def active_jobs(self) -> list[Job]:
        """The queued and running jobs that are not cancelled."""
        return list(self._jobs_by_key.values())

    def find_job(self, key: Hashable) -> Job | None:
        """Return the active job with `key`, or None."""
        return self._jobs_by_key.get(key)

    def submit_job[Result](
        self,
        key: Hashable,
        title: str,
        work: Callable[[RunContext], Result],
        on_done: Callable[[Result], None],
        on_error: Callable[[Exception], None],
        *,
        must_finish: bool = False,
        survives_image_change: bool = False,
        job_queue: JobQueue = JobQueue.GENERAL,
    ) -> None:
        """Add `work` to `job_queue`, cancelling any job with the same `key`.

        A job with `must_finish` is awaited when the window closes. That flag and `survives_image_change` both keep it
        running when another image is shown.
        """
        if not self._workers:
            return
        self.cancel_job(key)
        self._jobs_by_key[key] = job = Job(
            key, title, work, on_done, on_error, must_finish, survives_image_change or must_finish
        )
        self._queues[job_queue].put(job)
        self.changed.emit()

    def cancel_job(self, key: Hashable) -> None:
        """Cancel the job with `key`, if any. A result that it still returns is dropped."""
        if job := self._jobs_by_key.pop(key, None):
            job.cancel_event.set()
            self.changed.emit()

    @contextmanager
    def defer_results(self) -> Iterator[Job]:
        """Hold back the callbacks of all jobs until the event loop runs after the block.

        The yielded job stands for the block in `active_jobs`. It has no work of its own.
        """
        job = Job(JobKey.EDIT, "", lambda _: None, lambda _: None, lambda _: None, True, True)
        self._jobs_by_key[job.key], self._is_deferring = job, True
        try:
            yield job
        finally:
            self._is_deferring = False
            self.cancel_job(job.key)
            QTimer.singleShot(0, self, self._deliver_results)

    def set_job_title(self, job: Job, title: str) -> None:
        job.title = title
        self.changed.emit()

    def clear_cache(self) -> None:
        """Clear the work cache and replace it with a new one.

        Running jobs still refer to the old cache, so entries that they add later do not reach the new one.
        """
        self.cache.clear()
        self.cache = WorkCache(_MAX_CACHE_BYTES)

    def shut_down(self) -> None:
        """Cancel every job without `must_finish`, and wait for the worker threads to exit."""
        for job in self.active_jobs:
            if not job.must_finish:
                self.cancel_job(job.key)
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.job_queue.put(None)
        for worker in workers:
            worker.wait()

    def _on_job_ended(self, job: Job, result: Any, error: Exception | None) -> None:
        self._deferred_results.append((job, result, error))
        self._deliver_results()

    def _deliver_results(self) -> None:
        while self._deferred_results and not self._is_deferring:
            self._deliver_result(*self._deferred_results.popleft())

    def _deliver_result(self, job: Job, result: Any, error: Exception | None) -> None:
        """Pass `result` or `error` to the callbacks of `job`, unless it was cancelled or replaced."""
        if self._jobs_by_key.get(job.key) is not job:
            return
        del self._jobs_by_key[job.key]
        self.changed.emit()
        if error is None:
            job.on_done(result)
        elif not isinstance(error, Cancelled):
            job.on_error(error)
