"""Validation of the shapes and attributes that callers of the Python API pass."""

import json
import reprlib
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import ParameterError
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import EMPTY_JSON, JsonObject

_MAX_COORDINATE = 10**9


def parse_polygon(vertices: object) -> Geometry:
    """Return the polygon with `vertices`, without a repeated first vertex. Raise ParameterError if they are invalid."""
    points = _parse_coordinates("vertices", vertices)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ParameterError(f"vertices must have the shape (N, 2), with a row (x, y) for each; got {points.shape}.")
    if len(points) > 1 and np.array_equal(points[0], points[-1]):
        points = points[:-1]
    if len(points) < 3:
        raise ParameterError(f"vertices must have at least 3 points; got {len(points)}.")
    return Geometry(GeometryKind.POLYGON, (tuple((x, y) for x, y in points.tolist()),))


def parse_box(box: object) -> Geometry:
    """Return the geometry of `box`, which is (x0, y0, x1, y1). Raise ParameterError if it is invalid."""
    coordinates = _parse_coordinates("box", box)
    if coordinates.shape != (4,) or (coordinates[2:] <= coordinates[:2]).any():
        raise ParameterError(f"box must be (x0, y0, x1, y1) with x0 < x1 and y0 < y1; got {reprlib.repr(box)}.")
    x0, y0, x1, y1 = coordinates.tolist()
    return Geometry(GeometryKind.BOX, (((x0, y0), (x1, y1)),))


def parse_attributes(attributes: object) -> JsonObject:
    """Return `attributes` with Python values in place of NumPy's. Raise ParameterError unless JSON can store them."""
    if attributes is None:
        return EMPTY_JSON
    if not isinstance(attributes, Mapping):
        raise ParameterError(f"attributes must be a mapping of names to values; got {reprlib.repr(attributes)}.")
    values = {}
    for name, value in attributes.items():
        if not isinstance(name, str) or not name:
            raise ParameterError(f"An attribute name must be a non-empty str; got {reprlib.repr(name)}.")
        values[name] = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        try:
            json.dumps(values[name], allow_nan=False)
        except TypeError, ValueError, RecursionError:
            raise ParameterError(
                f"attributes[{name!r}] must be a bool, a finite number, a str or another JSON value; "
                f"got {reprlib.repr(value)}."
            ) from None
    return JsonObject.from_mapping(values)


def _parse_coordinates(name: str, value: object) -> Array:
    """Return the argument `value` as a float64 array. `name` is its parameter in the error message."""
    with suppress(ValueError):  # NumPy rejects rows of different lengths.
        array = np.asarray(value)
        if array.dtype.kind in "uif" and (np.abs(coordinates := array.astype(np.float64)) <= _MAX_COORDINATE).all():
            return coordinates
    raise ParameterError(
        f"{name} must be an array of finite numbers within ±{_MAX_COORDINATE:,}; got {reprlib.repr(value)}."
    )
