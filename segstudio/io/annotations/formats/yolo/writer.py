"""Writing YOLO label files, and a data.yaml that Ultralytics resolves from any working directory."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import yaml

from segstudio.core.arrays import Array
from segstudio.core.geometry import GeometryKind
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.io.annotations.base import (
    ClassMask,
    EncodedFiles,
    ExportImage,
    ImageShape,
    WriteOptions,
    join_relative_path,
)
from segstudio.io.annotations.contours import bridge_paths, simplify_path, trace_centre_paths
from segstudio.io.annotations.formats.yolo.class_lists import MAX_CLASS_COUNT
from segstudio.io.annotations.formats.yolo.label_lines import FORMAT_NAME, PIXEL_INSET
from segstudio.io.annotations.split_names import parse_split_name

_KEYPOINT_KEYS = ("flip_idx", "kpt_names", "kpt_oks_sigmas")


class LineLayout(NamedTuple):
    """The columns that all lines of an export have."""

    has_boxes: bool = False
    """Whether the shapes are boxes even without `WriteOptions.boxes`."""
    keypoint_shape: Sequence[int] = ()
    """The key point count and the value count of each, or empty if no key points follow the box."""
    has_trailing_columns: bool = False
    """Whether imported confidences and track ids are written. Ultralytics does not train on such lines."""


_DEFAULT_LAYOUT = LineLayout()


def choose_line_layout(images: Sequence[ExportImage], options: WriteOptions) -> LineLayout:
    """Return the layout that keeps the most of the objects of `images`.

    Boxes are written if all objects are boxes, or if any has key points. Confidences and track ids are written only
    for unedited predictions: an edited or added object, `options.boxes` or `options.simplify` means a training set.
    """
    objects = [item for image in images for item in image.objects]
    has_keypoints = not options.boxes and any(_get_fields(item.source_fields).get("keypoints") for item in objects)
    is_prediction = all("columns" in _get_fields(item.geometry.source_fields) for item in objects)
    return LineLayout(
        has_keypoints or {item.geometry.kind for item in objects} == {GeometryKind.BOX},
        (has_keypoints and _get_fields(options.source_fields).get("keypoint_shape")) or (),
        bool(objects) and is_prediction and not (options.boxes or options.simplify),
    )


def encode_image(image: ExportImage, options: WriteOptions, layout: LineLayout = _DEFAULT_LAYOUT) -> EncodedFiles:
    """Yield the label file of `image`, with a class index and a normalized shape on each line."""
    class_indices = _assign_class_indices(options)
    kind = GeometryKind.BOX if options.boxes or layout.has_boxes else GeometryKind.POLYGON
    empty_objects = [
        item
        for item in image.empty_objects
        if item.geometry.kind == kind and item.class_name in class_indices and _get_fields(item.geometry.source_fields)
    ]
    lines = []
    for item in (*image.objects, *empty_objects):
        columns = [str(class_indices[item.class_name]), _format_shape(item, kind, image.shape, options.simplify)]
        if layout.keypoint_shape:
            value_count = layout.keypoint_shape[0] * layout.keypoint_shape[1]
            values = _get_fields(item.source_fields).get("keypoints", "").split()
            columns += values if len(values) == value_count else ["0"] * value_count
        if layout.has_trailing_columns:
            numbers = {"score": item.attributes.get("score"), "track_id": item.track_id}
            column_names = _get_fields(item.geometry.source_fields).get("columns", ())
            columns += [f"{numbers[name]:.15g}" for name in column_names if isinstance(numbers[name], int | float)]
        lines.append(" ".join(columns) + "\n")
    # Ultralytics replaces the last directory named images in an image's path, which may be a project subdirectory.
    path = "/labels/".join(join_relative_path("/images", image.split, f"{image.stem}.txt").rsplit("/images/", 1))
    yield path[1:], "".join(lines).encode()


def encode_index(
    images: Iterable[ExportImage], options: WriteOptions, layout: LineLayout = _DEFAULT_LAYOUT
) -> EncodedFiles:
    """Yield data.yaml. It has no `path` key, so Ultralytics resolves the splits against the file's directory."""
    fields = _get_fields(options.source_fields)
    names = _list_class_names(options)
    data = _map_split_directories({image.split for image in images})
    if fields.get("has_class_count"):
        data["nc"] = len(names)
    data["names"] = names if fields.get("has_name_list") else dict(enumerate(names))
    if layout.keypoint_shape:
        data["kpt_shape"] = list(layout.keypoint_shape)
    entries = fields.get("yaml_entries", {})
    other_texts = [text for key, text in entries.items() if layout.keypoint_shape or key not in _KEYPOINT_KEYS]
    yield "data.yaml", "".join([yaml.safe_dump(data, sort_keys=False), *other_texts]).encode()


