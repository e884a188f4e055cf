"""The smallest eigenpairs of L v = λ M v, for a graph Laplacian L and a diagonal mass matrix M.

A small graph uses a dense solver. A large graph is solved at its coarsest multigrid level, and the solution is refined
level by level with preconditioned steepest descent. Each iteration is a Rayleigh-Ritz projection onto a subspace that
contains the current vectors, so the eigenvalues never increase. The iteration count is bounded, so the solver always
terminates with a result.
"""

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.runtime.blas_threads import one_blas_thread, one_scipy_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.runtime.simd import LANE_COUNT, load_vector, store_vector
from segstudio.engine.spectral.block_products import add_linear_combination, compute_inner_products
from segstudio.engine.spectral.csr_graph import CsrGraph
from segstudio.engine.spectral.multigrid import MultigridLevel

_MAX_DENSE_NODES = 450
_GUARD_VECTOR_COUNT = 4
_MAX_ITERATIONS = 30
# Refinement stops when no requested eigenvalue decreases by this fraction in an iteration. The remaining error is about
# a fifth of that decrease. Iterations on a small graph are cheap, so its tolerance is tighter.
_TOLERANCE, _SMALL_GRAPH_TOLERANCE, _MAX_SMALL_GRAPH_NODES = 0.12, 1e-4, 10_000
# Divided by the node count, this is below the relevant eigenvalues, yet makes the preconditioner invertible.
_SHIFT = 3e-3
_RANK_TOLERANCE = 1e-4
_ROWS_PER_CHUNK = 8192


def compute_degree_masses(graph: CsrGraph) -> Doubles:
    """Return the diagonal of M for the normalised problem: the volumes of the nodes of `graph`.

    A node of volume 0 gets the mean volume, and therefore an eigenvalue of 0.
    """
    volumes = graph.volumes
    return np.where(volumes > 0, volumes, volumes.mean() or 1)


