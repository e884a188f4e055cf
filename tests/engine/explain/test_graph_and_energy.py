"""The affinity graph, kernel density and MRF explanations, compared with direct calculations from the features."""

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist

import segstudio
from segstudio.engine.clustering.kmeans import fit_kmeans
from segstudio.engine.explain.affinity_graph import compute_affinity_matrix, compute_embedding, compute_graph_window
from segstudio.engine.explain.density import compute_marginal_density, compute_trajectories
from segstudio.engine.explain.feature_space import compute_feature_space
from segstudio.engine.explain.mrf import compute_energy_history
from tests.engine.explain.test_explain import CONTEXT, create_working_result
from tests.sample_images import load_sample_pixels

PIXEL_GRAPH = {"base": "pixels", "sigma": 0, "feature_sigma": 40, "spatial_sigma": 4, "radius": 1}


def compute_pixel_weights(pixels):
    """Return the dense weight matrix of `pixels` for the parameters in PIXEL_GRAPH."""
    features = segstudio.features(pixels, "lab").reshape(-1, 3)
    positions = np.indices(pixels.shape[:2]).reshape(2, -1).T
    feature_affinities = np.maximum(np.exp(-cdist(features, features, "sqeuclidean") / (2 * 40**2)), 1e-3)
    return feature_affinities * np.exp(-1 / (2 * 4**2)) * (cdist(positions, positions) == 1)


@pytest.mark.parametrize(("step", "block_size"), [(32, 1), (16, 2)])
def test_affinity_matrix_is_weight_matrix_sorted_by_region(step, block_size):
    pixels = load_sample_pixels()[::step, ::step]
    working_result = create_working_result(pixels, "spectral", clusters=3, **PIXEL_GRAPH)
    matrix, weights = compute_affinity_matrix(working_result, CONTEXT), compute_pixel_weights(pixels)
    order = np.argsort(working_result.result.labels.ravel(), kind="stable")
    size = len(weights) // block_size
    for actual, expected in ((matrix.image_ordered, weights), (matrix.region_ordered, weights[np.ix_(order, order)])):
        assert np.allclose(actual, expected.reshape(size, block_size, size, block_size).max(axis=(1, 3)), atol=1e-4)


def test_embedding_is_row_normalised_eigenvectors_of_symmetric_laplacian():
    pixels = load_sample_pixels()[::32, ::32]
    working_result = create_working_result(pixels, "spectral", clusters=3, laplacian="symmetric", **PIXEL_GRAPH)
    embedding, weights = compute_embedding(working_result, CONTEXT), compute_pixel_weights(pixels)
    vectors = linalg.eigh(-weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0))))[1][:, :3]
    xs, ys = embedding.positions.T
    expected = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True))[ys * 8 + xs].T
    signs = np.sign((expected * embedding.points).sum(axis=1, keepdims=True))
    assert np.allclose(embedding.points, signs * expected, atol=0.01)
    assert np.array_equal(embedding.labels, working_result.result.labels[ys, xs])


def test_graph_window_holds_every_edge_around_point():
    pixels = load_sample_pixels()[::8, ::8]
    working_result = create_working_result(pixels, "ncut", regions=4, max_regions=4, **PIXEL_GRAPH)
    window, weights = compute_graph_window(working_result, (30, 12), CONTEXT), compute_pixel_weights(pixels)
    left, top, right, bottom = window.box
    assert 0 < left < 30 < right == pytest.approx(32)
    assert (top + bottom) / 2 == pytest.approx(12.5)
    ys, xs = np.indices((32, 32)).reshape(2, -1) + 0.5
    is_inside = (left <= xs) & (top <= ys) & (ys <= bottom)
    first, second = (window.endpoints.astype(int) @ (1, 32)).T
    expected_edges = np.argwhere(np.triu(weights) * np.outer(is_inside, is_inside))
    assert sorted(np.column_stack([first, second]).tolist()) == expected_edges.tolist()
    assert np.allclose(window.weights, weights[first, second], atol=1e-4)
    labels = working_result.result.labels.ravel()
    assert np.array_equal(window.is_cut, labels[first] != labels[second])
    assert window.is_cut.any()


