"""Legends and colour bars, which state what the colours of a plot mean."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QLinearGradient, QPainter, QPen

from segstudio.core.arrays import Bytes
from segstudio.gui.plots.axis import Axis, to_qcolor
from segstudio.gui.plots.marks import Colour
from segstudio.gui.widgets import theme

COLOUR_BAR_FRACTIONS = np.linspace(0, 1, 65)
"""The fractions of its axis at which to sample a colour map for a `ColourBar`."""

_SYMBOL_WIDTH, _SYMBOL_GAP, _ENTRY_GAP = 12, 4, 10
_BAR_WIDTH, _BAR_GAP = 9, 5
_MAX_TICK_COUNT = 4


class LegendEntry(NamedTuple):
    """A symbol in `colour`, followed by plain `text`."""

    text: str
    colour: Colour
    symbol: Literal["line", "dashes", "disc", "square"] = "line"


class ColourBar(NamedTuple):
    """The (N, 4) RGBA `colours` of evenly spaced values from the low to the high end of `axis`."""

    axis: Axis
    colours: Bytes


def layout_legend(
    entries: Sequence[LegendEntry], metrics: QFontMetrics, width: int, max_row_count: int
) -> list[tuple[LegendEntry, QRectF]]:
    """Return `entries` with their rectangles, wrapped at `width` pixels.

    An ellipsis replaces the entries that need more than `max_row_count` rows.
    """
    layout: list[tuple[LegendEntry, QRectF]] = []
    x, row = 0, 0
    for entry in entries:
        text = metrics.elidedText(entry.text, Qt.TextElideMode.ElideRight, width - _SYMBOL_WIDTH - _SYMBOL_GAP)
        entry_width = _SYMBOL_WIDTH + _SYMBOL_GAP + metrics.horizontalAdvance(text)
        if x and x + entry_width > width:
            x, row = 0, row + 1
        if row == max_row_count:
            layout[-1] = LegendEntry("…", "transparent"), layout[-1][1]
            break
        layout.append((entry._replace(text=text), QRectF(x, row * metrics.height(), entry_width, metrics.height())))
        x += entry_width + _ENTRY_GAP
    return layout


def paint_legend_entry(painter: QPainter, entry: LegendEntry, rect: QRectF) -> None:
    """Paint the symbol and the text of `entry` in `rect`."""
    colour, centre = QColor(entry.colour), QPointF(rect.left() + _SYMBOL_WIDTH / 2, rect.center().y())
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    if entry.symbol == "disc":
        painter.drawEllipse(centre, 4, 4)
    elif entry.symbol == "square":
        painter.drawRect(QRectF(centre.x() - 5, centre.y() - 5, 10, 10))
    else:
        pen = QPen(colour, 2, c=Qt.PenCapStyle.FlatCap)
        if entry.symbol == "dashes":
            pen.setDashPattern([2, 2])
        painter.setPen(pen)
        painter.drawLine(QLineF(rect.left(), centre.y(), rect.left() + _SYMBOL_WIDTH, centre.y()))
    painter.setPen(QColor(theme.colours.text))
    _draw_text(painter, rect.left() + _SYMBOL_WIDTH + _SYMBOL_GAP, centre.y(), entry.text)


def measure_colour_bar(colour_bar: ColourBar, metrics: QFontMetrics) -> int:
    """Return the width in pixels of a vertical `colour_bar` with its labels and title."""
    ticks = colour_bar.axis.compute_ticks(0, 1, _MAX_TICK_COUNT)
    label_width = max((metrics.horizontalAdvance(text) for _, text in ticks), default=0)
    return _BAR_WIDTH + 3 * _BAR_GAP + label_width + metrics.height()


def paint_vertical_colour_bar(painter: QPainter, colour_bar: ColourBar, plot_rect: QRectF) -> None:
    """Paint `colour_bar` with its labels and title to the right of `plot_rect`."""
    metrics = painter.fontMetrics()
    bar = QRectF(plot_rect.right() + _BAR_GAP, plot_rect.top(), _BAR_WIDTH, plot_rect.height())
    _paint_gradient(painter, colour_bar.colours, bar, QLineF(bar.bottomLeft(), bar.topLeft()))
    for fraction, text in colour_bar.axis.compute_ticks(0, 1, _MAX_TICK_COUNT):
        _draw_text(painter, bar.right() + _BAR_GAP, bar.bottom() - fraction * bar.height(), text)
    painter.save()
    painter.translate(
        plot_rect.right() + measure_colour_bar(colour_bar, metrics) - metrics.height() / 2, bar.center().y()
    )
    painter.rotate(-90)
    _draw_text(painter, -metrics.horizontalAdvance(colour_bar.axis.title) / 2, 0, colour_bar.axis.title)
    painter.restore()


def paint_horizontal_colour_bar(painter: QPainter, colour_bar: ColourBar, rect: QRectF) -> None:
    """Paint `colour_bar` between the values of its two ends, on one line in `rect`."""
    low_text, high_text = (
        f"{value:,.0f}" if 10 <= abs(value) < 1e6 else f"{value:.2g}"
        for value in (colour_bar.axis.low, colour_bar.axis.high)
    )
    low_width, high_width = (painter.fontMetrics().horizontalAdvance(text) for text in (low_text, high_text))
    bar_length = max(rect.width() - low_width - high_width - 2 * _BAR_GAP, _BAR_WIDTH)
    bar = QRectF(rect.left() + low_width + _BAR_GAP, rect.center().y() - _BAR_WIDTH / 2, bar_length, _BAR_WIDTH)
    _paint_gradient(painter, colour_bar.colours, bar, QLineF(bar.topLeft(), bar.topRight()))
    _draw_text(painter, rect.left(), rect.center().y(), low_text)
    _draw_text(painter, bar.right() + _BAR_GAP, rect.center().y(), high_text)


def _paint_gradient(painter: QPainter, colours: Bytes, rect: QRectF, direction: QLineF) -> None:
    """Fill `rect` with `colours` along `direction`, and leave the pen in the colour of labels."""
    gradient = QLinearGradient(direction.p1(), direction.p2())
    for fraction, colour in zip(np.linspace(0, 1, len(colours)).tolist(), colours, strict=True):
        gradient.setColorAt(fraction, to_qcolor(colour))
    painter.setPen(QColor(theme.colours.border))
    painter.setBrush(gradient)
    painter.drawRect(rect)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(QColor(theme.colours.muted))


def _draw_text(painter: QPainter, left: float, centre_y: float, text: str) -> None:
    metrics = painter.fontMetrics()
    painter.drawText(QPointF(left, centre_y + (metrics.ascent() - metrics.descent()) / 2), text)
