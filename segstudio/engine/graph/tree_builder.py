"""Construction of merge trees from sorted edges, and their adaptation to a changed set of leaves."""

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Ints
from segstudio.core.merge_tree import MergeTree
from segstudio.engine.graph.union_find import find_root, join_roots
from segstudio.engine.runtime.jit import kernel, prefetch

_NONE = -1
_PREFETCH_DISTANCE = 16


class TreeBuilder:
    """Builds a merge tree by Kruskal's algorithm: each edge that joins two separate regions is the next merge."""

    def __init__(self, leaf_count: int) -> None:
        self.parents = np.full(leaf_count, -1, np.int32)
        self._pairs = np.empty((leaf_count - 1, 2), np.int32)
        self._costs = np.full(leaf_count - 1, np.inf)
        self._merge_count = 0

    def add_edges(self, edges: Ints, costs: Doubles) -> None:
        """Merge along `edges` (E, 2) at `costs` (E,), in the order given."""
        self._merge_count = _merge_along_edges(edges, costs, self.parents, self._merge_count, self._pairs, self._costs)

    def build_tree(self) -> MergeTree:
        """Return the merge tree, with any disconnected components joined at infinite cost."""
        return complete_merge_tree(self._pairs, self._costs, self._merge_count, -self.parents)


def complete_merge_tree(pairs: Ints, costs: Doubles, merge_count: int, areas: Array) -> MergeTree:
    """Return the tree whose first `merge_count` merges are in `pairs` and `costs`, filling the other rows in place.

    The remaining components merge into the largest at infinite cost, in ascending order of `areas`.
    """
    components = np.delete(np.arange(len(areas)), pairs[:merge_count, 1])
    components = components[np.argsort(areas[components], kind="stable")]
    pairs[merge_count:, 0], pairs[merge_count:, 1], costs[merge_count:] = components[-1], components[:-1], np.inf
    return MergeTree(pairs, costs)


def transfer_tree_to_leaves(tree: MergeTree, source_leaves: Ints, edges: Ints) -> MergeTree:
    """Return `tree` rebuilt for new leaves, where leaf `i` comes from the old leaf `source_leaves[i]`.

    `edges` (E, 2) lists the adjacent new leaves. They merge in the order in which their old leaves did, so every region
    of every cut is connected.
    """
    merge_indices = find_joining_merges(tree, source_leaves[edges])
    order = np.argsort(merge_indices, kind="stable")
    builder = TreeBuilder(len(source_leaves))
    # Parts of the same old leaf have the merge index -1, which selects the appended cost of 0.
    builder.add_edges(edges[order], np.append(tree.costs, 0)[merge_indices[order]])
    return builder.build_tree()


def find_joining_merges(tree: MergeTree, edges: Ints) -> Ints:
    """Return the index of the merge that first joins each pair of leaves in `edges` (E, 2), or -1 for equal leaves."""
    absorbing_merges = np.full(tree.leaf_count, tree.leaf_count, np.int32)
    absorbing_merges[tree.pairs[:, 1]] = np.arange(tree.leaf_count - 1)
    merge_indices = np.empty(len(edges), np.int32)
    _find_lowest_common_ancestors(edges, tree.pairs, absorbing_merges, merge_indices)
    return merge_indices


def prune_leaves(tree: MergeTree, is_retained: Bools) -> MergeTree:
    """Return `tree` restricted to the leaves that `is_retained` marks, renumbered in order."""
    new_indices = np.where(is_retained, np.cumsum(is_retained) - 1, _NONE).astype(np.int32)
    pairs = tree.pairs.copy()
    is_merge_retained = np.zeros(len(tree.costs), bool)
    _renumber_merges(pairs, new_indices, is_merge_retained)
    return MergeTree(
        pairs[is_merge_retained],
        tree.costs[is_merge_retained],
        None if tree.ncuts is None else tree.ncuts[is_merge_retained],
    )


@kernel
def _merge_along_edges(
    edges: Ints, edge_costs: Doubles, parents: Ints, merge_count: int, pairs: Ints, costs: Doubles
) -> int:
    """Record a merge for each of `edges` that joins two sets of `parents`, and return the new merge count."""
    for edge in range(len(edges)):
        for endpoint in range(2):
            prefetch(parents, edges[min(edge + _PREFETCH_DISTANCE, len(edges) - 1), endpoint])
        first, second = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
        if first != second:
            survivor = join_roots(parents, first, second)
            pairs[merge_count, 0] = survivor
            pairs[merge_count, 1] = first + second - survivor
            costs[merge_count] = edge_costs[edge]
            merge_count += 1
    return merge_count


@kernel
def _find_lowest_common_ancestors(edges: Ints, pairs: Ints, absorbing_merges: Ints, merge_indices: Ints) -> None:
    """Fill `merge_indices` with the lowest common ancestor of each pair of leaves in `edges`."""
    for edge in range(len(edges)):
        first = edges[edge, 0]
        second = edges[edge, 1]
        merge_index = _NONE
        while first != second:
            if absorbing_merges[second] < absorbing_merges[first]:
                first, second = second, first
            merge_index = absorbing_merges[first]
            first = pairs[merge_index, 0]
        merge_indices[edge] = merge_index


@kernel
def _renumber_merges(pairs: Ints, new_indices: Ints, is_merge_retained: Bools) -> None:
    """Rewrite `pairs` with `new_indices`, and mark the merges that have a retained leaf on both sides."""
    for merge in range(len(pairs)):
        survivor, absorbed = pairs[merge, 0], pairs[merge, 1]
        if new_indices[survivor] == _NONE:
            new_indices[survivor] = new_indices[absorbed]
        elif new_indices[absorbed] != _NONE:
            pairs[merge, 0] = new_indices[survivor]
            pairs[merge, 1] = new_indices[absorbed]
            is_merge_retained[merge] = True
