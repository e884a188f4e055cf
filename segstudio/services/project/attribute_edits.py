"""The attributes of objects and images: their definitions, and reading and setting their values."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from segstudio.core.errors import ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import ImageKey, ObjectClass
from segstudio.core.slide import Plane
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.object_edits import select_editable_objects
from segstudio.services.project.project import Project, Transaction

IMAGE_DEFINITIONS_PROPERTY = "image_attribute_definitions"

_FLAG_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class AttributeType(StrEnum):
    """The type of an attribute's values. The values are stored in projects."""

    FLAG = "flag"
    CHOICE = "choice"
    NUMBER = "number"
    TEXT = "text"


class AttributeDefinition(NamedTuple):
    """The name and the type of an attribute, and the options of a choice."""

    name: str
    type: AttributeType
    choices: tuple[str, ...] = ()


class AttributeSummary(NamedTuple):
    """The value of one attribute over several objects, or on one image."""

    definition: AttributeDefinition
    value: Any
    """The common value, or None if it is unset or mixed."""
    is_mixed: bool


OCCLUDED = AttributeDefinition("occluded", AttributeType.FLAG)
BUILT_IN_DEFINITIONS = (OCCLUDED, AttributeDefinition("crowd", AttributeType.FLAG))
"""The attributes of every object. Annotation formats map these names to their own fields."""
_BUILT_IN_NAMES = frozenset(definition.name for definition in BUILT_IN_DEFINITIONS)


def get_definitions(project: Project, class_id: int | None) -> list[AttributeDefinition]:
    """Return the attributes defined for the class `class_id`, or for images if it is None.

    Built-in attributes and malformed entries are left out.
    """
    return _parse_definitions(get_stored_definitions(project, class_id), () if class_id is None else _BUILT_IN_NAMES)


def get_attribute_choices(object_class: ObjectClass) -> dict[str, tuple[str, ...]]:
    """Return the options of each choice attribute of `object_class`, by attribute name."""
    definitions = _parse_definitions(object_class.attribute_definitions, _BUILT_IN_NAMES)
    return {item.name: item.choices for item in definitions if item.type == AttributeType.CHOICE}


def add_attribute_choices(object_class: ObjectClass, choices: Mapping[str, Sequence[str]]) -> ObjectClass:
    """Return `object_class` with a choice attribute for each entry of `choices` whose name it does not define."""
    new_entries = {
        name: {"type": AttributeType.CHOICE, "choices": options}
        for name, options in choices.items()
        if name not in object_class.attribute_definitions and name not in _BUILT_IN_NAMES
    }
    definitions = JsonObject.from_mapping({**object_class.attribute_definitions, **new_entries})
    return object_class._replace(attribute_definitions=definitions)


def _parse_definitions(entries: JsonObject, excluded_names: Collection[str]) -> list[AttributeDefinition]:
    definitions = []
    for name, entry in entries.items():
        if isinstance(entry, dict) and entry.get("type") in tuple(AttributeType) and name not in excluded_names:
            choices = entry["choices"] if isinstance(entry.get("choices"), list) else ()
            definitions.append(AttributeDefinition(name, AttributeType(entry["type"]), tuple(map(str, choices))))
    return definitions


def get_stored_definitions(project: Project, class_id: int | None) -> JsonObject:
    """Return the JSON definitions of the class `class_id`, or those of images if it is None."""
    if class_id is None:
        return project.get_property(IMAGE_DEFINITIONS_PROPERTY)
    return project.classes[class_id].attribute_definitions


def get_common_definitions(project: Project, class_ids: Iterable[int]) -> list[AttributeDefinition]:
    """Return the built-in attributes, and those that all of `class_ids`, at least one, define alike."""
    first, *others = (get_definitions(project, class_id) for class_id in class_ids)
    return [*BUILT_IN_DEFINITIONS, *(item for item in first if all(item in other for other in others))]


def summarize_attributes(
    definitions: Sequence[AttributeDefinition], attribute_sets: Iterable[JsonObject]
) -> list[AttributeSummary]:
    """Return a summary for each of `definitions`, and then for each other name in `attribute_sets`.

    The type of an attribute without a definition is inferred from its values. An unset flag counts as false.
    """
    # One call parses the distinct texts several times faster than a call for each.
    rows = json.loads(f"[{','.join({attributes.text: None for attributes in attribute_sets})}]")
    values_by_name: dict[str, list[Any]] = {definition.name: [] for definition in definitions}
    for row in rows:
        for name, value in row.items():
            values_by_name.setdefault(name, []).append(value)
    definitions_by_name = {definition.name: definition for definition in definitions}
    summaries = []
    for name, values in values_by_name.items():
        definition = definitions_by_name.get(name) or AttributeDefinition(name, _infer_type(values))
        values += [None] * (len(values) < len(rows) or not rows)
        if definition.type == AttributeType.FLAG:
            values = list(map(bool, values))
        is_mixed = any(value != values[0] for value in values)
        summaries.append(AttributeSummary(definition, None if is_mixed else values[0], is_mixed))
    return summaries


def format_value(value: Any) -> str:
    """Return the attribute `value` as text, which is empty for None."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def convert_value(definition: AttributeDefinition, value: Any) -> Any:
    """Return `value` in the type of `definition`, or None if it is None or empty text.

    A choice keeps a text that is not among its options. Raise ProjectError if `value` has no equivalent.
    """
    if not (text := format_value(value)).strip():
        return None
    if definition.type == AttributeType.FLAG:
        if (flag := _FLAG_VALUES.get(text.strip().casefold())) is None:
            raise ProjectError(f"The attribute {definition.name} must be true or false; got {text!r}.")
        return flag
    if definition.type != AttributeType.NUMBER:
        return text
    with suppress(ValueError):
        return int(value if isinstance(value, bool) else text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise ProjectError(f"The attribute {definition.name} must be a number, such as 3 or 0.5; got {text!r}.")


def set_object_attribute(
    transaction: Transaction, image_key: ImageKey, ids: Collection[int], definition: AttributeDefinition, value: Any
) -> None:
    """Set the attribute `definition` of the objects with `ids` to `value`. None or empty text unsets it."""
    value = convert_value(definition, value)
    if definition in BUILT_IN_DEFINITIONS:
        value = value or None  # As an import stores them.
    results: dict[str, JsonObject] = {}
    for record in select_editable_objects(transaction, image_key, ids):
        if (text := record.attributes.text) not in results:
            results[text] = _replace_value(record.attributes, definition.name, value)
        transaction.stage_change(record, record._replace(attributes=results[text]))


def set_image_attribute(transaction: Transaction, image: Plane, definition: AttributeDefinition, value: Any) -> None:
    """Set the attribute `definition` of `image` to `value`. None or empty text unsets it."""
    value = convert_value(definition, value)
    record = get_or_add_image_record(transaction, image)
    attributes = _replace_value(record.attributes, definition.name, value)
    transaction.stage_change(record, record._replace(attributes=attributes))


def _replace_value(attributes: JsonObject, name: str, value: Any) -> JsonObject:
    values = {**attributes, name: value}
    if value is None:
        del values[name]
    return JsonObject.from_mapping(values)


def _infer_type(values: Iterable[Any]) -> AttributeType:
    types = set(map(type, values))
    if types <= {bool}:
        return AttributeType.FLAG
    return AttributeType.NUMBER if types <= {int, float} else AttributeType.TEXT
