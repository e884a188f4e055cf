"""The small picture of the whole slide in a corner of the canvas."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.viewport import Viewport
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.canvas.decorations import draw_region_outline
from segstudio.gui.canvas.frame_cache import wrap_pixels
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import set_help_text

_MAX_SIZE = 150
_MAX_VIEW_FRACTION = 0.3
_MARGIN = 6
_MIN_MARKER_SIZE = 5


class OverviewInset(QWidget):
    """Shows where the camera is on the slide, and moves it to a click or along a drag."""

    def __init__(self, state: AppState, camera: Camera, view: QWidget) -> None:
        super().__init__(view)
        self._state, self._camera, self._view = state, camera, view
        self._scale = 1.0
        """Logical pixels per pixel of the slide."""
        self.move(_MARGIN, _MARGIN)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        set_help_text(self, "Overview", "The whole slide. Click or drag to move the view.")
        self.hide()

    def update_geometry(self, is_enabled: bool) -> None:
        """Show the inset if `is_enabled` and a part of a slide is out of view, at a size that suits the view."""
        slide = self._state.image_state.slide
        if slide and is_enabled:
            left, top, right, bottom = self._camera.viewport.compute_image_box(1)
            is_enabled = left > 0 or top > 0 or right < slide.width or bottom < slide.height
            width, height = (
                min(_MAX_VIEW_FRACTION * length, _MAX_SIZE) for length in (self._view.width(), self._view.height())
            )
            self._scale = max(min(width / slide.width, height / slide.height), 1 / max(slide.shape))
            self.resize(
                QSize(round(slide.width * self._scale), round(slide.height * self._scale)).expandedTo(QSize(1, 1))
            )
        self.setVisible(slide is not None and is_enabled)

    def paintEvent(self, event: QPaintEvent) -> None:
        if tiles := self._state.image_state.tile_loader.tiles:
            with QPainter(self) as painter:
                self._draw_overview(painter, tiles.overview, tiles.slide.overview_factor)
                if (region := self._state.image_state.drawn_region) and self._state.view_state.is_comparing:
                    draw_region_outline(painter, self._map_box(*region.box))
                bounds = QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
                painter.setPen(QColor(0, 0, 0, 200))
                painter.drawRect(bounds)
                painter.setPen(QPen(QColor(theme.colours.accent), 2))
                painter.drawRect(self._map_box(*self._camera.viewport.compute_image_box()) & bounds)

    def enterEvent(self, event: QEvent) -> None:
        self._state.view_state.set_hover_point(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if Qt.MouseButton.LeftButton in event.buttons():
            self._camera.centre_on(event.position().x() / self._scale, event.position().y() / self._scale)

    def _draw_overview(self, painter: QPainter, overview: DisplayPyramid, factor: int) -> None:
        ratio = self.devicePixelRatioF()
        viewport = Viewport(
            0, 0, self._scale * factor * ratio, round(self.width() * ratio), round(self.height() * ratio)
        )
        pixels = overview.render_viewport(viewport, self._state.view_state.image_adjustment)
        painter.drawImage(0, 0, wrap_pixels(pixels, ratio))

    def _map_box(self, left: float, top: float, right: float, bottom: float) -> QRectF:
        rect = QRectF(QPointF(left, top) * self._scale, QPointF(right, bottom) * self._scale)
        dx, dy = (max(_MIN_MARKER_SIZE - length, 0) / 2 for length in (rect.width(), rect.height()))
        return rect.adjusted(-dx, -dy, dx, dy)
