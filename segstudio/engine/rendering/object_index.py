"""A spatial index of bounding boxes, and the drawing of objects that are too small on screen for an outline."""

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints, concatenate_ranges
from segstudio.engine.rendering.compositor import blend_over
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.jit import inline, kernel

_BAND_HEIGHT = 256
"""Also the largest side of a box that is indexed. Larger boxes are tested by every query."""
_LARGE_BOX_KEY = 1 << 62
_MIN_POINT_ALPHA, _MAX_POINT_ALPHA = 70, 210
# A point below one pixel is this many times as opaque as its coverage, so that sparse objects remain visible.
_COVERAGE_GAIN = 1.5
_MAX_SINGLE_PIXEL_SIZE = 1.7


class ObjectIndex:
    """The (N, 4) `boxes` of objects, sorted into horizontal bands, so that a query touches only those near its box."""

    def __init__(self, boxes: Array) -> None:
        left, top, right, bottom = boxes.astype(np.int64, copy=False).T
        is_large = np.maximum(right - left, bottom - top) > _BAND_HEIGHT
        keys = np.where(is_large, _LARGE_BOX_KEY, top // _BAND_HEIGHT << 32 | left)
        self._indices = keys.argsort().astype(np.int32)
        self._keys, self._boxes = keys[self._indices], np.ascontiguousarray(boxes[self._indices], np.int32)
        self._last_band = int(top.max(initial=0)) // _BAND_HEIGHT

    def find_objects(self, box: tuple[float, float, float, float]) -> Ints:
        """Return the indices of the objects whose box overlaps `box`, which is (left, top, right, bottom)."""
        rows = concatenate_ranges(*self._find_ranges(box))
        left, top, right, bottom = self._boxes[rows].T
        return self._indices[rows[(left < box[2]) & (right > box[0]) & (top < box[3]) & (bottom > box[1])]]

    def estimate_object_count(self, box: tuple[float, float, float, float]) -> int:
        """Return an upper bound on the number of objects that overlap `box`, without reading their boxes."""
        starts, stops = self._find_ranges(box)
        return int((stops - starts).sum())

    def composite_points(
        self, background: Array, viewport: Viewport, colours: Array, is_selected: Bools, max_size: float, padding: float
    ) -> tuple[Array, Ints]:
        """Draw the objects of at most `max_size` screen pixels as translucent dots, which add up to a density.

        Return the packed ARGB pixels, which are `background` itself if there is no dot, and the indices of the larger
        objects within `padding` screen pixels of `viewport`. `colours` (uint32 0xRRGGBB) and `is_selected` have an
        entry for each object.
        """
        starts, stops = self._find_ranges(viewport.compute_image_box(padding))
        pixels, large_indices = background.copy(), np.empty(int((stops - starts).sum()), np.int32)
        parameters = float(viewport.x), float(viewport.y), float(viewport.zoom), float(max_size), float(padding)
        point_count, large_count = _draw_points(
            self._boxes, self._indices, starts, stops, colours, is_selected, *parameters, pixels, large_indices
        )
        return pixels if point_count else background, large_indices[:large_count]

    def _find_ranges(self, box: tuple[float, float, float, float]) -> tuple[Array, Array]:
        """Return the starts and stops of the ranges of sorted boxes that may overlap `box`."""
        left, top = (max(int(value) - _BAND_HEIGHT, 0) for value in box[:2])
        right, bottom = (
            min(max(int(value) + 1, left), 2**31) for value, left in zip(box[2:], (left, top), strict=True)
        )
        bands = np.arange(top // _BAND_HEIGHT, min(bottom // _BAND_HEIGHT, self._last_band) + 1) << 32
        starts = self._keys.searchsorted(np.append(bands + left, _LARGE_BOX_KEY))
        return starts, self._keys.searchsorted(np.append(bands + right, _LARGE_BOX_KEY + 1))


@kernel
def _draw_points(
    boxes: Ints,
    indices: Ints,
    starts: Array,
    stops: Array,
    colours: Array,
    is_selected: Bools,
    view_x: float,
    view_y: float,
    zoom: float,
    max_size: float,
    padding: float,
    pixels: Array,
    large_indices: Ints,
) -> tuple[int, int]:
    """Blend the small `boxes` over `pixels`, list the other visible ones in `large_indices`, and return both counts."""
    height, width = pixels.shape
    point_count = large_count = 0
    for band in range(len(starts)):
        for row in range(np.uint64(starts[band]), np.uint64(stops[band])):
            x0, x1 = (boxes[row, 0] - view_x) * zoom, (boxes[row, 2] - view_x) * zoom
            y0, y1 = (boxes[row, 1] - view_y) * zoom, (boxes[row, 3] - view_y) * zoom
            if x1 < -padding or y1 < -padding or x0 > width + padding or y0 > height + padding:
                continue
            index, size = np.uint32(indices[row]), max(x1 - x0, y1 - y0)
            if size > max_size:
                large_indices[large_count] = index
                large_count += 1
                continue
            point_count += 1
            alpha = min(max(255 * _COVERAGE_GAIN * (x1 - x0) * (y1 - y0), _MIN_POINT_ALPHA), _MAX_POINT_ALPHA)
            colour = np.uint32(0xFFFFFFFF) if is_selected[index] else np.uint32(colours[index] | int(alpha) << 24)
            x, y = (x0 + x1) / 2, (y0 + y1) / 2
            if size >= _MAX_SINGLE_PIXEL_SIZE:
                _draw_ellipse(x, y, max(x1 - x, 0.5), max(y1 - y, 0.5), colour, pixels)
            elif 0 <= x < width and 0 <= y < height:
                column, pixel_row = np.uint32(x), np.uint32(y)
                pixels[pixel_row, column] = blend_over(colour, pixels[pixel_row, column])
    return point_count, large_count


@inline
def _draw_ellipse(x: float, y: float, radius_x: float, radius_y: float, colour: np.uint32, pixels: Array) -> None:
    """Blend `colour` over the `pixels` whose centre is in the ellipse around (`x`, `y`), at least one in each row."""
    height, width = pixels.shape
    for row in range(int(max(y - radius_y + 0.5, 0)), int(min(y + radius_y + 0.5, height))):
        half_width = max(radius_x * np.sqrt(max(1 - ((row + 0.5 - y) / radius_y) ** 2, 0)), 0.5)
        pixel_row = pixels[np.uint32(row)]
        for column in range(int(max(x - half_width + 0.5, 0)), int(min(x + half_width + 0.5, width))):
            pixel_row[np.uint32(column)] = blend_over(colour, pixel_row[np.uint32(column)])
