"""Maximum flow and minimum cut, with two search trees reused between paths (Boykov and Kolmogorov, 2004)."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel

_FREE, _SOURCE, _SINK = 0, 1, -1
_TERMINAL, _ORPHAN = -1, -2
_NONE = -1
_WORK_PER_CALL = 1_000_000
_QUEUE_HEAD, _QUEUE_TAIL, _TIMESTAMP, _FLOW = range(4)


class _SearchState(NamedTuple):
    """The source and sink search trees, and the queues of the Boykov-Kolmogorov algorithm."""

    trees: Array
    """Each node's tree: `_SOURCE`, `_SINK` or `_FREE`."""
    parents: Ints
    """The arc from each node towards its tree's terminal, or `_TERMINAL` or `_ORPHAN`."""
    timestamps: Ints
    depths: Ints
    """Each node's distance from its terminal, as of its entry in `timestamps`."""
    next_active: Ints
    """The queue of active nodes, as a linked list whose last node points to itself."""
    orphans: Ints
    """The stack of nodes whose arc to their parent is saturated."""
    counters: Array
    """Mutable scalars, indexed by `_QUEUE_HEAD`, `_QUEUE_TAIL`, `_TIMESTAMP` and `_FLOW`."""


class FlowNetwork:
    """The topology of a graph with `edges` (E, 2), reusable for cuts with different capacities."""

    def __init__(self, node_count: int, edges: Ints) -> None:
        self._arc_starts = np.zeros(node_count + 1, np.int32)
        self._heads, self._reverse_arcs = np.empty((2, 2 * len(edges)), np.int32)
        self._forward_arcs = np.empty(len(edges), np.int32)
        _build_arcs(edges, self._arc_starts, self._heads, self._reverse_arcs, self._forward_arcs)

    def find_minimum_cut(
        self, terminal_capacities: Ints, forward: Ints, backward: Ints, context: RunContext
    ) -> tuple[int, Bools]:
        """Return the maximum flow, and a mask (N,) of the smallest source side of a minimum cut.

        `terminal_capacities` (N,) is each node's capacity from the source if positive, or to the sink if negative.
        `forward` and `backward` (E,) are the capacities of each edge in its two directions.
        """
        node_count = len(terminal_capacities)
        capacities = np.empty(len(self._heads), np.int32)
        terminal_capacities = terminal_capacities.copy()
        parents, timestamps, depths, next_active, orphans = np.zeros((5, node_count), np.int32)
        counters = np.array([_NONE, _NONE, 0, 0])
        state = _SearchState(np.zeros(node_count, np.int8), parents, timestamps, depths, next_active, orphans, counters)
        arcs = self._arc_starts, self._heads, self._reverse_arcs, capacities
        _initialise_search(*arcs, terminal_capacities, self._forward_arcs, forward, backward, state)
        while state.counters[_QUEUE_HEAD] != _NONE:
            context.check_cancelled()
            _push_flow(*arcs, terminal_capacities, state)
        return int(state.counters[_FLOW]), state.trees == _SOURCE


@kernel
def _build_arcs(edges: Ints, arc_starts: Ints, heads: Ints, reverse_arcs: Ints, forward_arcs: Ints) -> None:
    """Store both arcs of every edge in compressed sparse row order. `heads` receives each arc's target node."""
    for edge in range(len(edges)):
        for endpoint in range(2):
            arc_starts[edges[edge, endpoint]] += 1
    for node in range(len(arc_starts) - 1):
        arc_starts[node + 1] += arc_starts[node]
    for edge in range(len(edges) - 1, -1, -1):
        first, second = edges[edge, 0], edges[edge, 1]
        arc_starts[first] -= 1
        arc_starts[second] -= 1
        forward_arc, backward_arc = arc_starts[first], arc_starts[second]
        heads[forward_arc] = second
        heads[backward_arc] = first
        reverse_arcs[forward_arc] = backward_arc
        reverse_arcs[backward_arc] = forward_arc
        forward_arcs[edge] = forward_arc


