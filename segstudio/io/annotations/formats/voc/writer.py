"""Writing VOC class and object masks, their label map and their image sets."""

import io
import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from segstudio.core.annotation import rasterize_masks
from segstudio.core.errors import ExportError
from segstudio.core.json_object import EMPTY_JSON
from segstudio.io.annotations.base import EncodedFiles, ExportImage, WriteOptions, get_split_role
from segstudio.io.annotations.class_lists import BACKGROUND, LABEL_MAP, ClassRow
from segstudio.io.annotations.formats.voc import layout
from segstudio.io.annotations.formats.voc.layout import FORMAT_NAME, PALETTE
from segstudio.io.annotations.label_values import (
    allocate_values,
    assign_class_values,
    decode_void,
    format_numbered_name,
    get_field,
)
from segstudio.io.filesystem.directories import is_safe_relative_path
from segstudio.io.labels import writers
from segstudio.io.labels.void import VOID_COLOUR, VOID_VALUE

_MAX_VALUE = VOID_VALUE - 1
_VOID_NAME = "ignored"
"""Datumaro's name for void. It rejects a mask with a colour that the label map does not declare."""


class _LabelMap(NamedTuple):
    """The lines of a label map. A line's index is the value of its class in a mask."""

    rows: list[ClassRow]
    background_value: int
    class_values: dict[str, int]


def _build_label_map(options: WriteOptions) -> _LabelMap:
    """Return the label map for `options`, or raise ExportError if VOC cannot store the classes.

    Consumers identify classes by colour, so no colour may be repeated or equal that of the background or of void. A
    class named background has no line of its own, since consumers take that name for unlabelled pixels.
    """
    class_colours = {name: colour for name, colour in options.class_colours.items() if name.casefold() != BACKGROUND}
    options = options._replace(class_colours=class_colours)
    if len(options.class_colours) > _MAX_VALUE:
        raise ExportError(
            f"VOC holds {_MAX_VALUE} classes, and there are {len(options.class_colours)}. Export as coco."
        )
    background_value, name, colour = get_field(options.source_fields, "background") or (0, BACKGROUND, 0)
    background_value *= background_value <= _MAX_VALUE
    rows = {background_value: ClassRow(BACKGROUND if name in options.class_colours else name, colour)}
    if (void := get_field(options.source_fields, "void")) and void[0] < min(_MAX_VALUE, len(options.class_colours) + 2):
        rows.setdefault(void[0], ClassRow(void[1], VOID_COLOUR))
    class_values = assign_class_values(options, _MAX_VALUE, rows.keys())
    used_colours = {0, VOID_COLOUR, colour}

    def reserve_colour(colour: int) -> int:
        while colour in used_colours:
            colour = (colour + 1) % layout.COLOUR_COUNT
        used_colours.add(colour)
        return colour

    for name, colour in options.class_colours.items():
        if ":" in name or name.startswith("#") or len(name.splitlines()) > 1:
            raise ExportError(f"VOC cannot hold the class {name}: it has a colon or begins with #. Rename it.")
        fields = options.class_fields.get(name, EMPTY_JSON)
        colour = reserve_colour(get_field(fields, "colour") or colour)
        rows[class_values[name]] = ClassRow(name, colour, get_field(fields, "details") or ":")
    for value in sorted(set(range(max(rows))) - rows.keys()):
        name = format_numbered_name(value)
        rows[value] = ClassRow(f"{name} (unused)" if name in class_values else name, reserve_colour(PALETTE[value]))
    return _LabelMap([rows[value] for value in sorted(rows)], background_value, class_values)


def encode_image(image: ExportImage, options: WriteOptions) -> EncodedFiles:
    """Yield the class mask and the object mask of `image` as palette PNG files."""
    if len(image.objects) > _MAX_VALUE:
        raise ExportError(
            f"VOC holds {_MAX_VALUE} objects per image, and {image.title} has {len(image.objects):,}. Export as coco."
        )
    if image.stem != image.stem.strip() or image.stem.startswith("#") or len(image.stem.splitlines()) > 1:
        raise ExportError(
            f"VOC cannot list {image.title}: its name begins with # or a space, or ends in one. Rename it."
        )
    label_map = _build_label_map(options)
    image = image._replace(objects=[item for item in image.objects if item.class_name in label_map.class_values])
    imported_values = (get_field(item.source_fields, "value", [FORMAT_NAME]) for item in image.objects)
    values = allocate_values(imported_values, _MAX_VALUE)
    z_orders = [class_mask.z_order for class_mask in image.objects]
    object_labels = rasterize_masks([class_mask.mask for class_mask in image.objects], values, image.shape, z_orders)
    class_lookup = np.full(VOID_VALUE, label_map.background_value, np.int32)
    class_lookup[values] = [label_map.class_values[class_mask.class_name] for class_mask in image.objects]
    class_labels = class_lookup[object_labels]
    is_unlabelled = object_labels == 0
    for labels, name in ((class_labels, "void"), (object_labels, "object_void")):
        if (is_void := decode_void(image.empty_objects, image.shape, name)) is not None:
            labels[is_void & is_unlabelled] = VOID_VALUE
    numbers = {value: item.number for value, item in zip(values, image.objects, strict=True) if value != item.number}
    class_palette = [*(row.colour or 0 for row in label_map.rows), *PALETTE[len(label_map.rows) :]]
    for directory, labels, palette, legend in (
        (layout.CLASS_DIRECTORY, class_labels, class_palette, ""),
        (layout.OBJECT_DIRECTORY, object_labels, PALETTE, json.dumps(numbers) if numbers else ""),
    ):
        writers.write_label_png(file := io.BytesIO(), labels, legend, palette)
        yield f"{directory}/{image.stem}.png", file.getvalue()


def encode_index(images: Iterable[ExportImage], options: WriteOptions) -> EncodedFiles:
    """Yield a line for each of `images` in its image sets, and the class lists."""
    rows = _build_label_map(options).rows
    has_void = False
    for image in images:
        has_void |= any(get_field(item.source_fields, "void") for item in image.empty_objects)
        imported_sets = get_field(image.source_fields, "image_sets") or []
        # torchvision accepts "val", but not another format's "valid" or "val2017".
        split = image.split if FORMAT_NAME in options.source_fields else get_split_role(image.split)
        split = split or layout.DEFAULT_IMAGE_SET
        for name in imported_sets if split in imported_sets else [split]:
            if is_safe_relative_path(name):
                yield f"{layout.IMAGE_SET_DIRECTORY}/{name}.txt", f"{image.stem}\n".encode(errors="replace")
    if get_field(options.source_fields, "class_list") == layout.CLASS_NAMES_FILE and not rows[0].colour:
        yield layout.CLASS_NAMES_FILE, "\n".join(row.name for row in rows).encode()
    if has_void and all(row.colour != VOID_COLOUR for row in rows):
        rows.append(ClassRow("__ignore__" if _VOID_NAME in options.class_colours else _VOID_NAME, VOID_COLOUR))
    lines = (f"{name}:{','.join(map(str, (colour or 0).to_bytes(3)))}:{details}\n" for name, colour, details in rows)
    yield LABEL_MAP, f"# label:color_rgb:parts:actions\n{''.join(lines)}".encode()
