"""Editing the steps of the active recipe, and applying each edit to the objects that the panel shows."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from segstudio.core.errors import ParameterError, ProjectError
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.measurements.error_summary import summarize_image_errors
from segstudio.gui.measurements.source import RowSource
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.dialogs import show_choice_dialog, show_confirmation_dialog
from segstudio.services.analysis.counting_settings import (
    COUNTING_PROPERTY,
    choose_unclassified_name,
    list_counted_steps,
)
from segstudio.services.analysis.filter_widening import requires_recount
from segstudio.services.analysis.object_step_edit import STEP_EDIT_PROPERTY, ObjectStepEdit
from segstudio.services.analysis.step_edit import StepEdit, merge_steps
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.project import UndoEntry
from segstudio.services.runs.counting_defaults import get_default_class_name
from segstudio.services.runs.step_data import parse_steps
from segstudio.services.runs.steps import Step, has_physical_unit, select_classifiers


class _LastCount(NamedTuple):
    """The project's counting property, and what follows from it."""

    stored_value: JsonObject
    steps: tuple[Step, ...]
    requires_recount: bool


class StepController(QObject):
    """Replaces the steps of the active pane's recipe. For objects, undo and redo restore the steps too."""

    steps_reapplied = Signal()
    """The objects follow a corrected pixel size, except for those that a count never stored."""
    count_filter_widened = Signal()
    """An edit of all images widened or removed a filter or region, whose rejected objects the count never stored."""

    def __init__(self, source: RowSource, state: AppState, workspace: AnnotateWorkspace, parent: QWidget) -> None:
        super().__init__(parent)
        self._dialog_parent = parent
        self._source, self._state = source, state
        self._project_controller = workspace.project_controller
        self._edit_before_replay = EMPTY_JSON
        self._last_count = _LastCount(EMPTY_JSON, (), False)
        self._project_controller.about_to_replay.connect(self._remember_stored_edit)
        self._project_controller.entry_replayed.connect(self._on_entry_replayed)
        self._project_controller.about_to_close.connect(lambda: state.jobs.cancel_job(self))
        self._project_controller.pixel_size_corrected.connect(self._reapply_physical_steps)
        workspace.navigator.directory_replaced.connect(self._remove_all_steps)

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps to list: those of the active pane, and for objects also those that counted the project."""
        return merge_steps(() if self._source.shows_regions else self._read_last_count().steps, self._pane_steps)

    @property
    def requires_recount(self) -> bool:
        """Whether the project's steps admit objects that its last count filtered out."""
        return self._read_last_count().requires_recount

    @property
    def _pane_steps(self) -> tuple[Step, ...]:
        return self._state.comparison.active_pane.recipe.steps

    def edit_step(self, old_step: Step | None, new_step: Step | None) -> None:
        """Replace `old_step` with `new_step`. None as either one adds or removes a step.

        A step of the count of all images is changed on all of them or on none, so that they stay comparable.
        """
        state, source, project = self._state, self._source, self._project_controller.project
        edit = self._create_edit(old_step, new_step)
        edit = edit._replace(old_step=None) if edit.track_column else edit
        if state.jobs.find_job(self):
            state.notifier.show_status("The previous step is still being applied.")
        elif project is None or self._project_controller.error_message:
            self._set_steps(edit.steps)
        elif not source.is_whole_project and old_step != new_step and edit.old_step in edit.counted_steps:
            self._confirm_edit(edit, is_whole_project=True)
        elif not source.shows_regions:
            self._submit_edit(edit, source.is_whole_project)
        elif self._project_controller.annotation.objects and edit.old_step in self._read_applied_steps():
            self._confirm_edit(edit, is_whole_project=False)
        else:
            self._set_steps(edit.steps)

    def _create_edit(self, old_step: Step | None, new_step: Step | None) -> StepEdit:
        return StepEdit(old_step, new_step, self._pane_steps, self._read_last_count().steps)

    def _read_last_count(self) -> _LastCount:
        """Return the parsed property of the project. It is cached, since the steps are listed after every edit."""
        project = self._project_controller.project
        value = project.get_property(COUNTING_PROPERTY) if project else EMPTY_JSON
        if value is not self._last_count.stored_value:
            self._last_count = _LastCount(value, list_counted_steps(project), requires_recount(project))
        return self._last_count

    def _confirm_edit(self, edit: StepEdit, is_whole_project: bool) -> None:
        """Ask whether `edit` should change the objects that its old step has edited, on all images or the open one."""
        scope = "All images" if is_whole_project else "This image"
        callbacks = {scope: partial(self._submit_edit, edit, is_whole_project)}
        if self._source.shows_regions:
            callbacks["Only the pane"] = partial(self._set_steps, edit.steps)
        verb = "Change" if edit.new_step else "Remove"
        question = f"This step was applied to the objects of {scope.lower()}. {verb} it there?"
        show_choice_dialog(self._dialog_parent, question, callbacks)

    def _submit_edit(
        self, edit: StepEdit, is_whole_project: bool, on_done: Callable[[], object] = lambda: None
    ) -> None:
        """Apply `edit` to the objects of the open image or of all, in a job. Call `on_done` if that succeeds."""
        state, cache, project = self._state, self._source.cache, self._project_controller.project
        if project is None or (project_objects := self._source.capture_objects(is_whole_project)) is None:
            return
        default_name = get_default_class_name(state.comparison.active_pane.recipe)
        class_name = choose_unclassified_name(project, [*self.steps, *edit.object_steps], default_name)
        object_edit = ObjectStepEdit(edit, project, project_objects, class_name, is_whole_project)
        state.jobs.submit_job(
            self,
            "Applying the step",
            lambda context: object_edit.compute_changes(cache, context),
            partial(self._commit_edit, on_done),
            state.notifier.show_error,
            survives_image_change=True,
        )

    def _reapply_physical_steps(self, previous_sizes: PixelSizeOverrides) -> None:
        """Offer to apply each step with a physical unit to all objects again, and then emit `steps_reapplied`."""
        project = self._project_controller.project
        steps = list(filter(has_physical_unit, merge_steps(self._read_last_count().steps, self._pane_steps)))
        classifiers = select_classifiers(steps)
        # Applying one classifier again applies all of them. It comes first, while the classes follow `previous_sizes`.
        pending_steps = deque([*classifiers[:1], *(step for step in steps if step not in classifiers)])

        def apply_next_step() -> None:
            if pending_steps:
                step = pending_steps.popleft()
                sizes = previous_sizes if step in classifiers else None
                self._submit_edit(
                    self._create_edit(step, step)._replace(previous_pixel_sizes=sizes), True, apply_next_step
                )
            else:
                self.steps_reapplied.emit()

        if not steps:
            apply_next_step()
        elif project and any(project.image_object_counts.values()):
            titles = "\n".join(step.title for step in steps)
            question = f"These steps depend on the pixel size. Apply them to all images again?\n\n{titles}"
            show_confirmation_dialog(self._dialog_parent, question, "Apply", apply_next_step)

    def _remove_all_steps(self) -> None:
        """Remove the steps of the previous project from each pane, since they would filter this one's counts."""
        comparison = self._state.comparison
        for pane in comparison.panes:
            if pane.recipe.steps:
                comparison.set_recipe(pane.recipe.replace_steps(()), pane)
                self._state.notifier.show_status("The counting steps stay with the previous folder.")

    def _commit_edit(self, on_done: Callable[[], object], object_edit: ObjectStepEdit) -> None:
        edit, notifier, was_recount_required = object_edit.edit, self._state.notifier, self.requires_recount
        if self._project_controller.apply_edit(edit.title, object_edit.stage_changes) is None:
            return
        self._set_steps(edit.steps)
        notifier.show_status(_format_edit_status(object_edit))
        if failures := object_edit.failures:
            heading = f"The step left {format_count(len(failures), 'image')} unchanged."
            notifier.show_error(ProjectError(summarize_image_errors(heading, failures)))
        if self.requires_recount and not was_recount_required:
            self.count_filter_widened.emit()
        on_done()

    def _set_steps(self, steps: tuple[Step, ...]) -> None:
        comparison = self._state.comparison
        comparison.set_recipe(comparison.active_pane.recipe.replace_steps(steps))

    def _on_entry_replayed(self, _: UndoEntry, is_undo: bool) -> None:
        """Restore the steps if the entry changed them. They are read from the project, so that outlasts a restart."""
        if (stored_edit := self._read_stored_edit()) != self._edit_before_replay:
            with suppress(ParameterError):  # Another program may have changed the property.
                items = self._edit_before_replay.get("before") if is_undo else stored_edit.get("after")
                self._set_steps(parse_steps(items))

    def _read_applied_steps(self) -> tuple[Step, ...]:
        """Return the steps after the last edit that was applied to objects."""
        with suppress(ParameterError):  # Another program may have changed the property.
            return parse_steps(self._read_stored_edit().get("after", []))
        return ()

    def _remember_stored_edit(self) -> None:
        self._edit_before_replay = self._read_stored_edit()

    def _read_stored_edit(self) -> JsonObject:
        project = self._project_controller.project
        return project.get_property(STEP_EDIT_PROPERTY) if project else EMPTY_JSON


def _format_edit_status(object_edit: ObjectStepEdit) -> str:
    """Return a status message such as "Deleted 2 objects on this image."."""
    counts = {
        "deleted": len(object_edit.deleted_objects),
        "restored": len(object_edit.restored_objects),
        "reclassified": len(object_edit.new_class_names),
    }
    text = ", ".join(f"{verb} {format_count(count, 'object')}" for verb, count in counts.items() if count)
    if not text and object_edit.edit.can_restore_objects:
        return "No object changed. Those filtered out while counting return only in a new count."
    scope = "all images" if object_edit.is_whole_project else "this image"
    status = f"{(text or 'no object changed').capitalize()} on {scope}."
    if count := object_edit.kept_correction_count:
        status += f" Kept the corrected class of {format_count(count, 'object')}."
    return status
