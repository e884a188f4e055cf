"""Detecting values in a mask that come from antialiasing or JPEG compression, and are not labels."""

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.errors import ImageError

_MAX_TOLERATED_BLENDS = 16
_MIDDLE_GREYS = slice(96, 160)
_THRESHOLD = 128


def has_jpeg_noise(values: Array) -> bool:
    """Return whether the (H, W) uint8 `values` are a black and white mask with speckles near both 0 and 255."""
    counts = np.bincount(values.ravel(), minlength=256)
    if counts[_MIDDLE_GREYS].any() or min(np.count_nonzero(counts[:4]), np.count_nonzero(counts[-4:])) < 2:
        return False
    is_speckle = (values != counts[:_THRESHOLD].argmax()) & (values != _THRESHOLD + counts[_THRESHOLD:].argmax())
    return bool(2 * np.count_nonzero(is_speckle[1:, 1:] & _find_uniform_blocks(values)) < np.count_nonzero(is_speckle))


def binarise_mask(values: Array) -> Array:
    """Return the uint8 `values` rounded to 0 or 255."""
    return np.where(values >= _THRESHOLD, np.uint8(255), np.uint8(0))


def check_not_shaded(labels: Ints) -> None:
    """Raise ImageError if `labels` has smooth shading, since each blended value would count as a region.

    A label is solid if it fills a 2 × 2 block, and thin if most of its pixels lie between two pixels of one other
    label. Any other label is a blend, which lies between two different values.
    """
    areas = np.bincount(labels.ravel())
    is_solid = np.bincount(labels[1:, 1:][_find_uniform_blocks(labels)], minlength=len(areas)) > 0
    solid_count = int(np.count_nonzero(is_solid))
    max_blend_count = max(solid_count, _MAX_TOLERATED_BLENDS)
    is_blend = (areas > 0) & ~is_solid
    if np.count_nonzero(is_blend) > max_blend_count:
        is_blend &= 2 * np.bincount(labels[_find_thin_pixels(labels)], minlength=len(areas)) <= areas
    is_textured = solid_count > _MAX_TOLERATED_BLENDS and (labels[:, 1:] == labels[:, :-1]).mean() < 0.5
    if is_textured or np.count_nonzero(is_blend) > max_blend_count:
        raise ImageError(
            "It has shades, as a photograph or a mask with smoothed edges has. Give each region one flat value, "
            "without antialiasing."
        )


def _find_uniform_blocks(labels: Array) -> Bools:
    """Return (H - 1, W - 1) booleans that mark the 2 × 2 blocks of `labels` with a single value."""
    equals_left = labels[:, 1:] == labels[:, :-1]
    return np.asarray(equals_left[1:] & equals_left[:-1] & (labels[1:, 1:] == labels[:-1, 1:]))


def _find_thin_pixels(labels: Ints) -> Bools:
    """Return (H, W) booleans that mark the pixels whose two opposite neighbours share another label."""
    padded = np.pad(labels, 1, "reflect")
    neighbour_pairs = ((padded[1:-1, :-2], padded[1:-1, 2:]), (padded[:-2, 1:-1], padded[2:, 1:-1]))
    return np.asarray(np.any([(first == second) & (first != labels) for first, second in neighbour_pairs], axis=0))
