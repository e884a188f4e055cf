"""Superpixels as the watershed basins of boundary strength, which preserves thin structures."""

import math

import cv2
import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.partition import Partition
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.gestalt.pixel_features import PixelFeatures
from segstudio.engine.graph.basins import label_basins
from segstudio.engine.runtime.context import RunContext

DEFAULT_SEED_COUNT = 1000

_SEED_DEPTH = 0.1
_GRADIENT_WEIGHT = 0.005
_GRADIENT_SIGMA = 1.0


def compute_superpixels(pixel_features: PixelFeatures, seed_count: int, context: RunContext) -> Partition:
    """Return the watershed basins of the boundary strength in `pixel_features`.

    A grid of about `seed_count` shallow minima is added so that uniform areas are divided too. There are therefore
    seldom fewer than `seed_count` basins.
    """
    return Partition(*label_basins(_compute_elevation(pixel_features, seed_count), context, pixel_features.lab))


def _compute_elevation(pixel_features: PixelFeatures, seed_count: int) -> Floats:
    """Return the (H, W) elevation map for the watershed, with infinity at invalid pixels.

    A small multiple of the colour gradient moves each ridge onto the exact pixel where the colour changes.
    """
    height, width = pixel_features.boundary_strength.shape
    area = height * width if pixel_features.valid is None else np.count_nonzero(pixel_features.valid)
    row_wave, column_wave = (
        _create_triangle_wave(length, max((area / seed_count) ** 0.5, 2)) for length in (height, width)
    )
    magnitudes = _compute_gradient_magnitude(pixel_features.lab)
    elevation = (
        np.sqrt(pixel_features.boundary_strength)
        + _GRADIENT_WEIGHT * apply_gaussian_blur(magnitudes, _GRADIENT_SIGMA)
        + row_wave[:, None]
        + column_wave
    )
    if pixel_features.valid is not None:
        elevation[~pixel_features.valid] = np.inf
    return elevation


def _create_triangle_wave(length: int, spacing: float) -> Floats:
    """Return `length` samples of a triangle wave whose minima are at most `spacing` pixels apart."""
    # The offset is 0.4 rather than 0.5 so that adjacent samples do not tie for a minimum.
    phase = (np.arange(length) + 0.4) * math.ceil(length / spacing) / length % 1
    return (_SEED_DEPTH * np.abs(phase - 0.5)).astype(np.float32)


def _compute_gradient_magnitude(lab: Floats) -> Floats:
    """Return the (H, W) norm of the central differences of `lab` (3, H, W)."""
    squares = np.zeros(lab.shape[1:], np.float32)
    for plane in lab:
        for dx, dy, border_type in ((0, 1, cv2.BORDER_REPLICATE), (1, 0, cv2.BORDER_REFLECT_101)):
            cv2.accumulateSquare(cv2.Sobel(plane, -1, dx, dy, ksize=1, scale=0.5, borderType=border_type), squares)
    return np.sqrt(squares, out=squares)
