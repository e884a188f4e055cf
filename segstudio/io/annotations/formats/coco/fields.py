"""The COCO fields that a project stores for the round trip, under the key "coco" of each `source_fields`.

=========  ============================================================================================================
Owner      Stored fields
=========  ============================================================================================================
Data set   By split, the file's top-level fields. `images` and `annotations` are null.
Class      `categories`: the category records that have the class's name.
Image      `record`: its record. `index`: its index in `images`.
Object     `record`: its annotation, with null for SHAPE_KEYS. `index`: its index in `annotations`.
Geometry   The annotation's SHAPE_KEYS, without coordinates that the rings reproduce, and the `rotation` of a box.
=========  ============================================================================================================
"""

import unicodedata
from collections.abc import Callable, Mapping
from itertools import batched
from typing import Any

from segstudio.core.geometry import Ring
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.io.annotations.parsing import parse_text

Record = dict[str, Any]
"""A parsed JSON object."""

SHAPE_KEYS = ("segmentation", "area", "bbox")
"""The keys of an annotation that an edit of its shape invalidates."""

_FORMAT_NAME = "coco"


def wrap_fields(fields: Record) -> JsonObject:
    """Return `fields` as the `source_fields` of a record."""
    return JsonObject.from_mapping({_FORMAT_NAME: fields}) if fields else EMPTY_JSON


def get_fields(source_fields: Mapping[str, Any]) -> Record:
    """Return the COCO part of `source_fields`, which the caller must not modify."""
    fields: Record = source_fields.get(_FORMAT_NAME, {}) if source_fields else {}
    return fields


def get_record(source_fields: Mapping[str, Any]) -> Record:
    """Return the imported record in the `source_fields` of an image or an object, which the caller must not modify."""
    record: Record = get_fields(source_fields).get("record", {}) if source_fields else {}
    return record


def transform_keypoints(source_fields: JsonObject, transform: Callable[[Ring], Ring]) -> JsonObject:
    """Return an object's `source_fields` with `transform` applied to the positions of its labelled key points."""
    record = get_record(source_fields)
    values = record.get("keypoints")
    if not (isinstance(values, list) and len(values) % 3 == 0 and all(type(value) in (int, float) for value in values)):
        return source_fields
    keypoints: list[float] = []
    for x, y, visibility in batched(values, 3, strict=True):
        keypoints += [*(transform(((x, y),))[0] if visibility else (x, y)), visibility]
    fields = get_fields(source_fields) | {"record": record | {"keypoints": keypoints}}
    return JsonObject.from_mapping({**source_fields, _FORMAT_NAME: fields})


def parse_class_name(category: Record) -> str:
    """Return the name of `category`, normalized as a project stores a class name."""
    return unicodedata.normalize("NFC", parse_text(category["name"], "category's name").strip())
