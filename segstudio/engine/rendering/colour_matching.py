"""Colour matching between results, so that overlapping regions have the same colour in every pane."""

import math
from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.palette import NEUTRAL_INDEX, get_distinct_colours
from segstudio.core.partition import Partition
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.runtime.jit import kernel

_SAMPLE_COUNT = 16_000
_MAX_SEPARATED_COUNT, _CANDIDATE_COUNT, _MIN_COLOUR_DISTANCE = 24, 40, 25
_MIN_IOU = 0.02
_MIN_BACKGROUND_FRACTION = 0.8


def subsample_labels(partition: Partition) -> Ints:
    """Return the labels of `partition` on a grid of about _SAMPLE_COUNT pixels, enough to estimate overlaps."""
    step = max(round((partition.base.size / _SAMPLE_COUNT) ** 0.5), 1)
    return partition.label_lookup[partition.base[step // 2 :: step, step // 2 :: step]]


def match_colours(partition: Partition, other_samples: Sequence[Ints]) -> Ints:
    """Return a palette index for each label of `partition`.

    `other_samples` holds the palette indices of other results on the grid of `subsample_labels`. Regions are matched to
    those colours one to one, greedily by descending IoU. An unmatched region keeps its default index, which is the base
    label that identifies it.
    """
    colour_indices = partition.region_representatives.copy()
    sample = subsample_labels(partition)
    if not other_samples or not sample.size:
        return colour_indices
    # Offsets keep the samples apart in one table, which is much faster than a table for each.
    others, label_count = np.stack(other_samples).reshape(len(other_samples), -1), len(colour_indices)
    offsets, index_count = np.arange(len(others), dtype=np.int32)[:, None], int(others.max()) + 1
    table = ContingencyTable.from_labels(sample.ravel() + label_count * offsets, others + index_count * offsets)
    labels, candidates, ious = table.result_labels % label_count, table.reference_labels % index_count, table.ious
    order = np.argsort(-ious, kind="stable")
    order = order[(labels[order] > 0) & (candidates[order] > 0) & (ious[order] >= _MIN_IOU)]
    is_matched = np.zeros(len(colour_indices), bool)
    is_used = np.zeros(max(colour_indices.max(), candidates.max()) + 1, bool)
    _assign_greedily(labels[order], candidates[order], is_matched, is_used, colour_indices)
    # An unmatched region whose default index went to a matched region gets a new one.
    has_conflict = ~is_matched & is_used[colour_indices]
    colour_indices[has_conflict] = colour_indices.max() + 1 + np.arange(np.count_nonzero(has_conflict))
    if partition.count <= _MAX_SEPARATED_COUNT:
        _separate_colours(colour_indices, (np.argsort(~is_matched[1:], kind="stable") + 1).tolist())
    return colour_indices


def _separate_colours(colour_indices: Ints, labels: Sequence[int]) -> None:
    """Give each of `labels` whose colour resembles that of an earlier one the most distinct of some unused colours."""
    candidates = np.append(colour_indices[labels], colour_indices.max() + 1 + np.arange(_CANDIDATE_COUNT))
    colours = [tuple(colour) for colour in get_distinct_colours(candidates).tolist()]
    for position, label in enumerate(labels[1:], 1):

        def measure_distance(index: int, earlier_colours: list[tuple[int, ...]] = colours[:position]) -> float:
            return min(math.dist(colours[index], colour) for colour in earlier_colours)

        if measure_distance(position) < _MIN_COLOUR_DISTANCE:
            index = max(range(len(labels), len(colours)), key=measure_distance)
            colour_indices[label], colours[position] = candidates[index], colours[index]


def neutralize_background(colour_indices: Ints, sample: Ints) -> Ints:
    """Return `colour_indices` with a neutral colour for a region that has most of `sample`, a grid of those indices."""
    counts = np.bincount(sample.ravel(), minlength=1)
    if (index := counts.argmax()) == 0 or counts[index] < _MIN_BACKGROUND_FRACTION * sample.size:
        return colour_indices
    return np.where(colour_indices == index, np.int32(NEUTRAL_INDEX), colour_indices)


@kernel
def _assign_greedily(labels: Array, candidates: Array, is_matched: Bools, is_used: Bools, colour_indices: Ints) -> None:
    for index in range(len(labels)):
        label, candidate = labels[index], candidates[index]
        if not (is_matched[label] or is_used[candidate]):
            colour_indices[label] = candidate
            is_matched[label] = True
            is_used[candidate] = True
