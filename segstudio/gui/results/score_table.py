"""The table of scores, which shows only whole columns and whole run names."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QHeaderView, QScrollBar

from segstudio.engine.metrics.scores import METRICS
from segstudio.gui.plots.tradeoff import TradeoffPoint
from segstudio.gui.results.run_names import format_short_names
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import format_tooltip, set_help_text
from segstudio.gui.widgets.tables import KeyedTable

_HEADINGS = ("Pane", "Run", *(metric.title for metric in METRICS.values()))
_TOOLTIPS = ("", "", *(metric.description for metric in METRICS.values()))
_NAME_COLUMN, _FIRST_SCORE_COLUMN = 1, 2
_NAME_MARGIN_X, _NAME_MARGIN_Y = 8, 3
_TITLE_FLAGS = Qt.TextFlag.TextWordWrap


class ScoreTable(KeyedTable):
    """A row for each run, with its name above its scores. `column_scroll_bar` scrolls through the scores."""

    def __init__(self) -> None:
        super().__init__("Scores", "Click a heading to sort. Double-click a run to show it in the active pane.")
        self.column_scroll_bar = set_help_text(
            QScrollBar(Qt.Orientation.Horizontal), "Score columns", "Scroll to the other scores."
        )
        self.column_scroll_bar.setPageStep(2)
        self._column_widths: list[int] = []
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.show_points([])
        self.sortByColumn(_HEADINGS.index("Covering"), Qt.SortOrder.DescendingOrder)
        self.column_scroll_bar.valueChanged.connect(self._fit_columns)
        self.item_model.layoutChanged.connect(self._fit_columns)

    def show_points(self, points: Sequence[TradeoffPoint]) -> None:
        """Show a row for each of `points`."""
        runs = [point.run for point in points]
        names = format_short_names([run.recipe for run in runs], runs)
        rows = {
            point.run: (point.pane_numbers, ", ".join(filter(None, name)), *point.scores.values.values())
            for point, name in zip(points, names, strict=True)
        }
        self._column_widths = []  # `_fit_columns` must not overwrite the widths that `set_rows` measures.
        for column in range(self.item_model.columnCount()):
            self.showColumn(column)  # A hidden column reports a width of 0.
        self.set_rows(_HEADINGS, rows, _TOOLTIPS)
        for row, run in enumerate(self.row_keys):
            for column in range(_NAME_COLUMN, len(_HEADINGS)):
                item = self.item_model.item(row, column)
                item.setToolTip(format_tooltip(run.title))
                item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom)
        self._column_widths = [self.columnWidth(column) for column in range(_FIRST_SCORE_COLUMN, len(_HEADINGS))]
        for column in range(_FIRST_SCORE_COLUMN):
            self.hideColumn(column)  # `paintEvent` draws their text across the row.
        self._fit_columns()

    def get_row_title(self, row: int) -> str:
        """Return the run's name in `row`, after the numbers of the panes that show it."""
        pane_numbers, name = (self.item_model.item(row, column).text() for column in range(_FIRST_SCORE_COLUMN))
        return f"{pane_numbers} · {name}" if pane_numbers else name

    def compute_title_rect(self, row: int) -> QRect:
        """Return the viewport rectangle of the wrapped title of `row`."""
        top, width = self.rowViewportPosition(row) + _NAME_MARGIN_Y, self.viewport().width() - 2 * _NAME_MARGIN_X
        return self.fontMetrics().boundingRect(_NAME_MARGIN_X, top, width, 0, _TITLE_FLAGS, self.get_row_title(row))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            painter.setPen(QColor(theme.colours.text))
            for row in range(self.item_model.rowCount()):
                painter.drawText(self.compute_title_rect(row), _TITLE_FLAGS, self.get_row_title(row))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if abs(event.angleDelta().x()) > abs(event.angleDelta().y()):
            self.column_scroll_bar.event(event)
        else:
            super().wheelEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            step = 1 if event.key() == Qt.Key.Key_Right else -1
            self.column_scroll_bar.setValue(self.column_scroll_bar.value() + step)
        else:
            super().keyPressEvent(event)

    def _fit_columns(self) -> None:
        """Show the scores that fit from the scroll position on, and fit each row's height to its title."""
        widths, available_width = self._column_widths, self.viewport().width()
        if not widths:
            return
        indices = range(len(widths))
        max_start = next((start for start in indices if sum(widths[start:]) <= available_width), indices[-1])
        self.column_scroll_bar.setMaximum(max_start)
        start = self.column_scroll_bar.value()
        stop = 1 + max(
            (last for last in indices[start:] if sum(widths[start : last + 1]) <= available_width), default=start
        )
        padding = (available_width - sum(widths[start:stop])) // (stop - start)
        for index in indices:
            self.setColumnHidden(_FIRST_SCORE_COLUMN + index, not start <= index < stop)
            self.setColumnWidth(_FIRST_SCORE_COLUMN + index, widths[index] + padding)
        score_height = self.fontMetrics().height() + 2 * _NAME_MARGIN_Y
        for row in range(self.item_model.rowCount()):
            self.setRowHeight(row, self.compute_title_rect(row).height() + score_height)
