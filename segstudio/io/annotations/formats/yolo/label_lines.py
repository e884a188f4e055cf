"""Decoding the lines of a YOLO label file: a class, a shape, key points, a confidence and a track id."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Doubles
from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask
from segstudio.io.annotations.base import ClassMask, ImageShape
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.parsing import parse_points, read_numbered_lines

FORMAT_NAME = "yolo"
PIXEL_INSET = 0.25
"""Ultralytics truncates and supervision rounds. With this offset in pixels, both get the same pixel."""


class LabelSummary(NamedTuple):
    """The facts about a data set that no single line shows."""

    class_indices: set[int]
    has_track_ids: bool


@dataclass
class LabelDecoder:
    """Decodes the label files `files` of one data set."""

    files: Sequence[Path]
    class_names: Mapping[int, str] | None
    """The names by index. If None, class N is named "class N"."""
    keypoint_shape: Sequence[int] = ()
    """The number of key points, and of values for each."""

    @cached_property
    def summary(self) -> LabelSummary:
        """The summary of all files. It ignores errors, which `read_objects` reports for each file."""
        class_indices = set[int]()
        has_certain_id = False
        is_single_track = True
        line_lengths = []
        for file in self.files:
            with suppress(AnnotationError), prefix_errors(file):
                for line_index, (_, line) in enumerate(read_numbered_lines(file)):
                    class_token, *tokens = line.split()
                    class_indices.add(int(float(class_token)))
                    if len(tokens) > 4:
                        has_certain_id |= _is_certain_track_id(tokens[-1], len(tokens))
                    is_single_track &= line_index == 0 and tokens[-1:] == ["1"]
                    line_lengths.append(len(tokens))
        # A lone line that ends in 1 is more likely a polygon on the bottom edge, unless it would be a triangle.
        is_single_track &= len(line_lengths) > 1 or line_lengths == [6]
        return LabelSummary(class_indices, has_certain_id or is_single_track)

    def read_objects(self, file: Path, image_shape: ImageShape, warnings: list[str]) -> list[ClassMask]:
        """Return an object for each line of `file` that has a shape."""
        with prefix_errors(file):
            lines = list(read_numbered_lines(file))
        objects = list[ClassMask]()
        budget = DecodeBudget([file])
        for line_number, line in lines:
            with prefix_errors(f"{file}, line {line_number}"):
                class_token, *tokens = line.split()
                class_name = self._get_class_name(float(class_token))
                if not all(map(math.isfinite, map(float, tokens))):
                    raise AnnotationError(f"a value is not a number; got {reprlib.repr(tokens)}.")
                if len(tokens) < 4:
                    warnings.append("a line without a box or an outline was skipped")
                    continue
                shape_tokens, keypoint_tokens, columns = self._split_tokens(tokens)
                mask, geometry = _decode_shape(shape_tokens, list(columns), image_shape, budget)
            if "score" in columns:
                warnings.append("a last number on a line was taken as a confidence")
            fields: dict[str, Any] = {"keypoints": " ".join(keypoint_tokens)} if keypoint_tokens or not mask else {}
            if keypoint_tokens:
                fields["keypoint_size"] = self.keypoint_shape[1]
            objects.append(
                ClassMask(
                    mask,
                    class_name,
                    len(objects) + 1,
                    geometry,
                    JsonObject.from_mapping({"score": float(columns["score"])} if "score" in columns else {}),
                    int(columns["track_id"]) if "track_id" in columns else None,
                    wrap_fields(fields),
                )
            )
        return objects

    def _get_class_name(self, index: float) -> str:
        if self.class_names is None and index >= 0 and index.is_integer():
            return f"class {index:.0f}"
        if self.class_names is None or index not in self.class_names:
            raise AnnotationError(f"class {index:g} is not among the data set's names.")
        return self.class_names[int(index)]

    def _split_tokens(self, tokens: list[str]) -> tuple[list[str], list[str], dict[str, str]]:
        """Return the shape, the key points, and the trailing "score" and "track_id" columns of a line's `tokens`."""
        token_count = len(tokens)
        if self.keypoint_shape and token_count > 4:
            shape_stop = 4
            keypoint_stop = 4 + math.prod(self.keypoint_shape)
            if not 0 <= token_count - keypoint_stop <= 2:
                raise AnnotationError(f"kpt_shape requires {keypoint_stop} numbers after the class; got {token_count}.")
        else:
            has_both_columns = token_count > 4 and token_count % 2 == 0 and self._is_track_id(tokens[-1], 2)
            shape_stop = token_count - (2 if has_both_columns else token_count % 2)
            keypoint_stop = shape_stop
        trailing_tokens = tokens[keypoint_stop:]
        is_id_only = len(trailing_tokens) == 1 and self._is_track_id(tokens[-1], 1)
        columns = dict(zip(("track_id",) if is_id_only else ("score", "track_id"), trailing_tokens, strict=False))
        if not _is_integer_token(columns.get("track_id", "0")):
            raise AnnotationError(f"the track id must be a non-negative integer; got {tokens[-1][:80]}.")
        return tokens[:shape_stop], tokens[shape_stop:keypoint_stop], columns

    def _is_track_id(self, token: str, column_count: int) -> bool:
        """Return whether the last `token` is a track id. "1" may also be a coordinate or a confidence."""
        return self.summary.has_track_ids if token == "1" else _is_certain_track_id(token, column_count)


