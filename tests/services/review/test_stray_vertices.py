"""The rules for spikes and self-intersections of polygons."""

from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.services.review.stray_vertices import compute_stray_vertex_columns


def test_stray_vertex_columns_measure_only_spikes_and_self_intersections():
    square = (0, 0), (10, 0), (10, 10), (0, 10)
    spike = (70, 5), (10, 16), (0, 16), (0, 5), (10, 5)
    bow_tie = (0, 0), (20, 20), (20, 0), (0, 20)
    thin_rectangle = (0, 0), (300, 0), (300, 2), (0, 2)
    touching_squares = (0, 0), (10, 0), (10, 10), (20, 10), (20, 20), (10, 20), (10, 10), (0, 10)
    ring_lists = (square, spike), (bow_tie,), (thin_rectangle,), (touching_squares,), (((1, 1),) * 4,), (square[:2],)
    geometries = [MASK_GEOMETRY, *(Geometry(GeometryKind.POLYGON, rings) for rings in ring_lists)]
    table = compute_stray_vertex_columns(geometries)
    assert table["spike_length"].tolist() == [0, 60, 0, 0, 0, 0, 0]
    assert table["reversed_area"].tolist() == [0, 0, 100, 0, 0, 0, 0]
