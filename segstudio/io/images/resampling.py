"""Resizing the pixels of an image of any dtype and channel count."""

from dataclasses import replace

import cv2
import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.image import Image

_OPENCV_DTYPES = (np.uint8, np.uint16, np.int16, np.float32, np.float64)
_MAX_OPENCV_CHANNELS = 4


def resize_image(image: Image, shape: tuple[int, int], interpolation: int = cv2.INTER_AREA) -> Image:
    """Return `image` resized to (height, width) `shape`, with its metadata unchanged.

    Invalid pixels do not contribute to the result, in which a pixel is valid if any that contributes is.
    """
    if image.shape == shape:
        return image
    dtype = image.pixels.dtype
    if image.valid is None and dtype in _OPENCV_DTYPES:
        return replace(image, pixels=_resize_array(image.pixels, shape, interpolation))
    if image.valid is None:
        values, valid = _resize_array(image.pixels.astype(np.float64), shape, interpolation), None
    else:
        is_valid = image.valid[..., None]
        weights = _resize_array(is_valid.astype(np.float64), shape, interpolation)
        sums = _resize_array(np.where(is_valid, image.pixels, np.float64(0)), shape, interpolation)
        values, valid = sums / np.where(weights > 0, weights, 1), weights[..., 0] > 0
    return replace(image, pixels=(values if dtype.kind == "f" else np.rint(values)).astype(dtype), valid=valid)


def pad_image(image: Image, shape: tuple[int, int]) -> Image:
    """Return `image` extended to (height, width) `shape` by repeating its last row and column."""
    if image.shape == shape:
        return image
    padding = [(0, shape[0] - image.height), (0, shape[1] - image.width)]
    valid = None if image.valid is None else np.pad(image.valid, padding, "edge")
    return replace(image, pixels=np.pad(image.pixels, [*padding, (0, 0)], "edge"), valid=valid)


def _resize_array(array: Array, shape: tuple[int, int], interpolation: int) -> Array:
    groups = [
        cv2.resize(array[..., start : start + _MAX_OPENCV_CHANNELS], shape[::-1], interpolation=interpolation)
        for start in range(0, array.shape[2], _MAX_OPENCV_CHANNELS)
    ]
    return np.dstack(groups)
