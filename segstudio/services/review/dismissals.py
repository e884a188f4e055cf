"""The likely mistakes that the user has dismissed, which are stored in a project property."""

from collections.abc import Mapping

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.json_object import JsonObject
from segstudio.services.project.project import Transaction
from segstudio.services.review.mistakes import PARTNER_COLUMNS, Mistake

DISMISSALS_PROPERTY = "dismissed_mistakes"


def match_dismissed_rows(dismissals: JsonObject, mistake: Mistake, table: Table, is_found: Bools) -> Bools:
    """Return for each row of `table` whether `is_found` is set and `dismissals` has its current entry for `mistake`."""
    is_dismissed = np.zeros_like(is_found)
    if dismissals:
        entries = _create_entries(mistake, table, np.flatnonzero(is_found))
        is_dismissed[is_found] = [dismissals.get(key) == value for key, value in entries.items()]
    return is_dismissed


def dismiss_mistakes(transaction: Transaction, mistake: Mistake, table: Table, rows: Array) -> None:
    """Stage the dismissal of `mistake` for `rows` of `table`, and for the other object of each overlapping pair."""
    if mistake == Mistake.OVERLAP:
        ids, partner_ids = table["id"], table[PARTNER_COLUMNS[mistake]]
        rows = np.union1d(rows, np.flatnonzero(np.isin(ids, partner_ids[rows]) & np.isin(partner_ids, ids[rows])))
    dismissals = transaction.project.get_property(DISMISSALS_PROPERTY)
    _store_entries(transaction, {**dismissals, **_create_entries(mistake, table, rows)})


def restore_mistakes(transaction: Transaction, mistake: Mistake) -> None:
    """Stage the removal of every dismissal of `mistake`."""
    dismissals = transaction.project.get_property(DISMISSALS_PROPERTY)
    _store_entries(transaction, {key: value for key, value in dismissals.items() if not key.startswith(f"{mistake}/")})


def _store_entries(transaction: Transaction, entries: Mapping[str, object]) -> None:
    transaction.project.set_property(transaction, DISMISSALS_PROPERTY, JsonObject.from_mapping(entries))


def _create_entries(mistake: Mistake, table: Table, rows: Array) -> dict[str, list[int]]:
    """Return the property's key and value for each of `rows`. An edit that changes the value ends the dismissal."""
    names = ["class_id", "mask_checksum", *([PARTNER_COLUMNS[mistake]] if mistake in PARTNER_COLUMNS else [])]
    values = np.column_stack([table[name][rows] for name in names]).tolist()
    return {f"{mistake}/{key}": value for key, value in zip(table["id"][rows].tolist(), values, strict=True)}
