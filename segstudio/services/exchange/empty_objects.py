"""Storing imported shapes without pixels, such as points and lines, in the `source_fields` of their image record."""

from collections.abc import Iterable, Mapping
from typing import Any

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK
from segstudio.io.annotations.base import ClassMask

EMPTY_OBJECTS_KEY = "empty_objects"
"""The key in `ImageRecord.source_fields` whose value is a result of `encode_empty_objects`."""


def encode_empty_objects(class_masks: Iterable[ClassMask]) -> list[dict[str, Any]]:
    """Return every field of `class_masks` except the masks as a JSON value, to store under EMPTY_OBJECTS_KEY."""
    return [
        {
            "class_name": class_mask.class_name,
            "number": class_mask.number,
            "kind": class_mask.geometry.kind.value,
            "rings": [[list(vertex) for vertex in ring] for ring in class_mask.geometry.rings],
            "hole_indices": list(class_mask.geometry.hole_indices),
            "geometry_fields": class_mask.geometry.source_fields.to_dict(),
            "attributes": class_mask.attributes.to_dict(),
            "track_id": class_mask.track_id,
            "source_fields": class_mask.source_fields.to_dict(),
        }
        for class_mask in class_masks
    ]


def decode_empty_objects(source_fields: Mapping[str, Any]) -> list[ClassMask]:
    """Return the shapes that an image record's `source_fields` stores under EMPTY_OBJECTS_KEY, with empty masks."""
    return [
        ClassMask(
            EMPTY_MASK,
            fields["class_name"],
            fields["number"],
            Geometry(
                GeometryKind(fields["kind"]),
                tuple(tuple((x, y) for x, y in ring) for ring in fields["rings"]),
                tuple(fields["hole_indices"]),
                JsonObject.from_mapping(fields["geometry_fields"]),
            ),
            JsonObject.from_mapping(fields["attributes"]),
            fields["track_id"],
            JsonObject.from_mapping(fields["source_fields"]),
        )
        for fields in source_fields.get(EMPTY_OBJECTS_KEY, ())
    ]
