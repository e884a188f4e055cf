"""Decoding the network's maps into separate nuclei: each pixel votes for a centroid, and joins the nearest peak."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats, Ints

# In units of the typical diameter.
_VOTE_BLUR, _PEAK_RADIUS, _MAX_VOTE_ERROR = 0.1, 0.27, 0.5
_MIN_PEAK_VOTES = 0.08
"""In units of the typical diameter squared."""
_MIN_MEAN_LOGIT_MARGIN = 1.0


class Instances(NamedTuple):
    """The nuclei in one window."""

    labels: Ints
    """(H, W), consecutive, with 0 as background."""
    areas: Array
    """(N,), in pixels."""
    confidences: Array
    """(N,): the mean probability of each one's pixels."""


def decode_instances(maps: Floats, diameter: float, threshold: float, min_area: float) -> Instances:
    """Return the nuclei of at least `min_area` pixels in the network's `maps` (4, H, W).

    `diameter` is that of a typical nucleus in the maps, and `threshold` the probability at an outline.
    """
    height, width = maps.shape[1:]
    min_logit = np.log(threshold / (1 - threshold))
    indices = np.flatnonzero(maps[0] > min_logit)
    ys, xs = np.divmod(indices, width)
    logits, _, x_offsets, y_offsets = maps[:, ys, xs]
    votes = np.rint(ys + y_offsets).clip(0, height - 1) * width + np.rint(xs + x_offsets).clip(0, width - 1)
    votes = votes.astype(np.intp)
    is_peak = _find_peaks(np.bincount(votes, minlength=height * width).reshape(height, width), diameter)
    distances, nearest_peaks = cv2.distanceTransformWithLabels((~is_peak).view(np.uint8), cv2.DIST_L2, 3)
    pixel_labels = nearest_peaks.ravel()[votes] * (distances.ravel()[votes] <= _MAX_VOTE_ERROR * diameter)

    areas = np.bincount(pixel_labels, minlength=1)
    probabilities = 0.5 + 0.5 * np.tanh(logits / 2)
    confidences = np.bincount(pixel_labels, probabilities, 1) / np.maximum(areas, 1)
    min_confidence = 0.5 + 0.5 * np.tanh((min_logit + _MIN_MEAN_LOGIT_MARGIN) / 2)
    is_kept = (areas >= max(min_area, 1)) & (confidences >= min_confidence)
    is_kept[0] = False
    labels = np.zeros((height, width), np.int32)
    labels[ys, xs] = (is_kept.cumsum() * is_kept)[pixel_labels]
    return Instances(labels, areas[is_kept], confidences[is_kept])


def _find_peaks(vote_counts: Array, diameter: float) -> Array:
    """Return the local maxima of the smoothed `vote_counts` (H, W) that have enough votes."""
    sigma = max(_VOTE_BLUR * diameter, 0.6)
    density = cv2.GaussianBlur(vote_counts.astype(np.float32), (0, 0), sigma)
    window = np.ones((2 * max(round(_PEAK_RADIUS * diameter), 1) + 1,) * 2, np.uint8)
    min_density = _MIN_PEAK_VOTES * diameter**2 / (2 * np.pi * sigma**2)
    return (density == cv2.dilate(density, window)) & (density >= min_density)
