"""Spectral clustering."""

from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats
from segstudio.core.image import Image
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.clustering.kmeans import fit_kmeans
from segstudio.engine.pipeline.method import Method
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.affinity import AffinityParams, build_affinity_graph
from segstudio.engine.spectral.csr_graph import CsrGraph
from segstudio.engine.spectral.eigensolver import compute_degree_masses, compute_smallest_eigenpairs

LAPLACIANS = {
    "random_walk": "L v = λ D v (Shi and Malik). Balances the clusters by their total affinity.",
    "symmetric": "The same eigenvalues, with each row scaled to length 1 (Ng, Jordan and Weiss).",
    "unnormalized": "L = D - W itself. Balances the clusters by their number of members.",
}


@dataclass(frozen=True)
class SpectralParams(AffinityParams):
    """The parameters of spectral clustering."""

    clusters: int = param(
        8,
        Number(1, 200, is_integer=True, log=True),
        "Clusters",
        "The number of clusters and eigenvectors.",
        granularity=True,
    )
    laplacian: str = param("symmetric", Choice(LAPLACIANS), "Laplacian", "Which eigenproblem is solved.")


def run_spectral(image: Image, params: SpectralParams, context: RunContext) -> Partition:
    """Run k-means on the rows of the graph Laplacian's smallest eigenvectors (von Luxburg, 2007)."""
    base, graph = build_affinity_graph(image, params, context.create_subcontext(0, 0.3))
    points = compute_spectral_embedding(graph, params.laplacian, params.clusters, context.create_subcontext(0.3, 0.9))
    clusters, centres = fit_kmeans(points, None, params.clusters, params.seed, context.create_subcontext(0.9, 1))
    return Partition(np.append(np.int32(0), clusters).take(base.base), len(centres), connected=False)


def compute_laplacian_eigenpairs(
    graph: CsrGraph, laplacian: str, eigenvector_count: int, context: RunContext
) -> tuple[Doubles, Array]:
    """Return the `eigenvector_count` smallest eigenvalues of the `laplacian` of `graph`, and their eigenvectors."""
    masses = np.ones(graph.node_count) if laplacian == "unnormalized" else compute_degree_masses(graph)
    return compute_smallest_eigenpairs(graph, masses, eigenvector_count, context)


def compute_spectral_embedding(graph: CsrGraph, laplacian: str, eigenvector_count: int, context: RunContext) -> Floats:
    """Return the (`eigenvector_count`, N) spectral embedding of the nodes of `graph`, scaled to an RMS norm of 1."""
    vectors = compute_laplacian_eigenpairs(graph, laplacian, eigenvector_count, context)[1]
    # The symmetric Laplacian's eigenvectors are these times the root of the degree, which normalising cancels.
    squared_norms = np.einsum("kn,kn->n", vectors, vectors)
    norms = np.sqrt(squared_norms if laplacian == "symmetric" else squared_norms.mean())
    return np.ascontiguousarray(vectors / np.where(norms > 0, norms, 1), np.float32)


METHOD = Method(
    name="spectral",
    title="Spectral",
    summary="Builds a graph of similarities between patches, and clusters them by the graph's eigenvectors.",
    params_type=SpectralParams,
    run=run_spectral,
    presets={"over": {"clusters": 40}, "under": {"clusters": 4}},
    estimate_resources=lambda params: params.estimate_resources(eigenvector_count=params.clusters),
    is_random=True,
    explain_pages=("eigenvectors", "embedding", "graph", "affinity_matrix", "affinities"),
)
