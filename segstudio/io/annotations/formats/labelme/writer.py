"""Writing LabelMe files, with the imported shapes and keys that `reader` has stored."""

import itertools
import math
import posixpath
from collections.abc import Sequence
from typing import Any

from segstudio.core.errors import ExportError
from segstudio.core.json_object import JsonObject
from segstudio.io.annotations.base import (
    ClassMask,
    EncodedFiles,
    ExportImage,
    WriteOptions,
    join_relative_path,
)
from segstudio.io.annotations.contours import simplify_path, trace_centre_paths
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.formats.labelme.shapes import (
    VOID_LABELS,
    decode_shape,
    encode_geometry,
    encode_mask,
    get_mapping,
    get_shape_type,
    parse_attributes,
)
from segstudio.io.annotations.parsing import encode_json, omit_keys, parse_track_id
from segstudio.io.annotations.source_order import list_empty_objects, list_source_indices

_IndexedShapes = list[tuple[float, dict[str, Any]]]
"""Shape records, each with its sort key."""


def encode_image(image: ExportImage, options: WriteOptions) -> EncodedFiles:
    """Yield the JSON file of `image`."""
    path = join_relative_path(image.split, f"{image.stem}.json")
    image_path = posixpath.normpath("../" * path.count("/") + image.relative_path)
    image_path = (
        posixpath.basename(image_path)
        if posixpath.dirname(image.relative_path) == posixpath.dirname(path)
        else image_path
    )
    image_fields = {
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": image.shape[0],
        "imageWidth": image.shape[1],
    }
    file_fields = {"version": "5.5.0", "flags": {}, **image.source_fields.get("labelme", {})}
    [file_fields] = _apply_attributes([file_fields], image.attributes)
    yield path, encode_json({**file_fields, "shapes": _encode_shapes(image, options), **image_fields})


def _encode_shapes(image: ExportImage, options: WriteOptions) -> list[dict[str, Any]]:
    """Return the shapes of `image` in their imported order, followed by those of new objects."""
    indices = list_source_indices(image.objects, "labelme")
    shapes, imported_shapes = _restore_shapes(image, indices, options)
    object_fields = [class_mask.source_fields.get("labelme", {}).get("fields") for class_mask in image.objects]
    imported_ids = {
        str(record.get("group_id")) for record in [*filter(None, object_fields), *(record for _, record in shapes)]
    }
    unused_ids = (group_id for group_id in itertools.count(1) if str(group_id) not in imported_ids)
    written_groups = set[tuple[str, str]]()
    for class_mask, index, fields, object_shapes in zip(
        image.objects, indices, object_fields, imported_shapes, strict=True
    ):
        if class_mask.class_name in VOID_LABELS:
            raise ExportError(
                f"LabelMe reserves the label {class_mask.class_name} for pixels outside any object, and {image.title} "
                "has an object of that class. Rename the class."
            )
        if not object_shapes:
            defaults: dict[str, Any] = {"group_id": None, "description": "", "flags": {}, "mask": None}
            object_shapes = [
                (index, defaults | (fields or {}) | outline) for outline in _encode_outlines(class_mask, options)
            ]
        records = _apply_attributes([record for _, record in object_shapes], class_mask.attributes)
        if parse_track_id(records[0].get("track_id")) != class_mask.track_id:
            track_field = {} if class_mask.track_id is None else {"track_id": class_mask.track_id}
            records = [omit_keys(record, ("track_id",)) | track_field for record in records]
        overrides: dict[str, Any] = {"label": class_mask.class_name}
        group_id = records[0].get("group_id")
        group_key = (class_mask.class_name, str(group_id))
        if (fields is None or len(records) > 1) if group_id is None else group_key in written_groups:
            overrides["group_id"] = next(unused_ids)
        written_groups.add(group_key)
        shapes += [
            (key, overrides | record | overrides) for (key, _), record in zip(object_shapes, records, strict=True)
        ]
    shapes.sort(key=lambda shape: shape[0])
    # Old files omit a polygon's shape_type, which current versions of LabelMe require.
    return [record | {"shape_type": get_shape_type(record)} for _, record in shapes]


