"""Filtering, grouping and sorting an object index into the list that Review shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.json_object import JsonObject
from segstudio.engine.masks.linking import NO_TRACK
from segstudio.services.measurement.attribute_columns import add_attribute_columns
from segstudio.services.project.sequence_lookup import locate_planes
from segstudio.services.review.dismissals import match_dismissed_rows
from segstudio.services.review.mistakes import PARTNER_COLUMNS, Mistake, compute_severities, find_mistakes
from segstudio.services.review.object_index import ObjectIndex, ProjectSnapshot, find_rows

_HISTOGRAM_BIN_COUNT = 14
DEFAULT_LISTED_SCORE = 0.3
"""Lower than the threshold for accepting, so that the uncertain suggestions on both sides of it are listed."""


@dataclass(frozen=True)
class SuggestionGroup:
    """The pending suggestions of the class `class_id`, or of all classes."""

    class_id: int | None = None


type Group = Mistake | SuggestionGroup | int | None
"""The objects with a likely mistake, some suggestions, the objects of the class with an id, or all objects."""


class SortSource(StrEnum):
    """Where the values of a sort key come from."""

    SEVERITY = "severity"
    SCORE = "score"
    IMAGE = "image"
    CLASS = "class"
    SHAPE = "shape"
    ATTRIBUTE = "attribute"
    PIXELS = "pixels"


class SortKey(NamedTuple):
    """What the objects are sorted by: a source, and the name of a column or an attribute in it."""

    source: SortSource = SortSource.IMAGE
    name: str = ""


class ListingQuery(NamedTuple):
    """Which objects are listed, and in which order."""

    group: Group = None
    sort_key: SortKey = SortKey()
    is_descending: bool = False
    min_score: float = DEFAULT_LISTED_SCORE
    """Suggestions with a lower score are omitted."""
    image_paths: Sequence[str] = ()
    """The order of the images. Other images follow by path, unless `is_filtered` omits them."""
    is_filtered: bool = False


class AreaSummary(NamedTuple):
    """The number of objects in a group, and their areas in pixels."""

    object_count: int
    minimum: int
    median: int
    maximum: int
    histogram: Array
    """Counts in logarithmic bins, which are the same for every class."""


class ObjectListing(NamedTuple):
    """The result of a ListingQuery. The counts cover the images that pass its filter."""

    snapshot: ProjectSnapshot
    query: ListingQuery
    table: Table
    """The index's table with `median_area`."""
    rows: Array
    """The rows of `table` to show, in order."""
    partner_rows: Array
    """For each of `rows`, the row of the pair's other object, or -1."""
    sort_values: Array | None
    """The sorted measurement or attribute in each row of `table`."""
    summaries: Mapping[int | None, AreaSummary]
    """By class id, and under None for all classes. A class without objects is absent."""
    mistake_counts: Mapping[Mistake, int]
    attribute_names: Sequence[str]
    dismissed_counts: Mapping[Mistake, int]
    """The number of objects in the whole project that each list of mistakes omits."""

    @property
    def ids(self) -> Array:
        """The id of each listed object, in order."""
        return self.table["id"][self.rows]


def create_listing(
    index: ObjectIndex, pixel_index: ObjectIndex, snapshot: ProjectSnapshot, query: ListingQuery
) -> ObjectListing:
    """Return the objects of `index` that `query` selects. Objects without a sort value come last in either order."""
    table, no_rows = dict(index.table), np.empty(0, np.int64)
    if not len(table["id"]):
        return ObjectListing(snapshot, query, table, no_rows, no_rows, None, {}, {}, (), {})
    image_ranks = rank_images(table["image_id"], snapshot, query)
    class_ranks = find_rows(np.array(list(snapshot.classes), np.int64), table["class_id"])
    is_listed = (image_ranks >= 0) & (class_ranks >= 0)
    class_order = table["class_id"].argsort(kind="stable")
    class_ids, class_starts = np.unique(table["class_id"][class_order], return_index=True)
    class_rows = np.split(class_order, class_starts[1:])
    mistakes, table["median_area"] = find_mistakes(table, class_rows)
    mistakes[Mistake.SIZE_OUTLIER] = _select_worst_of_tracks(mistakes[Mistake.SIZE_OUTLIER], table, snapshot)
    dismissed_counts = {}
    for mistake, is_found in mistakes.items():
        is_dismissed = match_dismissed_rows(snapshot.dismissals, mistake, table, is_found)
        mistakes[mistake], dismissed_counts[mistake] = is_found & ~is_dismissed, int(is_dismissed.sum())
    group_rows = {None: np.arange(len(is_listed))} | dict(zip(class_ids.tolist(), class_rows, strict=True))
    bin_edges = np.geomspace(table["area"].min(), table["area"].max() + 1, _HISTOGRAM_BIN_COUNT + 1)
    summaries = {
        group: _summarise_areas(areas, bin_edges)
        for group, rows in group_rows.items()
        if len(areas := table["area"][rows[is_listed[rows]]])
    }
    group = query.group
    rows = np.flatnonzero(mistakes[group]) if isinstance(group, Mistake) else group_rows.get(group, no_rows)
    rows = rows[is_listed[rows]]
    ids = table["id"][rows]
    partner_ids = table[PARTNER_COLUMNS[group]][rows] if group in PARTNER_COLUMNS else np.zeros_like(ids)
    attributes = {text: JsonObject(text) for text in dict.fromkeys(table["attributes"].tolist())}
    sort_values = _get_sort_values(table, pixel_index.table, attributes, query.sort_key)
    if sort_values is not None:
        ranks = _convert_to_ranks(sort_values[rows])
    elif query.sort_key.source == SortSource.SEVERITY and isinstance(group, Mistake):
        ranks = compute_severities(group, table)[rows]
    elif query.sort_key.source == SortSource.CLASS:
        ranks = np.array([item.position for item in snapshot.classes.values()], np.int64)[class_ranks[rows]]
    else:
        ranks = image_ranks[rows]
    pair_ids = np.where(partner_ids > 0, np.minimum(ids, partner_ids), ids)  # Keeps the objects of a pair adjacent.
    order = np.lexsort((ids, pair_ids, image_ranks[rows], -ranks if query.is_descending else ranks))
    return ObjectListing(
        snapshot,
        query,
        table,
        rows[order],
        find_rows(table["id"], partner_ids[order]),
        sort_values,
        summaries,
        {mistake: int(np.count_nonzero(is_found & is_listed)) for mistake, is_found in mistakes.items()},
        sorted({name for values in attributes.values() for name in values}),
        dismissed_counts,
    )


