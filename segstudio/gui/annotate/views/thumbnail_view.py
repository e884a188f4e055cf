"""The row of thumbnails, each with its objects, object and suggestion counts, and status badge."""

import posixpath
from typing import Any

from PySide6.QtCore import QItemSelectionModel, QPoint, QPointF, QRectF, QSize, QStringListModel, Qt, QTimer
from PySide6.QtGui import QColor, QGuiApplication, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QFrame, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from segstudio.core.records import STATUS_TITLES, ImageKey, ImageStatus
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.views.panel_table import ModelIndex
from segstudio.gui.annotate.views.thumbnail_cache import THUMBNAIL_SIZE, ThumbnailCache
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import format_tooltip, set_help_text
from segstudio.gui.widgets.modifier_names import CTRL
from segstudio.services.project.file_summaries import EMPTY_SUMMARY

_EDIT_DEBOUNCE_MS = 150
_CELL_SIZE = QSize(104, 78)
_COUNT_COLOUR = "#d01c2128"
_SUGGESTION_COUNT_COLOUR = "#e66741d9"
_MISSING_STATUS = "missing"
_BADGES: dict[str, tuple[str, str]] = {
    ImageStatus.DONE: ("#1f9d55", "✓"),
    ImageStatus.EMPTY: ("#6b7480", "∅"),
    ImageStatus.REVIEW: ("#e08a00", "?"),
    _MISSING_STATUS: ("#d6302b", "!"),
}
_SELECTION_MODIFIERS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier


class ImageListModel(QStringListModel):
    """The relative paths of the images that match the filter.

    The base class only counts the rows: a view's layout asks for the count once for each row, which is slow in Python.
    """

    def __init__(self, navigator: ImageNavigator, parent: QWidget) -> None:
        super().__init__(parent)
        self._navigator = navigator
        self.paths: list[str] = []
        self._missing_paths: set[str] = set()

    def reset_paths(self) -> None:
        """Take the navigator's filtered paths."""
        self._missing_paths = set(self._navigator.listing.missing_paths)
        if self.paths != self._navigator.filtered_paths:
            self.paths = self._navigator.filtered_paths
            self.setStringList([""] * len(self.paths))

    def get_status(self, path: str) -> str:
        """Return the ImageStatus of the file `path`, or "missing" if it is missing or unreadable."""
        if path in self._missing_paths or path in self._navigator.unreadable_paths:
            return _MISSING_STATUS
        return self._navigator.summaries.get(path, EMPTY_SUMMARY).status

    def get_object_count(self, path: str) -> int:
        return self._navigator.summaries.get(path, EMPTY_SUMMARY).object_count

    def get_suggestion_count(self, path: str) -> int:
        return self._navigator.summaries.get(path, EMPTY_SUMMARY).suggestion_count

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        path = self.paths[index.row()]
        status_title = STATUS_TITLES.get(self.get_status(path), "Missing or unreadable")
        text = f"{path}: {status_title}, {format_count(self.get_object_count(path), 'object')}"
        if suggestion_count := self.get_suggestion_count(path):
            text += f", {format_count(suggestion_count, 'pending suggestion')}"
        return text if role == Qt.ItemDataRole.DisplayRole else format_tooltip(text)


class _ThumbnailDelegate(QStyledItemDelegate):
    """Paints an image's thumbnail, name, counts and status badge."""

    def __init__(
        self, model: ImageListModel, navigator: ImageNavigator, cache: ThumbnailCache, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._model, self._navigator, self._cache = model, navigator, cache

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return _CELL_SIZE

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        colours, path, target_key = theme.colours, self._model.paths[index.row()], self._navigator.target_key
        cell_rect = QRectF(option.rect).adjusted(2, 1, -2, -1)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        is_current = target_key is not None and target_key.path == path
        if is_current or option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(QColor(colours.accent if is_current else colours.accent_soft), 1.5))
            painter.setBrush(QColor(colours.accent_soft))
            painter.drawRoundedRect(cell_rect, 4, 4)
        slot_rect = QRectF(cell_rect.topLeft() + QPointF(3, 3), THUMBNAIL_SIZE.toSizeF())
        self._paint_image(painter, slot_rect, path)
        painter.setPen(QColor(colours.text))
        name = option.fontMetrics.elidedText(
            posixpath.splitext(path)[0], Qt.TextElideMode.ElideLeft, int(cell_rect.width()) - 8
        )
        painter.drawText(cell_rect, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, name)
        if object_count := self._model.get_object_count(path):
            width = max(option.fontMetrics.horizontalAdvance(count_text := f"{object_count:,}") + 8, 16)
            count_rect = QRectF(slot_rect.left() + 1, slot_rect.bottom() - 17, width, 16)
            _paint_badge(painter, count_rect, _COUNT_COLOUR, count_text)
        if suggestion_count := self._model.get_suggestion_count(path):
            width = option.fontMetrics.horizontalAdvance(count_text := f"+{suggestion_count:,}") + 8
            count_rect = QRectF(slot_rect.right() - 1 - width, slot_rect.bottom() - 17, width, 16)
            _paint_badge(painter, count_rect, _SUGGESTION_COUNT_COLOUR, count_text, Qt.PenStyle.DashLine)
        if badge := _BADGES.get(self._model.get_status(path)):
            _paint_badge(painter, QRectF(slot_rect.right() - 19, slot_rect.top() + 1, 18, 18), *badge)
        painter.restore()

    def _paint_image(self, painter: QPainter, slot_rect: QRectF, path: str) -> None:
        """Paint the thumbnail of `path` centred in `slot_rect`, on whole device pixels so that it is not blurred."""
        painter.fillRect(slot_rect, QColor(theme.colours.canvas))
        if image := self._cache.get_image(path):
            pixel_ratio = painter.device().devicePixelRatioF()
            available_size = (slot_rect.size() * pixel_ratio).toSize()
            size = image.size().scaled(available_size, Qt.AspectRatioMode.KeepAspectRatio)
            size = image.size() if (size - image.size()).width() <= 2 >= (size - image.size()).height() else size
            origin = (slot_rect.center() * pixel_ratio - QPointF(size.width(), size.height()) / 2).toPoint()
            painter.drawImage(QRectF(origin.toPointF() / pixel_ratio, size.toSizeF() / pixel_ratio), image)


