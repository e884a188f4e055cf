"""Nearest-centroid assignment: the inner loop of k-means and SLIC."""

import numpy as np

from segstudio.core.arrays import Floats, Ints
from segstudio.engine.runtime.jit import float32, inline, kernel
from segstudio.engine.runtime.simd import (
    WIDE_LANE_COUNT,
    load_masked,
    load_scalar,
    store_masked,
    where_less,
    zeros_like,
)


@kernel
def assign_nearest_centres(
    points: Floats, start: int, centres: Floats, labels: Ints, squared_distances: Floats
) -> None:
    """Assign `len(labels)` of `points` (F, N), from index `start`, to the nearest of `centres` (K, F).

    `labels` receives the centre's index plus 1, and `squared_distances` the squared distance to it.
    """
    full_block_stop = len(labels) // WIDE_LANE_COUNT * WIDE_LANE_COUNT
    for block_start in range(0, full_block_stop, WIDE_LANE_COUNT):
        _assign_block(
            points, start + block_start, WIDE_LANE_COUNT, centres, labels[block_start:], squared_distances[block_start:]
        )
    if full_block_stop < len(labels):
        _assign_block(
            points,
            start + full_block_stop,
            len(labels) - full_block_stop,
            centres,
            labels[full_block_stop:],
            squared_distances[full_block_stop:],
        )


@inline
def _assign_block(
    points: Floats, block_start: int, lane_count: int, centres: Floats, labels: Ints, squared_distances: Floats
) -> None:
    """Assign one SIMD block of `lane_count` points."""
    feature_count = len(points)
    best_labels = zeros_like(load_masked(points, block_start, 0))
    min_distances = best_labels + np.inf
    for centre in range(len(centres)):
        centre_distances = zeros_like(best_labels)
        for feature in range(feature_count):
            flat_index = feature * points.shape[1] + block_start
            values = load_masked(points, flat_index, lane_count)
            difference = values - load_scalar(centres, centre * feature_count + feature)
            centre_distances += difference * difference
        best_labels = where_less(centre_distances, min_distances, float32(np.int32(centre + 1)), best_labels)
        min_distances = where_less(centre_distances, min_distances, centre_distances, min_distances)
    store_masked(labels, 0, lane_count, best_labels)
    store_masked(squared_distances, 0, lane_count, min_distances)
