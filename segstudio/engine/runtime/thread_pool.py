"""The thread pool that all runs share, and the division of images into chunks for it."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any

from segstudio.core.process_setup import prime_allocator

_CHUNK_PIXEL_COUNT = 40_000


def get_core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def split_into_row_chunks(height: int, width: int, min_rows: int = 1) -> list[slice]:
    """Split the rows of a `height` × `width` image into slices of near-equal size that fit in a core's cache.

    The target size is at least `min_rows`. The slices do not depend on the core count, so neither do results.
    """
    max_rows = max(min_rows, _CHUNK_PIXEL_COUNT // max(width, 1))
    chunk_count = -(-height // max_rows)
    return [slice(height * index // chunk_count, height * (index + 1) // chunk_count) for index in range(chunk_count)]


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, computed on up to `thread_count` threads.

    The calling thread also processes items, and never waits for a free worker, so calls may nest. The first exception
    cancels the remaining items and is raised again.
    """
    prime_allocator()
    if len(items) == 1:
        return [function(items[0])]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []

    def process_item(index: int, item: Item) -> None:
        try:
            results[index] = function(item)
        except BaseException as error:
            queue.clear()
            errors.append(error)

    queue: deque[Callable[[], None]] = deque(partial(process_item, *pair) for pair in enumerate(items))
    futures = [_get_executor(os.getpid()).submit(_drain_queue, queue) for _ in range(min(thread_count, len(items)) - 1)]
    try:
        _drain_queue(queue)
    finally:
        queue.clear()
        wait([future for future in futures if not future.cancel()])
    if errors:
        del errors[1:]  # Their tracebacks reference arrays, and form a reference cycle with this list.
        raise errors.pop()
    return results


def _drain_queue(queue: deque[Callable[[], None]]) -> None:
    """Run tasks from `queue` until it is empty.

    A cancelled future can stay in the executor after `parallel_map` returns, so it references only the empty `queue`.
    """
    while True:
        try:
            task = queue.popleft()
        except IndexError:
            return
        task()


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return the executor for `process_id`. Each process needs its own, as a forked child inherits no threads."""
    return ThreadPoolExecutor(get_core_count(), thread_name_prefix="segstudio")
