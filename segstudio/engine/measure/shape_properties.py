"""Size, position and shape of regions, defined as in scikit-image's `regionprops`."""

import math

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints, Table
from segstudio.core.pixel_size import PixelSize
from segstudio.engine.measure.convex_hulls import compute_convex_areas
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.regions.connected_components import find_root_span
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel

# A border pixel's perimeter length, by its numbers of edge and corner neighbours on that border (Benkrid and Crookes).
_PERIMETER_WEIGHTS = np.zeros((5, 5))
_PERIMETER_WEIGHTS[2:4, 0:3] = 1
_PERIMETER_WEIGHTS[0, 2] = _PERIMETER_WEIGHTS[1, 3] = math.sqrt(2)
_PERIMETER_WEIGHTS[1, 1] = _PERIMETER_WEIGHTS[1, 2] = (1 + math.sqrt(2)) / 2


def compute_shape_columns(spans: RegionSpans, pixel_size: PixelSize | None, context: RunContext) -> tuple[Table, Table]:
    """Return the columns of each region's area, position and shape in pixels, and those of its axes in `pixel_size`.

    The second table is empty if `pixel_size` is None. No region may be empty.
    """
    boxes, moments, centroids, interior_points = _measure_geometry(spans)
    context.check_cancelled()
    area = moments[:, 0]
    x, y, xx, xy, yy = moments[:, 1:].T / area
    variance_x, variance_y, covariance = xx - x * x, yy - y * y, xy - x * y
    eigenvalue_gap = np.hypot(variance_x - variance_y, 2 * covariance)
    piece_counts, perimeters = np.zeros(spans.region_count, np.int64), np.zeros(spans.region_count)
    _count_pieces(*spans, np.arange(len(spans.ys), dtype=np.int32), piece_counts)
    context.check_cancelled()
    width = int(boxes[:, 2].max(initial=0))
    row_stamps, border_columns = np.zeros((4, width + 2), np.int64), np.empty((2, width), np.int32)
    _measure_perimeters(*spans, row_stamps, border_columns, _PERIMETER_WEIGHTS, perimeters)
    context.check_cancelled()

    def compute_axes(scale_x: float, scale_y: float) -> Table:
        scaled_x, scaled_y = variance_x * scale_x**2, variance_y * scale_y**2
        gap = np.hypot(scaled_x - scaled_y, 2 * covariance * scale_x * scale_y)
        return {
            "major_axis": np.sqrt(8 * (scaled_x + scaled_y + gap)),
            "minor_axis": np.sqrt(8 * np.maximum(scaled_x + scaled_y - gap, 0)),
        }

    return {
        "area": area.astype(np.int64),
        "pieces": piece_counts,
        "centroid_x": centroids[:, 0],
        "centroid_y": centroids[:, 1],
        "inside_x": interior_points[:, 0],
        "inside_y": interior_points[:, 1],
        **dict(zip(("x0", "y0", "x1", "y1"), boxes.T, strict=True)),
        "perimeter": perimeters,
        "eccentricity": np.sqrt(
            np.minimum(2 * eigenvalue_gap / np.maximum(variance_x + variance_y + eigenvalue_gap, 1e-300), 1)
        ),
        "solidity": area / compute_convex_areas(spans),
        "circularity": 4 * np.pi * area / np.maximum(perimeters**2, 4 * np.pi * area),
        **compute_axes(1, 1),
    }, compute_axes(pixel_size.x, pixel_size.y) if pixel_size else {}


def find_interior_points(labels: Ints, region_count: int, context: RunContext) -> tuple[Doubles, Array]:
    """Return the area (N,) of each region of `labels`, and a pixel (N, 2), as x and y, that lies inside it."""
    _, moments, _, interior_points = _measure_geometry(RegionSpans.from_labels(labels, region_count, context))
    return moments[:, 0], interior_points


def _measure_geometry(spans: RegionSpans) -> tuple[Array, Doubles, Doubles, Array]:
    """Return the bounding boxes, moments, centroids and interior points of the regions."""
    count = spans.region_count
    geometry = (
        np.zeros((count, 4), np.int64),
        np.zeros((count, 6)),
        np.zeros((count, 2)),
        np.zeros((count, 2), np.int64),
    )
    _measure_spans(*spans, *geometry)
    return geometry


@kernel
def _measure_spans(
    offsets: Array,
    ys: Ints,
    starts: Ints,
    stops: Ints,
    boxes: Array,
    moments: Doubles,
    centroids: Doubles,
    interior_points: Array,
) -> None:
    """Write each region's bounding box, centroid, interior point and `moments`: the sums of 1, x, y, x², xy and y².

    Moments are about each region's first pixel, so a small region far from the origin loses no precision. The interior
    point is the midpoint of a long span near the centroid, which may itself lie outside the region.
    """
    for region in range(len(offsets) - 1):
        first, region_stop = offsets[region], offsets[region + 1]
        if first == region_stop:
            continue
        box, sums = boxes[region], moments[region]
        box[0], box[1], box[3] = starts[first], ys[first], ys[region_stop - 1] + 1
        for span in range(first, region_stop):
            start, stop = starts[span], stops[span]
            box[0], box[2] = min(box[0], start), max(box[2], stop)
            length = float(stop - start)
            dx = (start + stop - 1) / 2 - starts[first]
            dy = float(ys[span] - ys[first])
            sums[0] += length
            sums[1] += length * dx
            sums[2] += length * dy
            sums[3] += length * dx**2 + (length**3 - length) / 12
            sums[4] += length * dx * dy
            sums[5] += length * dy**2
        centroid_x, centroid_y = sums[1] / sums[0] + starts[first], sums[2] / sums[0] + ys[first]
        centroids[region, 0], centroids[region, 1] = centroid_x, centroid_y
        region_size, best_score = math.sqrt(sums[0]), 0.0
        for span in range(first, region_stop):
            x, y = (starts[span] + stops[span]) // 2, ys[span]
            score = (stops[span] - starts[span]) / (region_size + 2 * (abs(x - centroid_x) + abs(y - centroid_y)))
            if score > best_score:
                best_score, interior_points[region, 0], interior_points[region, 1] = score, x, y


