"""A change of attribute definitions, with the renaming and conversion of the values that they describe."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from segstudio.core.errors import ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import ImageRecord, ObjectRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.attribute_edits import (
    BUILT_IN_DEFINITIONS,
    IMAGE_DEFINITIONS_PROPERTY,
    AttributeDefinition,
    AttributeType,
    convert_value,
    get_definitions,
    get_stored_definitions,
)
from segstudio.services.project.class_edits import find_class
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.protection import describe_protection, is_protected

_MAX_NAME_LENGTH = 100
# COCO and CVAT exports write fields of their own under these attribute names.
_EXPORTED_NAMES = ("track_id", "rotation")


class DefinitionEdit(NamedTuple):
    """A definition, and the name under which its values are stored so far, which is None for a new one."""

    old_name: str | None
    definition: AttributeDefinition


class AttributeMigration:
    """Replaces the definitions of the class `class_id`, or of images if it is None, with those of `edits`.

    Call `compute_changes` on any thread, confirm `lost_count` with the user, and then call `stage_changes`.
    The constructor raises ProjectError if a definition is invalid.
    """

    def __init__(self, project: Project, class_id: int | None, edits: Sequence[DefinitionEdit]) -> None:
        _validate_definitions([edit.definition for edit in edits], class_id is not None)
        self._class_id, self._edits, self._revision = class_id, edits, project.revision
        self._old_definitions = {item.name: item for item in get_definitions(project, class_id)}
        self._read_objects = project.create_object_reader()
        self._image_records = [
            record
            for record in project.image_records.values()
            if class_id is None or project.object_counts[record.id, class_id]
        ]
        self._new_attributes: list[tuple[ImageRecord | ObjectRecord, JsonObject]] = []
        self._lossy_records: list[ImageRecord | ObjectRecord] = []
        self.lost_count = 0
        """The number of values that are deleted: removed, not convertible, or replaced by a renamed attribute."""

    def compute_changes(self, context: RunContext) -> AttributeMigration:
        """Compute the new attributes of every affected record, and return self."""
        for index, image_record in enumerate(self._image_records):
            context.report_progress(index / len(self._image_records))
            records: Sequence[ImageRecord | ObjectRecord] = (
                [image_record]
                if self._class_id is None
                else [record for record in self._read_objects(image_record) if record.class_id == self._class_id]
            )
            for record in records:
                values, lost_count = self._migrate_values(record.attributes.to_dict())
                if (attributes := JsonObject.from_mapping(values)).text != record.attributes.text:
                    self._new_attributes.append((record, attributes))
                if lost_count:
                    self._lossy_records.append(record)
                    self.lost_count += lost_count
        return self

    def stage_changes(self, transaction: Transaction) -> AttributeMigration:
        """Stage the definitions and values, and return self.

        Hidden and locked objects are migrated too. Raise ProjectError if one of them would lose a value, or if the
        project has changed since the migration was created.
        """
        project = transaction.project
        if project.revision != self._revision:
            raise ProjectError("The project changed while the attributes were being updated. Try again.")
        lossy_objects = (record for record in self._lossy_records if isinstance(record, ObjectRecord))
        if protected := [record for record in lossy_objects if is_protected(record, project.classes)]:
            raise ProjectError(f"{describe_protection(protected, project.classes)}, and would lose attribute values.")
        transaction.may_change_protected = True
        for record, attributes in self._new_attributes:
            transaction.stage_change(record, record._replace(attributes=attributes))
        stored = get_stored_definitions(project, self._class_id)
        entries = {name: entry for name, entry in stored.items() if name not in self._old_definitions}
        for _, (name, attribute_type, choices) in self._edits:
            entries[name] = {"type": attribute_type, **({"choices": choices} if choices else {})}
        if self._class_id is None:
            project.set_property(transaction, IMAGE_DEFINITIONS_PROPERTY, JsonObject.from_mapping(entries))
        else:
            old_class = find_class(transaction, self._class_id)
            transaction.stage_change(
                old_class, old_class._replace(attribute_definitions=JsonObject.from_mapping(entries))
            )
        return self

    def _migrate_values(self, old_values: dict[str, Any]) -> tuple[dict[str, Any], int]:
        """Return `old_values` under the new definitions, and the number of values that are lost."""
        # A definition adopts the imported values of its name. Those of a renamed attribute take precedence.
        targets = {item.name: item for _, item in self._edits if item.name not in self._old_definitions}
        targets |= {old_name: definition for old_name, definition in self._edits if old_name is not None}
        values: dict[str, Any] = {}
        for name, value in old_values.items():
            old_definition, target = self._old_definitions.get(name), targets.get(name)
            if target is None:
                if old_definition is None:
                    values[name] = value
            elif old_definition and old_definition.type == target.type:
                values[target.name] = value
            elif old_definition or target.name not in values:
                try:
                    converted = convert_value(target, value)
                except ProjectError:
                    continue
                if converted is not None:
                    values[target.name] = converted
        return values, len(old_values) - len(values)


def _validate_definitions(definitions: Sequence[AttributeDefinition], is_for_objects: bool) -> None:
    """Raise ProjectError if one of `definitions` has an invalid, repeated or reserved name, or lacks choices."""
    reserved_names = [*(item.name for item in BUILT_IN_DEFINITIONS), *_EXPORTED_NAMES] if is_for_objects else []
    names = [definition.name for definition in definitions]
    for name, attribute_type, choices in definitions:
        has_controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
        if not name or len(name) > _MAX_NAME_LENGTH or has_controls:
            raise ProjectError(
                f"An attribute name must be one line of 1 to {_MAX_NAME_LENGTH} characters; got {name!r}."
            )
        if name in reserved_names:
            raise ProjectError(f"The attribute name {name} is reserved: objects have it already.")
        if names.count(name) > 1:
            raise ProjectError(f"Two attributes are named {name}.")
        if attribute_type == AttributeType.CHOICE and not choices:
            raise ProjectError(f"The attribute {name} is a choice, and needs options, separated by commas.")
        if is_for_objects and name == "score" and attribute_type != AttributeType.NUMBER:
            raise ProjectError("The attribute score must be a number, since exports write it as a confidence.")
