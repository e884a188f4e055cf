"""The pages that show clustering in feature space: k-means iterations and mean shift trajectories."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from segstudio.core.text_format import format_number
from segstudio.engine.explain.kmeans import KMeansHistory, compute_kmeans_history
from segstudio.engine.explain.mean_shift import MeanShiftTrajectory, compute_mean_shift_trajectory
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.feature_pages import FeatureSpacePage
from segstudio.gui.explain.page import move_slider_to_end
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.magnifier import Magnifier
from segstudio.gui.plots.scatter import ScatterOverlay
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay


class KMeansPage(FeatureSpacePage):
    """Steps through the k-means iterations, showing the centres and the assignment of pixels at each."""

    TITLE = "Iterations"
    HELP_TEXT = "The centres, from their random seeds to convergence."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.slider, self.caption = self.add_slider(
            "Iteration", "Step through the iterations. The pane shows each one."
        )
        self.slider.valueChanged.connect(self.update_view)

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> KMeansHistory:
        return compute_kmeans_history(working_result, context)

    def show_explanation(self) -> None:
        super().show_explanation()
        move_slider_to_end(self.slider, len(self.explanation.centres) - 1)

    def update_view(self) -> None:
        history = self.explanation
        iteration = self.slider.value()
        last_iteration = self.slider.maximum()
        labels, mean_squared_error = history.assign_points(self.space.points, iteration)
        centres = history.centres[iteration]
        colours = self.compute_region_colours()
        centre_history = [
            past_centres[:, self.axis_indices]
            for past_centres in history.centres[: iteration + 1]
            if len(past_centres) == len(centres)
        ]
        centre_colours = colours[history.labels.take(np.arange(len(centres)) + 1, mode="clip")]
        self.plot_samples(
            labels,
            ScatterOverlay(tuple(np.stack(centre_history, axis=1)), centres[:, self.axis_indices], centre_colours),
        )
        self.caption.setText(f"Iteration {iteration} of {last_iteration}" if iteration else "The seeds")
        self.description_label.setText(
            "Sampled pixels join the nearest centre, and centres move to their mean. The sample grows once on the way. "
            f"Mean squared distance: {format_number(mean_squared_error)}."
        )
        overlay = ExplainOverlay()
        if iteration < last_iteration:
            label_map = history.compute_label_map(iteration)
            rgba = np.dstack([colours[label_map], np.uint8(255) * (label_map > 0)])
            overlay = ExplainOverlay(rgba, step_title=self.caption.text())
        self.state.view_state.set_explain_overlay(overlay)


class MeanShiftPage(FeatureSpacePage):
    """Shows the mean shift modes, or the trajectory from the selected pixel to its mode."""

    TITLE = "Climb"
    HELP_TEXT = "The modes, and the path from the clicked pixel to its mode."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.magnifier = Magnifier(state.image_state, state.comparison, state.view_state)
        self.plot_layout.addWidget(self.magnifier, 3)
        self.slider, self.caption = self.add_slider("Step", "Step along the path to the mode.")
        self.slider.valueChanged.connect(self.update_view)

    def get_query(self) -> Hashable:
        return self.selected_point

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> MeanShiftTrajectory:
        return compute_mean_shift_trajectory(working_result, query, context)

    def show_explanation(self) -> None:
        super().show_explanation()
        trajectory, spatial_radius = self.explanation, self.run.result.params.spatial_radius
        move_slider_to_end(self.slider, max(len(trajectory.features) - 1, 0))
        for widget in (self.slider, self.caption):
            widget.setVisible(len(trajectory.features) > 0)
        self.magnifier.setVisible(len(trajectory.positions) > 0)
        if len(trajectory.positions):
            self.magnifier.show_points(trajectory.positions, max(1.25 * spatial_radius, 4))

    def update_view(self) -> None:
        trajectory = self.explanation
        step = self.slider.value()
        params = self.run.result.params
        self.state.view_state.set_explain_overlay(
            ExplainOverlay(path=trajectory.positions[: step + 1], radius=params.spatial_radius)
        )
        if not len(trajectory.features):
            self.scatter.aspect_ratio = None
            self.description_label.setText(
                "Pale points are pixels, and solid points are modes. Click a pixel to see its path to a mode."
            )
            self.plot_samples(self.get_sample_labels(), ScatterOverlay(modes=trajectory.modes[self.axis_indices].T))
            return
        path = trajectory.features[:, self.axis_indices]
        x_axis, y_axis = (
            self._create_path_axis(index, float(np.ptp(path, axis=0).max())) for index in self.axis_indices
        )
        # Equal scales on both axes, so that the kernel is drawn as a circle.
        self.scatter.aspect_ratio = (x_axis.high - x_axis.low) / (y_axis.high - y_axis.low)
        colour = self.compute_region_colours()[[self.run.result.partition.get_label_at(*self.selected_point or (0, 0))]]
        kernel = path[step, 0], path[step, 1], params.range_radius
        self.plot_samples(
            self.get_sample_labels(),
            ScatterOverlay((path[: step + 1],), path[step : step + 1], colour, kernel=kernel),
            (x_axis, y_axis),
        )
        self.caption.setText(f"Step {step} of {self.slider.maximum()}")
        self.description_label.setText(
            "Each step moves to the mean of the pixels inside "
            f"{'both circles' if len(trajectory.positions) else 'the circle'}, until it converges to a mode."
        )

    def _create_path_axis(self, index: int, path_extent: float) -> Axis:
        """Return an axis for feature `index` that holds a path of `path_extent` with its kernel.

        A lightness axis ends at 0 and 100, which no pixel exceeds.
        """
        values, name = self.explanation.features[:, index], self.space.names[index]
        half_range = path_extent / 2 + 1.2 * self.run.result.params.range_radius
        centre = float(values.min() + values.max()) / 2
        low, high = centre - half_range, centre + half_range
        if name == "L*":
            low, high = max(low, min(float(values.min()), 0)), min(high, max(float(values.max()), 100))
        return Axis(name, low, high)
