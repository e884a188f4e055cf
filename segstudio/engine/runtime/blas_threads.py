"""Context managers that limit BLAS to one thread, so that its sums do not depend on the core count."""

import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from segstudio.core.import_lock import IMPORT_LOCK


@cache
def _find_initial_libraries() -> ThreadpoolController:
    """Return a controller of the libraries that are loaded at the first call."""
    return ThreadpoolController()


@cache
def _find_scipy_libraries() -> ThreadpoolController:
    """Import scipy.linalg, and return a controller of the libraries that were not loaded initially.

    scipy may ship its own BLAS. The import is slow, so it is deferred until code that needs scipy runs.
    """
    initial_paths = [library["filepath"] for library in _find_initial_libraries().info()]
    with IMPORT_LOCK:
        import scipy.linalg  # noqa: F401

    controller = ThreadpoolController()
    return controller.select(
        filepath=[library["filepath"] for library in controller.info() if library["filepath"] not in initial_paths]
    )


class _SingleThreadLimit(ContextDecorator):
    """A process-wide limit of one BLAS thread, which is removed when the last of several overlapping contexts exits.

    threadpoolctl lets only the thread that last set OpenBLAS's limit change it, and ignores the others. The last
    context may exit on another thread than the first entered on, so control is released after every change.
    """

    def __init__(self, find_libraries: Callable[[], ThreadpoolController]) -> None:
        self._find_libraries = find_libraries
        self._lock = threading.Lock()
        self._entry_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._limiter = self._find_libraries().limit(limits=1, user_api="blas")
                OpenBLASController.clear_controlling_thread()
            self._entry_count += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._limiter.restore_original_limits()
                OpenBLASController.clear_controlling_thread()


one_blas_thread = _SingleThreadLimit(_find_initial_libraries)
one_scipy_blas_thread = _SingleThreadLimit(_find_scipy_libraries)
"""The limit for scipy's own BLAS. Use it within `one_blas_thread`."""
