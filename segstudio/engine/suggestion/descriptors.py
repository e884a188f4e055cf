"""The appearance and shape of masks, by which proposals are compared with labelled objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.suggestion.tile import CELL_COUNT, Tile, reduce_to_patches

_PART_COUNT = 6
_RING_SIGMA = 1.0


class Descriptors(NamedTuple):
    """One row for each mask."""

    inside: Floats
    """The mean patch feature inside it."""
    ring: Floats
    """The mean patch feature around it."""
    colours: Floats
    """Its mean CIELAB colour."""
    shapes: Floats
    """The logarithms of its size and of its aspect ratio and elongation, and the share of its ellipse that it fills."""
    parts: Floats
    """(N, _PART_COUNT, FEATURE_COUNT): the features of patches spread over it. Empty for proposals."""

    @classmethod
    def from_coverage(cls, tile: Tile, coverage: Floats, size_unit: float, has_parts: bool = False) -> Descriptors:
        """Describe the masks of `coverage` in `tile`. `size_unit` is the number of pixels per unit of size."""
        weights, ring_weights = compute_patch_weights(coverage)
        cells = normalize_sums(coverage.reshape(-1, CELL_COUNT**2))
        xs, ys = (np.indices((CELL_COUNT,) * 2)[::-1].reshape(2, -1) * tile.cell_size[:, None]).astype(np.float32)
        x, y, xx, yy, xy = (cells @ np.column_stack([xs, ys, xs * xs, ys * ys, xs * ys])).astype(float).T
        cell_variances = tile.cell_size**2 / 12
        xx, yy = (
            np.maximum(value, 0) + extra for value, extra in zip((xx - x * x, yy - y * y), cell_variances, strict=True)
        )
        axis_product = np.sqrt(np.maximum(xx * yy - (xy - x * y) ** 2, cell_variances.prod()))
        areas = np.maximum(coverage.sum(axis=(1, 2)), 0.25) * tile.cell_size.prod()
        shapes = [
            np.log(np.sqrt(areas) / size_unit),
            np.log(xx / yy) / 2,
            np.log((xx + yy) / (2 * axis_product)),
            np.minimum(areas / (4 * np.pi * axis_product), 1),
        ]
        # Quantiles of the cumulative weight, in raster order, run from the top of a mask to its bottom.
        quantiles = (np.arange(_PART_COUNT * has_parts) + 0.5) / _PART_COUNT
        part_indices = (normalize_sums(weights**3).cumsum(axis=1)[:, None, :-1] < quantiles[:, None]).sum(axis=2)
        return cls(
            normalize_sums(weights**2) @ tile.features,
            normalize_sums(ring_weights) @ tile.features,
            cells @ tile.colours,
            np.column_stack(shapes).astype(np.float32),
            tile.features[part_indices].astype(np.float16),
        )

    @classmethod
    def concatenate(cls, groups: Sequence[Descriptors]) -> Descriptors:
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def select_rows(self, index: Array) -> Descriptors:
        return Descriptors(*(array[index] for array in self))


def compute_patch_weights(coverage: Floats, ring_sigma: float = _RING_SIGMA) -> tuple[Floats, Floats]:
    """Return the (N, GRID_SIZE²) coverage of patches by each mask of `coverage`, and by a ring around it."""
    weights = reduce_to_patches(coverage)
    return weights, reduce_to_patches(coverage, ring_sigma) * (1 - weights.clip(0, 1)) ** 2


def normalize_sums(weights: Array) -> Array:
    """Return the non-negative `weights` with each row scaled to a sum of 1, unless it is zero."""
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12))


def compute_cosines(first: Array, second: Array, centre: Array | float = 0) -> Array:
    """Return the (N, M) cosines of the angles at `centre` between the rows of `first` and of `second`."""
    first, second = (normalize_lengths(rows - centre) for rows in (first, second))
    return np.asarray(first @ second.T)


def normalize_lengths(rows: Array) -> Array:
    """Return `rows` scaled to unit length, unless they are zero."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6))
