"""An in-memory copy of a project database. It serves all reads, and stays valid if the file is changed or deleted."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segstudio.core.errors import ProjectDamaged, ProjectError, WriteError
from segstudio.core.mask import Mask
from segstudio.core.records import (
    DEFAULT_MIN_SCORE,
    ImageRecord,
    ObjectClass,
    ObjectRecord,
    PinnedRun,
    ProjectProperty,
    Record,
    SuggestionRecord,
)
from segstudio.io.project.migrations import create_schema, get_latest_version, migrate_database, read_format_version
from segstudio.io.project.schema import (
    TABLES,
    Row,
    convert_to_row,
    insert_rows,
    parse_class_row,
    parse_image_row,
    parse_masks,
    parse_object_row,
    parse_property_row,
    parse_suggestion_row,
)
from segstudio.io.project.validation import INVALID_HISTORY_QUERY, validate_rows, validate_structure

Writes = Mapping[tuple[type[Record], int], Record | None]
"""The record to store, or None to delete it, keyed by record type and id."""
RowWrites = Mapping[str, Mapping[int, Row | None]]
"""The row to store, or None to delete it, keyed by table and then by id."""

SECURE_DELETE_PRAGMA = "PRAGMA secure_delete = ON"
"""Zeroes deleted rows, which would otherwise stay readable in the free pages of the file and of its copies."""

_CHANGE_COUNTER_BYTES = slice(24, 28)
_ACCESS_ERRORS = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)


class DatabaseMirror:
    """A thread-safe in-memory project database of the latest format.

    It needs no closing, so a worker thread can finish reading after the project is closed.
    """

    def __init__(self, path: Path, source: sqlite3.Connection | None = None) -> None:
        """Copy, validate and migrate `source`, or start empty. `path` names the project in errors."""
        self.path = path
        self._lock = threading.RLock()
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        # Not at exit, where it could precede the hook that closes open projects, which needs this copy.
        weakref.finalize(self, self._connection.close).atexit = False
        # A file's name need not be valid UTF-8.
        self._connection.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
        with translate_read_errors(path):
            self._connection.execute("PRAGMA trusted_schema = OFF")
            self._connection.execute(SECURE_DELETE_PRAGMA)
            if source is None:
                create_schema(self._connection)
            else:
                source.backup(self._connection)
                validate_structure(self._connection)
                self._migrate()
                validate_rows(self._connection)

    def read_settings(self) -> dict[str, str]:
        return dict(self._query("SELECT name, value FROM settings"))

    def read_classes(self) -> list[ObjectClass]:
        return [parse_class_row(row) for row in self.read_table("classes")]

    def read_image_records(self) -> list[ImageRecord]:
        return [parse_image_row(row) for row in self.read_table("sheets")]

    def read_properties(self) -> list[ProjectProperty]:
        return [parse_property_row(row) for row in self.read_table("properties")]

    def read_objects(self, image_record: ImageRecord) -> list[ObjectRecord]:
        """Return the objects of `image_record`. Raise ProjectDamaged for an invalid mask, outline or JSON value."""
        return self._read_mask_records("objects", parse_object_row, image_record)

    def read_suggestions(self, image_record: ImageRecord) -> list[SuggestionRecord]:
        """Return the suggestions of `image_record`. Raise ProjectDamaged like `read_objects`."""
        return self._read_mask_records("suggestions", parse_suggestion_row, image_record)

    def read_pinned_runs(self, pixel_hash: str) -> list[PinnedRun]:
        """Return the pinned runs of the image whose pixels have the hash `pixel_hash`."""
        return [PinnedRun(*row) for row in self._query("SELECT * FROM runs WHERE pixel_hash = ?", pixel_hash)]

    def read_pinned_hashes(self) -> list[str]:
        """Return the distinct pixel hashes that have pinned runs."""
        return [row[0] for row in self._query("SELECT DISTINCT pixel_hash FROM runs")]

    def read_object_totals(self) -> list[tuple[int, int, int, int]]:
        """Return (image id, class id, object count, total area in pixels) for each image and class with objects."""
        return self._query("SELECT sheet_id, class_id, count(*), sum(area) FROM objects GROUP BY sheet_id, class_id")

    def read_object_attributes(self, image_id: int) -> list[tuple[int, str]]:
        """Return the distinct (class id, unvalidated JSON text of the attributes) of the objects of `image_id`."""
        return self._query("SELECT DISTINCT class_id, attributes FROM objects WHERE sheet_id = ?", image_id)

    def read_suggestion_counts(self) -> list[tuple[int, int, int, int, int]]:
        """Return (image id, class id, suggestion count, pending count, confident count) for each image and class.

        A confident suggestion is pending, and has a score of at least DEFAULT_MIN_SCORE.
        """
        return self._query(
            "SELECT sheet_id, class_id, count(*), sum(state = 'pending'), sum(state = 'pending' AND score >= ?) "
            "FROM suggestions GROUP BY sheet_id, class_id",
            DEFAULT_MIN_SCORE,
        )

    def read_pending_rows(self, image_id: int) -> list[tuple[int, int, int, float]]:
        """Return (id, class id, area, score) for each pending suggestion of `image_id`, without decoding its mask."""
        return self._query(
            "SELECT id, class_id, area, score FROM suggestions WHERE sheet_id = ? AND state = 'pending'", image_id
        )

    def read_last_object_ids(self) -> dict[int, int]:
        """Return the largest object id of each image with objects, by image id."""
        return dict(self._query("SELECT sheet_id, max(id) FROM objects GROUP BY sheet_id"))

    def read_last_suggestion_ids(self) -> dict[int, int]:
        """Return the largest suggestion id of each image with suggestions, by image id."""
        return dict(self._query("SELECT sheet_id, max(id) FROM suggestions GROUP BY sheet_id"))

    def read_last_rejection_ids(self) -> dict[int, int]:
        """Return the largest id of a rejected suggestion of each image that has one, by image id."""
        return dict(self._query("SELECT sheet_id, max(id) FROM suggestions WHERE state = 'rejected' GROUP BY sheet_id"))

    def read_max_track_ids(self, limit: int) -> list[tuple[int, int]]:
        """Return (image id, largest track id below `limit`) for the objects of each image, and for its suggestions."""
        query = "SELECT sheet_id, max(track_id) FROM {} WHERE track_id < ? GROUP BY sheet_id"
        return [row for table in ("objects", "suggestions") for row in self._query(query.format(table), limit)]

    def read_max_id(self) -> int:
        """Return the largest record id in any table, or 0 if there are no records."""
        return max(self._query(f"SELECT coalesce(max(id), 0) FROM {table}")[0][0] for table in TABLES.values())

    def read_history_summaries(self) -> list[Row] | None:
        """Return the rows of `history` in step order, with the size of `patches`, or None if a value is invalid."""
        if self._query(INVALID_HISTORY_QUERY):
            return None
        return self._query(
            "SELECT id, step, title, undone, max_record_id, length(patches) FROM history ORDER BY step, id"
        )

    def read_history_ids(self) -> list[int]:
        return [row_id for (row_id,) in self._query("SELECT id FROM history")]

    def read_history_row(self, row_id: int) -> Row:
        return tuple(self._query("SELECT * FROM history WHERE id = ?", row_id)[0])

    def read_table(self, table: str) -> list[Row]:
        return self._query(f"SELECT * FROM {table}")

    def read_record_rows(self) -> set[Row]:
        """Return the rows of every table but `settings` and `history`. Their ids are unique across the tables."""
        return {row for table in TABLES.values() for row in self.read_table(table)}

    def get_change_counter(self) -> int:
        """Return the header's file change counter, which SQLite increments at each commit to a file."""
        return int.from_bytes(self.serialize()[_CHANGE_COUNTER_BYTES])

    def serialize(self) -> bytes:
        """Return the database as the bytes of an SQLite file."""
        try:
            with self._lock:
                return self._connection.serialize()
        except sqlite3.Error as error:
            raise WriteError(f"Cannot copy {self.path}: {error}.") from None

    def write_rows(self, writes: RowWrites, settings: Mapping[str, str]) -> None:
        """Apply `writes` and `settings` in one transaction."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN")
            execute_writes(self._connection, writes, settings)

    def _migrate(self) -> None:
        """Convert the copy to the latest format. A failure raises ProjectError, since the file is not damaged."""
        version = read_format_version(self._connection)
        latest_version = get_latest_version()
        if version == latest_version:
            return
        try:
            with self._connection:
                self._connection.execute("BEGIN")
                migrate_database(self._connection)
            validate_structure(self._connection)
        except (sqlite3.Error, ValueError) as error:
            raise ProjectError(
                f"Cannot convert {self.path} from format {version} to format {latest_version}: {error}. "
                "The file is unchanged. Open it with the version of SegStudio that saved it."
            ) from None

    def _read_mask_records[RecordType](
        self, table: str, parse_row: Callable[[Row, Mask], RecordType], image_record: ImageRecord
    ) -> list[RecordType]:
        rows = self._query(f"SELECT * FROM {table} WHERE sheet_id = ?", image_record.id)
        records = []
        with translate_read_errors(self.path):
            for row, mask in zip(rows, parse_masks(rows, image_record), strict=True):
                try:
                    records.append(parse_row(row, mask))
                except ValueError as error:
                    raise ValueError(f"{table} row {row[0]}: {error}") from None
        return records

    def _query(self, query: str, *values: Any) -> list[Any]:
        with self._lock, translate_read_errors(self.path):
            return self._connection.execute(query, values).fetchall()


def convert_writes(writes: Writes) -> dict[str, dict[int, Row | None]]:
    """Return `writes` as RowWrites."""
    row_writes: dict[str, dict[int, Row | None]] = {table: {} for table in TABLES.values()}
    for (record_type, record_id), record in writes.items():
        row_writes[TABLES[record_type]][record_id] = convert_to_row(record) if record else None
    return row_writes


def execute_writes(connection: sqlite3.Connection, writes: RowWrites, settings: Mapping[str, str]) -> None:
    """Apply `writes` and `settings` within the open transaction of `connection`."""
    for table, rows in writes.items():
        deleted_ids = [(row_id,) for row_id, row in rows.items() if row is None]
        connection.executemany(f"DELETE FROM {table} WHERE id = ?", deleted_ids)
        insert_rows(connection, table, [row for row in rows.values() if row])
    insert_rows(connection, "settings", list(settings.items()))


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise ProjectError if `path` is inaccessible, and ProjectDamaged if its content is invalid."""
    try:
        yield
    except (sqlite3.Error, ValueError, TypeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _ACCESS_ERRORS:
            raise ProjectError(f"Cannot open {path}: {error}. Check its read permission.") from None
        raise ProjectDamaged(path, f"{path} is damaged: {error}.") from None
