"""Keeping the Measurements panel's rows up to date with the active run or the project."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal

from segstudio.core.arrays import Table
from segstudio.core.errors import SegStudioError
from segstudio.core.records import ObjectClass
from segstudio.engine.pipeline.segmentation import compute_result_table
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.measurements.rows import NO_ROWS, ObjectRows, choose_class_colours
from segstudio.gui.measurements.summary_rows import create_summary_rows
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.services.measurement.object_table import (
    ImageObjects,
    ProjectObjects,
    measure_image_objects,
    measure_project_solids,
)
from segstudio.services.measurement.statistics_cache import MeasurementCache
from segstudio.services.runs.run import Run
from segstudio.services.runs.steps import UNCLASSIFIED_NAME, Step, apply_steps, list_class_names, select_classifiers

type _Work = Callable[[RunContext], ObjectRows]


class RowSource(QObject):
    """Measures, in the background and only while it is active, the rows that the current scope and workspace imply.

    For this image, they are the active run's regions in Compare, and the image's objects in Annotate.
    """

    changed = Signal()

    def __init__(self, state: AppState, project_controller: ProjectController, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._project_controller = state, project_controller
        self.rows = NO_ROWS
        self.error_message = ""
        self.is_whole_project = self._is_active = False
        self.cache = MeasurementCache()
        self._omitted_step: Step | None = None
        self._subject: Hashable = None
        """What the rows describe. Outdated rows of the same subject stay visible until new ones are measured."""
        self._inputs: Hashable = None
        for signal in (project_controller.changed, state.comparison.changed, state.comparison.measurements_changed):
            signal.connect(self._update_rows)
        state.view_state.count_overlay_changed.connect(self._update_rows)
        state.view_state.mode_changed.connect(self._on_mode_changed)
        project_controller.about_to_close.connect(self._on_project_closing)
        state.comparison.runs_cancelled.connect(self._on_jobs_cancelled)

    @property
    def shows_regions(self) -> bool:
        """Whether the rows are the regions of a run, and not objects."""
        return self._state.view_state.is_comparing and not self.is_whole_project

    @property
    def project_classes(self) -> list[ObjectClass]:
        project = self._project_controller.project
        return project.ordered_classes if project else []

    def set_active(self, is_active: bool) -> None:
        self._is_active = is_active
        self._update_rows()

    def set_whole_project(self, is_whole_project: bool) -> None:
        self.is_whole_project = is_whole_project
        self._update_rows()

    def omit_step(self, step: Step | None) -> None:
        """Include the regions that only `step` removes, so that its range can be widened. None ends that."""
        self._omitted_step = step
        self._update_rows()

    def capture_objects(self, is_whole_project: bool) -> ProjectObjects | None:
        """Return the objects of all images or of the open one, or None if no project is usable."""
        controller = self._project_controller
        if controller.project is None or controller.error_message:
            return None
        objects = ProjectObjects.from_project(controller.project, controller.pixel_size_overrides)
        records = [record for record in objects.image_records if record.image_key == controller.image_key]
        return objects if is_whole_project else objects._replace(image_records=records)

    def _update_rows(self) -> None:
        subject, inputs = self._identify_inputs()
        if (subject, inputs) == (self._subject, self._inputs):
            return
        is_new_subject, self._subject, self._inputs = subject != self._subject, subject, inputs
        jobs = self._state.jobs
        jobs.cancel_job(self)
        if work := self._create_work() if inputs else None:
            title = "Measuring" if self.is_whole_project and is_new_subject else ""
            jobs.submit_job(self, title, work, self._set_rows, self._on_error, survives_image_change=True)
        if is_new_subject or not inputs:
            self._set_rows(NO_ROWS)
        run = self._state.comparison.active_pane.run
        if inputs and not work and run and run.stats_error:  # The rows of an earlier run would otherwise stay.
            self._set_rows(NO_ROWS, run.stats_error)

    def _identify_inputs(self) -> tuple[Hashable, Hashable]:
        """Return the subject of the rows, and their other inputs, which are None if there is nothing to measure."""
        controller, pane = self._project_controller, self._state.comparison.active_pane
        project, image = controller.project, self._state.image_state.plane
        if not self._is_active:
            return None, None
        if self.shows_regions:
            run = None if pane.error_message or self._state.view_state.find_count_overlay(pane.recipe) else pane.run
            run_state = run and (run, run.stats is None, run.stats_error)
            return (image, "regions"), run_state and (run_state, self._omitted_step, *self.project_classes)
        inputs = (project.revision, pane.recipe.steps) if project and not controller.error_message else None
        if self.is_whole_project:
            return (project, "project"), inputs and (inputs, *controller.pixel_size_overrides.by_path.items())
        return (project, image, controller.image_key), inputs if image and controller.image_key else None

    def _create_work(self) -> _Work | None:
        """Return the job function that measures the rows, or None until the run's statistics are available."""
        controller, pane, classes = self._project_controller, self._state.comparison.active_pane, self.project_classes
        if self.shows_regions:
            assert pane.run is not None
            if self._omitted_step and pane.run.source_run:
                return partial(_measure_without_step, pane.run, self._omitted_step, classes)
            run, table = pane.run, pane.run.stats
            return None if table is None else lambda _: ObjectRows.from_run(run, table, classes)
        project, image, cache = controller.project, self._state.image_state.plane, self.cache
        names = [name for name in list_class_names(pane.recipe.steps) if any(name == item.name for item in classes)]
        colours = choose_class_colours(classes, ())
        if self.is_whole_project and (objects := self.capture_objects(self.is_whole_project)):
            return partial(_measure_project, objects, cache, colours, names)
        assert project is not None and image is not None and controller.image_key is not None  # noqa: PT018
        hidden_columns = "image", "plane", "status"
        measure_objects = partial(
            measure_image_objects, image, ImageObjects.from_project(project, controller.image_key)
        )
        return lambda context: ObjectRows.from_table(measure_objects(context, cache), colours, names, hidden_columns)

    def _set_rows(self, rows: ObjectRows, error_message: str = "") -> None:
        self.rows, self.error_message = rows, error_message
        self.changed.emit()

    def _on_error(self, error: Exception) -> None:
        self._set_rows(NO_ROWS, str(error))
        if not isinstance(error, SegStudioError):
            self._state.notifier.show_error(error)

    def _on_mode_changed(self) -> None:
        self.set_whole_project(self.is_whole_project and not self._state.view_state.is_comparing)

    def _on_project_closing(self) -> None:
        self._state.jobs.cancel_job(self)
        self.cache, self.is_whole_project, self._inputs = MeasurementCache(), False, None

    def _on_jobs_cancelled(self) -> None:
        if (job := self._state.jobs.find_job(self)) and job.title:
            self.set_whole_project(False)


