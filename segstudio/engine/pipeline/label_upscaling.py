"""Upscaling the labels of separate objects, with smooth outlines."""

import numpy as np

from segstudio.core.arrays import Floats, Ints, as_read_only
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

_BINOMIAL_WEIGHTS = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)
_MIN_OWN_COVERAGE = 0.51


def upscale_labels(labels: Ints, shape: tuple[int, int], context: RunContext) -> Ints:
    """Return (h, w) int32 `labels` at the (height, width) `shape`, which is at least as large, with smooth outlines.

    Each output pixel takes the label whose blurred, bilinearly interpolated indicator is largest. An outline stays
    between the centres of the source pixels that it separates, so no label is lost. The grids are aligned as in
    `cv2.resize`. If the shapes are equal, `labels` itself is returned.
    """
    if labels.shape == shape:
        return labels
    if labels.shape[0] > shape[0] or labels.shape[1] > shape[1]:
        raise ValueError(f"shape must be at least that of labels, {labels.shape}; got {shape}.")
    source = as_read_only(np.ascontiguousarray(labels, np.int32))
    row_grid, column_grid = (_compute_cell_grid(*lengths) for lengths in zip(source.shape, shape, strict=True))
    output = np.zeros(shape, np.int32)

    def fill_rows(rows: slice) -> None:
        scratch = np.empty(4, np.int32), np.empty((4, 4), np.float32)
        _fill_cells(source, rows.start, rows.stop, *row_grid, *column_grid, *scratch, output)

    context.map(fill_rows, split_into_row_chunks(source.shape[0] + 1, source.shape[1]))
    return output


def _compute_cell_grid(source_length: int, length: int) -> tuple[Ints, Floats]:
    """Return the first output index of each cell, and the position (0 to 1) of each output pixel in its cell.

    Cell `i` lies between the centres of the source pixels `i - 1` and `i`.
    """
    positions = (np.arange(length) + 0.5) * (source_length / length) + 0.5
    fractions = (positions % 1).astype(np.float32)
    # The output pixel that contains a source pixel's centre is moved onto that centre, which preserves its label.
    centre_indices = (2 * np.arange(source_length) + 1) * length // (2 * source_length)
    fractions[centre_indices] = fractions[centre_indices].round()
    return positions.searchsorted(np.arange(source_length + 2)).astype(np.int32), fractions


@inline
def _compute_coverage(labels: Ints, y: int, x: int, label: int) -> float:
    """Return the blurred indicator of `label` at (`x`, `y`), limited so that the pixel's own label is the largest."""
    height, width = labels.shape
    coverage = 0.0
    for dy in range(5):
        row = min(max(y + dy - 2, 0), height - 1)
        for dx in range(5):
            is_inside = labels[row, min(max(x + dx - 2, 0), width - 1)] == label
            coverage += is_inside * _BINOMIAL_WEIGHTS[dy] * _BINOMIAL_WEIGHTS[dx]
    return max(coverage, _MIN_OWN_COVERAGE) if labels[y, x] == label else min(coverage, 1 - _MIN_OWN_COVERAGE)


@kernel
def _fill_cells(
    labels: Ints,
    first_row: int,
    stop_row: int,
    row_starts: Ints,
    row_fractions: Floats,
    column_starts: Ints,
    column_fractions: Floats,
    candidates: Ints,
    coverages: Floats,
    output: Ints,
) -> None:
    """Write the cells of the rows `first_row` to `stop_row` into `output`, which is initially 0.

    `candidates` (4,) and `coverages` (4, 4) are scratch arrays for a cell's distinct labels and their corner values.
    """
    height, width = labels.shape
    for row in range(first_row, stop_row):
        top, bottom = max(row - 1, 0), min(row, height - 1)
        for column in range(width + 1):
            left, right = max(column - 1, 0), min(column, width - 1)
            corners = labels[top, left], labels[top, right], labels[bottom, left], labels[bottom, right]
            if corners[0] == corners[1] and corners[0] == corners[2] and corners[0] == corners[3]:
                if corners[0]:
                    for y in range(row_starts[row], row_starts[row + 1]):
                        for x in range(column_starts[column], column_starts[column + 1]):
                            output[y, x] = corners[0]
                continue
            candidate_count = 0
            for corner in range(4):
                is_new = True
                for earlier in range(corner):
                    is_new &= corners[earlier] != corners[corner]
                if is_new:
                    for index in range(4):
                        coverages[candidate_count, index] = _compute_coverage(
                            labels, bottom if index & 2 else top, right if index & 1 else left, corners[corner]
                        )
                    candidates[candidate_count] = corners[corner]
                    candidate_count += 1
            for y in range(row_starts[row], row_starts[row + 1]):
                for x in range(column_starts[column], column_starts[column + 1]):
                    best_coverage = -1.0
                    for index in range(candidate_count):
                        values = coverages[index]
                        upper = values[0] + column_fractions[x] * (values[1] - values[0])
                        lower = values[2] + column_fractions[x] * (values[3] - values[2])
                        coverage = upper + row_fractions[y] * (lower - upper)
                        if coverage > best_coverage:
                            best_coverage = coverage
                            output[y, x] = candidates[index]
