"""A scatter plot of pixels in two of their features."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal

from segstudio.core.arrays import Array, Bytes
from segstudio.gui.plots.axis import Axis, to_qcolor
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import LegendEntry
from segstudio.gui.plots.marks import Curve, Mark, Marker, Markers, PointCloud
from segstudio.gui.widgets import theme

_NO_POINTS = np.empty((0, 2))
_MAX_LARGE_POINTS = 2000
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 121)
# The divisors of a point's RGBA colour while the modes are shown.
_FADING = (1, 1, 1, 5)


class ScatterOverlay(NamedTuple):
    """Annotations of a scatter plot. Positions are (N, 2) arrays of feature values."""

    trajectories: tuple[Array, ...] = ()
    """The trajectories of cluster centres, or of one mean shift search."""
    centres: Array = _NO_POINTS
    centre_colours: Array = _NO_POINTS
    """(N, 3) RGB."""
    modes: Array = _NO_POINTS
    """The mode that each point converges to. If there are any, the points themselves are faded."""
    kernel: tuple[float, float, float] | None = None
    """The x, y and radius of the mean shift kernel."""


class ScatterPlot(Chart):
    """Sampled pixels as coloured points, with annotations and a marker for the hovered pixel."""

    point_hovered = Signal(object)
    """The index of the point under the pointer, or None."""
    point_clicked = Signal(int)
    """The index of the clicked point."""

    def __init__(self) -> None:
        help_text = "Each point is a pixel. Point at one to find it in the image; click to select."
        super().__init__("Feature space", help_text)
        self.points: Array = _NO_POINTS
        self.colours: Bytes = np.empty((0, 4), np.uint8)
        self.overlay = ScatterOverlay()
        self.marker: Array | None = None
        self.point_name = "pixel"
        """The noun for a point in the legend and in exported data."""
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.navigator.pressed.connect(self._on_pressed)

    def show_points(self, points: Array, colours: Bytes, axes: tuple[Axis, Axis], overlay: ScatterOverlay) -> None:
        """Show (N, 2) `points` in (N, 4) RGBA `colours`. The zoom resets if the points or `axes` change."""
        is_new_data = axes != (self.x_axis, self.y_axis) or not np.array_equal(points, self.points, equal_nan=True)
        has_same_colours = np.array_equal(colours, self.colours) and np.array_equal(overlay.modes, self.overlay.modes)
        self.points, self.colours, self.overlay = points, colours, overlay
        self.x_axis, self.y_axis = axes
        previous_legend, self.legend = self.legend, self._create_legend()
        if not is_new_data and has_same_colours and self.legend == previous_legend:
            self.schedule_overlay_redraw()
        else:
            self.schedule_redraw(is_new_data=is_new_data)

    def show_marker(self, marker: Array | None) -> None:
        """Mark the (2,) feature values `marker`, or nothing for None."""
        self.marker = marker
        self.schedule_overlay_redraw()

    def handle_hover(self, position: QPointF | None) -> None:
        self.point_hovered.emit(None if position is None else self.find_nearest_point(self.points, position))

    def create_data_marks(self) -> list[Mark]:
        points, colours = self.points, self.colours
        if len(self.overlay.modes):
            points, colours = np.vstack([points, self.overlay.modes]), np.vstack([colours // _FADING, colours])
        indices = np.flatnonzero(self.x_axis.contains_values(points[:, 0]) & self.y_axis.contains_values(points[:, 1]))
        indices = indices[np.argsort(colours[indices, 3], kind="stable")]  # Opaque points are drawn last.
        diameter = 2 if len(self.points) > _MAX_LARGE_POINTS else 5
        return [PointCloud(self.to_fractions(*points[indices].T), colours[indices], diameter)]

    def create_overlay_marks(self) -> list[Mark]:
        colours, overlay = theme.colours, self.overlay
        marks: list[Mark] = []
        markers = []
        if overlay.trajectories:
            trajectories = [self.to_fractions(*trajectory.T) for trajectory in overlay.trajectories]
            # A NaN point separates one trajectory from the next.
            line = np.vstack([np.vstack([trajectory, (np.nan, np.nan)]) for trajectory in trajectories])[:-1]
            marks += [Curve(line, colours.field, 4), Curve(line, colours.text)]
            if len(trajectories) == 1:
                markers += [Marker(point, 4, colours.text, colours.text) for point in line]
        if overlay.kernel:
            x, y, radius = overlay.kernel
            radii = [radius / (axis.high - axis.low or 1) for axis in (self.x_axis, self.y_axis)]
            circle = self.to_fractions(x, y) + np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)]) * radii
            marks.append(Curve(circle, colours.text, 1.2, is_dashed=True))
        for point, colour in zip(self.to_fractions(*overlay.centres.T), overlay.centre_colours, strict=True):
            markers.append(Marker(point, 11, to_qcolor(colour), colours.text))
        if self.marker is not None:
            markers.append(Marker(self.to_fractions(*self.marker), 8, "white", "black"))
        return [*marks, Markers(markers)]

    def get_data_rows(self) -> DataRows:
        overlay = self.overlay
        series = {self.point_name: self.points, "mode": overlay.modes, "centre": overlay.centres}
        series |= {f"path {index + 1}": trajectory for index, trajectory in enumerate(overlay.trajectories)}
        rows = [(name, x, y) for name, points in series.items() for x, y in points.tolist()]
        return [("series", self.x_axis.title, self.y_axis.title), *rows]

    def _create_legend(self) -> list[LegendEntry]:
        """Return an entry for the points, and one for each kind of annotation that is shown."""
        colours, overlay = theme.colours, self.overlay
        entries = {
            LegendEntry(f"{self.point_name}, coloured by region", colours.disabled, "square"): True,
            LegendEntry("mode (opaque)", colours.text, "square"): len(overlay.modes),
            LegendEntry("centre", colours.text, "disc"): len(overlay.centres) and not overlay.kernel,
            LegendEntry("path", colours.text): len(overlay.trajectories),
            LegendEntry("kernel", colours.text, "dashes"): overlay.kernel,
        }
        return [entry for entry, is_shown in entries.items() if is_shown]

    def _on_pressed(self, position: QPointF) -> None:
        if (index := self.find_nearest_point(self.points, position)) is not None:
            self.point_clicked.emit(index)
