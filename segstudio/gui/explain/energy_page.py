"""The page that shows the MRF's energy over its expansion moves."""

from typing import Any

import numpy as np

from segstudio.core.text_format import format_count
from segstudio.engine.explain.mrf import EnergyHistory, compute_energy_history
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.page import ExplainPage, move_slider_to_end
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.bars import BarChart
from segstudio.gui.plots.curves import CurvePlot, Series
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay
from segstudio.gui.widgets import theme

_DATA_COLOUR, _SMOOTHNESS_COLOUR = "#3e8ef7", "#e8790f"


class EnergyPage(ExplainPage):
    """Plots the data and smoothness terms after each move, and shows the labels of the chosen move in the pane."""

    TITLE = "Energy"
    HELP_TEXT = "The data and smoothness terms of the energy, after each expansion move."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.energy_plot = CurvePlot("MRF energy", "The total never rises. Click or drag to choose a move.")
        self.change_chart = BarChart("Pixels changed by each move", "Click a bar to choose that move.")
        self.plot_layout.addWidget(self.energy_plot, 3)
        self.plot_layout.addWidget(self.change_chart, 2)
        self.slider, self.caption = self.add_slider("Move", "Step through the moves. The pane shows each one.")
        self.slider.valueChanged.connect(self.update_view)
        self.energy_plot.x_selected.connect(lambda move: self.slider.setValue(round(move)))
        self.change_chart.bar_selected.connect(lambda index: self.slider.setValue(index + 1))

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> EnergyHistory:
        return compute_energy_history(working_result, context)

    def show_explanation(self) -> None:
        counts = self.explanation.changed_counts
        move_slider_to_end(self.slider, len(counts))
        self.change_chart.show_values(counts, Axis.from_values("pixels changed", counts, includes_zero=True), "move")

    def update_view(self) -> None:
        history, move, last_move = self.explanation, self.slider.value(), self.slider.maximum()
        series = [
            Series("total", history.data_terms + history.smoothness_terms, theme.colours.text),
            Series("data term", history.data_terms, _DATA_COLOUR),
            Series("smoothness term", history.smoothness_terms, _SMOOTHNESS_COLOUR),
        ]
        self.energy_plot.show_series(np.arange(last_move + 1), series, "move", "energy")
        self.energy_plot.set_current_x(move)
        self.change_chart.set_current_index(move - 1 if move else None)
        self.caption.setText(f"Move {move} of {last_move}" if move else "The k-means labels")
        total, data_term, smoothness_term = (f"{curve.values[move]:,.0f}" for curve in series)
        change_text = f" This one changed {format_count(history.changed_counts[move - 1], 'pixel')}." * bool(move)
        self.description_label.setText(
            f"Energy = data + smoothness\n= {data_term} + {smoothness_term} = {total}\n\n"
            f"A move lets any pixel switch to one label.{change_text}"
        )
        colours = np.pad(self.compute_region_colours()[history.labels], ((0, 0), (0, 1)), constant_values=255)
        colours[history.labels == 0, :3] = 128
        colours[0] = 0
        self.state.view_state.set_explain_overlay(
            ExplainOverlay(colours[history.cluster_maps[move]], step_title=self.caption.text())
            if move < last_move
            else ExplainOverlay()
        )
