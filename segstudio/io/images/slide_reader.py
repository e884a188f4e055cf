"""Opening a plane as an Image or, if it is tiled and large, as a Slide that reads regions from its pyramid."""

import hashlib
import math
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np

from segstudio.core import slide
from segstudio.core.image import Image, check_plane_size
from segstudio.core.image_source import compute_level_scale
from segstudio.core.intensity_range import measure_intensity_range
from segstudio.core.mask import Box
from segstudio.core.slide import Plane, PlaneRegion, Slide, compute_overview_factor
from segstudio.core.source_metadata import get_level_shapes, get_tile_shape, is_plane_tiled
from segstudio.io.images.reader import ImageFile
from segstudio.io.images.resampling import pad_image, resize_image

_BLOCK_SIDE = 2048
"""A reduced region is decoded in blocks with this side in the pixels of its level, which bounds the memory."""
_MAX_OVERVIEW_SOURCE_PIXELS = 80_000_000
"""An overview is interpolated from sampled tiles if the smallest level has more pixels."""
_SAMPLED_PIXELS = 40_000_000
_MAX_SAMPLED_TILES = 640
_PATCH_GRID_SIDE = 4
_PATCH_SIDE = 128


def open_plane(path: str | os.PathLike[str], plane: int = 0) -> Plane:
    """Return `plane` of `path`, as a Slide if it is tiled and has over SLIDE_MIN_PIXELS, or raise ImageError."""
    image_file = ImageFile(Path(path))
    try:
        result = read_plane_or_slide(image_file, plane)
    except BaseException:
        image_file.close()
        raise
    if isinstance(result, Slide):
        weakref.finalize(result.source, image_file.close)
    else:
        image_file.close()
    return result


def read_plane_or_slide(image_file: ImageFile, plane: int) -> Plane:
    """Return `plane` as `open_plane` does. A Slide is readable only until `image_file` is closed."""
    with image_file.use_source() as source:
        shape = source.read_header(plane).shape
        is_slide = math.prod(shape) > slide.SLIDE_MIN_PIXELS and is_plane_tiled(source, plane)
    if not is_slide:
        return image_file.read_image(plane)
    pixels = _PyramidPixels(image_file, plane)
    template = pixels.template
    return Slide(
        pixels,
        pixels.level_shapes,
        template,
        image_file.path.absolute(),
        plane,
        template.planes,
        template.stamp,
        template.pixel_size,
    )


