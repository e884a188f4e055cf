"""Intensity histograms of selected regions, and of a full image."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.core.rescaling import rescale_values
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

_MAX_BIN_COUNT = 64
_SAMPLE_PIXELS = 1_000_000


class ChannelHistograms(NamedTuple):
    """One histogram per channel, with shared bins that cover the values from `low` to `high`."""

    channel_names: tuple[str, ...]
    counts: Array
    """(channels, bins): the number of pixels in each bin."""
    low: float
    high: float
    bin_width: float
    """The width of a bin, in stored pixel values."""


class IntensityHistogram(NamedTuple):
    """The pixel `counts` of equal bins that cover the values from `low` to `high`."""

    counts: Array
    low: float
    high: float


class _Bins(NamedTuple):
    """`bin_count` bins of equal `width` that cover the values from `low` to `high`."""

    low: float
    high: float
    width: float
    bin_count: int
    stop: float
    """The upper edge of the last bin."""

    @classmethod
    def from_range(cls, low: float, high: float, image: Image) -> _Bins:
        """Return bins that cover `low` to `high`, with integer edges if `image` has integer pixels."""
        if image.pixels.dtype.kind == "f":
            return cls(low, high, high / _MAX_BIN_COUNT - low / _MAX_BIN_COUNT, _MAX_BIN_COUNT, high)
        low, high = math.floor(low), math.ceil(high)
        # Every bin covers the same number of integers, which avoids comb artefacts in the plot.
        width = -(-(high - low + 1) // _MAX_BIN_COUNT)
        bin_count = int(-(-(high - low + 1) // width))
        return cls(low, low + bin_count * width - 1, width, bin_count, low + bin_count * width)

    def count_values(self, values: Array) -> Array:
        """Return the number of `values` in each bin. Values out of range count towards the first or last bin."""
        indices = (
            rescale_values(values, self.low, self.stop, self.bin_count).clip(max=self.bin_count - 1).astype(np.intp)
        )
        return np.bincount(indices, minlength=self.bin_count)


def compute_channel_histograms(
    image: Image, partition: Partition, is_selected: Bools, context: RunContext
) -> ChannelHistograms:
    """Return the histograms of the stored pixel values in the regions that `is_selected`, indexed by label, marks.

    The bins cover the image's intensity range, so that regions can be compared. Values outside it count towards the
    first or last bin.
    """
    bins = _Bins.from_range(min(image.intensity_range.black), max(image.intensity_range.white), image)
    is_base_selected = is_selected[partition.label_lookup]

    def count_chunk(rows: slice) -> Array:
        values = (
            image.pixels[rows]
            .reshape(-1, image.channel_count)
            .compress(is_base_selected.take(partition.base[rows].ravel()), 0)
        )
        return np.stack([bins.count_values(channel) for channel in values.T])

    counts = np.sum(context.map(count_chunk, split_into_row_chunks(*image.shape)), axis=0)
    return ChannelHistograms(image.channel_keys, counts, bins.low, bins.high, bins.width)


def compute_intensity_histograms(image: Image) -> list[IntensityHistogram]:
    """Return one histogram per channel of a multichannel `image`, or otherwise one of all channels together.

    A large image is subsampled to about one megapixel.
    """
    stride = max(round((image.area / _SAMPLE_PIXELS) ** 0.5), 1)
    sample = image.crop(np.s_[::stride, ::stride])
    values = sample.pixels.reshape(-1, image.channel_count) if sample.valid is None else sample.pixels[sample.valid]
    histograms = []
    for channel_values, black_point, white_point in zip(
        values.T if image.is_multichannel else [values.ravel()], *image.intensity_range, strict=False
    ):
        low, high = (
            (min(channel_values.min().item(), black_point), max(channel_values.max().item(), white_point))
            if len(channel_values)
            else (black_point, white_point)
        )
        bins = _Bins.from_range(low, high, image)
        histograms.append(IntensityHistogram(bins.count_values(channel_values), bins.low, bins.high))
    return histograms
