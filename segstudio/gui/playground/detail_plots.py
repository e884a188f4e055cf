"""The small plots of the playground's intermediate results, and the base class of its equal-aspect plots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtGui import QResizeEvent

from segstudio.core.arrays import Array, Floats, Ints
from segstudio.core.palette import get_distinct_colours
from segstudio.gui.plots.axis import Axis, to_qcolor
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.marks import Bars, Curve, Mark, Marker, Markers, PointCloud
from segstudio.gui.widgets import theme


class EqualAspectChart(Chart):
    """A chart whose axes have the same units per pixel, so that distances and circles are not distorted."""

    _centre, _half_size = np.zeros(2), np.ones(2)

    def fit_axes(self, centre: Array, half_size: Array) -> None:
        """Set the smallest axes around `centre` (x, y) that reach `half_size` (x, y) to each side."""
        self._centre, self._half_size = centre, half_size
        for _ in range(3):  # The width of the tick labels, and so `plot_rect`, depends on the axes.
            size = np.array(self.plot_rect.size().toTuple())
            (left, bottom), (right, top) = (centre + np.outer((-1, 1), size * (half_size / size).max())).tolist()
            self.x_axis = replace(self.x_axis, low=left, high=right)
            self.y_axis = replace(self.y_axis, low=bottom, high=top)

    def to_unclamped_fractions(self, points: Array) -> Array:
        """Map (..., 2) `points` to axis fractions, so that a line that leaves the plot keeps its direction."""
        low = np.array([self.x_axis.low, self.y_axis.low])
        return (points - low) / ((self.x_axis.high, self.y_axis.high) - low)

    def create_point_cloud(self, points: Array, labels: Ints, diameter: float) -> PointCloud:
        """Return the mark of (N, 2) `points` in the colours of their `labels`. Label 0 is grey."""
        colours = np.full((len(points), 4), 255, np.uint8)
        colours[:, :3] = np.where(labels[:, None] > 0, get_distinct_colours(labels - 1), 140)
        return PointCloud(self.to_unclamped_fractions(points), colours, diameter)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit_axes(self._centre, self._half_size)
        self.schedule_redraw()
        super().resizeEvent(event)


class EmbeddingPlot(EqualAspectChart):
    """The points at their coordinates in two eigenvectors."""

    def __init__(self) -> None:
        super().__init__("Spectral embedding", "The coordinates that k-means clusters. A separate group is one dot.")
        self._embedding: Floats = np.empty((0, 0), np.float32)
        self._points: Array = np.empty((0, 2))
        self._labels: Ints = np.empty(0, np.int32)

    def show_embedding(self, embedding: Floats, labels: Ints) -> None:
        """Show rows 2 and 3 of `embedding` (K, N), since row 1 is constant in a connected graph, or else 1 and 2."""
        first_row = int(len(embedding) > 2)
        self._embedding, self._labels = embedding, labels
        self._points = np.pad(embedding, ((0, 1), (0, 0)))[first_row : first_row + 2].T
        self.x_axis = Axis(f"eigenvector {first_row + 1}")
        self.y_axis = Axis(f"eigenvector {first_row + 2}" if len(embedding) > 1 else "")
        low, high = self._points.min(0), self._points.max(0)
        self.fit_axes((low + high) / 2, np.maximum(0.6 * (high - low), 0.1))
        self.schedule_redraw(is_new_data=True)

    def create_data_marks(self) -> list[Mark]:
        return [self.create_point_cloud(self._points, self._labels, 7)]

    def get_data_rows(self) -> DataRows:
        header = "cluster", *(f"eigenvector {row + 1}" for row in range(len(self._embedding)))
        return [header, *zip(self._labels.tolist(), *self._embedding.tolist(), strict=True)]


class InertiaPlot(Chart):
    """The objective of k-means at each iteration."""

    def __init__(self) -> None:
        super().__init__("Inertia", "The summed squared distance from the points to their centres.")
        self._inertias: Sequence[float] = ()
        self._iteration = 0

    def show_inertias(self, inertias: Sequence[float]) -> None:
        """Show one of `inertias` for each iteration, and mark the last."""
        self._inertias, self._iteration = inertias, len(inertias) - 1
        self.x_axis = _create_index_axis("iteration", range(len(inertias)))
        self.y_axis = Axis.from_values("inertia", inertias, includes_zero=True)
        self.schedule_redraw(is_new_data=True)

    def show_iteration(self, iteration: int) -> None:
        """Mark `iteration` on the curve."""
        self._iteration = iteration
        self.schedule_overlay_redraw()

    def create_data_marks(self) -> list[Mark]:
        return [Curve(self.to_fractions(np.arange(len(self._inertias)), self._inertias), theme.colours.muted)]

    def create_overlay_marks(self) -> list[Mark]:
        point = self.to_fractions(self._iteration, self._inertias[self._iteration])
        return [Markers([Marker(point, 7, theme.colours.accent, theme.colours.accent)])]

    def get_data_rows(self) -> DataRows:
        return [("iteration", "inertia"), *enumerate(self._inertias)]


class ClusterSizePlot(Chart):
    """A bar for each cluster's number of points."""

    def __init__(self) -> None:
        super().__init__("Cluster sizes", "The number of points in each cluster.")
        self._sizes: Array = np.empty(0, int)

    def show_labels(self, labels: Ints) -> None:
        """Show how often each of `labels`, which count from 1, occurs."""
        self._sizes = np.bincount(labels)[1:]
        self.x_axis = _create_index_axis("cluster", range(1, len(self._sizes) + 1))
        self.y_axis = Axis("points", 0, 1.06 * int(self._sizes.max(initial=5)))
        self.schedule_redraw(is_new_data=True)

    def create_data_marks(self) -> list[Mark]:
        indices = np.arange(len(self._sizes))
        fills = [to_qcolor(colour) for colour in get_distinct_colours(indices)]
        starts, stops = self.to_fractions(indices + 0.6, 0), self.to_fractions(indices + 1.4, self._sizes)
        return [Bars(starts, stops, fills)] if fills else []

    def get_data_rows(self) -> DataRows:
        return [("cluster", "points"), *enumerate(self._sizes.tolist(), 1)]


def _create_index_axis(title: str, indices: range) -> Axis:
    """Return an axis with a tick at each of `indices`."""
    ticks = tuple((index, str(index)) for index in indices)
    return Axis(title, indices.start - 0.5, indices.stop - 0.5, category_ticks=ticks)
