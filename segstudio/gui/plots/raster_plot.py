"""A plot of line segments and discs over a raster image: a matrix, a density or a photograph."""

from collections.abc import Callable, Sequence

from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.marks import Mark

_TICK_COUNT = 4


def create_descending_axis(title: str, low: float, high: float) -> Axis:
    """Return a y axis whose labels increase downwards, as image rows do. Plot a value `y` on it as `-y`."""
    axis = Axis(title, low, high)
    ticks = tuple((-axis.to_value(fraction), text) for fraction, text in axis.compute_ticks(0, 1, _TICK_COUNT))
    return Axis(title, -high, -low, category_ticks=ticks)


class RasterPlot(Chart):
    """A chart whose owner calls `set_axes`, creates marks with `to_fractions`, and passes them to `show_marks`."""

    def __init__(self, name: str, help_text: str) -> None:
        super().__init__(name, help_text)
        self.marks: Sequence[Mark] = []
        self._create_data_rows: Callable[[], DataRows] = list

    def set_axes(self, x_axis: Axis, y_axis: Axis) -> None:
        """Replace the axes, and reset the zoom if they differ."""
        is_new_data = (x_axis, y_axis) != (self.x_axis, self.y_axis)
        self.x_axis, self.y_axis = x_axis, y_axis
        self.schedule_redraw(is_new_data=is_new_data)

    def show_marks(self, marks: Sequence[Mark], create_data_rows: Callable[[], DataRows]) -> None:
        """Show `marks`. `create_data_rows` returns their values for a CSV export."""
        self.marks, self._create_data_rows = marks, create_data_rows
        self.schedule_redraw()

    def create_data_marks(self) -> list[Mark]:
        return list(self.marks)

    def get_data_rows(self) -> DataRows:
        return self._create_data_rows()
