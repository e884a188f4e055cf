"""Converting between a COCO annotation's `segmentation`, `area` and `bbox`, and an object's mask and geometry."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from segstudio.core.arrays import Array, Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind, Ring
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.ring_batch import RingBatch
from segstudio.io.annotations import rle
from segstudio.io.annotations.base import ClassMask, ImageShape, ReadOptions, WriteOptions
from segstudio.io.annotations.contours import simplify_path
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.edge_tracing import trace_edge_paths
from segstudio.io.annotations.formats.coco.fields import SHAPE_KEYS, Record, get_fields, get_record, wrap_fields
from segstudio.io.annotations.parsing import check_rings, convert_points, encode_json

_MERGE_BATCH_SIZE = 64
_DERIVED_SEGMENTATION = "rings"
"""Stored instead of an imported `segmentation` that the rings reproduce exactly."""
_PENDING_RLE = object()
"""A placeholder for a `segmentation`, until the RLEs of an image are encoded in one batch."""
_PENDING_OUTLINE = object()
"""A placeholder for a `segmentation`, until the masks of an image are traced in one batch."""


def decode_shapes(
    annotations: Sequence[Record], image_shape: ImageShape, budget: DecodeBudget, options: ReadOptions
) -> list[tuple[Mask, Geometry]]:
    """Return the mask and the geometry of each of `annotations`. The mask of a shape without area is empty."""
    shapes = [_parse_shape(annotation, image_shape, budget, options) for annotation in annotations]
    rings = [ring for shape, _ in shapes if isinstance(shape, list) for ring in shape]
    check_rings(RingBatch.from_rings(rings), image_shape, budget)
    codes = [_encode_polygons(shape, image_shape) if isinstance(shape, list) else shape for shape, _ in shapes]
    decoded_counts = iter(rle.parse_counts([code for code in codes if isinstance(code, str)]))
    count_arrays = [next(decoded_counts) if isinstance(code, str) else code for code in codes]
    masks = rle.decode_masks(count_arrays, image_shape, budget.charge_cost)
    return [(mask, geometry) for mask, (_, geometry) in zip(masks, shapes, strict=True)]


def _is_box_only(annotation: Record) -> bool:
    return not any(annotation.get("segmentation") or ())


def _parse_shape(
    annotation: Record, image_shape: ImageShape, budget: DecodeBudget, options: ReadOptions
) -> tuple[str | Array | list[Doubles], Geometry]:
    """Return the shape and the geometry of `annotation`.

    The shape is a compressed COCO string, an array of run lengths, or a list of unchecked (N, 2) polygons.
    """
    fields = {key: annotation[key] for key in SHAPE_KEYS if key in annotation} if options.needs_source_fields else {}
    if _is_box_only(annotation):
        return _parse_box(annotation, fields)
    segmentation = annotation["segmentation"]
    if isinstance(segmentation, list):
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        point_arrays = [convert_points(polygon) for polygon in polygons]
        if not (fields or options.needs_vertices):
            return point_arrays, MASK_GEOMETRY
        rings = tuple(ring for points in point_arrays if len(ring := _convert_to_ring(points)) > 2)
        if fields and encode_json([_flatten_points(ring) for ring in rings]) == encode_json(segmentation):
            fields["segmentation"] = _DERIVED_SEGMENTATION
        kind = GeometryKind.POLYGON if rings else GeometryKind.MASK
        return point_arrays, Geometry(kind, rings, source_fields=wrap_fields(fields))
    budget.charge_cost(item_count=1)
    if tuple(segmentation["size"]) != image_shape:
        raise AnnotationError(
            f"its mask's size is {segmentation['size']}, and its image's height and width are {image_shape}."
        )
    counts = segmentation["counts"]
    code = counts if isinstance(counts, str) else np.array(counts).astype(np.int64, casting="same_kind").ravel()
    return code, Geometry(source_fields=wrap_fields(fields)) if fields else MASK_GEOMETRY


def _parse_box(annotation: Record, fields: Record) -> tuple[list[Doubles], Geometry]:
    """Parse the `bbox` of `annotation`. CVAT's `attributes.rotation` is in degrees, clockwise about the centre."""
    if "keypoints" in annotation and not annotation.get("bbox"):
        return [], Geometry(source_fields=wrap_fields(fields))
    x, y, width, height = map(float, annotation["bbox"])
    left, right = sorted((x, x + width))
    top, bottom = sorted((y, y + height))
    corners = np.array(_list_box_corners(((left, top), (right, bottom))))
    attributes = annotation.get("attributes")
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None
    if isinstance(rotation, int | float) and rotation % 360:
        cosine, sine = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
        centre = corners.mean(axis=0)
        corners = ((corners - centre) @ [[cosine, sine], [-sine, cosine]] + centre).round(9)
        geometry = Geometry(GeometryKind.POLYGON, (_convert_to_ring(corners),))
        fields = fields | {"rotation": rotation}
    else:
        geometry = Geometry(GeometryKind.BOX, (((left, top), (right, bottom)),))
    return [corners], geometry._replace(source_fields=wrap_fields(fields))


