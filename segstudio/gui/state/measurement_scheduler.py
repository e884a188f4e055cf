"""Background statistics and scores, computed once the runs have stopped changing."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.core.arrays import Table
from segstudio.engine.pipeline.segmentation import compute_result_table
from segstudio.engine.registry.warmup import warm_up_kernels
from segstudio.engine.rendering.overlay import Overlay, ViewMode
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.jobs import JobKey
from segstudio.services.compare.ground_truth import GroundTruth, RunScores
from segstudio.services.runs.run import Run

_DEBOUNCE_MS = 150


class MeasurementScheduler(QObject):
    """Computes the runs' statistics, scores and mean colours ahead of use, and then compiles the remaining kernels."""

    state_settled = Signal()
    """The debounce interval passed without a change, so other low-priority work may start too."""

    def __init__(self, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._image_state, self._comparison, self._view_state = state.image_state, state.comparison, state.view_state
        self._jobs, self._show_error = state.jobs, state.notifier.show_error
        self._has_warmed_up = False
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self._on_timeout)
        for signal in (
            self._comparison.changed,
            self._comparison.run_overlay_changed,
            self._view_state.style_changed,
            self._image_state.pyramid_changed,
        ):
            signal.connect(self.schedule_update)

    @property
    def is_idle(self) -> bool:
        """Whether no update is scheduled. Submitted jobs may still be running."""
        return not self._timer.isActive()

    def schedule_update(self) -> None:
        """Restart the debounce interval."""
        self._timer.start()

    def stop(self) -> None:
        """Drop the scheduled update, if any."""
        self._timer.stop()

    @property
    def _measured_runs(self) -> list[Run]:
        """The runs that need statistics: none in the Annotate workspace, which does not show them."""
        return self._comparison.data.displayed_runs if self._view_state.is_comparing else []

    def _on_timeout(self) -> None:
        measured_runs = self._measured_runs
        for job in self._jobs.active_jobs:
            if isinstance(job.key, Run) and job.key not in measured_runs:
                self._jobs.cancel_job(job.key)
        self._score_next_run()
        self._update_mean_colours()
        self._measure_next_run()
        self._start_warm_up()
        self.state_settled.emit()

    def _measure_next_run(self) -> None:
        """Measure one run at a time, the active pane's first, since each may need a copy of its labels."""
        active_run = self._comparison.active_pane.run
        runs = sorted((run for run in self._measured_runs if run.stats is None), key=lambda run: run is not active_run)
        if runs and not any(map(self._jobs.find_job, runs)):
            run = runs[0]
            work = partial(compute_result_table, run.result)
            self._jobs.submit_job(run, "", work, partial(self._on_run_measured, run), partial(self._on_error, run))

    def _on_run_measured(self, run: Run, statistics: Table) -> None:
        self._comparison.set_statistics(run, statistics)
        self._measure_next_run()
        self._start_warm_up()

    def _on_error(self, run: Run, error: Exception) -> None:
        self._comparison.set_statistics_error(run, error)
        self._show_error(error)

    def _score_next_run(self) -> None:
        """Score one run at a time, those in panes first, so that a long history does not delay other jobs."""
        comparison, truth = self._comparison.data, self._comparison.truth
        if truth is None or self._jobs.find_job(truth):
            return
        if run := next(
            (run for run in (*comparison.displayed_runs, *comparison.runs) if run not in truth.run_scores), None
        ):
            work = partial(truth.score_run, run, truth.find_same_tree_scores(run))
            self._jobs.submit_job(truth, "", work, partial(self._on_run_scored, truth, run), self._show_error)
        else:
            truth.retain_scores(comparison.runs)

    def _on_run_scored(self, truth: GroundTruth, run: Run, scores: RunScores) -> None:
        self._comparison.set_scores(truth, run, scores)
        self._score_next_run()

    def _update_mean_colours(self) -> None:
        """In the mean colour view, recompute each overlay that was summed with other display settings."""
        pyramid = self._image_state.pyramid
        for run in self._comparison.data.displayed_runs if self._view_state.style.view == ViewMode.MEAN else ():
            if pyramid and run.overlay.display != pyramid.display and not self._jobs.find_job(key := (run, pyramid)):
                work = partial(Overlay.from_partition, run.result.partition, pyramid)
                self._jobs.submit_job(key, "", work, partial(self._comparison.set_run_overlay, run), self._show_error)

    def _start_warm_up(self) -> None:
        """Compile the kernels once, when the first image is shown with any run that it needs, and no job is active."""
        comparison = self._comparison
        needs_no_run = self._image_state.slide or not comparison.visible_panes
        is_shown = self._image_state.image and (comparison.active_pane.run or needs_no_run)
        if is_shown and not self._has_warmed_up and not self._jobs.active_jobs:
            self._has_warmed_up = True
            self._jobs.submit_job(
                JobKey.WARM_UP, "", warm_up_kernels, lambda _: None, self._show_error, survives_image_change=True
            )