def wrap_fields(fields: Mapping[str, Any] | None) -> JsonObject:
    """Return `fields` as the `source_fields` of this format."""
    return JsonObject.from_mapping({FORMAT_NAME: dict(fields)}) if fields else EMPTY_JSON


def _is_integer_token(token: str) -> bool:
    return token.isdecimal() and len(token) < 16


def _is_certain_track_id(token: str, token_count: int) -> bool:
    """Return whether `token`, the last of `token_count`, can only be a track id. CVAT's ids start at 0."""
    return _is_integer_token(token) and (int(token) > 1 or (token == "0" and token_count % 2 == 1))


def _decode_shape(
    tokens: list[str], column_names: list[str], image_shape: ImageShape, budget: DecodeBudget
) -> tuple[Mask, Geometry]:
    """Return the mask and the geometry of the normalized box or polygon `tokens`."""
    values = list(map(float, tokens))
    normalized_points = parse_points(values, image_shape)
    if np.abs(normalized_points - 0.5).max() > 1:
        raise AnnotationError(
            "expected a class, then a box or three or more points, each number from 0 to 1; "
            f"got the coordinates {reprlib.repr(values)}. Key points need kpt_shape in the data set's YAML file."
        )
    points = parse_points(normalized_points * image_shape[::-1], image_shape)
    kind = GeometryKind.BOX if len(points) == 2 else GeometryKind.POLYGON
    if kind == GeometryKind.BOX:
        points = points[0] + np.outer((-0.5, 0.5), points[1])
        mask = _rasterize_box(points, image_shape, budget)
    else:
        mask = _rasterize_polygon(points, image_shape, budget)
        if len(points) > 3 and (points[0] == points[-1]).all():
            points = points[:-1]
    fields = {"coordinates": " ".join(tokens)} | ({"columns": column_names} if column_names else {})
    return mask, Geometry(kind, (tuple(map(tuple, points.tolist())),), (), wrap_fields(fields))


def _rasterize_box(corners: Doubles, image_shape: ImageShape, budget: DecodeBudget) -> Mask:
    """Return the pixels between the rounded `corners`. A box with any area in the image has at least one."""
    start, stop = corners.clip(0, image_shape[::-1])
    origin = np.minimum(np.rint(start), np.subtract(image_shape[::-1], 1)).astype(int)
    width, height = (np.maximum(np.rint(stop) - origin, 1) * (stop > start).all()).astype(int).tolist()
    budget.charge_cost(2 * (width + height), width * height, item_count=1)
    return Mask.from_array(np.ones((height, width), bool), *origin.tolist())


def _rasterize_polygon(points: Doubles, image_shape: ImageShape, budget: DecodeBudget) -> Mask:
    """Fill the polygon `points` and its outline, as Ultralytics does."""
    vertices = np.floor(points + PIXEL_INSET).clip(0, np.subtract(image_shape[::-1], 1)).astype(np.int32)
    origin = vertices.min(axis=0)
    width, height = (vertices.max(axis=0) - origin + 1).tolist()
    budget.charge_ring(points)
    budget.charge_cost(pixel_count=width * height)
    pixels = np.zeros((height, width), np.uint8)
    cv2.fillPoly(pixels, [vertices - origin], 1)
    return Mask.from_array(pixels.view(bool), *origin.tolist())
