"""Counters of kernel compilation, which let the window report it and let timings exclude it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _WaitTimer(threading.local):
    total_seconds = 0.0


_wait_timer = _WaitTimer()
_compiling_thread_ids: set[int] = set()


@contextmanager
def track_compilation() -> Iterator[None]:
    """Make `is_compiling` return True within the context."""
    _compiling_thread_ids.add(threading.get_ident())
    try:
        yield
    finally:
        _compiling_thread_ids.remove(threading.get_ident())


@contextmanager
def track_kernel_wait() -> Iterator[None]:
    """Exclude the duration of the context from this thread's `read_clock_excluding_compilation`."""
    start_time = time.perf_counter()
    try:
        yield
    finally:
        _wait_timer.total_seconds += time.perf_counter() - start_time


def is_compiling() -> bool:
    """Return whether any thread is compiling a kernel."""
    return bool(_compiling_thread_ids)


def read_clock_excluding_compilation() -> float:
    """Return `time.perf_counter()` minus the seconds that this thread has spent waiting for kernels."""
    return time.perf_counter() - _wait_timer.total_seconds
