"""Agglomerative clustering of a region adjacency graph into a merge tree."""

import math

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.core.merge_tree import MergeTree
from segstudio.engine.graph.edge_queue import (
    EDGE_DTYPE,
    EdgeQueue,
    get_edge,
    has_edge,
    refill_queue,
    remove_edge,
    update_edge_cost,
)
from segstudio.engine.graph.region_graph import RegionGraph
from segstudio.engine.graph.tree_builder import complete_merge_tree
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, int64, kernel, prefetch

LINKAGES = {
    "ward": "The increase in summed squared error. Gives regions of even size.",
    "average": "The mean of the differences along the shared boundary.",
    "complete": "The largest difference along the shared boundary. Keeps regions compact.",
    "single": "The smallest difference along the shared boundary. Chains through gradual changes.",
    "centroid": "The distance between the two regions' means.",
}
_WARD, _AVERAGE, _COMPLETE, _SINGLE, _CENTROID = range(5)
_WORK_PER_CALL = 300_000
_NONE = -1

_NODE_DTYPE = np.dtype([("head", "i4"), ("degree", "i4"), ("survivor_edge", "i4"), ("area", "i4")])
"""A node record, with the head of its adjacency list.

Edge `e` has the half-edges `2e` and `2e + 1`, each in the linked list of its source node. During a merge,
`survivor_edge` is the edge that connects the node to the surviving node.
"""


def merge_regions(graph: RegionGraph, linkage: str, use_cosine: bool, context: RunContext) -> MergeTree:
    """Return the merge tree of `graph`, always merging the adjacent pair of lowest cost.

    `linkage` is a key of `LINKAGES`. `use_cosine` selects the cosine distance, except for Ward's linkage.
    """
    linkage_index = list(LINKAGES).index(linkage)
    means = graph.means.copy()
    nodes, edges = _build_adjacency_lists(graph.edges, graph.areas)
    _initialise_edge_costs(nodes, means, edges, linkage_index, use_cosine)
    pairs, costs, merge_count = _run_merges(nodes, means, edges, linkage_index, use_cosine, len(nodes) - 1, context)
    return complete_merge_tree(pairs, costs, merge_count, nodes["area"])


def merge_by_average_linkage(
    endpoints: Ints, edge_costs: Doubles, lengths: Doubles, areas: Doubles, max_merges: int, context: RunContext
) -> tuple[Ints, Doubles]:
    """Return the node pairs (M, 2) and costs (M,) of the first `max_merges` merges of the graph `endpoints` (E, 2).

    The cost of a boundary is the mean of its `edge_costs`, weighted by their `lengths`.
    """
    nodes, edges = _build_adjacency_lists(endpoints, areas)
    edges["cost"], edges["length"] = edge_costs, lengths
    pairs, costs, merge_count = _run_merges(nodes, None, edges, _AVERAGE, False, max_merges, context)
    return pairs[:merge_count], costs[:merge_count]


def _build_adjacency_lists(endpoints: Ints, areas: Doubles) -> tuple[Array, Array]:
    """Return the node and edge records of the graph whose edges join `endpoints` (E, 2)."""
    nodes = np.zeros(len(areas), _NODE_DTYPE)
    edges = np.empty(len(endpoints), EDGE_DTYPE)
    nodes["head"], nodes["survivor_edge"], nodes["area"] = _NONE, _NONE, areas
    _link_edges(np.ascontiguousarray(endpoints), nodes, edges)
    return nodes, edges


def _run_merges(
    nodes: Array,
    means: Doubles | None,
    edges: Array,
    linkage_index: int,
    use_cosine: bool,
    max_merges: int,
    context: RunContext,
) -> tuple[Ints, Doubles, int]:
    """Make up to `max_merges` merges, and return the arrays of pairs and costs and the number of rows filled."""
    queue = EdgeQueue.from_edges(edges)
    heap_size = 0
    remaining_edges = np.arange(len(edges), dtype=np.int32)
    pairs = np.empty((max_merges, 2), np.int32)
    costs = np.empty(max_merges)
    merge_count = 0
    while len(remaining_edges) and merge_count < max_merges:
        context.report_progress(merge_count / max_merges)
        if not heap_size:
            queue, heap_size, remaining_edges = refill_queue(queue, remaining_edges)
        merge_count, heap_size = (
            _merge_by_edge_costs(nodes, queue, heap_size, linkage_index, merge_count, pairs, costs)
            if means is None
            else _merge_closest_pairs(
                nodes, means, queue, heap_size, linkage_index, use_cosine, merge_count, pairs, costs
            )
        )
    return pairs, costs, merge_count


