"""The tool that measures a length and an angle."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from segstudio.core.pixel_size import PixelSize
from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.tools.base_tool import Tool, ToolContext
from segstudio.gui.annotate.tools.tool_painting import (
    LINE_COLOUR,
    SHADOW_COLOUR,
    MapToWidget,
    draw_circle,
    draw_polyline,
)

_SNAP_ANGLE = math.pi / 4
_LABEL_PADDING, _LABEL_OFFSET = 5, 14


class RulerTool(Tool):
    """Shows the length and the angle of a dragged line, until the next drag. It edits nothing."""

    TITLE, SHORTCUT_KEY = "Ruler", "U"
    HINT = "Drag, or click both ends, to measure a length and an angle. Shift snaps to 45°."

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._line: list[PointF] = []
        self._is_snapping = False

    @property
    def measurement_text(self) -> str:
        """The line's length and angle, or an empty string if there is no line."""
        if not self._line or self._line[0] == self._line[1]:
            return ""
        image = self._context.image_state.plane
        return format_measurement(self._line[0], self._line[1], image.pixel_size if image else None)

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        if is_removing:
            self.cancel_gesture()
        else:
            self.stroke_points, self._is_snapping = self.stroke_points or [point], is_adding
            self.handle_drag(point)

    def handle_drag(self, point: PointF) -> None:
        if self.stroke_points:
            start = self.stroke_points[0]
            self._line = [start, _snap_direction(start, point) if self._is_snapping else point]

    def handle_hover(self, point: PointF | None) -> None:
        if point:
            self.handle_drag(point)

    def handle_release(self) -> None:
        # After a click without a drag, the line follows the pointer until the second click.
        if self._line and math.dist(*self._line) > self.hit_radius / 4:
            self.commit_gesture()

    def commit_gesture(self) -> None:
        self.stroke_points = []
        if text := self.measurement_text:
            self._context.notifier.show_status(f"Ruler: {text}")

    def cancel_gesture(self) -> None:
        self.stroke_points, self._line = [], []

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        draw_polyline(painter, self._line, map_to_widget)
        for point in self._line:
            draw_circle(painter, map_to_widget(*point), 3)
        if text := self.measurement_text:
            _draw_label(painter, text, *(map_to_widget(*point) for point in self._line))


def format_measurement(start: PointF, end: PointF, pixel_size: PixelSize | None) -> str:
    """Return the length from `start` to `end`, and the angle anticlockwise from the x axis.

    With a `pixel_size`, the physical length comes first, and the angle is the physical one.
    """
    dx, dy = end[0] - start[0], start[1] - end[1]
    length_text = f"{math.hypot(dx, dy):,.1f} px"
    if pixel_size:
        dx, dy = dx * pixel_size.x, dy * pixel_size.y
        length = math.hypot(dx, dy)
        length_text = f"{length:{'.4g' if length < 1000 else ',.0f'}} {pixel_size.unit} ({length_text})"
    return f"{length_text}, {math.degrees(math.atan2(dy, dx)):z.1f}°"


def _snap_direction(start: PointF, end: PointF) -> PointF:
    """Return `end` projected onto the nearest line through `start` whose angle is a multiple of _SNAP_ANGLE."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    angle = round(math.atan2(dy, dx) / _SNAP_ANGLE) * _SNAP_ANGLE
    length = dx * math.cos(angle) + dy * math.sin(angle)
    return start[0] + length * math.cos(angle), start[1] + length * math.sin(angle)


def _draw_label(painter: QPainter, text: str, start: QPointF, end: QPointF) -> None:
    """Draw `text` on a dark background within the view, on the side of `end` that the line from `start` leaves free."""
    rect = QRectF(painter.fontMetrics().boundingRect(text)).adjusted(0, 0, 3 * _LABEL_PADDING, 2 * _LABEL_PADDING)
    top = end.y() + _LABEL_OFFSET if end.y() >= start.y() else end.y() - _LABEL_OFFSET - rect.height()
    view = painter.window()
    rect.moveTo(
        max(min(end.x() + _LABEL_OFFSET, view.width() - rect.width()), 0),
        max(min(top, view.height() - rect.height()), 0),
    )
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(SHADOW_COLOUR)
    painter.drawRoundedRect(rect, _LABEL_PADDING, _LABEL_PADDING)
    painter.setPen(LINE_COLOUR)
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)
