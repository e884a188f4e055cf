"""An object's polygons in pixel-edge coordinates, for the formats that have holes: GeoJSON and ImageJ's ROIs."""

from collections.abc import Sequence
from itertools import batched, chain

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.rasterize import rasterize_polygons
from segstudio.core.ring_batch import RingBatch
from segstudio.io.annotations.base import ClassMask, ImageShape
from segstudio.io.annotations.contours import simplify_path
from segstudio.io.annotations.edge_tracing import Polygons, trace_edge_polygons

_BATCH_SIZE = 512


def create_polygon_geometry(polygons: Sequence[Sequence[Array]]) -> Geometry:
    """Return the Geometry of `polygons`, without the rings that have fewer than three vertices."""
    rings = [
        (ring_index > 0, tuple(zip(*ring.T.tolist(), strict=True)))
        for polygon in polygons
        if len(polygon) and len(polygon[0]) > 2
        for ring_index, ring in enumerate(polygon)
        if len(ring) > 2
    ]
    hole_indices = tuple(index for index, (is_hole, _) in enumerate(rings) if is_hole)
    return Geometry(GeometryKind.POLYGON, tuple(ring for _, ring in rings), hole_indices) if rings else Geometry()


def list_geometry_polygons(geometry: Geometry) -> Polygons:
    """Return the polygons of `geometry`. A box gives its four corners, and a mask gives none."""
    if geometry.kind == GeometryKind.BOX:
        [((left, top), (right, bottom))] = geometry.rings
        return [[np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)]]
    if not geometry.rings:
        return []
    polygons: Polygons = []
    hole_indices = set(geometry.hole_indices)
    for index, ring in enumerate(geometry.rings):
        if index not in hole_indices:
            polygons.append([])
        polygons[-1].append(np.fromiter(chain.from_iterable(ring), np.float64).reshape(-1, 2))
    return polygons


def compute_edge_polygons(objects: Sequence[ClassMask], image_shape: ImageShape, simplify: float) -> list[Polygons]:
    """Return valid polygons for each of `objects`: its own vertices if they are usable, or else its traced outline.

    A tolerance `simplify` above 0, in pixels, always selects the outline.
    """
    results: list[Polygons] = []
    for batch in batched(objects, _BATCH_SIZE, strict=False):
        shapes = [[] if simplify else list_geometry_polygons(class_mask.geometry) for class_mask in batch]
        valid_indices = _find_valid_areas(shapes, image_shape)
        masks = [class_mask.mask for index, class_mask in enumerate(batch) if index not in valid_indices]
        outlines = iter(trace_edge_polygons(masks))
        results += [shape if index in valid_indices else next(outlines) for index, shape in enumerate(shapes)]
    return [simplify_polygons(polygons, simplify) if simplify and polygons else polygons for polygons in results]


def simplify_polygons(polygons: Polygons, tolerance: float) -> Polygons:
    """Return the non-empty `polygons` simplified by `tolerance` pixels, with their topology and dtype preserved."""
    import shapely

    dtype = polygons[0][0].dtype
    geometry = shapely.MultiPolygon([(exterior, holes) for exterior, *holes in polygons]).simplify(tolerance)
    return [
        [simplify_path(shapely.get_coordinates(ring)[:-1].astype(dtype)) for ring in shapely.get_rings(polygon)]
        for polygon in shapely.get_parts(shapely.orient_polygons(geometry))
    ]


def _find_valid_areas(shapes: Sequence[Polygons], image_shape: ImageShape) -> set[int]:
    """Return the indices of the `shapes` that form a valid multipolygon and contain a pixel centre of the image."""
    candidates = {
        index: shape for index, shape in enumerate(shapes) if shape and min(map(len, chain.from_iterable(shape))) > 2
    }
    if not candidates:
        return set()
    import shapely

    polygons = list(chain.from_iterable(candidates.values()))
    rings = RingBatch.from_rings(list(chain.from_iterable(polygons)))
    geometries = shapely.linearrings(rings.vertices, indices=rings.ring_indices)
    for create_collections, groups in ((shapely.polygons, polygons), (shapely.multipolygons, candidates.values())):
        geometries = create_collections(geometries, indices=np.arange(len(groups)).repeat(list(map(len, groups))))
    masks = rasterize_polygons(rings, [sum(map(len, shape)) for shape in candidates.values()], image_shape)
    results = zip(candidates, shapely.is_valid(geometries), masks, strict=True)
    return {index for index, is_valid, mask in results if is_valid and mask}
