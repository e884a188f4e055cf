import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

import segstudio
from segstudio.engine.methods.ncut import split_graph_recursively
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.affinity import build_affinity_graph
from segstudio.engine.spectral.csr_graph import CsrGraph
from segstudio.engine.spectral.cuts import find_global_minimum_cut, find_normalized_cut
from segstudio.engine.spectral.eigensolver import compute_degree_masses, compute_smallest_eigenpairs
from tests.sample_images import load_sample_pixels


def build_image_graph(pixels, **overrides):
    params = METHODS["spectral"].resolve_params(overrides)
    return build_affinity_graph(segstudio.open_image(pixels), params, RunContext())[1]


def build_dense_weights(graph):
    return np.diag(graph.degrees) - graph.build_dense_laplacian()


def compute_ncut(weights, side):
    cut_weight = weights[side][:, ~side].sum()
    return cut_weight / weights[side].sum() + cut_weight / weights[~side].sum()


def build_random_graph(node_count, seed):
    """Return a cycle with random chords, whose weights span four orders of magnitude."""
    rng = np.random.default_rng(seed)
    pairs = np.vstack(
        [
            np.c_[np.arange(node_count), np.roll(np.arange(node_count), 1)],
            rng.integers(node_count, size=(node_count, 2)),
        ]
    )
    edges = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0).astype(np.int32)
    return CsrGraph.from_edges(node_count, edges, 10 ** rng.uniform(-4, 0, len(edges)))


@pytest.mark.parametrize("radius", [1, 1.5, 3])
def test_affinity_matches_gaussian_formula(radius):
    pixels = load_sample_pixels()[30:42, 100:115]
    features = segstudio.features(pixels).reshape(-1, 3)
    positions = np.indices((12, 15)).reshape(2, -1).T
    distances = cdist(positions, positions)
    expected = np.maximum(np.exp(-cdist(features, features, "sqeuclidean") / (2 * 9**2)), 1e-3) * np.exp(
        -(distances**2) / (2 * 2**2)
    )
    graph = build_image_graph(pixels, base="pixels", radius=radius, feature_sigma=9, spatial_sigma=2)
    assert np.allclose(build_dense_weights(graph), expected * ((distances > 0) & (distances <= radius)), rtol=1e-5)


def test_affinity_radius_connects_non_adjacent_superpixels():
    short_range, long_range = (
        build_dense_weights(build_image_graph(load_sample_pixels(), superpixels=200, radius=radius)) > 0
        for radius in (1, 3)
    )
    assert (long_range >= short_range).all()
    assert long_range.sum() > 3 * short_range.sum()


GRAPH_FACTORIES = {
    "few superpixels": lambda: build_image_graph(load_sample_pixels(), superpixels=200),
    "many superpixels": lambda: build_image_graph(load_sample_pixels(), superpixels=1200),
    "pixels": lambda: build_image_graph(load_sample_pixels(step=14), base="pixels"),
    "pixels within 3": lambda: build_image_graph(
        load_sample_pixels("Coffee", 14), base="pixels", radius=3, feature_sigma=10
    ),
    "uniform": lambda: build_image_graph(np.zeros((30, 41)), base="pixels"),
    "one row": lambda: build_image_graph(load_sample_pixels("Coffee", 1)[:1], base="pixels"),
    "non-planar": lambda: build_random_graph(900, 0),
}


@pytest.mark.parametrize("build_graph", GRAPH_FACTORIES.values(), ids=GRAPH_FACTORIES)
@pytest.mark.parametrize("is_normalised", [True, False])
@pytest.mark.parametrize("eigenpair_count", [2, 9])
def test_eigensolver_matches_dense_solver(build_graph, is_normalised, eigenpair_count):
    graph = build_graph()
    masses = compute_degree_masses(graph) if is_normalised else np.ones(graph.node_count)
    eigenvalues, eigenvectors = compute_smallest_eigenpairs(graph, masses, eigenpair_count, RunContext())
    expected_values, expected_vectors = eigh(
        graph.build_dense_laplacian(), np.diag(masses), subset_by_index=(0, 2 * eigenpair_count)
    )
    assert eigenvalues == pytest.approx(
        expected_values[:eigenpair_count], rel=0.005, abs=1e-4 * expected_values[eigenpair_count]
    )
    assert np.allclose((eigenvectors * masses) @ eigenvectors.T, np.eye(eigenpair_count), atol=1e-3)
    # Each eigenvector lies in the span of the exact eigenvectors whose eigenvalues are close to its own.
    is_close = np.isclose(eigenvalues[:, None], expected_values, rtol=0.2, atol=1e-3 * expected_values[eigenpair_count])
    assert (((eigenvectors * masses) @ expected_vectors) ** 2 * is_close).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("edges", [np.empty((0, 2)), np.arange(3000).reshape(-1, 2), np.c_[np.zeros(2999), 1:3000]])
