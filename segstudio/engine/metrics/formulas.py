"""The formulas of the scores, from contingency tables and boundary masks."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.labels import VOID_LABEL
from segstudio.engine.regions.contingency import ContingencyTable

# The distance within which boundary pixels match, as a fraction of the image diagonal.
_BOUNDARY_TOLERANCE = 0.0075


def find_scored_pixels(reference: Ints, valid: Bools | None) -> Bools | None:
    """Return the pixels that are `valid` and not void in `reference`. Raise SegStudioError if void leaves none."""
    if reference.min() > VOID_LABEL:
        return valid
    is_scored = (reference != VOID_LABEL) & (True if valid is None else valid)
    if not is_scored.any():
        raise SegStudioError("Every valid pixel of the truth is void, so there is nothing to score.")
    return np.asarray(is_scored)


def compute_covering(table: ContingencyTable) -> float:
    """Return the mean of each reference region's best IoU in `table`, weighted by the region's area."""
    return float(
        np.sum(_compute_group_maxima(table.reference_labels, table.ious) * table.reference_areas) / table.total_area
    )


def compute_achievable_accuracy(table: ContingencyTable) -> float:
    """Return the pixel accuracy if each result region in `table` took its best reference label."""
    return float(_compute_group_maxima(table.result_labels, table.intersections).sum() / table.total_area)


def compute_rand_index(table: ContingencyTable) -> float:
    """Return the fraction of pixel pairs on which the two labellings of `table` agree."""
    joint_pairs, result_pairs, reference_pairs, all_pairs = table.count_pixel_pairs()
    return _divide_or_one(all_pairs + 2 * joint_pairs - result_pairs - reference_pairs, all_pairs)


def compute_adjusted_rand_index(table: ContingencyTable) -> float:
    """Return the Rand index of `table`, corrected for chance."""
    joint_pairs, result_pairs, reference_pairs, all_pairs = table.count_pixel_pairs()
    expected_pairs = _divide_or_one(result_pairs, all_pairs) * reference_pairs
    return _divide_or_one(joint_pairs - expected_pairs, (result_pairs + reference_pairs) / 2 - expected_pairs)


def compute_foreground_iou(table: ContingencyTable) -> float:
    """Return the intersection over union of the labels above 0 in `table`."""
    intersection, area_sum = table.measure_foreground()
    return _divide_or_one(intersection, area_sum - intersection)


def compute_foreground_dice(table: ContingencyTable) -> float:
    """Return the Dice coefficient of the labels above 0 in `table`."""
    intersection, area_sum = table.measure_foreground()
    return _divide_or_one(2 * intersection, area_sum)


def compute_object_f1(table: ContingencyTable) -> float:
    """Return the F1 score of the labels above 0 in `table`, matched one to one at an IoU of at least 0.5."""
    is_match = (table.ious >= 0.5) & (table.result_labels > 0) & (table.reference_labels > 0)
    # An object split into exact halves has an IoU of 0.5 with both, but counts as one match.
    match_count = is_match.sum() - sum(np.sum(np.bincount(labels[is_match]) > 1) for labels in table[:2])
    object_count = np.count_nonzero(table.result_areas[1:]) + np.count_nonzero(table.reference_areas[1:])
    return _divide_or_one(2 * match_count, int(object_count))


def compute_missed_fraction(table: ContingencyTable) -> float:
    """Return the fraction of the reference's objects in `table` that lie mostly in the result's background."""
    is_in_background = table.find_background_regions()[table.result_labels]
    background_areas = np.bincount(table.reference_labels, table.intersections * is_in_background)
    return _compute_background_fraction(table.reference_areas[1:], background_areas[1:])


def compute_invented_fraction(table: ContingencyTable) -> float:
    """Return the fraction of the result's objects in `table` that lie mostly in the reference's background."""
    is_object = ~table.find_background_regions()
    background_areas = np.bincount(table.result_labels, table.intersections * (table.reference_labels == 0))
    return _compute_background_fraction(table.result_areas[is_object], background_areas[is_object])


def _compute_background_fraction(areas: Doubles, background_areas: Doubles) -> float:
    """Return the fraction of the non-zero `areas` that are more than half `background_areas`, or 0 if there is none."""
    return int(np.count_nonzero(2 * background_areas > areas)) / max(int(np.count_nonzero(areas)), 1)


def compute_boundary_precision_recall(
    labels: Ints, references: Sequence[Ints], scored_masks: Sequence[Bools | None]
) -> Doubles:
    """Return the boundary precision and recall of `labels` (H, W) against each of `references`, as (references, 2)."""
    rows = []
    for index, (reference, valid) in enumerate(zip(references, scored_masks, strict=True)):
        if not index or valid is not scored_masks[index - 1]:
            result_boundary, near_result = _find_boundary(labels, valid)
        reference_boundary, near_reference = _find_boundary(reference, valid)
        precision = _divide_or_one(near_reference[result_boundary].sum(), result_boundary.sum())
        recall = _divide_or_one(near_result[reference_boundary].sum(), reference_boundary.sum())
        rows.append((precision, recall))
    return np.array(rows)


def _divide_or_one(numerator: float | np.integer, denominator: float | np.integer) -> float:
    """Return the ratio, or the perfect score of 1 if `denominator` is 0."""
    return float(numerator / denominator) if denominator else 1.0


def _compute_group_maxima(groups: Array, values: Doubles) -> Doubles:
    maxima = np.zeros(groups.max() + 1)
    np.maximum.at(maxima, groups, values)
    return maxima


def _find_boundary(labels: Ints, valid: Bools | None) -> tuple[Bools, Bools]:
    """Return masks of the boundary pixels of `labels`, and of the pixels within the tolerance of one.

    A boundary pixel differs from its right or lower neighbour, and both are valid.
    """
    boundary = np.zeros(labels.shape, bool)
    for pixels, neighbours in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        is_different = labels[pixels] != labels[neighbours]
        boundary[pixels] |= is_different if valid is None else is_different & valid[pixels] & valid[neighbours]
    distances = cv2.distanceTransform((~boundary).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return boundary, distances <= _BOUNDARY_TOLERANCE * math.hypot(*labels.shape)
