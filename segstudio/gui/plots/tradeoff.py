"""Over-segmentation against under-segmentation: a point for each run, and a curve for each merge tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent
from PySide6.QtWidgets import QToolTip

from segstudio.core.arrays import Array
from segstudio.core.text_format import format_count
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import LegendEntry
from segstudio.gui.plots.marker_layout import separate_markers
from segstudio.gui.plots.marks import Curve, Label, Mark, Marker, Markers
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import format_tooltip
from segstudio.services.compare.ground_truth import RunScores
from segstudio.services.runs.run import Run

_PANE_DIAMETER, _RUN_DIAMETER = 16, 7
# Dark enough for white numbers, and light enough for the dark theme.
_METHOD_COLOURS = (
    0x1F77D0,
    0xD62F2F,
    0x2A9134,
    0xE07400,
    0x8E4FD1,
    0x0F9BA8,
    0xD6459B,
    0x8C5A3C,
    0x8F8F10,
    0x6B7280,
    0x4B4BB8,
    0x9E1B52,
    0x1B6B5A,
    0xC28A6B,
)


class TradeoffPoint(NamedTuple):
    """A run with its scores against the ground truth."""

    run: Run
    scores: RunScores
    pane_numbers: str
    """The numbers of the panes that show the run, or an empty string."""
    is_active: bool


def _get_method_colour(run: Run) -> QColor:
    # A method that is not installed takes the colour after the last.
    index = [*ALL_METHODS, run.recipe.method_name].index(run.recipe.method_name)
    return QColor(_METHOD_COLOURS[index % len(_METHOD_COLOURS)])


class TradeoffPlot(Chart):
    """The two conditional entropies that add up to each run's variation of information."""

    shows_pane_numbers = True

    run_clicked = Signal(object, object)
    """The clicked run, and the region count if the click was on its curve, or else None."""

    def __init__(self) -> None:
        help_text = (
            "The two halves of the variation of information: nearer the corner is better. Click a run or a curve."
        )
        super().__init__("Splitting against merging", help_text)
        self.entries: Sequence[TradeoffPoint] = []
        self.points: Array = np.empty((0, 2))
        self.curves: list[TradeoffPoint] = []
        """One entry for each distinct merge tree."""
        self.setMinimumHeight(180)
        self.navigator.zoom_anchor = (0, 1)  # The best runs are at the bottom left.
        self.navigator.pressed.connect(self._on_pressed)

    def show_entries(self, entries: Sequence[TradeoffPoint]) -> None:
        """Show `entries`. The zoom resets if their scores change, but not if only their panes do."""
        scores = [(entry.scores.values["splitting"], entry.scores.values["merging"]) for entry in entries]
        points = np.reshape(scores, (-1, 2))
        is_new_data = sorted(points.tolist()) != sorted(self.points.tolist())
        self.entries, self.points = entries, points
        self.curves = list({id(entry.scores.curve): entry for entry in entries if len(entry.scores.curve)}.values())
        curve_maxima = [entry.scores.curve[0, 2] for entry in self.curves]
        self.x_axis = Axis.from_values("splitting (bits)", [1, *1.1 * points[:, 0]], includes_zero=True)
        self.y_axis = Axis.from_values("merging (bits)", [0.5, *1.1 * points[:, 1], *curve_maxima], includes_zero=True)
        colours = {entry.run.recipe.method.title: _get_method_colour(entry.run) for entry in entries}
        self.legend = [LegendEntry(title, colour, "disc") for title, colour in colours.items()]
        if self.curves:
            self.legend.append(LegendEntry("all cuts", theme.colours.muted))
        self.schedule_throttled_redraw(is_new_data=is_new_data)

    def handle_hover(self, position: QPointF | None) -> None:
        is_clickable = position is not None and self._find_run(position)
        self.setCursor(Qt.CursorShape.PointingHandCursor if is_clickable else Qt.CursorShape.ArrowCursor)

    def create_data_marks(self) -> list[Mark]:
        return [
            Curve(self.to_fractions(*self._get_plotted_curve(entry)[:, 1:].T), _get_method_colour(entry.run))
            for entry in self.curves
        ]

    def create_overlay_marks(self) -> list[Mark]:
        """Return a disc for each run, numbered if a pane shows it. A displaced disc has a line to its scores."""
        run_markers: list[Marker] = []
        pane_marks: list[Mark] = []
        origin, corner = self.to_positions(np.array([(0, 0), (1, 1)]))
        centres = (self.compute_marker_centres() - origin) / (corner - origin)
        points = self.to_fractions(*self.points.T)
        is_displaced = ~np.isclose(centres, points, rtol=0, atol=1e-6).all(axis=1)
        lines = np.stack([points, centres, np.full_like(points, np.nan)], axis=1)[is_displaced].reshape(-1, 2)
        for entry, point in zip(self.entries, centres, strict=True):
            outline = theme.colours.text if entry.is_active else theme.colours.field
            marker = Marker(
                point, _PANE_DIAMETER if entry.pane_numbers else _RUN_DIAMETER, _get_method_colour(entry.run), outline
            )
            if entry.pane_numbers:
                pane_marks += [Markers([marker]), Label(point, entry.pane_numbers[:1], "white")]
            else:
                run_markers.append(marker)
        return [Curve(lines, theme.colours.text, 1), Markers(run_markers), *pane_marks]

    def compute_marker_centres(self) -> Array:
        """Return the (N, 2) widget position of each entry's disc, moved as little as needed to avoid overlaps."""
        diameters = np.array([_PANE_DIAMETER if entry.pane_numbers else _RUN_DIAMETER for entry in self.entries])
        return separate_markers(self.to_positions(self.to_fractions(*self.points.T)), diameters + 2, self.plot_rect)

    def get_data_rows(self) -> DataRows:
        rows: list[tuple[object, ...]] = [("series", "run", "pane", "regions", "splitting", "merging")]
        for entry, point in zip(self.entries, self.points.tolist(), strict=True):
            rows.append(("run", entry.run.title, entry.pane_numbers, entry.run.result.count, *point))
        for entry in self.curves:
            for region_count, *point in entry.scores.curve.tolist():
                rows.append(("curve", entry.run.title, "", int(region_count), *point))
        return rows

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (match := self._find_run(QPointF(event.pos()))):
            run, region_count = match
            text = f"{run.title}\n{run.count_text}"
            if region_count:
                text = f"{run.recipe.method.title} cut at {format_count(region_count, 'region')}"
            QToolTip.showText(event.globalPos(), format_tooltip(text), self)
            return True
        return super().event(event)

    def _on_pressed(self, position: QPointF) -> None:
        if match := self._find_run(position):
            self.run_clicked.emit(*match)

    def _get_plotted_curve(self, entry: TradeoffPoint) -> Array:
        """Return the (N, 3) region counts, splitting and merging scores of `entry` that are within the x axis."""
        return entry.scores.curve[entry.scores.curve[:, 1] <= self.x_axis.high]

    def _find_run(self, position: QPointF) -> tuple[Run, int | None] | None:
        """Return the run at `position`, with the region count if `position` is on its curve."""
        distances = np.hypot(*(self.compute_marker_centres() - position.toTuple()).T)
        if (distances <= _PANE_DIAMETER / 2 + 1).any():
            return self.entries[distances.argmin()].run, None
        for entry in self.curves:
            curve = self._get_plotted_curve(entry)
            if (index := self.find_nearest_point(curve[:, 1:], position)) is not None:
                return entry.run, int(curve[index, 0])
        return None
