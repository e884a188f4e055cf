"""Graph bipartition by the normalized cut or the global minimum cut."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Ints
from segstudio.engine.graph.indexed_heap import build_heap, remove_item, update_item
from segstudio.engine.graph.union_find import find_root, join_roots
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.spectral.csr_graph import CsrGraph
from segstudio.engine.spectral.eigensolver import compute_degree_masses, compute_smallest_eigenpairs

# Finite, so that a small object on a uniform background is still separated, and any region count can be reached.
IMBALANCE_PENALTY = 300.0


class GraphCut(NamedTuple):
    """A bipartition of a graph's nodes V into the sets A and B."""

    side: Bools
    """(N,): True for the nodes of A."""
    weight: float
    """cut(A, B): the summed weight of the edges between A and B."""
    ncut: float
    """cut(A, B) / assoc(A, V) + cut(A, B) / assoc(B, V)"""
    penalty: float = 1.0
    """The factor by which `ncut` is multiplied when cuts are ranked: 1 or `IMBALANCE_PENALTY`."""


def split_largest_component(graph: CsrGraph) -> GraphCut | None:
    """Return the zero-weight cut that separates the largest component of `graph`, or None if it is connected."""
    components = graph.label_components()
    return GraphCut(components == np.bincount(components).argmax(), 0.0, 0.0) if components.any() else None


def compute_fiedler_vector(graph: CsrGraph, context: RunContext) -> Array:
    """Return the eigenvector (N,) of the second smallest eigenvalue of (D - W) v = λ D v."""
    return compute_smallest_eigenpairs(graph, compute_degree_masses(graph), 2, context)[1][1]


def find_normalized_cut(graph: CsrGraph, context: RunContext, min_side_area: float = 0) -> GraphCut:
    """Return the cut of lowest Ncut among the thresholds of the Fiedler vector (Shi and Malik, 2000).

    `graph` must be connected. If `min_side_area` is positive, the self-affinities of `graph` are its nodes' areas, and
    a threshold that leaves a side disconnected, or smaller than `min_side_area`, incurs `IMBALANCE_PENALTY`.
    """
    order = np.argsort(compute_fiedler_vector(graph, context), kind="stable")
    penalties = np.ones(graph.node_count - 1)
    if min_side_area and graph.self_affinities is not None:
        parents = np.empty(graph.node_count, np.int32)
        _penalize_thresholds(*graph[:2], graph.self_affinities, min_side_area, order, parents, penalties)
    length = _find_best_prefix_length(*graph[:3], graph.volumes, order, penalties, np.zeros(graph.node_count, bool))
    side = np.zeros(graph.node_count, bool)
    side[order[:length]] = True
    return _evaluate_cut(graph, side, penalties[length - 1])


def find_global_minimum_cut(graph: CsrGraph, context: RunContext) -> GraphCut:
    """Return the exact global minimum cut of `graph`, by edge contraction (Nagamochi and Ibaraki, 1992)."""
    groups = np.arange(graph.node_count, dtype=np.int32)
    contracted = graph
    min_cut_weight, side = np.inf, groups == 0
    while contracted.node_count > 1:
        context.check_cancelled()
        if contracted.degrees.min() < min_cut_weight:
            min_cut_weight = contracted.degrees.min()
            side = groups == contracted.degrees.argmin()
        parents = np.full(contracted.node_count, -1, np.int32)
        new_indices = np.full(contracted.node_count, -1, np.int32)
        group_count = _contract_safe_edges(
            *contracted[:3], float(min_cut_weight), *build_heap(np.zeros(contracted.node_count)), parents, new_indices
        )
        groups = new_indices[groups]
        contracted = contracted.contract_nodes(new_indices, group_count)
    return _evaluate_cut(graph, side)


def _evaluate_cut(graph: CsrGraph, side: Bools, penalty: float = 1.0) -> GraphCut:
    weight = graph.contract_nodes(side.astype(np.int32), 2).degrees[0]
    volumes = graph.volumes
    return GraphCut(side, weight, weight / volumes[side].sum() + weight / volumes[~side].sum(), penalty)


