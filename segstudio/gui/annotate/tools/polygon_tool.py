"""The tool that draws an outline with one click for each vertex."""

import math

from PySide6.QtGui import QPainter

from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.tools.base_tool import ToolContext
from segstudio.gui.annotate.tools.outline_tool import OutlineTool
from segstudio.gui.annotate.tools.tool_painting import MapToWidget, draw_circle


class PolygonTool(OutlineTool):
    """Draws an outline through the clicked `stroke_points`, with straight edges."""

    TITLE, SHORTCUT_KEY = "Polygon", "P"
    HINT = "Click the vertices. Enter, a double click or the first vertex closes it. A right click removes the last."

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._hover_point: PointF | None = None

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        if is_removing:
            self.stroke_points = self.stroke_points[:-1]
        else:
            self._update_mode_override(False, is_adding)
            if self._is_closing_point(point):
                self.finish_object()
            elif point not in self.stroke_points[-1:]:
                self.stroke_points.append(point)
        self.handle_hover(point)

    def handle_drag(self, point: PointF) -> None:
        self.handle_hover(point)

    def handle_release(self) -> None: ...

    def handle_double_click(self, point: PointF) -> bool:
        if len(self.stroke_points) > 2:
            self.finish_object()
        return True

    def handle_hover(self, point: PointF | None) -> None:
        self._hover_point = self.stroke_points[0] if point and self._is_closing_point(point) else point
        self._show_draft()

    def commit_gesture(self) -> None:
        self.finish_object()

    def undo_input(self) -> bool:
        was_drawing = bool(self.stroke_points)
        self.stroke_points = self.stroke_points[:-1]
        self.handle_hover(None)
        return was_drawing

    def finish_object(self) -> None:
        if self.stroke_points:
            self._apply_outline(self._connect_points([*self.stroke_points, self.stroke_points[0]])[:-1])
        else:
            super().finish_object()

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        super().paint(painter, map_to_widget)
        for index, point in enumerate(self.stroke_points):
            start_radius = 8 if len(self.stroke_points) > 2 and point == self._hover_point else 5
            draw_circle(painter, map_to_widget(*point), 2 if index else start_radius)

    @property
    def outline(self) -> list[PointF]:
        points, hover_point = self.stroke_points, self._hover_point
        return self._connect_points([*points, hover_point] if points and hover_point else points)

    def _is_closing_point(self, point: PointF) -> bool:
        return len(self.stroke_points) > 2 and math.dist(point, self.stroke_points[0]) <= self.hit_radius

    def _connect_points(self, points: list[PointF]) -> list[PointF]:
        """Return the vertices of the polyline through `points`."""
        return list(points)
