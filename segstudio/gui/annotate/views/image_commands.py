"""The commands of a thumbnail's context menu, which act on whole image files."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QMenu, QWidget

from segstudio.core.records import STATUS_TITLES, ImageKey, ImageRecord
from segstudio.core.text_format import format_count
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.services.project.file_edits import delete_file_objects, read_missing_records, set_file_statuses
from segstudio.services.project.file_summaries import EMPTY_SUMMARY, FileSummary


class ImageCommands(QObject):
    """Runs commands on image files, given by relative path. A command on a stack applies to all its planes."""

    export_requested = Signal(list)
    """Carries the relative paths of the images to export."""

    def __init__(
        self, navigator: ImageNavigator, project_controller: ProjectController, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._navigator, self._project_controller, self._state = navigator, project_controller, state

    def create_menu(self, paths: list[str], parent: QWidget) -> QMenu:
        """Return the context menu of `paths`, which is deleted when it closes."""
        menu = QMenu(parent)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        summaries, is_single = self._get_summaries(paths).values(), len(paths) == 1
        object_count = sum(summary.object_count for summary in summaries)
        statuses = {summary.status for summary in summaries}
        if is_single:
            menu.addAction("&Open", partial(self._navigator.go_to_image, ImageKey(paths[0])))
        status_menu = menu.addMenu("&Status" if is_single else f"&Status of {len(paths):,} images")
        for status, title in STATUS_TITLES.items():
            action = status_menu.addAction(title, partial(self.set_status, paths, status))
            action.setCheckable(True)
            action.setChecked(statuses == {status})
        menu.addSeparator()
        export_title = "&Export this image…" if is_single else f"&Export {len(paths):,} images…"
        menu.addAction(export_title, partial(self.export_requested.emit, paths))
        delete_title = f"&Delete {format_count(object_count, 'object')}" if object_count else "&Delete objects"
        menu.addAction(delete_title, partial(self.delete_objects, paths)).setEnabled(object_count > 0)
        menu.addSeparator()
        menu.addAction("&Copy path" if is_single else "&Copy paths", partial(self.copy_paths, paths))
        menu.addAction("Show in &file manager", partial(self.show_directory, paths))
        return menu

    def set_status(self, paths: Sequence[str], status: str) -> None:
        """Set the `status` of `paths` as one undo entry, after a job has read those that have no record yet."""
        controller = self._project_controller
        controller.end_gesture()
        project = controller.project

        def apply_status(new_records: list[ImageRecord]) -> None:
            title = f"Mark {format_count(len(paths), 'image')} as {STATUS_TITLES[status].lower()}"
            change = partial(set_file_statuses, paths=paths, status=status, new_records=new_records)
            if controller.project is project and (skipped_count := controller.apply_edit(title, change)):
                self._state.notifier.show_status(
                    f"Left {format_count(skipped_count, 'image')} with only suggestions unfinished. "
                    "Accept or reject those first."
                )

        self._state.jobs.submit_job(
            object(),  # A later command must not cancel this one.
            "Setting the status",
            partial(read_missing_records, self._navigator.directory, self._get_summaries(paths), status),
            apply_status,
            self._state.notifier.show_error,
            survives_image_change=True,
        )

    def delete_objects(self, paths: Sequence[str]) -> None:
        """Delete the objects of `paths` as one undo entry, except hidden and locked ones."""
        self._project_controller.end_gesture()
        title = f"Delete the objects of {paths[0] if len(paths) == 1 else format_count(len(paths), 'image')}"
        if deleted_count := self._project_controller.apply_edit(title, partial(delete_file_objects, paths=paths)):
            kept_count = sum(summary.object_count for summary in self._get_summaries(paths).values())
            kept_text = f" Kept {kept_count:,} hidden or locked." * bool(kept_count)
            self._state.notifier.show_status(
                f"Deleted {format_count(deleted_count, 'object')}.{kept_text} {get_key_name('edit.undo')} undoes it."
            )

    def copy_paths(self, paths: Sequence[str]) -> None:
        """Copy the absolute `paths` to the clipboard, one on each line."""
        QGuiApplication.clipboard().setText("\n".join(str(self._navigator.directory / path) for path in paths))
        self._state.notifier.show_status(f"Copied {format_count(len(paths), 'path')}.")

    def show_directory(self, paths: Sequence[str]) -> None:
        """Open the directory of the first of `paths` in the file manager."""
        directory = (self._navigator.directory / paths[0]).parent
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(directory)):
            self._state.notifier.show_status(f"No file manager could open {directory}.")

    def _get_summaries(self, paths: Sequence[str]) -> dict[str, FileSummary]:
        return {path: self._navigator.summaries.get(path, EMPTY_SUMMARY) for path in paths}