class _PyramidPixels:
    """The SlidePixels of `plane` in `image_file`."""

    def __init__(self, image_file: ImageFile, plane: int) -> None:
        self._file = image_file
        self._plane = plane
        self._overview: Image | None = None
        self._overview_lock = threading.Lock()
        with image_file.use_source() as source:
            self.level_shapes = get_level_shapes(source, plane)
            self._tile_shape = get_tile_shape(source, plane)
        self.template = image_file.read_image(plane, 0, (0, 0, 1, 1))
        self._shape = self.level_shapes[0]
        self._level_scales = [
            (compute_level_scale(self._shape[0], height), compute_level_scale(self._shape[1], width))
            for height, width in self.level_shapes
        ]
        self._overview_region = PlaneRegion((0, 0, *self._shape[::-1]), compute_overview_factor(self._shape))
        self._overview_level = self._select_level(self._overview_region.factor)
        self.is_overview_sampled = math.prod(self.level_shapes[self._overview_level]) > _MAX_OVERVIEW_SOURCE_PIXELS

    @property
    def overview(self) -> Image:
        with self._overview_lock:
            if self._overview is None:
                image = self._sample_overview() if self.is_overview_sampled else self._reduce(self._overview_region)
                self._overview = self._add_intensity_range(image)
            return self._overview

    @cached_property
    def content_hash(self) -> str:
        patch_hashes = [patch.content_hash for patch in self._grid_patches]
        return "slide:" + hashlib.sha256(f"{self._shape}{patch_hashes}".encode()).hexdigest()

    def read_region(self, region: PlaneRegion) -> Image:
        return self._reduce(region).replace_metadata(known_range=self.overview.known_range)

    @cached_property
    def _grid_patches(self) -> list[Image]:
        """Full-resolution patches on a regular grid. Projects store their hash, so their positions must not change."""
        rows, columns = (
            [(2 * index + 1) * size // (2 * _PATCH_GRID_SIDE) for index in range(_PATCH_GRID_SIDE)]
            for size in self._shape
        )
        return [self._read_cell(0, point, (_PATCH_SIDE, _PATCH_SIDE)) for point in product(rows, columns)]

    def _read_cell(self, level: int, point: tuple[int, int], cell_shape: tuple[int, int]) -> Image:
        """Decode the cell that holds the (row, column) `point`, in a grid of `cell_shape` cells over `level`."""
        height, width = self.level_shapes[level]
        top, left = (position - position % size for position, size in zip(point, cell_shape, strict=True))
        box = (left, top, min(left + cell_shape[1], width), min(top + cell_shape[0], height))
        return self._file.read_image(self._plane, level, box)

    def _add_intensity_range(self, overview: Image) -> Image:
        """Return `overview` with a range that covers full-resolution patches too, because averaging lowers peaks."""
        if self.template.known_range:
            return overview
        pixels = overview.pixels
        if overview.is_rgb and pixels.dtype == np.uint8 and (pixels[..., 0] != pixels[..., 1]).any():
            return overview.replace_metadata(known_range=overview.intensity_range)
        factor = self._overview_region.factor
        peaks = {divmod(int(channel.argmax()), overview.width) for channel in np.moveaxis(pixels, 2, 0)}
        patches = self._grid_patches + [
            self._read_cell(0, (row * factor, column * factor), (_PATCH_SIDE, _PATCH_SIDE))
            for row, column in sorted(peaks)
        ]
        values = np.concatenate(
            [
                image.pixels.reshape(-1, image.channel_count) if image.valid is None else image.pixels[image.valid]
                for image in (overview, *patches)
            ]
        )
        intensity_range = measure_intensity_range(values[:, None], None, overview.is_rgb, overview.bit_depth)
        return overview.replace_metadata(known_range=intensity_range)

    def _sample_overview(self) -> Image:
        """Return an overview that is interpolated between the means of evenly spaced tiles."""
        level_shape = self.level_shapes[self._overview_level]
        tile_count = min(max(_SAMPLED_PIXELS // math.prod(self._tile_shape), 4), _MAX_SAMPLED_TILES)
        spacing = math.sqrt(math.prod(level_shape) / tile_count)
        counts = [min(max(round(size / spacing), 1), tile_count) for size in level_shape]
        rows, columns = (
            [(2 * index + 1) * size // (2 * count) for index in range(count)]
            for size, count in zip(level_shape, counts, strict=True)
        )
        means = (
            (top, left, resize_image(self._read_cell(self._overview_level, (row, column), self._tile_shape), (1, 1)))
            for (top, row), (left, column) in product(enumerate(rows), enumerate(columns))
        )
        samples = self._assemble_blocks((len(rows), len(columns)), means)
        return resize_image(samples, self._overview_region.shape, cv2.INTER_LINEAR)

    def _select_level(self, factor: int) -> int:
        """Return the coarsest level whose pixels are no larger than `factor` full-resolution pixels."""
        scales = [max(scale_pair) for scale_pair in self._level_scales]
        # A scanner's level may be reduced by 4.001 instead of 4.
        return scales.index(max(scale for scale in scales if scale <= factor * 1.01))

    def _reduce(self, region: PlaneRegion) -> Image:
        """Return the pixels of `region`, without an intensity range."""
        if region.factor == 1:
            return self._file.read_image(self._plane, 0, region.box)
        height, width = region.shape
        check_plane_size(width, height, self.template.pixels.nbytes)
        return self._assemble_blocks(region.shape, self._read_reduced_blocks(region))

    def _read_reduced_blocks(self, region: PlaneRegion) -> Iterator[tuple[int, int, Image]]:
        """Yield (top, left, block) for the blocks of `region`, in the region's pixels."""
        level = self._select_level(region.factor)
        y_ratio, x_ratio = (region.factor / scale for scale in self._level_scales[level])
        block_side = max(int(_BLOCK_SIDE / max(y_ratio, x_ratio)), 1)
        first_row, first_column = region.box[1] // region.factor, region.box[0] // region.factor
        row_ranges = _split_range(first_row, region.shape[0], block_side)
        column_ranges = _split_range(first_column, region.shape[1], block_side)
        for (top, bottom), (left, right) in product(row_ranges, column_ranges):
            box = (round(left * x_ratio), round(top * y_ratio), round(right * x_ratio), round(bottom * y_ratio))
            block = resize_image(self._read_padded_box(level, box), (bottom - top, right - left))
            yield top - first_row, left - first_column, block

    def _read_padded_box(self, level: int, box: Box) -> Image:
        """Decode `box` of `level`, and repeat the last row and column where it extends past them."""
        height, width = self.level_shapes[level]
        left, top = min(box[0], width - 1), min(box[1], height - 1)
        right, bottom = max(box[2], left + 1), max(box[3], top + 1)
        image = self._file.read_image(self._plane, level, (left, top, min(right, width), min(bottom, height)))
        return pad_image(image, (bottom - top, right - left))

    def _assemble_blocks(self, shape: tuple[int, int], blocks: Iterable[tuple[int, int, Image]]) -> Image:
        """Return the image of `shape` that the (top, left, block) `blocks` cover."""
        pixels = np.empty((*shape, self.template.channel_count), self.template.pixels.dtype)
        valid = None
        for top, left, block in blocks:
            index = np.s_[top : top + block.height, left : left + block.width]
            pixels[index] = block.pixels
            if block.valid is not None:
                valid = np.ones(shape, bool) if valid is None else valid
                valid[index] = block.valid
        return replace(self.template, pixels=pixels, valid=valid)


def _split_range(start: int, length: int, step: int) -> list[tuple[int, int]]:
    """Split the `length` indices from `start` at the multiples of `step`, so that blocks share few tiles."""
    return list(pairwise([start, *range(start - start % step + step, start + length, step), start + length]))
