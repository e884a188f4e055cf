"""The pixels and vertices of an ImageJ ROI, and the ROI of an outline."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from segstudio.core.arrays import Array, Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import Mask
from segstudio.core.rasterize import rasterize_polygons
from segstudio.core.ring_batch import RingBatch
from segstudio.io.annotations.base import ImageShape
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.edge_polygons import create_polygon_geometry
from segstudio.io.annotations.parsing import check_rings, convert_points, parse_points

MAX_COORDINATE = 32_767
OVERLAY_SUBTYPES = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE)

# The segment types of java.awt.geom.PathIterator. Types 2 and 3 are quadratic and cubic Bézier curves.
_SEG_MOVETO, _SEG_LINETO, _SEG_CLOSE = 0, 1, 4
_SEGMENT_COORDINATE_COUNTS = (2, 2, 4, 6)
_LINE_RUN_PATTERN = re.compile(rb"(?:\x3f\x80\0\0.{8})*+", re.DOTALL)
"""Matches consecutive _SEG_LINETO segments in a path of big-endian float32 values."""
_POLYGON_TYPES = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_CURVE_FRACTIONS = np.linspace(0, 1, 33)[1:, None]
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float64)
# In ImageJ, a pixel whose centre lies on an edge belongs to the area left of that edge, or above it.
_TIE_BREAK_OFFSET = (1e-8, 1e-12)


def create_rois(shapes: Sequence[Sequence[Array]], box_flags: Sequence[bool]) -> Iterator[ImagejRoi]:
    """Yield a ROI for each of `shapes`, which are non-empty lists of rings.

    It is a polygon ROI for one ring that fits ImageJ's vertex limit, and otherwise a composite ROI. Where `box_flags`
    is true, whole coordinates give a rectangle ROI. Fractional ones do not, since ImageJ would round them.
    """
    vertices = RingBatch.from_rings([ring for rings in shapes for ring in rings]).vertices
    vertex_counts = np.array([sum(map(len, rings)) for rings in shapes], np.int64)
    offsets = vertex_counts.cumsum() - vertex_counts
    origins = np.floor(np.minimum.reduceat(vertices, offsets)).astype(int)
    boxes = np.column_stack([origins, np.ceil(np.maximum.reduceat(vertices, offsets)).astype(int)]).tolist()
    subpixel_flags = np.logical_or.reduceat((vertices != np.floor(vertices)).ravel(), 2 * offsets).tolist()
    relative_vertices = (vertices - origins.repeat(vertex_counts, axis=0)).astype(np.int32)
    for rings, is_box, box, is_subpixel, offset in zip(
        shapes, box_flags, boxes, subpixel_flags, offsets.tolist(), strict=True
    ):
        roi = ImagejRoi()
        roi.left, roi.top, roi.right, roi.bottom = box
        if is_box and not is_subpixel:
            roi.roitype = ROI_TYPE.RECT
        elif len(rings) == 1 and len(rings[0]) <= MAX_COORDINATE:
            roi.roitype, roi.n_coordinates = ROI_TYPE.POLYGON, len(rings[0])
            roi.integer_coordinates = relative_vertices[offset : offset + roi.n_coordinates]
            if is_subpixel:
                roi.options |= ROI_OPTIONS.SUB_PIXEL_RESOLUTION
                roi.subpixel_coordinates = rings[0].astype(np.float32)
        else:
            roi.multi_coordinates = np.concatenate([_encode_path(ring) for ring in rings])
            roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
        yield roi


def _encode_path(ring: Array) -> Array:
    """Return the (N, 2) `ring` as a closed, serialized Java path."""
    path = np.full(3 * len(ring) + 1, _SEG_LINETO, np.float32)
    path[1::3], path[2::3], path[0], path[-1] = ring[:, 0], ring[:, 1], _SEG_MOVETO, _SEG_CLOSE
    return path


def create_geometry(roi: ImagejRoi) -> Geometry:
    """Return the vertices of the area `roi`. A curved or composite ROI is defined by its mask instead."""
    if roi.composite or ROI_OPTIONS.SPLINE_FIT in roi.options:
        return MASK_GEOMETRY
    if roi.roitype in _POLYGON_TYPES:
        return create_polygon_geometry([[convert_points(roi.coordinates())]])
    if roi.roitype == ROI_TYPE.RECT and not roi.rounded_rect_arc_size:
        left, right = sorted((float(roi.left), float(roi.right)))
        top, bottom = sorted((float(roi.top), float(roi.bottom)))
        return Geometry(GeometryKind.BOX, (((left, top), (right, bottom)),))
    return MASK_GEOMETRY


def rasterize_rois(rois: Sequence[ImagejRoi], image_shape: ImageShape, budget: DecodeBudget) -> list[Mask | None]:
    """Return the pixels that ImageJ fills for each of `rois`, or None if its type has no area."""
    shapes = [_list_rings(roi, image_shape, budget) for roi in rois]
    check_rings(rings := RingBatch.from_rings([ring for shape in shapes for ring in shape]), image_shape, budget)
    shifted_rings = rings._replace(vertices=rings.vertices + _TIE_BREAK_OFFSET)
    masks = rasterize_polygons(shifted_rings, list(map(len, shapes)), image_shape)
    return [mask if shape else None for mask, shape in zip(masks, shapes, strict=True)]


def _list_rings(roi: ImagejRoi, image_shape: ImageShape, budget: DecodeBudget) -> list[Array]:
    """Return the unchecked (N, 2) rings of `roi`, or none if its type has no area."""
    if roi.composite and roi.multi_coordinates is not None:
        return _parse_path_rings(roi.multi_coordinates, budget)
    if roi.roitype in _POLYGON_TYPES:
        vertices = convert_points(roi.coordinates())
        is_spline = ROI_OPTIONS.SPLINE_FIT in roi.options and len(vertices) > 2
        return [_sample_spline(parse_points(vertices, image_shape)) if is_spline else vertices]
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL) and roi.subtype not in OVERLAY_SUBTYPES:
        return [_sample_rounded_rectangle(roi)]
    return []


def _sample_spline(knots: Doubles) -> Doubles:
    """Return (N, 2) points along the closed cubic spline through `knots`.

    ImageJ stores only the knots, and parameterizes the spline by the square root of the distance between them.
    """
    with IMPORT_LOCK:
        from scipy.interpolate import CubicSpline

    closed = np.concatenate([knots, knots[:1]])
    lengths = np.linalg.norm(np.diff(closed, axis=0), axis=1)
    knot_parameters = np.cumsum([0, *np.sqrt(lengths).clip(0.001)])
    sample_parameters = np.linspace(0, knot_parameters[-1], max(int(lengths.sum() / 2), 100))
    return np.asarray(CubicSpline(knot_parameters, closed, bc_type="periodic")(sample_parameters))


def _sample_rounded_rectangle(roi: ImagejRoi) -> Doubles:
    """Return (N, 2) points along the outline of the rectangular or oval `roi`.

    An oval is a rectangle with the maximum corner radii. ImageJ fills both within their integer bounds.
    """
    start, sides = np.array([roi.left, roi.top]), np.array([roi.right - roi.left, roi.bottom - roi.top])
    if roi.roitype == ROI_TYPE.RECT and not roi.rounded_rect_arc_size:
        return np.asarray(start + sides * _UNIT_SQUARE)
    radii = (sides if roi.roitype == ROI_TYPE.OVAL else np.minimum(roi.rounded_rect_arc_size, sides)) / 2
    angles = (np.arange(1024) + 0.5) * np.pi / 512
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return start + sides / 2 + np.sign(unit_circle) * (sides / 2 - radii) + unit_circle * radii


def _parse_path_rings(path: Array, budget: DecodeBudget) -> list[Array]:
    """Return the (N, 2) rings of the serialized Java `path`, with each Bézier curve flattened to 32 segments."""
    rings: list[list[Array]] = []
    index = 0
    content = path.astype(">f4").tobytes()
    while index < len(path):
        segment_type = int(path[index])
        if not _SEG_MOVETO <= segment_type <= _SEG_CLOSE:
            raise AnnotationError(f"its path has the unknown segment type {segment_type}.")
        if segment_type == _SEG_CLOSE:
            index += 1
            continue
        if (line_run := _LINE_RUN_PATTERN.match(content, 4 * index)) and (stop := line_run.end() // 4) > index:
            rings[-1].append(path[index:stop].reshape(-1, 3)[:, 1:].astype(np.float64))
            index = stop
            continue
        points = (
            path[index + 1 : (index := index + 1 + _SEGMENT_COORDINATE_COUNTS[segment_type])]
            .reshape(-1, 2)
            .astype(np.float64)
        )
        if segment_type == _SEG_MOVETO:
            rings.append([])
        if len(points) > 1:
            budget.charge_cost(item_count=1)
            curve = np.concatenate([rings[-1][-1][-1:], points])[:, None]
            while len(curve) > 1:
                curve = curve[:-1] * (1 - _CURVE_FRACTIONS) + curve[1:] * _CURVE_FRACTIONS
            points = curve[0]
        rings[-1].append(points)
    if not rings:
        raise AnnotationError("its path has no points.")
    return [np.concatenate(ring) for ring in rings]