def _measure_project(
    objects: ProjectObjects,
    cache: MeasurementCache,
    colours: dict[str, int],
    class_names: list[str],
    context: RunContext,
) -> ObjectRows:
    """Return the rows of `objects` with their summary. `class_names` are listed even if they have no objects."""
    hidden_columns = () if any(record.plane for record in objects.image_records) else ("plane",)
    table, solid_indices = measure_project_solids(objects, context, cache)
    rows = ObjectRows.from_table(table, colours, class_names, hidden_columns)
    return replace(rows, summary=create_summary_rows(rows, objects), solid_indices=solid_indices)


def _measure_without_step(run: Run, step: Step, classes: Sequence[ObjectClass], context: RunContext) -> ObjectRows:
    """Return the rows of the regions of `run.source_run` that pass the steps of `run` other than `step`."""
    assert run.source_run is not None
    source_table = run.source_run.stats or compute_result_table(run.source_run.result, context)
    is_kept = apply_steps(source_table, [other for other in run.recipe.steps if other != step]).is_kept
    columns = {id(column): column[is_kept] for column in source_table.values()}
    table: Table = {name: columns[id(column)] for name, column in source_table.items()}
    if classifiers := select_classifiers(run.recipe.steps):
        names = apply_steps(table, classifiers).class_names
        table["class"] = np.where(names == "", UNCLASSIFIED_NAME, names)
    return ObjectRows.from_run(run, table, classes)
