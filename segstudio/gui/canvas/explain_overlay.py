"""Functions that paint the Explain panel's overlay and the crosshair."""

from weakref import WeakKeyDictionary

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QPolygonF

from segstudio.engine.rendering.viewport import Viewport
from segstudio.gui.state.explain_overlay import ExplainOverlay
from segstudio.gui.widgets.basic import convert_to_qimage

# The colour and extra pen width of each pass: a dark outline, and then a white line.
_STROKES = ((QColor(0, 0, 0, 190), 2.4), (QColor("white"), 0))
# Every repaint would otherwise convert the overlay's pixels again.
_qimages: WeakKeyDictionary[ExplainOverlay, QImage] = WeakKeyDictionary()


def _get_qimage(overlay: ExplainOverlay) -> QImage | None:
    if overlay.rgba is not None and overlay not in _qimages:
        _qimages[overlay] = convert_to_qimage(overlay.rgba)
    return _qimages.get(overlay)


def draw_explain_overlay(
    painter: QPainter, overlay: ExplainOverlay, shape: tuple[int, int], viewport: Viewport, pixel_ratio: float
) -> None:
    """Paint the part of `overlay` that lies in `viewport`, for an image of `shape` (height, width)."""
    scale = viewport.zoom / pixel_ratio
    painter.save()
    if qimage := _get_qimage(overlay):
        # Draw only the visible part: the zoomed overlay may exceed the painter's coordinate range.
        visible_rect = QRectF(viewport.x, viewport.y, viewport.width / viewport.zoom, viewport.height / viewport.zoom)
        x_step, y_step = shape[1] / qimage.width(), shape[0] / qimage.height()
        overlay_rect = QRectF(
            visible_rect.x() / x_step,
            visible_rect.y() / y_step,
            visible_rect.width() / x_step,
            visible_rect.height() / y_step,
        )
        source = overlay_rect.toAlignedRect() & qimage.rect()
        top_left = QPointF(source.x() * x_step - viewport.x, source.y() * y_step - viewport.y) * scale
        if not source.isEmpty():
            target = QRectF(
                top_left.x(), top_left.y(), source.width() * x_step * scale, source.height() * y_step * scale
            )
            painter.drawImage(target, qimage, QRectF(source))
    if overlay.path is not None and len(overlay.path):
        points = [QPointF(x - viewport.x, y - viewport.y) * scale for x, y in overlay.path.tolist()]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, extra_width in _STROKES:
            painter.setPen(QPen(colour, 1.6 + extra_width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin))
            painter.drawPolyline(QPolygonF(points))
            painter.drawEllipse(points[-1], 3, 3)
            for point in points[:-1]:
                painter.drawEllipse(point, 1, 1)
            painter.setPen(QPen(colour, 1 + extra_width / 2))
            painter.drawEllipse(points[-1], overlay.radius * scale, overlay.radius * scale)
    painter.restore()


def draw_crosshair(painter: QPainter, centre: QPointF) -> None:
    """Paint a crosshair around `centre`, in widget coordinates."""
    lines = [
        QLineF(centre + QPointF(x, y) * 3, centre + QPointF(x, y) * 9) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    for colour, width in ((QColor(0, 0, 0, 170), 3), (QColor("white"), 1)):
        painter.setPen(QPen(colour, width))
        painter.drawLines(lines)
