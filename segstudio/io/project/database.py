"""Opening and writing a project file.

The first window to edit keeps a write transaction open between its edits. That is SQLite's own lock: others can read
but not write, and the system releases it when a process exits. The rollback journal keeps the project in one file.

The lock does not stop a program that copies over the file, and SQLite would then write its cached pages into the other
database. So the file's signature is compared before each write. The file is accessed only through SQLite, because
closing any other descriptor of it would release the POSIX locks of this process.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ProjectBusy, ProjectDamaged, ProjectError, WriteError
from segstudio.io.project.backups import write_migration_backup
from segstudio.io.project.migrations import get_latest_version, migrate_database, read_format_version
from segstudio.io.project.mirror import (
    SECURE_DELETE_PRAGMA,
    DatabaseMirror,
    RowWrites,
    execute_writes,
    translate_read_errors,
)
from segstudio.io.project.schema import APPLICATION_ID, HEADER_SIZE
from segstudio.io.project.versions import write_new_file

MISSING_FILE_REASON = "it has been moved or deleted, or its drive is gone"

_BUSY_TIMEOUT_MS = 3000
_MTIME_OFFSET_NS = 1000


class FileSignature(NamedTuple):
    """The file metadata that reveals an external modification. `file_id` is (device, inode)."""

    file_id: tuple[int, int]
    size: int
    mtime_ns: int
    ctime_ns: int


def read_signature(path: Path) -> FileSignature | None:
    """Return the signature of `path`, or None if it is missing or inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return FileSignature((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class ProjectDatabase:
    """A connection to one version of a project file.

    All reads go to `mirror`. After an external change, open a new ProjectDatabase.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.signature = read_signature(path)
        self.is_closed = False
        self._commit_count, self._has_migration_backup = 0, False
        with translate_read_errors(path):
            self._connection = _connect(path)
            try:
                self._connection.execute("PRAGMA trusted_schema = OFF")
                self._connection.execute("PRAGMA synchronous = FULL")
                self._connection.execute("PRAGMA fullfsync = ON")  # On macOS, fsync does not flush the drive's cache.
                self._connection.execute(SECURE_DELETE_PRAGMA)
                # A large transaction must not write to the file before COMMIT, or `has_changed` would report it.
                self._connection.execute("PRAGMA cache_spill = OFF")
                # One read transaction, so that the format, the data version and the copy belong together.
                self._connection.execute("BEGIN")
                self._format_version = read_format_version(self._connection)
                self._check_format()
                self._data_version = self._read_pragma("data_version")
                self.mirror = DatabaseMirror(path, self._connection)
                self._connection.rollback()
            except BaseException:
                self.close()
                raise

    @classmethod
    def create_file(cls, path: Path, source: DatabaseMirror | None = None) -> ProjectDatabase:
        """Create `path` atomically, empty or as a copy of `source`. Raise WriteError if another project is there."""
        source = source or DatabaseMirror(path)
        write_new_file(path, source.serialize())
        return cls.open_copy(path, source)

    @classmethod
    def open_copy(cls, path: Path, source: DatabaseMirror) -> ProjectDatabase:
        """Open `path`. Raise WriteError unless it has the records of `source`."""
        database = cls(path)
        if database.mirror.read_record_rows() != source.read_record_rows():
            database.close()
            raise WriteError(f"Another window has created {path} meanwhile. Save this work to another file.")
        return database

    @property
    def has_write_lock(self) -> bool:
        return not self.is_closed and self._connection.in_transaction

    @property
    def needs_migration(self) -> bool:
        """Whether the file has an older format than `mirror`. The next write migrates it."""
        return self._format_version < get_latest_version()

    @property
    def change_counter(self) -> int:
        """The file change counter of this version. SQLite does not increment the mirror's own."""
        return self.mirror.get_change_counter() + self._commit_count

    def has_changed(self) -> bool:
        """Return whether anything but this connection may have written, replaced or deleted the file."""
        if self.is_closed or read_signature(self.path) != self.signature:
            return True
        try:
            return self._read_pragma("data_version") != self._data_version
        except sqlite3.Error:
            return True

    def is_file_identical(self) -> bool:
        """Compare the file's pages with the mirror's, which detects an overwrite that overlapped a commit."""
        with suppress(sqlite3.Error, WriteError), closing(_connect(self.path)) as connection:
            return memoryview(connection.serialize())[HEADER_SIZE:] == memoryview(self.mirror.serialize())[HEADER_SIZE:]
        return False

    def acquire_write_lock(self) -> None:
        """Begin a write transaction unless one is open. Raise ProjectBusy at once if the file is locked."""
        with self._translate_write_errors():
            if not self.has_write_lock:
                self._connection.execute("PRAGMA busy_timeout = 0")
                try:
                    self._connection.execute("BEGIN IMMEDIATE")
                finally:
                    self._connection.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def release_write_lock(self) -> None:
        if self.has_write_lock:
            self._connection.rollback()

    def write_rows(self, writes: RowWrites, settings: Mapping[str, str]) -> None:
        """Commit `writes` and `settings` atomically, first migrating a file of an older format.

        Raise ProjectBusy or WriteError on failure, which leaves the file and `mirror` unchanged.
        """
        with self._translate_write_errors():
            self.acquire_write_lock()
            if self.needs_migration:
                self._migrate_file()
            execute_writes(self._connection, writes, settings)
            if self.has_changed():
                self._connection.rollback()
                raise WriteError(f"Another program has changed {self.path} meanwhile.")
            self._connection.execute("COMMIT")
        self._commit_count += 1
        self._format_version = get_latest_version()
        self._update_signature()
        with suppress(ProjectError):  # The next edit reacquires the lock, and detects any change in between.
            self.acquire_write_lock()
        self.mirror.write_rows(writes, settings)

    def close(self) -> None:
        self.is_closed = True
        self._connection.close()

    def _migrate_file(self) -> None:
        """Back up the file in its old format, then migrate it within the open write transaction."""
        if not self._has_migration_backup:  # A failed write is retried, and needs no second backup.
            write_migration_backup(self.path, self._connection.serialize(), self._format_version)
            self._has_migration_backup = True
        migrate_database(self._connection)

    def _update_signature(self) -> None:
        """Record the signature after a commit. If the file was replaced meanwhile, retain the old one."""
        signature = read_signature(self.path)
        if signature and self.signature and signature.file_id == self.signature.file_id:
            # File times advance in clock ticks. An earlier mtime differs even from that of a write in this same tick.
            with suppress(OSError):
                os.utime(self.path, ns=(signature.mtime_ns, signature.mtime_ns - _MTIME_OFFSET_NS))
            self.signature = read_signature(self.path)

    def _check_format(self) -> None:
        """Raise ProjectError for a foreign file or a newer format, and ValueError for an invalid version."""
        if self._read_pragma("application_id") != APPLICATION_ID:
            raise ProjectDamaged(self.path, f"{self.path} is damaged, or is not a SegStudio project.")
        version = self._format_version
        latest_version = get_latest_version()
        if version > latest_version:
            raise ProjectError(
                f"{self.path} was made by a newer SegStudio (format {version}; this one reads {latest_version}). "
                "It is left as it is. Update SegStudio."
            )
        if version < 1:
            raise ValueError(f"there is no format {version}")

    def _read_pragma(self, name: str) -> int:
        return int(self._connection.execute(f"PRAGMA {name}").fetchall()[0][0])

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        """Roll back after an SQLite error, and raise it as ProjectBusy or WriteError."""
        had_write_lock = self.has_write_lock
        try:
            yield
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                self._connection.rollback()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY and not had_write_lock:
                raise ProjectBusy(
                    f"{self.path} is being edited in another window or program. Close that one to edit here."
                ) from None
            reason = error if self.path.exists() else MISSING_FILE_REASON
            raise WriteError(f"Cannot write {self.path}: {reason}.") from None


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{format_sqlite_uri(path.absolute().as_uri())}?mode=rw",
        timeout=_BUSY_TIMEOUT_MS / 1000,
        uri=True,
        isolation_level=None,
        check_same_thread=False,
    )


def format_sqlite_uri(uri: str) -> str:
    """Move the host of the file `uri` into its path. SQLite rejects a host, which a Windows share has."""
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)
