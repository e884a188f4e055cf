"""Hierarchical merging in rounds. Each round recomputes the pair features and makes the most probable merges."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Bools, Doubles, Floats, Ints
from segstudio.core.merge_tree import MergeTree
from segstudio.core.partition import Partition
from segstudio.engine.gestalt.merge_classifier import predict_split_probability
from segstudio.engine.gestalt.pair_features import compute_pair_features
from segstudio.engine.gestalt.pixel_features import compute_pixel_features
from segstudio.engine.gestalt.region_sums import RegionSums
from segstudio.engine.gestalt.superpixels import compute_superpixels
from segstudio.engine.graph.agglomeration import merge_by_average_linkage
from segstudio.engine.graph.tree_builder import complete_merge_tree
from segstudio.engine.nn.network import Weights
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel

SplitPredictor = Callable[[RegionSums, Floats], Doubles]
"""Maps region sums and their pair features to the probability that each pair lies in different segments."""

_MERGE_FRACTION_PER_ROUND = 0.4


class MergeRound(NamedTuple):
    """One round of merging: the regions at its start, and the merges made."""

    region_sums: RegionSums
    features: Floats
    """(pairs, features): the pair features of `region_sums`."""
    merges: Ints
    """(merges, 2): the surviving and the absorbed region of each merge."""
    heights: Doubles
    """The height of each merge, which is at least that of the merges that formed its two regions."""
    next_indices: Ints
    """The index of each region in the next round."""


class Grouping(NamedTuple):
    """Superpixels with their merge tree."""

    partition: Partition
    region_sums: RegionSums
    """The sums of the superpixels, which are the tree's leaves."""


def compute_grouping(
    lab: Floats, valid: Bools | None, weights: Weights, seed_count: int, context: RunContext
) -> Grouping:
    """Divide `lab` (3, H, W) into superpixels, usually at least `seed_count`, and build their merge tree.

    `valid` marks the pixels that have data, and is None if all do.
    """
    pixel_features = compute_pixel_features(lab, valid, weights, context.create_subcontext(0, 0))
    silent_context = replace(context, on_progress=None)
    superpixels = compute_superpixels(pixel_features, seed_count, context.create_subcontext(0.45, 0.55))
    region_sums = RegionSums.from_partition(superpixels, pixel_features, context.create_subcontext(0.55, 0.7))
    del pixel_features
    tree = build_merge_tree(
        region_sums,
        lambda _, features: predict_split_probability(features, weights, silent_context),
        context.create_subcontext(0.7, 1),
    )
    return Grouping(replace(superpixels, tree=tree), region_sums)


def iterate_merge_rounds(
    region_sums: RegionSums, predict_split: SplitPredictor, context: RunContext
) -> Iterator[MergeRound]:
    """Yield rounds of merging by the probabilities from `predict_split`, until no two regions are adjacent."""
    initial_count = len(region_sums.regions)
    region_heights = np.zeros(len(region_sums.regions))
    while len(region_sums.pairs):
        region_count = len(region_sums.regions)
        features = compute_pair_features(region_sums)
        round_context = context.create_subcontext(1 - region_count / initial_count, 1 - region_count / initial_count)
        lengths, areas = region_sums.borders["length"], region_sums.regions["area"]
        max_merges = max(int(_MERGE_FRACTION_PER_ROUND * region_count), 1)
        merges, heights = merge_by_average_linkage(
            region_sums.pairs, predict_split(region_sums, features), lengths, areas, max_merges, round_context
        )
        roots = np.arange(region_count, dtype=np.int32)
        _propagate_merges(merges, heights, region_heights, roots)
        is_root = roots == np.arange(region_count)
        next_indices = (np.cumsum(is_root, dtype=np.int32) - 1)[roots]
        yield MergeRound(region_sums, features, merges, heights, next_indices)
        region_sums = region_sums.merge_regions(next_indices, region_count - len(merges))
        region_heights = region_heights[is_root]


def build_merge_tree(region_sums: RegionSums, predict_split: SplitPredictor, context: RunContext) -> MergeTree:
    """Return the merge tree whose leaves are the regions of `region_sums`, with its merges sorted by height."""
    leaf_count = len(region_sums.regions)
    pairs, heights = np.empty((leaf_count - 1, 2), np.int32), np.empty(leaf_count - 1)
    leaf_indices = np.arange(leaf_count, dtype=np.int32)
    merge_count = 0
    for merge_round in iterate_merge_rounds(region_sums, predict_split, context):
        rows = slice(merge_count, merge_count + len(merge_round.merges))
        pairs[rows], heights[rows] = leaf_indices[merge_round.merges], merge_round.heights
        leaf_indices = np.delete(leaf_indices, merge_round.merges[:, 1])
        merge_count = rows.stop
    # A merge of a later round can be lower than an unrelated merge of an earlier round.
    order = np.argsort(heights[:merge_count], kind="stable")
    pairs[:merge_count], heights[:merge_count] = pairs[order], heights[order]
    return complete_merge_tree(pairs, heights, merge_count, region_sums.regions["area"])


@kernel
def _propagate_merges(merges: Ints, heights: Doubles, region_heights: Doubles, roots: Ints) -> None:
    """Make `heights` monotonic along the tree, update `region_heights`, and store each region's root in `roots`."""
    for merge in range(len(merges)):
        survivor, absorbed = merges[merge, 0], merges[merge, 1]
        region_heights[survivor] = heights[merge] = max(
            heights[merge], region_heights[survivor], region_heights[absorbed]
        )
    for merge in range(len(merges) - 1, -1, -1):
        roots[merges[merge, 1]] = roots[merges[merge, 0]]
