"""Reading the pixel values of regions in chunks, and reducing them to statistics for each region."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from segstudio.core.arrays import Array, Bools, Bytes, Doubles, Ints, Table, as_read_only
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.intrinsics import copy_array, widen_range
from segstudio.engine.runtime.jit import inline, kernel, reduction_kernel

CHUNK_PIXEL_COUNT = 32_768

_COUNT, _ORIGIN, _SUM, _SUM_OF_SQUARES, _MIN, _MAX = range(6)
# Colour conversions work row by row, and are fastest on rows of about this length.
_PACKED_WIDTH = 512
_SPANS_PER_BLOCK = 32

type ValueReader = Callable[[slice], Array]
"""Returns the values (channels, pixels) of a slice of blocks. Any values after those of the last block are ignored."""


class RegionPixels:
    """The valid pixels of regions, numbered consecutively in span order. The cost of reading is that of these pixels.

    `valid` (H, W) is None if every pixel is valid. Pixels are read and summed in blocks of a fixed number of one
    region's spans, so a region's sums are rounded in the same way whichever other regions are measured with it.
    """

    def __init__(self, spans: RegionSpans, valid: Bools | None) -> None:
        self._spans = spans = spans if valid is None else spans.intersect_with(valid)
        block_counts = -(-np.diff(spans.offsets) // _SPANS_PER_BLOCK)
        self._region_blocks = np.append(0, block_counts.cumsum())
        self._block_regions = regions = np.arange(spans.region_count).repeat(block_counts)
        first_spans = (
            spans.offsets[regions] + (np.arange(len(regions)) - self._region_blocks[regions]) * _SPANS_PER_BLOCK
        )
        self._block_spans = np.append(first_spans, len(spans.ys))
        block_sizes = np.add.reduceat(spans.stops - spans.starts, first_spans)
        self._block_offsets = np.append(0, block_sizes.cumsum(dtype=np.int64))
        self._region_offsets = self._block_offsets[self._region_blocks]
        self.pixel_counts = np.diff(self._region_offsets)
        """The number of valid pixels of each region."""

    def pack_pixels(self, pixels: Array, chunk: slice) -> Array:
        """Return the `pixels` (H, W, C) of the blocks `chunk` as the rows of an image, whose last row is padded."""
        row_count = (self._block_offsets[chunk.stop] - self._block_offsets[chunk.start]) // _PACKED_WIDTH + 1
        packed = np.empty((row_count, _PACKED_WIDTH, pixels.shape[2]), pixels.dtype)
        packed[-1] = 0
        span_slice = slice(self._block_spans[chunk.start], self._block_spans[chunk.stop])
        ys, starts, stops = (column[span_slice] for column in self._spans[1:])
        source = as_read_only(pixels.reshape(len(pixels), -1).view(np.uint8))
        _copy_spans(ys, starts, stops, source, packed[0, 0].nbytes, packed.ravel().view(np.uint8))
        return packed

    def read_values(self, pixels: Array, chunk: slice) -> Array:
        """Return the `pixels` (H, W, C) of the blocks `chunk`, as (C, pixel count)."""
        return self._trim_values(self.pack_pixels(pixels, chunk).reshape(-1, pixels.shape[2]).T, chunk)

    def get_pixel_regions(self, chunk: slice) -> Array:
        """Return the region index of each pixel of the blocks `chunk`."""
        return self._block_regions[chunk].repeat(np.diff(self._block_offsets[chunk.start : chunk.stop + 1]))

    def split_blocks(
        self, pixel_count: int = CHUNK_PIXEL_COUNT, start: int = 0, stop: int | None = None
    ) -> list[slice]:
        """Split the blocks from `start` to `stop` into slices of about `pixel_count` pixels."""
        offsets = self._block_offsets[start : None if stop is None else stop + 1]
        return [slice(start + first, start + last) for first, last in _split_offsets(offsets, pixel_count)]

    def summarise_values(
        self, read_values: ValueReader, channel_count: int, context: RunContext, chunk_size: int = CHUNK_PIXEL_COUNT
    ) -> Table:
        """Return each region's "mean", "std", "min", "max" and "integrated", as (N, channel_count), or 0 if empty."""
        sums = np.zeros((len(self.pixel_counts), channel_count, 6))
        for chunk in self.split_blocks(chunk_size):
            context.check_cancelled()
            values = read_values(chunk).astype(np.float64, order="C")
            _accumulate_blocks(self._block_regions[chunk], self._block_offsets[chunk.start :], values, sums)
        pixel_counts = np.maximum(sums[..., _COUNT], 1)
        with np.errstate(over="ignore", invalid="ignore"):  # Values near the limit of float64 have no finite square.
            mean_offset = sums[..., _SUM] / pixel_counts
            return {
                "mean": sums[..., _ORIGIN] + mean_offset,
                "std": np.sqrt(np.maximum(sums[..., _SUM_OF_SQUARES] / pixel_counts - mean_offset**2, 0)),
                "min": sums[..., _MIN],
                "max": sums[..., _MAX],
                "integrated": sums[..., _ORIGIN] * pixel_counts + sums[..., _SUM],
            }

    def compute_medians(
        self, read_values: ValueReader, channel_count: int, context: RunContext, chunk_size: int = CHUNK_PIXEL_COUNT
    ) -> Doubles:
        """Return each region's median, as (N, channel_count), or 0 if it is empty."""
        medians = np.zeros((channel_count, len(self.pixel_counts)))
        for first, last in _split_offsets(self._region_offsets, chunk_size):
            parts = []
            for chunk in self.split_blocks(chunk_size, *self._region_blocks[[first, last]]):
                context.check_cancelled()
                parts.append(self._trim_values(read_values(chunk), chunk))
            offsets = self._region_offsets[first : last + 1] - self._region_offsets[first]
            for channel in range(channel_count if parts else 0):
                context.check_cancelled()
                values = np.concatenate([part[channel] for part in parts], dtype=np.float64)
                _select_medians(offsets, values, medians[channel, first:last])
        return medians.T

    def _trim_values(self, values: Array, chunk: slice) -> Array:
        return values[:, : self._block_offsets[chunk.stop] - self._block_offsets[chunk.start]]


