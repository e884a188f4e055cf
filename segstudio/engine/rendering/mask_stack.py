"""Rasterisation of run-length masks, for the visible pixels only."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.rendering.contours import DistanceField, trace_contour
from segstudio.engine.runtime.jit import inline, kernel

_GridIndex = tuple[int, int, Ints, Ints]
"""A grid's top and left, and by image row and column from there, the first grid row and column that show it."""


class MaskStack:
    """A sequence of `masks` that are drawn in order, each with its entry of `values` as the label."""

    def __init__(self, masks: Sequence[Mask], values: Array) -> None:
        self._run_bounds = EMPTY_MASK.span_bounds
        self._buffer: Array | None = None
        """The array that starts with `_run_bounds`, if this stack may write after them. Only one stack may."""
        self._extents = np.empty((0, 4), np.int64)
        """For each mask, its start and stop in `_run_bounds`, and its first and last row."""
        self._append_masks(MaskBatch.from_masks(masks))
        self._values = np.array(values, np.int32)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def unused_fraction(self) -> float:
        """The fraction of the stored runs that belong to masks that `select_masks` left out."""
        return 1 - int((self._extents[:, 1] - self._extents[:, 0]).sum()) / max(len(self._run_bounds), 1)

    def select_masks(self, indices: Array, values: Array | None = None, appended: MaskBatch | None = None) -> MaskStack:
        """Return a stack of the masks at `indices`, with `values` or else their present labels.

        `indices` may refer to the `appended` masks, which follow this stack's. Without those, no runs are copied.
        """
        stack = copy(self)
        if appended is not None:
            self._buffer = None  # The new stack takes over the spare capacity.
            stack._append_masks(appended)
        else:
            stack._buffer = None
        stack._extents = stack._extents.take(indices, axis=0)
        stack._values = self._values[indices] if values is None else np.array(values, np.int32)
        return stack

    def overlaps_rows(self, rows: Ints) -> bool:
        """Return whether any mask overlaps the range of the ascending image `rows`."""
        return bool(((self._extents[:, 2] <= rows[-1]) & (self._extents[:, 3] >= rows[0])).any())

    def draw_labels(self, rows: Ints, columns: Ints, labels: Ints) -> None:
        """Draw the masks into `labels`, whose pixels show the image's `rows` x `columns`, both ascending."""
        _draw_masks(self._run_bounds, self._extents, self._values, _index_grid(rows, columns), labels)

    def trace_masks(
        self,
        rows: Ints,
        columns: Ints,
        labels: Ints,
        outlines: Array,
        is_clipped: Bools,
        clip_labels: Ints,
        field: DistanceField,
    ) -> None:
        """Draw the masks as `draw_labels` does, except for the outermost samples, and add their contours to `field`.

        Each mask is traced before the next covers it, so overlapping masks have whole contours. `outlines` holds the
        ARGB colour of each label, or 0 for no contour. The labels, which must be unique, that have `is_clipped` set
        omit the samples at which `clip_labels` is not 0.
        """
        top, left, row_starts, column_starts = _index_grid(rows[1:-1], columns[1:-1])
        grid_index = top, left, row_starts + 1, column_starts + 1
        _trace_masks(
            self._run_bounds, self._extents, self._values, grid_index, labels, outlines, is_clipped, clip_labels, field
        )

    def _append_masks(self, masks: MaskBatch) -> None:
        offsets = np.append(len(self._run_bounds), masks.lengths).cumsum()
        self._extend_run_bounds(masks.span_bounds)
        starts, stops = offsets[:-1], offsets[1:]
        # The rows of an empty mask are arbitrary.
        rows = self._run_bounds.take([starts, stops - 1], mode="clip") >> 32 if offsets[-1] else (starts, stops)
        self._extents = np.concatenate([self._extents, np.column_stack([starts, stops, *rows])])

    def _extend_run_bounds(self, bounds: Array) -> None:
        """Append `bounds`. Spare capacity saves each edit from copying the runs of all objects."""
        start, stop = len(self._run_bounds), len(self._run_bounds) + len(bounds)
        if not start:
            self._run_bounds = bounds
            return
        if self._buffer is None or stop > len(self._buffer):
            self._buffer = np.empty(stop + stop // 8, np.int64)
            self._buffer[:start] = self._run_bounds
        self._buffer[start:stop] = bounds
        self._run_bounds = self._buffer[:stop]


def _index_grid(rows: Ints, columns: Ints) -> _GridIndex:
    row_starts, column_starts = (
        np.bincount(coordinates - coordinates[0] + 1).cumsum(dtype=np.int32) for coordinates in (rows, columns)
    )
    return int(rows[0]), int(columns[0]), row_starts, column_starts


@inline
def _find_visible_runs(run_bounds: Array, extent: Array, grid_index: _GridIndex) -> range:
    """Return the indices in `run_bounds` of the starts of a mask's runs that lie within the rows of the grid."""
    top, _, row_starts, _ = grid_index
    start, stop, bottom = extent[0], extent[1], top + len(row_starts) - 1
    if extent[2] >= bottom or extent[3] < top:
        stop = start
    elif extent[2] < top or extent[3] >= bottom:
        mask_bounds = run_bounds[start:stop]
        stop = start + np.searchsorted(mask_bounds, bottom << 32)
        start += np.searchsorted(mask_bounds, top << 32)
    return range(start, stop, 2)


@inline
def _map_run_to_grid(run_bounds: Array, run: int, grid_index: _GridIndex) -> tuple[int, int, int, int]:
    """Return the top, bottom, left and right in the grid of the run whose `y << 32 | x` start is at index `run`."""
    top, left, row_starts, column_starts = grid_index
    y = np.uint32((run_bounds[run] >> 32) - top)
    start = min(max((run_bounds[run] & 0xFFFFFFFF) - left, 0), len(column_starts) - 1)
    stop = min(max((run_bounds[run + 1] & 0xFFFFFFFF) - left, 0), len(column_starts) - 1)
    return row_starts[y], row_starts[y + 1], column_starts[np.uint32(start)], column_starts[np.uint32(stop)]


@inline
def _draw_mask(run_bounds: Array, runs: range, value: int, grid_index: _GridIndex, labels: Ints) -> None:
    for run in runs:
        top, bottom, left, right = _map_run_to_grid(run_bounds, run, grid_index)
        for y in range(top, bottom):
            row = labels[np.uint32(y)]
            for x in range(np.uint64(left), np.uint64(right)):
                row[x] = value


@kernel
def _draw_masks(run_bounds: Array, extents: Array, values: Ints, grid_index: _GridIndex, labels: Ints) -> None:
    for mask in range(len(values)):
        runs = _find_visible_runs(run_bounds, extents[mask], grid_index)
        _draw_mask(run_bounds, runs, values[mask], grid_index, labels)


@kernel
def _trace_masks(
    run_bounds: Array,
    extents: Array,
    values: Ints,
    grid_index: _GridIndex,
    labels: Ints,
    outlines: Array,
    is_clipped: Bools,
    clip_labels: Ints,
    field: DistanceField,
) -> None:
    for mask in range(len(values)):
        value, runs = values[mask], _find_visible_runs(run_bounds, extents[mask], grid_index)
        if is_clipped[value]:
            for run in runs:
                top, bottom, left, right = _map_run_to_grid(run_bounds, run, grid_index)
                for y in range(top, bottom):
                    for x in range(left, right):
                        if not clip_labels[y, x]:
                            labels[y, x] = value
        else:
            _draw_mask(run_bounds, runs, value, grid_index, labels)
        if not outlines[value]:
            continue
        for run in runs:
            top, bottom, left, right = _map_run_to_grid(run_bounds, run, grid_index)
            for y in range(top, bottom):
                # Unless clipping split the run, only its first sample can have a left edge.
                for x in range(left, right if is_clipped[value] else min(left + 1, right)):
                    if labels[y, x] == value and labels[y, x - 1] != value and field.visited[y, x] != value:
                        trace_contour(labels, x, y, outlines, False, field)
