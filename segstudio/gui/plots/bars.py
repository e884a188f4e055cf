"""Vertical and horizontal bar charts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent

from segstudio.core.arrays import Array
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.marks import Bars, Curve, Label, Mark
from segstudio.gui.widgets import theme

_HALF_BAR_WIDTH = 0.37
_MIN_BAR_HEIGHT = 0.02
"""As an axis fraction, so that a bar of value zero stays visible."""
_SEGMENT_TEXT_COLOUR = "#10141a"


class BarChart(Chart):
    """Vertical bars. If `is_selectable`, a click or an arrow key selects one."""

    bar_selected = Signal(int)
    """The index of the bar that the user selected."""

    def __init__(self, name: str, help_text: str, is_selectable: bool = True) -> None:
        super().__init__(name, help_text, is_zoom_horizontal=True)
        self.values: Array = np.empty(0)
        self.current_index: int | None = None
        self._is_selectable = is_selectable
        if is_selectable:
            self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.navigator.pressed.connect(self._on_pressed)

    def show_values(self, values: Array, y_axis: Axis, x_title: str, names: Sequence[str] | None = None) -> None:
        """Show a bar for each of `values`, labelled with `names` or numbered from 1."""
        is_new_data = not np.array_equal(values, self.values)
        names = [str(index + 1) for index in range(len(values))] if names is None else names
        ticks = tuple((index + 0.5, name) for index, name in enumerate(names))
        self.values, self.y_axis = values, y_axis
        self.x_axis = Axis(x_title, 0, max(len(values), 1), category_ticks=ticks)
        self.schedule_redraw(is_new_data=is_new_data)

    def set_current_index(self, index: int | None) -> None:
        """Highlight the bar at `index`, or none."""
        self.current_index = index
        self.schedule_redraw()

    def create_data_marks(self) -> list[Mark]:
        colours = theme.colours
        indices = np.arange(len(self.values))
        starts = self.to_fractions(indices + 0.5 - _HALF_BAR_WIDTH, -np.inf)
        stops = np.fmax(self.to_fractions(indices + 0.5 + _HALF_BAR_WIDTH, self.values), (0, _MIN_BAR_HEIGHT))
        is_current = indices == self.current_index
        backdrop = Bars(
            starts[is_current], np.fmax(stops[is_current], (0, 1)), [colours.accent_soft] * is_current.sum()
        )
        fills = np.where(is_current | (not self._is_selectable), colours.accent, colours.disabled).tolist()
        return [backdrop, Bars(starts, stops, fills)]

    def get_data_rows(self) -> DataRows:
        names = [name for _, name in self.x_axis.category_ticks or ()]
        header = " ".join(self.x_axis.title.split()), self.y_axis.title or "value"
        return [header, *zip(names, self.values.tolist(), strict=False)]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            step = 1 if event.key() == Qt.Key.Key_Right else -1
            self._select_bar(0 if self.current_index is None else self.current_index + step)
        else:
            super().keyPressEvent(event)

    def _on_pressed(self, position: QPointF) -> None:
        self._select_bar(int(self.map_to_values(position)[0]))

    def _select_bar(self, index: int) -> None:
        if self._is_selectable and len(self.values):
            self.bar_selected.emit(min(max(index, 0), len(self.values) - 1))


class StackedBar(NamedTuple):
    """One stacked horizontal bar."""

    name: str
    segments: Sequence[tuple[float, str, str]]
    """The length, colour and text of each segment, stacked from 0."""


class StackedBarChart(Chart):
    """Stacked horizontal bars, and a vertical reference line."""

    def __init__(self, name: str, help_text: str) -> None:
        super().__init__(name, help_text, is_zoom_horizontal=True)
        self.rows: Sequence[StackedBar] = []
        self._reference_value = 0.0

    def show_rows(self, rows: Sequence[StackedBar], x_axis: Axis, reference_value: float = 0.0) -> None:
        """Show `rows` from top to bottom, with the line at `reference_value`."""
        is_new_data = rows != self.rows
        ticks = tuple((len(rows) - index - 0.5, row.name) for index, row in enumerate(rows))
        self.rows, self._reference_value = rows, reference_value
        self.x_axis, self.y_axis = x_axis, Axis("", 0, max(len(rows), 1), category_ticks=ticks)
        self.schedule_redraw(is_new_data=is_new_data)

    def create_data_marks(self) -> list[Mark]:
        segments = list(self._iterate_segments())
        corners = np.reshape([segment_corners for segment_corners, _, _ in segments], (-1, 2, 2))
        line = self.to_fractions(self._reference_value, [-np.inf, np.inf])
        return [
            Bars(corners[:, 0], corners[:, 1], [colour for _, colour, _ in segments]),
            Curve(line, theme.colours.text, 1.2, is_dashed=bool(self._reference_value)),
        ]

    def create_overlay_marks(self) -> list[Mark]:
        """Return a label for each segment whose visible part is wide enough for its text."""
        labels: list[Mark] = []
        visible = self.visible_rect
        for corners, _, text in self._iterate_segments():
            left, right = np.sort(corners[:, 0]).clip(visible.left(), visible.right())
            width = (right - left) / visible.width() * self.plot_rect.width()
            if text and self.fontMetrics().horizontalAdvance(text) + 6 < width:
                labels.append(Label(np.array([left, corners[:, 1].mean()]), text, _SEGMENT_TEXT_COLOUR, (-0.03, 0.5)))
        return labels

    def get_data_rows(self) -> DataRows:
        segments = [(row.name, text, float(length)) for row in self.rows for length, _, text in row.segments]
        return [("bar", "segment", " ".join(self.x_axis.title.split())), *segments]

    def _iterate_segments(self) -> Iterator[tuple[Array, str, str]]:
        """Yield each segment's (2, 2) opposite corners as axis fractions, its colour and its text."""
        for index, row in enumerate(self.rows):
            y, start = len(self.rows) - index - 0.5, 0.0
            for length, colour, text in row.segments:
                yield (
                    self.to_fractions([start, start + length], [y - _HALF_BAR_WIDTH, y + _HALF_BAR_WIDTH]),
                    colour,
                    text,
                )
                start += length
