"""Writing label images and their class lists."""

import codecs
import io
import json
from collections.abc import Iterable, Mapping
from itertools import count

from segstudio.core.annotation import rasterize_masks
from segstudio.core.errors import ExportError
from segstudio.io.annotations.base import EncodedFiles, ExportImage, WriteOptions, join_relative_path
from segstudio.io.annotations.label_values import allocate_values, assign_class_values, decode_void, get_field
from segstudio.io.labels import writers
from segstudio.io.labels.formats import LABEL_IMAGE_FORMATS, LabelImageFormat
from segstudio.io.labels.void import VOID_VALUE

_FORMAT_NAMES = tuple(LABEL_IMAGE_FORMATS)


def encode_image(file_format: LabelImageFormat, image: ExportImage, options: WriteOptions) -> EncodedFiles:
    """Yield the label image of `image` in `file_format`, and its legend as CSV unless the labels are classes."""
    label_count = len(options.class_colours if options.by_class else image.objects)
    if label_count > file_format.max_label:
        raise ExportError(
            f"{file_format.title} holds labels up to {file_format.max_label:,}, and {image.title} "
            f"needs {label_count:,}. Export it as tiff."
        )
    colours: dict[int, int] = {}
    numbers: dict[int, int] = {}
    track_ids: dict[int, int] = {}
    if options.by_class:
        class_values = assign_class_values(options, file_format.max_label)
        values = [class_values[class_mask.class_name] for class_mask in image.objects]
        names = {value: name for name, value in class_values.items()}
        colours = {value: options.class_colours[name] for value, name in names.items()}
    else:
        values = _assign_object_values(image, file_format, options)
        track_ids = {
            value: item.track_id for value, item in zip(values, image.objects, strict=True) if item.track_id is not None
        }
        names = {value: item.class_name for value, item in zip(values, image.objects, strict=True)}
        numbers = {
            value: item.number for value, item in zip(values, image.objects, strict=True) if value != item.number
        }
    z_orders = [class_mask.z_order for class_mask in image.objects]
    labels = rasterize_masks([class_mask.mask for class_mask in image.objects], values, image.shape, z_orders)
    is_void = None if VOID_VALUE in names else decode_void(image.empty_objects, image.shape)
    if is_void is not None:
        labels[is_void & (labels == 0)] = VOID_VALUE
    is_consecutive = list(names) == list(range(1, len(names) + 1)) and is_void is None and not track_ids
    legend = (
        list(names.values())
        if is_consecutive
        else {"names": names, "numbers": numbers, "void": is_void is not None}
        | ({"tracks": track_ids} if track_ids else {})
    )
    file_format.write(file := io.BytesIO(), labels, image.pixel_size, json.dumps(legend), colours)
    yield join_relative_path(image.split, image.stem + file_format.ending), file.getvalue()
    if not options.by_class:
        yield join_relative_path(image.split, f"{image.stem}_classes.csv"), _encode_legend_csv(names)


def encode_index(file_format: LabelImageFormat, images: Iterable[ExportImage], options: WriteOptions) -> EncodedFiles:
    """Yield `classes.csv` if the values are classes: with `by_class`, or because they still are as imported."""
    class_values = assign_class_values(options, file_format.max_label)
    has_imported_classes = any(get_field(fields, "value", _FORMAT_NAMES) for fields in options.class_fields.values())
    if options.by_class or (
        has_imported_classes
        and all(
            _assign_object_values(image, file_format, options)
            == [class_values[item.class_name] for item in image.objects]
            for image in images
        )
    ):
        yield "classes.csv", _encode_legend_csv({value: name for name, value in class_values.items()})


def _assign_object_values(image: ExportImage, file_format: LabelImageFormat, options: WriteOptions) -> list[int]:
    """Return the pixel value of each object of `image`: its track id, the value it was imported with, or a free one.

    In an export with tracks, an object without a track id of its own on `image` has a value above every track id.
    """
    if 0 < options.max_track_id <= file_format.max_label - len(image.objects):
        free_values = count(options.max_track_id + 1)
        indices_by_track = {item.track_id: index for index, item in reversed(list(enumerate(image.objects)))}
        return [
            item.track_id if item.track_id and indices_by_track[item.track_id] == index else next(free_values)
            for index, item in enumerate(image.objects)
        ]
    imported_values = (get_field(class_mask.source_fields, "value", _FORMAT_NAMES) for class_mask in image.objects)
    return allocate_values(imported_values, file_format.max_label)


def _encode_legend_csv(names: Mapping[int, str]) -> bytes:
    """Encode the class `names` by value as CSV, for programs that do not read the legend in the image's metadata."""
    rows = ((value, writers.escape_csv_cell(name)) for value, name in sorted(names.items()))
    return codecs.BOM_UTF8 + writers.encode_csv_rows([("label", "class"), *rows])
