"""The on-demand measurements of the selection: histograms, texture and neighbours."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QVBoxLayout, QWidget

from segstudio.core.arrays import Table
from segstudio.engine.measure.histograms import compute_channel_histograms
from segstudio.engine.measure.neighbours import compute_neighbour_table
from segstudio.engine.measure.texture import DIRECTION_BIN_COUNT, Texture, compute_region_texture
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.bars import BarChart
from segstudio.gui.plots.histogram import HistogramPlot
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.basic import SegmentedControl
from segstudio.gui.widgets.tables import KeyedTable

_MEASUREMENT_DESCRIPTIONS = {
    "values": "How many of the selected pixels have each stored value.",
    "texture": "The strength of edges in four directions and of spots, at a fine and a coarse scale.",
    "HOG": "The histogram of oriented gradients: which way the brightness changes.",
    "neighbours": "The regions that touch the one at the last click, the most similar first.",
}
# The edge orientation that each texture filter responds to, or "o" for the spot filter, at two scales.
_TEXTURE_SYMBOLS = ("|", "/", "–", "\\", "o") * 2
_MAX_NEIGHBOURS = 200


class RegionDetailBox(QWidget):
    """Shows one measurement of the selection at a time, and computes only the visible one."""

    def __init__(self, comparison: ComparisonState, view_state: ViewState, jobs: JobRunner, notifier: Notifier) -> None:
        super().__init__()
        self._comparison, self._jobs, self._notifier = comparison, jobs, notifier
        self._measurement = "values"
        self._content_key: Hashable = None
        self.measurement_selector = SegmentedControl(_MEASUREMENT_DESCRIPTIONS)
        self.histogram_plot = HistogramPlot()
        self.texture_chart, self.direction_chart = (
            BarChart(measurement.capitalize(), _MEASUREMENT_DESCRIPTIONS[measurement], False)
            for measurement in ("texture", "HOG")
        )
        self.neighbour_table = KeyedTable(
            "Neighbours", "Move to one to outline it, and double-click to select it.", decimals=1
        )
        self._stack = QStackedWidget()
        for widget in (self.histogram_plot, self.texture_chart, self.direction_chart, self.neighbour_table):
            self._stack.addWidget(widget)
        self._stack.setFixedHeight(8 * self.fontMetrics().height() + 6)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.measurement_selector)
        layout.addWidget(self._stack)
        self.measurement_selector.set_current_option(self._measurement)
        self.measurement_selector.option_selected.connect(self._set_measurement)
        self.neighbour_table.row_selected.connect(view_state.set_hover_point)
        self.neighbour_table.activated.connect(
            lambda: comparison.set_selection(
                comparison.convert_points_to_image(np.array([self.neighbour_table.current_key]))
            )
        )

    def showEvent(self, event: QShowEvent) -> None:
        self.update_measurement()

    def update_measurement(self) -> None:
        """Start a job for the visible measurement if the run or the selection changed, or clear the plots."""
        run = self._comparison.active_pane.run
        labels = self._comparison.data.get_selected_labels(run) if run and self.isVisible() else np.empty(0)
        if run is None or not labels.any() or (self._measurement == "neighbours" and not (run.stats and labels[-1])):
            self._clear_plots()
        elif (content_key := (run, self._measurement, labels.tobytes())) != self._content_key:
            self._content_key, image_and_partition, is_selected = (
                content_key,
                (run.result.image, run.result.partition),
                self._comparison.data.compute_selection_flags(run),
            )
            job_function: Callable[..., Any] = partial(compute_region_texture, *image_and_partition, is_selected)
            show_result: Callable[[Any], None] = self._show_texture
            if self._measurement == "values":
                job_function, show_result = (
                    partial(compute_channel_histograms, *image_and_partition, is_selected),
                    self.histogram_plot.show_histograms,
                )
            elif self._measurement == "neighbours" and (stats := run.stats):
                job_function, show_result = (
                    lambda _: compute_neighbour_table(*image_and_partition, stats, int(labels[-1])),
                    partial(self._show_neighbours, stats),
                )
            self._jobs.submit_job(self, "", job_function, show_result, self._notifier.show_error)

    def _set_measurement(self, measurement: str) -> None:
        self._measurement = measurement
        self._clear_plots()
        self._stack.setCurrentIndex(list(_MEASUREMENT_DESCRIPTIONS).index(measurement))
        self.update_measurement()

    def _clear_plots(self) -> None:
        if self._content_key is None:
            return
        self._jobs.cancel_job(self)
        self._content_key = None
        self.histogram_plot.show_histograms(None)
        self.neighbour_table.set_rows((), {})
        for plot in (self.texture_chart, self.direction_chart):
            plot.show_values(np.empty(0), Axis(), "")

    def _show_texture(self, texture: Texture) -> None:
        energies, directions = texture
        self.texture_chart.show_values(
            energies,
            Axis.from_values("energy", energies, includes_zero=True),
            "fine          ·          coarse",
            _TEXTURE_SYMBOLS,
        )
        angles = [
            f"{180 // DIRECTION_BIN_COUNT * index + 90 // DIRECTION_BIN_COUNT}" for index in range(DIRECTION_BIN_COUNT)
        ]
        self.direction_chart.show_values(
            directions, Axis.from_values("fraction", directions, includes_zero=True), "gradient direction (°)", angles
        )

    def _show_neighbours(self, stats: Table, table: Table) -> None:
        rows = list(zip(*(column[:_MAX_NEIGHBOURS].tolist() for column in table.values()), strict=True))
        points = [(int(stats["inside_x"][label - 1]), int(stats["inside_y"][label - 1])) for label, *_ in rows]
        tooltips = (
            "The neighbour's label.",
            "The distance between the mean colours: ΔE in L*a*b*, or in stored values for separate channels.",
            "The distance between the centroids, in pixels.",
            "The length of the shared border, in pixel edges.",
        )
        self.neighbour_table.set_rows(
            ("Region", "Colour", "Centroid", "Border"), dict(zip(points, rows, strict=True)), tooltips
        )
