"""The playground's algorithms, against scikit-learn, scipy and brute force."""

import itertools
import sys

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans, MeanShift, SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import segstudio
from segstudio.core.errors import ParameterError, SegStudioError
from segstudio.engine.playground.algorithms import ALGORITHMS, run_algorithm
from segstudio.engine.playground.point_sets import MAX_POINT_COUNT, PointSet, create_point_set
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import Kernel
from tests.sample_images import create_noise_image

RANDOM_POINTS = np.random.default_rng(0).uniform(0, 40, (60, 2))


def cluster_points(name, points, **overrides):
    points = np.array(points, np.float64).reshape(-1, 2)
    return run_algorithm(name, PointSet(points, np.zeros(len(points), np.int32)), overrides, RunContext()).clustering


def compute_neighbour_distances(points, neighbour_count):
    distances = kneighbors_graph(points, neighbour_count, mode="distance").toarray()
    return np.maximum(distances, distances.T)


def compute_affinities(points, neighbour_count, sigma):
    distances = compute_neighbour_distances(points, neighbour_count)
    return np.maximum(np.exp(-(distances**2) / (2 * sigma**2)), 1e-4) * (distances > 0)


def test_kmeans_iterations_match_sklearn_lloyd_steps():
    points = create_point_set("unequal_blobs").points
    iterations = cluster_points("kmeans", points).iterations
    assert len(iterations) > 2
    for before, after in itertools.pairwise(iterations):
        expected = KMeans(3, init=before.centres, n_init=1, max_iter=1).fit(points)
        assert after.centres == pytest.approx(expected.cluster_centers_, abs=1e-3)
        assert after.inertia == pytest.approx(expected.inertia_, rel=1e-4)
        assert np.array_equal(after.labels - 1, expected.labels_)


def test_kmeans_cell_borders_are_equidistant_from_two_nearest_centres():
    iteration = cluster_points("kmeans", RANDOM_POINTS, clusters=5).iterations[-1]
    distances = np.sort(cdist(iteration.cell_borders.mean(1), iteration.centres))
    assert len(distances) >= 7
    assert distances[:, 0] == pytest.approx(distances[:, 1])


def test_mean_shift_matches_sklearn():
    points = create_point_set("blobs").points[::3]
    clustering, expected = cluster_points("meanshift", points, range_radius=16), MeanShift(bandwidth=16).fit(points)
    assert adjusted_rand_score(clustering.labels, expected.labels_) == 1
    assert cdist(clustering.mode_search.modes, expected.cluster_centers_).min(1).max() < 1


@pytest.mark.parametrize(
    ("kernel", "compute_weights"),
    [
        ("flat", lambda squares: squares <= 1),
        ("epanechnikov", lambda squares: np.maximum(1 - squares, 0)),
        ("gaussian", lambda squares: np.exp(-squares / 2) * (squares <= 9)),
    ],
)
def test_mean_shift_first_step_is_kernel_weighted_mean(kernel, compute_weights):
    search = cluster_points("meanshift", RANDOM_POINTS, range_radius=8, kernel=kernel).mode_search
    weights = compute_weights(cdist(RANDOM_POINTS, RANDOM_POINTS, "sqeuclidean") / 64)
    first_steps = np.array([trajectory[1] for trajectory in search.trajectories])
    assert first_steps == pytest.approx(weights @ RANDOM_POINTS / weights.sum(1)[:, None], abs=0.02)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single", "centroid"])
def test_agglomerative_matches_scipy(linkage):
    clustering = cluster_points("agglomerative", RANDOM_POINTS, regions=4, linkage=linkage)
    merges = hierarchy.linkage(RANDOM_POINTS, linkage)
    assert clustering.dendrogram.tree.costs == pytest.approx(
        merges[:, 2] ** 2 / 2 if linkage == "ward" else merges[:, 2]
    )
    assert adjusted_rand_score(clustering.labels, hierarchy.fcluster(merges, 4, "maxclust")) == 1


@pytest.mark.parametrize(("scale", "min_size"), [(4, 0), (10, 0), (4, 6)])
def test_felzenszwalb_matches_rule_of_paper(scale, min_size):
    distances = np.triu(compute_neighbour_distances(RANDOM_POINTS, 5))
    edges = sorted(zip(distances[distances > 0], *np.nonzero(distances), strict=True))
    sets, internal_differences = hierarchy.DisjointSet(range(60)), np.zeros(60)
    for weight, *ends in edges:
        thresholds = [internal_differences[sets[end]] + scale / sets.subset_size(end) for end in ends]
        if weight <= min(thresholds) and sets.merge(*ends):
            internal_differences[sets[ends[0]]] = weight
    for _, *ends in edges:
        if min(map(sets.subset_size, ends)) < min_size:
            sets.merge(*ends)
    labels = cluster_points("felzenszwalb", RANDOM_POINTS, scale=scale, min_size=min_size, neighbours=5).labels
    assert 1 < sets.n_subsets < 50
    assert adjusted_rand_score(labels, [sets[index] for index in range(60)]) == 1


