"""Samples of an image whose size is bounded, for decisions whose cost must not grow with the image."""

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.image import Image
from segstudio.engine.features.intensity import normalize_intensity

_PIXEL_SAMPLE_SIDE = 128
_MOSAIC_SIDE = 240
_WINDOWS_PER_AXIS = 3


def sample_pixels(image: Image) -> Floats:
    """Return the normalised intensities (N, C) of the valid pixels on a regular grid over all of `image`."""
    rows, columns = (slice(None, None, -(-length // _PIXEL_SAMPLE_SIDE)) for length in image.shape)
    sample = image.crop((rows, columns))
    intensities = normalize_intensity(sample, slice(None))
    return intensities.reshape(-1, image.channel_count) if sample.valid is None else intensities[sample.valid]


def sample_mosaic(image: Image, max_stride: int = 2) -> Floats:
    """Return subsampled normalised intensities (h, w, C) that preserve shapes: all of `image`, or a grid of windows.

    A small `max_stride` resolves small objects, and a large one covers more of the image. Invalid pixels have the
    median of the valid ones, so that they add no strong edges.
    """
    stride = min(-(-max(image.shape) // _MOSAIC_SIDE), max_stride)
    sample = image.crop(np.ix_(*(_select_mosaic_indices(length, stride) for length in image.shape)))
    intensities = normalize_intensity(sample, slice(None))
    if sample.valid is not None and sample.valid.any():
        intensities[~sample.valid] = np.median(intensities[sample.valid], axis=0)
    return intensities


def _select_mosaic_indices(length: int, stride: int) -> Array:
    if length <= _MOSAIC_SIDE * stride:
        return np.arange(0, length, stride)
    offsets = np.arange(_MOSAIC_SIDE // _WINDOWS_PER_AXIS) * stride
    centres = (np.arange(_WINDOWS_PER_AXIS) + 0.5) * length / _WINDOWS_PER_AXIS
    return (centres.astype(np.intp)[:, None] - offsets[-1] // 2 + offsets).ravel()
