"""An enlarged part of the image, for overlays that are too small to see in a pane."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from segstudio.core.arrays import Array
from segstudio.engine.rendering.viewport import Viewport
from segstudio.gui.canvas.explain_overlay import draw_explain_overlay
from segstudio.gui.plots.menu import NAVIGATION_HELP, PlotMenu
from segstudio.gui.plots.navigation import PlotNavigator
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import set_help_text

_MAX_ZOOM = 16


class Magnifier(QWidget):
    """A magnified view of the image and its Explain overlay. A click selects a pixel."""

    def __init__(self, image_state: ImageState, comparison: ComparisonState, view_state: ViewState) -> None:
        super().__init__()
        self._image_state, self._comparison, self._view_state = image_state, comparison, view_state
        self._box: tuple[float, float, float, float] | None = None
        self.navigator = PlotNavigator(self, lambda _: QRectF(self.rect()), max_zoom=_MAX_ZOOM)
        self.navigator.view_changed.connect(self.update)
        self.navigator.pressed.connect(self._on_pressed)
        PlotMenu(self, self.navigator, self._paint_image)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(100)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)
        help_text = "The image around the chosen pixel, enlarged. Click to choose another."
        set_help_text(self, "Close-up", f"{help_text}\n{NAVIGATION_HELP}")
        view_state.explain_overlay_changed.connect(self.update)

    def show_points(self, points: Array, margin: float) -> None:
        """Show the bounding box of the (N, 2) image `points`, padded by `margin` image pixels."""
        (left, top), (right, bottom) = points.min(axis=0) - margin, points.max(axis=0) + margin
        if (left, top, right, bottom) != self._box:
            self.navigator.reset_zoom()
        self._box = left, top, right, bottom
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._paint_image(painter)
            if self.hasFocus():
                painter.setPen(QColor(theme.colours.accent))
                painter.drawRect(self.rect().adjusted(0, 0, -1, -1))

    def _paint_image(self, painter: QPainter) -> None:
        viewport = self._compute_viewport()
        pixel_ratio = self.devicePixelRatioF()
        painter.fillRect(self.rect(), QColor(theme.colours.canvas))
        image, pyramid = self._image_state.image, self._image_state.pyramid
        if viewport and image and pyramid and (clipped := viewport.clip_to_image(image.shape)):
            crop, left, top = clipped
            pixels = pyramid.render_viewport(crop)
            qimage = QImage(pixels.data, crop.width, crop.height, 4 * crop.width, QImage.Format.Format_RGB32)
            qimage.setDevicePixelRatio(pixel_ratio)
            painter.drawImage(QPointF(left, top) / pixel_ratio, qimage)
            draw_explain_overlay(painter, self._view_state.explain_overlay, image.shape, viewport, pixel_ratio)

    def _on_pressed(self, position: QPointF) -> None:
        if (viewport := self._compute_viewport()) and (image := self._image_state.image):
            offset = position * self.devicePixelRatioF() / viewport.zoom
            x, y = viewport.x + offset.x(), viewport.y + offset.y()
            if 0 <= x < image.width and 0 <= y < image.height:
                self._comparison.select_region_at(self._comparison.active_pane, int(x), int(y), is_additive=False)

    def _compute_viewport(self) -> Viewport | None:
        """Return the viewport that centres the box in the widget, narrowed by the user's zoom."""
        if self._box is None:
            return None
        (left, top, right, bottom), visible = self._box, self.navigator.visible_rect
        width, height = (round(length * self.devicePixelRatioF()) for length in (self.width(), self.height()))
        fit_zoom = min(width / (right - left), height / (bottom - top))
        x = (left + right) / 2 + (visible.left() - 0.5) * width / fit_zoom
        y = (top + bottom) / 2 + (visible.top() - 0.5) * height / fit_zoom
        return Viewport(x, y, fit_zoom / visible.width(), width, height)