@inline
def _activate_node(state: _SearchState, node: int) -> None:
    """Append `node` to the queue of active nodes, unless it is already queued."""
    if state.next_active[node] == _NONE:
        if state.counters[_QUEUE_HEAD] == _NONE:
            state.counters[_QUEUE_HEAD] = node
        else:
            state.next_active[state.counters[_QUEUE_TAIL]] = node
        state.next_active[node] = state.counters[_QUEUE_TAIL] = node


@kernel
def _initialise_search(
    arc_starts: Ints,
    heads: Ints,
    reverse_arcs: Ints,
    capacities: Ints,
    terminal_capacities: Ints,
    forward_arcs: Ints,
    forward: Ints,
    backward: Ints,
    state: _SearchState,
) -> None:
    """Set the arc capacities, and put each node with a terminal capacity in that terminal's tree.

    Only nodes adjacent to the other tree or to a free node are activated, since no others can grow their tree.
    """
    for edge in range(len(forward_arcs)):
        capacities[forward_arcs[edge]], capacities[reverse_arcs[forward_arcs[edge]]] = forward[edge], backward[edge]
    for node in range(len(terminal_capacities)):
        state.trees[node] = (terminal_capacities[node] > 0) - (terminal_capacities[node] < 0)
        state.parents[node] = _TERMINAL
        state.depths[node] = 1
        state.next_active[node] = _NONE
    for node in range(len(terminal_capacities)):
        for arc in range(arc_starts[node], arc_starts[node + 1] if state.trees[node] else 0):
            if state.trees[heads[arc]] != state.trees[node]:
                _activate_node(state, node)
                break


@kernel
def _push_flow(
    arc_starts: Ints, heads: Ints, reverse_arcs: Ints, capacities: Ints, terminal_capacities: Ints, state: _SearchState
) -> None:
    """Run the growth, augmentation and adoption stages for a bounded amount of work."""
    trees, work = state.trees, 0
    while state.counters[_QUEUE_HEAD] != _NONE and work < _WORK_PER_CALL:
        node = state.counters[_QUEUE_HEAD]
        connecting_arc = _NONE
        tree = trees[node]
        for arc in range(arc_starts[node], arc_starts[node + 1] if tree else 0):
            flow_arc = arc if tree == _SOURCE else reverse_arcs[arc]
            neighbour = heads[arc]
            if capacities[flow_arc] == 0:
                continue
            if trees[neighbour] == -tree:
                connecting_arc = flow_arc
                break
            shortens_path = (
                state.timestamps[neighbour] <= state.timestamps[node] and state.depths[neighbour] > state.depths[node]
            )
            if trees[neighbour] == _FREE or shortens_path:
                state.parents[neighbour] = reverse_arcs[arc]
                state.timestamps[neighbour], state.depths[neighbour] = state.timestamps[node], state.depths[node] + 1
                if trees[neighbour] == _FREE:
                    trees[neighbour] = tree
                    _activate_node(state, neighbour)
        work += 2
        if connecting_arc == _NONE:
            next_node = state.next_active[node]
            state.counters[_QUEUE_HEAD] = _NONE if next_node == node else next_node
            state.next_active[node] = _NONE
        else:
            state.counters[_TIMESTAMP] += 1
            orphan_count, path_length = _augment_path(
                heads, reverse_arcs, capacities, terminal_capacities, connecting_arc, state
            )
            work += path_length + _adopt_orphans(arc_starts, heads, reverse_arcs, capacities, orphan_count, state)


