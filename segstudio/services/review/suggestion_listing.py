"""Filtering and sorting a suggestion index into the list that Review shows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.services.review.listing import (
    ListingQuery,
    ObjectListing,
    SortKey,
    SortSource,
    SuggestionGroup,
    rank_images,
)
from segstudio.services.review.object_index import ObjectIndex, ProjectSnapshot, find_rows

SUGGESTION_SORT_KEYS = (
    SortKey(SortSource.SCORE),
    SortKey(SortSource.CLASS),
    SortKey(SortSource.SHAPE, "area"),
    SortKey(SortSource.IMAGE),
)


class SuggestionListing(NamedTuple):
    """The pending suggestions that a ListingQuery selects. The counts cover the images that pass its filter."""

    snapshot: ProjectSnapshot
    query: ListingQuery
    table: Table
    rows: Array
    """The rows of `table` to show, in order. It is empty unless the query's group is a SuggestionGroup."""
    class_counts: Mapping[int, int]
    """The number of suggestions with at least `query.min_score`, by the id of each class that has any suggestion."""
    low_score_count: int
    """The number of the group's suggestions below `query.min_score`."""

    @property
    def ids(self) -> Array:
        """The id of each listed suggestion, in order."""
        return self.table["id"][self.rows]

    def move_to_front(self, pinned_ids: Array) -> SuggestionListing:
        """Return the listing with those of the unique `pinned_ids` that it has first, in the order of `pinned_ids`."""
        ids = self.ids
        is_pinned = np.isin(ids, pinned_ids)
        order = find_rows(pinned_ids, ids[is_pinned]).argsort()
        return self._replace(rows=np.concatenate([self.rows[is_pinned][order], self.rows[~is_pinned]]))


type Listing = ObjectListing | SuggestionListing


def create_suggestion_listing(
    index: ObjectIndex, snapshot: ProjectSnapshot, query: ListingQuery, retained_ids: Array
) -> SuggestionListing:
    """Return the suggestions of `index` that `query` selects. Those with `retained_ids` may have any class.

    Equal sort values are ordered by ascending score, and then by image.
    """
    table, group = index.table, query.group
    if not len(table["id"]):
        return SuggestionListing(snapshot, query, table, np.empty(0, np.int64), {}, 0)
    image_ranks = rank_images(table["image_id"], snapshot, query)
    classes = sorted(snapshot.classes.values(), key=lambda item: item.position)
    class_ranks = find_rows(np.array([item.id for item in classes], np.int64), table["class_id"])
    is_listed, has_min_score = (image_ranks >= 0) & (class_ranks >= 0), table["score"] >= query.min_score
    counts = np.bincount(class_ranks[is_listed & has_min_score], minlength=len(classes))
    class_counts = {classes[rank].id: int(counts[rank]) for rank in np.unique(class_ranks[is_listed])}
    if not isinstance(group, SuggestionGroup):
        return SuggestionListing(snapshot, query, table, np.empty(0, np.int64), class_counts, 0)
    if group.class_id is not None:
        is_listed &= (table["class_id"] == group.class_id) | np.isin(table["id"], retained_ids)
    rows = np.flatnonzero(is_listed & has_min_score)
    ranks_by_source = {SortSource.CLASS: class_ranks, SortSource.SHAPE: table["area"], SortSource.IMAGE: image_ranks}
    ranks = ranks_by_source.get(query.sort_key.source, table["score"])[rows]
    keys = table["id"][rows], image_ranks[rows], table["score"][rows], -ranks if query.is_descending else ranks
    low_score_count = int(np.count_nonzero(is_listed)) - len(rows)
    return SuggestionListing(snapshot, query, table, rows[np.lexsort(keys)], class_counts, low_score_count)
