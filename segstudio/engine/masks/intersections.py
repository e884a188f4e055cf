"""The intersection areas of many masks, in time proportional to their spans and the overlaps between those."""

from itertools import pairwise

import numpy as np

from segstudio.core.arrays import Array, concatenate_ranges
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import ROW_STRIDE
from segstudio.core.mask_batch import MaskBatch

_MAX_BLOCK_SPAN_PAIRS = 1 << 20


def compute_intersection_areas(batch: MaskBatch, group_indices: Array) -> tuple[Array, Array, Array]:
    """Return the indices `first` < `second` and the shared pixel count of each intersecting pair of masks in `batch`.

    Only masks with the same entry of `group_indices`, which numbers their images from 0, are compared.
    """
    with IMPORT_LOCK:
        from scipy.sparse import csr_array

    mask_count, owners = len(batch.lengths), batch.mask_indices[::2]
    group_stride = (batch.span_bounds.max(initial=0) // ROW_STRIDE + 1) * ROW_STRIDE
    shifts = group_indices[owners] * group_stride
    order = np.argsort(batch.span_bounds[::2] + shifts, kind="stable")
    starts, stops = ((batch.span_bounds[side::2] + shifts)[order] for side in (0, 1))
    owners = owners[order]
    # In the order of their starts, a span overlaps exactly the following spans that start before its stop.
    pair_counts = starts.searchsorted(stops) - np.arange(1, len(starts) + 1)
    spans = np.flatnonzero(pair_counts)
    block_indices = pair_counts[spans].cumsum() // _MAX_BLOCK_SPAN_PAIRS
    totals = csr_array((mask_count, mask_count), dtype=np.int64)
    for start, stop in pairwise([*np.unique(block_indices, return_index=True)[1], len(spans)]):
        block = spans[start:stop]
        earlier, later = block.repeat(pair_counts[block]), concatenate_ranges(block + 1, block + 1 + pair_counts[block])
        lengths = np.minimum(stops[earlier], stops[later]) - starts[later]
        pairs = np.minimum(owners[earlier], owners[later]), np.maximum(owners[earlier], owners[later])
        totals += csr_array((lengths, pairs), totals.shape)
    entries = totals.tocoo()
    return entries.row, entries.col, entries.data
