"""Edits of shapes, staged in a transaction: adding polygons and boxes, reshaping them, and moving objects."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from segstudio.core.errors import ProjectError
from segstudio.core.geometry import Geometry
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask
from segstudio.core.rasterize import rasterize_geometry
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.masks.boxes import compute_bounding_box
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.project import Transaction

NewShapes = Mapping[ObjectRecord, tuple[Geometry, Mask]]
"""The new geometry and mask of each object."""


def add_shape(
    transaction: Transaction, image: Plane, geometry: Geometry, class_id: int, attributes: JsonObject = EMPTY_JSON
) -> int:
    """Add the polygon or box `geometry` as an object of `class_id`, and return its id. It may overlap other objects.

    Raise ProjectError if `geometry` contains no pixel centre of `image`.
    """
    if not (mask := rasterize_geometry(geometry, image.shape)):
        raise ProjectError(
            f"The {geometry.kind} contains no pixel centre of {image.name}, which is "
            f"{image.width} × {image.height}, so there is no object to add. Points are (x, y) in pixels."
        )
    image_id = get_or_add_image_record(transaction, image).id
    record = ObjectRecord(transaction.project.allocate_id(), image_id, class_id, mask, geometry, attributes)
    transaction.stage_change(None, record)
    return record.id


def replace_shapes(transaction: Transaction, image_key: ImageKey, new_shapes: NewShapes) -> None:
    """Give each object in `new_shapes` its geometry, and its mask, which is the geometry's non-empty raster.

    Raise ProjectError if an object has changed since `new_shapes` was computed.
    """
    annotation = transaction.project.get_annotation_by_key(image_key)
    if set(annotation.select_objects(record.id for record in new_shapes)) != set(new_shapes):
        raise ProjectError("The objects changed while the edit was being computed. Try again.")
    for record, (geometry, mask) in new_shapes.items():
        transaction.stage_change(record, record._replace(mask=mask, geometry=geometry))


def compute_offset_limits(records: Sequence[ObjectRecord], image_shape: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the (min_dx, min_dy, max_dx, max_dy) within which a move keeps every pixel of `records` in the image."""
    boxes = np.array([record.mask.box for record in records])
    left, top, right, bottom = compute_bounding_box(boxes)
    return -left, -top, image_shape[1] - right, image_shape[0] - bottom


def clamp_offset(offset: tuple[int, int], limits: tuple[int, int, int, int]) -> tuple[int, int]:
    """Return `offset` (dx, dy) clamped to `limits`, a result of `compute_offset_limits`."""
    return min(max(offset[0], limits[0]), limits[2]), min(max(offset[1], limits[1]), limits[3])


def translate_record(record: ObjectRecord, offset: tuple[int, int], image_shape: tuple[int, int]) -> ObjectRecord:
    """Return `record` moved by `offset` (dx, dy), which must keep its mask within `image_shape`.

    The geometry's imported fields are dropped. A shape that extended beyond the image gains the pixels that enter it.
    """
    if offset == (0, 0):
        return record
    mask, geometry = record.mask.translate(*offset), record.geometry.translate(*offset)
    height, width = image_shape
    if any(not (0 <= x <= width and 0 <= y <= height) for ring in record.geometry.rings for x, y in ring):
        mask = rasterize_geometry(geometry, image_shape) or mask
    return record._replace(mask=mask, geometry=geometry)


def translate_objects(
    transaction: Transaction, image_key: ImageKey, ids: Collection[int], offset: tuple[int, int]
) -> tuple[int, int]:
    """Move the objects with `ids` by `offset` (dx, dy), clamped so that no pixel leaves the image, and return it."""
    if not (records := transaction.project.get_annotation_by_key(image_key).select_objects(ids)):
        return 0, 0
    image_shape = transaction.project.image_records[image_key].shape
    offset = clamp_offset(offset, compute_offset_limits(records, image_shape))
    for record in records if any(offset) else ():
        transaction.stage_change(record, translate_record(record, offset, image_shape))
    return offset
