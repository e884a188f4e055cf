"""Tracing the contours of labels into a distance field, from which the compositor draws anti-aliased lines.

A contour follows the edges of the samples. Its vertices are smoothed along it, by at most half a sample on each axis,
so the staircase of a diagonal becomes a line. Right angles and junctions of three regions stay fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Bytes, Ints
from segstudio.engine.rendering.sample_grid import SampleGrid
from segstudio.engine.runtime.jit import float32, inline, int64, kernel
from segstudio.engine.runtime.simd import (
    LANE_COUNT,
    WIDE_LANE_COUNT,
    clamp_min,
    load_vector,
    load_wide_vector,
    load_wide_vector_at,
    store_vector,
    sum_lanes,
    where_less,
)

_MAX_RADIUS = 5
"""The number of vertices on each side that smoothing averages."""
_MIN_CORNER_LENGTH = 3
"""Two perpendicular edges of at least this many samples form a corner, and not a step of a diagonal."""
CONTOUR_MARGIN = _MAX_RADIUS + _MIN_CORNER_LENGTH + 2
"""The number of samples beyond which the grid's border does not affect a contour."""
BORDER_LABEL = -1
"""The label of a grid's outermost samples, which closes every contour."""
_FAR_SQUARED_DISTANCE = 1e6
_LANE_CENTRES = np.arange(LANE_COUNT, dtype=np.float32) + 0.5
_WINDOW_CENTRE = WIDE_LANE_COUNT // 2
# In screen pixels. Consecutive segments are drawn as one if their shared vertex is this near to it, up to a length.
_MAX_MERGE_ERROR, _MAX_MERGED_LENGTH = 0.07, 12.0


def _compute_hann_weights() -> Array:
    """Return a row of weights for each radius. A Hann window cancels the zigzag of a 45° staircase exactly."""
    radii, lanes = np.indices((_MAX_RADIUS + 1, WIDE_LANE_COUNT))
    offsets = np.abs(lanes - _WINDOW_CENTRE)
    return ((offsets <= radii) * np.cos(np.pi / 2 * offsets / (radii + 1)) ** 2 / (radii + 1)).astype(np.float32)


_HANN_WEIGHTS = _compute_hann_weights()


