import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

import segstudio
from segstudio.engine.graph.alpha_expansion import iterate_expansion_moves
from segstudio.engine.graph.maxflow import FlowNetwork
from segstudio.engine.pipeline.base_regions import compute_pixel_edges
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import create_disc_image, is_same_partition, load_sample_pixels


def build_grid_edges(height, width, radius):
    return compute_pixel_edges(np.arange(1, height * width + 1, dtype=np.int32).reshape(height, width), radius)


def assert_matches_scipy(node_count, edges, rng, capacity_limit):
    terminal_capacities = rng.integers(-20, 21, node_count, np.int32) * (rng.random(node_count) < 0.7)
    forward, backward = rng.integers(0, capacity_limit, (2, len(edges)), np.int32)
    flow, is_reachable = FlowNetwork(node_count, edges).find_minimum_cut(
        terminal_capacities, forward, backward, RunContext()
    )
    node_indices = np.arange(node_count)
    source = np.full(node_count, node_count)
    sink = np.full(node_count, node_count + 1)
    tails = np.r_[edges[:, 0], edges[:, 1], source, node_indices]
    heads = np.r_[edges[:, 1], edges[:, 0], node_indices, sink]
    capacities = np.r_[forward, backward, terminal_capacities.clip(0), (-terminal_capacities).clip(0)]
    assert (
        flow
        == maximum_flow(
            coo_array((capacities, (tails, heads)), (node_count + 2,) * 2).tocsr(), node_count, node_count + 1
        ).flow_value
    )
    is_source_side = np.append(is_reachable, [True, False])
    assert capacities[is_source_side[tails] & ~is_source_side[heads]].sum() == flow


@given(st.integers(1, 60), st.integers(0, 200), st.integers(0, 9999), st.sampled_from([3, 15, 200]))
def test_maxflow_matches_scipy_on_random_graphs(node_count, edge_count, seed, capacity_limit):
    rng = np.random.default_rng(seed)
    edges = rng.integers(node_count, size=(edge_count, 2), dtype=np.int32)
    assert_matches_scipy(node_count, edges[edges[:, 0] != edges[:, 1]], rng, capacity_limit)


@pytest.mark.parametrize("capacity_limit", [8, 60])
def test_maxflow_matches_scipy_on_large_grid(capacity_limit):
    assert_matches_scipy(150 * 200, build_grid_edges(150, 200, 1.5), np.random.default_rng(1), capacity_limit)


@given(st.integers(0, 9999))
def test_expansion_move_reaches_brute_force_minimum(seed):
    rng = np.random.default_rng(seed)
    edges = build_grid_edges(3, 3, 1.5)
    costs, half_weights = rng.integers(0, 40, (3, 9), np.int32), rng.integers(0, 8, len(edges), np.int32)
    labels = rng.integers(0, 3, 9, np.int32)

    def compute_energy(labellings):
        is_cut = labellings[..., edges[:, 0]] != labellings[..., edges[:, 1]]
        return costs[labellings, np.arange(9)].sum(axis=-1) + is_cut @ (2 * half_weights)

    moves = iterate_expansion_moves(labels, 3, costs.__getitem__, edges, half_weights, RunContext())
    for label in (0, 1, 2, 0, 1, 2):
        min_energy = compute_energy(np.where(list(itertools.product([False, True], repeat=9)), label, labels)).min()
        next(moves)
        assert compute_energy(labels) == min_energy


def test_mrf_is_more_accurate_than_kmeans_on_noisy_image():
    truth = create_disc_image(120, 160)[1] > 0
    noisy = (np.where(truth, 160, 90) + np.random.default_rng(0).normal(0, 22, truth.shape)).clip(0, 255)
    kmeans_result, mrf_result = (segstudio.segment(noisy, method, clusters=2) for method in ("kmeans", "mrf"))
    assert (
        segstudio.score(mrf_result, truth).achievable_accuracy
        > 0.99
        > 0.96
        > segstudio.score(kmeans_result, truth).achievable_accuracy
    )


def test_mrf_equals_kmeans_at_zero_smoothness():
    assert is_same_partition(
        segstudio.segment(load_sample_pixels(), "mrf", smoothness=0).labels,
        segstudio.segment(load_sample_pixels(), "kmeans").labels,
    )
