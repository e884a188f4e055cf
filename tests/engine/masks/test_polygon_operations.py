"""Boolean operations on polygons, against the same operations on their masks."""

import numpy as np

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.rasterize import rasterize_geometry
from segstudio.engine.masks.polygon_operations import clip_geometry, subtract_geometry, unite_geometries

SHAPE = (40, 50)


def create_random_polygon(rng, ring_count):
    """Return a polygon whose rings cross themselves, each other and the image's border. Ring 1 is a hole."""
    rings = tuple(tuple(map(tuple, rng.uniform(-10, 60, (6, 2)).tolist())) for _ in range(ring_count))
    return Geometry(GeometryKind.POLYGON, rings, (1,) if ring_count > 1 else ())


def test_polygon_operations_match_mask_operations():
    rng = np.random.default_rng(0)
    for index in range(30):
        first, second = create_random_polygon(rng, 1 + index % 3), create_random_polygon(rng, 1)
        first_mask, second_mask = rasterize_geometry(first, SHAPE), rasterize_geometry(second, SHAPE)
        assert rasterize_geometry(unite_geometries(first, second), SHAPE) == first_mask | second_mask
        assert rasterize_geometry(subtract_geometry(first, second), SHAPE) == first_mask - second_mask
        assert rasterize_geometry(clip_geometry(first, SHAPE), (99, 99)) == first_mask


def test_subtract_geometry_makes_a_hole_and_keeps_collinear_vertices():
    ring = (0.1, 0.1), (10.3, 0.1), (20.7, 0.1), (20.7, 20.9), (0.1, 20.9)
    result = subtract_geometry(Geometry(GeometryKind.POLYGON, (ring,)), Geometry(GeometryKind.BOX, (((5, 5), (9, 9)),)))
    assert result.hole_indices == (1,)
    assert [set(ring) for ring in result.rings] == [set(ring), {(5, 5), (9, 5), (9, 9), (5, 9)}]
