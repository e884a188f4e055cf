"""Converting the physical columns of a batch's statistics tables to one unit."""

import csv
import io
import re
from collections.abc import Iterable

from segstudio.engine.measure.column_names import choose_table_unit, get_unit_conversions

_AREA_COLUMN_PATTERN = re.compile(r"(?:^|,)area_(\w+)2(?=,)")


def choose_common_unit(tables: Iterable[str]) -> str | None:
    """Return the unit for the CSV `tables`, or None if they do not mix convertible units."""
    return choose_table_unit(map(_get_table_unit, tables))


def convert_table_unit(table: str, target_unit: str) -> str:
    """Return the CSV `table` with its physical columns in `target_unit`, or unchanged if they are not convertible."""
    if not (conversions := get_unit_conversions(_get_table_unit(table), target_unit)):
        return table
    header, *rows = csv.reader(split_table_lines(table))
    for index, column in enumerate(header):
        if column in conversions:
            header[index], factor = conversions[column]
            for row in rows:
                row[index] = str(float(f"{float(row[index]) * factor:.14g}"))
    csv.writer(buffer := io.StringIO()).writerows([header, *rows])
    return buffer.getvalue()


def split_table_lines(table: str) -> list[str]:
    """Return the lines of the CSV `table`. `str.splitlines` would also split a class name that has U+2028."""
    return table.removesuffix("\r\n").split("\r\n")


def _get_table_unit(table: str) -> str:
    """Return the unit in the column names of the CSV `table`, or "" if it has no physical columns."""
    match = _AREA_COLUMN_PATTERN.search(table.partition("\r\n")[0])
    return match[1] if match else ""
