"""The edits of the open project, and its undo history."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from segstudio.core.errors import ProjectError, SegStudioError
from segstudio.core.records import ObjectRecord
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.gui.project.project_state import ProjectState
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.services.project.merging import merge_version
from segstudio.services.project.object_edits import list_drawn_ids
from segstudio.services.project.pinned_runs import save_pinned_run
from segstudio.services.project.pixel_sizes import stage_pixel_sizes
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.protection import ProtectedObjectError, describe_protection
from segstudio.services.runs.run import Run


class ProjectController(ProjectState):
    """Applies edits to the open project, and undoes and redoes them."""

    about_to_edit = Signal()
    """The user's edit is about to be applied."""
    edit_applied = Signal()
    """The user's edit has been applied."""
    save_path_requested = Signal()
    """The project file cannot be created in the image directory, so the user must choose a path."""
    history_changed = Signal()
    """An edit was undone or redone."""
    about_to_replay = Signal()
    """An undo or a redo is about to be attempted."""
    entry_replayed = Signal(object, bool)
    """Carries the UndoEntry that was undone or redone, and whether it was undone."""
    history_image_changed = Signal(object)
    """An undo or a redo changed an image other than the current one. The argument is its ImageKey."""

    pixel_size_corrected = Signal(object)
    """Carries the PixelSizeOverrides from before the correction."""
    """The user has replaced a pixel size with another."""

    def __init__(self, state: AppState, settings: WindowSettings, parent: QObject) -> None:
        super().__init__(state, settings, parent)
        self.edit_hooks: list[Callable[[Transaction, Sequence[int]], None]] = []
        """Each is called after the `change` of `apply_edit`, on the same thread, and may add to its undo entry.

        It receives the result of `list_drawn_ids` for the displayed image.
        """
        state.comparison.run_changed.connect(self._save_pin_state)

    def apply_edit[Result](
        self, title: str, change: Callable[[Transaction], Result], is_large: bool = False
    ) -> Result | None:
        """Call `change` in a transaction that forms one undo entry named `title`, and return its result.

        If it raises SegStudioError, show the error and return None. In a project with many objects, or with `is_large`
        for an edit that may add many, `change` runs on a worker thread, so it must not touch widgets or emit signals.
        The user may then cancel it, which also returns None.
        """

        def commit_change(project: Project, context: RunContext) -> tuple[Result, dict[int, ObjectRecord]]:
            with project.open_transaction(title, context) as transaction:
                result = change(transaction)
                drawn_ids = list_drawn_ids(transaction, self.image_record) if self.image_record else []
                for hook in self.edit_hooks:
                    hook(transaction, drawn_ids)
                if transaction.changes and unstored_sizes:
                    stage_pixel_sizes(transaction, unstored_sizes, overwrite=False)
                return result, transaction.skipped_objects

        self.about_to_edit.emit()
        self._state.notifier.show_status("")  # The message of the previous edit or undo would pass for this edit's.
        project = self.project
        unstored_sizes = self._pixel_size_cache.get_sizes(project).unstored_sizes
        try:
            if project is None or self.error_message:
                raise ProjectError(
                    self.error_message or "Open an image file or a folder first: the project is kept beside it."
                )
            self._store_layout()
            was_failing = project.write_error is not None
            result, skipped_objects = self._edit_runner.run_edit(title, project, commit_change, is_large)
        except Cancelled:
            self.changed.emit()
            self._state.notifier.show_status(f"Cancelled: {title}")
            return None
        except SegStudioError as error:
            self.changed.emit()
            if isinstance(error, ProtectedObjectError):
                self._state.notifier.show_status(str(error))
            else:
                self._state.notifier.show_error(error)
            return None
        self._update_save_status()
        self.edit_applied.emit()
        if skipped_objects:
            reason = describe_protection(skipped_objects.values(), project.classes)
            self._state.notifier.show_status(
                f"{reason}. Left {format_count(len(skipped_objects), 'object')} unchanged."
            )
        if project.write_error and not was_failing and not project.has_file and not _is_writable(project):
            self.save_path_requested.emit()
        return result

    def apply_untracked_edit[Result](self, change: Callable[[Transaction], Result]) -> Result:
        """Call `change` in a transaction that is no undo entry, as for storing suggestions, and return its result.

        Unlike `apply_edit`, this raises the errors of `change`, and ProjectError if no project is open.
        """
        self._edit_runner.wait_for_edit()
        if self.project is None:
            raise ProjectError("Open an image file or a folder first: the project is kept beside it.")
        try:
            with self.project.open_transaction(None) as transaction:
                return change(transaction)
        finally:
            self._update_save_status()

    def set_pixel_sizes(self, size_texts: Mapping[str, str], is_correction: bool = False) -> None:
        """Store `size_texts`, which are keyed by absolute image or directory path. An empty text deletes an entry.

        They go into the window settings if the project is unusable or its file cannot be created. With
        `is_correction`, they replace another size, and `pixel_size_corrected` is emitted.
        """
        project, settings_sizes, previous_sizes = self.project, self._settings.pixel_sizes, self.pixel_size_overrides
        can_store = project is not None and not self.error_message and (project.has_file or _is_writable(project))
        for path, text in size_texts.items():
            if not text:
                settings_sizes.pop(path, None)
            elif not can_store:
                settings_sizes[path] = text
        self._settings.save()
        if can_store:
            self.apply_edit("Set the pixel size", partial(stage_pixel_sizes, size_texts=size_texts))
        else:
            self.changed.emit()
        if is_correction:
            self.pixel_size_corrected.emit(previous_sizes)

    def undo(self) -> None:
        self._step_history(is_undo=True)

    def redo(self) -> None:
        self._step_history(is_undo=False)

    def merge_version(self, other_path: Path) -> None:
        """Add the objects of the conflicting project file `other_path`, as one undo entry."""
        added_count = self.apply_edit("Merge the other version", partial(merge_version, other_path=other_path), True)
        if added_count is not None and self.project:
            self.project.remove_reports(other_path)
            self.changed.emit()
            self._state.notifier.show_status(f"Added {format_count(added_count, 'object')} from the other version.")

    def _step_history(self, is_undo: bool) -> None:
        """Undo or redo one entry, and report it in a status message."""
        if self.project is None:
            return
        self.about_to_replay.emit()
        try:
            undo_entry = self._edit_runner.replay_entry(self.project, is_undo)
        except Cancelled:
            self._state.notifier.show_status(f"Cancelled the {'undo' if is_undo else 'redo'}.")
            return
        except ProjectError as error:
            self._update_save_status()
            self._state.notifier.show_error(error)
            return
        self._update_save_status()
        if undo_entry:
            self.history_changed.emit()
            self.entry_replayed.emit(undo_entry, is_undo)
            self._state.notifier.show_status(f"{'Undid' if is_undo else 'Redid'}: {undo_entry.title}")
            if (image_keys := undo_entry.image_keys) and self.image_key not in image_keys:
                self.history_image_changed.emit(image_keys[0])

    def _save_pin_state(self, run: Run) -> None:
        """Store or delete `run` in the project file, according to whether it is pinned.

        A sample image has no project file. Its pinned runs stay in memory, so that the user is not asked for a path.
        """
        if self.project and self.project.file_path and self.image_key and not self.error_message:
            try:
                self._edit_runner.wait_for_edit()
                self._store_layout()
                save_pinned_run(self.project, run, self._state.image_state.slide)
            except ProjectError as error:
                run.is_pinned = run.pin_id is not None
                self._state.notifier.show_error(error)
            self._update_save_status()


def _is_writable(project: Project) -> bool:
    return project.file_path is not None and os.access(project.file_path.parent, os.W_OK)
