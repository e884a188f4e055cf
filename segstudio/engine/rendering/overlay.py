"""The view modes of a result, and the colours that each mode assigns to regions and boundaries."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from segstudio.core.arrays import Array, Bytes, Ints, as_read_only
from segstudio.core.display_settings import DisplaySettings
from segstudio.core.palette import get_distinct_colours
from segstudio.core.partition import Partition
from segstudio.engine.rendering.compositor import OPAQUE, Layer, LineStyle, composite_partition, sample_labels
from segstudio.engine.rendering.display_pyramid import DisplayPyramid, pack_argb
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.runtime.thread_pool import split_into_row_chunks


class ViewMode(StrEnum):
    """How a result is drawn over its image. The values are stored in settings and accepted by `--view`."""

    OUTLINES = "outlines"
    MEAN = "mean"
    COLOURS = "colours"
    ORIGINAL = "original"
    CONSENSUS = "consensus"
    ERRORS = "errors"
    TRUTH = "truth"


VIEW_TITLES = {
    ViewMode.OUTLINES: "Outlines",
    ViewMode.MEAN: "Mean colour",
    ViewMode.COLOURS: "Distinct colours",
    ViewMode.ORIGINAL: "Original",
    ViewMode.CONSENSUS: "Consensus",
    ViewMode.ERRORS: "Splits and merges",
    ViewMode.TRUTH: "Ground truth",
}
TRUTH_VIEWS = (ViewMode.ERRORS, ViewMode.TRUTH)

_DARK_HALO, _LIGHT_HALO = 0x60000000, 0x80FFFFFF
_MAX_DARK_COMPONENT = 0x60
# The opacity of the thin white boundaries of the view modes that have them.
_WHITE_LINE_OPACITIES = {ViewMode.COLOURS: 0.7, ViewMode.ERRORS: 0.85}
_REGION_WIDTH_FACTOR = 0.8  # Regions have many more boundaries than objects have.
_HIGHLIGHT_EXTRA_WIDTH = 0.75
_MARK_FILL_MASK = 0x40FFFFFF
_MAX_BOUNDARY_DENSITY = 0.25
"""The length of boundary per area, in device-independent pixels, above which outlines would hide the image."""
_MAX_SCATTERED_DENSITY = 0.08
"""The same for clusters that are scattered in specks, whose outlines hide the textured parts of an image sooner."""
_MIN_SCATTER_RATIO = 8
"""Regions count as scattered if their boundaries are this many times longer than those of as many equal squares."""
_DENSITY_SAMPLES_PER_AXIS = 48
_HOVER_HIGHLIGHT = 0xFFFFFFFF
SELECTED_HIGHLIGHT = 0xFF22D3EE
_SELECTED_FILLS = {ViewMode.OUTLINES: 0x4022D3EE, ViewMode.COLOURS: 0xB0E8FDFF}


@dataclass(frozen=True)
class OverlayStyle:
    """The view mode and the opacities (0 to 1) with which a result is drawn."""

    view: ViewMode = ViewMode.OUTLINES
    opacity: float = 0.55
    """The opacity of the fills in the view mode COLOURS."""
    line_opacity: float = 1.0
    """The opacity of the boundaries in the view mode OUTLINES."""
    line_colour: int = 0xFFE14D
    """The 0xRRGGBB colour of the boundaries in the view mode OUTLINES."""
    line_width: float = 1.5
    """The width of outlines in device-independent pixels."""
    fills_dense_regions: bool = True
    """Whether `Overlay.adapt_style` replaces boundaries that would hide the image by fills."""
    shows_boundaries: bool = True
    """False in a style whose boundaries `Overlay.adapt_style` has replaced."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """A partition with the colour sums of its base regions, so that a new cut needs no pass over the pixels."""

    partition: Partition
    colour_sums: Array
    """(base_count + 1, 4): the sums of red, green and blue, and the pixel count, of each base region."""
    base_boxes: Ints
    """(base_count + 1, 4): the left, top, right and bottom of each base region."""
    display: DisplaySettings
    """The display settings with which the summed colours were computed."""
    _densities: dict[int, float] = field(default_factory=dict, init=False, repr=False)
    """The results of `_estimate_boundary_density`, by step."""

    @classmethod
    def from_partition(cls, partition: Partition, pyramid: DisplayPyramid, context: RunContext) -> Overlay:
        """Return the overlay of `partition`, summing the display colours of `pyramid`. Call it on a worker thread."""
        sums = np.zeros((partition.base_count + 1, 4), np.int64)
        height, width = partition.base.shape
        boxes = np.full((partition.base_count + 1, 4), (width, height, 0, 0), np.int32)
        for rows in split_into_row_chunks(*partition.base.shape):
            context.check_cancelled()
            _sum_colours(partition.base[rows], as_read_only(pyramid.colours[rows]), sums)
            _extend_boxes(partition.base[rows], rows.start, boxes)
        overlay = cls(partition, sums, boxes, pyramid.display)
        # Drawing one pixel compiles the kernels here, so that the GUI thread never waits for the compiler.
        layer = overlay.create_layer(OverlayStyle(ViewMode.COLOURS), 1)
        composite_partition(pack_argb(pyramid.colours[:1, :1]), Viewport(0, 0, 1, 1, 1), partition, layer, context)
        return overlay

    def replace_partition(self, partition: Partition) -> Overlay:
        """Return a copy for `partition`, which is another cut of the same base regions."""
        return replace(self, partition=partition)

    @cached_property
    def mean_colours(self) -> Bytes:
        """(count + 1, 3): the mean RGB colour of each label."""
        *colours, areas = (np.bincount(self.partition.label_lookup, column) for column in self.colour_sums.T)
        return np.rint(np.column_stack(colours) / np.maximum(areas, 1)[:, None]).astype(np.uint8)

    def adapt_style(self, style: OverlayStyle, zoom: float) -> OverlayStyle:
        """Return `style`, or one with fills and no boundaries if those would cover much of the image.

        `zoom` is in device-independent pixels per image pixel. The result does not depend on the visible area.
        """
        if not style.fills_dense_regions or style.view not in (ViewMode.OUTLINES, *_WHITE_LINE_OPACITIES):
            return style
        step = max(round(1 / zoom), 1)
        if step not in self._densities:
            self._densities[step] = self._estimate_boundary_density(step)
        density = self._densities[step] / step
        square_grid_density = 2 * (self.partition.count / self.partition.base.size) ** 0.5
        is_scattered = density > _MIN_SCATTER_RATIO * square_grid_density
        if density / zoom <= (_MAX_SCATTERED_DENSITY if is_scattered else _MAX_BOUNDARY_DENSITY):
            return style
        if style.view == ViewMode.OUTLINES:
            style = replace(style, view=ViewMode.COLOURS, opacity=style.opacity * style.line_opacity)
        return replace(style, shows_boundaries=False)

    def create_layer(
        self, style: OverlayStyle, pixel_ratio: float, colour_indices: Ints | None = None, marks: Array | None = None
    ) -> Layer:
        """Return the fills and boundaries of all regions in `style`.

        `colour_indices` gives each label's index in the palette, and defaults to the representative of its region.
        `marks` holds an opaque ARGB colour for each label that is drawn in it instead, and 0 for the others.
        """
        fills, outlines = np.zeros((2, self.partition.count + 1), np.uint32)
        line = LineStyle(_REGION_WIDTH_FACTOR * style.line_width, pixel_ratio)
        if style.view == ViewMode.MEAN:
            fills = pack_argb(self.mean_colours[None])[0]
        elif style.view == ViewMode.COLOURS:
            indices = self.partition.region_representatives if colour_indices is None else colour_indices
            fills = pack_argb(get_distinct_colours(indices)[None])[0] & 0xFFFFFF | round(255 * style.opacity) << 24
        if style.view == ViewMode.OUTLINES:
            is_dark = max(style.line_colour.to_bytes(3)) <= _MAX_DARK_COMPONENT
            outlines[:] = style.line_colour | OPAQUE
            line = line._replace(opacity=style.line_opacity, halo=_LIGHT_HALO if is_dark else _DARK_HALO)
        elif style.view == ViewMode.TRUTH:
            outlines[:], line = OverlayStyle.line_colour | OPAQUE, line._replace(halo=0)
        elif style.view in _WHITE_LINE_OPACITIES and style.shows_boundaries:
            outlines[:], line = 0xFFFFFFFF, line._replace(opacity=_WHITE_LINE_OPACITIES[style.view], halo=0)
        if marks is not None:
            np.copyto(fills, marks & _MARK_FILL_MASK if style.shows_boundaries else marks, where=marks != 0)
            np.copyto(outlines, marks, where=(marks != 0) & style.shows_boundaries)
        fills[0] = outlines[0] = 0
        return Layer(fills, outlines, line)

    def create_selection_layer(self, style: OverlayStyle, pixel_ratio: float, labels: Array) -> Layer:
        """Return the layer that marks the regions `labels` as selected."""
        fill = _SELECTED_FILLS.get(style.view, 0)
        return self._create_highlight_layer(style, pixel_ratio, labels, fill, SELECTED_HIGHLIGHT)

    def create_hover_layer(self, style: OverlayStyle, pixel_ratio: float, label: int) -> Layer:
        """Return the layer that marks the region `label` as hovered."""
        return self._create_highlight_layer(style, pixel_ratio, label, 0, _HOVER_HIGHLIGHT)

    def _create_highlight_layer(
        self, style: OverlayStyle, pixel_ratio: float, labels: Array | int, fill: int, outline: int
    ) -> Layer:
        fills, outlines = np.zeros((2, self.partition.count + 1), np.uint32)
        fills[labels], outlines[labels] = fill, outline
        fills[0] = outlines[0] = 0
        boxes = self.base_boxes.take(np.flatnonzero(outlines.take(self.partition.label_lookup) != 0), axis=0)
        left, top = boxes[:, :2].min(axis=0, initial=max(self.partition.base.shape)).tolist()
        right, bottom = boxes[:, 2:].max(axis=0, initial=0).tolist()
        line = LineStyle(style.line_width + _HIGHLIGHT_EXTRA_WIDTH, pixel_ratio)
        return Layer(fills, outlines, line, box=(left, top, right, bottom))

    def _estimate_boundary_density(self, step: int) -> float:
        """Return the mean number of label changes from a pixel to those `step` to its right and `step` below it."""
        height, width = self.partition.base.shape
        # Random positions, because a regular grid could coincide with that of superpixels.
        fractions = np.sort(np.random.default_rng(0).random((2, _DENSITY_SAMPLES_PER_AXIS)))
        rows, columns = (fractions * [[height], [width]]).astype(np.int32)
        labels = sample_labels(self.partition, rows, columns)
        below = sample_labels(self.partition, np.minimum(rows + step, height - 1), columns)
        right = sample_labels(self.partition, rows, np.minimum(columns + step, width - 1))
        return float((labels != below).mean() + (labels != right).mean())


@kernel
def _extend_boxes(labels: Ints, top: int, boxes: Ints) -> None:
    """Extend the row of `boxes` of each of `labels`, which are the image's rows from `top`, to include its pixels."""
    (height, width) = labels.shape
    for y in range(height):
        row, start = labels[y], 0
        for stop in range(1, width + 1):
            if stop == width or row[stop] != row[start]:
                box = boxes[np.uint32(row[start])]
                box[0], box[1] = min(box[0], start), min(box[1], top + y)
                box[2], box[3] = max(box[2], stop), top + y + 1
                start = stop


@kernel
def _sum_colours(labels: Ints, colours: Bytes, sums: Array) -> None:
    """Add the RGB `colours` (H, W, 3) and the pixel count of each of `labels` (H, W) to its row of `sums`."""
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label_sums = sums[np.uint32(labels[y, x])]
            for channel in range(3):
                label_sums[channel] += colours[y, x, channel]
            label_sums[3] += 1
