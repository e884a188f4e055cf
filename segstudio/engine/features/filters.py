"""Gaussian blur, gradients and the texture filter bank."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats

_TEXTURE_SCALES = {"fine": 1.0, "coarse": 2.5}
_EDGE_ANGLES = (0, 45, 90, 135)
_POOLING_SIGMA_RATIO = 3.0
# Scales the energies of strong textures to about the range of Lab.
_TEXTURE_GAIN = 2.0

TEXTURE_NAMES = tuple(
    f"{scale} {filter_name}"
    for scale in _TEXTURE_SCALES
    for filter_name in (*(f"{angle}°" for angle in _EDGE_ANGLES), "spots")
)


def compute_blur_radius(sigma: float) -> int:
    """Return the radius in pixels of the Gaussian kernel for `sigma`."""
    return int(4 * sigma + 0.5)


def apply_gaussian_blur(values: Array, sigma: float) -> Floats:
    """Blur the first two axes of `values` like scipy's `gaussian_filter`: reflected borders, a radius of 4 `sigma`.

    `values` are floats, or bytes, which give float32.
    """
    if compute_blur_radius(sigma) == 0:
        return values.astype(np.result_type(values, np.float32), copy=False)
    weights = cv2.getGaussianKernel(2 * compute_blur_radius(sigma) + 1, sigma, cv2.CV_32F)
    depth = cv2.CV_32F if values.dtype == np.uint8 else -1
    blurred: Array = cv2.sepFilter2D(values, depth, weights, weights, borderType=cv2.BORDER_REFLECT)
    return blurred.reshape(values.shape)


def compute_gradient(intensity: Floats) -> tuple[Floats, Floats]:
    """Return (dx, dy) of `intensity` (H, W) by central differences, which are one-sided at the border."""
    dy, dx = (
        np.gradient(intensity, axis=axis) if length > 1 else np.zeros_like(intensity)
        for axis, length in enumerate(intensity.shape)
    )
    return dx, dy


def iterate_texture_energies(intensity: Floats) -> Iterator[Floats]:
    """Yield the local energies (H, W) of `intensity`, in the order of TEXTURE_NAMES.

    At each of two scales, there are four oriented edge filters and a Laplacian.
    """
    for sigma in _TEXTURE_SCALES.values():
        smoothed = apply_gaussian_blur(intensity, sigma)
        dx, dy = compute_gradient(smoothed)
        for angle in map(math.radians, _EDGE_ANGLES):
            yield _pool_energy(dx * math.cos(angle) + dy * math.sin(angle), sigma, sigma)
        yield _pool_energy(np.asarray(cv2.Laplacian(smoothed, -1, borderType=cv2.BORDER_REFLECT)), sigma**2, sigma)


def _pool_energy(response: Floats, normalisation: float, sigma: float) -> Floats:
    """Return the local mean of the magnitude of `response`, scaled by `normalisation`."""
    return apply_gaussian_blur(
        np.abs(response) * np.float32(_TEXTURE_GAIN * normalisation), _POOLING_SIGMA_RATIO * sigma
    )
