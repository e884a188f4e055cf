"""The size of the user's objects, and the tiles in which an image is encoded to suit it."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from segstudio.core.mask import Mask
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.suggestion.types import LabelledImage

_OBJECTS_PER_TILE_SIDE = 15
"""At most this many typical objects fit along a tile, so that each covers about two patches or more."""
_MIN_TILE_SIDE = 96
_TILE_OVERLAP = 0.25
_MAX_SEARCH_TILE_FRACTION = 0.7
"""Of the image's longer side."""
_MIN_RELATIVE_SIZE = 0.12
"""Objects from this fraction of their image's size are assumed to scale with it, as in photographs."""
_LARGE_PERCENTILE = 90


class ObjectScale(NamedTuple):
    """The sizes of labelled objects, in pixels or, if `is_relative`, as fractions of the square root of image area."""

    typical_size: float
    """The median square root of their areas."""
    large_extent: float
    """The longer side of a large object's box."""
    is_relative: bool

    @classmethod
    def from_masks(cls, masks: Sequence[Mask], shapes: Sequence[tuple[int, int]]) -> ObjectScale:
        """Return the scale of `masks`, each of which lies in an image of its entry of `shapes`."""
        sizes, units = np.sqrt([mask.area for mask in masks]), np.sqrt(np.prod(shapes, axis=1, dtype=float))
        boxes = np.array([mask.box for mask in masks])
        extents = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        is_relative = bool(np.median(sizes / units) >= _MIN_RELATIVE_SIZE)
        units = units if is_relative else np.ones(len(masks))
        return cls(
            float(np.median(sizes / units)), float(np.percentile(extents / units, _LARGE_PERCENTILE)), is_relative
        )

    @classmethod
    def from_images(cls, images: Sequence[LabelledImage]) -> ObjectScale:
        """Return the scale of the objects of `images`, which have at least one."""
        masks = [mask for image in images for mask in image.masks]
        return cls.from_masks(masks, [image.shape for image in images for _ in image.masks])

    def get_unit(self, shape: tuple[int, int]) -> float:
        """Return the pixels per unit of size, in an image of `shape`."""
        return math.sqrt(shape[0] * shape[1]) if self.is_relative else 1

    def widen_range(self, shape: tuple[int, int]) -> ObjectScale:
        """Return a scale whose tiles of an image of `shape` also suit much smaller and much larger objects."""
        max_size = _MAX_SEARCH_TILE_FRACTION * max(shape) / _OBJECTS_PER_TILE_SIDE / self.get_unit(shape)
        return self._replace(typical_size=min(self.typical_size, max_size), large_extent=math.inf)

    def list_tiles(self, shape: tuple[int, int], max_tile_count: int) -> list[CropBox]:
        """Return a grid of at most `max_tile_count` overlapping tiles that cover an image of `shape`.

        The whole image is added if large objects may not fit in any tile.
        """
        unit = self.get_unit(shape)
        side = max(_OBJECTS_PER_TILE_SIDE * self.typical_size * unit, _MIN_TILE_SIDE)
        while math.prod(counts := [math.ceil(length / side) for length in shape]) > max_tile_count:
            side *= 1.05
        rows, columns = (_split_axis(length, count) for length, count in zip(shape, counts, strict=True))
        tiles = [CropBox(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]
        overlaps = [ranges[0][1] - ranges[1][0] for ranges in (rows, columns) if len(ranges) > 1]
        if overlaps and self.large_extent * unit > min(overlaps):
            tiles.append(CropBox(0, 0, shape[1], shape[0]))
        return tiles


def _split_axis(length: int, count: int) -> list[tuple[int, int]]:
    side = math.ceil(length / (count - _TILE_OVERLAP * (count - 1)))
    return [(start, start + side) for start in np.linspace(0, length - side, count).astype(int).tolist()]
