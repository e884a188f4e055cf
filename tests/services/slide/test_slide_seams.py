"""Resolving detections on which adjacent tiles disagree."""

import numpy as np

from segstudio.core.mask import EMPTY_MASK
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.slide.seams import resolve_seams
from segstudio.engine.slide.tiles import TileDetections


def resolve_boxes(boxes_by_origin, is_truncated=False):
    """Return the final masks of 100-pixel tiles, which have the given boxes as objects."""
    tiles = []
    for (x, y), boxes in boxes_by_origin.items():
        batch = MaskBatch.from_masks(list(map(create_box_mask, boxes)))
        tiles.append(
            ((x, y, x + 100, y + 100), TileDetections(batch, np.full(len(boxes), is_truncated), EMPTY_MASK, False))
        )
    return [mask for objects in resolve_seams(tiles) for mask in objects.batch.masks[: objects.own_count]]


def test_resolve_seams_drops_duplicates_and_trims_overlaps():
    masks = resolve_boxes(
        {
            (0, 0): [(90, 90, 110, 110)],
            (100, 0): [(91, 90, 111, 110), (108, 80, 128, 100)],
            (100, 100): [(92, 92, 108, 108)],
        }
    )
    first = create_box_mask((90, 90, 110, 110))
    assert masks == [first, create_box_mask((108, 80, 128, 100)) - first]


def test_resolve_seams_joins_object_that_is_longer_than_tiles():
    masks = resolve_boxes(
        {(0, 0): [(40, 20, 50, 110)], (0, 100): [(40, 90, 50, 210)], (0, 200): [(40, 190, 50, 280)]}, is_truncated=True
    )
    assert masks == [create_box_mask((40, 20, 50, 280))]
