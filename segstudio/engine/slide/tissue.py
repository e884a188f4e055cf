"""Telling tissue from a slide's background, and tiles that may hold an object from empty ones."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Floats
from segstudio.core.image import Image
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.features.sampling import sample_pixels

_BACKGROUND_QUANTILE = 0.05
# In normalised intensities, from 0 to 255.
_MIN_GLASS_INTENSITY = 128
_MIN_ABSORPTION, _MIN_EMISSION = 20, 12
_MAX_UNSCANNED_INTENSITY = 4
"""A scanner may fill the parts of a bright-field slide that it has skipped with black."""
_MAX_GAP_DIAMETERS = 4
# In units of a typical object's contrast.
_MIN_PEAK, _MAX_NOISE = 0.015, 0.03
_MIN_Z_SCORE = 6


class Background(NamedTuple):
    """The empty parts of a slide: glass in bright field, or darkness in fluorescence."""

    colour: Floats
    """(C,) normalised intensities."""
    is_bright: bool

    @classmethod
    def from_overview(cls, overview: Image, is_bright: bool | None = None) -> Self:
        """Return the brightest colour of `overview` if `is_bright`, or else the darkest. None infers that."""
        if not len(colours := sample_pixels(overview)):
            return cls(np.zeros(overview.channel_count, np.float32), False)
        brightness = colours.mean(axis=1)
        if is_bright is None:
            is_bright = bool(np.median(brightness) > _MIN_GLASS_INTENSITY)
        darkness = -brightness if is_bright else brightness
        return cls(np.median(colours[darkness <= np.quantile(darkness, _BACKGROUND_QUANTILE)], axis=0), is_bright)

    def find_foreground(self, image: Image) -> Bools:
        """Return the valid pixels of `image` that absorb or emit more light than the background."""
        colours = apply_gaussian_blur(normalize_intensity(image, slice(None)), 1)
        planes = list(zip(colours.transpose(2, 0, 1), self.colour.tolist(), strict=True))
        if self.is_bright:
            is_foreground = np.any([plane < level - _MIN_ABSORPTION for plane, level in planes], axis=0)
            is_foreground &= np.any([plane > _MAX_UNSCANNED_INTENSITY for plane, _ in planes], axis=0)
        else:
            is_foreground = np.any([plane > level + _MIN_EMISSION for plane, level in planes], axis=0)
        return np.asarray(is_foreground if image.valid is None else is_foreground & image.valid)

    def find_tissue(self, image: Image, diameter: float) -> Bools:
        """Return the foreground of `image` with its gaps of up to a few object `diameter`s filled."""
        kernel = np.ones((int(_MAX_GAP_DIAMETERS * diameter) | 1,) * 2, np.uint8)
        return np.asarray(cv2.morphologyEx(self.find_foreground(image).view(np.uint8), cv2.MORPH_CLOSE, kernel) > 0)


def may_contain_objects(heights: Floats, diameter: float) -> bool:
    """Return False only if `heights`, in which objects of `diameter` have a contrast of 1, is flat or pure noise.

    The test takes the strongest response at the objects' scale, so one faint object in a tile is sufficient.
    """
    response = apply_gaussian_blur(heights, diameter / 4) - apply_gaussian_blur(heights, diameter)
    noise = 1.4826 * float(np.median(np.abs(response[::2, ::2])))
    return noise > _MAX_NOISE or float(np.abs(response).max()) > max(_MIN_PEAK, _MIN_Z_SCORE * noise)
