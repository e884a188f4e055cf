"""Validation of a project database. SQLite itself lets any column hold a value of any type."""

import reprlib
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from segstudio.core.geometry import GeometryKind
from segstudio.core.image import MAX_PIXELS
from segstudio.core.json_object import JsonObject
from segstudio.core.records import MaskRecord, ObjectRecord, SuggestionState
from segstudio.io.filesystem.directories import is_valid_path
from segstudio.io.project.migrations import FORMATS, create_schema, get_column_defaults, read_format_version
from segstudio.io.project.schema import TABLES, Row, bind_row, insert_rows

_MAX_ID = 2**62
_MAX_SLIDE_PIXELS = 10**12
# Views are never queried, and ANALYZE adds SQLite's internal statistics tables.
_DEFINITIONS_QUERY = (
    "SELECT sql FROM sqlite_master WHERE type != 'view' AND sql NOT NULL AND name NOT GLOB 'sqlite_stat[1-4]'"
)
_format_value = reprlib.Repr(maxstring=80, maxother=80).repr


class _ColumnRule(NamedTuple):
    requirement: str
    """The words after "must be" in the error message."""
    condition: str
    """An SQL expression that is true for a valid value, with `{0}` in place of the column."""


def _create_range_rule(minimum: int, maximum: int) -> _ColumnRule:
    return _ColumnRule(
        f"an integer from {minimum:,} to {maximum:,}", f"{_INTEGER.condition} AND {{0}} BETWEEN {minimum} AND {maximum}"
    )


def _create_choice_rule(choices: Iterable[str]) -> _ColumnRule:
    literals = ", ".join(f"'{choice}'" for choice in choices)
    return _ColumnRule(f"one of {literals}", f"{{0}} IN ({literals})")


_TEXT = _ColumnRule("text", "typeof({0}) = 'text'")
_INTEGER = _ColumnRule("an integer", "typeof({0}) = 'integer'")
_POSITIVE_INTEGER = _ColumnRule("a positive integer", f"{_INTEGER.condition} AND {{0}} > 0")
_ID = _create_range_rule(1, _MAX_ID)
_FLAG = _create_range_rule(0, 1)
_MASK_RECORD_RULES = {
    "id": _ID,
    "sheet_id": _INTEGER,
    "class_id": _INTEGER,
    "area": _create_range_rule(1, _MAX_SLIDE_PIXELS),
    "geometry": _create_choice_rule(GeometryKind),
    "outline": _TEXT,
    "attributes": _TEXT,
    "track_id": _ColumnRule("an integer or NULL", "typeof({0}) IN ('integer', 'null')"),
    "source_fields": _TEXT,
}
_JSON_COLUMNS = {"attribute_definitions", "attributes", "source_fields", "outline"}

# The rules of the latest format, in the order in which they are checked. `sheets.state` has a CHECK constraint. Masks,
# the JSON of objects and suggestions, and the content of pinned runs are validated when their image is opened.
_COLUMN_RULES = {
    "settings": {"name": _TEXT, "value": _TEXT},
    "classes": {
        "id": _ID,
        "position": _create_range_rule(0, _MAX_ID),
        "name": _TEXT,
        "colour": _create_range_rule(0, 0xFFFFFF),
        "key": _ColumnRule("a digit or empty text", f"{_TEXT.condition} AND (key = '' OR key GLOB '[0-9]')"),
        "attribute_definitions": _TEXT,
        "source_fields": _TEXT,
        "hidden": _FLAG,
        "locked": _FLAG,
    },
    "sheets": {
        "id": _ID,
        "path": _TEXT,
        "planes": _POSITIVE_INTEGER,
        "plane": _ColumnRule(
            "an integer from 0 to planes - 1", f"{_INTEGER.condition} AND plane BETWEEN 0 AND planes - 1"
        ),
        "width": _POSITIVE_INTEGER,
        "height": _POSITIVE_INTEGER,
        "width * height": _create_range_rule(1, _MAX_SLIDE_PIXELS),
        "max(width, height)": _create_range_rule(1, MAX_PIXELS),
        "file_size": _INTEGER,
        "modified": _INTEGER,
        "pixel_hash": _TEXT,
        "split": _TEXT,
        "attributes": _TEXT,
        "source_fields": _TEXT,
    },
    "objects": {**_MASK_RECORD_RULES, "z_order": _INTEGER, "hidden": _FLAG, "locked": _FLAG},
    "suggestions": {
        **_MASK_RECORD_RULES,
        "score": _ColumnRule("a number from 0 to 1", "typeof({0}) IN ('real', 'integer') AND {0} BETWEEN 0 AND 1"),
        "model": _TEXT,
        "state": _create_choice_rule(SuggestionState),
    },
    "properties": {"id": _ID, "name": _TEXT, "value": _TEXT},
    "runs": {"id": _ID, "pixel_hash": _TEXT, "name": _TEXT},
}

