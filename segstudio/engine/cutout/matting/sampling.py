"""Estimates of a pixel's alpha from nearby samples of foreground and background colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bytes, Floats
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.runtime.jit import float32, inline, reduction_kernel

_NOISE_VARIANCE = 3.0
# The density of a colour that no sample explains, in the units of `_compute_density`.
_OUTLIER_DENSITY = 1e-5
# The width of that density along one axis, in standard deviations.
_DENSITY_WIDTH = 2.0


class ColourSamples:
    """The `colours` (N, 3) at `points` (N, 2), as (row, column). A query returns `neighbour_count` of them."""

    def __init__(self, points: Array, colours: Bytes, neighbour_count: int) -> None:
        with IMPORT_LOCK:
            from scipy.spatial import KDTree

        self._tree, self._colours = KDTree(points), colours.astype(np.float32)
        self.neighbour_count = min(neighbour_count, len(points))

    def find_nearest_colours(self, points: Array) -> Floats:
        """Return the colours of the samples nearest to each of `points` (M, 2), as (M, neighbour_count, 3)."""
        if not self.neighbour_count:
            return np.empty((len(points), 0, 3), np.float32)
        return self._colours[self._tree.query(points, self.neighbour_count)[1].reshape(len(points), -1)]


class AlphaEstimates(NamedTuple):
    """The posterior statistics of N pixels."""

    alpha: Floats
    """(N,): the mean of alpha."""
    variance: Floats
    """(N,): the variance of alpha."""
    foreground: Floats
    """(N, 3): the mean foreground colour."""
    background: Floats
    """(N, 3): the mean background colour."""
    purity: Floats
    """(N,): the probability that the pixel is entirely of the side that its prior favours."""

    def compute_contrasts(self) -> Floats:
        """Return the distance (N,) between each pixel's foreground and background colours."""
        return np.linalg.norm(self.foreground - self.background, axis=1)


def estimate_alpha(
    points: Array,
    colours: Bytes,
    priors: Array,
    mixture_prior: float,
    samples: tuple[Sequence[ColourSamples], Sequence[ColourSamples]],
    cell_size: int,
) -> AlphaEstimates:
    """Return the posterior of the pixels at `points` (N, 2) with `colours` (N, 3).

    A pixel is a foreground sample, a background sample, or a mixture of one of each, plus noise. `priors` (N,) is the
    probability of foreground for an unmixed pixel, and `mixture_prior` is the prior odds of a mixture. `samples` holds
    the foreground and the background sets. The pixels of a square of `cell_size` share their nearest samples.
    """
    cells = points // cell_size
    _, first_indices, cell_indices = np.unique(cells @ (2**31, 1), return_index=True, return_inverse=True)
    centres = (cells[first_indices] + 0.5) * cell_size - 0.5
    foreground, background = (
        np.hstack([sample_set.find_nearest_colours(centres) for sample_set in side]).transpose(0, 2, 1).copy()
        for side in samples
    )
    variances = np.empty((2, len(centres)), np.float32)
    _estimate_noise_variances(foreground, variances[0])
    _estimate_noise_variances(background, variances[1])
    output = np.empty((len(points), 9), np.float32)
    _compute_posteriors(
        colours.astype(np.float32),
        priors.astype(np.float32),
        float32(mixture_prior),
        cell_indices,
        foreground,
        background,
        variances,
        output,
    )
    return AlphaEstimates(output[:, 0], output[:, 1], output[:, 2:5], output[:, 5:8], output[:, 8])


@inline
def _compute_squared_norm(red: float, green: float, blue: float) -> float:
    return red * red + green * green + blue * blue


@inline
def _compute_density(squared_distance: float, variance: float) -> float:
    """Return the unnormalised density of a Student's t distribution in 3 dimensions, with 3 degrees of freedom."""
    ratio = np.sqrt(variance) / (variance + squared_distance * float32(1 / 3))
    return ratio * ratio * ratio


