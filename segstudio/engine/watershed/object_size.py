"""The typical diameter of an image's objects, from the blobs of samples at several levels of reduction."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.features.blobs import SCALES_PER_OCTAVE, Blobs
from segstudio.engine.watershed.sampling import Sample

_MIN_LEVEL_DIAMETER = 10
"""Blobs under this many pixels of a reduced sample are taken from the finer level instead."""
_MIN_TEXTURE_RATIO = 3
"""Objects are at least this many times as wide as the blobs that count as their texture."""
_CONTAINER_RADIUS = 0.8
"""In diameters of the containing blob."""
_MAX_TEXTURE_STRENGTH = 1.3
"""Relative to the strength of the containing blob."""
_MIN_CONTAINER_STRENGTH = 0.5
"""As a fraction of the typical blob's strength."""
_MIN_NESTED_FRACTION = 0.8
"""Above this fraction of the weight, small blobs outside containers are ignored: one in a crop can outweigh them."""
_MIN_MEMBER_STRENGTH, _MIN_MEMBER_COVERAGE = 0.6, 0.15
"""Containers are colonies if nested blobs of this fraction of their strength cover this fraction of their area."""
_MIN_COLONY_STRENGTH = 0.7
"""Only containers of this fraction of the typical container's strength count towards that area."""


def estimate_diameter(samples: Sequence[Sample], sample_blobs: Sequence[Blobs], image_side: int) -> float:
    """Return the full-size diameter of the strongest blobs: nuclei, and not the pale cells around them or the noise.

    If those are the texture of much larger blobs of similar strength, as a coin's relief is, return the larger size.
    The objects of a colony are no texture: they are nearly as strong as the colony's blob, and cover much of it.
    Nor are those in a blob that is wider than `image_side`, the image's shorter side: that blob is illumination.
    """
    blobs = Blobs(*np.hstack(list(map(_convert_to_full_size, samples, sample_blobs, strict=True))))
    blob_counts = [len(found.ys) for found in sample_blobs]
    factors = np.repeat([sample.factor for sample in samples], blob_counts)
    sample_weights = np.repeat([sample.weight for sample in samples], blob_counts)
    sample_weights = sample_weights * (find_level_factors(samples, blobs.diameters) == factors)
    weights = sample_weights * blobs.strengths**3
    diameter = compute_weighted_median(blobs.diameters, weights)
    is_container = (blobs.diameters >= _MIN_TEXTURE_RATIO * diameter) & (
        blobs.strengths >= _MIN_CONTAINER_STRENGTH * compute_weighted_median(blobs.strengths, weights)
    )
    is_container &= blobs.diameters <= image_side
    is_nested = _are_blobs_nested(blobs, is_container)
    is_outer = is_container & ~is_nested
    is_mostly_nested = weights[is_nested].sum() > _MIN_NESTED_FRACTION * weights.sum()
    outer_weights = weights * (is_outer if is_mostly_nested else ~is_nested)
    outer_diameter = compute_weighted_median(blobs.diameters, outer_weights)
    if outer_diameter < _MIN_TEXTURE_RATIO * diameter:
        return _interpolate_median_diameter(blobs.diameters, weights)
    outer_strength = compute_weighted_median(blobs.strengths, weights * is_outer)
    is_member = is_nested & (_MIN_TEXTURE_RATIO * blobs.diameters <= outer_diameter)
    is_member &= blobs.strengths > _MIN_MEMBER_STRENGTH * outer_strength
    areas = sample_weights * blobs.diameters**2
    outer_area = areas[is_outer & (blobs.strengths > _MIN_COLONY_STRENGTH * outer_strength)].sum()
    is_colony = areas[is_member].sum() > _MIN_MEMBER_COVERAGE * outer_area
    return _interpolate_median_diameter(blobs.diameters, weights if is_colony else outer_weights)


def find_level_factors(samples: Sequence[Sample], diameters: Array) -> Array:
    """Return, for each of the full-size `diameters`, the factor of the coarsest of `samples` that resolves it."""
    factors = np.unique([sample.factor for sample in samples])
    return factors[np.searchsorted(_MIN_LEVEL_DIAMETER * factors[1:], diameters)]


def compute_weighted_median(values: Array, weights: Array) -> float:
    """Return the smallest of `values` at which the cumulative `weights` reach half of their sum."""
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])


def _interpolate_median_diameter(diameters: Array, weights: Array) -> float:
    """Return the weighted median of `diameters`, with each weight spread evenly over the interval of its scale.

    Scales are 26% apart, so a slightly different sample would move the plain median by that much.
    """
    median = compute_weighted_median(diameters, weights)
    scale_offsets = np.rint(SCALES_PER_OCTAVE * np.log2(diameters / median))
    median_weight = weights[scale_offsets == 0].sum()
    offset = weights @ np.sign(scale_offsets) / (2 * median_weight) if median_weight else 0
    return float(median * 2 ** (offset / SCALES_PER_OCTAVE))


def _convert_to_full_size(sample: Sample, blobs: Blobs) -> Array:
    """Return the fields of the `blobs` of `sample` as a (4, N) array, in pixels of the full-size image."""
    left, top = sample.origin
    return np.vstack([np.array([blobs.ys + top, blobs.xs + left, blobs.diameters]) * sample.factor, blobs.strengths])


def _are_blobs_nested(blobs: Blobs, is_container: Bools) -> Bools:
    """Return whether each of `blobs` lies in one of `is_container` that is twice as wide and not much weaker."""
    is_nested = np.zeros(len(blobs.ys), bool)
    points = np.column_stack([blobs.ys, blobs.xs])
    for diameter in np.unique(blobs.diameters[is_container]):
        with IMPORT_LOCK:
            from scipy.spatial import KDTree

        indices = np.flatnonzero(is_container & (blobs.diameters == diameter))
        _, nearest = KDTree(points[indices]).query(points, distance_upper_bound=_CONTAINER_RADIUS * diameter)
        # A point without a neighbour gets the index `len(indices)`.
        container_strengths = np.append(blobs.strengths[indices], 0)[nearest]
        is_nested |= (_MAX_TEXTURE_STRENGTH * container_strengths > blobs.strengths) & (2 * blobs.diameters <= diameter)
    return is_nested
