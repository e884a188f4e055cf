"""Box arithmetic, and mapping masks and points between an image and a resized crop of it.

A box is (left, top, right, bottom) in pixels, with right and bottom exclusive. A shape starts with (height, width).
"""

import numpy as np

from segstudio.core.arrays import Array, Bools, concatenate_ranges
from segstudio.core.mask import ROW_STRIDE, Box, Mask
from segstudio.core.slide import Plane, Slide


def get_full_box(shape: tuple[int, ...]) -> Box:
    """Return the box that covers an array of `shape`."""
    return 0, 0, shape[1], shape[0]


def get_box_slices(box: Box) -> tuple[slice, slice]:
    """Return the row slice and the column slice that select `box`."""
    return slice(box[1], box[3]), slice(box[0], box[2])


def get_box_area(box: Box) -> int:
    """Return the number of pixels in `box`."""
    return (box[2] - box[0]) * (box[3] - box[1])


def get_box_extent[Length: (int, float)](box: tuple[Length, Length, Length, Length]) -> Length:
    """Return the longer side of `box`."""
    return max(box[2] - box[0], box[3] - box[1])


def contains_box(outer: Box, inner: Box) -> bool:
    """Return whether `inner` lies entirely within `outer`."""
    return outer[0] <= inner[0] and outer[1] <= inner[1] and outer[2] >= inner[2] and outer[3] >= inner[3]


def find_overlapping_boxes(boxes: Array, box: Box) -> Bools:
    """Return whether each of `boxes` (N, 4) shares a pixel with `box`."""
    return (boxes[:, 2] > box[0]) & (boxes[:, 0] < box[2]) & (boxes[:, 3] > box[1]) & (boxes[:, 1] < box[3])


def compute_bounding_box(boxes: Array) -> Box:
    """Return the box that contains all `boxes` (N, 4), or zeros if there is none."""
    if not len(boxes):
        return 0, 0, 0, 0
    return (*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())


def pad_box(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """Return `box` extended by `margin` pixels on each side, and clipped to an image of `shape`."""
    left, top, right, bottom = box
    return max(left - margin, 0), max(top - margin, 0), min(right + margin, shape[1]), min(bottom + margin, shape[0])


def create_box_mask(box: Box) -> Mask:
    """Return the mask of all pixels in `box`."""
    left, top, right, bottom = box
    return Mask(
        (np.arange(top, bottom if right > left else top, dtype=np.int64)[:, None] * ROW_STRIDE + (left, right)).ravel()
    )


def get_valid_part(mask: Mask, image: Plane) -> Mask:
    """Return `mask` without the transparent and no-data pixels of `image`. A slide is not decoded, and keeps all."""
    if isinstance(image, Slide) or image.valid is None:
        return mask
    return mask & Mask.from_array(image.valid[get_box_slices(mask.box)], *mask.box[:2])


def map_points_between_boxes(points: Array, source: Box, target: Box) -> Array:
    """Return `points` (..., 2), as (x, y), under the scaling and translation that map `source` onto `target`."""
    (start, stop), (new_start, new_stop) = np.reshape(source, (2, 2)), np.reshape(target, (2, 2))
    return new_start + (points - start) * ((new_stop - new_start) / (stop - start))


def resample_mask(mask: Mask, source: Box, target: Box) -> Mask:
    """Return the part of `mask` in `source`, resized to fill `target` by sampling at each target pixel's centre."""
    rows = np.arange(target[1], target[3], dtype=np.int64)
    source_rows = source[1] + (2 * (rows - target[1]) + 1) * (source[3] - source[1]) // (2 * len(rows))
    starts, stops = mask.span_bounds.searchsorted([source_rows * ROW_STRIDE, (source_rows + 1) * ROW_STRIDE])
    xs = mask.span_bounds[concatenate_ranges(starts, stops)] % ROW_STRIDE
    xs = np.ceil(target[0] + (xs - source[0]) * ((target[2] - target[0]) / (source[2] - source[0])) - 0.5)
    return Mask.from_crossings(
        rows.repeat(stops - starts) * ROW_STRIDE + xs.clip(target[0], target[2]).astype(np.int64)
    )
