"""Overlaid histograms of an image's channels."""

import numpy as np
from PySide6.QtGui import QColor

from segstudio.core.channel_colours import choose_channel_colours
from segstudio.engine.measure.histograms import ChannelHistograms
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import LegendEntry
from segstudio.gui.plots.marks import Curve, Mark

_CHANNEL_COLOURS = {"red": "#e5484d", "green": "#30a46c", "blue": "#3e8ef7", "grey": "#8b93a0"}
_FILL_ALPHA = 55
_PEAK_HEIGHT = 0.95


class HistogramPlot(Chart):
    """A filled curve of pixel counts for each channel."""

    def __init__(self) -> None:
        help_text = "How many of the selected pixels have each stored value, channel by channel."
        super().__init__("Histograms", help_text, is_zoom_horizontal=True)
        self.histograms: ChannelHistograms | None = None
        self.y_axis = Axis(category_ticks=())

    def show_histograms(self, histograms: ChannelHistograms | None) -> None:
        """Show `histograms`, or an empty plot for None."""
        is_new_data = histograms is not self.histograms
        self.histograms = histograms
        self.x_axis = self.y_axis = Axis(category_ticks=())
        self.legend = []
        if histograms:
            names, counts = histograms.channel_names, histograms.counts
            # Clipped values accumulate in an end bin, which would flatten the others if it set the scale.
            max_count = max(min(counts.max(), 1.5 * counts[:, 1:-1].max(initial=0)), counts.max() / 20, 2)
            self.x_axis = Axis("pixel value", histograms.low, histograms.high)
            self.y_axis = Axis("pixels", 0, max_count / _PEAK_HEIGHT)
            self.legend = [
                LegendEntry(name, _CHANNEL_COLOURS.get(name) or QColor(colour).darker(125))
                for name, colour in zip(names, choose_channel_colours(names), strict=True)
            ]
        self.schedule_redraw(is_new_data=is_new_data)

    def create_data_marks(self) -> list[Mark]:
        if self.histograms is None:
            return []
        xs = np.linspace(0, 1, self.histograms.counts.shape[1])
        curves: list[Mark] = []
        for entry, ys in zip(self.legend, self.y_axis.to_fractions(self.histograms.counts), strict=True):
            fill = QColor(entry.colour)
            fill.setAlpha(_FILL_ALPHA)
            curves.append(Curve(np.column_stack([xs, ys]), entry.colour, 1.4, fill=fill))
        return curves

    def get_data_rows(self) -> DataRows:
        if self.histograms is None:
            return []
        names, counts, low, _, bin_width = self.histograms
        # Two half steps, because a whole one can overflow float64 before `low` is added.
        half_offsets = [index * (bin_width / 2) for index in range(counts.shape[1])]
        rows = zip(half_offsets, counts.T.tolist(), strict=True)
        return [("bin start", *names), *((low + offset + offset, *bin_counts) for offset, bin_counts in rows)]
