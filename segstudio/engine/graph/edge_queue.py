"""A priority queue of graph edges whose costs change.

Only edges whose cost is at most `limit` are in the heap, so it fits the CPU cache, and updating any other edge is a
single write. When the heap is empty, the limit is raised and the heap is refilled.
"""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.engine.graph.indexed_heap import HEAP_ENTRY_DTYPE, remove_item, replace_entry, update_item
from segstudio.engine.runtime.jit import inline, int64, kernel, prefetch

EDGE_DTYPE = np.dtype(
    [("targets", "i4", 2), ("next", "i4", 2), ("cost", "f8"), ("length", "f4"), ("tie_breaker", "i4")]
)
"""An edge record of 32 bytes, half a cache line.

`targets` and `next` hold each half-edge's target node and successor in its adjacency list. `length` is the summed
length of the original edges that were combined into this one. `tie_breaker` is `_REMOVED` for a removed edge.
"""

_REMOVED = -1
_QUEUED_FRACTION, _MIN_QUEUED_COUNT = 0.04, 2000
_SAMPLE_SIZE = 2000
_PREFETCH_DISTANCE = 32


class EdgeQueue(NamedTuple):
    """The edge records, and an indexed heap of those whose cost is at most `limit`."""

    edges: Array
    entries: Array
    heap_positions: Ints
    limit: float = np.inf

    @classmethod
    def from_edges(cls, edges: Array) -> EdgeQueue:
        """Return an empty queue for the `EDGE_DTYPE` records `edges`."""
        return cls(edges, np.empty(len(edges), HEAP_ENTRY_DTYPE), np.empty(len(edges), np.int32))


def refill_queue(queue: EdgeQueue, candidates: Ints) -> tuple[EdgeQueue, int, Ints]:
    """Raise the limit of the empty `queue`, and fill its heap from the edge indices `candidates`.

    Return the new queue, its heap size, and the candidates that are not removed, which are compacted in place.
    """
    limit = np.inf
    if len(candidates) > 2 * _MIN_QUEUED_COUNT:
        sample = candidates[:: len(candidates) // _SAMPLE_SIZE | 1]
        costs = np.append(np.sort(queue.edges["cost"][sample[queue.edges["tie_breaker"][sample] != _REMOVED]]), np.inf)
        limit = float(costs[int(max(_QUEUED_FRACTION, _MIN_QUEUED_COUNT / len(candidates)) * len(costs))])
    queue = queue._replace(limit=limit)
    heap_size, remaining_count = _push_candidates(queue, candidates)
    return queue, heap_size, candidates[:remaining_count]


@inline
def get_edge(queue: EdgeQueue, edge: int) -> np.void:
    """Return the writable record at index `edge`."""
    return queue.edges[np.uint32(edge)]


@inline
def has_edge(queue: EdgeQueue, edge: int) -> bool:
    """Return whether `edge` has not been removed."""
    return get_edge(queue, edge)["tie_breaker"] != _REMOVED


@inline
def _is_queued(queue: EdgeQueue, edge: int) -> bool:
    return not get_edge(queue, edge)["cost"] > queue.limit


@inline
def _push_edge(queue: EdgeQueue, heap_size: int, edge: int) -> int:
    record = get_edge(queue, edge)
    replace_entry(
        queue.entries,
        queue.heap_positions,
        heap_size + 1,
        heap_size,
        record["cost"],
        int64(record["tie_breaker"]),
        int64(edge),
    )
    return heap_size + 1


@inline
def remove_edge(queue: EdgeQueue, heap_size: int, edge: int) -> int:
    """Mark `edge` as removed, and return the new heap size."""
    get_edge(queue, edge)["tie_breaker"] = _REMOVED
    return remove_item(queue.entries, queue.heap_positions, heap_size, edge) if _is_queued(queue, edge) else heap_size


@inline
def update_edge_cost(queue: EdgeQueue, heap_size: int, edge: int, cost: float, tie_breaker: int) -> int:
    """Set the `cost` and `tie_breaker` of `edge`, moving it into or out of the heap, and return the new heap size."""
    record = get_edge(queue, edge)
    was_queued = _is_queued(queue, edge)
    record["cost"], record["tie_breaker"] = cost, tie_breaker
    if not _is_queued(queue, edge):
        return remove_item(queue.entries, queue.heap_positions, heap_size, edge) if was_queued else heap_size
    if not was_queued:
        return _push_edge(queue, heap_size, edge)
    update_item(queue.entries, queue.heap_positions, heap_size, edge, cost, tie_breaker)
    return heap_size


@kernel
def _push_candidates(queue: EdgeQueue, candidates: Ints) -> tuple[int, int]:
    """Push the `candidates` within the limit, drop the removed ones, and return the heap size and remaining count."""
    heap_size, remaining_count = int64(0), 0
    for index in range(len(candidates)):
        prefetch(queue.edges, candidates[min(index + _PREFETCH_DISTANCE, len(candidates) - 1)])
        candidates[remaining_count] = edge = candidates[index]
        remaining_count += has_edge(queue, edge)
        if has_edge(queue, edge) & _is_queued(queue, edge):
            heap_size = _push_edge(queue, heap_size, edge)
    return heap_size, remaining_count