@inline
def _augment_path(
    heads: Ints,
    reverse_arcs: Ints,
    capacities: Ints,
    terminal_capacities: Ints,
    connecting_arc: int,
    state: _SearchState,
) -> tuple[int, int]:
    """Saturate the path through `connecting_arc`, and return the number of orphans created and the path length."""
    parents = state.parents
    bottleneck = capacities[connecting_arc]
    path_length = 0
    orphan_count = 0
    for tree in (_SOURCE, _SINK):
        node = heads[reverse_arcs[connecting_arc] if tree == _SOURCE else connecting_arc]
        while parents[node] != _TERMINAL:
            bottleneck = min(bottleneck, capacities[reverse_arcs[parents[node]] if tree == _SOURCE else parents[node]])
            node = heads[parents[node]]
            path_length += 1
        bottleneck = min(bottleneck, abs(terminal_capacities[node]))
    capacities[connecting_arc] -= bottleneck
    capacities[reverse_arcs[connecting_arc]] += bottleneck
    state.counters[_FLOW] += bottleneck
    for tree in (_SOURCE, _SINK):
        node = heads[reverse_arcs[connecting_arc] if tree == _SOURCE else connecting_arc]
        while node != _NONE:
            if parents[node] == _TERMINAL:
                terminal_capacities[node] -= tree * bottleneck
                residual = terminal_capacities[node]
                next_node = _NONE
            else:
                arc = reverse_arcs[parents[node]] if tree == _SOURCE else parents[node]
                capacities[arc] -= bottleneck
                capacities[reverse_arcs[arc]] += bottleneck
                residual, next_node = capacities[arc], heads[parents[node]]
            if residual == 0:
                parents[node], state.orphans[orphan_count] = _ORPHAN, node
                orphan_count += 1
            node = next_node
    return orphan_count, path_length


@inline
def _find_terminal_distance(heads: Ints, start: int, state: _SearchState) -> int:
    """Return the distance from node `start` to its terminal, or `_NONE` if the path contains an orphan.

    The distances along the path are cached with the current timestamp.
    """
    timestamp = state.counters[_TIMESTAMP]
    node = start
    depth = 0
    while state.timestamps[node] != timestamp:
        if state.parents[node] == _ORPHAN:
            return _NONE
        if state.parents[node] == _TERMINAL:
            state.timestamps[node] = timestamp
            state.depths[node] = 1
        else:
            node = heads[state.parents[node]]
            depth += 1
    depth += state.depths[node]
    node, remaining_depth = start, depth
    while state.timestamps[node] != timestamp:
        state.timestamps[node], state.depths[node] = timestamp, remaining_depth
        node = heads[state.parents[node]]
        remaining_depth = remaining_depth - 1
    return depth


@inline
def _adopt_orphans(
    arc_starts: Ints, heads: Ints, reverse_arcs: Ints, capacities: Ints, orphan_count: int, state: _SearchState
) -> int:
    """Find each orphan a new parent, or free it and orphan its children. Return the amount of work done."""
    trees = state.trees
    parents = state.parents
    work = 0
    while orphan_count:
        orphan_count -= 1
        node = state.orphans[orphan_count]
        tree = trees[node]
        best_arc = _NONE
        min_depth = 2**31
        work += 4
        for arc in range(arc_starts[node], arc_starts[node + 1]):
            if trees[heads[arc]] == tree and capacities[reverse_arcs[arc] if tree == _SOURCE else arc]:
                depth = _find_terminal_distance(heads, heads[arc], state)
                if depth != _NONE and depth < min_depth:
                    best_arc, min_depth = arc, depth
        if best_arc != _NONE:
            parents[node] = best_arc
            state.timestamps[node] = state.counters[_TIMESTAMP]
            state.depths[node] = min_depth + 1
            continue
        trees[node] = _FREE
        for arc in range(arc_starts[node], arc_starts[node + 1]):
            neighbour = heads[arc]
            if trees[neighbour] == tree:
                if capacities[reverse_arcs[arc] if tree == _SOURCE else arc]:
                    _activate_node(state, neighbour)
                if parents[neighbour] >= 0 and heads[parents[neighbour]] == node:
                    parents[neighbour], state.orphans[orphan_count] = _ORPHAN, neighbour
                    orphan_count += 1
    return work
