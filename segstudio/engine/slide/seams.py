"""Resolving the seams between a slide's tiles, so that each object is kept once and no two overlap.

It applies the rules of `pipeline.tiling` to the masks of three rows of tiles, instead of a label image of the slide.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from segstudio.core.mask import EMPTY_MASK, ROW_STRIDE, Box, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.masks.boxes import compute_bounding_box, create_box_mask, find_overlapping_boxes, pad_box
from segstudio.engine.masks.morphology import split_components
from segstudio.engine.pipeline.tiling import is_continuation, is_duplicate
from segstudio.engine.slide.tiles import RING_MARGIN, TileDetections

_MAX_JOINED_SIDE = 3072
"""A longer object stays in parts, which bounds the memory for measuring it."""


class TileObjects(NamedTuple):
    """The final objects of one tile."""

    batch: MaskBatch
    """The tile's own objects, followed by those of other tiles that may touch their rings."""
    own_count: int


def resolve_seams(tiles: Iterable[tuple[Box, TileDetections]]) -> Iterator[TileObjects]:
    """Yield the objects of each of `tiles` that has any. `tiles` are (core, detections) in raster order.

    Of two detections that mostly coincide, the earlier is kept. The parts of a truncated object are joined.
    """
    finished_row: list[_Tile] = []
    previous_row: list[_Tile] = []
    for _, row_detections in groupby(tiles, lambda item: item[0][1]):
        row: list[_Tile] = []
        for _, detections in row_detections:
            if len(detections.batch.lengths):
                tile = _Tile(detections)
                tile.resolve_overlaps(previous_row + row)
                row.append(tile)
        yield from _collect_objects(previous_row, finished_row + previous_row + row)
        finished_row, previous_row = previous_row, row
    yield from _collect_objects(previous_row, finished_row + previous_row)


class _Tile:
    """The objects that one tile holds so far. A removed one has an empty mask and a box of zeros."""

    def __init__(self, detections: TileDetections) -> None:
        self.masks = detections.batch.masks
        self.boxes = detections.batch.boxes
        self.is_truncated = detections.is_truncated.copy()
        self.bounds = compute_bounding_box(self.boxes)

    def resolve_overlaps(self, earlier_tiles: list[_Tile]) -> None:
        """Remove, trim or join each object that overlaps one of `earlier_tiles`."""
        rivals = [(tile, index) for tile, indices in _find_objects(earlier_tiles, self.bounds) for index in indices]
        if not rivals:
            return
        overlaps = np.array([find_overlapping_boxes(self.boxes, tile.boxes[index]) for tile, index in rivals])
        # A truncated rival that is joined moves into this tile, where later objects must still find it.
        successors: dict[_ObjectKey, _ObjectKey] = {}
        for index in np.flatnonzero(overlaps.any(axis=0)).tolist():
            keys = []
            for row in np.flatnonzero(overlaps[:, index]):
                key = rivals[row]
                while key in successors:
                    key = successors[key]
                keys.append(key)
            successors |= dict.fromkeys(self._resolve_object(index, list(dict.fromkeys(keys))), (self, index))
        self.bounds = compute_bounding_box(self.boxes[self.boxes[:, 2] > 0])

    def _resolve_object(self, index: int, rivals: list[_ObjectKey]) -> list[_ObjectKey]:
        """Remove or trim the object `index` where it overlaps `rivals`. Return those that it absorbs."""
        mask = remainder = self.masks[index]
        joined_keys, joined_mask, duplicate_area = [], EMPTY_MASK, 0
        for tile, rival_index in rivals:
            rival, previous_area = tile.masks[rival_index], remainder.area
            remainder -= rival
            overlap = previous_area - remainder.area
            is_continued = tile.is_truncated[rival_index] and is_continuation(
                overlap, mask.area, (rival & create_box_mask(self.bounds)).area
            )
            if overlap and is_continued:
                joined_keys.append((tile, rival_index))
                joined_mask |= rival
            else:
                duplicate_area += overlap
        left, top, right, bottom = (union := remainder | joined_mask).box
        if is_duplicate(duplicate_area, mask.area):
            self._set_mask(index, EMPTY_MASK)
        elif joined_keys and max(right - left, bottom - top) <= _MAX_JOINED_SIDE:
            for tile, rival_index in joined_keys:
                tile._set_mask(rival_index, EMPTY_MASK)
            self._set_mask(index, union)
            self.is_truncated[index] = True
            return joined_keys
        elif remainder.area < mask.area:
            self._set_mask(index, split_components(remainder)[0] if remainder else remainder)
        return []

    def _set_mask(self, index: int, mask: Mask) -> None:
        self.masks[index], self.boxes[index] = mask, mask.box


type _ObjectKey = tuple[_Tile, int]


def _find_objects(tiles: list[_Tile], box: Box) -> Iterator[tuple[_Tile, list[int]]]:
    """Yield those of `tiles` that reach into `box`, each with the indices of its objects whose boxes do."""
    for index in np.flatnonzero(find_overlapping_boxes(np.reshape([tile.bounds for tile in tiles], (-1, 4)), box)):
        yield tiles[index], np.flatnonzero(find_overlapping_boxes(tiles[index].boxes, box)).tolist()


def _collect_objects(row: list[_Tile], nearby_tiles: list[_Tile]) -> Iterator[TileObjects]:
    """Yield the objects of each tile of `row` that has any, with their neighbours among `nearby_tiles`."""
    for tile in row:
        if masks := list(filter(None, tile.masks)):
            box = pad_box(tile.bounds, RING_MARGIN, (ROW_STRIDE, ROW_STRIDE))
            neighbours = [
                other.masks[index]
                for other, indices in _find_objects(nearby_tiles, box)
                if other is not tile
                for index in indices
            ]
            yield TileObjects(MaskBatch.from_masks(masks + neighbours), len(masks))
