"""The statistics of one labelled image: its patch moments, and the descriptors of its objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask import Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.descriptors import Descriptors
from segstudio.engine.suggestion.patch_model import PatchMoments
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.tile import Tile, reduce_to_patches
from segstudio.engine.suggestion.types import LabelledImage

_MAX_DESCRIBED_COUNT = 48
"""Of one class on one image."""


class ImageStatistics(NamedTuple):
    """The statistics of one labelled image."""

    moments: PatchMoments
    examples: Descriptors
    example_class_ids: Array
    negatives: Descriptors

    @classmethod
    def from_tiles(
        cls, labelled: LabelledImage, tiles: Sequence[Tile], scale: ObjectScale, context: RunContext
    ) -> ImageStatistics:
        """Return the statistics of `labelled` in its `tiles`."""
        class_ids = sorted(set(labelled.class_ids))
        unions = [Mask.from_union(labelled.list_masks(class_id)) for class_id in class_ids]
        negative_union = Mask.from_union(labelled.negative_masks)
        moments = []
        for tile in tiles:
            context.check_cancelled()
            coverage = reduce_to_patches(tile.compute_coverage([*unions, negative_union])).clip(0, 1)
            known_weights = coverage.sum(axis=0).clip(1 if labelled.is_complete else labelled.unlabelled_weight, 1)
            class_coverage = dict(zip(class_ids, coverage[:-1], strict=True))
            moments.append(PatchMoments.from_patches(tile.features, known_weights, class_coverage))
        described = [
            index
            for class_id in class_ids
            for index in sample_evenly(np.flatnonzero(np.equal(labelled.class_ids, class_id)), _MAX_DESCRIBED_COUNT)
        ]
        negatives = sample_evenly(np.arange(len(labelled.negative_masks)), _MAX_DESCRIBED_COUNT)
        return cls(
            PatchMoments.add_up(moments),
            describe_masks([labelled.masks[index] for index in described], tiles, scale),
            np.array(labelled.class_ids, np.int64)[described],
            describe_masks([labelled.negative_masks[index] for index in negatives], tiles, scale),
        )

    @property
    def byte_count(self) -> int:
        """The total size of the arrays."""
        arrays = self.moments.products, *self.moments.class_products.values(), *self.examples, *self.negatives
        return sum(array.nbytes for array in arrays)


def describe_masks(masks: Sequence[Mask], tiles: Sequence[Tile], scale: ObjectScale) -> Descriptors:
    """Return the descriptors of `masks`, each in the one of `tiles` that `choose_tiles` gives it."""
    tile_indices = choose_tiles(masks, tiles)
    unit = scale.get_unit(tiles[0].image.shape)
    groups = [
        Descriptors.from_coverage(
            tile,
            tile.compute_coverage([masks[index] for index in np.flatnonzero(tile_indices == tile_index).tolist()]),
            unit,
            True,
        )
        for tile_index, tile in enumerate(tiles)
    ]
    return Descriptors.concatenate(groups).select_rows(np.argsort(np.argsort(tile_indices, kind="stable")))


def choose_tiles(masks: Sequence[Mask], tiles: Sequence[Tile]) -> Array:
    """Return for each of `masks` the index of the first of `tiles` that holds the most of its box."""
    boxes = np.array([mask.box for mask in masks]).reshape(-1, 1, 4)
    tile_boxes = np.array([tile.box for tile in tiles])
    sides = np.minimum(boxes[..., 2:], tile_boxes[:, 2:]) - np.maximum(boxes[..., :2], tile_boxes[:, :2])
    return np.asarray(sides.clip(0).prod(axis=2).argmax(axis=1))


def sample_evenly(values: Array, max_count: int) -> Array:
    """Return at most `max_count` of `values`, at equal intervals."""
    return values[np.linspace(0, len(values) - 1, min(len(values), max_count)).astype(int)]
