"""The rules that find likely annotation mistakes. docs/reviewing.md states their thresholds."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.intersections import compute_intersection_areas
from segstudio.engine.masks.specks import find_isolated_specks
from segstudio.services.review.stray_vertices import compute_stray_vertex_columns

_MIN_DUPLICATE_IOU = 0.7
_MIN_SAME_CLASS_COVERAGE = 0.5
_MAX_TINY_AREA = 16
_MAX_TINY_MEDIAN_FRACTION = 0.1
_MIN_CLASS_SAMPLE_COUNT = 10
_MIN_OUTLIER_DEVIATIONS = 3.5
_MIN_OUTLIER_RATIO = 2.5
_MAD_TO_STANDARD_DEVIATION = 1.4826


class Mistake(StrEnum):
    """A kind of likely mistake."""

    DUPLICATE = "duplicate"
    OVERLAP = "overlap"
    SPECK = "speck"
    STRAY_VERTEX = "stray_vertex"
    TINY = "tiny"
    SIZE_OUTLIER = "size_outlier"


PARTNER_COLUMNS = {Mistake.DUPLICATE: "original_id", Mistake.OVERLAP: "overlap_id"}
"""The column with the id of the pair's other object, or 0."""


def compute_mistake_columns(objects: Sequence[ObjectRecord]) -> Table:
    """Return the columns that depend only on an object's own image. `objects` are in id order within each image.

    Of two duplicates only the later one is marked, so deleting every marked object keeps one of each.
    """
    masks = [record.mask for record in objects]
    batch = MaskBatch.from_masks(masks)
    ids, image_ids, class_ids = np.array([record[:3] for record in objects], np.int64).T
    is_crowd = np.array([bool(record.attributes and record.attributes.get("crowd")) for record in objects])
    first, second, shared_areas = compute_intersection_areas(batch, np.unique(image_ids, return_inverse=True)[1])
    areas = batch.areas
    ious = shared_areas / (areas[first] + areas[second] - shared_areas)
    is_same_class, is_similar = class_ids[first] == class_ids[second], ious >= _MIN_DUPLICATE_IOU
    is_duplicate = is_same_class & is_similar
    # An object may lie within one of another class, as a tie does on a person, or within a crowd.
    is_covered = shared_areas >= _MIN_SAME_CLASS_COVERAGE * np.minimum(areas[first], areas[second])
    is_overlap = np.where(is_same_class, is_covered & ~is_similar & ~is_crowd[first] & ~is_crowd[second], is_similar)
    table: Table = {"is_crowd": is_crowd}
    table["original_id"], table["original_iou"] = _select_partners(
        ids, second[is_duplicate], first[is_duplicate], ious[is_duplicate]
    )
    rows, partners = np.append(first[is_overlap], second[is_overlap]), np.append(second[is_overlap], first[is_overlap])
    table["overlap_id"], table["overlap_fraction"] = _select_partners(
        ids, rows, partners, np.tile(shared_areas[is_overlap], 2) / areas[rows]
    )
    table["overlap_iou"] = _select_partners(ids, rows, partners, np.tile(ious[is_overlap], 2))[1]
    for name, specks in zip(("speck_area", "pinhole_area"), find_isolated_specks(masks), strict=True):
        table[name] = np.zeros(len(objects), np.int64)
        table[name][list(specks)] = [mask.area for mask in specks.values()]
        table[name][is_crowd] = 0
    return table | compute_stray_vertex_columns([record.geometry for record in objects])


