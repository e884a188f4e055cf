"""A histogram with two handles, for the values that are displayed as black and as white."""

from fractions import Fraction

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal

from segstudio.core.arrays import Array
from segstudio.engine.measure.histograms import IntensityHistogram
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import HANDLE_DISTANCE, Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.marks import Bars, Curve, Mark, Marker, Markers
from segstudio.gui.widgets import theme

_HEIGHT = 120
_HANDLE_DIAMETER = 10


class LevelsPlot(Chart):
    """The editor of the display range. A press or a drag moves the nearer handle."""

    range_dragged = Signal(float, float)
    """The requested black and white values."""

    def __init__(self) -> None:
        help_text = "Drag the handles to the values that should show as black and as white."
        super().__init__("Display range", help_text, is_zoom_horizontal=True)
        self.levels: IntensityHistogram | None = None
        self._display_range = [0.0, 1.0]
        self._handle_index = 0
        self.y_axis = Axis(category_ticks=())
        self.setFixedHeight(_HEIGHT)
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.navigator.pressed.connect(self._on_pressed)
        self.navigator.dragged.connect(self._move_handle)

    def show_levels(self, levels: IntensityHistogram | None, black: float, white: float) -> None:
        """Show the histogram `levels`, or an empty plot for None, with the handles at `black` and `white`."""
        self._display_range = [black, white]
        if levels is self.levels:
            self.schedule_overlay_redraw()
        else:
            self.levels = levels
            self.x_axis = Axis("pixel value", levels.low, levels.high) if levels else Axis(category_ticks=())
            # On a linear scale, a micrograph's background would flatten every other bin.
            max_count = max(int(levels.counts.max()), 10) if levels else 0
            self.y_axis = (
                Axis("pixels", 0.2, 1.5 * max_count, is_logarithmic=True) if levels else Axis(category_ticks=())
            )
            self.schedule_redraw(is_new_data=True)

    def map_to_x(self, value: float) -> float:
        """Return the x position in the widget of the pixel value `value`."""
        return float(self.to_positions(self._to_handle_point(value))[0])

    def is_on_handle(self, position: QPointF) -> bool:
        return any(abs(self.map_to_x(value) - position.x()) <= HANDLE_DISTANCE for value in self._display_range)

    def create_data_marks(self) -> list[Mark]:
        if self.levels is None:
            return []
        heights = self.y_axis.to_fractions(self.levels.counts)
        edges = np.linspace(0, 1, len(heights) + 1)
        starts, stops = np.column_stack([edges[:-1], np.zeros_like(heights)]), np.column_stack([edges[1:], heights])
        return [Bars(starts, stops, [theme.colours.disabled] * len(heights))]

    def create_overlay_marks(self) -> list[Mark]:
        if self.levels is None:
            return []
        accent = theme.colours.accent
        (black, white) = map(self._to_handle_point, self._display_range)
        ramp = np.array([(black[0], 1), black, (white[0], 1), white])
        handles = [
            Marker(point, _HANDLE_DIAMETER, fill, accent) for point, fill in ((black, "black"), (white, "white"))
        ]
        return [Curve(ramp, accent, 1.5), Markers(handles)]

    def get_data_rows(self) -> DataRows:
        if self.levels is None:
            return []
        counts = self.levels.counts.tolist()
        if isinstance(self.levels.low, int):  # Then `high` is the last integer in the last bin.
            bin_width = (self.levels.high - self.levels.low + 1) // len(counts)
            starts = [self.levels.low + index * bin_width for index in range(len(counts))]
        else:
            starts = [self.x_axis.to_value(index / len(counts)) for index in range(len(counts))]
        return [("bin start", "count"), *zip(starts, counts, strict=True)]

    def _to_handle_point(self, value: float) -> Array:
        """Return the axis fractions of a handle at `value`. Rationals keep 64-bit integers exact."""
        low, high = Fraction(self.x_axis.low), Fraction(self.x_axis.high)
        return np.array([float((min(max(Fraction(value), low), high) - low) / (high - low or 1)), 0])

    def _on_pressed(self, position: QPointF) -> None:
        self._handle_index = int(position.x() > sum(map(self.map_to_x, self._display_range)) / 2)
        self._move_handle(position)

    def _move_handle(self, position: QPointF) -> None:
        if self.levels:
            display_range = list(map(float, self._display_range))
            display_range[self._handle_index] = self.map_to_values(position)[0]
            self.range_dragged.emit(*display_range)
