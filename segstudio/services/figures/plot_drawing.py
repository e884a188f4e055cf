"""Drawing a plot panel as vectors, at the figure's font size."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from segstudio.services.figures.layout import Rectangle, TextLine, arrange_legend
from segstudio.services.figures.options import FigureOptions
from segstudio.services.figures.panels import (
    HIDDEN_AXIS,
    PlotAxis,
    PlotContent,
    PlotLegendEntry,
    PlotLines,
    PlotPoints,
    PlotPolygons,
    PlotRaster,
    PlotShape,
    PlotText,
)
from segstudio.services.figures.text import LINE_SPACING, LITERAL_TEXT, clean_text, measure_text

_FONT_SCALE = 0.8
_LEGEND_SCALES = 1, 0.85, 0.7, 0.6, 0.5
_WINDOW_FONT_SIZE = 13
"""In logical pixels. Discs keep their size relative to the text."""
_MAX_VECTOR_ITEM_COUNT = 20_000
"""A shape with more points or lines is rasterized, since viewers would draw it slowly."""


def draw_plot(
    add_axes: Callable[[Rectangle], Axes], content: PlotContent, cell: Rectangle, options: FigureOptions
) -> None:
    """Draw `content` in `cell`, with its legend above and its colour bar on the right."""
    font_size = _FONT_SCALE * options.font_size
    line_height = LINE_SPACING * font_size
    legend, colour_bar = (content.legend, content.colour_bar) if options.has_legend else ((), None)
    left = min(_measure_vertical_axis(content.y_axis, font_size), 0.6 * cell.width)
    right = _measure_vertical_axis(colour_bar.axis, font_size) + line_height if colour_bar else 1
    bottom = line_height * (bool(content.x_axis.title) + bool(content.x_axis.ticks))
    legend_lines, symbol_boxes = _fit_legend([entry.text for entry in legend], cell, font_size)
    top = legend_lines[-1].top + 1.5 * LINE_SPACING * legend_lines[-1].font_size if legend_lines else 0
    width, height = max(cell.width - left - right, 1), max(cell.height - top - bottom, 1)
    if ratio := content.aspect_ratio:
        width, height = min(width, height * ratio), min(height, width / ratio)
    # Unused height goes above the plot, so that its caption stays next to it.
    rectangle = Rectangle(cell.left + left, cell.top + cell.height - bottom - height, width, height)
    axes = add_axes(rectangle)
    for z_order, shape in enumerate(content.shapes, 3):
        _draw_shape(axes, shape, z_order, options)
    _draw_axes(axes, content.x_axis, content.y_axis, rectangle, options)
    if colour_bar:
        bar_rectangle = rectangle._replace(left=rectangle.left + width + 0.4 * line_height, width=0.6 * line_height)
        bar_axes = add_axes(bar_rectangle)
        bar_axes.imshow(colour_bar.colours[::-1, None], extent=(0, 1, 0, 1), aspect="auto", interpolation="none")
        bar_axes.yaxis.set(ticks_position="right", label_position="right")
        _draw_axes(bar_axes, HIDDEN_AXIS, colour_bar.axis._replace(has_grid=False), bar_rectangle, options)
    if legend_lines:
        legend_axes = add_axes(Rectangle(cell.left, rectangle.top - top, cell.width, top))
        legend_axes.set(xlim=(0, cell.width), ylim=(top, 0))
        legend_axes.set_axis_off()
        for entry, line, box in zip(legend, legend_lines, symbol_boxes, strict=False):
            _draw_legend_entry(legend_axes, entry, line, box, options)


def _fit_legend(names: Sequence[str], cell: Rectangle, font_size: float) -> tuple[list[TextLine], list[Rectangle]]:
    """Arrange `names` in the top third of `cell`, in a smaller font if needed. An ellipsis ends a truncated legend."""
    for scale in _LEGEND_SCALES:
        lines, symbol_boxes = arrange_legend(names, 0, cell.width, scale * font_size)
        lines = [line for line in lines if line.top + LINE_SPACING * line.font_size <= cell.height / 3]
        if len(lines) == len(names):
            return lines, symbol_boxes
    return [*lines[:-1], *(line._replace(text=f"{line.text} …") for line in lines[-1:])], symbol_boxes


def _measure_vertical_axis(axis: PlotAxis, font_size: float) -> float:
    """Return the width of the tick labels and the title of `axis`."""
    label_width = max((measure_text(label, font_size) + font_size / 2 for _, label in axis.ticks), default=0)
    return label_width + LINE_SPACING * font_size * bool(axis.title)


def _draw_axes(axes: Axes, x_axis: PlotAxis, y_axis: PlotAxis, rectangle: Rectangle, options: FigureOptions) -> None:
    """Set the ranges, ticks, titles and frame of `axes`, which covers `rectangle`."""
    colours, font_size = options.colours, _FONT_SCALE * options.font_size
    text_style: dict[str, Any] = {"color": colours.muted, **LITERAL_TEXT}
    for axis, data, length in ((axes.xaxis, x_axis, rectangle.width), (axes.yaxis, y_axis, rectangle.height)):
        axis.set_tick_params(length=0, pad=font_size / 3)
        ticks = _thin_ticks(data, length, font_size, is_horizontal=axis is axes.xaxis)
        labels = [clean_text(label) for _, label in ticks]
        axis.set_ticks([fraction for fraction, _ in ticks], labels, size=font_size, **text_style)
        title_size = font_size * min(length / max(measure_text(data.title, font_size), 1), 1)
        axis.set_label_text(clean_text(data.title), size=title_size, **text_style)
        axis.labelpad = font_size / 4
        if data.has_grid:
            axis.grid(color=colours.grid, linewidth=options.line_width / 2)
    axes.set(xlim=(x_axis.start, x_axis.stop), ylim=(y_axis.start, y_axis.stop), facecolor="none", axisbelow=True)
    axes.spines[:].set(color=colours.muted, linewidth=options.line_width / 2, zorder=2.5)


def _draw_legend_entry(
    axes: Axes, entry: PlotLegendEntry, line: TextLine, box: Rectangle, options: FigureOptions
) -> None:
    """Draw the symbol of `entry` in `box`, and its text as `line`. The units of `axes` are points."""
    style: dict[str, Any] = {"color": entry.colour, "clip_on": False}
    y = box.top + box.height / 2
    if marker := {"disc": "o", "square": "s"}.get(entry.symbol):
        axes.plot(box.left + box.width / 2, y, marker=marker, markersize=0.9 * box.width, markeredgewidth=0, **style)
    else:
        dashes = (1, 0.6) if entry.symbol == "dashes" else ()
        axes.plot([box.left, box.left + box.width], [y, y], linewidth=1.6 * options.line_width, dashes=dashes, **style)
    text, baseline = clean_text(line.text), line.top + line.font_size
    axes.text(line.left, baseline, text, size=line.font_size, color=options.colours.text, **LITERAL_TEXT)


def _thin_ticks(axis: PlotAxis, length: float, font_size: float, *, is_horizontal: bool) -> Sequence[tuple[float, str]]:
    """Return the ticks of `axis`, which is `length` points long, without those whose labels would overlap."""
    ticks, end = [], -float("inf")
    for fraction, label in sorted(axis.ticks):
        centre = (fraction - axis.start) / (axis.stop - axis.start) * length
        half_size = (measure_text(label, font_size) + font_size / 2 if is_horizontal else font_size) / 2
        if centre - half_size >= end and centre + half_size <= length + font_size:
            ticks.append((fraction, label))
            end = centre + half_size
    return ticks


def _draw_shape(axes: Axes, shape: PlotShape, z_order: int, options: FigureOptions) -> None:
    font_size = _FONT_SCALE * options.font_size
    match shape:
        case PlotLines(lines, colours, width, is_dashed):
            collection = LineCollection(
                list(lines),
                colors=list(colours),
                linewidths=width * options.line_width,
                linestyles="dashed" if is_dashed else "solid",
                zorder=z_order,
                rasterized=len(lines) > _MAX_VECTOR_ITEM_COUNT,
            )
            axes.add_collection(collection, autolim=False)
        case PlotPolygons(polygons, colours):
            axes.add_collection(
                PolyCollection(list(polygons), facecolors=colours, linewidths=0, zorder=z_order), autolim=False
            )
        case PlotPoints(points, diameters, colours, outline_colours):
            axes.scatter(
                points[:, 0],
                points[:, 1],
                s=(diameters * font_size / _WINDOW_FONT_SIZE) ** 2,
                facecolors=colours,
                edgecolors=outline_colours or "none",
                linewidths=options.line_width * bool(outline_colours),
                clip_on=not outline_colours,
                zorder=z_order,
                rasterized=len(points) > _MAX_VECTOR_ITEM_COUNT,
            )
        case PlotText(point, text, colour, (anchor_x, anchor_y), fill):
            # As in the window, an anchor beyond 0 to 1 offsets the text by a multiple of its size.
            text = clean_text(text)
            width = max(measure_text(line, font_size) for line in text.split("\n")) + font_size / 3
            height = LINE_SPACING * font_size * (text.count("\n") + 1)
            axes.annotate(
                text,
                tuple(point),
                ((0.5 - anchor_x) * width, (anchor_y - 0.5) * height),
                textcoords="offset points",
                ha="center",
                va="center" if "\n" in text else "center_baseline",
                size=font_size,
                color=colour,
                bbox=fill and {"facecolor": fill, "linewidth": 0, "pad": 1},
                zorder=z_order,
                annotation_clip=False,
                **LITERAL_TEXT,
            )
        case PlotRaster(pixels, is_smooth):
            interpolation = "bilinear" if is_smooth else "none"
            axes.imshow(pixels, extent=(0, 1, 0, 1), aspect="auto", interpolation=interpolation, zorder=z_order)
