"""Kernel density estimates, whose modes mean shift finds.

The caller divides the features by their bandwidth first.
"""

import math

import numpy as np

from segstudio.core.arrays import Bools, Floats
from segstudio.engine.clustering.mean_shift import (
    FINISHED,
    KERNEL_CUTOFFS,
    KERNELS,
    PADDING_VALUE,
    MeanShiftBuffers,
    find_modes_from_pixels,
    find_modes_in_range,
)
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.simd import WIDE_LANE_COUNT

_CHUNK_HEIGHT_IN_RADII, _MIN_CHUNK_HEIGHT = 3, 24
_MAX_DENSITY_POINTS = 16_000
_SEEDS_PER_CHUNK = 200


class JointDensity:
    """The density of the feature `planes` (F, H, W) in the joint spatial-range domain.

    `radius` is the spatial bandwidth h_s in pixels, and `kernel_name` is a key of `KERNELS`.
    """

    def __init__(self, planes: Floats, valid: Bools | None, radius: float, kernel_name: str) -> None:
        self._planes = _pad_rows(planes)
        self._radius = float(radius)
        self._profile = list(KERNELS).index(kernel_name)
        self._valid = np.ones(planes.shape[1:], bool) if valid is None else valid
        if valid is not None:
            self._planes[..., :-WIDE_LANE_COUNT][:, ~valid] = PADDING_VALUE

    def find_modes(self, context: RunContext) -> Floats:
        """Return each pixel's mode as (H, W, F + 2): its features, then x and y in pixels."""
        height = len(self._valid)
        chunk_height = max(math.ceil(_CHUNK_HEIGHT_IN_RADII * self._radius), _MIN_CHUNK_HEIGHT)
        modes = self._allocate_modes()
        is_done = ~self._valid
        context.map(
            lambda top: self._run_mean_shift(top, min(top + chunk_height, height), is_done, modes, context),
            range(0, height, chunk_height),
        )
        return modes

    def trace_trajectory(self, x: int, y: int, context: RunContext) -> Floats:
        """Return the features, x and y after each iteration from pixel (`x`, `y`), as (iterations, F + 2)."""
        is_done = np.ones(self._valid.shape, bool)
        is_done[y, x] = False
        return self._run_mean_shift(
            y, y + 1, is_done, self._allocate_modes(), context, record_trajectory=True
        ).recorded_trajectory

    def _allocate_modes(self) -> Floats:
        return np.zeros((*self._valid.shape, len(self._planes) + 2), np.float32)

    def _run_mean_shift(
        self, top: int, bottom: int, is_done: Bools, modes: Floats, context: RunContext, record_trajectory: bool = False
    ) -> MeanShiftBuffers:
        """Write into `modes` the mode of each pixel in rows `top:bottom` that `is_done` does not mark."""
        feature_count, height, width = self._planes.shape
        window_size = 2 * math.ceil(KERNEL_CUTOFFS[self._profile] * self._radius) + 3
        buffers = MeanShiftBuffers.allocate(
            feature_count, min(window_size, height), min(window_size, width), record_trajectory
        )
        next_column = 0
        while next_column != FINISHED:
            context.check_cancelled()
            next_column = find_modes_from_pixels(
                self._planes, top, bottom, self._radius, self._profile, next_column, buffers, is_done, modes
            )
        return buffers


class RangeDensity:
    """The density, in feature space only, of `points` (F, N) weighted by `pixel_counts` (N,)."""

    def __init__(self, points: Floats, pixel_counts: Floats, kernel_name: str) -> None:
        order = np.argsort(points[0], kind="stable")[:: points.shape[1] // _MAX_DENSITY_POINTS + 1]
        self._seeds = points
        self._profile = list(KERNELS).index(kernel_name)
        self._points = _pad_rows(points[:, None, order])
        self._pixel_counts = np.pad(pixel_counts[order], (0, WIDE_LANE_COUNT))

    def find_modes(self, context: RunContext) -> Floats:
        """Return the mode (N, F) to which each point converges."""
        modes = self._seeds.T.copy()
        context.map(
            lambda start: self._run_mean_shift(modes[start:][:_SEEDS_PER_CHUNK]), range(0, len(modes), _SEEDS_PER_CHUNK)
        )
        return modes

    def trace_trajectory(self, point_index: int) -> Floats:
        """Return the features after each iteration from the point at `point_index`, as (iterations, F)."""
        return self._run_mean_shift(
            self._seeds.T[point_index : point_index + 1].copy(), record_trajectory=True
        ).recorded_trajectory[:, :-2]

    def _run_mean_shift(self, seeds: Floats, record_trajectory: bool = False) -> MeanShiftBuffers:
        """Move each of `seeds` (N, F) to its mode, in place."""
        buffers = MeanShiftBuffers.allocate(len(self._points), 1, len(self._pixel_counts), record_trajectory)
        find_modes_in_range(self._points, self._pixel_counts, self._profile, buffers, seeds)
        return buffers


def _pad_rows(planes: Floats) -> Floats:
    """Return a copy of `planes` (F, H, W) with one SIMD vector of `PADDING_VALUE` after each row."""
    padded = np.empty((*planes.shape[:2], planes.shape[2] + WIDE_LANE_COUNT), np.float32)
    padded[..., :-WIDE_LANE_COUNT], padded[..., -WIDE_LANE_COUNT:] = planes, PADDING_VALUE
    return padded
