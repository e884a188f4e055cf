"""The patch network's input features: each patch's appearance, and its relation to the prompts.

The shipped weights depend on the order and the scaling of these features, so a change requires retraining.
"""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Floats, Ints
from segstudio.engine.cutout.grabcut.patches import Patches
from segstudio.engine.gestalt.input_planes import COLOUR_HISTOGRAMS, TEXTURE_HISTOGRAMS
from segstudio.engine.runtime.jit import kernel

PATCH_FEATURE_COUNT = 56

_MAX_PATH_COST = 100.0
_MAX_COMPARED_SEEDS = 24


class PatchPrompts(NamedTuple):
    """The prompts and the previous prediction, with one value for each of N patches."""

    box: Doubles | None
    """(left, top, right, bottom) in the units of the patches' centres."""
    box_coverage: Doubles
    """The fraction of each patch that is inside the box."""
    included: Bools
    """Whether an include stroke crosses each patch."""
    excluded: Bools
    """Whether an exclude stroke does."""
    latest: Bools
    """Whether the latest stroke does."""
    previous_coverage: Array
    """The fraction of each patch that is in the previous prediction."""


def compute_patch_features(patches: Patches, prompts: PatchPrompts) -> Floats:
    """Return the (N, PATCH_FEATURE_COUNT) features of `patches`, given `prompts`."""
    is_outside = prompts.box_coverage < 0.7 if prompts.box is not None else np.zeros(len(prompts.box_coverage), bool)
    latest_sign = 1 if (prompts.latest & prompts.included).any() else -1
    include_affinities = _compute_seed_affinities(patches, prompts.included)
    if prompts.previous_coverage.any():
        foreground_weights = prompts.previous_coverage
    else:
        foreground_weights = include_affinities[2] ** 2 if prompts.included.any() else prompts.box_coverage
    columns = [
        *patches.descriptors.T,
        *_compute_box_features(patches, prompts),
        *include_affinities,
        *_compute_seed_affinities(patches, prompts.excluded),
        *(latest_sign * affinity for affinity in _compute_seed_affinities(patches, prompts.latest)),
        *_compute_path_affinities(patches, patches.descriptors[:, 1] > 0),  # To the crop's border.
        *(outside_affinities := _compute_path_affinities(patches, is_outside)),
        outside_affinities[0] ** 6,
        outside_affinities[1] ** 4,
        *_compute_likelihood_ratios(patches, foreground_weights),
        prompts.included * 2.0 - prompts.excluded * 2.0,
        (2 * prompts.previous_coverage - 1) * prompts.previous_coverage.any(),
        np.log1p((prompts.included | prompts.excluded).sum()).clip(max=3) - 1,
    ]
    features = np.empty((len(patches.areas), PATCH_FEATURE_COUNT), np.float32)
    for index, column in zip(range(PATCH_FEATURE_COUNT), columns, strict=True):
        features[:, index] = column
    return features


def _compute_box_features(patches: Patches, prompts: PatchPrompts) -> list[Array | float]:
    """Return 12 features of each patch's position in the box, all zero without a box.

    They express the prior that an object extends nearly to every side of its box, and seldom into the corners.
    """
    if prompts.box is None:
        return [0.0] * 12
    centre, half_size = (prompts.box[2:] + prompts.box[:2]) / 2, (prompts.box[2:] - prompts.box[:2]) / 2
    dx, dy = ((patches.centres - centre) / half_size).clip(-1.5, 1.5).T
    depths = (half_size - np.abs(patches.centres - centre)).min(axis=1)
    offsets = np.stack([dx, -dx, dy, -dy])
    previous_extents = offsets.max(
        axis=1, where=prompts.previous_coverage > 0.5, initial=0 if prompts.previous_coverage.any() else 1.5
    )
    central_weights, edge_weights = np.exp(-3 * (dx**2 + dy**2)) * (depths > 0), (np.abs(depths) < 0.04) * 1.0
    return [
        1.0,
        2 * prompts.box_coverage - 1,
        1 - 2 * abs(dx),
        1 - 2 * abs(dy),
        dy,
        1 - np.hypot(dx, dy),
        np.tanh(15 * depths),
        np.log(half_size.prod()) / 2 + 1.5,
        3 * (offsets - previous_extents[:, None]).max(axis=0).clip(0, 0.7) * prompts.box_coverage,
        *_compute_likelihood_ratios(patches, prompts.box_coverage),
        _compute_likelihood_ratios(patches, central_weights, edge_weights)[0],
    ]


