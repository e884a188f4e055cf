"""The pixels, vertices and attributes of one LabelMe shape. Its coordinates are pixel centres."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from segstudio.core.arrays import Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.io.annotations.base import (
    ImageShape,
)
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.edge_polygons import (
    create_polygon_geometry,
    list_geometry_polygons,
)
from segstudio.io.annotations.parsing import (
    parse_points,
    parse_ring,
)

VOID_LABELS = ("__ignore__", "_background_")
"""The labels that are no classes. Their shapes erase the pixels of earlier shapes."""
TYPES_WITHOUT_AREA = ("point", "points", "line", "linestrip", "cuboid")
_POLYGON_TYPES = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_ELLIPSE_VERTEX_COUNT = 128
_MAX_MASK_OVERHANG = 1000
_PNG_DECODING_COST = 4
"""The cost of decoding one PNG pixel, relative to that of filling one pixel."""


def get_shape_type(record: Mapping[str, Any]) -> str:
    """Return the `shape_type` of `record`. Old files omit it for polygons."""
    return str(record.get("shape_type") or "polygon")


def parse_attributes(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the boolean `flags` of `record`, with X-AnyLabeling's `attributes`, `score` and `difficult`."""
    attributes = {
        name: value for name, value in get_mapping(record, "attributes").items() if isinstance(value, str | int | float)
    }
    flags = {name: value for name, value in get_mapping(record, "flags").items() if isinstance(value, bool)}
    score = {"score": record["score"]} if type(record.get("score")) in (int, float) else {}
    difficult = {"difficult": True} if record.get("difficult") is True else {}
    return attributes | flags | score | difficult


def get_mapping(record: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return the JSON object at `key` in `record`, or an empty one if the value is missing or of another type."""
    return value if isinstance(value := record.get(key), dict) else {}


def decode_shape(record: Mapping[str, Any], image_shape: ImageShape, budget: DecodeBudget) -> Mask:
    """Return the pixels of the shape `record`, which are none for a point, a line or a degenerate shape."""
    if (shape_type := get_shape_type(record)) in TYPES_WITHOUT_AREA:
        budget.charge_cost(item_count=1)
        return EMPTY_MASK
    points = parse_ring(record["points"], image_shape, budget)
    if shape_type == "mask":
        return _decode_mask_shape(record["mask"], points, image_shape, budget)
    if shape_type == "ellipse":
        return _rasterize_shape("polygon", _sample_ellipse(points), image_shape, budget)
    return _rasterize_shape(shape_type, points, image_shape, budget)


def create_geometry(records: Sequence[Mapping[str, Any]], image_shape: ImageShape) -> Geometry:
    """Return the outline of the shapes `records` in pixel-edge coordinates. Curves and masks have no vertices."""
    polygons = []
    for record in records:
        points = parse_points(record["points"], image_shape)
        if (shape_type := get_shape_type(record)) == "rectangle":
            # Both corners are inclusive.
            corners = (tuple(points.min(axis=0).tolist()), tuple((points.max(axis=0) + 1).tolist()))
            box = Geometry(GeometryKind.BOX, (corners,))
            if len(records) == 1:
                return box
            polygons += list_geometry_polygons(box)
        elif shape_type in _POLYGON_TYPES:
            polygons.append([points + 0.5])
        else:
            return MASK_GEOMETRY
    return create_polygon_geometry(polygons)


def encode_geometry(geometry: Geometry) -> list[dict[str, Any]]:
    """Return the shapes with the vertices of `geometry`, or none if it is a mask or has holes, which LabelMe lacks."""
    if geometry.kind == GeometryKind.BOX:
        [((left, top), (right, bottom))] = geometry.rings
        return [{"shape_type": "rectangle", "points": [[left, top], [max(right - 1, left), max(bottom - 1, top)]]}]
    if geometry.hole_indices:
        return []
    return [
        {"shape_type": "polygon", "points": [[x - 0.5, y - 0.5] for x, y in ring]}
        for ring in geometry.rings
        if len(ring) > 2
    ]


def encode_mask(mask: Mask) -> dict[str, Any]:
    """Return the mask shape of `mask`: its inclusive bounding box, and that crop as a base64 PNG."""
    left, top, right, bottom = mask.box
    crop = io.BytesIO()
    Image.fromarray(mask.to_array(mask.box).view(np.uint8)).save(crop, "PNG", compress_level=3)
    points = [[left, top], [right - 1, bottom - 1]]
    return {"shape_type": "mask", "points": points, "mask": base64.b64encode(crop.getvalue()).decode()}


def _sample_ellipse(corners: Doubles) -> Doubles:
    """Return the vertices of X-AnyLabeling's ellipse, which is inscribed in the rotated rectangle `corners`."""
    if len(corners) != 4:
        raise AnnotationError(f"an ellipse requires 4 points; got {len(corners)}.")
    angles = np.linspace(0, math.tau, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    semi_axes = (corners[[1, 3]] - corners[0]) / 2
    vertices: Doubles = corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ semi_axes
    return vertices


def _decode_mask_shape(encoded_mask: str, points: Doubles, image_shape: ImageShape, budget: DecodeBudget) -> Mask:
    """Decode the base64 PNG `encoded_mask` into the box with the corners `points`, clipped to `image_shape`."""
    (left, top), (right, bottom) = points.astype(int).tolist()
    crop = PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(encoded_mask)))
    if max(abs(crop.width - (right - left + 1)), abs(crop.height - (bottom - top + 1))) > 1:
        raise AnnotationError(
            f"its mask is {crop.width} × {crop.height}, but its box is {right - left + 1} × {bottom - top + 1}."
        )
    if crop.width > image_shape[1] + _MAX_MASK_OVERHANG or crop.height > image_shape[0] + _MAX_MASK_OVERHANG:
        raise AnnotationError(
            f"its mask is {crop.width} × {crop.height}, which is far larger than its image "
            f"({image_shape[1]} × {image_shape[0]})."
        )
    budget.charge_cost(pixel_count=_PNG_DECODING_COST * crop.width * crop.height)
    pixels = np.atleast_3d(np.asarray(crop))[..., 0] != 0
    pixels = pixels[max(-top, 0) : max(image_shape[0] - top, 0), max(-left, 0) : max(image_shape[1] - left, 0)]
    budget.charge_cost(int(np.count_nonzero(pixels[:, 1:] != pixels[:, :-1])))
    return Mask.from_array(pixels, max(left, 0), max(top, 0))


