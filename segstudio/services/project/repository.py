"""A project's records, synchronised with its file."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from segstudio.core.errors import ProjectError, WriteError
from segstudio.core.records import PinnedRun, Record
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project.backups import BackupScheduler
from segstudio.io.project.database import ProjectDatabase, read_signature
from segstudio.io.project.mirror import DatabaseMirror, convert_writes
from segstudio.io.project.versions import replace_and_preserve
from segstudio.services.project.history import History
from segstudio.services.project.record_index import Change as Change
from segstudio.services.project.record_index import RecordIndex
from segstudio.services.project.replacement import EditState, FileReport, reconcile_file

_MAX_LOADED_IMAGE_COUNT = 64


class ProjectRepository(RecordIndex):
    """A project's records, written to its file at each change.

    Changes that cannot be written stay pending in memory, and are included in the next successful write.
    """

    def __init__(self, image_directory: Path, file_path: Path | None) -> None:
        """Load `file_path` if it exists, in which case its `folder` setting overrides `image_directory`.

        If `file_path` is None, nothing is written until `move_to_file` is called.
        """
        super().__init__()
        self.image_directory = image_directory.absolute()
        self.file_path = file_path.absolute() if file_path else None
        self.revision = 0
        """Increases whenever the records in memory change."""
        self.layout_json = ""
        """The `layout` setting. It is written with edits, and changing it never creates the file."""
        self.write_error: WriteError | None = None
        self.reports: list[FileReport] = []
        """Reports of external changes to the file that have not been shown to the user yet."""
        self._database: ProjectDatabase | None = None
        self._edit_state = EditState()
        self._backups = BackupScheduler()
        self._pending_writes: dict[tuple[type[Record], int], Record | None] = {}
        self.history = History(self._get_mirror)
        self._load()

    @property
    def has_file(self) -> bool:
        """Whether the project file has been created."""
        return self._database is not None

    @property
    def is_layout_saved(self) -> bool:
        """Whether the project file has the current `layout_json`."""
        return self.has_file and self.layout_json == self._stored_layout

    @property
    def pending_change_count(self) -> int:
        """The number of changed records that have not been written yet."""
        return len(self._pending_writes)

    @property
    def has_edits(self) -> bool:
        return self._edit_state.has_edits

    @property
    def has_unsaved_work(self) -> bool:
        """Whether closing could lose an edit: it is pending, or its file is gone and cannot be recreated."""
        return bool(self._pending_writes) or (
            self._edit_state.has_edits and self._database is not None and self._database.is_closed
        )

    @property
    def is_file_changed(self) -> bool:
        """Whether the file signature has changed, so that `refresh_records` is needed (one `stat` call)."""
        return self._database is not None and read_signature(self._database.path) != self._database.signature

    def list_pinned_hashes(self) -> list[str]:
        """Return the pixel hashes of the images that have stored pinned runs. Thread-safe."""
        return self._database.mirror.read_pinned_hashes() if self._database else []

    def list_pinned_runs(self, pixel_hash: str) -> list[PinnedRun]:
        """Return the stored and pending pinned runs of the image with `pixel_hash`. Thread-safe."""
        stored_runs = self._database.mirror.read_pinned_runs(pixel_hash) if self._database else ()
        runs: dict[int, Record | None] = {run.id: run for run in stored_runs}
        runs |= {
            record_id: record
            for (record_type, record_id), record in list(self._pending_writes.items())
            if record_type is PinnedRun
        }
        return [run for run in runs.values() if isinstance(run, PinnedRun) and run.pixel_hash == pixel_hash]

    def unload_records(self, with_objects: bool = False) -> None:
        """Free the decoded suggestions, and `with_objects` the objects, if those of many images are loaded.

        They are read from the mirror again on demand, so nothing is freed while a write is pending.
        """
        if not self._pending_writes and len(self._suggestions) > _MAX_LOADED_IMAGE_COUNT:
            with self.index_lock:
                self._suggestions = {}
                if with_objects:
                    self._objects, self._annotations = {}, {}

    def refresh_records(self) -> bool:
        """Reconcile external changes to the file. Return whether the records were reloaded."""
        if self._pending_writes:
            return False
        if self._database is None:
            if is_created := bool(self.file_path and self.file_path.exists()):
                self._load()
            return is_created
        if not self._database.has_changed():
            return False
        try:
            is_reloaded = self._reconcile(self._database)
        except ProjectError as error:
            self.write_error = WriteError(str(error))
            return False
        self.write_error = None
        return is_reloaded

    def acquire_write_lock(self) -> bool:
        """Lock the file and refresh the records, before an edit reads them. Return whether they were reloaded.

        Raise ProjectBusy if another window holds the write lock.
        """
        is_reloaded = self.refresh_records()
        if self._database and not self._pending_writes:
            with suppress(WriteError):  # The edit still proceeds, and stays pending in memory.
                self._database.acquire_write_lock()
        return self.refresh_records() or is_reloaded

    def transfer_write_lock(self, successor: ProjectRepository) -> None:
        """Release the write lock, and pass the edit state to `successor`, which has the same file open."""
        self.refresh_records()
        if self._database and not self.has_unsaved_work:
            self._database.release_write_lock()
            successor.refresh_records()
            if self.has_edits:
                successor._edit_state, self._edit_state = self._edit_state, EditState()

    def apply_changes(
        self, changes: Sequence[Change], context: RunContext, update_history: Callable[[], object] = lambda: None
    ) -> None:
        """Apply `changes` in memory, call `update_history`, and write both in one transaction.

        A write failure sets `write_error` and is not raised. If `context` is cancelled before `revision` increases,
        nothing changes.
        """
        update = self._prepare_update(changes, context)
        writes = {(type(record), record.id): after for before, after in changes if (record := before or after)}
        with self.index_lock:
            context.check_cancelled()
            self.revision += 1
            self._publish_update(update)
            self._pending_writes |= writes
            update_history()
        self.write_pending_changes()

    def write_pending_changes(self) -> None:
        """Write the pending changes and the settings, creating the file if needed. Set or clear `write_error`."""
        try:
            if self.file_path is None:
                raise WriteError("This project has no file yet. Choose where to save it.")
            if self._database is None:
                self._database = ProjectDatabase.create_file(self.file_path)
            elif self._database.has_changed():
                self._reconcile(self._database)
            if self._pending_writes:
                self._backups.prepare_edit(self._database.mirror)
            self._database.write_rows(
                {**convert_writes(self._pending_writes), "history": self.history.pending_rows},
                {
                    "folder": _format_relative_path(self.image_directory, self.file_path.parent),
                    "layout": self.layout_json,
                },
            )
        except ProjectError as error:
            self.write_error = WriteError(str(error))
            return
        if self._pending_writes:
            self._edit_state.has_edits = self._edit_state.has_priority = True
            self._edit_state.deleted_ids.update(
                key[1] for key, record in self._pending_writes.items() if record is None
            )
            self._backups.record_edit(self._database.mirror)
        self.history.pending_rows = {}
        self._pending_writes, self.write_error, self._stored_layout = {}, None, self.layout_json

    def switch_to_version(self, other_path: Path) -> None:
        """Replace the project's content with that of `other_path`, preserving the current one as a conflict copy."""
        self.acquire_write_lock()
        if self._database is None or self.write_error:
            raise self.write_error or ProjectError("This project has no file yet.")
        with closing(ProjectDatabase(other_path)) as other_database:
            path = self._database.path
            content = other_database.mirror.serialize()
        self._database.close()
        preserved_path = replace_and_preserve(path, content, "conflict")
        self._database, self._edit_state = ProjectDatabase(path), EditState()
        self._load()
        message = f"Switched versions. The version that was open before is kept as {preserved_path}."
        self.remove_reports(other_path)
        self.reports.append(FileReport(message, preserved_path))

    def remove_reports(self, conflict_path: Path) -> None:
        """Drop the reports about `conflict_path`, once the user has resolved that conflict."""
        self.reports = [report for report in self.reports if report.conflict_path != conflict_path]

    def move_to_file(self, file_path: Path) -> None:
        """Continue in `file_path`, which is either created as a copy, or is this project's file after a move."""
        database = (
            self._open_moved_file(file_path)
            if file_path.exists()
            else ProjectDatabase.create_file(file_path, self._get_mirror())
        )
        previous_database = self._database
        self._database, self.file_path = database, file_path.absolute()
        if previous_database:
            previous_database.close()
            self.history.carry_over_rows(previous_database.mirror)
        if not self.image_directory.exists():
            # The images may have moved with the project file.
            moved_directory = Path(
                os.path.normpath(self.file_path.parent / database.mirror.read_settings().get("folder", "."))
            )
            self.image_directory = (
                moved_directory
                if any((moved_directory / image_record.path).exists() for image_record in self.image_records.values())
                else self.image_directory
            )
        self.write_pending_changes()

    def _open_moved_file(self, file_path: Path) -> ProjectDatabase:
        """Open `file_path`. Raise WriteError unless it has the records that were last saved."""
        with suppress(ProjectError):
            database = ProjectDatabase(file_path)
            if self._database and database.mirror.read_record_rows() == self._database.mirror.read_record_rows():
                return database
            database.close()
        raise WriteError(f"{file_path} is not the last saved version of this project. Choose another name.")

    def discard_pending_changes(self) -> None:
        """Discard the pending changes, and reload the stored records."""
        self._pending_writes = {}
        self.write_error = None
        self._load()

    def discard_unsaved_work(self) -> None:
        """Discard the pending changes, and any edits whose file is gone and cannot be recreated."""
        if self._database and self._database.is_closed:
            self._edit_state = EditState()
        self.discard_pending_changes()

    def close(self) -> None:
        """Write pending changes and a changed layout, verify the file, and finish the backup."""
        if self._database is None:
            return
        # A layout or history change alone never migrates a file, or modifies one that is damaged or externally changed.
        is_changed = self.layout_json != self._stored_layout or (self.has_edits and self.history.pending_rows)
        is_write_due = is_changed and not (
            self.is_damaged or self._database.needs_migration or self._database.has_changed()
        )
        if self._pending_writes or is_write_due:
            self.write_pending_changes()
        self._verify_file()
        self._database.close()
        self._backups.finish(self._database.mirror)

    def _verify_file(self) -> None:
        """Reconcile the file if it no longer has this session's edits."""
        if self._database and self._edit_state.has_edits:
            if not self._database.is_file_identical():
                self._database.close()  # A closed database counts as changed.
            self.refresh_records()

    def _reconcile(self, database: ProjectDatabase) -> bool:
        """Replace the outdated `database` with a new connection. Return whether the records were reloaded."""
        had_write_lock = database.has_write_lock
        self._database, needs_reload, report = reconcile_file(database, self._edit_state, bool(self._pending_writes))
        if report:
            self.reports.append(report)
        if had_write_lock:
            with suppress(ProjectError):
                self._database.acquire_write_lock()
        if needs_reload:
            self._edit_state = EditState(has_edits=self._edit_state.has_edits)
            with self.index_lock:
                self._load()
        else:
            self.history.carry_over_rows(database.mirror)
        return needs_reload

    def _load(self) -> None:
        """Rebuild the in-memory index from the database mirror, opening the file first if it has appeared."""
        if self._database is None and self.file_path and self.file_path.exists():
            self._database = ProjectDatabase(self.file_path)
        self.revision += 1
        self._rebuild_index()
        self._last_id = max(self._last_id, self.history.load_entries())
        self._stored_layout = self.layout_json
        if (database := self._database) is None:
            return
        settings = database.mirror.read_settings()
        if "folder" in settings:
            self.image_directory = Path(os.path.normpath(database.path.parent / settings["folder"]))
        self.layout_json = self._stored_layout = settings.get("layout", "")

    def _get_mirror(self) -> DatabaseMirror | None:
        return self._database.mirror if self._database else None


def _format_relative_path(image_directory: Path, base_directory: Path) -> str:
    try:
        return Path(os.path.relpath(image_directory, base_directory)).as_posix()
    except ValueError:  # On another Windows drive.
        return image_directory.as_posix()
