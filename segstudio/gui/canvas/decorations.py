"""Decorations painted over the image: badges, the legend, the scale bar, the divider and polygons."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from segstudio.core.pixel_size import PixelSize

_BADGE_COLOUR = QColor(16, 19, 24, 205)
_MARGIN = 6
_MAX_SCALE_BAR_WIDTH = 150


def draw_legend(painter: QPainter, bounds: QRectF, legend: Mapping[str, int]) -> None:
    """Paint `legend`, which maps names to 0xRRGGBB colours, in the bottom left corner of `bounds`, wrapped to fit."""
    metrics = painter.fontMetrics()
    row_height = metrics.height() + 4
    entry_rects = []
    left = top = 0
    for entry_name in legend:
        width = metrics.horizontalAdvance(entry_name) + 22
        if left and left + width + 6 > bounds.width() - 2 * _MARGIN:
            left, top = 0, top + row_height
        entry_rects.append(QRectF(left, top, width, row_height))
        left += width
    badge = QRectF(0, 0, max(rect.right() for rect in entry_rects) + 6, top + row_height)
    badge.moveBottomLeft(bounds.bottomLeft() + QPointF(_MARGIN, -_MARGIN))
    _draw_badge_background(painter, badge)
    for (entry_name, colour), rect in zip(legend.items(), entry_rects, strict=True):
        rect.translate(badge.left() + 6, badge.top())
        painter.fillRect(QRectF(rect.left(), rect.center().y() - 5, 10, 10), QColor(colour))
        painter.drawText(rect.translated(14, 0), Qt.AlignmentFlag.AlignVCenter, entry_name)


def draw_scale_bar(painter: QPainter, bounds: QRectF, pixel_size: PixelSize, zoom: float) -> None:
    """Paint a scale bar for `pixel_size` in the bottom right corner of `bounds`.

    `zoom` is the number of logical pixels of `painter` per image pixel.
    """
    length, text = pixel_size.choose_scale_bar(min(bounds.width() / 4, _MAX_SCALE_BAR_WIDTH) / zoom)
    width = length * zoom
    metrics = painter.fontMetrics()
    badge = QRectF(0, 0, max(width, metrics.horizontalAdvance(text)) + 14, metrics.height() + 12)
    badge.moveBottomRight(bounds.bottomRight() - QPointF(_MARGIN, _MARGIN))
    _draw_badge_background(painter, badge)
    painter.drawText(badge.adjusted(0, 1, 0, 0), Qt.AlignmentFlag.AlignHCenter, text)
    painter.fillRect(QRectF(badge.center().x() - width / 2, badge.bottom() - 9, width, 3), QColor("white"))


def draw_overflow_caption(painter: QPainter, bounds: QRectF, text: str) -> None:
    """Paint `text`, elided to fit, in the top left corner of `bounds`."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(bounds.width()) - 16)
    badge = QRectF(bounds.left() + 2, bounds.top() + 2, metrics.horizontalAdvance(text) + 12, metrics.height() + 2)
    _draw_badge_background(painter, badge)
    painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, text)


def draw_adjustment_sign(painter: QPainter, bounds: QRectF) -> None:
    """Paint the notice that the brightness, contrast or gamma is changed, in the top right corner of `bounds`."""
    text, metrics = "Display adjusted", painter.fontMetrics()
    badge = QRectF(0, 0, metrics.horizontalAdvance(text) + 14, metrics.height() + 4)
    badge.moveTopRight(bounds.topRight() + QPointF(-_MARGIN, _MARGIN))
    _draw_badge_background(painter, badge)
    painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, text)


def draw_divider(painter: QPainter, bounds: QRectF, x: float, titles: tuple[str, str]) -> None:
    """Paint the wipe divider at `x` across `bounds`, with its handle and the left and right panes' `titles`."""
    for colour, width in ((QColor(0, 0, 0, 150), 4), (QColor("white"), 2)):
        painter.setPen(QPen(colour, width))
        painter.drawLine(QLineF(x, bounds.top(), x, bounds.bottom()))
    centre = QPointF(x, bounds.center().y())
    metrics = painter.fontMetrics()
    _draw_badge_background(painter, QRectF(centre - QPointF(14, 12), centre + QPointF(14, 12)))
    painter.setPen(QPen(QColor("white"), 1.6))
    for side, title, available_width in zip((-1, 1), titles, (x - bounds.left(), bounds.right() - x), strict=True):
        painter.drawPolyline([centre + QPointF(side * dx, dy) for dx, dy in ((4, -4), (8, 0), (4, 4))])
        if text := metrics.elidedText(title, Qt.TextElideMode.ElideRight, int(available_width) - 30):
            width = metrics.horizontalAdvance(text) + 14
            badge = QRectF(x + 8 if side > 0 else x - 8 - width, bounds.top() + _MARGIN, width, metrics.height() + 6)
            _draw_badge_background(painter, badge)
            painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, text)


def _draw_badge_background(painter: QPainter, badge: QRectF) -> None:
    """Fill `badge` with a dark rounded rectangle, and set a white pen for the content."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_BADGE_COLOUR)
    painter.drawRoundedRect(badge, 5, 5)
    painter.setPen(QPen(QColor("white"), 1.6))


def draw_polygon(painter: QPainter, points: Sequence[QPointF]) -> None:
    """Paint the closed, dashed outline through `points`, in widget coordinates, with a dot at the first one."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor(0, 0, 0, 170), 3.5), QPen(QColor("white"), 1.5, Qt.PenStyle.DashLine)):
        painter.setPen(pen)
        painter.drawPolygon(QPolygonF(points))
        painter.drawEllipse(points[0], 1.5, 1.5)
    painter.restore()


def draw_region_outline(painter: QPainter, rect: QRectF) -> None:
    """Paint the outline of a slide's working region, which is `rect` in widget coordinates."""
    # Clip it first, because a zoomed region may exceed the painter's coordinate range.
    rect &= QRectF(painter.window()).adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor(0, 0, 0, 190), 3), QPen(QColor("white"), 1)) if rect.isValid() else ():
        painter.setPen(pen)
        painter.drawRect(rect)
    painter.restore()
