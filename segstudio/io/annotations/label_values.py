"""Carrying the pixel values and the void pixels of imported masks through a project, for VOC and label images."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from segstudio.core.arrays import Bools
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.io.annotations import rle
from segstudio.io.annotations.base import ClassMask, ImageShape, WriteOptions
from segstudio.io.labels.formats import LABEL_IMAGE_FORMATS

_MASK_FORMATS = ("voc", "davis", *LABEL_IMAGE_FORMATS)
_NUMBERED_NAME_PATTERN = re.compile(r"class (\d{1,9})")
_VOID_CLASS_NAME = "void"


def create_fields(format_name: str, **fields: object) -> JsonObject:
    """Return `fields` as the `source_fields` of `format_name`."""
    return JsonObject.from_mapping({format_name: fields})


def get_field(source_fields: Mapping[str, Any], name: str, format_names: Sequence[str] = _MASK_FORMATS) -> Any:
    """Return the field `name` that one of `format_names` stored in `source_fields`, or None."""
    return next((source_fields[key][name] for key in format_names if name in source_fields.get(key, ())), None)


def format_numbered_name(value: int) -> str:
    """Return the name of the class with the pixel `value`, for a mask without a class list."""
    return f"class {value}"


def allocate_values(preferred_values: Iterable[object], max_value: int, reserved: Collection[int] = (0,)) -> list[int]:
    """Return a distinct value for each of `preferred_values`: itself if it is valid and unused, or the lowest free one.

    A valid value is an integer from 0 to `max_value` that is not `reserved`.
    """
    used_values = set(reserved)
    retained_values: list[int | None] = []
    for value in preferred_values:
        if isinstance(value, int) and 0 <= value <= max_value and value not in used_values:
            used_values.add(value)
            retained_values.append(value)
        else:
            retained_values.append(None)
    free_values = (value for value in count(1) if value not in used_values)
    return [next(free_values) if value is None else value for value in retained_values]


def assign_class_values(options: WriteOptions, max_value: int, reserved: Collection[int] = (0,)) -> dict[str, int]:
    """Return the pixel value of each class in `options`: the one that it was imported with, or else a free one."""

    def get_imported_value(name: str) -> object:
        value = get_field(options.class_fields.get(name, {}), "value")
        return int(match[1]) if value is None and (match := _NUMBERED_NAME_PATTERN.fullmatch(name)) else value

    values = allocate_values(map(get_imported_value, options.class_colours), max_value, reserved)
    return dict(zip(options.class_colours, values, strict=True))


def create_void_object(format_name: str, image_shape: ImageShape, **masks: Mask) -> ClassMask:
    """Return an empty object that carries each non-empty mask in `masks` as a run-length code, under its keyword."""
    masks = {name: mask for name, mask in masks.items() if mask}
    codes = dict(zip(masks, rle.encode_masks(MaskBatch.from_masks(list(masks.values())), image_shape), strict=True))
    return ClassMask(
        EMPTY_MASK, _VOID_CLASS_NAME, 0, source_fields=create_fields(format_name, size=image_shape, **codes)
    )


def decode_void(objects: Iterable[ClassMask], image_shape: ImageShape, name: str = "void") -> Bools | None:
    """Return the (H, W) void pixels that `create_void_object` stored in one of `objects` under `name`, or None."""
    for empty_object in objects:
        code = get_field(empty_object.source_fields, name)
        if isinstance(code, str) and get_field(empty_object.source_fields, "size") == list(image_shape):
            [mask] = rle.decode_masks(rle.parse_counts([code]), image_shape)
            return empty_object._replace(mask=mask).to_array(image_shape)
    return None