@inline
def _compute_cost_from_means(
    nodes: Array, means: Doubles, first: int, second: int, linkage_index: int, use_cosine: bool
) -> float:
    """Return the Ward cost, or else the cosine or Euclidean distance, between the means of two nodes."""
    first_mean, second_mean = means[first], means[second]
    if use_cosine and linkage_index != _WARD:
        dot_product = first_squared_norm = second_squared_norm = 0.0
        for feature in range(len(first_mean)):
            dot_product += first_mean[feature] * second_mean[feature]
            first_squared_norm += first_mean[feature] ** 2
            second_squared_norm += second_mean[feature] ** 2
        if first_squared_norm == 0 or second_squared_norm == 0:
            return 0.0 if first_squared_norm == second_squared_norm else 1.0
        return max(1 - dot_product / math.sqrt(first_squared_norm * second_squared_norm), 0.0)
    squared_distance = 0.0
    for feature in range(len(first_mean)):
        squared_distance += (first_mean[feature] - second_mean[feature]) ** 2
    if linkage_index == _WARD:
        first_area, second_area = nodes[first]["area"], nodes[second]["area"]
        return squared_distance * first_area * second_area / (first_area + second_area)
    return math.sqrt(squared_distance)


@kernel
def _link_edges(endpoints: Ints, nodes: Array, edges: Array) -> None:
    """Insert both half-edges of every edge into their nodes' adjacency lists."""
    for edge_index in range(len(edges)):
        edge = edges[edge_index]
        edge["length"], edge["tie_breaker"] = 1, 0
        for side in range(2):
            node = nodes[endpoints[edge_index, side]]
            edge["targets"][side], edge["next"][side] = endpoints[edge_index, 1 - side], node["head"]
            node["head"] = 2 * edge_index + side
            node["degree"] += 1


@kernel
def _initialise_edge_costs(nodes: Array, means: Doubles, edges: Array, linkage_index: int, use_cosine: bool) -> None:
    for edge in edges:
        edge["cost"] = _compute_cost_from_means(
            nodes, means, edge["targets"][0], edge["targets"][1], linkage_index, use_cosine
        )


@inline
def _get_target_node(queue: EdgeQueue, half_edge: int) -> int:
    return get_edge(queue, half_edge >> 1)["targets"][half_edge & 1]


@inline
def _skip_removed_edges(queue: EdgeQueue, half_edge: int) -> int:
    while half_edge != _NONE and not has_edge(queue, half_edge >> 1):
        half_edge = get_edge(queue, half_edge >> 1)["next"][half_edge & 1]
    return half_edge


@inline
def _get_first_half_edge(queue: EdgeQueue, node: np.void) -> int:
    """Return the first half-edge of `node`, or `_NONE`. Removed edges are unlinked lazily, during traversal."""
    node["head"] = half_edge = _skip_removed_edges(queue, int64(node["head"]))
    return half_edge


@inline
def _get_next_half_edge(queue: EdgeQueue, half_edge: int) -> int:
    links = get_edge(queue, half_edge >> 1)["next"]
    links[half_edge & 1] = next_half_edge = _skip_removed_edges(queue, int64(links[half_edge & 1]))
    return next_half_edge


@inline
def _find_edge_between(nodes: Array, queue: EdgeQueue, first: int, second: int) -> int:
    """Return the edge that joins nodes `first` and `second`, or `_NONE`, searching the shorter adjacency list."""
    if nodes[first]["degree"] > nodes[second]["degree"]:
        first, second = second, first
    half_edge = _get_first_half_edge(queue, nodes[first])
    while half_edge != _NONE and _get_target_node(queue, half_edge) != second:
        half_edge = _get_next_half_edge(queue, half_edge)
    return half_edge >> 1


