"""Gestalt grouping: superpixels merged by a learned probability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from segstudio.core.image import Image
from segstudio.core.merge_tree import MergeTree
from segstudio.core.parameters import File, Number, StampedPath, param
from segstudio.core.partition import Partition
from segstudio.engine.gestalt.grouping import Grouping, compute_grouping
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.gestalt.pixel_features import TRAINING_IMAGE_AREA
from segstudio.engine.gestalt.superpixels import DEFAULT_SEED_COUNT
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.pipeline.method import CommonParams, Method, ResourceEstimate
from segstudio.engine.runtime.context import RunContext

_MAX_REGIONS = 100_000
_BALANCED_THRESHOLD = 0.55
_MIN_OVER_REGIONS, _MIN_UNDER_REGIONS = 100, 4
_WEAK_BOUNDARY_THRESHOLD = 0.1


@dataclass(frozen=True)
class GestaltParams(CommonParams):
    """The parameters of Gestalt grouping."""

    regions: int | None = param(
        None,
        Number(1, _MAX_REGIONS, is_integer=True, log=True),
        "Regions",
        "Stop merging when this many regions are left. If unset, the model chooses for each image.",
        granularity=True,
    )
    threshold: float = param(
        _BALANCED_THRESHOLD,
        Number(0.01, 0.99),
        "Threshold",
        "Used when Regions is unset. Two regions stay separate if the probability of a boundary exceeds this.",
        advanced=True,
    )
    model: StampedPath | None = param(
        None,
        File("Gestalt models (*.npz)"),
        "Model",
        "A model that `segstudio train` made from your own labelled images. If unset, the built-in model.",
        advanced=True,
    )
    superpixels: int = param(
        DEFAULT_SEED_COUNT,
        Number(1, 2 * _MAX_REGIONS, is_integer=True, log=True),
        "Superpixels",
        "The approximate minimum number of superpixels to start from. Detailed images get more.",
        advanced=True,
    )


def run_gestalt(image: Image, params: GestaltParams, context: RunContext) -> Partition:
    """Merge the neighbours most likely to belong together (after Ren and Malik, 2003, and Alpert et al., 2007)."""
    return get_grouping(image, params, context).partition


def get_grouping(image: Image, params: GestaltParams, context: RunContext) -> Grouping:
    """Return the Grouping of `image`. It is cached, because the cut-out and the Explain panel also use it."""

    def compute_uncached() -> Grouping:
        input_planes = compute_input_planes(image, params.sigma, context.create_subcontext(0, 0.07))
        return compute_grouping(
            input_planes, image.valid, load_model(params.model), params.superpixels, context.create_subcontext(0.07, 1)
        )

    cache_key = "grouping", image, params.sigma, params.model, params.superpixels
    return context.get_or_compute(
        cache_key,
        compute_uncached,
        lambda grouping: grouping.partition.base.nbytes + grouping.region_sums.regions.nbytes,
    )


def _choose_region_count(tree: MergeTree, params: GestaltParams) -> int:
    """Return the region count at which `params.threshold` cuts `tree`, whose heights are split probabilities.

    The levels "over" and "under" are kept at least 4 and 2 times away from the balanced count.
    """
    min_count = min(tree.count_regions_at(_WEAK_BOUNDARY_THRESHOLD), 2)
    threshold_count = tree.count_regions_at(params.threshold)
    balanced_count = max(tree.count_regions_at(_BALANCED_THRESHOLD), min_count)
    if params.level == "over":
        return max(threshold_count, 4 * balanced_count, _MIN_OVER_REGIONS)
    return (
        max(threshold_count, min_count)
        if params.level == "balanced"
        else max(min(max(threshold_count, _MIN_UNDER_REGIONS), balanced_count // 2), 1)
    )


def _adjust_params(params: GestaltParams, overrides: Mapping[str, Any]) -> GestaltParams:
    """Raise `superpixels` if `regions` exceeds it, unless `overrides` sets it."""
    if "superpixels" in overrides or params.regions is None or params.regions <= params.superpixels:
        return params
    return replace(params, superpixels=2 * params.regions)


METHOD = Method(
    name="gestalt",
    title="Gestalt",
    summary="Finds whole objects, with a model that has learnt where people draw boundaries.",
    params_type=GestaltParams,
    run=run_gestalt,
    presets={"over": {"threshold": 0.12}, "under": {"threshold": 0.8}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=TRAINING_IMAGE_AREA / 1e6, bytes_per_pixel=140),
    get_max_regions=lambda params, _: params.superpixels,
    choose_region_count=_choose_region_count,
    adjust_params=_adjust_params,
    explain_pages=("merge_tree", "cues"),
)
