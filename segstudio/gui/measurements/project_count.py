"""Counting the project's images with the active recipe, in the background."""

from collections import Counter
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from segstudio.core.errors import ProjectError
from segstudio.core.records import ImageRecord, ImageStatus
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.measurements.error_summary import summarize_image_errors
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.dialogs import show_choice_dialog, show_confirmation_dialog
from segstudio.services.analysis.counting_settings import (
    choose_unclassified_name,
    find_counting_settings,
    list_counted_steps,
)
from segstudio.services.analysis.filtered_objects import COUNT_TITLE
from segstudio.services.analysis.project_counting import ProjectCounting
from segstudio.services.project.project import Project, Transaction
from segstudio.services.runs.counting_defaults import get_default_class_name
from segstudio.services.runs.presets import COUNTING_METHODS
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RangeFilter, has_physical_unit


class ProjectCounter(QObject):
    """Runs a ProjectCounting as a series of jobs, and stores the objects of each, so that work can go on meanwhile."""

    changed = Signal()
    """Counting started or ended."""
    finished = Signal()
    """Every image was processed."""
    batch_requested = Signal()
    """The user chose to count projections, which only a batch can."""

    def __init__(self, state: AppState, workspace: AnnotateWorkspace, parent: QWidget) -> None:
        super().__init__(parent)
        self._state, self._workspace, self._dialog_parent = state, workspace, parent
        self._project_controller = workspace.project_controller
        self._counting: ProjectCounting | None = None
        state.comparison.runs_cancelled.connect(self.cancel_count)
        self._project_controller.about_to_close.connect(self.cancel_count)

    @property
    def is_counting(self) -> bool:
        return self._counting is not None

    @property
    def can_count(self) -> bool:
        controller = self._project_controller
        return bool(controller.project and not controller.error_message and self._workspace.navigator.listing.paths)

    def request_count(self) -> None:
        """Count with the active pane's recipe, after a confirmation for a projection or a method without background.

        If the panel lists steps of the project's recipe that the pane's lacks, ask which of the two to use.
        """
        recipe = self._state.comparison.active_pane.recipe
        stored = (
            None if self._state.view_state.is_comparing else find_counting_settings(self._project_controller.project)
        )
        if self._project_controller.is_projection_shown:
            question = (
                "A projection cannot hold objects. Count this projection of every stack into tables and label images "
                "instead?\n\nTo count single planes as objects, switch the projection off first."
            )
            show_confirmation_dialog(self._dialog_parent, question, "Count projections…", self.batch_requested.emit)
        elif stored and not set(stored.recipe.steps) <= set(recipe.steps):
            recipes = {"Last count": stored.recipe, "Active pane": recipe}
            titles = "\n".join(f"{name}: {item.title}" for name, item in recipes.items())
            question = f"The active pane lacks steps of the last count. Count with which recipe?\n\n{titles}"
            callbacks = {name: partial(self._select_paths, item) for name, item in recipes.items()}
            show_choice_dialog(self._dialog_parent, question, callbacks)
        elif recipe.method_name in COUNTING_METHODS or recipe.steps:
            self._select_paths(recipe)
        else:
            question = (
                f"{recipe.method.title} is not a counting method: every region, background included, would become an "
                "object. Segment > Count finds separate objects. Count all images with it anyway?"
            )
            show_confirmation_dialog(self._dialog_parent, question, "Count", lambda: self._select_paths(recipe))

    def cancel_count(self) -> None:
        """Stop counting, and store the images that are finished."""
        if counting := self._counting:
            self._state.jobs.cancel_job(self)
            self._store_counts(counting)
            self._end_count(f"Cancelled. {counting.report}")

    def offer_pixel_size_recount(self) -> None:
        """Offer to count again if the last count had a filter whose column depends on the pixel size."""
        steps = list_counted_steps(self._project_controller.project)
        if any(isinstance(step, RangeFilter) and has_physical_unit(step) for step in steps):
            self._offer_recount(
                "Objects that were filtered out while counting, at the old pixel size, return only in a new count."
            )

    def offer_widened_recount(self) -> None:
        """Offer to count again, because a filter of the last count now keeps more objects."""
        self._offer_recount(
            "The counts may be too low. Objects that this step filtered out while counting were never stored, so they "
            "return only in a new count."
        )

    def request_recount(self) -> None:
        """Count with the recipe that the project remembers."""
        if settings := find_counting_settings(self._project_controller.project):
            self._select_paths(settings.recipe)

    def _offer_recount(self, question: str) -> None:
        show_confirmation_dialog(self._dialog_parent, question, "Count again…", self.request_recount)

    def _select_paths(self, recipe: Recipe) -> None:
        """Count every listed file. If the open file is a stack among others, first offer to count only its planes."""
        listing, image_key = self._workspace.navigator.listing, self._project_controller.image_key
        image, missing_paths = self._state.image_state.image, set(listing.missing_paths)
        paths = [path for path in listing.paths if path not in missing_paths]
        if not (image and image_key and image.planes > 1 and len(paths) > 1):
            self._confirm_recount(recipe, paths)
            return
        question = f"Count the {image.planes:,} planes of {image.name}, or every plane of all {len(paths):,} files?"
        callbacks = {
            "This stack": partial(self._confirm_recount, recipe, [image_key.path]),
            "All files": partial(self._confirm_recount, recipe, paths),
        }
        show_choice_dialog(self._dialog_parent, question, callbacks)

    def _confirm_recount(self, recipe: Recipe, paths: list[str]) -> None:
        """Count `paths`. If some are in review and have objects, first ask whether to replace those."""
        if (project := self._project_controller.project) is None:
            return
        path_set, object_counts = set(paths), project.image_object_counts
        records = [
            record
            for record in project.image_records.values()
            if record.path in path_set and record.status == ImageStatus.REVIEW and object_counts[record.id]
        ]
        if not records:
            self._start_count(recipe, paths, [])
            return
        question = (
            f"Replace the {format_count(sum(object_counts[record.id] for record in records), 'object')} on "
            f"{format_count(len(records), 'image')} in review with a new count?\n\n"
            "That includes your corrections there; Undo restores them. Images with another status keep their objects."
        )
        callbacks = {"Replace": partial(self._start_count, recipe, paths, records)}
        if _has_uncounted_planes(project, paths):
            callbacks["Count only the rest"] = partial(self._start_count, recipe, paths, [])
        show_choice_dialog(self._dialog_parent, question, callbacks)

    def _start_count(self, recipe: Recipe, paths: list[str], recounted_records: list[ImageRecord]) -> None:
        project = self._project_controller.project
        if project is None or self.is_counting or not self.can_count:
            return
        self._project_controller.end_gesture()
        self._counting = ProjectCounting(
            project,
            recipe,
            paths,
            self._project_controller.pixel_size_overrides,
            self._choose_class_name(project, recipe),
            recounted_records,
        )
        self._submit_chunk(self._counting)
        self.changed.emit()

    def _choose_class_name(self, project: Project, recipe: Recipe) -> str:
        """Return the class of the objects that no step classifies: the current class, if it is still unused.

        One that has objects may be current only because it was the last to be given, as a correction.
        """
        current_class = self._workspace.editor.current_class
        used_ids = {class_id for (_, class_id), count in project.object_counts.items() if count}
        if current_class is None or current_class.is_background or current_class.id in used_ids:
            return choose_unclassified_name(project, recipe.steps, get_default_class_name(recipe))
        return self._workspace.region_converter.choose_class_name(recipe)

    def _submit_chunk(self, counting: ProjectCounting) -> None:
        self._state.jobs.submit_job(
            self,
            "Counting all images",
            counting.count_next_images,
            lambda _: self._on_chunk_counted(counting),
            lambda error: self._on_error(counting, error),
            survives_image_change=True,
        )

    def _store_counts(self, counting: ProjectCounting) -> bool:
        """Store the counted images, and return whether that succeeded."""

        def stage_counts(transaction: Transaction) -> bool:
            counting.stage_counts(transaction)
            return True

        is_stored = self._project_controller.apply_edit(COUNT_TITLE, stage_counts, is_large=True)
        counting.merge_undo_entries()
        return bool(is_stored)

    def _on_chunk_counted(self, counting: ProjectCounting) -> None:
        if not self._store_counts(counting):
            self._end_count("Counting stopped.")
        elif not counting.is_finished:
            self._submit_chunk(counting)
        else:
            self._end_count(str(counting.report))
            self.finished.emit()
            if failures := counting.report.failures:
                self._state.notifier.show_error(ProjectError(summarize_image_errors(str(counting.report), failures)))

    def _on_error(self, counting: ProjectCounting, error: Exception) -> None:
        self._store_counts(counting)
        self._end_count(f"Counting stopped. {counting.report}")
        self._state.notifier.show_error(error)

    def _end_count(self, status: str) -> None:
        self._counting = None
        self._state.notifier.show_status(status)
        self.changed.emit()


def _has_uncounted_planes(project: Project, paths: list[str]) -> bool:
    """Return whether one of the files `paths` has a plane that is not started."""
    records = list(filter(project.is_started, project.image_records.values()))
    plane_counts, started_counts = (
        {item.path: item.plane_count for item in records},
        Counter(item.path for item in records),
    )
    return any(started_counts[path] < plane_counts.get(path, 1) for path in paths)
