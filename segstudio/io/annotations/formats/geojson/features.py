"""The class, position and coordinates of a GeoJSON feature, as the reader and the writer both need them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from segstudio.core.arrays import Array
from segstudio.io.annotations.base import DEFAULT_CLASS_NAME
from segstudio.io.annotations.edge_tracing import Polygons
from segstudio.io.annotations.parsing import omit_keys, parse_text, parse_track_id
from segstudio.io.annotations.stack_planes import StackPosition

CLASS_KEYS = ("classification", "class", "label")
"""The properties that may hold a feature's class, in order of precedence."""


def parse_class_name(properties: Mapping[str, Any]) -> str:
    """Return the class name in a feature's `properties`. QuPath stores a derived class as a list of `names`."""
    classification = next(filter(None, map(properties.get, CLASS_KEYS)), DEFAULT_CLASS_NAME)
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names") or DEFAULT_CLASS_NAME
    return ": ".join(classification) if isinstance(classification, list) else parse_text(classification, "class")


def parse_class_colour(properties: Mapping[str, Any]) -> int | None:
    """Return the 0xRRGGBB colour of the `classification` in `properties`. Before 0.4, QuPath wrote a packed integer."""
    match properties.get("classification"):
        case {"color": [int(red), int(green), int(blue), *_]}:
            return (red & 255) << 16 | (green & 255) << 8 | blue & 255
        case {"colorRGB": int(packed_colour)} | {"color": int(packed_colour)}:
            return packed_colour & 0xFFFFFF
    return None


def find_track_id(properties: Mapping[str, Any]) -> int | None:
    """Return the "track_id" among a feature's `properties` or its QuPath measurements."""
    measurements = properties.get("measurements")
    holder = measurements if isinstance(measurements, dict) and "track_id" in measurements else properties
    return parse_track_id(holder.get("track_id"))


def replace_track_id(properties: Mapping[str, Any], track_id: int | None) -> dict[str, Any]:
    """Return `properties` with `track_id` as a measurement, which QuPath keeps, unless those are a list."""
    properties, field = omit_keys(properties, ("track_id",)), {} if track_id is None else {"track_id": track_id}
    if isinstance(measurements := properties.get("measurements", {}), dict):
        return properties | {"measurements": omit_keys(measurements, ("track_id",)) | field}
    return properties | field


def parse_position(plane: Mapping[str, Any] | None) -> StackPosition:
    """Return the position in a geometry's `plane` member, which QuPath omits for the first plane."""
    return StackPosition(int(plane.get("z", 0)), int(plane.get("t", 0))) if plane else StackPosition()


def encode_polygons(polygons: Polygons) -> dict[str, Any]:
    """Return `polygons` as a Polygon or MultiPolygon with closed rings. Whole coordinates are written as integers."""
    coordinates = [[_encode_ring(ring) for ring in rings] for rings in polygons]
    if len(coordinates) == 1:
        return {"type": "Polygon", "coordinates": coordinates[0]}
    return {"type": "MultiPolygon", "coordinates": coordinates}


def _encode_ring(ring: Array) -> list[list[float]]:
    if ring.dtype.kind == "f":
        is_integer = ring == np.floor(ring)
        ring = (
            ring.astype(np.int64) if is_integer.all() else np.where(is_integer, ring.astype(int), ring.astype(object))
        )
    points: list[list[float]] = ring.tolist()
    points.append(points[0])
    return points
