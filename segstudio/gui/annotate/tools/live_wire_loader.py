"""Preparing the displayed image for the magnetic scissors."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.core.rasterize import PointF
from segstudio.core.slide import PlaneRegion
from segstudio.engine.cutout.live_wire import LiveWire
from segstudio.engine.masks.region_mapping import convert_point_to_plane, convert_point_to_region
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.state.app_state import AppState


class LiveWireLoader(QObject):
    """Computes the LiveWire of the displayed image in a background job, while the Scissors tool is active."""

    loaded = Signal()

    def __init__(self, editor: Editor, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._editor, self._state = editor, state
        self.live_wire: LiveWire | None = None
        """None until the job has finished. That of a slide's previous working region stays until it is replaced."""
        self._region = PlaneRegion((0, 0, 1, 1), 1)
        self._is_started = False
        state.image_state.image_changed.connect(self._reset_live_wire)
        state.image_state.region_changed.connect(self._restart_job)
        for signal in (editor.changed, state.comparison.changed, state.image_state.image_ready):
            signal.connect(self._start_job)

    def find_path(self, start: PointF, end: PointF, fixed_path: Sequence[PointF]) -> list[PointF]:
        """Return `LiveWire.find_path` in the plane's coordinates, or a straight edge until that is prepared."""
        if self.live_wire is None:
            return [start, end]
        region_start, region_end, *region_path = (
            convert_point_to_region(point, self._region) for point in (start, end, *fixed_path)
        )
        vertices = self.live_wire.find_path(region_start, region_end, region_path)[1:-1]
        return [start, *(convert_point_to_plane(vertex, self._region) for vertex in vertices), end]

    def _restart_job(self) -> None:
        self._state.jobs.cancel_job(self)
        self._is_started = False
        self._start_job()

    def _reset_live_wire(self) -> None:
        self.live_wire, self._is_started = None, False
        self._state.jobs.cancel_job(self)

    def _start_job(self) -> None:
        """Start the job once. If it fails or is cancelled, choosing the tool again repeats it."""
        state, source = self._state, self._editor.region_image
        is_current = self.live_wire and source and self.live_wire.image is source.image
        if not (source and state.view_state.is_annotating and self._editor.tool_name == "scissors"):
            self._is_started = False
        elif not (self._is_started or is_current or state.jobs.find_job(self)):
            self._is_started = True
            run_job, on_success = (
                partial(LiveWire.from_image, source.image),
                partial(self._set_live_wire, source.region),
            )
            state.jobs.submit_job(self, "Finding edges", run_job, on_success, state.notifier.show_error)

    def _set_live_wire(self, region: PlaneRegion, live_wire: LiveWire) -> None:
        self.live_wire, self._region = live_wire, region
        self.loaded.emit()
