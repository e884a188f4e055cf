"""A plot of named curves over a shared x axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import Signal

from segstudio.core.arrays import Array
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import LegendEntry
from segstudio.gui.plots.marks import Colour, Curve, Mark
from segstudio.gui.widgets import theme


class Series(NamedTuple):
    """The (N,) y `values` of one curve."""

    name: str
    values: Array
    colour: Colour


class CurvePlot(Chart):
    """Curves with a legend, and an optional vertical line at `current_x`."""

    x_selected = Signal(float)
    """The x value at which the user clicked or dragged."""

    def __init__(self, name: str, help_text: str) -> None:
        super().__init__(name, help_text)
        self.xs: Array = np.empty(0)
        self.series: Sequence[Series] = []
        self.current_x: float | None = None
        for signal in (self.navigator.pressed, self.navigator.dragged):
            signal.connect(lambda position: self.x_selected.emit(self.map_to_values(position)[0]))

    def show_series(self, xs: Array, series: Sequence[Series], x_title: str, y_title: str) -> None:
        """Show each of `series` over the ascending (N,) `xs`. The zoom resets if the axes change."""
        axes = (
            Axis(x_title, float(xs[0]), float(xs[-1])),
            Axis.from_values(y_title, [curve.values for curve in series], includes_zero=True),
        )
        is_new_data = axes != (self.x_axis, self.y_axis)
        self.xs, self.series, (self.x_axis, self.y_axis) = xs, series, axes
        self.legend = tuple(LegendEntry(curve.name, curve.colour) for curve in series)
        self.schedule_redraw(is_new_data=is_new_data)

    def set_current_x(self, x: float | None) -> None:
        """Draw the vertical line at `x`, or none."""
        self.current_x = x
        self.schedule_overlay_redraw()

    def create_data_marks(self) -> list[Mark]:
        return [Curve(self.to_fractions(self.xs, curve.values), curve.colour, 2) for curve in self.series]

    def create_overlay_marks(self) -> list[Mark]:
        if self.current_x is None:
            return []
        return [Curve(self.to_fractions(self.current_x, [-np.inf, np.inf]), theme.colours.text, 1.2, is_dashed=True)]

    def get_data_rows(self) -> DataRows:
        columns = self.xs.tolist(), *(curve.values.tolist() for curve in self.series)
        return [(self.x_axis.title, *(curve.name for curve in self.series)), *zip(*columns, strict=True)]
