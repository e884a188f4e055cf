"""Boolean operations on polygons and boxes. Vertices that stay on the outline keep their exact coordinates."""

from typing import TYPE_CHECKING

from segstudio.core.geometry import Geometry, GeometryKind, Ring

if TYPE_CHECKING:
    import shapely


def unite_geometries(first: Geometry, second: Geometry) -> Geometry:
    """Return the polygon that covers `first` and `second`."""
    return _convert_from_shapely(_convert_to_shapely(first) | _convert_to_shapely(second))


def subtract_geometry(geometry: Geometry, subtrahend: Geometry) -> Geometry:
    """Return the polygon that covers `geometry` except for `subtrahend`. It has no rings if nothing remains."""
    return _convert_from_shapely(_convert_to_shapely(geometry) - _convert_to_shapely(subtrahend))


def clip_geometry(geometry: Geometry, image_shape: tuple[int, int]) -> Geometry:
    """Return the part of `geometry` within `image_shape`, or `geometry` itself if no vertex is outside."""
    import shapely

    height, width = image_shape
    if all(0 <= x <= width and 0 <= y <= height for ring in geometry.rings for x, y in ring):
        return geometry
    if geometry.kind == GeometryKind.BOX:
        corners = tuple((min(max(x, 0), width), min(max(y, 0), height)) for x, y in geometry.rings[0])
        return Geometry(GeometryKind.BOX, (corners,))
    return _convert_from_shapely(_convert_to_shapely(geometry) & shapely.box(0, 0, width, height))


def _convert_to_shapely(geometry: Geometry) -> shapely.Geometry:
    """Return the area that `rasterize_geometry` fills, as a valid shapely geometry."""
    import shapely

    if geometry.kind == GeometryKind.BOX:
        return shapely.box(*geometry.rings[0][0], *geometry.rings[0][1])
    parts: list[shapely.Geometry] = []
    hole_indices = set(geometry.hole_indices)
    for index, ring in enumerate(geometry.rings):
        # The method "linework" fills a ring that crosses itself by the even-odd rule.
        polygon = shapely.make_valid(shapely.Polygon(ring if len(ring) > 2 else None), method="linework")
        area = shapely.MultiPolygon(_extract_polygons(polygon))
        parts.append(parts.pop() ^ area if index in hole_indices and parts else area)
    return shapely.union_all(parts)


def _convert_from_shapely(shape: shapely.Geometry) -> Geometry:
    rings: list[Ring] = []
    hole_indices: list[int] = []
    for polygon in _extract_polygons(shape):
        hole_indices += range(len(rings) + 1, len(rings) + 1 + len(polygon.interiors))
        rings += [tuple(ring.coords[:-1]) for ring in (polygon.exterior, *polygon.interiors)]
    return Geometry(GeometryKind.POLYGON, tuple(rings), tuple(hole_indices))


def _extract_polygons(shape: shapely.Geometry) -> list[shapely.Polygon]:
    """Return the parts of `shape` that have an area. A collection may hold lines and multipolygons."""
    import shapely

    return [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area > 0]
