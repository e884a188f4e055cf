"""Keeping the working region of a slide on the visible area, or on the region that the user drew."""

from PySide6.QtCore import QObject, QTimer

from segstudio.engine.rendering.region_viewport import choose_visible_region
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import WorkspaceMode

_REST_MS = 250


class RegionFollower(QObject):
    """Requests the visible area once the camera rests. In Compare, a drawn region takes precedence."""

    def __init__(self, state: AppState, camera: Camera, parent: QObject) -> None:
        super().__init__(parent)
        self._image_state, self._view_state, self._camera = state.image_state, state.view_state, camera
        self._timer = QTimer(self, singleShot=True, interval=_REST_MS)
        self._timer.timeout.connect(self._update_region)
        for signal in (camera.changed, state.image_state.image_changed, state.view_state.mode_changed):
            signal.connect(self._schedule_update)
        state.image_state.drawn_region_changed.connect(self._update_region)

    @property
    def is_idle(self) -> bool:
        return not self._timer.isActive()

    def _schedule_update(self) -> None:
        if self._image_state.slide:
            self._timer.start()

    def _update_region(self) -> None:
        image_state, view_state = self._image_state, self._view_state
        if (slide := image_state.slide) and view_state.mode != WorkspaceMode.REVIEW:
            drawn_region = image_state.drawn_region if view_state.is_comparing else None
            image_state.request_region(
                drawn_region or choose_visible_region(slide, self._camera.viewport, image_state.region)
            )
