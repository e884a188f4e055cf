"""The objects whose class the user has corrected, which a change of a classifier leaves as they are."""

from segstudio.core.json_object import JsonObject
from segstudio.services.project.project import Project, Transaction

_PROPERTY_NAME = "class_overrides"
"""The project property with the `object_ids` whose class contradicted the classifiers when a step was edited."""


def read_class_overrides(project: Project) -> frozenset[int]:
    """Return the ids of the objects that are recorded as corrected."""
    ids = project.get_property(_PROPERTY_NAME).get("object_ids")
    return frozenset(item for item in ids if isinstance(item, int)) if isinstance(ids, list) else frozenset()


def stage_class_overrides(transaction: Transaction, object_ids: frozenset[int]) -> None:
    """Record exactly the objects `object_ids` as corrected."""
    value = JsonObject.from_mapping({"object_ids": sorted(object_ids)} if object_ids else {})
    transaction.project.set_property(transaction, _PROPERTY_NAME, value)
