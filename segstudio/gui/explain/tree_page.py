"""The page that shows a run's merge tree."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from segstudio.core.palette import convert_to_rgba
from segstudio.engine.explain.dendrogram import Dendrogram, lay_out_dendrogram
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.plots.dendrogram import DendrogramPlot, MergeHeightPlot, create_height_axis
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.explain_overlay import ExplainOverlay

_LEAF_COUNTS = (20, 40, 80, 150, 300, 600)
_HIGHLIGHT_COLOURS = np.array([convert_to_rgba(0x000000, 150), convert_to_rgba(0xFFFFFF, 0)])


class MergeTreePage(ExplainPage):
    """Shows the merge tree as a dendrogram and as merge height by region count, each with a draggable cut."""

    TITLE = "Dendrogram"
    HELP_TEXT = "The order in which regions merged, with the cut to drag."

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.dendrogram_plot = DendrogramPlot()
        self.height_plot = MergeHeightPlot()
        self.plot_layout.addWidget(self.dendrogram_plot, 5)
        self.plot_layout.addWidget(self.height_plot, 3)
        self.slider, self.caption = self.add_slider("Branches", "How far down the tree is drawn.")
        self.slider.setMaximum(len(_LEAF_COUNTS) - 1)
        self.slider.setPageStep(1)
        self.slider.setValue(_LEAF_COUNTS.index(80))
        self.caption.setText("Branches shown")
        self.description_label.setText(
            "Drag the dashed line to cut the tree. Each disc on it is a region, sized by its area. Point at a "
            "branch to see it in the pane."
        )
        self.slider.valueChanged.connect(self.query_changed)
        self.dendrogram_plot.cut_requested.connect(self.request_cut)
        self.height_plot.cut_requested.connect(self.request_cut)
        self.dendrogram_plot.node_hovered.connect(self._highlight_branch)
        self.dendrogram_plot.node_clicked.connect(self._select_branch)

    def get_query(self) -> Hashable:
        return _LEAF_COUNTS[self.slider.value()]

    @staticmethod
    def compute_explanation(working_result: WorkingResult, query: Any, context: RunContext) -> Dendrogram:
        return lay_out_dendrogram(working_result.result.partition, query, context)

    def show_explanation(self) -> None:
        tree_layout = self.explanation
        is_probability = self.run.recipe.method.choose_region_count is not None
        self.dendrogram_plot.show_tree(tree_layout, create_height_axis(tree_layout.heights, is_probability))
        self.height_plot.show_tree(tree_layout.tree, is_probability)

    def update_view(self) -> None:
        partition = self.run.result.partition
        self.dendrogram_plot.show_cut(
            partition.count, self.compute_region_colours()[partition.get_labels_at(self.explanation.points)]
        )
        self.height_plot.show_cut(partition.count)
        self.update_hover()

    def update_hover(self) -> None:
        point = self.state.view_state.image_hover_point or self.selected_point
        leaf = int(self.explanation.leaf_lookup[self.run.result.partition.base[point[::-1]]]) if point else -1
        self.dendrogram_plot.highlight_node(leaf if leaf >= 0 else None)

    def _highlight_branch(self, node: int | None) -> None:
        """Highlight `node` in the dendrogram and its pixels in the pane, or clear the overlay for None."""
        if self.explanation is None:
            return
        if node is None:
            self.update_hover()
            self.state.view_state.set_explain_overlay(ExplainOverlay())
        elif node != self.dendrogram_plot.highlighted_node or self.state.view_state.explain_overlay.rgba is None:
            (start, stop) = self.explanation.leaf_ranges[node]
            leaf_map = self.explanation.leaf_map
            self.dendrogram_plot.highlight_node(node)
            self.state.view_state.set_explain_overlay(
                ExplainOverlay(_HIGHLIGHT_COLOURS.take((start <= leaf_map) & (leaf_map < stop), axis=0))
            )

    def _select_branch(self, node: int) -> None:
        """Select every region that contains a leaf of `node`."""
        points = self.explanation.points[slice(*self.explanation.leaf_ranges[node])]
        labels = self.run.result.partition.get_labels_at(points)
        self.state.comparison.set_selection(points[np.unique(labels, return_index=True)[1]])
