"""Felzenszwalb and Huttenlocher's graph merging."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Bools, Doubles, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.parameters import Number, param
from segstudio.core.partition import Partition
from segstudio.engine.graph.grid_graph import compute_edge_weights, process_sorted_edges, split_weight_ranges
from segstudio.engine.graph.union_find import find_root, join_roots, update_region_roots
from segstudio.engine.pipeline.method import (
    FeatureParams,
    Method,
    ResourceEstimate,
    create_distance_field,
    create_features_field,
    create_sigma_field,
)
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import int64, kernel, prefetch

# Cosine distances are small, so `scale` is multiplied by this factor to keep its usual range.
_COSINE_SCALE_FACTOR = 1e-3
_PREFETCH_DISTANCE = 12
_MIN_PREFETCH_NODE_COUNT = 250_000
"""A smaller forest stays in the CPU's caches, so that prefetching only costs time."""


@dataclass(frozen=True)
class FelzenszwalbParams(FeatureParams):
    """The parameters of Felzenszwalb and Huttenlocher's method."""

    scale: float = param(
        400.0,
        Number(0.01, 1_000_000, log=True, length_power=2),
        "Scale",
        "Larger values prefer larger regions (k in the paper).",
        granularity=True,
    )
    min_size: int = param(
        600,
        Number(0, 100_000_000, is_integer=True, log=True, unit="px", length_power=2),
        "Smallest region",
        "Regions of fewer pixels join a neighbour.",
    )
    features: str = create_features_field("rgb")
    sigma: float = create_sigma_field(1.1)
    distance: str = create_distance_field()


class _Forest(NamedTuple):
    """The union-find state of the components."""

    parents: Ints
    """The parent index of each pixel. A root holds the negative of its component's size instead."""
    thresholds: Floats
    """The merge threshold Int(C) + k / |C| of each component C, at its root."""
    regions: Ints
    """(H, W): each pixel's root at the start of the current range of edge weights, as `~root` if that component
    can no longer merge."""


class FelzenszwalbTrace(NamedTuple):
    """The intermediate arrays of a run, for the Explain panel. Sizes and thresholds are indexed by root pixel."""

    weights: Floats
    scale: float
    components: Ints
    """(H, W): each pixel's root after the last merge by the criterion, before small components are absorbed."""
    sizes: Ints
    thresholds: Floats
    partition: Partition


def run_felzenszwalb(image: Image, params: FelzenszwalbParams, context: RunContext) -> Partition:
    """Merge neighbours whose boundary is weaker than the variation inside both (Felzenszwalb, Huttenlocher 2004)."""
    weights, forest, _ = _grow_components(image, params, context.create_subcontext(0, 0.85))
    return _finalize_partition(weights, forest, image.valid, params.min_size, context.create_subcontext(0.85, 1))


def trace_felzenszwalb(image: Image, params: FelzenszwalbParams, context: RunContext) -> FelzenszwalbTrace:
    """Segment `image` as `run_felzenszwalb` does, and also return the components before small ones are absorbed."""
    weights, forest, scale = _grow_components(image, params, context)
    components = forest.regions.copy()
    sizes = -forest.parents
    update_region_roots(components, forest.parents, np.ones(image.area, bool), context)
    regions = _finalize_partition(weights, forest, image.valid, params.min_size, context)
    return FelzenszwalbTrace(weights, scale, components, sizes, forest.thresholds, regions)


def merge_graph_nodes(
    node_count: int, edges: Ints, weights: Doubles, scale: float, min_size: int, context: RunContext
) -> Ints:
    """Apply the method to any graph with `edges` (E, 2) and `weights` (E,), and return each node's root."""
    parents, thresholds = np.full(node_count, -1, np.int32), np.full(node_count, scale, np.float32)
    edge_weights = weights.astype(np.float32)
    order = np.argsort(edge_weights, kind="stable")
    _merge_below_thresholds(edges[order], edge_weights[order], parents, thresholds, float(scale))
    _merge_small_components(edges[order], parents, min_size)
    roots = np.arange(node_count, dtype=np.int32)
    update_region_roots(roots[None], parents, np.ones(node_count, bool), context)
    return roots


def _grow_components(image: Image, params: FelzenszwalbParams, context: RunContext) -> tuple[Floats, _Forest, float]:
    """Apply the merge criterion to `image`, and return the edge weights, the forest and the effective scale k."""
    planes = params.get_features(image, context.create_subcontext(0, 0.12))
    weights = compute_edge_weights(planes, image.valid, params.distance, context.create_subcontext(0.12, 0.18))
    del planes
    scale = params.scale * (_COSINE_SCALE_FACTOR if params.distance == "cosine" else 1)
    pixel_indices = np.arange(image.area, dtype=np.int32).reshape(image.shape)
    forest = _Forest(np.full(image.area, -1, np.int32), np.full(image.area, scale, np.float32), pixel_indices)
    _merge_by_internal_difference(weights, forest, scale, context.create_subcontext(0.18, 1))
    return weights, forest, scale


