"""The image view of the Annotate workspace, which forwards mouse and key events to the current tool."""

from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import (
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPointingDevice,
    QResizeEvent,
    QShowEvent,
    QTabletEvent,
    QWheelEvent,
)

from segstudio.core.mask import EMPTY_MASK
from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.prediction.controller import PredictionController
from segstudio.gui.annotate.tools.base_tool import Tool, ToolContext
from segstudio.gui.annotate.tools.pointer_tools import TOOLS
from segstudio.gui.annotate.tools.polygon_converter import ConversionTool, PolygonConverter
from segstudio.gui.annotate.tools.shape_painting import OutlineOverlay
from segstudio.gui.annotate.views.object_frame import ObjectFrame
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.canvas.view import CanvasView
from segstudio.gui.state.app_state import AppState

_HIT_RADIUS = 8  # In device-independent screen pixels.
_Button, _Modifier = Qt.MouseButton, Qt.KeyboardModifier


class ToolView(CanvasView):
    """A canvas view that forwards the left and right buttons to the tool. Space and the middle button still pan."""

    context_menu_requested = Signal(QPoint)
    """A right click requested the menu of the selected objects, at this global position."""
    hint_changed = Signal()
    """The `hint` of the current tool changed."""

    def __init__(
        self, tool_context: ToolContext, prediction_controller: PredictionController, state: AppState, camera: Camera
    ) -> None:
        super().__init__(state, state.comparison.active_pane, camera)
        editor, cutout_controller = tool_context.editor, tool_context.cutout_controller
        self._editor, self._cutout_controller, self._tool_context = editor, cutout_controller, tool_context
        self._frame = ObjectFrame(
            editor,
            prediction_controller,
            tool_context.suggestions,
            state.image_state,
            state.comparison,
            state.view_state,
            state.comparison.active_pane,
        )
        self._tool_name = editor.tool_name
        self.tool: Tool = TOOLS[editor.tool_name](self._tool_context, (0, 0))
        self._pointer_position: QPointF | None = None
        """In widget coordinates, which stay valid when the image or the camera changes."""
        self._pressed_button: Qt.MouseButton | None = None
        self._is_pen_inverted = False
        self._wheel_delta = 0
        self._highlight: OutlineOverlay | None = None
        self._hint = self.tool.hint
        self.polygon_converter = PolygonConverter(tool_context, state.jobs, self)
        self.polygon_converter.finished.connect(self._on_conversion_finished)
        self.setAccessibleName("Annotation")
        self.setAccessibleDescription("Arrow keys move the crosshair, and Shift+Enter uses the tool there.")
        for signal in (
            editor.draft_changed,
            cutout_controller.prompts_changed,
            tool_context.hover_preview.changed,
            editor.project_controller.changed,
            self.polygon_converter.changed,
            prediction_controller.changed,
            tool_context.suggestions.hover_changed,
        ):
            signal.connect(self.update)
        editor.changed.connect(self._on_editor_changed)
        tool_context.suggestions.changed.connect(self._on_editor_changed)
        editor.project_controller.changed.connect(self._update_hint)
        editor.project_controller.about_to_switch.connect(self._end_gesture)
        state.comparison.changed.connect(self._on_comparison_changed)
        state.image_state.image_changed.connect(self._reset_tool)
        for signal in (
            camera.changed,
            state.image_state.image_ready,
            tool_context.live_wire_loader.loaded,
            tool_context.region_index_loader.changed,
        ):
            signal.connect(self._refresh_hover)

    def cancel_or_deselect(self) -> None:
        """Cancel the gesture in progress, or else clear the selection and its prompts. Also take the keyboard focus."""
        was_drawing = self.tool.has_gesture
        self.tool.cancel_gesture()
        if not was_drawing:
            # This also discards the prompts that created no object, and so have no selection to clear.
            self._cutout_controller.end_session()
            self._tool_context.suggestions.select_records(())
        self.setFocus()
        self.update()

    def open_polygon_conversion(self) -> None:
        """Preview the selected objects as polygons. The current tool is suspended until the preview closes."""
        self.polygon_converter.open_conversion(self.tool.image_shape, self._camera.y)
        if self.polygon_converter.is_open:
            self.tool = ConversionTool(self._tool_context, self.tool.image_shape, self.polygon_converter)
            self._on_editor_changed()

    def set_highlight(self, highlight: OutlineOverlay | None) -> None:
        """Draw the outlines `highlight` over the objects, or none."""
        self._highlight = highlight
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        position = self._pointer_position
        self.tool.pointer_point = None if position is None else self._map_to_image(position)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self._highlight:
                self._highlight.paint(painter, self._map_to_widget)
            self.tool.paint(painter, self._map_to_widget)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._is_space_pressed or event.button() not in (_Button.LeftButton, _Button.RightButton):
            super().mousePressEvent(event)
        elif self._pressed_button is None:
            self._pressed_button, self._pointer_position = event.button(), event.position()
            self.tool.modifiers = event.modifiers()
            self.tool.handle_press(
                self._map_to_image(event.position()),
                self._pressed_button == _Button.RightButton or self._is_pen_inverted,
                bool(event.modifiers() & _Modifier.ShiftModifier),
            )
            self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        is_tool_click = event.button() == _Button.LeftButton and not self._is_space_pressed
        if is_tool_click and self.tool.handle_double_click(self._map_to_image(event.position())):
            self.update()
        else:
            self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer_position = event.position()
        super().mouseMoveEvent(event)
        if self._pressed_button:
            self.tool.handle_drag(self._map_to_image(event.position()))
        self._refresh_hover()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.tool.pressure, self._is_pen_inverted = 1.0, False
        if event.button() == self._pressed_button:
            self._pressed_button = None
            self.tool.handle_release()
            self.tool.modifiers = _Modifier.NoModifier
            self._refresh_hover()
            if self.tool.is_context_menu_requested:
                self.context_menu_requested.emit(event.globalPosition().toPoint())
        else:
            super().mouseReleaseEvent(event)

    def tabletEvent(self, event: QTabletEvent) -> None:
        """Record the pen's pressure and end, and ignore `event`, so that Qt follows it with a mouse event."""
        # A release keeps the last pressure, because a mouse move may still precede the mouse release.
        if event.type() != QEvent.Type.TabletRelease:
            is_touching = bool(event.buttons() & _Button.LeftButton)
            self.tool.pressure = event.pressure() if is_touching else 1.0
            self._is_pen_inverted = is_touching and event.pointerType() == QPointingDevice.PointerType.Eraser
        event.ignore()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & (_Modifier.ShiftModifier | _Modifier.ControlModifier):
            super().wheelEvent(event)
            return
        # Some platforms report Shift+wheel as horizontal, and a touchpad sends fractions of a step.
        self._wheel_delta += event.angleDelta().y() or event.angleDelta().x()
        if step_count := int(self._wheel_delta / 120):
            self._wheel_delta = 0
            if event.modifiers() & _Modifier.ControlModifier:
                self._editor.resize_brush(step_count)
            else:
                self.tool.handle_scroll(step_count)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif not event.modifiers() & _Modifier.ShiftModifier:
            self.finish_object()
        elif point := self._state.view_state.hover_point:
            self.tool.handle_press((point[0] + 0.5, point[1] + 0.5), is_removing=False, is_adding=False)
            self.tool.handle_release()
        self.update()

    def finish_object(self) -> None:
        """Finish the current object, unless a mouse button is held."""
        if not self._pressed_button:
            self.tool.finish_object()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._pointer_position = None
        if not self._pressed_button:
            self.tool.handle_hover(None)

    def showEvent(self, event: QShowEvent) -> None:
        self._reset_tool()
        self._update_camera_size()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_camera_size()

    def _update_camera_size(self) -> None:
        if self.isVisible():
            self._camera.set_view_size(*(self.size() * self.devicePixelRatioF()).toTuple())

    def _map_to_widget(self, x: float, y: float) -> QPointF:
        return QPointF(*self._camera.map_to_screen(x, y)) / self.devicePixelRatioF()

    def _map_to_image(self, position: QPointF) -> PointF:
        """Return the widget `position` in image coordinates, and update the tool's hit radius for the current zoom."""
        self.tool.hit_radius = _HIT_RADIUS * self.devicePixelRatioF() / self._camera.zoom
        self.tool.brush_scale = max(1 / self._camera.zoom, 1) if self._editor.is_slide else 1
        return self._camera.map_to_image(*(value // 1 + 0.5 for value in self._map_to_device_pixels(position)))

    def _on_comparison_changed(self) -> None:
        self._pane = self._frame.pane = self._state.comparison.active_pane
        self._refresh_hover()

    def _on_editor_changed(self) -> None:
        if self._tool_name != self._editor.tool_name:
            previous_tool = self.tool
            self._reset_tool()
            previous_tool.handle_tool_change()
        self._refresh_hover()
        self._update_hint()

    def _update_hint(self) -> None:
        if (hint := self.tool.hint) != self._hint:
            self._hint = hint
            self.hint_changed.emit()

    def _on_conversion_finished(self) -> None:
        self._reset_tool()
        self._on_editor_changed()

    def _end_gesture(self) -> None:
        """Commit the gesture in progress, so that an accidental shortcut does not discard it. It can be undone."""
        if self.tool.has_gesture:
            self._pressed_button = None
            self.tool.commit_gesture()

    def _reset_tool(self) -> None:
        image = self._state.image_state.plane
        self.polygon_converter.close_conversion()
        self._pressed_button, self._tool_name = None, self._editor.tool_name
        self.tool = TOOLS[self._editor.tool_name](self._tool_context, image.shape if image else (0, 0))
        self._editor.show_draft(EMPTY_MASK)
        self._tool_context.hover_preview.set_pixel(None)

    def _refresh_hover(self) -> None:
        if self.isVisible() and not (self._pressed_button or self._is_panning):
            position = self._pointer_position
            self.tool.handle_hover(None if position is None else self._map_to_image(position))
        if not (self._is_space_pressed or self._is_panning):
            self.setCursor(self.tool.cursor)
        self.update()
