"""Finding the frame that follows a plane: along the time axis of its file, or among numbered files."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.image_source import PixelBox
from segstudio.core.plane_layout import PLANE_AXIS, PlaneLayout
from segstudio.core.sequences import get_frame_pattern, group_sequence_paths

# A directory that changed this recently may change again without a new modification time.
_TIMESTAMP_RESOLUTION_NS = 50_000_000
_STACK_SAMPLE_COUNT = 5


class FrameFile(Protocol):
    """The members of ImageFile that a FileFramePair uses."""

    stamp: tuple[int, int]

    def read_image(self, plane: int, level: int, box: PixelBox | None) -> Image: ...

    def read_shape(self, plane: int) -> tuple[int, int]: ...

    def close(self) -> None: ...


class FrameLocation(NamedTuple):
    """A plane of a file, with the file's size and modification time when it was located."""

    path: Path
    plane: int
    stamp: tuple[int, int]
    is_reversed: bool = False
    """Whether it precedes the frame to which it is adjacent."""


@dataclass(frozen=True, eq=False)
class FileFramePair:
    """The FramePair of the plane at `location`. The adjacent frame is located on first use."""

    open_file: Callable[[Path], FrameFile]
    location: FrameLocation
    layout: PlaneLayout
    level: int = 0
    box: PixelBox | None = None
    is_projection: bool = False
    """Whether the image combines this plane with others. It then belongs to the stack, but has no adjacent frame."""

    @cached_property
    def adjacent_location(self) -> FrameLocation | None:
        """The next frame, or else the previous one, or None if there is neither."""
        if self.is_projection:
            return None
        path, plane = self.location[:2]
        coordinates = self.layout.get_coordinates(plane)
        sizes = self.layout.series_sizes[self.layout.locate_plane(plane)[0]]
        if axis := next((axis for axis in ("T", PLANE_AXIS) if sizes.get(axis, 1) > 1), None):
            is_last = coordinates[axis] == sizes[axis] - 1
            adjacent_plane = self.layout.get_plane(coordinates | {axis: coordinates[axis] + (-1 if is_last else 1)})
            return self.location._replace(plane=adjacent_plane, is_reversed=is_last)
        for is_reversed, name in zip((False, True), _find_adjacent_names(path), strict=True):
            if name and (location := self._locate_same_size_file(path.with_name(name))):
                return location._replace(is_reversed=is_reversed)
        return None

    @property
    def identity(self) -> str | None:
        return self.adjacent_location and repr((self.location, self.adjacent_location, self.level, self.box))

    @property
    def is_reversed(self) -> bool:
        return self.adjacent_location is not None and self.adjacent_location.is_reversed

    @cached_property
    def adjacent_hash(self) -> str:
        return self.read_frames()[1].content_hash

    @property
    def stack_identity(self) -> str | None:
        planes = self._list_series_planes()
        return (
            repr((self.location.path, self.location.stamp, planes, self.level, self.box)) if len(planes) > 1 else None
        )

    def iterate_stack_samples(self) -> Iterator[Image]:
        planes = self._list_series_planes()
        indices = {(2 * index + 1) * len(planes) // (2 * _STACK_SAMPLE_COUNT) for index in range(_STACK_SAMPLE_COUNT)}
        with suppress(ImageError), closing(self.open_file(self.location.path)) as image_file:
            for index in sorted(indices):
                with suppress(ImageError):  # The plane may never have been acquired.
                    yield image_file.read_image(planes[index], self.level, self.box)

    def read_frames(self) -> tuple[Image, Image]:
        assert self.adjacent_location is not None
        frames = {}
        # A video decodes faster forwards.
        locations = sorted([self.location, self.adjacent_location])
        for path in dict.fromkeys(location.path for location in locations):
            with closing(self.open_file(path)) as image_file:
                for location in (location for location in locations if location.path == path):
                    if image_file.stamp != location.stamp:
                        raise ImageError(f"{path} has changed since {self.location.path.name} was opened. Reopen it.")
                    frames[location] = image_file.read_image(location.plane, self.level, self.box)
        # Pinning a run needs the hash on the main thread, which must not decode the frames again.
        vars(self)["adjacent_hash"] = frames[self.adjacent_location].content_hash
        return frames[self.location], frames[self.adjacent_location]

    def _list_series_planes(self) -> range:
        series = self.layout.locate_plane(self.location.plane)[0]
        return range(*self.layout.series_starts[series : series + 2])

    def _locate_same_size_file(self, path: Path) -> FrameLocation | None:
        """Return the location of this pair's plane in `path`, or None if it is unreadable or has another size."""
        plane = self.location.plane
        with (
            suppress(ImageError),
            closing(self.open_file(self.location.path)) as own_file,
            closing(self.open_file(path)) as other_file,
        ):
            if other_file.read_shape(plane) == own_file.read_shape(plane):
                return FrameLocation(path, plane, other_file.stamp)
        return None


def _find_adjacent_names(path: Path) -> tuple[str | None, str | None]:
    """Return the names of the numbered files after and before `path` in its directory."""
    with suppress(OSError):
        if get_frame_pattern(path.name):
            modification_time = path.parent.stat().st_mtime_ns
            is_settled = abs(time.time_ns() - modification_time) > _TIMESTAMP_RESOLUTION_NS
            index_names = _index_adjacent_names if is_settled else _index_adjacent_names.__wrapped__
            return index_names(path.parent, modification_time).get(path.name, (None, None))
    return None, None


@lru_cache(maxsize=4)
def _index_adjacent_names(directory: Path, _modification_time: int) -> Mapping[str, tuple[str | None, str | None]]:
    """Return the next and the previous name of each numbered file in `directory`."""
    return {
        name: (next_name, previous_name)
        for names in group_sequence_paths(path.name for path in directory.iterdir()).values()
        for name, next_name, previous_name in zip(names, [*names[1:], None], [None, *names[:-1]], strict=True)
    }
