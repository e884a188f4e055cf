"""The playground's editable plot of points."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent

from segstudio.core.arrays import Array, Ints
from segstudio.core.palette import get_distinct_colours
from segstudio.engine.playground.algorithms import PlaygroundResult
from segstudio.engine.playground.clustering import KMeansIteration, ModeSearch
from segstudio.engine.playground.point_sets import DOMAIN_SIZE, PointSet, create_point_set
from segstudio.gui.playground.detail_plots import EqualAspectChart
from segstudio.gui.plots.axis import Axis, create_translucent_colour, to_qcolor
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.marks import Curve, Label, Mark, Marker, Markers
from segstudio.gui.widgets import theme

# In pixels: the distance between the points of a drag, and the farthest that a right-click may be from its point.
_STROKE_SPACING, _PICK_DISTANCE = 9, 8
_MAX_CIRCLE_COUNT = 12
_UNIT_CIRCLE = np.column_stack([function(np.linspace(0, 2 * np.pi, 73)) for function in (np.cos, np.sin)])


class PointPlot(EqualAspectChart):
    """Points in the colours of their clusters, over the cells, trajectories or graph of the algorithm."""

    point_added = Signal(float, float, bool)
    """Carries x, y, and whether the point is the first of its click or drag."""
    point_removed = Signal(int)
    """Carries the point's index."""

    def __init__(self) -> None:
        super().__init__("Clustered points", "Click or drag to add points, and right-click a point to remove it.")
        self.x_axis, self.y_axis = Axis("x"), Axis("y")
        self._point_set = create_point_set("empty")
        self._result: PlaygroundResult | None = None
        self._caption = ""
        self._iteration = -1
        self._hovered_index: int | None = None
        self._stroke_position: QPointF | None = None
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.navigator.pressed.connect(self._start_stroke)
        self.navigator.dragged.connect(self._continue_stroke)
        self.installEventFilter(self)  # The last filter installed runs first, so this precedes the context menu's.

    @property
    def is_final(self) -> bool:
        """Whether the plot shows the result, and not an earlier k-means iteration."""
        return not (self._result and 0 <= self._iteration < len(self._result.clustering.iterations) - 1)

    @property
    def state_text(self) -> str:
        """The values of the first cut, the index of an earlier k-means iteration, or an empty string."""
        if self._result and (first_cut := self._result.clustering.first_cut):
            return "first cut: weight {:.2g}, Ncut {:.2g}".format(*first_cut)
        return "" if self.is_final else f"iteration {self._iteration}"

    def show_points(self, point_set: PointSet) -> None:
        """Show `point_set`. Points that the current result lacks are grey until the next result."""
        is_first_data = self.canvas is None
        self._point_set = point_set
        centre = np.divide(DOMAIN_SIZE, 2)
        # The bounds are symmetric, so that a point added inside the view never moves the axes.
        self.fit_axes(centre, np.abs(np.vstack([point_set.points, (0, 0)]) - centre).max(0))
        self.schedule_redraw(is_new_data=is_first_data)

    def show_result(self, result: PlaygroundResult | None, caption: str) -> None:
        """Show the final state of `result` under `caption`, or uncoloured points if it is None."""
        self._result, self._caption, self._iteration, self._hovered_index = result, caption, -1, None
        self.schedule_redraw()

    def show_iteration(self, iteration: int) -> None:
        """Show the centres, cells and labels of the k-means `iteration`."""
        self._iteration = iteration
        self.schedule_redraw()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Remove the point under a right-click, instead of showing the context menu."""
        if isinstance(event, QContextMenuEvent) and event.reason() == QContextMenuEvent.Reason.Mouse:
            index = self.find_nearest_point(self._point_set.points, QPointF(event.pos()), _PICK_DISTANCE)
            if index is not None:
                self.point_removed.emit(index)
                event.accept()
                return True
        return False

    def handle_hover(self, position: QPointF | None) -> None:
        if self._result and self._result.clustering.mode_search:
            points = self._result.point_set.points
            self._hovered_index = None if position is None else self.find_nearest_point(points, position)
            self.schedule_overlay_redraw()

    def create_data_marks(self) -> list[Mark]:
        labels = self._get_labels()
        cloud = self.create_point_cloud(self._point_set.points, labels, 6)
        if self._result is None:
            return [cloud]
        clustering, faint_colour = self._result.clustering, create_translucent_colour(theme.colours.muted, 90)
        if clustering.iterations:
            return [cloud, *self._create_kmeans_marks(clustering.iterations[: self._iteration + 1 or None])]
        if search := clustering.mode_search:
            return [
                self._create_lines(search.trajectories, faint_colour, 1),
                cloud,
                *self._create_mode_marks(search),
            ]
        if (edges := clustering.edges) is not None:
            segments = self._result.point_set.points[edges]
            is_cut = clustering.labels[edges[:, 0]] != clustering.labels[edges[:, 1]]
            return [
                self._create_lines(segments[~is_cut], faint_colour, 1),
                self._create_lines(segments[is_cut], theme.colours.text, 1),
                cloud,
            ]
        return [cloud]

    def create_overlay_marks(self) -> list[Mark]:
        if self._result is None or not len(self._result.point_set.points):
            return []
        clustering, colours = self._result.clustering, theme.colours
        caption = " · ".join(filter(None, (self._caption, self.state_text)))
        corner = np.array(self.visible_rect.bottomLeft().toTuple())
        marks: list[Mark] = [Label(corner, caption, colours.text, (0, 0), colours.field)]
        if clustering.mode_search and self._hovered_index is not None:
            trajectory = clustering.mode_search.trajectories[self._hovered_index]
            circle = trajectory[0] + clustering.mode_search.bandwidth * _UNIT_CIRCLE
            marks.append(self._create_lines([trajectory, circle], colours.accent, 2))
        return marks

    def get_data_rows(self) -> DataRows:
        points, groups = self._point_set
        columns = [[value or "" for value in column.tolist()] for column in (groups, self._get_labels())]
        return [("x", "y", "group", "cluster"), *zip(*points.T.tolist(), *columns, strict=True)]

    def _get_labels(self) -> Ints:
        """Return the displayed label of each point, or 0 for one that was added after the result."""
        points = self._point_set.points
        if self._result is None:
            return np.zeros(len(points), np.int32)
        clustering = self._result.clustering
        labels = clustering.iterations[self._iteration].labels if clustering.iterations else clustering.labels
        if self._result.point_set is self._point_set:
            return labels
        labels_by_point = dict(zip(map(tuple, self._result.point_set.points.tolist()), labels.tolist(), strict=True))
        return np.array([labels_by_point.get(tuple(point), 0) for point in points.tolist()], np.int32)

    def _create_kmeans_marks(self, iterations: Sequence[KMeansIteration]) -> list[Mark]:
        """Return the cells and centres of the last of `iterations`, and the path of each centre through them."""
        paths = np.stack([iteration.centres for iteration in iterations], 1)
        return [
            self._create_lines(iterations[-1].cell_borders, theme.colours.muted, 1.2),
            self._create_lines(paths, theme.colours.text, 1.6),
            self._create_centre_markers(iterations[-1].centres),
        ]

    def _create_mode_marks(self, search: ModeSearch) -> list[Mark]:
        circles = search.modes[:_MAX_CIRCLE_COUNT, None] + search.bandwidth * _UNIT_CIRCLE
        return [self._create_lines(circles, theme.colours.text, 1.2), self._create_centre_markers(search.modes)]

    def _create_centre_markers(self, centres: Array) -> Markers:
        outlines = map(to_qcolor, get_distinct_colours(np.arange(len(centres))))
        points = self.to_unclamped_fractions(centres)
        return Markers(
            [Marker(point, 13, theme.colours.text, outline) for point, outline in zip(points, outlines, strict=True)]
        )

    def _create_lines(self, lines: Sequence[Array] | Array, colour: QColor | str, width: float) -> Curve:
        """Return one mark for `lines`, each of which is (M, 2) data points."""
        gap = np.full((1, 2), np.nan)
        points = np.concatenate([np.empty((0, 2)), *(part for line in lines for part in (line, gap))])
        return Curve(self.to_unclamped_fractions(points), colour, width)

    def _start_stroke(self, position: QPointF) -> None:
        self._stroke_position = None
        self._continue_stroke(position)

    def _continue_stroke(self, position: QPointF) -> None:
        """Add a point at `position`, if it is inside the axes and far enough from the previous point of the drag."""
        previous = self._stroke_position
        is_far = previous is None or QLineF(previous, position).length() >= _STROKE_SPACING
        if is_far and self.plot_rect.contains(position):
            self._stroke_position = position
            self.point_added.emit(*self.map_to_values(position), previous is None)