def rank_images(image_ids: Array, snapshot: ProjectSnapshot, query: ListingQuery) -> Array:
    """Return the position of each of `image_ids` in the order of `query`, or -1 if the image is omitted."""
    positions = {path: position for position, path in enumerate(query.image_paths)}
    records = [
        record for record in snapshot.image_records.values() if record.path in positions or not query.is_filtered
    ]
    records.sort(key=lambda record: (positions.get(record.path, len(positions)), record.path, record.plane))
    return find_rows(np.array([record.id for record in records], np.int64), image_ids)


def _summarise_areas(areas: Array, bin_edges: Array) -> AreaSummary:
    histogram = np.histogram(areas, bin_edges)[0]
    return AreaSummary(len(areas), int(areas.min()), round(np.median(areas)), int(areas.max()), histogram)


def _get_sort_values(
    table: Table, pixel_table: Table, attributes: Mapping[str, JsonObject], sort_key: SortKey
) -> Array | None:
    """Return the value of `sort_key` in each row of `table`, or None if it is no measurement or attribute."""
    source, name = sort_key
    if source == SortSource.SHAPE:
        return table[name]
    if source == SortSource.PIXELS and name in pixel_table:
        return np.append(pixel_table[name], np.nan)[find_rows(pixel_table["id"], table["id"])]
    if source == SortSource.ATTRIBUTE:
        positions = {text: position for position, text in enumerate(attributes)}
        values = add_attribute_columns({}, list(attributes.values())).get(name, np.full(len(positions), np.nan))
        return values[[positions[text] for text in table["attributes"].tolist()]]
    return None


def _convert_to_ranks(values: Array) -> Array:
    """Return floats that sort like `values`, with NaN for None. Numbers precede text."""
    if values.dtype != object:
        return values.astype(np.float64)

    def get_sort_key(value: Any) -> tuple[bool, Any]:
        return isinstance(value, str), value.casefold() if isinstance(value, str) else value

    distinct_values = sorted(set(values.tolist()) - {None}, key=get_sort_key)
    ranks = {value: rank for rank, value in enumerate(distinct_values)}
    return np.array([ranks.get(value, np.nan) for value in values.tolist()], np.float64)


def _select_worst_of_tracks(is_outlier: Bools, table: Table, snapshot: ProjectSnapshot) -> Bools:
    """Return `is_outlier` with only the most extreme row of each track, such as that of a distant car."""
    rows = np.flatnonzero(is_outlier & (table["track_id"] != NO_TRACK))
    severities = compute_severities(Mistake.SIZE_OUTLIER, {name: table[name][rows] for name in ("area", "median_area")})
    records = {image_id: snapshot.image_records[image_id] for image_id in table["image_id"][rows].tolist()}
    located_planes = locate_planes(snapshot.image_directory, records.values())
    sequences = {key: plane.position.sequence for key, plane in located_planes.items() if plane.position}
    worst_rows = {}
    for row in rows[severities.argsort(kind="stable")].tolist():
        image_key = records[table["image_id"][row]].image_key
        worst_rows[sequences.get(image_key, image_key), table["track_id"][row]] = row
    is_selected = is_outlier & (table["track_id"] == NO_TRACK)
    is_selected[list(worst_rows.values())] = True
    return np.asarray(is_selected)
