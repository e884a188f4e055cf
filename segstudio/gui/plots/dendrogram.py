"""A merge tree as a dendrogram, and as a curve of merge height against region count. Both have a draggable cut."""

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent

from segstudio.core.arrays import Array, Bytes
from segstudio.core.merge_tree import MergeTree
from segstudio.core.text_format import format_count
from segstudio.engine.explain.dendrogram import Dendrogram
from segstudio.gui.plots.axis import Axis, to_qcolor
from segstudio.gui.plots.chart import HANDLE_DISTANCE, Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import LegendEntry
from segstudio.gui.plots.marks import Curve, Label, Mark, Marker, Markers, Segments
from segstudio.gui.widgets import theme

# The height axis is logarithmic if the highest merge exceeds the median by more than this factor.
_MAX_LINEAR_RATIO = 60
_MAX_DECADES = 6
_CURVE_POINT_COUNT = 300


def create_height_axis(heights: Array, is_probability: bool) -> Axis:
    """Return an axis for the ascending merge `heights`."""
    if is_probability:
        return Axis("chance of being apart", 0, 1.03)
    positive = heights[np.isfinite(heights) & (heights > 0)]
    if len(positive) and positive[-1] > _MAX_LINEAR_RATIO * np.median(positive):
        return Axis.from_values("merge height", positive.clip(positive[-1] / 10**_MAX_DECADES), is_logarithmic=True)
    return Axis.from_values("merge height", positive, includes_zero=True)


def compute_cut_height(tree: MergeTree, region_count: int) -> float:
    """Return the height midway between the merge that leaves `region_count` regions and the next merge."""
    merge_count = tree.leaf_count - region_count
    lower = tree.heights[merge_count - 1] if merge_count else 0.0
    upper = tree.heights[merge_count] if region_count > 1 else np.inf
    return float((lower + upper) / 2 if np.isfinite(upper) else lower * 1.03)


class _CutChart(Chart):
    """A chart of a merge tree, whose cut the up and down keys move."""

    cut_requested = Signal(int)
    """The region count that the user requested."""

    def __init__(self, name: str, help_text: str) -> None:
        super().__init__(name, f"{help_text} The up and down keys move the cut by one merge.")
        self.region_count = 1
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.cut_requested.emit(max(self.region_count + (1 if event.key() == Qt.Key.Key_Down else -1), 1))
        else:
            super().keyPressEvent(event)