_HISTORY_RULES = {
    "id": _ID,
    "step": _ID,
    "title": _TEXT,
    "undone": _FLAG,
    "max_record_id": _create_range_rule(0, _MAX_ID // 2),
    "patches": _ColumnRule("a blob", "typeof({0}) = 'blob'"),
}
INVALID_HISTORY_QUERY = "SELECT id FROM history WHERE NOT ({}) LIMIT 1".format(
    " AND ".join(rule.condition.format(column) for column, rule in _HISTORY_RULES.items())
)
"""Finds an invalid row of `history`. That drops the history, and does not make the project damaged."""


def validate_structure(connection: sqlite3.Connection) -> None:
    """Raise ValueError unless the database has the DDL of its `user_version` and passes SQLite's integrity check.

    The DDL is compared first, because every other check would execute any SQL that it contains.
    """
    version = read_format_version(connection)
    if _read_definitions(connection) != _compute_expected_definitions(FORMATS[version].ddl):
        raise ValueError(f"its tables, indexes or triggers differ from those of format {version}")
    # `quick_check` would miss an index that omits rows.
    [(result,)] = connection.execute("PRAGMA integrity_check(1)").fetchall()
    if result != "ok":
        raise ValueError(" ".join(result.split()))


def validate_rows(connection: sqlite3.Connection) -> None:
    """Raise ValueError for the first invalid value in a database of the latest format."""
    _check_values(connection)
    _check_foreign_keys(connection)


def validate_detached_rows(rows_by_table: Mapping[str, Sequence[Row]]) -> None:
    """Raise ValueError for the first invalid value in `rows_by_table`. References to other rows are not checked."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
        create_schema(connection)
        try:
            for table, rows in rows_by_table.items():
                insert_rows(connection, table, rows)
            _check_values(connection)
        except (sqlite3.Error, OverflowError) as error:
            raise ValueError(str(error)) from None


def _check_values(connection: sqlite3.Connection) -> None:
    for table in _COLUMN_RULES:
        _check_column_rules(connection, table)
    _check_uniqueness(connection)
    _check_text(connection, "classes", "name", "non-empty UTF-8 text", is_class_name)
    _check_text(connection, "sheets", "path", "a path inside the image directory", is_image_path)
    _check_text(connection, "settings", "value", "a directory path", is_valid_path, "name = 'folder'")
    _check_text(connection, "properties", "value", "a JSON object", is_json_object)
    for table in ("classes", "sheets"):
        for column in sorted(_JSON_COLUMNS.intersection(_COLUMN_RULES[table])):
            _check_text(connection, table, column, "a JSON object", is_json_object)


def validate_mask_record(record: MaskRecord) -> None:
    """Raise ValueError for a value of `record` that cannot be stored, or that would be rejected when it is loaded."""
    record.geometry.validate()
    if record.track_id is not None:
        _check_integer("track_id", record.track_id)
    if isinstance(record, ObjectRecord):
        _check_integer("z_order", record.z_order)
    elif not (isinstance(record.score, float | int) and 0 <= record.score <= 1):
        raise ValueError(f"score must be a number from 0 to 1; got {_format_value(record.score)}")


def is_valid_id(value: object) -> bool:
    """Return whether `value` can be the id of a record."""
    return isinstance(value, int) and 1 <= value <= _MAX_ID


def is_valid_row(table: str, row: Row) -> bool:
    """Return whether the values of `row` satisfy the column rules of `table`."""
    return not _list_invalid_columns(table, row)


def reset_invalid_values(table: str, row: Row) -> Row:
    """Return `row` of `table` with the default of its column in place of each invalid value that has one."""
    defaults = get_column_defaults(table)
    values = dict(zip(defaults, row, strict=True))
    changed_columns = [
        column
        for column, default in defaults.items()
        if (default is not None or column == "track_id") and values[column] != default
    ]
    invalid_columns = _list_invalid_columns(table, row) if changed_columns else []
    for column in changed_columns:
        if column in invalid_columns or (column in _JSON_COLUMNS and not is_json_object(values[column])):
            values[column] = defaults[column]
    return tuple(values.values())


def is_json_object(text: str) -> bool:
    """Return whether `text` is the JSON text of an object."""
    try:
        JsonObject.from_text(text)
    except ValueError:
        return False
    return True


def is_class_name(text: str) -> bool:
    """Return whether `text` is non-empty and can be encoded as UTF-8."""
    return bool(text) and text.encode(errors="replace").decode() == text


def is_image_path(text: str) -> bool:
    """Return whether `text` is a normalised relative POSIX path that cannot leave the image directory."""
    return is_valid_path(text) and not PurePosixPath(text).is_absolute() and {"", ".", ".."}.isdisjoint(text.split("/"))


def _check_integer(name: str, value: object) -> None:
    if not (isinstance(value, int) and -(2**63) <= value < 2**63):
        raise ValueError(f"{name} must be a signed 64-bit integer; got {_format_value(value)}")


def _check_column_rules(connection: sqlite3.Connection, table: str) -> None:
    conditions = _list_conditions(table)
    query = f"SELECT rowid, {', '.join(conditions)} FROM {table} WHERE NOT ({' AND '.join(conditions)}) LIMIT 1"
    for row_id, *results in connection.execute(query).fetchall():
        column, rule = list(_COLUMN_RULES[table].items())[results.index(0)]
        raise _create_row_error(connection, table, row_id, column, rule.requirement)


def _check_foreign_keys(connection: sqlite3.Connection) -> None:
    if violation := connection.execute("PRAGMA foreign_key_check").fetchone():
        table, row_id, parent_table, key_id = violation
        query = 'SELECT "from" FROM pragma_foreign_key_list(?) WHERE id = ?'
        [column] = connection.execute(query, (table, key_id)).fetchone()
        raise _create_row_error(connection, table, row_id, column, f"the id of a row of {parent_table}")


def _check_uniqueness(connection: sqlite3.Connection) -> None:
    tables = sorted(
        TABLES.values(), key=lambda table: (table == "objects", table == "suggestions")
    )  # The largest last.
    for index, table in enumerate(tables):
        for other_table in tables[index + 1 :]:
            if row := connection.execute(
                f"SELECT id FROM {table} WHERE id IN (SELECT id FROM {other_table})"
            ).fetchone():
                raise _create_row_error(connection, table, row[0], "id", f"different from every id of {other_table}")
    for table, columns in (("classes", "name"), ("sheets", "path, plane"), ("properties", "name")):
        if row := connection.execute(f"SELECT max(id) FROM {table} GROUP BY {columns} HAVING count(*) > 1").fetchone():
            raise _create_row_error(connection, table, row[0], columns, "unique")


def _check_text(
    connection: sqlite3.Connection,
    table: str,
    column: str,
    requirement: str,
    is_valid: Callable[[str], bool],
    row_filter: str = "TRUE",
) -> None:
    """Raise ValueError unless `is_valid` accepts `column` in each row that matches the SQL condition `row_filter`."""
    query = f"SELECT min(rowid), {column} FROM {table} WHERE {row_filter} GROUP BY {column}"
    for row_id, text in connection.execute(query).fetchall():
        if not is_valid(text):
            raise _create_row_error(connection, table, row_id, column, requirement)


def _create_row_error(
    connection: sqlite3.Connection, table: str, row_id: int, columns: str, requirement: str
) -> ValueError:
    values = connection.execute(f"SELECT {columns} FROM {table} WHERE rowid = ?", (row_id,)).fetchone()
    value_text = ", ".join(map(_format_value, values))
    return ValueError(f"{table} row {row_id}: {columns} must be {requirement}; got {value_text}")


def _list_invalid_columns(table: str, row: Row) -> list[str]:
    """Return the keys of the column rules of `table` that `row` violates."""
    placeholders, values = bind_row(row)
    columns = ", ".join(get_column_defaults(table))
    conditions = ", ".join(_list_conditions(table))
    query = f"WITH candidate({columns}) AS (VALUES ({', '.join(placeholders)})) SELECT {conditions} FROM candidate"
    with closing(sqlite3.connect(":memory:")) as connection:
        results = connection.execute(query, values).fetchone()
    return [column for column, is_valid in zip(_COLUMN_RULES[table], results, strict=True) if not is_valid]


def _list_conditions(table: str) -> list[str]:
    return [rule.condition.format(column) for column, rule in _COLUMN_RULES[table].items()]


def _read_definitions(connection: sqlite3.Connection) -> list[str]:
    """Return the sorted CREATE statements of the database, without whitespace."""
    return sorted("".join(str(sql).split()) for (sql,) in connection.execute(_DEFINITIONS_QUERY))


@cache
def _compute_expected_definitions(ddl: str) -> list[str]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(ddl)
        return _read_definitions(connection)
