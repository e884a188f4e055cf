"""A row of thumbnails that each cover the whole image, and share the panes' crosshair."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from segstudio.core.arrays import Bytes
from segstudio.gui.canvas.explain_overlay import draw_crosshair
from segstudio.gui.plots.legend import ColourBar, paint_horizontal_colour_bar
from segstudio.gui.plots.menu import NAVIGATION_HELP, PlotMenu
from segstudio.gui.plots.navigation import PlotNavigator
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import convert_to_qimage, set_help_text

_GAP = 8
_MARGIN = 2
_MIN_TILE_WIDTH = 120
_MIN_CAPTION_WIDTH = 110
_MAX_ZOOM = 16


class ThumbnailRow(QAbstractScrollArea):
    """Captioned thumbnails that scroll horizontally, and all zoom to the same part of the image."""

    thumbnail_selected = Signal(int)
    """The index of the thumbnail that the user selected."""
    pixel_clicked = Signal(object)
    """The image point that was clicked."""

    def __init__(self, image_state: ImageState, view_state: ViewState, name: str, help_text: str) -> None:
        super().__init__()
        self._image_state, self._view_state = image_state, view_state
        self.thumbnails: list[QImage] = []
        self.captions: Sequence[str] = []
        self.colour_bars: Sequence[ColourBar] = []
        self.current_index: int | None = None
        self.navigator = PlotNavigator(self.viewport(), self._find_nearest_tile, max_zoom=_MAX_ZOOM)
        self.navigator.view_changed.connect(self.viewport().update)
        self.navigator.pressed.connect(self._on_pressed)
        PlotMenu(self, self.navigator, self._paint_tiles)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAutoFillBackground(False)
        self.viewport().setMouseTracking(True)
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self.horizontalScrollBar().setSingleStep(40)
        set_help_text(self, name, f"{help_text}\n{NAVIGATION_HELP}")
        view_state.hover_changed.connect(self.viewport().update)

    def show_images(
        self, images: Sequence[Bytes], captions: Sequence[str], colour_bars: Sequence[ColourBar] = ()
    ) -> None:
        """Show (H, W, 4) RGBA `images` of one size, with a caption for each, and reset the zoom.

        `colour_bars` are drawn under the first images, one each.
        """
        self.colour_bars = colour_bars
        self.thumbnails = [convert_to_qimage(image) for image in images]
        self.current_index = None
        self.navigator.reset_zoom()
        self.show_captions(captions)
        self._update_scroll_range()

    def show_captions(self, captions: Sequence[str]) -> None:
        """Replace the text under each thumbnail."""
        self.captions = captions
        self.viewport().update()

    def set_current_index(self, index: int) -> None:
        """Highlight the thumbnail at `index`, and scroll it into view."""
        self.current_index, tile, scroll_bar = index, self.compute_tile_rect(index), self.horizontalScrollBar()
        overflow = min(tile.left() - _MARGIN, 0) + max(tile.right() + _MARGIN - self.viewport().width(), 0)
        scroll_bar.setValue(scroll_bar.value() + round(overflow))
        self.viewport().update()

    def compute_tile_rect(self, index: int) -> QRectF:
        """Return the rectangle of the thumbnail at `index` in the viewport.

        Tiles are as large as the height allows, or smaller if all of them then fit without scrolling.
        """
        image_size = self.thumbnails[0].size()
        available_size = self.size() - QSize(
            2 * _MARGIN, self.fontMetrics().height() * (1 + bool(self.colour_bars)) + 16
        )
        max_width = (available_size.width() + _GAP) / len(self.thumbnails) - _GAP
        if max_width < _MIN_TILE_WIDTH:
            max_width = max(available_size.width() / 2.3, _MIN_TILE_WIDTH)
        scale = min(available_size.height() / image_size.height(), max_width / image_size.width())
        stride = max(image_size.width() * scale, _MIN_CAPTION_WIDTH) + _GAP
        left = _MARGIN + index * stride - self.horizontalScrollBar().value()
        return QRectF(left, _MARGIN, max(image_size.width() * scale, 1), max(image_size.height() * scale, 1))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            self._paint_tiles(painter)
            self._paint_crosshairs(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._view_state.set_image_hover_point(self._find_image_point(event.position())[1])

    def wheelEvent(self, event: QWheelEvent) -> None:
        scroll_bar = self.horizontalScrollBar()
        scroll_bar.setValue(scroll_bar.value() - event.angleDelta().y() - event.angleDelta().x())
        event.setAccepted(scroll_bar.maximum() > 0)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.current_index is not None and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self.thumbnail_selected.emit(
                (self.current_index + (1 if event.key() == Qt.Key.Key_Right else -1)) % len(self.thumbnails)
            )
        else:
            super().keyPressEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._view_state.set_image_hover_point(None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_scroll_range()

    def _paint_tiles(self, painter: QPainter) -> None:
        colours, visible = theme.colours, self.navigator.visible_rect
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, not self.navigator.is_zoomed)
        for index, (thumbnail, caption) in enumerate(zip(self.thumbnails, self.captions, strict=True)):
            tile = self.compute_tile_rect(index)
            caption_rect = QRectF(
                tile.left(), tile.bottom() + 3, self.compute_tile_rect(index + 1).left() - tile.left() - 4, 40
            )
            if not (tile | caption_rect).intersects(QRectF(self.rect())):
                continue
            width = thumbnail.width()
            height = thumbnail.height()
            source = QRectF(
                visible.x() * width, visible.y() * height, visible.width() * width, visible.height() * height
            )
            painter.drawImage(tile, thumbnail, source)
            painter.setPen(
                QPen(QColor(colours.accent), 3) if index == self.current_index else QPen(QColor(colours.border))
            )
            painter.drawRect(tile)
            painter.setPen(QColor(colours.text))
            text = self.fontMetrics().elidedText(caption, Qt.TextElideMode.ElideRight, int(caption_rect.width()))
            painter.drawText(caption_rect, Qt.AlignmentFlag.AlignLeft, text)
            if index < len(self.colour_bars):
                line_height = self.fontMetrics().height()
                bar_width = max(tile.width(), _MIN_CAPTION_WIDTH) - 4
                bar_rect = QRectF(tile.left(), caption_rect.top() + line_height, bar_width, line_height)
                paint_horizontal_colour_bar(painter, self.colour_bars[index], bar_rect)

    def _paint_crosshairs(self, painter: QPainter) -> None:
        image, hover, visible = self._image_state.image, self._view_state.image_hover_point, self.navigator.visible_rect
        if (
            image
            and hover
            and visible.contains(x := (hover[0] + 0.5) / image.width, y := (hover[1] + 0.5) / image.height)
        ):
            x, y = (x - visible.x()) / visible.width(), (y - visible.y()) / visible.height()
            for tile in map(self.compute_tile_rect, range(len(self.thumbnails))):
                draw_crosshair(painter, tile.topLeft() + QPointF(x * tile.width(), y * tile.height()))

    def _on_pressed(self, position: QPointF) -> None:
        index, point = self._find_image_point(position)
        if point:
            self.thumbnail_selected.emit(index)
            self.pixel_clicked.emit(point)

    def _update_scroll_range(self) -> None:
        scroll_bar = self.horizontalScrollBar()
        content_width = (
            self.compute_tile_rect(len(self.thumbnails)).left() + scroll_bar.value() - _GAP if self.thumbnails else 0
        )
        scroll_bar.setRange(0, max(int(content_width) - self.width(), 0))
        scroll_bar.setPageStep(self.width())

    def _find_nearest_tile(self, position: QPointF) -> QRectF:
        tiles = map(self.compute_tile_rect, range(len(self.thumbnails)))
        return min(tiles, key=lambda tile: abs(tile.center().x() - position.x()), default=QRectF(self.rect()))

    def _find_image_point(self, position: QPointF) -> tuple[int, tuple[int, int] | None]:
        """Return the index of the thumbnail and the image pixel at `position`, or (0, None) outside the thumbnails."""
        for index in range(len(self.thumbnails)):
            if self.compute_tile_rect(index).contains(position) and (image := self._image_state.image):
                unit_point = self.navigator.to_unit_point(position)
                x, y = int(unit_point.x() * image.width), int(unit_point.y() * image.height)
                return index, (min(x, image.width - 1), min(y, image.height - 1))
        return 0, None
