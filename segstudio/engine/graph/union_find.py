"""A union-find forest in one array, `parents`.

A non-root holds its parent's index, and a root holds the negated size of its set.
"""

import numpy as np

from segstudio.core.arrays import Bools, Ints
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel
from segstudio.engine.runtime.thread_pool import split_into_row_chunks


def update_region_roots(regions: Ints, parents: Ints, is_active: Bools, context: RunContext) -> None:
    """Replace each id in `regions` (H, W) with its current root, or with `~root` where `is_active[root]` is False."""
    context.map(
        lambda rows: _update_chunk_roots(parents, is_active, regions[rows].ravel()),
        split_into_row_chunks(*regions.shape),
    )


@inline
def find_root(parents: Ints, node: int) -> int:
    """Return the root of the set that contains `node`.

    There is no path compression, so that threads can share the forest. Union by size keeps the paths short.
    """
    # Two branchless steps reach the root of nearly every node.
    for _ in range(2):
        parent = parents[np.uint32(node)]
        node = node if parent < 0 else parent
    while parents[np.uint32(node)] >= 0:
        node = parents[np.uint32(node)]
    return node


@inline
def join_roots(parents: Ints, first: int, second: int) -> int:
    """Unite the sets with roots `first` and `second` by size, and return the new root."""
    root = first if parents[first] <= parents[second] else second
    parents[root] = parents[first] + parents[second]
    parents[first + second - root] = root
    return root


@kernel
def _update_chunk_roots(parents: Ints, is_active: Bools, regions: Ints) -> None:
    for pixel in range(len(regions)):
        root = find_root(parents, max(regions[pixel], ~regions[pixel]))
        regions[pixel] = root if is_active[np.uint32(root)] else ~root