def _convert_to_ring(points: Doubles) -> Ring:
    ring = tuple(zip(*points.T.tolist(), strict=True))
    return ring[:-1] if ring[:1] == ring[-1:] else ring


def _list_box_corners(box: Ring) -> Ring:
    (left, top), (right, bottom) = box
    return (left, top), (right, top), (right, bottom), (left, bottom)


def _flatten_points(points: Iterable[Iterable[float]]) -> list[float]:
    """Return the coordinates of `points` as one list, with whole numbers as integers."""
    return [int(value) if value % 1 == 0 else value for point in points for value in point]


def _encode_polygons(point_arrays: Sequence[Array], image_shape: ImageShape) -> str | Array:
    """Return the union of the polygons `point_arrays` as pycocotools fills it, as a COCO string or as run lengths.

    Polygons of fewer than three vertices are dropped, since pycocotools would interpret four numbers as a box.
    """
    paths = [points.ravel().tolist() for points in point_arrays if len(points) > 2]
    if not paths:
        return np.array([math.prod(image_shape)])
    codes = coco_mask.frPyObjects(paths, *image_shape)
    while len(codes) > 1:  # The time of a merge is quadratic in the number of its inputs.
        codes = [
            coco_mask.merge(codes[start : start + _MERGE_BATCH_SIZE])
            for start in range(0, len(codes), _MERGE_BATCH_SIZE)
        ]
    return str(codes[0]["counts"].decode())


def encode_shapes(objects: Sequence[ClassMask], image_shape: ImageShape, options: WriteOptions) -> list[Record]:
    """Return the SHAPE_KEYS of each of `objects`, and the `rotation` of an imported rotated box."""
    masks = [class_mask.mask for class_mask in objects]
    boxes = MaskBatch.from_masks([mask for mask in masks if mask]).boxes
    boxes[:, 2:] -= boxes[:, :2]
    mask_boxes = iter(boxes.tolist())
    shapes = [
        _encode_shape(class_mask, next(mask_boxes) if class_mask.mask else [], image_shape, options)
        for class_mask in objects
    ]
    rle_indices = [index for index, shape in enumerate(shapes) if shape.get("segmentation") is _PENDING_RLE]
    if rle_indices:
        batch = MaskBatch.from_masks([masks[index] for index in rle_indices])
        for index, counts in zip(rle_indices, rle.encode_masks(batch, image_shape), strict=True):
            shapes[index]["segmentation"] = {"size": image_shape, "counts": counts}
    outline_indices = [index for index, shape in enumerate(shapes) if shape.get("segmentation") is _PENDING_OUTLINE]
    if outline_indices:
        outlines = trace_edge_paths([masks[index] for index in outline_indices])
        for index, paths in zip(outline_indices, outlines, strict=True):
            shapes[index]["segmentation"] = [path.ravel().tolist() for path in paths]
    return shapes