def test_eigensolver_handles_disconnected_and_star_graphs(edges):
    graph = CsrGraph.from_edges(3000, edges.astype(np.int32), np.ones(len(edges)))
    eigenvalues, eigenvectors = compute_smallest_eigenpairs(graph, compute_degree_masses(graph), 5, RunContext())
    assert eigenvalues == pytest.approx([0, 1, 1, 1, 1] if len(edges) == 2999 else [0] * 5, abs=1e-3)
    assert np.isfinite(eigenvectors).all()


@given(st.integers(2, 40), st.integers(0, 999))
def test_normalized_cut_selects_best_fiedler_threshold(node_count, seed):
    graph = build_random_graph(node_count, seed)
    weights = build_dense_weights(graph)
    fiedler = eigh(graph.build_dense_laplacian(), np.diag(graph.degrees))[1][:, 1]
    cut = find_normalized_cut(graph, RunContext())
    assert cut.ncut == pytest.approx(compute_ncut(weights, cut.side))
    assert cut.ncut == pytest.approx(
        min(compute_ncut(weights, fiedler > threshold) for threshold in np.sort(fiedler)[:-1])
    )


@pytest.mark.parametrize("seed", range(20))
def test_normalized_cut_penalizes_small_and_disconnected_sides(seed):
    areas = np.random.default_rng(seed).uniform(0.5, 1.5, 30)
    graph = build_random_graph(30, seed)._replace(self_affinities=areas)
    weights = build_dense_weights(graph) + np.diag(areas)
    fiedler = eigh(graph.build_dense_laplacian(), np.diag(graph.volumes))[1][:, 1]
    min_side_area = seed + 0.1

    def compute_penalized_ncut(side):
        is_balanced = all(
            areas[nodes].sum() >= min_side_area and networkx.is_connected(networkx.Graph(weights[nodes][:, nodes]))
            for nodes in (side, ~side)
        )
        return compute_ncut(weights, side) * (1 if is_balanced else 300)

    cut = find_normalized_cut(graph, RunContext(), min_side_area)
    assert cut.ncut == pytest.approx(compute_ncut(weights, cut.side))
    assert cut.ncut * cut.penalty == pytest.approx(
        min(compute_penalized_ncut(fiedler > threshold) for threshold in np.sort(fiedler)[:-1])
    )


@given(st.integers(2, 40), st.integers(0, 999))
def test_minimum_cut_matches_stoer_wagner(node_count, seed):
    graph = build_random_graph(node_count, seed)
    cut = find_global_minimum_cut(graph, RunContext())
    assert cut.weight == pytest.approx(build_dense_weights(graph)[cut.side][:, ~cut.side].sum())
    assert cut.weight == pytest.approx(networkx.stoer_wagner(networkx.from_numpy_array(build_dense_weights(graph)))[0])


@pytest.mark.parametrize("criterion", ["ncut", "mincut"])
def test_recursive_split_records_ncut_of_each_split(criterion):
    graph = build_image_graph(load_sample_pixels(), superpixels=150)
    leaves, tree = split_graph_recursively(graph, criterion, 12, RunContext())
    for region_count in range(2, 13):
        region_ids, (survivor, absorbed) = tree.find_representatives(region_count)[leaves], tree.pairs[1 - region_count]
        is_in_parent = np.isin(region_ids, [survivor, absorbed])
        assert tree.ncuts[1 - region_count] == pytest.approx(
            compute_ncut(
                build_dense_weights(graph)[is_in_parent][:, is_in_parent], region_ids[is_in_parent] == survivor
            )
        )
