"""Converting between a COCO annotation's other fields and an object's attributes, track id and imported fields."""

import math
from collections.abc import Iterable
from typing import Any

from segstudio.core.geometry import Geometry
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import ClassMask
from segstudio.io.annotations.formats.coco.fields import SHAPE_KEYS, Record, get_fields, get_record, wrap_fields

_SHARED_ATTRIBUTE_NAMES = ("crowd", "score")
"""The object attributes that are top-level fields of an annotation."""
_RESERVED_ATTRIBUTE_NAMES = (*_SHARED_ATTRIBUTE_NAMES, "rotation", "track_id", "")
"""The keys of CVAT's `attributes` that do not become object attributes."""


def create_object(
    annotation: Record,
    index: int | None,
    mask: Mask,
    geometry: Geometry,
    class_name: str,
    needs_source_fields: bool = True,
) -> ClassMask:
    """Return the unnumbered object for `annotation`, which is at `index` in the `annotations` of an instances file."""
    record = annotation.copy()
    attributes: Record = {}
    track_id = None
    if isinstance(cvat_attributes := annotation.get("attributes"), dict):
        attributes = {
            name: value
            for name, value in cvat_attributes.items()
            if name not in _RESERVED_ATTRIBUTE_NAMES and (isinstance(value, bool | str) or _is_number(value))
        }
        other_attributes = {name: value for name, value in cvat_attributes.items() if name not in attributes}
        record["attributes"] = other_attributes
        if type(cvat_attributes.get("track_id")) is int and 0 <= cvat_attributes["track_id"] < 2**63:
            track_id = other_attributes.pop("track_id")
        if "rotation" in get_fields(geometry.source_fields):
            other_attributes["rotation"] = 0.0  # The value for an edited shape.
    if annotation.get("iscrowd") in ("0", "1"):
        record["iscrowd"] = int(annotation["iscrowd"])
    if record.get("iscrowd"):
        attributes["crowd"] = True
    if _is_number(annotation.get("score")):
        attributes["score"] = record.pop("score")
    source_fields = EMPTY_JSON
    if needs_source_fields:
        record |= {key: None for key in SHAPE_KEYS if key in record}
        source_fields = wrap_fields({"record": record, "index": index})
    return ClassMask(mask, class_name, 0, geometry, JsonObject.from_mapping(attributes), track_id, source_fields)


def number_objects(objects: Iterable[ClassMask]) -> list[ClassMask]:
    """Return `objects` numbered from 1 as an export numbers them, followed by those without pixels."""
    ordered_objects = sorted(objects, key=lambda class_mask: not class_mask.mask)
    return [class_mask._replace(number=number) for number, class_mask in enumerate(ordered_objects, 1)]


def create_annotation(class_mask: ClassMask, ids: Record, shape: Record) -> Record:
    """Return the annotation for `class_mask`, with the id fields `ids` and the result `shape` of `encode_shapes`."""
    record = get_record(class_mask.source_fields)
    annotation: Record = record | ids | {key: shape[key] for key in SHAPE_KEYS if key in shape}
    if not (record or class_mask.attributes or class_mask.track_id is not None or "rotation" in shape):
        annotation["iscrowd"] = 0
        return annotation
    is_crowd = bool(class_mask.attributes.get("crowd"))
    if "iscrowd" not in record or bool(record["iscrowd"]) != is_crowd:
        annotation["iscrowd"] = int(is_crowd)
    if "score" in class_mask.attributes:
        annotation["score"] = class_mask.attributes["score"]
    attributes = {name: value for name, value in class_mask.attributes.items() if name not in _SHARED_ATTRIBUTE_NAMES}
    if class_mask.track_id is not None:
        attributes["track_id"] = class_mask.track_id
    imported_attributes = record.get("attributes")
    if isinstance(imported_attributes, dict):
        attributes = imported_attributes | attributes
    if "rotation" in shape:
        attributes["rotation"] = shape["rotation"]
    elif shape.get("segmentation") == [] and _is_number(attributes.get("rotation")) and attributes["rotation"] % 360:
        attributes["rotation"] = 0.0  # The box is axis-aligned, and a consumer would rotate it.
    if attributes:
        annotation["attributes"] = attributes
    return annotation


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))
