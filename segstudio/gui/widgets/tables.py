"""Table views, and functions that read and set their row selection."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QRect, Qt, Signal
from PySide6.QtGui import QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QAbstractItemView, QTableView

from segstudio.core.arrays import Array, Bools
from segstudio.gui.widgets.basic import format_tooltip, set_help_text

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter

_MAX_SELECTION_RANGES = 200
_SORT_ROLE = Qt.ItemDataRole.UserRole
_KEY_INDEX_ROLE = Qt.ItemDataRole.UserRole + 1


class PlainTable(QTableView):
    """A compact table view without a grid or row headers, which selects entire rows."""

    def __init__(self, accessible_name: str, help_text: str) -> None:
        super().__init__(showGrid=False, wordWrap=False, cornerButtonEnabled=False)
        set_help_text(self, accessible_name, help_text)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        self.horizontalHeader().setHighlightSections(False)


def list_row_extents(table: QTableView, rect: QRect) -> list[tuple[int, int, int]]:
    """Return the index, the top and the height of each row of `table` that overlaps `rect` of its viewport."""
    if (first_row := table.rowAt(rect.top())) < 0:
        return []
    last_row = table.rowAt(rect.bottom())
    rows = range(first_row, last_row + 1 if last_row >= 0 else table.model().rowCount())
    return [(row, table.rowViewportPosition(row), table.rowHeight(row)) for row in rows]


def select_rows(table: QTableView, is_selected: Bools) -> None:
    """Select the rows of `table` where `is_selected` is True, and scroll to them if they are contiguous.

    Only the first _MAX_SELECTION_RANGES ranges of consecutive rows are selected.
    """
    model = table.model()
    selection = QItemSelection()
    ranges = np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2).tolist()
    for start, stop in ranges[:_MAX_SELECTION_RANGES]:
        selection.select(model.index(start, 0), model.index(stop - 1, model.columnCount() - 1))
    table.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
    if len(ranges) == 1:
        table.scrollTo(model.index(ranges[0][0], max(table.columnAt(0), 0)))


def get_selected_rows(table: QTableView) -> Array:
    """Return the indices of the selected rows of `table`."""
    ranges = table.selectionModel().selection().toList()
    return np.concatenate(
        [
            np.empty(0, np.intp),
            *(np.arange(selection_range.top(), selection_range.bottom() + 1) for selection_range in ranges),
        ]
    )


class KeyedTable(PlainTable):
    """A read-only table for up to a few hundred rows, each identified by a key. Numeric columns sort by value."""

    row_selected = Signal(object)
    """Carries the key of the row that the user made current."""

    def __init__(self, accessible_name: str, help_text: str, is_sortable: bool = True, decimals: int = 3) -> None:
        super().__init__(accessible_name, help_text)
        self.item_model = QStandardItemModel(self, sortRole=_SORT_ROLE)
        self._keys: list[Any] = []
        self._decimals = decimals
        self._is_updating = False
        self.setModel(self.item_model)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.horizontalHeader().setMinimumSectionSize(20)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(is_sortable)
        self.selectionModel().currentRowChanged.connect(self._on_current_row_changed)

    @property
    def row_keys(self) -> list[Any]:
        """The row keys, in display order."""
        return [
            self._keys[self.item_model.item(row).data(_KEY_INDEX_ROLE)] for row in range(self.item_model.rowCount())
        ]

    @property
    def current_key(self) -> Any:
        """The key of the current row, or None."""
        return self.row_keys[self.currentIndex().row()] if self.currentIndex().isValid() else None

    def set_rows(
        self, headings: Sequence[str], rows: Mapping[Any, Sequence[Any]], tooltips: Sequence[str] = ()
    ) -> None:
        """Replace the contents with `rows`, which maps each key to its cell values.

        `headings` and `tooltips` have one entry per column. The sort order and scroll position are preserved.
        """
        scroll_position = self.verticalScrollBar().value()
        header = self.horizontalHeader()
        self._keys = list(rows)
        self._is_updating = True
        self.item_model.setRowCount(0)
        self.item_model.setColumnCount(len(headings))
        self.item_model.setHorizontalHeaderLabels(list(headings))
        for key_index, values in enumerate(rows.values()):
            self.item_model.appendRow([self._create_item(value, key_index) for value in values])
        for column, heading in enumerate(headings):
            cells = [self.item_model.item(row, column) for row in range(len(rows))]
            text_width = max(map(self.fontMetrics().horizontalAdvance, [heading, *(cell.text() for cell in cells)]))
            self.setColumnWidth(column, text_width + 14)
            self.item_model.horizontalHeaderItem(column).setTextAlignment(
                cells[0].textAlignment() if cells else ALIGN_RIGHT
            )
            self.item_model.horizontalHeaderItem(column).setToolTip(
                format_tooltip(tooltips[column]) if tooltips and tooltips[column] else ""
            )
        if self.isSortingEnabled():
            self.item_model.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        self.verticalScrollBar().setValue(scroll_position)
        self._is_updating = False

    def set_current_key(self, key: Hashable) -> None:
        """Make the row of `key` current, or no row if `key` is absent, without emitting `row_selected`."""
        self._is_updating = True
        column = max(self.columnAt(0), 0)
        self.setCurrentIndex(
            self.item_model.index(self.row_keys.index(key), column) if key in self._keys else QModelIndex()
        )
        self._is_updating = False

    def _create_item(self, value: Any, key_index: int) -> QStandardItem:
        is_text = isinstance(value, str)
        item = QStandardItem(
            value if is_text else f"{value:,}" if isinstance(value, int) else f"{value:,.{self._decimals}f}"
        )
        item.setData(value if is_text else float(value), _SORT_ROLE)
        item.setData(key_index, _KEY_INDEX_ROLE)
        item.setTextAlignment(ALIGN_LEFT if is_text else ALIGN_RIGHT)
        if is_text and value:
            item.setToolTip(format_tooltip(value))
        return item

    def _on_current_row_changed(self, index: QModelIndex) -> None:
        if index.isValid() and not self._is_updating:
            self.row_selected.emit(self.current_key)
