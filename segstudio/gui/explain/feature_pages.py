"""The pages that every method has: its features as images, and as a scatter plot."""

from typing import Any

import cv2
import numpy as np
from PySide6.QtWidgets import QComboBox, QFormLayout, QWidget

from segstudio.core.arrays import Array, Bytes, Ints
from segstudio.core.palette import map_values_to_colours
from segstudio.core.text_format import format_number
from segstudio.engine.explain.affinity_graph import SpectralEmbedding
from segstudio.engine.explain.feature_space import FeatureSpace, compute_feature_space
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.legend import COLOUR_BAR_FRACTIONS, ColourBar
from segstudio.gui.plots.scatter import ScatterOverlay, ScatterPlot
from segstudio.gui.plots.thumbnail_row import ThumbnailRow
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import set_help_text

_THUMBNAIL_SIDE = 480
_UNSELECTED_ALPHA = 60


def resize_to_thumbnail(values: Array, interpolation: int = cv2.INTER_AREA) -> Array:
    """Return the image `values`, downscaled if its longer side exceeds _THUMBNAIL_SIDE pixels."""
    scale = min(_THUMBNAIL_SIDE / max(values.shape[:2]), 1)
    size = [max(round(side * scale), 1) for side in values.shape[1::-1]]
    return cv2.resize(values, size, interpolation=interpolation)


class FeaturePlanesPage(ExplainPage):
    """Shows a thumbnail of each feature plane, captioned with its value at the hovered or selected pixel."""

    TITLE = "Features"
    HELP_TEXT = "Each feature that the method compares, as a picture."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.thumbnails = ThumbnailRow(
            state.image_state,
            state.view_state,
            "Feature channels",
            "Point to read the values at a pixel; click to select it.",
        )
        self.plot_layout.addWidget(self.thumbnails, 1)
        self.description_label.setText(
            "The method starts from these features of each pixel. Brighter is higher; where a feature has a sign, "
            "blue is negative and red positive."
        )
        self.thumbnails.pixel_clicked.connect(self.select_point)

    @staticmethod
    def compute_explanation(
        working_result: WorkingResult, query: Any, context: RunContext
    ) -> tuple[FeatureSpace, list[Bytes]]:
        space = compute_feature_space(working_result, context)
        return space, [
            map_values_to_colours(resize_to_thumbnail(plane), *space.compute_axis_range(index))
            for index, plane in enumerate(space.planes)
        ]

    def show_explanation(self) -> None:
        space, images = self.explanation
        colour_bars = []
        for index in range(len(images)):
            low, high = space.compute_axis_range(index)
            colours = map_values_to_colours(low + COLOUR_BAR_FRACTIONS * (high - low), low, high)
            colour_bars.append(ColourBar(Axis("", low, high), colours))
        self.thumbnails.show_images(images, space.names, colour_bars)

    def update_view(self) -> None:
        self.update_hover()

    def update_hover(self) -> None:
        space = self.explanation[0]
        captions = self.explanation[0].names
        if point := self.state.view_state.image_hover_point or self.selected_point:
            captions = [
                f"{name}: {format_number(value)}"
                for name, value in zip(space.names, space.get_values_at(point).tolist(), strict=True)
            ]
        self.thumbnails.show_captions(captions)


class FeatureAxesPage(ExplainPage):
    """A page with controls that choose the features on a plot's x and y axes."""

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.axis_boxes = [
            set_help_text(QComboBox(), f"{axis_name.capitalize()} feature", f"The feature on the {axis_name} axis.")
            for axis_name in ("horizontal", "vertical")
        ]
        form = QFormLayout(controls := QWidget())
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(4)
        for title, box in zip(("x axis", "y axis"), self.axis_boxes, strict=True):
            form.addRow(title, box)
            box.activated.connect(self.update_view)
        self.add_control(controls)

    @property
    def space(self) -> FeatureSpace | SpectralEmbedding:
        """The feature space: the explanation itself, or its `space` attribute in a subclass."""
        return getattr(self.explanation, "space", self.explanation)

    @property
    def axis_indices(self) -> list[int]:
        """The indices of the features on the x and y axes."""
        return [box.currentIndex() for box in self.axis_boxes]

    def show_explanation(self) -> None:
        for box, axis in zip(self.axis_boxes, self.space.default_axes, strict=True):
            if [box.itemText(index) for index in range(box.count())] != self.space.names:
                box.clear()
                box.addItems(self.space.names)
                box.setCurrentIndex(axis)


class FeatureSpacePage(FeatureAxesPage):
    """Plots sampled pixels against two selectable features, coloured by region."""

    TITLE = "Feature space"
    HELP_TEXT = "The pixels as points in two of their features, coloured by region."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.scatter = ScatterPlot()
        self.plot_layout.addWidget(self.scatter, 3)
        self.description_label.setText("Each point is a pixel, in its region's colour. The selected regions stand out.")
        self.scatter.point_hovered.connect(self._on_point_hovered)
        self.scatter.point_clicked.connect(lambda index: self.select_point(self.space.positions[index]))

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> Any:
        return compute_feature_space(working_result, context)

    def update_view(self) -> None:
        self.plot_samples(self.get_sample_labels(), ScatterOverlay())

    def update_hover(self) -> None:
        point = self.state.view_state.image_hover_point or self.selected_point
        values = self.space.get_values_at(point) if point else None
        self.scatter.show_marker(None if values is None else values[self.axis_indices])

    def get_sample_labels(self) -> Ints:
        """Return the region label of each sampled pixel."""
        return self.run.result.partition.get_labels_at(self.space.positions)

    def plot_samples(self, labels: Ints, overlay: ScatterOverlay, axes: tuple[Axis, Axis] | None = None) -> None:
        """Plot the samples in the colours of `labels`, fading those outside any selected regions.

        `axes` defaults to the value ranges of the two selected features.
        """
        space = self.space
        is_selected = self.state.comparison.data.compute_selection_flags(self.run)
        alphas = np.where(is_selected[labels] | ~is_selected.any(), 230, _UNSELECTED_ALPHA)
        colours = np.column_stack([self.compute_region_colours()[labels], alphas]).astype(np.uint8)
        x_axis, y_axis = axes or (
            Axis.from_values(space.names[axis], space.compute_axis_range(axis)) for axis in self.axis_indices
        )
        self.scatter.show_points(space.points[self.axis_indices].T, colours, (x_axis, y_axis), overlay)
        self.update_hover()

    def _on_point_hovered(self, index: int | None) -> None:
        if self.explanation is not None:
            x, y = self.space.positions[index or 0].tolist()
            self.state.view_state.set_image_hover_point(None if index is None else (x, y))
