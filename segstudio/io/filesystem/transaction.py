"""Moving files into an existing directory as a transaction, which is rolled back even after a kill."""

import json
import os
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from segstudio.core.errors import AnnotationError, ExportError
from segstudio.io.filesystem.atomic_write import move_path
from segstudio.io.filesystem.directories import compute_file_digest, is_safe_relative_path
from segstudio.io.filesystem.staging import hold_lock, remove_abandoned_staging, remove_path, run_cleanup

_LOCK_FILE = ".segstudio-commit.lock"
_UNDO_DIRECTORY = ".segstudio-commit.part"
"""Holds the manifest and the replaced files. A transaction is committed when its manifest is removed."""
_MANIFEST, _REPLACED = "manifest.json", "replaced"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.locked_directories: set[Path] = set()


_thread_state = _ThreadState()


@contextmanager
def translate_write_errors(directory: Path) -> Iterator[None]:
    """Raise an ExportError that names `directory` in place of an OSError."""
    try:
        yield
    except OSError as error:
        reason = "a file is in the way" if isinstance(error, NotADirectoryError | FileExistsError) else error.strerror
        raise ExportError(f"Cannot write to the folder {directory}: {reason or error}. Choose another place.") from None


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other writers from `directory`, and roll back a killed writer's transaction. Reentrant per thread."""
    resolved = Path(os.path.realpath(directory))
    locked_directories = _thread_state.locked_directories
    if resolved in locked_directories:
        yield
        return
    with translate_write_errors(directory), hold_lock(resolved / _LOCK_FILE):
        try:
            locked_directories.add(resolved)
            _roll_back(resolved)
            yield
        finally:
            locked_directories.discard(resolved)


def recover_directory(directory: Path) -> None:
    """Undo what killed writers left in `directory`, and in its ancestors, where a new directory is staged."""
    resolved = Path(os.path.realpath(directory))
    if (resolved / _UNDO_DIRECTORY).exists() or (resolved / _LOCK_FILE).exists():
        with lock_directory(directory):
            pass
    for scanned_directory in (resolved, *resolved.parents):
        remove_abandoned_staging(scanned_directory)


def check_export_complete(path: Path) -> None:
    """Raise AnnotationError if an uncommitted transaction has files below `path`, or beside it if it is a file."""
    scope = Path(os.path.realpath(path if path.is_dir() else path.parent))
    for directory in (scope, *scope.parents):
        with suppress(OSError):
            added, removed = _read_manifest(directory / _UNDO_DIRECTORY / _MANIFEST)
            if any((directory / name).is_relative_to(scope) for name in (*added, *removed)):
                raise AnnotationError(
                    f"An export to {directory} was interrupted or is still running, so its files are incomplete. "
                    "Export there again."
                )


def commit_files(source: Path, directory: Path, added: Mapping[str, str], removed: Collection[str]) -> None:
    """Remove the `removed` files from the locked `directory`, and move in the `added` ones from `source`.

    `added` maps relative paths to digests. A file that is replaced is in both.
    """
    undo_directory = directory / _UNDO_DIRECTORY
    moves = [(directory / name, undo_directory / _REPLACED / name) for name in removed]
    moves += [(source / name, directory / name) for name in added]
    try:
        undo_directory.mkdir(exist_ok=True)
        (undo_directory / _MANIFEST).write_text(json.dumps({"added": added, "removed": list(removed)}))
        for old_path, new_path in moves:
            new_path.parent.mkdir(parents=True, exist_ok=True)
            move_path(old_path, new_path)
        _remove_empty_parents(directory, [name for name in removed if name not in added])
        (undo_directory / _MANIFEST).unlink()
    finally:
        run_cleanup(lambda: _roll_back(directory))


def _roll_back(directory: Path) -> None:
    """Restore the state before an uncommitted transaction, except for files changed since. Idempotent."""
    undo_directory = directory / _UNDO_DIRECTORY
    if not undo_directory.exists():
        return
    added, removed = _read_manifest(undo_directory / _MANIFEST)
    for name, digest in added.items():
        if digest and compute_file_digest(directory / name) == digest:
            (directory / name).unlink()
    for name in removed:
        if os.path.lexists(replaced := undo_directory / _REPLACED / name) and not os.path.lexists(directory / name):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            move_path(replaced, directory / name)
    _remove_empty_parents(directory, added)
    (undo_directory / _MANIFEST).unlink(missing_ok=True)
    remove_path(undo_directory)


def _read_manifest(path: Path) -> tuple[dict[str, str], list[str]]:
    """Return the added and removed files. No file is moved unless the manifest is complete."""
    try:
        manifest = json.loads(path.read_bytes())
        added = {name: digest for name, digest in manifest["added"].items() if is_safe_relative_path(name)}
        return added, [name for name in manifest["removed"] if is_safe_relative_path(name)]
    except FileNotFoundError, ValueError, TypeError, LookupError, AttributeError, RecursionError:
        return {}, []


def _remove_empty_parents(directory: Path, names: Collection[str]) -> None:
    for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # It is not empty.
            (directory / parent).rmdir()
