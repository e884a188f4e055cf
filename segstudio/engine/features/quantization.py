"""Amplitude of rounding steps and JPEG blocks, measured from the pixels so that it survives a change of file format."""

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.image import Image

_BLOCK_SIDE = 8
_SAMPLE_ROW_COUNT = 128
_MIN_GRID_RATIO = 1.3
_ROUNDING_STEP = 0.6
"""In stored levels: the largest band response to a contour of rounded, smooth illumination."""
_MAX_MASK_SPAN = 1
"""In stored levels. An image of two levels is a mask, whose steps are the edges of objects."""
_MAX_STEP = 12
"""In 8-bit levels. Larger steps on the block grid are the edges of objects."""


def estimate_quantization_step(image: Image) -> float:
    """Return the largest step that rounding or JPEG blocks explain in `image`, on the 0 to 255 intensity scale."""
    if image.known_quantization_step is not None:
        return image.known_quantization_step
    span = max(white - black for black, white in zip(*image.intensity_range, strict=True))
    if image.pixels.dtype.kind not in "iu" or span <= _MAX_MASK_SPAN:
        return 0.0
    block_step = 0.0
    if image.pixels.dtype == np.uint8:
        block_step = min(_measure_column_step(image.pixels), _measure_column_step(image.pixels.transpose(1, 0, 2)))
    return max(min(block_step, _MAX_STEP), _ROUNDING_STEP) * 255 / span


def _measure_column_step(pixels: Array) -> float:
    """Return the 90th percentile of nonzero steps across block columns, or 0 unless they exceed the steps within."""
    height, width, _ = pixels.shape
    if width <= _BLOCK_SIDE:
        return 0.0
    steps = np.abs(np.diff(pixels[:: height // _SAMPLE_ROW_COUNT | 1].astype(np.int16), axis=1))
    # An EXIF orientation can move the grid's origin to the opposite side.
    for phase in (_BLOCK_SIDE - 1, (width - 1) % _BLOCK_SIDE):
        grid_steps = steps[:, phase::_BLOCK_SIDE]
        if grid_steps.mean() > _MIN_GRID_RATIO * steps.mean():
            return float(np.quantile(grid_steps[grid_steps > 0], 0.9))
    return 0.0