def _compute_seed_affinities(patches: Patches, seeds: Bools) -> list[Array]:
    """Return 8 affinities of each patch to the nearest of `seeds`: by distance, by path cost and by colour."""
    if not seeds.any():
        return [np.zeros(len(seeds))] * 8
    sample = np.flatnonzero(seeds)[:: seeds.sum() // _MAX_COMPARED_SEEDS + 1]
    distances = np.sqrt(((patches.centres[:, None] - patches.centres[sample]) ** 2).sum(axis=2).min(axis=1))
    roots = np.sqrt(patches.histograms[:, COLOUR_HISTOGRAMS].reshape(len(seeds), -1))
    bhattacharyya = np.einsum("nb,sb->ns", roots, roots[sample]).max(axis=1) / 3
    by_tree, by_boundary, by_colour = _compute_path_affinities(patches, seeds)
    return [
        np.exp(-distances / 0.05),
        1 / (1 + 4 * distances),
        by_tree,
        by_tree**6,
        by_boundary,
        by_boundary**4,
        by_colour,
        bhattacharyya**4,
    ]


def _compute_path_affinities(patches: Patches, seeds: Bools) -> list[Array]:
    """Return 3 affinities that are 1 at `seeds`, and decrease with the cost of the cheapest path from one.

    The three costs are the greatest merge height, the summed boundary strength and the summed colour change.
    """
    costs = np.tile(np.where(seeds, 0, _MAX_PATH_COST), (3, 1))
    for row, edge_costs in enumerate((patches.merge_heights, *patches.edge_costs)):
        _relax_path_costs(patches.pairs, edge_costs, row == 0, costs[row])
    return [np.maximum(1 - costs[0], 0), 1 / (1 + costs[1]), 1 / (1 + costs[2])]


def _compute_likelihood_ratios(patches: Patches, foreground: Doubles, background: Array | None = None) -> list[Array]:
    """Return GrabCut's unary term, the log-likelihood ratio of foreground to background, for colour and for texture.

    The two histogram models weight each patch by `foreground` and by `background`, which defaults to its complement.
    """
    weights = np.stack([foreground, 1 - foreground if background is None else background]) * patches.areas
    weights = weights.astype(np.float32)
    models = np.einsum("sn,nhb->shb", weights, patches.histograms) / (weights.sum(axis=1)[:, None, None] + 1e-9) + 2e-3
    ratios = np.einsum("nhb,hb->nh", patches.histograms, np.log(models[0] / models[1]))
    return [
        np.tanh(ratios[:, COLOUR_HISTOGRAMS].sum(axis=1) / 4) * 2,
        np.tanh(ratios[:, TEXTURE_HISTOGRAMS].sum(axis=1)),
    ]


@kernel
def _relax_path_costs(pairs: Ints, edge_costs: Doubles, is_minimax: bool, costs: Doubles) -> None:
    """Lower each node's entry in `costs`, in place, to the cost of the cheapest path over the edges `pairs`.

    A path costs the maximum of its `edge_costs` if `is_minimax`, and otherwise their sum. On a graph this small,
    Bellman-Ford sweeps in alternating directions are faster than a priority queue.
    """
    has_changed, is_reversed = True, False
    while has_changed:
        has_changed = False
        is_reversed = not is_reversed
        for index in range(len(pairs)):
            edge = len(pairs) - 1 - index if is_reversed else index
            for end in range(2):
                source, target = pairs[edge, end], pairs[edge, 1 - end]
                cost = max(costs[source], edge_costs[edge]) if is_minimax else costs[source] + edge_costs[edge]
                if cost < costs[target]:
                    costs[target], has_changed = cost, True
