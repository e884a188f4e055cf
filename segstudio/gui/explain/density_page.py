"""The page that shows the kernel density with many mean shift trajectories."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtGui import QColor

from segstudio.core.arrays import Array, Bytes
from segstudio.core.text_format import format_count
from segstudio.engine.explain.density import MeanShiftTrajectories, compute_marginal_density, compute_trajectories
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.feature_pages import FeatureAxesPage
from segstudio.gui.explain.page import move_slider_to_end
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.curves import CurvePlot, Series
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import COLOUR_BAR_FRACTIONS, ColourBar, LegendEntry
from segstudio.gui.plots.marks import PointCloud, Raster, Segments
from segstudio.gui.plots.raster_plot import RasterPlot
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets import theme

# A power below 1 keeps low peaks visible beside the highest.
_DENSITY_POWER = 0.4


def _colour_densities(fractions: Array) -> Bytes:
    """Map `fractions` of the highest density to RGBA, from the plot's background to grey."""
    low, high = (np.array(QColor(name).getRgb()) for name in (theme.colours.field, theme.colours.muted))
    return np.rint(low + (high - low) * fractions[..., None] ** _DENSITY_POWER).astype(np.uint8)


class DensityPage(FeatureAxesPage):
    """Shows the kernel density over two features with the sampled pixels' trajectories, and over one feature."""

    TITLE = "Density"
    HELP_TEXT = "The kernel density of the colours, and the trajectories of pixels to its modes."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.density_plot = RasterPlot("Kernel density and trajectories", "Each line is one pixel's trajectory.")
        self.profile_plot = CurvePlot("Kernel density of one feature", "The density along the horizontal feature.")
        self.plot_layout.addWidget(self.density_plot, 2)
        self.plot_layout.addWidget(self.profile_plot, 1)
        self.slider, self.caption = self.add_slider("Step", "Move all the pixels along their trajectories.")
        self.slider.valueChanged.connect(self.update_view)

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> MeanShiftTrajectories:
        return compute_trajectories(working_result, context)

    def show_explanation(self) -> None:
        super().show_explanation()
        move_slider_to_end(self.slider, len(self.explanation.features) - 1)
        self.description_label.setText(
            f"{format_count(self.explanation.features.shape[1], 'sampled pixel')}, each moving to a mode."
            + " Only nearby pixels count, so it may miss these peaks." * bool(self.run.result.params.spatial_radius)
        )

    def update_view(self) -> None:
        space, (x_index, y_index), step = self.explanation.space, self.axis_indices, self.slider.value()
        self.caption.setText(f"Step {step} of {self.slider.maximum()}")
        profile = compute_marginal_density(space, [x_index])
        xs = np.linspace(*profile.ranges[0], 2 * len(profile.values) + 1)[1::2]
        series = Series("kernel density", profile.values, theme.colours.accent)
        self.profile_plot.show_series(xs, [series], space.names[x_index], "density")

        plot, paths = self.density_plot, self.explanation.features[: step + 1]
        if x_index == y_index:
            # One feature has no density in a plane, so the trajectories are plotted against their steps.
            plot.set_axes(Axis(space.names[x_index], *profile.ranges[0]), Axis("step", 0, self.slider.maximum()))
            values, ys = profile.values[None], np.indices(paths.shape[:2])[0]
        else:
            density = compute_marginal_density(space, self.axis_indices)
            plot.set_axes(
                Axis(space.names[x_index], *density.ranges[0]), Axis(space.names[y_index], *density.ranges[1])
            )
            values, ys = density.values.T[::-1], paths[..., y_index]
        points = plot.to_fractions(paths[..., x_index], ys)
        labels = self.run.result.partition.get_labels_at(space.positions[: points.shape[1]])
        colours = np.pad(self.compute_region_colours()[labels], ((0, 0), (0, 1)), constant_values=255)
        steps, path_indices = np.nonzero((points[1:] != points[:-1]).any(axis=2))
        lines = np.stack([points[steps, path_indices], points[steps + 1, path_indices]], axis=1)
        plot.colour_bar = ColourBar(Axis("density / maximum"), _colour_densities(COLOUR_BAR_FRACTIONS))
        plot.legend = (
            LegendEntry("trajectory, coloured by region", theme.colours.muted),
            LegendEntry("mode" if step == self.slider.maximum() else f"step {step}", theme.colours.muted, "disc"),
        )
        plot.show_marks(
            [
                Raster(_colour_densities(values / values.max()), is_smooth=True),
                Segments(lines, colours[path_indices]),
                PointCloud(points[-1], np.full_like(colours, QColor(theme.colours.text).getRgb()), 6),
                PointCloud(points[-1], colours, 4),
            ],
            partial(_list_trajectory_rows, paths, space.names),
        )


def _list_trajectory_rows(paths: Array, names: list[str]) -> DataRows:
    """Return a header, and a row for each step of each of the (steps, N, F) `paths`."""
    rows = [
        (index + 1, step, *features)
        for index, path in enumerate(paths.swapaxes(0, 1).tolist())
        for step, features in enumerate(path)
    ]
    return [("trajectory", "step", *names), *rows]