@kernel
def _count_pieces(offsets: Array, ys: Ints, starts: Ints, stops: Ints, parents: Ints, piece_counts: Array) -> None:
    """Write the number of 8-connected components of each region. Initially each span is its own entry in `parents`."""
    for region in range(len(offsets) - 1):
        above = offsets[region]
        piece_count = offsets[region + 1] - above
        for span in range(offsets[region], offsets[region + 1]):
            y = ys[span] - 1
            while ys[above] < y or (ys[above] == y and stops[above] < starts[span]):
                above += 1
            neighbour, root = above, span
            while ys[neighbour] == y and starts[neighbour] <= stops[span]:
                neighbour_root = find_root_span(parents, neighbour)
                piece_count -= neighbour_root != root
                parents[max(root, neighbour_root)] = min(root, neighbour_root)
                root = min(root, neighbour_root)
                neighbour += 1
        piece_counts[region] = piece_count


@inline
def _find_row_stop(ys: Ints, span: int, region_stop: int, y: int) -> int:
    """Return the index of the first span from `span` that is not in row `y`, or `region_stop`."""
    while span < region_stop and ys[span] == y:
        span += 1
    return span


@inline
def _list_border_columns(
    starts: Ints, stops: Ints, above: int, row_start: int, row_stop: int, below_stop: int, columns: Ints
) -> int:
    """List in `columns` the pixels of a row that have a 4-neighbour outside their region, and return their count.

    The row has the spans from `row_start` to `row_stop`. Those of the adjacent rows begin at `above`, and end at
    `below_stop`.
    """
    column_count, below = 0, row_stop
    for span in range(row_start, row_stop):
        x, stop = starts[span] + 0, stops[span] + 0
        while x < stop:
            while above < row_start and stops[above] <= x:
                above += 1
            while below < below_stop and stops[below] <= x:
                below += 1
            border_stop = next_x = stop
            if above < row_start and below < below_stop:
                border_stop = min(max(x, starts[span] + 1, starts[above], starts[below]), stop)
                next_x = min(stop - 1, stops[above], stops[below])
                if next_x <= border_stop:
                    border_stop = next_x = max(border_stop, x + 1)
            for column in range(x, border_stop):
                columns[column_count] = column
                column_count += 1
            x = next_x
    return column_count


@inline
def _add_border_length(length: float, columns: Ints, row_stamps: Array, stamp: int, weights: Doubles) -> float:
    """Return `length` plus the perimeter weights of the border pixels `columns` of the row numbered `stamp`."""
    above, row, below = row_stamps[(stamp - 1) & 3], row_stamps[stamp & 3], row_stamps[(stamp + 1) & 3]
    for column in columns:
        left, x, right = np.uint32(column), np.uint32(column + 1), np.uint32(column + 2)
        edge_count = (row[left] == stamp) + (row[right] == stamp) + (above[x] == stamp - 1) + (below[x] == stamp + 1)
        corner_count = (above[left] == stamp - 1) + (above[right] == stamp - 1)
        length += weights[edge_count, corner_count + (below[left] == stamp + 1) + (below[right] == stamp + 1)]
    return length


@kernel
def _measure_perimeters(
    offsets: Array,
    ys: Ints,
    starts: Ints,
    stops: Ints,
    row_stamps: Array,
    border_columns: Ints,
    weights: Doubles,
    perimeters: Doubles,
) -> None:
    """Write each region's perimeter, in time proportional to its number of border pixels.

    Each row of a region gets a stamp: the previous row's plus 1 if they are adjacent, and otherwise plus 2. Its border
    pixels are marked with that stamp in the ring buffer `row_stamps` (4, W + 2), which therefore needs no clearing.
    """
    stamp = 0
    for region in range(len(offsets) - 1):
        row_start, region_stop = offsets[region], offsets[region + 1]
        previous_start, previous_stamp, previous_columns = row_start, stamp, border_columns[0, :0]
        length, buffer_index = 0.0, 0
        while row_start < region_stop:
            y = ys[row_start]
            is_adjacent = ys[previous_start] == y - 1
            stamp += 1 if is_adjacent else 2
            row_stop = _find_row_stop(ys, row_start, region_stop, y)
            above, below_stop = (
                previous_start if is_adjacent else row_start,
                _find_row_stop(ys, row_stop, region_stop, y + 1),
            )
            columns = border_columns[buffer_index]
            columns = columns[: _list_border_columns(starts, stops, above, row_start, row_stop, below_stop, columns)]
            for column in columns:
                row_stamps[stamp & 3, column + 1] = stamp
            length = _add_border_length(length, previous_columns, row_stamps, previous_stamp, weights)
            previous_start, previous_stamp, previous_columns = row_start, stamp, columns
            row_start, buffer_index = row_stop, 1 - buffer_index
        perimeters[region] = _add_border_length(length, previous_columns, row_stamps, previous_stamp, weights)
