"""Drawing a whole figure. matplotlib is slow to import, so `figure.py` imports this on first use."""

import io
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from segstudio.core.errors import ExportError
from segstudio.engine.runtime.context import RunContext
from segstudio.services.figures.image_drawing import draw_image, draw_scale_bar, get_content_legend
from segstudio.services.figures.layout import FigureLayout, Rectangle, compute_layout
from segstudio.services.figures.options import POINTS_PER_INCH, FigureOptions
from segstudio.services.figures.panels import ImageContent, Panel, PlotContent
from segstudio.services.figures.plot_drawing import draw_plot
from segstudio.services.figures.text import FONT_FAMILIES, LITERAL_TEXT

_MAX_PIXEL_COUNT, _MAX_SIDE_PIXEL_COUNT = 100_000_000, 32_000
_MIN_DPI = 8
"""FreeType rejects a font of less than one pixel."""
# Text stays text, and without a date or random ids the same figure gives the same bytes.
_STYLE = {
    "font.family": FONT_FAMILIES,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "SegStudio",
    "text.hinting": "none",
}
_SAVE_ARGUMENTS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": "SegStudio"}},
    "pdf": {"metadata": {"Creator": "SegStudio", "CreationDate": None}},
    "svg": {"metadata": {"Creator": "SegStudio", "Date": None}},
    "jpeg": {"pil_kwargs": {"quality": 80}},
}
_lock = threading.Lock()
"""matplotlib's settings are global."""


def draw_figure(
    panels: Sequence[Panel],
    options: FigureOptions,
    title: str,
    footer: str,
    format_name: str,
    max_size: tuple[int, int] | None,
    context: RunContext,
) -> bytes:
    """Return the figure encoded as `format_name`. `max_size` replaces the dpi by one that fits that many pixels."""
    legend: dict[str, int] = {}
    for panel in panels if options.has_legend else ():
        legend |= get_content_legend(panel.content) if isinstance(panel.content, ImageContent) else {}
    # A glyph that every font lacks is drawn as a box, so matplotlib's warning is suppressed.
    with _lock, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        context.check_cancelled()
        layout = compute_layout(panels, options, title, footer, legend)
        inches = layout.width / POINTS_PER_INCH, layout.height / POINTS_PER_INCH
        _check_pixel_count(*(round(side * options.dpi) for side in inches))
        dpi = max(min(max_size[0] / inches[0], max_size[1] / inches[1]), _MIN_DPI) if max_size else options.dpi
        if format_name in ("png", "jpeg"):  # matplotlib truncates the size in pixels.
            inches = (max(round(inches[0] * dpi), 1) + 1e-6) / dpi, (max(round(inches[1] * dpi), 1) + 1e-6) / dpi
        figure = Figure(inches, dpi, facecolor=options.colours.background)
        _draw_panels(figure, panels, layout, options, context)
        _draw_text(figure, layout, options)
        figure.savefig(buffer := io.BytesIO(), format=format_name, dpi=dpi, **_SAVE_ARGUMENTS[format_name])
        figure.clear()  # Its reference cycles would retain the pixels until the next garbage collection.
    return buffer.getvalue()


def _check_pixel_count(width: int, height: int) -> None:
    if width * height > _MAX_PIXEL_COUNT or max(width, height) > _MAX_SIDE_PIXEL_COUNT:
        raise ExportError(
            f"The figure would have {width:,} × {height:,} pixels; the limit is {_MAX_PIXEL_COUNT // 10**6} megapixels "
            f"and {_MAX_SIDE_PIXEL_COUNT:,} pixels a side. Reduce its size or its dpi."
        )


def _draw_panels(
    figure: Figure, panels: Sequence[Panel], layout: FigureLayout, options: FigureOptions, context: RunContext
) -> None:
    def add_axes(rectangle: Rectangle) -> Axes:
        left, top, width, height = rectangle
        return figure.add_axes(
            (left / layout.width, 1 - (top + height) / layout.height, width / layout.width, height / layout.height)
        )

    has_scale_bar = False
    for index, ((content, _), rectangle) in enumerate(zip(panels, layout.panel_rectangles, strict=True)):
        if isinstance(content, PlotContent):
            draw_plot(add_axes, content, rectangle, options)
        else:
            draw_image(axes := add_axes(rectangle), content, rectangle.width, options, context)
            if content.pixel_size and not has_scale_bar:
                draw_scale_bar(axes, content.pixel_size, content.visible_box[2] - content.visible_box[0], options)
                has_scale_bar = True
        context.report_progress((index + 1) / (len(panels) + 1))


def _draw_text(figure: Figure, layout: FigureLayout, options: FigureOptions) -> None:
    """Draw the text and the swatches of `layout`."""
    for line in layout.text_lines:
        figure.text(
            line.left / layout.width,
            1 - (line.top + line.font_size) / layout.height,
            line.text,
            size=line.font_size,
            weight="bold" if line.is_bold else "normal",
            color=options.colours.muted if line.is_muted else options.colours.text,
            **LITERAL_TEXT,
        )
    for (left, top, width, height), colour in layout.swatches:
        corner = left / layout.width, 1 - (top + height) / layout.height
        figure.add_artist(patches.Rectangle(corner, width / layout.width, height / layout.height, fc=f"#{colour:06x}"))