class DendrogramPlot(_CutChart):
    """The top of a merge tree. Branches below the cut have their region's colour."""

    node_hovered = Signal(object)
    """The node under the pointer, or None."""
    node_clicked = Signal(int)
    """The clicked node."""

    def __init__(
        self, help_text: str = "Drag the dashed line to cut. Point at a branch to see it in the image."
    ) -> None:
        super().__init__("Dendrogram", help_text)
        self.highlighted_node: int | None = None
        self._dendrogram: Dendrogram | None = None
        self._tip_colours: Bytes = np.empty((0, 3), np.uint8)
        self._node_points: Array = np.empty((0, 2))
        self._is_dragging_cut = False
        self.navigator.pressed.connect(self._on_pressed)
        self.navigator.dragged.connect(self._move_cut)

    def show_tree(self, tree_layout: Dendrogram, y_axis: Axis) -> None:
        """Show `tree_layout`, uncoloured until the next call of `show_cut`."""
        tip_count, leaf_count = tree_layout.leaf_count, tree_layout.tree.leaf_count
        title = f"the top {tip_count:,} branches of {leaf_count:,} leaves"
        title = title if tip_count < leaf_count else f"all {leaf_count:,} leaves"
        self.x_axis = Axis(title, -0.5, tip_count + 0.5, category_ticks=())
        self.y_axis = y_axis
        self._dendrogram = tree_layout
        self.highlighted_node = None
        self.region_count = 1
        self._tip_colours = np.full((tip_count, 3), 128, np.uint8)
        self._node_points = self.to_fractions(tree_layout.xs, tree_layout.heights)
        self.schedule_redraw(is_new_data=True)

    def show_cut(self, region_count: int, tip_colours: Bytes) -> None:
        """Cut the tree into `region_count` regions, with an RGB colour for each tip."""
        self.region_count, self._tip_colours = region_count, tip_colours
        legend = (
            LegendEntry("cut", theme.colours.accent, "dashes"),
            LegendEntry("region, sized by area", theme.colours.muted, "disc"),
        )
        if legend != self.legend:
            self.legend = legend
            self.schedule_redraw()
        self.schedule_marks_redraw()

    def highlight_node(self, node: int | None) -> None:
        """Highlight `node` and its path to the root, or nothing for None."""
        if node != self.highlighted_node:
            self.highlighted_node = node
            self.schedule_overlay_redraw()

    def is_on_handle(self, position: QPointF) -> bool:
        return abs(position.y() - self.to_positions(np.array([0, self._cut_fraction]))[1]) <= HANDLE_DISTANCE

    def handle_hover(self, position: QPointF | None) -> None:
        is_on_cut = position is not None and self.is_on_handle(position)
        self.setCursor(Qt.CursorShape.SplitVCursor if is_on_cut else Qt.CursorShape.ArrowCursor)
        self.node_hovered.emit(None if position is None or is_on_cut else self._find_node(position))

    def create_data_marks(self) -> list[Mark]:
        """Return a vertical and a horizontal segment from each node to its parent."""
        if (tree_layout := self._dendrogram) is None:
            return []
        parents = tree_layout.parents[:-1]
        starts, stops = self._node_points[:-1], self._node_points[parents]
        corners = np.column_stack([starts[:, 0], stops[:, 1]])
        colours = self._tip_colours[tree_layout.leaf_ranges[:-1, 0]]
        colours[parents > self._last_merged_node] = list(bytes.fromhex(theme.colours.muted[1:]))
        return [Segments(np.stack([starts, corners, corners, stops], 1).reshape(-1, 2, 2), colours.repeat(2, 0))]

    def create_overlay_marks(self) -> list[Mark]:
        if (tree_layout := self._dendrogram) is None:
            return []
        colours, y, visible = theme.colours, self._cut_fraction, self.visible_rect
        # The label is above the line, or below it where it would leave the plot.
        has_space_above = (
            self.to_positions(np.array([0, y]))[1] - self.plot_rect.top() > 2 * self.fontMetrics().height()
        )
        anchor = (-0.04, 1.5 if has_space_above else -0.5)
        text = format_count(self.region_count, "region")
        return [
            Curve(np.array([(visible.left(), y), (visible.right(), y)]), colours.accent, 2, is_dashed=True),
            Markers(self._create_region_markers(tree_layout)),
            Label(np.array([visible.left(), y]), text, colours.on_accent, anchor, colours.accent),
            *self._create_highlight_marks(tree_layout),
        ]

    def get_data_rows(self) -> DataRows:
        if (tree_layout := self._dendrogram) is None:
            return []
        parents = [parent if parent >= 0 else "" for parent in tree_layout.parents.tolist()]
        columns = range(len(parents)), parents, tree_layout.heights.tolist(), tree_layout.areas.astype(int).tolist()
        return [("node", "parent", self.y_axis.title, "area"), *zip(*columns, strict=True)]

    @property
    def _last_merged_node(self) -> int:
        """The highest node below the cut."""
        return len(self._node_points) - self.region_count

    @property
    def _cut_fraction(self) -> float:
        """The height of the cut, as an axis fraction."""
        return (
            float(self.y_axis.to_fractions(compute_cut_height(self._dendrogram.tree, self.region_count)))
            if self._dendrogram
            else 0
        )

    def _create_region_markers(self, tree_layout: Dendrogram) -> list[Marker]:
        """Return a disc on the cut for each region, sized by its area. Chaining shows as one large disc."""
        parents, areas, y = tree_layout.parents, tree_layout.areas, self._cut_fraction
        is_below_cut = np.arange(len(parents)) <= self._last_merged_node
        nodes = np.flatnonzero(is_below_cut & ((parents > self._last_merged_node) | (parents < 0)))
        markers = []
        for node in nodes[np.argsort(-areas[nodes], kind="stable")].tolist():
            colour = to_qcolor(self._tip_colours[tree_layout.leaf_ranges[node, 0]])
            diameter = 3 + 22 * (areas[node] / areas[-1]) ** 0.5
            markers.append(Marker(np.array([self._node_points[node, 0], y]), diameter, colour, colour.darker(140)))
        return markers

    def _create_highlight_marks(self, tree_layout: Dendrogram) -> list[Mark]:
        if (node := self.highlighted_node) is None:
            return []
        path = [self._node_points[node]]
        colour = theme.colours.text
        while (node := int(tree_layout.parents[node])) >= 0:
            path += [np.array([path[-1][0], self._node_points[node, 1]]), self._node_points[node]]
        return [Curve(np.array(path), colour, 2), Markers([Marker(path[0], 5, colour, colour)])]

    def _on_pressed(self, position: QPointF) -> None:
        is_on_cut = self.is_on_handle(position)
        node = None if is_on_cut else self._find_node(position)
        self._is_dragging_cut = node is None
        if node is not None:
            self.node_clicked.emit(node)
        elif not is_on_cut:
            self._move_cut(position)

    def _move_cut(self, position: QPointF) -> None:
        if self._is_dragging_cut and self._dendrogram:
            self.cut_requested.emit(self._dendrogram.tree.count_regions_at(self.map_to_values(position)[1]))

    def _find_node(self, position: QPointF) -> int | None:
        """Return the node whose vertical segment is at `position`, if any."""
        if self._dendrogram is None:
            return None
        parents, (xs, bottoms) = self._dendrogram.parents, self.to_positions(self._node_points).T
        tops = np.where(parents >= 0, bottoms[parents], np.minimum(self.plot_rect.top(), bottoms))
        distances = np.hypot(xs - position.x(), np.clip(position.y(), tops, bottoms) - position.y())
        return int(distances.argmin()) if distances.min() <= HANDLE_DISTANCE else None


