"""Background runs that bring the panes up to date with their recipes."""

from functools import partial

from PySide6.QtCore import QObject, QTimer

from segstudio.core.errors import SegStudioError
from segstudio.engine.pipeline.region_count_search import is_count_matched
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobQueue
from segstudio.services.compare.comparison import Pane
from segstudio.services.runs.run import Run
from segstudio.services.runs.steps import StepError


class RunScheduler(QObject):
    """Submits a job for each outdated pane when the comparison requests runs, and stores the results in it."""

    def __init__(self, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._image_state, self._comparison = state.image_state, state.comparison
        self._jobs, self._notifier = state.jobs, state.notifier
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._start_runs)
        self._comparison.runs_requested.connect(self._on_runs_requested)
        self._comparison.runs_cancelled.connect(self.stop)

    @property
    def is_idle(self) -> bool:
        """Whether no delayed request is pending. Submitted jobs may still be running."""
        return not self._timer.isActive()

    def stop(self) -> None:
        """Drop the pending delayed request, if any."""
        self._timer.stop()

    def _on_runs_requested(self, delay_ms: int) -> None:
        if delay_ms:
            self._timer.start(delay_ms)
        else:
            self._start_runs()

    def _start_runs(self) -> None:
        self._comparison.update_outdated_panes(self._start_run)

    def _start_run(self, pane: Pane) -> None:
        if (image := self._image_state.image) and (pyramid := self._image_state.pyramid):
            work = partial(Run.from_recipe, image, pyramid, pane.recipe, pane.target_count)
            is_reusable = pane.recipe.steps and not pane.target_count
            if source_run := self._comparison.data.find_source_run(pane.recipe) if is_reusable else None:
                work = partial(source_run.apply_steps, pane.recipe.steps, pyramid)
            on_done, on_error = partial(self._on_run_finished, pane), partial(self._on_run_failed, pane)
            self._jobs.submit_job(pane, "Segmenting", work, on_done, on_error, job_queue=JobQueue.RUNS)

    def _on_run_finished(self, pane: Pane, run: Run) -> None:
        if (target_count := pane.target_count) and not is_count_matched(run.result.count, target_count):
            self._notifier.show_status(
                f"{run.recipe.method.title} came no nearer to {target_count:,} regions than {run.result.count:,}."
            )
        self._comparison.set_run_result(pane, run)

    def _on_run_failed(self, pane: Pane, error: Exception) -> None:
        if isinstance(error, StepError):
            self._comparison.set_run_error(pane, describe_step_error(error))
        elif isinstance(error, SegStudioError):
            self._comparison.set_run_error(pane, str(error))
        else:
            self._comparison.set_run_error(pane, f"The run failed unexpectedly ({type(error).__name__}).")
            self._notifier.show_error(error)


def describe_step_error(error: StepError) -> str:
    """Return the message of `error` for the window, with a remedy in place of the list of columns."""
    return f"{error.summary} View > Measurements can remove the step."
