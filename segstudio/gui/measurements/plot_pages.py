"""The Histogram and Scatter pages of the Measurements panel."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QSizePolicy, QVBoxLayout, QWidget

from segstudio.core.arrays import Bools
from segstudio.gui.measurements.plots import ObjectHistogram, ObjectScatterPlot, ValueRange
from segstudio.gui.measurements.range_editor import RangeEditor
from segstudio.gui.measurements.rows import NO_ROWS, ObjectRows
from segstudio.gui.widgets.basic import create_label, create_row, set_help_text
from segstudio.services.runs.steps import RangeClassifier, RangeFilter

_MAX_VISIBLE_COLUMNS = 20


class ColumnBox(QComboBox):
    """A choice among the measurement columns, which is retained while the rows lack the chosen one."""

    def __init__(self, name: str, default_prefix: str) -> None:
        """Until the user chooses, show the first column whose name starts with `default_prefix`."""
        super().__init__(maxVisibleItems=_MAX_VISIBLE_COLUMNS)
        set_help_text(self, name, f"The measurement on the {name.lower()}.")
        self.setProperty("role", "small")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._columns: list[str] = []
        self._default_prefix, self._selected_column = default_prefix, ""
        self.activated.connect(lambda: self.select_column(self.column))

    @property
    def column(self) -> str:
        return self.currentData() or ""

    def select_column(self, column: str) -> None:
        self._selected_column = column
        default_index = next(
            (index for index, name in enumerate(self._columns) if name.startswith(self._default_prefix)), 0
        )
        self.setCurrentIndex(self._columns.index(column) if column in self._columns else default_index)

    def show_columns(self, rows: ObjectRows) -> None:
        if rows.table and (columns := rows.plotted_columns) != self._columns:
            self._columns = columns
            self.clear()
            for name in columns:
                self.addItem(rows.titles[name], name)
            self.select_column(self._selected_column)


class HistogramPage(QWidget):
    """A histogram of a chosen column, with a range that selects rows and can become a step."""

    rows_picked = Signal(object)
    """Carries a boolean array of the rows in the range."""
    picking_finished = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.column_box = ColumnBox("Horizontal axis", "area")
        self.plot = ObjectHistogram()
        self.range_editor = RangeEditor()
        self._rows = NO_ROWS
        self._range: ValueRange | None = None
        self._range_column = ""
        _lay_out_page(self, self.column_box, self.plot, self.range_editor)
        self.column_box.activated.connect(self._on_column_selected)
        self.plot.range_dragged.connect(self.range_editor.show_range)
        self.plot.range_dragged.connect(self._set_range)
        self.range_editor.range_typed.connect(self._set_range)
        self.plot.navigator.released.connect(self._finish_picking)
        for field in self.range_editor.limit_fields:
            field.returnPressed.connect(self._finish_picking)

    def show_rows(self, rows: ObjectRows) -> None:
        self._rows = rows
        self.column_box.show_columns(rows)
        self.plot.show_column(rows, self.column_box.column)
        if self.column_box.column != self._range_column:
            self.clear_range()
        self._update_range()

    def show_selection(self, is_selected: Bools) -> None:
        """Highlight the selected rows, unless they are those of the range, whose class colours would be hidden."""
        is_range = self._range is not None and np.array_equal(is_selected, self._match_rows())
        self.plot.show_selection(is_selected & (not is_range))

    def show_step(self, step: RangeFilter | RangeClassifier) -> None:
        """Show the column, the range and the classes of `step`."""
        self.column_box.select_column(step.column)
        self._range, self._range_column = (step.minimum, step.maximum), step.column
        self.range_editor.show_range(self._range)
        if isinstance(step, RangeClassifier):
            self.range_editor.class_field.setText(step.class_name)
            self.range_editor.other_class_field.setText(step.other_class_name)
        self.show_rows(self._rows)

    def clear_range(self) -> None:
        self._range = None
        self.range_editor.show_range(None)
        self._update_range()

    def create_step(self, is_classifier: bool) -> RangeFilter | RangeClassifier:
        """Return the step for the current range. Raise ParameterError if a class name is invalid."""
        column, editor = self.column_box.column, self.range_editor
        minimum, maximum = self._range or (None, None)
        if is_classifier:
            return RangeClassifier(
                column, minimum, maximum, editor.class_field.text(), editor.other_class_field.text().strip()
            )
        return RangeFilter(column, minimum, maximum)

    def _match_rows(self) -> Bools:
        if self._range is None:
            return np.zeros(self._rows.count, bool)
        return self._rows.match_range(self.column_box.column, *self._range)

    def _set_range(self, value_range: ValueRange | None) -> None:
        self._range, self._range_column = value_range, self.column_box.column
        self._update_range()
        self.rows_picked.emit(self._match_rows())

    def _update_range(self) -> None:
        self.plot.show_range(self._range)
        is_counted = self._rows.select_counted_rows(self.column_box.column)
        match_count = int((self._match_rows() & is_counted).sum()) if self._range else None
        missing_count = int((is_counted & ~self._rows.match_range(self.column_box.column, -np.inf, np.inf)).sum())
        self.range_editor.show_count(match_count, int(is_counted.sum()), missing_count)

    def _finish_picking(self) -> None:
        if self._range:
            self.picking_finished.emit()

    def _on_column_selected(self) -> None:
        had_range = self._range is not None
        self.show_rows(self._rows)
        if had_range:
            self.rows_picked.emit(self._match_rows())


class ScatterPage(QWidget):
    """A scatter plot of two chosen columns."""

    def __init__(self) -> None:
        super().__init__()
        self.x_box, self.y_box = ColumnBox("Horizontal axis", "area"), ColumnBox("Vertical axis", "mean_")
        self.plot = ObjectScatterPlot()
        box_row = create_row(create_label("x", "muted"), self.x_box, create_label("y", "muted"), self.y_box)
        _lay_out_page(self, box_row, self.plot)
        for box in (self.x_box, self.y_box):
            box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.activated.connect(lambda: self.show_rows(self.plot.rows))

    def show_rows(self, rows: ObjectRows) -> None:
        for box in (self.x_box, self.y_box):
            box.show_columns(rows)
        self.plot.show_columns(rows, self.x_box.column, self.y_box.column)

    def show_selection(self, is_selected: Bools) -> None:
        self.plot.show_selection(is_selected)


def _lay_out_page(page: QWidget, *widgets: QWidget) -> None:
    layout = QVBoxLayout(page)
    layout.setContentsMargins(0, 6, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
