"""Garbage collection on the GUI thread, in steps that are short or that fall into idle time."""

import gc
import time

from PySide6.QtCore import QObject, QTimer

_POLL_INTERVAL_MS, _COLLECTION_INTERVAL_MS = 40, 500
_MAX_YOUNG_OBJECT_COUNT = 10_000
_INTERVALS_PER_FULL_COLLECTION, _MAX_INTERVALS_PER_FULL_COLLECTION = 60, 600
_MAX_IDLE_CPU_SECONDS = 0.025
"""The process is idle if it used less CPU time in the last collection interval."""


class GarbageCollector(QObject):
    """Replaces the automatic collector, which runs on any thread: destroying a Qt object on a worker thread crashes.

    A collection's time grows with its number of objects. Young objects are therefore collected before a large edit
    can accumulate many, and a full collection waits, within a limit, until the process is idle.
    """

    def __init__(self, parent: QObject | None) -> None:
        super().__init__(parent)
        gc.disable()
        gc.freeze()  # Module-level objects never become garbage, so collections can skip them.
        self._interval_count, self._cpu_seconds = 0, time.process_time()
        for interval, slot in (
            (_POLL_INTERVAL_MS, self._limit_young_objects),
            (_COLLECTION_INTERVAL_MS, self._collect_garbage),
        ):
            timer = QTimer(self, interval=interval)
            timer.timeout.connect(slot)
            timer.start()

    def _limit_young_objects(self) -> None:
        if gc.get_count()[0] > _MAX_YOUNG_OBJECT_COUNT:
            gc.collect(1)

    def _collect_garbage(self) -> None:
        is_idle = time.process_time() - self._cpu_seconds < _MAX_IDLE_CPU_SECONDS
        self._interval_count += 1
        if self._interval_count >= (_INTERVALS_PER_FULL_COLLECTION if is_idle else _MAX_INTERVALS_PER_FULL_COLLECTION):
            self._interval_count = 0
        gc.collect(1 if self._interval_count else 2)
        self._cpu_seconds = time.process_time()
