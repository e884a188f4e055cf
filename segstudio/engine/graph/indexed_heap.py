"""An indexed min-heap of integer items whose costs can change.

The heap is 4-ary to keep it shallow, and each cost is stored with its item, so one level reads one cache line.
`positions[item]` is the item's index in `entries`, or -1 once it is removed.
"""

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.engine.runtime.jit import inline, int64, kernel

HEAP_ENTRY_DTYPE = np.dtype([("cost", np.float64), ("tie_breaker", np.int32), ("item", np.int32)])
"""A heap entry. Among equal costs, the lower `tie_breaker` comes first."""


def build_heap(costs: Doubles) -> tuple[Array, Ints]:
    """Return the `entries` and `positions` of a heap in which item `i` has the cost `costs[i]`."""
    entries = np.zeros(len(costs), HEAP_ENTRY_DTYPE)
    entries["cost"], entries["item"] = costs, np.arange(len(costs))
    positions = np.arange(len(costs), dtype=np.int32)
    _heapify_entries(entries, positions)
    return entries, positions


@inline
def _has_priority_over(cost: float, tie_breaker: int, other: np.void) -> bool:
    return (cost < other["cost"]) | ((cost == other["cost"]) & (tie_breaker < other["tie_breaker"]))


@inline
def _write_entry(entries: Array, positions: Ints, position: int, cost: float, tie_breaker: int, item: int) -> None:
    entry = entries[position]
    entry["cost"], entry["tie_breaker"], entry["item"] = cost, tie_breaker, item
    positions[item] = position


@inline
def _move_entry(entries: Array, positions: Ints, source: int, target: int) -> None:
    entry = entries[source]
    _write_entry(entries, positions, target, entry["cost"], entry["tie_breaker"], entry["item"])


@inline
def _sift_down(
    entries: Array, positions: Ints, heap_size: int, position: int, cost: float, tie_breaker: int, item: int
) -> None:
    while 4 * position + 1 < heap_size:
        child = 4 * position + 1
        for sibling in range(child + 1, min(child + 4, heap_size)):
            child = (
                sibling
                if _has_priority_over(entries[sibling]["cost"], entries[sibling]["tie_breaker"], entries[child])
                else child
            )
        min_child = entries[child]
        if cost < min_child["cost"] or (cost == min_child["cost"] and tie_breaker <= min_child["tie_breaker"]):
            break
        _move_entry(entries, positions, child, position)
        position = child
    _write_entry(entries, positions, position, cost, tie_breaker, item)


@kernel
def replace_entry(
    entries: Array, positions: Ints, heap_size: int, position: int, cost: float, tie_breaker: int, item: int
) -> None:
    """Replace the entry at `position`, and sift it up or down to restore the heap order."""
    while position > 0 and _has_priority_over(cost, tie_breaker, entries[(position - 1) >> 2]):
        _move_entry(entries, positions, (position - 1) >> 2, position)
        position = (position - 1) >> 2
    _sift_down(entries, positions, heap_size, position, cost, tie_breaker, item)


@inline
def update_item(entries: Array, positions: Ints, heap_size: int, item: int, cost: float, tie_breaker: int) -> None:
    """Change the `cost` and `tie_breaker` of `item`, which must be in the heap."""
    replace_entry(
        entries, positions, heap_size, int64(positions[item]), np.float64(cost), int64(tie_breaker), int64(item)
    )


@inline
def remove_item(entries: Array, positions: Ints, heap_size: int, item: int) -> int:
    """Remove `item`, and return the new heap size."""
    position = int64(positions[item])
    last_entry = entries[heap_size - 1]
    if position < heap_size - 1:
        replace_entry(
            entries,
            positions,
            heap_size - 1,
            position,
            last_entry["cost"],
            int64(last_entry["tie_breaker"]),
            int64(last_entry["item"]),
        )
    positions[item] = -1
    return heap_size - 1


@kernel
def _heapify_entries(entries: Array, positions: Ints) -> None:
    for position in range((len(entries) - 2) // 4, -1, -1):
        entry = entries[position]
        _sift_down(entries, positions, len(entries), position, entry["cost"], entry["tie_breaker"], entry["item"])
