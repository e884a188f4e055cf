"""The DDL of each project format, and the migration of a database to the latest format.

To add a format, add an entry to `FORMATS`, and update the column rules in `validation.py`, the row conversion in
`schema.py` and the table layouts in `pages.py`, which all describe the latest format only.
"""

import sqlite3
from contextlib import closing
from functools import cache
from typing import NamedTuple

from segstudio.io.project.schema import APPLICATION_ID


class ProjectFormat(NamedTuple):
    """One version of the database schema."""

    ddl: str
    """Never edit it after a release: validation compares it with the DDL in users' files, ignoring only whitespace."""
    migration_statements: tuple[str, ...] = ()
    """The SQL statements that convert the previous format to this one. They must result in exactly `ddl`."""


_FORMAT_1_DDL = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE classes (
    id INTEGER PRIMARY KEY, position INTEGER NOT NULL, name TEXT NOT NULL, colour INTEGER NOT NULL, key TEXT NOT NULL
);
CREATE TABLE sheets (
    id INTEGER PRIMARY KEY, path TEXT NOT NULL, plane INTEGER NOT NULL, planes INTEGER NOT NULL,
    width INTEGER NOT NULL, height INTEGER NOT NULL, file_size INTEGER NOT NULL, modified INTEGER NOT NULL,
    pixel_hash TEXT NOT NULL, state TEXT NOT NULL CHECK (state IN ('todo', 'done', 'empty', 'review'))
);
CREATE TABLE objects (
    id INTEGER PRIMARY KEY, sheet_id INTEGER NOT NULL REFERENCES sheets, class_id INTEGER NOT NULL REFERENCES classes,
    area INTEGER NOT NULL, spans BLOB NOT NULL
);
CREATE INDEX objects_by_sheet ON objects (sheet_id, class_id, area);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, pixel_hash TEXT NOT NULL, name TEXT NOT NULL, description TEXT NOT NULL,
    arrays BLOB NOT NULL
);
"""

# A new file is created by the same statements that migrate an old one, so the two cannot differ.
_FORMAT_2_STATEMENTS = (
    "ALTER TABLE classes ADD attribute_definitions TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE classes ADD source_fields TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE classes ADD hidden INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE classes ADD locked INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sheets ADD split TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE sheets ADD attributes TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE sheets ADD source_fields TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE objects ADD geometry TEXT NOT NULL DEFAULT 'mask'",
    "ALTER TABLE objects ADD outline TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE objects ADD attributes TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE objects ADD track_id INTEGER",
    "ALTER TABLE objects ADD z_order INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE objects ADD source_fields TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE objects ADD hidden INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE objects ADD locked INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE suggestions (
    id INTEGER PRIMARY KEY, sheet_id INTEGER NOT NULL REFERENCES sheets, class_id INTEGER NOT NULL REFERENCES classes,
    area INTEGER NOT NULL, spans BLOB NOT NULL, score REAL NOT NULL, model TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL DEFAULT 'pending', geometry TEXT NOT NULL DEFAULT 'mask', outline TEXT NOT NULL DEFAULT '{}',
    attributes TEXT NOT NULL DEFAULT '{}', track_id INTEGER, source_fields TEXT NOT NULL DEFAULT '{}'
)""",
    "CREATE INDEX suggestions_by_sheet ON suggestions (sheet_id, class_id)",
    "CREATE TABLE properties (id INTEGER PRIMARY KEY, name TEXT NOT NULL, value TEXT NOT NULL)",
)

_FORMAT_2_DDL = _FORMAT_1_DDL + ";".join(_FORMAT_2_STATEMENTS) + ";"

# `patches` is last, so that SQLite reads the other columns without its overflow pages.
_HISTORY_DDL = """CREATE TABLE history (
    id INTEGER PRIMARY KEY, step INTEGER NOT NULL, title TEXT NOT NULL, undone INTEGER NOT NULL,
    max_record_id INTEGER NOT NULL, patches BLOB NOT NULL
);"""

FORMATS = {
    1: ProjectFormat(_FORMAT_1_DDL),
    2: ProjectFormat(_FORMAT_2_DDL, _FORMAT_2_STATEMENTS),
    3: ProjectFormat(_FORMAT_2_DDL + _HISTORY_DDL, (_HISTORY_DDL,)),
}
"""Keyed by consecutive version numbers. A database stores its version as `user_version`."""


def get_latest_version() -> int:
    """Return the format version that this release writes."""
    return max(FORMATS)


def read_format_version(connection: sqlite3.Connection) -> int:
    """Return the format version of the database, which need not be in `FORMATS`."""
    return int(connection.execute("PRAGMA user_version").fetchall()[0][0])


def create_schema(connection: sqlite3.Connection) -> None:
    """Initialise an empty database as a project of the latest format."""
    version = get_latest_version()
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {version}")
    connection.executescript(FORMATS[version].ddl)


@cache
def get_column_defaults(table: str) -> dict[str, object]:
    """Return the default value of each column of `table` in the latest format, in table order, or None for NULL."""
    with closing(sqlite3.connect(":memory:")) as connection:
        create_schema(connection)
        columns = connection.execute("SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?)", (table,))
        return {name: connection.execute(f"SELECT {literal}").fetchone()[0] for name, literal in columns.fetchall()}


def migrate_database(connection: sqlite3.Connection) -> None:
    """Apply each pending migration in order, within the open transaction of `connection`.

    `user_version` is transactional too, so a rollback restores the original format completely.
    """
    for version in range(read_format_version(connection) + 1, get_latest_version() + 1):
        for statement in FORMATS[version].migration_statements:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version}")
