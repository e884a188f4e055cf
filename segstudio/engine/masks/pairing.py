"""Pairing the objects of two frames one to one, within each class."""

from collections.abc import Iterable, Sequence

import numpy as np

from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import MaskRecord
from segstudio.engine.masks.interpolation import compute_centroid
from segstudio.engine.masks.intersections import compute_intersection_areas

_MIN_CLEAR_IOU = 0.25
_MAX_RELATIVE_DISTANCE = 2.0
"""How far apart the centroids of a pair may be, in units of the square root of their mean area."""


def pair_by_overlap(
    first: Sequence[MaskRecord], second: Sequence[MaskRecord], min_iou: float = _MIN_CLEAR_IOU
) -> list[tuple[int, int]]:
    """Return pairs of an index into `first` and one into `second` with an IoU of at least `min_iou`, the best first."""
    if not (first and second):
        return []
    records = [*first, *second]
    batch = MaskBatch.from_masks([record.mask for record in records])
    class_indices = np.unique([record.class_id for record in records], return_inverse=True)[1]
    rows, columns, areas = compute_intersection_areas(batch, class_indices)
    ious = areas / (batch.areas[rows] + batch.areas[columns] - areas)
    indices = np.flatnonzero((rows < len(first)) & (columns >= len(first)) & (ious >= min_iou))
    indices = indices[np.argsort(-ious[indices], kind="stable")]
    return _select_disjoint_pairs(zip(rows[indices].tolist(), (columns[indices] - len(first)).tolist(), strict=True))


def pair_by_overlap_or_distance(first: Sequence[MaskRecord], second: Sequence[MaskRecord]) -> list[tuple[int, int]]:
    """Return the index pairs of the records that overlap, and then those of the others that are near each other.

    A record that is the only one of its class on both sides is paired at any distance.
    """
    with IMPORT_LOCK:
        from scipy.spatial import KDTree

    candidates = []
    for class_id in {record.class_id for record in first} & {record.class_id for record in second}:
        rows, columns = (
            [index for index, record in enumerate(records) if record.class_id == class_id]
            for records in (first, second)
        )
        tree = KDTree([compute_centroid(second[column].mask) for column in columns])
        distances, neighbours = tree.query(
            [compute_centroid(first[row].mask) for row in rows], list(range(1, min(len(columns), 4) + 1))
        )
        for (index, rank), distance in np.ndenumerate(distances):
            row, column = rows[index], columns[neighbours[index, rank]]
            size = ((first[row].mask.area + second[column].mask.area) / 2) ** 0.5
            if distance <= _MAX_RELATIVE_DISTANCE * size or len(rows) == len(columns) == 1:
                candidates.append((distance, row, column))
    near_pairs = ((row, column) for _, row, column in sorted(candidates))
    return _select_disjoint_pairs([*pair_by_overlap(first, second, 0), *near_pairs])


def _select_disjoint_pairs(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return each of `pairs` that shares no index with an earlier selected one."""
    columns_by_row, used_columns = dict[int, int](), set[int]()
    for row, column in pairs:
        if row not in columns_by_row and column not in used_columns:
            columns_by_row[row] = column
            used_columns.add(column)
    return list(columns_by_row.items())