@kernel
def _merge_closest_pairs(
    nodes: Array,
    means: Doubles | None,
    queue: EdgeQueue,
    heap_size: int,
    linkage_index: int,
    use_cosine: bool,
    merge_count: int,
    pairs: Ints,
    costs: Doubles,
) -> tuple[int, int]:
    """Merge pairs for a bounded amount of work, and return the total number of merges and the heap size.

    The smaller region's edges move to the larger region. For linkages computed from edge costs nothing else is updated,
    so a large region absorbs small ones cheaply. Ties go to the pair of smallest area, which prevents chaining in
    uniform areas. `means` may be None unless the linkage is Ward's or centroid.
    """
    uses_means = (linkage_index == _WARD) | (linkage_index == _CENTROID)
    work = 0
    while heap_size and merge_count < len(costs) and work < _WORK_PER_CALL:
        edge = queue.entries[0]["item"]
        survivor, absorbed = _get_target_node(queue, 2 * edge + 1), _get_target_node(queue, 2 * edge)
        if nodes[survivor]["area"] < nodes[absorbed]["area"]:
            survivor, absorbed = absorbed, survivor
        pairs[merge_count, 0], pairs[merge_count, 1], costs[merge_count] = survivor, absorbed, queue.entries[0]["cost"]
        merge_count += 1
        heap_size = remove_edge(queue, heap_size, edge)
        prefetch(queue.edges, queue.entries[0]["item"])
        survivor_record, absorbed_record = nodes[survivor], nodes[absorbed]
        survivor_record["degree"] -= 1
        survivor_record["area"] += absorbed_record["area"]
        if means is not None and uses_means:
            weight = absorbed_record["area"] / survivor_record["area"]
            for feature in range(means.shape[1]):
                means[survivor, feature] += weight * (means[absorbed, feature] - means[survivor, feature])

        visits_all_edges = uses_means or survivor_record["degree"] < 4 * absorbed_record["degree"]
        work += absorbed_record["degree"] + visits_all_edges * survivor_record["degree"]
        half_edge = _get_first_half_edge(queue, survivor_record) if visits_all_edges else _NONE
        while half_edge != _NONE:
            nodes[_get_target_node(queue, half_edge)]["survivor_edge"] = half_edge >> 1
            half_edge = _get_next_half_edge(queue, half_edge)

        half_edge = _get_first_half_edge(queue, absorbed_record)
        while half_edge != _NONE:
            next_half_edge = _get_next_half_edge(queue, half_edge)
            neighbour = _get_target_node(queue, half_edge)
            moved_edge = get_edge(queue, half_edge >> 1)
            parallel_edge = (
                nodes[neighbour]["survivor_edge"]
                if visits_all_edges
                else _find_edge_between(nodes, queue, survivor, neighbour)
            )
            if parallel_edge == _NONE:
                moved_edge["targets"][~half_edge & 1] = survivor
                moved_edge["next"][half_edge & 1] = survivor_record["head"]
                survivor_record["head"] = half_edge
                survivor_record["degree"] += 1
            else:
                if not uses_means:
                    cost = _combine_parallel_edges(moved_edge, get_edge(queue, parallel_edge), linkage_index)
                    heap_size = update_edge_cost(
                        queue, heap_size, parallel_edge, cost, survivor_record["area"] + nodes[neighbour]["area"]
                    )
                heap_size = remove_edge(queue, heap_size, half_edge >> 1)
                nodes[neighbour]["degree"] -= 1
            half_edge = next_half_edge

        half_edge = _get_first_half_edge(queue, survivor_record) if visits_all_edges else _NONE
        while half_edge != _NONE:
            neighbour = _get_target_node(queue, half_edge)
            nodes[neighbour]["survivor_edge"] = _NONE
            if means is not None and uses_means:
                cost = _compute_cost_from_means(nodes, means, survivor, neighbour, linkage_index, use_cosine)
                heap_size = update_edge_cost(
                    queue, heap_size, half_edge >> 1, cost, survivor_record["area"] + nodes[neighbour]["area"]
                )
            half_edge = _get_next_half_edge(queue, half_edge)
    return merge_count, heap_size


@kernel
def _merge_by_edge_costs(
    nodes: Array, queue: EdgeQueue, heap_size: int, linkage_index: int, merge_count: int, pairs: Ints, costs: Doubles
) -> tuple[int, int]:
    """Call `_merge_closest_pairs` without means, so that the default method's first run compiles less of it."""
    return _merge_closest_pairs(nodes, None, queue, heap_size, linkage_index, False, merge_count, pairs, costs)


@inline
def _combine_parallel_edges(edge: np.void, parallel_edge: np.void, linkage_index: int) -> float:
    """Add the length of `edge` to `parallel_edge`, and return the cost of the combined boundary."""
    parallel_edge["length"] += edge["length"]
    if linkage_index == _AVERAGE:
        return parallel_edge["cost"] + (edge["cost"] - parallel_edge["cost"]) * edge["length"] / parallel_edge["length"]
    return (
        max(edge["cost"], parallel_edge["cost"])
        if linkage_index == _COMPLETE
        else min(edge["cost"], parallel_edge["cost"])
    )
