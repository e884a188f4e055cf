"""The handles of a polygon or a box: finding the one at a point, and the geometry that results from editing it.

Each edit returns a Geometry without `source_fields`, in which all other coordinates keep their exact values.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.geometry import Geometry, GeometryKind, Ring
from segstudio.core.rasterize import PointF

BOX_HANDLE_SIDES = ((-1, -1), (1, -1), (1, 1), (-1, 1), (0, -1), (1, 0), (0, 1), (-1, 0))
"""The (x, y) sides that each handle of a box moves: -1 for left or top, 1 for right or bottom, 0 for neither."""

_MIN_VERTEX_COUNT = 3
_EDGE_RADIUS_FRACTION = 0.6


class Handle(NamedTuple):
    """A point of a shape that can be dragged."""

    point_index: int
    """The index in the shape's `points`. On an edge, it is that of the edge's first vertex."""
    point: PointF
    is_on_edge: bool = False
    """Whether it is a point between two vertices of a polygon, where dragging inserts a vertex."""


class BoxHandles:
    """The eight handles of the box `geometry`, whose (8, 2) `points` are in the order of BOX_HANDLE_SIDES."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        [((x0, y0), (x1, y1))] = geometry.rings
        (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))
        self._xs, self._ys = (x0, (x0 + x1) / 2, x1), (y0, (y0 + y1) / 2, y1)
        self.points = np.array([(self._xs[x + 1], self._ys[y + 1]) for x, y in BOX_HANDLE_SIDES], np.float64)

    def find_handle(self, point: PointF, radius: float) -> Handle | None:
        """Return the handle nearest to `point`, or None if there is none within `radius`."""
        return _find_nearest_handle(self.points, point, radius)

    def move_handle(self, handle: Handle, point: PointF) -> Geometry:
        """Return the box with the sides of `handle` at `point`. A side may cross the opposite one."""
        xs, ys = list(self._xs), list(self._ys)
        x_side, y_side = BOX_HANDLE_SIDES[handle.point_index]
        xs[x_side + 1], ys[y_side + 1] = point
        return create_box_geometry((xs[0], ys[0]), (xs[2], ys[2]))


class PolygonHandles:
    """The vertices of all rings of the polygon `geometry`, concatenated in the (N, 2) array `points`."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.points = np.fromiter(chain.from_iterable(chain.from_iterable(geometry.rings)), np.float64).reshape(-1, 2)
        self._ring_bounds = np.cumsum([0, *map(len, geometry.rings)])

    def find_handle(self, point: PointF, radius: float) -> Handle | None:
        """Return the nearest vertex within `radius` of `point`, or else the nearest point on a close edge, or None."""
        if not len(self.points):
            return None
        if handle := _find_nearest_handle(self.points, point, radius):
            return handle
        starts, stops = self._ring_bounds[:-1], self._ring_bounds[1:]
        next_indices = np.arange(1, len(self.points) + 1)
        next_indices[stops[stops > starts] - 1] = starts[stops > starts]
        edges = self.points[next_indices] - self.points
        fractions = ((point - self.points) * edges).sum(axis=1) / np.maximum((edges**2).sum(axis=1), 1e-12)
        projections = self.points + fractions.clip(0, 1)[:, None] * edges
        handle = _find_nearest_handle(projections, point, radius * _EDGE_RADIUS_FRACTION)
        return handle and handle._replace(is_on_edge=True)

    def move_handle(self, handle: Handle, point: PointF) -> Geometry:
        """Return the polygon with the vertex `handle` at `point`. A handle on an edge becomes a new vertex."""
        ring_index, index = self._locate_vertex(handle)
        ring = self.geometry.rings[ring_index]
        return self._replace_ring(ring_index, (*ring[: index + handle.is_on_edge], point, *ring[index + 1 :]))

    def delete_vertex(self, handle: Handle) -> Geometry | None:
        """Return the polygon without the vertex `handle`. If its ring is a triangle, return `delete_ring(handle)`."""
        ring_index, index = self._locate_vertex(handle)
        if len(ring := self.geometry.rings[ring_index]) <= _MIN_VERTEX_COUNT:
            return self.delete_ring(handle)
        return self._replace_ring(ring_index, ring[:index] + ring[index + 1 :])

    def delete_ring(self, handle: Handle) -> Geometry | None:
        """Return the polygon without the hole or the part that `handle` is on, or None if no part would remain."""
        rings, hole_indices = self.geometry.rings, set(self.geometry.hole_indices)
        start = self._locate_vertex(handle)[0]
        stop = start + 1
        while start not in hole_indices and stop in hole_indices:
            stop += 1
        if stop - start == len(rings):
            return None
        remaining_holes = tuple(
            index if index < start else index - (stop - start)
            for index in self.geometry.hole_indices
            if not start <= index < stop
        )
        return Geometry(GeometryKind.POLYGON, rings[:start] + rings[stop:], remaining_holes)

    def _locate_vertex(self, handle: Handle) -> tuple[int, int]:
        """Return the index of the ring of `handle`, and the index of its vertex in that ring."""
        ring_index = int(self._ring_bounds.searchsorted(handle.point_index, "right")) - 1
        return ring_index, handle.point_index - int(self._ring_bounds[ring_index])

    def _replace_ring(self, ring_index: int, ring: Ring) -> Geometry:
        rings = self.geometry.rings
        return Geometry(
            GeometryKind.POLYGON, (*rings[:ring_index], ring, *rings[ring_index + 1 :]), self.geometry.hole_indices
        )


ShapeHandles = BoxHandles | PolygonHandles


def create_handles(geometry: Geometry) -> ShapeHandles:
    """Return the handles of the polygon or box `geometry`."""
    return BoxHandles(geometry) if geometry.kind == GeometryKind.BOX else PolygonHandles(geometry)


def create_box_geometry(corner: PointF, opposite_corner: PointF) -> Geometry:
    """Return the box between `corner` and `opposite_corner`."""
    (x0, x1), (y0, y1) = (sorted(values) for values in zip(corner, opposite_corner, strict=True))
    return Geometry(GeometryKind.BOX, (((x0, y0), (x1, y1)),))


def _find_nearest_handle(points: Array, point: PointF, radius: float) -> Handle | None:
    distances = np.hypot(*(points - point).T)
    index = int(distances.argmin())
    x, y = points[index].tolist()
    return Handle(index, (x, y)) if distances[index] <= radius else None
