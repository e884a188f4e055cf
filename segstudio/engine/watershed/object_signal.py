"""The conversion of features to one signal that is higher inside objects, and the choice of its polarity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Floats
from segstudio.engine.features.noise import Band, find_significant_bands

POLARITY_SIGNS = {"bright": (1,), "dark": (-1,), "any": (1, -1)}
EPSILON = 1e-3
"""The smallest difference of the signal that is not treated as 0."""

_DARK_OFFSET = 0.02
_UNIFORM_TOLERANCE, _MIN_UNIFORM_FRACTION = 3.0, 0.3
_MIN_FILTER_SIDE = 8
_MAX_RING_RATIO = 0.2
"""An isolated blob has a ring of the opposite sign in each band, with under this fraction of its peak response."""
_MIN_RING_BAND_SIDE = 32
"""One object can fill a smaller band, whose median is then not the background's response."""


@dataclass(frozen=True)
class ObjectSignal:
    """A per-pixel function of the features, so that every tile and scale of an image has the same values."""

    polarity: str
    median_colour: Floats
    min_brightness: float
    max_brightness: float
    max_value: float = np.inf

    @classmethod
    def from_samples(cls, samples: Sequence[Floats], polarity: str, median_colour: Floats) -> Self:
        """Return the signal whose limits are those of `samples`, each of which is (F, H, W) features."""
        brightnesses = [planes.mean(axis=0) for planes in samples]
        low, high = min(values.min(initial=0) for values in brightnesses), max(map(np.max, brightnesses))
        signal = cls(polarity, median_colour, float(low), float(high))
        # Clip hot pixels, which would otherwise be the strongest blobs.
        maxima = [
            cv2.medianBlur(signal.compute_plane(planes), 3)[1:-1, 1:-1].max()
            for planes in samples
            if min(planes.shape[1:]) > _MIN_FILTER_SIDE
        ]
        return replace(signal, max_value=float(max(maxima, default=np.inf)))

    def compute_plane(self, planes: Floats) -> Floats:
        """Return the (H, W) signal of the (F, H, W) features `planes`, whose mean is the brightness."""
        if self.polarity == "any":
            values = np.linalg.norm(planes - self.median_colour[:, None, None], axis=0)
        else:
            values = planes.mean(axis=0)
        if self.polarity == "dark":
            # Optical density, which is in proportion to the amount of stain.
            offset = _DARK_OFFSET * (self.max_brightness - self.min_brightness)
            values = -np.log(np.maximum(values - self.min_brightness, 0) + offset + EPSILON)
        return np.minimum(values, self.max_value, dtype=np.float32)


def find_object_bands(planes: Floats, valid: Bools, polarity: str, quantization_step: float) -> list[Band]:
    """Return the significant bands of the features `planes`: of each one if `polarity` is "any", else of their mean."""
    tested_planes = planes if polarity == "any" else [planes.mean(axis=0)]
    return [band for plane in tested_planes for band in find_significant_bands(plane, valid, quantization_step)]


def estimate_polarity(offsets: Floats) -> str:
    """Return "bright", "dark" or "any", from the (N, F) `offsets` of pixels from the median colour.

    Objects are assumed to form the long tail of the brightness distribution.
    """
    distances = np.linalg.norm(offsets, axis=1)
    brightness = offsets.mean(axis=1)
    is_bright = np.mean((brightness - brightness.mean()) ** 3) >= 0
    # Pixels that differ from a uniform background, but that thresholding the brightness would miss.
    is_distinct = distances > 0.25 * distances.max()
    is_missed = is_distinct & ((brightness if is_bright else -brightness) * offsets.shape[1] ** 0.5 < 0.4 * distances)
    if np.mean(distances < _UNIFORM_TOLERANCE) > _MIN_UNIFORM_FRACTION and is_missed.sum() > 0.05 * is_distinct.sum():
        return "any"
    return "bright" if is_bright else "dark"


def correct_polarity(polarity: str, bands: list[Band]) -> str:
    """Return the opposite of `polarity` if the significant pixels have that: illumination can outweigh few objects."""
    if polarity != "any":
        (sign,) = POLARITY_SIGNS[polarity]
        responses = [sign * band.response for band in bands if min(band.response.shape) >= _MIN_RING_BAND_SIDE]
        if responses and max(map(np.max, responses)) < -_MAX_RING_RATIO * min(map(np.min, responses)):
            return "dark" if polarity == "bright" else "bright"
    if bands[0].is_dense:
        return polarity
    bands = [band for band in bands if not band.is_dense]
    detected = [name for name in ("bright", "dark") if any(band.has_outliers(*POLARITY_SIGNS[name]) for band in bands)]
    if len(detected) == 2:
        # A strong blob has a significant ring of the opposite sign.
        strongest = max(bands, key=lambda band: np.abs(band.response).max())
        if strongest.is_one_sided:
            detected = ["bright" if strongest.response.max() > -strongest.response.min() else "dark"]
    return detected[0] if polarity != "any" and len(detected) == 1 else polarity
