"""Choosing the backend of Smart select, and offering to download its model."""

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from segstudio.engine.cutout.backends import CUTOUT_BACKENDS
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.downloads.model_download import request_model
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings

_DEFAULT_BACKEND, _BUILT_IN_BACKEND = "sam", "grabcut"


class BackendChooser(QObject):
    """Sets the editor's `cutout_backend` to the preferred backend if its model is on disk, or else to the built-in one.

    The preferred backend is the one that the user chose, or else Segment Anything.
    """

    def __init__(self, editor: Editor, state: AppState, settings: WindowSettings, parent: QWidget) -> None:
        super().__init__(parent)
        self._editor, self._state, self._settings, self._dialog_parent = editor, state, settings, parent
        self._was_tool_active = False
        for signal in (editor.changed, state.comparison.changed):
            signal.connect(self._on_tool_changed)
        self._had_model_job = False
        state.jobs.changed.connect(self._on_jobs_changed)
        self._update_backend()

    def choose_backend(self, name: str) -> None:
        """Make `name` the preferred backend, and ask to download its model if that is not on disk."""
        self._settings.cutout_backend, self._settings.is_cutout_backend_chosen = name, True
        self._request_model()

    @property
    def _preferred_backend(self) -> str:
        settings = self._settings
        is_chosen = settings.is_cutout_backend_chosen and settings.cutout_backend in CUTOUT_BACKENDS
        return settings.cutout_backend if is_chosen else _DEFAULT_BACKEND

    def _update_backend(self) -> None:
        model = CUTOUT_BACKENDS[name := self._preferred_backend].model
        self._editor.set_option("cutout_backend", name if model is None or model.is_downloaded() else _BUILT_IN_BACKEND)

    def _request_model(self) -> None:
        self._settings.has_offered_cutout_model = True
        model = CUTOUT_BACKENDS[self._preferred_backend].model
        request_model(model, self._state, self._dialog_parent.window(), self._update_backend, self._report_fallback)

    def _report_fallback(self) -> None:
        self._update_backend()
        if self._editor.options.cutout_backend != self._preferred_backend:
            title, fallback_title = (
                CUTOUT_BACKENDS[name].title for name in (self._preferred_backend, _BUILT_IN_BACKEND)
            )
            self._state.notifier.show_status(f"{title} is not downloaded, so Smart select uses {fallback_title}.")

    def _on_jobs_changed(self) -> None:
        """Look for the model after a job has downloaded or removed it, as those of Help > Models do."""
        has_model_job = self._state.jobs.find_job(CUTOUT_BACKENDS[self._preferred_backend].model) is not None
        had_model_job, self._had_model_job = self._had_model_job, has_model_job
        if had_model_job and not has_model_job:
            self._update_backend()

    def _on_tool_changed(self) -> None:
        """Look for the model whenever Smart select becomes active, and offer it the first time."""
        was_active, self._was_tool_active = self._was_tool_active, self._editor.is_smart_select_active
        if self._was_tool_active and not was_active:
            self._update_backend()
            if not self._settings.has_offered_cutout_model:
                self._request_model()
