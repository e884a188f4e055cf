"""The context of a run: cancellation, progress reporting, thread count and cache."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.thread_pool import get_core_count, parallel_map


class Cancelled(Exception):
    """Raised inside a run after its cancel event is set."""


@dataclass(frozen=True)
class RunContext:
    """The cancel flag, progress callback, cache and thread count of one run."""

    cancel_event: threading.Event = field(default_factory=threading.Event)
    on_progress: Callable[[float], None] | None = None
    """Called with the completed fraction of the run, from any thread."""
    cache: WorkCache | None = None
    thread_count: int = field(default_factory=get_core_count)
    progress_range: tuple[float, float] = (0.0, 1.0)
    """The interval of the run's progress to which this context's fractions from 0 to 1 are mapped."""

    def check_cancelled(self) -> None:
        """Raise Cancelled if the cancel event is set."""
        if self.cancel_event.is_set():
            raise Cancelled

    def iterate_items[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield `items`, checking for cancellation before each."""
        for item in items:
            self.check_cancelled()
            yield item

    def report_progress(self, fraction: float) -> None:
        """Report that `fraction` (0 to 1) of this context's work is complete, after checking for cancellation."""
        self.check_cancelled()
        if self.on_progress:
            self.on_progress(self._map_to_run_progress(fraction))

    def create_subcontext(self, start: float, stop: float) -> RunContext:
        """Return the context for a step that covers the fractions `start` to `stop` of this context's work."""
        return (
            replace(self, progress_range=(self._map_to_run_progress(start), self._map_to_run_progress(stop)))
            if self.on_progress
            else self
        )

    def map[Item, Result](self, function: Callable[[Item], Result], chunks: Sequence[Item]) -> list[Result]:
        """Return `function(chunk)` for each of `chunks`, in order, computed on the shared thread pool.

        Progress is reported, and cancellation is checked, before each chunk.
        """
        started_counter = count()

        def process_chunk(chunk: Item) -> Result:
            self.report_progress(next(started_counter) / len(chunks))
            return function(chunk)

        return parallel_map(process_chunk, chunks, self.thread_count)

    def get_or_compute[Result](
        self, key: Hashable, compute: Callable[[], Result], count_bytes: Callable[[Result], int]
    ) -> Result:
        """Return the value cached for `key`, or else `compute()`. `count_bytes` returns the size of a value."""
        return (
            compute()
            if self.cache is None
            else self.cache.get_or_compute(key, compute, count_bytes, self.check_cancelled)
        )

    def _map_to_run_progress(self, fraction: float) -> float:
        start, stop = self.progress_range
        return start + fraction * (stop - start)
