"""The list of runs on the open image."""

from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QMenu, QVBoxLayout, QWidget

from segstudio.core.text_format import format_duration
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import format_tooltip
from segstudio.gui.widgets.tables import PlainTable
from segstudio.gui.widgets.theme import create_icon
from segstudio.services.runs.presets import MAX_PANES
from segstudio.services.runs.run import Run

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole

_HEADINGS = ("Pane", "Run", "Regions", "Time")
_PANE_COLUMN, _NAME_COLUMN, _COUNT_COLUMN, _TIME_COLUMN = range(4)
_ALIGNMENTS = (Qt.AlignmentFlag.AlignHCenter, Qt.AlignmentFlag.AlignLeft, *[Qt.AlignmentFlag.AlignRight] * 2)


class _RunModel(QAbstractTableModel):
    """A row for each run, with an editable name."""

    def __init__(self, comparison: ComparisonState, parent: QWidget) -> None:
        super().__init__(parent)
        self._comparison = comparison
        self._pin_icon = create_icon("pin")
        self.runs: list[Run] = []
        self._rows: list[tuple[tuple[str, ...], bool]] = []
        """The cell texts of each of `runs`, and whether it is pinned."""

    def update_cells(self) -> None:
        """Reset the model if the number of runs changed, and otherwise signal the rows that changed."""
        runs, previous_rows = list(self._comparison.data.runs), self._rows
        rows = [(self._format_texts(run), run.is_pinned) for run in runs]
        if len(runs) != len(self.runs):
            self.beginResetModel()
            self.runs, self._rows = runs, rows
            self.endResetModel()
            return
        self.runs, self._rows = runs, rows
        for row in (row for row in range(len(rows)) if rows[row] != previous_rows[row]):
            self.dataChanged.emit(self.index(row, 0), self.index(row, _TIME_COLUMN))

    def _format_texts(self, run: Run) -> tuple[str, ...]:
        name = "\n".join(filter(None, [run.name or run.recipe.preset_title, run.recipe.summary]))
        pane_numbers = self._comparison.data.format_pane_numbers(run)
        return pane_numbers, name, f"{run.result.count:,}", format_duration(run.result.seconds)

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.runs)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Horizontal and role == Role.TextAlignmentRole:
            return _ALIGNMENTS[section] | Qt.AlignmentFlag.AlignVCenter
        return _HEADINGS[section] if orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if index.column() == _NAME_COLUMN else flags

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        run = self.runs[index.row()]
        column = index.column()
        if role == Role.DisplayRole:
            return self._rows[index.row()][0][column]
        if role == Role.EditRole:
            return run.title
        if role == Role.TextAlignmentRole:
            return _ALIGNMENTS[column] | Qt.AlignmentFlag.AlignVCenter
        if role == Role.DecorationRole and column == _NAME_COLUMN and run.is_pinned:
            return self._pin_icon
        if role == Role.ToolTipRole:
            height, width = run.result.working_shape
            parameter_lines = [f"{name}: {value}" for name, value in run.result.parameters.items()]
            return format_tooltip("\n".join([run.title, *parameter_lines, f"worked at {width} × {height}"]))
        return None

    def setData(self, index: Index, value: Any, role: int = Role.EditRole) -> bool:
        self._comparison.rename_run(self.runs[index.row()], value)
        return True


class RunList(QWidget):
    """Lists the runs on the open image, with a context menu to show, pin, rename and export each."""

    export_requested = Signal(object)
    """Carries the Run to export."""
    save_recipe_requested = Signal(object)
    """Carries the Recipe to save."""

    def __init__(self, comparison: ComparisonState, notifier: Notifier) -> None:
        super().__init__()
        self._comparison, self._notifier = comparison, notifier
        self.model = _RunModel(comparison, self)
        self.table = PlainTable(
            "Runs", "Every run on this image. Double-click one to show it in the active pane; right-click for more."
        )
        self.table.setModel(self.model)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.EditKeyPressed)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(_NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        for column, widest_text in ((_PANE_COLUMN, "Pane"), (_COUNT_COLUMN, "Regions"), (_TIME_COLUMN, "000 ms")):
            header.resizeSection(column, self.fontMetrics().horizontalAdvance(widest_text) + 14)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.table)
        self.table.activated.connect(lambda index: comparison.set_recipe(self.model.runs[index.row()].recipe))
        self.table.clicked.connect(self._activate_pane)
        self.table.customContextMenuRequested.connect(self._show_context_menu)
        comparison.changed.connect(self._update_rows)

    def create_context_menu(self, run: Run) -> QMenu:
        """Return the context menu of `run`, which deletes itself when closed."""
        image = run.result.image
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        pane_menu = menu.addMenu("&Show in")
        for pane_number, pane in enumerate(self._comparison.panes, 1):
            pane_menu.addAction(f"Pane &{pane_number}", partial(self._comparison.set_recipe, run.recipe, pane))
        pane_menu.addAction("A &new pane", partial(self._show_in_new_pane, run)).setEnabled(
            len(self._comparison.panes) < MAX_PANES
        )
        menu.addAction("Un&pin" if run.is_pinned else "&Pin", partial(self._toggle_pin, run))
        menu.addAction("Re&name\tF2", partial(self._start_rename, run))
        menu.addSeparator()
        menu.addAction("&Export…", partial(self.export_requested.emit, run))
        menu.addAction("Save &recipe…", partial(self.save_recipe_requested.emit, run.recipe))
        menu.addAction("Copy as P&ython", partial(self._copy_to_clipboard, run.recipe.to_python_call(image)))
        menu.addAction("Copy as &command", partial(self._copy_to_clipboard, run.recipe.to_shell_command(image)))
        return menu

    def _update_rows(self) -> None:
        self.model.update_cells()
        line_height = self.fontMetrics().height()
        row_height = self.table.verticalHeader().defaultSectionSize()
        for row, run in enumerate(self.model.runs):
            self.table.setRowHeight(row, row_height + line_height * bool(run.recipe.summary))
        active_run = self._comparison.active_pane.run
        if active_run in self.model.runs and self.table.state() != QAbstractItemView.State.EditingState:
            self.table.setCurrentIndex(self.model.index(self.model.runs.index(active_run), _NAME_COLUMN))
            self.table.scrollTo(self.table.currentIndex())

    def _activate_pane(self, index: QModelIndex) -> None:
        self.table.setCurrentIndex(index.siblingAtColumn(_NAME_COLUMN))
        self._comparison.activate_pane_showing(self.model.runs[index.row()])

    def _show_context_menu(self, position: QPoint) -> None:
        index = self.table.currentIndex()
        if index.isValid():
            self.create_context_menu(self.model.runs[index.row()]).popup(self.table.viewport().mapToGlobal(position))

    def _show_in_new_pane(self, run: Run) -> None:
        self._comparison.add_pane()
        self._comparison.set_recipe(run.recipe)

    def _toggle_pin(self, run: Run) -> None:
        self._comparison.toggle_pin(run)
        self.model.update_cells()

    def _start_rename(self, run: Run) -> None:
        if run in self.model.runs:
            self.table.edit(self.model.index(self.model.runs.index(run), _NAME_COLUMN))

    def _copy_to_clipboard(self, text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        self._notifier.show_status("Copied to the clipboard.")
