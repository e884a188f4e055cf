"""Conversion between the coordinates of a CVAT shape element and an object's mask and geometry."""

import math
from collections.abc import Mapping

import numpy as np

from segstudio.core.arrays import Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.rasterize import rasterize_rings
from segstudio.io.annotations.base import ImageShape
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.parsing import parse_points, parse_ring

FORMAT_NAME = "cvat"
COORDINATE_NAMES = {
    "box": ("xtl", "ytl", "xbr", "ybr", "rotation"),
    "polygon": ("points",),
    "ellipse": ("cx", "cy", "rx", "ry", "rotation"),
    "mask": ("rle", "left", "top", "width", "height"),
}
"""For each tag of a shape with an area, the XML attributes that define its pixels."""

_ELLIPSE_VERTEX_COUNT = 360


def decode_shape(
    tag: str, coordinates: Mapping[str, str], image_shape: ImageShape, budget: DecodeBudget
) -> tuple[Mask, Geometry]:
    """Return the mask and the geometry of the shape `tag`. The geometry keeps `coordinates` as they were written."""
    geometry = Geometry(source_fields=JsonObject.from_mapping({FORMAT_NAME: {"tag": tag, "coordinates": coordinates}}))
    if tag == "mask":
        mask = _decode_mask(coordinates, image_shape, budget)
        return mask, Geometry() if mask and _encode_mask(mask) == coordinates else geometry
    points = parse_ring(_compute_outline(tag, coordinates, image_shape), image_shape, budget)
    mask = rasterize_rings([points], image_shape) if len(points) > 2 else EMPTY_MASK
    if tag == "ellipse":
        return mask, geometry
    if tag == "box" and not float(coordinates.get("rotation", 0)):
        return mask, geometry._replace(kind=GeometryKind.BOX, rings=(tuple(map(tuple, points[::2].tolist())),))
    return mask, geometry._replace(kind=GeometryKind.POLYGON, rings=(tuple(map(tuple, points.tolist())),))


def encode_shape(mask: Mask, geometry: Geometry) -> tuple[str, dict[str, str]]:
    """Return the tag and the coordinates of an object. A polygon of several rings becomes a mask, as CVAT has none."""
    if original := geometry.source_fields.get(FORMAT_NAME):
        return original["tag"], original["coordinates"]
    if geometry.kind == GeometryKind.BOX:
        [((x0, y0), (x1, y1))] = geometry.rings
        return "box", {"xtl": str(x0), "ytl": str(y0), "xbr": str(x1), "ybr": str(y1)}
    if len(geometry.rings) == 1:
        return "polygon", {"points": ";".join(f"{x},{y}" for x, y in geometry.rings[0])}
    return "mask", _encode_mask(mask)


def _compute_outline(tag: str, coordinates: Mapping[str, str], image_shape: ImageShape) -> Doubles:
    """Return the (N, 2) vertices of a polygon, box or ellipse. `rotation` is clockwise about the centre, in degrees."""
    if tag == "polygon":
        return np.array(coordinates["points"].replace(";", " ").replace(",", " ").split(), np.float64)
    first, second = parse_points([coordinates[name] for name in COORDINATE_NAMES[tag][:4]], image_shape)
    if tag == "box":
        centre = (first + second) / 2
        points = np.array([first, (second[0], first[1]), second, (first[0], second[1])])
    else:
        centre = first
        angles = np.linspace(0, math.tau, _ELLIPSE_VERTEX_COUNT, endpoint=False)
        points = centre + second * np.column_stack([np.cos(angles), np.sin(angles)])
    if not (rotation := math.radians(float(coordinates.get("rotation", 0)))):
        return points
    cosine, sine = math.cos(rotation), math.sin(rotation)
    return centre + (points - centre) @ [[cosine, sine], [-sine, cosine]]


def _decode_mask(coordinates: Mapping[str, str], image_shape: ImageShape, budget: DecodeBudget) -> Mask:
    """Decode `rle`: alternating run lengths of background and object, row by row within the shape's box."""
    left, top, width, height = (int(float(coordinates[name])) for name in COORDINATE_NAMES["mask"][1:])
    parse_points([left, top, left + width, top + height], image_shape)
    counts = np.array(coordinates["rle"].replace(",", " ").split(), np.int64)
    if min(width, height) < 0 or counts.min(initial=0) < 0 or sum(counts.tolist()) > width * height:
        raise AnnotationError(f"its rle does not fit its box of {width} × {height} pixels.")
    budget.charge_cost(len(counts) + height, pixel_count=width * height, item_count=1)
    pixels = np.zeros(width * height, bool)
    pixels[: counts.sum()] = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
    rows = slice(max(-top, 0), max(image_shape[0] - top, 0))
    columns = slice(max(-left, 0), max(image_shape[1] - left, 0))
    return Mask.from_array(pixels.reshape(height, width)[rows, columns], max(left, 0), max(top, 0))


def _encode_mask(mask: Mask) -> dict[str, str]:
    left, top, right, bottom = mask.box
    pixels = mask.to_array(mask.box).ravel()
    run_ends = np.append(np.flatnonzero(np.diff(pixels, prepend=False)), len(pixels))
    return {
        "rle": ", ".join(map(str, np.diff(run_ends, prepend=0).tolist())),
        "left": str(left),
        "top": str(top),
        "width": str(right - left),
        "height": str(bottom - top),
    }
