"""The model that makes suggestions: learned from the project's labels in the background, or the user's ONNX file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from segstudio.core.errors import SegStudioError
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.services.suggestion import model_loading
from segstudio.services.suggestion.task import SuggestionModel
from segstudio.services.suggestion.training_set import TrainingSnapshot


class ModelProvider(QObject):
    """Keeps the current model, and replaces the learned one in one background job at a time."""

    changed = Signal()
    """`model` or `is_learning` changed."""
    failed = Signal(object)
    """Carries the error that ended learning."""

    def __init__(self, project_controller: ProjectController, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._project_controller, self._state = project_controller, state
        self.user_model: SuggestionModel | None = None
        self._learned_model: SuggestionModel | None = None
        self._is_update_pending = False

    @property
    def model(self) -> SuggestionModel | None:
        """The user's model, or else the latest learned one, which stays in use while the next is learned."""
        return self.user_model or self._learned_model

    @property
    def is_learning(self) -> bool:
        return self._state.jobs.find_job(self) is not None

    @property
    def learned_fraction(self) -> float:
        """The progress of the learning job from 0 to 1, or 0 if there is none."""
        return job.progress if (job := self._state.jobs.find_job(self)) else 0.0

    def update_model(self) -> None:
        """Learn from the current labels unless they are unchanged. A job that is already running finishes first."""
        self._is_update_pending = self.is_learning
        if self.user_model or self._is_update_pending or (project := self._project_controller.project) is None:
            return
        try:
            run_job = partial(_fit_if_changed, TrainingSnapshot.from_project(project), self._learned_model)
        except SegStudioError as error:
            self.failed.emit(error)
            return
        self._state.jobs.submit_job(
            self, "", run_job, self._set_learned_model, self.failed.emit, survives_image_change=True
        )
        self.changed.emit()

    def cancel_learning(self) -> None:
        self._state.jobs.cancel_job(self)

    def clear_models(self) -> None:
        """Drop both models, as when the project is closed."""
        self.cancel_learning()
        self._learned_model = None
        self.set_user_model(None)

    def load_user_model(self, path: Path, on_loaded: Callable[[SuggestionModel], None]) -> None:
        """Open the ONNX file `path` in a job, and pass it to `on_loaded`. It is not yet made the current model."""
        self._state.jobs.submit_job(
            (self, "user model"),
            f"Opening {path.name}",
            lambda _: model_loading.open_user_model(path),
            on_loaded,
            self._state.notifier.show_error,
            survives_image_change=True,
        )

    def set_user_model(self, model: SuggestionModel | None) -> None:
        """Use `model` instead of the learned one, or return to that if it is None."""
        self.user_model = model
        self.changed.emit()

    def _set_learned_model(self, model: SuggestionModel) -> None:
        if model is not self._learned_model and model.warnings:
            self._state.notifier.show_status(model.warnings[0])
        self._learned_model = model
        if self._is_update_pending:
            self.update_model()
        self.changed.emit()


def _fit_if_changed(snapshot: TrainingSnapshot, model: SuggestionModel | None, context: RunContext) -> SuggestionModel:
    is_current = model is not None and model.fingerprint == snapshot.fingerprint
    return model if model and is_current else model_loading.fit_model(snapshot, context)
