"""Mean shift iterations from a seed point to a mode of the density (Comaniciu and Meer, 2002).

Features and positions are divided by their bandwidths first, so the kernel's cutoff radius is 1, or 3 for the Gaussian.
Points are weighted in SIMD blocks of 16 consecutive points, so every row of points ends with 16 points of
`PADDING_VALUE`. The `profile` parameter is the index of a kernel in `KERNELS`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.engine.runtime.jit import float32, inline, kernel
from segstudio.engine.runtime.simd import (
    WIDE_LANE_COUNT,
    clamp_min,
    load_scalar,
    load_wide_vector,
    load_wide_vector_at,
    store_vector,
    sum_lanes,
    where_less,
    zeros_like,
)

KERNELS = {
    "flat": "Every point within the radius has the same weight.",
    "epanechnikov": "Weights decrease to zero at the radius.",
    "gaussian": "A bell curve, cut off at three times the radius. Smoother, and much slower.",
}
_FLAT, _EPANECHNIKOV, _GAUSSIAN = range(3)
KERNEL_CUTOFFS = (1.0, 1.0, 3.0)
_CONVERGENCE_TOLERANCE = 0.05
_MAX_ITERATIONS = 100
# Pixels within these distances of a seed, in bandwidths, are assigned its mode without iterations of their own.
_BASIN_SPATIAL_RADIUS = 0.5
_BASIN_RANGE_RADIUS = 0.38
_BLOCKS_PER_CALL = 2_000_000
_LANE_OFFSETS = np.arange(WIDE_LANE_COUNT, dtype=np.float32)
FINISHED = -1
PADDING_VALUE = 1e15
"""The feature value of padding and invalid points, which gives them zero weight. Its square is finite in float32."""


class MeanShiftBuffers(NamedTuple):
    """Preallocated working arrays for the mean shift kernels."""

    point: Floats
    """(F,): the current position in feature space."""
    block_starts: Array
    """The flat index of the first point of each block in the window."""
    weights: Floats
    """(blocks, 16): the kernel weight of each point in the window."""
    trajectory: Floats
    """The features, x and y after each iteration, or an empty array if they are not recorded."""

    @classmethod
    def allocate(cls, feature_count: int, height: int, width: int, record_trajectory: bool = False) -> MeanShiftBuffers:
        """Allocate buffers for a window of `height` × `width` points."""
        block_count = height * (width // WIDE_LANE_COUNT + 1)
        trajectory = np.full((_MAX_ITERATIONS * record_trajectory, feature_count + 2), np.nan, np.float32)
        return cls(
            np.empty(feature_count, np.float32),
            np.empty(block_count, np.int64),
            np.empty((block_count, WIDE_LANE_COUNT), np.float32),
            trajectory,
        )

    @property
    def recorded_trajectory(self) -> Floats:
        """The rows of `trajectory` that have been written."""
        return self.trajectory[~np.isnan(self.trajectory[:, 0])]


@inline
def _record_iteration(buffers: MeanShiftBuffers, iteration: int, x: float, y: float) -> None:
    if len(buffers.trajectory):
        for feature in range(len(buffers.point)):
            buffers.trajectory[iteration, feature] = buffers.point[feature]
        buffers.trajectory[iteration, -2], buffers.trajectory[iteration, -1] = x, y


@inline
def _evaluate_profile(squared_distances: Any, profile: int) -> Any:
    """Return the kernel profile g of each of `squared_distances`."""
    if profile == _FLAT:
        return where_less(1, squared_distances, 0, 1)
    if profile == _EPANECHNIKOV:
        return clamp_min(0, 1 - squared_distances)
    # exp(-s / 2) as the eighth power of a short Taylor series, which vectorises, unlike `exp`.
    t = squared_distances * (-1 / 16)
    power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24))))
    for _ in range(3):
        power *= power
    return where_less(9, squared_distances, 0, power)


@inline
def _compute_block_distances(planes: Floats, start: int, point: Floats) -> Any:
    """Return the squared feature distances from `point` to the block at flat index `start`."""
    squared_distances = zeros_like(load_wide_vector_at(planes, start))
    plane_size = planes.shape[1] * planes.shape[2]
    for feature in range(len(point)):
        difference = load_wide_vector_at(planes, feature * plane_size + start) - load_scalar(point, feature)
        squared_distances += difference * difference
    return squared_distances


@inline
def _shift_features(planes: Floats, block_count: int, total_weight: float, buffers: MeanShiftBuffers) -> float:
    """Move `buffers.point` to the weighted mean of the blocks, and return the squared length of the shift."""
    point = buffers.point
    squared_shift = 0.0
    plane_size = planes.shape[1] * planes.shape[2]
    for feature in range(len(point)):
        offsets = zeros_like(load_wide_vector(planes, 0))
        origin = point[feature]
        for block in range(block_count):
            offsets += load_wide_vector(buffers.weights, block) * (
                load_wide_vector_at(planes, feature * plane_size + buffers.block_starts[block]) - origin
            )
        shift = sum_lanes(offsets) / total_weight
        point[feature] += shift
        squared_shift += shift**2
    return squared_shift


@kernel
def find_modes_in_range(
    points: Floats, pixel_counts: Floats, profile: int, buffers: MeanShiftBuffers, modes: Floats
) -> None:
    """Move each seed in `modes` (M, F) to its mode of the density in feature space, in place.

    `points` (F, 1, N) must be sorted by the first feature, so that those within the cutoff are contiguous.
    """
    point = buffers.point
    for mode in modes:
        for feature in range(len(point)):
            point[feature] = mode[feature]
        for iteration in range(_MAX_ITERATIONS):
            window_start = _bisect_right(points[0, 0], point[0] - KERNEL_CUTOFFS[profile])
            window_stop = _bisect_right(points[0, 0], point[0] + KERNEL_CUTOFFS[profile])
            block_count = 0
            weight_sums = zeros_like(load_wide_vector(pixel_counts, 0))
            for start in range(window_start, window_stop, WIDE_LANE_COUNT):
                weights = load_wide_vector_at(pixel_counts, start) * _evaluate_profile(
                    _compute_block_distances(points, start, point), profile
                )
                store_vector(buffers.weights, block_count, weights)
                buffers.block_starts[block_count] = start
                block_count = block_count + 1
                weight_sums = weight_sums + weights
            total_weight = sum_lanes(weight_sums)
            squared_shift = _shift_features(points, block_count, total_weight, buffers) if total_weight > 0 else 0.0
            _record_iteration(buffers, iteration, 0, 0)
            if squared_shift < _CONVERGENCE_TOLERANCE**2:
                break
        for feature in range(len(point)):
            mode[feature] = point[feature]


@inline
def _bisect_right(values: Floats, value: float) -> int:
    """Return the index of the first of the sorted `values` that exceeds `value`."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] <= value else (low, middle)
    return low