def _restore_shapes(
    image: ExportImage, indices: Sequence[float], options: WriteOptions
) -> tuple[_IndexedShapes, list[_IndexedShapes]]:
    """Return the shapes without pixels of `image`, and the imported shapes that are still valid for each object.

    `indices` are the objects' sort keys. If a void shape would erase pixels that were added by an edit, the void shapes
    move to the front, where they erase nothing, and the shapes that they erased are not restored.
    """
    empty_fields = [class_mask.source_fields["labelme"] for _, class_mask in list_empty_objects(image, "labelme")]
    void_shapes = [
        (fields["index"], fields["record"]) for fields in empty_fields if fields["record"]["label"] in VOID_LABELS
    ]

    def list_imported_shapes(void_indices: set[float]) -> list[_IndexedShapes]:
        pairs = zip(image.objects, indices, strict=True)
        return [_get_imported_shapes(class_mask, index, void_indices, options) for class_mask, index in pairs]

    imported_shapes = list_imported_shapes({index for index, _ in void_shapes})
    if not _erases_edited_object(image, void_shapes, indices, imported_shapes):
        return [(fields["index"], fields["record"]) for fields in empty_fields], imported_shapes
    empty_shapes = [
        (-1 if fields["record"]["label"] in VOID_LABELS else fields["index"], fields["record"])
        for fields in empty_fields
        if not fields["erased_by"]
    ]
    return empty_shapes, list_imported_shapes(set())


def _get_imported_shapes(
    class_mask: ClassMask, index: float, void_indices: set[float], options: WriteOptions
) -> _IndexedShapes:
    """Return the imported shapes of `class_mask`, or none if they no longer give its pixels or contradict `options`.

    `index` is the object's sort key, and `void_indices` are those of the void shapes that keep their positions.
    """
    fields = class_mask.geometry.source_fields.get("labelme")
    if not fields or options.simplify:
        return []
    if fields["erased_by"] and (math.isinf(index) or not void_indices.issuperset(fields["erased_by"])):
        return []
    if options.polygons and any(get_shape_type(record) == "mask" for _, record in fields["shapes"]):
        return []
    return [(max(shape_index, index), record) for shape_index, record in fields["shapes"]]


def _erases_edited_object(
    image: ExportImage, void_shapes: _IndexedShapes, indices: Sequence[float], imported_shapes: Sequence[_IndexedShapes]
) -> bool:
    """Return whether one of `void_shapes` overlaps an earlier object of `image` that has no `imported_shapes`."""
    edited_masks = [
        (index, class_mask.mask)
        for class_mask, index, shapes in zip(image.objects, indices, imported_shapes, strict=True)
        if not shapes and not math.isinf(index)
    ]
    if not edited_masks:
        return False
    void_masks = ((index, decode_shape(record, image.shape, DecodeBudget([]))) for index, record in void_shapes)
    return any(
        index < void_index and mask & void_mask for void_index, void_mask in void_masks for index, mask in edited_masks
    )


def _encode_outlines(class_mask: ClassMask, options: WriteOptions) -> list[dict[str, Any]]:
    """Return the shapes of `class_mask`: its vertices if it has any, or else its pixels as a mask or as polygons."""
    if outlines := encode_geometry(class_mask.geometry):
        if not options.simplify:
            return outlines
    elif not options.polygons:
        return [encode_mask(class_mask.mask)]
    paths = (simplify_path(path, options.simplify) for path in trace_centre_paths(class_mask.mask))
    return [{"shape_type": "polygon", "points": path.tolist()} for path in paths]


def _apply_attributes(records: list[dict[str, Any]], attributes: JsonObject) -> list[dict[str, Any]]:
    """Return `records` with `attributes`, or unchanged if those are still the ones imported from the first record.

    Booleans become `flags`. Other values use X-AnyLabeling's `score` and `attributes`, which LabelMe preserves.
    """
    if parse_attributes(records[0]) == dict(attributes):
        return records
    fields: dict[str, Any] = {}
    if "difficult" in records[0] and isinstance(is_difficult := attributes.get("difficult", False), bool):
        fields["difficult"] = is_difficult
    flags = {
        name: value
        for name, value in attributes.items()
        if isinstance(value, bool) and name not in fields and name not in get_mapping(records[0], "attributes")
    }
    fields["flags"] = flags
    if type(attributes.get("score")) in (int, float):
        fields["score"] = attributes["score"]
    # A list, such as the selection of a check box group, is no attribute of the object and is only carried along.
    carried_attributes = omit_keys(get_mapping(records[0], "attributes"), parse_attributes(records[0]))
    if other_attributes := carried_attributes | omit_keys(attributes, [*flags, *fields.keys() - {"flags"}]):
        fields["attributes"] = other_attributes
    return [omit_keys(record, ("score", "attributes")) | fields for record in records]
