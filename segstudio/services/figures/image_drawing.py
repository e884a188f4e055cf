"""Drawing an image panel: the image and the regions' fills as pixels, and all lines as vectors."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from segstudio.core.arrays import Array, Ints
from segstudio.core.partition import Partition
from segstudio.core.pixel_size import PixelSize
from segstudio.engine.rendering import comparison_views
from segstudio.engine.rendering.compositor import OPAQUE, LineStyle, composite_partition, sample_labels
from segstudio.engine.rendering.display_pyramid import unpack_argb
from segstudio.engine.rendering.overlay import SELECTED_HIGHLIGHT, OverlayStyle, ViewMode
from segstudio.engine.rendering.render import get_legend, render_background
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.services.figures.options import POINTS_PER_INCH, FigureOptions
from segstudio.services.figures.outlines import trace_outlines
from segstudio.services.figures.panels import ImageContent
from segstudio.services.figures.text import LITERAL_TEXT

_REGION_LINE_WIDTH = 1.2
"""The width in device-independent pixels of a region's default outline, which `FigureOptions.line_width` replaces."""
_HALO_WIDTH = 1.2
_CONSENSUS_WIDTH, _TRUTH_WIDTH, _CONSENSUS_WINDOW = 1.8, 3.2, 5
_MAX_TRACED_PIXEL_COUNT = 4_000_000
_MAX_SMOOTH_ZOOM = 5
_PATH_VERTEX_COUNT = 10_000
"""matplotlib holds the global interpreter lock while it draws one path, so a longer one would stall the window."""


def get_content_legend(content: ImageContent) -> dict[str, int]:
    """Return the 0xRRGGBB colour of each legend entry of `content`."""
    legend = get_legend(content.render_options) if content.overlay else {}
    has_selection = content.selected_labels is not None and content.selected_labels.any()
    return legend | ({"selected": SELECTED_HIGHLIGHT & 0xFFFFFF} if has_selection else {})


def draw_image(axes: Axes, content: ImageContent, width: float, options: FigureOptions, context: RunContext) -> None:
    """Draw `content` in `axes`, which is `width` points wide, with its pixels at the dpi of the axes' figure."""
    left, top, right, bottom = content.visible_box
    zoom = width / POINTS_PER_INCH * axes.figure.dpi / (right - left)
    viewport = Viewport(left, top, zoom, max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1))
    if content.overlay is None:
        pixels = content.pyramid.render_viewport(viewport, content.adjustment)
    else:
        pixels = _draw_regions(content, viewport, _OutlineDrawer(axes, content, width, options), context)
    axes.imshow(unpack_argb(pixels), extent=(left, right, bottom, top), interpolation="none", aspect="auto")
    if content.rgba is not None:
        image_height, image_width = content.pyramid.colours.shape[:2]
        axes.imshow(content.rgba, extent=(0, image_width, image_height, 0), interpolation="nearest", aspect="auto")
    if content.trajectory is not None and len(content.trajectory):
        for colour, factor in (("black", 2.6), ("white", 1.2)):
            line_width = factor * options.line_width
            axes.plot(*content.trajectory.T, "o-", c=colour, lw=line_width, ms=2 * line_width, markevery=[-1])
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def draw_scale_bar(axes: Axes, pixel_size: PixelSize, image_width: float, options: FigureOptions) -> None:
    """Draw a scale bar in the bottom right corner of `axes`, which shows `image_width` pixels."""
    length, label = pixel_size.choose_scale_bar(image_width / 4)
    right, bottom = 0.96, 0.05
    for colour, factor in (("black", 0.36), ("white", 0.22)):
        style: dict[str, Any] = {"c": colour, "lw": factor * options.font_size, "solid_capstyle": "butt"}
        axes.plot([right - length / image_width, right], [bottom] * 2, transform=axes.transAxes, **style)
    axes.annotate(
        label,
        (right, bottom),
        (-1, 0.6 * options.font_size),
        "axes fraction",
        "offset points",
        ha="right",
        size=0.85 * options.font_size,
        color="white",
        bbox={"facecolor": "#000000a0", "linewidth": 0, "pad": 1},
        **LITERAL_TEXT,
    )


