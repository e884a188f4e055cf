"""Each explanation, compared with an independent calculation and with the run that it explains."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.special import logit

import segstudio
from segstudio.engine.explain.dendrogram import lay_out_dendrogram
from segstudio.engine.explain.felzenszwalb import explain_merge_criterion
from segstudio.engine.explain.gestalt import explain_merge_predictions
from segstudio.engine.explain.kmeans import compute_kmeans_history
from segstudio.engine.explain.mean_shift import compute_mean_shift_trajectory
from segstudio.engine.explain.spectral import compute_node_affinities, compute_spectrum, explain_split
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import create_noise_image, is_same_partition, load_sample_pixels

CONTEXT = RunContext()


def create_working_result(pixels, method, **parameters):
    return WorkingResult.from_result(segstudio.segment(pixels, method, **parameters), CONTEXT)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_kmeans_history_runs_from_initial_centres_to_result(distance):
    working_result = create_working_result(load_sample_pixels(), "kmeans", distance=distance, seed=3)
    history = compute_kmeans_history(working_result, CONTEXT)
    points = history.space.planes.reshape(len(history.space.planes), -1).T
    first, *_, last = (cdist(points, centres) for centres in history.centres)
    assert first.min(axis=0).max() < 1e-4  # The initial centres are pixels.
    assert np.mean(last.min(axis=1) ** 2) < np.mean(first.min(axis=1) ** 2)
    assert np.mean(history.labels[last.argmin(axis=1) + 1] == working_result.result.labels.ravel()) > 0.999
    assert np.array_equal(history.compute_label_map(-1), working_result.result.labels)


def test_mean_shift_trajectory_steps_to_window_mean():
    trajectory = compute_mean_shift_trajectory(
        create_working_result(load_sample_pixels(), "meanshift", spatial_radius=9, range_radius=14), (120, 60), CONTEXT
    )
    colours = segstudio.features(load_sample_pixels(), "luv")
    positions = np.dstack(np.indices((256, 256))[::-1]) + 0.5
    assert trajectory.features[0] == pytest.approx(colours[60, 120], abs=1e-3)
    assert trajectory.positions[0] == pytest.approx([120.5, 60.5])
    assert len(trajectory.features) > 3
    for step, (colour, position) in enumerate(zip(trajectory.features[:-1], trajectory.positions[:-1], strict=True), 1):
        is_inside = (np.linalg.norm(colours - colour, axis=2) <= 14) & (
            np.linalg.norm(positions - position, axis=2) <= 9
        )
        assert trajectory.features[step] == pytest.approx(colours[is_inside].mean(axis=0), abs=0.01)
        assert trajectory.positions[step] == pytest.approx(positions[is_inside].mean(axis=0), abs=0.01)


def test_mean_shift_trajectory_without_spatial_radius_ends_at_mode():
    working_result = create_working_result(load_sample_pixels(step=4), "meanshift", spatial_radius=0)
    point = tuple(compute_mean_shift_trajectory(working_result, None, CONTEXT).space.positions[5])
    trajectory = compute_mean_shift_trajectory(working_result, point, CONTEXT)
    assert (trajectory.features[-1], len(trajectory.positions)) == (pytest.approx(trajectory.modes[:, 5]), 0)


@pytest.mark.parametrize(
    ("method", "parameters"), [("gestalt", {}), ("agglomerative", {"base": "pixels"}), ("ncut", {})]
)
def test_dendrogram_nodes_match_regions_of_tree_cuts(method, parameters):
    working_result = create_working_result(load_sample_pixels(step=4), method, **parameters)
    layout = lay_out_dendrogram(working_result.result.partition, 25, CONTEXT)
    assert layout.leaf_map[layout.points[:, 1], layout.points[:, 0]].tolist() == list(range(25))
    assert np.array_equal(layout.heights[25:], working_result.result.tree.heights[-24:])
    for node in range(25, 49):
        labels = working_result.result.cut(regions=49 - node).labels
        (first, stop) = layout.leaf_ranges[node]
        in_subtree = (first <= layout.leaf_map) & (layout.leaf_map < stop)
        assert np.array_equal(in_subtree, labels == labels[in_subtree][0])
        assert layout.areas[node] == in_subtree.sum()


def test_merge_criterion_reports_minimum_edge_and_internal_differences():
    pixels = create_noise_image(40, 50, sigma=2)
    working_result = create_working_result(pixels, "felzenszwalb", scale=60, sigma=0, min_size=0)
    labels = working_result.result.labels.ravel()
    colours = segstudio.features(pixels, "rgb").reshape(-1, 3)
    is_adjacent = cdist(*[np.argwhere(np.ones((40, 50)))] * 2, "chebyshev") == 1
    weights = cdist(colours, colours) * is_adjacent
    label = np.bincount(labels).argmax()
    comparisons = explain_merge_criterion(working_result, label, CONTEXT).comparisons
    assert {comparison.neighbour for comparison in comparisons} == set(
        labels[is_adjacent[labels == label].any(axis=0)]
    ) - {label}
    for comparison in comparisons:
        in_region, in_neighbour = labels == label, labels == comparison.neighbour
        assert comparison.weight == pytest.approx(
            weights[in_region][:, in_neighbour][is_adjacent[in_region][:, in_neighbour]].min(), rel=1e-4
        )
        for stats, members in zip(comparison.components, (in_region, in_neighbour), strict=True):
            max_weight = minimum_spanning_tree(weights[members][:, members]).max()
            assert stats[1:] == pytest.approx((members.sum(), max_weight, 60 / members.sum()), abs=1e-3)
        assert (
            comparison.weight
            >= min(stats.internal_difference + stats.threshold for stats in comparison.components) - 1e-4
        )


def test_merge_explanation_sums_to_logit_and_matches_tree_height():
    working_result = create_working_result(load_sample_pixels("Coffee"), "gestalt")
    result = working_result.result
    (x, y) = (145, 75)
    explanation = explain_merge_predictions(working_result, result.labels[y, x], CONTEXT)
    assert np.array_equal(explanation.labels, result.labels)
    assert {pair.neighbour for pair in explanation.pairs} == set(
        result.inspect(result.labels[y, x]).neighbours["label"]
    )
    for pair in explanation.pairs:
        assert explanation.baseline_logit + pair.shapley_values.sum() == pytest.approx(
            logit(pair.merge_probability), abs=1e-4
        )
        below_height, at_height = (result.cut(height=height).labels for height in (pair.height - 1e-9, pair.height))
        in_neighbour = result.labels == pair.neighbour
        assert below_height[in_neighbour][0] != below_height[y, x]
        assert at_height[in_neighbour][0] == at_height[y, x]


def test_spectrum_and_splits_match_graph_of_affinities():
    working_result = create_working_result(
        load_sample_pixels(step=4), "ncut", superpixels=60, feature_sigma=15, max_regions=6
    )
    actual = compute_spectrum(working_result, CONTEXT)
    weights = sparse.lil_array((actual.nodes.max(),) * 2)
    for node in range(weights.shape[0]):
        row = compute_node_affinities(working_result, tuple(np.argwhere(actual.nodes == node + 1)[0][::-1]), CONTEXT)
        weights[node, row.neighbours - 1] = row.weights
    areas = np.bincount(actual.nodes.ravel())[1:]
    weights = weights.toarray() + np.diag(areas / areas.mean())
    degrees = np.diag(weights.sum(axis=1))
    eigenvalues, eigenvectors = linalg.eigh(degrees - weights, degrees)
    assert actual.eigenvalues == pytest.approx(eigenvalues[:8], abs=1e-9)
    assert np.abs(actual.eigenvectors[1]) == pytest.approx(np.abs(eigenvectors[:, 1]), abs=1e-6)
    assert is_same_partition(
        explain_split(working_result, 0, CONTEXT).sides[actual.nodes - 1] + 1,
        working_result.result.cut(regions=2).labels,
    )
    for split_index in range(5):
        explanation = explain_split(working_result, split_index, CONTEXT)
        a, b, in_subgraph = explanation.sides > 0, explanation.sides < 0, explanation.sides != 0
        cut = weights[a][:, b].sum()
        associations = [weights[side][:, in_subgraph].sum() for side in (a, b)]
        assert (explanation.cut_weight, *explanation.associations) == pytest.approx((cut, *associations))
        assert explanation.ncuts[split_index] == pytest.approx(sum(cut / association for association in associations))
        assert (
            explanation.fiedler[a].min() > explanation.fiedler[b].max()
            or explanation.fiedler[a].max() < explanation.fiedler[b].min()
        )