def _rasterize_shape(shape_type: str, points: Doubles, image_shape: ImageShape, budget: DecodeBudget) -> Mask:
    """Rasterize a circle, rectangle or polygon from its (N, 2) `points` with Pillow, as LabelMe does."""
    if shape_type not in ("circle", "rectangle", *_POLYGON_TYPES):
        raise AnnotationError(f"its shape_type, {shape_type}, is unknown.")
    if len(points) < (3 if shape_type in _POLYGON_TYPES else 2):
        return EMPTY_MASK
    if shape_type == "circle":
        centre, perimeter_point = points
        points = centre + np.array([[-1], [1]]) * math.dist(centre, perimeter_point)
    elif shape_type == "rectangle":
        points = np.array([points.min(axis=0), points.max(axis=0)])
    top = max(int(points[:, 1].min()), 0)
    (right, bottom) = np.minimum(points.max(axis=0) + 2, image_shape[::-1]).astype(int)
    if bottom <= top or right <= 0:
        return EMPTY_MASK
    # Pillow iterates over every edge for each row and for each vertex.
    budget.charge_cost(pixel_count=(right + len(points)) * (bottom - top) + len(points) ** 2)
    # Only the rows are cropped: Pillow rounds a slanted edge differently after a horizontal translation.
    canvas = Image.new("1", (right, bottom - top))
    drawer = ImageDraw.Draw(canvas)
    draw = {"circle": drawer.ellipse, "rectangle": drawer.rectangle}.get(shape_type, drawer.polygon)
    draw((points - (0, top)).ravel().tolist(), outline=1, fill=1)
    return Mask.from_array(np.asarray(canvas, np.uint8) != 0, 0, top)
