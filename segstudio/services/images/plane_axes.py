"""The axes that run through one plane of a file or one of several numbered files, and the labelled planes on them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from segstudio.core.plane_layout import SERIES_AXIS, AxisStep, PlaneLayout
from segstudio.core.records import FINISHED_STATUSES, ImageKey, ImageRecord
from segstudio.io.images.reader import FileHeader
from segstudio.services.project.project import Project

FILE_AXIS = "file"
DEFAULT_FRAME_SECONDS = 0.1
_MAX_FRAME_SECONDS = 0.5
_SECONDS_BY_UNIT = {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0}
_MIN_CLOCK_SECONDS = 60


@dataclass(frozen=True)
class PlaneAxis:
    """The planes that differ from the current one only in their index along the axis `name`."""

    name: str
    size: int
    index: int
    """The index of the current plane."""
    get_key: Callable[[int], ImageKey]
    find_index: Callable[[ImageKey], int | None]
    """Returns the index of a plane, or None if it is not on this axis."""
    step: AxisStep | None = None
    index_titles: tuple[str, ...] = ()
    """The title of each index, for series that have names."""

    @property
    def title(self) -> str:
        return self.name[:1].upper() + self.name[1:]

    @property
    def step_seconds(self) -> float | None:
        """The time between planes, or None if the file states none."""
        seconds = _SECONDS_BY_UNIT.get(self.step.unit) if self.step else None
        return self.step.value * seconds if self.step and seconds else None

    @property
    def frame_seconds(self) -> float:
        """How long playback shows a plane: the file's interval, except for a time lapse."""
        seconds = self.step_seconds
        return seconds if seconds and 0 < seconds <= _MAX_FRAME_SECONDS else DEFAULT_FRAME_SECONDS

    def format_offset(self, index: int) -> str:
        """Return the time or depth of `index` from the first plane, such as "2.5 µm" or "1:05.20", or else ""."""
        if self.step is None:
            return ""
        seconds = self.step_seconds
        is_clock = seconds is not None and seconds * self.size > _MIN_CLOCK_SECONDS
        value = abs(seconds if seconds and is_clock else self.step.value)
        decimals = next((count for count in range(3) if round(value, count) == round(value, 6)), 2 + (value < 0.01))
        if not is_clock:
            return f"{index * value:.{decimals}f} {self.step.unit}"
        minutes, remainder = divmod(round(index * value, decimals), 60)
        hours, minutes = divmod(int(minutes), 60)
        seconds_text = f"{remainder:0{2 + decimals + bool(decimals)}.{decimals}f}"
        return f"{hours}:{minutes:02}:{seconds_text}" if hours else f"{minutes}:{seconds_text}"


class AxisMarks(NamedTuple):
    """The indices along an axis of the planes that have objects, and of the unfinished ones that have suggestions."""

    object_indices: tuple[int, ...] = ()
    suggestion_indices: tuple[int, ...] = ()

    def find_adjacent_index(self, index: int, direction: int) -> int | None:
        """Return the nearest marked index after `index` if `direction` is 1, or before it if -1, or else None."""
        indices = (*self.object_indices, *self.suggestion_indices)
        candidates = (other for other in indices if (other - index) * direction > 0)
        return min(candidates, key=lambda other: abs(other - index), default=None)


NO_MARKS = AxisMarks()


def list_axis_planes(layout: PlaneLayout, plane: int, axis_name: str) -> range:
    """Return the planes that differ from `plane` only along `axis_name`, which must be an axis of its series."""
    coordinates = layout.get_coordinates(plane)
    size = layout.series_sizes[coordinates.get(SERIES_AXIS, 0)][axis_name]
    first, second = (layout.get_plane(coordinates | {axis_name: min(index, size - 1)}) for index in (0, 1))
    stride = max(second - first, 1)
    return range(first, first + size * stride, stride)


def list_plane_axes(header: FileHeader, image_key: ImageKey) -> list[PlaneAxis]:
    """Return the axes of `image_key` that have several planes, outermost first. `header` may be of another series."""
    layout, path = header.layout, image_key.path
    coordinates = layout.get_coordinates(image_key.plane)
    axes = [_create_series_axis(header, path, coordinates)] if SERIES_AXIS in coordinates else []
    for name, size in layout.series_sizes[coordinates.get(SERIES_AXIS, 0)].items():
        if size > 1:
            planes = list_axis_planes(layout, image_key.plane, name)
            get_key, find_index = partial(_get_plane_key, path, planes), partial(_find_plane_index, path, planes)
            axes.append(PlaneAxis(name, size, coordinates[name], get_key, find_index, header.axis_steps.get(name)))
    return axes


def create_file_axis(paths: Sequence[str], index_by_path: dict[str, int], image_key: ImageKey) -> PlaneAxis:
    """Return the axis over the numbered files `paths`, one of which holds `image_key`."""
    return PlaneAxis(
        FILE_AXIS,
        len(paths),
        index_by_path[image_key.path],
        lambda index: ImageKey(paths[index], image_key.plane),
        lambda key: index_by_path.get(key.path) if key.plane == image_key.plane else None,
    )


def compute_axis_marks(axis: PlaneAxis, project: Project, image_records: Iterable[ImageRecord]) -> AxisMarks:
    """Return the marks of those of `image_records` that lie on `axis`."""
    object_indices, suggestion_indices = set(), set()
    for record in image_records:
        if (index := axis.find_index(ImageKey(record.path, record.plane))) is not None:
            if project.image_object_counts[record.id]:
                object_indices.add(index)
            if project.confident_suggestion_counts[record.id] and record.status not in FINISHED_STATUSES:
                suggestion_indices.add(index)
    return AxisMarks(tuple(sorted(object_indices)), tuple(sorted(suggestion_indices)))


def _get_plane_key(path: str, planes: range, index: int) -> ImageKey:
    return ImageKey(path, planes[index])


def _find_plane_index(path: str, planes: range, image_key: ImageKey) -> int | None:
    return planes.index(image_key.plane) if image_key.path == path and image_key.plane in planes else None


def _create_series_axis(header: FileHeader, path: str, coordinates: dict[str, int]) -> PlaneAxis:
    """Return the axis over the series. Another series opens at the nearest `coordinates` that it has."""
    layout, names = header.layout, header.series_names

    def get_key(index: int) -> ImageKey:
        nearest = {name: min(coordinates.get(name, 0), size - 1) for name, size in layout.series_sizes[index].items()}
        return ImageKey(path, layout.get_plane(nearest | {SERIES_AXIS: index}))

    def find_index(key: ImageKey) -> int | None:
        return layout.locate_plane(key.plane)[0] if key.path == path and key.plane < layout.plane_count else None

    titles = tuple(f"{number}: {name}" if name else str(number) for number, name in enumerate(names, 1))
    return PlaneAxis(
        SERIES_AXIS, len(names), coordinates[SERIES_AXIS], get_key, find_index, index_titles=titles * any(names)
    )
