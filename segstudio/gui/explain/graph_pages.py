"""The pages that show a whole affinity graph: as a matrix, as a spectral embedding, and as edges over the image."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF

from segstudio.core.arrays import Doubles, Ints
from segstudio.core.palette import apply_sequential_colour_map, convert_to_rgba
from segstudio.core.text_format import format_count, format_number
from segstudio.engine.explain.affinity_graph import (
    AffinityMatrix,
    GraphWindow,
    SpectralEmbedding,
    compute_affinity_matrix,
    compute_embedding,
    compute_graph_window,
)
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.rendering.display_pyramid import unpack_argb
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.feature_pages import FeatureSpacePage
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import COLOUR_BAR_FRACTIONS, ColourBar, LegendEntry
from segstudio.gui.plots.marks import Mark, Raster, Segments
from segstudio.gui.plots.raster_plot import RasterPlot, create_descending_axis
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay

_AFFINITY_COLOUR_BAR = ColourBar(Axis("affinity"), apply_sequential_colour_map(COLOUR_BAR_FRACTIONS))
_CUT_COLOUR, _KEPT_COLOUR = 0xFF3B30, 0x2F8CFF
_BACKGROUND_SIDE = 600
_BACKGROUND_ALPHA = 150


class AffinityMatrixPage(ExplainPage):
    """Shows the weight matrix W in the order of the image, and ordered by region."""

    TITLE = "Affinity matrix"
    HELP_TEXT = "The weights between all nodes, in image order and ordered by region."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.image_order_plot = RasterPlot("Affinity matrix in image order", "A row and a column for each node.")
        self.region_order_plot = RasterPlot("Affinity matrix by region", "Each square outlines one region's nodes.")
        for plot in (self.image_order_plot, self.region_order_plot):
            plot.aspect_ratio, plot.colour_bar = 1, _AFFINITY_COLOUR_BAR
            self.plot_layout.addWidget(plot, 1)

    def get_query(self) -> Hashable:
        return self.run

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> AffinityMatrix:
        return compute_affinity_matrix(working_result, context)

    def update_view(self) -> None:
        matrix, node_count = self.explanation, len(self.explanation.node_labels)
        labels, counts = np.unique(matrix.node_labels, return_counts=True)
        stops = np.cumsum(counts) / node_count
        bounds = np.column_stack([stops - counts / node_count, stops])
        corners = np.stack([bounds[:, [0, 1, 1, 0]], 1 - bounds[:, [0, 0, 1, 1]]], axis=-1)
        sides = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2, 2)
        outlines = Segments(sides, self.compute_region_colours(is_on_dark=True)[labels].repeat(4, axis=0), 1.5)
        for plot, values, order, marks in (
            (self.image_order_plot, matrix.image_ordered, "in image order", []),
            (self.region_order_plot, matrix.region_ordered, "by region", [outlines]),
        ):
            plot.set_axes(Axis(f"node, {order}", 0, node_count), create_descending_axis("node", 0, node_count))
            plot.show_marks(
                [Raster(apply_sequential_colour_map(values)), *marks], partial(_list_matrix_rows, values, node_count)
            )
        block_note = " A cell shows the largest weight of several nodes." * (node_count > len(matrix.image_ordered))
        self.description_label.setText(
            f"W has a row and a column for each of {format_count(node_count, self.node_name)}. Ordered by region, "
            f"the high affinities lie inside the squares. Those outside are cut.{block_note}"
        )


def _list_matrix_rows(values: Doubles, node_count: int) -> DataRows:
    """Return the square `values` as rows, with each row and column headed by its first node of `node_count`."""
    first_nodes = (-(-np.arange(len(values)) * node_count // len(values))).tolist()
    rows = zip(first_nodes, values.tolist(), strict=True)
    return [("first node", *first_nodes), *((node, *row) for node, row in rows)]


class EmbeddingPage(FeatureSpacePage):
    """Plots the graph's nodes against two selectable eigenvectors, coloured by region."""

    TITLE = "Embedding"
    HELP_TEXT = "The graph's nodes as points in two eigenvectors, coloured by region."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.scatter.setAccessibleName("Spectral embedding")

    def get_query(self) -> Hashable:
        return self.run

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> SpectralEmbedding:
        return compute_embedding(working_result, context)

    def show_explanation(self) -> None:
        super().show_explanation()
        self.scatter.point_name = self.node_name
        self.description_label.setText(
            f"Each point is a {self.node_name}, in its region's colour. Strongly connected ones lie close together. "
            + (
                "The first split is a threshold on eigenvector 2."
                if self.run.result.tree
                else "The clusters come from k-means on these points."
            )
        )

    def get_sample_labels(self) -> Ints:
        return self.explanation.labels