@one_blas_thread
@one_scipy_blas_thread
def compute_smallest_eigenpairs(
    graph: CsrGraph, masses: Doubles, eigenpair_count: int, context: RunContext
) -> tuple[Doubles, Array]:
    """Return up to `eigenpair_count` eigenvalues in ascending order, and their eigenvectors as rows (K, N).

    `masses` (N,) is the diagonal of M. The eigenvectors are M-orthonormal.
    """
    block_size = -(-(eigenpair_count + _GUARD_VECTOR_COUNT) // LANE_COUNT) * LANE_COUNT
    if graph.node_count <= max(_MAX_DENSE_NODES, 8 * block_size):
        return _solve_dense(graph, masses, eigenpair_count)
    # Normalise the mean degree and mass to 1, so that float32 neither overflows nor underflows.
    mean_degree = graph.degrees.mean() or 1
    mean_mass = masses.mean()
    graph = graph._replace(weights=graph.weights / mean_degree, degrees=graph.degrees / mean_degree)
    levels = [MultigridLevel(graph, masses / mean_mass, _SHIFT / graph.node_count, block_size, context)]
    while levels[-1].coarser_level:
        levels.append(levels[-1].coarser_level)
    eigenvectors = np.zeros((block_size, levels[-1].graph.node_count), np.float32)
    eigenvalues, coarsest_vectors = _solve_dense(levels[-1].graph, levels[-1].masses, block_size)
    eigenvectors[: len(coarsest_vectors)] = coarsest_vectors
    eigenvalues = np.pad(eigenvalues, (0, block_size - len(eigenvalues)), "edge")
    panels = eigenvectors.reshape(-1, LANE_COUNT, eigenvectors.shape[1]).transpose(0, 2, 1)
    for level in levels[-2:0:-1]:
        iteration_count = 2 if level.graph.node_count <= _MAX_SMALL_GRAPH_NODES else 1
        eigenvalues, panels = _refine_eigenpairs(
            level, eigenvalues, panels, eigenpair_count, iteration_count, context.create_subcontext(0, 0)
        )
    eigenvalues, panels = _refine_eigenpairs(levels[0], eigenvalues, panels, eigenpair_count, _MAX_ITERATIONS, context)
    eigenvectors = panels[: -(-eigenpair_count // LANE_COUNT)].transpose(0, 2, 1).reshape(-1, graph.node_count)
    return eigenvalues[:eigenpair_count] * mean_degree / mean_mass, eigenvectors[:eigenpair_count] / np.float32(
        mean_mass**0.5
    )


def _solve_dense(graph: CsrGraph, masses: Doubles, eigenpair_count: int) -> tuple[Doubles, Doubles]:
    """Return the smallest eigenvalues, and their eigenvectors as rows, using LAPACK on the dense Laplacian."""
    with IMPORT_LOCK:
        from scipy.linalg.lapack import dsyevx

    scale = masses**-0.5
    matrix = graph.build_dense_laplacian()
    matrix *= scale[:, None]
    matrix *= scale
    eigenpair_count = min(eigenpair_count, graph.node_count)
    # Bisection and inverse iteration are robust to the clustered eigenvalues of a nearly disconnected graph.
    # `lwork` limits LAPACK's block size, whose default is slower on a small matrix.
    eigenvalues, eigenvectors, _, _, info = dsyevx(
        matrix.T,
        range="I",
        iu=eigenpair_count,
        lower=True,
        overwrite_a=True,
        lwork=graph.node_count * max(16, graph.node_count // 16),
    )
    if info:
        raise np.linalg.LinAlgError(f"dsyevx failed with info={info} on a graph of {graph.node_count} nodes.")
    return eigenvalues[:eigenpair_count].clip(0), eigenvectors.T * scale


def _refine_eigenpairs(
    level: MultigridLevel,
    eigenvalues: Doubles,
    coarse_panels: Floats,
    eigenpair_count: int,
    max_iterations: int,
    context: RunContext,
) -> tuple[Doubles, Floats]:
    """Prolong `coarse_panels` (panels, n, 8) to `level`, refine them, and return the eigenvalues and panels.

    Prolongation preserves Rayleigh quotients, so the coarser level's `eigenvalues` are the initial estimates.
    """
    panel_count = len(coarse_panels)
    node_count = level.graph.node_count
    masses = level.masses.astype(np.float32)
    # `basis` holds the eigenvector panels, then the search direction panels. `laplacian_basis` is L @ basis.
    basis, laplacian_basis = np.empty((2, 2 * panel_count, node_count, LANE_COUNT), np.float32)
    chunks = [range(node_count)[start:][:_ROWS_PER_CHUNK] for start in range(0, node_count, _ROWS_PER_CHUNK)]
    tolerance = _SMALL_GRAPH_TOLERANCE if node_count <= _MAX_SMALL_GRAPH_NODES else _TOLERANCE
    silent_context = context.create_subcontext(0, 0)

    def prolong_panel(panel: int) -> None:
        coarse_panels[panel].take(level.aggregates, axis=0, out=basis[panel], mode="clip")  # The default buffers.

    def compute_search_direction(panel: int) -> None:
        residual, direction = laplacian_basis[panel_count + panel], basis[panel_count + panel :][:1]
        level.apply_laplacian(basis[panel], laplacian_basis[panel])
        _compute_residual(
            basis[panel],
            masses,
            eigenvalues[panel * LANE_COUNT :][:LANE_COUNT].astype(np.float32),
            laplacian_basis[panel],
            residual,
        )
        direction[:] = 0
        level.run_w_cycle(residual, direction[0])
        # The W-cycle amplifies the components along the current eigenvectors, so project those out.
        projections = np.sum(
            [compute_inner_products(basis[:panel_count], direction, masses, rows) for rows in chunks], axis=0
        )
        add_linear_combination(basis[:panel_count], -projections, range(node_count), direction)
        level.apply_laplacian(direction[0], laplacian_basis[panel_count + panel])

    silent_context.map(prolong_panel, range(panel_count))
    for iteration in range(max_iterations):
        context.report_progress(1 - 0.7**iteration)
        silent_context.map(compute_search_direction, range(panel_count))
        previous_eigenvalues = eigenvalues
        eigenvalues = _apply_rayleigh_ritz(basis, laplacian_basis, masses, panel_count, chunks, silent_context)
        if np.all(
            (previous_eigenvalues - eigenvalues)[:eigenpair_count]
            <= tolerance * (eigenvalues[:eigenpair_count] + 0.01 * eigenvalues[eigenpair_count])
        ):
            break
    return eigenvalues, basis[:panel_count]


def _apply_rayleigh_ritz(
    basis: Floats, laplacian_basis: Floats, masses: Floats, panel_count: int, chunks: list[range], context: RunContext
) -> Doubles:
    """Overwrite the first `panel_count` panels of `basis` with its lowest Ritz vectors, and return the Ritz values."""

    def compute_chunk_products(rows: range) -> Doubles:
        operands = (laplacian_basis, None), (basis, masses)
        return np.array(
            [compute_inner_products(basis, operand, weights, rows, True) for operand, weights in operands], np.float64
        )

    stiffness, gram = np.sum(context.map(compute_chunk_products, chunks), axis=0)
    norms = np.sqrt(np.diag(gram))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    gram_eigenvalues, gram_eigenvectors = np.linalg.eigh(gram * scale * scale[:, None])
    is_independent = gram_eigenvalues > _RANK_TOLERANCE
    whitening = scale[:, None] * gram_eigenvectors[:, is_independent] / np.sqrt(gram_eigenvalues[is_independent])
    ritz_values, rotation = np.linalg.eigh(whitening.T @ stiffness @ whitening)
    block_size = panel_count * LANE_COUNT
    missing_count = max(block_size - len(ritz_values), 0)
    coefficients = np.pad(whitening @ rotation[:, :block_size], ((0, 0), (0, missing_count))).astype(np.float32)

    def rotate_chunk(rows: range) -> None:
        add_linear_combination(
            basis, coefficients, rows, ritz_vectors := np.zeros((panel_count, len(rows), LANE_COUNT), np.float32)
        )
        basis[:panel_count, rows.start : rows.stop] = ritz_vectors

    context.map(rotate_chunk, chunks)
    return np.pad(ritz_values[:block_size].clip(0), (0, missing_count), "edge")


@kernel
def _compute_residual(panel: Floats, masses: Floats, eigenvalues: Floats, laplacian_panel: Floats, out: Floats) -> None:
    """Write λ M v - L v into `out`, for each column v of `panel`."""
    for node in range(len(panel)):
        store_vector(
            out,
            node,
            load_vector(eigenvalues, 0) * masses[node] * load_vector(panel, node) - load_vector(laplacian_panel, node),
        )
