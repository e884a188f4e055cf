"""Limiting the images that are processed concurrently to the available memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from segstudio.core.image_source import ImageHeader
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import get_core_count
from segstudio.services.runs.recipe import Recipe

_POLL_SECONDS = 0.05
# For the labels, the copies made while encoding them, and the copy that is read back for verification.
_BYTES_PER_PIXEL = 30


def estimate_memory_bytes(header: ImageHeader, recipe: Recipe) -> float:
    """Return the estimated peak memory, in bytes, for running `recipe` on the image that `header` describes."""
    pixel_count = header.width * header.height
    params = recipe.method.resolve_params(recipe.overrides, pixel_count)
    estimate = recipe.method.estimate_resources(params)
    megapixels = {"auto": 1.5 * estimate.auto_megapixels, "full": pixel_count}.get(params.resolution, params.resolution)
    if estimate.is_tiled:
        megapixels = estimate.auto_megapixels * get_core_count()
    working_bytes = min(pixel_count, megapixels * 1e6) * (estimate.bytes_per_pixel + 24)
    return float(pixel_count * (2 * header.pixel_bytes + _BYTES_PER_PIXEL) + working_bytes)


class MemoryBudget:
    """A limit on the total bytes that concurrent tasks may reserve.

    `get_limit` is called whenever a reservation is made while no other is held. By default it returns half of the
    available memory. A task that needs more than the limit runs alone.
    """

    def __init__(self, get_limit: Callable[[], float] = lambda: psutil.virtual_memory().available / 2) -> None:
        self._get_limit = get_limit
        self._condition = threading.Condition()
        self._limit_bytes = 0.0
        self._reservations: dict[object, float] = {}

    @contextmanager
    def open_reservation(self, context: RunContext) -> Iterator[Callable[[float], None]]:
        """Yield a function that blocks until `byte_count` bytes can be reserved, and release them on exit.

        The function raises Cancelled if `context` is cancelled while it waits.
        """

        def acquire(byte_count: float) -> None:
            with self._condition:
                while self._reservations and sum(self._reservations.values()) + byte_count > self._limit_bytes:
                    context.check_cancelled()
                    self._condition.wait(_POLL_SECONDS)
                self._limit_bytes = self._limit_bytes if self._reservations else self._get_limit()
                self._reservations[acquire] = byte_count

        try:
            yield acquire
        finally:
            with self._condition:
                self._reservations.pop(acquire, None)
                self._condition.notify_all()


MEMORY_BUDGET = MemoryBudget()
"""The budget shared by this process, whether it is the GUI, a command or a cluster worker."""
