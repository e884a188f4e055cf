"""Compositing of fills and anti-aliased outlines over an image, for the visible pixels only.

Each call draws one layer. Its labels come from a partition or from masks, and are sampled in horizontal strips.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.mask import Box
from segstudio.core.partition import Partition
from segstudio.engine.rendering.contours import BORDER_LABEL, CONTOUR_MARGIN, DistanceField, trace_labels
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.sample_grid import SampleGrid
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import float32, inline, kernel, prefetch
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

OPAQUE = 0xFF000000

_HALO_WIDTH = 1.0
# In device-independent pixels per image pixel. Outlines are smoothed up to the first, and exact from the second.
_MAX_SMOOTH_ZOOM, _MIN_EXACT_ZOOM = 3.5, 5.0
# A strip is large enough that its margin and its fixed cost are small parts of its time. A smaller viewport is one
# strip, because a second thread would cost more than it saves.
_STRIP_ROWS_PER_MARGIN, _STRIP_PIXEL_COUNT = 10, 160_000


class LineStyle(NamedTuple):
    """The shape of a layer's outlines: a line centred on the boundary, with a halo on both sides."""

    width: float
    """In device-independent pixels."""
    pixel_ratio: float = 1.0
    """Screen pixels per device-independent pixel."""
    opacity: float = 1.0
    halo: int = 0x78000000
    """The ARGB colour that keeps the line visible on an image of a similar colour, or 0."""
    dash_length: float = 0.0
    """The length of each dash and of each gap in device-independent pixels, or 0 for a solid line."""

    @property
    def line_extent(self) -> float:
        """The distance in screen pixels from the boundary within which a pixel's centre is touched by the line."""
        return self.width * self.pixel_ratio / 2 + 0.5

    @property
    def halo_extent(self) -> float:
        """The same distance for the line with its halo."""
        return self.line_extent + _HALO_WIDTH * self.pixel_ratio * bool(self.halo)


class Layer(NamedTuple):
    """The appearance of a layer. `fills` and `outlines` are uint32 ARGB lookup tables by label, with 0 for none."""

    fills: Array
    outlines: Array
    """Their alpha is replaced by the opacity of `line`."""
    line: LineStyle
    box: Box | None = None
    """An image box that contains every label that has a colour. Only its surroundings are processed."""


def composite_partition(
    background: Array, viewport: Viewport, partition: Partition, layer: Layer, context: RunContext
) -> Array:
    """Return `background`, the packed ARGB image in `viewport`, with the regions of `partition` drawn as `layer`.

    If nothing is drawn, `background` itself is returned.
    """
    shape = partition.base.shape
    return composite_labels(
        background, viewport, lambda grid: sample_labels(partition, *grid.clamp_coordinates(shape)), layer, context
    )


def composite_labels(
    background: Array, viewport: Viewport, get_labels: Callable[[SampleGrid], Ints], layer: Layer, context: RunContext
) -> Array:
    """Like `composite_partition`, for the regions of the new label array that `get_labels` returns for a grid."""
    has_outlines = layer.outlines.any()

    def draw_strip(grid: SampleGrid) -> tuple[Ints, DistanceField | None]:
        labels = _set_border(get_labels(grid))
        field = _create_field(grid, layer.line) if has_outlines else None
        return labels, field if field and trace_labels(labels, layer.outlines, field) else None

    return _composite_strips(background, viewport, draw_strip, layer, context)


def composite_masks(
    background: Array,
    viewport: Viewport,
    masks: MaskStack,
    layer: Layer,
    context: RunContext,
    clip: tuple[MaskStack, Bools] | None = None,
) -> Array:
    """Like `composite_partition`, for `masks` with unique labels from 1. Overlapping masks have whole outlines.

    `clip` holds other masks, and a table of the labels from which their pixels are removed.
    """
    is_clipped = clip[1] if clip else np.zeros(len(layer.fills), bool)

    def draw_strip(grid: SampleGrid) -> tuple[Ints, DistanceField] | None:
        rows, columns = grid.rows.coordinates, grid.columns.coordinates
        if not masks.overlaps_rows(rows):
            return None
        labels, field = _set_border(np.zeros(grid.shape, np.int32)), _create_field(grid, layer.line)
        clip_labels = np.zeros(grid.shape if clip else (0, 0), np.int32)
        if clip:
            clip[0].draw_labels(rows, columns, clip_labels)
        masks.trace_masks(rows, columns, labels, layer.outlines, is_clipped, clip_labels, field)
        return labels, field

    return _composite_strips(background, viewport, draw_strip, layer, context) if masks else background


def sample_labels(partition: Partition, rows: Ints, columns: Ints) -> Ints:
    """Return the labels of `partition` on the grid of `rows` x `columns`."""
    labels = np.empty((len(rows), len(columns)), np.int32)
    _sample_labels(partition.base, partition.label_lookup, rows, columns, labels)
    return labels


