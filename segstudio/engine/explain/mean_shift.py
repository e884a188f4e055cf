"""The modes that mean shift finds, and the trajectory from one pixel to its mode."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.explain.feature_space import FeatureSpace, compute_feature_space
from segstudio.engine.explain.working_result import Point, WorkingResult
from segstudio.engine.methods.meanshift import compute_pixel_modes, compute_pixel_trajectories
from segstudio.engine.runtime.context import RunContext


class MeanShiftTrajectory(NamedTuple):
    """The modes of the sampled pixels, and the trajectory of the selected pixel."""

    space: FeatureSpace
    modes: Floats
    """(F, N): the mode to which each of `space.points` converges."""
    features: Floats
    """(steps + 1, F): the features at each step. Empty if no pixel is selected."""
    positions: Array
    """(steps + 1, 2): the (x, y) at each step in the full-size image. Empty if only colour is clustered."""


def compute_mean_shift_trajectory(
    working_result: WorkingResult, point: Point | None, context: RunContext
) -> MeanShiftTrajectory:
    """Return the modes of `working_result`, with the trajectory from the full-size pixel `point` unless it is None."""
    image = working_result.image
    params = working_result.params
    space = compute_feature_space(working_result, context)
    modes = context.get_or_compute(
        ("modes", *working_result.cache_key),
        lambda: compute_pixel_modes(image, params, context).reshape(image.area, -1)[space.sample_indices].T,
        lambda modes: modes.nbytes,
    )
    if point is None:
        return MeanShiftTrajectory(space, modes, np.empty((0, len(modes)), np.float32), np.empty((0, 2)))
    features, positions = compute_pixel_trajectories(image, params, [working_result.find_valid_pixel(point)], context)[
        0
    ]
    return MeanShiftTrajectory(
        space, modes, features, (positions + 0.5) * np.divide(working_result.result.image.shape, image.shape)[::-1]
    )
