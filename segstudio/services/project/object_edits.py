"""Edits of an image's objects, staged in a transaction.

The functions take object ids, and look up the records inside the transaction, when the write lock is held. A speck is a
tiny disconnected component of a mask, and a pinhole is a tiny hole in it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum

from segstudio.core.annotation import Annotation
from segstudio.core.errors import ProjectError
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import ImageKey, ImageRecord, ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.masks.boxes import get_valid_part
from segstudio.engine.masks.precedence import subtract_earlier_masks
from segstudio.engine.masks.specks import find_new_pinholes, find_new_specks, select_components
from segstudio.services.project.class_edits import find_class
from segstudio.services.project.image_edits import get_image_key, get_or_add_image_record
from segstudio.services.project.project import Transaction
from segstudio.services.project.protection import is_protected


class OverlapPolicy(StrEnum):
    """What painting does with pixels that belong to another object: skip them, share them or take them."""

    AVOID = "avoid"
    OVERLAP = "overlap"
    REPLACE = "replace"


OVERLAP_POLICY_TITLES = {
    OverlapPolicy.AVOID: "Go around others",
    OverlapPolicy.OVERLAP: "Overlap others",
    OverlapPolicy.REPLACE: "Take from others",
}


def paint_masks(
    transaction: Transaction,
    image: Plane,
    masks: Sequence[Mask],
    class_id: int | Sequence[int],
    target_id: int | None,
    overlap_policy: OverlapPolicy,
) -> list[int]:
    """Add each of `masks` as a new object of `class_id`, or add them all to the object `target_id` if it exists.

    `class_id` may have an entry for each mask. Objects that `transaction` deletes are no obstacles. Return the ids of
    the objects that received pixels.
    """
    annotation = transaction.project.get_annotation_by_key(get_image_key(transaction.project, image))
    target = next(iter(annotation.select_objects([target_id])), None) if target_id else None
    if overlap_policy != OverlapPolicy.OVERLAP and annotation.objects:
        union = Mask.from_union(masks)
        ignored_ids = {target_id, *(key for key, change in transaction.changes.items() if change.after is None)}
        other_records = [record for record in annotation.find_objects_in_box(union.box) if record.id not in ignored_ids]
        masks = _subtract_objects(
            transaction.context.iterate_items(masks),
            _select_obstacles(transaction, other_records, union, overlap_policy),
        )
        if overlap_policy == OverlapPolicy.REPLACE:
            union = Mask.from_union(masks)
            for record in other_records:
                _replace_mask(transaction, record, record.mask - union)
    if not any(masks):
        return []
    image_record = get_or_add_image_record(transaction, image)
    if target:
        _replace_mask(transaction, target, target.mask | Mask.from_union(masks))
        return [target.id]
    class_ids = class_id if isinstance(class_id, Sequence) else [class_id] * len(masks)
    new_records = [
        ObjectRecord(transaction.project.allocate_id(), image_record.id, mask_class_id, mask)
        for mask, mask_class_id in zip(masks, class_ids, strict=True)
        if mask
    ]
    for record in new_records:
        transaction.stage_change(None, record)
    return [record.id for record in new_records]


def redraw_object(
    transaction: Transaction,
    image: Plane,
    class_id: int,
    object_id: int | None,
    mask: Mask,
    initial: Annotation,
    overlap_policy: OverlapPolicy,
    excluded: Mask = EMPTY_MASK,
) -> list[int]:
    """Set the mask of the object `object_id`, or of a new object, to `mask`, which is being refined interactively.

    `overlap_policy` is applied to the objects of `initial`, the annotation before the refinement, so pixels that an
    earlier mask took from them are restored. Resolving overlaps leaves no specks in any object. Pixels in `excluded`
    are never added to the mask. Return a list with the object's id, or an empty list if it has no pixels.
    """
    current_records = {
        record.id: record
        for record in transaction.project.get_annotation_by_key(get_image_key(transaction.project, image)).objects
    }
    original = Mask.from_union(record.mask for record in initial.select_objects([object_id or 0]))
    added = mask - original
    obstacles = _select_obstacles(transaction, initial.find_objects_in_box(added.box), added, overlap_policy)
    if obstacles or overlap_policy == OverlapPolicy.AVOID:
        mask -= (occupied := added & Mask.from_union(record.mask for record in obstacles))
        mask -= find_new_specks(mask | occupied, mask, keep=original)
        added &= mask
    classes = transaction.project.classes
    nearby_ids = {other.id for other in initial.find_objects_in_box(added.box)}
    for record in initial.objects if overlap_policy == OverlapPolicy.REPLACE else ():
        is_affected = record.id in nearby_ids or current_records.get(record.id) is not record
        if is_affected and record.id != object_id and not is_protected(current_records.get(record.id, record), classes):
            remainder = record.mask - added
            fragments = find_new_specks(record.mask, remainder)
            # Fragments join the object that disconnected them, as they would otherwise be pinholes in it.
            mask |= select_components(mask | (fragments - excluded), mask) if fragments else EMPTY_MASK
            updated = record.replace_mask(remainder - fragments)
            if updated.mask or record.id in current_records:
                transaction.stage_change(current_records.get(record.id), updated if updated.mask else None)
    if object_id is None:
        return paint_masks(transaction, image, [mask], class_id, None, OverlapPolicy.OVERLAP)
    _replace_mask(transaction, current_records[object_id], mask)
    return [object_id] if mask else []


def assign_regions(
    transaction: Transaction,
    image: Plane,
    regions: Mask,
    class_id: int,
    object_id: int | None,
    overlap_policy: OverlapPolicy,
) -> list[int]:
    """Add computed `regions` to the object `object_id`, or to a new one, without creating specks.

    Return a list with the object's id, or an empty list if other objects cover all of `regions`.
    """
    annotation = transaction.project.get_annotation_by_key(get_image_key(transaction.project, image))
    target = next(iter(annotation.select_objects([object_id or 0])), None)
    original = target.mask if target else EMPTY_MASK
    other_records = [other for other in annotation.find_objects_in_box(regions.box) if other is not target]
    if overlap_policy == OverlapPolicy.AVOID and not any(_subtract_objects([regions], other_records)):
        return []
    # A tiny region that is assigned by itself is intentional, so it is kept.
    mask = original | regions
    mask -= find_new_specks(original, mask, keep=original | (regions - find_new_specks(EMPTY_MASK, regions)))
    mask |= get_valid_part(find_new_pinholes(original, mask), image)
    return redraw_object(transaction, image, class_id, target.id if target else None, mask, annotation, overlap_policy)


def erase_pixels(
    transaction: Transaction, image_key: ImageKey, mask: Mask, ids: Collection[int], exact: bool = True
) -> None:
    """Subtract `mask` from the objects with `ids`, or from all objects if `ids` is empty.

    Unless `exact` is set, the specks and pinholes that this would create are removed.
    """
    for record in transaction.project.get_annotation_by_key(image_key).find_objects_in_box(mask.box):
        if (not ids or record.id in ids) and record.mask & mask and transaction.skip_protected([record]):
            remainder = record.mask - mask
            if not exact:
                # Specks of the erased region create no pinholes, but a tiny region that is erased by itself does.
                remainder |= find_new_pinholes(record.mask, remainder) & find_new_specks(EMPTY_MASK, mask)
                remainder -= find_new_specks(record.mask, remainder)
            _replace_mask(transaction, record, remainder)


def delete_objects(transaction: Transaction, image_key: ImageKey, ids: Collection[int]) -> None:
    """Delete the objects with `ids`."""
    for record in select_editable_objects(transaction, image_key, ids):
        transaction.stage_change(record, None)


def set_object_class(transaction: Transaction, image_key: ImageKey, ids: Collection[int], class_id: int) -> None:
    """Assign the objects with `ids` to the class `class_id`."""
    for record in select_editable_objects(transaction, image_key, ids):
        transaction.stage_change(record, record._replace(class_id=find_class(transaction, class_id).id))


def merge_objects(transaction: Transaction, image_key: ImageKey, ids: Collection[int]) -> list[int]:
    """Merge the objects with `ids` into the largest, which keeps its other fields, and return a list with its id."""
    objects = sorted(select_editable_objects(transaction, image_key, ids), key=lambda record: -record.mask.area)
    for record in objects[1:]:
        transaction.stage_change(record, None)
    for largest in objects[:1]:
        _replace_mask(transaction, largest, Mask.from_union(record.mask for record in objects))
    return [record.id for record in objects[:1]]


def replace_object_masks(
    transaction: Transaction,
    image_key: ImageKey,
    new_masks: Mapping[ObjectRecord, Sequence[Mask]],
    overlap_policy: OverlapPolicy,
) -> list[int]:
    """Give each object in `new_masks` its first mask, and add its other masks as new objects of its class.

    The new objects share its attributes, but not its track id or its imported fields, which include its original id.
    Unless `overlap_policy` is OVERLAP, an object gains only pixels that no other object has or has just gained. Return
    the ids of all these objects. Raise ProjectError if one has changed since `new_masks` was computed.
    """
    annotation = transaction.project.get_annotation_by_key(image_key)
    ids = []
    if set(annotation.select_objects(record.id for record in new_masks)) != set(new_masks):
        raise ProjectError("The objects changed while the edit was being computed. Try again.")
    records = transaction.skip_protected(new_masks)
    first_masks = [new_masks[record][0] for record in records]
    if overlap_policy != OverlapPolicy.OVERLAP:
        iterate_items = transaction.context.iterate_items
        added_masks = [mask - record.mask for record, mask in zip(iterate_items(records), first_masks, strict=True)]
        if any(added_masks):
            occupied = Mask.from_union(record.mask for record in annotation.objects)
            free_masks = subtract_earlier_masks([occupied, *added_masks])[1:]
            first_masks = [
                mask if free.area == added.area else mask - (added - free)
                for mask, added, free in zip(iterate_items(first_masks), added_masks, free_masks, strict=True)
            ]
    for original_record, first_mask in zip(records, first_masks, strict=True):
        extra_masks = new_masks[original_record][1:]
        _replace_mask(transaction, original_record, first_mask)
        new_records = [
            original_record.replace_mask(mask)._replace(
                id=transaction.project.allocate_id(), track_id=None, source_fields=EMPTY_JSON
            )
            for mask in extra_masks
        ]
        for record in new_records:
            transaction.stage_change(None, record)
        ids += [original_record.id, *(record.id for record in new_records)]
    return ids


def list_drawn_ids(transaction: Transaction, image_record: ImageRecord) -> list[int]:
    """Return the ids of the objects of `image_record` that are added, reshaped, or reclassified outside a track."""
    return [
        after.id
        for before, after in transaction.changes.values()
        if isinstance(after, ObjectRecord)
        and after.image_record_id == image_record.id
        and (
            not isinstance(before, ObjectRecord)
            or before.mask != after.mask
            or (before.class_id != after.class_id and before.track_id is None)
        )
    ]


def select_editable_objects(transaction: Transaction, image_key: ImageKey, ids: Collection[int]) -> list[ObjectRecord]:
    """Return the objects with `ids` on the image `image_key`, skipping those that are hidden or locked."""
    return transaction.skip_protected(transaction.project.get_annotation_by_key(image_key).select_objects(ids))


def _select_obstacles(
    transaction: Transaction, records: list[ObjectRecord], mask: Mask, overlap_policy: OverlapPolicy
) -> list[ObjectRecord]:
    """Return those of `records` whose pixels `mask` must leave out. REPLACE takes none from a protected object."""
    if overlap_policy != OverlapPolicy.REPLACE:
        return records if overlap_policy == OverlapPolicy.AVOID else []
    classes = transaction.project.classes
    obstacles = [record for record in records if is_protected(record, classes) and record.mask & mask]
    transaction.skip_protected(obstacles)
    return obstacles


def _subtract_objects(masks: Iterable[Mask], other_records: Sequence[ObjectRecord]) -> list[Mask]:
    """Return each of `masks` without the pixels of `other_records`.

    Bounding boxes are tested first, because among thousands of masks, most overlap no object.
    """
    annotation = Annotation(tuple(other_records))
    return [
        mask - Mask.from_union(record.mask for record in neighbours)
        if (neighbours := annotation.find_objects_in_box(mask.box))
        else mask
        for mask in masks
    ]


def _replace_mask(transaction: Transaction, original_record: ObjectRecord, mask: Mask) -> None:
    """Replace the mask of `original_record` with `mask`, or delete the object if `mask` is empty."""
    transaction.stage_change(original_record, original_record.replace_mask(mask) if mask else None)
