"""An aggregation-based algebraic multigrid preconditioner for (L + shift M) x = b.

L is a graph Laplacian and M is a diagonal mass matrix. Vectors are processed eight at a time, as the columns of a
float32 panel (N, 8).
"""

from functools import cached_property

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Floats, Ints, sum_by_group
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.runtime.simd import LANE_COUNT, load_vector, store_vector, zeros_like
from segstudio.engine.spectral.csr_graph import CsrGraph

# Piecewise-constant prolongation underestimates the coarse-level correction, so it is scaled up (Braess, 1995).
_OVER_CORRECTION = 1.6
_STRENGTH_THRESHOLD = 0.25
_MAX_COARSENING_RATIO = 0.55


class MultigridLevel:
    """One level of the multigrid hierarchy, which builds the coarser levels recursively.

    `coarser_level` is None at the coarsest level. At the others, `aggregates` maps each node to its coarse node.
    """

    def __init__(self, graph: CsrGraph, masses: Doubles, shift: float, vector_count: int, context: RunContext) -> None:
        """Coarsen `graph` until it has at most 160 nodes, or eight for each of `vector_count` eigenvectors."""
        context.check_cancelled()
        self.graph, self.masses, self._shift = graph, masses, shift
        self._csr_arrays = graph.row_starts, graph.neighbours, graph.weights.astype(np.float32)
        self._shifts = (shift * masses).astype(np.float32)
        self._inverse_diagonal = (1 / (graph.degrees + shift * masses)).astype(np.float32)
        self.coarser_level: MultigridLevel | None = None
        if graph.node_count > max(160, 8 * vector_count):
            self.aggregates, coarse_graph = _coarsen_graph(graph, masses, vector_count)
            self.coarser_level = MultigridLevel(
                coarse_graph, sum_by_group(self.aggregates, masses), shift, vector_count, context
            )

    def apply_laplacian(self, panel: Floats, out: Floats) -> None:
        """Write L @ `panel` into `out`."""
        _apply_laplacian(*self._csr_arrays, panel, out)

    def run_w_cycle(self, rhs: Floats, solution: Floats) -> None:
        """Improve the panel `solution` in place by one W-cycle for the right-hand side `rhs`."""
        if self.coarser_level is None:
            solution[:] = self._dense_inverse @ rhs
            return
        _run_gauss_seidel_sweep(*self._csr_arrays, self._inverse_diagonal, False, rhs, solution)
        residual, correction = np.zeros((2, self.coarser_level.graph.node_count, LANE_COUNT), np.float32)
        _restrict_residual(*self._csr_arrays, self._shifts, self.aggregates, rhs, solution, residual)
        for _ in range(2 if self.coarser_level.coarser_level else 1):
            self.coarser_level.run_w_cycle(residual, correction)
        _prolong_correction(self.aggregates, correction, solution)
        _run_gauss_seidel_sweep(*self._csr_arrays, self._inverse_diagonal, True, rhs, solution)

    @cached_property
    def _dense_inverse(self) -> Array:
        return np.linalg.inv(self.graph.build_dense_laplacian() + np.diag(self._shift * self.masses))


def _coarsen_graph(graph: CsrGraph, masses: Doubles, vector_count: int) -> tuple[Ints, CsrGraph]:
    """Return each node's aggregate and the coarse graph, by double pairwise aggregation.

    Relaxation cannot reduce the error between two strongly connected clusters, so nodes are paired only along edges
    that are strong relative to those inside them (Napov and Notay, 2012). If too many nodes remain, a third pass pairs
    them regardless of strength.
    """
    fine_node_count = graph.node_count
    aggregates = np.arange(graph.node_count, dtype=np.int32)
    max_weights = np.zeros(graph.node_count)
    for threshold in (_STRENGTH_THRESHOLD, _STRENGTH_THRESHOLD, 0.0):
        if threshold or graph.node_count > _MAX_COARSENING_RATIO * fine_node_count:
            # Nodes of lowest degree / mass approximate eigenvectors. They stay singletons to keep those in the
            # coarse graph.
            is_singleton = np.zeros(graph.node_count, bool)
            is_singleton[np.argpartition(graph.degrees / masses, vector_count)[:vector_count]] = True
            pair_indices = np.full(graph.node_count, -1, np.int32)
            coarse_max_weights = np.zeros(graph.node_count)
            aggregate_count = _aggregate_pairs(
                *graph[:3], threshold, max_weights, is_singleton, pair_indices, coarse_max_weights
            )
            aggregates = pair_indices[aggregates]
            graph = graph.contract_nodes(pair_indices, aggregate_count)
            masses = sum_by_group(pair_indices, masses)
            max_weights = coarse_max_weights[:aggregate_count]
    return aggregates, graph


