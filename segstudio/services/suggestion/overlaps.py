"""Applying an overlap policy to the objects that accepted suggestions become."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from segstudio.core.geometry import GeometryKind
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.intersections import compute_intersection_areas
from segstudio.engine.masks.specks import find_new_specks
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Transaction
from segstudio.services.project.protection import is_protected

_MIN_NESTED_FRACTION = 0.7
"""Objects of two classes are nested, as a nucleus in a cell is, if they share this fraction of the smaller one."""


def resolve_overlaps(
    transaction: Transaction,
    existing_objects: Sequence[ObjectRecord],
    new_objects: Sequence[ObjectRecord],
    overlap_policy: OverlapPolicy,
) -> list[ObjectRecord]:
    """Return `new_objects` after `overlap_policy`, some perhaps empty, and stage the changes of `existing_objects`.

    Of two new objects, the earlier keeps the shared pixels. Boxes, new polygons and nested objects may overlap.
    """
    if overlap_policy == OverlapPolicy.OVERLAP or not new_objects:
        return list(new_objects)
    records, offset = [*existing_objects, *new_objects], len(existing_objects)
    batch = MaskBatch.from_masks([record.mask for record in records])
    pairs = compute_intersection_areas(batch, np.zeros(len(records), np.int64))
    winners_by_loser = defaultdict(list)
    for first, second, area in np.column_stack(pairs)[pairs[1] >= offset].tolist():
        if not _may_overlap(records[first], records[second], area):
            is_taken = overlap_policy == OverlapPolicy.REPLACE and first < offset
            if is_taken and not is_protected(records[first], transaction.project.classes):
                winners_by_loser[first].append(second)
            else:
                winners_by_loser[second].append(first)
    # New objects come first, so that an existing one loses only the pixels that they keep.
    for index in sorted(winners_by_loser, key=lambda index: (index < offset, index)):
        record = records[index]
        mask = record.mask - Mask.from_union(records[winner].mask for winner in winners_by_loser[index])
        records[index] = record.replace_mask(mask - find_new_specks(record.mask, mask))
        if index < offset:
            transaction.stage_change(record, records[index] if records[index].mask else None)
    return records[offset:]


def _may_overlap(record: ObjectRecord, new_record: ObjectRecord, shared_area: int) -> bool:
    is_nested = shared_area >= _MIN_NESTED_FRACTION * min(record.mask.area, new_record.mask.area)
    return (
        record.geometry.kind == GeometryKind.BOX
        or new_record.geometry.kind != GeometryKind.MASK
        or (is_nested and record.class_id != new_record.class_id)
    )
