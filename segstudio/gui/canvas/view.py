"""The canvas of one pane: its painting, and its mouse and keyboard input."""

import math

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QRegion,
)
from PySide6.QtWidgets import QApplication

from segstudio.engine.rendering.overlay import ViewMode
from segstudio.engine.rendering.render import RenderOptions, get_legend
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.canvas.decorations import (
    draw_adjustment_sign,
    draw_divider,
    draw_legend,
    draw_overflow_caption,
    draw_polygon,
    draw_region_outline,
    draw_scale_bar,
)
from segstudio.gui.canvas.explain_overlay import draw_crosshair, draw_explain_overlay
from segstudio.gui.canvas.frame_cache import FrameCache
from segstudio.gui.canvas.overview_inset import OverviewInset
from segstudio.gui.canvas.zoomable_widget import ZoomableWidget
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.widgets import theme
from segstudio.services.compare.comparison import Pane

_CROSSHAIR_STEP = 12
_DIVIDER_HIT_DISTANCE = 14
_STALE_OPACITY = 0.55
_VOTE_DELAY_MS = 23
_MIN_SCALE_BAR_BOUNDS_WIDTH = 200
_ARROW_DIRECTIONS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_SHIFT = Qt.KeyboardModifier.ShiftModifier


class CanvasView(ZoomableWidget):
    """Paints a pane's image and regions, and handles panning, zooming, region selection and the wipe divider."""

    def __init__(self, state: AppState, pane: Pane, camera: Camera) -> None:
        super().__init__(camera)
        self._state, self._pane = state, pane
        self._frame = FrameCache(state.image_state, state.comparison, state.view_state, pane)
        self._wipe_frame: FrameCache | None = None
        self.overview_inset: OverviewInset | None = None
        """Created when the first slide is opened."""
        self.overflow_caption = ""
        """Caption text that does not fit above the canvas, and is painted on it instead."""
        self.divider_fraction = 0.5
        """The position of the wipe divider, as a fraction of the width."""
        self._vote_timer = QTimer(self, singleShot=True)
        self._vote_timer.timeout.connect(self.update)
        self._drag_position: QPointF | None = None
        self._is_panning = self._is_dragging_divider = self._is_space_pressed = self._is_mouse_hovering = False
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setAccessibleDescription("Arrow keys move the crosshair, and Enter selects the region under it.")
        for signal in (
            state.comparison.truth_changed,
            camera.changed,
            camera.zoom_ended,
            state.comparison.selection_changed,
            state.view_state.hover_changed,
            state.view_state.style_changed,
            state.view_state.object_style_changed,
            state.view_state.image_adjustment_changed,
            state.view_state.explain_overlay_changed,
            state.view_state.analysis_overlay_changed,
            state.view_state.count_overlay_changed,
            state.image_state.pyramid_changed,
            state.image_state.region_changed,
            state.image_state.drawn_region_changed,
            state.image_state.tile_loader.tiles_loaded,
            state.comparison.run_overlay_changed,
        ):
            signal.connect(self.update)
        for signal in (state.comparison.changed, state.comparison.measurements_changed):
            signal.connect(self._repaint_if_affected)
        state.image_state.image_changed.connect(self._clear_frames)
        for signal in (camera.changed, state.comparison.changed, state.image_state.image_changed):
            signal.connect(self._update_inset)

    def map_pixel_to_widget(self, x: float, y: float) -> QPointF:
        """Return the centre of the image pixel (`x`, `y`) in widget coordinates."""
        return QPointF(*self._camera.map_to_screen(x + 0.5, y + 0.5)) / self.devicePixelRatioF()

    def paintEvent(self, event: QPaintEvent) -> None:
        state = self._state
        widget_rect = QRectF(self.rect())
        is_active = self._pane is self._state.comparison.active_pane
        with QPainter(self) as painter:
            self._draw_frame(painter, self._frame)
            if (plane := state.image_state.plane) and (region := state.image_state.region) and is_active:
                draw_explain_overlay(
                    painter,
                    state.view_state.explain_overlay,
                    region.shape,
                    self._camera.viewport.convert_to_level(*region.box[:2], region.factor),
                    self.devicePixelRatioF(),
                )
                for polygon in state.view_state.analysis_overlay.polygons:
                    draw_polygon(painter, [self.map_pixel_to_widget(*point) for point in (polygon - 0.5).tolist()])
                self._draw_wipe(painter)
                if state.view_state.is_overlay_visible and (
                    legend_entries := get_legend(RenderOptions(state.view_state.style))
                ):
                    draw_legend(painter, widget_rect, legend_entries)
                if pixel_size := plane.pixel_size:
                    image_rect = QRectF(
                        self.map_pixel_to_widget(0, 0),
                        self.map_pixel_to_widget(plane.width, plane.height),
                    )
                    bounds = (
                        widget_rect & image_rect
                        if (widget_rect & image_rect).width() > _MIN_SCALE_BAR_BOUNDS_WIDTH
                        else widget_rect
                    )
                    draw_scale_bar(painter, bounds, pixel_size, self._camera.zoom / self.devicePixelRatioF())
                if not state.view_state.image_adjustment.is_neutral:
                    draw_adjustment_sign(painter, widget_rect)
            elif is_active and not state.jobs.find_job(JobKey.OPEN):
                painter.setPen(QColor(theme.colours.muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, "Open an image, drop one here,\nor choose File > Samples.")
            if state.image_state.slide and state.view_state.is_comparing:
                self._draw_region_outline(painter)
            if self.overflow_caption:
                draw_overflow_caption(painter, widget_rect, self.overflow_caption)
            if state.view_state.hover_point and not self._is_mouse_hovering:
                draw_crosshair(painter, self.map_pixel_to_widget(*state.view_state.hover_point))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._state.comparison.activate_pane(self._pane)
        self._is_dragging_divider = event.button() == Qt.MouseButton.LeftButton and self._is_on_divider(
            event.position()
        )
        if event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton) and not self._is_dragging_divider:
            self._drag_position = event.position()
            self._is_panning = self._is_space_pressed or event.button() == Qt.MouseButton.MiddleButton

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._is_mouse_hovering = True
        if self._is_dragging_divider:
            self._move_divider(event.position().x() / self.width())
        elif self._drag_position is None and self._state.comparison.wipe_pane and not self._is_space_pressed:
            is_on_divider = self._is_on_divider(event.position())
            self.setCursor(Qt.CursorShape.SplitHCursor if is_on_divider else Qt.CursorShape.CrossCursor)
        elif self._drag_position is not None:
            delta = event.position() - self._drag_position
            if self._is_panning or delta.manhattanLength() >= QApplication.startDragDistance():
                self._drag_position = event.position()
                self._is_panning = True
                self.setCursor(Qt.CursorShape.ClosedHandCursor)
                self._camera.pan_by(*self._map_to_device_pixels(delta))
        # A hover highlight would be traced again in every pane for each frame of a pan.
        self._state.view_state.set_hover_point(None if self._is_panning else self._find_pixel_at(event.position()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._drag_position is not None and not self._is_panning:
            is_additive = bool(event.modifiers() & _SHIFT)
            if pixel := self._state.image_state.convert_point_to_image(self._find_pixel_at(event.position())):
                self._state.comparison.select_region_at(self._pane, *pixel, is_additive)
            elif not is_additive:
                self._state.comparison.clear_selection()
        self._drag_position, self._is_panning, self._is_dragging_divider = None, False, False
        self._set_space_pressed(self._is_space_pressed)

    def leaveEvent(self, event: QEvent) -> None:
        self._is_mouse_hovering = False
        self._state.view_state.set_hover_point(None)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self._state.comparison.activate_pane(self._pane)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._set_space_pressed(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        has_shift = bool(event.modifiers() & _SHIFT)
        if key == Qt.Key.Key_Space:
            self._set_space_pressed(True)
        elif key in (Qt.Key.Key_Comma, Qt.Key.Key_Period) and self._state.comparison.wipe_pane:
            self._move_divider(self.divider_fraction + (0.04 if key == Qt.Key.Key_Period else -0.04))
        elif key in _ARROW_DIRECTIONS:
            self._move_crosshair(*_ARROW_DIRECTIONS[Qt.Key(key)], is_fine=has_shift)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._move_crosshair(0, 0, is_fine=True)
            if point := self._state.view_state.image_hover_point:
                self._state.comparison.select_region_at(self._pane, *point, has_shift)
        else:
            super().keyPressEvent(event)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and not event.isAutoRepeat():
            self._set_space_pressed(False)

    def _clear_frames(self) -> None:
        self._frame.clear_layers()
        self._wipe_frame = None

    def _update_inset(self) -> None:
        if self._state.image_state.slide and self.overview_inset is None:
            self.overview_inset = OverviewInset(self._state, self._camera, self)
        if self.overview_inset:
            self.overview_inset.update_geometry(self._pane is self._state.comparison.active_pane)

    def _draw_region_outline(self, painter: QPainter) -> None:
        image_state = self._state.image_state
        if region := image_state.drawn_region or (None if image_state.is_awaiting_region else image_state.region):
            left, top, right, bottom = (value - 0.5 for value in region.box)
            draw_region_outline(
                painter, QRectF(self.map_pixel_to_widget(left, top), self.map_pixel_to_widget(right, bottom))
            )

    def _repaint_if_affected(self) -> None:
        """Schedule a repaint after a change to the comparison, only if this view depends on other panes or scores.

        The placeholder text, shown when no image is open, is also repainted, since only the active pane has it.
        """
        state = self._state
        if (
            state.comparison.wipe_pane
            or state.view_state.count_overlay
            or state.image_state.image is None
            or self._frame.has_outdated_scores
        ):
            self.update()
        elif state.view_state.style.view == ViewMode.CONSENSUS and not self._vote_timer.isActive():
            # Every pane's votes change with one pane's cut. The other panes follow in turn, not all in one frame.
            panes = state.comparison.panes
            self._vote_timer.start(_VOTE_DELAY_MS * (1 + (panes.index(self._pane) if self._pane in panes else 0)))

    def _draw_frame(self, painter: QPainter, frame: FrameCache) -> None:
        """Paint `frame`, translucent if its run is outdated, and fill the area around it with the canvas colour."""
        pixel_ratio = self.devicePixelRatioF()
        viewport = self._camera.viewport
        if self._state.view_state.is_comparing:  # In Annotate, names must be positioned within the visible area.
            viewport = self._camera.pan_viewport or viewport
        preview = self._camera.is_zooming and frame.render_zoom_preview(
            viewport, self._camera.zoom_out_viewport, pixel_ratio
        )
        qimage, offset = preview or frame.render_frame(viewport, pixel_ratio) or (QImage(), QPoint())
        offset += QPointF(*self._camera.map_to_screen(viewport.x, viewport.y)).toPoint()
        top_left = QPointF(offset) / pixel_ratio
        uncovered_region = QRegion(self.rect())
        is_stale = frame.pane.run and not (
            frame.pane.is_current or frame.count_overlay or self._state.view_state.is_annotating
        )
        if not (is_stale or qimage.isNull()):
            # Shrink by one pixel, since the image's edge may cover only part of a logical pixel.
            uncovered_region -= QRectF(top_left, qimage.deviceIndependentSize()).toRect().adjusted(1, 1, -1, -1)
        painter.save()
        painter.setClipRegion(uncovered_region, Qt.ClipOperation.IntersectClip)
        painter.fillRect(self.rect(), QColor(theme.colours.canvas))
        painter.restore()
        painter.setOpacity(_STALE_OPACITY if is_stale else 1)
        painter.drawImage(top_left, qimage)
        painter.setOpacity(1)

    def _draw_wipe(self, painter: QPainter) -> None:
        """Paint the wipe pane to the right of the divider, and then the divider. Do nothing without a wipe."""
        if (wipe_pane := self._state.comparison.wipe_pane) is None:
            self._wipe_frame = None
            return
        if self._wipe_frame is None or self._wipe_frame.pane is not wipe_pane:
            self._wipe_frame = FrameCache(
                self._state.image_state, self._state.comparison, self._state.view_state, wipe_pane
            )
        x = round(self.divider_fraction * self.width())
        painter.setClipRect(self.rect().adjusted(x, 0, 0, 0))
        self._draw_frame(painter, self._wipe_frame)
        painter.setClipping(False)
        draw_divider(painter, QRectF(self.rect()), x, (self._pane.title, wipe_pane.title))

    def _is_on_divider(self, position: QPointF) -> bool:
        return (
            self._state.comparison.wipe_pane is not None
            and abs(position.x() - self.divider_fraction * self.width()) <= _DIVIDER_HIT_DISTANCE
        )

    def _move_divider(self, fraction: float) -> None:
        self.divider_fraction = min(max(fraction, 0.01), 0.99)
        self.update()

    def _set_space_pressed(self, is_pressed: bool) -> None:
        self._is_space_pressed = is_pressed
        self.setCursor(Qt.CursorShape.OpenHandCursor if is_pressed else Qt.CursorShape.CrossCursor)

    def _move_crosshair(self, dx: int, dy: int, is_fine: bool) -> None:
        """Move the crosshair by (`dx`, `dy`) steps, and keep it in view. With `is_fine`, a step is one image pixel."""
        if image := self._state.image_state.plane:
            step = 1 if is_fine else math.ceil(_CROSSHAIR_STEP / self._camera.zoom)
            x, y = self._state.view_state.hover_point or (int(self._camera.x), int(self._camera.y))
            x, y = min(max(x + dx * step, 0), image.width - 1), min(max(y + dy * step, 0), image.height - 1)
            self._is_mouse_hovering = False
            self._state.view_state.set_hover_point((x, y))
            self._camera.reveal_box(x, y, x + 1, y + 1)

    def _find_pixel_at(self, position: QPointF) -> tuple[int, int] | None:
        """Return the image pixel (x, y) at the widget `position`, or None if that is outside the image."""
        # Use the centre of the device pixel, where the compositor samples the labels.
        x, y = self._camera.map_to_image(*(math.floor(value) + 0.5 for value in self._map_to_device_pixels(position)))
        image = self._state.image_state.plane
        return (int(x), int(y)) if image and 0 <= x < image.width and 0 <= y < image.height else None
