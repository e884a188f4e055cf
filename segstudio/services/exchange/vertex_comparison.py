"""Recognizing a polygon whose vertices were exported unchanged, although the format rasterizes them differently."""

import cv2
import numpy as np

from segstudio.core.geometry import Geometry, GeometryKind, Ring
from segstudio.io.annotations.base import ClassMask

_VERTEX_TOLERANCE = 0.01
"""In pixels. It covers YOLO's normalized decimals and ImageJ's float32 coordinates."""
_BAND_THICKNESS = 2
"""OpenCV draws a line of this thickness about one pixel to either side of its centre."""
_FRACTION_BITS = 4


def differs_only_in_rasterization(expected: ClassMask, actual: ClassMask) -> bool:
    """Return whether `actual` has the vertices of `expected`, and their masks differ only along those outlines."""
    rings = _list_rings(expected.geometry)
    # A format may join rings with slits, which repeat vertices.
    expected_vertices, actual_vertices = (
        list(dict.fromkeys(vertex for ring in object_rings for vertex in ring))
        for object_rings in (rings, _list_rings(actual.geometry))
    )
    if not (actual.mask and rings) or len(expected_vertices) != len(actual_vertices):
        return False
    if not np.allclose(expected_vertices, actual_vertices, rtol=0, atol=_VERTEX_TOLERANCE):
        return False
    difference = (expected.mask - actual.mask) | (actual.mask - expected.mask)
    left, top, right, bottom = (expected.mask | actual.mask).box
    pixels = difference.to_array((left, top, right, bottom)).astype(np.uint8)
    paths = [np.rint((np.array(ring) - (left + 0.5, top + 0.5)) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]
    cv2.polylines(pixels, paths, True, (0,), _BAND_THICKNESS, shift=_FRACTION_BITS)
    return not pixels.any()


def _list_rings(geometry: Geometry) -> tuple[Ring, ...]:
    """Return the rings of `geometry`, with all four corners for a box."""
    if geometry.kind != GeometryKind.BOX:
        return geometry.rings
    [((left, top), (right, bottom))] = geometry.rings
    return (((left, top), (right, top), (right, bottom), (left, bottom)),)
