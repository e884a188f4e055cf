"""Dendrogram layout for the top of a merge tree."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.merge_tree import MergeTree
from segstudio.core.partition import Partition
from segstudio.engine.measure.shape_properties import find_interior_points
from segstudio.engine.runtime.context import RunContext


class Dendrogram(NamedTuple):
    """The layout of a truncated merge tree, in which each leaf stands for a subtree of `tree`.

    Nodes are indexed with the leaves first, from left to right, followed by the merges in order.
    """

    tree: MergeTree
    children: Ints
    """(leaves - 1, 2): the left and right child of each merge."""
    parents: Ints
    """The parent of each node, or -1 for the root."""
    heights: Doubles
    xs: Array
    """The horizontal position of each node, in leaf widths."""
    leaf_ranges: Ints
    """(nodes, 2): the half-open range of leaves under each node."""
    areas: Doubles
    """The area of each node in pixels."""
    points: Array
    """(leaves, 2): the (x, y) of a pixel inside each leaf."""
    leaf_lookup: Ints
    """The leaf index of each base label, or -1 for label 0."""
    leaf_map: Ints
    """The leaf indices on a subsampled grid over the image."""

    @property
    def leaf_count(self) -> int:
        return len(self.points)


_MAP_PIXEL_COUNT = 300_000


def lay_out_dendrogram(partition: Partition, leaf_count: int, context: RunContext) -> Dendrogram:
    """Lay out the merge tree of `partition`, truncated to at most `leaf_count` leaves to bound the drawing time.

    Raise SegStudioError if the tree has fewer than two leaves.
    """
    tree = partition.tree
    if tree is None or tree.leaf_count < 2:
        raise SegStudioError("This run began with a single region, so its tree has no branches.")
    cut = partition.cut(leaf_count)
    leaf_count = cut.count
    first_merge = tree.leaf_count - cut.count
    areas, points = find_interior_points(cut.get_labels_in(slice(None)), leaf_count, context)
    # Track each region's current node and ordered leaves. The larger child goes left, so a chain of merges is drawn
    # without alternating sides.
    nodes = list(range(leaf_count))
    members = [[leaf] for leaf in range(leaf_count)]
    merges = []
    for survivor, absorbed in (cut.label_lookup[tree.pairs[first_merge:] + 1] - 1).tolist():
        left, right = sorted((survivor, absorbed), key=lambda region: -len(members[region]))
        merges.append((nodes[left], nodes[right]))
        nodes[survivor] = leaf_count + len(merges) - 1
        members[survivor] = members[left] + members[right]
    order = np.array(max(members, key=len))
    node_indices = np.append(np.argsort(order), np.arange(leaf_count, 2 * leaf_count - 1)).astype(np.int32)
    children = node_indices[np.array(merges, np.intp).reshape(-1, 2)]
    xs = np.arange(2 * leaf_count - 1) + 0.5
    node_areas = np.append(areas[order], np.zeros(leaf_count - 1))
    leaf_ranges = (np.arange(2 * leaf_count - 1)[:, None] + (0, 1)).astype(np.int32)
    parents = np.full(2 * leaf_count - 1, -1, np.int32)
    for node, (left, right) in enumerate(children.tolist(), leaf_count):
        xs[node] = (xs[left] + xs[right]) / 2
        node_areas[node] = node_areas[left] + node_areas[right]
        leaf_ranges[node] = (leaf_ranges[left, 0], leaf_ranges[right, 1])
        parents[[left, right]] = node
    heights = np.append(np.zeros(leaf_count), tree.heights[first_merge:])
    leaf_lookup = np.append(np.int32(-1), node_indices[:leaf_count])[cut.label_lookup]
    step = max(round((cut.base.size / _MAP_PIXEL_COUNT) ** 0.5), 1)
    first_row = min(step // 2, len(cut.base) - 1)
    first_column = min(step // 2, cut.base.shape[1] - 1)
    leaf_map = leaf_lookup[cut.base[first_row::step, first_column::step]]
    return Dendrogram(
        tree, children, parents, heights, xs, leaf_ranges, node_areas, points[order], leaf_lookup, leaf_map
    )