@kernel
def _penalize_thresholds(
    row_starts: Array,
    neighbours: Ints,
    areas: Doubles,
    min_side_area: float,
    order: Array,
    parents: Ints,
    penalties: Doubles,
) -> None:
    """Set `penalties[i]` if `order[: i + 1]` or `order[i + 1 :]` is disconnected or smaller than `min_side_area`.

    `parents` is scratch space for a union-find forest, in which `absent` marks the nodes outside the current side.
    """
    absent = len(order)
    for is_suffix in (False, True):
        parents[:] = absent
        area = 0.0
        component_count = 0
        for step in range(len(penalties)):
            node = order[len(penalties) - step if is_suffix else step]
            parents[node] = -1
            area += areas[node]
            component_count += 1
            for entry in range(row_starts[node], row_starts[node + 1]):
                if parents[neighbours[entry]] != absent:
                    first, second = find_root(parents, node), find_root(parents, neighbours[entry])
                    if first != second:
                        join_roots(parents, first, second)
                        component_count -= 1
            if component_count > 1 or area < min_side_area:
                penalties[len(penalties) - 1 - step if is_suffix else step] = IMBALANCE_PENALTY


@kernel
def _find_best_prefix_length(
    row_starts: Array,
    neighbours: Ints,
    weights: Doubles,
    volumes: Doubles,
    order: Array,
    penalties: Doubles,
    is_in_prefix: Bools,
) -> int:
    """Return the length of the prefix of `order` whose Ncut, multiplied by `penalties[length - 1]`, is lowest."""
    total_volume = 0.0
    for node_volume in volumes:
        total_volume += node_volume
    cut_weight = 0.0
    volume = 0.0
    min_ncut = np.inf
    best_length = 1
    for index in range(len(order) - 1):
        node = order[index]
        is_in_prefix[node] = True
        volume += volumes[node]
        for entry in range(row_starts[node], row_starts[node + 1]):
            cut_weight += -weights[entry] if is_in_prefix[neighbours[entry]] else weights[entry]
        ncut = (cut_weight / volume + cut_weight / (total_volume - volume)) * penalties[index]
        if 0 < ncut < min_ncut:
            min_ncut, best_length = ncut, index + 1
    return best_length


@kernel
def _contract_safe_edges(
    row_starts: Array,
    neighbours: Ints,
    weights: Doubles,
    upper_bound: float,
    entries: Array,
    heap_positions: Ints,
    parents: Ints,
    new_indices: Ints,
) -> int:
    """Group the nodes that no cut lighter than `upper_bound` separates, and return the number of groups.

    Nodes are visited in maximum adjacency order. An edge is contracted if it raises its endpoint's connectivity to the
    visited nodes to at least `upper_bound`. `new_indices` receives each node's group.
    """
    heap_size = len(heap_positions)
    node = -1
    previous_node = -1
    while heap_size:
        previous_node = node
        node = entries[0]["item"]
        heap_size = remove_item(entries, heap_positions, heap_size, node)
        for entry in range(row_starts[node], row_starts[node + 1]):
            neighbour = neighbours[entry]
            if heap_positions[neighbour] >= 0:
                connectivity = weights[entry] - entries[heap_positions[neighbour]]["cost"]
                update_item(entries, heap_positions, heap_size, neighbour, -connectivity, 0)
                first, second = find_root(parents, node), find_root(parents, neighbour)
                if connectivity >= upper_bound and first != second:
                    join_roots(parents, first, second)
    first, second = find_root(parents, node), find_root(parents, previous_node)
    if first != second:  # The last two nodes can always be contracted, which guarantees progress despite rounding.
        join_roots(parents, first, second)
    group_count = 0
    for node in range(len(parents)):
        root = find_root(parents, node)
        if new_indices[root] < 0:
            new_indices[root] = group_count
            group_count += 1
        new_indices[node] = new_indices[root]
    return group_count
