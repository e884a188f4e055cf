"""A histogram and a scatter plot of the objects' measurements, coloured by class."""

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication
from PySide6.QtWidgets import QApplication

from segstudio.core.arrays import Array, Bools
from segstudio.gui.measurements.rows import CLASS_COLUMN, NO_ROWS, ObjectRows
from segstudio.gui.plots.axis import Axis, create_translucent_colour
from segstudio.gui.plots.chart import HANDLE_DISTANCE, Chart
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.marks import Bars, Curve, Label, Mark, PointCloud
from segstudio.gui.widgets import theme

type ValueRange = tuple[float | None, float | None]
"""Inclusive limits. None leaves that end open."""

_MIN_BIN_COUNT, _MAX_BIN_COUNT = 12, 60
_BAR_GAP = 0.08
_Y_AXIS_SCALE = 1.15
_RANGE_ALPHA = 36
_MAX_LEGEND_ENTRIES = 6
_MAX_LEGEND_TEXT_WIDTH = 140
_POINT_DIAMETER = 5
_POINT_GRID_SIZE = 100
_MAX_EXACT_POINTS = 3000


class _ObjectChart(Chart):
    """A chart of ObjectRows with a legend of their classes and a highlighted selection."""

    def __init__(self, name: str, help_text: str, *, is_zoom_horizontal: bool) -> None:
        super().__init__(name, help_text, is_zoom_horizontal=is_zoom_horizontal)
        self.rows = NO_ROWS
        self._is_selected: Bools = np.zeros(0, bool)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def show_selection(self, is_selected: Bools) -> None:
        """Highlight the rows where `is_selected` is True."""
        self._is_selected = is_selected
        self.schedule_overlay_redraw()

    def _set_rows(self, rows: ObjectRows) -> None:
        if rows is not self.rows:
            self.rows, self._is_selected = rows, np.zeros(rows.count, bool)

    def _create_legend(self) -> list[Mark]:
        """Return a label for each class in the top right corner, below the button that resets the zoom."""
        if CLASS_COLUMN not in self.rows.table:
            return []
        corner = np.array(self.visible_rect.bottomRight().toTuple())
        fill = create_translucent_colour(theme.colours.field, 200)
        return [
            Label(
                corner,
                "■ " + self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _MAX_LEGEND_TEXT_WIDTH),
                QColor(colour),
                (1.03, -0.1 - index - 1.4 * self.navigator.is_zoomed),
                fill,
            )
            for index, (name, colour) in enumerate(self.rows.classes[:_MAX_LEGEND_ENTRIES])
        ]


