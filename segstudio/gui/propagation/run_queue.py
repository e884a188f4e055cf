"""Running propagations in the background, one step at a time, while the user keeps working."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.project import Transaction
from segstudio.services.propagation.sequence_run import SequenceRun, Step, Steps


@dataclass(eq=False)
class _QueuedRun:
    run: SequenceRun
    steps: Steps[None]
    last_result: object = None


class RunQueue(QObject):
    """Advances the newest run, so that a correction is propagated first, and then resumes the older ones."""

    changed = Signal()
    """`runs` changed."""
    frame_stored = Signal(object, object)
    """Carries a run, and the ImageKey of the frame that it has just stored suggestions for."""

    def __init__(self, project_controller: ProjectController, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._project_controller, self._state = project_controller, state
        self._entries: list[_QueuedRun] = []
        self._current_entry: _QueuedRun | None = None
        """The run whose step is being computed."""
        self.is_editing = False
        """Whether the edit in progress is that of a run, and not the user's."""
        state.comparison.runs_cancelled.connect(self.stop_runs)
        project_controller.about_to_close.connect(self.stop_runs)

    @property
    def runs(self) -> list[SequenceRun]:
        return [entry.run for entry in self._entries]

    def add_run(self, run: SequenceRun) -> None:
        """Start `run`. It takes its tracks from the other runs that go through its origin in the same direction."""
        sequence = run.sequence
        self._entries.append(_QueuedRun(run, run.iterate_steps()))
        for other_run in self.list_runs_through(sequence.origin_key):
            other_sequence = other_run.sequence
            is_parallel = (other_sequence.axis.name, other_sequence.direction) == (
                sequence.axis.name,
                sequence.direction,
            )
            if other_run is not run and is_parallel:
                other_run.dropped_ids |= run.track_ids
        self._advance_runs()

    def list_runs_through(self, image_key: ImageKey) -> list[SequenceRun]:
        return [run for run in self.runs if run.sequence.find_offset(image_key) is not None]

    def drop_tracks(self, image_key: ImageKey, track_ids: Collection[int]) -> None:
        """Stop following `track_ids` in the runs whose sequence includes `image_key`."""
        for run in self.list_runs_through(image_key):
            run.dropped_ids.update(track_ids)
        self._advance_runs()

    def stop_runs(self) -> None:
        """Cancel every run. The suggestions that were stored remain."""
        if self._entries:
            for entry in list(self._entries):
                self._remove_entry(entry)
            self.changed.emit()

    def apply_edit(self, title: str | None, change: Callable[[Transaction], object]) -> None:
        """Commit `change` for a run, as an EditFunction. Raise Cancelled for a failure that the window shows."""
        controller = self._project_controller
        self.is_editing = True
        try:
            if title is None:
                controller.apply_untracked_edit(change)
            elif controller.apply_edit(title, lambda transaction: [change(transaction)]) is None:
                raise Cancelled
        finally:
            self.is_editing = False
        if controller.project is None or controller.project.write_error:
            raise Cancelled  # Further results would only accumulate in memory.

    def _advance_runs(self) -> None:
        """Discard the runs without tracks, and submit the next step of the newest, unless a step is in progress."""
        for entry in [entry for entry in self._entries if not entry.run.track_ids]:
            self._remove_entry(entry)
        while self._entries and self._current_entry is None:
            self._current_entry = entry = self._entries[-1]
            run, previous_key = entry.run, entry.run.last_stored_key
            try:
                self._submit_step(entry, entry.steps.send(entry.last_result))
            except StopIteration:
                self._state.notifier.show_status(_describe_result(run))
                self._emit_frame_stored(run, previous_key)
                self._remove_entry(entry)
            except Exception as error:
                self._remove_entry(entry)
                if not isinstance(error, Cancelled):
                    self._state.notifier.show_error(error)
            else:
                self._emit_frame_stored(run, previous_key)
        self.changed.emit()

    def _submit_step(self, entry: _QueuedRun, step: Step) -> None:
        fraction = entry.run.completed_fraction

        def run_step(context: RunContext) -> object:
            context.report_progress(fraction)
            return step(replace(context, on_progress=None, cache=None))

        if entry is self._current_entry:  # It may have been stopped while it stored a frame.
            self._state.jobs.submit_job(
                self,
                "Following objects",
                run_step,
                partial(self._store_step_result, entry),
                partial(self._report_error, entry),
                survives_image_change=True,
            )

    def _store_step_result(self, entry: _QueuedRun, result: object) -> None:
        entry.last_result, self._current_entry = result, None
        self._advance_runs()

    def _report_error(self, entry: _QueuedRun, error: Exception) -> None:
        self._remove_entry(entry)
        self._advance_runs()
        self._state.notifier.show_error(error)

    def _emit_frame_stored(self, run: SequenceRun, previous_key: ImageKey | None) -> None:
        if run.last_stored_key != previous_key:
            self.frame_stored.emit(run, run.last_stored_key)

    def _remove_entry(self, entry: _QueuedRun) -> None:
        if entry in self._entries:
            self._entries.remove(entry)
        if entry is self._current_entry:
            self._current_entry = None
            self._state.jobs.cancel_job(self)
        entry.run.close()


def _describe_result(run: SequenceRun) -> str:
    return str(run.report) if run.report.frame_count else "The objects were not found on any further unfinished frame."
