"""Drawing a chart's axes and marks with pyqtgraph.

Importing pyqtgraph takes 0.2 s, so this module is imported after start-up.
"""

import html
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QMarginsF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsRectItem, QWidget

from segstudio.core.arrays import Array
from segstudio.gui.plots.axis import Axis, Tick
from segstudio.gui.plots.canvas_items import LegendItem, RasterItem, reset_svg_clip
from segstudio.gui.plots.legend import ColourBar, LegendEntry
from segstudio.gui.plots.marks import Bars, Colour, Curve, Label, Mark, Markers, PointCloud, Raster, Segments
from segstudio.gui.widgets import theme

# pyqtgraph renders a sprite for each distinct colour of a scatter plot. Above this count, colours are quantized.
_MAX_EXACT_COLOURS = 256
_COLOUR_STEP = 32
_TITLE_MARGIN = 2
# A smaller disc is blurred by anti-aliasing.
_MAX_SQUARE_DIAMETER = 3


class PlotCanvas(pg.GraphicsView):
    """A pyqtgraph view that only draws: mouse and key events go to its parent."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, background=None)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAcceptDrops(False)
        self.setStyleSheet("background: transparent")
        self._background = QGraphicsRectItem()
        self._axis_items = _AxisItem("bottom"), _AxisItem("left")
        # pyqtgraph's own menus are top-level widgets that would outlive the window.
        self._clipped_box, self._unclipped_box = (pg.ViewBox(enableMouse=False, enableMenu=False) for _ in range(2))
        self._unclipped_box.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape, False)
        self._legend_item = LegendItem()
        scene_items: list[Any] = [self._background, *self._axis_items, self._clipped_box, self._unclipped_box]
        for z_value, item in enumerate([*scene_items, self._legend_item]):
            item.setZValue(z_value)
            self.addItem(item)
        for axis_item in self._axis_items:
            axis_item.linkToView(self._clipped_box)
        self._items: dict[tuple[int, int, type], Any] = {}
        self._marks_by_layer: dict[int, Sequence[Mark]] = {}
        self._visible_rect = QRectF(0, 0, 1, 1)
        self.unused_margins = QMarginsF()
        """The space outside the axis titles, which `set_view` leaves empty."""

    def set_view(self, plot_rect: QRectF, visible_rect: QRectF, has_focus: bool) -> None:
        """Display the axis fractions in `visible_rect` within `plot_rect`, which is in widget coordinates."""
        self._visible_rect = visible_rect
        self._background.setRect(plot_rect.adjusted(-1, -1, 1, 1))
        self._background.setBrush(QColor(theme.colours.field))
        self._background.setPen(_get_pen(theme.colours.accent if has_focus else theme.colours.border))
        for view_box in (self._clipped_box, self._unclipped_box):
            view_box.setGeometry(plot_rect)
            view_box.setRange(visible_rect, padding=0)
        bottom_item, left_item = self._axis_items
        outer_rect = QRectF(self.rect()).marginsRemoved(self.unused_margins)
        bottom_item.setHeight(outer_rect.bottom() - plot_rect.bottom() - _TITLE_MARGIN)
        bottom_item.setGeometry(plot_rect.left(), plot_rect.bottom(), plot_rect.width(), bottom_item.fixedHeight)
        left_item.setWidth(plot_rect.left() - outer_rect.left() - _TITLE_MARGIN)
        left_item.setGeometry(
            outer_rect.left() + _TITLE_MARGIN, plot_rect.top(), left_item.fixedWidth, plot_rect.height()
        )

    def set_axes(self, axes: Sequence[Axis], ticks: Sequence[list[Tick]]) -> None:
        """Show the titles of the x and y `axes`, and the `ticks` of each."""
        for axis_item, axis, axis_ticks in zip(self._axis_items, axes, ticks, strict=True):
            axis_item.set_axis(axis, axis_ticks)

    def set_legend(
        self, legend: Sequence[tuple[LegendEntry, QRectF]], colour_bar: ColourBar | None, plot_rect: QRectF
    ) -> None:
        """Show each entry of `legend` in its rectangle, and any `colour_bar` to the right of `plot_rect`."""
        self._legend_item.set_contents(legend, colour_bar, plot_rect, QRectF(self.rect()), self.font())

    def set_marks(self, layer: int, marks: Sequence[Mark]) -> None:
        """Replace the marks of `layer`, reusing its graphics items. Higher layers are drawn in front."""
        self._marks_by_layer[layer] = marks
        self._update_layer(layer, self.devicePixelRatioF())

    def paint_scene(self, painter: QPainter) -> None:
        """Draw the whole canvas with `painter`, at the pixel ratio of its device."""
        self._prepare_items(painter.device().devicePixelRatioF(), is_export=True)
        try:
            self.render(painter, QRectF(self.rect()), self.rect())
        finally:
            self._prepare_items(self.devicePixelRatioF(), is_export=False)

    def _prepare_items(self, pixel_ratio: float, *, is_export: bool) -> None:
        """Update every item for a paint device. An export draws points as vector shapes, not as cached sprites."""
        for layer in self._marks_by_layer:
            self._update_layer(layer, pixel_ratio)
        for item in self._items.values():
            item.setExportMode(is_export, {"antialias": True})

    def _update_layer(self, layer: int, pixel_ratio: float) -> None:
        marks = self._marks_by_layer[layer]
        keys = [(layer, index, type(mark)) for index, mark in enumerate(marks)]
        for key, item in self._items.items():
            if key[0] == layer:
                item.setVisible(key in keys)
        for key, mark in zip(keys, marks, strict=True):
            if key not in self._items:
                self._items[key] = item = _ITEM_FACTORIES[type(mark)]()
                view_box = self._unclipped_box if isinstance(mark, Markers | Label) else self._clipped_box
                view_box.addItem(item, ignoreBounds=True)
                item.setZValue(layer + key[1] / (key[1] + 1))
            self._update_item(self._items[key], mark, pixel_ratio)

    def _update_item(self, item: Any, mark: Mark, pixel_ratio: float) -> None:
        """Show `mark` with `item`. Pen widths are in device pixels, so they are multiplied by `pixel_ratio`."""
        match mark:
            case Curve(points, colour, width, is_dashed, fill):
                fill_options = {"fillLevel": None} if fill is None else {"fillLevel": 0, "brush": _get_brush(fill)}
                item.setData(
                    *points.T,
                    pen=_get_pen(colour, width * pixel_ratio, is_dashed),
                    antialias=True,
                    connect="finite",
                    **fill_options,
                )
            case Segments():
                item.set_segments(mark, mark.width * pixel_ratio)
            case Raster():
                item.set_raster(mark)
            case Bars(starts, stops, fills):
                (x0, y0), (x1, y1) = starts.T, stops.T
                item.setOpts(x0=x0, y0=y0, x1=x1, y1=y1, brushes=[_get_brush(fill) for fill in fills])
            case PointCloud(points, colours, diameter):
                symbol = "s" if diameter <= _MAX_SQUARE_DIAMETER else "o"
                item.setData(pos=points, brush=_get_point_brushes(colours), pen=None, size=diameter, symbol=symbol)
            case Markers(markers):
                markers = [marker for marker in markers if self._is_in_view(marker.point)]
                item.setData(
                    pos=np.reshape([marker.point for marker in markers], (-1, 2)),
                    size=[round(marker.diameter) for marker in markers],
                    brush=[_get_brush(marker.fill) for marker in markers],
                    pen=[_get_pen(marker.outline, 1.5 * pixel_ratio) for marker in markers],
                )
            case Label(point, text, colour, anchor, fill):
                item.fill = QBrush() if fill is None else _get_brush(fill)
                item.textItem.document().setDocumentMargin(2)
                item.setText(text, colour)  # Unlike an axis title, this is plain text.
                item.setAnchor(anchor)
                item.setPos(*point.tolist())
                item.setVisible(self._is_in_view(point))

    def _is_in_view(self, point: Array) -> bool:
        return self._visible_rect.adjusted(-1e-9, -1e-9, 1e-9, 1e-9).contains(*point.tolist())


class _AxisItem(pg.AxisItem):
    """An axis whose ticks come from `Axis`, since the view's coordinates are fractions."""

    _content_key: object = None

    def set_axis(self, axis: Axis, ticks: list[Tick]) -> None:
        """Show the title of `axis` and `ticks`, in the colours of the theme. Equal arguments keep the cached layout."""
        content_key = axis.title, axis.category_ticks is None, ticks, theme.colours, self.font()
        if content_key == self._content_key:
            return
        self._content_key = content_key
        self.enableAutoSIPrefix(False)
        self.setStyle(tickLength=0, tickAlpha=255, tickTextOffset=4 if self.orientation == "left" else 1)
        self.setPen(QPen(Qt.PenStyle.NoPen))
        self.setTextPen(theme.colours.muted)
        self.setTickPen(_get_pen(theme.colours.hover) if axis.category_ticks is None else QPen(Qt.PenStyle.NoPen))
        self.setGrid(255)
        self.setLabel(html.escape(axis.title), **{"color": theme.colours.muted, "white-space": "pre"})
        self.setTicks([ticks])

    def boundingRect(self) -> QRectF:
        # pyqtgraph omits labels that cross this rectangle, such as those at the ends of the axis.
        return super().boundingRect().adjusted(-40, -10, 40, 10)


