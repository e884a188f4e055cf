"""The range of stored values, of any dtype, that maps to normalised intensities (see docs/methods.md)."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools

_SAMPLE_SIZE = 500_000
_OUTLIER_FRACTION = 1e-4
# An image is well exposed, and is not stretched, if it reaches these fractions of the full scale.
_MIN_GREY_SPAN = 3 / 4
_MIN_COLOUR_PEAK = 1 / 16
# A colour image that spans less than half an 8-bit level would be constant unless stretched.
_MIN_COLOUR_SPAN = 0.5 / 255


class IntensityRange(NamedTuple):
    """The stored values that map to black and to white, for each channel.

    Bounds measured from integer pixels are ints, because float64 cannot represent every 64-bit integer.
    """

    black: tuple[float, ...]
    white: tuple[float, ...]

    @classmethod
    def from_shared_bounds(cls, black: float, white: float, channel_count: int) -> IntensityRange:
        """Return the range with the same `black` and `white` for all channels."""
        return cls((black,) * channel_count, (white,) * channel_count)


def measure_intensity_range(pixels: Array, valid: Bools | None, is_rgb: bool, bit_depth: int | None) -> IntensityRange:
    """Return the intensity range of the `valid` (H, W) entries of `pixels` (H, W, C).

    RGB channels share one range, and other channels are measured separately. `bit_depth` is the bits per sample that
    the file declares, if any.
    """
    channel_count = pixels.shape[2]
    values = pixels.reshape(-1, channel_count) if valid is None else pixels[valid]
    if len(values) == 0:
        return IntensityRange.from_shared_bounds(0, 255, channel_count)
    is_colour = is_rgb and not _is_grey(values)
    if is_colour and pixels.dtype == np.uint8 and bit_depth is None:
        return IntensityRange.from_shared_bounds(0, 255, channel_count)
    if is_rgb:
        return IntensityRange.from_shared_bounds(
            *_measure_bounds(values if is_colour else values[:, 0], is_colour, bit_depth), channel_count
        )
    black, white = zip(*(_measure_bounds(channel, False, bit_depth) for channel in values.T), strict=True)
    return IntensityRange(black, white)


def _is_grey(values: Array) -> bool:
    """Return whether the three columns of `values` (N, 3) are equal."""
    # The subsample rejects nearly every colour image without a pass over all pixels.
    return all(
        np.array_equal(subset[:, 0], subset[:, channel]) for subset in (values[::997], values) for channel in (1, 2)
    )


def _measure_bounds(values: Array, is_colour: bool, bit_depth: int | None) -> tuple[float, float]:
    """Return (black, white): the full scale of the bit depth if `values` are well exposed, else their own range."""
    minimum, maximum = values.min().item(), values.max().item()
    if bit_depth:
        scales = [2.0**bit_depth - 1]
    else:
        scales = [1.0, 255.0, 4095.0, 65535.0] if values.dtype.kind == "f" else [255.0, 4095.0, 65535.0]
    full_scale = next((scale for scale in scales if maximum <= scale), None)
    if minimum == maximum:
        return min(minimum, 0), full_scale or maximum
    low, high = _measure_robust_bounds(values)
    if low == high:
        low, high = minimum, maximum
    if full_scale and low >= 0:
        if is_colour and maximum >= _MIN_COLOUR_PEAK * full_scale and high - low >= _MIN_COLOUR_SPAN * full_scale:
            return 0, full_scale
        if high - low >= _MIN_GREY_SPAN * full_scale:
            return 0, full_scale
    return low, high


def _measure_robust_bounds(values: Array) -> tuple[float, float]:
    """Return the minimum and maximum of a sample of `values`, excluding a few hot and dead pixels."""
    sample = values[:: len(values) // _SAMPLE_SIZE | 1]
    # numpy vectorises the sort of 32-bit and 64-bit types on more processors than that of narrower ones.
    sample = np.sort(sample.astype(np.promote_types(sample.dtype, np.int32)), axis=None)
    outlier_count = int(len(sample) * _OUTLIER_FRACTION)
    return sample[outlier_count].item(), sample[-1 - outlier_count].item()
