"""Staging imported classes, images and objects in a transaction, without duplicating what the project has."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

from segstudio.core.errors import AnnotationError
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.records import BACKGROUND_NAME, ImageRecord, ImageStatus, ObjectClass, ObjectRecord
from segstudio.io.annotations.base import AttributeChoices, ClassMask
from segstudio.services.exchange.empty_objects import EMPTY_OBJECTS_KEY, encode_empty_objects
from segstudio.services.project.attribute_edits import add_attribute_choices
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.project import Transaction

_SOURCE_FIELDS_PROPERTY = "source_fields"


def import_data_set_fields(transaction: Transaction, source_fields: JsonObject) -> None:
    """Add to the project's data set fields those of `source_fields` that it lacks."""
    project = transaction.project
    existing_fields = project.get_property(_SOURCE_FIELDS_PROPERTY)
    if (merged_fields := _merge_source_fields(existing_fields, source_fields)) != existing_fields:
        project.set_property(transaction, _SOURCE_FIELDS_PROPERTY, merged_fields)


def import_classes(
    transaction: Transaction,
    colours: Mapping[str, int | None],
    class_fields: Mapping[str, JsonObject],
    attribute_choices: Mapping[str, AttributeChoices],
    format: str,
) -> dict[str, int]:
    """Add the missing classes of `colours` in order, and return the ids by name.

    Each class gains the `class_fields` and `attribute_choices` that it lacks.
    A background class gets at least an empty entry for `format`, since an export leaves out one without source fields.
    """
    class_ids = get_or_add_classes(transaction, colours)
    for name, class_id in class_ids.items():
        object_class = transaction.project.classes.get(class_id) or transaction.changes[class_id].after
        assert isinstance(object_class, ObjectClass)
        source_fields = _merge_source_fields(object_class.source_fields, class_fields.get(name, EMPTY_JSON))
        if object_class.is_background and not source_fields:
            source_fields = JsonObject.from_mapping({format: {}})
        new_class = add_attribute_choices(object_class, attribute_choices.get(name, {}))
        transaction.stage_change(object_class, new_class._replace(source_fields=source_fields))
    return class_ids


def import_image(
    transaction: Transaction,
    imported_record: ImageRecord,
    class_masks: Sequence[ClassMask],
    empty_objects: Sequence[ClassMask],
    class_ids: Mapping[str, int],
    replace_objects: bool,
) -> int:
    """Stage one image's record and objects, and return the number of `class_masks` that it did not have.

    The existing split, attributes and source fields take precedence unless `replace_objects` is true. Raise
    AnnotationError if the image's size differs from that in its existing record.
    """
    project = transaction.project
    old_record = project.image_records.get(imported_record.image_key)
    if old_record and old_record.shape != imported_record.shape:
        raise AnnotationError(
            f"Nothing was imported. {old_record.path} has changed its size since it was annotated, "
            f"from {old_record.width} × {old_record.height} to {imported_record.width} × {imported_record.height}."
        )
    record = old_record or imported_record._replace(id=project.allocate_id())
    transaction.stage_change(old_record, record)  # The image precedes its objects in the transaction.
    old_objects = project.get_annotation(old_record).objects
    added_count = _import_objects(transaction, record.id, old_objects, class_masks, class_ids, replace_objects)
    class_names = {class_mask.class_name for class_mask in class_masks}
    if not replace_objects:
        class_names |= {project.classes[old_object.class_id].name for old_object in old_objects}
    preferred, fallback = (imported_record, record) if replace_objects else (record, imported_record)
    source_fields = _merge_source_fields(preferred.source_fields, fallback.source_fields).to_dict()
    old_shapes = source_fields.pop(EMPTY_OBJECTS_KEY, [])
    if shapes := _merge_empty_objects([] if replace_objects else old_shapes, encode_empty_objects(empty_objects)):
        source_fields[EMPTY_OBJECTS_KEY] = shapes
    new_record = record._replace(
        status=_choose_status(record.status, class_names, bool(added_count)),
        split=preferred.split or fallback.split,
        attributes=JsonObject.from_mapping(_merge_mappings(preferred.attributes, fallback.attributes)),
        source_fields=JsonObject.from_mapping(source_fields),
    )
    transaction.stage_change(old_record, new_record)
    return added_count


def _import_objects(
    transaction: Transaction,
    image_record_id: int,
    old_objects: Sequence[ObjectRecord],
    class_masks: Sequence[ClassMask],
    class_ids: Mapping[str, int],
    replace_objects: bool,
) -> int:
    """Stage `class_masks` with ascending ids, and return how many have no duplicate in `old_objects`.

    A duplicate has the same class and pixels, and accounts for one of `class_masks` only. With `replace_objects` it
    takes the imported fields, and the other `old_objects` are deleted.
    """
    duplicates: dict[tuple[int, bytes], deque[ObjectRecord]] = defaultdict(deque)
    for old_object in old_objects:
        duplicates[old_object.class_id, old_object.mask.span_bounds.tobytes()].append(old_object)
        if replace_objects:
            transaction.stage_change(old_object, None)
    added_count = 0
    object_id = 0
    for class_mask in class_masks:
        class_id = class_ids[class_mask.class_name]
        candidates = duplicates.get((class_id, class_mask.mask.span_bounds.tobytes()))
        duplicate = candidates.popleft() if candidates else None
        added_count += duplicate is None
        if duplicate and not replace_objects:
            continue
        object_id = duplicate.id if duplicate and duplicate.id > object_id else transaction.project.allocate_id()
        new_object = ObjectRecord(
            object_id,
            image_record_id,
            class_id,
            class_mask.mask,
            class_mask.geometry,
            class_mask.attributes,
            class_mask.track_id,
            class_mask.z_order,
            class_mask.source_fields,
        )
        transaction.stage_change(None, new_object)
    return added_count


def _choose_status(old_status: str, class_names: set[str], has_new_objects: bool) -> str:
    """Return a status with which a default export includes an image whose objects have `class_names`."""
    if not class_names:
        return ImageStatus.EMPTY
    if not has_new_objects or old_status == ImageStatus.DONE:
        return old_status
    return ImageStatus.DONE if {name.casefold() for name in class_names} == {BACKGROUND_NAME} else ImageStatus.TODO


def _merge_empty_objects(old_shapes: list[dict[str, Any]], new_shapes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `old_shapes`, followed by those `new_shapes` that no old shape equals in all but its number."""
    old_counts = Counter(json.dumps(shape | {"number": 0}) for shape in old_shapes)
    shapes = list(old_shapes)
    for shape in new_shapes:
        old_counts[key := json.dumps(shape | {"number": 0})] -= 1
        if old_counts[key] < 0:
            shapes.append(shape)
    return shapes


def _merge_source_fields(preferred: JsonObject, fallback: JsonObject) -> JsonObject:
    """Return `preferred`, with the formats and each format's top-level fields that only `fallback` has."""
    merged = _merge_mappings(preferred, fallback)
    for format_name, fields in fallback.items():
        if isinstance(fields, dict) and isinstance(merged[format_name], dict):
            merged[format_name] = _merge_mappings(merged[format_name], fields)
    return JsonObject.from_mapping(merged)


def _merge_mappings(preferred: Mapping[str, Any], fallback: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `preferred` in order, followed by those of `fallback` with other keys."""
    return {**preferred, **{key: value for key, value in fallback.items() if key not in preferred}}
