"""Views of a whole affinity graph: its matrix, its spectral embedding, and its edges in the image."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Floats, Ints
from segstudio.engine.explain.spectral import compute_node_centroids, get_affinity_graph, get_eigenproblem
from segstudio.engine.explain.working_result import Point, WorkingResult
from segstudio.engine.methods.spectral import compute_spectral_embedding
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.csr_graph import CsrGraph

_MAX_MATRIX_SIZE = 128
_MAX_EMBEDDING_POINTS = 6000
_MAX_WHOLE_GRAPH_EDGES, _WINDOW_EDGE_COUNT = 6000, 500
_WINDOW_ASPECT_RATIO = 1.5


class AffinityMatrix(NamedTuple):
    """The weight matrix W of N nodes, in M × M cells that each hold the largest weight in a block of W."""

    image_ordered: Doubles
    """(M, M), with the nodes in the graph's order."""
    region_ordered: Doubles
    """(M, M), with the nodes stably sorted by `node_labels`."""
    node_labels: Ints
    """(N,): the result's label of each node."""


class SpectralEmbedding(NamedTuple):
    """The graph's nodes as points with a coordinate for each of K eigenvectors, and a sample of N for plots."""

    working_result: WorkingResult
    nodes: Ints
    """(H, W): the graph node, from 1, of each working pixel."""
    coordinates: Floats
    """(K, nodes)."""
    points: Floats
    """(K, N): the coordinates of the sampled nodes."""
    positions: Array
    """(N, 2): the (x, y) of a pixel of each sampled node in the full-size image."""
    labels: Ints
    """(N,): the result's label of each sampled node."""

    @property
    def names(self) -> list[str]:
        return [f"eigenvector {index + 1}" for index in range(len(self.points))]

    @property
    def default_axes(self) -> tuple[int, int]:
        """The indices of the second and third eigenvectors if there are three, since the first is constant."""
        return (1, 2) if len(self.points) > 2 else (len(self.points) - 1, 0)

    def compute_axis_range(self, index: int) -> tuple[float, float]:
        """Return the (low, high) range of eigenvector `index`. It includes 0, so a constant one is not magnified."""
        return float(self.points[index].min(initial=0)), float(self.points[index].max(initial=0))

    def get_values_at(self, point: Point) -> Floats | None:
        """Return the (K,) coordinates of the node at the full-size pixel `point`, or None if it is invalid."""
        node = self.nodes[self.working_result.map_to_working(point)[::-1]]
        return self.coordinates[:, node - 1] if node else None


class GraphWindow(NamedTuple):
    """The E edges of the affinity graph that have both ends in a rectangle of the full-size image."""

    box: tuple[float, float, float, float]
    """The rectangle's left, top, right and bottom."""
    endpoints: Doubles
    """(E, 2, 2): the (x, y) centroids of each edge's two nodes."""
    weights: Doubles
    labels: Ints
    """(E, 2): the result's labels of each edge's two nodes."""

    @property
    def is_cut(self) -> Bools:
        """(E,): whether each edge joins two different regions."""
        return self.labels[:, 0] != self.labels[:, 1]


def compute_affinity_matrix(working_result: WorkingResult, context: RunContext) -> AffinityMatrix:
    """Return the weight matrix of the affinity graph of `working_result`, in two orders."""
    base, graph = get_affinity_graph(working_result, context)
    node_labels = working_result.compute_label_lookup(base)[1:]
    size, rows = min(graph.node_count, _MAX_MATRIX_SIZE), _compute_entry_rows(graph)

    def reduce_matrix(ranks: Array) -> Doubles:
        cells, matrix = ranks * size // graph.node_count, np.zeros(size * size)
        np.maximum.at(matrix, cells[rows] * size + cells[graph.neighbours], graph.weights)
        return matrix.reshape(size, size)

    region_ranks = np.argsort(np.argsort(node_labels, kind="stable"))
    return AffinityMatrix(reduce_matrix(np.arange(graph.node_count)), reduce_matrix(region_ranks), node_labels)


def compute_embedding(working_result: WorkingResult, context: RunContext) -> SpectralEmbedding:
    """Return the points that spectral clustering passes to k-means. For normalized cuts, embed the whole graph."""
    base, graph = get_affinity_graph(working_result, context)
    coordinates = context.get_or_compute(
        ("embedding", *working_result.cache_key),
        lambda: compute_spectral_embedding(graph, *get_eigenproblem(working_result), context),
        lambda cached: cached.nbytes,
    )
    sample = np.random.default_rng(0).permutation(graph.node_count)[:_MAX_EMBEDDING_POINTS]
    # A node's median pixel in raster order is inside it, which its centroid need not be.
    areas = np.bincount(base.base.ravel())
    pixels = np.argsort(base.base, axis=None, kind="stable")[(np.cumsum(areas) - (areas + 1) // 2)[sample + 1]]
    positions = working_result.map_to_image(*np.divmod(pixels, base.base.shape[1])[::-1])
    labels = working_result.compute_label_lookup(base)[sample + 1]
    return SpectralEmbedding(working_result, base.base, coordinates, coordinates[:, sample], positions, labels)


def compute_graph_window(working_result: WorkingResult, point: Point | None, context: RunContext) -> GraphWindow:
    """Return the edges around the full-size pixel `point`.

    If `point` is None, return all edges, or those around the image's centre if there are too many to draw.
    """
    base, graph = get_affinity_graph(working_result, context)
    image_size = np.array(working_result.result.image.shape[::-1], float)
    edge_count, window_size = len(graph.weights) // 2, image_size
    if edge_count > (_WINDOW_EDGE_COUNT if point else _MAX_WHOLE_GRAPH_EDGES):
        area = image_size.prod() * max(_WINDOW_EDGE_COUNT / edge_count, 24 / graph.node_count)
        window_size = np.minimum(np.sqrt([area * _WINDOW_ASPECT_RATIO, area / _WINDOW_ASPECT_RATIO]), image_size)
    centre = np.add(point, 0.5) if point else image_size / 2
    corner = np.clip(centre - window_size / 2, 0, image_size - window_size)
    centroids = compute_node_centroids(working_result, base)[1:]
    nodes = np.flatnonzero(((corner <= centroids) & (centroids <= corner + window_size)).all(axis=1))
    subgraph = graph.extract_subgraph(nodes)
    edges = nodes[np.column_stack([_compute_entry_rows(subgraph), subgraph.neighbours])]
    is_forward = edges[:, 0] < edges[:, 1]
    edges = edges[is_forward]
    (left, top), (right, bottom) = corner.tolist(), (corner + window_size).tolist()
    labels = working_result.compute_label_lookup(base)[edges + 1]
    return GraphWindow((left, top, right, bottom), centroids[edges], subgraph.weights[is_forward], labels)


def _compute_entry_rows(graph: CsrGraph) -> Array:
    """Return the row of each stored entry of `graph`."""
    return np.repeat(np.arange(graph.node_count), np.diff(graph.row_starts))
