"""A table header for long titles over narrow columns."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QHeaderView, QWidget

from segstudio.gui.widgets import theme

_MAX_TITLE_LENGTH = 140
_PADDING = 5


class RotatingHeader(QHeaderView):
    """A horizontal header of equal sections, which turns its titles by 90° if any is wider than its section."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(Qt.Orientation.Horizontal, parent)
        self.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)

    @property
    def is_rotated(self) -> bool:
        widths = (self.fontMetrics().size(0, title).width() for title in self._get_titles())
        return any(width + 2 * _PADDING > self.width() // self.count() for width in widths)

    def sizeHint(self) -> QSize:
        size = super().sizeHint()
        if self.is_rotated:
            length = max(
                self.fontMetrics().horizontalAdvance(title.replace("\n", ", ")) for title in self._get_titles()
            )
            size.setHeight(min(length, _MAX_TITLE_LENGTH) + 2 * _PADDING + 1)
        return size

    def paintSection(self, painter: QPainter, rect: QRect, index: int) -> None:
        if not self.is_rotated:
            super().paintSection(painter, rect, index)
            return
        text_rect = QRect(_PADDING, 0, rect.height() - 2 * _PADDING, rect.width())
        title = self._get_titles()[index].replace("\n", ", ")
        painter.translate(rect.bottomLeft())
        painter.rotate(-90)
        painter.setPen(QColor(theme.colours.muted))
        text = self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideMiddle, text_rect.width())
        painter.drawText(text_rect, Qt.AlignmentFlag.AlignVCenter, text)

    def _get_titles(self) -> list[str]:
        return [str(self.model().headerData(index, Qt.Orientation.Horizontal)) for index in range(self.count())]