def test_trajectories_step_to_window_means():
    pixels = load_sample_pixels()[::8, ::8]
    working_result = create_working_result(pixels, "meanshift", spatial_radius=4.5, range_radius=14)
    space, features = compute_trajectories(working_result, CONTEXT)
    colours = segstudio.features(pixels, "luv").reshape(-1, 3)
    positions = np.indices((32, 32)).reshape(2, -1).T
    starts = space.sample_indices[: features.shape[1]]
    is_inside = (cdist(colours[starts], colours) <= 14) & (cdist(positions[starts], positions) <= 4.5)
    assert np.allclose(features[0], colours[starts], atol=1e-3)
    assert np.allclose(features[1], is_inside @ colours / is_inside.sum(axis=1, keepdims=True), atol=0.01)


@pytest.mark.parametrize(
    ("kernel", "profile"),
    [
        ("flat", lambda u: np.maximum(1 - u, 0)),
        ("epanechnikov", lambda u: np.maximum(1 - u, 0) ** 2),
        ("gaussian", lambda u: np.exp(-u / 2)),
    ],
)
def test_marginal_density_is_kernel_sum_integrated_over_third_feature(kernel, profile):
    pixels = load_sample_pixels()[::64, ::64]
    working_result = create_working_result(pixels, "meanshift", spatial_radius=0, range_radius=25, kernel=kernel)
    space = compute_feature_space(working_result, CONTEXT)
    density = compute_marginal_density(space, [0, 2])
    xs, ys = (np.linspace(*limits, 321)[1::8] for limits in density.ranges)
    grid = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1).reshape(-1, 2)
    distances = cdist(grid, segstudio.features(pixels, "luv").reshape(-1, 3)[:, [0, 2]], "sqeuclidean") / 25**2
    expected = profile(distances[..., None] + np.linspace(-4, 4, 161) ** 2).sum(axis=(1, 2)).reshape(40, 40)
    expected /= expected.sum() * (xs[1] - xs[0]) * (ys[1] - ys[0])
    assert np.abs(density.values[::4, ::4] - expected).max() < 0.03 * expected.max()
    line_density = compute_marginal_density(space, [0]).values[::4]
    assert np.abs(line_density - expected.sum(axis=1) * (ys[1] - ys[0])).max() < 0.03 * line_density.max()


def test_energy_history_matches_potts_energy_of_each_labelling():
    pixels = load_sample_pixels()[::8, ::8]
    working_result = create_working_result(pixels, "mrf", clusters=4, smoothness=6, sigma=0)
    history, features = compute_energy_history(working_result, CONTEXT), segstudio.features(pixels, "lab")
    centres = fit_kmeans(features.reshape(-1, 3).T.copy(), None, 4, 0, CONTEXT)[1]
    residuals = np.array([features - centres[clusters - 1] for clusters in history.cluster_maps])
    expected_data_terms = (residuals**2).sum(axis=(1, 2, 3)) / (2 * np.mean(residuals[0] ** 2))
    contrasts = np.concatenate([(np.diff(features, axis=axis) ** 2).sum(axis=2).ravel() for axis in (0, 1)])
    is_cut = [
        np.concatenate([np.diff(clusters, axis=axis).ravel() != 0 for axis in (0, 1)])
        for clusters in history.cluster_maps
    ]
    assert history.data_terms == pytest.approx(expected_data_terms, rel=1e-3)
    assert history.smoothness_terms == pytest.approx(
        is_cut @ (6 * np.exp(-contrasts / (2 * contrasts.mean()))), rel=2e-3
    )
    assert history.changed_counts.tolist() == np.count_nonzero(np.diff(history.cluster_maps, axis=0), (1, 2)).tolist()
    changes = np.diff(history.data_terms + history.smoothness_terms)
    assert changes.max() < 1e-9 < -changes.min()
    assert np.array_equal(history.labels[history.cluster_maps[-1]], working_result.result.labels)