@kernel
def _aggregate_pairs(
    row_starts: Array,
    neighbours: Ints,
    weights: Doubles,
    threshold: float,
    max_weights: Doubles,
    is_singleton: Bools,
    aggregates: Ints,
    coarse_max_weights: Doubles,
) -> int:
    """Pair each node with its strongest unassigned neighbour, or else add it to its strongest neighbour's aggregate.

    An edge qualifies if its weight is at least `threshold` times the largest at or inside the node. `max_weights` holds
    that largest weight from the previous pass. Fill `aggregates`, and return their number.
    """
    aggregate_count, unpaired_aggregate = 0, -1
    for node in range(len(aggregates)):
        strongest = -1
        unassigned = -1
        strongest_weight = 0.0
        unassigned_weight = 0.0
        max_weight = max_weights[node]
        for entry in range(np.uint64(row_starts[node]), np.uint64(row_starts[node + 1])):
            neighbour = np.uint32(neighbours[entry])
            max_weight = max(max_weight, weights[entry])
            # Arithmetic replaces the branches, which would often be mispredicted.
            weight = weights[entry] * (not is_singleton[neighbour])
            strongest += (weight > strongest_weight) * (neighbour - strongest)
            strongest_weight = max(strongest_weight, weight)
            weight *= aggregates[neighbour] < 0
            unassigned += (weight > unassigned_weight) * (neighbour - unassigned)
            unassigned_weight = max(unassigned_weight, weight)
        if aggregates[node] < 0 and not is_singleton[node]:
            if unassigned >= 0 and unassigned_weight >= threshold * max_weight:
                aggregates[node] = aggregates[unassigned] = aggregate_count
                aggregate_count += 1
            elif strongest >= 0 and strongest_weight >= threshold * max_weight:
                aggregates[node] = aggregates[strongest]
            elif threshold == 0:
                # Isolated nodes are paired with each other, so that every graph shrinks.
                aggregates[node] = unpaired_aggregate
                unpaired_aggregate = aggregate_count if unpaired_aggregate < 0 else -1
        if aggregates[node] < 0:
            aggregates[node] = aggregate_count
            aggregate_count += 1
        coarse_max_weights[aggregates[node]] = max(coarse_max_weights[aggregates[node]], max_weight)
    return aggregate_count


@kernel
def _apply_laplacian(row_starts: Array, neighbours: Ints, weights: Floats, panel: Floats, out: Floats) -> None:
    """Write L @ `panel` into `out`.

    It sums weighted differences, since D x - W x suffers catastrophic cancellation for smooth vectors.
    """
    for node in range(len(panel)):
        node_values = load_vector(panel, node)
        total = zeros_like(node_values)
        for entry in range(np.uint64(row_starts[node]), np.uint64(row_starts[node + 1])):
            total += weights[entry] * (node_values - load_vector(panel, neighbours[entry]))
        store_vector(out, node, total)


@kernel
def _run_gauss_seidel_sweep(
    row_starts: Array,
    neighbours: Ints,
    weights: Floats,
    inverse_diagonal: Floats,
    is_backward: bool,
    rhs: Floats,
    solution: Floats,
) -> None:
    """One sweep of Gauss and Seidel."""
    for step in range(len(solution)):
        node = np.uint64(len(solution) - 1 - step if is_backward else step)
        total = load_vector(rhs, node)
        for entry in range(np.uint64(row_starts[node]), np.uint64(row_starts[node + np.uint64(1)])):
            total += weights[entry] * load_vector(solution, neighbours[entry])
        store_vector(solution, node, inverse_diagonal[node] * total)


@kernel
def _restrict_residual(
    row_starts: Array,
    neighbours: Ints,
    weights: Floats,
    shifts: Floats,
    aggregates: Ints,
    rhs: Floats,
    solution: Floats,
    out: Floats,
) -> None:
    """Add each node's residual, `rhs` - (L + diag(`shifts`)) `solution`, to its aggregate's row of `out`."""
    for node in range(len(solution)):
        node_values = load_vector(solution, node)
        total = load_vector(rhs, node) - shifts[node] * node_values
        for entry in range(np.uint64(row_starts[node]), np.uint64(row_starts[node + 1])):
            total -= weights[entry] * (node_values - load_vector(solution, neighbours[entry]))
        store_vector(out, aggregates[node], load_vector(out, aggregates[node]) + total)


@kernel
def _prolong_correction(aggregates: Ints, correction: Floats, solution: Floats) -> None:
    """Add each aggregate's scaled `correction` to the `solution` of its nodes."""
    for node in range(len(solution)):
        store_vector(
            solution, node, load_vector(solution, node) + _OVER_CORRECTION * load_vector(correction, aggregates[node])
        )