def _split_offsets(offsets: Array, size: int) -> list[tuple[int, int]]:
    """Return consecutive (start, stop) indices into the ascending `offsets`, whose values differ by about `size`."""
    boundaries = offsets.searchsorted(np.arange(offsets[0], offsets[-1], size)).tolist()
    return list(pairwise(dict.fromkeys([*boundaries, len(offsets) - 1])))


@kernel
def _copy_spans(ys: Ints, starts: Ints, stops: Ints, source: Bytes, pixel_bytes: int, out: Bytes) -> None:
    """Concatenate the bytes of the spans of `source` (H, W * pixel_bytes) in `out`."""
    position = 0
    for span in range(len(ys)):
        span_bytes = source[ys[span], starts[span] * pixel_bytes : stops[span] * pixel_bytes]
        copy_array(span_bytes, out[position:])
        position += len(span_bytes)


@reduction_kernel
def _accumulate_blocks(block_regions: Array, block_offsets: Array, values: Doubles, sums: Doubles) -> None:
    """Add `values` (channels, pixels) to the accumulators `sums` (regions, channels, 6), block by block.

    Sums are relative to each region's first value, so a large offset loses no precision.
    """
    for block in range(len(block_regions)):
        start, stop = block_offsets[block] - block_offsets[0], block_offsets[block + 1] - block_offsets[0]
        for channel in range(len(values)):
            accumulator, block_values = sums[block_regions[block], channel], values[channel, start:stop]
            if accumulator[_COUNT] == 0:
                accumulator[_ORIGIN] = accumulator[_MIN] = accumulator[_MAX] = block_values[0]
            origin = accumulator[_ORIGIN]
            minimum = accumulator[_MIN]
            maximum = accumulator[_MAX]
            total = 0.0
            sum_of_squares = 0.0
            for x in range(len(block_values)):
                value = block_values[x]
                total += value - origin
                sum_of_squares += (value - origin) ** 2
                minimum, maximum = widen_range(minimum, maximum, value)
            accumulator[_COUNT] += len(block_values)
            accumulator[_SUM] += total
            accumulator[_SUM_OF_SQUARES] += sum_of_squares
            accumulator[_MIN], accumulator[_MAX] = minimum, maximum


@inline
def _partition_values(values: Doubles, pivot: float, is_inclusive: bool) -> int:
    """Move the `values` below `pivot`, and those equal to it if `is_inclusive`, to the front, and return their count.

    It swaps at every element and advances conditionally, since a branch would often be mispredicted.
    """
    count = np.uint64(0)
    for index in range(len(values)):
        value = values[index]
        values[index], values[count] = values[count], value
        count += np.uint64((value < pivot) | (is_inclusive & (value == pivot)))
    return int(np.int64(count))


@kernel
def _select_medians(offsets: Array, values: Doubles, medians: Doubles) -> None:
    """Write the median of each segment of `values` by quickselect with pseudo-random pivots, which reorders them."""
    random_state = 1
    for region in range(len(medians)):
        segment = values[offsets[region] : offsets[region + 1]]
        start, stop, middle = 0, len(segment), len(segment) // 2
        while start < stop:
            random_state = random_state * 48271 % 2147483647
            pivot = segment[start + (random_state * (stop - start) >> 31)]
            equal_start = start + _partition_values(segment[start:stop], pivot, False)
            if middle < equal_start:
                stop = equal_start
                continue
            # Values equal to the pivot need a pass of their own only if it is the minimum.
            start = equal_start if equal_start > start else start + _partition_values(segment[start:stop], pivot, True)
            if middle < start:
                break
        if len(segment) % 2:
            medians[region] = segment[middle]
        elif len(segment):
            lower = segment[0]
            for index in range(middle):
                lower = max(lower, segment[index])
            medians[region] = lower if lower == segment[middle] else lower / 2 + segment[middle] / 2
