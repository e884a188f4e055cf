"""The interface of an open image file, and the description of the reader that opens it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, runtime_checkable

import numpy as np

from segstudio.core.errors import ImageError
from segstudio.core.image import Image

DETECT_PREFIX_BYTES = 1024
MAX_PLANE_COUNT = 100_000
"""The most planes that a batch takes from one file. A corrupt header can state billions."""

type PixelBox = tuple[int, int, int, int]
"""(left, top, right, bottom) in upright pixels. `right` and `bottom` are exclusive."""


def is_transposed(orientation: int) -> bool:
    """Return whether the EXIF `orientation` swaps rows and columns."""
    return orientation in (5, 6, 7, 8)


class ImageHeader(NamedTuple):
    """The size of a plane as it is stored, before its EXIF `orientation` is applied."""

    width: int
    height: int
    pixel_bytes: int
    """An estimate of the bytes in one decoded pixel, with all its channels, for size limits and memory budgets."""
    orientation: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        """The upright (height, width)."""
        return (self.width, self.height) if is_transposed(self.orientation) else (self.height, self.width)


@runtime_checkable
class ImageSource(Protocol):
    """An open image file, whose planes are decoded on request. `source_metadata` reads its optional members."""

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes that planes run over, outermost first, such as ("T", "Z")."""

    @property
    def sizes(self) -> Mapping[str, int]:
        """The length of each of `axes`. A plane index is a flat, row-major index into them."""

    @property
    def level_shapes(self) -> Sequence[tuple[int, int]]:
        """The upright (height, width) of each pyramid level, starting with the full resolution."""

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The channel names that the file states, or an empty tuple."""

    def read_header(self, index: int = 0) -> ImageHeader:
        """Return the header of plane `index` without decoding pixels. Only planes that differ in size need `index`."""

    def read_plane(self, index: int, level: int = 0, box: PixelBox | None = None) -> Image:
        """Decode plane `index` of pyramid `level` upright, cropped to `box`, which is in the pixels of `level`."""

    def close(self) -> None:
        """Release what the source has opened itself. The caller closes the file."""


class SingleLevelSource(ABC):
    """A base for an ImageSource that has no pyramid and decodes whole planes. By default it has one plane."""

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    @property
    def sizes(self) -> Mapping[str, int]:
        return {}

    @property
    def level_shapes(self) -> Sequence[tuple[int, int]]:
        return (self.read_header().shape,)

    @property
    def channel_names(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def read_header(self, index: int = 0) -> ImageHeader:
        """Return the header of plane `index` without decoding pixels."""

    @abstractmethod
    def decode_plane(self, index: int) -> Image:
        """Decode all of plane `index` upright."""

    def read_plane(self, index: int, level: int = 0, box: PixelBox | None = None) -> Image:
        """Decode plane `index` and crop it to `box`. Raise ImageError unless `level` is 0 and `box` is in the plane."""
        check_level_index(level, 1)
        image = self.decode_plane(index)
        if box is None:
            return image
        left, top, right, bottom = check_box(box, image.shape)
        return image.crop(np.s_[top:bottom, left:right])

    def close(self) -> None:  # noqa: B027
        """Do nothing. A subclass that opens other files closes them here."""


@dataclass(frozen=True)
class ImageReader:
    """An image file format: how its files are listed, recognised and opened."""

    title: str
    """The format's name in error messages, such as "PNG"."""
    suffixes: tuple[str, ...]
    """Lower-case, with the dot. Files with these suffixes are listed in directories and dialogs."""
    detect: Callable[[Path, bytes], bool]
    """Return whether a file has this format, from its path and its first DETECT_PREFIX_BYTES bytes."""
    open_source: Callable[[BinaryIO], ImageSource]
    """Parse an open file's header. The file stays open until the source is closed."""
    label_suffixes: tuple[str, ...] = ()
    """The suffixes that are also listed as label files. Only a lossless format should have any."""
    detect_directory: Callable[[Path], bool] | None = None
    """Return whether a directory is one image in this format. Listings call it for every directory."""
    open_directory: Callable[[Path], ImageSource] | None = None
    """Parse the header of a directory that `detect_directory` accepts."""

    def __post_init__(self) -> None:
        if (self.detect_directory is None) != (self.open_directory is None):
            raise ValueError("detect_directory and open_directory must be passed together.")
        for name, suffixes in (("suffixes", self.suffixes), ("label_suffixes", self.label_suffixes)):
            if not all(len(suffix) > 1 and suffix[0] == "." and suffix == suffix.lower() for suffix in suffixes):
                raise ValueError(f"{name} must be a tuple of lower-case suffixes such as '.png', not {suffixes!r}.")


def count_planes(source: ImageSource) -> int:
    """Return the number of planes in `source`."""
    return math.prod(source.sizes.values())


def compute_level_scale(full_size: int, level_size: int) -> float:
    """Return the factor by which a pyramid level is reduced along an axis, as an integer if rounding explains it."""
    scale = full_size / level_size
    candidates = (2 ** max(round(math.log2(scale)), 0), max(round(scale), 1))
    return next((candidate for candidate in candidates if abs(full_size / candidate - level_size) < 1), scale)


def check_plane_index(index: int, plane_count: int) -> None:
    """Raise ImageError unless `index` is from 0 to `plane_count` - 1."""
    if not 0 <= index < plane_count:
        valid_range = "only plane 0" if plane_count == 1 else f"planes 0 to {plane_count - 1}"
        raise ImageError(f"There is no plane {index}: the file has {valid_range}.")


def check_level_index(level: int, level_count: int) -> None:
    """Raise ImageError unless `level` is from 0 to `level_count` - 1."""
    if not 0 <= level < level_count:
        valid_range = "only level 0" if level_count == 1 else f"levels 0 to {level_count - 1}"
        raise ImageError(f"There is no level {level}: the file has {valid_range}.")


def check_box(box: PixelBox | None, shape: tuple[int, int]) -> PixelBox:
    """Return `box`, or for None all of a (height, width) `shape`. Raise ImageError if it is empty or not inside."""
    height, width = shape
    left, top, right, bottom = box or (0, 0, width, height)
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise ImageError(f"box must be a non-empty part of the {width} × {height} plane, not {box}.")
    return left, top, right, bottom
