"""The sortable table of the objects' measurements."""

import math
from collections.abc import Callable, Sequence
from string import digits
from typing import Any

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QGuiApplication, QKeyEvent, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from segstudio.core.arrays import Array, Bools
from segstudio.core.text_format import format_number
from segstudio.gui.measurements.column_titles import IDENTIFYING_COLUMNS
from segstudio.gui.measurements.rows import CLASS_COLUMN, NO_ROWS, ObjectRows
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.tables import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    PlainTable,
    get_selected_rows,
    list_row_extents,
    select_rows,
)

ModelIndex = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole

_MAX_COLUMN_WIDTH = 130
_WIDTH_SAMPLE_COUNT = 8
_CELL_PADDING = 5
_SWATCH_SIZE = 10


class _RowModel(QAbstractTableModel):
    """A model that reads the column arrays directly, so that it creates no object per row."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.rows = NO_ROWS
        self.columns: list[str] = []
        self.order: Array = np.empty(0, np.intp)
        """The index into `rows` of each displayed row."""
        self.is_selected: Bools = np.zeros(0, bool)
        """By index into `rows`. Qt's selection holds only the first ranges of a fragmented selection."""
        self.sort_column, self.sort_order = "", Qt.SortOrder.AscendingOrder

    def show_rows(self, rows: ObjectRows) -> None:
        self.beginResetModel()
        self.rows, self.columns, self.is_selected = rows, list(rows.titles), np.zeros(rows.count, bool)
        self.order = self._compute_order()
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.columns):
            self.beginResetModel()
            self.sort_column, self.sort_order = self.columns[column], order
            self.order = self._compute_order()
            self.endResetModel()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.order)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        if role == Role.TextAlignmentRole:
            return self.get_alignment(section)
        return self.rows.titles[self.columns[section]] if role == Role.DisplayRole else None

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        return self.format_cells([index.row()], index.column())[0] if role == Role.DisplayRole else None

    def get_alignment(self, column: int) -> Qt.AlignmentFlag:
        return ALIGN_RIGHT if self.rows.is_numeric(self.columns[column]) else ALIGN_LEFT

    def format_cells(self, rows: Sequence[int], column: int) -> list[str]:
        """Return the text of `column` in each of the displayed `rows`, which is empty for a missing value."""
        name = self.columns[column]
        format_value: Callable[[Any], str] = format_number if self.rows.is_numeric(name) else str
        if name in IDENTIFYING_COLUMNS and self.rows.is_numeric(name):
            format_value = "{:.0f}".format
        return [
            "" if value is None or (isinstance(value, float) and math.isnan(value)) else format_value(value)
            for value in self.rows.table[name][self.order[np.array(rows, np.intp)]].tolist()
        ]

    def _compute_order(self) -> Array:
        """Return the row indices in the sort order, with missing numbers last."""
        if self.sort_column not in self.rows.titles:
            return np.arange(self.rows.count)
        if self.rows.is_numeric(self.sort_column):
            keys = self.rows.get_values(self.sort_column)
        else:
            texts = self.rows.table[self.sort_column].astype(str)
            keys = np.searchsorted(np.unique(texts), texts)
        return np.argsort(keys if self.sort_order == Qt.SortOrder.AscendingOrder else -keys, kind="stable")


