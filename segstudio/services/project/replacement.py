"""Reconciling an open project with a file that another program has changed, replaced or deleted."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ProjectBusy, ProjectDamaged, ProjectError, WriteError
from segstudio.io.project.database import MISSING_FILE_REASON, ProjectDatabase
from segstudio.io.project.versions import VersionKind, replace_and_preserve, write_conflict_copy


class FileReport(NamedTuple):
    """A message for the user about an external change to the project file."""

    message: str
    conflict_path: Path | None = None
    """The other version, if one was preserved and can be opened."""


@dataclass
class EditState:
    """A summary of the edits that this process has written to the open project."""

    has_edits: bool = False
    has_priority: bool = False
    """Whether there was an edit since the last conflict. Only then does this version win, or two windows on
    synchronised copies would overwrite each other's file forever."""
    deleted_ids: set[int] = field(default_factory=set)


class Reconciliation(NamedTuple):
    """The database to continue with, and whether its records differ from those in memory."""

    database: ProjectDatabase
    needs_reload: bool
    report: FileReport | None = None


def reconcile_file(database: ProjectDatabase, edit_state: EditState, has_pending_writes: bool) -> Reconciliation:
    """Close `database`, and reopen its path once both its records and those of the new file are on disk.

    Raise ProjectError if that is currently impossible. With `has_pending_writes`, the result never needs a reload.
    """
    path, had_write_lock = database.path, database.has_write_lock
    database.close()
    if not path.parent.is_dir():
        raise WriteError(f"Cannot write {path}: {MISSING_FILE_REASON}.")
    if not path.exists():
        report = FileReport(f"{path} was deleted or moved while it was open. It has been written again in full.")
        return Reconciliation(ProjectDatabase.create_file(path, database.mirror), False, report)
    try:
        incoming = ProjectDatabase(path)
    except ProjectDamaged:
        return _restore_open_version(database, "damaged")
    except ProjectError as error:
        if not edit_state.has_edits:
            raise
        copy_path = write_conflict_copy(path, database.mirror.serialize())
        raise WriteError(f"{error} The version that was edited here is kept as {copy_path}.") from None
    try:
        return _choose_version(database, incoming, edit_state, has_pending_writes, had_write_lock)
    except BaseException:
        incoming.close()
        raise


def _choose_version(
    database: ProjectDatabase,
    incoming: ProjectDatabase,
    edit_state: EditState,
    has_pending_writes: bool,
    had_write_lock: bool,
) -> Reconciliation:
    """Continue with the `incoming` file or restore the open `database`, preserving any version that would be lost."""
    path = database.path
    open_rows, incoming_rows = database.mirror.read_record_rows(), incoming.mirror.read_record_rows()
    if open_rows == incoming_rows:
        return Reconciliation(incoming, False)
    is_later_commit = not (edit_state.has_edits or had_write_lock) and _is_later_commit(database, incoming)
    if is_later_commit and not has_pending_writes:
        return Reconciliation(incoming, True)
    is_superset = open_rows <= incoming_rows and edit_state.deleted_ids.isdisjoint(
        row[0] for row in incoming_rows - open_rows
    )
    if is_superset and not has_pending_writes:
        message = f"{path} was replaced by a version that has all of this work and more. That version is now open."
        return Reconciliation(incoming, True, FileReport(message))
    if (edit_state.has_priority or has_pending_writes) and not is_later_commit and not _is_being_edited(incoming):
        incoming.close()
        reconciliation = _restore_open_version(database, "conflict")
        edit_state.has_priority = False
        return reconciliation
    if has_pending_writes:
        raise WriteError(f"Another window has changed {path} meanwhile. Save this work to another file.")
    copy_path = write_conflict_copy(path, database.mirror.serialize())
    message = (
        f"{path} was replaced by a different version, which is now open. "
        f"The version that was open before is kept beside it as {copy_path.name}."
    )
    return Reconciliation(incoming, True, FileReport(message, copy_path))


def _restore_open_version(database: ProjectDatabase, kind: VersionKind) -> Reconciliation:
    """Write the mirror of `database` back to its path, preserving the file there under a name with `kind`."""
    preserved_path = replace_and_preserve(database.path, database.mirror.serialize(), kind)
    cause, noun = ("a damaged file", "damaged file") if kind == "damaged" else ("a different version", "other version")
    message = (
        f"{database.path} was replaced by {cause} while it was open. Your work has been saved to it again, "
        f"and the {noun} is kept beside it as {preserved_path.name}."
    )
    report = FileReport(message, preserved_path if kind == "conflict" else None)
    return Reconciliation(ProjectDatabase.open_copy(database.path, database.mirror), False, report)


def _is_later_commit(database: ProjectDatabase, incoming: ProjectDatabase) -> bool:
    """Return whether `incoming` looks like the same file after further transactions, as another window leaves it."""
    if not (database.signature and incoming.signature and database.signature.file_id == incoming.signature.file_id):
        return False
    return incoming.change_counter > database.change_counter


def _is_being_edited(database: ProjectDatabase) -> bool:
    """Try to acquire the write lock of `database`, and return whether another connection holds it."""
    try:
        with suppress(WriteError):
            database.acquire_write_lock()
    except ProjectBusy:
        return True
    return False
