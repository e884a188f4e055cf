"""Painting the lines that tools show over the image."""

from collections.abc import Callable, Iterable, Iterator

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from segstudio.core.rasterize import PointF

MapToWidget = Callable[[float, float], QPointF]
"""Converts (x, y) from image coordinates to widget coordinates."""

SHADOW_COLOUR, LINE_COLOUR = QColor(0, 0, 0, 170), QColor("white")


def iterate_line_pens(painter: QPainter) -> Iterator[None]:
    """Give `painter` a wide dark pen and then a thin white one. A line drawn with both is visible on any image."""
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for colour, width in ((SHADOW_COLOUR, 3), (LINE_COLOUR, 1.2)):
        painter.setPen(QPen(colour, width))
        yield


def draw_polyline(painter: QPainter, points: Iterable[PointF], map_to_widget: MapToWidget) -> None:
    """Draw the open line through `points`, which are in image coordinates."""
    polyline = QPolygonF([map_to_widget(*point) for point in points])
    for _ in iterate_line_pens(painter):
        painter.drawPolyline(polyline)


def draw_circle(painter: QPainter, centre: QPointF, radius: float) -> None:
    """Draw the outline of a circle, with `centre` and `radius` in widget coordinates."""
    for _ in iterate_line_pens(painter):
        painter.drawEllipse(centre, radius, radius)