def find_mistakes(table: Table, class_rows: Sequence[Array]) -> tuple[dict[Mistake, Bools], Array]:
    """Return which rows of `table` have each kind of mistake, and the median area with which each was compared.

    `class_rows` holds the rows of each class. A class with few objects is compared with the whole project.
    """
    areas, is_crowd = table["area"], table["is_crowd"]
    median_areas, is_outlier = np.full(len(areas), np.median(areas)), np.zeros(len(areas), bool)
    for rows in class_rows:
        if len(rows := rows[~is_crowd[rows]]) >= _MIN_CLASS_SAMPLE_COUNT:
            median_areas[rows] = np.median(areas[rows])
            deviations = np.abs(np.log(areas[rows] / median_areas[rows]))
            limit = _MIN_OUTLIER_DEVIATIONS * _MAD_TO_STANDARD_DEVIATION * np.median(deviations)
            is_outlier[rows] = deviations > max(limit, np.log(_MIN_OUTLIER_RATIO))
    is_tiny = (areas <= _MAX_TINY_AREA) & (areas <= _MAX_TINY_MEDIAN_FRACTION * median_areas)
    return {
        Mistake.DUPLICATE: table["original_id"] > 0,
        Mistake.OVERLAP: table["overlap_id"] > 0,
        Mistake.SPECK: table["speck_area"] + table["pinhole_area"] > 0,
        Mistake.STRAY_VERTEX: table["spike_length"] + table["reversed_area"] > 0,
        Mistake.TINY: is_tiny,
        Mistake.SIZE_OUTLIER: is_outlier & ~is_tiny,
    }, median_areas


def compute_severities(mistake: Mistake, table: Table) -> Array:
    """Return a score for each row of `table`, which has `median_area`. It is higher where `mistake` is more likely."""
    match mistake:
        case Mistake.DUPLICATE:
            return table["original_iou"]
        case Mistake.OVERLAP:
            return table["overlap_iou"]
        case Mistake.SPECK:  # The pinhole term is below 1, so every stray component outranks it.
            return np.asarray(table["speck_area"] + table["pinhole_area"] / (table["pinhole_area"] + 1))
        case Mistake.STRAY_VERTEX:
            return np.asarray(np.maximum(table["spike_length"], np.sqrt(table["reversed_area"])))
        case Mistake.TINY | Mistake.SIZE_OUTLIER:
            return np.asarray(np.abs(np.log(table["area"] / table["median_area"])))


def format_mistake_reason(mistake: Mistake, table: Table, row: int, partner_class_name: str) -> str:
    """Return a few words on why `row` of `table`, which has the column `median_area`, is listed under `mistake`."""
    match mistake:
        case Mistake.DUPLICATE:
            return f"Copy, IoU {table['original_iou'][row]:.2f}"
        case Mistake.OVERLAP:
            fraction = table["overlap_fraction"][row]
            verb = f"{fraction:.0%} on" if fraction >= _MIN_SAME_CLASS_COVERAGE else "Covers"
            return f"{verb} {partner_class_name}"
        case Mistake.SPECK:
            speck_area, pinhole_area = table["speck_area"][row], table["pinhole_area"][row]
            if speck_area and pinhole_area:
                return "Stray + pinhole"
            return f"Stray {speck_area:,} px" if speck_area else f"Pinhole {pinhole_area:,} px"
        case Mistake.STRAY_VERTEX:
            return f"Spike {length:,.0f} px" if (length := table["spike_length"][row]) else "Self-intersects"
        case Mistake.TINY:
            return f"Only {table['area'][row]} px"
        case Mistake.SIZE_OUTLIER:
            ratio = float(table["area"][row] / table["median_area"][row])
            factor = max(ratio, 1 / ratio)
            return f"{factor:,.{int(factor < 10)}f}× {'larger' if ratio > 1 else 'smaller'}"


def _select_partners(ids: Array, rows: Array, partner_rows: Array, scores: Array) -> tuple[Array, Array]:
    """Return, for each of `ids`, the id and the score of its highest-scoring pair, or zeros if it is not in `rows`."""
    order = np.argsort(-scores, kind="stable")
    best_pairs = order[np.unique(rows[order], return_index=True)[1]]
    partner_ids, best_scores = np.zeros_like(ids), np.zeros(len(ids))
    partner_ids[rows[best_pairs]], best_scores[rows[best_pairs]] = ids[partner_rows[best_pairs]], scores[best_pairs]
    return partner_ids, best_scores
