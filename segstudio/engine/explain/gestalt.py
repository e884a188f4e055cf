"""The merge classifier's predictions for a region and its neighbours, with each cue's Shapley value."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats, Ints
from segstudio.core.partition import Partition
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.gestalt.grouping import iterate_merge_rounds
from segstudio.engine.gestalt.merge_classifier import predict_split_logits, predict_split_probability
from segstudio.engine.gestalt.pair_features import COLUMN_CUES, CUES, compute_pair_features
from segstudio.engine.gestalt.region_sums import RegionSums
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.graph.tree_builder import find_joining_merges
from segstudio.engine.methods.gestalt import get_grouping
from segstudio.engine.nn.network import Weights, sigmoid
from segstudio.engine.runtime.context import RunContext

_MAX_NEIGHBOURS = 200


class PairExplanation(NamedTuple):
    """The merge classifier's prediction for the selected region and the region with label `neighbour`."""

    neighbour: int
    merge_probability: float
    """The probability that the two regions, as they are in this cut, belong to one segment."""
    shapley_values: Doubles
    """The contribution of each of CUES to the logit of `merge_probability`."""
    height: float
    """The height at which the merge tree joins the two regions."""
    position: Array
    """(1, 2): the (x, y) centroid of their border in the full-size image."""


class MergeExplanation(NamedTuple):
    """The merge classifier's predictions for one region and its neighbours."""

    baseline_logit: float
    """The merge logit of this image's mean pair features, to which the Shapley values add."""
    labels: Ints
    """(H, W): the region labels at working resolution."""
    pairs: list[PairExplanation]
    """One per neighbour, by descending merge probability."""


def explain_merge_predictions(working_result: WorkingResult, label: int, context: RunContext) -> MergeExplanation:
    """Return the predictions for the region `label` and up to _MAX_NEIGHBOURS of its neighbours."""
    weights = load_model(working_result.params.model)
    partition = working_result.result.partition
    superpixels, region_sums, baseline = context.get_or_compute(
        ("gestalt_baseline", *working_result.cache_key),
        lambda: _replay_grouping(working_result, weights, context),
        lambda cached: 4 * cached[0].base.nbytes,
    )
    labels = working_result.compute_label_lookup(superpixels)
    unique_labels, target_indices = np.unique(labels[1:], return_inverse=True)
    region_sums = region_sums.merge_regions(target_indices.astype(np.int32), len(unique_labels))
    pairs = unique_labels[region_sums.pairs]
    rows = np.flatnonzero((pairs == label).any(axis=1) & pairs.all(axis=1))
    explanations = []
    if len(rows) and partition.tree:
        features = compute_pair_features(region_sums)[rows]
        probabilities = sigmoid(-predict_split_logits(features, weights, context))
        heights = partition.tree.heights[
            find_joining_merges(partition.tree, partition.region_representatives[pairs[rows]] - 1)
        ]
        for row in np.argsort(-probabilities, kind="stable")[:_MAX_NEIGHBOURS]:
            shapley_values = _compute_shapley_values(features[row], baseline, weights, context)
            border = region_sums.borders[rows[row, None]]
            position = working_result.map_to_image(border["x"] / border["length"], border["y"] / border["length"])
            neighbour = int(pairs[rows[row]].sum() - label)
            explanations.append(PairExplanation(neighbour, probabilities[row], shapley_values, heights[row], position))
    return MergeExplanation(
        -predict_split_logits(baseline[None], weights, context)[0], labels[superpixels.base], explanations
    )


def _replay_grouping(
    working_result: WorkingResult, weights: Weights, context: RunContext
) -> tuple[Partition, RegionSums, Floats]:
    """Return the superpixels, their sums, and baseline features: the mean over rounds of each round's mean."""
    superpixels, region_sums = get_grouping(working_result.image, working_result.params, context)
    means = [
        merge_round.features.mean(axis=0)
        for merge_round in iterate_merge_rounds(
            region_sums, lambda _, features: predict_split_probability(features, weights, context), context
        )
    ]
    return superpixels, region_sums, np.mean(means or np.zeros((1, len(COLUMN_CUES))), axis=0, dtype=np.float32)


def _compute_shapley_values(features: Floats, baseline: Floats, weights: Weights, context: RunContext) -> Doubles:
    """Return each cue's exact Shapley value for the merge logit of `features`, relative to `baseline`.

    This is the change in the logit when the cue's columns replace the baseline's, averaged over all orders of cues.
    """
    subsets = np.arange(2 ** len(CUES))
    is_included = (subsets[:, None] >> np.arange(len(CUES)) & 1).astype(bool)
    coalitions = np.where(is_included.repeat([cue.column_count for cue in CUES.values()], axis=1), features, baseline)
    logits = -predict_split_logits(coalitions, weights, context)
    coalition_weights = np.array([1 / (len(CUES) * math.comb(len(CUES) - 1, size)) for size in range(len(CUES))])
    shapley_values = np.empty(len(CUES))
    for cue in range(len(CUES)):
        excluding = subsets[~is_included[:, cue]]
        contributions = logits[excluding | 1 << cue] - logits[excluding]
        shapley_values[cue] = np.sum(coalition_weights[is_included[excluding].sum(axis=1)] * contributions)
    return shapley_values