class MergeHeightPlot(_CutChart):
    """The height of the merge that leaves each region count."""

    def __init__(self) -> None:
        super().__init__("Merge height", "A jump in height marks a natural number of regions. Click or drag to cut.")
        self.region_counts: Array = np.empty(0)
        self.heights: Array = np.empty(0)
        self._tree: MergeTree | None = None
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.navigator.pressed.connect(self._move_cut)
        self.navigator.dragged.connect(self._move_cut)

    def show_tree(self, tree: MergeTree, is_probability: bool) -> None:
        """Show the heights of `tree`, sampled at logarithmically spaced region counts."""
        is_new_data = tree is not self._tree
        self._tree = tree
        self.region_counts = np.unique(np.geomspace(1, tree.leaf_count - 1, _CURVE_POINT_COUNT).round().astype(int))
        self.heights = tree.heights[tree.leaf_count - 1 - self.region_counts]
        self.x_axis = Axis("regions", 0.9, max(tree.leaf_count, 10), is_logarithmic=True)
        self.y_axis = create_height_axis(self.heights[::-1], is_probability)
        self.schedule_redraw(is_new_data=is_new_data)

    def show_cut(self, region_count: int) -> None:
        """Mark the cut at `region_count` regions: at once if it is dragged here, and otherwise at a lower rate."""
        self.region_count = region_count
        legend = LegendEntry("merges", theme.colours.muted), LegendEntry("cut", theme.colours.accent, "dashes")
        if legend == self.legend and self.underMouse():
            self.schedule_overlay_redraw()
        else:
            self.legend = legend
            self.schedule_throttled_redraw()

    def is_on_handle(self, position: QPointF) -> bool:
        return abs(position.x() - self.map_to_position(self.region_count, 0).x()) <= HANDLE_DISTANCE

    def create_data_marks(self) -> list[Mark]:
        return [Curve(self.to_fractions(self.region_counts, self.heights), theme.colours.muted)]

    def create_overlay_marks(self) -> list[Mark]:
        if (tree := self._tree) is None:
            return []
        accent = theme.colours.accent
        height = tree.heights[tree.leaf_count - 1 - self.region_count] if self.region_count < tree.leaf_count else 0
        return [
            Curve(self.to_fractions(self.region_count, [-np.inf, np.inf]), accent, 1.5, is_dashed=True),
            Markers([Marker(self.to_fractions(self.region_count, height), 7, accent, accent)]),
        ]

    def get_data_rows(self) -> DataRows:
        return [("regions", self.y_axis.title), *zip(self.region_counts.tolist(), self.heights.tolist(), strict=True)]

    def _move_cut(self, position: QPointF) -> None:
        if self._tree:
            self.cut_requested.emit(min(max(round(self.map_to_values(position)[0]), 1), self._tree.leaf_count))
