"""The merge tree of elements, from the weighted sum of their affinities."""

from collections.abc import Mapping

import numpy as np

from segstudio.core.arrays import Doubles, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.merge_tree import MergeTree
from segstudio.engine.grouping.affinities import compute_affinity
from segstudio.engine.grouping.bar_continuity import compute_bar_continuity
from segstudio.engine.grouping.elements import Elements
from segstudio.engine.grouping.layout import compute_layout
from segstudio.engine.runtime.context import RunContext

_AVERAGED_FACTORS = ("similarity", "common_fate")
"""These compare whole groups. The other factors relate two particular elements, so their best pair counts."""
_ADJACENCY_BONUS = 1e-4
"""Where the factors tie, elements that touch merge first."""
_BACKGROUND_COST = 1.1


def build_grouping_tree(
    image: Image, elements: Elements, weights: Mapping[str, float], context: RunContext
) -> MergeTree:
    """Return the tree of `elements`, in which a merge costs 1 minus the mean of the affinities under `weights`.

    A plain background is the last leaf, and merges last.
    """
    pairs, costs = np.empty((0, 2), np.int32), np.empty(0)
    if elements.count > 1:
        layout = compute_layout(elements)
        linked = (layout.gaps < 1) * np.float32(_ADJACENCY_BONUS)
        averaged = np.zeros_like(linked)
        for index, (factor, weight) in enumerate(weights.items()):
            step_context = context.create_subcontext(index / (len(weights) + 1), (index + 1) / (len(weights) + 1))
            step_context.report_progress(0)
            if weight > 0:
                # A photograph has many accidental pairs, each of which would join two whole groups.
                is_averaged = factor in _AVERAGED_FACTORS if elements.is_drawing else factor != "proximity"
                total = averaged if is_averaged else linked
                affinities = compute_affinity(factor, image, elements, layout, step_context)
                total += np.float32(weight / sum(weights.values())) * affinities
                if factor == "continuity" and not elements.is_drawing:
                    # This evidence concerns only the elements at the bar, so a mean over whole groups would dilute it.
                    linked += np.float32(weight / sum(weights.values())) * compute_bar_continuity(elements)
        # Ties follow the order of the elements, which is shuffled so that position does not decide them.
        order = np.random.default_rng(int(elements.centroids.sum())).permutation(elements.count).astype(np.int32)
        linked, averaged = linked[np.ix_(order, order)], averaged[np.ix_(order, order)]
        pairs, costs = merge_by_affinity(linked, averaged, elements.areas[order], context)
        pairs = order[pairs]
    if elements.has_background and elements.count:
        root = pairs[-1, 0] if len(pairs) else 0
        pairs, costs = (
            np.vstack([pairs, np.array([[elements.count, root]], np.int32)]),
            np.append(costs, _BACKGROUND_COST),
        )
    return MergeTree(pairs, costs)


def merge_by_affinity(linked: Floats, averaged: Floats, areas: Doubles, context: RunContext) -> tuple[Ints, Doubles]:
    """Return the pairs and costs of greedy merging, which overwrites the (N, N) matrices `linked` and `averaged`.

    The affinity of two groups is the maximum of `linked` plus the mean of `averaged`, weighted by `areas`.
    """
    count, areas = len(areas), areas.copy()
    pairs, costs = np.empty((count - 1, 2), np.int32), np.empty(count - 1)
    np.fill_diagonal(linked, -np.inf)
    penalties = np.zeros(count, np.float32)
    # An upper bound of each group's best affinity, which is made exact only when it is the largest.
    bounds = (linked + averaged).max(axis=1)
    for merge_index in range(count - 1):
        context.check_cancelled()
        while True:
            first = int(bounds.argmax())
            row = linked[first] + averaged[first] + penalties
            second = int(row.argmax())
            if row[second] >= bounds[first]:
                break
            bounds[first] = row[second]
        costs[merge_index] = max(1 - float(row[second]), 0)
        survivor, absorbed = pairs[merge_index] = (first, second) if areas[first] >= areas[second] else (second, first)
        areas[survivor] += areas[absorbed]
        averaged[survivor] += np.float32(areas[absorbed] / areas[survivor]) * (averaged[absorbed] - averaged[survivor])
        linked[survivor] = np.maximum(linked[survivor], linked[absorbed])
        linked[survivor, survivor] = penalties[absorbed] = bounds[absorbed] = -np.inf
        linked[:, survivor], averaged[:, survivor] = linked[survivor], averaged[survivor]
        row = linked[survivor] + averaged[survivor] + penalties
        np.maximum(bounds, row, out=bounds)
        bounds[survivor] = row.max()
    return pairs, costs
