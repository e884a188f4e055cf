"""Reuse of a frame's pixels after a pan, which then renders only the exposed strips, and after a zoom."""

from collections.abc import Callable

import numpy as np

from segstudio.core.arrays import Array
from segstudio.engine.rendering.display_pyramid import resample_argb
from segstudio.engine.rendering.viewport import Viewport

type PixelIndex = tuple[slice, slice]
type AreaRenderer = Callable[[Viewport, PixelIndex], Array]
"""Returns the pixels of a part of a viewport, given that part and its index in the viewport's pixels."""

_MAX_OFFSET_ERROR = 1e-4


def scroll_pixels(
    previous_pixels: Array, previous_viewport: Viewport, viewport: Viewport, render_area: AreaRenderer, padding: int = 0
) -> Array:
    """Return the packed ARGB pixels of `viewport`, copying those that it shares with `previous_viewport`.

    `render_area` renders the others. It renders all of `viewport` if the zoom differs, the offset is not a whole number
    of screen pixels, or less than half is shared. `padding` is the width in screen pixels of the border within which
    its result depends on the extent of the area.
    """
    width, height = viewport.width, viewport.height
    offsets = (previous_viewport.x - viewport.x) * viewport.zoom, (previous_viewport.y - viewport.y) * viewport.zoom
    dx, dy = map(round, offsets)
    left, right = _find_shared_range(dx, previous_viewport.width, width, padding)
    top, bottom = _find_shared_range(dy, previous_viewport.height, height, padding)
    is_aligned = (
        viewport.zoom == previous_viewport.zoom and abs(offsets[0] - dx) + abs(offsets[1] - dy) < _MAX_OFFSET_ERROR
    )
    if not is_aligned or 2 * (right - left) * (bottom - top) < width * height:
        return render_area(viewport, np.s_[:, :])
    pixels = np.empty((height, width), np.uint32)
    pixels[top:bottom, left:right] = previous_pixels[top - dy : bottom - dy, left - dx : right - dx]
    strips = (0, 0, width, top), (0, bottom, width, height), (0, top, left, bottom), (right, top, width, bottom)
    for x0, y0, x1, y1 in strips:
        if x0 < x1 and y0 < y1:
            x, y = max(x0 - padding, 0), max(y0 - padding, 0)
            area = Viewport(
                viewport.x + x / viewport.zoom,
                viewport.y + y / viewport.zoom,
                viewport.zoom,
                min(x1 + padding, width) - x,
                min(y1 + padding, height) - y,
            )
            area_pixels = render_area(area, np.s_[y : y + area.height, x : x + area.width])
            pixels[y0:y1, x0:x1] = area_pixels[y0 - y : y1 - y, x0 - x : x1 - x]
    return pixels


def rescale_pixels(previous_pixels: Array, previous_viewport: Viewport, viewport: Viewport) -> Array | None:
    """Return the packed ARGB pixels of `viewport`, interpolated from `previous_pixels` at another zoom.

    Return None if `viewport` extends beyond `previous_viewport` by more than the rounding to screen pixels.
    """
    x, y, zoom, width, height = previous_viewport
    source = viewport._replace(x=(viewport.x - x) * zoom, y=(viewport.y - y) * zoom, zoom=viewport.zoom / zoom)
    left, top, right, bottom = source.compute_image_box()
    is_covered = max(-left, -top, right - width, bottom - height) <= 1 + 1 / source.zoom
    return resample_argb(previous_pixels, source) if is_covered else None


def _find_shared_range(offset: int, previous_length: int, length: int, padding: int) -> tuple[int, int]:
    """Return the part of `range(length)` that `previous_length` pixels from `offset` cover, less `padding` inside."""
    start, stop = offset + padding if offset > 0 else 0, offset + previous_length
    return start, max(stop - padding if stop < length else length, start)
