"""Recursive normalized cuts."""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.merge_tree import MergeTree
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.pipeline.base_regions import create_superpixels_field
from segstudio.engine.pipeline.method import Method
from segstudio.engine.runtime.blas_threads import one_blas_thread, one_scipy_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.spectral.affinity import AffinityParams, build_affinity_graph, create_feature_sigma_field
from segstudio.engine.spectral.csr_graph import CsrGraph
from segstudio.engine.spectral.cuts import (
    GraphCut,
    find_global_minimum_cut,
    find_normalized_cut,
    split_largest_component,
)

CRITERIA = {
    "ncut": "The cut of lowest weight relative to the size of its two sides.",
    "mincut": "The cut of lowest weight, which tends to separate small isolated regions.",
}
AFFINITIES = {
    "regularized": "Heavy-tailed affinities that count area and border length. A side under 1% is penalised.",
    "plain": "The Gaussian affinities alone. Small regions of high contrast are nearly disconnected, and are cut off.",
}
_GAUSSIAN_PARAMETERS = ("feature_sigma", "radius", "spatial_sigma")
_MIN_SIDE_FRACTION = 0.01
_MAX_REGIONS = 5000
_MAX_MINCUT_PIXELS = 5000


@dataclass(frozen=True)
class NcutParams(AffinityParams):
    """The parameters of recursive normalized cuts."""

    feature_sigma: float = create_feature_sigma_field(1.4)
    regions: int = param(
        8,
        Number(1, _MAX_REGIONS, is_integer=True, log=True),
        "Regions",
        "Stop splitting at this many regions.",
        granularity=True,
    )
    criterion: str = param("ncut", Choice(CRITERIA), "Criterion", "The quantity that each cut minimises.")
    max_regions: int = param(
        40,
        Number(1, _MAX_REGIONS, is_integer=True, log=True),
        "Tree size",
        "The number of leaves in the tree. The result can be recut into at most this many regions.",
        advanced=True,
    )
    superpixels: int = create_superpixels_field(400)
    affinity: str = param(
        "regularized",
        Choice(AFFINITIES),
        "Affinity",
        "How the graph is weighted. If unset, it is plain if Feature sigma, Radius and Spatial fall-off are all set.",
        advanced=True,
    )

    @property
    def is_regularized(self) -> bool:
        return self.affinity == "regularized"


def run_ncut(image: Image, params: NcutParams, context: RunContext) -> Partition:
    """Bisect the affinity graph of `image` recursively, always applying the best cut first (Shi and Malik, 2000)."""
    if params.criterion == "mincut" and params.is_pixel_based and image.area > _MAX_MINCUT_PIXELS:
        raise ParameterError(
            f"criterion='mincut' with base='pixels' is limited to {_MAX_MINCUT_PIXELS:,} pixels; "
            f"got {image.area:,}. It would only separate single pixels. Start from superpixels."
        )
    base, graph = build_affinity_graph(image, params, context.create_subcontext(0, 0.2))
    leaves, tree = split_graph_recursively(
        graph, params.criterion, params.max_regions, context.create_subcontext(0.2, 1)
    )
    return Partition(np.append(np.int32(0), leaves + 1).take(base.base), tree.leaf_count, tree, connected=False)


@one_blas_thread
@one_scipy_blas_thread
def split_graph_recursively(
    graph: CsrGraph, criterion: str, max_leaf_count: int, context: RunContext
) -> tuple[Ints, MergeTree]:
    """Split `graph` into at most `max_leaf_count` leaves, and return each node's leaf and the merge tree.

    The tree reverses the splits. The cost of a merge is the reciprocal of its cut's value under `criterion`.
    In a regularized graph, a normalized cut's value includes the penalty for a side under `_MIN_SIDE_FRACTION` of the
    whole graph's area.
    """
    min_side_area = 0 if graph.self_affinities is None else _MIN_SIDE_FRACTION * graph.self_affinities.sum()
    find_cut = (
        partial(find_normalized_cut, min_side_area=min_side_area) if criterion == "ncut" else find_global_minimum_cut
    )
    leaves = np.zeros(graph.node_count, np.int32)
    cut_heap: list[tuple[float, int, Array, CsrGraph, GraphCut]] = []
    splits: list[tuple[int, int, float, float]] = []

    def enqueue_cut(leaf: int, nodes: Array, subgraph: CsrGraph) -> None:
        if subgraph.node_count > 1 and len(splits) + 1 < max_leaf_count:
            cut = split_largest_component(subgraph) or find_cut(subgraph, context.create_subcontext(0, 0))
            cut_value = cut.ncut * cut.penalty if criterion == "ncut" else cut.weight
            heapq.heappush(cut_heap, (cut_value, leaf, nodes, subgraph, cut))

    enqueue_cut(0, np.arange(graph.node_count), graph)
    while cut_heap and len(splits) + 1 < max_leaf_count:
        context.report_progress(math.log(len(splits) + 1) / math.log(max_leaf_count))
        cut_value, leaf, nodes, subgraph, cut = heapq.heappop(cut_heap)
        larger_side, smaller_side = sorted((np.flatnonzero(cut.side), np.flatnonzero(~cut.side)), key=len, reverse=True)
        new_leaf = len(splits) + 1
        leaves[nodes[smaller_side]] = new_leaf
        splits.append((leaf, new_leaf, 1 / cut_value if cut_value else math.inf, cut.ncut))
        enqueue_cut(leaf, nodes[larger_side], subgraph.extract_subgraph(larger_side))
        enqueue_cut(new_leaf, nodes[smaller_side], subgraph.extract_subgraph(smaller_side))
    merges = np.array(splits[::-1]).reshape(-1, 4)
    return leaves, MergeTree(merges[:, :2].astype(np.int32), merges[:, 2].copy(), merges[:, 3].copy())


def _adjust_params(params: NcutParams, overrides: Mapping[str, Any]) -> NcutParams:
    """Raise `max_regions`, and `superpixels` unless `overrides` sets it, so that the tree can supply `regions`.

    `overrides` that specify the whole Gaussian affinity get exactly that graph, unless they set `affinity` too.
    """
    if "affinity" not in overrides and overrides.keys() >= set(_GAUSSIAN_PARAMETERS):
        params = replace(params, affinity="plain")
    if "superpixels" not in overrides and params.regions > params.superpixels // 2:
        params = replace(params, superpixels=2 * params.regions)
    return replace(params, max_regions=max(params.max_regions, params.regions))


METHOD = Method(
    name="ncut",
    title="Normalized cuts",
    summary="Cuts the image in two where its halves are least similar, then cuts the halves, best cut first.",
    params_type=NcutParams,
    run=run_ncut,
    presets={"over": {"regions": 40}, "under": {"regions": 3}},
    estimate_resources=lambda params: params.estimate_resources(eigenvector_count=2),
    get_max_regions=lambda params, _: params.max_regions,
    adjust_params=_adjust_params,
    revised_defaults=_GAUSSIAN_PARAMETERS,
    explain_pages=("splits", "eigenvectors", "embedding", "graph", "affinity_matrix", "affinities", "merge_tree"),
)
