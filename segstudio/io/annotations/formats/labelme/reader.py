"""Reading LabelMe files.

An object's `source_fields` hold the "index" of its first shape and that shape's other keys, as "fields". Its geometry's
hold its "shapes" as (index, record) pairs, and the indices of the void shapes that it was "erased_by".
"""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from segstudio.core.geometry import MASK_GEOMETRY
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.io.annotations.base import (
    DEFAULT_CLASS_NAME,
    ClassMask,
    ImageShape,
    ImportEntry,
    ParsedAnnotations,
    ReadOptions,
)
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors, read_json
from segstudio.io.annotations.formats.labelme.shapes import (
    TYPES_WITHOUT_AREA,
    VOID_LABELS,
    create_geometry,
    decode_shape,
    get_shape_type,
    parse_attributes,
)
from segstudio.io.annotations.parsing import (
    list_annotation_files,
    omit_keys,
    parse_image_shape,
    parse_text,
    parse_track_id,
)

_DERIVED_FILE_KEYS = ("shapes", "imagePath", "imageData", "imageHeight", "imageWidth")
_OUTLINE_KEYS = ("label", "points", "shape_type", "mask", "direction")
_SPAN_BOUNDS_PER_COST = 100
"""The span bounds that a mask operation processes in the time that one outline pixel takes to rasterize."""


class _Shape(NamedTuple):
    """A decoded shape. `mask` excludes the pixels of the later void shapes whose indices are `erased_by`."""

    source_index: int
    record: dict[str, Any]
    label: str
    mask: Mask
    erased_by: list[int]


def is_labelme(data: Any) -> bool:
    """Return whether the parsed JSON `data` has the top-level key of a LabelMe file."""
    return isinstance(data, dict) and "shapes" in data


def read_annotations(path: Path, _: ReadOptions) -> ParsedAnnotations:
    """Return an entry for the LabelMe file `path`, or for each one below the directory `path`."""
    entries = []
    for file, stem in list_annotation_files(path, (".json",)):
        with prefix_errors(file):
            if is_labelme(data := read_json(file)) or not path.is_dir():
                image_shape = parse_image_shape(data.get("imageHeight"), data.get("imageWidth"))
                names = [stem, parse_text(data.get("imagePath") or stem, "imagePath")]
                entries.append(
                    ImportEntry(
                        names,
                        str(file),
                        image_shape,
                        partial(_read_objects, file, list(data["shapes"])),
                        attributes=JsonObject.from_mapping(parse_attributes(data)),
                        source_fields=JsonObject.from_mapping({"labelme": omit_keys(data, _DERIVED_FILE_KEYS)}),
                    )
                )
    return ParsedAnnotations(entries, {})


def _read_objects(file: Path, records: list[Any], image_shape: ImageShape, warnings: list[str]) -> list[ClassMask]:
    """Decode the shapes in `records`. Shapes with the same `label` and `group_id` form one object."""
    groups: dict[tuple[str, object], list[_Shape]] = {}
    empty_objects = []
    for shape in _decode_shapes(file, records, image_shape):
        if shape.label not in VOID_LABELS and shape.mask:
            group_id = shape.record.get("group_id")
            groups.setdefault((shape.label, shape.source_index if group_id is None else str(group_id)), []).append(
                shape
            )
            continue
        if shape.label in VOID_LABELS:
            warnings.append(f"a shape labelled {shape.label} is no object, and erased the shapes below it")
        elif (shape_type := get_shape_type(shape.record)) in TYPES_WITHOUT_AREA:
            warnings.append(f"a {shape_type} has no area, and was left out")
        fields = {"index": shape.source_index, "record": shape.record, "erased_by": shape.erased_by}
        source_fields = JsonObject.from_mapping({"labelme": fields})
        empty_objects.append(
            ClassMask(EMPTY_MASK, shape.label.strip() or DEFAULT_CLASS_NAME, 0, source_fields=source_fields)
        )
    return [
        _create_object(shapes, number, image_shape) for number, shapes in enumerate(groups.values(), 1)
    ] + empty_objects


def _decode_shapes(file: Path, records: list[Any], image_shape: ImageShape) -> list[_Shape]:
    """Rasterize `records`, and subtract each void shape from the shapes before it, as LabelMe's converters do."""
    budget = DecodeBudget([file])
    shapes = []
    void_mask = EMPTY_MASK
    void_indices = []
    for index, record in reversed(list(enumerate(records))):
        with prefix_errors(f"{file}, shape {index + 1}"):
            mask = decode_shape(record, image_shape, budget)
            label = parse_text(record["label"], "label")
            erased_by = []
            if label in VOID_LABELS:
                budget.charge_cost(len(void_mask.span_bounds) / _SPAN_BOUNDS_PER_COST)
                void_mask |= mask
                void_indices.append(index)
            elif mask and void_mask:
                budget.charge_cost(len(void_mask.span_bounds) / _SPAN_BOUNDS_PER_COST)
                if mask & void_mask:
                    budget.charge_cost(len(void_indices))
                    mask -= void_mask
                    erased_by = void_indices.copy()
            shapes.append(_Shape(index, record, label, mask, erased_by))
    return shapes[::-1]


def _create_object(shapes: list[_Shape], number: int, image_shape: ImageShape) -> ClassMask:
    """Return the object that `shapes` form. An erased object has no vertices, since they are not its outline."""
    first = shapes[0]
    erased_by = sorted({index for shape in shapes for index in shape.erased_by})
    geometry = MASK_GEOMETRY if erased_by else create_geometry([shape.record for shape in shapes], image_shape)
    geometry_fields = {"shapes": [(shape.source_index, shape.record) for shape in shapes], "erased_by": erased_by}
    object_fields = {"index": first.source_index, "fields": omit_keys(first.record, _OUTLINE_KEYS)}
    return ClassMask(
        Mask.from_union(shape.mask for shape in shapes),
        first.label,
        number,
        geometry._replace(source_fields=JsonObject.from_mapping({"labelme": geometry_fields})),
        JsonObject.from_mapping(parse_attributes(first.record)),
        parse_track_id(first.record.get("track_id")),
        source_fields=JsonObject.from_mapping({"labelme": object_fields}),
    )