@inline
def _compute_window_weights(
    planes: Floats, x: float, y: float, radius: float, profile: int, buffers: MeanShiftBuffers
) -> tuple[int, float, float, float]:
    """Write the kernel weights of the window around (`x`, `y`) into `buffers`.

    Return the number of blocks, their total weight, and the weighted sums of their x and y offsets.
    """
    (_, height, stride) = planes.shape
    lane_offsets = load_wide_vector(_LANE_OFFSETS, 0)
    cutoff, scale = float32(KERNEL_CUTOFFS[profile] * radius), float32(1 / radius**2)
    block_count = 0
    weight_sums = zeros_like(lane_offsets)
    dx_sums = zeros_like(lane_offsets)
    dy_sums = zeros_like(lane_offsets)
    for row in range(max(math.ceil(y - cutoff), 0), min(int(y + cutoff) + 1, height)):
        dy = float32(row) - y
        half_width = math.sqrt(max(cutoff * cutoff - dy * dy, float32(0))) + float32(0.01)
        # `ceil` is avoided because it compiles to a function call, which would spill the registers.
        column = max(int(x - half_width + float32(1)), 0)
        stop = min(int(x + half_width) + 1, stride - WIDE_LANE_COUNT)
        while column < stop:
            dx, start = lane_offsets + (float32(column) - x), row * stride + column
            weights = _evaluate_profile((dx * dx + dy * dy) * scale, profile)
            weights *= _evaluate_profile(_compute_block_distances(planes, start, buffers.point), profile)
            store_vector(buffers.weights, block_count, weights)
            buffers.block_starts[np.uint64(block_count)] = start
            block_count = block_count + 1
            column = column + WIDE_LANE_COUNT
            weight_sums, dx_sums, dy_sums = weight_sums + weights, dx_sums + weights * dx, dy_sums + weights * dy
    return block_count, sum_lanes(weight_sums), sum_lanes(dx_sums), sum_lanes(dy_sums)


