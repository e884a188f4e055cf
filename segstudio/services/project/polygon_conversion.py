"""Converting objects to simplified polygons, with the outline tracing and simplification of the exports."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.mask import Mask
from segstudio.core.rasterize import rasterize_geometry, rasterize_rings
from segstudio.core.records import ObjectRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.edge_polygons import create_polygon_geometry, list_geometry_polygons, simplify_polygons
from segstudio.io.annotations.edge_tracing import Polygons, trace_edge_polygons

_BATCH_SIZE = 256


class PolygonConversion(NamedTuple):
    """The polygons that would replace the shapes of objects."""

    new_shapes: dict[ObjectRecord, tuple[Geometry, Mask]]
    """The polygon and its mask for each object. A polygon that cannot be simplified keeps its own."""
    vertex_count: int
    min_iou: float
    """The lowest intersection over union of a new mask with its object's present mask."""


def convert_to_polygons(
    records: Sequence[ObjectRecord], tolerance: float, image_shape: tuple[int, int], context: RunContext
) -> PolygonConversion:
    """Return a polygon for each of `records` that is within `tolerance` pixels of its outline.

    The outline of a mask follows its pixel edges, and that of a polygon is its own vertices. Holes and parts are kept.
    """
    new_shapes: dict[ObjectRecord, tuple[Geometry, Mask]] = {}
    vertex_count, min_iou = 0, 1.0
    for batch in batched(records, _BATCH_SIZE, strict=False):
        context.report_progress(len(new_shapes) / len(records))
        for record, outline in zip(batch, list_outlines(batch), strict=True):
            context.check_cancelled()
            geometry, mask = new_shapes[record] = _simplify_outline(record, outline, tolerance, image_shape)
            vertex_count += sum(map(len, geometry.rings))
            min_iou = min(min_iou, mask.compute_iou(record.mask))
    return PolygonConversion(new_shapes, vertex_count, min_iou)


def list_outlines(records: Sequence[ObjectRecord]) -> list[Polygons]:
    """Return the polygons of each of `records`: those of its geometry, or else the traced outline of its mask."""
    outlines = [
        [[ring for ring in polygon if len(ring) > 2] for polygon in polygons if len(polygon[0]) > 2]
        for polygons in (list_geometry_polygons(record.geometry) for record in records)
    ]
    masks = [record.mask for record, outline in zip(records, outlines, strict=True) if not outline]
    traced_outlines = iter(trace_edge_polygons(masks) if masks else ())
    return [outline or next(traced_outlines) for outline in outlines]


def _simplify_outline(
    record: ObjectRecord, outline: Polygons, tolerance: float, image_shape: tuple[int, int]
) -> tuple[Geometry, Mask]:
    """Return the polygon and the non-empty mask of the `outline` of `record`, simplified by `tolerance` pixels."""
    polygons = outline
    if tolerance and record.geometry.kind != GeometryKind.BOX:
        # A tiny hole or part collapses to a triangle, which may contain no pixel centre. It then keeps its ring.
        polygons = [
            [
                ring if len(ring) > 3 or rasterize_rings([ring], image_shape) else original_ring
                for ring, original_ring in zip(rings, original_rings, strict=True)
            ]
            for rings, original_rings in zip(simplify_polygons(outline, tolerance), outline, strict=True)
        ]
    geometry = create_polygon_geometry(polygons)
    is_polygon = record.geometry.kind == GeometryKind.POLYGON
    if is_polygon and list(map(len, geometry.rings)) == list(map(len, record.geometry.rings)):
        return record.geometry, record.mask
    if mask := rasterize_geometry(geometry, image_shape):
        return geometry, mask.precompute_properties()
    return record.geometry if is_polygon else create_polygon_geometry(outline), record.mask
