"""Grouping by Gestalt factors: elements that need not touch, linked by a weighted sum of affinities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.grouping import MAX_ELEMENTS
from segstudio.engine.grouping.stimuli import FACTORS
from segstudio.engine.pipeline.edge_snapping import snap_to_edges
from segstudio.engine.pipeline.method import CommonParams, Method, ResourceEstimate
from segstudio.engine.runtime.context import RunContext

_FACTOR_DESCRIPTIONS = {
    "all": "Every factor, at its default weight.",
    "proximity": "Elements that are near each other.",
    "similarity": "Elements of similar colour, size, orientation and texture.",
    "common_fate": "Elements that move in the same way. It needs a next frame.",
    "symmetry": "Elements that are mirror images of each other.",
    "parallelism": "Elements whose outlines are parallel.",
    "closure": "Strokes that complete one convex outline.",
    "common_region": "Elements inside the same outline or tinted area.",
    "continuity": "Elements whose outlines continue into each other behind a third.",
}


def _create_weight_field(factor: str, default: float) -> Any:
    label = factor.replace("_", " ").capitalize()
    return param(default, Number(0, 10), label, f"The weight for grouping: {_FACTOR_DESCRIPTIONS[factor].lower()}")


@dataclass(frozen=True)
class GroupingParams(CommonParams):
    """The parameters of grouping by Gestalt factors."""

    regions: int = param(
        10,
        Number(1, MAX_ELEMENTS, is_integer=True, log=True),
        "Regions",
        "Stop merging when this many groups are left. A plain background counts as one.",
        granularity=True,
    )
    factor: str = param(
        "all",
        Choice(_FACTOR_DESCRIPTIONS),
        "Factor",
        "A preset for the weights that you leave unset. One factor gets the weight 1, and the others 0.",
    )
    proximity: float = _create_weight_field("proximity", 1.0)
    similarity: float = _create_weight_field("similarity", 1.0)
    common_fate: float = _create_weight_field("common_fate", 1.0)
    symmetry: float = _create_weight_field("symmetry", 0.3)
    parallelism: float = _create_weight_field("parallelism", 0.3)
    closure: float = _create_weight_field("closure", 0.7)
    common_region: float = _create_weight_field("common_region", 1.0)
    continuity: float = _create_weight_field("continuity", 1.5)

    @property
    def uses_next_frame(self) -> bool:
        return self.common_fate > 0


def run_grouping(image: Image, params: GroupingParams, context: RunContext) -> Partition:
    """Merge the elements of `image` by the weighted sum of one affinity for each factor (after Wertheimer, 1923)."""
    with IMPORT_LOCK:  # These modules import scipy, which would slow the start-up.
        from segstudio.engine.grouping.elements import find_elements
        from segstudio.engine.grouping.linkage import build_grouping_tree

    working_image, elements = find_elements(
        image, params.sigma, params.resolution == "auto", context.create_subcontext(0, 0.6)
    )
    weights = {factor: getattr(params, factor) for factor in FACTORS}
    tree = build_grouping_tree(working_image, elements, weights, context.create_subcontext(0.6, 0.9))
    partition = Partition(elements.labels, tree.leaf_count, tree, connected=False)
    if working_image.shape == image.shape:
        return partition
    sigma = params.sigma * (working_image.area / image.area) ** 0.5
    partition = snap_to_edges(partition, working_image, image, sigma, context.create_subcontext(0.9, 1))
    return replace(partition, working_shape=working_image.shape)


def _adjust_params(params: GroupingParams, overrides: Mapping[str, Any]) -> GroupingParams:
    """Apply the preset `factor` to the weights that `overrides` does not set."""
    if params.factor == "all":
        return params
    weights: dict[str, Any] = {name: float(name == params.factor) for name in FACTORS if name not in overrides}
    return replace(params, **weights)


METHOD = Method(
    name="grouping",
    title="Gestalt factors",
    summary="Groups elements that need not touch: by proximity, similarity, symmetry and five other factors.",
    params_type=GroupingParams,
    run=run_grouping,
    presets={"over": {"regions": 40}, "under": {"regions": 3}},
    estimate_resources=lambda _: ResourceEstimate(auto_megapixels=1.5, bytes_per_pixel=180),
    get_max_regions=lambda *_: MAX_ELEMENTS,
    adjust_params=_adjust_params,
    explain_pages=("merge_tree",),
)
