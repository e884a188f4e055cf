"""Finding the overlaps between masks, and matching masks with labelled objects."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask import Box, Mask


class MaskSet:
    """A growing list of masks, which finds those that a mask intersects by their boxes."""

    def __init__(self, masks: Sequence[Mask] = ()) -> None:
        self.masks = list(masks)
        self._boxes = np.array([mask.box for mask in masks], np.int64).reshape(-1, 4)

    def add_mask(self, mask: Mask) -> None:
        if len(self.masks) == len(self._boxes):
            self._boxes = np.resize(self._boxes, (2 * len(self.masks) + 8, 4))
        self._boxes[len(self.masks)] = mask.box
        self.masks.append(mask)

    def find_indices_in_box(self, box: Box) -> list[int]:
        """Return the indices of the masks whose boxes overlap `box`."""
        boxes = self._boxes[: len(self.masks)]
        return list(np.flatnonzero(((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1)).tolist())

    def list_overlaps(self, mask: Mask) -> list[tuple[int, float, float]]:
        """Return for each mask near `mask` its index, their IoU, and their intersection over the smaller area."""
        overlaps = []
        for index in self.find_indices_in_box(mask.box):
            other = self.masks[index]
            area = mask.compute_intersection_area(other)
            overlaps.append((index, area / (mask.area + other.area - area), area / min(mask.area, other.area)))
        return overlaps


def match_masks(
    masks: Sequence[Mask], class_ids: Sequence[int], true_masks: Sequence[Mask], true_class_ids: Sequence[int]
) -> Array:
    """Return whether each of `masks` has an IoU above 0.5 with a true mask of its class that no earlier one has."""
    truth, matched_indices, is_matched = MaskSet(true_masks), set(), np.zeros(len(masks), bool)
    for position, (mask, class_id) in enumerate(zip(masks, class_ids, strict=True)):
        for index, iou, _ in truth.list_overlaps(mask):
            if iou > 0.5 and true_class_ids[index] == class_id and index not in matched_indices:
                matched_indices.add(index)
                is_matched[position] = True
                break
    return is_matched
