"""The Region tab, which inspects the selected region."""

import textwrap
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QEvent, QModelIndex, QObject, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QColor, QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QHBoxLayout, QHeaderView, QStackedWidget, QVBoxLayout, QWidget

from segstudio.core.text_format import format_count, format_number
from segstudio.gui.results.column_titles import get_statistic_titles
from segstudio.gui.results.region_detail import RegionDetailBox
from segstudio.gui.results.run_names import format_short_names
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import (
    ElidedLabel,
    create_icon_button,
    create_label,
    create_swatch_icon,
    format_tooltip,
)
from segstudio.gui.widgets.tables import ALIGN_RIGHT, PlainTable

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole

_HEADING_WIDTH_CHARS = 15


class _PaneStatisticsModel(QAbstractTableModel):
    """The statistics of the region at the last selected point, with a row per statistic and a column per pane."""

    def __init__(self, image_state: ImageState, comparison: ComparisonState, parent: QWidget) -> None:
        super().__init__(parent)
        self._image_state, self._comparison = image_state, comparison
        self._titles: list[tuple[str, str]] = []
        self._column_count = 0
        self.headings: list[str] = []
        """The method of each column, and under it what differs from the others, or else the pane number."""

    def update_cells(self) -> None:
        """Reset the model if its rows or columns changed, and otherwise signal that all cells changed."""
        image = self._image_state.image
        titles = list(get_statistic_titles(image).items()) if image else []
        panes = self._comparison.panes
        names = format_short_names([pane.recipe for pane in panes], [pane.run for pane in panes])
        self.headings = [
            f"{title}\n{textwrap.fill(detail, _HEADING_WIDTH_CHARS) or f'pane {number}'}"
            for number, (title, detail) in enumerate(names, 1)
        ]
        if (titles, len(self._comparison.panes)) != (self._titles, self._column_count):
            self.beginResetModel()
            self._titles, self._column_count = titles, len(self._comparison.panes)
            self.endResetModel()
        elif titles:
            self.dataChanged.emit(self.index(0, 0), self.index(len(titles) - 1, self._column_count - 1))
            self.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, self._column_count - 1)

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self._titles)

    def columnCount(self, parent: Index | None = None) -> int:
        return self._column_count

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return self._titles[section][1] if role == Role.DisplayRole else None
        if role == Role.ToolTipRole and section < len(self._comparison.panes):
            return format_tooltip(self._comparison.panes[section].title)
        return self.headings[section] if role == Role.DisplayRole else None

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if index.column() >= len(self._comparison.panes) or not len(self._comparison.selection):
            return None
        pane = self._comparison.panes[index.column()]
        if role == Role.TextAlignmentRole:
            return ALIGN_RIGHT
        if role == Role.ForegroundRole:
            return QColor(theme.colours.text if pane is self._comparison.active_pane else theme.colours.muted)
        if pane.run is None or role not in (Role.DisplayRole, Role.DecorationRole):
            return None
        region_label = pane.run.result.partition.get_label_at(*self._comparison.selection[-1])
        if not region_label:
            return "–" if role == Role.DisplayRole else None
        if role == Role.DecorationRole:
            return create_swatch_icon(pane.run.overlay.mean_colours[region_label]) if index.row() == 0 else None
        return (
            format_number(pane.run.stats[self._titles[index.row()][0]][region_label - 1].item())
            if pane.run.stats
            else "…"
        )


class RegionInspector(QStackedWidget):
    """Shows the selected region's plots and statistics, or a prompt if nothing is selected."""

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        prompt_label = create_label(
            "Click a region to see its size, shape and colour.\n\nShift+click selects several.", "muted", wrap=True
        )
        prompt_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        prompt_label.setMargin(24)
        self.heading = ElidedLabel("title")
        self.detail_box = RegionDetailBox(state.comparison, state.view_state, state.jobs, state.notifier)
        self.copy_button = create_icon_button(
            "copy", "Copy statistics", "Copy everything about this region, for a spreadsheet ({edit.copy})."
        )
        self.save_button = create_icon_button("export", "Save statistics", "Save everything about this region as CSV.")
        self.model = _PaneStatisticsModel(state.image_state, state.comparison, self)
        self.table = PlainTable("Region statistics", "The region at the last click, in every pane.")
        self.table.setModel(self.model)
        self.table.setIconSize(QSize(12, 12))
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.table.verticalHeader().show()
        self.table.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerItem)
        self.table.horizontalHeader().setDefaultAlignment(ALIGN_RIGHT)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.table.viewport().installEventFilter(self)
        details_page = QWidget()
        layout, header_layout = QVBoxLayout(details_page), QVBoxLayout()
        layout.setContentsMargins(0, 0, 0, 0)
        header_layout.setContentsMargins(12, 6, 12, 0)
        title_layout = QHBoxLayout()
        title_layout.setSpacing(2)
        title_layout.addWidget(self.heading, 1)
        title_layout.addWidget(self.copy_button)
        title_layout.addWidget(self.save_button)
        header_layout.addLayout(title_layout)
        header_layout.addWidget(self.detail_box)
        layout.addLayout(header_layout)
        layout.addWidget(self.table, 1)
        self.addWidget(prompt_label)
        self.addWidget(details_page)
        for signal in (
            state.comparison.changed,
            state.comparison.selection_changed,
            state.comparison.measurements_changed,
        ):
            signal.connect(self._update_contents)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_columns()
        return False

    def showEvent(self, event: QShowEvent) -> None:
        self._update_contents()

    def _fit_columns(self) -> None:
        """Size the columns so that none is clipped, and scroll to the active pane's.

        A clipped number could be misread as a different number.
        """
        image = self._state.image_state.image
        panes = self._state.comparison.panes
        available_width = self.table.viewport().width()
        texts = f"{max(image.area if image else 0, 100_000):,}", *self.model.headings
        min_column_width = max(self.fontMetrics().size(0, text).width() for text in texts) + 10
        self.table.horizontalHeader().setDefaultSectionSize(
            available_width // min(max(available_width // min_column_width, 1), len(panes))
        )
        self.table.updateGeometries()
        self.table.scrollTo(
            self.model.index(max(self.table.rowAt(0), 0), panes.index(self._state.comparison.active_pane))
        )

    def _update_contents(self) -> None:
        """Show the selection, unless the inspector is hidden, as it is while Measurements is open."""
        if not self.isVisible():
            return
        state, run = self._state, self._state.comparison.active_pane.run
        self.setCurrentIndex(1 if len(state.comparison.selection) else 0)
        self.model.update_cells()
        if self.currentIndex():
            self._fit_columns()
        self.detail_box.update_measurement()
        is_selected = state.comparison.data.compute_selection_flags(run) if run else None
        if run is None or is_selected is None or not is_selected.any():
            self.heading.clear()
            return
        selected_count = int(is_selected.sum())
        pane_number = state.comparison.panes.index(state.comparison.active_pane) + 1
        area = int(run.overlay.colour_sums[is_selected[run.result.partition.label_lookup], 3].sum())
        selection_text = (
            f"Region {is_selected.argmax()}" if selected_count == 1 else format_count(selected_count, "region")
        )
        self.heading.setText(f"{selection_text} in pane {pane_number}: {area:,} px")