def _composite_strips(
    background: Array,
    viewport: Viewport,
    draw_strip: Callable[[SampleGrid], tuple[Ints, DistanceField | None] | None],
    layer: Layer,
    context: RunContext,
) -> Array:
    """Blend over `background` the labels and contours that `draw_strip` returns for each strip, or None if empty."""
    line, has_fills = layer.line, (layer.fills >> 24).any()
    if not (has_fills or layer.outlines.any()):
        return background
    if layer.box:
        if not (clipped := viewport.clip_to_box(layer.box, padding=line.halo_extent + 1)):
            return background
        viewport, left, top = clipped
        out, area = background.copy(), np.s_[top : top + viewport.height, left : left + viewport.width]
        out[area] = _composite_strips(background[area], viewport, draw_strip, layer._replace(box=None), context)
        return out
    margin = CONTOUR_MARGIN + math.ceil(line.halo_extent / max(viewport.zoom, 1))
    out = np.empty(background.shape, np.uint32)

    def composite_strip(strip: slice) -> None:
        strip_viewport = viewport._replace(y=viewport.y + strip.start / viewport.zoom, height=strip.stop - strip.start)
        grid = SampleGrid.from_viewport(strip_viewport, margin)
        labels, field = draw_strip(grid) or (None, None)
        pixels = out[strip]
        pixels[:] = background[strip]
        if labels is not None and has_fills:
            scratch = np.empty(viewport.width, np.uint32)
            _blend_fills(labels, grid.rows.sample_indices, grid.columns.sample_indices, layer.fills, scratch, pixels)
        if field:
            parameters = float32(line.line_extent), float32(line.halo_extent), float32(line.opacity)
            _blend_outlines(field.squared_distances, field.colours, *parameters, np.uint32(line.halo), pixels)

    min_rows = max(_STRIP_ROWS_PER_MARGIN * margin, _STRIP_PIXEL_COUNT // viewport.width)
    context.map(composite_strip, split_into_row_chunks(viewport.height, viewport.width, min_rows))
    return out


def _set_border(labels: Ints) -> Ints:
    labels[0] = labels[-1] = labels[:, 0] = labels[:, -1] = BORDER_LABEL
    return labels


def _create_field(grid: SampleGrid, line: LineStyle) -> DistanceField:
    fraction = (_MIN_EXACT_ZOOM - grid.spacing / line.pixel_ratio) / (_MIN_EXACT_ZOOM - _MAX_SMOOTH_ZOOM)
    smoothing, dash_length = min(max(fraction, 0), 1), line.dash_length * line.pixel_ratio
    return DistanceField.from_grid(grid, smoothing, line.halo_extent, line.line_extent - 0.25, dash_length)


@kernel
def _sample_labels(base: Ints, lookup: Ints, rows: Ints, columns: Ints, labels: Ints) -> None:
    for y in range(len(rows)):
        base_row, next_row, label_row = base[rows[y]], base[rows[min(y + 1, len(rows) - 1)]], labels[y]
        for x in range(len(columns)):
            prefetch(next_row, columns[x])  # When zoomed out, rows are too far apart for the hardware prefetcher.
            label_row[x] = lookup[np.uint32(base_row[np.uint32(columns[x])])]


@inline
def blend_over(colour: np.uint32, background: np.uint32) -> np.uint32:
    """Alpha-blend the ARGB `colour` over the opaque `background`.

    Red and blue are blended in one multiplication. The casts keep every vector lane 32 bits wide.
    """
    alpha = np.uint32((colour >> 24) + (colour >> 31))
    inverse_alpha = np.uint32(256 - alpha)
    red_blue = np.uint32(np.uint32(colour & 0xFF00FF) * alpha + np.uint32(background & 0xFF00FF) * inverse_alpha)
    green = np.uint32(np.uint32(colour & 0xFF00) * alpha + np.uint32(background & 0xFF00) * inverse_alpha)
    return np.uint32(np.uint32(red_blue >> 8) & 0xFF00FF | np.uint32(green >> 8) & 0xFF00 | 0xFF000000)


@kernel
def _blend_fills(labels: Ints, rows: Ints, columns: Ints, fills: Array, colours: Array, pixels: Array) -> None:
    """Blend over `pixels` the fills of `labels` at `rows` x `columns`. `colours` is scratch space for one row.

    The table lookups have a loop of their own, so that the blending loop vectorises.
    """
    for y in range(len(rows)):
        label_row, pixel_row = labels[rows[y]], pixels[y]
        if y == 0 or rows[y] != rows[y - 1]:
            for x in range(len(columns)):
                colours[x] = fills[np.uint32(label_row[np.uint32(columns[x])])]
        for x in range(len(columns)):
            pixel_row[x] = blend_over(colours[x], pixel_row[x])


@inline
def _compute_alpha(coverage: float, max_alpha: float) -> np.uint32:
    """Return `max_alpha` (0 to 255) times `coverage` clamped to [0, 1], in the alpha byte of an ARGB value."""
    coverage = coverage if coverage > float32(0) else float32(0)
    coverage = coverage if coverage < float32(1) else float32(1)
    return np.uint32(np.uint32(np.int32(coverage * max_alpha)) << 24)


@kernel
def _blend_outlines(
    squared_distances: Array,
    colours: Array,
    line_extent: float,
    halo_extent: float,
    opacity: float,
    halo: np.uint32,
    pixels: Array,
) -> None:
    """Blend the halo and the line over `pixels`. Each covers a pixel by its extent minus the pixel's distance."""
    line_alpha, halo_alpha = float32(255) * opacity, float32(halo >> 24) * opacity
    for y in range(len(pixels)):
        distance_row, colour_row, pixel_row = squared_distances[y], colours[y], pixels[y]
        for x in range(len(pixel_row)):
            distance = np.sqrt(distance_row[x])
            halo_colour = np.uint32(_compute_alpha(halo_extent - distance, halo_alpha) | np.uint32(halo & 0xFFFFFF))
            line_colour = np.uint32(_compute_alpha(line_extent - distance, line_alpha) | np.int32(colour_row[x]))
            pixel_row[x] = blend_over(line_colour, blend_over(halo_colour, pixel_row[x]))
