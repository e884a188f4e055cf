"""The parts that the sections of the side panel share: a header, and a table with hide and lock toggles."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QMouseEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import (
    QHBoxLayout,
    QHeaderView,
    QMenu,
    QVBoxLayout,
    QWidget,
)

from segstudio.core.palette import convert_to_rgba
from segstudio.gui.annotate.object_commands import FLAG_VERBS
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import ElidedLabel, create_icon_button, create_label, create_swatch_icon
from segstudio.gui.widgets.tables import ALIGN_LEFT, ALIGN_RIGHT, PlainTable, get_selected_rows, list_row_extents
from segstudio.gui.widgets.theme import create_icon
from segstudio.services.project.display_edits import HIDDEN, LOCKED

ModelIndex = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole

KEY_COLUMN, CLASS_COLUMN, QUANTITY_COLUMN, HIDDEN_COLUMN, LOCKED_COLUMN = range(5)
FLAGS_BY_COLUMN = {HIDDEN_COLUMN: HIDDEN, LOCKED_COLUMN: LOCKED}

_STATE_NAMES = {HIDDEN: ("visible", "hidden"), LOCKED: ("unlocked", "locked")}
_USED_ROLES = frozenset(
    map(
        int,
        (
            Role.DisplayRole,
            Role.EditRole,
            Role.AccessibleTextRole,
            Role.DecorationRole,
            Role.ToolTipRole,
            Role.TextAlignmentRole,
        ),
    )
)
_ICON_SIZE, _CELL_PADDING = 14, 5
_TOGGLE_WIDTH = 24
_MAX_CACHED_ROW_COUNT = 200


class SectionHeader(QWidget):
    """The title of a section, with a summary and a button that opens the section's menu."""

    def __init__(self, title: str, menu_help_text: str) -> None:
        super().__init__()
        self.summary_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self.menu_button = create_icon_button("section-menu", f"{title} menu", menu_help_text)
        self.menu_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(8, 6, 6, 3)
        self._row.setSpacing(6)
        self._row.addWidget(create_label(title.upper(), "heading"))
        self._row.addWidget(self.summary_label, 1)
        self._row.addWidget(self.menu_button)

    def add_button(self, button: QWidget) -> None:
        """Put `button` before the menu button."""
        self._row.insertWidget(self._row.count() - 1, button)

    def set_menu(self, menu: QMenu) -> None:
        """Open `menu` below the menu button when that is clicked."""
        button = self.menu_button
        button.clicked.connect(lambda: menu.popup(button.mapToGlobal(button.rect().bottomLeft())))


class RowContent(NamedTuple):
    """What a row of a PanelTable shows."""

    texts: tuple[str, str, str]
    """Those of the key, class and quantity columns."""
    colour: int
    """The 0xRRGGBB colour of the swatch."""
    is_hidden: bool
    is_locked: bool


class PanelModel(QAbstractTableModel):
    """A table model with a key, a class, a quantity, and the hidden and locked flags."""

    HEADINGS: ClassVar[tuple[str, ...]] = ()
    NOUN: ClassVar[str]
    """What a row stands for, in the tooltips of its toggles."""
    SWATCH_COLUMN: ClassVar[int]
    MUTED_COLUMNS: ClassVar[tuple[int, ...]] = ()

    def __init__(self) -> None:
        super().__init__()
        self._icons = {name: create_icon(name) for names in _STATE_NAMES.values() for name in names}

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return LOCKED_COLUMN + 1

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return self.get_alignment(section)
        is_heading = orientation == Qt.Orientation.Horizontal and section < len(self.HEADINGS)
        return self.HEADINGS[section] if is_heading and role == Role.DisplayRole else None

    @staticmethod
    def get_alignment(column: int) -> Qt.AlignmentFlag:
        return ALIGN_RIGHT if column == QUANTITY_COLUMN else ALIGN_LEFT

    def get_row_content(self, row: int) -> RowContent:
        raise NotImplementedError

    def format_row_tooltip(self, row: int, column: int) -> str | None:
        """Return the tooltip of a cell that is no toggle."""
        raise NotImplementedError

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        if role not in _USED_ROLES:
            return None
        column = index.column()
        if role == Role.TextAlignmentRole:
            return self.get_alignment(column)
        content = self.get_row_content(index.row())
        if role == Role.DecorationRole:
            return self.get_icons(content).get(column)
        if flag := FLAGS_BY_COLUMN.get(column):
            is_set = getattr(content, flag)
            if role == Role.ToolTipRole:
                return f"{FLAG_VERBS[flag][is_set]} this {self.NOUN}"
            return _STATE_NAMES[flag][is_set] if role == Role.AccessibleTextRole else None
        if role == Role.ToolTipRole:
            return self.format_row_tooltip(index.row(), column)
        return content.texts[column]

    def get_icons(self, content: RowContent) -> dict[int, QIcon]:
        """Return the icons of a row by column."""
        return {
            self.SWATCH_COLUMN: create_swatch(content.colour),
            HIDDEN_COLUMN: self._icons[_STATE_NAMES[HIDDEN][content.is_hidden]],
            LOCKED_COLUMN: self._icons[_STATE_NAMES[LOCKED][content.is_locked]],
        }


