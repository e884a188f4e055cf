"""The affinity graph of spectral clustering and normalized cuts: its spectrum, edges and splits."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.merge_tree import MergeTree
from segstudio.core.partition import Partition
from segstudio.engine.explain.working_result import Point, WorkingResult
from segstudio.engine.graph.region_graph import compute_region_means
from segstudio.engine.methods.ncut import split_graph_recursively
from segstudio.engine.methods.spectral import SpectralParams, compute_laplacian_eigenpairs
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.affinity import build_affinity_graph
from segstudio.engine.spectral.csr_graph import CsrGraph
from segstudio.engine.spectral.cuts import compute_fiedler_vector

_NCUT_EIGENVECTOR_COUNT = 8


class Spectrum(NamedTuple):
    """The smallest eigenpairs of the graph Laplacian."""

    nodes: Ints
    """(H, W): the graph node, from 1, of each working pixel, or 0 if the pixel is invalid."""
    eigenvalues: Doubles
    eigenvectors: Array
    """(eigenvalues, nodes): one eigenvector per row."""


class Affinities(NamedTuple):
    """The weighted edges of one graph node. Nodes are numbered from 1, as in `Spectrum.nodes`."""

    nodes: Ints
    node: int
    neighbours: Ints
    """The adjacent nodes, by descending edge weight."""
    weights: Doubles
    centroids: Doubles
    """The (x, y) centroid in the full-size image of `node`, then of each of `neighbours`."""
    spacing: float
    """The square root of the mean node area, in full-size pixels."""


class Split(NamedTuple):
    """One bipartition (A, B) of a subgraph V in recursive normalized cuts."""

    nodes: Ints
    ncuts: Doubles
    """The Ncut value of every split of the run, in the order made."""
    split_index: int
    """The index in `ncuts` of the split that the remaining fields describe."""
    sides: Array
    """For each node, indexed from 0: 1 on the larger side, -1 on the smaller side, and 0 outside V."""
    fiedler: Doubles
    """The Fiedler vector of V, with 0 for nodes outside V."""
    cut_weight: float
    """cut(A, B): the total weight of the edges between the two sides."""
    associations: tuple[float, float]
    """assoc(A, V) and assoc(B, V): the total weight of the edges from each side to V."""


def compute_spectrum(working_result: WorkingResult, context: RunContext) -> Spectrum:
    """Return the Laplacian spectrum of the affinity graph of `working_result`.

    For normalized cuts this is the spectrum of the whole graph, whose second eigenvector defines the first split.
    """
    superpixels, graph = get_affinity_graph(working_result, context)
    return Spectrum(superpixels.base, *compute_laplacian_eigenpairs(graph, *get_eigenproblem(working_result), context))


def get_eigenproblem(working_result: WorkingResult) -> tuple[str, int]:
    """Return the name of the Laplacian of `working_result`, and the number of eigenvectors to compute."""
    params = working_result.params
    if isinstance(params, SpectralParams):
        return params.laplacian, params.clusters
    return "random_walk", _NCUT_EIGENVECTOR_COUNT


def compute_node_centroids(working_result: WorkingResult, nodes: Partition) -> Doubles:
    """Return the (x, y) centroid in the full-size image of each base region of `nodes`, indexed from 1."""
    scale = np.divide(working_result.result.image.shape, nodes.base.shape)
    centroids = compute_region_means(nodes.base, nodes.base_count, np.indices(nodes.base.shape, np.float32))[1]
    return ((centroids + 0.5) * scale)[:, ::-1]


def compute_node_affinities(working_result: WorkingResult, point: Point, context: RunContext) -> Affinities:
    """Return the edges of the graph node that contains the full-size pixel `point`."""
    superpixels, graph = get_affinity_graph(working_result, context)
    x, y = working_result.find_valid_pixel(point)
    node = int(superpixels.base[y, x])
    row = slice(graph.row_starts[node - 1], graph.row_starts[node])
    order = np.argsort(-graph.weights[row], kind="stable")
    neighbours = graph.neighbours[row][order] + 1
    positions = compute_node_centroids(working_result, superpixels)[np.append(node, neighbours)]
    spacing = (working_result.result.image.area / superpixels.base_count) ** 0.5
    return Affinities(superpixels.base, node, neighbours, graph.weights[row][order], positions, spacing)


def explain_split(working_result: WorkingResult, split_index: int, context: RunContext) -> Split:
    """Return the split with `split_index`, or the last if there are fewer. Raise SegStudioError if there is none."""
    superpixels, graph = get_affinity_graph(working_result, context)

    def compute_splits() -> tuple[Ints, MergeTree]:
        return split_graph_recursively(
            graph, working_result.params.criterion, working_result.params.max_regions, context
        )

    leaves, tree = context.get_or_compute(
        ("splits", *working_result.cache_key), compute_splits, lambda cached: cached[0].nbytes
    )
    if tree.leaf_count < 2 or tree.ncuts is None:
        raise SegStudioError("This run made no split.")
    split_index = min(split_index, tree.leaf_count - 2)
    region_ids = tree.find_representatives(split_index + 2)[leaves]
    (larger, smaller) = tree.pairs[-1 - split_index]
    sides = (region_ids == larger).astype(np.int8) - (region_ids == smaller)
    subgraph = graph.extract_subgraph(np.flatnonzero(sides))
    fiedler = np.zeros(graph.node_count)
    fiedler[sides != 0] = compute_fiedler_vector(subgraph, context)
    side_indices = (sides[sides != 0] < 0).astype(np.int32)
    first, second = np.bincount(side_indices, subgraph.volumes)
    cut_weight = subgraph.contract_nodes(side_indices, 2).degrees[0]
    return Split(superpixels.base, tree.ncuts[::-1], split_index, sides, fiedler, cut_weight, (first, second))


def get_affinity_graph(working_result: WorkingResult, context: RunContext) -> tuple[Partition, CsrGraph]:
    """Return the base regions and the affinity graph of `working_result`, cached in `context`."""
    return context.get_or_compute(
        ("graph", *working_result.cache_key),
        lambda: build_affinity_graph(working_result.image, working_result.params, context),
        lambda cached: cached[0].base.nbytes + 2 * cached[1].weights.nbytes,
    )
