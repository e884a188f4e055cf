"""The tool that draws and resizes boxes."""

from PySide6.QtCore import QLineF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from segstudio.core.geometry import GeometryKind
from segstudio.core.rasterize import PointF, rasterize_geometry
from segstudio.engine.masks.shape_handles import create_box_geometry
from segstudio.gui.annotate.tools.base_tool import ToolContext, get_rectangle_outline
from segstudio.gui.annotate.tools.shape_tool import ShapeTool
from segstudio.gui.annotate.tools.tool_painting import MapToWidget
from segstudio.services.project import shape_edits

_GUIDE_PENS = QPen(QColor(0, 0, 0, 150), 1), QPen(QColor(255, 255, 255, 220), 1, Qt.PenStyle.DashLine)


class BoxTool(ShapeTool):
    """Draws a box by a drag or by two clicks, with its sides on pixel edges. The new box is selected."""

    TITLE, SHORTCUT_KEY = "Box", "X"
    HINT = "Drag a box, or click two opposite corners. Drag a handle to resize the selected box."
    HANDLE_KINDS = (GeometryKind.BOX,)

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._is_awaiting_corner = False
        """Whether a click has set the first corner, and the second has not been pressed."""
        self._drawn_ids: list[int] = []

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        if is_removing:
            self.cancel_gesture()
        elif self._is_awaiting_corner:
            self._is_awaiting_corner = False
            self.stroke_points[1:] = [point]
        elif is_adding or not self._press_handle(point):
            self.stroke_points = [point]
            self.editor.select_objects(())

    def handle_hover(self, point: PointF | None) -> None:
        super().handle_hover(point)
        if point and self._is_awaiting_corner:
            self.stroke_points[1:] = [point]

    def handle_release(self) -> None:
        if self._release_handle() or not self.stroke_points:
            return
        if not self._exceeds_drag_threshold(self.stroke_points[-1]):
            self._is_awaiting_corner = True
            return
        geometry = create_box_geometry(*self._get_corners())
        self.cancel_gesture()
        if not rasterize_geometry(geometry, self.image_shape):
            self._context.notifier.show_status("That box contains no pixel of the image.")
        elif object_ids := self.editor.edit_image(
            self.TITLE,
            lambda transaction, image, class_id: [shape_edits.add_shape(transaction, image, geometry, class_id)],
        ):
            self._drawn_ids = object_ids
            self.editor.select_objects(object_ids)

    def handle_tool_change(self) -> None:
        # A new box is selected only to show its handles. Another tool's first stroke must not be added to it.
        if self.editor.tool_name != "select" and self.editor.selected_ids == set(self._drawn_ids):
            self.editor.select_objects(())

    def commit_gesture(self) -> None:
        if not self._is_awaiting_corner:
            self.handle_release()
        self.cancel_gesture()

    def finish_object(self) -> None:
        if self._is_awaiting_corner:
            self.handle_release()
        self.cancel_gesture()
        super().finish_object()

    def cancel_gesture(self) -> None:
        super().cancel_gesture()
        self._is_awaiting_corner = False

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        if self.pointer_point and (self._handle_drag or not self._find_handle(self.pointer_point)):
            point = self._handle_drag.target if self._handle_drag else None
            position = map_to_widget(*point or self._snap_point(self.pointer_point, GeometryKind.BOX)).toPoint()
            x, y, view_rect = position.x() + 0.5, position.y() + 0.5, painter.window()
            for pen in _GUIDE_PENS:
                painter.setPen(pen)
                painter.drawLines([QLineF(x, 0, x, view_rect.height()), QLineF(0, y, view_rect.width(), y)])
        super().paint(painter, map_to_widget)

    @property
    def outline(self) -> list[PointF]:
        return get_rectangle_outline(self._get_corners()) if len(self.stroke_points) > 1 else []

    def _get_corners(self) -> list[PointF]:
        return [self._snap_point(self.stroke_points[index], GeometryKind.BOX) for index in (0, -1)]
