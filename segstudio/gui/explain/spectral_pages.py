"""The pages of the affinity graph: its eigenvectors, one node's edges, and its splits."""

from collections.abc import Hashable
from typing import Any

import cv2
import numpy as np
from PySide6.QtWidgets import QCheckBox

from segstudio.core.arrays import Array, Bytes, Ints
from segstudio.core.palette import apply_diverging_colour_map, convert_to_rgba
from segstudio.core.text_format import format_count, format_number
from segstudio.engine.explain.spectral import (
    Affinities,
    Spectrum,
    Split,
    compute_node_affinities,
    compute_spectrum,
    explain_split,
)
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.rendering.compositor import sample_labels
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.feature_pages import resize_to_thumbnail
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.bars import BarChart
from segstudio.gui.plots.legend import COLOUR_BAR_FRACTIONS, ColourBar
from segstudio.gui.plots.magnifier import Magnifier
from segstudio.gui.plots.thumbnail_row import ThumbnailRow
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay
from segstudio.gui.widgets.basic import set_help_text

_SIDE_COLOURS = np.array(
    [convert_to_rgba(0xFF8A1F, 190), convert_to_rgba(0x000000, 140), convert_to_rgba(0x2F8CFF, 90)]
)
"""Indexed by side + 1, where a node's side is -1 or 1 within the split part, and 0 outside it."""


def _render_node_values(vector: Array, nodes: Ints, alpha: int = 255) -> Bytes:
    """Return an RGBA image in which each pixel has the diverging colour of its node's value in `vector`.

    `nodes` holds each pixel's node, numbered from 1. Pixels of node 0 are transparent.
    """
    colours = apply_diverging_colour_map(vector)
    colours[:, 3] = alpha
    return np.pad(colours, ((1, 0), (0, 0))).take(nodes, axis=0)


def _create_colour_bar(vector: Array) -> ColourBar:
    """Return the colour bar of the image that `_render_node_values` makes of `vector`."""
    limit = float(np.abs(vector).max())
    return ColourBar(Axis("", -limit, limit), apply_diverging_colour_map(2 * COLOUR_BAR_FRACTIONS - 1))


def _downscale_nodes(nodes: Ints) -> Ints:
    """Return the int32 image `nodes` at thumbnail size, by nearest-neighbour sampling."""
    return resize_to_thumbnail(nodes.view(np.float32), cv2.INTER_NEAREST).view(np.int32)


