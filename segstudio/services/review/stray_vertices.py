"""Finding polygons with a misplaced vertex, which makes a spike or a self-intersection."""

from collections.abc import Sequence

import numpy as np
import shapely

from segstudio.core.arrays import Array, Table
from segstudio.core.geometry import Geometry, GeometryKind

_MIN_VERTEX_COUNT = 4
_MIN_SPIKE_LENGTH = 20
_MIN_SPIKE_BASE_RATIO = 2
_MIN_SPIKE_EDGE_RATIO = 3
_MIN_REVERSED_AREA = 16
_MIN_REVERSED_FRACTION = 0.02


def compute_stray_vertex_columns(geometries: Sequence[Geometry]) -> Table:
    """Return `spike_length` and `reversed_area` in pixels for each of `geometries`, with 0 below the thresholds.

    `reversed_area` is the area that a self-intersecting ring encloses with the opposite orientation.
    """
    table: Table = {name: np.zeros(len(geometries)) for name in ("spike_length", "reversed_area")}
    indexed_rings = [
        (row, ring)
        for row, geometry in enumerate(geometries)
        if geometry.kind == GeometryKind.POLYGON
        for ring in geometry.rings
        if len(ring) >= _MIN_VERTEX_COUNT
    ]
    if indexed_rings:
        rows = np.array([row for row, _ in indexed_rings])
        vertices = np.array([vertex for _, ring in indexed_rings for vertex in ring], np.float64)
        vertex_counts = np.array([len(ring) for _, ring in indexed_rings])
        np.maximum.at(table["spike_length"], rows, _compute_spike_lengths(vertices, vertex_counts))
        np.maximum.at(table["reversed_area"], rows, _compute_reversed_areas(vertices, vertex_counts))
    return table


def _compute_spike_lengths(vertices: Array, vertex_counts: Array) -> Array:
    """Return the length of the longest spike, or 0, in each ring of `vertex_counts` consecutive `vertices`."""
    starts = vertex_counts.cumsum() - vertex_counts
    ends = starts + vertex_counts - 1
    previous_indices, next_indices = np.arange(len(vertices)) - 1, np.arange(len(vertices)) + 1
    previous_indices[starts], next_indices[ends] = ends, starts
    outgoing_lengths = np.hypot(*(vertices[next_indices] - vertices).T)
    incoming_lengths = outgoing_lengths[previous_indices]
    base_lengths = np.hypot(*(vertices[next_indices] - vertices[previous_indices]).T)
    perimeters = np.add.reduceat(outgoing_lengths, starts).repeat(vertex_counts)
    mean_other_lengths = (perimeters - incoming_lengths - outgoing_lengths) / (vertex_counts - 2).repeat(vertex_counts)
    lengths = np.minimum(incoming_lengths, outgoing_lengths)
    min_lengths = np.maximum(_MIN_SPIKE_BASE_RATIO * base_lengths, _MIN_SPIKE_EDGE_RATIO * mean_other_lengths)
    return np.maximum.reduceat(lengths * (lengths >= min_lengths.clip(_MIN_SPIKE_LENGTH)), starts)


def _compute_reversed_areas(vertices: Array, vertex_counts: Array) -> Array:
    """Return the area of opposite orientation, or 0, in each ring of `vertex_counts` consecutive `vertices`."""
    ring_indices = np.arange(len(vertex_counts)).repeat(vertex_counts)
    polygons = np.asarray(shapely.polygons(shapely.linearrings(vertices, indices=ring_indices)))
    # A reversed lobe is subtracted from the shoelace area, and added to the area of the repaired polygon.
    repaired_areas = shapely.area(shapely.make_valid(polygons))
    areas = (repaired_areas - shapely.area(polygons)) / 2
    return np.where(areas >= np.maximum(_MIN_REVERSED_AREA, _MIN_REVERSED_FRACTION * repaired_areas), areas, 0)