class _SegmentsItem(pg.GraphicsObject):
    """Lines in many colours. A PlotCurveItem has one pen, and a dendrogram would need hundreds of them."""

    def __init__(self) -> None:
        super().__init__()
        self._lines_by_colour: dict[int, list[QLineF]] = {}
        self._pen_width = 1.0
        self._has_diagonals = False

    def set_segments(self, segments: Segments, pen_width: float) -> None:
        """Replace the lines with `segments`, drawn `pen_width` device pixels wide."""
        self._lines_by_colour = {}
        self._pen_width = pen_width
        self._has_diagonals = bool(np.diff(segments.endpoints, axis=1).all(axis=2).any())
        for colour, line in zip(
            _pack_rgb(segments.colours).tolist(), segments.endpoints.reshape(-1, 4).tolist(), strict=True
        ):
            self._lines_by_colour.setdefault(colour, []).append(QLineF(*line))
        self.update()

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, 1, 1)

    def paint(self, painter: QPainter, *_: object) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, self._has_diagonals)
        for colour, lines in self._lines_by_colour.items():
            painter.setPen(_get_pen(QColor(colour), self._pen_width))
            painter.drawLines(lines)


class _MarkersItem(pg.ScatterPlotItem):
    """Discs that stay visible in an SVG export."""

    def paint(self, painter: QPainter, *arguments: object) -> None:
        reset_svg_clip(painter)
        super().paint(painter, *arguments)