@kernel
def find_modes_from_pixels(
    planes: Floats,
    top: int,
    bottom: int,
    radius: float,
    profile: int,
    first_column: int,
    buffers: MeanShiftBuffers,
    is_done: Bools,
    modes: Floats,
) -> int:
    """Write into `modes` the joint-domain mode of each pixel in rows `top:bottom` that `is_done` does not mark.

    Pixels are visited column by column from `first_column`, so that the rows stay in the CPU cache. The work per call
    is bounded: return the column to resume from, or `FINISHED`.
    """
    (height, width) = is_done.shape
    point = buffers.point
    work = 0
    for start_x in range(first_column, width):
        for start_y in range(top, bottom):
            if is_done[start_y, start_x]:
                continue
            if work > _BLOCKS_PER_CALL:
                return start_x
            for feature in range(len(point)):
                point[feature] = planes[feature, start_y, start_x]
            x, y = float32(start_x), float32(start_y)
            for iteration in range(_MAX_ITERATIONS):
                block_count, total_weight, dx, dy = _compute_window_weights(planes, x, y, radius, profile, buffers)
                work += block_count
                if total_weight == 0:
                    break
                squared_shift = _shift_features(planes, block_count, total_weight, buffers)
                dx = dx / total_weight
                dy = dy / total_weight
                x = min(max(x + dx, float32(0)), float32(width - 1))
                y = min(max(y + dy, float32(0)), float32(height - 1))
                _record_iteration(buffers, iteration, x, y)
                if squared_shift + (dx**2 + dy**2) / radius**2 < _CONVERGENCE_TOLERANCE**2:
                    break
            _assign_mode_to_basin(
                planes, start_y, start_x, top, bottom, _BASIN_SPATIAL_RADIUS * radius, point, x, y, is_done, modes
            )
    return FINISHED


@inline
def _assign_mode_to_basin(
    planes: Floats,
    start_y: int,
    start_x: int,
    top: int,
    bottom: int,
    radius: float,
    point: Floats,
    mode_x: float,
    mode_y: float,
    is_done: Bools,
    modes: Floats,
) -> None:
    """Assign the seed's mode to the similar pixels within `radius` of the seed (`start_x`, `start_y`).

    Columns before `start_x` are skipped, since they are already done.
    """
    feature_count = len(planes)
    row_radius = int(radius)
    for y in range(max(start_y - row_radius, top), min(start_y + row_radius + 1, bottom)):
        for x in range(start_x, min(start_x + int(math.sqrt(radius**2 - (y - start_y) ** 2)) + 1, is_done.shape[1])):
            if is_done[y, x]:
                continue
            squared_distance = float32(0)
            for feature in range(feature_count):
                squared_distance += (planes[feature, y, x] - planes[feature, start_y, start_x]) ** 2
            if squared_distance <= _BASIN_RANGE_RADIUS**2:
                for feature in range(feature_count):
                    modes[y, x, feature] = point[feature]
                # The pixel keeps its spatial offset from the seed, as it would in a uniform area.
                modes[y, x, feature_count], modes[y, x, feature_count + 1] = mode_x + x - start_x, mode_y + y - start_y
                is_done[y, x] = True