class DistanceField(NamedTuple):
    """The distance from each screen pixel to the nearest contour, with the kernels' parameters and scratch arrays."""

    squared_distances: Array
    """(height, width rounded up to LANE_COUNT) float32. It is valid up to `max_distance`."""
    colours: Array
    """The 0xRRGGBB colour of the contour at each pixel, which float32 holds exactly."""
    visited: Ints
    """For each sample, the last label whose contour was traced along its left edge."""
    xs: Array
    ys: Array
    """The vertices of the current contour in samples (float32), from the index CONTOUR_MARGIN."""
    radii: Bytes
    """The radius of the window that smooths each vertex."""
    is_drawn: Bools
    """Whether the edge that ends at each vertex is drawn."""
    lane_centres: Array
    weights: Array
    origin_x: float
    origin_y: float
    spacing: float
    parity: int
    """The parity of the grid's position in the image, which keeps the choice of vertices independent of panning."""
    smoothing: float
    """From 0, which follows the samples' edges exactly, to 1."""
    max_distance: float
    cover_distance: float
    """Within this distance, a contour replaces the colour of earlier ones even if they are nearer."""
    dash_length: float
    """The length of each dash and of each gap in screen pixels, or 0 for solid contours."""

    @classmethod
    def from_grid(
        cls, grid: SampleGrid, smoothing: float, max_distance: float, cover_distance: float, dash_length: float
    ) -> DistanceField:
        """Return a field without contours, for the screen pixels of `grid`."""
        shape = len(grid.rows.sample_indices), -(-len(grid.columns.sample_indices) // LANE_COUNT) * LANE_COUNT
        # A connected set of n samples has at most 2 * n + 2 edges.
        capacity = 2 * math.prod(grid.shape) + 4 * CONTOUR_MARGIN
        return cls(
            np.full(shape, _FAR_SQUARED_DISTANCE, np.float32),
            np.zeros(shape, np.float32),
            np.full(grid.shape, BORDER_LABEL, np.int32),
            np.empty(capacity, np.float32),
            np.empty(capacity, np.float32),
            np.empty(capacity, np.uint8),
            np.empty(capacity, bool),
            _LANE_CENTRES,
            _HANN_WEIGHTS,
            float32(grid.columns.origin),
            float32(grid.rows.origin),
            float32(grid.spacing),
            (grid.columns.first_index + grid.rows.first_index) % 2,
            float32(smoothing),
            float32(max_distance),
            float32(cover_distance),
            float32(dash_length),
        )


@kernel
def trace_labels(labels: Ints, outlines: Array, field: DistanceField) -> bool:
    """Add to `field` the contours of all `labels` whose ARGB entry in `outlines` is not 0.

    The outermost samples of `labels` must be BORDER_LABEL. A boundary between two outlined labels is drawn once.
    Return whether there was any contour.
    """
    has_contours = False
    for y in range(1, labels.shape[0] - 1):
        row, previous_label = labels[y], BORDER_LABEL
        for x in range(1, labels.shape[1] - 1):
            label = row[np.uint32(x)]
            if label != previous_label:
                previous_label = label
                if outlines[np.uint32(label)] and field.visited[y, x] != label:
                    trace_contour(labels, x, y, outlines, True, field)
                    has_contours = True
    return has_contours


@inline
def trace_contour(labels: Ints, x: int, y: int, outlines: Array, is_partition: bool, field: DistanceField) -> None:
    """Add to `field` the closed contour along the left edge of the sample (`x`, `y`), in its label's colour.

    With `is_partition`, the neighbouring labels are regions that share the boundary. Otherwise they are ignored.
    """
    count = _follow_contour(labels, x, y, outlines, is_partition, field)
    _limit_radii(count, field)
    colour = float32(outlines[labels[y, x]] & 0xFFFFFF)
    # Edges of about one screen pixel are drawn in pairs, which looks the same.
    skips_vertices = field.spacing < 2 and field.smoothing == 1
    # The pending segment leads from (x0, y0) to (x1, y1). `point_count` is the number of those that are set.
    x0 = y0 = x1 = y1 = dash_phase = float32(0)
    point_count = 0
    first, last = CONTOUR_MARGIN, CONTOUR_MARGIN + count
    for index in range(first, last + 1):
        vertex = np.uint32(index)
        has_next_edge = field.is_drawn[np.uint32(index + 1)] & (index < last)
        if not (has_next_edge | (point_count > 0)):
            continue
        is_odd = int64(field.xs[vertex] + field.ys[vertex]) + field.parity & 1
        if skips_vertices & has_next_edge & (point_count > 0) & (field.radii[vertex] > 0) & is_odd:
            continue
        x2, y2 = _smooth_vertex(index, field)
        if point_count == 0:
            x0, y0 = x2, y2
        elif point_count > 1 and not _can_merge(x1 - x0, y1 - y0, x2 - x0, y2 - y0):
            dash_phase = _add_dashes(x0, y0, x1, y1, dash_phase, colour, field)
            x0, y0 = x1, y1
        x1, y1, point_count = x2, y2, point_count + 1
        if not has_next_edge:
            dash_phase = _add_dashes(x0, y0, x1, y1, dash_phase, colour, field)
            point_count = 0


@inline
def _can_merge(x1: float, y1: float, x2: float, y2: float) -> bool:
    """Return whether a segment from the origin to (`x2`, `y2`) can replace a path through (`x1`, `y1`)."""
    cross_product, squared_length = x1 * y2 - y1 * x2, x2 * x2 + y2 * y2
    return (
        (cross_product * cross_product <= float32(_MAX_MERGE_ERROR**2) * squared_length)
        & (squared_length > x1 * x1 + y1 * y1)
        & (squared_length <= float32(_MAX_MERGED_LENGTH**2))
    )


@inline
def _follow_contour(
    labels: Ints, start_x: int, start_y: int, outlines: Array, is_partition: bool, field: DistanceField
) -> int:
    """Write the vertices of a contour to `field`, and return their number. Junctions get the radius 0.

    (x, y) is the sample inside the contour, (dx, dy) the direction, and (dy, -dx) the offset to the sample outside.
    """
    label = labels[start_y, start_x]
    x, y, dx, dy, count = start_x, start_y, 0, -1, 0
    while True:
        if dy < 0:
            field.visited[np.uint32(y), np.uint32(x)] = label
        ahead = labels[np.uint32(y + dy), np.uint32(x + dx)]
        diagonal = labels[np.uint32(y + dy - dx), np.uint32(x + dx + dy)]
        is_junction, is_drawn = False, True
        if is_partition:
            outside = labels[np.uint32(y - dx), np.uint32(x + dy)]
            is_junction = ((ahead != label) & ((ahead != outside) | (diagonal != outside))) | (
                (diagonal != label) & (diagonal != outside)
            )
            is_drawn = outside != BORDER_LABEL and (outside < label or outlines[np.uint32(outside)] == 0)
        vertex = np.uint32(CONTOUR_MARGIN + count)
        field.xs[vertex], field.ys[vertex] = x + ((dx + dy + 1) >> 1), y + ((dy - dx + 1) >> 1)
        field.radii[vertex], field.is_drawn[vertex] = 0 if is_junction else _MAX_RADIUS, is_drawn
        count += 1
        if ahead != label:
            dx, dy = -dy, dx
        elif diagonal != label:
            x, y = x + dx, y + dy
        else:
            x, y, dx, dy = x + dx + dy, y + dy - dx, dy, -dx
        if (x == start_x) & (y == start_y) & (dy < 0):
            return count


@inline
def _limit_radii(count: int, field: DistanceField) -> None:
    """Extend the `count` vertices cyclically, and limit each radius to the distance from a corner or a junction."""
    xs, ys, radii, is_drawn = field.xs, field.ys, field.radii, field.is_drawn
    stop = CONTOUR_MARGIN + count
    for offset in range(CONTOUR_MARGIN):
        for index, shift in ((stop + offset, -count), (CONTOUR_MARGIN - 1 - offset, count)):
            target, source = np.uint32(index), np.uint32(index + shift)
            xs[target], ys[target] = xs[source], ys[source]
            radii[target], is_drawn[target] = radii[source], is_drawn[source]
    # A wide window would shrink a short contour.
    radius = max_radius = min(count // 6, _MAX_RADIUS)
    first, last = CONTOUR_MARGIN - _MAX_RADIUS, stop + _MAX_RADIUS
    for index in range(first, last + 1):
        vertex = np.uint32(index)
        behind, ahead = np.uint32(index - _MIN_CORNER_LENGTH), np.uint32(index + _MIN_CORNER_LENGTH)
        x, y = xs[vertex], ys[vertex]
        cross_product = (x - xs[behind]) * (ys[ahead] - y) - (y - ys[behind]) * (xs[ahead] - x)
        is_corner = abs(cross_product) == float32(_MIN_CORNER_LENGTH * _MIN_CORNER_LENGTH)
        radii[vertex] = radius = 0 if is_corner else min(radius + 1, min(max_radius, int64(radii[vertex])))
    for index in range(last, first, -1):
        radii[np.uint32(index)] = radius = min(radius + 1, int64(radii[np.uint32(index)]))


@inline
def _smooth_vertex(index: int, field: DistanceField) -> tuple[float, float]:
    """Return the screen position of the vertex `index` after smoothing."""
    weights = load_wide_vector(field.weights, int64(field.radii[np.uint32(index)]))
    x, y = field.xs[np.uint32(index)], field.ys[np.uint32(index)]
    shift_x = sum_lanes((load_wide_vector_at(field.xs, index - _WINDOW_CENTRE) - x) * weights)
    shift_y = sum_lanes((load_wide_vector_at(field.ys, index - _WINDOW_CENTRE) - y) * weights)
    x += field.smoothing * min(max(shift_x, float32(-0.5)), float32(0.5))
    y += field.smoothing * min(max(shift_y, float32(-0.5)), float32(0.5))
    return field.origin_x + field.spacing * x, field.origin_y + field.spacing * y


@inline
def _add_dashes(x0: float, y0: float, x1: float, y1: float, phase: float, colour: float, field: DistanceField) -> float:
    """Add to `field` a segment or its dashes, and return the phase at its end.

    `phase` is the distance along the contour from the start of the last dash.
    """
    if field.dash_length == 0:
        _add_segment(x0, y0, x1, y1, colour, field)
        return phase
    dx, dy = x1 - x0, y1 - y0
    length = max(float32(math.sqrt(dx * dx + dy * dy)), float32(1e-3))
    start, dash = -phase / length, field.dash_length / length  # As fractions of the segment.
    while start < 1:
        first, last = max(start, float32(0)), min(start + dash, float32(1))
        if first < last:
            _add_segment(x0 + first * dx, y0 + first * dy, x0 + last * dx, y0 + last * dy, colour, field)
        start += dash + dash
    return (phase + length) % (field.dash_length + field.dash_length)


@inline
def _add_segment(x0: float, y0: float, x1: float, y1: float, colour: float, field: DistanceField) -> None:
    """Lower the distances of `field` to those from the segment (`x0`, `y0`) to (`x1`, `y1`), in screen pixels."""
    (height, width) = field.squared_distances.shape
    padding = field.max_distance - float32(0.5)  # Distances are measured from pixel centres.
    top, bottom = max(int64(min(y0, y1) - padding), 0), min(int64(max(y0, y1) + padding + float32(1)), height)
    left, right = max(int64(min(x0, x1) - padding), 0), min(int64(max(x0, x1) + padding + float32(1)), width)
    dx, dy = x1 - x0, y1 - y0
    inverse_squared_length = float32(1) / max(dx * dx + dy * dy, float32(1e-6))
    squared_cover_distance = field.cover_distance * field.cover_distance
    for block in range(left // LANE_COUNT, (right + LANE_COUNT - 1) // LANE_COUNT):
        xs = load_vector(field.lane_centres, 0) + (float32(block * LANE_COUNT) - x0)
        for row in range(top, bottom):
            y = float32(row) + float32(0.5) - y0
            fractions = clamp_min(0, (xs * dx + y * dy) * inverse_squared_length)
            fractions = where_less(fractions, 1, fractions, 1)
            offsets_x, offsets_y = xs - fractions * dx, y - fractions * dy
            distances = offsets_x * offsets_x + offsets_y * offsets_y
            index = row * (width // LANE_COUNT) + block
            previous = load_vector(field.squared_distances, index)
            limits = clamp_min(squared_cover_distance, previous)
            # A plain selection would compile to a masked store, which is several times slower on some processors.
            colours = load_vector(field.colours, index)
            store_vector(field.colours, index, colours + where_less(distances, limits, colour - colours, 0))
            store_vector(field.squared_distances, index, where_less(distances, previous, distances, previous))
