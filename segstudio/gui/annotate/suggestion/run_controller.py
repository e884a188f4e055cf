"""Computing suggestions in the background, for the displayed image and for all unfinished ones.

The jobs have no title, so Esc and the status bar's Cancel leave them running. The bar below the image shows them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from segstudio.core.errors import SegStudioError
from segstudio.core.records import FINISHED_STATUSES, ImageKey
from segstudio.core.text_format import format_count
from segstudio.engine.masks.region_selection import BoxF
from segstudio.gui.annotate.suggestion.model_provider import ModelProvider
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.project.project import Transaction
from segstudio.services.suggestion.runner import SuggestionReport, SuggestionRun, stage_plane_results
from segstudio.services.suggestion.slide_search import ViewTooLargeError
from segstudio.services.suggestion.task import PlaneResult, SuggestionModel, compute_plane_result

_LOOKAHEAD_COUNT = 8
"""The number of unfinished images after the displayed one that are kept up to date with the latest model."""
_LEARNING_LOOKAHEAD_COUNT = 1


class RunProgress(NamedTuple):
    """The state of the work that the user asked for. `total_count` is 0 for a single image."""

    done_count: int
    total_count: int
    is_learning: bool


class SuggestionRunController(QObject):
    """Submits one job for one image at a time, and stores each result without an undo entry.

    After a pass over all images it stays active until stopped: it learns again whenever an image is finished or a
    suggestion is rejected, and refreshes the images ahead. The displayed image is only changed while it is due.
    """

    changed = Signal()

    def __init__(
        self,
        provider: ModelProvider,
        suggestions: ShownSuggestions,
        project_controller: ProjectController,
        navigator: ImageNavigator,
        state: AppState,
        camera: Camera,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._provider, self._suggestions, self._project_controller = provider, suggestions, project_controller
        self._navigator, self._state, self._camera = navigator, state, camera
        self._visible_box: BoxF | None = None
        """The view when the user last asked for the displayed image, which bounds the search of a slide."""
        self.is_active = False
        """Whether suggesting for all images was started, and not stopped."""
        self.is_displayed_image_due = False
        """Whether the user asked for its suggestions, or opened it without any while the run is active."""
        self._displayed_key: ImageKey | None = None
        self._awaits_learning = False
        self._remaining_paths: dict[str, None] = {}
        """The files that the pass has yet to visit, in order."""
        self._total_count = 0
        self._fingerprints_by_path: dict[str, str] = {}
        """The model with which each file was last visited."""
        self._error_messages: list[str] = []
        self._label_state: object = None
        self._image_job_key, self._file_job_key = (self, "displayed image"), (self, "file")
        provider.changed.connect(self._submit_jobs)
        provider.failed.connect(self._report_failure)
        suggestions.rejected.connect(self._relearn)
        project_controller.changed.connect(self._relearn_if_labels_changed)
        project_controller.about_to_close.connect(self.stop_run)
        project_controller.about_to_close.connect(provider.clear_models)
        state.image_state.image_ready.connect(self._on_image_ready)

    @property
    def progress(self) -> RunProgress | None:
        """The progress of the pass over all images, or else of the displayed image. None if neither is running."""
        if not (self._remaining_paths or self.is_displayed_image_due):
            return None
        total_count = self._total_count if self._remaining_paths else 0
        return RunProgress(total_count - len(self._remaining_paths), total_count, self._awaits_learning)

    def suggest_on_image(self) -> None:
        """Replace the displayed image's pending suggestions with those of the up-to-date model."""
        self.is_displayed_image_due = self._is_displayed_image_eligible()
        self._visible_box = self._camera.viewport.compute_image_box()
        self._start_with_current_model()

    def suggest_for_all(self) -> None:
        """Start or resume a pass over the unfinished images, from the displayed one. Up-to-date ones are skipped."""
        paths, missing_paths = self._navigator.listing.paths, set(self._navigator.listing.missing_paths)
        image_key = self._project_controller.image_key
        start = paths.index(image_key.path) if image_key and self._navigator.is_listed(image_key.path) else 0
        self._state.jobs.cancel_job(self._file_job_key)
        self._remaining_paths = dict.fromkeys(
            path for path in (*paths[start:], *paths[:start]) if path not in missing_paths and self._is_unfinished(path)
        )
        if not self._remaining_paths:
            self._state.notifier.show_status("Every image is finished, so there is nothing to suggest.")
            return
        self._total_count, self._fingerprints_by_path, self._error_messages = len(self._remaining_paths), {}, []
        self.is_active, self._label_state = True, self._read_label_state()
        self.suggest_on_image()

    def stop_run(self) -> None:
        """Cancel all work. The suggestions that were stored remain."""
        self.is_active = self._awaits_learning = False
        self._remaining_paths = {}
        self._provider.cancel_learning()
        self._state.jobs.cancel_job(self._file_job_key)
        self.release_displayed_image()

    def release_displayed_image(self) -> None:
        """Leave the displayed image's suggestions as they are, until the user asks again."""
        self.is_displayed_image_due = False
        self._state.jobs.cancel_job(self._image_job_key)
        self.changed.emit()

    def _start_with_current_model(self) -> None:
        self._state.jobs.cancel_job(self._image_job_key)
        self._awaits_learning = True
        self._provider.update_model()
        self._submit_jobs()

    def _submit_jobs(self) -> None:
        """Start the displayed image's job if it is due, and otherwise that of the next file."""
        jobs, model = self._state.jobs, self._provider.model
        self._awaits_learning &= self._provider.is_learning
        if model and not self._awaits_learning and not jobs.find_job(self._image_job_key):
            if self.is_displayed_image_due:
                self._submit_displayed_image(model)
            elif self.is_active and not jobs.find_job(self._file_job_key):
                self._submit_next_file(model)
        self.changed.emit()

    def _submit_displayed_image(self, model: SuggestionModel) -> None:
        image, image_key = self._state.image_state.plane, self._project_controller.image_key
        if not (image and image_key):
            return

        def store_result(result: PlaneResult) -> None:
            report, self.is_displayed_image_due = SuggestionReport(), False
            if self._store_results(partial(stage_plane_results, model=model, results=[result], report=report)):
                self._suggestions.set_searched_region(result.region)
                if image.planes == 1:
                    self._complete_file(image_key.path, model, report.error_messages)
                if report.error_messages or not (self._suggestions.pending_records or self.is_active):
                    self._state.notifier.show_status([*report.error_messages, "Found nothing to suggest here."][0])
                self._submit_jobs()

        def report_error(error: Exception) -> None:
            self.is_displayed_image_due = False
            if isinstance(error, ViewTooLargeError):
                self._state.notifier.show_status(str(error))
            else:
                self._state.notifier.show_error(error)
            self._submit_jobs()

        run_job = partial(compute_plane_result, model, image, image_key, visible_box=self._visible_box)
        self._state.jobs.submit_job(self._image_job_key, "", run_job, store_result, report_error)

    def _submit_next_file(self, model: SuggestionModel) -> None:
        """Start on the first outdated image ahead of the displayed one, or else on the next of the pass."""
        # While the next model is being learned, a refresh would delay it and then be outdated by it.
        paths_ahead = self._list_paths_ahead(
            _LEARNING_LOOKAHEAD_COUNT if self._provider.is_learning else _LOOKAHEAD_COUNT
        )
        outdated_paths = (path for path in paths_ahead if self._fingerprints_by_path.get(path) != model.fingerprint)
        path = next(outdated_paths, None) or next(iter(self._remaining_paths), None)
        if path and (project := self._project_controller.project):
            self._submit_next_plane(SuggestionRun(project, model, [path]), path)

    def _submit_next_plane(self, run: SuggestionRun, path: str) -> None:
        def store_result(_: None) -> None:
            controller = self._project_controller
            may_fill = self.is_displayed_image_due and not self._awaits_learning and run.model is self._provider.model
            skipped_key = None if may_fill else controller.image_key
            if not self._store_results(partial(run.stage_results, skipped_key=skipped_key)):
                return
            if may_fill and controller.image_key in run.current_keys:
                self.release_displayed_image()
            if not run.is_finished:
                self._submit_next_plane(run, path)
                return
            self._complete_file(path, run.model, run.report.error_messages)
            if controller.project:
                controller.project.unload_records()
            self._submit_jobs()

        self._state.jobs.submit_job(
            self._file_job_key,
            "",
            run.suggest_next_image,
            store_result,
            self._report_failure,
            survives_image_change=True,
        )

    def _store_results(self, stage_results: Callable[[Transaction], object]) -> bool:
        """Commit what `stage_results` stages, and return whether that succeeded. Otherwise stop the run."""
        try:
            self._project_controller.apply_untracked_edit(stage_results)
        except SegStudioError as error:
            self._report_failure(error)
            return False
        if (project := self._project_controller.project) and project.write_error:
            self.stop_run()  # The warning bar reports it. Further results would only accumulate in memory.
            return False
        return True

    def _complete_file(self, path: str, model: SuggestionModel, error_messages: list[str]) -> None:
        """Record that `path` was visited with `model`, and report the pass if it was the last of it."""
        self._fingerprints_by_path[path] = model.fingerprint
        if path in self._remaining_paths:
            del self._remaining_paths[path]
            self._error_messages += error_messages
            if not self._remaining_paths:
                text = "The unfinished images have their suggestions."
                if errors := self._error_messages:
                    text = f"Suggested, except on {format_count(len(errors), 'image')}. {errors[0]}"
                self._state.notifier.show_status(text)

    def _list_paths_ahead(self, max_count: int) -> list[str]:
        """Return up to `max_count` unfinished files that follow the displayed one and match the filter."""
        paths, rows, found_paths = self._navigator.filtered_paths, self._navigator.target_rows, list[str]()
        for offset in range(len(paths) - len(rows)):
            if self._is_unfinished(path := paths[(rows.stop + offset) % len(paths)]):
                found_paths.append(path)
                if len(found_paths) == max_count:
                    break
        return found_paths

    def _is_unfinished(self, path: str) -> bool:
        summary = self._navigator.summaries.get(path)
        return summary is None or summary.status not in FINISHED_STATUSES

    def _is_displayed_image_eligible(self) -> bool:
        controller = self._project_controller
        return bool(
            controller.project
            and controller.image_key
            and not controller.error_message
            and controller.image_change_status == ImageChange.SAME
            and controller.project.get_image_status(controller.image_key) not in FINISHED_STATUSES
        )

    def _on_image_ready(self) -> None:
        previous_key, self._displayed_key = self._displayed_key, self._project_controller.image_key
        if previous_key:  # Its result may have been discarded because it was displayed.
            self._fingerprints_by_path.pop(previous_key.path, None)
        self.is_displayed_image_due = (
            self.is_active
            and not (self._suggestions.pending_records or self._state.image_state.slide)
            and self._is_displayed_image_eligible()
        )
        self._submit_jobs()

    def _read_label_state(self) -> object:
        """Return a value that changes when an image is finished, a finished one is edited, or one gets a rejection."""
        if (project := self._project_controller.project) is None:
            return None
        records = project.image_records.values()
        finished_ids = (record.id for record in records if record.status in FINISHED_STATUSES)
        return {key: project.object_versions.get(key) for key in finished_ids}, dict(project.last_rejection_ids)

    def _relearn_if_labels_changed(self) -> None:
        if self.is_active and self._read_label_state() != self._label_state:
            self._relearn()

    def _relearn(self) -> None:
        if self.is_active:
            self._label_state = self._read_label_state()
            self._provider.update_model()

    def _report_failure(self, error: Exception) -> None:
        self.stop_run()
        self._state.notifier.show_error(error)
