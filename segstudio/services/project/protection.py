"""The protection of hidden and locked objects from edits.

An object is protected if it or its class is hidden or locked. Every transaction is validated before it is committed,
so no edit can change one. An edit that applies to each object separately calls `Transaction.skip_protected`.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array, Bools
from segstudio.core.errors import ProjectError
from segstudio.core.records import ImageRecord, ObjectClass, ObjectRecord, Record

type Classes = Mapping[int, ObjectClass]


class ProtectedObjectError(ProjectError):
    """An edit was rejected because it would change a hidden or locked object."""


def get_object_numbers(annotation: Annotation) -> Array:
    """Return the number that is shown for each object: its id, as in measurement tables and the Python API."""
    return annotation.ids


def is_protected(record: ObjectRecord, classes: Classes) -> bool:
    """Return whether `record`, or its class among `classes`, is hidden or locked."""
    object_class = classes.get(record.class_id, record)  # The class may be staged, and not yet committed.
    return record.is_hidden or record.is_locked or object_class.is_hidden or object_class.is_locked


def match_visible_objects(annotation: Annotation, classes: Classes) -> Bools:
    """Return for each object of `annotation` whether neither it nor its class is hidden."""
    hidden_ids = [object_class.id for object_class in classes.values() if object_class.is_hidden]
    return ~(annotation.hidden_flags | np.isin(annotation.class_ids, hidden_ids))


def match_editable_objects(annotation: Annotation, classes: Classes) -> Bools:
    """Return for each object of `annotation` whether neither it nor its class is hidden or locked."""
    locked_ids = [object_class.id for object_class in classes.values() if object_class.is_locked]
    is_locked = annotation.locked_flags | np.isin(annotation.class_ids, locked_ids)
    return match_visible_objects(annotation, classes) & ~is_locked


def describe_protection(records: Collection[ObjectRecord], classes: Classes) -> str:
    """Return why `records` are protected, as a clause such as "Object 12 is locked"."""
    items = {(record.is_hidden, record.is_locked) for record in records}
    own_classes = [classes[class_id] for class_id in {record.class_id for record in records}]
    items |= {(object_class.is_hidden, object_class.is_locked) for object_class in own_classes}
    state = " or ".join(name for index, name in enumerate(("hidden", "locked")) if any(item[index] for item in items))
    if len(own_classes) == 1 and (own_classes[0].is_hidden or own_classes[0].is_locked):
        return describe_class_protection(own_classes[0])
    if len(records) == 1:
        return f"Object {next(iter(records)).id} is {state.replace(' or ', ' and ')}"
    return f"{len(records):,} objects are {state}"


def describe_class_protection(object_class: ObjectClass) -> str:
    """Return why the objects of `object_class` are protected, as a clause such as "The class cat is locked"."""
    return f"The class {object_class.name} is {'hidden' if object_class.is_hidden else 'locked'}"


def validate_changes(changes: Iterable[tuple[Record | None, Record | None]], classes: Classes) -> None:
    """Raise ProtectedObjectError if one of `changes` deletes a protected object, or changes its content.

    Its flags and imported fields may change. It may be moved to another image record, and is deleted with its own.
    """
    protected_records, stale_image_ids = [], set()
    for before, after in changes:
        if isinstance(before, ObjectRecord):
            if is_protected(before, classes) and _get_content(before) != _get_content(after):
                protected_records.append(before)
        elif isinstance(before, ImageRecord) and (
            not isinstance(after, ImageRecord) or (before.shape, before.pixel_hash) != (after.shape, after.pixel_hash)
        ):
            stale_image_ids.add(before.id)
    if records := [record for record in protected_records if record.image_record_id not in stale_image_ids]:
        raise ProtectedObjectError(f"{describe_protection(records, classes)}, so nothing was changed.")


def validate_new_objects(changes: Iterable[tuple[Record | None, Record | None]], object_class: ObjectClass) -> None:
    """Raise ProtectedObjectError if one of `changes` adds an object of `object_class`, and that is hidden or locked.

    This applies to drawing, whose result could not be seen or corrected. An import may add such objects.
    """
    if (object_class.is_hidden or object_class.is_locked) and any(
        before is None and isinstance(after, ObjectRecord) and after.class_id == object_class.id
        for before, after in changes
    ):
        raise ProtectedObjectError(f"{describe_class_protection(object_class)}, so nothing was drawn.")


def _get_content(record: Record | None) -> object:
    if isinstance(record, ObjectRecord):
        return record.class_id, record.mask, record.geometry, record.attributes, record.z_order
    return None
