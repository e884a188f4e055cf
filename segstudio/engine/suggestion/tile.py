"""A tile of an image with its patch features, and masks sampled on its grid of cells."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.dino.features import encode_colours
from segstudio.engine.dino.model import GRID_SIZE
from segstudio.engine.masks.boxes import get_box_slices
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import LOGITS_SIZE
from segstudio.engine.sam.colours import render_colours
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.suggestion.matching import MaskSet
from segstudio.engine.suggestion.position_basis import remove_position
from segstudio.engine.suggestion.types import LabelledImage

CELL_COUNT = LOGITS_SIZE // 2
"""Masks are compared as their coverage of this many cells along each side of a tile."""

_cache = WorkCache(384 * 2**20)


class ImageHandle:
    """An image that is loaded only if something about it is not cached. `key` identifies its pixels."""

    def __init__(self, key: str, shape: tuple[int, int], load_image: Callable[[], Image]) -> None:
        self.key, self.shape, self.load_image = key, shape, cache(load_image)

    @classmethod
    def from_image(cls, image: Image) -> ImageHandle:
        return cls(image.content_hash, image.shape, lambda: image)

    @classmethod
    def from_labelled(cls, image: LabelledImage) -> ImageHandle:
        return cls(image.key, image.shape, image.load_image)

    def get_or_compute(
        self, key: Hashable, compute: Callable[[], Sequence[Array]], context: RunContext
    ) -> Sequence[Array]:
        """Return the arrays cached in memory under `key` for this image, or else `compute()`."""
        return _cache.get_or_compute(
            (self.key, key), compute, lambda arrays: sum(array.nbytes for array in arrays), context.check_cancelled
        )


@dataclass(frozen=True, eq=False)
class Tile:
    """One `box` of an image."""

    image: ImageHandle
    box: CropBox
    features: Floats
    """(GRID_SIZE², FEATURE_COUNT) unit vectors."""
    colours: Floats
    """(CELL_COUNT², 3) CIELAB colours."""

    @classmethod
    def from_box(cls, image: ImageHandle, box: CropBox, context: RunContext) -> Tile:
        def encode_tile() -> list[Array]:
            colours = render_colours(image.load_image(), get_box_slices(box), context)
            cells = cv2.resize(colours, (CELL_COUNT, CELL_COUNT), interpolation=cv2.INTER_AREA)
            return [
                remove_position(encode_colours(colours, context).reshape(GRID_SIZE**2, -1)),
                cv2.cvtColor(cells / np.float32(255), cv2.COLOR_RGB2Lab).reshape(-1, 3),
            ]

        return cls(image, box, *image.get_or_compute(box, encode_tile, context))

    @property
    def cell_size(self) -> Array:
        """The width and height of a cell in image pixels."""
        return np.divide(self.box.size, CELL_COUNT)

    def select_overlapping_masks(self, masks: Sequence[Mask]) -> list[Mask]:
        """Return the `masks` whose boxes overlap the tile."""
        return [masks[index] for index in MaskSet(masks).find_indices_in_box(self.box)]

    def compute_coverage(self, masks: Sequence[Mask]) -> Floats:
        """Return (N, CELL_COUNT, CELL_COUNT): the fraction of each cell that each of `masks` covers."""
        samples = [self.box.create_mask_prompt(mask) > 0 for mask in masks]
        return reduce_to_cells(np.array(samples, bool).reshape(-1, LOGITS_SIZE, LOGITS_SIZE))


def reduce_to_cells(samples: Bools) -> Floats:
    """Return the coverage of cells by (N, LOGITS_SIZE, LOGITS_SIZE) `samples`."""
    rows = samples[:, ::2].view(np.uint8) + samples[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) * np.float32(0.25)


def reduce_to_patches(coverage: Floats, sigma: float = 0) -> Floats:
    """Return (N, GRID_SIZE²): the coverage of patches by the `coverage` of cells, blurred by `sigma` patches."""
    matrix = _create_reduction_matrix(sigma)
    return np.asarray(matrix @ coverage @ matrix.T).reshape(-1, GRID_SIZE**2)


@cache
def _create_reduction_matrix(sigma: float) -> Array:
    matrix = cv2.resize(np.eye(CELL_COUNT, dtype=np.float32), (CELL_COUNT, GRID_SIZE), interpolation=cv2.INTER_AREA)
    return cv2.sepFilter2D(matrix, -1, np.ones(1), cv2.getGaussianKernel(13, sigma)) if sigma else matrix
