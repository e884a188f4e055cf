"""A grid of captioned crops. It knows its records only by id, so it can show objects or suggestions."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip

from segstudio.core.arrays import Array
from segstudio.core.records import ImageRecord
from segstudio.gui.review.crop_loader import CropLoader, CropRequest
from segstudio.gui.review.grid_view import GridView
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import format_tooltip

_PADDING = 5
_SWATCH_RADIUS = 4


class CropCell(NamedTuple):
    """What one cell shows. The first six fields are those of CropRequest."""

    image_record: ImageRecord
    version: int
    colour: int
    partner_id: int
    marks_specks: bool
    is_dashed: bool
    title: str
    detail: str
    """A line below the title, such as the sorted value."""
    image_name: str
    badge: str
    """A word to show on the crop, such as "Locked", or an empty string."""
    tooltip: str


class CropGrid(GridView):
    """Paints the visible cells, and requests their crops from `loader`."""

    def __init__(self, loader: CropLoader, crop_size: int) -> None:
        super().__init__(QSize(1, 1))
        self._loader = loader
        self._create_cell: Callable[[int], CropCell] | None = None
        self._cells: dict[int, CropCell] = {}
        self.placeholder_text = ""
        """Shown when there are no cells."""
        self.set_crop_size(crop_size)
        loader.crops_loaded.connect(self.viewport().update)

    def set_cells(self, ids: Array, create_cell: Callable[[int], CropCell] | None) -> None:
        """Show the records `ids`. `create_cell(index)` is called only for the cells that become visible."""
        self._create_cell, self._cells = create_cell, {}
        self.set_ids(ids)

    def get_cell(self, index: int) -> CropCell:
        assert self._create_cell is not None
        return self._cells.get(index) or self._create_cell(index)

    def list_unclipped_indices(self) -> list[int]:
        """Return the indices of the cells whose crop and title are entirely visible."""
        rect = self.viewport().rect().adjusted(0, -_PADDING, 0, 2 * self.fontMetrics().height())
        return [index for index in self.visible_indices if rect.contains(self.get_cell_rect(index))]

    def set_crop_size(self, crop_size: int) -> None:
        """Set the side of each crop, in logical pixels."""
        self._crop_size = crop_size
        side = crop_size + 2 * _PADDING + 2
        self.set_cell_size(QSize(side, side + 3 * self.fontMetrics().height() + 4))

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            if (index := self.find_cell_index(event.pos())) is not None:
                crop = self._loader.get_crop(int(self.ids[index]))
                text = f"{self.get_cell(index).tooltip}\n{crop.error_message if crop else ''}".strip()
                QToolTip.showText(event.globalPos(), format_tooltip(text), self.viewport(), self.get_cell_rect(index))
            return True
        return super().viewportEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        self._cells = {index: self.get_cell(index) for index in self.visible_indices}
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), QColor(theme.colours.field))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, cell in self._cells.items():
                self._paint_cell(painter, index, cell)
            if not self.band_rect.isNull():
                painter.setPen(colour := QColor(theme.colours.accent))
                colour.setAlpha(40)
                painter.setBrush(colour)
                painter.drawRect(self.band_rect.translated(0, -self.verticalScrollBar().value()))
            if not len(self.ids):
                painter.setPen(QColor(theme.colours.muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(40, 0, -40, 0), flags, self.placeholder_text)
        size, pixel_ratio = self._crop_size, self.devicePixelRatioF()
        self._loader.request_crops(
            [CropRequest(int(self.ids[index]), *cell[:6], size, pixel_ratio) for index, cell in self._cells.items()]
        )

    def _paint_cell(self, painter: QPainter, index: int, cell: CropCell) -> None:
        colours, size, cell_rect = theme.colours, self._crop_size, self.get_cell_rect(index)
        crop_rect = QRect(
            cell_rect.left() + (cell_rect.width() - size) // 2, cell_rect.top() + _PADDING + 1, size, size
        )
        frame_rect = QRectF(
            crop_rect.left() - _PADDING, cell_rect.top() + 1, size + 2 * _PADDING, cell_rect.height() - 3
        )
        is_selected, is_current = self.is_selected[index], index == self.current_index and self.hasFocus()
        if is_selected or is_current:
            style = Qt.PenStyle.SolidLine if is_selected else Qt.PenStyle.DotLine
            painter.setPen(QPen(QColor(colours.accent), 2 if is_selected and is_current else 1, style))
            painter.setBrush(QColor(colours.accent_soft) if is_selected else Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(frame_rect, 5, 5)
        painter.fillRect(crop_rect, QColor(colours.canvas))
        if crop := self._loader.get_crop(int(self.ids[index])):
            painter.drawImage(crop_rect, crop.image)
        metrics = self.fontMetrics()
        if badge := "No image" if crop and crop.error_message else cell.badge:
            badge_rect = QRect(crop_rect.topLeft(), QSize(metrics.horizontalAdvance(badge) + 8, metrics.height() + 2))
            painter.fillRect(badge_rect, QColor(0, 0, 0, 170))
            painter.setPen(QColor("white"))
            painter.drawText(badge_rect, Qt.AlignmentFlag.AlignCenter, badge)
        left, top, line_height = crop_rect.left(), crop_rect.bottom() + 4, metrics.height()
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(cell.colour))
        painter.drawEllipse(QPointF(left + _SWATCH_RADIUS, top + line_height / 2), _SWATCH_RADIUS, _SWATCH_RADIUS)
        lines = (
            (cell.title, colours.text, 2 * _SWATCH_RADIUS + 4, Qt.TextElideMode.ElideRight),
            (cell.detail, colours.text, 0, Qt.TextElideMode.ElideRight),
            (cell.image_name, colours.muted, 0, Qt.TextElideMode.ElideLeft),
        )
        for row, (text, colour, indent, elide_mode) in enumerate(lines):
            painter.setPen(QColor(colour))
            baseline = top + row * line_height + metrics.ascent()
            painter.drawText(left + indent, baseline, metrics.elidedText(text, elide_mode, size - indent))
