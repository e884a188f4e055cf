"""Zooming and panning a plot with the mouse, the touchpad and the keyboard."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QMouseEvent, QNativeGestureEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QWidget

from segstudio.gui.widgets.basic import create_icon_button

_FULL_RECT = QRectF(0, 0, 1, 1)
_ZOOM_PER_NOTCH = 1.25
_ANGLE_PER_NOTCH = 120
_BUTTON_MARGIN = 4
_MIN_WIDTH_FOR_BUTTON_TEXT = 320


class PlotNavigator(QObject):
    """The visible part of a plot, which this event filter on `widget` changes.

    Ctrl+wheel and a pinch zoom; the plain wheel is left to the enclosing panel. While the plot is zoomed, a drag pans
    it, and a double-click or a corner button resets it. Other uses of the left button reach the plot as signals.

    `get_plot_rect` returns the rectangle of `widget` that displays `visible_rect` near a position. `is_on_handle`
    says whether a drag from a position moves a part of the plot, even while it is zoomed.
    """

    view_changed = Signal()
    pressed = Signal(QPointF)
    dragged = Signal(QPointF)
    released = Signal()

    def __init__(
        self,
        widget: QWidget,
        get_plot_rect: Callable[[QPointF], QRectF],
        is_on_handle: Callable[[QPointF], bool] = lambda _: False,
        *,
        max_zoom: float,
        is_horizontal_only: bool = False,
    ) -> None:
        super().__init__(widget)
        self.visible_rect = _FULL_RECT
        """A part of the unit square, with y pointing down."""
        self.zoom_anchor = (0.5, 0.5)
        """The point that stays fixed in a zoom without a pointer, as fractions of the view."""
        self._widget, self._get_plot_rect, self._is_on_handle = widget, get_plot_rect, is_on_handle
        self._max_zoom, self._is_horizontal_only = max_zoom, is_horizontal_only
        self._press_position = self._last_position = QPointF()
        self._is_panning = self._is_dragging = self._is_click = False
        # A click on a zoomed plot is delayed, so that the double-click that resets the zoom selects nothing.
        self._click_timer = QTimer(self, singleShot=True, interval=QApplication.doubleClickInterval())
        self._click_timer.timeout.connect(self._on_click_timeout)
        self.reset_button = create_icon_button("fit", "Reset zoom", "Reset the zoom (double-click, or Home).")
        self.reset_button.setParent(widget)
        self.reset_button.setText("Reset zoom")
        self.reset_button.setStyleSheet(
            "QToolButton { background: palette(window); border: 1px solid palette(highlight); }"
        )
        self.reset_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.reset_button.setCursor(Qt.CursorShape.ArrowCursor)
        self.reset_button.hide()
        self.reset_button.clicked.connect(self.reset_zoom)
        widget.installEventFilter(self)

    @property
    def is_zoomed(self) -> bool:
        return self.visible_rect != _FULL_RECT

    def zoom_by(self, factor: float, position: QPointF | None = None) -> None:
        """Magnify by `factor` about `position` in the widget, or about `zoom_anchor`."""
        visible = self.visible_rect
        anchor = self._map_view_fractions(*self.zoom_anchor) if position is None else self.to_unit_point(position)
        width = min(max(visible.width() / max(factor, 1e-3), 1 / self._max_zoom), 1)
        scale = width / visible.width()
        corner = anchor + (visible.topLeft() - anchor) * scale
        self._set_visible_rect(QRectF(corner.x(), corner.y(), width, 1 if self._is_horizontal_only else width))

    def pan_by(self, dx: float, dy: float) -> None:
        """Move the view right by `dx` and down by `dy`, as fractions of its size."""
        visible = self.visible_rect
        self._set_visible_rect(visible.translated(dx * visible.width(), dy * visible.height()))

    def reset_zoom(self) -> None:
        """Show the whole plot, and discard a pending click."""
        self._click_timer.stop()
        self._set_visible_rect(_FULL_RECT)

    def to_unit_point(self, position: QPointF) -> QPointF:
        """Map `position` in the widget to the unit square."""
        plot_rect = self._get_plot_rect(position)
        offset = QPointF(position) - plot_rect.topLeft()
        return self._map_view_fractions(offset.x() / plot_rect.width(), offset.y() / plot_rect.height())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent):
            return self._widget.isEnabled() and self._handle_mouse_event(event)
        if isinstance(event, QWheelEvent) and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._widget.setFocus()  # The keys that pan and reset then apply to this plot.
            self.zoom_by(_ZOOM_PER_NOTCH ** (event.angleDelta().y() / _ANGLE_PER_NOTCH), event.position())
            return True
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_by(1 + event.value(), event.position())
            return True
        if event.type() == QEvent.Type.Resize:
            self._update_reset_button()
        return False

    def _map_view_fractions(self, x: float, y: float) -> QPointF:
        """Map the fractions `x` and `y` of the view to the unit square."""
        visible = self.visible_rect
        return visible.topLeft() + QPointF(x * visible.width(), y * visible.height())

    def _handle_mouse_event(self, event: QMouseEvent) -> bool:
        """Return whether `event` was consumed. Hovering and the right button are not."""
        position = event.position()
        is_left = event.button() == Qt.MouseButton.LeftButton
        if event.type() == QEvent.Type.MouseMove:
            return event.buttons() != Qt.MouseButton.NoButton and self._continue_drag(position)
        if not is_left and event.button() != Qt.MouseButton.MiddleButton:
            return False
        if event.type() == QEvent.Type.MouseButtonRelease:
            if self._is_click:
                self._click_timer.start()
            self._is_panning = self._is_dragging = self._is_click = False
            self.released.emit()
        elif event.type() == QEvent.Type.MouseButtonDblClick and self.is_zoomed:
            self.reset_zoom()
        else:
            self._click_timer.stop()
            self._press_position = self._last_position = position
            self._is_panning = not is_left or (self.is_zoomed and not self._is_on_handle(position))
            self._is_dragging, self._is_click = not self._is_panning, is_left and self._is_panning
            if self._is_dragging:
                self.pressed.emit(position)
        return True

    def _continue_drag(self, position: QPointF) -> bool:
        """Pan or emit `dragged`, and return whether a drag is in progress."""
        if self._is_dragging:
            self.dragged.emit(position)
        elif self._is_panning:
            self._is_click &= (position - self._press_position).manhattanLength() < QApplication.startDragDistance()
            if not self._is_click:
                offset = self._last_position - position
                plot_rect = self._get_plot_rect(position)
                self._last_position = position
                self.pan_by(offset.x() / plot_rect.width(), offset.y() / plot_rect.height())
        return self._is_dragging or self._is_panning

    def _on_click_timeout(self) -> None:
        if self._widget.isVisible():
            self.pressed.emit(self._press_position)

    def _set_visible_rect(self, rect: QRectF) -> None:
        """Show `rect`, shifted into the unit square."""
        x, y = min(max(rect.x(), 0), 1 - rect.width()), min(max(rect.y(), 0), 1 - rect.height())
        rect = _FULL_RECT if rect.width() > 0.999 else QRectF(x, y, rect.width(), rect.height())
        if rect != self.visible_rect:
            self.visible_rect = rect
            self._update_reset_button()
            self.view_changed.emit()

    def _update_reset_button(self) -> None:
        button = self.reset_button
        button.setVisible(self.is_zoomed)
        if self.is_zoomed:
            plot_rect = self._get_plot_rect(QPointF())
            styles = Qt.ToolButtonStyle
            is_wide = plot_rect.width() >= _MIN_WIDTH_FOR_BUTTON_TEXT
            button.setToolButtonStyle(styles.ToolButtonTextBesideIcon if is_wide else styles.ToolButtonIconOnly)
            button.adjustSize()
            corner = plot_rect.topRight().toPoint()
            button.move(max(corner.x() - button.width() - _BUTTON_MARGIN, 0), max(corner.y(), 0) + _BUTTON_MARGIN)
            button.raise_()
