"""The steps of mean shift segmentation after the modes are found: fusion of similar modes, and the size filter."""

import numpy as np

from segstudio.core.arrays import Bools, Doubles, Ints, as_read_only
from segstudio.engine.graph.region_graph import RegionGraph, compute_squared_distances
from segstudio.engine.graph.union_find import find_root, join_roots
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel


def fuse_and_filter_regions(
    graph: RegionGraph, fusion_distance: float, min_size: float, context: RunContext
) -> tuple[Ints, int]:
    """Return the new label, from 1, of each region of `graph`, and the region count before the size filter.

    First, each region of any size joins its most similar neighbour while their means are less than `fusion_distance`
    apart. Then each region under `min_size` does so at any distance.
    """
    parents = np.full(len(graph.areas), -1, np.int32)
    edges, areas, means = graph.edges.copy(), graph.areas.copy(), graph.means.copy()

    def join_neighbours(edges: Ints, max_distance: float, max_size: float) -> Ints:
        """Join regions under `max_size` to neighbours within `max_distance`, and return the remaining edges."""
        while len(edges := edges[: _filter_small_region_edges(edges, parents, areas, max_size)]):
            context.check_cancelled()
            distances = compute_squared_distances(means, edges)
            if not distances.min() < max_distance**2:
                break
            nearest_neighbours = np.full(len(areas), -1, np.int32)
            nearest_distances = np.full(len(areas), max_distance**2)
            _join_most_similar_neighbours(
                edges, distances, max_size, nearest_neighbours, nearest_distances, parents, areas, means
            )
        return edges

    edges = join_neighbours(edges, float(fusion_distance), np.inf)
    unfiltered_count = int(np.count_nonzero(parents < 0))
    join_neighbours(edges, np.inf, float(min_size))
    label_lookup = np.zeros(len(areas), np.int32)
    label_sets(parents, as_read_only(np.ones(len(areas), bool)), label_lookup)
    return label_lookup, unfiltered_count


@kernel
def label_sets(parents: Ints, valid: Bools, label_lookup: Ints) -> int:
    """Write the label, from 1, of each valid member's set to `label_lookup`, and return the label count."""
    label_count = 0
    for member in range(len(parents)):
        root = find_root(parents, member)
        if label_lookup[root] == 0 and valid[member]:
            label_count += 1
            label_lookup[root] = label_count
        label_lookup[member] = label_lookup[root]
    return label_count


@kernel
def _filter_small_region_edges(edges: Ints, parents: Ints, areas: Doubles, min_size: float) -> int:
    """Move the edges that touch a region under `min_size` to the front of `edges`, as roots, and return their count."""
    edge_count = 0
    for edge in range(len(edges)):
        first_root, second_root = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
        if first_root != second_root and min(areas[first_root], areas[second_root]) < min_size:
            edges[edge_count, 0], edges[edge_count, 1] = first_root, second_root
            edge_count += 1
    return edge_count


@kernel
def _join_most_similar_neighbours(
    edges: Ints,
    distances: Doubles,
    min_size: float,
    nearest_neighbours: Ints,
    nearest_distances: Doubles,
    parents: Ints,
    areas: Doubles,
    means: Doubles,
) -> None:
    """Join each region under `min_size` to its most similar neighbour, updating `parents`, `areas` and `means`."""
    for edge in range(len(edges)):
        for endpoint in range(2):
            if distances[edge] < nearest_distances[edges[edge, endpoint]]:
                nearest_distances[edges[edge, endpoint]] = distances[edge]
                nearest_neighbours[edges[edge, endpoint]] = edges[edge, 1 - endpoint]
    for region in range(len(nearest_neighbours)):
        first_root = find_root(parents, region)
        if nearest_neighbours[region] >= 0 and areas[first_root] < min_size:
            second_root = find_root(parents, nearest_neighbours[region])
            if first_root != second_root:
                root = join_roots(parents, first_root, second_root)
                total_area = areas[first_root] + areas[second_root]
                for feature in range(means.shape[1]):
                    means[root, feature] = (
                        areas[first_root] * means[first_root, feature]
                        + areas[second_root] * means[second_root, feature]
                    ) / total_area
                areas[root] = total_area