class EigenvectorsPage(ExplainPage):
    """Shows the smallest eigenvalues of the graph Laplacian, and each eigenvector as an image."""

    TITLE = "Eigenvectors"
    HELP_TEXT = "The graph's smallest eigenvalues, and their eigenvectors as pictures."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.eigenvalue_chart = BarChart(
            "Eigenvalues", "Click a bar to see its eigenvector. A jump marks a natural number of parts."
        )
        self.thumbnails = ThumbnailRow(
            state.image_state,
            state.view_state,
            "Eigenvectors",
            "Click one to lay it over the pane. Blue is negative, red positive.",
        )
        self.overlay_checkbox = set_help_text(
            QCheckBox("Show in the pane"),
            "Show in the pane",
            "Lay the chosen eigenvector over the image.",
        )
        self.overlay_checkbox.setChecked(True)
        self.add_control(self.overlay_checkbox)
        self.plot_layout.addWidget(self.eigenvalue_chart, 2)
        self.plot_layout.addWidget(self.thumbnails, 3)
        self.eigenvalue_chart.bar_selected.connect(self._select_eigenvector)
        self.thumbnails.thumbnail_selected.connect(self._select_eigenvector)
        self.overlay_checkbox.toggled.connect(
            lambda: self._select_eigenvector(self.eigenvalue_chart.current_index or 0)
        )

    @staticmethod
    def compute_explanation(
        working_result: WorkingResult, query: Any, context: RunContext
    ) -> tuple[Spectrum, list[Bytes]]:
        explanation = compute_spectrum(working_result, context)
        thumbnail_nodes = _downscale_nodes(explanation.nodes)
        return explanation, [_render_node_values(vector, thumbnail_nodes) for vector in explanation.eigenvectors]

    def show_explanation(self) -> None:
        explanation, images = self.explanation
        self.eigenvalue_chart.show_values(
            explanation.eigenvalues,
            Axis.from_values("eigenvalue", explanation.eigenvalues, includes_zero=True),
            "eigenvector",
        )
        self.thumbnails.show_images(
            images, self._format_captions(), [_create_colour_bar(vector) for vector in explanation.eigenvectors]
        )
        self._select_eigenvector(min(1, len(images) - 1))

    def update_view(self) -> None:
        self.update_hover()

    def update_hover(self) -> None:
        self.thumbnails.show_captions(self._format_captions())

    def _format_captions(self) -> list[str]:
        """Return each eigenvector's name, with its value at the hovered or selected pixel if there is one."""
        explanation = self.explanation[0]
        image = self.run.result.image
        point = self.state.view_state.image_hover_point or self.selected_point
        names = [f"{index + 1}{' (Fiedler)' * (index == 1)}" for index in range(len(explanation.eigenvalues))]
        height, width = explanation.nodes.shape
        node = explanation.nodes[point[1] * height // image.height, point[0] * width // image.width] if point else 0
        return (
            [f"{name}: {vector[node - 1]:+.3g}" for name, vector in zip(names, explanation.eigenvectors, strict=True)]
            if node
            else names
        )

    def _select_eigenvector(self, index: int) -> None:
        explanation = self.explanation[0]
        self.eigenvalue_chart.set_current_index(index)
        self.thumbnails.set_current_index(index)
        descriptions = (
            "The first is constant.",
            "The second, the Fiedler vector, changes where the graph is easiest to cut.",
        )
        self.description_label.setText(
            f"Eigenvalue {index + 1} is {explanation.eigenvalues[index]:.3g}. "
            + (descriptions[index] if index < 2 else "Each later one finds the next weakest division.")
        )
        self.state.view_state.set_explain_overlay(
            ExplainOverlay(
                _render_node_values(explanation.eigenvectors[index], explanation.nodes, 215)
                if self.overlay_checkbox.isChecked()
                else None
            )
        )


class AffinitiesPage(ExplainPage):
    """Shows the edge weights between the selected pixel's graph node and its neighbours."""

    TITLE = "Affinities"
    HELP_TEXT = "The affinity between the clicked pixel's node and each of its neighbours."
    SELECTION_PROMPT = "Click a pixel to see its affinity to each of its neighbours."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.weight_chart = BarChart(
            "Affinities", "A bar for each neighbour in the graph. Click one to mark it in the image."
        )
        self.magnifier = Magnifier(state.image_state, state.comparison, state.view_state)
        self.plot_layout.addWidget(self.weight_chart, 3)
        self.plot_layout.addWidget(self.magnifier, 2)
        self.weight_chart.bar_selected.connect(self._select_neighbour)

    def get_query(self) -> Hashable:
        return self.selected_point

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> Affinities:
        return compute_node_affinities(working_result, query, context)

    def show_explanation(self) -> None:
        explanation = self.explanation
        self.weight_chart.show_values(explanation.weights, Axis("affinity", 0, 1), "neighbour")
        node_colours = np.tile(convert_to_rgba(0x000000, 120), (explanation.nodes.max() + 1, 1))
        node_colours[explanation.neighbours] = np.rint(
            np.outer(1 - explanation.weights, convert_to_rgba(0x2F4CFF, 130))
            + np.outer(explanation.weights, convert_to_rgba(0xFFE14D, 220))
        )
        node_colours[explanation.node] = convert_to_rgba(0xFFFFFF, 220)
        self._overlay_rgba = node_colours.take(explanation.nodes, axis=0)
        self.magnifier.show_points(explanation.centroids, 1.2 * explanation.spacing)
        self._select_neighbour(0)

    def _select_neighbour(self, index: int) -> None:
        explanation = self.explanation
        self.weight_chart.set_current_index(index)
        neighbour_text = (
            f"\n\nNeighbour {index + 1}: {explanation.weights[index]:.3g}" if len(explanation.weights) else ""
        )
        self.description_label.setText(
            f"The white {self.node_name} has {format_count(len(explanation.weights), 'neighbour')}. "
            f"Yellow is a high affinity, which is costly to cut, and blue a low one.{neighbour_text}"
        )
        self.state.view_state.set_explain_overlay(
            ExplainOverlay(
                self._overlay_rgba, explanation.centroids[[0, index + 1]] if len(explanation.weights) else None
            )
        )


class SplitsPage(ExplainPage):
    """Shows the Ncut value of every split, and the Fiedler vector and two sides of the current cut's last split."""

    TITLE = "Splits"
    HELP_TEXT = "Each split's Ncut, its two sides and the Fiedler vector of the part that it divides."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.ncut_chart = BarChart("Ncut of each split", "Click a bar to cut the pane just after that split.")
        self.thumbnails = ThumbnailRow(
            state.image_state,
            state.view_state,
            "The split",
            "The part that this split divides. Click to select a region.",
        )
        self.plot_layout.addWidget(self.ncut_chart, 2)
        self.plot_layout.addWidget(self.thumbnails, 3)
        self.ncut_chart.bar_selected.connect(lambda index: self.request_cut(index + 2))
        self.thumbnails.pixel_clicked.connect(self.select_point)

    def get_query(self) -> Hashable:
        return max(self.run.result.count - 2, 0)

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> Split:
        return explain_split(working_result, query, context)

    def show_explanation(self) -> None:
        explanation = self.explanation
        self.ncut_chart.show_values(
            explanation.ncuts, Axis.from_values("Ncut", explanation.ncuts, is_logarithmic=True), "split"
        )
        self.ncut_chart.set_current_index(explanation.split_index)
        areas = np.bincount(explanation.nodes.ravel())[1:]
        area_fraction = areas[explanation.sides < 0].sum() / areas[explanation.sides != 0].sum()
        cut_weight, association_a, association_b = (
            format_number(value) for value in (explanation.cut_weight, *explanation.associations)
        )
        self.description_label.setText(
            f"Split {explanation.split_index + 1} cuts edges of weight {cut_weight}, "
            f"and separates {area_fraction:.1%} of the part's area.\n\n"
            "Ncut =\ncut/assoc(A) + cut/assoc(B)\n"
            f"= {cut_weight}/{association_a} + {cut_weight}/{association_b}\n"
            f"= {explanation.ncuts[explanation.split_index]:.3g}"
        )

    def update_view(self) -> None:
        """Show the two sides in the pane's distinct colours, or in other views tint the pane in `_SIDE_COLOURS`."""
        explanation, view_state = self.explanation, self.state.view_state
        nodes, side_indices = _downscale_nodes(explanation.nodes), np.pad(explanation.sides, (1, 0)) + 1
        fiedler_image = _render_node_values(explanation.fiedler, nodes)
        sides_image = _SIDE_COLOURS[side_indices[nodes]]
        if has_fills := view_state.style.view == ViewMode.COLOURS:
            partition = self.run.result.partition
            rows, columns = (
                ((np.arange(count) + 0.5) * size / count).astype(np.int32)
                for count, size in zip(nodes.shape, partition.base.shape, strict=True)
            )
            sides_image[..., :3] = self.compute_region_colours()[sample_labels(partition, rows, columns)]
        sides_image[..., 3] = np.where(nodes > 0, 255, 0)  # Node 0 stands for the invalid pixels.
        is_outside = np.pad(explanation.sides == 0, (1, 0))[nodes]
        fiedler_image[is_outside] = sides_image[is_outside] = convert_to_rgba(0x808080, 110)
        self.thumbnails.show_images(
            [fiedler_image, sides_image],
            ["Fiedler vector", "The two sides" if has_fills else "A blue, B orange"],
            [_create_colour_bar(explanation.fiedler)],
        )
        rgba = None if has_fills else _SIDE_COLOURS.take(side_indices, axis=0).take(explanation.nodes, axis=0)
        view_state.set_explain_overlay(ExplainOverlay(rgba))
