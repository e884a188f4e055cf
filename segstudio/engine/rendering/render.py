"""Rendering of a result in any view, for the screen and for export."""

from collections.abc import Sequence
from typing import NamedTuple

from segstudio.core.arrays import Array, Bytes, Ints
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.rendering import comparison_views
from segstudio.engine.rendering.comparison_views import BoundaryConsensus
from segstudio.engine.rendering.compositor import LineStyle, composite_partition
from segstudio.engine.rendering.display_pyramid import DisplayPyramid, unpack_argb
from segstudio.engine.rendering.image_adjustment import NO_ADJUSTMENT, ImageAdjustment
from segstudio.engine.rendering.overlay import Overlay, OverlayStyle, ViewMode
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext

_IMAGE_SIZE_PER_PIXEL_RATIO = 1400
_VIEW_BRIGHTNESS = {ViewMode.CONSENSUS: 0.5, ViewMode.ERRORS: 0.8, ViewMode.TRUTH: 0.7}


class RenderOptions(NamedTuple):
    """An overlay `style`, with the data that its view needs in addition to the result."""

    style: OverlayStyle = OverlayStyle()
    colour_indices: Ints | None = None
    """The palette index of each label, for the distinct colours view."""
    consensus: BoundaryConsensus | None = None
    """The results for the consensus view, or the references for the ground truth views."""
    overlaps: Sequence[ContingencyTable] = ()
    """The contingency table of the result with each reference."""


def render_background(
    pyramid: DisplayPyramid,
    overlay: Overlay,
    options: RenderOptions,
    viewport: Viewport,
    pixel_ratio: float,
    adjustment: ImageAdjustment = NO_ADJUSTMENT,
    has_lines: bool = True,
) -> Array:
    """Return the packed ARGB pixels below the region overlay: the image, with the marks of any comparison view.

    `viewport` must lie within the image. `pixel_ratio` scales the lines, and `adjustment` applies to the image only.
    If `has_lines` is false, the boundaries of a comparison view are omitted, for a caller that draws them as vectors.
    """
    partition, view, consensus = overlay.partition, options.style.view, options.consensus
    image_pixels = pyramid.render_viewport(viewport, adjustment)
    if consensus is None:
        return image_pixels
    if not has_lines and view != ViewMode.ERRORS:
        return comparison_views.convert_to_grey(image_pixels, _VIEW_BRIGHTNESS[view])
    line = LineStyle(options.style.line_width, pixel_ratio, halo=0)

    def render_shared_pixels() -> Array:
        grey = comparison_views.convert_to_grey(image_pixels, _VIEW_BRIGHTNESS[view])
        return comparison_views.composite_truth(grey, consensus, viewport, line) if view == ViewMode.TRUTH else grey

    pixels = consensus.get_cached((None, view), viewport, render_shared_pixels, (pyramid.display, adjustment, line))
    if view == ViewMode.CONSENSUS:
        return comparison_views.composite_consensus(pixels, partition, consensus, viewport, line)
    if view == ViewMode.ERRORS and options.overlaps:
        comparison_views.paint_errors(pixels := pixels.copy(), partition, consensus, options.overlaps, viewport)
    return pixels


def compute_background_padding(options: RenderOptions, pixel_ratio: float) -> int:
    """Return the width in screen pixels of the border in which `render_background` depends on the viewport's extent."""
    if options.style.view != ViewMode.CONSENSUS:
        return 0
    return comparison_views.compute_vote_radius(LineStyle(options.style.line_width, pixel_ratio))


def render_result(
    pyramid: DisplayPyramid,
    overlay: Overlay,
    options: RenderOptions,
    context: RunContext,
    zoom: float = 1,
    min_pixel_ratio: float = 1,
) -> Bytes:
    """Return the whole image with `overlay`, scaled by `zoom`, as (H, W, 3) RGB bytes.

    The style's line width is multiplied by a ratio that grows with the output size, from `min_pixel_ratio`.
    """
    height, width = (max(round(side * zoom), 1) for side in overlay.partition.base.shape)
    viewport = Viewport(0, 0, zoom, width, height)
    pixel_ratio = max(max(height, width) / _IMAGE_SIZE_PER_PIXEL_RATIO, min_pixel_ratio)
    background = render_background(pyramid, overlay, options, viewport, pixel_ratio)
    layer = overlay.create_layer(options.style, pixel_ratio, options.colour_indices)
    return unpack_argb(composite_partition(background, viewport, overlay.partition, layer, context))


def get_legend(options: RenderOptions) -> dict[str, int]:
    """Return the 0xRRGGBB colour of each legend entry of `options.style`. Only comparison views have entries."""
    if options.style.view == ViewMode.ERRORS:
        return {
            "split off": comparison_views.SPLIT_COLOUR,
            "merged": comparison_views.MERGED_COLOUR,
            "both": comparison_views.SPLIT_AND_MERGED_COLOUR,
            "missed": comparison_views.MISSED_COLOUR,
            "invented": comparison_views.INVENTED_COLOUR,
        }
    if options.style.view == ViewMode.TRUTH:
        return {"truth": comparison_views.TRUTH_COLOUR, "this run": OverlayStyle.line_colour}
    if options.style.view == ViewMode.CONSENSUS:
        return dict(zip(("one run", "some", "all"), comparison_views.CONSENSUS_COLOURS, strict=True))
    return {}
