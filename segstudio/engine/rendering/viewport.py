"""The rectangle of an image that a canvas shows."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Ints
from segstudio.core.mask import Box

_TIE_OFFSET = 1e-6


def compute_pixel_coordinates(start: float, screen_indices: Array, zoom: float) -> Ints:
    """Return the image pixel under the centre of each of `screen_indices`, on an axis that begins at `start`.

    A centre on the edge between two pixels gives the later one, however `start` was rounded.
    """
    return np.floor((screen_indices + 0.5) / zoom + (start + _TIE_OFFSET)).astype(np.int32)


class Viewport(NamedTuple):
    """A rectangle of `width` x `height` screen pixels whose top left corner is at (`x`, `y`) in the image."""

    x: float
    y: float
    zoom: float
    """Screen pixels per image pixel."""
    width: int
    height: int

    def clip_to_image(self, shape: tuple[int, int]) -> tuple[Viewport, int, int] | None:
        """Return the intersection with an image of `shape` and its (left, top) screen offset, or None if empty."""
        return self.clip_to_box((0, 0, shape[1], shape[0]))

    def clip_to_box(self, box: Box, padding: float = 0) -> tuple[Viewport, int, int] | None:
        """Like `clip_to_image`, for the image `box` grown by `padding` screen pixels."""
        x0, y0, x1, y1 = box
        margin = padding / self.zoom
        left, right = self._compute_visible_range(self.x - x0 + margin, x1 - x0 + 2 * margin, self.width)
        top, bottom = self._compute_visible_range(self.y - y0 + margin, y1 - y0 + 2 * margin, self.height)
        if left >= right or top >= bottom:
            return None
        visible = Viewport(self.x + left / self.zoom, self.y + top / self.zoom, self.zoom, right - left, bottom - top)
        return visible, left, top

    def move_to_cover(self, visible: Viewport, margin: int) -> Viewport:
        """Return a viewport that contains `visible`, which has this zoom and starts at a whole screen pixel.

        On an axis on which this one does not contain it, the result extends `margin` screen pixels beyond that side.
        """

        def cover_range(start: float, length: int, visible_start: float, visible_length: int) -> tuple[float, int]:
            first, visible_first = round(start * self.zoom), round(visible_start * self.zoom)
            if first <= visible_first <= first + length - visible_length:
                return start, length
            return (visible_first - margin * (visible_first < first)) / self.zoom, visible_length + margin

        x, width = cover_range(self.x, self.width, visible.x, visible.width)
        y, height = cover_range(self.y, self.height, visible.y, visible.height)
        return Viewport(x, y, self.zoom, width, height)

    def zoom_about(self, anchor: tuple[float, float], factor: float) -> Viewport:
        """Return a copy with `factor` times the zoom, and the same image point at the screen position `anchor`."""
        offset = (1 - 1 / factor) / self.zoom
        return self._replace(x=self.x + anchor[0] * offset, y=self.y + anchor[1] * offset, zoom=self.zoom * factor)

    def convert_to_level(self, left: int, top: int, factor: int) -> Viewport:
        """Return the same screen pixels in a copy of the image that starts at (`left`, `top`), reduced by `factor`."""
        return self._replace(x=(self.x - left) / factor, y=(self.y - top) / factor, zoom=self.zoom * factor)

    def compute_image_box(self, padding: float = 0) -> tuple[float, float, float, float]:
        """Return the (left, top, right, bottom) image coordinates of the viewport, grown by `padding` screen pixels."""
        left, top = self.x - padding / self.zoom, self.y - padding / self.zoom
        return left, top, self.x + (self.width + padding) / self.zoom, self.y + (self.height + padding) / self.zoom

    def compute_sample_grid(self, shape: tuple[int, int], margin: int = 0) -> tuple[Ints, Ints]:
        """Return the image row of each screen row and the image column of each screen column.

        Both extend `margin` screen pixels beyond each side, and are clamped to `shape`.
        """
        rows, columns = (
            compute_pixel_coordinates(start, np.arange(-margin, count + margin), self.zoom).clip(0, length - 1)
            for start, count, length in ((self.y, self.height, shape[0]), (self.x, self.width, shape[1]))
        )
        return rows, columns

    def _compute_visible_range(self, start: float, length: float, screen_length: int) -> tuple[int, int]:
        """Return the half-open range of screen pixels that an image of `length` pixels covers along one axis."""
        first = math.ceil(-start * self.zoom - 0.5)
        # Even an image thinner than one screen pixel stays visible.
        return max(first, 0), min(max(math.ceil((length - start) * self.zoom - 0.5), first + 1), screen_length)
