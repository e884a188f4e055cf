"""Counting what an export does not store besides pixels: attributes, track ids, vertices and imported fields."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from segstudio.core.geometry import GeometryKind
from segstudio.core.text_format import format_count
from segstudio.io.annotations.base import AnnotationFormat, ClassMask, ExportImage, WriteOptions

type DroppedProperty = tuple[str, str]
"""The description of a property, and the singular noun for what has it, such as ("track ids", "object")."""


def find_dropped_properties(
    export_image: ExportImage,
    decoded_attributes: Mapping[str, Any],
    decoded_objects: Sequence[ClassMask],
    format: AnnotationFormat,
    write_options: WriteOptions,
) -> Iterator[DroppedProperty]:
    """Yield each property of `export_image` and its objects that was not read back, once for each that has it.

    `decoded_attributes` and `decoded_objects` are the image's attributes and objects as they were read back.
    """
    yield from _find_dropped_attributes(export_image.attributes, decoded_attributes, "image")
    decoded_by_number = {} if write_options.by_class else {decoded.number: decoded for decoded in decoded_objects}
    for expected in export_image.objects:
        actual = decoded_by_number.get(expected.number) or ClassMask(
            expected.mask, expected.class_name, expected.number
        )
        if expected.attributes:
            yield from _find_dropped_attributes(expected.attributes, actual.attributes, "object")
        if expected.track_id not in (None, actual.track_id):
            yield "the track ids", "object"
        if write_options.boxes:
            if expected.geometry.kind != GeometryKind.BOX:
                yield "the outlines", "object"
        elif expected.geometry.rings and not (format.stores_vertices and actual.geometry.rings):
            yield "the vertices", "object"


def find_foreign_fields(
    export_images: Iterable[ExportImage], write_options: WriteOptions, format_name: str
) -> Iterator[DroppedProperty]:
    """Yield the imported fields and pixel-less shapes that belong to a format other than `format_name`."""

    def describe_fields(format_names: Iterable[str], noun: str) -> Iterator[DroppedProperty]:
        return ((f"the imported {name} fields", noun) for name in format_names if name != format_name)

    yield from describe_fields(write_options.source_fields, "data set")
    for source_fields in write_options.class_fields.values():
        yield from describe_fields((name for name, fields in source_fields.items() if fields), "class definition")
    for export_image in export_images:
        yield from describe_fields(export_image.source_fields, "image")
        for class_mask in export_image.objects:
            if class_mask.source_fields or class_mask.geometry.source_fields:
                yield from describe_fields({*class_mask.source_fields, *class_mask.geometry.source_fields}, "object")
        for class_mask in export_image.empty_objects:
            if format_name not in class_mask.source_fields:
                yield "the points, lines or void pixels", "pixel-less shape"


def describe_dropped_properties(properties: Iterable[DroppedProperty]) -> list[str]:
    """Return a phrase with a count for each distinct one of `properties`, such as "the track ids of 3 objects"."""
    return [
        f"{description} of {format_count(count, noun)}"
        for (description, noun), count in sorted(Counter(properties).items())
    ]


def _find_dropped_attributes(
    expected: Mapping[str, Any], actual: Mapping[str, Any], noun: str
) -> Iterator[DroppedProperty]:
    """Yield the attributes in `expected` that `actual` lacks. An absent flag is equivalent to a false one."""
    for name, value in expected.items():
        if name not in actual and value is not False:
            yield f"the attribute {name!r}", noun