@reduction_kernel
def _estimate_noise_variances(samples: Floats, variances: Floats) -> None:
    """Set `variances` (M,) from the mean distance of each of `samples` (M, 3, K) to the most similar other one."""
    sample_count = samples.shape[2]
    for cell in range(len(samples)):
        reds, greens, blues = samples[cell, 0], samples[cell, 1], samples[cell, 2]
        total = 0.0
        for first in range(sample_count):
            nearest = float32(1e4)
            for second in range(sample_count):
                squared_distance = _compute_squared_norm(
                    reds[first] - reds[second], greens[first] - greens[second], blues[first] - blues[second]
                )
                nearest = min(nearest, squared_distance if first != second else nearest)
            total += np.sqrt(nearest)
        variances[cell] = _NOISE_VARIANCE + (total / sample_count) ** 2 / 3


@reduction_kernel
def _compute_posteriors(
    colours: Floats,
    priors: Floats,
    mixture_prior: float,
    cell_indices: Array,
    foreground: Floats,
    background: Floats,
    variances: Floats,
    output: Floats,
) -> None:
    """Write the fields of AlphaEstimates to the rows of `output` (N, 9), by summing over every pair of samples."""
    zero, one = float32(0), float32(1)
    foreground_count, background_count = foreground.shape[2], background.shape[2]
    for pixel in range(len(colours)):
        cell, prior = cell_indices[pixel], priors[pixel]
        red, green, blue = colours[pixel, 0], colours[pixel, 1], colours[pixel, 2]
        foreground_variance, background_variance = variances[0, cell], variances[1, cell]
        reds, greens, blues = background[cell, 0], background[cell, 1], background[cell, 2]
        transparent = opaque = mixed = alpha_sum = squared_sum = zero
        fore_red = fore_green = fore_blue = back_red = back_green = back_blue = zero
        for index in range(background_count):
            distance = _compute_squared_norm(red - reds[index], green - greens[index], blue - blues[index])
            transparent += _compute_density(distance, background_variance)
        for sample in range(foreground_count):
            sample_red, sample_green = foreground[cell, 0, sample], foreground[cell, 1, sample]
            sample_blue = foreground[cell, 2, sample]
            distance = _compute_squared_norm(red - sample_red, green - sample_green, blue - sample_blue)
            opaque += _compute_density(distance, foreground_variance)
            sample_weight = zero
            for index in range(background_count):
                axis_red, axis_green = sample_red - reds[index], sample_green - greens[index]
                axis_blue = sample_blue - blues[index]
                offset_red, offset_green, offset_blue = red - reds[index], green - greens[index], blue - blues[index]
                inverse_length = one / (_compute_squared_norm(axis_red, axis_green, axis_blue) + float32(1e-3))
                alpha = (offset_red * axis_red + offset_green * axis_green + offset_blue * axis_blue) * inverse_length
                alpha = min(max(alpha, zero), one)
                residual = _compute_squared_norm(
                    offset_red - alpha * axis_red, offset_green - alpha * axis_green, offset_blue - alpha * axis_blue
                )
                variance = alpha * foreground_variance + (one - alpha) * background_variance
                alpha_variance = min(variance * inverse_length, float32(0.25))
                weight = _compute_density(residual, variance) * np.sqrt(alpha_variance)
                sample_weight += weight
                alpha_sum += weight * alpha
                squared_sum += weight * (alpha * alpha + alpha_variance)
                back_red += weight * reds[index]
                back_green += weight * greens[index]
                back_blue += weight * blues[index]
            mixed += sample_weight
            fore_red += sample_weight * sample_red
            fore_green += sample_weight * sample_green
            fore_blue += sample_weight * sample_blue
        scale = mixture_prior * _DENSITY_WIDTH / (foreground_count * background_count)
        opaque_weight = prior * (opaque / foreground_count + _OUTLIER_DENSITY)
        transparent_weight = (1 - prior) * (transparent / background_count + _OUTLIER_DENSITY)
        total = opaque_weight + transparent_weight + scale * mixed
        mean = (opaque_weight + scale * alpha_sum) / total
        row = output[pixel]
        row[0], row[1] = mean, max((opaque_weight + scale * squared_sum) / total - mean * mean, 0)
        row[2], row[3], row[4] = fore_red / mixed, fore_green / mixed, fore_blue / mixed
        row[5], row[6], row[7] = back_red / mixed, back_green / mixed, back_blue / mixed
        row[8] = (opaque_weight if prior > 0.5 else transparent_weight) / total
