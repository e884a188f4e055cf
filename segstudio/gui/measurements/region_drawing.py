"""Drawing the region that limits counting, on the canvas of either workspace."""

import math
from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import QEvent, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from segstudio.core.rasterize import PointF
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.state.app_state import AppState

DRAWING_HINT = "Drag around the region or across a rectangle, or click its corners and press Enter. Esc cancels."

_VERTEX_SPACING = 8  # In device-independent screen pixels.
_MIN_FREEHAND_VERTEX_COUNT = 4
_MAX_STRAIGHT_LENGTH_RATIO = 1.15
_ENTER_KEYS = Qt.Key.Key_Return, Qt.Key.Key_Enter


class RegionDrawer(QObject):
    """An event filter that takes the left button from a canvas view until a polygon is drawn or cancelled."""

    changed = Signal()
    """Drawing started or ended, or a vertex was added."""
    region_drawn = Signal(object)
    """Carries a tuple of (x, y) vertices in image coordinates."""

    def __init__(self, state: AppState, camera: Camera, parent: QObject) -> None:
        super().__init__(parent)
        self._view_state, self._camera = state.view_state, camera
        self._view: QWidget | None = None
        self.vertices: list[PointF] = []
        self._last_position = QPointF()
        self._stroke_vertex_count = 0
        for signal in (state.image_state.image_changed, state.comparison.panes_changed):
            signal.connect(self.cancel_drawing)

    @property
    def is_drawing(self) -> bool:
        return self._view is not None

    def start_drawing(self, view: QWidget) -> None:
        """Take the input of the canvas `view`."""
        self.cancel_drawing()
        self._view = view
        view.installEventFilter(self)
        view.setFocus()
        self.changed.emit()

    def cancel_drawing(self) -> None:
        """Discard the vertices, and return the input to the view."""
        if self._view is not None:
            if isValid(self._view):
                self._view.removeEventFilter(self)
            self._view, self.vertices = None, []
            self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent):
            return self._handle_mouse_event(event)
        if isinstance(event, QKeyEvent) and event.key() in (*_ENTER_KEYS, Qt.Key.Key_Escape):
            if event.type() == QEvent.Type.KeyPress:
                self._handle_key_press(event)
            event.accept()  # For a ShortcutOverride event, this takes precedence over the window's shortcuts.
            return True
        return False

    def _handle_key_press(self, event: QKeyEvent) -> None:
        """Cancel on Escape, add the crosshair's pixel on Shift+Enter, and finish on Enter."""
        if event.key() == Qt.Key.Key_Escape:
            self.cancel_drawing()
        elif not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._finish_drawing()
        elif point := self._view_state.hover_point:
            self.vertices.append(point)
            self.changed.emit()

    def _handle_mouse_event(self, event: QMouseEvent) -> bool:
        """Return whether `event` was consumed. The middle button still pans."""
        if Qt.MouseButton.MiddleButton in event.buttons() | event.button():
            return False
        is_left = event.button() == Qt.MouseButton.LeftButton
        if event.type() == QEvent.Type.MouseMove:
            is_distant = (event.position() - self._last_position).manhattanLength() >= _VERTEX_SPACING
            if Qt.MouseButton.LeftButton in event.buttons() and is_distant:
                self._add_vertex(event.position())
        elif is_left and event.type() == QEvent.Type.MouseButtonPress:
            self._stroke_vertex_count = 0
            self._add_vertex(event.position())
        elif is_left and (
            event.type() == QEvent.Type.MouseButtonDblClick or self._stroke_vertex_count >= _MIN_FREEHAND_VERTEX_COUNT
        ):
            self._finish_drawing()
        return True

    def _add_vertex(self, position: QPointF) -> None:
        assert self._view is not None
        x, y = self._camera.map_to_image(*(position * self._view.devicePixelRatioF()).toTuple())
        self.vertices.append((round(x, 1), round(y, 1)))
        self._last_position = position
        self._stroke_vertex_count += 1
        self.changed.emit()

    def _finish_drawing(self) -> None:
        vertices = tuple(dict.fromkeys(self.vertices))
        if len(self.vertices) == self._stroke_vertex_count >= _MIN_FREEHAND_VERTEX_COUNT and _is_straight(vertices):
            (x0, y0), (x1, y1) = self.vertices[0], self.vertices[-1]
            vertices = (x0, y0), (x1, y0), (x1, y1), (x0, y1)
        if len(vertices) >= 3:
            self.cancel_drawing()
            self.region_drawn.emit(vertices)


def _is_straight(vertices: Sequence[PointF]) -> bool:
    """Return whether the path through `vertices` is hardly longer than the distance between its ends."""
    length = sum(math.dist(*ends) for ends in pairwise(vertices))
    return length <= _MAX_STRAIGHT_LENGTH_RATIO * math.dist(vertices[0], vertices[-1])
