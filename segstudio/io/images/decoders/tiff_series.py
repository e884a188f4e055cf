"""The axes of one series of a TIFF file, and reading the stored samples of its planes."""

import math
from functools import cached_property
from itertools import product
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from segstudio.core import slide
from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError
from segstudio.core.image import MAX_PIXELS
from segstudio.core.image_source import ImageHeader, PixelBox
from segstudio.core.plane_layout import PLANE_AXIS
from segstudio.io.images.decoders.base import ORIENTATION_TAG, parse_orientation
from segstudio.io.images.decoders.tiff_segments import check_page_complete, read_raw_box, read_segment_box

COLOUR_PHOTOMETRICS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
SCANNER_KINDS = ("svs", "ndpi", "qpi", "bif", "philips", "huron", "motic", "mikroscan", "trestle", "avs", "indica")
"""tifffile's kinds of series in the files of slide scanners."""

_PLANE_AXES = "YXCS"  # tifffile's codes for rows, columns, channels and samples.
_MAX_TRAILING_CHANNELS = 64
_MIN_SIDE_TO_CHANNEL_RATIO = 3
_ALPHA_GRID_SIDE = 8
_ALPHA_PATCH_SIDE = 64


class TiffSeries:
    """The tifffile `series` of `tiff`, with its element `ome_pixels` in the OME metadata, if there is one.

    It is thread-safe if the lock of the file handle is enabled.
    """

    def __init__(self, tiff: tifffile.TiffFile, series: Any, ome_pixels: ElementTree.Element | None) -> None:
        self._tiff = tiff
        self._series = series
        self.keyframe = series.keyframe
        self.ome_pixels = ome_pixels
        self._is_from_tifffile = series.kind == "shaped" or self.keyframe.software == "tifffile.py"
        self._axes = self._infer_axes()
        self._complete_page_indices: set[int] = set()
        self.name: str = series.name or ""

    def _infer_axes(self) -> str:
        """Return the axis codes, corrected for an (H, W, C) array that tifffile has stored as H pages of W × C."""
        axes: str = self._series.axes
        if self._is_from_tifffile and axes[-3:] in ("QYX", "IYX", "CYX"):
            height, width, channel_count = self._series.shape[-3:]
            if (
                channel_count <= _MAX_TRAILING_CHANNELS
                and min(height, width) > _MIN_SIDE_TO_CHANNEL_RATIO * channel_count
            ):
                return axes[:-3] + "YXC"
        return axes

    @cached_property
    def stack_sizes(self) -> dict[str, int]:
        """The sizes of the axes that the planes run over. A repeated axis code gets its index, as in Q0, Q1."""
        sizes = {
            axis if self._axes.count(axis) == 1 else f"{axis}{index}": size
            for index, (axis, size) in enumerate(zip(self._axes, self._series.shape, strict=True))
            if axis not in _PLANE_AXES
        }
        # These are tifffile's codes for an unknown axis and for a sequence of pages.
        return {PLANE_AXIS: math.prod(sizes.values())} if list(sizes) in (["Q"], ["I"]) else sizes

    @cached_property
    def levels(self) -> list[TiffSeries]:
        """The pyramid, starting with this series, without previews that differ from it in more than their size."""
        levels = [self]
        for series in self._series.levels[1:] if self.can_decode_box else ():
            level = TiffSeries(self._tiff, series, None)
            is_smaller = level.keyframe.size < levels[-1].keyframe.size
            is_preview = not is_own_image(series, self._series)
            if is_smaller and is_preview and level.can_decode_box and level._get_format() == self._get_format():
                levels.append(level)
        return levels

    def _get_format(self) -> tuple[object, ...]:
        """Return what the levels of a pyramid have in common."""
        photometric = self.keyframe.photometric
        return (
            self.stack_sizes,
            [self.get_axis_size(axis) for axis in "CS"],
            self._series.dtype,
            self.keyframe.bitspersample,
            PHOTOMETRIC.RGB if photometric in COLOUR_PHOTOMETRICS else photometric,
        )

    @cached_property
    def needs_pillow(self) -> bool:
        """Whether the pages have a colour space or a compression that tifffile does not convert to RGB."""
        page = self.keyframe
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            return True
        return page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) or page.compression == COMPRESSION.OJPEG

    @cached_property
    def can_decode_box(self) -> bool:
        """Whether `read_samples` takes a box, which requires that the rows and columns are those of each page."""
        page = self.keyframe
        page_axes = "YXS" if page.shaped[4] > 1 else "YX"
        page_shape = (page.imagelength, page.imagewidth, page.shaped[4])[: len(page_axes)]
        axis_count = len(page_axes)
        has_page_axes = self._axes.replace("C", "S").endswith(page_axes)
        return has_page_axes and tuple(self._series.shape[-axis_count:]) == page_shape and not self.needs_pillow

    @property
    def is_tiled(self) -> bool:
        return bool(self.keyframe.is_tiled) and self.can_decode_box

    @cached_property
    def micrometres_per_pixel(self) -> tuple[float, float] | None:
        """The (x, y) pixel size that a slide scanner has recorded."""
        with self._tiff.filehandle.lock:
            sides = self._series.mpp if self._series.kind in SCANNER_KINDS else None
        # tifffile derives the sides from coordinates, with a rounding error.
        return (round(sides[0], 9), round(sides[1], 9)) if sides and min(sides) > 0 else None

    @property
    def plane_count(self) -> int:
        return math.prod(self.stack_sizes.values())

    @cached_property
    def header(self) -> ImageHeader:
        """The header of each plane."""
        width = self.get_axis_size("X")
        height = self.get_axis_size("Y")
        pixel_bytes = self._series.nbytes // self.plane_count // width // height
        return ImageHeader(width, height, pixel_bytes, parse_orientation(self.keyframe.tags.valueof(ORIENTATION_TAG)))

    def get_axis_size(self, axis: str) -> int:
        """Return the length of `axis`, which is 1 if the series lacks it."""
        sizes: dict[str, int] = dict(zip(self._axes, self._series.shape, strict=True))
        return sizes.get(axis, 1)

    def get_first_page(self, plane_index: int) -> Any:
        """Return the first page that holds plane `plane_index`, or None if it is in another file of an OME set."""
        if self._series.is_truncated:
            return self.keyframe
        with self._tiff.filehandle.lock:
            return self._series[int(np.ravel(self._locate_plane(plane_index)[0])[0])]

    def has_alpha(self, samples: Array, plane_index: int) -> bool:
        """Return whether the last sample is transparency. `samples` are from plane `plane_index`, at any level.

        tifffile tags the last of four channels as alpha by default, so the tag is verified against the values. Plane 0
        decides for the series, so that all its planes have the same channels.
        """
        is_colour = self.keyframe.photometric in COLOUR_PHOTOMETRICS
        if samples.shape[3] != (4 if is_colour else 2) or not any(self.keyframe.extrasamples):
            return False
        if not self._is_from_tifffile and samples.itemsize == 1:
            return True
        is_first_plane = not plane_index and samples.shape[:2] == (self.header.height, self.header.width)
        if (self._is_alpha_sampled or not is_first_plane) and self.get_first_page(0) is not None:
            return self._first_plane_has_alpha
        return self._resembles_alpha(samples)

    @property
    def _is_alpha_sampled(self) -> bool:
        """Whether a plane is too large to decode for the sake of one box."""
        max_pixels = slide.SLIDE_MIN_PIXELS if self.is_tiled else MAX_PIXELS
        return self.can_decode_box and self.header.width * self.header.height > max_pixels

    @cached_property
    def _first_plane_has_alpha(self) -> bool:
        if not self._is_alpha_sampled:
            return self._resembles_alpha(self.read_samples(0))
        width, height = self.header[:2]
        side = min(_ALPHA_PATCH_SIDE, width, height)
        lefts, tops = (np.linspace(0, size - side, _ALPHA_GRID_SIDE, dtype=int).tolist() for size in (width, height))
        patches = [self.read_samples(0, (left, top, left + side, top + side)) for top, left in product(tops, lefts)]
        return self._resembles_alpha(np.concatenate(patches))

    def _resembles_alpha(self, samples: Array) -> bool:
        """Return whether the values of the last of `samples` (H, W, channels, samples) are plausible as opacity."""
        alpha = samples[..., -1:]
        if self.keyframe.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA and (samples <= alpha).all():
            return True
        opaque_value = 1 if samples.dtype.kind == "f" else 2**self.keyframe.bitspersample - 1
        if alpha.max() != opaque_value:
            return False
        return not self._is_from_tifffile or bool(2 * np.count_nonzero(alpha == opaque_value) > np.count_nonzero(alpha))

    def _locate_plane(self, plane_index: int) -> tuple[Array, tuple[int | slice, ...]]:
        """Return the indices of the pages that hold plane `plane_index`, and its index along the axes within a page."""
        shape = self._series.shape
        stack_shape = list(self.stack_sizes.values())
        coordinates = iter(np.unravel_index(plane_index, stack_shape) if stack_shape else ())
        index = tuple(slice(None) if axis in _PLANE_AXES else int(next(coordinates)) for axis in self._axes)
        # The outer axes run over pages, and the remaining axes lie within a page.
        outer_ndim = next(ndim for ndim in range(len(shape) + 1) if math.prod(shape[ndim:]) <= self.keyframe.size)
        page_indices = np.zeros((), np.intp)
        for size, axis_index in zip(shape[:outer_ndim], index, strict=False):
            page_indices = np.add.outer(page_indices * size, range(size)[axis_index])
        return page_indices, index[outer_ndim:]

    def read_samples(self, plane_index: int, box: PixelBox | None = None) -> Array:
        """Return plane `plane_index` as (H, W, channels, samples), decoding only the pages that hold it.

        `box` is in stored coordinates, before any orientation, and requires `can_decode_box`.
        """
        page_indices, inner_index = self._locate_plane(plane_index)
        page_shape, shape = list(self.keyframe.shaped), list(self._series.shape)
        if box:
            page_shape[2] = shape[self._axes.index("Y")] = box[3] - box[1]
            page_shape[3] = shape[self._axes.index("X")] = box[2] - box[0]
        pages = np.empty((np.size(page_indices), *page_shape), self._series.dtype)
        for page_index, page in zip(np.ravel(page_indices), pages, strict=True):
            self._read_page(int(page_index), box, page)
        inner_shape = shape[len(shape) - len(inner_index) :]
        samples = pages.reshape(*np.shape(page_indices), *inner_shape)[..., *inner_index]
        present_axes = [axis for axis in self._axes if axis in _PLANE_AXES]
        missing_axes = [axis for axis in _PLANE_AXES if axis not in present_axes]
        samples = samples.reshape(samples.shape + (1,) * len(missing_axes))
        return samples.transpose([(present_axes + missing_axes).index(axis) for axis in _PLANE_AXES])

    def _read_page(self, page_index: int, box: PixelBox | None, out: Array) -> None:
        """Decode `box`, or else all, of page `page_index` of the series into `out`, with the axes of `shaped`."""
        keyframe = self.keyframe
        # ImageJ writes a large stack as one page, followed by the raw pixels of the others.
        if self._series.is_truncated:
            offset = self._series.dataoffset + page_index * keyframe.nbytes
            box = box or (0, 0, keyframe.imagewidth, keyframe.imagelength)
            read_raw_box(keyframe, self._tiff.filehandle, offset, box, out)
            return
        page = self._get_complete_page(page_index)
        if box is None:
            page.asarray(out=out)
        elif keyframe.is_final and page.dataoffsets[0]:
            read_raw_box(keyframe, page.parent.filehandle, page.dataoffsets[0], box, out)
        else:
            read_segment_box(page, box, out)

    def _get_complete_page(self, page_index: int) -> Any:
        """Return page `page_index` with its file open, after checking once that none of its data is missing."""
        with self._tiff.filehandle.lock:
            if (page := self._series[page_index]) is None:
                raise ImageError("This plane is stored in another file of the same OME set. Open that file.")
            if page_index not in self._complete_page_indices:
                page.parent.filehandle.set_lock(True)
                page.parent.filehandle.open()
                check_page_complete(page)
                self._complete_page_indices.add(page_index)
        return page


def is_own_image(level: Any, series: Any) -> bool:
    """Return whether `level` is a separate image that tifffile took for a pyramid level of `series` by its size alone.

    A preview is marked as reduced, is a sub-IFD, or lacks the Software tag of the full image.
    """
    page = level.keyframe
    is_preview = page.is_reduced or page.is_subifd or page.software != series.keyframe.software
    return series.kind == "generic" and not is_preview
