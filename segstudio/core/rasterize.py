"""Rasterisation of polygons and brush strokes into masks, clipped to an image of `shape` (height, width).

A pixel is inside a figure if its centre is, and pixel (x, y) has its centre at (x + 0.5, y + 0.5).
"""

import math
from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, concatenate_ranges
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.ring_batch import RingBatch

PointF = tuple[float, float]
"""(x, y) in image pixels."""

_MAX_BATCH_CROSSINGS = 2**20


def rasterize_geometry(geometry: Geometry, shape: tuple[int, int]) -> Mask:
    """Return the mask of the box `geometry`, or the union of the parts of a polygon.

    A part is an exterior ring with its holes, and is filled by the even-odd rule.
    """
    if geometry.kind == GeometryKind.BOX:
        [((x0, y0), (x1, y1))] = geometry.rings
        return rasterize_polygon([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], shape)
    parts: list[list[Array]] = []
    hole_indices = set(geometry.hole_indices)
    for index, ring in enumerate(geometry.rings):
        if index not in hole_indices or not parts:
            parts.append([])
        parts[-1].append(np.array(ring, np.float64).reshape(-1, 2))
    return Mask.from_union(rasterize_rings(rings, shape) for rings in parts)


def rasterize_polygon(vertices: Sequence[PointF], shape: tuple[int, int]) -> Mask:
    """Return the mask of the polygon with `vertices`."""
    return rasterize_rings([np.array(vertices, np.float64).reshape(-1, 2)], shape)


def rasterize_rings(rings: Sequence[Array], shape: tuple[int, int]) -> Mask:
    """Return the mask that `rings`, each (N, 2) vertices as (x, y), enclose by the even-odd rule."""
    return rasterize_polygons(RingBatch.from_rings(rings), [len(rings)], shape)[0]


def rasterize_polygons(rings: RingBatch, ring_counts: Sequence[int], shape: tuple[int, int]) -> list[Mask]:
    """Return the even-odd fill of each polygon, which consists of its entry of `ring_counts` consecutive `rings`."""
    (x0, y0), (x1, y1) = rings.vertices.T, rings.next_vertices.T
    start_rows = _round_to_pixels(np.minimum(y0, y1), shape[0])
    row_counts = _round_to_pixels(np.maximum(y0, y1), shape[0]) - start_rows
    # A key packs (polygon index, y, x).
    y_bit_count, x_bit_count = (int(side).bit_length() for side in shape)
    bit_count, polygon_count = y_bit_count + x_bit_count, len(ring_counts)
    if polygon_count > 1 and (row_counts.sum() > _MAX_BATCH_CROSSINGS or polygon_count << bit_count >> 63):
        halves = ring_counts[: polygon_count // 2], ring_counts[polygon_count // 2 :]
        batches = zip(rings.split_rings(sum(halves[0])), halves, strict=True)
        return [mask for batch, counts in batches for mask in rasterize_polygons(batch, counts, shape)]
    rows = concatenate_ranges(start_rows, start_rows + row_counts)
    edges = np.arange(len(x0)).repeat(row_counts)
    xs = x0[edges] + (rows + 0.5 - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    polygon_keys = np.arange(polygon_count + 1) << bit_count
    edge_keys = polygon_keys[:-1].repeat(ring_counts).repeat(rings.lengths)
    keys = Mask.from_crossings(edge_keys[edges] | rows << x_bit_count | _round_to_pixels(xs, shape[1])).span_bounds
    span_bounds = (keys >> x_bit_count & (1 << y_bit_count) - 1) * ROW_STRIDE | keys & (1 << x_bit_count) - 1
    offsets = keys.searchsorted(polygon_keys)
    return MaskBatch(span_bounds, offsets[1:] - offsets[:-1]).masks


def rasterize_stroke(start: PointF, end: PointF, width: float, shape: tuple[int, int]) -> Mask:
    """Return the mask that a round brush of diameter `width` covers from `start` to `end`.

    Both points are snapped to pixel centres, so that a single click always gives the same shape.
    """
    (x0, y0), (x1, y1) = ((math.floor(x) + 0.5, math.floor(y) + 0.5) for x, y in (start, end))
    radius = width / 2 + 1e-6
    length = math.hypot(x1 - x0, y1 - y0) or 1
    dx, dy = (y0 - y1) * radius / length, (x1 - x0) * radius / length
    corners = [(x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy), (x0 - dx, y0 - dy)]
    return Mask.from_union(
        [
            _rasterize_disc(x0, y0, radius, shape),
            _rasterize_disc(x1, y1, radius, shape),
            rasterize_polygon(corners, shape),
        ]
    )


def _rasterize_disc(x: float, y: float, radius: float, shape: tuple[int, int]) -> Mask:
    rows = np.arange(max(math.ceil(y - radius - 0.5), 0), min(math.ceil(y + radius - 0.5), shape[0]), dtype=np.int64)
    half_widths = np.sqrt(np.maximum(radius**2 - (rows + 0.5 - y) ** 2, 0))
    return Mask.from_crossings(
        np.concatenate(
            [_encode_crossings(rows, x - half_widths, shape), _encode_crossings(rows, x + half_widths, shape)]
        )
    )


def _encode_crossings(rows: Array, xs: Array, shape: tuple[int, int]) -> Array:
    """Return the encoded position of the first pixel whose centre is at or after each of `xs`, in `rows`."""
    return rows * ROW_STRIDE + _round_to_pixels(xs, shape[1])


def _round_to_pixels(coordinates: Array, pixel_count: int) -> Array:
    """Return the index, from 0 to `pixel_count`, of the first pixel whose centre is at or after each coordinate."""
    return np.minimum(np.maximum(np.ceil(coordinates - 0.5), 0), pixel_count).astype(np.int64)
