"""The attributes of objects as table columns."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.json_object import JsonObject
from segstudio.core.rescaling import MAX_EXACT_INTEGER

_COLLISION_PREFIX = "attribute_"


def add_attribute_columns(table: Table, attributes: Sequence[JsonObject]) -> Table:
    """Return `table` with a column for each name in `attributes`, which has an entry for each row.

    A name that another column has gets the prefix "attribute_", as often as it takes to be unique.
    """
    values_by_name: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, row_attributes in enumerate(attributes):
        for name, value in row_attributes.items() if row_attributes else ():
            if value is not None:
                values_by_name[name][row] = value
    extended_table = dict(table)
    for name, values in values_by_name.items():
        column_name = name
        while column_name in extended_table or (column_name != name and column_name in values_by_name):
            column_name = _COLLISION_PREFIX + column_name
        extended_table[column_name] = _create_column(values, len(attributes))
    return extended_table


def _create_column(values: Mapping[int, Any], row_count: int) -> Array:
    """Return the JSON `values`, keyed by row, as a column.

    A missing value is NaN among numbers, and otherwise None. Lists and objects become JSON text.
    """
    is_numeric = all(
        type(value) is float or (type(value) is int and abs(value) <= MAX_EXACT_INTEGER) for value in values.values()
    )
    if len(values) == row_count and (is_numeric or all(type(value) is bool for value in values.values())):
        return np.array(list(values.values()))
    column = np.full(row_count, np.nan if is_numeric else None)
    column[list(values)] = np.array(
        [
            json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
            for value in values.values()
        ],
        column.dtype,
    )
    return column
