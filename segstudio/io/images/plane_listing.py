"""Listing the planes of an image file without decoding them."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from segstudio.core.errors import ImageError
from segstudio.core.image_source import MAX_PLANE_COUNT, ImageHeader, ImageSource, count_planes
from segstudio.core.sequence_plane import PlaneAxes
from segstudio.core.source_metadata import get_axis_steps, get_plane_layout, is_plane_stored
from segstudio.io.images.reader import open_image_source


def list_plane_headers(
    path: Path, planes: Sequence[int] | None
) -> tuple[int, dict[int, tuple[ImageHeader, PlaneAxes]]]:
    """Return the plane count of the file `path`, and the header and axes of those ascending `planes` that it has.

    With None, these are all the planes that the file itself stores. Raise ImageError if it cannot be read.
    """
    with open_image_source(path) as source:
        plane_count = count_planes(source)
        if planes is None and plane_count > MAX_PLANE_COUNT:
            raise ImageError(
                f"It has {plane_count:,} planes, and a batch takes at most {MAX_PLANE_COUNT:,}. Select some."
            )
        indices = list(takewhile(lambda plane: plane < plane_count, planes or range(plane_count)))
        if planes is None:
            indices = [index for index in indices if is_plane_stored(source, index)] or [0]
        axes = _get_plane_axes(source, indices)
        return plane_count, {plane: (source.read_header(plane), axes[plane]) for plane in indices}


def read_plane_axes(path: Path, planes: Iterable[int]) -> dict[int, PlaneAxes]:
    """Return the axes of each of `planes` that the file `path` has. Raise ImageError if it cannot be read."""
    with open_image_source(path) as source:
        return _get_plane_axes(source, planes)


def _get_plane_axes(source: ImageSource, planes: Iterable[int]) -> dict[int, PlaneAxes]:
    layout, plane_axes = get_plane_layout(source), {}
    for plane in (plane for plane in planes if plane < layout.plane_count):
        sizes = layout.series_sizes[layout.locate_plane(plane)[0]]
        coordinates = {axis: index for axis, index in layout.get_coordinates(plane).items() if sizes.get(axis) != 1}
        plane_axes[plane] = PlaneAxes(coordinates, get_axis_steps(source, plane))
    return plane_axes
