"""The trimap of an object: which pixels are foreground, which are background, and which must be solved for."""

import math
from itertools import product

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Bytes
from segstudio.core.mask import Box
from segstudio.engine.cutout.matting.sampling import ColourSamples
from segstudio.engine.cutout.matting.soft_edges import dilate_pixels, find_soft_pixels
from segstudio.engine.masks.boxes import get_box_slices, pad_box
from segstudio.engine.masks.distances import compute_signed_distances
from segstudio.engine.runtime.context import RunContext

BACKGROUND, FOREGROUND, UNKNOWN, INVALID = range(4)
_TILE_SIZE = 256
# The half-width in pixels of the band that is always unknown. It grows with the object's size, as lens blur does.
_MIN_BAND_RADIUS, _MAX_BAND_RADIUS, _OBJECT_TO_BAND_RATIO = 3, 12, 300
_NEIGHBOUR_COUNT = 16


def split_into_tiles(shape: tuple[int, ...]) -> list[Box]:
    """Return the square tiles that cover an array of `shape`."""
    corners = product(range(0, shape[1], _TILE_SIZE), range(0, shape[0], _TILE_SIZE))
    return [(x, y, min(x + _TILE_SIZE, shape[1]), min(y + _TILE_SIZE, shape[0])) for x, y in corners]


def pad_tile(tile: Box, margin: int, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Return the slices of `tile` plus `margin` in an array of `shape`, and the slices of `tile` within those."""
    left, top, _, _ = box = pad_box(tile, margin, shape)
    return get_box_slices(box), get_box_slices((tile[0] - left, tile[1] - top, tile[2] - left, tile[3] - top))


def get_band_radius(object_area: int) -> float:
    """Return the minimum half-width in pixels of the unknown band around an object of `object_area` pixels."""
    return min(max(math.sqrt(object_area) / _OBJECT_TO_BAND_RATIO, _MIN_BAND_RADIUS), _MAX_BAND_RADIUS)


def compute_trimap(
    colours: Bytes,
    foreground: Bools,
    valid: Bools,
    band_radius: float,
    search_radius: float,
    scale: int,
    context: RunContext,
) -> Bytes:
    """Return BACKGROUND, FOREGROUND, UNKNOWN or INVALID for each pixel of `colours` (H, W, 3).

    Pixels are unknown within `band_radius` of the outline of `foreground`, and where `find_soft_pixels` finds mixtures
    within `search_radius` in the image downscaled by `scale`.
    """
    height, width = foreground.shape
    size = max(width // scale, 1), max(height // scale, 1)
    small_colours, small_foreground, small_valid = (
        np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        for pixels in (colours, foreground * np.uint8(255), valid * np.uint8(255))
    )
    small_soft = find_soft_pixels(
        small_colours, small_foreground > 127, small_valid == 255, search_radius, context.create_subcontext(0, 0.8)
    )
    soft = cv2.resize(small_soft.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    trimap = foreground.astype(np.uint8)
    trimap[soft] = UNKNOWN
    trimap[~valid] = INVALID
    ridge_radius = round(2 * band_radius)
    square = np.ones((2 * ridge_radius + 1,) * 2, np.uint8)

    def mark_band(tile: Box) -> None:
        padded, inner = pad_tile(tile, 2 * ridge_radius, trimap.shape)
        inside, outside = foreground[padded], ~foreground[padded] & valid[padded]
        if inside.any() and outside.any():
            for side, other_side in ((inside, outside), (outside, inside)):
                depths = compute_signed_distances(~other_side) * side
                # The middle of a thin part or gap stays known, since it has no deeper pixels to be inferred from.
                limits = np.minimum(cv2.dilate(depths, square) - 0.25, band_radius)
                trimap[get_box_slices(tile)][(side & (depths < limits))[inner]] = UNKNOWN

    context.create_subcontext(0.8, 1).map(mark_band, split_into_tiles(trimap.shape))
    return trimap


def sample_known_colours(colours: Bytes, trimap: Bytes, stride: int, context: RunContext) -> list[ColourSamples]:
    """Return the foreground and the background samples of `colours` beside the unknown pixels of `trimap`.

    Each side has at most one sample in each square of `stride` pixels.
    """

    def find_points(tile: Box) -> list[Array]:
        padded, inner = pad_tile(tile, 2 * stride, trimap.shape)
        is_near = dilate_pixels(trimap[padded] == UNKNOWN, 2 * stride)[inner]
        sides = []
        for label in (FOREGROUND, BACKGROUND):
            points = np.argwhere(is_near & (trimap[get_box_slices(tile)] == label))
            first_indices = np.unique(points // stride @ (_TILE_SIZE, 1), return_index=True)[1]
            sides.append(points[first_indices] + (tile[1], tile[0]))
        return sides

    sides = map(np.vstack, zip(*context.map(find_points, split_into_tiles(trimap.shape)), strict=True))
    return [ColourSamples(points, colours[*points.T], _NEIGHBOUR_COUNT) for points in sides]
