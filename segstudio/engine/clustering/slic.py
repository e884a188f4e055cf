"""SLIC superpixels (Achanta et al., 2012), shared by the methods that start from them."""

from typing import Any, NamedTuple

import numpy as np

from segstudio.core.arrays import Bools, Floats, Ints
from segstudio.core.partition import Partition
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.regions.connected_components import absorb_fragments, find_connected_components
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.intrinsics import copy_array
from segstudio.engine.runtime.jit import float32, inline, int64, kernel
from segstudio.engine.runtime.simd import LANE_COUNT, load_scalar, load_vector, store_vector, where_less, zeros_like
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

_ITERATION_COUNT = 4
_SAMPLES_PER_SIDE = 4
_MIN_AREA_FRACTION = 0.25
_CHUNK_PIXEL_COUNT = 100_000
_BASE_SIGMA = 0.8
_BASE_COMPACTNESS = 10.0


class _Grid(NamedTuple):
    """The regular grid of cells that seeds the superpixels, over the pixels or over a sample of them.

    Cell column `c` covers the columns `lefts[c]:lefts[c + 1]`, and `tops` gives the rows likewise.
    """

    tops: Ints
    lefts: Ints
    ys: Floats
    """The coordinate of each row, in feature units."""
    xs: Floats
    """The coordinate of each column, in feature units."""


class _RowBuffers(NamedTuple):
    """Preallocated arrays for assigning one row of points. Rows are padded, so that a vector may start at any point."""

    points: Floats
    """(F + 1, padded width): the features and x."""
    y_distances: Floats
    """The squared vertical distance from the row to each centre in three rows of cells."""
    label_offsets: Floats
    """(padded width,): each point's label minus that of the first cell in its row."""

    @classmethod
    def allocate(cls, grid: _Grid, centres: Floats) -> _RowBuffers:
        points = np.zeros((len(centres) - 1, len(grid.xs) + LANE_COUNT), np.float32)
        points[-1, : len(grid.xs)] = grid.xs
        return cls(points, np.empty(3 * centres.shape[2], np.float32), np.empty_like(points[0]))


