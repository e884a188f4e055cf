"""Converting the window's plots to panels that a worker thread can draw."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import assert_never

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage

from segstudio.gui.plots import marks
from segstudio.gui.plots.axis import Axis
from segstudio.gui.plots.chart import Chart
from segstudio.gui.plots.legend import ColourBar
from segstudio.gui.plots.thumbnail_row import ThumbnailRow
from segstudio.gui.widgets import theme
from segstudio.services.figures.panels import (
    HIDDEN_AXIS,
    PlotAxis,
    PlotColourBar,
    PlotContent,
    PlotLegendEntry,
    PlotLines,
    PlotPoints,
    PlotPolygons,
    PlotRaster,
    PlotShape,
    PlotText,
    Rgba,
)

_MAX_NUMERIC_TICK_COUNT = 6
_get_foreground_colours = attrgetter("text", "muted", "disabled", "accent")


def capture_chart(chart: Chart, is_dark: bool) -> PlotContent:
    """Return what `chart` shows at its present zoom, in the colours of the dark or the light theme."""
    window_colours = _get_foreground_colours(theme.colours)
    with theme.override_colours(is_dark):
        chart_marks = [*chart.create_data_marks(), *chart.create_overlay_marks()]
        # A chart stores some colours of the window's theme, such as those of its legend.
        convert_colour = partial(
            _convert_colour, dict(zip(window_colours, _get_foreground_colours(theme.colours), strict=True))
        )
    visible = chart.visible_rect
    return PlotContent(
        _convert_axis(chart.x_axis, visible.left(), visible.right()),
        _convert_axis(chart.y_axis, visible.top(), visible.bottom()),
        [shape for mark in chart_marks for shape in _convert_mark(mark, visible, convert_colour)],
        [PlotLegendEntry(entry.text, convert_colour(entry.colour), entry.symbol) for entry in chart.legend],
        chart.colour_bar and _convert_colour_bar(chart.colour_bar),
        chart.aspect_ratio,
    )


def capture_thumbnail(row: ThumbnailRow, index: int) -> PlotContent:
    """Return the thumbnail `index` of `row` at its present zoom, with its colour bar if it has one."""
    qimage, visible = row.thumbnails[index].convertToFormat(QImage.Format.Format_RGBA8888), row.navigator.visible_rect
    pixels = np.frombuffer(qimage.constBits(), np.uint8).reshape(qimage.height(), qimage.width(), 4).copy()
    return PlotContent(
        HIDDEN_AXIS._replace(start=visible.left(), stop=visible.right()),
        HIDDEN_AXIS._replace(start=1 - visible.bottom(), stop=1 - visible.top()),
        [PlotRaster(pixels, is_smooth=not row.navigator.is_zoomed)],
        colour_bar=_convert_colour_bar(row.colour_bars[index]) if index < len(row.colour_bars) else None,
        aspect_ratio=qimage.width() / qimage.height(),
    )


def _convert_colour_bar(colour_bar: ColourBar) -> PlotColourBar:
    return PlotColourBar(_convert_axis(colour_bar.axis, 0, 1), colour_bar.colours)


def _convert_axis(axis: Axis, start: float, stop: float) -> PlotAxis:
    max_count = len(axis.category_ticks) if axis.category_ticks else _MAX_NUMERIC_TICK_COUNT
    return PlotAxis(axis.title, start, stop, axis.compute_ticks(start, stop, max_count), axis.category_ticks is None)


def _convert_colour(replacements: dict[str, str], colour: marks.Colour) -> Rgba:
    """Return `colour`, or its entry in `replacements`, with its own alpha."""
    qcolor = QColor(replacements.get(QColor(colour).name(), colour))
    return qcolor.redF(), qcolor.greenF(), qcolor.blueF(), QColor(colour).alphaF()


def _convert_mark(
    mark: marks.Mark, visible_rect: QRectF, convert_colour: Callable[[marks.Colour], Rgba]
) -> Iterator[PlotShape]:
    """Yield the shapes of `mark`. Markers and labels are not clipped, so those outside `visible_rect` are omitted."""
    contains_point = visible_rect.adjusted(-1e-9, -1e-9, 1e-9, 1e-9).contains
    match mark:
        case marks.Curve(points, colour, width, is_dashed, fill):
            if fill is not None and len(finite_points := points[np.isfinite(points).all(axis=1)]):
                polygon = np.vstack([finite_points, finite_points[[-1, 0]] * (1, 0)])
                yield PlotPolygons([polygon], [convert_colour(fill)])
            yield PlotLines([points], [convert_colour(colour)], width, is_dashed)
        case marks.Segments(endpoints, colours, width):
            yield PlotLines(endpoints, colours / 255, width)
        case marks.Raster(rgba, is_smooth):
            yield PlotRaster(rgba, is_smooth)
        case marks.Bars(starts, stops, fills):
            takes_stop = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], bool)
            yield PlotPolygons(np.where(takes_stop, stops[:, None], starts[:, None]), list(map(convert_colour, fills)))
        case marks.PointCloud(points, colours, diameter):
            yield PlotPoints(points, np.array([diameter]), colours / 255)
        case marks.Markers(all_markers):
            if markers := [marker for marker in all_markers if contains_point(*marker.point.tolist())]:
                yield PlotPoints(
                    np.array([marker.point for marker in markers]),
                    np.array([marker.diameter for marker in markers]),
                    [convert_colour(marker.fill) for marker in markers],
                    [convert_colour(marker.outline) for marker in markers],
                )
        case marks.Label(point, text, colour, anchor, fill):
            if contains_point(*point.tolist()):
                fill_colour = None if fill is None else convert_colour(fill)
                yield PlotText(point, text, convert_colour(colour), anchor, fill_colour)
        case _:
            assert_never(mark)