class _OutlineDrawer:
    """Adds the boundaries of partitions to `axes`, traced on a grid that does not depend on the dpi."""

    def __init__(self, axes: Axes, content: ImageContent, width: float, options: FigureOptions) -> None:
        self._axes, self._points_per_pixel = axes, options.line_width / _REGION_LINE_WIDTH
        left, top, right, bottom = content.visible_box
        self.logical_zoom = width / self._points_per_pixel / (right - left)
        """Device-independent pixels per image pixel, if outlines are as wide as in the window."""
        step = max(math.sqrt((right - left) * (bottom - top) / _MAX_TRACED_PIXEL_COUNT), 0.5 / self.logical_zoom, 1)
        left, top = math.floor(left), math.floor(top)
        self.grid = Viewport(left, top, 1 / step, math.ceil((right - left) / step), math.ceil((bottom - top) / step))

    def sample_labels(self, partition: Partition) -> Ints:
        return sample_labels(partition, *self.grid.compute_sample_grid(partition.base.shape))

    def draw_outlines(self, labels: Ints, colours: Array, line: LineStyle) -> None:
        """Draw the boundaries of the sampled `labels` in `line`, in the ARGB `colours` of their pixels."""
        for colour, vertices, is_start in trace_outlines(labels, colours, self.logical_zoom < _MAX_SMOOTH_ZOOM):
            paths = _create_paths(vertices / self.grid.zoom + (self.grid.x, self.grid.y), is_start)
            strokes = [(line.halo, line.width + _HALO_WIDTH, 1.5)] * bool(line.halo) + [(colour, line.width, 1.6)]
            for path, (argb, width, z_order) in product(paths, strokes):
                patch = PathPatch(
                    path,
                    fill=False,
                    edgecolor=(f"#{argb & 0xFFFFFF:06x}", (argb >> 24) / 255 * line.opacity),
                    linewidth=width * self._points_per_pixel,
                    capstyle="round",
                    joinstyle="round",
                    snap=False,
                    zorder=z_order,
                )
                self._axes.add_artist(patch)  # `add_patch` would visit every vertex in Python, for the data limits.


def _create_paths(vertices: Array, is_start: Array) -> list[Path]:
    """Return the polylines in `vertices` as paths of about `_PATH_VERTEX_COUNT` vertices, each of whole polylines."""
    starts = np.flatnonzero(is_start)
    splits = starts[1:][np.diff(starts // _PATH_VERTEX_COUNT) > 0]
    codes = np.where(is_start, Path.MOVETO, Path.LINETO)
    return list(map(Path, np.split(vertices, splits), np.split(codes, splits), strict=True))


def _draw_regions(content: ImageContent, viewport: Viewport, drawer: _OutlineDrawer, context: RunContext) -> Array:
    """Draw the outlines of `content` with `drawer`, and return the packed ARGB pixels below them."""
    overlay, options = content.overlay, content.render_options
    assert overlay is not None
    style = overlay.adapt_style(replace(options.style, line_width=OverlayStyle.line_width), drawer.logical_zoom)
    # The window's instance caches arrays for its own viewport, on the main thread.
    consensus = options.consensus and comparison_views.BoundaryConsensus(options.consensus.partitions)
    options = options._replace(style=style, consensus=consensus)
    pixels = render_background(content.pyramid, overlay, options, viewport, 1, content.adjustment, has_lines=False)
    labels = drawer.sample_labels(overlay.partition)
    if consensus and style.view == ViewMode.TRUTH:
        line = LineStyle(_TRUTH_WIDTH, opacity=len(consensus.partitions) ** -0.6, halo=0)
        for reference in consensus.partitions:
            colours = np.full(labels.shape, comparison_views.TRUTH_COLOUR | OPAQUE, np.uint32)
            drawer.draw_outlines(drawer.sample_labels(reference), colours, line)
    elif consensus and style.view == ViewMode.CONSENSUS:
        radius = max(round(_CONSENSUS_WINDOW // 2 * drawer.grid.zoom / drawer.logical_zoom), 1)
        lookup = comparison_views.build_consensus_lookup(len(consensus.partitions)).astype(np.uint32) | OPAQUE
        vote_colours = lookup[consensus.count_votes(drawer.grid, 2 * radius + 1)]
        drawer.draw_outlines(labels, vote_colours, LineStyle(_CONSENSUS_WIDTH, halo=0))
    layers = [overlay.create_layer(style, 1, options.colour_indices, content.marks)]
    if content.selected_labels is not None and len(content.selected_labels):
        layers.append(overlay.create_selection_layer(style, 1, content.selected_labels))
    for layer in layers:
        context.check_cancelled()
        fill_layer = layer._replace(outlines=np.zeros_like(layer.outlines))
        pixels = composite_partition(pixels, viewport, overlay.partition, fill_layer, context)
        drawer.draw_outlines(labels, layer.outlines[labels], layer.line)
    return pixels
