"""Validating a plug-in's annotation format, and converting its faults into errors that name it."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from segstudio.core.errors import AnnotationError, ExportError, SegStudioError
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import (
    AnnotationFormat,
    ClassMask,
    EncodedFiles,
    ImageShape,
    ImportEntry,
    ParsedAnnotations,
    ReadOptions,
)
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.filesystem.directories import is_safe_relative_path

RESULT_FORMAT_NAMES = ("npy", "csv", "overlay", "cutout")
"""`segstudio run --format` takes these besides the annotation formats, so no plug-in may use one."""

_OPTION_NAMES = ("by_class", "polygons", "simplify", "boxes")


def prepare_plugin_format(name: str, format: object) -> AnnotationFormat:
    """Return `format` with its callbacks guarded. Raise TypeError or ValueError if its declaration is invalid."""
    if not isinstance(format, AnnotationFormat):
        raise TypeError(f"the entry point must be an AnnotationFormat; got {type(format).__name__}")
    if name in RESULT_FORMAT_NAMES:
        raise ValueError(f"the name {name!r} is that of a result format")
    if not all(isinstance(text, str) and text for text in (format.title, format.summary)):
        raise TypeError(f"title and summary must be non-empty strings; got {format.title!r} and {format.summary!r}")
    suffixes = format.suffixes
    if not (suffixes and all(re.fullmatch(r"(\.[a-z0-9_-]+)+", suffix) for suffix in suffixes)):
        raise ValueError(f"suffixes must be a tuple of lower-case suffixes, such as ('.xml',); got {suffixes!r}")
    if not set(format.supported_options) <= set(_OPTION_NAMES):
        raise ValueError(f"supported_options must be among {_OPTION_NAMES}; got {format.supported_options!r}")
    return replace(
        format,
        suffixes=tuple(suffixes),
        specialize=None,
        read=partial(_read_annotations, name, format),
        encode_image=partial(_call_encoder, name, format.encode_image),
        encode_index=partial(_call_encoder, name, format.encode_index),
        detect=partial(_call_detector, name, format.detect) if format.detect else None,
        detect_directory=partial(_call_detector, name, format.detect_directory) if format.detect_directory else None,
    )


def _call_detector(plugin_name: str, detect: Callable[..., bool], *arguments: Any) -> bool:
    """Call the plug-in's `detect`. Log any exception, and return False for it."""
    try:
        return bool(detect(*arguments))
    except Exception as error:  # One plug-in's fault must not block the detection of other formats.
        logging.getLogger("segstudio").warning("The plug-in format %r failed to test a file: %r", plugin_name, error)
        return False


def _call_encoder(plugin_name: str, encode: Callable[..., EncodedFiles], *arguments: Any) -> EncodedFiles:
    """Yield the validated files of the plug-in's `encode`, and convert its unexpected errors to ExportError."""
    try:
        for path, content in encode(*arguments):
            if not (isinstance(path, str) and is_safe_relative_path(path) and isinstance(content, bytes)):
                raise TypeError(f"expected a relative path and bytes; got {path!r} and {type(content).__name__}")
            yield path, content
    except SegStudioError, MemoryError:
        raise
    except Exception as error:
        raise ExportError(f"The plug-in format {plugin_name!r} failed: {type(error).__name__}: {error}") from error


def _read_annotations(
    plugin_name: str, format: AnnotationFormat, path: Path, options: ReadOptions
) -> ParsedAnnotations:
    """Parse `path` with the plug-in's `format`, and return the annotations with validated, guarded entries."""
    with prefix_errors(f"{path}, read as {plugin_name}"):
        annotations = format.read(path, options)
        entries = []
        for entry in annotations.entries:
            names = entry.image_names
            if isinstance(names, str) or not names or not all(isinstance(image_name, str) for image_name in names):
                raise AnnotationError(f"image_names must be a non-empty list of strings; got {names!r}.")
            guarded_entry = entry._replace(
                source_path=str(entry.source_path),
                shape=None if entry.shape is None else (int(entry.shape[0]), int(entry.shape[1])),
                read_objects=partial(_read_objects, plugin_name, entry),
                split=str(entry.split),
                attributes=JsonObject.from_mapping(entry.attributes),
                source_fields=JsonObject.from_mapping(entry.source_fields),
            )
            entries.append(guarded_entry)
        return annotations._replace(
            entries=entries,
            class_fields={name: JsonObject.from_mapping(fields) for name, fields in annotations.class_fields.items()},
            source_fields=JsonObject.from_mapping(annotations.source_fields),
            attribute_choices={
                class_name: {str(name): list(map(str, options)) for name, options in choices.items()}
                for class_name, choices in annotations.attribute_choices.items()
            },
        )


def _read_objects(plugin_name: str, entry: ImportEntry, shape: ImageShape, warnings: list[str]) -> list[ClassMask]:
    """Decode the objects of the plug-in's `entry`, and check their types and that they lie within `shape`."""
    with prefix_errors(f"{entry.source_path}, read as {plugin_name}"):
        objects = [ClassMask(*item) for item in entry.read_objects(shape, warnings)]
        for mask, class_name, number, *_ in objects:
            if not (isinstance(mask, Mask) and isinstance(class_name, str)):
                raise AnnotationError(f"object {number} must come from ClassMask.from_array, with a string class_name.")
            left, top, right, bottom = mask.box
            if min(left, top) < 0 or right > shape[1] or bottom > shape[0]:
                raise AnnotationError(f"object {number} has the box {mask.box}, outside an image of shape {shape}.")
        return list(map(_convert_object_fields, objects))


def _convert_object_fields(class_mask: ClassMask) -> ClassMask:
    """Return `class_mask` with its fields in the types that a project stores. A plug-in may use lists and dicts."""
    kind, rings, hole_indices, geometry_fields = class_mask.geometry
    return class_mask._replace(
        geometry=Geometry(
            GeometryKind(kind),
            tuple(tuple((float(x), float(y)) for x, y in ring) for ring in rings),
            tuple(map(int, hole_indices)),
            JsonObject.from_mapping(geometry_fields),
        ),
        attributes=JsonObject.from_mapping(class_mask.attributes),
        track_id=None if class_mask.track_id is None else int(class_mask.track_id),
        source_fields=JsonObject.from_mapping(class_mask.source_fields),
    )
