"""Converting the regions of the active run to objects."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PySide6.QtWidgets import QWidget

from segstudio.core.arrays import Array
from segstudio.core.errors import ProjectError
from segstudio.core.mask import Mask
from segstudio.core.slide import Plane, PlaneRegion
from segstudio.core.text_format import format_count
from segstudio.engine.masks.region_mapping import convert_mask_to_plane
from segstudio.engine.masks.region_mask_index import RegionMaskIndex
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.dialogs import show_choice_dialog
from segstudio.services.analysis.filtered_objects import CONVERSION_TITLE
from segstudio.services.project import class_edits, object_edits
from segstudio.services.project.image_edits import get_image_key
from segstudio.services.project.project import Transaction
from segstudio.services.runs.counting_defaults import get_default_class_name
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run
from segstudio.services.runs.steps import UNCLASSIFIED_NAME, list_class_names

_MAX_OBJECT_COUNT = 20_000


class RegionConverter:
    """Creates an object from each region, with the class that the recipe's steps gave it, as one undo entry."""

    def __init__(self, editor: Editor, state: AppState) -> None:
        self._editor, self._state = editor, state
        self._pending_command: Callable[[], None] | None = None
        """The command that waits for the active pane's run."""
        state.comparison.changed.connect(self._resume_command)
        for signal in (state.image_state.image_replaced, state.image_state.region_replaced):
            signal.connect(lambda *_: self._set_pending_command(None))

    @property
    def can_convert(self) -> bool:
        """Whether the active pane has a current run, or is hidden, so that a conversion computes its run first.

        A pane that shows a slide's count in place of its run has nothing to convert, and a projection cannot hold
        objects.
        """
        comparison, is_projection_shown = self._state.comparison, self._editor.project_controller.is_projection_shown
        if is_projection_shown or self._state.view_state.find_count_overlay(comparison.active_pane.recipe):
            return False
        return comparison.active_pane.is_current or (comparison.is_segmenting and not comparison.visible_panes)

    def choose_class_name(self, recipe: Recipe) -> str:
        """Return the class of the objects that `recipe` does not classify.

        It is the current class, unless there is none or a step gives that class.
        """
        object_class = self._editor.current_class
        if object_class is None or object_class.name in list_class_names(recipe.steps):
            return get_default_class_name(recipe)
        return object_class.name

    def request_conversion(self, on_start: Callable[[], object], dialog_parent: QWidget) -> None:
        """Call `on_start` and convert all regions, after asking whether they replace the objects in the run's area."""
        if (run := self._get_run_or_wait(partial(self.request_conversion, on_start, dialog_parent))) is None:
            return

        def start_conversion(replaced_ids: Sequence[int]) -> None:
            on_start()
            self.convert_regions(only_selected=False, replaced_ids=replaced_ids)

        if not (object_ids := self._list_object_ids(run)):
            start_conversion(())
            return
        question = (
            f"This {'part of the slide' if run.result.image.slide_region else 'image'} already has "
            f"{format_count(len(object_ids), 'object')}. Replace them with the "
            f"{format_count(run.result.count, 'region')}, or add the regions to them?"
        )
        callbacks = {"Replace": partial(start_conversion, object_ids), "Add": partial(start_conversion, ())}
        show_choice_dialog(dialog_parent, question, callbacks)

    def convert_regions(self, only_selected: bool, replaced_ids: Sequence[int] = ()) -> None:
        """Convert the active run's regions, or with `only_selected` those that are selected in Compare.

        The objects `replaced_ids` are deleted in the same undo entry, unless they are hidden or locked.
        """
        state, editor = self._state, self._editor
        if (run := self._get_run_or_wait(partial(self.convert_regions, only_selected, replaced_ids))) is None:
            return
        flags = state.comparison.data.compute_selection_flags(run)
        labels = np.flatnonzero(flags) if only_selected else np.arange(run.result.count) + 1
        uses_entire_clusters = editor.options.uses_entire_clusters
        object_count = len(labels) if uses_entire_clusters or only_selected else run.component_count or len(labels)
        if object_count > _MAX_OBJECT_COUNT:
            message = f"That would make {object_count:,} objects, and one step takes {_MAX_OBJECT_COUNT:,}."
            state.notifier.show_error(ProjectError(f"{message} Choose a coarser run."))
            return
        work = partial(_create_masks, run, labels, uses_entire_clusters)
        on_done = partial(self._add_objects, run.recipe, replaced_ids)
        state.jobs.submit_job(editor, "Making objects", work, on_done, state.notifier.show_error)

    def _get_run_or_wait(self, command: Callable[[], None]) -> Run | None:
        """Return the active pane's run if it is current. Otherwise request it, and call `command` once it is."""
        comparison = self._state.comparison
        if comparison.active_pane.is_current:
            return comparison.active_pane.run
        if comparison.is_segmenting:
            comparison.retry_runs()
            self._set_pending_command(command)
        return None

    def _set_pending_command(self, command: Callable[[], None] | None) -> None:
        self._pending_command = command
        self._state.comparison.set_run_required(self, command is not None)

    def _resume_command(self) -> None:
        pane = self._state.comparison.active_pane
        if (command := self._pending_command) and (pane.is_current or pane.error_message):
            self._set_pending_command(None)
            if pane.is_current:
                command()
            else:
                self._state.notifier.show_status(f"No objects were made. {pane.error_message}")

    def _list_object_ids(self, run: Run) -> list[int]:
        """Return the ids of the image's foreground objects. On a slide, only those inside the region of `run`."""
        controller = self._editor.project_controller
        if controller.project is None or controller.image_key is None:
            return []
        project = controller.project
        annotation = project.get_foreground_annotation(project.image_records.get(controller.image_key))
        if (region := run.result.image.slide_region) is None:
            return [record.id for record in annotation.objects]
        box, object_boxes = PlaneRegion(*region).box, annotation.boxes
        is_inside = (object_boxes[:, :2] >= box[:2]).all(axis=1) & (object_boxes[:, 2:] <= box[2:]).all(axis=1)
        return [int(object_id) for object_id in annotation.ids[is_inside]]

    def _add_objects(self, recipe: Recipe, replaced_ids: Sequence[int], masks_by_class: dict[str, list[Mask]]) -> None:
        editor, default_name = self._editor, self.choose_class_name(recipe)
        masks = [mask for class_masks in masks_by_class.values() for mask in class_masks]
        names = [
            default_name if name == UNCLASSIFIED_NAME else name
            for name, class_masks in masks_by_class.items()
            for _ in class_masks
        ]

        def apply_change(transaction: Transaction, image: Plane) -> list[int]:
            object_edits.delete_objects(transaction, get_image_key(transaction.project, image), replaced_ids)
            ids_by_name = class_edits.get_or_add_classes(
                transaction, dict.fromkeys([*list_class_names(recipe.steps), *names])
            )
            class_ids = [ids_by_name[name] for name in names]
            return object_edits.paint_masks(transaction, image, masks, class_ids, None, editor.options.overlap_policy)

        title = f"{CONVERSION_TITLE} {format_count(len(masks), 'region')}"
        if object_ids := editor.apply_image_edit(title, apply_change, is_large=True) if masks else None:
            self._state.notifier.show_status(f"Made {format_count(len(object_ids), 'object')}.")
        elif object_ids is not None:
            editor.report_mask_covered()


def _create_masks(run: Run, labels: Array, uses_entire_clusters: bool, context: RunContext) -> dict[str, list[Mask]]:
    """Return the masks of the regions `labels` of `run`, by the name of their class."""
    partition, region = run.result.partition, run.result.image.slide_region
    region_index = RegionMaskIndex(partition, context)
    names = np.array(run.result.class_names or [UNCLASSIFIED_NAME] * partition.count, object)[labels - 1]
    return {
        name: [
            (convert_mask_to_plane(mask, PlaneRegion(*region)) if region else mask).precompute_properties()
            for mask in region_index.create_region_masks(partition, labels[names == name], uses_entire_clusters)
        ]
        for name in dict.fromkeys(names)
    }
