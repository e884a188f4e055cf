"""Cutting the large images of an export into tiles, each with its part of the objects."""

import posixpath
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from segstudio.core.annotation import compute_drawing_order
from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.image import Image
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.mask import Box
from segstudio.core.slide import PlaneRegion, read_region
from segstudio.engine.masks.boxes import contains_box, create_box_mask
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import ClassMask, ExportImage
from segstudio.services.exchange.image_copies import ImageCopier
from segstudio.services.exchange.source_image import SourceImage

DEFAULT_TILE_SIZE = 1024
"""The side of a slide's tiles if `tile_size` is unset."""


class TileGrid(NamedTuple):
    """Square tiles of `size` pixels from the top-left corner. Those at the right and bottom edges may be smaller."""

    size: int
    overlap: int
    includes_empty: bool

    def list_starts(self, length: int, start: int, stop: int) -> range:
        """Return the start of each tile, along a side of `length`, that meets the interval from `start` to `stop`."""
        stride = self.size - self.overlap
        return range(
            max((start - self.size) // stride + 1, 0) * stride, min(stop, max(length - self.overlap, 1)), stride
        )


class Tile(NamedTuple):
    """A `box` of the `plane` of a file, and its objects in the tile's own coordinates."""

    plane: int
    box: Box
    export_image: ExportImage


def cut_tiles(image: ExportImage, grid: TileGrid, context: RunContext, flattens_overlaps: bool) -> list[Tile]:
    """Return the tiles of `image` in row order. Time depends on the objects, unless `grid` includes empty tiles.

    With `flattens_overlaps`, the objects' order from back to front is fixed first, since clipping changes their areas.
    """
    (height, width), objects = image.shape, list(image.objects)
    if flattens_overlaps:
        order = compute_drawing_order(
            np.array([item.mask.area for item in objects]), [item.z_order for item in objects]
        )
        objects = [item._replace(z_order=rank) for item, rank in zip(objects, order.argsort().tolist(), strict=True)]

    def list_boxes(box: Box) -> Iterator[Box]:
        for top, left in product(grid.list_starts(height, box[1], box[3]), grid.list_starts(width, box[0], box[2])):
            yield left, top, min(left + grid.size, width), min(top + grid.size, height)

    objects_by_box: dict[Box, list[ClassMask]] = defaultdict(list)
    if grid.includes_empty:
        objects_by_box |= {box: [] for box in list_boxes((0, 0, width, height))}
    for item in objects:
        for box in list_boxes(item.mask.box):
            context.check_cancelled()
            if (part := _clip_object(item, box)).mask:
                objects_by_box[box].append(part._replace(number=len(objects_by_box[box]) + 1))
    tiles = []
    for box in sorted(objects_by_box, key=lambda box: (box[1], box[0])):
        stem, shape = f"{image.stem}_x{box[0]}_y{box[1]}", (box[3] - box[1], box[2] - box[0])
        name = stem + posixpath.splitext(image.name)[1]
        tile_image = ExportImage(name, stem, shape, objects_by_box[box], image.split, attributes=image.attributes)
        tiles.append(Tile(image.plane, box, tile_image))
    return tiles


def copy_tiles(
    tiles: Sequence[Tile], source: SourceImage, copier: ImageCopier, context: RunContext
) -> list[tuple[ExportImage, str]]:
    """Write the `tiles` of one file, and return what `ImageCopier.copy_planes` does. A slide is read by box."""
    copies = _write_tiles(tiles, source, copier, context)
    # A receipt names a tile by its written file, since the tile's earlier name is that of no file.
    return [(copy._replace(original_name=""), note) for copy, note in copies]


def _write_tiles(
    tiles: Sequence[Tile], source: SourceImage, copier: ImageCopier, context: RunContext
) -> list[tuple[ExportImage, str]]:
    planes = list(dict.fromkeys(tile.plane for tile in tiles))
    tile_context = replace(context, thread_count=1)
    if len(planes) == 1:
        with closing(source.open_planes(planes)) as opened_planes:
            plane = next(opened_planes)

            def copy_tile(tile: Tile) -> tuple[ExportImage, str]:
                pixels = read_region(plane, PlaneRegion(tile.box))
                tile_source = SourceImage.from_image(pixels)._replace(path=None)
                return copier.copy_planes([tile.export_image], tile_source, tile_context)[0]

            return context.map(copy_tile, tiles)

    def read_tiles(_: Iterable[int]) -> Generator[Image]:
        boxes_by_plane = {
            plane: [tile.box for tile in group] for plane, group in groupby(tiles, lambda tile: tile.plane)
        }
        for boxes, plane in zip(boxes_by_plane.values(), source.open_planes(boxes_by_plane), strict=True):
            yield from (read_region(plane, PlaneRegion(box)) for box in boxes)

    # One call for all the tiles of a stack converts them to 8 bits with one intensity range.
    tile_source = SourceImage(None, len(tiles), read_tiles)
    return copier.copy_planes([tile.export_image for tile in tiles], tile_source, tile_context)


def _clip_object(item: ClassMask, box: Box) -> ClassMask:
    """Return the part of `item` in `box`, relative to that box. A polygon that is cut becomes a mask."""
    left, top, right, bottom = box
    mask, geometry = item.mask, item.geometry
    is_inside = contains_box(box, mask.box)
    if not is_inside:
        mask = create_box_mask(box) & mask
    if geometry.kind == GeometryKind.BOX:
        corners = np.clip(geometry.rings[0], (left, top), (right, bottom)).tolist()
        geometry = Geometry(GeometryKind.BOX, (tuple(map(tuple, corners)),))
    elif not is_inside:
        geometry = MASK_GEOMETRY
    return item._replace(
        mask=mask.translate(-left, -top), geometry=geometry.translate(-left, -top), source_fields=EMPTY_JSON
    )