_ITEM_FACTORIES = {
    Curve: pg.PlotCurveItem,
    Segments: _SegmentsItem,
    Raster: RasterItem,
    Bars: lambda: pg.BarGraphItem(x0=[], y0=[], x1=[], y1=[], pen=QPen(Qt.PenStyle.NoPen)),
    PointCloud: pg.ScatterPlotItem,
    Markers: _MarkersItem,
    Label: pg.TextItem,
}


def _pack_rgb(colours: Array) -> Array:
    """Return the first three components of (N, 3) or (N, 4) `colours` as 0xRRGGBB."""
    return colours[:, :3].astype(np.int64) @ (1 << 16, 1 << 8, 1)


def _get_point_brushes(colours: Array) -> Array:
    """Return an object array of brushes for (N, 4) RGBA `colours`, in which equal colours share one brush."""
    if len(np.unique(_pack_rgb(colours))) > _MAX_EXACT_COLOURS:
        colours = np.column_stack([colours[:, :3] // _COLOUR_STEP * _COLOUR_STEP + _COLOUR_STEP // 2, colours[:, 3]])
    palette, indices = np.unique(_pack_rgb(colours) | colours[:, 3].astype(np.int64) << 24, return_inverse=True)
    return np.array([_create_brush(argb) for argb in palette.tolist()], object)[indices]


def _get_brush(colour: Colour) -> QBrush:
    return _create_brush(QColor(colour).rgba())


def _get_pen(colour: Colour, width: float = 1, is_dashed: bool = False) -> QPen:
    return _create_pen(QColor(colour).rgba(), width, is_dashed)


# pyqtgraph caches sprites by the identity of the brush and the pen, so equal ones must be the same object.
@lru_cache(maxsize=4096)
def _create_brush(argb: int) -> QBrush:
    return QBrush(QColor.fromRgba(argb))


@lru_cache(maxsize=4096)
def _create_pen(argb: int, width: float, is_dashed: bool) -> QPen:
    style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
    return pg.mkPen(QColor.fromRgba(argb), width=width, style=style)
