"""The batched tracer against shapely, pycocotools and scipy, on random masks with holes and diagonal contacts."""

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_mask
from scipy import ndimage

from segstudio.core.mask import Mask
from segstudio.io.annotations.edge_tracing import trace_edge_paths, trace_edge_polygons


@pytest.fixture
def pixel_arrays():
    rng = np.random.default_rng(0)
    return [rng.random((14, 17)) < density for density in np.linspace(0, 1, 200)]


def test_trace_edge_polygons_returns_valid_exact_components(pixel_arrays):
    ys, xs = np.indices(pixel_arrays[0].shape)
    outlines = trace_edge_polygons([Mask.from_array(pixels) for pixels in pixel_arrays])
    for pixels, polygons in zip(pixel_arrays, outlines, strict=True):
        geometry = shapely.MultiPolygon([(exterior, holes) for exterior, *holes in polygons])
        assert geometry.is_valid
        assert len(polygons) == ndimage.label(pixels)[1]
        assert np.array_equal(shapely.contains_xy(geometry, xs + 0.5, ys + 0.5), pixels)
        assert shapely.equals_exact(geometry, shapely.orient_polygons(geometry))


def test_trace_edge_paths_fills_each_component_in_pycocotools(pixel_arrays):
    outlines = trace_edge_paths([Mask.from_array(pixels) for pixels in pixel_arrays])
    for pixels, paths in zip(pixel_arrays, outlines, strict=True):
        labels, component_count = ndimage.label(pixels)
        assert len(paths) == component_count
        for label, path in enumerate(paths, 1):
            expected_code = coco_mask.encode(np.asfortranarray(labels == label, np.uint8))
            assert coco_mask.frPyObjects([path.ravel().tolist()], *pixels.shape) == [expected_code]


def test_trace_edge_polygons_accepts_no_masks():
    assert trace_edge_polygons([]) == []
