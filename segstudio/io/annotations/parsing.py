"""Helpers that parse and validate the annotation files of other programs."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segstudio.core.arrays import Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.ring_batch import RingBatch
from segstudio.io.annotations.base import ImageShape
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import MAX_FILE_BYTES, read_file
from segstudio.io.filesystem.directories import list_files

MAX_CLASS_FILE_BYTES = 2**20
"""The size limit of a file that lists class names."""

_MAX_OUTLINE_LENGTH = 10_000_000


def read_numbered_lines(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Iterator[tuple[int, str]]:
    """Return the 1-based number and stripped text of each line of `path` that is neither blank nor a # comment."""
    lines = enumerate((line.decode("utf-8-sig").strip() for line in read_file(path, max_bytes).splitlines()), 1)
    return ((line_number, line) for line_number, line in lines if line and not line.startswith("#"))


def encode_json(data: object) -> bytes:
    """Encode `data` as compact JSON in ASCII, since many consumers open the file in the system's default encoding."""
    return json.dumps(data, separators=(",", ":")).encode()


def encode_json_quickly(data: Any) -> bytes:
    """Encode `data` with msgspec, unless that could lose a NaN, which it writes as null, or writes more than ASCII."""
    with suppress(TypeError, ValueError):
        if (content := msgspec.json.encode(data)).isascii() and b"null" not in content:
            return content
    return encode_json(data)


def list_annotation_files(path: Path, suffixes: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Yield the file `path`, or the files with `suffixes` below the directory `path`, each with its relative stem."""
    for name in list_files(path, suffixes) if path.is_dir() else [path.name]:
        yield path / name if path.is_dir() else path, name.rpartition(".")[0] or name


def omit_keys(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Return a shallow copy of `values` without `keys`."""
    return {key: value for key, value in values.items() if key not in keys}


def parse_text(value: object, field_name: str) -> str:
    """Return the string or number `value` as a string. Raise AnnotationError, naming `field_name`, for other types."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise AnnotationError(f"the {field_name} is not text; got {type(value).__name__}.")
    return str(value)


def parse_image_shape(height: Any, width: Any) -> ImageShape | None:
    """Return (`height`, `width`) as integers, or None if either is missing or zero, as some tools write them."""
    return (int(height), int(width)) if height and width else None


def convert_points(values: Any) -> Doubles:
    """Return unchecked (N, 2) points from `values`, which are (x, y) pairs or a flat list of coordinates.

    Raise AnnotationError if the coordinate count is odd.
    """
    points = np.asarray(values, np.float64)
    if points.ndim == 1 and len(points) % 2:
        raise AnnotationError(f"it has an odd number of coordinates: {len(points)}.")
    return points[:, :2] if points.ndim == 2 and points.shape[1] > 1 else points.reshape(len(points) // 2, 2)


def convert_rings(rings: Sequence[Any]) -> RingBatch:
    """Return the batch of the JSON arrays `rings`, each converted as by `convert_points`."""
    points = list(chain.from_iterable(rings))
    if {*map(type, rings), *map(type, points)} == {list} and {*map(len, points)} == {2}:
        vertices = np.fromiter(chain.from_iterable(points), np.float64, 2 * len(points)).reshape(-1, 2)
        return RingBatch(vertices, np.fromiter(map(len, rings), np.int64, len(rings)))
    return RingBatch.from_rings([convert_points(ring) for ring in rings])


def parse_points(values: Any, image_shape: ImageShape) -> Doubles:
    """Return the result of `convert_points` for `values`.

    Points may lie outside `image_shape`. Raise AnnotationError if one is far outside it or is NaN, or if the outline is
    too long.
    """
    _check_coordinates(points := convert_points(values), image_shape)
    if (length := np.abs(np.diff(points, axis=0)).sum()) > _MAX_OUTLINE_LENGTH:
        raise AnnotationError(f"its outline is {length:,.0f} pixels long; the limit is {_MAX_OUTLINE_LENGTH:,}.")
    return points


def check_rings(rings: RingBatch, image_shape: ImageShape, budget: DecodeBudget) -> None:
    """Check each of `rings` as `parse_points` does, and charge `budget` for them."""
    _check_coordinates(rings.vertices, image_shape)
    total_length = np.abs(rings.next_vertices - rings.vertices).sum()
    for ring in rings.rings if total_length > _MAX_OUTLINE_LENGTH else ():
        parse_points(ring, image_shape)
    budget.charge_cost(total_length, item_count=len(rings.lengths))


def _check_coordinates(points: Doubles, image_shape: ImageShape) -> None:
    if not (is_in_range := np.abs(points) < 4 * max(image_shape) + 1000).all():
        raise AnnotationError(
            f"the coordinate {points[~is_in_range][0]:g} is far outside the {image_shape[1]} × {image_shape[0]} image, "
            "or is not a number."
        )


def parse_ring(values: Any, image_shape: ImageShape, budget: DecodeBudget) -> Doubles:
    """Parse `values` as `parse_points` does, and charge `budget` for the ring that the caller will fill."""
    budget.charge_ring(points := parse_points(values, image_shape))
    return points


def parse_track_id(value: object) -> int | None:
    """Return the JSON `value` if it is a whole number that a project can store as a track id, or else None."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value < 2**63 and value == int(value) else None
