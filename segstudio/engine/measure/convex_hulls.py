"""The convex area and the Feret diameter of regions, defined as in scikit-image's `regionprops`.

A hull passes through the midpoints of pixel edges, so its coordinates are doubled to keep them integers. Its right side
is the left side of its mirror image, so `extents[0]` holds each row's first column, and `extents[1]` its negated last.
"""

import math
from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.runtime.jit import inline, kernel

# Larger than any coordinate: the extent of an empty row.
_NO_COORDINATE = 2**30


def compute_convex_areas(spans: RegionSpans) -> Doubles:
    """Return the number of pixels in each region's convex hull. No region may be empty."""
    areas = np.zeros(spans.region_count)
    _count_hull_pixels(*spans, *_allocate_hull_buffers(spans), areas)
    return areas


def compute_feret_diameters(spans: RegionSpans, scales: Sequence[tuple[float, float]]) -> Doubles:
    """Return (len(scales), N): each region's maximum Feret diameter, for each pixel (width, height) in `scales`."""
    squared_diameters = np.zeros((len(scales), spans.region_count))
    _measure_hull_diameters(*spans, *_allocate_hull_buffers(spans), np.array(scales, np.float64), squared_diameters)
    return np.sqrt(squared_diameters) / 2


def _allocate_hull_buffers(spans: RegionSpans) -> tuple[Ints, Array]:
    """Return scratch space for the row extents of any one region, and for the (y, x) vertices of its hull."""
    height = int(spans.ys.max(initial=0)) + 1
    return np.empty((2, height), np.int32), np.empty((4 * height + 4, 2), np.int64)


@inline
def _extend_hull(hull: Array, vertex_count: int, y: int, x: int) -> int:
    """Append (`y`, `x`) to the monotone chain `hull`, dropping non-convex vertices, and return the vertex count."""
    while vertex_count >= 2:
        last_y = hull[vertex_count - 1, 0]
        last_x = hull[vertex_count - 1, 1]
        previous_y = hull[vertex_count - 2, 0]
        previous_x = hull[vertex_count - 2, 1]
        if (last_x - previous_x) * (y - previous_y) < (x - previous_x) * (last_y - previous_y):
            break
        vertex_count -= 1
    hull[vertex_count, 0], hull[vertex_count, 1] = y, x
    return vertex_count + 1


@inline
def _build_left_hull(leftmost: Ints, hull: Array) -> int:
    """Write into `hull` the left side of the hull of rows that start at `leftmost`, and return its vertex count."""
    vertex_count, row_count = 0, len(leftmost)
    for row in range(row_count + 1):
        edge_column = min(
            leftmost[row - 1] if row else _NO_COORDINATE, leftmost[row] if row < row_count else _NO_COORDINATE
        )
        if edge_column != _NO_COORDINATE:
            vertex_count = _extend_hull(hull, vertex_count, 2 * row - 1, 2 * edge_column)
        if row < row_count and leftmost[row] != _NO_COORDINATE:
            vertex_count = _extend_hull(hull, vertex_count, 2 * row, 2 * leftmost[row] - 1)
    return vertex_count


@inline
def _find_hull_extents(ys: Ints, starts: Ints, stops: Ints, first: int, stop: int, extents: Ints, hull: Array) -> int:
    """Write the `extents` of the pixels in the hull of the spans from `first` to `stop`, and return the row count."""
    row_count = ys[stop - 1] - ys[first] + 1
    for row in range(row_count):
        extents[0, row] = extents[1, row] = _NO_COORDINATE
    for span in range(first, stop):
        row = ys[span] - ys[first]
        extents[0, row], extents[1, row] = min(extents[0, row], starts[span]), 1 - stops[span]
    for side in range(2):
        _build_left_hull(extents[side, :row_count], hull)
        vertex = 0
        for row in range(row_count):
            while hull[vertex + 1, 0] < 2 * row:
                vertex += 1
            dy, dx = hull[vertex + 1, 0] - hull[vertex, 0], hull[vertex + 1, 1] - hull[vertex, 1]
            extents[side, row] = math.ceil((hull[vertex, 1] * dy + dx * (2 * row - hull[vertex, 0])) / (2 * dy))
    return int(row_count)


@kernel
def _count_hull_pixels(
    offsets: Array, ys: Ints, starts: Ints, stops: Ints, extents: Ints, hull: Array, areas: Doubles
) -> None:
    for region in range(len(areas)):
        for row in range(_find_hull_extents(ys, starts, stops, offsets[region], offsets[region + 1], extents, hull)):
            areas[region] += 1 - extents[0, row] - extents[1, row]


@kernel
def _measure_hull_diameters(
    offsets: Array,
    ys: Ints,
    starts: Ints,
    stops: Ints,
    extents: Ints,
    hull: Array,
    scales: Doubles,
    squared_diameters: Doubles,
) -> None:
    """Write the largest squared distance, in doubled coordinates, on the outline of the pixels in each hull."""
    for region in range(len(offsets) - 1):
        row_count = _find_hull_extents(ys, starts, stops, offsets[region], offsets[region + 1], extents, hull)
        for row in range(row_count):
            if extents[0, row] + extents[1, row] > 0:
                extents[0, row] = extents[1, row] = _NO_COORDINATE
        left_count = _build_left_hull(extents[0, :row_count], hull)
        vertex_count = left_count + _build_left_hull(extents[1, :row_count], hull[left_count:])
        for vertex in range(left_count, vertex_count):
            hull[vertex, 1] = -hull[vertex, 1]
        for index in range(len(scales)):
            maximum = 0.0
            for vertex in range(vertex_count):
                for other in range(vertex):
                    dy, dx = hull[vertex, 0] - hull[other, 0], hull[vertex, 1] - hull[other, 1]
                    maximum = max(maximum, (dx * scales[index, 0]) ** 2 + (dy * scales[index, 1]) ** 2)
            squared_diameters[index, region] = maximum
