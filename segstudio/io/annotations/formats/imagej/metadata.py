"""The name, position and style of an ImageJ ROI, which stay valid when its outline is edited."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from roifile import ImagejRoi

from segstudio.io.annotations.base import (
    DEFAULT_CLASS_NAME,
)
from segstudio.io.annotations.stack_planes import StackPlane, StackPosition

_EXPORTED_NAME_PATTERN = re.compile(r"(.+) #\d+", re.DOTALL)
_AUTOMATIC_NAME_PATTERN = re.compile(r"[-_\d]*|F\d+-C\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""Matches the names that programs generate: ImageJ's coordinates, a serial number, and roifile's index or UUID."""
_MAX_CLASS_NAME_LENGTH = 200
_COLOUR_FIELDS = ("stroke_color", "fill_color")
_PLAIN_FIELDS = (
    "name",
    "props",
    "group",
    "stroke_width",
    "float_stroke_width",
    "position",
    "c_position",
    "z_position",
    "t_position",
)


def parse_class_name(roi: ImagejRoi, member_name: str) -> str:
    """Return the class of `roi`: the name that a user typed, or else its group, or else DEFAULT_CLASS_NAME.

    As in ImageJ, a ROI without a name is named after its zip member, `member_name`.
    """
    name = roi.name or posixpath.basename(member_name)[: -len(".roi")]
    if name_match := _EXPORTED_NAME_PATTERN.fullmatch(name):
        return name_match[1]
    name = " ".join(name.split())[:_MAX_CLASS_NAME_LENGTH].strip()
    if not _AUTOMATIC_NAME_PATTERN.fullmatch(name):
        return name
    return f"group {roi.group}" if roi.group else DEFAULT_CLASS_NAME


def parse_position(roi: ImagejRoi) -> StackPosition | None:
    """Return the position of `roi`, or None if it has none, so that ImageJ shows it on every slice."""
    if roi.z_position > 0 or roi.t_position > 0:
        return StackPosition(max(roi.z_position - 1, 0), max(roi.t_position - 1, 0))
    if roi.position > 0 and not roi.c_position:
        return StackPosition(roi.position - 1, is_flat=True)
    return None


def set_position(roi: ImagejRoi, stack_plane: StackPlane) -> None:
    """Position `roi` on `stack_plane`, both by slice number for a plain stack and by z and t for a hyperstack."""
    position = stack_plane.get_position()
    roi.position = stack_plane.plane + 1
    roi.z_position = position.z + 1 if stack_plane.axis_sizes.keys() - {"T"} else 0
    roi.t_position = position.t + 1 if "T" in stack_plane.axis_sizes else 0


def extract_metadata(roi: ImagejRoi) -> dict[str, Any]:
    """Return the non-default metadata of `roi` as JSON values, by their attribute names."""
    values = {name: getattr(roi, name) for name in _PLAIN_FIELDS}
    colours = {name: int.from_bytes(getattr(roi, name)) for name in _COLOUR_FIELDS}
    return {name: value for name, value in (values | colours).items() if value}


def restore_metadata(roi: ImagejRoi, metadata: Mapping[str, Any]) -> None:
    """Set the attributes of `roi` that are in `metadata`, which `extract_metadata` returned."""
    for name in metadata.keys() & {*_PLAIN_FIELDS, *_COLOUR_FIELDS}:
        setattr(roi, name, metadata[name].to_bytes(4) if name in _COLOUR_FIELDS else metadata[name])
