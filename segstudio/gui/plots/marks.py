"""Descriptions of what a chart draws, which need no pyqtgraph.

Positions are axis fractions, with (0, 0) at the bottom left of the unzoomed chart. Sizes are in logical pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtGui import QColor

from segstudio.core.arrays import Array, Bytes

type Colour = QColor | str


class Curve(NamedTuple):
    """A line through (N, 2) `points`, optionally filled down to the x axis. A NaN point leaves a gap."""

    points: Array
    colour: Colour
    width: float = 1.6
    is_dashed: bool = False
    fill: Colour | None = None


class Segments(NamedTuple):
    """Lines between the (N, 2, 2) `endpoints`, in (N, 3) RGB `colours`."""

    endpoints: Array
    colours: Bytes
    width: float = 1


class Raster(NamedTuple):
    """An (H, W, 4) RGBA image that fills the unzoomed chart, with its first row at the top."""

    rgba: Bytes
    is_smooth: bool = False
    """Whether it is interpolated when enlarged."""


class Bars(NamedTuple):
    """Rectangles between two (N, 2) arrays of opposite corners."""

    starts: Array
    stops: Array
    fills: Sequence[Colour]


class PointCloud(NamedTuple):
    """Thousands of small dots at (N, 2) `points`, in (N, 4) RGBA `colours`."""

    points: Array
    colours: Bytes
    diameter: float = 2


class Marker(NamedTuple):
    """An outlined disc, which may overlap the frame of the chart."""

    point: Array
    diameter: float
    fill: Colour
    outline: Colour


class Markers(NamedTuple):
    """Discs, from back to front."""

    markers: Sequence[Marker]


class Label(NamedTuple):
    """Plain text, which may overlap the frame of the chart."""

    point: Array
    text: str
    colour: Colour
    anchor: tuple[float, float] = (0.5, 0.5)
    """The part of the text's box that lies at `point`: (0, 0) is its top left corner, and (1, 1) its bottom right."""
    fill: Colour | None = None


type Mark = Curve | Segments | Raster | Bars | PointCloud | Markers | Label
