"""Adding the records of another version of a project."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from segstudio.core.errors import ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import (
    SUGGESTION_MARKER_PREFIX,
    ImageRecord,
    ImageStatus,
    ObjectClass,
    ObjectRecord,
    PinnedRun,
    SuggestionRecord,
)
from segstudio.io.project.database import ProjectDatabase
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.project import Transaction


def merge_version(transaction: Transaction, other_path: Path) -> int:
    """Add the records and field values that only the project file `other_path` has. Return the number of objects added.

    Ids are not comparable between versions, so classes and properties match by name, images by path and plane, and
    objects and suggestions by class and mask. Where both versions have a value, that of this project is kept.
    """
    with closing(ProjectDatabase(other_path)) as database:
        other_mirror = database.mirror
    project = transaction.project
    class_ids = _merge_classes(transaction, other_mirror)
    added_count = 0
    for other_record in other_mirror.read_image_records():
        image_record = project.image_records.get(other_record.image_key)
        if image_record and image_record.shape != other_record.shape:
            raise ProjectError(
                f"Cannot merge {other_path.name}: {image_record.path} has shape "
                f"{other_record.shape} there and {image_record.shape} here."
            )
        image_id = image_record.id if image_record else project.allocate_id()
        objects = project.get_annotation(image_record).objects
        object_count = _merge_mask_records(
            transaction, image_id, class_ids, objects, other_mirror.read_objects(other_record)
        )
        suggestions = project.list_suggestions(image_record)
        _merge_mask_records(transaction, image_id, class_ids, suggestions, other_mirror.read_suggestions(other_record))
        if image_record is None:
            transaction.stage_change(None, other_record._replace(id=image_id))
        else:
            status = _merge_statuses(image_record, other_record, bool(objects), bool(object_count))
            transaction.stage_change(
                image_record, _fill_unset_fields(image_record, other_record)._replace(status=status)
            )
        added_count += object_count
    for _, name, value in other_mirror.read_properties():
        if not name.startswith(SUGGESTION_MARKER_PREFIX):
            project.set_property(transaction, name, _add_missing_keys(project.get_property(name), value))
    for run in map(PinnedRun._make, other_mirror.read_table("runs")):
        if all(run[1:] != existing_run[1:] for existing_run in project.list_pinned_runs(run.pixel_hash)):
            transaction.stage_change(None, run._replace(id=project.allocate_id()))
    return added_count


def _merge_classes(transaction: Transaction, other_mirror: DatabaseMirror) -> dict[int, int]:
    """Merge the classes of `other_mirror`, and return each one's id in this project by its id there."""
    other_classes = sorted(other_mirror.read_classes(), key=lambda record: record.position)
    ids_by_name = get_or_add_classes(transaction, {record.name: record.colour for record in other_classes})
    for other_class in other_classes:
        class_id = ids_by_name[other_class.name]
        own_class = transaction.project.classes.get(class_id) or transaction.changes[class_id].after
        assert isinstance(own_class, ObjectClass)
        transaction.stage_change(own_class, _fill_unset_fields(own_class, other_class))
    return {record.id: ids_by_name[record.name] for record in other_classes}


def _merge_mask_records[RecordType: (ObjectRecord, SuggestionRecord)](
    transaction: Transaction,
    image_id: int,
    class_ids: Mapping[int, int],
    own_records: Sequence[RecordType],
    other_records: Sequence[RecordType],
) -> int:
    """Merge `other_records` into the `own_records` of the image `image_id`, and return the number added."""
    transaction.may_change_protected = True  # They only gain fields, which would otherwise be lost.
    records_by_key = {(record.class_id, record.mask.span_bounds.tobytes()): record for record in own_records}
    added_count = 0
    for other_record in other_records:
        class_id = class_ids[other_record.class_id]
        if own_record := records_by_key.get((class_id, other_record.mask.span_bounds.tobytes())):
            transaction.stage_change(own_record, _fill_unset_fields(own_record, other_record))
        else:
            record_id = transaction.project.allocate_id()
            transaction.stage_change(
                None, other_record._replace(id=record_id, image_record_id=image_id, class_id=class_id)
            )
            added_count += 1
    return added_count


def _fill_unset_fields[RecordType: (ObjectClass, ImageRecord, ObjectRecord, SuggestionRecord)](
    record: RecordType, other_record: RecordType
) -> RecordType:
    """Return `record` with the values of `other_record` in each optional field that has its default."""
    values: dict[str, Any] = {}
    for name, default in record._field_defaults.items():
        value = getattr(record, name)
        if isinstance(value, JsonObject):
            values[name] = _add_missing_keys(value, getattr(other_record, name))
        elif value == default:
            values[name] = getattr(other_record, name)
    return record._replace(**values)


def _add_missing_keys(value: JsonObject, other_value: JsonObject) -> JsonObject:
    missing_values = {key: other_value[key] for key in other_value if key not in value}
    return JsonObject.from_mapping({**value, **missing_values}) if missing_values else value


def _merge_statuses(
    image_record: ImageRecord, other_record: ImageRecord, has_objects: bool, gains_objects: bool
) -> str:
    """Return the status of a merged image.

    An image with objects from both versions needs review, since one object may be present with two different masks.
    """
    if has_objects and gains_objects:
        return ImageStatus.REVIEW
    return (
        other_record.status
        if not has_objects and (gains_objects or image_record.status == ImageStatus.TODO)
        else image_record.status
    )
