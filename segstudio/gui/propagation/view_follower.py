"""Showing each frame of a run as it is stored, until the user takes over."""

from PySide6.QtCore import QEvent, QObject

from segstudio.core.records import ImageKey
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.propagation.run_queue import RunQueue
from segstudio.gui.state.app_state import AppState
from segstudio.services.propagation.sequence_run import SequenceRun


class ViewFollower(QObject):
    """Navigates to the frames of one run. Other navigation, an edit or a click on the canvas ends that."""

    def __init__(self, queue: RunQueue, workspace: AnnotateWorkspace, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._queue, self._workspace, self._state = queue, workspace, state
        self._run: SequenceRun | None = None
        self._requested_key: ImageKey | None = None
        workspace.canvas.view.installEventFilter(self)
        workspace.project_controller.about_to_edit.connect(self._stop_on_user_edit)
        workspace.navigator.target_changed.connect(self._stop_on_other_navigation)
        workspace.mode_changed.connect(self.stop_following)
        queue.frame_stored.connect(self._show_frame)
        queue.changed.connect(self._stop_if_run_ended)

    def follow_run(self, run: SequenceRun) -> None:
        self._run, self._requested_key = run, run.sequence.origin_key

    def stop_following(self) -> None:
        if self._run:
            self._run = None
            self._state.image_state.set_transient(False)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonPress:
            self.stop_following()
        return False

    def _show_frame(self, run: SequenceRun, image_key: ImageKey) -> None:
        if self._workspace.has_gesture or self._workspace.cutout_controller.is_busy:
            self.stop_following()
        elif run is self._run:
            self._requested_key = image_key
            self._state.image_state.set_transient(True)  # Preparing each frame for the tools would halve the speed.
            self._workspace.navigator.go_to_image(image_key)

    def _stop_on_user_edit(self) -> None:
        if not self._queue.is_editing:
            self.stop_following()

    def _stop_on_other_navigation(self) -> None:
        if self._workspace.navigator.target_key != self._requested_key:
            self.stop_following()

    def _stop_if_run_ended(self) -> None:
        if self._run not in self._queue.runs:
            self.stop_following()
