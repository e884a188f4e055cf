"""Editing the rings of a polygon with several parts and holes."""

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.rasterize import rasterize_geometry
from segstudio.engine.masks.shape_handles import PolygonHandles


def create_square(x, y, side):
    return (x, y), (x + side, y), (x + side, y + side), (x, y + side)


RINGS = create_square(0, 0, 10), create_square(2, 2, 3), create_square(20, 0, 10), create_square(22, 2, 3)
HANDLES = PolygonHandles(Geometry(GeometryKind.POLYGON, RINGS, (1, 3)))


def test_delete_ring_removes_a_part_with_its_holes_and_keeps_the_last_part():
    assert HANDLES.delete_ring(HANDLES.find_handle((2, 2), 1)) == Geometry("polygon", (RINGS[0], *RINGS[2:]), (2,))
    remainder = PolygonHandles(HANDLES.delete_ring(HANDLES.find_handle((0, 0), 1)))
    assert remainder.geometry == Geometry("polygon", RINGS[2:], (1,))
    assert remainder.delete_ring(remainder.find_handle((20, 0), 1)) is None


def test_find_handle_closes_each_ring_and_joins_no_two_rings():
    handle = HANDLES.find_handle((19.9, 5), 1)
    assert HANDLES.move_handle(handle, (18, 5)).rings == (*RINGS[:2], (*RINGS[2], (18, 5)), RINGS[3])
    assert HANDLES.find_handle((15, 1.4), 1) is None


def test_rasterize_geometry_fills_the_overlap_of_two_parts():
    geometry = Geometry(GeometryKind.POLYGON, (create_square(0, 0, 10), create_square(5, 5, 10)))
    assert rasterize_geometry(geometry, (20, 20)).area == 175
