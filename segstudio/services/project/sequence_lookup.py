"""Finding the position of a project's planes in their stack, video or sequence of numbered files."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ImageError
from segstudio.core.records import ImageKey, ImageRecord
from segstudio.core.sequence_plane import (
    LinkAxis,
    PlaneAxes,
    SequencePlane,
    create_file_plane,
    locate_numbered_files,
    locate_stack_plane,
)
from segstudio.io.images.plane_listing import read_plane_axes
from segstudio.services.datasets.discovery import list_image_names

TRACK_AXES_PROPERTY = "track_axes"
"""The project property with the LinkAxis that the user chose for each stack's path or numbered files' pattern."""


class LocatedPlane(NamedTuple):
    """The position of one annotated plane."""

    source_key: str
    """The path of its stack, or the name pattern of its numbered files."""
    axes: PlaneAxes
    position: SequencePlane | None
    is_assumed: bool
    """Whether no file states the axis, so that only track ids show that the planes belong together."""


def locate_planes(
    image_directory: Path,
    records: Collection[ImageRecord],
    get_axis: Callable[[str], LinkAxis] = lambda _: LinkAxis.AUTO,
    include_numbered_files: bool = True,
) -> dict[ImageKey, LocatedPlane]:
    """Return the position of each of `records` that is in a readable stack or is a numbered file.

    `get_axis(source_key)` overrides the axis. One that neither it nor the file names is time.
    """
    stack_planes: dict[str, list[int]] = defaultdict(list)
    for record in records:
        if record.plane_count > 1:
            stack_planes[record.path].append(record.plane)
    located_planes = {}
    for path, planes in stack_planes.items():
        with suppress(ImageError):
            for plane, axes in read_plane_axes(image_directory / path, planes).items():
                is_assumed = axes.coordinates.keys().isdisjoint(("T", "Z"))
                position = locate_stack_plane(path, axes, get_axis(path))
                located_planes[ImageKey(path, plane)] = LocatedPlane(path, axes, position, is_assumed)
    paths = {record.path for record in records if include_numbered_files and record.plane_count == 1}
    for path, (pattern, index) in locate_numbered_files(_list_sibling_paths(image_directory, paths)).items():
        if path in paths:
            position = create_file_plane(pattern, index, get_axis(pattern))
            located_planes[ImageKey(path)] = LocatedPlane(pattern, PlaneAxes(), position, True)
    return located_planes


def get_stored_axis(track_axes: Mapping[str, object], source_key: str) -> LinkAxis:
    """Return the axis of `source_key` in `track_axes`, which is the value of TRACK_AXES_PROPERTY."""
    return next((axis for axis in LinkAxis if axis == track_axes.get(source_key)), LinkAxis.AUTO)


def _list_sibling_paths(image_directory: Path, paths: Iterable[str]) -> set[str]:
    """Return the relative `paths`, and the other images in their directories."""
    sibling_paths = set(paths)
    for directory in set(map(posixpath.dirname, sibling_paths)):
        names = list_image_names(image_directory / directory, recursive=False, on_error=lambda _: None)
        sibling_paths.update(posixpath.join(directory, name) for name in names)
    return sibling_paths
