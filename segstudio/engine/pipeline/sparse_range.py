"""The intensity range of a nearly empty field, whose objects are among the outliers that normalisation clips."""

import math
import operator
from dataclasses import replace
from fractions import Fraction
from functools import partial

import cv2
import numpy as np

from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.mask import Box
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.features.noise import find_significant_bands
from segstudio.engine.features.quantization import estimate_quantization_step
from segstudio.engine.masks.boxes import get_box_slices, pad_box
from segstudio.engine.pipeline.peak_detail import measure_peak_detail
from segstudio.engine.pipeline.tiling import split_into_tiles
from segstudio.engine.runtime.context import RunContext

_TILE_SIZE, _TILE_MARGIN = 128, 24
_MIN_EXCESS = 0.25
"""A value counts as clipped if it is outside the range by this fraction of the range's span."""
_MIN_CLIPPED_AREA = 9
"""In pixels of one tile. Fewer are sensor defects or a highlight, and not an object."""
_PEAK_QUANTILE = 0.95
"""Of the clipped values of a tile, so that a hot pixel inside an object does not set the bound."""


def widen_range_to_sparse_objects(image: Image, context: RunContext) -> Image:
    """Return `image` with an intensity range that includes its objects, or `image` itself if it does already.

    A bound moves only if more tiles hold clipped objects than unclipped ones. Bright debris among many objects
    therefore stays clipped, and does not set their contrast.
    """
    bounds = []
    for index, (black, white) in enumerate(zip(*image.intensity_range, strict=True)):
        bounds.append(
            (_widen_bound(image, index, black, white, context), _widen_bound(image, index, white, black, context))
        )
    blacks, whites = zip(*bounds, strict=True)
    widened_range = IntensityRange(blacks, whites)
    if image.is_rgb:
        widened_range = IntensityRange.from_shared_bounds(min(blacks), max(whites), image.channel_count)
    return image if widened_range == image.intensity_range else replace(image, known_range=widened_range)


def _widen_bound(image: Image, channel_index: int, bound: float, opposite_bound: float, context: RunContext) -> float:
    """Return the extreme value of the objects beyond `bound` in one channel, or `bound` if they are not typical."""
    values = image.pixels[..., channel_index]
    is_upper = bound > opposite_bound
    is_beyond, find_extreme = (operator.gt, np.fmax.reduce) if is_upper else (operator.lt, np.fmin.reduce)
    limit = _compute_clipping_limit(bound, opposite_bound, values.dtype)
    if not is_beyond(find_extreme(values, axis=None), limit):
        return bound

    def measure_clipped_peak(core: Box) -> float | None:
        tile = values[slices := get_box_slices(pad_box(core, _TILE_MARGIN, image.shape))]
        is_clipped = is_beyond(tile, limit) if image.valid is None else is_beyond(tile, limit) & image.valid[slices]
        if np.count_nonzero(is_clipped) < _MIN_CLIPPED_AREA:
            return None
        # The median removes hot pixels and hot columns.
        is_clipped &= cv2.medianBlur(is_clipped.view(np.uint8), 3) > 0
        if np.count_nonzero(is_clipped) < _MIN_CLIPPED_AREA:
            return None
        clipped_values = np.sort(tile[is_clipped])[:: 1 if is_upper else -1]
        peak: float = clipped_values[int(_PEAK_QUANTILE * (len(clipped_values) - 1))].item()
        return peak

    cores = split_into_tiles(image.shape, _TILE_SIZE, _TILE_SIZE // 2)
    tile_peaks = context.map(measure_clipped_peak, cores)
    if not (peaks := [peak for peak in tile_peaks if peak is not None]):
        return bound
    unclipped_cores = [core for core, peak in zip(cores, tile_peaks, strict=True) if peak is None]
    if _has_objects_in_tiles(image, channel_index, unclipped_cores, len(peaks), context):
        return bound
    return max(peaks) if is_upper else min(peaks)


def _compute_clipping_limit(bound: float, opposite_bound: float, dtype: np.dtype) -> int | np.float64:
    """Return the value of `dtype` beyond which a pixel is clipped. It is exact for integers, also above 2**53."""
    if dtype.kind == "f":
        return np.float64(bound + _MIN_EXCESS * (bound - opposite_bound))
    limit = Fraction(bound) + Fraction(_MIN_EXCESS) * (Fraction(bound) - Fraction(opposite_bound))
    return math.floor(limit) if bound > opposite_bound else math.ceil(limit)


def _has_objects_in_tiles(
    image: Image, channel_index: int, cores: list[Box], tile_count: int, context: RunContext
) -> bool:
    """Return whether the `tile_count` of `cores` with the strongest detail in one channel all exceed the noise."""
    channel = replace(image, separate_channels=True, known_range=image.intensity_range).select_channels(
        [channel_index + 1]
    )
    quantization_step = estimate_quantization_step(channel)
    order = np.argsort(context.map(partial(measure_peak_detail, channel), cores), kind="stable")[::-1]
    for index in order[:tile_count]:
        tile = channel.crop(get_box_slices(pad_box(cores[index], _TILE_MARGIN, image.shape)))
        valid = np.ones(tile.shape, bool) if tile.valid is None else tile.valid
        plane = normalize_intensity(tile, slice(None))[..., 0]
        if not valid.any():
            return False
        plane[~valid] = np.median(plane[valid])
        if not find_significant_bands(plane, valid, quantization_step):
            return False
    return True
