"""Linking objects through slices and time points into tracks, by the overlap of their masks."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.parameters import Number
from segstudio.core.sequence_plane import SequencePlane
from segstudio.engine.masks.intersections import compute_intersection_areas
from segstudio.engine.runtime.context import RunContext

DEFAULT_MIN_OVERLAP = 0.1
"""The fraction of the smaller object that two objects must share to be linked."""
MIN_OVERLAP_KIND = Number(0, 1)
NO_TRACK = -1


class PlaneObjects(NamedTuple):
    """The objects of one plane."""

    masks: MaskBatch
    class_ids: Array | None = None
    """If set, only objects with equal entries are linked."""
    track_ids: Array | None = None
    """The id that each object keeps, or NO_TRACK."""


class _ObjectGroups:
    """A union-find structure over object indices, which never joins two groups that have different track ids."""

    def __init__(self, track_ids: Array) -> None:
        self._parents = list(range(len(track_ids)))
        self.track_ids: list[int] = track_ids.tolist()
        """The id of each group, at the index of its root."""

    def find_root(self, index: int) -> int:
        parents = self._parents
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def list_roots(self) -> Array:
        return np.fromiter(map(self.find_root, range(len(self._parents))), np.int64, len(self._parents))

    def merge_roots(self, root: int, other_root: int) -> bool:
        """Attach `other_root` to `root` unless their track ids differ, and return whether they were merged."""
        smaller_id, larger_id = sorted((self.track_ids[root], self.track_ids[other_root]))
        if smaller_id not in (NO_TRACK, larger_id):
            return False
        self._parents[other_root], self.track_ids[root] = root, larger_id
        return True


def link_objects(
    planes: Sequence[SequencePlane],
    read_objects: Callable[[int], PlaneObjects],
    context: RunContext,
    min_overlap: float = DEFAULT_MIN_OVERLAP,
    first_track_id: int = 1,
) -> list[Array]:
    """Return the track id of each object of each of `planes`. New ids count up from `first_track_id`.

    `read_objects(index)` returns the objects of `planes[index]`, and at most four planes' masks are held at a time.
    Only adjacent planes of one sequence are compared. Through Z, each object joins the one that it overlaps most on
    either neighbouring slice, so a solid may branch. Through time, solids are paired one to one by descending IoU.
    Both require an intersection of `min_overlap` times the size of the smaller one.
    """
    read_objects = lru_cache(maxsize=4)(read_objects)
    index_by_position = {(plane.sequence, plane.t, plane.z): index for index, plane in enumerate(planes)}
    areas, known_ids, offsets = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [0]
    slice_overlaps, time_overlaps = [], []
    for index, plane in enumerate(planes):
        context.report_progress(index / len(planes))
        objects = read_objects(index)
        areas.append(objects.masks.areas)
        known_ids.append(np.full(len(areas[-1]), NO_TRACK) if objects.track_ids is None else objects.track_ids)
        offsets.append(offsets[-1] + len(areas[-1]))
        previous_slice = index_by_position.get((plane.sequence, plane.t, plane.z - 1)) if plane.z else None
        previous_time = index_by_position.get((plane.sequence, plane.t - 1, plane.z)) if plane.t else None
        if previous_slice is not None:
            overlaps = _find_overlaps(read_objects(previous_slice), objects)
            slice_overlaps.append((previous_slice, index, _select_largest_overlaps(overlaps)))
        if previous_time is not None:
            time_overlaps.append((previous_time, index, _find_overlaps(read_objects(previous_time), objects)))

    def concatenate_overlaps(entries: Iterable[tuple[int, int, Array]]) -> Array:
        shifted = (rows + np.array([offsets[first], offsets[second], 0]) for first, second, rows in entries)
        return np.concatenate([np.empty((0, 3), np.int64), *shifted])

    all_areas, groups = np.concatenate(areas), _ObjectGroups(np.concatenate(known_ids))
    object_planes = [plane for plane, plane_areas in zip(planes, areas[1:], strict=True) for _ in plane_areas]
    _link_slices(groups, object_planes, all_areas, concatenate_overlaps(slice_overlaps), min_overlap)
    context.check_cancelled()
    _link_time_points(groups, object_planes, all_areas, concatenate_overlaps(time_overlaps), min_overlap)
    roots, new_ids = groups.list_roots().tolist(), count(first_track_id)
    for root in roots:
        if groups.track_ids[root] == NO_TRACK:
            groups.track_ids[root] = next(new_ids)
    return np.split(np.array(groups.track_ids, np.int64)[roots], offsets[1:])[:-1]


def _find_overlaps(first: PlaneObjects, second: PlaneObjects) -> Array:
    """Return (N, 3): an index in `first`, an index in `second`, and the area of their intersection."""
    first_count = len(first.masks.lengths)
    batch = MaskBatch(*map(np.concatenate, zip(first.masks, second.masks, strict=True)))
    group_indices = np.zeros(len(batch.lengths), np.int64)
    if first.class_ids is not None and second.class_ids is not None:
        group_indices = np.unique(np.concatenate([first.class_ids, second.class_ids]), return_inverse=True)[1]
    if not 0 < first_count < len(batch.lengths):
        return np.empty((0, 3), np.int64)
    rows = np.column_stack(compute_intersection_areas(batch, group_indices)).astype(np.int64)
    return rows[(rows[:, 0] < first_count) & (rows[:, 1] >= first_count)] - (0, first_count, 0)


def _select_largest_overlaps(overlaps: Array) -> Array:
    """Return the rows of `overlaps` that have the largest area for either of their two objects."""
    overlaps = overlaps[np.argsort(-overlaps[:, 2], kind="stable")]
    return overlaps[np.union1d(*(np.unique(overlaps[:, side], return_index=True)[1] for side in (0, 1)))]


def _list_known_pairs(groups: _ObjectGroups, scopes: Iterable[Hashable]) -> list[tuple[int, int]]:
    """Return index pairs that connect the groups with the same track id and the same entry of `scopes`."""
    first_indices: dict[tuple[Hashable, int], int] = {}
    return [
        (first_indices.setdefault((scope, track_id), index), index)
        for index, (scope, track_id) in enumerate(zip(scopes, groups.track_ids, strict=True))
        if track_id != NO_TRACK
    ]


def _link_slices(
    groups: _ObjectGroups, object_planes: Sequence[SequencePlane], areas: Array, overlaps: Array, min_overlap: float
) -> None:
    """Merge the objects of each time point into solids. `overlaps` is as `_find_overlaps` returns it."""
    overlaps = overlaps[overlaps[:, 2] >= min_overlap * areas[overlaps[:, :2]].min(axis=1)]
    known_pairs = _list_known_pairs(groups, ((plane.sequence, plane.t) for plane in object_planes))
    for first, second in known_pairs + overlaps[np.argsort(-overlaps[:, 2], kind="stable"), :2].tolist():
        groups.merge_roots(groups.find_root(first), groups.find_root(second))


def _link_time_points(
    groups: _ObjectGroups, object_planes: Sequence[SequencePlane], areas: Array, overlaps: Array, min_overlap: float
) -> None:
    """Merge the solids in `groups` into tracks, each of which has at most one solid at any time point."""
    if not len(overlaps):
        return
    roots = groups.list_roots()
    pairs, pair_indices = np.unique(roots[overlaps[:, :2]], axis=0, return_inverse=True)
    shared_volumes, volumes = np.bincount(pair_indices, overlaps[:, 2]), np.bincount(roots, areas)[pairs]
    order = np.argsort(-shared_volumes / (volumes.sum(axis=1) - shared_volumes), kind="stable")
    order = order[(shared_volumes >= min_overlap * volumes.min(axis=1))[order]]
    time_sets: dict[int, set[int | None]] = {}
    for pair in _list_known_pairs(groups, (plane.sequence for plane in object_planes)) + pairs[order].tolist():
        (times, root), (other_times, other_root) = sorted(
            ((time_sets.get(root) or {object_planes[root].t}, root) for root in map(groups.find_root, pair)),
            key=lambda item: -len(item[0]),
        )
        if times.isdisjoint(other_times) and groups.merge_roots(root, other_root):
            times |= other_times
            time_sets[root] = times
            time_sets.pop(other_root, None)
