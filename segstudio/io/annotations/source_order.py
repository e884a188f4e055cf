"""Restoring the order that imported shapes had in their file. A format stores it as "index" in `source_fields`."""

import math
from collections.abc import Sequence

from segstudio.io.annotations.base import ClassMask, ExportImage


def list_source_indices(objects: Sequence[ClassMask], format_name: str) -> list[float]:
    """Return a non-decreasing sort key for each of `objects`, so that sorting never changes their numbers.

    The key is the index imported from `format_name`, and infinity from the first object whose index is missing or out
    of order.
    """
    indices: list[float] = []
    for class_mask in objects:
        index = class_mask.source_fields.get(format_name, {}).get("index", math.inf)
        indices.append(math.inf if indices and index < indices[-1] else index)
    return indices


def list_empty_objects(image: ExportImage, format_name: str) -> list[tuple[float, ClassMask]]:
    """Return the (index, object) pairs of the shapes without pixels that `format_name` imported on `image`."""
    return [
        (class_mask.source_fields[format_name]["index"], class_mask)
        for class_mask in image.empty_objects
        if format_name in class_mask.source_fields
    ]


def merge_empty_objects(image: ExportImage, format_name: str) -> list[ClassMask]:
    """Return the objects of `image`, with the empty objects of `format_name` at their imported positions."""
    if not image.empty_objects:
        return list(image.objects)
    pairs = [
        *zip(list_source_indices(image.objects, format_name), image.objects, strict=True),
        *list_empty_objects(image, format_name),
    ]
    return [class_mask for _, class_mask in sorted(pairs, key=lambda pair: pair[0])]
