"""The base class of the plots that have axes."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QEvent, QMarginsF, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QFocusEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from segstudio.core.arrays import Array
from segstudio.gui.plots.axis import Axis, Tick
from segstudio.gui.plots.export import DataRows
from segstudio.gui.plots.legend import ColourBar, LegendEntry, layout_legend, measure_colour_bar
from segstudio.gui.plots.marks import Mark
from segstudio.gui.plots.menu import NAVIGATION_HELP, PlotMenu
from segstudio.gui.plots.navigation import PlotNavigator
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import set_help_text

if TYPE_CHECKING:
    from segstudio.gui.plots.canvas import PlotCanvas

HANDLE_DISTANCE = 6
"""How near the pointer must be to a draggable line, in pixels."""

_DATA_LAYER, _OVERLAY_LAYER = 0, 1
_MAX_ZOOM = 1000
_THROTTLE_SECONDS = 0.15
_RIGHT_MARGIN = 8
_NUMERIC_TICK_SPACING = 64
_STYLE_EVENTS = QEvent.Type.PaletteChange, QEvent.Type.StyleChange, QEvent.Type.FontChange


class Chart(QWidget):
    """A plot with two axes, zoom, pan and a context menu.

    A subclass sets `x_axis`, `y_axis` and any `legend` or `colour_bar`, describes what to draw in `create_data_marks`
    and `create_overlay_marks`, and calls `schedule_redraw` after a change. There are three coordinate systems: data
    values, axis fractions from 0 to 1, and positions in the widget.
    """

    shows_pane_numbers = False

    def __init__(self, name: str, help_text: str, *, is_zoom_horizontal: bool = False) -> None:
        super().__init__()
        self.x_axis, self.y_axis = Axis(), Axis()
        self.legend: Sequence[LegendEntry] = ()
        self.colour_bar: ColourBar | None = None
        self.aspect_ratio: float | None = None
        """The width of `plot_rect` divided by its height, or None to fill the widget."""
        self.canvas: PlotCanvas | None = None
        """None until the chart is visible and has data."""
        self._has_data = self._is_data_stale = self._is_overlay_stale = self._is_view_stale = False
        self._cached_plot_rect: tuple[object, QRectF] = None, QRectF()
        self._redraw_timer = QTimer(self, singleShot=True)
        self._redraw_time = -_THROTTLE_SECONDS
        self._redraw_timer.timeout.connect(self._redraw)
        self.navigator = PlotNavigator(
            self, lambda _: self.plot_rect, self.is_on_handle, max_zoom=_MAX_ZOOM, is_horizontal_only=is_zoom_horizontal
        )
        self.navigator.view_changed.connect(self._schedule_view_update)
        PlotMenu(self, self.navigator, self._paint_export, self.get_data_rows)
        self.setMinimumSize(120, 90)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setMouseTracking(True)
        set_help_text(self, name, f"{help_text}\n{NAVIGATION_HELP}")

    def create_data_marks(self) -> list[Mark]:
        """Return the marks that depend only on the data and the theme."""
        raise NotImplementedError

    def create_overlay_marks(self) -> list[Mark]:
        """Return the marks in front of the data. They are recreated whenever a highlight or the view changes."""
        return []

    def get_data_rows(self) -> DataRows:
        """Return the plotted data for CSV export, header first."""
        raise NotImplementedError

    def is_on_handle(self, position: QPointF) -> bool:
        """Return whether a drag from `position` moves a part of the chart instead of panning it."""
        return False

    def handle_hover(self, position: QPointF | None) -> None:
        """Respond to the pointer at `position`, which is None when it leaves the chart."""

    def schedule_redraw(self, *, is_new_data: bool = False) -> None:
        """Recreate all marks before the next paint, and reset the zoom if `is_new_data`."""
        if is_new_data:
            self._has_data = True
            self.navigator.reset_zoom()
        self._is_data_stale = True
        self._schedule_view_update()

    def schedule_throttled_redraw(self, *, is_new_data: bool = False) -> None:
        """Like `schedule_redraw`, but at least `_THROTTLE_SECONDS` after the previous redraw.

        It is for a chart that follows a drag in another widget, whose frames it would otherwise delay.
        """
        self.schedule_redraw(is_new_data=is_new_data)
        self._redraw_timer.start(round(1000 * max(self._redraw_time + _THROTTLE_SECONDS - time.monotonic(), 0)))

    def schedule_marks_redraw(self) -> None:
        """Recreate all marks before the next paint, but keep the axes and the legend."""
        self._is_data_stale = True
        self.schedule_overlay_redraw()

    def schedule_overlay_redraw(self) -> None:
        """Recreate only the overlay marks before the next paint."""
        self._is_overlay_stale = True
        self._redraw_timer.start(0)

    @property
    def plot_rect(self) -> QRectF:
        """The rectangle inside the axes, in widget coordinates."""
        legend_texts = [entry.text for entry in self.legend]
        extras = legend_texts, self.colour_bar and self.colour_bar.axis, self.aspect_ratio
        key = self.size(), self.font(), self.x_axis, self.y_axis, self.visible_rect, extras
        if key != self._cached_plot_rect[0]:
            self._cached_plot_rect = key, self._compute_plot_rect()
        return self._cached_plot_rect[1]

    @property
    def visible_rect(self) -> QRectF:
        """The axis fractions in view. Its `top()` is the lowest y fraction."""
        rect = self.navigator.visible_rect
        return QRectF(rect.left(), 1 - rect.bottom(), rect.width(), rect.height())

    def to_fractions(self, xs: Any, ys: Any) -> Array:
        """Map data values to (..., 2) axis fractions. Values beyond an axis are clamped to its end."""
        return np.stack(np.broadcast_arrays(self.x_axis.to_fractions(xs), self.y_axis.to_fractions(ys)), -1)

    def to_positions(self, fractions: Array) -> Array:
        """Map (..., 2) axis `fractions` to positions in the widget."""
        plot_rect, visible = self.plot_rect, self.visible_rect
        scale = plot_rect.width() / visible.width(), -plot_rect.height() / visible.height()
        return (fractions - (visible.left(), visible.top())) * scale + (plot_rect.left(), plot_rect.bottom())

    def map_to_position(self, x: float, y: float) -> QPointF:
        """Return the widget position of the data values `x` and `y`."""
        return QPointF(*self.to_positions(self.to_fractions(x, y)).tolist())

    def map_to_values(self, position: QPointF) -> tuple[float, float]:
        """Return the x and y data values at `position`, clamped to the axes."""
        unit_point = self.navigator.to_unit_point(position)
        return self.x_axis.to_value(unit_point.x()), self.y_axis.to_value(1 - unit_point.y())

    def find_nearest_point(self, points: Array, position: QPointF, max_distance: float = 12) -> int | None:
        """Return the index of the (N, 2) data point nearest to `position`, if it is within `max_distance` pixels."""
        distances = np.hypot(*(self.to_positions(self.to_fractions(*points.T)) - position.toTuple()).T)
        indices = np.flatnonzero(distances <= max_distance)
        return int(indices[distances[indices].argmin()]) if len(indices) else None

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.canvas is None:
            with QPainter(self) as painter:
                painter.setPen(QColor(theme.colours.accent if self.hasFocus() else theme.colours.border))
                painter.setBrush(QColor(theme.colours.field))
                painter.drawRect(self.rect().adjusted(0, 0, -1, -1))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.handle_hover(event.position())

    def leaveEvent(self, event: QEvent) -> None:
        self.handle_hover(None)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_view()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_view()

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._schedule_view_update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._schedule_view_update()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() in _STYLE_EVENTS:
            self.schedule_redraw()

    def _schedule_view_update(self) -> None:
        self._is_view_stale = True
        self.schedule_overlay_redraw()
        if self.canvas is None:
            self.update()

    def _update_view(self) -> None:
        """Update an existing canvas at once, so that no frame is painted with an outdated layout."""
        self._schedule_view_update()
        if self.canvas:
            self._redraw()

    def _redraw(self) -> None:
        """Bring the canvas up to date, creating it first if needed. A hidden chart waits until it is shown."""
        if not (self._has_data and self.isVisible()):
            return
        if self.canvas is None:
            from segstudio.gui.plots.canvas import PlotCanvas

            self.canvas = PlotCanvas(self)
            self.canvas.lower()
            self.canvas.show()
            self.update()
        if self._is_view_stale:
            self.canvas.setGeometry(self.rect())
            self.canvas.set_axes((self.x_axis, self.y_axis), (self._compute_x_ticks(), self._compute_y_ticks()))
            outer_rect = self.plot_rect.marginsAdded(self._compute_margins())
            self.canvas.unused_margins = QMarginsF(outer_rect.left(), 0, 0, self.height() - outer_rect.bottom())
            self.canvas.set_view(self.plot_rect, self.visible_rect, self.hasFocus())
            self.canvas.set_legend(self._position_legend(outer_rect.top()), self.colour_bar, self.plot_rect)
        if self._is_data_stale:
            self.canvas.set_marks(_DATA_LAYER, self.create_data_marks())
        if self._is_overlay_stale:
            self.canvas.set_marks(_OVERLAY_LAYER, self.create_overlay_marks())
        self._is_view_stale = self._is_data_stale = self._is_overlay_stale = False
        self._redraw_time = time.monotonic()

    def _paint_export(self, painter: QPainter) -> None:
        self._redraw()
        if self.canvas:
            self.canvas.set_view(self.plot_rect, self.visible_rect, has_focus=False)
            self.canvas.paint_scene(painter)
            self._schedule_view_update()

    def _layout_legend(self) -> list[tuple[LegendEntry, QRectF]]:
        """Return the legend's layout from the origin. It leaves six lines of text for the plot and its axis."""
        max_row_count = max(self.height() // self.fontMetrics().height() - 6, 1)
        return layout_legend(self.legend, self.fontMetrics(), self.width() - _RIGHT_MARGIN, max_row_count)

    def _position_legend(self, top: float) -> list[tuple[LegendEntry, QRectF]]:
        """Return the legend's layout below `top`, aligned with the left of `plot_rect` if there is space."""
        layout = self._layout_legend()
        left = min(self.plot_rect.left(), self.width() - 2 - max((rect.right() for _, rect in layout), default=0))
        return [(entry, rect.translated(left, top)) for entry, rect in layout]

    def _compute_plot_rect(self) -> QRectF:
        margins = self._compute_margins()
        rect = QRectF(self.rect()).marginsRemoved(margins)
        width, height = max(rect.width(), 1), max(rect.height(), 1)
        if self.aspect_ratio:
            width, height = min(width, height * self.aspect_ratio), min(height, width / self.aspect_ratio)
        left, top = rect.left() + max(rect.width() - width, 0) // 2, rect.top() + max(rect.height() - height, 0) // 2
        return QRectF(left, top, max(width, 1), max(height, 1))

    def _compute_margins(self) -> QMarginsF:
        """Return the space that the axes, the legend and the colour bar need around `plot_rect`."""
        metrics = self.fontMetrics()
        line_height = self.fontMetrics().height()
        left = max((metrics.horizontalAdvance(text) + 7 for _, text in self._compute_y_ticks()), default=_RIGHT_MARGIN)
        left += (line_height + 4) * bool(self.y_axis.title)
        bottom = line_height * (bool(self.x_axis.title) + (self.x_axis.category_ticks != ())) + 5
        top = max((rect.bottom() + 4 for _, rect in self._layout_legend()), default=line_height // 2)
        right = measure_colour_bar(self.colour_bar, metrics) if self.colour_bar else _RIGHT_MARGIN
        return QMarginsF(left, top, right, bottom)

    def _compute_x_ticks(self) -> list[Tick]:
        """Return as many ticks as fit. One whose label would cross the edge of the widget has no label."""
        measure_text, visible = self.fontMetrics().horizontalAdvance, self.visible_rect
        category_widths = (measure_text(text) + 8 for _, text in self.x_axis.category_ticks or ())
        max_count = int(self.plot_rect.width()) // max(category_widths, default=_NUMERIC_TICK_SPACING)
        ticks = []
        for fraction, text in self.x_axis.compute_ticks(visible.left(), visible.right(), max_count):
            x = self.to_positions(np.array([fraction, 0]))[0]
            half_width = measure_text(text) / 2
            ticks.append((fraction, text if half_width <= x <= self.width() - half_width else ""))
        return ticks

    def _compute_y_ticks(self) -> list[Tick]:
        """Return every category, or numeric ticks that are at least two lines apart."""
        categories, visible = self.y_axis.category_ticks, self.visible_rect
        height = self.height() - max((rect.bottom() for _, rect in self._layout_legend()), default=0)
        max_count = len(categories) if categories else int(height) // (3 * self.fontMetrics().height())
        return self.y_axis.compute_ticks(visible.top(), visible.bottom(), max_count)