class ObjectHistogram(_ObjectChart):
    """Stacked counts of one column by class, with a range that a drag sets."""

    range_dragged = Signal(object)
    """Carries a ValueRange, or None after a click that clears the range."""

    def __init__(self) -> None:
        super().__init__("Histogram", "Drag to choose a range of values, or move its limits.", is_zoom_horizontal=True)
        self._column = ""
        self._range: ValueRange | None = None
        self._bin_indices: Array = np.zeros(0, np.intp)
        """The bin of each row, or -1 if its value is not finite."""
        self._counts: Array = np.zeros((0, _MIN_BIN_COUNT), np.intp)
        """(classes, bins)."""
        self._anchor: float | None = None
        """The limit that stays fixed during the drag."""
        self._is_anchor_minimum = True
        self._press_x = 0.0
        self._is_handle_drag = False
        self.navigator.pressed.connect(self._on_pressed)
        self.navigator.dragged.connect(self._on_dragged)

    def show_column(self, rows: ObjectRows, column: str) -> None:
        """Plot `column` of `rows`. The zoom resets only if the axis changes."""
        self._set_rows(rows)
        values, previous_axis = rows.get_values(column), self.x_axis
        self.x_axis = Axis.from_values(rows.titles.get(column, ""), values)
        self._column, is_counted = column, rows.select_counted_rows(column)
        bin_count = int(np.clip(2 * np.sqrt(is_counted.sum()), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
        is_finite = np.isfinite(values)
        self._bin_indices = np.full(rows.count, -1)
        self._bin_indices[is_finite] = (self.x_axis.to_fractions(values[is_finite]) * bin_count).clip(max=bin_count - 1)
        cells = (rows.class_indices * bin_count + self._bin_indices)[is_finite & is_counted]
        self._counts = np.bincount(cells, minlength=len(rows.classes) * bin_count).reshape(-1, bin_count)
        self.y_axis = Axis("Count", 0, max(_Y_AXIS_SCALE * self._counts.sum(0).max(), 4), is_integer=True)
        self.schedule_redraw(is_new_data=self.x_axis != previous_axis)

    def show_range(self, value_range: ValueRange | None) -> None:
        """Shade `value_range`, or nothing for None."""
        self._range = value_range
        self.schedule_overlay_redraw()

    def is_on_handle(self, position: QPointF) -> bool:
        return self._find_handle(position) is not None

    def handle_hover(self, position: QPointF | None) -> None:
        is_on_handle = position is not None and self.is_on_handle(position)
        self.setCursor(Qt.CursorShape.SplitHCursor if is_on_handle else Qt.CursorShape.CrossCursor)

    def create_data_marks(self) -> list[Mark]:
        return [self._create_bars(self._counts, [QColor(colour) for _, colour in self.rows.classes])]

    def create_overlay_marks(self) -> list[Mark]:
        selected_bins = self._bin_indices[self.rows.select_counted_rows(self._column, self._is_selected)]
        counts = np.bincount(selected_bins[selected_bins >= 0], minlength=self._counts.shape[1])
        # One object among thousands would be less than a pixel high.
        heights = np.where(counts, np.maximum(counts, 0.03 * self.y_axis.high), 0)
        marks: list[Mark] = [self._create_bars(heights[None], [QColor(theme.colours.text)])]
        if self._range:
            left, right = self._range_fractions
            fill = create_translucent_colour(theme.colours.accent, _RANGE_ALPHA)
            marks.append(Bars(np.array([[left, 0]]), np.array([[right, 1]]), [fill]))
            marks += [Curve(np.array([[x, 0], [x, 1]]), theme.colours.accent, 2) for x in (left, right)]
        return marks + self._create_legend()

    def get_data_rows(self) -> DataRows:
        bin_count = self._counts.shape[1]
        edges = [self.x_axis.to_value(index / bin_count) for index in range(bin_count + 1)]
        header = f"{self.x_axis.title} from", "to", *(name for name, _ in self.rows.classes)
        return [header, *zip(edges[:-1], edges[1:], *self._counts.tolist(), strict=True)]

    @property
    def _range_fractions(self) -> list[float]:
        """The axis fractions of the range's limits. An open limit lies at the end of the axis."""
        limits = enumerate(self._range or ())
        return [float(end if limit is None else self.x_axis.to_fractions(limit)) for end, limit in limits]

    def _create_bars(self, counts: Array, fills: list[QColor]) -> Bars:
        """Return stacked bars for the (series, bins) `counts`, with one of `fills` for each series."""
        series, bins = np.nonzero(counts)
        tops = counts.cumsum(0)[series, bins]
        starts = np.column_stack(
            [(bins + _BAR_GAP) / counts.shape[1], (tops - counts[series, bins]) / self.y_axis.high]
        )
        stops = np.column_stack([(bins + 1 - _BAR_GAP) / counts.shape[1], tops / self.y_axis.high])
        return Bars(starts, stops, [fills[index] for index in series.tolist()])

    def _find_handle(self, position: QPointF) -> int | None:
        """Return 0 or 1 if the range's minimum or maximum is within HANDLE_DISTANCE of `position`."""
        distances = [abs(self.to_positions(np.array([x, 0]))[0] - position.x()) for x in self._range_fractions]
        return int(np.argmin(distances)) if distances and min(distances) <= HANDLE_DISTANCE else None

    def _map_to_limit(self, position: QPointF) -> float | None:
        """Return the value at `position`, rounded to the plot's resolution, or None beyond the ends of the data.

        An open limit also includes the more extreme objects of other images.
        """
        if not 0.03 < self.navigator.to_unit_point(position).x() < 0.97:
            return None
        value = self.map_to_values(position)[0]
        resolution = abs(self.map_to_values(position + QPointF(1, 0))[0] - value)
        return round(value, -int(np.floor(np.log10(resolution)))) if 0 < resolution < np.inf else value

    def _on_pressed(self, position: QPointF) -> None:
        handle, self._press_x = self._find_handle(position), position.x()
        self._is_handle_drag = handle is not None
        if self._range and handle is not None:
            self._anchor, self._is_anchor_minimum = self._range[1 - handle], handle == 1
        else:
            self._anchor, self._is_anchor_minimum = (
                self._map_to_limit(position),
                position.x() < self.plot_rect.center().x(),
            )
            self.range_dragged.emit(None)

    def _on_dragged(self, position: QPointF) -> None:
        if not self._is_handle_drag and abs(position.x() - self._press_x) < 3:
            return
        limit, anchor = self._map_to_limit(position), self._anchor
        if limit is not None and anchor is not None:
            is_anchor_minimum = anchor <= limit
        elif anchor is None:
            is_anchor_minimum = self._is_anchor_minimum
        else:
            is_anchor_minimum = self.navigator.to_unit_point(position).x() > 0.5
        self.range_dragged.emit((anchor, limit) if is_anchor_minimum else (limit, anchor))


class ObjectScatterPlot(_ObjectChart):
    """A point for each object in two columns. A click selects a point, and a drag selects those in a box."""

    rows_picked = Signal(object)
    """Carries a boolean array of the rows to select."""
    picking_finished = Signal()

    def __init__(self) -> None:
        help_text = "Each point is an object. Click one, or drag a box, to select. Shift adds to the selection."
        super().__init__("Scatter plot", help_text, is_zoom_horizontal=False)
        self.points: Array = np.empty((0, 2))
        self._fractions: Array = self.points
        self._press_position = QPointF()
        self._retained_selection: Bools = self._is_selected
        self._box: Array | None = None
        """The (2, 2) axis fractions of opposite corners of the dragged box."""
        self.navigator.pressed.connect(self._on_pressed)
        self.navigator.dragged.connect(self._on_dragged)
        self.navigator.released.connect(self._on_released)
        self.navigator.view_changed.connect(self.schedule_redraw)

    def show_columns(self, rows: ObjectRows, x_column: str, y_column: str) -> None:
        """Plot `y_column` of `rows` against `x_column`. The zoom resets only if an axis changes."""
        self._set_rows(rows)
        previous_axes, self._retained_selection = (self.x_axis, self.y_axis), self._is_selected
        self.points = np.column_stack([rows.get_values(x_column), rows.get_values(y_column)])
        self.x_axis = Axis.from_values(rows.titles.get(x_column, ""), self.points[:, 0])
        self.y_axis = Axis.from_values(rows.titles.get(y_column, ""), self.points[:, 1])
        self._fractions = np.where(np.isfinite(self.points), self.to_fractions(*self.points.T), np.nan)
        self.schedule_redraw(is_new_data=(self.x_axis, self.y_axis) != previous_axes)

    def create_data_marks(self) -> list[Mark]:
        return [self._create_points(self._find_drawn_rows(np.ones(self.rows.count, bool)))]

    def create_overlay_marks(self) -> list[Mark]:
        indices = self._find_drawn_rows(self._is_selected)
        ring_colours = np.tile(np.array(QColor(theme.colours.text).getRgb(), np.uint8), (len(indices), 1))
        marks: list[Mark] = [
            PointCloud(self._fractions[indices], ring_colours, _POINT_DIAMETER + 4),
            self._create_points(indices),
            *self._create_legend(),
        ]
        if self._box is not None:
            marks.append(
                Bars(self._box[:1], self._box[1:], [create_translucent_colour(theme.colours.accent, 2 * _RANGE_ALPHA)])
            )
        return marks

    def get_data_rows(self) -> DataRows:
        names = [self.rows.classes[index][0] for index in self.rows.class_indices.tolist()]
        return [("class", self.x_axis.title, self.y_axis.title), *zip(names, *self.points.T.tolist(), strict=True)]

    def _create_points(self, indices: Array) -> PointCloud:
        palette = np.array([QColor(colour).getRgb() for _, colour in self.rows.classes], np.uint8).reshape(-1, 4)
        return PointCloud(self._fractions[indices], palette[self.rows.class_indices[indices]], _POINT_DIAMETER)

    def _find_drawn_rows(self, is_included: Bools) -> Array:
        """Return the indices of the included rows in view. Of very many, return one for each cell of a fine grid."""
        view = self.visible_rect
        view_fractions = (self._fractions - view.topLeft().toTuple()) / view.size().toTuple()
        indices = np.flatnonzero(is_included & ((view_fractions >= 0) & (view_fractions <= 1)).all(1))
        if len(indices) <= _MAX_EXACT_POINTS:
            return indices
        grid = np.full((_POINT_GRID_SIZE + 1,) * 2, -1)
        grid[*(view_fractions[indices] * _POINT_GRID_SIZE).astype(np.intp).T] = indices
        return grid[grid >= 0]

    def _on_pressed(self, position: QPointF) -> None:
        is_additive = bool(QGuiApplication.keyboardModifiers() & Qt.KeyboardModifier.ShiftModifier)
        self._press_position, self._retained_selection = position, self._is_selected & is_additive
        is_selected = self._retained_selection.copy()
        if (index := self.find_nearest_point(self.points, position)) is not None:
            is_selected[index] = True
        self.rows_picked.emit(is_selected)
        if self.navigator.is_zoomed:  # The navigator reports this click only after the release.
            self.picking_finished.emit()

    def _on_dragged(self, position: QPointF) -> None:
        if (
            self._box is not None
            or (position - self._press_position).manhattanLength() >= QApplication.startDragDistance()
        ):
            corners = [self.to_fractions(*self.map_to_values(corner)) for corner in (self._press_position, position)]
            self._box = np.sort(corners, axis=0)
            is_inside = ((self._box[0] <= self._fractions) & (self._fractions <= self._box[1])).all(1)
            self.rows_picked.emit(is_inside | self._retained_selection)

    def _on_released(self) -> None:
        self._box = None
        self.schedule_overlay_redraw()
        if not self.navigator.is_zoomed:
            self.picking_finished.emit()
