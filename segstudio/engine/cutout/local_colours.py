"""Local estimates of the foreground and background colours along a mask's outline."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats

_NOISE_VARIANCE = 4.0


class LocalColours(NamedTuple):
    """The colour statistics of the foreground and the background in a window around each pixel."""

    foreground: Floats
    """(..., C): the mean colour."""
    background: Floats
    """(..., C): the mean colour."""
    variance: Floats
    """(...): the variance about the two means, summed over both sides and all channels."""

    def select_pixels(self, index: tuple[Array, ...]) -> LocalColours:
        """Return the statistics at `index`, a pair of row and column arrays."""
        return LocalColours(*(statistic[index] for statistic in self))

    def estimate_alpha(self, colours: Array) -> tuple[Floats, Floats]:
        """Return the foreground fraction of each of `colours` (..., C), and the confidence in it, both from 0 to 1.

        The fraction is the projection onto the line between the two means. The confidence is high where the means
        are far apart relative to `variance`.
        """
        axis = self.foreground - self.background
        squared_distance = np.einsum("...c,...c->...", axis, axis)
        alpha = np.einsum("...c,...c->...", colours - self.background, axis) / (squared_distance + 1e-6)
        return alpha.clip(0, 1), squared_distance / (squared_distance + 2 * self.variance + _NOISE_VARIANCE)


def estimate_local_colours(colours: Floats, signed_distances: Floats, band_radius: float, radius: int) -> LocalColours:
    """Return the statistics of `colours` (H, W, C) on each side of an outline, within `radius` pixels of each pixel.

    Pixels within `band_radius` of the outline may mix both sides. They have a low weight, and so matter only where a
    thin part has no other pixels.
    """
    moments = np.dstack([colours, np.einsum("yxc,yxc->yx", colours, colours)])
    means = []
    variance = np.zeros(signed_distances.shape, np.float32)
    for depths in (signed_distances, -signed_distances):
        weights = (depths * np.float32(1 / (band_radius + 0.5))).clip(0, 1) ** 2
        weights *= weights
        moment_sums, weight_sums = (
            cv2.blur(values, (2 * radius + 1,) * 2) for values in (moments * weights[..., None], weights)
        )
        mean_moments = moment_sums / np.maximum(weight_sums, 1e-9)[..., None]
        means.append(mean_moments[..., :-1])
        variance += np.maximum(mean_moments[..., -1] - np.einsum("yxc,yxc->yx", means[-1], means[-1]), 0)
    return LocalColours(means[0], means[1], variance)
