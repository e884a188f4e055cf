"""Atomic file writes: the target has either its complete new content or its old content."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from segstudio.core.errors import ExportError
from segstudio.io.filesystem.staging import remove_abandoned_staging_periodically, reserve_staging_path
from segstudio.paths import OUTPUT_MARKER

_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5)


@contextmanager
def open_atomic(path: Path, only_if_new: bool = False, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block ends without an error. Raise ExportError on OSError.

    With `only_if_new`, an existing `path` is not replaced. With `durable`, the content is synced to disk first, so that
    it survives a power failure.
    """
    target = Path(os.path.realpath(path))
    ensure_directory(path.parent)
    remove_abandoned_staging_periodically(target.parent)
    try:
        with reserve_staging_path(target.parent) as staging_path:
            with staging_path.open("xb") as file:
                yield file
                if durable:
                    sync_file(file)
            # On Windows a mode is only the read-only flag, which would make the staging file undeletable.
            if sys.platform != "win32":
                with suppress(FileNotFoundError):
                    staging_path.chmod(target.stat().st_mode)
            if only_if_new:
                with suppress(OSError):  # Creating a hard link never overwrites, but some file systems have none.
                    target.hardlink_to(staging_path)
            if not (only_if_new and target.exists()):
                move_path(staging_path, target)
    except OSError as error:
        raise ExportError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None


def sync_file(file: BinaryIO) -> None:
    """Write the content of `file` to permanent storage."""
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Network file systems do not support F_FULLFSYNC.
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def move_path(source: Path, target: Path) -> None:
    """Rename `source` to `target`, replacing it.

    Windows refuses while either is open, and virus scanners and indexers open new files briefly, so there the rename is
    retried.
    """
    for delay in _RETRY_DELAYS_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


def ensure_directory(directory: Path, for_output: bool = False) -> None:
    """Create `directory` and its parents if it does not exist, or raise ExportError.

    With `for_output`, a new directory gets the output marker, which excludes it from image listings.
    """
    try:
        if not directory.is_dir():
            directory.mkdir(parents=True, exist_ok=True)
            if for_output:
                (directory / OUTPUT_MARKER).touch()
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise ExportError(f"Cannot make the folder {directory}: {reason}. Choose another place.") from None


def check_writable(directory: Path, for_output: bool = False) -> None:
    """Create `directory` if needed, and raise ExportError unless a file can be created in it.

    Call this before long work, so that it fails early. `for_output` is passed to `ensure_directory`.
    """
    ensure_directory(directory, for_output)
    try:
        with reserve_staging_path(directory) as probe_path:
            probe_path.touch(exist_ok=False)
    except OSError as error:
        raise ExportError(f"Cannot write to the folder {directory}: {error.strerror}. Choose another.") from None
