"""Edits of how objects are presented: their hidden and locked flags, and their front-to-back order."""

from collections.abc import Collection
from typing import Any

from segstudio.core.records import ImageKey
from segstudio.services.project.class_edits import find_class
from segstudio.services.project.object_edits import select_editable_objects
from segstudio.services.project.project import Transaction

HIDDEN, LOCKED = "is_hidden", "is_locked"
"""The names of the two flags, which are fields of both ObjectRecord and ObjectClass."""


def set_object_flag(
    transaction: Transaction, image_key: ImageKey, ids: Collection[int], flag: str, value: bool
) -> None:
    """Set `flag`, which is HIDDEN or LOCKED, to `value` for the objects with `ids`."""
    fields: dict[str, Any] = {flag: value}
    for record in transaction.project.get_annotation_by_key(image_key).select_objects(ids):
        if getattr(record, flag) != value:
            transaction.stage_change(record, record._replace(**fields))


def set_class_flag(transaction: Transaction, class_id: int, flag: str, value: bool) -> None:
    """Set `flag`, which is HIDDEN or LOCKED, to `value` for the class `class_id`. Its objects keep their own flags."""
    fields: dict[str, Any] = {flag: value}
    object_class = find_class(transaction, class_id)
    transaction.stage_change(object_class, object_class._replace(**fields))


def clear_flag(transaction: Transaction, image_key: ImageKey, flag: str) -> None:
    """Clear `flag` for every class, and for every object of the image `image_key`."""
    for class_id in transaction.project.classes:
        set_class_flag(transaction, class_id, flag, False)
    ids = transaction.project.get_annotation_by_key(image_key).ids.tolist()
    set_object_flag(transaction, image_key, ids, flag, False)


def reorder_objects(transaction: Transaction, image_key: ImageKey, ids: Collection[int], to_front: bool) -> None:
    """Move the objects with `ids` in front of all others, or behind them, keeping their order among themselves."""
    records = select_editable_objects(transaction, image_key, ids)
    moved_ids, sign = {record.id for record in records}, 1 if to_front else -1
    objects = transaction.project.get_annotation_by_key(image_key).objects
    other_orders = [sign * record.z_order for record in objects if record.id not in moved_ids]
    if records and other_orders:
        offset = max(other_orders) + 1 - min(sign * record.z_order for record in records)
        for record in records if offset > 0 else ():
            transaction.stage_change(record, record._replace(z_order=record.z_order + sign * offset))
