"""Playing the planes along an axis."""

import time

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.sequence.controller import SequenceController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.images.loaded_image import LoadedImage


class Playback(QObject):
    """Shows every plane along the active axis in turn. A plane that is late delays the next ones, and none is skipped.

    The next plane is loaded while the current one is shown, and in Compare it is segmented too. Other navigation, an
    edit, or a click on `canvas` pauses.
    """

    changed = Signal()
    """`is_playing` changed."""

    def __init__(
        self,
        sequence: SequenceController,
        project_controller: ProjectController,
        canvas: QWidget,
        state: AppState,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._sequence, self._project_controller, self._state = sequence, project_controller, state
        self.is_playing = self._is_showing_frame = False
        self._next_frame: tuple[ImageKey, LoadedImage] | None = None
        self._due_time = 0.0
        self._timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._show_next_frame)
        canvas.installEventFilter(self)
        for signal in (project_controller.about_to_switch, state.image_state.image_changed, sequence.request_started):
            signal.connect(self._pause_on_other_navigation)
        for signal in (project_controller.about_to_edit, state.comparison.runs_cancelled):
            signal.connect(self.pause)

    def toggle_playing(self) -> None:
        """Pause, or else play from the current plane. At the last plane, play from the first."""
        axis, state = self._sequence.active_axis, self._state
        if self.is_playing or axis is None or state.view_state.mode == WorkspaceMode.REVIEW:
            self.pause()
            return
        self._project_controller.end_gesture()
        self._sequence.cancel_request()
        self.is_playing, self._due_time = True, time.monotonic()
        self._load_frame(0 if axis.index == axis.size - 1 else axis.index + 1)
        self.changed.emit()

    def pause(self) -> None:
        """Stop at the displayed plane, and start the work that transient planes defer."""
        if self.is_playing:
            self.is_playing, self._next_frame = False, None
            self._timer.stop()
            self._state.jobs.cancel_job(self)
            self._state.image_state.set_transient(False)
            self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Pause at a left or right click on the canvas, before its tool receives the click."""
        if event.type() == QEvent.Type.MouseButtonPress and event.button() != Qt.MouseButton.MiddleButton:  # type: ignore[attr-defined]
            self.pause()
        return False

    def _pause_on_other_navigation(self) -> None:
        if not self._is_showing_frame:
            self.pause()

    def _load_frame(self, index: int) -> None:
        """Start loading the plane at `index` of the active axis, or pause if there is none."""
        axis, state = self._sequence.active_axis, self._state
        if axis is None or index >= axis.size:
            self.pause()
            return
        image_key = axis.get_key(index)
        load_image = self._sequence.create_loader(image_key)
        recipes = [pane.recipe for pane in state.comparison.visible_panes] if state.view_state.is_comparing else []

        def load_frame(context: RunContext) -> LoadedImage:
            return load_image(context).precompute_runs(recipes, context)

        def schedule_frame(loaded_image: LoadedImage) -> None:
            self._next_frame = image_key, loaded_image
            self._timer.start(max(round(1000 * (self._due_time - time.monotonic())), 0))

        def report_error(error: Exception) -> None:
            self.pause()
            state.notifier.show_error(error)

        state.jobs.submit_job(self, "", load_frame, schedule_frame, report_error, survives_image_change=True)

    def _show_next_frame(self) -> None:
        frame, axis, state = self._next_frame, self._sequence.active_axis, self._state
        if frame is None or axis is None or state.jobs.find_job(JobKey.OPEN):
            self.pause()
            return
        # Deadlines follow each other exactly, so that timer errors do not add up. After a late frame, they restart.
        self._due_time = max(self._due_time + axis.frame_seconds, time.monotonic())
        self._is_showing_frame, self._next_frame = True, None
        try:
            state.image_state.set_transient(True)
            self._sequence.show_loaded_image(*frame)
            state.comparison.update_outdated_panes(lambda _: None)  # The panes take the runs that were loaded.
        finally:
            self._is_showing_frame = False
        if self.is_playing:
            axis = self._sequence.active_axis
            self._load_frame(axis.index + 1 if axis else 0)
