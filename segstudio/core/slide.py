"""A tiled plane that is too large to decode whole, and is read by regions."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.image_source import check_box
from segstudio.core.mask import Box
from segstudio.core.pixel_size import PixelSize

SLIDE_MIN_PIXELS = 40_000_000
"""A tiled plane with more pixels than this opens as a Slide."""
OVERVIEW_MAX_SIDE = 2048


class PlaneRegion(NamedTuple):
    """A part of a plane at a reduced resolution."""

    box: Box
    """In full-resolution pixels. Its left and top are multiples of `factor`."""
    factor: int = 1
    """The side of one pixel of the region, in full-resolution pixels. It is a power of two."""

    @property
    def shape(self) -> tuple[int, int]:
        """The (height, width) of the region's pixels, rounded up."""
        left, top, right, bottom = self.box
        return -((top - bottom) // self.factor), -((left - right) // self.factor)

    def validate(self, plane_shape: tuple[int, int]) -> None:
        """Raise ImageError unless `box` is in a plane of `plane_shape` and aligned to `factor`, a power of two."""
        check_box(self.box, plane_shape)
        if self.factor < 1 or self.factor & (self.factor - 1) or self.box[0] % self.factor or self.box[1] % self.factor:
            raise ImageError(f"factor must be a power of two that divides the left and top of box; got {self}.")


class SlidePixels(Protocol):
    """The thread-safe access to a slide's file. It caches its properties."""

    @property
    def overview(self) -> Image: ...

    @property
    def is_overview_sampled(self) -> bool: ...

    @property
    def content_hash(self) -> str: ...

    def read_region(self, region: PlaneRegion) -> Image: ...


@dataclass(frozen=True, eq=False, repr=False)
class Slide:
    """A tiled plane that is never decoded whole. It is thread-safe, and keeps its file open until it is collected.

    Members that Image has too mean the same, at full resolution. `dataclasses.replace` shares the file and the caches.
    """

    source: SlidePixels
    level_shapes: tuple[tuple[int, int], ...]
    """The upright (height, width) of each pyramid level, starting with the full resolution."""
    template: Image
    """The top-left pixel, which has the dtype, channels and metadata of every region."""
    path: Path
    plane: int = 0
    planes: int = 1
    stamp: tuple[int, int] = (0, 0)
    pixel_size: PixelSize | None = None

    def __repr__(self) -> str:
        return f"<Slide {self.name}: {self.description}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.level_shapes[0]

    @property
    def height(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[1]

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def orientation(self) -> int:
        return self.template.orientation

    @property
    def channel_count(self) -> int:
        return self.template.channel_count

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.template.channel_names

    @property
    def channel_keys(self) -> tuple[str, ...]:
        return self.template.channel_keys

    @property
    def is_rgb(self) -> bool:
        return self.template.is_rgb

    @property
    def is_multichannel(self) -> bool:
        return self.template.is_multichannel

    @property
    def description(self) -> str:
        return f"{self.width} × {self.height}, {self.template.pixel_format}"

    @property
    def content_hash(self) -> str:
        """The text "slide:" and a digest of the shape and of sampled tiles."""
        return self.source.content_hash

    @property
    def overview_factor(self) -> int:
        return compute_overview_factor(self.shape)

    @property
    def overview_region(self) -> PlaneRegion:
        return PlaneRegion((0, 0, self.width, self.height), self.overview_factor)

    @cached_property
    def overview(self) -> Image:
        """The pixels of `overview_region`. Every region has its intensity range. See `is_overview_sampled`."""
        return self._add_metadata(self.source.overview, self.overview_factor)

    @property
    def is_overview_sampled(self) -> bool:
        """Whether `overview` is interpolated from a sample of the tiles, because the file has no small level.

        It can then miss small structures. `read_region(overview_region)` is exact, and decodes a whole level.
        """
        return self.source.is_overview_sampled

    def read_region(self, region: PlaneRegion) -> Image:
        """Decode `region` from the nearest finer level, reduced by area. Raise ImageError on failure."""
        region.validate(self.shape)
        return self._add_metadata(self.source.read_region(region), region.factor)

    def _add_metadata(self, image: Image, factor: int) -> Image:
        pixel_size = self.pixel_size and self.pixel_size.scale(factor, factor)
        return image.replace_metadata(
            frame_link=None,
            path=self.path,
            plane=self.plane,
            planes=self.planes,
            stamp=self.stamp,
            pixel_size=pixel_size,
        )


type Plane = Image | Slide


def choose_factor(length: float, max_length: float) -> int:
    """Return the smallest power of two that reduces `length` to at most `max_length`."""
    return 1 << math.ceil(math.log2(max(length / max_length, 1)))


def compute_overview_factor(shape: tuple[int, int]) -> int:
    """Return the smallest power of two that reduces both sides of `shape` to at most OVERVIEW_MAX_SIDE."""
    return choose_factor(max(shape), OVERVIEW_MAX_SIDE)


def read_region(plane: Plane, region: PlaneRegion) -> Image:
    """Return the pixels of `region`. For an Image, that is a crop with every `region.factor`-th row and column."""
    if isinstance(plane, Slide):
        return plane.read_region(region)
    if region == ((0, 0, plane.width, plane.height), 1):
        return plane
    region.validate(plane.shape)
    (left, top, right, bottom), factor = region
    cropped = plane.crop(np.s_[top:bottom:factor, left:right:factor])
    return replace(cropped, pixel_size=plane.pixel_size.scale(factor, factor)) if plane.pixel_size else cropped
