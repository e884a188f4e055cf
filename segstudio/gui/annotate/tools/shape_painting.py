"""Painting the outlines and handles of shapes, at a cost that is bounded however many vertices they have."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from segstudio.core.arrays import Array
from segstudio.core.geometry import Geometry
from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.tools.tool_painting import LINE_COLOUR, SHADOW_COLOUR, MapToWidget, iterate_line_pens
from segstudio.io.annotations.edge_polygons import list_geometry_polygons

_MAX_RING_COUNT, _MAX_VERTEX_COUNT = 500, 10_000
_MAX_WIDE_PEN_VERTEX_COUNT = 300  # Qt strokes a pen of width 1 many times faster than a wider one.
_SHADOW_OFFSETS = ((-0.7, -0.7), (0.7, -0.7), (0.7, 0.7), (-0.7, 0.7))
_HANDLE_SIZE, _DOT_SIZE, _HANDLE_SPACING = 5, 3, 8  # In device-independent screen pixels.
_MAX_HANDLE_COUNT, _MAX_DOT_COUNT = 250, 2000
_HIGHLIGHT_COLOUR, _HANDLE_BORDER_COLOUR = QColor("#1f6fd6"), QColor("#1b1e23")


class OutlineOverlay:
    """The closed outlines `rings`, each (N, 2) vertices in image coordinates. It can be constructed on any thread."""

    def __init__(self, rings: Iterable[Array]) -> None:
        self._rings = [ring for ring in rings if len(ring)]
        self._vertex_counts = np.array([len(ring) for ring in self._rings], np.int64)
        points = np.concatenate([np.empty((0, 2)), *self._rings])
        starts = self._vertex_counts.cumsum() - self._vertex_counts
        self._minima, self._maxima = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        self._polygons_by_index: dict[int, QPolygonF] = {}

    @classmethod
    def from_geometries(cls, geometries: Iterable[Geometry]) -> OutlineOverlay:
        """Return the overlay of the polygons and boxes `geometries`."""
        return cls(ring for geometry in geometries for rings in list_geometry_polygons(geometry) for ring in rings)

    def paint(self, painter: QPainter, map_to_widget: MapToWidget, has_vertices: bool = False) -> None:
        """Draw the rings in view, with a dot at each vertex if `has_vertices` is set.

        If they are too many for one frame, those nearest to the centre of the view are drawn.
        """
        transform = _create_transform(map_to_widget)
        indices = self._find_visible_rings(transform.inverted()[0].mapRect(QRectF(painter.window())))
        polygons = [transform.map(self._get_polygon(index)) for index in indices.tolist()]
        painter.save()
        if self._vertex_counts[indices].sum() <= _MAX_WIDE_PEN_VERTEX_COUNT:
            for _ in iterate_line_pens(painter):
                for polygon in polygons:
                    painter.drawPolygon(polygon)
        else:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for offset in (*_SHADOW_OFFSETS, None):
                painter.setPen(QPen(SHADOW_COLOUR if offset else LINE_COLOUR, 0))
                painter.setTransform(QTransform.fromTranslate(*offset or (0, 0)))
                for polygon in polygons:
                    painter.drawPolygon(polygon)
        painter.restore()
        if has_vertices and len(indices):
            draw_handles(painter, np.concatenate([self._rings[index] for index in indices]), map_to_widget)

    def _find_visible_rings(self, rect: QRectF) -> Array:
        """Return the indices of the rings to draw for the image area `rect`."""
        is_visible = (self._maxima >= rect.topLeft().toTuple()) & (self._minima <= rect.bottomRight().toTuple())
        indices = np.flatnonzero(is_visible.all(axis=1))
        offsets = (self._minima[indices] + self._maxima[indices]) / 2 - rect.center().toTuple()
        indices = indices[np.argsort(np.abs(offsets).max(axis=1))[:_MAX_RING_COUNT]]
        vertex_counts = self._vertex_counts[indices]
        return indices[vertex_counts.cumsum() - vertex_counts < _MAX_VERTEX_COUNT]

    def _get_polygon(self, index: int) -> QPolygonF:
        if index not in self._polygons_by_index:
            self._polygons_by_index[index] = QPolygonF([QPointF(x, y) for x, y in self._rings[index].tolist()])
        return self._polygons_by_index[index]


def draw_handles(painter: QPainter, points: Array, map_to_widget: MapToWidget) -> None:
    """Draw a square at each of the (N, 2) image `points` in view. Where they would overlap, draw only some of them."""
    transform = _create_transform(map_to_widget)
    positions = np.floor(points * transform.m11() + (transform.dx(), transform.dy()))
    size = painter.window().size().toTuple()
    positions = positions[((positions > -_HANDLE_SIZE) & (positions < np.add(size, _HANDLE_SIZE))).all(axis=1)]
    is_dense = len(positions) > 4 and np.median(np.abs(np.diff(positions, axis=0)).max(axis=1)) < _HANDLE_SPACING
    handle_size = _DOT_SIZE if is_dense or len(positions) > _MAX_HANDLE_COUNT else _HANDLE_SIZE
    if len(positions) > _MAX_HANDLE_COUNT:
        positions = positions[np.unique((positions // _HANDLE_SPACING) @ (1, 2**20), return_index=True)[1]]
        positions = positions[:: len(positions) // _MAX_DOT_COUNT + 1]
    for colour, side in ((_HANDLE_BORDER_COLOUR, handle_size + 2), (LINE_COLOUR, handle_size)):
        for x, y in (positions.astype(np.int64) - side // 2).tolist():
            painter.fillRect(x, y, side, side, colour)


def draw_highlighted_handle(painter: QPainter, point: PointF, map_to_widget: MapToWidget, has_plus: bool) -> None:
    """Draw a large handle at the image `point`, with a plus sign if `has_plus` is set."""
    centre = map_to_widget(*point)
    painter.setPen(QPen(LINE_COLOUR, 1.4))
    painter.setBrush(_HIGHLIGHT_COLOUR)
    painter.drawEllipse(centre, 6, 6)
    for offset in (QPointF(3, 0), QPointF(0, 3)) if has_plus else ():
        painter.drawLine(centre - offset, centre + offset)


def _create_transform(map_to_widget: MapToWidget) -> QTransform:
    origin, unit = map_to_widget(0, 0), map_to_widget(1, 1)
    return QTransform(unit.x() - origin.x(), 0, 0, unit.y() - origin.y(), origin.x(), origin.y())
