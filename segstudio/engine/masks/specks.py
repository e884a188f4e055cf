"""Finding specks, which are stray components and pinholes of a few pixels, and removing those that an edit creates.

An edit preserves existing specks, so painted and imported pixels stay exact. The cost is linear in the span count.
"""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Bools, concatenate_ranges
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import EMPTY_MASK, ROW_STRIDE, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.masks.boxes import create_box_mask

SPECK_AREA = 8
"""Up to this area in pixels, a component or a hole is a speck."""

# In a large object the limit is this fraction of its area, up to _MAX_SPECK_AREA.
_SPECK_FRACTION, _MAX_SPECK_AREA = 0.005, 32
# In a tiny object it is at most this fraction, so that the object can still be created and split.
_TINY_OBJECT_FRACTION = 0.2
# Rasterising a polygon's thin tips and slits leaves components and holes within this many pixels of its boundary.
_MIN_STRAY_DISTANCE, _MIN_PINHOLE_DISTANCE = 5, 2


def remove_new_specks(before: Mask, after: Mask, keep: Mask = EMPTY_MASK, blocked: Mask = EMPTY_MASK) -> Mask:
    """Return `after` without the specks that the edit from `before` created. A non-empty mask stays non-empty.

    Components that overlap `keep` stay, and so do holes that overlap `blocked`.
    """
    after = after - find_new_specks(before, after, keep) or after
    return after | find_new_pinholes(before, after, blocked)


def find_new_specks(before: Mask, after: Mask, keep: Mask = EMPTY_MASK, max_area: float | None = None) -> Mask:
    """Return the tiny components of `after` that contain or border a changed pixel, and do not overlap `keep`.

    `max_area` replaces the usual limit on their area in pixels.
    """
    if not after or after == before:
        return EMPTY_MASK
    max_area = _get_area_limit(before, after) if max_area is None else max_area
    labels, is_small = _label_small_components(after, max_area, diagonal=True)
    return _select_changed(after, labels, is_small, before, after, keep, diagonal=True)


