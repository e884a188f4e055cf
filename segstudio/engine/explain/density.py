"""The kernel density that mean shift ascends, and the trajectories of many pixels in it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Doubles, Floats
from segstudio.engine.clustering.mean_shift import KERNEL_CUTOFFS, KERNELS
from segstudio.engine.explain.feature_space import FeatureSpace, compute_feature_space
from segstudio.engine.explain.working_result import WorkingResult
from segstudio.engine.methods.meanshift import compute_pixel_trajectories
from segstudio.engine.runtime.context import RunContext

_TRAJECTORY_COUNT = 400
_GRID_SIZE = 160
# Mean shift with the weight profile g ascends the density whose profile k has k' = -g, for u = |x|² / h².
# That is (1 - u) to these powers, and exp(-u / 2) for the Gaussian.
_DENSITY_EXPONENTS = {"flat": 1, "epanechnikov": 2}


class MeanShiftTrajectories(NamedTuple):
    """The trajectories of the first N of `space.points`."""

    space: FeatureSpace
    features: Floats
    """(steps + 1, N, F): the features at each step. A trajectory that has converged repeats its mode."""


class MarginalDensity(NamedTuple):
    """A probability density on a regular grid, with a dimension for each of one or two features."""

    values: Doubles
    ranges: list[tuple[float, float]]
    """The outer edges of the grid in each dimension."""


def compute_trajectories(working_result: WorkingResult, context: RunContext) -> MeanShiftTrajectories:
    """Return the mean shift trajectories of a random sample of the pixels of `working_result`."""
    space, image = compute_feature_space(working_result, context), working_result.image
    points = [divmod(index, image.width)[::-1] for index in space.sample_indices[:_TRAJECTORY_COUNT].tolist()]
    paths = [path for path, _ in compute_pixel_trajectories(image, working_result.params, points, context)]
    steps = np.arange(max(map(len, paths)))
    return MeanShiftTrajectories(space, np.stack([path.take(steps, axis=0, mode="clip") for path in paths], axis=1))


def compute_marginal_density(space: FeatureSpace, axes: Sequence[int]) -> MarginalDensity:
    """Return the kernel density of `space.points`, integrated over all features but the one or two in `axes`."""
    params = space.working_result.params
    cutoff = KERNEL_CUTOFFS[list(KERNELS).index(params.kernel)]
    margin = cutoff * params.range_radius
    ranges = [(low - margin, high + margin) for low, high in map(space.compute_axis_range, axes)]
    counts = np.histogramdd(space.points[list(axes)].T.astype(np.float64), _GRID_SIZE, ranges)[0]
    cell_sizes = np.ptp(ranges, axis=1) / _GRID_SIZE
    offsets = [np.arange(-(margin // size), margin // size + 1) * size / params.range_radius for size in cell_sizes]
    squared_distances = np.square(np.meshgrid(*offsets, indexing="ij")).sum(axis=0)
    if params.kernel in _DENSITY_EXPONENTS:
        # Integrating over one more feature raises the exponent by a half.
        exponent = _DENSITY_EXPONENTS[params.kernel] + (len(space.points) - len(axes)) / 2
        weights = np.maximum(1 - squared_distances, 0) ** exponent
    else:
        weights = np.exp(-squared_distances / 2) * (squared_distances <= cutoff**2)
    sums = cv2.filter2D(
        counts.reshape(_GRID_SIZE, -1), -1, weights.reshape(len(weights), -1), borderType=cv2.BORDER_CONSTANT
    )
    return MarginalDensity(sums.reshape(counts.shape).clip(0) / (sums.sum() * cell_sizes.prod()), ranges)
