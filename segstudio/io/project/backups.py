"""Automatic backups of a project file, in a hidden directory beside it."""

import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import WriteError
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.io.project.versions import write_new_file

BACKUP_DIRECTORY_NAME = ".segstudio-backups"
MAX_BACKUP_COUNT = 5
BACKUP_INTERVAL_SECONDS = 300

_NAME_FORMAT = "%Y%m%dT%H%M%S.%fZ.bak"
_log = logging.getLogger("segstudio")


class Backup(NamedTuple):
    """An automatic backup file and its creation time in UTC."""

    creation_time: datetime
    path: Path

    def format_time(self) -> str:
        """Return the creation time in the local time zone, to the minute."""
        return self.creation_time.astimezone().strftime("%Y-%m-%d %H:%M")


def list_backups(project_path: Path) -> list[Backup]:
    """Return the backups of `project_path`, newest first."""
    backups = []
    with suppress(OSError):
        for path in _get_backup_directory(project_path).iterdir():
            with suppress(ValueError):
                backups.append(Backup(datetime.strptime(path.name, _NAME_FORMAT).replace(tzinfo=UTC), path))
    return sorted(backups, reverse=True)


def write_migration_backup(project_path: Path, content: bytes, format_version: int) -> None:
    """Store `content`, the project in its old `format_version`, under a name that backup rotation ignores.

    Raise WriteError on failure, so that no project is migrated without a backup.
    """
    try:
        _write_backup_file(project_path, content, f"format-{format_version}-")
    except (OSError, WriteError) as error:
        raise WriteError(f"Cannot back up {project_path} before converting it to a newer format: {error}") from None


class BackupScheduler:
    """Decides when a backup is due, and writes it on a thread. A failed backup is logged and never fails an edit."""

    def __init__(self) -> None:
        self._last_backup_time = time.monotonic()
        self._is_outdated = False
        self._thread: threading.Thread | None = None

    def prepare_edit(self, mirror: DatabaseMirror) -> None:
        """Start a backup before the first edit of a non-empty project that has none."""
        if not self._is_outdated and self._thread is None and not list_backups(mirror.path) and mirror.read_max_id():
            self._start_backup(mirror)

    def record_edit(self, mirror: DatabaseMirror) -> None:
        """Mark the latest backup as outdated, and start a new one if the backup interval has elapsed."""
        self._is_outdated = True
        is_due = time.monotonic() - self._last_backup_time >= BACKUP_INTERVAL_SECONDS
        if is_due and not (self._thread and self._thread.is_alive()):
            self._start_backup(mirror)

    def finish(self, mirror: DatabaseMirror) -> None:
        """Wait for the backup in progress, and back up any later edits."""
        if self._thread:
            self._thread.join()
        if self._is_outdated:
            self._is_outdated = False
            with suppress(WriteError):
                _write_backup(mirror.path, mirror.serialize())

    def _start_backup(self, mirror: DatabaseMirror) -> None:
        self._last_backup_time = time.monotonic()
        self._is_outdated = False
        with suppress(WriteError, RuntimeError):  # No thread starts during interpreter shutdown.
            thread = threading.Thread(target=_write_backup, args=(mirror.path, mirror.serialize()), name="backup")
            thread.start()
            self._thread = thread


def _write_backup(project_path: Path, content: bytes) -> None:
    """Write `content` as the newest backup, and delete those beyond MAX_BACKUP_COUNT."""
    older_backups = list_backups(project_path)
    try:
        _write_backup_file(project_path, content)
        # Many short sessions replace the newest backup, so that the older ones are retained.
        if (
            len(older_backups) > 1
            and (older_backups[0].creation_time - older_backups[1].creation_time).total_seconds()
            < BACKUP_INTERVAL_SECONDS
        ):
            older_backups.pop(0).path.unlink(missing_ok=True)
        for backup in older_backups[MAX_BACKUP_COUNT - 1 :]:
            backup.path.unlink(missing_ok=True)
    except (OSError, WriteError) as error:
        _log.warning("Cannot back up %s: %s", project_path, error)


def _write_backup_file(project_path: Path, content: bytes, name_prefix: str = "") -> None:
    directory = _get_backup_directory(project_path)
    directory.parent.mkdir(exist_ok=True)  # Without parents, so that a moved project directory is not recreated.
    write_new_file(directory / f"{name_prefix}{datetime.now(UTC).strftime(_NAME_FORMAT)}", content)


def _get_backup_directory(project_path: Path) -> Path:
    return project_path.parent / BACKUP_DIRECTORY_NAME / project_path.name
