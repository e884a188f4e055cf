"""The optional members of an ImageSource, each read with a default for a source that lacks it.

docs/plugins.md lists the members. Each method takes a flat plane index, except `get_series_names`.
"""

import math
from collections.abc import Mapping
from typing import Any

from segstudio.core.errors import ImageError
from segstudio.core.image_source import MAX_PLANE_COUNT, ImageSource, count_planes
from segstudio.core.pixel_size import PixelSize
from segstudio.core.plane_layout import SERIES_AXIS, AxisStep, PlaneLayout

_DEFAULT_TILE_SHAPE = (512, 512)


def is_thread_safe(source: ImageSource) -> bool:
    """Return whether several threads may call `source` at once, which it states by the attribute of this name."""
    return bool(getattr(source, "is_thread_safe", False))


def is_plane_tiled(source: ImageSource, index: int) -> bool:
    """Return `source.is_tiled(index)`: whether the plane is stored in tiles, of which a box decodes only its own."""
    return bool(_call_optional(source, "is_tiled", index))


def can_decode_box(source: ImageSource, index: int) -> bool:
    """Return whether a box of plane `index` is decoded without the rest. By default, that is so if it is tiled."""
    return bool(_call_optional(source, "can_decode_box", index)) or is_plane_tiled(source, index)


def is_plane_stored(source: ImageSource, index: int) -> bool:
    """Return whether the pixels of plane `index` are in this file, and not in another file of the same set."""
    is_stored = _call_optional(source, "is_plane_stored", index)
    return is_stored is None or bool(is_stored)


def get_tile_shape(source: ImageSource, index: int) -> tuple[int, int]:
    """Return the upright (height, width) of a tile of the tiled plane `index`, or a typical one."""
    return _call_optional(source, "get_tile_shape", index) or _DEFAULT_TILE_SHAPE


def get_level_shapes(source: ImageSource, index: int) -> tuple[tuple[int, int], ...]:
    """Return the upright (height, width) of each pyramid level of plane `index`, starting with the full resolution."""
    shapes = _call_optional(source, "get_level_shapes", index)
    return tuple(shapes or (source.read_header(index).shape, *source.level_shapes[1:]))


def get_pixel_size(source: ImageSource, index: int) -> PixelSize | None:
    """Return the upright full-resolution pixel size of plane `index`, if `source` knows it without decoding."""
    pixel_size: PixelSize | None = _call_optional(source, "get_pixel_size", index)
    return pixel_size


def get_channel_names(source: ImageSource, index: int) -> tuple[str, ...]:
    """Return the channel names that the file states for plane `index`, with "" for an unnamed one, or ()."""
    names = _call_optional(source, "get_channel_names", index)
    return tuple(source.channel_names if names is None else names)


def get_axis_steps(source: ImageSource, index: int) -> dict[str, AxisStep]:
    """Return the positive steps that the file states for the axes of the series that holds plane `index`."""
    steps: Mapping[str, AxisStep] = _call_optional(source, "get_axis_steps", index) or {}
    return {axis: step for axis, step in steps.items() if 0 < step.value < math.inf}


def get_axis_sizes(source: ImageSource, index: int) -> dict[str, int]:
    """Return the axis lengths of the series that holds plane `index`, without "series" itself."""
    sizes = _call_optional(source, "get_axis_sizes", index)
    return {axis: size for axis, size in (source.sizes if sizes is None else sizes).items() if axis != SERIES_AXIS}


def get_plane_layout(source: ImageSource) -> PlaneLayout:
    """Return the axes of all series of `source`, in which "series" must be the outermost axis."""
    series_sizes: list[Mapping[str, int]] = []
    index, plane_count = 0, count_planes(source)
    while index < plane_count:
        if len(series_sizes) == MAX_PLANE_COUNT:
            raise ImageError(f"It has more than {MAX_PLANE_COUNT:,} series.")
        series_sizes.append(get_axis_sizes(source, index))
        index += math.prod(series_sizes[-1].values())
    return PlaneLayout(tuple(series_sizes))


def get_series_names(source: ImageSource, series_count: int) -> tuple[str, ...]:
    """Return a name for each of the `series_count` series, which is "" where the file states none."""
    names = tuple(_call_optional(source, "get_series_names") or ())
    return names if len(names) == series_count else ("",) * series_count


def _call_optional(source: ImageSource, method_name: str, *arguments: int) -> Any:
    method = getattr(source, method_name, None)
    return method(*arguments) if method else None
