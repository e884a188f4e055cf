"""The pixels of many regions as spans, grouped by region. Unlike in a label image, the regions may overlap."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints, as_read_only
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.regions.run_length import find_spans
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel


class RegionSpans(NamedTuple):
    """The maximal horizontal runs of each region's pixels, in raster order within the region."""

    offsets: Array
    """(N + 1,) int64: region `i` has the spans `offsets[i]:offsets[i + 1]`."""
    ys: Ints
    starts: Ints
    stops: Ints
    """The exclusive end column of each span."""

    @classmethod
    def from_labels(cls, labels: Ints, region_count: int, context: RunContext) -> RegionSpans:
        """Return the regions 1 to `region_count` of `labels` (H, W)."""
        encoded = find_spans(labels, context)
        span_counts = np.bincount(encoded.labels, minlength=region_count + 1)
        span_counts[0] = 0
        offsets = span_counts.cumsum(dtype=np.int64)
        spans = cls(offsets, *np.empty((3, offsets[-1]), np.int32))
        _group_spans(*encoded, offsets.copy(), spans.ys, spans.starts, spans.stops)
        return spans

    @classmethod
    def from_masks(cls, masks: Sequence[Mask]) -> RegionSpans:
        """Return a region for each of `masks`."""
        bounds, lengths = MaskBatch.from_masks(masks)
        columns = [bounds[::2] // ROW_STRIDE, bounds[::2] % ROW_STRIDE, bounds[1::2] % ROW_STRIDE]
        return cls(np.append(0, lengths.cumsum() // 2), *np.array(columns, np.int32))

    @property
    def region_count(self) -> int:
        return len(self.offsets) - 1

    def clear_pixels(self, is_set: Bools) -> None:
        """Set the pixels of every region to False in `is_set` (H, W)."""
        _clear_spans(self.ys, self.starts, self.stops, is_set)

    def intersect_with(self, is_kept: Bools) -> RegionSpans:
        """Return the regions with only the pixels that are true in `is_kept` (H, W). A region may become empty."""
        is_kept = as_read_only(np.ascontiguousarray(is_kept))
        return self._collect_spans(lambda offsets, out: _intersect_spans(*self, is_kept, offsets, out))

    def dilate_regions(self, radius: float, shape: tuple[int, int]) -> RegionSpans:
        """Return each region with all pixels of an image of `shape` that are within the Euclidean `radius` of it."""
        half_widths = np.sqrt(radius**2 - np.arange(math.floor(radius) + 1.0) ** 2).astype(np.int32)
        row_stops = np.zeros(shape[1], np.int32)
        return self._collect_spans(
            lambda offsets, out: _dilate_spans(*self, half_widths, shape[0], row_stops, offsets, out)
        )

    def _collect_spans(self, write_spans: Callable[[Array, Ints], None]) -> RegionSpans:
        """Return the spans that `write_spans(offsets, out)` writes, calling it again if `out` was too small."""
        offsets, out = np.zeros_like(self.offsets), np.empty((3, 4 * len(self.ys)), np.int32)
        write_spans(offsets, out)
        if offsets[-1] > out.shape[1]:
            write_spans(offsets, out := np.empty((3, offsets[-1]), np.int32))
        return RegionSpans(offsets, *out[:, : offsets[-1]])


@inline
def _append_span(out: Ints, span_count: int, y: int, start: int, stop: int) -> int:
    """Write a span into `out` (3, capacity) if it fits, and return the new span count in either case."""
    if span_count < out.shape[1]:
        out[0, span_count], out[1, span_count], out[2, span_count] = y, start, stop
    return span_count + 1


@kernel
def _group_spans(
    row_starts: Ints, label_stops: Ints, labels: Ints, cursors: Array, ys: Ints, starts: Ints, stops: Ints
) -> None:
    """Sort run-length encoded labels by label. `cursors` holds the next output index of each region."""
    for y in range(len(row_starts) - 1):
        start = 0
        for span in range(row_starts[y], row_starts[y + 1]):
            region = labels[span] - 1
            if region >= 0:
                index = cursors[region]
                ys[index], starts[index], stops[index] = y, start, label_stops[span]
                cursors[region] += 1
            start = label_stops[span]


@kernel
def _clear_spans(ys: Ints, starts: Ints, stops: Ints, is_set: Bools) -> None:
    for span in range(len(ys)):
        pixels = is_set[ys[span], starts[span] : stops[span]]
        for x in range(len(pixels)):
            pixels[x] = False


@kernel
def _intersect_spans(
    offsets: Array, ys: Ints, starts: Ints, stops: Ints, is_kept: Bools, out_offsets: Array, out: Ints
) -> None:
    span_count = 0
    for region in range(len(offsets) - 1):
        for span in range(offsets[region], offsets[region + 1]):
            row, start = is_kept[ys[span]], starts[span] + 0
            for x in range(starts[span], stops[span] + 1):
                if x == stops[span] or not row[x]:
                    if start < x:
                        span_count = _append_span(out, span_count, ys[span], start, x)
                    start = x + 1
        out_offsets[region + 1] = span_count


@kernel
def _dilate_spans(
    offsets: Array,
    ys: Ints,
    starts: Ints,
    stops: Ints,
    half_widths: Ints,
    height: int,
    row_stops: Ints,
    out_offsets: Array,
    out: Ints,
) -> None:
    """Dilate each region by a disc whose row at the vertical distance `i` extends `half_widths[i]` to each side.

    `row_stops` (W,) is zeroed scratch space, for the largest stop of the widened spans that start at each column.
    """
    span_count, radius, width = 0, len(half_widths) - 1, len(row_stops)
    for region in range(len(offsets) - 1):
        first, region_stop = offsets[region], offsets[region + 1]
        top, bottom = (ys[first] - radius, ys[region_stop - 1] + radius + 1) if first < region_stop else (0, 0)
        for y in range(max(top, 0), min(bottom, height)):
            while ys[first] < y - radius:
                first += 1
            min_start, max_start = width, -1
            for span in range(first, region_stop):
                if ys[span] > y + radius:
                    break
                half_width = half_widths[abs(ys[span] - y)]
                start = max(starts[span] - half_width, 0)
                row_stops[start] = max(row_stops[start], min(stops[span] + half_width, width))
                min_start, max_start = min(min_start, start), max(max_start, start)
            start = stop = min_start
            for x in range(min_start, max_start + 1):
                if row_stops[x]:
                    if x > stop:
                        span_count = _append_span(out, span_count, y, start, stop)
                        start = x
                    stop, row_stops[x] = max(stop, row_stops[x]), 0
            if start < stop:
                span_count = _append_span(out, span_count, y, start, stop)
        out_offsets[region + 1] = span_count
