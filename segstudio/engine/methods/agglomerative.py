"""Agglomerative clustering of pixels or superpixels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.merge_tree import MergeTree
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.features.spaces import compute_unit_vectors
from segstudio.engine.graph.agglomeration import LINKAGES, merge_regions
from segstudio.engine.graph.grid_graph import (
    compute_edge_weights,
    process_sorted_edges,
    split_weight_ranges,
)
from segstudio.engine.graph.tree_builder import TreeBuilder, prune_leaves
from segstudio.engine.graph.union_find import update_region_roots
from segstudio.engine.pipeline.base_regions import EIGHT_NEIGHBOUR_RADIUS, MAX_REGIONS, BaseRegionParams
from segstudio.engine.pipeline.method import Method, ResourceEstimate, create_distance_field
from segstudio.engine.runtime.context import RunContext

_PAIR_MODES = {
    "neighbours": "Only regions that touch, so every region is one piece.",
    "all": "Any two regions, wherever they are, as in textbook clustering.",
}
_MAX_ALL_PAIRS_LEAVES = 5000


@dataclass(frozen=True)
class AgglomerativeParams(BaseRegionParams):
    """The parameters of agglomerative clustering."""

    regions: int = param(
        30,
        Number(1, MAX_REGIONS, is_integer=True, log=True),
        "Regions",
        "Stop merging when this many regions are left.",
        granularity=True,
    )
    linkage: str = param("average", Choice(LINKAGES), "Linkage", "How the difference between two regions is measured.")
    pairs: str = param(
        "neighbours", Choice(_PAIR_MODES), "May merge", "Which pairs of regions may merge.", advanced=True
    )
    distance: str = create_distance_field()


def run_agglomerative(image: Image, params: AgglomerativeParams, context: RunContext) -> Partition:
    """Merge the closest pair of regions until one is left, and return the base regions with their merge tree.

    See Ward (1963) for Ward's linkage.
    """
    is_all_pairs, is_cosine = params.pairs == "all", params.distance == "cosine"
    if is_all_pairs:
        _check_all_pairs_leaf_count(image, params)
    planes = params.get_features(image, context.create_subcontext(0, 0.1))
    merge_start_progress = 0.1 if params.is_pixel_based or is_all_pairs else 0.8
    base = params.compute_base_regions(image, planes, context.create_subcontext(0.1, merge_start_progress))
    if params.is_pixel_based and params.linkage == "single" and not is_all_pairs:
        return replace(
            base,
            tree=_build_minimum_spanning_tree(
                image, planes, params.distance, context.create_subcontext(merge_start_progress, 1)
            ),
        )
    # Squared error has no cosine form, so Ward's linkage measures it on the features' directions.
    planes = compute_unit_vectors(planes) if is_cosine and params.linkage == "ward" else planes
    graph = params.build_base_graph(
        base, planes, EIGHT_NEIGHBOUR_RADIUS, context.create_subcontext(merge_start_progress, merge_start_progress)
    )
    if is_all_pairs:
        graph = graph._replace(edges=np.column_stack(np.triu_indices(base.base_count, 1)).astype(np.int32))
    tree = merge_regions(graph, params.linkage, is_cosine, context.create_subcontext(merge_start_progress, 1))
    return replace(base, tree=tree, connected=not is_all_pairs)


def _build_minimum_spanning_tree(image: Image, planes: Floats, distance: str, context: RunContext) -> MergeTree:
    """Return the single-linkage merge tree of the pixels, by Kruskal's algorithm on the (F, H, W) `planes`.

    Single linkage never changes an edge's weight, so one sort of the edges replaces the priority queue.
    """
    weights = compute_edge_weights(planes, image.valid, distance, context.create_subcontext(0, 0.1))
    builder = TreeBuilder(image.area)
    is_active = np.ones(image.area, bool)
    regions = np.arange(image.area, dtype=np.int32).reshape(image.shape)
    stages = split_weight_ranges(weights)
    for stage, (low, high) in enumerate(stages):
        stage_context = context.create_subcontext(stage / len(stages), (stage + 1) / len(stages))
        update_region_roots(regions, builder.parents, is_active, stage_context.create_subcontext(0, 0.2))
        process_sorted_edges(
            weights,
            low,
            high,
            regions,
            lambda edges, edge_weights: builder.add_edges(edges, edge_weights.astype(np.float64)),
            stage_context.create_subcontext(0.2, 0.6),
        )
    return builder.build_tree() if image.valid is None else prune_leaves(builder.build_tree(), image.valid.ravel())


def _check_all_pairs_leaf_count(image: Image, params: AgglomerativeParams) -> None:
    """Raise ParameterError if there are too many base regions to compare every pair."""
    leaf_count = image.area if params.is_pixel_based else min(params.superpixels, image.area)
    if leaf_count > _MAX_ALL_PAIRS_LEAVES:
        raise ParameterError(
            f"Merging all pairs is limited to {_MAX_ALL_PAIRS_LEAVES:,} starting regions, and this would have "
            f"{leaf_count:,}. Start from fewer superpixels, or merge only neighbours."
        )


def _get_max_regions(params: AgglomerativeParams, area: int) -> int:
    return area if params.is_pixel_based else params.superpixels * 2 // 3


def _adjust_params(params: AgglomerativeParams, overrides: Mapping[str, Any]) -> AgglomerativeParams:
    """Fit `linkage` to a pixel base and `superpixels` to `regions`, unless `overrides` sets them."""
    if params.is_pixel_based and "linkage" not in overrides:
        # With the other linkages, most of the last few regions are tiny outliers.
        return replace(params, linkage="ward")
    if "superpixels" in overrides or params.regions <= _get_max_regions(params, MAX_REGIONS):
        return params
    return replace(params, superpixels=min(2 * params.regions, MAX_REGIONS))


def _estimate_resources(params: AgglomerativeParams) -> ResourceEstimate:
    if not params.is_pixel_based:
        return ResourceEstimate(auto_megapixels=1.0, bytes_per_pixel=48)
    return ResourceEstimate(auto_megapixels=0.3, bytes_per_pixel=80 if params.linkage == "single" else 360)


METHOD = Method(
    name="agglomerative",
    title="Agglomerative",
    summary="Repeatedly merges the two most similar neighbours, so the number of regions can be changed instantly.",
    params_type=AgglomerativeParams,
    run=run_agglomerative,
    presets={"over": {"regions": 150}, "under": {"regions": 10}},
    estimate_resources=_estimate_resources,
    get_max_regions=_get_max_regions,
    adjust_params=_adjust_params,
    explain_pages=("merge_tree",),
)
