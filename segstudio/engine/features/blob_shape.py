"""Shape statistics of a small plane, which tell nuclei from other structures and from the gaps between nuclei."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array
from segstudio.engine.features.filters import apply_gaussian_blur

# Limits the influence of a few very bright objects, such as debris, on the threshold.
_CLIP_QUANTILE = 0.995


class ForegroundShape(NamedTuple):
    """A description of the pixels above Otsu's threshold."""

    separability: float = 0.0
    """The fraction of the variance that the threshold explains: 0.64 for Gaussian noise, and 1 for two levels."""
    convexity: float = 0.0
    """See `measure_convexity`."""
    radius: float = 1.0
    """The radius in pixels of discs of the same thickness."""
    object_count: float = 0.0
    """The number of such discs that have the foreground's area."""


def measure_convexity(plane: Array, sigma: float) -> float:
    """Return the mean sign of the isophotes' curvature in `plane` at scale `sigma`, weighted by the squared gradient.

    It is 1 for bright discs, -1 for dark ones, and about 0 for lines and noise. It stays positive where bright discs
    touch, because their outline is concave only at the short cusps between them.
    """
    smoothed = apply_gaussian_blur(plane, sigma)
    x, y, xx, yy, xy = (cv2.Sobel(smoothed, -1, *order) for order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1)))
    weights = x * x + y * y
    signs = np.sign(2 * x * y * xy - xx * y * y - yy * x * x)
    return float((weights * signs).sum() / max(weights.sum(), 1e-6))


def measure_foreground_shape(plane: Array) -> ForegroundShape:
    """Threshold the float32 `plane` (H, W) by Otsu's method, and describe its foreground."""
    smoothed = apply_gaussian_blur(np.ascontiguousarray(plane), 1.0)
    low, high = smoothed.min(), smoothed.max()
    high = max(np.quantile(smoothed[::2, ::2], _CLIP_QUANTILE), low + (high - low) / 4)
    if high - low < 1e-3:
        return ForegroundShape()
    levels = ((np.minimum(smoothed, high) - low) * (255 / (high - low))).astype(np.uint8)
    _, mask = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    area = cv2.countNonZero(mask)
    mean, deviation = (value.item() for value in cv2.meanStdDev(levels))
    separability = area / (mask.size - area) * ((cv2.mean(levels, mask)[0] - mean) / deviation) ** 2
    # The mean distance to the outline of a disc is a third of its radius.
    radius = 3 * float(cv2.distanceTransform(mask, cv2.DIST_L2, 3).sum()) / area - 1
    convexity = measure_convexity(mask.astype(np.float32), min(max(radius / 4, 1.2), 5))
    return ForegroundShape(separability, convexity, radius, area / (np.pi * radius**2))
