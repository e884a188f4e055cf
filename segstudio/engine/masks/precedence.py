"""Resolving the overlaps of many masks at once."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import concatenate_ranges
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch


def subtract_earlier_masks(masks: Sequence[Mask]) -> list[Mask]:
    """Return each of `masks` without the pixels of those before it.

    All span bounds divide the rows into intervals, and each interval goes to the first mask that covers it.
    """
    batch = MaskBatch.from_masks(masks)
    positions, position_indices = np.unique(batch.span_bounds, return_inverse=True)
    first_intervals, stop_intervals = position_indices[::2], position_indices[1::2]
    owners = np.full(len(positions), len(masks))
    np.minimum.at(
        owners,
        concatenate_ranges(first_intervals, stop_intervals),
        batch.mask_indices[::2].repeat(stop_intervals - first_intervals),
    )
    run_starts = np.flatnonzero(np.diff(owners, prepend=len(masks)))
    spans = np.column_stack([positions[run_starts[:-1]], positions[run_starts[1:]]])
    span_owners = owners[run_starts[:-1]]
    lengths = 2 * np.bincount(span_owners, minlength=len(masks))[: len(masks)]
    return MaskBatch(spans[np.argsort(span_owners, kind="stable")].ravel(), lengths).masks
