"""Edits by a closed outline, staged in a transaction: making it an object, adding it to one, and subtracting it.

A polygon or a box that gains or loses an outline becomes a polygon, and a mask stays a mask.
"""

from collections.abc import Collection
from enum import StrEnum

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.rasterize import rasterize_geometry
from segstudio.core.records import ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.masks.polygon_operations import subtract_geometry, unite_geometries
from segstudio.services.project.image_edits import get_image_key
from segstudio.services.project.object_edits import OverlapPolicy, erase_pixels, paint_masks
from segstudio.services.project.project import Transaction


class OutlineMode(StrEnum):
    """What a closed outline does: create an object, extend one, or remove its area from objects."""

    NEW = "new"
    ADD = "add"
    SUBTRACT = "subtract"


def add_outline(
    transaction: Transaction,
    image: Plane,
    class_id: int,
    outline: Geometry,
    target_id: int | None,
    overlap_policy: OverlapPolicy,
) -> list[int]:
    """Add the polygon `outline` to the object `target_id`, or as a new object of `class_id` if that is None.

    If `overlap_policy` leaves out some of its pixels, the object becomes a mask. Return a list with the object's id, or
    an empty list if it leaves out all of them.
    """
    mask = rasterize_geometry(outline, image.shape)
    object_ids = paint_masks(transaction, image, [mask], class_id, target_id, overlap_policy)
    for object_id in object_ids:
        before, after = transaction.changes[object_id]
        assert isinstance(after, ObjectRecord)
        if mask - after.mask:
            continue
        if not isinstance(before, ObjectRecord):
            transaction.stage_change(None, after._replace(geometry=outline))
        elif before.geometry.kind != GeometryKind.MASK and after.mask != before.mask:
            _stage_polygon(transaction, before, unite_geometries(before.geometry, outline), image.shape)
    return object_ids


def subtract_outline(transaction: Transaction, image: Plane, outline: Geometry, ids: Collection[int]) -> list[int]:
    """Subtract the polygon `outline` from the objects with `ids`, or from all objects if `ids` is empty.

    An object without remaining pixels is deleted. Return the ids of the objects that changed.
    """
    erase_pixels(transaction, get_image_key(transaction.project, image), rasterize_geometry(outline, image.shape), ids)
    changed_ids = []
    for before, after in list(transaction.changes.values()):
        if isinstance(before, ObjectRecord) and before != after:
            changed_ids.append(before.id)
            if after and before.geometry.kind != GeometryKind.MASK:
                _stage_polygon(transaction, before, subtract_geometry(before.geometry, outline), image.shape)
    return changed_ids


def _stage_polygon(
    transaction: Transaction, record: ObjectRecord, polygon: Geometry, image_shape: tuple[int, int]
) -> None:
    """Stage `polygon` and its raster as the shape of `record`, or the deletion of `record` if the raster is empty."""
    mask = rasterize_geometry(polygon, image_shape)
    transaction.stage_change(record, record._replace(mask=mask, geometry=polygon) if mask else None)
