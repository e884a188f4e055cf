"""Finding the suggestions that duplicate an object, or each other."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import SuggestionRecord
from segstudio.engine.masks.intersections import compute_intersection_areas

_MIN_DUPLICATE_IOU = 0.5


class _HasMask(Protocol):
    @property
    def mask(self) -> Mask: ...


def drop_duplicates[Item: _HasMask](
    items: list[Item], existing_masks: Sequence[Mask], is_mutual: bool = False
) -> list[Item]:
    """Return `items` without those that duplicate one of `existing_masks` or, if `is_mutual`, an earlier kept item."""
    if not items or not (existing_masks or (is_mutual and len(items) > 1)):
        return items
    offset, dropped_indices = len(existing_masks), set()
    for first, second in _find_duplicate_pairs([*existing_masks, *(item.mask for item in items)]).tolist():
        if first < offset <= second or (is_mutual and first >= offset and first not in dropped_indices):
            dropped_indices.add(second)
    return [item for index, item in enumerate(items, offset) if index not in dropped_indices]


def list_duplicates(records: list[SuggestionRecord], object_masks: Sequence[Mask]) -> list[SuggestionRecord]:
    """Return those of `records` that duplicate one of `object_masks`."""
    kept_ids = {record.id for record in drop_duplicates(records, object_masks)}
    return [record for record in records if record.id not in kept_ids]


def _find_duplicate_pairs(masks: Sequence[Mask]) -> Array:
    """Return (N, 2): the indices `first` < `second` of each pair of `masks` that are duplicates, ordered by `first`."""
    batch = MaskBatch.from_masks(masks)
    first, second, areas = compute_intersection_areas(batch, np.zeros(len(masks), np.int64))
    is_duplicate = areas >= _MIN_DUPLICATE_IOU * (batch.areas[first] + batch.areas[second] - areas)
    pairs = np.column_stack([first, second])[is_duplicate]
    return pairs[np.argsort(pairs[:, 0], kind="stable")]