class GraphPage(ExplainPage):
    """Draws the graph's edges over the image, coloured by weight and by whether the regions cut them."""

    TITLE = "Graph"
    HELP_TEXT = "The edges around the clicked pixel, by weight, and those that the regions cut."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        help_text = "A line for each edge of the graph. Click to show the edges around a point."
        self.weight_plot = RasterPlot("Graph edges by weight", help_text)
        self.cut_plot = RasterPlot("Cut edges", help_text)
        self.weight_plot.colour_bar = _AFFINITY_COLOUR_BAR
        self.cut_plot.legend = (
            LegendEntry("cut edge", f"#{_CUT_COLOUR:06x}"),
            LegendEntry("inside a region", f"#{_KEPT_COLOUR:06x}"),
        )
        for plot, stretch in ((self.weight_plot, 6), (self.cut_plot, 5)):
            self.plot_layout.addWidget(plot, stretch)
            plot.navigator.pressed.connect(partial(self._on_pressed, plot))

    def get_query(self) -> Hashable:
        return self.run, self.selected_point

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> GraphWindow:
        return compute_graph_window(working_result, query[1], context)

    def show_explanation(self) -> None:
        window, is_cut = self.explanation, self.explanation.is_cut
        left, top, right, bottom = window.box
        for plot in (self.weight_plot, self.cut_plot):
            plot.aspect_ratio = (right - left) / (bottom - top)
            plot.set_axes(Axis("x (px)", left, right), create_descending_axis("y (px)", top, bottom))
        lines = self.cut_plot.to_fractions(window.endpoints[..., 0], -window.endpoints[..., 1])
        background, list_rows = self._render_background(), partial(_list_edge_rows, window)
        width = 1.8 if len(lines) < 1000 else 1.1
        self.weight_plot.show_marks(
            [*background, Segments(lines, apply_sequential_colour_map(window.weights), width)], list_rows
        )
        cut_marks = [
            Segments(lines[is_shown], np.tile(convert_to_rgba(colour, 255), (is_shown.sum(), 1)), line_width)
            for is_shown, colour, line_width in ((~is_cut, _KEPT_COLOUR, 1), (is_cut, _CUT_COLOUR, width + 0.5))
        ]
        self.cut_plot.show_marks([*background, *cut_marks], list_rows)
        self.description_label.setText(
            f"Each line joins two {self.node_name}s. The regions cut {is_cut.sum():,} of these "
            f"{format_count(len(lines), 'edge')}, with a weight of {format_number(window.weights[is_cut].sum())} "
            f"out of {format_number(window.weights.sum())}.\n\nClick a pixel to see the edges around it."
        )
        outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
        is_whole_image = (bottom - top, right - left) == self.run.result.image.shape
        self.state.view_state.set_explain_overlay(ExplainOverlay(path=None if is_whole_image else outline))

    def _render_background(self) -> list[Mark]:
        """Return the translucent part of the image that lies under the edges."""
        left, top, right, bottom = self.explanation.box
        if (pyramid := self.state.image_state.pyramid) is None:
            return []
        zoom = _BACKGROUND_SIDE / max(right - left, bottom - top)
        width, height = (max(int(length * zoom), 1) for length in (right - left, bottom - top))
        rgb = unpack_argb(pyramid.render_viewport(Viewport(left, top, zoom, width, height)))
        return [Raster(np.insert(rgb, 3, _BACKGROUND_ALPHA, axis=2))]

    def _on_pressed(self, plot: RasterPlot, position: QPointF) -> None:
        if plot.plot_rect.contains(position):
            (x, negated_y), (height, width) = plot.map_to_values(position), self.run.result.image.shape
            self.select_point((min(int(x), width - 1), min(int(-negated_y), height - 1)))


def _list_edge_rows(window: GraphWindow) -> DataRows:
    """Return a header, and a row for each edge of `window`."""
    columns = *window.endpoints.reshape(-1, 4).T, window.weights, *window.labels.T
    header = "x1", "y1", "x2", "y2", "affinity", "region 1", "region 2"
    return [header, *zip(*(column.tolist() for column in columns), strict=True)]
