"""The axes of the open image, and navigation and projection along them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from segstudio.core.image import Image
from segstudio.core.plane_layout import SERIES_AXIS
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.sequence.numbered_files import NumberedFiles
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.images.plane_axes import (
    FILE_AXIS,
    NO_MARKS,
    AxisMarks,
    PlaneAxis,
    compute_axis_marks,
    list_plane_axes,
)
from segstudio.services.images.projection import Projection, project_planes
from segstudio.services.propagation.linking import list_track_suggestions

_SCRUB_TIMEOUT_MS = 200


class SequenceController(QObject):
    """Holds the axes through the requested plane, and opens other planes and projections.

    One plane loads at a time, and later requests replace each other, so a drag shows frames as fast as they decode.
    """

    changed = Signal()
    """`axes`, `active_axis`, `projection` or the marks changed."""
    request_started = Signal()
    """The user asked for another plane or projection."""

    def __init__(
        self, navigator: ImageNavigator, project_controller: ProjectController, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._navigator, self._project_controller, self._state = navigator, project_controller, state
        self.numbered_files = NumberedFiles(navigator)
        self.axes: list[PlaneAxis] = []
        """Outermost first. Empty for an ordinary image."""
        self._active_axis_name = ""
        self._pending_request: tuple[ImageKey, Projection | None] | None = None
        self._projected_key: ImageKey | None = None
        self._direction = 1
        self._marks_by_axis: dict[str, tuple[object, AxisMarks]] = {}
        self._scrub_timer = QTimer(self, singleShot=True, interval=_SCRUB_TIMEOUT_MS)
        self._scrub_timer.timeout.connect(self._end_scrubbing)
        state.image_state.image_changed.connect(self._on_image_changed)
        state.view_state.mode_changed.connect(self._leave_projection_outside_compare)
        state.comparison.runs_cancelled.connect(self.cancel_request)
        for signal in (navigator.target_changed, navigator.listing_changed):
            signal.connect(self._update_axes)
        navigator.summaries_changed.connect(self._clear_marks)
        # Queued, because a job is removed just before its result is delivered.
        for slot in (self._start_pending_request, self._revert_cancelled_projection):
            state.jobs.changed.connect(slot, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return self._pending_request is None and not self._scrub_timer.isActive()

    @property
    def projection(self) -> Projection | None:
        return self._state.image_state.projection

    @property
    def active_axis(self) -> PlaneAxis | None:
        """The axis that was used last, or else time, or else the innermost one. A projected axis is never active."""
        axes = self._unprojected_axes
        return axes.get(self._active_axis_name) or axes.get("T") or next(reversed(axes.values()), None)

    @property
    def projectable_axes(self) -> list[PlaneAxis]:
        """The axes along which the open image can be projected: Z, and then from the innermost."""
        axes = [] if self._state.image_state.slide else [axis for axis in self.axes if axis.name != SERIES_AXIS]
        return sorted(axes, key=lambda axis: axis.name == "Z")[::-1]

    def get_marks(self, axis: PlaneAxis) -> AxisMarks:
        """Return the marks of `axis`, which are computed again only after an edit or a move along another axis."""
        if (project := self._project_controller.project) is None:
            return NO_MARKS
        first_key, summaries = axis.get_key(0), self._navigator.summaries
        cache_key = first_key, axis.size
        if axis.name not in self._marks_by_axis or self._marks_by_axis[axis.name][0] != cache_key:
            paths = self.numbered_files.paths if axis.name == FILE_AXIS else [first_key.path]
            records = (record for path in paths if path in summaries for record in summaries[path].image_records)
            self._marks_by_axis[axis.name] = cache_key, compute_axis_marks(axis, project, records)
        return self._marks_by_axis[axis.name][1]

    def activate_next_axis(self) -> None:
        """Make the keys and playback use the axis after the active one."""
        names = list(self._unprojected_axes)
        if axis := self.active_axis:
            self.request_started.emit()
            self._active_axis_name = names[(names.index(axis.name) + 1) % len(names)]
            self.changed.emit()

    def set_files_as_sequence(self, is_sequence: bool) -> None:
        """Add or remove the axis over the numbered files."""
        self.numbered_files.set_sequence(is_sequence)
        if self.projection and self.projection.axis_name == FILE_AXIS:
            self.show_projection(None)
        self._update_axes()

    def go_to_index(self, axis_name: str, index: int) -> None:
        """Make `axis_name` the active axis, and open the plane at `index` along it, if there is one."""
        axis = next((axis for axis in self.axes if axis.name == axis_name), None)
        self.request_started.emit()
        # After choosing a series from its list, the keys still step through its planes.
        if axis and not axis.index_titles:
            self._active_axis_name = axis_name
        if axis and 0 <= index < axis.size and index != axis.index:
            self._direction = 1 if index > axis.index else -1
            projection = self._pending_request[1] if self._pending_request else self.projection
            self._request_plane(axis.get_key(index), None if axis_name == SERIES_AXIS else projection)
        else:
            self.changed.emit()

    def go_to_offset(self, offset: int) -> None:
        """Move by `offset` planes along the active axis, unless that would pass either end."""
        if axis := self.active_axis:
            self.go_to_index(axis.name, axis.index + offset)

    def go_to_labelled_plane(self, direction: int) -> None:
        """Open the nearest plane with objects or suggestions: a later one for `direction` 1, an earlier one for -1."""
        if axis := self.active_axis:
            if (index := self.get_marks(axis).find_adjacent_index(axis.index, direction)) is None:
                side = "later" if direction > 0 else "earlier"
                self._state.notifier.show_status(f"No {side} plane has objects or suggestions.")
            else:
                self.go_to_index(axis.name, index)

    def show_projection(self, projection: Projection | None) -> None:
        """Compute and show `projection`, whose `axis_name` is one of `projectable_axes`, or for None the plane."""
        if image_key := self._requested_key:
            self.request_started.emit()
            self._state.jobs.cancel_job(JobKey.OPEN)
            self._pending_request = image_key, projection
            self._start_pending_request()

    def cancel_request(self) -> None:
        """Drop the request that waits for the plane being loaded, if any."""
        self._pending_request = None
        self._scrub_timer.stop()
        self._state.image_state.set_transient(False)
        self._update_axes()

    def create_loader(self, image_key: ImageKey) -> Callable[[RunContext], LoadedImage]:
        """Return a job function that loads `image_key`, or the current projection through it."""
        if self.projection:
            return self._create_projector(image_key, self.projection)
        return self._navigator.create_loader(image_key)

    def show_loaded_image(self, image_key: ImageKey, loaded_image: LoadedImage) -> None:
        """Show the result of `create_loader(image_key)`."""
        self._project_controller.end_gesture()
        if loaded_image.projection is None:
            self._navigator.show_image(loaded_image)
        elif self._state.view_state.is_comparing:
            self._projected_key = image_key
            self._state.image_state.show_image(loaded_image)
            self._navigator.set_target(image_key)

    @property
    def _unprojected_axes(self) -> dict[str, PlaneAxis]:
        return {axis.name: axis for axis in self.axes if not self.projection or axis.name != self.projection.axis_name}

    @property
    def _requested_key(self) -> ImageKey | None:
        return self._pending_request[0] if self._pending_request else self._navigator.target_key

    def _request_plane(self, image_key: ImageKey, projection: Projection | None) -> None:
        if self._scrub_timer.isActive():
            self._state.image_state.set_transient(True)
        self._scrub_timer.start()
        self._pending_request = image_key, projection
        self._update_axes()
        self._start_pending_request()

    def _start_pending_request(self) -> None:
        state = self._state
        if self._pending_request is None or state.jobs.find_job(JobKey.OPEN) or state.jobs.find_job(JobKey.EDIT):
            return
        (image_key, projection), self._pending_request = self._pending_request, None
        if projection is None:
            axis = self.active_axis
            has_next = axis and 0 <= axis.index + self._direction < axis.size
            next_key = axis.get_key(axis.index + self._direction) if axis and has_next else None
            self._navigator.go_to_image(image_key, next_key)
            return
        self._project_controller.end_gesture()
        state.jobs.submit_job(
            JobKey.OPEN,
            "Projecting",
            self._create_projector(image_key, projection),
            partial(self.show_loaded_image, image_key),
            state.notifier.show_error,
        )
        if self.projection:  # The sliders stay at the request while it is computed.
            self._navigator.set_target(image_key)

    def _revert_cancelled_projection(self) -> None:
        """Move the sliders back to the displayed projection if the next one was cancelled or has failed."""
        image_key, is_loading = self._projected_key, self._pending_request or self._state.jobs.find_job(JobKey.OPEN)
        if self.projection and image_key and image_key != self._navigator.target_key and not is_loading:
            self._navigator.set_target(image_key)

    def _end_scrubbing(self) -> None:
        if self._pending_request or (self._state.image_state.is_transient and self._state.jobs.find_job(JobKey.OPEN)):
            self._scrub_timer.start()
        else:
            self._state.image_state.set_transient(False)

    def _create_projector(self, image_key: ImageKey, projection: Projection) -> Callable[[RunContext], LoadedImage]:
        """Return a job function that projects the planes on the axis through `image_key`."""
        axis = next(axis for axis in self._list_axes(image_key) if axis.name == projection.axis_name)
        directory, readers = self._navigator.directory, self._navigator.readers
        image = self._state.image_state.image
        pixel_size = image.pixel_size if image else None  # It includes a size that the user has entered.
        display = self._state.image_state.display if projection == self.projection else None

        def load_projection(context: RunContext) -> LoadedImage:
            def read_plane(index: int) -> Image:
                key = axis.get_key(index)
                return readers.read_image(directory / key.path, key.plane)

            projected = project_planes(read_plane, range(axis.size), projection.method, context)
            loaded_image = LoadedImage.from_image(replace(projected, pixel_size=pixel_size), None, context, display)
            return loaded_image._replace(projection=projection)

        return load_projection

    def _leave_projection_outside_compare(self) -> None:
        """Return to the plane, because objects belong to planes and a projection is none."""
        if self.projection and not self._state.view_state.is_comparing:
            self.show_projection(None)
            self._state.notifier.show_status("A projection cannot be annotated, so this shows the plane again.")

    def _on_image_changed(self) -> None:
        plane = self._state.image_state.plane
        if plane and plane.path is None and not self.projection:  # A pasted image.
            self._pending_request = None
            self._update_axes()

    def _clear_marks(self) -> None:
        self._marks_by_axis = {}
        if self.axes:
            self.changed.emit()

    def _has_tracks_across_files(self, image_key: ImageKey) -> bool:
        """Return whether `image_key` is displayed, is its file's only plane, and has a track's object or suggestion."""
        controller = self._project_controller
        project, record = controller.project, controller.image_record
        if not (project and record and record.image_key == image_key and record.plane_count == 1):
            return False
        return not controller.error_message and bool(
            controller.annotation.track_flags.any() or list_track_suggestions(project, record)
        )

    def _list_axes(self, image_key: ImageKey) -> list[PlaneAxis]:
        header = self._navigator.header
        axes = [self.numbered_files.create_axis(image_key)] if self.numbered_files.is_sequence else []
        return axes + (list_plane_axes(header, image_key) if header and image_key.plane < header.planes else [])

    def _update_axes(self) -> None:
        navigator, plane, files = self._navigator, self._state.image_state.plane, self.numbered_files
        if self._pending_request and navigator.target_key:
            paths = self._pending_request[0].path, navigator.target_key.path
            if paths[0] != paths[1] and not all(path in navigator.sequence_paths for path in paths):
                self._pending_request = None  # The user has opened another image since.
        image_key = None if plane and plane.path is None and not self.projection else self._requested_key
        is_other_file = image_key and plane and plane.path not in (None, navigator.directory / image_key.path)
        if image_key and is_other_file and image_key.path not in navigator.sequence_paths:
            return  # The axes remain those of the displayed file until the requested one has loaded.
        files.update_paths(image_key.path if image_key else None)
        if image_key and not files.is_sequence and self._has_tracks_across_files(image_key):
            files.assume_sequence()
        navigator.sequence_paths = files.index_by_path if files.is_sequence else ()
        self.axes = self._list_axes(image_key) if image_key else []
        self.changed.emit()
