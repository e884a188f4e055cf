"""Brightness, contrast and gamma, applied to the visible pixels only."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array

_MAX_CONTRAST_GAIN = 4


class ImageAdjustment(NamedTuple):
    """A tone curve for display. It is applied after the display range, and never to the data."""

    brightness: float = 0.0
    """From -1 to 1. The extremes shift the values by half of their range."""
    contrast: float = 0.0
    """From -1 to 1. The extremes divide and multiply the distance from mid-grey by 4."""
    gamma: float = 1.0
    """Values from 0 to 1 are raised to `1 / gamma`, so a gamma above 1 lightens the shadows."""

    @property
    def is_neutral(self) -> bool:
        return self == NO_ADJUSTMENT

    def adjust_pixels(self, pixels: Array) -> Array:
        """Return the packed ARGB `pixels` (H, W) after gamma, brightness and contrast, in that order."""
        if self.is_neutral:
            return pixels
        values = np.linspace(0, 1, 256) ** (1 / self.gamma) + self.brightness / 2
        values = (values - 0.5) * _MAX_CONTRAST_GAIN**self.contrast + 0.5
        lookup = np.rint(255 * values.clip(0, 1)).astype(np.uint8)
        # A single-channel lookup is faster than one with four tables, but it also changes the alpha bytes.
        adjusted: Array = cv2.LUT(np.ascontiguousarray(pixels).view(np.uint8), lookup).view("<u4")
        adjusted |= 0xFF000000
        return adjusted


NO_ADJUSTMENT = ImageAdjustment()