def _get_fields(source_fields: JsonObject) -> Mapping[str, Any]:
    fields: Mapping[str, Any] = source_fields.get(FORMAT_NAME, EMPTY_JSON)
    return fields


def _map_split_directories(splits: set[str]) -> dict[str, Any]:
    """Return the image directories by YAML key. Ultralytics requires the keys "train" and "val"."""
    if not any(splits):
        return {"train": "images", "val": "images"}
    directories: dict[str, list[str]] = {"train": [], "val": []}
    for split in sorted(splits):
        key = parse_split_name(split, allow_suffix=True) or "train"
        directories.setdefault(key, []).append(join_relative_path("images", split))
    return {key: paths[0] if len(paths) == 1 else paths or None for key, paths in directories.items()}


def _assign_class_indices(options: WriteOptions) -> dict[str, int]:
    """Return each class's imported index. A class without one, or whose index is taken, follows the highest."""
    names_by_index = dict[int, str]()
    for name in options.class_colours:
        index = _get_fields(options.class_fields.get(name, EMPTY_JSON)).get("index")
        if isinstance(index, int) and 0 <= index < MAX_CLASS_COUNT:
            names_by_index.setdefault(index, name)
    indices = {name: index for index, name in names_by_index.items()}
    unused_indices = count(max(names_by_index, default=-1) + 1)
    return {name: indices[name] if name in indices else next(unused_indices) for name in options.class_colours}


def _list_class_names(options: WriteOptions) -> list[str]:
    """Return the class names by index, with a placeholder in each gap, since Ultralytics rejects gaps."""
    names = {}
    for name, index in _assign_class_indices(options).items():
        original_name = _get_fields(options.class_fields.get(name, EMPTY_JSON)).get("name")
        is_deduplicated = name == f"{original_name} ({index})" and original_name in options.class_colours
        names[index] = str(original_name) if is_deduplicated else name
    for index in range(max(names, default=0)):
        placeholder = f"class {index}"
        while placeholder in options.class_colours:
            placeholder += "_"
        names.setdefault(index, placeholder)
    return [names[index] for index in range(len(names))]


def _format_shape(item: ClassMask, kind: GeometryKind, image_shape: ImageShape, simplify: float) -> str:
    """Return the normalized coordinates of `item` as a shape of `kind`. Imported coordinates keep their text."""
    imported_text = _get_fields(item.geometry.source_fields).get("coordinates")
    if imported_text and item.geometry.kind == kind and (kind == GeometryKind.BOX or not simplify or not item.mask):
        return str(imported_text)
    points = (
        _compute_box(item, image_shape) if kind == GeometryKind.BOX else _compute_polygon(item, image_shape, simplify)
    )
    values = (points / image_shape[::-1]).clip(0, 1).ravel().tolist()
    decimal_count = max(len(str(max(image_shape))) + 2, 6)
    return " ".join([f"%.{decimal_count}f"] * len(values)) % tuple(values)


def _compute_box(item: ClassMask, image_shape: ImageShape) -> Array:
    """Return the centre and the size of the bounding box of `item` within the image."""
    rings = item.geometry.rings
    points = (np.concatenate(rings) if rings else np.reshape(item.mask.box, (2, 2))).clip(0, image_shape[::-1])
    start = points.min(axis=0)
    stop = points.max(axis=0)
    return np.array([(start + stop) / 2, stop - start])


def _compute_polygon(item: ClassMask, image_shape: ImageShape, simplify: float) -> Array:
    """Return one closed path for `item`: its vertices if they are in the image, else the outline of its mask."""
    if item.geometry.kind == GeometryKind.POLYGON and not simplify:
        rings = [np.array(ring) for ring in item.geometry.rings if len(ring) > 2]
        if rings and all((ring >= -1).all() and (ring - 1 <= image_shape[::-1]).all() for ring in rings):
            return bridge_paths(rings)
    return simplify_path(bridge_paths(trace_centre_paths(item.mask)), simplify) + PIXEL_INSET
