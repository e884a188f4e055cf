"""The box of an image that the model encodes, and conversion between image and model coordinates."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.core.image import Image
from segstudio.core.mask import ROW_STRIDE, Box, Mask
from segstudio.engine.sam.architectures import LOGITS_SIZE

_CROP_TO_OBJECT_RATIO = 2.2
_MIN_CROP_SIDE = 128
# With larger logits in a mask prompt, the model keeps the part of the mask that a click is meant to change.
_MASK_PROMPT_LOGIT = 3


class CropBox(NamedTuple):
    """The part of an image that is stretched to the model's input, in image pixels with exclusive right and bottom."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_image(cls, image: Image) -> CropBox:
        """Return the box that covers `image`."""
        return cls(0, 0, image.width, image.height)

    @classmethod
    def from_object_box(cls, box: Box, image: Image, min_zoom: float) -> CropBox:
        """Return a square around `box`, or all of `image` if the square magnifies less than `min_zoom` times.

        The square's size and position are quantised, so that similar boxes share an embedding.
        """
        left, top, right, bottom = box
        min_side = max(_CROP_TO_OBJECT_RATIO * max(right - left, bottom - top), _MIN_CROP_SIDE)
        side = round(2 ** (math.ceil(2 * math.log2(min_side)) / 2))
        if side * min_zoom > max(image.shape):
            return cls.from_image(image)
        step = side // 4
        x, y = (
            max(min(round((centre - side / 2) / step) * step, length - side), 0)
            for centre, length in (((left + right) / 2, image.width), ((top + bottom) / 2, image.height))
        )
        return cls(x, y, min(x + side, image.width), min(y + side, image.height))

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in pixels."""
        return self.right - self.left, self.bottom - self.top

    def contains_point(self, x: int, y: int) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom

    def truncates_box(self, box: Box, image: Image) -> bool:
        """Return whether `box` reaches an edge of the crop that is not an edge of `image`."""
        gaps = np.subtract(box, self) * (1, 1, -1, -1)
        return bool(((gaps <= max(self.size) // LOGITS_SIZE) & np.not_equal(self, self.from_image(image))).any())

    def normalize_points(self, points: Array) -> Floats:
        """Return the centres of the image pixels `points` (N, 2), as fractions of the crop's width and height."""
        return ((points + 0.5 - (self.left, self.top)) / np.array(self.size)).astype(np.float32)

    def create_mask(self, logits: Floats) -> Mask:
        """Return the image pixels where `logits`, resized bilinearly to the crop, are positive.

        Only the vertical resize is computed in full; along each row, the zero crossings are interpolated.
        """
        width, height = self.size
        rows = np.asarray(cv2.resize(logits, (LOGITS_SIZE, height), interpolation=cv2.INTER_LINEAR))
        ys, columns = np.divmod(Mask.from_array(rows > 0).span_bounds, ROW_STRIDE)
        xs = np.where(columns == 0, 0, width)
        is_interior = (columns > 0) & (columns < LOGITS_SIZE)
        before, after = rows[ys[is_interior], columns[is_interior] - 1], rows[ys[is_interior], columns[is_interior]]
        xs[is_interior] = np.ceil((columns[is_interior] - 0.5 + before / (before - after)) * width / LOGITS_SIZE - 0.5)
        return Mask.from_crossings((ys + self.top) * ROW_STRIDE + xs + self.left)

    def sample_mask(self, mask: Mask, size: int) -> Bools:
        """Return (size, size): whether `mask` contains the centre of each cell of a grid over the crop."""
        offsets = np.outer(self.size, (np.arange(size) + 0.5) / size)
        xs, ys = (offsets + np.array(self[:2])[:, None]).astype(np.int64)
        return np.asarray(mask.span_bounds.searchsorted(ys[:, None] * ROW_STRIDE + xs, "right") & 1, bool)

    def create_mask_prompt(self, mask: Mask) -> Floats:
        """Return `mask` as (LOGITS_SIZE, LOGITS_SIZE) logits, for use as the model's mask prompt."""
        is_inside = self.sample_mask(mask, LOGITS_SIZE)
        return np.where(is_inside, np.float32(_MASK_PROMPT_LOGIT), np.float32(-_MASK_PROMPT_LOGIT))
