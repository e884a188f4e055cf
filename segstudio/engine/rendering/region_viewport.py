"""The relation between a viewport of a plane and the working region that methods compute on."""

import math
from collections.abc import Callable

from segstudio.core.arrays import Array
from segstudio.core.slide import PlaneRegion, Slide, choose_factor
from segstudio.engine.rendering.viewport import Viewport

MAX_REGION_LENGTH = 2048
"""The length, in its own pixels, above which a region's resolution is halved."""
_MIN_VISIBLE_LENGTH = 512
_GRID_SPACING = 64


def composite_in_region(
    below: Array, viewport: Viewport, region: PlaneRegion, composite: Callable[[Array, Viewport], Array]
) -> Array:
    """Return `below`, the packed ARGB pixels of the plane's `viewport`, after `composite` has drawn over `region`.

    `composite` receives the part of `below` that shows `region` and its viewport in the pixels of `region`. It returns
    the new pixels of that part.
    """
    if not (clipped := viewport.clip_to_box(region.box)):
        return below
    area, left, top = clipped
    region_viewport = area.convert_to_level(*region.box[:2], region.factor)
    if (area.height, area.width) == below.shape:
        return composite(below, region_viewport)
    index = slice(top, top + area.height), slice(left, left + area.width)
    if (pixels := composite(part := below[index], region_viewport)) is part:
        return below
    out = below.copy()
    out[index] = pixels
    return out


def choose_visible_region(slide: Slide, viewport: Viewport, current_region: PlaneRegion | None = None) -> PlaneRegion:
    """Return a region that contains `viewport` at the screen's resolution or finer, as far as its size allows.

    `current_region` is returned if it qualifies, so that a small pan does not discard results.
    """
    x0, y0, x1, y1 = viewport.compute_image_box()
    x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, slide.width), min(y1, slide.height)
    length, screen_factor = max(x1 - x0, y1 - y0), 2 ** max(math.floor(-math.log2(viewport.zoom)), 0)
    # A small pane has a region of finer pixels than it shows, up to half of the maximum length.
    factor = max(
        min(screen_factor, choose_factor(2 * length, MAX_REGION_LENGTH)), choose_factor(length, MAX_REGION_LENGTH)
    )
    if factor >= slide.overview_factor:
        return slide.overview_region
    if current_region and current_region.factor == factor:
        left, top, right, bottom = current_region.box
        if left <= x0 and top <= y0 and x1 <= right and y1 <= bottom:
            return current_region
    dx, dy = (max(_MIN_VISIBLE_LENGTH * factor - length, 0) / 2 for length in (x1 - x0, y1 - y0))
    return _align_box(slide, (x0 - dx, y0 - dy, x1 + dx, y1 + dy), factor, _GRID_SPACING * factor)


def choose_drawn_region(slide: Slide, box: tuple[float, float, float, float]) -> PlaneRegion | None:
    """Return the part of `box` within `slide` at the finest factor that its size allows, or None if that is empty."""
    left, top, right, bottom = max(box[0], 0), max(box[1], 0), min(box[2], slide.width), min(box[3], slide.height)
    if right - left < 1 or bottom - top < 1:
        return None
    factor = choose_factor(max(right - left, bottom - top), MAX_REGION_LENGTH)
    return _align_box(slide, (left, top, right, bottom), factor, factor)


def _align_box(slide: Slide, box: tuple[float, float, float, float], factor: int, spacing: int) -> PlaneRegion:
    """Return the region of `box`, grown to multiples of `spacing` and clipped to `slide`."""
    left, top = (max(math.floor(value / spacing) * spacing, 0) for value in box[:2])
    right, bottom = (math.ceil(value / spacing) * spacing for value in box[2:])
    return PlaneRegion((left, top, min(right, slide.width), min(bottom, slide.height)), factor)
