"""Temporary `.part` paths guarded by file locks, and removal of those whose process has exited."""

import errno
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.005
_LOCK_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
# Names have 16 digits and a lock file. Version 0.1.0 left names of 12 digits without one, which expire by age.
_LOCKED_NAME_PATTERN = re.compile(r"\.segstudio-[0-9a-f]{16}\.(part|lock)")
_UNLOCKED_NAME_PATTERN = re.compile(r"\.segstudio-[0-9a-f]{12}\.part")
_UNLOCKED_EXPIRY_SECONDS = 3600
_ENTRIES_SCANNED_PER_WRITE = 100
_writes_until_scan: dict[Path, int] = {}


def run_cleanup(cleanup: Callable[[], None]) -> None:
    """Call the idempotent `cleanup`, and complete it before propagating a KeyboardInterrupt that it receives."""
    try:
        cleanup()
    except KeyboardInterrupt:
        cleanup()
        raise


@contextmanager
def hold_lock(path: Path, blocking: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on the temporary file `path`. Raise TimeoutError if it is held and not `blocking`."""
    from filelock import FileLock

    lock = FileLock(path)

    def release() -> None:
        # On POSIX, unlinking after the release could remove the next holder's file. Windows locks remove their own.
        if lock.is_locked and sys.platform != "win32":
            with suppress(OSError):
                path.unlink()
        lock.release(force=True)

    try:
        try:
            lock.acquire(blocking=blocking, poll_interval=_POLL_SECONDS)
        except OSError as error:
            # Some network shares have no locks. Writing works there, but no path can be shown to be abandoned.
            if not blocking or error.errno not in _LOCK_UNSUPPORTED_ERRNOS:
                raise
            path.unlink(missing_ok=True)
        yield
    finally:
        run_cleanup(release)


def remove_path(path: Path) -> None:
    """Remove the file or directory tree at `path`, ignoring errors."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


@contextmanager
def reserve_staging_path(directory: Path) -> Iterator[Path]:
    """Yield an unused path in `directory`, which is locked until the block ends and is then removed."""
    path = directory / f".segstudio-{secrets.token_hex(8)}.part"
    with hold_lock(path.with_suffix(".lock")):
        try:
            yield path
        finally:
            run_cleanup(lambda: remove_path(path))


def remove_abandoned_staging(directory: Path) -> int:
    """Remove the staging paths in `directory` that no live process holds. Return the number of entries scanned."""
    try:
        names = os.listdir(directory)  # noqa: PTH208
    except OSError:
        return 0
    for name in names:
        with suppress(OSError):  # Includes the TimeoutError of a lock that a live process holds.
            if _LOCKED_NAME_PATTERN.fullmatch(name):
                with hold_lock((directory / name).with_suffix(".lock"), blocking=False):
                    remove_path((directory / name).with_suffix(".part"))
            elif _UNLOCKED_NAME_PATTERN.fullmatch(name) and _is_expired(directory / name):
                remove_path(directory / name)
    return len(names)


def remove_abandoned_staging_periodically(directory: Path) -> None:
    """Scan a large `directory` only on some calls, so that writing many files into it takes linear time."""
    remaining_writes = _writes_until_scan.pop(directory, 0) or (
        remove_abandoned_staging(directory) // _ENTRIES_SCANNED_PER_WRITE + 1
    )
    if remaining_writes > 1:
        _writes_until_scan[directory] = remaining_writes - 1


def _is_expired(path: Path) -> bool:
    cutoff = time.time() - _UNLOCKED_EXPIRY_SECONDS
    return all(entry.lstat().st_mtime < cutoff for entry in (path, *path.rglob("*")))