def _finalize_partition(
    weights: Floats, forest: _Forest, valid: Bools | None, min_size: float, context: RunContext
) -> Partition:
    """Absorb the components of fewer than `min_size` pixels, and return the rest as a Partition."""
    _absorb_small_components(weights, forest, min_size, context)
    return replace(_label_components(forest, valid, context.create_subcontext(1, 1)), min_area=min_size)


def _merge_by_internal_difference(weights: Floats, forest: _Forest, scale: float, context: RunContext) -> None:
    def merge_batch(edges: Ints, edge_weights: Floats) -> None:
        _merge_below_thresholds(edges, edge_weights, forest.parents, forest.thresholds, scale)

    stages = split_weight_ranges(weights)
    for stage, (low, high) in enumerate(stages):
        stage_context = context.create_subcontext(stage / len(stages), (stage + 1) / len(stages))
        if stage:
            # A component whose threshold is not above `low` can never merge again.
            update_region_roots(
                forest.regions, forest.parents, forest.thresholds > low, stage_context.create_subcontext(0, 0.2)
            )
        process_sorted_edges(weights, low, high, forest.regions, merge_batch, stage_context.create_subcontext(0.2, 0.5))


def _absorb_small_components(weights: Floats, forest: _Forest, min_size: float, context: RunContext) -> None:
    if min_size > 1:
        update_region_roots(
            forest.regions, forest.parents, forest.parents > -math.ceil(min_size), context.create_subcontext(0, 0.2)
        )
        process_sorted_edges(
            weights,
            0,
            math.inf,
            forest.regions,
            lambda edges, _: _merge_small_components(edges, forest.parents, math.ceil(min_size)),
            context.create_subcontext(0.2, 0.7),
            require_both_active=False,
        )


def _label_components(forest: _Forest, valid: Bools | None, context: RunContext) -> Partition:
    """Convert `forest.regions` in place to labels from 1, with 0 at invalid pixels."""
    is_region = forest.parents < 0 if valid is None else (forest.parents < 0) & valid.ravel()
    update_region_roots(forest.regions, forest.parents, is_region, context)
    return Partition(forest.regions, _relabel_roots(forest.regions.ravel(), np.zeros_like(forest.parents)))


@kernel
def _merge_below_thresholds(edges: Ints, weights: Floats, parents: Ints, thresholds: Floats, scale: float) -> None:
    """Merge the components at each of the sorted `edges` (E, 2) whose weight is below both of their thresholds.

    Sorted edges access memory at random, so the nodes of upcoming edges are prefetched, and later their parents.
    """
    last_index = len(edges) - 1
    for index in range(len(edges)):
        for side in range(2 if len(parents) >= _MIN_PREFETCH_NODE_COUNT else 0):
            prefetch(parents, edges[np.uint32(min(index + 2 * _PREFETCH_DISTANCE, last_index)), side])
            node = edges[np.uint32(min(index + _PREFETCH_DISTANCE, last_index)), side]
            parent = parents[np.uint32(node)]
            node = node if parent < 0 else parent
            prefetch(parents, node)
            prefetch(thresholds, node)
        first_root = np.uint32(find_root(parents, edges[index, 0]))
        second_root = np.uint32(find_root(parents, edges[index, 1]))
        if (first_root != second_root) & (weights[index] < min(thresholds[first_root], thresholds[second_root])):
            root = np.uint32(join_roots(parents, int64(first_root), int64(second_root)))
            thresholds[root] = weights[index] - scale / parents[root]


@kernel
def _merge_small_components(edges: Ints, parents: Ints, min_size: int) -> None:
    """Merge the components at each of the sorted `edges` (E, 2) if either has fewer than `min_size` pixels."""
    for index in range(len(edges)):
        first_root = np.uint32(find_root(parents, edges[index, 0]))
        second_root = np.uint32(find_root(parents, edges[index, 1]))
        if first_root != second_root and -max(parents[first_root], parents[second_root]) < min_size:
            join_roots(parents, int64(first_root), int64(second_root))


@kernel
def _relabel_roots(regions: Ints, root_labels: Ints) -> int:
    """Replace the roots in `regions` with labels in raster order, or 0 if negative, and return the label count."""
    label_count = 0
    for pixel in range(len(regions)):
        root = regions[pixel]
        if root >= 0 and root_labels[root] == 0:
            label_count += 1
            root_labels[root] = label_count
        regions[pixel] = root_labels[root] if root >= 0 else 0
    return label_count


METHOD = Method(
    name="felzenszwalb",
    title="Felzenszwalb",
    summary="Grows regions until the edge between them is stronger than the variation inside. Keeps fine detail.",
    params_type=FelzenszwalbParams,
    run=run_felzenszwalb,
    presets={"over": {"scale": 60.0, "min_size": 60}, "under": {"scale": 550.0, "min_size": 16_000}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=1.0, bytes_per_pixel=56),
    scaling_exponents={"scale": 1, "sigma": 0.8, "min_size": 1.6},  # Larger images resolve smaller objects.
    explain_pages=("merge_rule",),
)
