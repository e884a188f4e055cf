"""A scrolling grid of equal cells with multiple selection, whose cost does not depend on the number of cells.

QListView lays out every row through its model, and keeps a selection as a list of ranges. With a Python model of
100,000 rows, both block the main thread.
"""

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QFrame

from segstudio.core.arrays import Array, Bools

_MARGIN = 6
_AUTO_SCROLL_MS = 30
_CONTROL, _SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


class GridView(QAbstractScrollArea):
    """Lays out cells that are identified by integer ids, and handles their selection. A subclass paints them."""

    selection_changed = Signal()
    activated = Signal()
    """The cell at `current_index` was double-clicked."""

    def __init__(self, cell_size: QSize) -> None:
        super().__init__()
        self.ids: Array = np.empty(0, np.int64)
        self.is_selected: Bools = np.empty(0, bool)
        self.current_index = self._anchor_index = 0
        self.band_rect = QRect()
        """The rubber band in content coordinates. It is null unless one is being dragged."""
        self._cell_size, self._column_count = cell_size, 1
        self._scroll_anchor = 0, 0.0
        """The first cell of the top row, and the hidden fraction of that row, as the user last scrolled."""
        self._press_point: QPoint | None = None
        self._drag_position, self._press_selection = QPoint(), self.is_selected
        self._scroll_timer = QTimer(self, interval=_AUTO_SCROLL_MS)
        self._scroll_timer.timeout.connect(self._scroll_to_pointer)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    @property
    def visible_indices(self) -> range:
        """The indices of the cells that are at least partly visible."""
        top = self.verticalScrollBar().value() - _MARGIN
        first_row, last_row = (y // self._cell_size.height() for y in (max(top, 0), top + self.viewport().height()))
        return range(first_row * self._column_count, min((last_row + 1) * self._column_count, len(self.ids)))

    def set_ids(self, ids: Array) -> None:
        """Show a cell for each of `ids`. The scroll position stays, and so does the selection of remaining cells."""
        old_ids, visible_stop = self.ids, self.visible_indices.stop

        def find_new_index(old_index: int, default: int) -> int:
            return int(next(iter(np.flatnonzero(np.isin(ids, old_ids[old_index : old_index + 1]))), default))

        index = find_new_index(self.current_index, min(self.current_index, max(len(ids) - 1, 0)))
        anchor_index = find_new_index(self._anchor_index, index)
        is_selected = np.isin(ids, old_ids[self.is_selected])
        is_view_unchanged = np.array_equal(ids[:visible_stop], old_ids[:visible_stop])
        self.ids, self.current_index, self._anchor_index = ids, index, anchor_index
        if self._press_point is not None and is_view_unchanged:
            self._press_selection = np.isin(ids, old_ids[self._press_selection])
        else:
            self._end_drag()
        self._update_layout()
        self.set_selection(is_selected)

    def set_cell_size(self, cell_size: QSize) -> None:
        """Set the minimum size of a cell, keeping the first visible cell in the top row."""
        self._cell_size = cell_size
        self._restore_scroll_anchor()

    def set_selection(self, is_selected: Bools) -> None:
        self.is_selected = is_selected
        self.viewport().update()
        self.selection_changed.emit()

    def select_all(self) -> None:
        self.set_selection(np.ones(len(self.ids), bool))

    def clear_selection(self) -> None:
        self.set_selection(np.zeros(len(self.ids), bool))

    def select_only(self, index: int) -> None:
        """Select only the cell `index`, or the last cell if `index` is beyond it, and scroll to it."""
        if len(self.ids):
            self._select_cell(min(index, len(self.ids) - 1), Qt.KeyboardModifier.NoModifier)
            self._scroll_to_cell(self.current_index)

    def scroll_to_start(self) -> None:
        """Scroll to the first cell, and make it the current one."""
        self.current_index = self._anchor_index = 0
        self.verticalScrollBar().setValue(0)
        self._scroll_anchor = 0, 0.0

    def get_cell_rect(self, index: int) -> QRect:
        """Return the rectangle of the cell `index` in viewport coordinates."""
        row, column = divmod(index, self._column_count)
        top = _MARGIN + row * self._cell_size.height() - self.verticalScrollBar().value()
        return QRect(_MARGIN + column * self._column_width, top, self._column_width, self._cell_size.height())

    def find_cell_index(self, position: QPoint) -> int | None:
        """Return the index of the cell at the viewport `position`, or None."""
        return next((index for index in self.visible_indices if self.get_cell_rect(index).contains(position)), None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._restore_scroll_anchor()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        row, offset = divmod(self.verticalScrollBar().value(), self._cell_size.height())
        self._scroll_anchor = row * self._column_count, offset / self._cell_size.height()
        self.viewport().update()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent) and self._is_own_key(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, modifiers = event.key(), event.modifiers()
        if not (self._is_own_key(event) and len(self.ids)):
            event.ignore()
        elif key == Qt.Key.Key_A:
            self.select_all()
        elif key == Qt.Key.Key_Escape:
            self.clear_selection()
        elif key == Qt.Key.Key_Space:
            self._select_cell(self.current_index, _CONTROL)
        else:
            step = self._get_key_steps()[key]
            is_first_arrow = Qt.Key.Key_Left <= key <= Qt.Key.Key_Down and not self.is_selected.any()
            index = self.current_index + (0 if is_first_arrow and not modifiers & _CONTROL else step)
            index = min(max(index, 0), len(self.ids) - 1)
            if modifiers & _CONTROL and not modifiers & _SHIFT:
                self.current_index = index
                self.viewport().update()
            else:
                self._select_cell(index, modifiers)
            self._scroll_to_cell(index)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position, modifiers = event.position().toPoint(), event.modifiers()
        index = self.find_cell_index(position)
        is_extending = bool(modifiers & (_CONTROL | _SHIFT))
        if event.button() == Qt.MouseButton.LeftButton:
            self._press_point = position + QPoint(0, self.verticalScrollBar().value())
            self._press_selection = self.is_selected & is_extending
        elif index is not None and self.is_selected[index]:
            self.current_index = index  # A context menu applies to the whole selection.
            return
        if index is not None:
            self._select_cell(index, modifiers)
        elif not is_extending:
            self.clear_selection()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._press_point is not None and event.buttons() & Qt.MouseButton.LeftButton:
            self._drag_position = event.position().toPoint()
            self._update_band()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._end_drag()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
        is_plain = event.button() == Qt.MouseButton.LeftButton and not event.modifiers() & (_CONTROL | _SHIFT)
        if is_plain and self.is_selected.any():
            self._end_drag()
            self.activated.emit()

    @property
    def _column_width(self) -> int:
        return max((self.viewport().width() - 2 * _MARGIN) // self._column_count, 1)

    def _update_layout(self) -> None:
        self._column_count = max((self.viewport().width() - 2 * _MARGIN) // self._cell_size.width(), 1)
        content_height = -(-len(self.ids) // self._column_count) * self._cell_size.height() + 2 * _MARGIN
        scroll_bar = self.verticalScrollBar()
        scroll_bar.setRange(0, max(content_height - self.viewport().height(), 0))
        scroll_bar.setPageStep(self.viewport().height())
        scroll_bar.setSingleStep(self._cell_size.height() // 4)
        self.viewport().update()

    def _restore_scroll_anchor(self) -> None:
        """Lay out the cells, and scroll to the anchor. It stays, so reverting a resize restores the position."""
        index, fraction = anchor = self._scroll_anchor
        self._update_layout()
        self.verticalScrollBar().setValue(round((index // self._column_count + fraction) * self._cell_size.height()))
        self._scroll_anchor = anchor

    def _get_key_steps(self) -> dict[int, int]:
        """Return by how many cells each navigation key moves."""
        key, row_step = Qt.Key, self._column_count
        page_step = max(self.viewport().height() // self._cell_size.height(), 1) * row_step
        return {
            key.Key_Left: -1, key.Key_Right: 1, key.Key_Up: -row_step, key.Key_Down: row_step,
            key.Key_PageUp: -page_step, key.Key_PageDown: page_step,
            key.Key_Home: -len(self.ids), key.Key_End: len(self.ids),
        }  # fmt: skip

    def _is_own_key(self, event: QKeyEvent) -> bool:
        """Return whether `event` navigates or selects, and so takes precedence over the window's shortcuts."""
        is_select_all = event.key() == Qt.Key.Key_A and event.modifiers() == _CONTROL
        is_deselect = event.key() == Qt.Key.Key_Escape and bool(self.is_selected.any())
        return is_select_all or is_deselect or event.key() in (Qt.Key.Key_Space, *self._get_key_steps())

    def _select_cell(self, index: int, modifiers: Qt.KeyboardModifier) -> None:
        """Make `index` current, and select it alone, toggle it (Ctrl), or select the range from the anchor (Shift)."""
        is_selected = self.is_selected & bool(modifiers & _CONTROL)
        if modifiers & _SHIFT:
            is_selected[min(self._anchor_index, index) : max(self._anchor_index, index) + 1] = True
        else:
            is_selected[index], self._anchor_index = not is_selected[index], index
        self.current_index = index
        self.set_selection(is_selected)

    def _scroll_to_cell(self, index: int) -> None:
        rect, scroll_bar = self.get_cell_rect(index), self.verticalScrollBar()
        overflow = max(rect.bottom() + _MARGIN - self.viewport().height(), 0)
        scroll_bar.setValue(scroll_bar.value() + min(rect.top() - _MARGIN, overflow))

    def _update_band(self) -> None:
        """Select the cells that the rubber band touches, once the pointer has moved far enough from the press."""
        assert self._press_point is not None
        point = self._drag_position + QPoint(0, self.verticalScrollBar().value())
        distance = (point - self._press_point).manhattanLength()
        if self.band_rect.isNull() and distance < QApplication.startDragDistance():
            return
        self.band_rect = QRect.span(self._press_point, point)
        rect, row_height = self.band_rect.translated(-_MARGIN, -_MARGIN), self._cell_size.height()
        is_touched = np.zeros((-(-len(self.ids) // self._column_count), self._column_count), bool)
        is_touched[
            max(rect.top() // row_height, 0) : max(rect.bottom() // row_height + 1, 0),
            max(rect.left() // self._column_width, 0) : max(rect.right() // self._column_width + 1, 0),
        ] = True
        self.set_selection(self._press_selection | is_touched.ravel()[: len(self.ids)])
        if not self._scroll_timer.isActive():
            self._scroll_timer.start()

    def _scroll_to_pointer(self) -> None:
        """Scroll while the rubber band is dragged beyond the top or the bottom of the viewport."""
        y, scroll_bar = self._drag_position.y(), self.verticalScrollBar()
        if overflow := min(y, 0) + max(y - self.viewport().height(), 0):
            scroll_bar.setValue(scroll_bar.value() + overflow)
            self._update_band()

    def _end_drag(self) -> None:
        self._press_point, self.band_rect = None, QRect()
        self._scroll_timer.stop()
        self.viewport().update()