def find_new_pinholes(before: Mask, after: Mask, blocked: Mask = EMPTY_MASK) -> Mask:
    """Return the tiny holes of `after` that contain or border a changed pixel, and do not overlap `blocked`."""
    left, top, right, bottom = after.box
    # Only a row with two spans can cross a hole, which rules out most small masks cheaply.
    if np.diff(after.span_bounds[::2] // ROW_STRIDE).all() or after == before:
        return EMPTY_MASK
    gaps = create_box_mask(after.box) - after
    labels, is_small = _label_small_components(gaps, _get_area_limit(before, after), diagonal=False)
    ys, xs = np.divmod(gaps.span_bounds.reshape(-1, 2), ROW_STRIDE)
    is_small[labels[(ys[:, 0] == top) | (ys[:, 0] == bottom - 1) | (xs[:, 0] == left) | (xs[:, 1] == right)]] = False
    return _select_changed(gaps, labels, is_small, before, after, blocked, diagonal=False)


def find_isolated_specks(masks: Sequence[Mask]) -> tuple[dict[int, Mask], dict[int, Mask]]:
    """Return the stray components and the pinholes of the non-empty `masks`, each by the index of a mask that has any.

    Those within _MIN_STRAY_DISTANCE or _MIN_PINHOLE_DISTANCE pixels of a larger component or gap are omitted.
    """
    batch = MaskBatch.from_masks(masks)
    # A mask with exactly one span in each row of its box has one component and no hole.
    boxes = batch.boxes
    is_regular = np.diff(batch.span_bounds[::2] // ROW_STRIDE, prepend=0) == 1
    is_regular[batch.offsets // 2] = True
    indices = np.unique(batch.mask_indices[::2][~is_regular])
    if not len(indices):
        return {}, {}
    # The masks are stacked vertically in one Mask, so that each step below is a single call for all of them.
    batch = MaskBatch.from_masks([masks[index] for index in indices.tolist()])
    left, top, right, bottom = boxes[indices].T
    heights = bottom - top + 2 * _MIN_STRAY_DISTANCE + 2
    first_rows = heights.cumsum() - heights
    shifts = (first_rows + _MIN_STRAY_DISTANCE + 1 - top) * ROW_STRIDE + 1
    stacked = Mask(batch.span_bounds + shifts.repeat(batch.lengths))
    frame_columns = np.column_stack([left, right + 2]).repeat(heights, axis=0)
    frame_bounds = (np.arange(heights.sum())[:, None] * ROW_STRIDE + frame_columns).ravel()
    # Each mask lies strictly inside its frame, so their merged bounds are those of the difference.
    background = Mask(np.sort(np.concatenate([frame_bounds, stacked.span_bounds]), kind="stable"))
    max_areas = np.minimum(_TINY_OBJECT_FRACTION * batch.areas, _MAX_SPECK_AREA)

    def find_small_components(mask: Mask, distance: int, diagonal: bool) -> dict[int, Mask]:
        neighbourhood = [(dy, distance) for dy in range(-distance, distance + 1)]
        labels, spans = label_spans(mask, diagonal), mask.span_bounds.reshape(-1, 2)
        owners = first_rows.searchsorted(spans[:, 0] // ROW_STRIDE, "right") - 1
        is_small = np.bincount(labels, spans[:, 1] - spans[:, 0])[labels] <= max_areas[owners]
        contact_counts = _count_contacts(_select_spans(mask, is_small), _select_spans(mask, ~is_small), neighbourhood)
        is_speck = is_small & ~np.isin(labels, labels[is_small][contact_counts > 0])
        is_speck &= np.bincount(owners, ~is_small)[owners] > 0  # A mask of only small components keeps them all.
        owners, starts = np.unique(owners[is_speck], return_index=True)
        groups = np.split(spans[is_speck], starts)[1:]
        return {
            int(indices[owner]): Mask(group.ravel() - shifts[owner])
            for owner, group in zip(owners, groups, strict=True)
        }

    return (
        find_small_components(stacked, _MIN_STRAY_DISTANCE, diagonal=True),
        find_small_components(background, _MIN_PINHOLE_DISTANCE, diagonal=False),
    )


def select_components(mask: Mask, seeds: Mask) -> Mask:
    """Return the 8-connected components of `mask` that overlap `seeds`."""
    if not mask:
        return mask
    labels = label_spans(mask, diagonal=True)
    return _select_spans(mask, np.isin(labels, labels[_count_contacts(mask, seeds, [(0, 0)]) > 0]))


def _get_area_limit(before: Mask, after: Mask) -> float:
    """Return the maximum area in pixels of a speck, for an object that changes from `before` to `after`."""
    area = max(before.area, after.area)
    return min(max(SPECK_AREA, _SPECK_FRACTION * area), _MAX_SPECK_AREA, _TINY_OBJECT_FRACTION * area)


def _label_small_components(mask: Mask, max_area: float, diagonal: bool) -> tuple[Array, Bools]:
    """Return each span's component label, and whether each component has at most `max_area` pixels."""
    labels = label_spans(mask, diagonal)
    return labels, np.bincount(labels, mask.span_bounds[1::2] - mask.span_bounds[::2]) <= max_area


def _select_changed(
    mask: Mask, labels: Array, is_small: Bools, before: Mask, after: Mask, exempt: Mask, diagonal: bool
) -> Mask:
    """Return the small components of `mask` at a pixel where `before` and `after` differ, unless `exempt` overlaps."""
    if not is_small.any():
        return EMPTY_MASK
    neighbourhood = [(0, 1), (-1, int(diagonal)), (1, int(diagonal))]
    is_changed = np.bincount(labels, _count_contacts(mask, (before - after) | (after - before), neighbourhood)) > 0
    is_exempt = np.bincount(labels, _count_contacts(mask, exempt, [(0, 0)])) > 0
    return _select_spans(mask, (is_small & is_changed & ~is_exempt)[labels])


def _select_spans(mask: Mask, is_selected: Bools) -> Mask:
    return Mask(mask.span_bounds.reshape(-1, 2)[is_selected].ravel())


def _find_contacts(mask: Mask, other: Mask, dy: int, padding: int) -> tuple[Array, Array]:
    """Return, per span of `mask` moved by `dy` rows and padded by `padding`, the index range of `other`'s spans."""
    starts = mask.span_bounds[::2] + dy * ROW_STRIDE - padding
    stops = mask.span_bounds[1::2] + dy * ROW_STRIDE + padding
    return other.span_bounds[1::2].searchsorted(starts, "right"), other.span_bounds[::2].searchsorted(stops)


def _count_contacts(mask: Mask, other: Mask, neighbourhood: list[tuple[int, int]]) -> Array:
    """Return, per span of `mask`, how many spans of `other` it touches, over each (dy, padding) of `neighbourhood`."""
    contacts = (_find_contacts(mask, other, dy, padding) for dy, padding in neighbourhood)
    return np.sum([stop - first for first, stop in contacts], axis=0)


def label_spans(mask: Mask, diagonal: bool) -> Array:
    """Return each span's component label, with 8-connectivity if `diagonal` and otherwise 4-connectivity."""
    with IMPORT_LOCK:
        from scipy.sparse import csgraph, csr_array

    first, stop = _find_contacts(mask, mask, 1, int(diagonal))
    neighbours = concatenate_ranges(first, stop)
    graph = csr_array((np.ones(len(neighbours)), neighbours, np.append(0, (stop - first).cumsum())), (len(first),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]
