"""Shape-based interpolation between two masks, by blending their signed distances with the centroids aligned."""

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.engine.masks.boxes import create_box_mask, get_full_box
from segstudio.engine.masks.distances import compute_signed_distances


def compute_centroid(mask: Mask) -> Array:
    """Return the mean (x, y) of the pixels of `mask`, which must not be empty."""
    ys, xs = np.divmod(mask.span_bounds.reshape(-1, 2), ROW_STRIDE)
    return np.average([(xs.sum(axis=1) - 1) / 2, ys[:, 0]], axis=1, weights=xs[:, 1] - xs[:, 0])


def interpolate_masks(first: Mask, last: Mask, fraction: float, shape: tuple[int, int]) -> Mask:
    """Return the shape at `fraction` (0 to 1) of the way from `first` to `last`, in an image of `shape`.

    The centroid moves on a straight line, so the masks need not overlap. Neither may be empty. Where the shapes differ
    so much that their blend would shrink or vanish, as thin ones at an angle do, it keeps the smaller one's area.
    """
    displacement = compute_centroid(last) - compute_centroid(first)
    shifts = np.rint([fraction * displacement, (fraction - 1) * displacement]).astype(np.int64)
    boxes = np.reshape([first.box, last.box], (2, 2, 2)) + shifts[:, None]
    start, stop = boxes[:, 0].min(axis=0) - 1, boxes[:, 1].max(axis=0) + 1
    first_distances, last_distances = (
        compute_signed_distances(mask.to_array(tuple(np.ravel([start - shift, stop - shift]).tolist())), is_exact=True)
        for mask, shift in zip((first, last), shifts, strict=True)
    )
    distances = (1 - fraction) * first_distances + fraction * last_distances
    min_area = min(first.area, last.area)
    is_inside = distances >= min(np.partition(distances.ravel(), -min_area)[-min_area], 1e-6)
    left, top = np.maximum(start, 0).tolist()
    mask = Mask.from_array(is_inside[top - start[1] :, left - start[0] :], left, top)
    return mask & create_box_mask(get_full_box(shape))