def _encode_shape(
    class_mask: ClassMask, mask_box: list[float], image_shape: ImageShape, options: WriteOptions
) -> Record:
    """Return the shape fields of one object. Imported ones are kept, unless `options` ask for another encoding.

    `mask_box` is the x, y, width and height of its mask.
    """
    mask, geometry = class_mask.mask, class_mask.geometry
    imported_record = get_record(class_mask.source_fields)
    imported_shape = get_fields(geometry.source_fields)
    polygons = _list_polygons(geometry) if geometry.rings else []
    is_crowd = bool(class_mask.attributes.get("crowd"))
    is_rle = isinstance(imported_shape.get("segmentation"), dict)
    is_imported = bool(imported_shape)
    if imported_shape.get("segmentation") == _DERIVED_SEGMENTATION:
        imported_shape = imported_shape | {"segmentation": polygons}
    if not mask:
        return imported_shape
    if options.boxes:
        box = _compute_box(polygons) or mask_box
        if is_imported and "rotation" not in imported_shape and _has_area(imported_shape.get("bbox")):
            box = imported_shape["bbox"]
        return {"segmentation": [], "area": round(box[2] * box[3], 6), "bbox": box}
    is_crowd_unchanged = is_crowd == bool(imported_record.get("iscrowd"))
    keeps_encoding = (is_crowd or not options.simplify) if options.polygons else is_rle
    if is_imported and is_crowd_unchanged and (keeps_encoding or _is_box_only(imported_shape)):
        return {"area": mask.area, "bbox": _compute_box(polygons) or mask_box} | imported_shape
    if is_crowd or not options.polygons:
        return {"segmentation": _PENDING_RLE, "area": mask.area, "bbox": mask_box}
    if options.simplify:
        polygons = [simplify_path(path, options.simplify).ravel().tolist() for path in trace_edge_paths([mask])[0]]
    if polygons and (filled_mask := _rasterize_polygons(polygons, image_shape)):
        return {"segmentation": polygons, "area": filled_mask.area, "bbox": _compute_box(polygons) or mask_box}
    return {"segmentation": _PENDING_OUTLINE, "area": mask.area, "bbox": mask_box}


def _has_area(box: Any) -> bool:
    return isinstance(box, list) and len(box) == 4 and all(type(side) in (int, float) and side > 0 for side in box[2:])


def _list_polygons(geometry: Geometry) -> list[list[float]]:
    """Return the rings of `geometry` as COCO polygons, with a zero-width slit from an exterior to each of its holes."""
    if geometry.kind == GeometryKind.BOX:
        return [_flatten_points(_list_box_corners(geometry.rings[0]))]
    hole_indices = set(geometry.hole_indices)
    paths: list[list[tuple[float, float]]] = []
    for index, ring in enumerate(geometry.rings):
        if index in hole_indices and paths:
            paths[-1] += [paths[-1][0], *ring, ring[0]]
        else:
            paths.append(list(ring))
    return [_flatten_points(path) for path in paths if len(path) > 2]


def _compute_box(polygons: Sequence[Sequence[float]]) -> list[float]:
    """Return the x, y, width and height of `polygons`, or an empty list if they span less than a pixel either way."""
    if polygons:
        points = np.concatenate(polygons).reshape(-1, 2)
        if ((size := np.ptp(points, axis=0)) >= 1).all():
            return _flatten_points([points.min(axis=0).tolist(), size.round(9).tolist()])
    return []


def _rasterize_polygons(polygons: Sequence[Sequence[float]], image_shape: ImageShape) -> Mask:
    code = _encode_polygons([np.reshape(polygon, (-1, 2)) for polygon in polygons], image_shape)
    return rle.decode_masks(rle.parse_counts([code]) if isinstance(code, str) else [code], image_shape)[0]
