"""Thresholding a map of heights, and splitting the objects that touch.

A height is the object signal above its background, in units of a typical object's contrast.
"""

import math

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Floats, Ints
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.graph.basins import label_basins
from segstudio.engine.graph.union_find import find_root, join_roots
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel

# Lengths, in typical object diameters.
_SMOOTHING = 0.06
BACKGROUND_WINDOW = 2.5
_PEAK_WINDOW = 0.6
_MIN_OBJECT_DIAMETER = 0.35
_MAX_HOLE_DIAMETER = 0.7
# Heights, in typical object heights.
PEAK_RANGE = (0.55, 1.5)
_INTENSITY_WEIGHT = 0.1
# An object of lower mean height must fill more of its moment ellipse, because folds and smears are faint and irregular.
_FILL_CURVE_HEIGHTS, _MIN_FILL_RATIOS = (0.25, 0.45, 0.6), (0.98, 0.92, 0.5)

_COARSE_WINDOW = 16


def compute_elevation(signal: Floats, diameter: float, max_sigma: float) -> Floats:
    """Return `signal` above its illumination, blurred in proportion to `diameter` but by at most `max_sigma` pixels."""
    smoothed = apply_gaussian_blur(signal, min(_SMOOTHING * diameter, max_sigma))
    return _subtract_background(smoothed, BACKGROUND_WINDOW * diameter)


def _subtract_background(signal: Floats, window: float) -> Floats:
    """Return `signal` minus its illumination, estimated by an opening whose `window` is wider than any object."""
    height, width = signal.shape
    step = max(window / _COARSE_WINDOW, 1)
    coarse = cv2.resize(signal, (math.ceil(width / step), math.ceil(height / step)), interpolation=cv2.INTER_AREA)
    opened: Array = cv2.morphologyEx(coarse, cv2.MORPH_OPEN, _create_square_kernel(window / step))
    return np.subtract(
        signal, cv2.resize(apply_gaussian_blur(opened, window / step / 6), (width, height)), dtype=np.float32
    )


def threshold_objects(heights: Floats, diameter: float, threshold: float) -> Bools:
    """Return the mask of pixels above `threshold` times their local peak height, with small holes filled.

    The local peak lets faint objects keep their size beside bright ones.
    """
    peaks = apply_gaussian_blur(
        np.asarray(cv2.dilate(heights, _create_square_kernel(_PEAK_WINDOW * diameter))), min(diameter / 8, 8)
    )
    max_hole_area = _compute_disc_area(_MAX_HOLE_DIAMETER * diameter)
    return _fill_holes(heights > threshold * peaks.clip(*PEAK_RANGE), max_hole_area)


def select_plausible_objects(labels: Ints, heights: Floats, diameter: float) -> Bools:
    """Return by label whether an object is large enough, and compact enough for its height. Label 0 is False."""
    ys, xs = np.nonzero(labels)
    pixel_labels = labels[ys, xs]
    areas = np.bincount(pixel_labels, minlength=1)

    def average_by_label(values: Array) -> Array:
        return np.bincount(pixel_labels, values, minlength=1) / np.maximum(areas, 1)

    dy, dx = ys - average_by_label(ys)[pixel_labels], xs - average_by_label(xs)[pixel_labels]
    # A pixel is a unit square, which adds a variance of 1 / 12 on each axis.
    variance_y, variance_x = average_by_label(dy**2) + 1 / 12, average_by_label(dx**2) + 1 / 12
    covariance_determinant = variance_y * variance_x - average_by_label(dy * dx) ** 2
    min_fill_ratios = np.interp(average_by_label(heights[ys, xs]), _FILL_CURVE_HEIGHTS, _MIN_FILL_RATIOS, right=0)
    min_area = max(_compute_disc_area(_MIN_OBJECT_DIAMETER * diameter), 1)
    return (areas >= min_area) & (areas >= min_fill_ratios * 4 * math.pi * np.sqrt(covariance_determinant))


def split_touching_objects(
    object_mask: Bools, heights: Floats, diameter: float, merging: float, context: RunContext
) -> Ints:
    """Label `object_mask` by flooding from every peak, merging basins that rise under `merging` above a saddle."""
    sigma = min(_SMOOTHING * diameter, 4)
    relief = (
        apply_gaussian_blur(_compute_distance_transform(object_mask), sigma) / np.float32(diameter)
        + _INTENSITY_WEIGHT * heights
    )
    relief[~object_mask] = -np.inf
    basins, basin_count = label_basins(-relief, context.create_subcontext(0.2, 0.8))
    peaks = np.full(basin_count + 1, -np.inf, np.float32)
    np.maximum.at(peaks, basins[object_mask], relief[object_mask])
    pairs, saddle_arrays = [], []
    for before, after in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        is_boundary = (basins[before] != basins[after]) & object_mask[before] & object_mask[after]
        pairs.append(np.column_stack([basins[before][is_boundary], basins[after][is_boundary]]))
        saddle_arrays.append(np.minimum(relief[before][is_boundary], relief[after][is_boundary]))
    saddle_heights = np.concatenate(saddle_arrays)
    roots = np.full(basin_count + 1, -1, np.int32)
    order = np.argsort(-saddle_heights, kind="stable")
    sorted_pairs = np.concatenate(pairs)[order]
    _join_shallow_basins(sorted_pairs, saddle_heights[order], float(merging), peaks, roots.copy(), roots)
    return roots[basins]


@kernel
def _join_shallow_basins(
    pairs: Ints, saddle_heights: Floats, merging: float, peaks: Floats, parents: Ints, roots: Ints
) -> None:
    """Join each of `pairs` whose lower peak is less than `merging` above its saddle, and write the `roots`."""
    for index in range(len(pairs)):
        first_root, second_root = find_root(parents, pairs[index, 0]), find_root(parents, pairs[index, 1])
        if first_root != second_root and min(peaks[first_root], peaks[second_root]) - saddle_heights[index] < merging:
            peaks[join_roots(parents, first_root, second_root)] = max(peaks[first_root], peaks[second_root])
    for basin in range(len(roots)):
        roots[basin] = find_root(parents, basin)


def _compute_distance_transform(mask: Bools) -> Floats:
    padded = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.ascontiguousarray(padded[1:-1, 1:-1], np.float32)


def _fill_holes(mask: Bools, max_area: float) -> Bools:
    hole_labels = np.asarray(cv2.connectedComponents((~mask).view(np.uint8), connectivity=4)[1], np.intp)
    return mask | (np.bincount(hole_labels.ravel()) <= max_area).take(hole_labels)


def _create_square_kernel(side: float) -> Array:
    return np.ones((int(side) | 1, int(side) | 1), np.uint8)


def _compute_disc_area(diameter: float) -> float:
    return math.pi * diameter**2 / 4
