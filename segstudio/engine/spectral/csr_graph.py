"""An undirected weighted graph in compressed sparse row (CSR) format."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.engine.runtime.jit import kernel


class CsrGraph(NamedTuple):
    """A weighted adjacency matrix W in CSR format, with each edge stored in both directions.

    The entries `row_starts[i]:row_starts[i + 1]` of `neighbours` and `weights` belong to node `i`, and `degrees[i]` is
    the sum of those weights.
    """

    row_starts: Array
    neighbours: Ints
    weights: Doubles
    degrees: Doubles
    self_affinities: Doubles | None = None
    """The diagonal of W, or None if it is zero. It is not part of `degrees`, because it cancels in D - W."""

    @property
    def volumes(self) -> Doubles:
        """Each node's association with the whole graph: its row sum of W, including the diagonal."""
        return self.degrees if self.self_affinities is None else self.degrees + self.self_affinities

    @property
    def node_count(self) -> int:
        return len(self.degrees)

    @classmethod
    def from_edges(cls, node_count: int, edges: Ints, weights: Doubles) -> CsrGraph:
        """Return the graph of `node_count` nodes with the undirected `edges` (E, 2) and their `weights` (E,)."""
        graph = _allocate_graph(node_count, 2 * len(edges))
        _fill_rows(edges, weights, *graph[:4])
        return graph

    def contract_nodes(self, groups: Ints, group_count: int) -> CsrGraph:
        """Return the graph with one node per group, in which the weights between two groups are summed.

        `groups` (N,) holds each node's group. Nodes of group -1 are dropped, and so are `self_affinities`.
        """
        graph = _allocate_graph(group_count, len(self.neighbours) + 2)
        first_members = np.full(group_count, -1, np.int32)
        next_members = np.empty(self.node_count, np.int32)
        entry_indices = np.full(group_count + 1, -1)
        _contract_rows(
            self.row_starts,
            self.neighbours,
            self.weights,
            groups,
            first_members,
            next_members,
            entry_indices,
            *graph[:4],
        )
        return graph._replace(
            neighbours=graph.neighbours[: graph.row_starts[-1]], weights=graph.weights[: graph.row_starts[-1]]
        )

    def extract_subgraph(self, nodes: Array) -> CsrGraph:
        """Return the subgraph induced by the indices `nodes`, renumbered in that order."""
        groups = np.full(self.node_count, -1, np.int32)
        groups[nodes] = np.arange(len(nodes))
        self_affinities = None if self.self_affinities is None else self.self_affinities[nodes]
        return self.contract_nodes(groups, len(nodes))._replace(self_affinities=self_affinities)

    def build_dense_laplacian(self) -> Doubles:
        """Return the Laplacian D - W as a dense (N, N) matrix."""
        matrix = np.diag(self.degrees)
        matrix[np.repeat(np.arange(self.node_count), np.diff(self.row_starts)), self.neighbours] = -self.weights
        return matrix

    def label_components(self) -> Ints:
        """Return each node's connected component, numbered from 0."""
        components = np.full(self.node_count, -1, np.int32)
        _flood_fill_components(self.row_starts, self.neighbours, np.empty(self.node_count, np.int32), components)
        return components


def _allocate_graph(node_count: int, entry_count: int) -> CsrGraph:
    return CsrGraph(
        np.zeros(node_count + 1, np.int64), np.empty(entry_count, np.int32), np.empty(entry_count), np.zeros(node_count)
    )


@kernel
def _fill_rows(
    edges: Ints, edge_weights: Doubles, row_starts: Array, neighbours: Ints, weights: Doubles, degrees: Doubles
) -> None:
    """Fill the zero-initialised CSR arrays from `edges` and `edge_weights`."""
    for edge in range(len(edges)):
        for endpoint in range(2):
            row_starts[edges[edge, endpoint]] += 1
    for node in range(len(degrees)):
        row_starts[node + 1] += row_starts[node]
    for edge in range(len(edges) - 1, -1, -1):
        for endpoint in range(2):
            node = edges[edge, endpoint]
            row_starts[node] -= 1
            neighbours[row_starts[node]], weights[row_starts[node]] = edges[edge, 1 - endpoint], edge_weights[edge]
            degrees[node] += edge_weights[edge]


@kernel
def _contract_rows(
    old_row_starts: Array,
    old_neighbours: Ints,
    old_weights: Doubles,
    groups: Ints,
    first_members: Ints,
    next_members: Ints,
    entry_indices: Array,
    row_starts: Array,
    neighbours: Ints,
    weights: Doubles,
    degrees: Doubles,
) -> None:
    """Fill the CSR arrays of the contracted graph.

    `first_members` and `next_members` hold a linked list of each group's nodes. `entry_indices` holds the last entry
    written for each neighbouring group, from index 1. To avoid branches, the edges that stay inside a group or lead to
    group -1 are summed into the last entry, which is discarded.
    """
    for node in range(len(groups) - 1, -1, -1):
        if groups[node] >= 0:
            next_members[node] = first_members[groups[node]]
            first_members[groups[node]] = node
    entry_count, discarded_entry = 0, len(weights) - 1
    entry_indices[0], weights[discarded_entry] = discarded_entry, 0
    for group in range(len(degrees)):
        node, row_start, degree = first_members[group], entry_count, 0.0
        entry_indices[group + 1] = discarded_entry
        while node >= 0:
            for old_entry in range(np.uint64(old_row_starts[node]), np.uint64(old_row_starts[node + 1])):
                neighbour_group = groups[np.uint32(old_neighbours[old_entry])]
                neighbours[np.uint64(entry_count)], weights[np.uint64(entry_count)] = neighbour_group, 0
                entry = entry_indices[np.uint32(neighbour_group + 1)]
                is_new = entry < row_start
                entry += is_new * (entry_count - entry)
                entry_count += is_new
                entry_indices[np.uint32(neighbour_group + 1)] = entry
                weights[np.uint64(entry)] += old_weights[old_entry]
                degree += old_weights[old_entry] * (entry != discarded_entry)
            node = next_members[node]
        entry_indices[group + 1], row_starts[group + 1], degrees[group] = -1, entry_count, degree


@kernel
def _flood_fill_components(row_starts: Array, neighbours: Ints, stack: Ints, components: Ints) -> None:
    """Label `components`, which must be initialised to -1, by depth-first search."""
    component_count = 0
    for seed in range(len(components)):
        if components[seed] >= 0:
            continue
        components[seed] = component_count
        stack[0] = seed
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            for entry in range(row_starts[node], row_starts[node + 1]):
                if components[neighbours[entry]] < 0:
                    components[neighbours[entry]], stack[stack_size] = component_count, neighbours[entry]
                    stack_size += 1
        component_count += 1
