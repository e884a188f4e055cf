"""The open project and the state of its file: saving, external changes, conflicts and damage."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.core.annotation import Annotation
from segstudio.core.errors import ProjectDamaged, ProjectError
from segstudio.core.records import ImageKey, ImageRecord
from segstudio.gui.project.edit_runner import EditRunner
from segstudio.gui.project.pixel_size_cache import PixelSizeCache
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.project.database import FileSignature, read_signature
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.image_edits import (
    ImageChange,
    get_image_change_status,
    get_or_add_image_record,
    has_only_suggestions,
)
from segstudio.services.project.project import Project
from segstudio.services.project.saved_layout import SavedLayout

_SAVE_RETRY_MS = 3000
_FILE_POLL_MS = 500
_EMPTY_ANNOTATION = Annotation()


class ProjectState(QObject):
    """Owns the open project: follows the displayed image, reloads a changed file, and retries failed saves."""

    changed = Signal()
    """The project's records, their save status or the current image changed."""
    about_to_switch = Signal()
    """The image or the workspace is about to change, so a gesture in progress must end."""
    about_to_close = Signal()
    """The project is about to be closed, and still accepts edits."""
    directory_changed = Signal()
    """The project now refers to another image directory."""

    def __init__(self, state: AppState, settings: WindowSettings, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._settings = state, settings
        self._edit_runner = EditRunner(state.jobs, lambda: self.annotation, self)
        self._pixel_size_cache = PixelSizeCache(settings)
        self.project: Project | None = None
        self.error_message = ""
        """Why the project, or the current image's annotation, cannot be used. Empty if there is no error."""
        self.damage_error: ProjectDamaged | None = None
        """Set while recovery is offered. A damaged pinned run sets it without blocking edits."""
        self.image_key: ImageKey | None = None
        self._polled_signature: FileSignature | None = None
        self._poll_timer = QTimer(self, interval=_FILE_POLL_MS)
        self._poll_timer.timeout.connect(self._poll_file)
        state.notifier.error_reported.connect(self._offer_recovery)
        self._retry_timer = QTimer(self, interval=_SAVE_RETRY_MS)
        self._retry_timer.timeout.connect(self._retry_save)
        state.image_state.image_changed.connect(self.sync_with_image)

    @property
    def image_record(self) -> ImageRecord | None:
        return self.project.image_records.get(self.image_key) if self.project and self.image_key else None

    @property
    def pixel_size_overrides(self) -> PixelSizeOverrides:
        """A snapshot of the pixel sizes in the project and in the window settings."""
        return self._pixel_size_cache.get_sizes(self.project).overrides

    @property
    def is_projection_shown(self) -> bool:
        return self._state.image_state.projection is not None

    @property
    def image_change_status(self) -> ImageChange:
        """How the image differs from the one that was annotated."""
        return (
            get_image_change_status(self.image_record, self._state.image_state.plane)
            if self._state.image_state.plane
            else ImageChange.SAME
        )

    @property
    def annotation(self) -> Annotation:
        """The current image's objects. Empty if the project is unusable or the image was resized."""
        if self.project is None or self.error_message or self.image_change_status == ImageChange.RESIZED:
            return _EMPTY_ANNOTATION
        return self.project.get_annotation(self.image_record)

    def set_project(self, project: Project | None, error: ProjectError | None = None) -> None:
        """Replace the open project with `project`, and record the `error` that opening it raised, if any."""
        if project is not self.project:
            self.close_project()
        self.project, self.image_key = project, None
        self._set_error(error)
        if project:
            self._poll_timer.start()

    def end_gesture(self) -> None:
        """Commit any gesture in progress, before the image, the tool or the workspace changes."""
        self.about_to_switch.emit()

    def report_relocation(self) -> None:
        """Announce that the project now refers to another image directory."""
        self.directory_changed.emit()

    def begin_recovery(self, damage: ProjectDamaged) -> None:
        """Close the project, so that its file can be replaced, and keep `damage` on display."""
        self.end_gesture()
        self.set_project(None, damage)
        self.changed.emit()

    def sync_with_image(self) -> None:
        """Reload the project's records, and set `image_key` to the displayed image."""
        self._edit_runner.wait_for_edit()
        project, image, previous_key = self.project, self._state.image_state.plane, self.image_key
        self.image_key = project.find_image_key(image.path, image.plane) if project and image and image.path else None
        if project:
            try:
                project.refresh_records()
                project.get_annotation(self.image_record)
                self._drop_outdated_suggestions(project)
                if self.error_message or self.image_key != previous_key:
                    self._set_error(None)
            except ProjectError as error:
                self._set_error(error)
        self._update_save_status()

    def save_project(self) -> None:
        """Retry a failed write, or else reload the project if another program changed its file."""
        self._edit_runner.wait_for_edit()
        if self.project and self.project.write_error:
            self.project.write_pending_changes()
        elif self.project and self.project.is_file_changed:
            self.sync_with_image()
        self._update_save_status()

    def switch_to_version(self, other_path: Path) -> None:
        """Replace the project's content with that of the conflicting project file `other_path`."""
        self.end_gesture()
        try:
            if self.project:
                self.project.switch_to_version(other_path)
        except ProjectError as error:
            self._state.notifier.show_error(error)
        self.sync_with_image()

    def dismiss_report(self) -> None:
        """Remove the project's most recent FileReport."""
        if self.project:
            del self.project.reports[-1:]
        self.changed.emit()

    def save_project_as(self, file_path: Path) -> None:
        """Move the project to `file_path`, and store that path in the window settings."""
        if project := self.project:
            previous_directory = project.image_directory
            try:
                project.move_to_file(file_path)
            except ProjectError as error:
                self._state.notifier.show_error(error)
                return
            self._settings.external_projects[str(project.image_directory)] = str(project.file_path)
            self._settings.save()
            if project.image_directory != previous_directory:
                self.directory_changed.emit()
            self._update_save_status()

    def discard_changes(self) -> None:
        """Discard the unsaved changes, which reverts the project to its file's content."""
        if self.project:
            self.project.discard_unsaved_work()
            self._update_save_status()

    def close_project(self) -> None:
        """Store the layout, close the project, and show any errors that closing it reports."""
        self._edit_runner.wait_for_edit()
        self.about_to_close.emit()
        self._retry_timer.stop()
        self._poll_timer.stop()
        if self.project:
            self._store_layout()
            report_count = len(self.project.reports)
            self.project.close()
            self._settings.store_unsaved_layout(self.project)
            for report in self.project.reports[report_count:]:  # The warning bar no longer shows this project.
                self._state.notifier.show_error(ProjectError(report.message))
        self.project = self.image_key = None

    def _drop_outdated_suggestions(self, project: Project) -> None:
        """Delete the suggestions for a former version of the displayed file, unless the user has annotated it."""
        image, record = self._state.image_state.plane, self.image_record
        if not (image and image.path and record and has_only_suggestions(project, record)):
            return
        # If the file is newer than the displayed image, the record may describe the current pixels.
        if self.image_change_status != ImageChange.SAME and read_file_stamp(image.path) == image.stamp:
            with project.open_transaction(None) as transaction:
                get_or_add_image_record(transaction, image)

    def _set_error(self, error: ProjectError | None) -> None:
        self.damage_error = error if isinstance(error, ProjectDamaged) else None
        self.error_message = self.damage_error.summary if self.damage_error else str(error or "")

    def _offer_recovery(self, error: Exception) -> None:
        if isinstance(error, ProjectDamaged) and self.project and error.path == self.project.file_path:
            self.damage_error = error
            self.project.is_damaged = True
            self.changed.emit()

    def _retry_save(self) -> None:
        if not self._edit_runner.is_running:
            self.save_project()

    def _poll_file(self) -> None:
        """Handle an external change once the file is stable, so that a copy in progress is not taken for damage."""
        project = self.project
        if project and project.file_path and not project.write_error and not self._edit_runner.is_running:
            previous = self._polled_signature
            self._polled_signature = read_signature(project.file_path)
            if previous == self._polled_signature and project.is_file_changed:
                self.sync_with_image()

    def _store_layout(self) -> None:
        """Copy the pane layout, the current image and the workspace mode into the project."""
        state = self._state
        if self.project:
            recipes = tuple(pane.recipe for pane in state.comparison.panes)
            active_pane_index = state.comparison.panes.index(state.comparison.active_pane)
            self.project.layout_json = SavedLayout(
                recipes,
                active_pane_index,
                state.comparison.data.column_count,
                self.image_key or SavedLayout.from_json(self.project.layout_json).image_key,  # A projection has none.
                not state.view_state.is_comparing,
                state.comparison.source_channel_names,
            ).to_json()

    def _update_save_status(self) -> None:
        """Run the retry timer only while a write is failing, and emit `changed`."""
        if self.project and self.project.write_error:
            if not self._retry_timer.isActive():
                self._retry_timer.start()
        else:
            self._retry_timer.stop()
        self.changed.emit()
