"""Many masks in one array, so that an operation on all of them takes one numpy call instead of one per mask."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, as_read_only, concatenate_ranges
from segstudio.core.mask import EMPTY_MASK, ROW_STRIDE, Mask
from segstudio.core.safe_reading import decompress_zlib

# zlib's fastest level, which `Mask.compressed_spans` uses, has a compression ratio of at most 230.
_MAX_COMPRESSION_RATIO = 250
_BASE_BUDGET_BYTES = 64 * 2**20


class MaskBatch(NamedTuple):
    """The concatenated spans of several masks."""

    span_bounds: Array
    """The `Mask.span_bounds` of all masks, concatenated."""
    lengths: Array
    """The number of `span_bounds` entries of each mask."""

    @classmethod
    def from_masks(cls, masks: Sequence[Mask]) -> MaskBatch:
        """Return the batch of `masks`, in their order."""
        bounds = [mask.span_bounds for mask in masks]
        return cls(
            np.concatenate([EMPTY_MASK.span_bounds, *bounds]), np.fromiter(map(len, bounds), np.int64, len(bounds))
        )

    @classmethod
    def from_compressed_spans(cls, blobs: Sequence[bytes], shape: tuple[int, int]) -> MaskBatch:
        """Decode `blobs`, each of which is a `Mask.compressed_spans`.

        Raise ValueError unless each is a valid, non-empty mask within an image of `shape`.
        """
        buffers = []
        remaining_bytes = _BASE_BUDGET_BYTES + _MAX_COMPRESSION_RATIO * sum(map(len, blobs))
        for blob in blobs:
            # Limit the output to the largest possible mask of this shape: 12 bytes for every second pixel.
            buffers.append(decompress_zlib(blob, min(6 * shape[0] * (shape[1] + 1), remaining_bytes)))
            remaining_bytes -= len(buffers[-1])
        if not buffers:
            return cls.from_masks([])
        span_counts = np.array([len(buffer) // 12 for buffer in buffers])
        if not span_counts.all():
            raise ValueError("a mask is empty")
        deltas = np.concatenate([np.frombuffer(buffer, "<i4").reshape(3, -1) for buffer in buffers], axis=1)
        ys, starts, stops = (compute_segmented_cumsum(row, span_counts) for row in deltas)
        batch = cls(np.column_stack([ys * ROW_STRIDE + starts, ys * ROW_STRIDE + stops]).ravel(), 2 * span_counts)
        is_ascending = np.diff(batch.span_bounds, prepend=0) > 0
        is_ascending[batch.offsets] = True
        is_in_image = (
            ys.min() >= 0 and starts.min() >= 0 and ys.max() < shape[0] and 0 < stops.min() <= stops.max() <= shape[1]
        )
        if not (is_in_image and is_ascending.all()):
            raise ValueError(f"a mask's spans are out of order, or outside the image's shape {shape}")
        return batch

    @property
    def offsets(self) -> Array:
        """The index in `span_bounds` at which each mask starts."""
        return self.lengths.cumsum() - self.lengths

    @property
    def mask_indices(self) -> Array:
        """The index of the mask to which each entry of `span_bounds` belongs."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @property
    def masks(self) -> list[Mask]:
        span_bounds = as_read_only(self.span_bounds)
        return [Mask(span_bounds[start:stop]) for start, stop in pairwise([0, *self.lengths.cumsum().tolist()])]

    @property
    def areas(self) -> Array:
        """The pixel count of each mask. No mask may be empty."""
        return np.add.reduceat(self.span_bounds[1::2] - self.span_bounds[::2], self.offsets // 2)

    @property
    def boxes(self) -> Array:
        """(N, 4): the bounding box of each mask. No mask may be empty."""
        xs = self.span_bounds & (ROW_STRIDE - 1)
        offsets = self.offsets
        top = self.span_bounds[offsets] // ROW_STRIDE
        bottom = self.span_bounds[offsets + self.lengths - 1] // ROW_STRIDE + 1
        return np.column_stack([np.minimum.reduceat(xs, offsets), top, np.maximum.reduceat(xs, offsets), bottom])

    def select_masks(self, is_selected: Array) -> MaskBatch:
        """Return the batch of the masks for which `is_selected` (N,) is true."""
        return MaskBatch(self.span_bounds[is_selected.repeat(self.lengths)], self.lengths[is_selected])

    def transpose_masks(self, max_side: int, check_size: Callable[[int], None] = lambda _: None) -> MaskBatch:
        """Return the masks with x and y swapped. Neither side of their image exceeds `max_side` pixels.

        A vertical span starts or stops wherever a row differs from the previous row. `check_size` is called with the
        number of resulting span bounds before they are allocated, and may raise.
        """
        bit_count = max_side.bit_length()
        if len(self.lengths) >> (62 - 2 * bit_count):  # The keys below would overflow.
            return MaskBatch.from_masks(
                [MaskBatch.from_masks([mask]).transpose_masks(max_side, check_size).masks[0] for mask in self.masks]
            )
        coordinate_mask = (1 << bit_count) - 1
        # A key packs (mask index, y, x), and after the swap below (mask index, x, y).
        keys = (self.mask_indices << bit_count | self.span_bounds >> 32) << bit_count | self.span_bounds & (
            ROW_STRIDE - 1
        )
        changes = np.sort(np.concatenate([keys, keys + (1 << bit_count)]), kind="stable")
        check_size(int((changes[1::2] - changes[::2]).sum()))
        keys = concatenate_ranges(changes[::2], changes[1::2])
        keys = np.sort(
            keys >> 2 * bit_count << 2 * bit_count
            | (keys & coordinate_mask) << bit_count
            | keys >> bit_count & coordinate_mask
        )
        lengths = np.diff(keys.searchsorted(np.arange(len(self.lengths) + 1) << 2 * bit_count))
        return MaskBatch((keys >> bit_count & coordinate_mask) << 32 | keys & coordinate_mask, lengths)


def compute_segmented_cumsum(values: Array, lengths: Array) -> Array:
    """Return the cumulative sums of `values`, restarting in each consecutive segment of `lengths`."""
    sums = np.zeros(len(values) + 1, np.int64)
    values.cumsum(dtype=np.int64, out=sums[1:])
    return sums[1:] - sums[lengths.cumsum() - lengths].repeat(lengths)