class ObjectTable(PlainTable):
    """Lists ObjectRows, and reports the rows that the user selects."""

    rows_picked = Signal(object)
    """Carries a boolean array of the rows to select."""
    copy_requested = Signal()

    def __init__(self, name: str, help_text: str) -> None:
        super().__init__(name, help_text)
        self.row_model = model = _RowModel(self)
        self._is_syncing = False
        self.setModel(model)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        # Give the header an empty selection model: painting it would otherwise query the selection of every row.
        self.horizontalHeader().setSelectionModel(QItemSelectionModel(model, self))
        model.modelReset.connect(self._update_selected_rows)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)

    def show_rows(self, rows: ObjectRows) -> None:
        """List `rows`, and retain the sort order and the scroll position."""
        model = self.row_model
        if rows is model.rows:
            return
        scroll_position = self.verticalScrollBar().value()
        model.show_rows(rows)
        sort_index = model.columns.index(model.sort_column) if model.sort_column in model.columns else -1
        self.horizontalHeader().setSortIndicator(sort_index, model.sort_order)
        self._fit_columns()
        self.updateGeometries()
        self.verticalScrollBar().setValue(scroll_position)

    def show_selection(self, is_selected: Bools) -> None:
        """Select the rows where `is_selected` is True, without emitting `rows_picked`."""
        if not np.array_equal(is_selected, self.row_model.is_selected):
            self.row_model.is_selected = is_selected
            self._update_selected_rows()

    def event(self, event: QEvent) -> bool:
        """Take the Copy shortcut from the window's actions."""
        if isinstance(event, QKeyEvent) and event.matches(QKeySequence.StandardKey.Copy):
            if event.type() == QEvent.Type.KeyPress:
                self.copy_requested.emit()
            event.accept()
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Paint the visible cells in one loop. A delegate is called through Qt for each, which takes a frame."""
        model, viewport = self.row_model, self.viewport()
        row_extents = list_row_extents(self, event.rect())
        with QPainter(viewport) as painter:
            painter.setPen(theme.colours.text)
            for row, top, height in row_extents:
                if model.is_selected[model.order[row]]:
                    width = self.horizontalHeader().length() - self.horizontalOffset()
                    painter.fillRect(QRect(0, top, width, height), QColor(theme.colours.accent_soft))
            for column in range(model.columnCount()):
                if -self.columnWidth(column) < self.columnViewportPosition(column) < viewport.width():
                    self._paint_column(painter, column, row_extents)

    def _paint_column(self, painter: QPainter, column: int, row_extents: list[tuple[int, int, int]]) -> None:
        """Paint the cells of `column`. Each of `row_extents` is a row with its top and height in the viewport."""
        model, elide_text = self.row_model, self.fontMetrics().elidedText
        left, width = self.columnViewportPosition(column) + _CELL_PADDING, self.columnWidth(column) - 2 * _CELL_PADDING
        if model.columns[column] == CLASS_COLUMN:
            for row, top, height in row_extents:
                _, colour = model.rows.classes[model.rows.class_indices[model.order[row]]]
                swatch_top = top + (height - _SWATCH_SIZE + 1) // 2
                painter.fillRect(QRect(left, swatch_top, _SWATCH_SIZE, _SWATCH_SIZE), QColor(colour))
            left, width = left + _SWATCH_SIZE + _CELL_PADDING, width - _SWATCH_SIZE - _CELL_PADDING
        alignment = int(model.get_alignment(column))
        texts, elide_mode = model.format_cells([row for row, _, _ in row_extents], column), Qt.TextElideMode.ElideMiddle
        # Eliding takes as long as drawing. No character of a number is wider than a digit.
        is_numeric = model.get_alignment(column) == ALIGN_RIGHT
        max_length = width // max(map(self.fontMetrics().horizontalAdvance, digits)) if is_numeric else 0
        for (_, top, height), text in zip(row_extents, texts, strict=True):
            fitting_text = text if len(text) <= max_length else elide_text(text, elide_mode, width)
            painter.drawText(left, top, width, height, alignment, fitting_text)

    def _fit_columns(self) -> None:
        """Fit each column to its title and to a sample of its cells, with a margin for one more digit."""
        model, measure_text = self.row_model, self.fontMetrics().horizontalAdvance
        sample_rows = np.linspace(0, model.rows.count - 1, min(_WIDTH_SAMPLE_COUNT, model.rows.count)).astype(int)
        for column, (name, title) in enumerate(model.rows.titles.items()):
            cell_width = max(
                (measure_text(text + "0") for text in model.format_cells(sample_rows.tolist(), column)), default=0
            )
            cell_width += (_SWATCH_SIZE + _CELL_PADDING) * (name == CLASS_COLUMN)
            width = max(min(cell_width, _MAX_COLUMN_WIDTH), measure_text(title))
            self.setColumnWidth(column, width + 2 * _CELL_PADDING + 1)

    def _update_selected_rows(self) -> None:
        self._is_syncing = True
        select_rows(self, self.row_model.is_selected[self.row_model.order])
        self._is_syncing = False
        self.viewport().update()

    def _on_selection_changed(self, _: QItemSelection, deselected: QItemSelection) -> None:
        if self._is_syncing:
            return
        model = self.row_model
        is_selected = model.is_selected & bool(
            QGuiApplication.keyboardModifiers() & Qt.KeyboardModifier.ControlModifier
        )
        for selection_range in deselected.toList():
            is_selected[model.order[selection_range.top() : selection_range.bottom() + 1]] = False
        is_selected[model.order[get_selected_rows(self)]] = True
        model.is_selected = is_selected
        self.viewport().update()
        self.rows_picked.emit(is_selected)
