"""Descriptions of a figure's panels. They are immutable, so that a worker thread can draw them."""

from collections.abc import Sequence
from typing import NamedTuple

from segstudio.core.arrays import Array, Bytes, Ints
from segstudio.core.pixel_size import PixelSize
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.image_adjustment import NO_ADJUSTMENT, ImageAdjustment
from segstudio.engine.rendering.overlay import Overlay
from segstudio.engine.rendering.render import RenderOptions

type Rgba = tuple[float, float, float, float]
"""A colour with components from 0 to 1."""


class ImageContent(NamedTuple):
    """The image of `pyramid`, with the regions of `overlay` if it is set."""

    pyramid: DisplayPyramid
    overlay: Overlay | None = None
    render_options: RenderOptions = RenderOptions()
    box: tuple[float, float, float, float] | None = None
    """The left, top, right and bottom of the area to show, within the image. None is the whole image."""
    pixel_size: PixelSize | None = None
    adjustment: ImageAdjustment = NO_ADJUSTMENT
    selected_labels: Ints | None = None
    marks: Array | None = None
    """The argument of `Overlay.create_layer` of that name."""
    rgba: Bytes | None = None
    """Translucent (H, W, 4) pixels of any size, stretched over the whole image."""
    trajectory: Array | None = None
    """(N, 2) image coordinates, drawn as a line that ends in a dot."""

    @property
    def visible_box(self) -> tuple[float, float, float, float]:
        height, width = self.pyramid.colours.shape[:2]
        return self.box or (0, 0, width, height)

    @property
    def aspect_ratio(self) -> float:
        left, top, right, bottom = self.visible_box
        return (right - left) / (bottom - top)


class PlotAxis(NamedTuple):
    """An axis that shows the fractions `start` to `stop`, with the fraction and the label of each of `ticks`."""

    title: str
    start: float
    stop: float
    ticks: Sequence[tuple[float, str]]
    has_grid: bool


HIDDEN_AXIS = PlotAxis("", 0, 1, (), has_grid=False)


class PlotLines(NamedTuple):
    """Polylines, each of (N, 2) axis fractions in which NaN leaves a gap. `width` is in logical pixels."""

    lines: Sequence[Array] | Array
    colours: Sequence[Rgba] | Array
    width: float = 1
    is_dashed: bool = False


class PlotPolygons(NamedTuple):
    """Filled polygons, each of (N, 2) axis fractions."""

    polygons: Sequence[Array] | Array
    colours: Sequence[Rgba]


class PlotPoints(NamedTuple):
    """Discs at (N, 2) axis fractions, with `diameters` in logical pixels."""

    points: Array
    diameters: Array
    colours: Sequence[Rgba] | Array
    outline_colours: Sequence[Rgba] = ()


class PlotText(NamedTuple):
    """Plain text at `point`. `anchor` is the part of its box that lies there, with (0, 0) at the top left."""

    point: Array
    text: str
    colour: Rgba
    anchor: tuple[float, float]
    fill: Rgba | None


class PlotRaster(NamedTuple):
    """(H, W, 4) RGBA `pixels` that cover the fractions 0 to 1 of both axes, with the first row at the top."""

    pixels: Bytes
    is_smooth: bool = False


type PlotShape = PlotLines | PlotPolygons | PlotPoints | PlotText | PlotRaster


class PlotLegendEntry(NamedTuple):
    """A `symbol`, which is "line", "dashes", "disc" or "square", followed by plain `text`."""

    text: str
    colour: Rgba
    symbol: str


class PlotColourBar(NamedTuple):
    """The (N, 4) RGBA `colours` of evenly spaced values from the low to the high end of `axis`."""

    axis: PlotAxis
    colours: Bytes


class PlotContent(NamedTuple):
    """A plot: two axes, and `shapes` from back to front."""

    x_axis: PlotAxis
    y_axis: PlotAxis
    shapes: Sequence[PlotShape]
    legend: Sequence[PlotLegendEntry] = ()
    colour_bar: PlotColourBar | None = None
    aspect_ratio: float | None = None
    """The width of the area inside the axes divided by its height, or None to fill the cell."""


type PanelContent = ImageContent | PlotContent


class ScoreLine(NamedTuple):
    """A line of a caption that states the rounded `value` of the metric `metric_name`."""

    metric_name: str
    value: float
    text: str


class Caption(NamedTuple):
    """Plain `text` whose first line is a heading. The lines that equal one of `bold_lines` are bold too."""

    text: str = ""
    bold_lines: frozenset[str] = frozenset()
    score_lines: tuple[ScoreLine, ...] = ()


class Panel(NamedTuple):
    """One cell of a figure's grid."""

    content: PanelContent
    caption: Caption = Caption()
