"""Building the index of the active run's regions, which the Regions tool needs, in the background."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.engine.masks.region_mask_index import RegionMaskIndex
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.services.runs.run import Run


def _get_region_source(run: Run) -> object:
    """Return the merge tree of `run`, which all of its cuts share, or its partition if it has no tree."""
    return run.result.tree or run.result.partition


class RegionIndexLoader(QObject):
    """Keeps the RegionMaskIndex of the active run up to date while the Annotate workspace is shown."""

    changed = Signal()
    """`index` or `has_failed` changed."""

    def __init__(self, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._state = state
        self._source: object = None
        self._index: RegionMaskIndex | None = None
        self.has_failed = False
        state.comparison.changed.connect(self._update_index)

    @property
    def active_run(self) -> Run | None:
        return self._state.comparison.active_pane.run

    @property
    def index(self) -> RegionMaskIndex | None:
        """The index of `active_run`, or None until it has been built."""
        run = self.active_run
        return self._index if run and self._source is _get_region_source(run) else None

    def report_missing_index(self) -> None:
        """Report why `index` is None, and rebuild it if the last build failed."""
        if self.has_failed:
            self._source = None
            self._update_index()
            self.changed.emit()
        if self._state.image_state.is_awaiting_region:
            self._state.notifier.show_status("Zoom in to find the regions of a slide.")
        elif self._state.comparison.active_pane.error_message:
            self._state.notifier.show_status(f"There are no regions. {get_key_name('segment.retry')} tries again.")
        else:
            self._state.notifier.show_status("The regions are not ready yet.")

    def _update_index(self) -> None:
        """Start building the index if it is out of date, or release it if it is not needed."""
        run = self.active_run if self._state.view_state.is_annotating else None
        if (source := run and _get_region_source(run)) is not self._source:
            self._source, self._index, self.has_failed = source, None, False
            self._state.jobs.cancel_job(JobKey.REGION_INDEX)
            if run:
                work = partial(RegionMaskIndex, run.result.partition)
                self._state.jobs.submit_job(JobKey.REGION_INDEX, "", work, self._set_index, self._on_error)

    def _set_index(self, index: RegionMaskIndex) -> None:
        self._index = index
        self.changed.emit()

    def _on_error(self, error: Exception) -> None:
        # Only a click retries. Retrying on every state change would repeat the error dialog.
        self.has_failed = True
        self.changed.emit()
        self._state.notifier.show_error(error)
