"""Drawing the region of a slide that Compare works on."""

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QApplication, QRubberBand, QWidget

from segstudio.engine.rendering.region_viewport import choose_drawn_region
from segstudio.gui.canvas.pane_grid import PaneGrid
from segstudio.gui.state.app_state import AppState

_KEYS = Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape


class RegionBoxDrawer(QObject):
    """An event filter that takes the left button from the panes until a box is dragged, or drawing is cancelled."""

    changed = Signal()
    """`is_drawing` changed."""

    def __init__(self, state: AppState, pane_grid: PaneGrid, parent: QObject) -> None:
        super().__init__(parent)
        self._image_state, self._pane_grid = state.image_state, pane_grid
        self.is_drawing = False
        self._press_position: QPoint | None = None
        self._rubber_band = QRubberBand(QRubberBand.Shape.Rectangle, pane_grid)
        self._rubber_band.hide()
        for signal in (state.image_state.image_changed, state.comparison.panes_changed):
            signal.connect(self.stop_drawing)

    def start_drawing(self) -> None:
        for widget in self._pane_grid.pane_widgets:
            widget.view.installEventFilter(self)
        self._pane_grid.focus_active_pane()
        self.is_drawing = True
        self.changed.emit()

    def stop_drawing(self) -> None:
        if self.is_drawing:
            for widget in self._pane_grid.pane_widgets:
                widget.view.removeEventFilter(self)
            self._rubber_band.hide()
            self.is_drawing, self._press_position = False, None
            self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent) and isinstance(watched, QWidget):
            return self._handle_mouse_event(watched, event)
        if isinstance(event, QKeyEvent) and event.key() in _KEYS:
            if event.type() == QEvent.Type.KeyPress and event.key() == Qt.Key.Key_Escape:
                self.stop_drawing()
            elif event.type() == QEvent.Type.KeyPress:
                self._set_region(self._pane_grid.camera.viewport.compute_image_box())
            event.accept()  # For a ShortcutOverride event, this takes precedence over the window's shortcuts.
            return True
        return False

    def _handle_mouse_event(self, view: QWidget, event: QMouseEvent) -> bool:
        """Return whether `event` was consumed. The middle button still pans."""
        if Qt.MouseButton.LeftButton not in event.buttons() | event.button():
            return False
        position = event.position().toPoint()
        self._press_position = position if self._press_position is None else self._press_position
        rect = QRect.span(self._press_position, position) & view.rect()
        self._rubber_band.setGeometry(rect.translated(view.mapTo(self._pane_grid, QPoint())))
        self._rubber_band.setVisible(event.type() != QEvent.Type.MouseButtonRelease)
        self._rubber_band.raise_()
        if event.type() == QEvent.Type.MouseButtonRelease:
            self._press_position = None
            if min(rect.width(), rect.height()) >= QApplication.startDragDistance():
                camera, ratio = self._pane_grid.camera, view.devicePixelRatioF()
                left, top = camera.map_to_image(rect.left() * ratio, rect.top() * ratio)
                self._set_region((left, top, *camera.map_to_image(rect.right() * ratio, rect.bottom() * ratio)))
        return True

    def _set_region(self, box: tuple[float, float, float, float]) -> None:
        if (slide := self._image_state.slide) and (region := choose_drawn_region(slide, box)):
            self._image_state.set_drawn_region(region)
            self.stop_drawing()