def _paint_badge(
    painter: QPainter, rect: QRectF, colour: str, text: str, style: Qt.PenStyle = Qt.PenStyle.SolidLine
) -> None:
    painter.setPen(QPen(QColor("white"), 1, style))
    painter.setBrush(QColor(colour))
    painter.drawRoundedRect(rect, rect.height() / 2, rect.height() / 2)
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)


class ThumbnailView(QListView):
    """Shows the filtered images in a row. Only the visible thumbnails are rendered."""

    def __init__(self, navigator: ImageNavigator, cache: ThumbnailCache) -> None:
        super().__init__()
        self._navigator, self._cache = navigator, cache
        self.image_model = ImageListModel(navigator, self)
        self._render_timer = QTimer(self, singleShot=True)
        set_help_text(
            self, "Images", f"Click an image to open it, or {CTRL}click to select several. Right-click for commands."
        )
        self.setModel(self.image_model)
        self.setItemDelegate(_ThumbnailDelegate(self.image_model, navigator, cache, self))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setUniformItemSizes(True)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(_CELL_SIZE.height() + 10)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Navigation has shortcuts, so the canvas keeps the focus.
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.viewport().setAutoFillBackground(False)
        self._render_timer.timeout.connect(self._render_visible_thumbnails)
        # Thumbnails wait for a pause in editing, because their job competes with the next stroke.
        self._edit_timer = QTimer(self, singleShot=True, interval=_EDIT_DEBOUNCE_MS)
        self._edit_timer.timeout.connect(self.repaint_thumbnails)
        navigator.summaries_changed.connect(self._edit_timer.start)
        self.clicked.connect(self._open_clicked_image)
        navigator.filter_changed.connect(self._on_filter_changed)
        navigator.target_changed.connect(self._select_target_image)
        for signal in (navigator.summaries_changed, navigator.attributes_indexed, cache.thumbnail_rendered):
            signal.connect(self.repaint_thumbnails)

    @property
    def empty_text(self) -> str:
        """The message that replaces the thumbnails if the filter matches no image."""
        if self.image_model.paths or not self._navigator.image_filter.is_active:
            return ""
        return "Searching…" if self._navigator.is_searching else "No image matches the filter."

    def repaint_thumbnails(self) -> None:
        """Schedule a repaint, which also renders outdated thumbnails. During edits, only the open image's is due."""
        if self._edit_timer.isActive():
            self.update(self.image_model.index(self._navigator.target_rows.start))
        else:
            self.viewport().update()

    def list_paths_at(self, position: QPoint) -> list[str]:
        """Return the selected paths if the thumbnail at `position` is among them, or else its own path, if any."""
        if not (index := self.indexAt(position)).isValid():
            return []
        if not self.selectionModel().isSelected(index):
            return [self.image_model.paths[index.row()]]
        row_ranges = (range(item.top(), item.bottom() + 1) for item in self.selectionModel().selection().toList())
        return [self.image_model.paths[row] for row in sorted(set().union(*row_ranges))]

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.empty_text:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(theme.colours.muted))
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, self.empty_text)
        self._render_timer.start()  # Submitting a job updates other widgets, which must not happen while painting.

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scroll horizontally for either wheel axis."""
        scroll_bar = self.horizontalScrollBar()
        scroll_bar.setValue(scroll_bar.value() - event.angleDelta().y() - event.angleDelta().x())

    def _render_visible_thumbnails(self) -> None:
        if self._edit_timer.isActive():
            return
        left, cell_width = self.horizontalScrollBar().value(), _CELL_SIZE.width()
        paths = self.image_model.paths[left // cell_width : (left + self.viewport().width()) // cell_width + 1]
        self._cache.render_next_thumbnail(paths, self.devicePixelRatioF())

    def _open_clicked_image(self, index: ModelIndex) -> None:
        if not QGuiApplication.keyboardModifiers() & _SELECTION_MODIFIERS:
            self._navigator.go_to_image(ImageKey(self.image_model.paths[index.row()]))

    def _on_filter_changed(self) -> None:
        self.image_model.reset_paths()
        self._select_target_image()

    def _select_target_image(self) -> None:
        """Select only the target image, and scroll to it, or to its position if it does not match the filter."""
        rows = self._navigator.target_rows
        index = self.image_model.index(min(rows.start, len(self.image_model.paths) - 1))
        flags = QItemSelectionModel.SelectionFlag
        self.selectionModel().setCurrentIndex(index, flags.ClearAndSelect if rows else flags.Clear)
        self.scrollTo(index, QListView.ScrollHint.PositionAtCenter)
        self.viewport().update()
