"""A zoomable view of an RGBA image on a checkerboard or a plain colour."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)

from segstudio.core.arrays import Bytes
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.canvas.zoomable_widget import ZOOM_PER_NOTCH, ZoomableWidget
from segstudio.gui.widgets.basic import convert_to_qimage, set_help_text

CHECKERBOARD = "checkerboard"
_SQUARE_SIZE = 8
_PAN_STEP = 60
_MIN_LEVEL_SIZE = 256
_PAN_DIRECTIONS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (1, 0),
    Qt.Key.Key_Right: (-1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}


def build_preview_levels(rgba: Bytes) -> list[QImage]:
    """Return `rgba` (H, W, 4) and its successive halvings. It may be called on a worker thread."""
    levels = [convert_to_qimage(rgba)]
    while min(levels[-1].width(), levels[-1].height()) > _MIN_LEVEL_SIZE:
        levels.append(levels[-1].scaled(levels[-1].size() / 2, mode=Qt.TransformationMode.SmoothTransformation))
    return levels


def _create_checkerboard_brush() -> QBrush:
    tile = QImage(2 * _SQUARE_SIZE, 2 * _SQUARE_SIZE, QImage.Format.Format_RGB32)
    tile.fill(QColor("#f0f0f0"))
    with QPainter(tile) as painter:
        for offset in (0, _SQUARE_SIZE):
            painter.fillRect(offset, offset, _SQUARE_SIZE, _SQUARE_SIZE, QColor("#c4c4c4"))
    return QBrush(tile)


class CutoutPreview(ZoomableWidget):
    """Draws the visible part of a cut-out over a backdrop, and pans and zooms it by mouse and keyboard."""

    def __init__(self) -> None:
        super().__init__(camera := Camera())
        camera.setParent(self)
        self.camera = camera
        self._levels: list[QImage] = []
        self._backdrop = _create_checkerboard_brush()
        self._drag_position = QPointF()
        set_help_text(
            self,
            "Preview",
            "Scroll, or press + and -, to zoom. Drag, or use the arrow keys, to pan. 0 fits, 1 is 100%.",
        )
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setMinimumSize(320, 200)
        self.camera.changed.connect(self.update)

    def set_levels(self, levels: list[QImage]) -> None:
        """Show `levels`, from `build_preview_levels`. The pan and zoom are kept if the size is unchanged."""
        self._levels = levels
        self.camera.set_image_size(levels[0].width(), levels[0].height())
        self.update()

    def set_backdrop(self, backdrop: str) -> None:
        """Draw the cut-out over `backdrop`: CHECKERBOARD, or the name of a colour."""
        self._backdrop = _create_checkerboard_brush() if backdrop == CHECKERBOARD else QBrush(QColor(backdrop))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self._backdrop)
            if self._levels:
                camera, ratio, size = self.camera, self.devicePixelRatioF(), self._levels[0].size()
                level = self._levels[min(max(int(-math.log2(camera.zoom)), 0), len(self._levels) - 1)]
                target = QRectF(QPointF(*camera.map_to_screen(0, 0)) / ratio, size.toSizeF() * (camera.zoom / ratio))
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, camera.zoom < 4)
                painter.drawImage(target, level)

    def resizeEvent(self, event: QResizeEvent) -> None:
        size = self.size() * self.devicePixelRatioF()
        self.camera.set_view_size(size.width(), size.height())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_position = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.camera.pan_by(*self._map_to_device_pixels(event.position() - self._drag_position))
        self._drag_position = event.position()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        match event.key():
            case Qt.Key.Key_Plus | Qt.Key.Key_Equal:
                self.camera.zoom_by(ZOOM_PER_NOTCH)
            case Qt.Key.Key_Minus:
                self.camera.zoom_by(1 / ZOOM_PER_NOTCH)
            case Qt.Key.Key_0:
                self.camera.fit_image()
            case Qt.Key.Key_1:
                self.camera.zoom_to_actual_size()
            case key if key in _PAN_DIRECTIONS:
                self.camera.pan_by(*(_PAN_STEP * sign for sign in _PAN_DIRECTIONS[key]))
            case _:
                super().keyPressEvent(event)
