"""Opening images, directories and projects, and navigating through their images."""

from collections.abc import Callable, Collection
from itertools import chain
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal

from segstudio.core.errors import ProjectError, SegStudioError
from segstudio.core.records import FINISHED_STATUSES, ImageKey
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_list import ImageList
from segstudio.gui.project.path_loading import PLANE_CACHE_BYTES, InitialLoad, OpenRequest, OpenResult
from segstudio.gui.project.prefetcher import ImagePrefetcher
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.state.settings import WindowSettings
from segstudio.io.images.reader import FileHeader, read_file_stamp
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.analysis.counting_settings import find_counting_settings
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project.discovery import ImageListing, ListingScope
from segstudio.services.project.image_filter import ImageFilter
from segstudio.services.project.recovery import recover_project
from segstudio.services.project.replacement import FileReport
from segstudio.services.project.saved_layout import SavedLayout


class ImageNavigator(ImageList):
    """Opens images, directories and projects, and steps through the listed images that match the filter."""

    target_changed = Signal()
    """`target_key` or `load_error` changed."""
    directory_replaced = Signal()
    """Another project or directory was opened, which has no saved layout. Its image follows."""
    layout_loaded = Signal(object)
    """A project with a saved layout or a counting recipe was opened. The argument is its SavedLayout."""

    def __init__(
        self, project_controller: ProjectController, state: AppState, settings: WindowSettings, parent: QObject
    ) -> None:
        super().__init__(project_controller, state, parent)
        self._settings = settings
        self.target_key: ImageKey | None = None
        """The image that the user navigated to. While it loads, the previous image is still displayed."""
        self.load_error = ""
        """Why the target image cannot be read. Empty if there is no error."""
        self.unreadable_paths: set[str] = set()
        """The relative paths of the images whose last read failed."""
        self.readers = SharedPlaneReaders(PLANE_CACHE_BYTES)
        self.header: FileHeader | None = None
        """That of the last image that was shown, if its file has several planes."""
        self.sequence_paths: Collection[str] = ()
        """The numbered files that are treated as one sequence with the target, which share its display settings."""
        self.next_key: ImageKey | None = None
        """The plane that follows the target, if the user is stepping along an axis."""
        self._direction = 1
        self._recovery_reports: dict[Path, str | None] = {}
        self._applied_size_overrides = project_controller.pixel_size_overrides
        self.prefetcher = ImagePrefetcher(state.comparison, state.jobs, self)
        project_controller.directory_changed.connect(self._on_directory_changed)
        project_controller.changed.connect(self._apply_pixel_sizes)
        # Queued, because a job is removed just before its result is delivered.
        self._state.jobs.changed.connect(self._revert_cancelled_navigation, Qt.ConnectionType.QueuedConnection)

    @property
    def target_rows(self) -> range:
        """The row of the target image in `filtered_paths`, as `find_filtered_range` returns it."""
        return self.find_filtered_range(self.target_key.path if self.target_key else "")

    def open_path(self, path: Path, plane: int = 0) -> None:
        """Open the image, directory or project file `path` in a background job.

        The current image stays open until the job succeeds.
        """
        self._project_controller.end_gesture()
        request = OpenRequest.from_settings(self._settings, self.readers, path, plane, None)._replace(
            current_project=self._project_controller.project, current_scope=self.scope
        )
        self._submit_open_job(request.path, request.load_path, self._state.notifier.show_error)

    def adopt_initial_load(self, initial_load: InitialLoad, on_error: Callable[[Exception], None]) -> None:
        """Open the result of `initial_load`: synchronously if it is ready, and otherwise through a job."""
        self.readers = initial_load.request.readers
        if result := initial_load.get_result():
            self._apply_open_result(result)
        else:
            self._submit_open_job(initial_load.request.path, lambda _: initial_load.future.result(), on_error)

    def _submit_open_job(
        self, path: Path, load: Callable[[RunContext], OpenResult], on_error: Callable[[Exception], None]
    ) -> None:
        self._state.jobs.submit_job(JobKey.OPEN, f"Opening {path.name}", load, self._apply_open_result, on_error)

    def start_recovery(self, method: str) -> None:
        """Recover the damaged project by `method`, one of RECOVERY_METHODS, and open the result."""
        project_controller, jobs = self._project_controller, self._state.jobs
        if (damage := project_controller.damage_error) is None or jobs.find_job(JobKey.RECOVER):
            return
        project_controller.begin_recovery(damage)

        def reopen_project(report: str | None) -> None:
            self._recovery_reports[damage.path] = report
            self.open_path(damage.path)

        def report_failure(error: Exception) -> None:
            self._state.notifier.show_error(error)
            self.open_path(damage.path)

        def run_recovery(_: RunContext) -> str | None:
            return recover_project(damage.path, method)

        jobs.submit_job(
            JobKey.RECOVER,
            "Recovering the project",
            run_recovery,
            reopen_project,
            report_failure,
            survives_image_change=True,
        )

    def go_to_image(self, image_key: ImageKey, next_key: ImageKey | None = None) -> None:
        """Navigate to `image_key`, using the prefetched image if it matches.

        `next_key` is prefetched afterwards, in place of the adjacent image.
        """
        self._project_controller.end_gesture()
        self.next_key = next_key
        self.target_key, self.load_error, path = image_key, "", self.directory / image_key.path
        if prefetched_image := self.prefetcher.get_prefetched_image(image_key, path):
            self.show_image(prefetched_image)
        else:
            self.prefetcher.cancel_job()
            self._state.jobs.submit_job(
                JobKey.OPEN,
                "" if self._state.image_state.is_transient else f"Opening {path.name}",
                self.create_loader(image_key),
                self.show_image,
                self._on_load_error,
            )
        self.target_changed.emit()

    def set_target(self, image_key: ImageKey) -> None:
        """Set `target_key` without loading it, while a projection through it is displayed."""
        self.target_key = image_key
        self.target_changed.emit()

    def _apply_pixel_sizes(self) -> None:
        """Read the target image again if the entered pixel sizes have changed, as by an edit or an undo."""
        if (overrides := self._project_controller.pixel_size_overrides) != self._applied_size_overrides:
            self._applied_size_overrides = overrides
            self.prefetcher.clear_image()
            if self.target_key:
                self.go_to_image(self.target_key)

    def go_to_offset(self, offset: int) -> None:
        """Navigate by `offset` images that match the filter, unless that would pass either end."""
        self._direction = offset
        if path := self._find_path_at_offset(offset):
            self.go_to_image(ImageKey(path))

    def go_to_next_unfinished(self) -> None:
        """Navigate to the next unfinished image or plane that matches the filter.

        Search the current stack's later planes first, then the following images, then the preceding ones.
        """
        if (project := self._project_controller.project) is None:
            return
        self.finish_search()
        paths, rows, current_key = self.filtered_paths, self.target_rows, self.target_key or ImageKey("")
        is_filtered_out = self.image_filter.is_active and not rows
        plane_counts = {image_record.path: image_record.plane_count for image_record in project.image_records.values()}
        if self._state.image_state.image and self._project_controller.image_key == current_key:
            plane_counts[current_key.path] = self._state.image_state.image.planes
        later_planes = range(current_key.plane + 1, 0 if is_filtered_out else plane_counts.get(current_key.path, 1))
        skipped_paths = self.unreadable_paths.union(self.listing.missing_paths)
        readable_paths = (path for path in (*paths[rows.stop :], *paths[: rows.stop]) if path not in skipped_paths)
        image_keys = chain(
            (ImageKey(current_key.path, plane) for plane in later_planes),
            (ImageKey(path, plane) for path in readable_paths for plane in range(plane_counts.get(path, 1))),
        )
        self._direction = 1
        for image_key in image_keys:
            if image_key != current_key and project.get_image_status(image_key) not in FINISHED_STATUSES:
                self.go_to_image(image_key)
                return
        if self.image_filter.is_active:
            self._state.notifier.show_status("No other unfinished image matches the filter.")
        elif project.get_image_status(current_key) in FINISHED_STATUSES:
            self._state.notifier.show_status("Every image is finished. File > Export writes the data set.")
        else:
            self._state.notifier.show_status("Every other image is finished.")

    def rescan_files(self) -> None:
        """Reload the listing, the image and the project, to detect changes made by other programs."""
        image, jobs = self._state.image_state.image, self._state.jobs
        if (scope := self.scope) is None:
            return
        self._project_controller.sync_with_image()
        is_modified = image and image.path and read_file_stamp(image.path) not in (image.stamp, (0, 0))
        if is_modified and (image_key := self._project_controller.image_key) and not jobs.find_job(JobKey.OPEN):
            self.go_to_image(image_key)
        self._start_listing(scope)

    def list_upcoming_planes(self, count: int) -> list[tuple[Path, int]]:
        """Return (path, plane) of up to `count` images that follow the target, in the last navigation's direction."""
        if self.next_key:
            return [(self.directory / self.next_key.path, self.next_key.plane)]
        paths = (self._find_path_at_offset(self._direction * step) for step in range(1, count + 1))
        return [(self.directory / path, 0) for path in paths if path]

    def prefetch_next_image(self) -> None:
        """Prefetch the adjacent image, unless a visible job is running or only a single image is being compared."""
        state, path = self._state, self._find_path_at_offset(self._direction)
        is_busy = state.image_state.is_transient or any(job.title for job in state.jobs.active_jobs)
        if (next_key := self.next_key) and (plane := state.image_state.plane) and not is_busy:
            area = plane.area if plane.path == self.directory / next_key.path else None
            self.prefetcher.prefetch_image(next_key, self.directory / next_key.path, self.create_loader(next_key), area)
        elif path and not is_busy and self.scope and (self.scope.is_recursive or state.view_state.is_annotating):
            self.prefetcher.prefetch_image(ImageKey(path), self.directory / path, self.create_loader(ImageKey(path)))

    def _find_path_at_offset(self, offset: int) -> str | None:
        """Return the filtered path that is `offset` rows from the target, which itself need not match, or None."""
        row = (self.target_rows.stop - 1 if offset > 0 else self.target_rows.start) + offset
        return self.filtered_paths[row] if 0 <= row < len(self.filtered_paths) else None

    def _apply_open_result(self, result: OpenResult) -> None:
        """Switch to the project and image in `result`, unless the current project has unsaved changes."""
        project_controller, project = self._project_controller, result.project
        project_controller.end_gesture()  # A gesture may have begun meanwhile, and belongs to the previous project.
        is_new = project is not project_controller.project
        if is_new and project_controller.project and project_controller.project.has_unsaved_work:
            if project:
                project.close()
            unsaved_text = (
                format_count(project_controller.project.pending_change_count, "change")
                if project_controller.project.pending_change_count
                else "changes"
            )
            self._state.notifier.show_error(
                ProjectError(
                    f"This project has {unsaved_text} that could not be saved. Save or discard them first, in the bar "
                    "above the image."
                )
            )
            return
        project_controller.set_project(project, result.error)
        self.next_key, self._applied_size_overrides = None, project_controller.pixel_size_overrides
        if project and project.file_path and (report := self._recovery_reports.pop(project.file_path, None)):
            project.reports.append(FileReport(report))
        is_replaced = is_new or (project is None and result.scope != self.scope)
        if is_new or result.scope != self.scope:
            self.scope, self.target_key, self.unreadable_paths = result.scope, None, set()
            self.header, self.sequence_paths = None, ()
            self._set_listing(ImageListing([], [], {}))
            self.set_filter(ImageFilter())
        if is_new and project and (layout := self._settings.get_project_layout(project)).recipes:
            self.layout_loaded.emit(layout)
        elif is_new and (counting_settings := find_counting_settings(project)):  # Counted outside the window.
            self.layout_loaded.emit(SavedLayout((counting_settings.recipe,), is_annotating=True))
        elif is_replaced:
            self.directory_replaced.emit()
        if result.loaded_image:
            self.show_image(result.loaded_image)
        else:
            self._state.image_state.show_image(None)
        self.rescan_files()

    def show_image(self, loaded_image: LoadedImage) -> None:
        """Display `loaded_image`, and make it the target."""
        self.prefetcher.clear_image()
        self.load_error, self.header = "", loaded_image.header
        if loaded_image.preloaded_objects and (project := self._project_controller.project):
            project.add_preloaded_objects(loaded_image.preloaded_objects)
        self._state.image_state.show_image(loaded_image)
        path = loaded_image.image.path
        self.target_key = self._project_controller.image_key or (
            ImageKey(path.relative_to(self.directory).as_posix(), loaded_image.image.plane)
            if path and path.is_relative_to(self.directory)
            else None
        )
        self.unreadable_paths.discard(self.target_key.path if self.target_key else "")
        self.target_changed.emit()

    def _revert_cancelled_navigation(self) -> None:
        """Reset `target_key` to the displayed image if the job that was loading the target was cancelled."""
        if (
            self._project_controller.image_key
            and self.target_key != self._project_controller.image_key
            and not self._state.jobs.find_job(JobKey.OPEN)
        ):
            self.target_key = self._project_controller.image_key
            self.target_changed.emit()

    def _on_directory_changed(self) -> None:
        self.scope = ListingScope(self.directory, is_recursive=True)
        if self.target_key:
            self.go_to_image(self.target_key)
        self.rescan_files()

    def _on_load_error(self, error: Exception) -> None:
        if isinstance(error, SegStudioError):
            # Clear the previous image, so that an edit meant for the unreadable one is not applied to it.
            self.load_error = str(error)
            if self.target_key and self._project_controller.image_key:
                self.header = self.header if self.target_key.path == self._project_controller.image_key.path else None
            self.unreadable_paths.update([self.target_key.path] if self.target_key else [])
            self._state.image_state.show_image(None)
            self.target_changed.emit()
        else:
            self._state.notifier.show_error(error)

    def create_loader(self, image_key: ImageKey) -> Callable[[RunContext], LoadedImage]:
        """Return a job function that loads `image_key`. Within a sequence, it keeps the display settings."""
        path, readers = self.directory / image_key.path, self.readers
        project, displayed_key = self._project_controller.project, self._project_controller.image_key
        size_overrides = self._project_controller.pixel_size_overrides
        paths = {image_key.path, displayed_key.path} if displayed_key else set()
        is_same_sequence = paths and (len(paths) == 1 or all(path in self.sequence_paths for path in paths))
        display = self._state.image_state.display if is_same_sequence else None

        def load_image(context: RunContext) -> LoadedImage:
            image = size_overrides.apply_to_image(readers.open_plane(path, image_key.plane), path)
            return LoadedImage.from_image(image, project, context, display).add_header(readers)

        return load_image
