"""Edits of a project's classes."""

from collections.abc import Collection, Mapping

import numpy as np

from segstudio.core.errors import ProjectError
from segstudio.core.palette import get_distinct_colours
from segstudio.core.records import ObjectClass, normalize_class_name
from segstudio.services.project.project import Transaction
from segstudio.services.project.protection import describe_class_protection, describe_protection, is_protected

SHORTCUT_KEYS = tuple("123456789")

_MAX_CLASS_COUNT = 5000
# These avoid yellow and cyan, which are the colours of region outlines and of the selection.
_DEFAULT_COLOURS = (0xF0485C, 0x3D8BFF, 0x2FC46B, 0xB865F0, 0xFF9330, 0xFF7AC8, 0x1FB5A8, 0xA9C92F, 0x9C7A54)
_PREFERRED_COLOURS = {"positive": (0xF0485C, 0xFF9330), "negative": (0x3D8BFF,)}


def get_or_add_class(transaction: Transaction, name: str) -> ObjectClass:
    """Return the class called `name`, adding it to `transaction` if none exists."""
    name = normalize_class_name(name)
    matches = (object_class for object_class in transaction.project.classes.values() if object_class.name == name)
    return next(matches, None) or add_class(transaction, name)


def get_or_add_classes(transaction: Transaction, colours: Mapping[str, int | None]) -> dict[str, int]:
    """Return the class id for each name in `colours`, adding the missing classes to `transaction`.

    A new class gets its 0xRRGGBB value from `colours`, or a default colour if that is None.
    """
    classes_by_name = {object_class.name: object_class for object_class in transaction.project.ordered_classes}
    if len(classes_by_name.keys() | colours.keys()) > _MAX_CLASS_COUNT:
        raise ProjectError(
            f"A project can have at most {_MAX_CLASS_COUNT:,} classes; "
            f"got {len(classes_by_name.keys() | colours.keys()):,}."
        )
    for name, colour in colours.items():
        if name not in classes_by_name:
            new_class = create_class_record(classes_by_name.values(), transaction.project.allocate_id(), name)
            classes_by_name[name] = new_class if colour is None else new_class._replace(colour=colour)
            transaction.stage_change(None, classes_by_name[name])
    return {name: classes_by_name[name].id for name in colours}


def add_class(transaction: Transaction, name: str) -> ObjectClass:
    """Add a class called `name` and return it. Raise ProjectError if `name` is invalid or in use."""
    class_id = transaction.project.allocate_id()
    name = _validate_unique_name(transaction, name, None)
    new_class = create_class_record(transaction.project.classes.values(), class_id, name)
    transaction.stage_change(None, new_class)
    return new_class


def create_class_record(existing_classes: Collection[ObjectClass], class_id: int, name: str) -> ObjectClass:
    """Return a class positioned after `existing_classes`, with a colour and a shortcut key that none of them has."""
    used_colours = {object_class.colour for object_class in existing_classes}
    used_keys = {object_class.shortcut_key for object_class in existing_classes}
    candidate_colours = *_PREFERRED_COLOURS.get(name, ()), *_DEFAULT_COLOURS
    fallback_colour = int.from_bytes(get_distinct_colours(np.array(len(existing_classes))).tobytes())
    return ObjectClass(
        class_id,
        max((object_class.position + 1 for object_class in existing_classes), default=0),
        name,
        next((colour for colour in candidate_colours if colour not in used_colours), fallback_colour),
        next((key for key in SHORTCUT_KEYS if key not in used_keys), ""),
    )


def rename_class(transaction: Transaction, class_id: int, name: str) -> None:
    """Rename the class `class_id`. Raise ProjectError if `name` is invalid or in use."""
    old_class = find_class(transaction, class_id)
    transaction.stage_change(old_class, old_class._replace(name=_validate_unique_name(transaction, name, class_id)))


def recolour_class(transaction: Transaction, class_id: int, colour: int) -> None:
    """Set the colour of the class `class_id` to the 0xRRGGBB value `colour`, ignoring any alpha byte."""
    old_class = find_class(transaction, class_id)
    transaction.stage_change(old_class, old_class._replace(colour=colour & 0xFFFFFF))


def set_class_key(transaction: Transaction, class_id: int, key: str) -> None:
    """Set the shortcut `key` of the class `class_id`. A class that already has `key` swaps keys with it."""
    old_class = find_class(transaction, class_id)
    key = key.strip()
    if key and key not in SHORTCUT_KEYS:
        raise ProjectError(f"A class's key must be a digit from 1 to 9, not {key}.")
    for other_class in transaction.project.classes.values():
        if key and other_class.shortcut_key == key:
            transaction.stage_change(other_class, other_class._replace(shortcut_key=old_class.shortcut_key))
    transaction.stage_change(old_class, old_class._replace(shortcut_key=key))


def move_class(transaction: Transaction, class_id: int, offset: int) -> None:
    """Move the class `class_id` by `offset` positions in the class list, stopping at either end."""
    ordered_classes = transaction.project.ordered_classes
    moved_class = find_class(transaction, class_id)
    new_index = max(ordered_classes.index(moved_class) + offset, 0)
    ordered_classes.remove(moved_class)
    ordered_classes.insert(new_index, moved_class)
    for position, object_class in enumerate(ordered_classes):
        transaction.stage_change(object_class, object_class._replace(position=position))


def delete_class(transaction: Transaction, class_id: int) -> None:
    """Delete the class `class_id` and its objects on every image.

    Raise ProjectError if the class, or one of its objects, is hidden or locked.
    """
    project, object_class = transaction.project, find_class(transaction, class_id)
    if object_class.is_hidden or object_class.is_locked:
        raise ProjectError(f"{describe_class_protection(object_class)}, so it cannot be deleted.")
    transaction.stage_change(object_class, None)
    for image_record in project.image_records.values():
        if not project.object_counts[image_record.id, class_id]:
            continue  # Its objects need not be loaded.
        for object_record in project.get_annotation(image_record).objects:
            if object_record.class_id == class_id:
                if is_protected(object_record, project.classes):
                    reason = describe_protection([object_record], project.classes)
                    raise ProjectError(f"{reason} on {image_record.path}, so {object_class.name} cannot be deleted.")
                transaction.stage_change(object_record, None)


def find_class(transaction: Transaction, class_id: int) -> ObjectClass:
    """Return the class `class_id`. Raise ProjectError if it no longer exists."""
    if class_id not in transaction.project.classes:
        raise ProjectError("That class has been deleted. Choose another.")
    return transaction.project.classes[class_id]


def _validate_unique_name(transaction: Transaction, name: str, renamed_class_id: int | None) -> str:
    """Return `name` normalised. Raise ProjectError if a class other than `renamed_class_id` has it."""
    name = normalize_class_name(name)
    if any(
        object_class.name == name and object_class.id != renamed_class_id
        for object_class in transaction.project.classes.values()
    ):
        raise ProjectError(f"There is already a class named {name}.")
    return name
