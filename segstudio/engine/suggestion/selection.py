"""Choosing separate objects among overlapping candidates."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask import Mask
from segstudio.engine.nn.network import sigmoid
from segstudio.engine.suggestion.candidates import Candidates
from segstudio.engine.suggestion.matching import MaskSet

_MIN_LOGIT = -4.0
_MAX_SHARED_FRACTION = 0.4
"""Of the smaller of two objects of one class. Objects of two classes may lie inside each other."""
_MAX_IOU = 0.5
_MIN_GROUP_AREA_RATIO, _MAX_MEMBER_FRACTION, _MIN_INSIDE_FRACTION, _MIN_MEMBER_LOGIT = 3, 0.4, 0.7, -2.0


def select_candidates(candidates: Candidates, logits: Array, example_masks: Sequence[Mask] = ()) -> list[int]:
    """Return the indices of the `candidates` that overlap no better one, nor `example_masks`, by descending logit.

    A candidate that is much larger than the examples is replaced by the separate candidates inside it, if more of
    those are expected to be right. So a heap of objects does not hide its members.
    """
    indices = _suppress_overlaps(candidates, logits, example_masks)
    if example_masks:
        min_area = _MIN_GROUP_AREA_RATIO * np.median([mask.area for mask in example_masks])
        groups = (_split_group(candidates, logits, index, min_area, example_masks) for index in indices)
        indices = sorted({index for group in groups for index in group}, key=lambda index: (-logits[index], index))
    return indices


def _split_group(
    candidates: Candidates, logits: Array, index: int, min_area: float, example_masks: Sequence[Mask]
) -> list[int]:
    """Return the indices of the members of candidate `index`, or only `index` if it is no group."""
    group = candidates.mask_factories[index]()
    if group.area <= min_area or logits[index] < _MIN_MEMBER_LOGIT:
        return [index]
    member_logits, is_same_class = np.full(len(logits), -np.inf), candidates.class_ids == candidates.class_ids[index]
    for other in np.flatnonzero((logits > _MIN_MEMBER_LOGIT) & is_same_class).tolist():
        mask = candidates.mask_factories[other]()
        is_small = mask.area < _MAX_MEMBER_FRACTION * group.area
        if is_small and mask.compute_intersection_area(group) > _MIN_INSIDE_FRACTION * mask.area:
            member_logits[other] = logits[other]
    members = _suppress_overlaps(candidates, member_logits, example_masks)
    return members if len(members) > 1 and sigmoid(logits[members]).sum() > sigmoid(logits[index]) else [index]


def _suppress_overlaps(candidates: Candidates, logits: Array, excluded_masks: Sequence[Mask]) -> list[int]:
    kept, excluded = MaskSet(), MaskSet(excluded_masks)
    indices: list[int] = []
    for index in np.argsort(-logits, kind="stable")[: np.count_nonzero(logits > _MIN_LOGIT)].tolist():
        mask, class_id = candidates.mask_factories[index](), candidates.class_ids[index]
        if not mask or any(fraction > _MAX_SHARED_FRACTION for _, _, fraction in excluded.list_overlaps(mask)):
            continue
        if not any(
            iou > _MAX_IOU or (fraction > _MAX_SHARED_FRACTION and candidates.class_ids[indices[other]] == class_id)
            for other, iou, fraction in kept.list_overlaps(mask)
        ):
            kept.add_mask(mask)
            indices.append(index)
    return indices
