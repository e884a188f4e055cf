"""The table of pairwise agreement between the panes' runs."""

from functools import partial

import numpy as np
from PySide6.QtGui import QColor, QFontMetrics, QHideEvent, QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QComboBox, QVBoxLayout, QWidget

from segstudio.core.arrays import Doubles
from segstudio.engine.metrics.scores import METRICS
from segstudio.gui.results.rotating_header import RotatingHeader
from segstudio.gui.results.run_names import format_short_names
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.gui.widgets.tables import KeyedTable
from segstudio.services.compare.agreement import AGREEMENT_METRICS, compute_agreement_tables
from segstudio.services.runs.run import Run

_MAX_PANES_AT_FULL_FONT_SIZE = 7


class AgreementPanel(QWidget):
    """Shows the selected agreement metric for each pair of panes, computing it only while visible."""

    def __init__(self, comparison: ComparisonState, jobs: JobRunner, notifier: Notifier) -> None:
        super().__init__()
        self._comparison, self._jobs, self._notifier = comparison, jobs, notifier
        self._runs: dict[int, Run] = {}
        self._tables: dict[str, Doubles] = {}
        self.metric_box = set_help_text(QComboBox(), "Measure", "How agreement is measured.")
        for name in AGREEMENT_METRICS:
            self.metric_box.addItem(METRICS[name].title, name)
        self.description_label = create_label(role="muted", wrap=True)
        self.table = KeyedTable("Agreement", "Double-click a cell to wipe between its two panes.", False, decimals=2)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.table.verticalHeader().show()
        self.table.setHorizontalHeader(RotatingHeader(self.table))
        layout, header_layout = QVBoxLayout(self), QVBoxLayout()
        layout.setContentsMargins(0, 0, 4, 0)
        header_layout.setContentsMargins(12, 10, 8, 0)
        header_layout.addWidget(self.metric_box)
        header_layout.addWidget(self.description_label)
        layout.addLayout(header_layout)
        layout.addWidget(self.table, 1)
        self.metric_box.activated.connect(self._populate_table)
        self.table.activated.connect(lambda cell: self._show_wipe_view(cell.row(), cell.column()))

    def showEvent(self, event: QShowEvent) -> None:
        self.update_tables()

    def hideEvent(self, event: QHideEvent) -> None:
        self._jobs.cancel_job(self)
        self._runs = {}

    def update_tables(self) -> None:
        """Recompute the table if it is visible and the panes' runs have changed."""
        runs = {
            pane_number: pane.run
            for pane_number, pane in enumerate(self._comparison.panes, 1)
            if pane.run and pane.run.result.count
        }
        if self.isVisible() and runs != self._runs:
            self._runs = runs
            self._set_tables({})
            self._jobs.submit_job(
                self,
                "",
                partial(compute_agreement_tables, list(runs.values())),
                self._set_tables,
                self._notifier.show_error,
            )

    def _set_tables(self, tables: dict[str, Doubles]) -> None:
        self._tables = tables
        self._populate_table()

    def _populate_table(self) -> None:
        """Fill the table with the selected metric, shading each cell by similarity."""
        name = self.metric_box.currentData()
        values = self._tables.get(name, np.empty((0, 0)))
        metric = METRICS[name]
        reference_note = " The column's pane is the reference." if name == "covering" else ""
        self.description_label.setText(
            metric.description + reference_note if len(self._runs) > 1 else "Add a pane to compare runs."
        )
        pane_numbers = [str(pane_number) for pane_number in self._runs][: len(values)]
        runs = list(self._runs.values())
        names = format_short_names([run.recipe for run in runs], runs)
        headings = [
            f"{number} {title}\n{detail}".rstrip() for number, (title, detail) in zip(pane_numbers, names, strict=False)
        ]
        self.table.set_rows(headings, dict(enumerate(values.tolist())), [run.title for run in runs])
        self.table.item_model.setVerticalHeaderLabels(pane_numbers)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * (0.8 if len(pane_numbers) > _MAX_PANES_AT_FULL_FONT_SIZE else 1))
        self.table.horizontalHeader().setMinimumSectionSize(QFontMetrics(font).horizontalAdvance("0.00") + 10)
        similarities = values.clip(0, 1) if metric.higher_is_better else 1 - values / (values.max(initial=0) or 1)
        for (row, column), similarity in np.ndenumerate(similarities):
            background = QColor(theme.colours.accent)
            background.setAlphaF(0.55 * similarity)
            self.table.item_model.item(row, column).setBackground(background)
            self.table.item_model.item(row, column).setFont(font)
        self.table.updateGeometries()

    def _show_wipe_view(self, row: int, column: int) -> None:
        """Open the wipe view between the panes of `row` and `column`."""
        panes = self._comparison.panes
        pane_numbers = list(self._runs)
        if row != column and max(pane_numbers) <= len(panes):
            self._comparison.activate_pane(panes[pane_numbers[row] - 1])
            self._comparison.set_wipe_pane(panes[pane_numbers[column] - 1])
