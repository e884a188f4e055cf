"""An image's nuclear signal, readable in windows at any scale."""

import math

import cv2
import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.image import Image
from segstudio.core.mask import Box
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.features.noise import find_significant_bands
from segstudio.engine.features.nuclear_channel import NuclearSignal
from segstudio.engine.features.quantization import estimate_quantization_step
from segstudio.engine.masks.boxes import get_box_slices, pad_box
from segstudio.engine.runtime.context import RunContext

LEVEL_RATIO = 3
"""The ratio of the sides of consecutive levels."""
_MAX_OVERVIEW_SIDE = 256
_DENSITY_PER_LEVEL = 1 / (200 * math.log(10))
"""The slope of the optical density at an 8-bit intensity of 200, which is typical of an empty slide."""


class SignalPyramid:
    """The `signal` of `image`. Reduced levels are stored, and full-size windows are computed when they are read."""

    def __init__(self, image: Image, signal: NuclearSignal, context: RunContext) -> None:
        self.image = image
        self._signal = signal
        reduced_image = downscale_image(image, self.compute_shape(LEVEL_RATIO), context)
        plane = signal.compute_plane(reduced_image)
        valid = reduced_image.valid
        self._fill_value = np.float32(0 if valid is None else np.quantile(plane[valid], 0.1))
        self._levels = [self._fill_invalid(plane, reduced_image)]
        while max(self.overview.shape) > _MAX_OVERVIEW_SIDE:
            size = self.compute_shape(LEVEL_RATIO ** (len(self._levels) + 1))[::-1]
            self._levels.append(np.asarray(cv2.resize(self.overview, size, interpolation=cv2.INTER_AREA)))

    @property
    def overview(self) -> Floats:
        """The coarsest level, of at most 256 pixels a side."""
        return self._levels[-1]

    def compute_shape(self, reduction: float) -> tuple[int, int]:
        """Return the (height, width) of the image with its sides divided by `reduction`."""
        return max(round(self.image.height / reduction), 1), max(round(self.image.width / reduction), 1)

    def read_window(self, shape: tuple[int, int], box: Box, zoom: float = 1) -> Floats:
        """Return `box` of the signal resized to `shape`, and then enlarged `zoom` times."""
        level = next((level for level in self._levels[::-1] if np.greater_equal(level.shape, shape).all()), None)
        source_shape = self.image.shape if level is None else level.shape
        ratios = np.divide(source_shape, shape)[::-1]
        start, stop = np.reshape(box, (2, 2)) * ratios
        source_box = pad_box((*np.floor(start).astype(int), *np.ceil(stop).astype(int)), 2 * LEVEL_RATIO, source_shape)
        if level is None:
            part = self.image.crop(get_box_slices(source_box))
            source = self._fill_invalid(self._signal.compute_plane(part), part)
        else:
            source = level[get_box_slices(source_box)]
        size = np.rint(np.subtract(box[2:], box[:2]) * zoom).astype(int)
        steps = (stop - start) / size
        if steps.max() > 1:
            # With the interpolation, this has the variance of averaging over a pixel of the result.
            source = np.asarray(cv2.GaussianBlur(source, (0, 0), math.sqrt((steps.max() ** 2 - 1) / 10)))
        transform = np.column_stack([np.diag(steps), start - source_box[:2] + (steps - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpAffine(source, transform, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        )

    def exceeds_noise(self, window: Floats) -> bool:
        """Return whether `window` of the signal has more structure than noise, illumination and rounding explain."""
        gain = np.abs(self._signal.weights).sum() * (_DENSITY_PER_LEVEL if self._signal.is_optical_density else 1)
        step = estimate_quantization_step(self.image)
        return bool(find_significant_bands(window / np.float32(gain), np.ones(window.shape, bool), step))

    def _fill_invalid(self, plane: Floats, image: Image) -> Floats:
        """Return `plane` with a background value where `image` is invalid, so that no edge appears there."""
        return plane if image.valid is None else np.where(image.valid, plane, self._fill_value)