class PanelTable(PlainTable):
    """A table whose class column stretches, and which shows a placeholder while it is empty."""

    flag_clicked = Signal(int, str)
    """Carries the row and the flag of a toggle that was clicked. The click does not change the selection."""

    def __init__(self, name: str, help_text: str, model: PanelModel) -> None:
        super().__init__(name, help_text)
        model.setParent(self)
        self.setModel(model)
        self._model = model
        self.setIconSize(QSize(_ICON_SIZE, _ICON_SIZE))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        header = self.horizontalHeader()
        header.setMinimumSectionSize(_TOGGLE_WIDTH)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setSectionResizeMode(CLASS_COLUMN, QHeaderView.ResizeMode.Stretch)
        for column in FLAGS_BY_COLUMN:
            header.resizeSection(column, _TOGGLE_WIDTH)
        self.placeholder_label = create_label(role="muted", wrap=True)
        """The hint that is shown while the table has no rows."""
        self.placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        placeholder_layout = QVBoxLayout(self.viewport())
        placeholder_layout.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
        placeholder_layout.setContentsMargins(16, 4, 16, 4)
        placeholder_layout.addWidget(self.placeholder_label)
        self._has_headings = bool(model.HEADINGS)
        self._is_toggle_pressed = False
        self._row_images: dict[tuple[RowContent, bool, int], QPixmap] = {}
        self._row_appearance: object = None
        model.modelReset.connect(self._update_placeholder)
        self._update_placeholder()

    def fit_column(self, column: int, widest_text: str, padding: int = 14) -> None:
        """Make `column` as wide as `widest_text` and `padding` pixels."""
        self.setColumnWidth(column, self.fontMetrics().horizontalAdvance(widest_text) + padding)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Paint each row from a cached image. A delegate is called through Qt for each cell, which takes a frame."""
        row_extents = list_row_extents(self, event.rect())
        selected_flags = np.isin([row for row, _, _ in row_extents], get_selected_rows(self)).tolist()
        columns = tuple(
            (self.columnViewportPosition(column), self.columnWidth(column)) for column in range(LOCKED_COLUMN + 1)
        )
        appearance = columns, self.devicePixelRatioF(), self.font().key(), theme.colours
        if appearance != self._row_appearance or len(self._row_images) > _MAX_CACHED_ROW_COUNT:
            self._row_appearance, self._row_images = appearance, {}
        with QPainter(self.viewport()) as painter:
            for (row, top, height), is_selected in zip(row_extents, selected_flags, strict=True):
                key = self._model.get_row_content(row), is_selected, height
                if key not in self._row_images:
                    self._row_images[key] = self._render_row(*key, columns)
                painter.drawPixmap(0, top, self._row_images[key])

    def _render_row(
        self, content: RowContent, is_selected: bool, height: int, columns: Sequence[tuple[int, int]]
    ) -> QPixmap:
        """Return the image of a row. `columns` has the left and the width of each column."""
        model, colours, pixel_ratio = self._model, theme.colours, self.devicePixelRatioF()
        image = QPixmap(math.ceil(sum(columns[-1]) * pixel_ratio), math.ceil(height * pixel_ratio))
        image.setDevicePixelRatio(pixel_ratio)
        image.fill(colours.accent_soft if is_selected else colours.window)
        icons = model.get_icons(content)
        with QPainter(image) as painter:
            painter.setFont(self.font())
            for column, icon in icons.items():
                pixmap = icon.pixmap(self.iconSize(), pixel_ratio)
                painter.drawPixmap(columns[column][0] + _CELL_PADDING, (height - _ICON_SIZE) // 2, pixmap)
            for column, text in enumerate(content.texts):
                indent = _CELL_PADDING + (_ICON_SIZE + _CELL_PADDING) * (column in icons)
                left, width = columns[column][0] + indent, columns[column][1] - indent - _CELL_PADDING
                is_muted = content.is_hidden or column in model.MUTED_COLUMNS
                painter.setPen(QColor(colours.muted if is_muted else colours.text))
                if column == CLASS_COLUMN:  # The other columns are as wide as their texts.
                    text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, width + 1)
                painter.drawText(left, 0, width, height, int(model.get_alignment(column)), text)
        return image

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self._handle_toggle_click(event):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._handle_toggle_click(event):
            super().mouseDoubleClickEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not (self._is_toggle_pressed and event.buttons()):
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if not self._is_toggle_pressed:
            super().mouseReleaseEvent(event)

    def _handle_toggle_click(self, event: QMouseEvent) -> bool:
        """Emit `flag_clicked` if `event` is a left click on a toggle, and return whether it is."""
        index = self.indexAt(event.position().toPoint())
        self._is_toggle_pressed = event.button() == Qt.MouseButton.LeftButton and index.column() in FLAGS_BY_COLUMN
        if self._is_toggle_pressed:
            self.flag_clicked.emit(index.row(), FLAGS_BY_COLUMN[index.column()])
        return self._is_toggle_pressed

    def _update_placeholder(self) -> None:
        is_empty = self.model().rowCount() == 0
        self.placeholder_label.setVisible(is_empty)
        self.horizontalHeader().setVisible(self._has_headings and not is_empty)


@lru_cache(maxsize=256)
def create_swatch(colour: int) -> QIcon:
    """Return an icon filled with the 0xRRGGBB `colour`."""
    return create_swatch_icon(convert_to_rgba(colour, 255)[:3])


def stack_widgets(container: QWidget, *widgets: QWidget, stretched_widget: QWidget) -> None:
    """Lay out `widgets` vertically in `container`, and give any extra height to `stretched_widget`."""
    column = QVBoxLayout(container)
    column.setContentsMargins(0, 0, 0, 0)
    column.setSpacing(0)
    for widget in widgets:
        column.addWidget(widget, int(widget is stretched_widget))
