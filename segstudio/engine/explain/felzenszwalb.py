"""Felzenszwalb's merge criterion, evaluated at the minimum-weight edge between a region and each neighbour."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.methods.felzenszwalb import trace_felzenszwalb
from segstudio.engine.runtime.context import RunContext


class ComponentStats(NamedTuple):
    """A component C, before components below the minimum size were absorbed."""

    component: int
    size: int
    internal_difference: float
    """Int(C): the largest edge weight in the component's minimum spanning tree."""
    threshold: float
    """The threshold function k / |C|."""


class EdgeComparison(NamedTuple):
    """The minimum-weight edge between the selected region and the region with label `neighbour`."""

    neighbour: int
    weight: float
    components: tuple[ComponentStats, ComponentStats]
    """The component at the selected region's end of the edge, then that at the neighbour's."""
    endpoints: Array
    """(2, 2): the (x, y) of the edge's two pixels in the full-size image."""


class MergeCriterion(NamedTuple):
    """The terms of the merge criterion for one region and all of its neighbours."""

    scale: float
    """The scale parameter k at working resolution."""
    components: Ints
    """(H, W): the component of each working pixel."""
    comparisons: list[EdgeComparison]
    """One per neighbour, by ascending edge weight."""


def explain_merge_criterion(working_result: WorkingResult, label: int, context: RunContext) -> MergeCriterion:
    """Return the terms of the merge criterion between the region `label` and each of its neighbours."""
    trace = context.get_or_compute(
        ("felzenszwalb_trace", *working_result.cache_key),
        lambda: trace_felzenszwalb(working_result.image, working_result.params, context),
        lambda cached: 2 * cached.weights.nbytes,
    )
    labels = working_result.compute_label_lookup(trace.partition)[trace.partition.base].ravel()
    width = working_result.image.width
    edges = []
    for direction, step in enumerate((1, width - 1, width, width + 1)):
        weights = trace.weights[:, direction].ravel()[: max(len(labels) - step, 0)]
        starts = np.flatnonzero(((labels[: len(weights)] == label) != (labels[step:] == label)) & np.isfinite(weights))
        is_inside = labels[starts] == label
        edges.append(
            (np.where(is_inside, starts, starts + step), np.where(is_inside, starts + step, starts), weights[starts])
        )
    inner, outer, weights = map(np.concatenate, zip(*edges, strict=True))
    order = np.argsort(weights, kind="stable")
    min_edges = order[np.sort(np.unique(labels[outer[order]], return_index=True)[1])]

    def get_component_stats(pixel: int) -> ComponentStats:
        component = int(trace.components.flat[pixel])
        threshold = trace.scale / trace.sizes[component]
        internal_difference = max(float(trace.thresholds[component] - threshold), 0)
        return ComponentStats(component, int(trace.sizes[component]), internal_difference, threshold)

    comparisons = []
    for edge in min_edges[labels[outer[min_edges]] > 0]:
        endpoints = np.array([inner[edge], outer[edge]])
        positions = working_result.map_to_image(endpoints % width, endpoints // width)
        comparisons.append(
            EdgeComparison(
                int(labels[endpoints[1]]),
                float(weights[edge]),
                (get_component_stats(endpoints[0]), get_component_stats(endpoints[1])),
                positions,
            )
        )
    return MergeCriterion(trace.scale, trace.components, comparisons)
