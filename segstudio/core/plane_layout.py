"""The mapping between a file's flat plane index and its series and named axes."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from segstudio.core.errors import ImageError
from segstudio.core.image_source import check_plane_index

SERIES_AXIS = "series"
PLANE_AXIS = "plane"
"""The name of an axis whose meaning the file does not state."""


class AxisStep(NamedTuple):
    """The distance between consecutive planes along an axis, such as AxisStep(0.5, "µm") or AxisStep(0.04, "s")."""

    value: float
    unit: str


@dataclass(frozen=True)
class PlaneLayout:
    """The planes of a file. A flat index runs over the series, and then row-major over the axes of each."""

    series_sizes: tuple[Mapping[str, int], ...]
    """For each series, the length of each of its axes, outermost first."""

    @cached_property
    def series_starts(self) -> list[int]:
        """The index of the first plane of each series, followed by the plane count."""
        return list(accumulate((math.prod(sizes.values()) for sizes in self.series_sizes), initial=0))

    @property
    def plane_count(self) -> int:
        return self.series_starts[-1]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The value of `ImageSource.sizes`. If the series differ in their axes, the only axis is "plane"."""
        first_sizes = self.series_sizes[0]
        if any(list(sizes.items()) != list(first_sizes.items()) for sizes in self.series_sizes):
            return {PLANE_AXIS: self.plane_count}
        return ({SERIES_AXIS: len(self.series_sizes)} if len(self.series_sizes) > 1 else {}) | dict(first_sizes)

    def locate_plane(self, plane: int) -> tuple[int, int]:
        """Return the index of the series that holds `plane`, and the plane's index within it, or raise ImageError."""
        check_plane_index(plane, self.plane_count)
        series_index = bisect_right(self.series_starts, plane) - 1
        return series_index, plane - self.series_starts[series_index]

    def get_coordinates(self, plane: int) -> dict[str, int]:
        """Return the index of `plane` along each axis, outermost first, with "series" only if there are several."""
        series_index, remainder = self.locate_plane(plane)
        coordinates = {SERIES_AXIS: series_index} if len(self.series_sizes) > 1 else {}
        stride = math.prod(self.series_sizes[series_index].values())
        for axis, size in self.series_sizes[series_index].items():
            stride //= size
            coordinates[axis], remainder = divmod(remainder, stride)
        return coordinates

    def get_plane(self, coordinates: Mapping[str, int]) -> int:
        """Return the flat index of `coordinates`, in which an omitted axis is 0. Raise ImageError if out of range."""
        series_index = coordinates.get(SERIES_AXIS, 0)
        _check_coordinate(SERIES_AXIS, series_index, len(self.series_sizes))
        sizes = self.series_sizes[series_index]
        for axis, index in coordinates.items():
            if axis != SERIES_AXIS:
                _check_coordinate(axis, index, sizes.get(axis, 1))
        plane = 0
        for axis, size in sizes.items():
            plane = plane * size + coordinates.get(axis, 0)
        return self.series_starts[series_index] + plane


def _check_coordinate(axis: str, index: int, size: int) -> None:
    if not 0 <= index < size:
        raise ImageError(f"The index along the axis {axis} must be from 0 to {size - 1}; got {index}.")