def test_spectral_random_walk_matches_sklearn():
    points = create_point_set("outliers").points
    expected = SpectralClustering(2, affinity="precomputed", random_state=0).fit(compute_affinities(points, 10, 6))
    labels = cluster_points("spectral", points, clusters=2, laplacian="random_walk").labels
    assert adjusted_rand_score(labels, expected.labels_) == 1


def test_minimum_cut_matches_brute_force():
    points = RANDOM_POINTS[:10]
    affinities = compute_affinities(points, 5, 12)
    sides = np.array(list(itertools.product((0, 1), repeat=10)))[1:-1]
    weights = np.einsum("si,ij,sj->s", sides, affinities, 1 - sides)
    volumes = sides[weights.argmin()] @ affinities.sum(1), (1 - sides[weights.argmin()]) @ affinities.sum(1)
    clustering = cluster_points("ncut", points, regions=3, criterion="mincut", feature_sigma=12, neighbours=5)
    assert clustering.first_cut == pytest.approx((weights.min(), sum(weights.min() / volume for volume in volumes)))


@pytest.mark.parametrize(
    ("data_set", "successful", "failing"),
    [
        ("unequal_blobs", ("spectral", {}), ("kmeans", {})),
        ("rings", ("spectral", {"clusters": 2}), ("kmeans", {"clusters": 2})),
        ("moons", ("spectral", {"clusters": 2}), ("kmeans", {"clusters": 2})),
        ("chains", ("agglomerative", {"linkage": "single"}), ("agglomerative", {"linkage": "complete"})),
        (
            "outliers",
            ("agglomerative", {"regions": 2, "linkage": "ward"}),
            ("agglomerative", {"regions": 2, "linkage": "single"}),
        ),
        ("outliers", ("ncut", {"regions": 2}), ("ncut", {"regions": 2, "criterion": "mincut"})),
        ("outliers", ("spectral", {"clusters": 2}), ("spectral", {"clusters": 2, "laplacian": "unnormalized"})),
    ],
)
def test_manual_comparisons_hold(data_set, successful, failing):
    point_set = create_point_set(data_set)
    results = [run_algorithm(name, point_set, overrides, RunContext()) for name, overrides in (successful, failing)]
    assert results[0].adjusted_rand_index > 0.9
    assert results[1].adjusted_rand_index < 0.4
    has_group = point_set.groups > 0
    for result in results:
        expected = adjusted_rand_score(point_set.groups[has_group], result.clustering.labels[has_group])
        assert result.adjusted_rand_index == pytest.approx(expected)


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize(
    ("points", "expected_labels"),
    [
        ([], []),
        ([(5, 5)], [1]),
        ([(5, 5)] * 20, [1] * 20),
        ([(0, 0), (300, 0)], [1, 2]),
        ([(0, 0), (300, 0)] * 3, [1, 2] * 3),
    ],
)
def test_algorithm_labels_degenerate_points(name, points, expected_labels):
    assert cluster_points(name, points).labels.tolist() == expected_labels


@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm_reuses_kernel_signatures_of_method(name):
    segstudio.segment(create_noise_image(40, 30, 3), name)
    for point_count in (1, 2, 60):
        cluster_points(name, RANDOM_POINTS[:point_count])
    modules = [module for key, module in sys.modules.items() if key.startswith("segstudio.engine")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    assert not [kernel for kernel in kernels if len(kernel.entry_points) > 1]


def test_point_set_rejects_point_beyond_limit():
    point_set = PointSet(np.zeros((MAX_POINT_COUNT - 1, 2)), np.zeros(MAX_POINT_COUNT - 1, np.int32)).add_point(1, 2)
    with pytest.raises(SegStudioError, match="450 points"):
        point_set.add_point(3, 4)


def test_playground_rejects_unknown_names_and_invalid_values():
    with pytest.raises(ParameterError, match="spirals"):
        create_point_set("spirals")
    with pytest.raises(ParameterError, match="dbscan"):
        cluster_points("dbscan", RANDOM_POINTS)
    with pytest.raises(ParameterError, match="clusters"):
        cluster_points("kmeans", RANDOM_POINTS, clusters=0)
