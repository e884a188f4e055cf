"""A thread-safe cache of intermediate results, which the runs on one image share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from cachetools import LRUCache

_POLL_SECONDS = 0.02


class _CacheEntry(NamedTuple):
    value: Any
    byte_count: int


class WorkCache:
    """A least-recently-used cache of at most `max_bytes`. Concurrent requests for one key compute its value once."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[Hashable, _CacheEntry] = LRUCache(max_bytes, lambda entry: entry.byte_count)
        self._pending_keys: set[Hashable] = set()
        self._condition = threading.Condition()

    @property
    def byte_count(self) -> int:
        """The total size of the cached values."""
        return int(self._entries.currsize)

    def get_or_compute[Value](
        self,
        key: Hashable,
        compute: Callable[[], Value],
        count_bytes: Callable[[Value], int],
        check_cancelled: Callable[[], None],
    ) -> Value:
        """Return the value cached for `key`, or else `compute()`, which is cached unless it exceeds `max_bytes`.

        While another thread computes the value, `check_cancelled` is polled, and may raise to end the wait.
        """
        with self._condition:
            while key in self._pending_keys:
                check_cancelled()
                self._condition.wait(_POLL_SECONDS)
            if key in self._entries:
                return self._entries[key].value
            self._pending_keys.add(key)
        try:
            value = compute()
            if (byte_count := count_bytes(value)) <= self._entries.maxsize:
                with self._condition:
                    self._entries[key] = _CacheEntry(value, byte_count)
            return value
        finally:
            with self._condition:
                self._pending_keys.remove(key)
                self._condition.notify_all()

    def clear(self) -> None:
        """Remove all cached values."""
        with self._condition:
            self._entries.clear()
