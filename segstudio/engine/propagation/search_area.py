"""Where to look for tracked objects: the crops that are encoded, and each object's rectangle of tokens in its crop."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.mask import Box
from segstudio.engine.masks.boxes import compute_bounding_box, get_box_extent, pad_box
from segstudio.engine.sam.architectures import GRID_SIZE, INPUT_SIZE
from segstudio.engine.sam.crop import CropBox

_MARGIN_RATIO, _MIN_MARGIN = 0.5, 24
"""An object is searched within this fraction of its extent, plus this many pixels, around its last box."""
_MIN_CROP_SIDE = 192
_MAX_CROP_TO_OBJECT_RATIO = 10
_MIN_TOKEN_MARGIN = 2


class SearchArea(NamedTuple):
    """The `box` in which an object of `extent` pixels is expected."""

    box: Box
    extent: int

    @classmethod
    def from_object_box(cls, box: Box, shape: tuple[int, int], growth: float = 1) -> SearchArea:
        """Return the area around `box` in an image of `shape`, with a margin that is multiplied by `growth`."""
        extent = get_box_extent(box)
        margin = round(growth * (_MARGIN_RATIO * extent + _MIN_MARGIN))
        return cls(pad_box(box, margin, shape), extent)


class TokenWindow(NamedTuple):
    """A rectangle of the image tokens of a crop."""

    rows: slice
    columns: slice

    @classmethod
    def from_box(cls, crop: CropBox, box: Box) -> TokenWindow:
        """Return the tokens of `crop` that cover the image `box`, with a margin."""
        starts, stops = (np.reshape(box, (2, 2)) - crop[:2]) * GRID_SIZE / np.array(crop.size)
        left, top = (np.floor(starts) - _MIN_TOKEN_MARGIN).clip(0, GRID_SIZE - 2).astype(int).tolist()
        right, bottom = (np.ceil(stops) + _MIN_TOKEN_MARGIN).clip(2, GRID_SIZE).astype(int).tolist()
        return cls(slice(top, bottom), slice(left, right))

    def select_cells(self, grid: Array) -> Array:
        """Return the view of the window in `grid`, whose first two axes have a multiple of GRID_SIZE cells."""
        factor = len(grid) // GRID_SIZE
        rows, columns = (slice(factor * part.start, factor * part.stop) for part in (self.rows, self.columns))
        return grid[rows, columns]

    @property
    def positions(self) -> Floats:
        """(N, 2): the column and row of each token, in raster order."""
        return np.mgrid[self.rows, self.columns][::-1].reshape(2, -1).T.astype(np.float32)


def group_into_crops(areas: Mapping[int, SearchArea], shape: tuple[int, int]) -> dict[CropBox, list[int]]:
    """Return crops of an image of `shape`, each with the keys of the `areas` that it contains.

    Encoding a crop takes longer than tracking an object, so areas share one unless that makes an object too small.
    """
    groups: list[tuple[SearchArea, list[int]]] = []
    for key in sorted(areas, key=lambda key: areas[key].box):
        for index, (union, keys) in enumerate(groups):
            merged = _merge_areas(union, areas[key])
            if get_box_extent(merged.box) <= max(INPUT_SIZE, _MAX_CROP_TO_OBJECT_RATIO * merged.extent):
                groups[index] = merged, [*keys, key]
                break
        else:
            groups.append((areas[key], [key]))
    crops: dict[CropBox, list[int]] = {}
    for union, keys in groups:
        crops.setdefault(_create_crop(union.box, shape), []).extend(keys)
    return crops


def _merge_areas(first: SearchArea, second: SearchArea) -> SearchArea:
    """Return the bounding box of two areas, with the smaller extent."""
    return SearchArea(compute_bounding_box(np.array([first.box, second.box])), min(first.extent, second.extent))


def _create_crop(box: Box, shape: tuple[int, int]) -> CropBox:
    """Return a square around `box`, moved into an image of `shape` and clipped to it."""
    side = max(get_box_extent(box), _MIN_CROP_SIDE)
    x, y = (
        max(min(math.ceil((start + stop - side) / 2), length - side), 0)
        for start, stop, length in zip(box[:2], box[2:], shape[::-1], strict=True)
    )
    return CropBox(x, y, min(x + side, shape[1]), min(y + side, shape[0]))