def compute_superpixels(
    planes: Floats, valid: Bools | None, target_count: int, compactness: float, context: RunContext
) -> Partition:
    """Divide the feature `planes` (F, H, W) into about `target_count` connected regions of similar features.

    A higher `compactness` gives more weight to spatial distance. The centres are fitted on a few samples from each grid
    cell, so only the final assignment visits every pixel.
    """
    _, height, width = planes.shape
    valid_area = height * width if valid is None else int(np.count_nonzero(valid))
    row_count, column_count = _compute_grid_shape(height, width, target_count * height * width / valid_area)
    grid_step = (height * width / (row_count * column_count)) ** 0.5
    tops, lefts = (
        (np.arange(cell_count + 1) * length // cell_count).astype(np.int32)
        for cell_count, length in ((row_count, height), (column_count, width))
    )
    coordinates = np.arange(max(height, width), dtype=np.float32) * np.float32(compactness / grid_step)
    grid = _Grid(tops, lefts, coordinates[:height], coordinates[:width])
    centres = _fit_centres(
        planes, valid, grid, min(_SAMPLES_PER_SIDE, round(grid_step)), context.create_subcontext(0, 0.3)
    )
    labels = _assign_pixels(planes, valid, grid, centres, context.create_subcontext(0.3, 0.7))
    components = find_connected_components(labels, context.create_subcontext(0.7, 0.8))
    is_large_enough = components.areas >= _MIN_AREA_FRACTION * grid_step**2
    colours = np.where(centres[:-2] < np.inf, centres[:-2], 0).reshape(len(planes), -1).T.copy()
    seed_components = absorb_fragments(components, is_large_enough, colours, labels, context.create_subcontext(0.9, 1))
    return Partition(labels, len(seed_components))


def compute_base_superpixels(planes: Floats, valid: Bools | None, target_count: int, context: RunContext) -> Partition:
    """Return about `target_count` superpixels of `planes` (F, H, W), as the base regions of another method.

    The planes are blurred slightly first, so that noise does not make the boundaries ragged.
    """
    blurred = np.empty_like(planes)
    context.create_subcontext(0, 0.1).map(
        lambda feature: np.copyto(blurred[feature], apply_gaussian_blur(planes[feature], _BASE_SIGMA)),
        range(len(planes)),
    )
    return compute_superpixels(blurred, valid, target_count, _BASE_COMPACTNESS, context.create_subcontext(0.1, 1))


def _compute_grid_shape(height: int, width: int, cell_count: float) -> tuple[int, int]:
    """Return the (rows, columns) of a grid of about `cell_count` near-square cells."""
    short_side, long_side = sorted((height, width))
    short_side_cells = min(max(round((cell_count * short_side / long_side) ** 0.5), 1), short_side)
    long_side_cells = min(max(round(cell_count / short_side_cells), 1), long_side)
    return (short_side_cells, long_side_cells) if height <= width else (long_side_cells, short_side_cells)


def _fit_centres(
    planes: Floats, valid: Bools | None, grid: _Grid, samples_per_side: int, context: RunContext
) -> Floats:
    """Fit the centres by Lloyd's algorithm on a regular sample of each cell.

    Return (F + 2, cell rows + 2, cell columns + 2): the features, scaled x and y of each cell's centre, inside a border
    of unused centres, which are infinite. A label is a flat index into the last two axes, so label 0 is unused.
    """
    sample_offsets = (np.arange(samples_per_side) + 0.5) / samples_per_side
    rows, columns = (
        (bounds[:-1, None] + (bounds[1:] - bounds[:-1])[:, None] * sample_offsets).astype(np.intp).ravel()
        for bounds in grid[:2]
    )
    tops, lefts = (np.arange(len(bounds), dtype=np.int32) * samples_per_side for bounds in grid[:2])
    sample_grid = _Grid(tops, lefts, grid.ys[rows], grid.xs[columns])
    pixel_indices = rows[:, None] * planes.shape[2] + columns
    samples = planes.reshape(len(planes), -1).take(pixel_indices, 1)
    centres = np.full((len(planes) + 2, len(tops) + 1, len(lefts) + 1), np.inf, np.float32)
    # One row for each sample: its features, x, y and a count of 1, padded to whole vectors.
    summands = np.ones((*pixel_indices.shape, (len(centres) // LANE_COUNT + 1) * LANE_COUNT), np.float32)
    for feature, values in enumerate((*samples, sample_grid.xs, sample_grid.ys[:, None])):
        summands[..., feature] = values
    cell_rows, cell_columns = (
        np.arange(length, dtype=np.int32) // samples_per_side + 1 for length in samples.shape[1:]
    )
    labels = cell_rows[:, None] * np.int32(centres.shape[2]) + cell_columns
    buffers = _RowBuffers.allocate(sample_grid, centres)
    for iteration in range(_ITERATION_COUNT + 1):
        context.report_progress(iteration / (_ITERATION_COUNT + 1))
        if iteration:
            _assign_rows(samples, *sample_grid[:3], centres, 0, len(labels), *buffers, labels)
        if valid is not None:
            labels *= valid.take(pixel_indices)
        sums = np.zeros((centres[0].size, summands.shape[2]), np.float32)
        _update_centres(summands, labels.ravel(), sums, centres.reshape(len(centres), -1))
    return centres


def _assign_pixels(planes: Floats, valid: Bools | None, grid: _Grid, centres: Floats, context: RunContext) -> Ints:
    """Return the label image (H, W) of each pixel's nearest centre, with 0 at invalid pixels."""
    _, height, width = planes.shape
    labels = np.empty((height, width), np.int32)

    def assign_chunk(rows: slice) -> None:
        _assign_rows(planes, *grid[:3], centres, rows.start, rows.stop, *_RowBuffers.allocate(grid, centres), labels)
        if valid is not None:
            labels[rows] *= valid[rows]

    context.map(assign_chunk, split_into_row_chunks(height, width, min_rows=max(64, _CHUNK_PIXEL_COUNT // width)))
    return labels


@kernel
def _update_centres(summands: Floats, labels: Ints, sums: Floats, centres: Floats) -> None:
    """Set each of `centres` (F + 2, labels) that occurs in `labels` to the mean of its `summands`. `sums` must be 0."""
    vector_count = sums.shape[1] // LANE_COUNT
    for vector in range(vector_count):
        for sample in range(len(labels)):
            index = labels[sample] * vector_count + vector
            store_vector(sums, index, load_vector(sums, index) + load_vector(summands, sample * vector_count + vector))
    for label in range(1, len(sums)):
        sample_count = sums[label, -1]
        for feature in range(len(centres) if sample_count else 0):
            centres[feature, label] = sums[label, feature] / sample_count


@kernel
def _assign_rows(
    planes: Floats,
    tops: Ints,
    lefts: Ints,
    ys: Floats,
    centres: Floats,
    top: int,
    bottom: int,
    points: Floats,
    y_distances: Floats,
    label_offsets: Floats,
    labels: Ints,
) -> None:
    """Write into rows `top:bottom` of `labels` the nearest of the centres of each point's 3 × 3 cells.

    A point without a used centre in those cells gets its own cell's label.
    """
    stride = centres.shape[2]
    cell_row = 0
    for y in range(top, bottom):
        while y >= tops[cell_row + 1]:
            cell_row += 1
        for feature in range(len(planes)):
            copy_array(planes[feature, y], points[feature])
        centre_ys, row_y = centres[-1, cell_row:], ys[y]
        for index in range(len(y_distances)):
            y_distances[index] = (load_scalar(centre_ys, index) - row_y) ** 2
        # A cell's last vector extends into the next cell, which then overwrites those lanes.
        for column in range(stride - 2):
            left = np.uint32(lefts[column])
            cell_offsets = label_offsets[left:]
            for vector in range((lefts[column + 1] - lefts[column] + LANE_COUNT - 1) // LANE_COUNT):
                offsets = _find_nearest_cells(
                    points, int64(left) + vector * LANE_COUNT, y_distances, centres, cell_row, column
                )
                store_vector(cell_offsets, vector, offsets + column)
        out, first_label = labels[y], np.int32((cell_row + 1) * stride + 1)
        for x in range(len(out)):
            out[x] = first_label + np.int32(label_offsets[x])


@inline
def _find_nearest_cells(
    points: Floats, x: int, y_distances: Floats, centres: Floats, cell_row: int, column: int
) -> Any:
    """Return the label of the nearest centre, relative to the cell's own, for the 8 `points` from column `x`.

    The nine sums of squares stay in registers, as three rows of three.
    """
    stride = centres.shape[2]
    zero = zeros_like(load_vector(points, 0))
    above = _load_three(y_distances, column, zero)
    level = _load_three(y_distances, column + stride, zero)
    below = _load_three(y_distances, column + 2 * stride, zero)
    for feature in range(len(points)):
        values = load_vector(points[feature, np.uint64(x) :], 0)
        start = (feature * centres.shape[1] + cell_row) * stride + column
        above = _add_squared_differences(above, values, centres, start)
        level = _add_squared_differences(level, values, centres, start + stride)
        below = _add_squared_differences(below, values, centres, start + 2 * stride)
    nearest = _update_nearest((zero + np.inf, zero), above, float32(-stride))
    nearest = _update_nearest(nearest, level, float32(0))
    return _update_nearest(nearest, below, float32(stride))[1]


@inline
def _load_three(values: Floats, start: int, zero: Any) -> Any:
    """Return `values.flat[start:start + 3]`, each broadcast to a vector like `zero`."""
    return (
        load_scalar(values, start) - zero,
        load_scalar(values, start + 1) - zero,
        load_scalar(values, start + 2) - zero,
    )


@inline
def _add_squared_differences(totals: Any, values: Any, centres: Floats, start: int) -> Any:
    """Return the three `totals` plus the squared differences of `values` from `centres.flat[start:start + 3]`."""
    left = values - load_scalar(centres, start)
    middle = values - load_scalar(centres, start + 1)
    right = values - load_scalar(centres, start + 2)
    return totals[0] + left * left, totals[1] + middle * middle, totals[2] + right * right


@inline
def _update_nearest(nearest: Any, distances: Any, middle_offset: float) -> Any:
    """Return `nearest`, (distances, label offsets), updated with the `distances` to one row of three centres."""
    min_distances, offsets = nearest
    for index in range(3):
        offsets = where_less(distances[index], min_distances, middle_offset + float32(index - 1), offsets)
        min_distances = where_less(distances[index], min_distances, distances[index], min_distances)
    return min_distances, offsets
