"""Run-length encoding of label images.

A span is a maximal horizontal run of one label. Most passes over regions are much faster on spans than on pixels.
"""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Ints, as_read_only
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.runtime.thread_pool import split_into_row_chunks


class RunLengthLabels(NamedTuple):
    """A label image as spans, in raster order."""

    row_starts: Ints
    """(H + 1,): row `y` has the spans `row_starts[y]:row_starts[y + 1]`."""
    stops: Ints
    """The exclusive end column of each span. A span starts at the previous stop in its row, or at 0."""
    labels: Ints
    """The label of each span."""


def find_spans(labels: Ints, context: RunContext) -> RunLengthLabels:
    """Return the run-length encoding of `labels` (H, W)."""
    labels = as_read_only(labels)
    chunks = _split_into_large_chunks(labels)
    row_starts = np.zeros(len(labels) + 1, np.int32)
    context.map(lambda rows: _count_spans(labels[rows], row_starts[1:][rows]), chunks)
    np.cumsum(row_starts, out=row_starts)
    spans = RunLengthLabels(row_starts, np.empty(row_starts[-1], np.int32), np.empty(row_starts[-1], np.int32))
    context.map(lambda rows: _encode_spans(labels[rows], row_starts[rows.start], spans.stops, spans.labels), chunks)
    return spans


def paint_spans(spans: RunLengthLabels, values: Ints, out: Ints, context: RunContext) -> None:
    """Fill the pixels of span `i` in `out` (H, W) with `values[i]`."""
    chunks = _split_into_large_chunks(out)
    context.map(lambda rows: _decode_spans(spans.row_starts[rows.start], spans.stops, values, out[rows]), chunks)


def _split_into_large_chunks(labels: Ints) -> list[slice]:
    """Return row chunks of `labels` that are large enough for these cheap passes to outweigh the threading overhead."""
    height, width = labels.shape
    return split_into_row_chunks(height, width, min_rows=250_000 // width + 1)


@kernel
def _count_spans(labels: Ints, counts: Ints) -> None:
    for y in range(len(labels)):
        left, right = labels[y, :-1], labels[y, 1:]
        change_count = 0
        for x in range(len(left)):
            change_count += left[x] != right[x]
        counts[y] = change_count + 1


@kernel
def _encode_spans(labels: Ints, first_span: int, stops: Ints, values: Ints) -> None:
    """Write the spans of `labels` into `stops` and `values`, from index `first_span`.

    It writes at every pixel and advances only at a label change, since a branch would often be mispredicted.
    """
    span = np.uint64(first_span)
    for y in range(len(labels)):
        left, right = labels[y, :-1], labels[y, 1:]
        for x in range(len(left)):
            stops[span] = x + 1
            values[span] = left[x]
            span += np.uint64(left[x] != right[x])
        stops[span] = labels.shape[1]
        values[span] = labels[y, -1]
        span += np.uint64(1)


@kernel
def _decode_spans(first_span: int, stops: Ints, values: Ints, out: Ints) -> None:
    """Fill the rows of `out` from the spans that begin at index `first_span`."""
    span = np.uint64(first_span)
    for y in range(len(out)):
        row = out[y]
        for x in range(len(row)):
            row[x] = 0
        # A prefix sum of the value differences at the span starts fills the row without a branch per span.
        x, previous_value = 0, 0
        while x < len(row):
            row[x] = values[span] - previous_value
            x, previous_value = stops[span], values[span]
            span += np.uint64(1)
        value = 0
        for x in range(len(row)):
            value += row[x]
            row[x] = value
