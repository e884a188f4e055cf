"""Each method's own steps applied to (N, 2) points, where N is at least 1, with their intermediate results.

Labels count from 1 in the order of the points, so that two algorithms colour the same cluster alike.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats, Ints
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.partition import Partition
from segstudio.engine.clustering.kernel_density import RangeDensity
from segstudio.engine.clustering.kmeans import fit_kmeans
from segstudio.engine.clustering.nearest_centroid import assign_nearest_centres
from segstudio.engine.explain.dendrogram import Dendrogram, lay_out_dendrogram
from segstudio.engine.graph.agglomeration import merge_regions
from segstudio.engine.graph.region_graph import RegionGraph, compute_squared_distances
from segstudio.engine.methods.felzenszwalb import merge_graph_nodes
from segstudio.engine.methods.meanshift import cluster_modes
from segstudio.engine.methods.ncut import split_graph_recursively
from segstudio.engine.methods.spectral import compute_spectral_embedding
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.affinity import compute_feature_affinities
from segstudio.engine.spectral.csr_graph import CsrGraph

# The distance of the sites that close the outer Voronoi cells, far outside any view.
_OUTER_SITE_DISTANCE = 3000


class KMeansIteration(NamedTuple):
    """The state of k-means after one iteration."""

    centres: Floats
    """(K, 2), in the order of the labels."""
    labels: Ints
    inertia: float
    cell_borders: Doubles
    """(B, 2, 2): the ends of each border between the Voronoi cells of `centres`."""


class ModeSearch(NamedTuple):
    """The trajectories of mean shift."""

    trajectories: list[Doubles]
    """For each point, its (steps + 1, 2) positions."""
    modes: Doubles
    """(K, 2): for each cluster, the median end of its trajectories."""
    bandwidth: float


class PointClustering(NamedTuple):
    """The label of each point, and the intermediate results that its algorithm has."""

    labels: Ints
    iterations: tuple[KMeansIteration, ...] = ()
    mode_search: ModeSearch | None = None
    dendrogram: Dendrogram | None = None
    edges: Ints | None = None
    """(E, 2): the neighbour graph."""
    embedding: Floats | None = None
    """(K, N): the rows that spectral clustering gives to k-means."""
    first_cut: tuple[float, float] | None = None
    """The weight and the Ncut value of the first cut."""

    @property
    def cluster_count(self) -> int:
        return int(self.labels.max(initial=0))


def cluster_by_kmeans(points: Doubles, context: RunContext, *, clusters: int, seed: int) -> PointClustering:
    """Run k-means, and keep each iteration that moves a centre."""
    features, history = _convert_to_features(points), list[Floats]()
    labels, final_centres = fit_kmeans(features, None, clusters, seed, context, history=history)
    order = labels[np.sort(np.unique(labels, return_index=True)[1])] - 1
    iterations = []
    for _, (centres, *_) in groupby(history, np.ndarray.tobytes):
        if len(centres) == len(final_centres):  # They differ only if the last step dropped an empty cluster.
            centres = centres[order]
            labels, squared_distances = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
            assign_nearest_centres(features, 0, centres, labels, squared_distances)
            iterations.append(
                KMeansIteration(centres, labels, float(squared_distances.sum()), _find_cell_borders(centres))
            )
    return PointClustering(iterations[-1].labels, iterations=tuple(iterations))


def cluster_by_mean_shift(
    points: Doubles, context: RunContext, *, range_radius: float, kernel: str, min_size: int
) -> PointClustering:
    """Move every point to its mode, and group the modes as the method does when `spatial_radius` is 0."""
    density = RangeDensity(_convert_to_features(points / range_radius), np.ones(len(points), np.float32), kernel)
    trajectories = []
    for index, point in enumerate(points):
        context.check_cancelled()
        trajectories.append(np.vstack([point, density.trace_trajectory(index) * range_radius]))
    ends = np.array([trajectory[-1] for trajectory in trajectories])
    labels = _renumber_labels(cluster_modes(ends / range_radius, np.ones(len(points)), min_size, context)[0])
    modes = np.array([np.median(ends[labels == label], 0) for label in np.unique(labels)])
    return PointClustering(labels, mode_search=ModeSearch(trajectories, modes, range_radius))


def cluster_by_agglomeration(points: Doubles, context: RunContext, *, regions: int, linkage: str) -> PointClustering:
    """Merge the points with `pairs="all"`, and cut the tree into `regions` clusters."""
    point_count = len(points)
    if point_count == 1:
        return PointClustering(np.ones(1, np.int32))
    edges = np.column_stack(np.triu_indices(point_count, 1)).astype(np.int32)
    tree = merge_regions(RegionGraph(edges, np.ones(point_count), points), linkage, False, context)
    leaves = Partition(np.arange(1, point_count + 1, dtype=np.int32)[None], point_count, tree)
    return PointClustering(
        _renumber_labels(tree.find_representatives(_limit_cluster_count(points, regions))),
        dendrogram=lay_out_dendrogram(leaves, point_count, context),
    )


def cluster_by_felzenszwalb(
    points: Doubles, context: RunContext, *, scale: float, min_size: int, neighbours: int
) -> PointClustering:
    """Apply the merge rule to the neighbour graph, whose weights are distances."""
    edges = _find_neighbour_edges(points, neighbours)
    roots = merge_graph_nodes(
        len(points), edges, compute_squared_distances(points, edges) ** 0.5, scale, min_size, context
    )
    return PointClustering(_renumber_labels(roots), edges=edges)


def cluster_by_spectrum(
    points: Doubles, context: RunContext, *, clusters: int, laplacian: str, feature_sigma: float, neighbours: int
) -> PointClustering:
    """Run k-means on the spectral embedding of the neighbour graph."""
    edges, graph = _build_affinity_graph(points, feature_sigma, neighbours)
    clusters = _limit_cluster_count(points, clusters)
    embedding = compute_spectral_embedding(graph, laplacian, clusters, context)
    labels, _ = fit_kmeans(embedding, None, clusters, 0, context)
    return PointClustering(_renumber_labels(labels), edges=edges, embedding=embedding)


def cluster_by_cuts(
    points: Doubles, context: RunContext, *, regions: int, criterion: str, feature_sigma: float, neighbours: int
) -> PointClustering:
    """Bisect the neighbour graph recursively, by the normalized cut or the minimum cut."""
    edges, graph = _build_affinity_graph(points, feature_sigma, neighbours)
    leaves, tree = split_graph_recursively(graph, criterion, _limit_cluster_count(points, regions), context)
    first_cut = None
    if tree.leaf_count > 1 and tree.ncuts is not None:
        sides = (tree.find_representatives(2)[leaves] > 0).astype(np.int32)
        first_cut = float(graph.contract_nodes(sides, 2).degrees[0]), float(tree.ncuts[-1])
    return PointClustering(_renumber_labels(leaves), edges=edges, first_cut=first_cut)


def _convert_to_features(points: Doubles) -> Floats:
    """Return `points` in the (2, N) float32 layout for which the kernels are compiled."""
    return np.array(points.T, np.float32, order="C")


def _limit_cluster_count(points: Doubles, cluster_count: int) -> int:
    """Return `cluster_count`, or the number of distinct `points` if that is lower."""
    return min(cluster_count, len(np.unique(points, axis=0)))


def _renumber_labels(labels: Array) -> Ints:
    """Return `labels` numbered from 1 in the order of their first occurrence."""
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return (first_indices.argsort().argsort() + 1).astype(np.int32)[inverse]


def _find_neighbour_edges(points: Doubles, neighbour_count: int) -> Ints:
    """Return each pair (E, 2) of `points` of which one is among the `neighbour_count` nearest to the other."""
    with IMPORT_LOCK:
        from scipy.spatial import KDTree

    nearest = KDTree(points).query(points, range(1, min(neighbour_count + 1, len(points)) + 1))[1]
    pairs = np.column_stack([np.arange(len(points)).repeat(nearest.shape[1]), nearest.ravel()])
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0).astype(np.int32, order="C")


def _build_affinity_graph(points: Doubles, feature_sigma: float, neighbour_count: int) -> tuple[Ints, CsrGraph]:
    edges = _find_neighbour_edges(points, neighbour_count)
    weights = compute_feature_affinities(points, edges, feature_sigma, "superpixels")
    return edges, CsrGraph.from_edges(len(points), edges, weights)


def _find_cell_borders(centres: Floats) -> Doubles:
    """Return the ends (B, 2, 2) of the borders between the Voronoi cells of `centres` (K, 2)."""
    with IMPORT_LOCK:
        from scipy.spatial import Voronoi

    diagram = Voronoi(np.vstack([centres, _OUTER_SITE_DISTANCE * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])]))
    is_inner = (diagram.ridge_points < len(centres)).all(1)
    return np.asarray(diagram.vertices[np.array(diagram.ridge_vertices)[is_inner]])
