"""Edits that compute new masks for objects in a background job, such as growing and splitting them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, chain

from segstudio.core.mask import Mask
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.engine.masks import morphology
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.state.app_state import AppState
from segstudio.services.project import object_edits
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Transaction

_MAX_CHUNK_COUNT = 1000
"""A task for each of 50,000 objects would stall the next garbage collection."""


class MaskTransformer:
    """Transforms the objects of `editor`. A new transform cancels one that is still running."""

    def __init__(self, editor: Editor, state: AppState) -> None:
        self._editor, self._state = editor, state

    def transform_selection(self, title: str, transform: Callable[[Mask], Sequence[Mask]]) -> None:
        """Replace each selected object with the masks that `transform` returns for it, as an edit named `title`.

        `transform` runs in a background job, since it visits every pixel of the objects' bounding boxes.
        """
        run_job = partial(_transform_masks, self._editor.selected_objects, transform)
        overlap_policy = self._editor.options.overlap_policy

        def on_success(new_masks: dict[ObjectRecord, Sequence[Mask]]) -> None:
            def apply_change(transaction: Transaction, image_key: ImageKey) -> list[int]:
                ids = []
                if any(list(masks) != [record.mask] for record, masks in new_masks.items()):
                    ids = object_edits.replace_object_masks(transaction, image_key, new_masks, overlap_policy)
                while new_masks:  # Freeing 50,000 in one call would hold the GIL, and stall the window.
                    new_masks.popitem()
                return ids

            if object_ids := self._editor.edit_existing_objects(title, apply_change):
                self._editor.select_objects(object_ids)
            elif object_ids is not None and self._editor.editable_annotation.match_ids(self._editor.selected_ids).any():
                self._state.notifier.show_status(f"{title}: there was nothing to change.")

        self._state.jobs.submit_job(self, title, run_job, on_success, self._state.notifier.show_error)

    def split_objects_along(self, line: Mask) -> None:
        """Split the selected objects that `line` divides, and select their pieces.

        If it divides none of them, split every object that it divides, and select nothing.
        """
        crossed_objects = [
            candidate
            for candidate in self._editor.project_controller.annotation.find_objects_in_box(line.box)
            if candidate.mask & line
        ]
        selection = self._editor.selected_ids

        def on_success(new_masks: dict[ObjectRecord, Sequence[Mask]]) -> None:
            split_objects = {record: masks for record, masks in new_masks.items() if len(masks) > 1}
            selected_objects = {record: masks for record, masks in split_objects.items() if record.id in selection}

            def apply_change(transaction: Transaction, image_key: ImageKey) -> list[int]:
                return object_edits.replace_object_masks(
                    transaction, image_key, selected_objects or split_objects, OverlapPolicy.OVERLAP
                )

            if split_objects:
                if (piece_ids := self._editor.edit_existing_objects("Split", apply_change)) is not None:
                    self._editor.select_objects(piece_ids if selected_objects else ())
            else:
                self._state.notifier.show_status(
                    "Nothing was split. Draw the line from outside an object to its far side."
                )

        run_job = partial(_transform_masks, crossed_objects, partial(morphology.split_along_line, line=line))
        self._state.jobs.submit_job(self, "Split", run_job, on_success, self._state.notifier.show_error)

    def dilate_or_erode_selection(self, distance: int) -> None:
        """Dilate the selected objects by `distance` pixels, or erode them if it is negative."""
        if image := self._state.image_state.plane:
            self.transform_selection(
                "Grow" if distance > 0 else "Shrink",
                lambda mask: [morphology.dilate_or_erode_mask(mask, distance, image.shape)],
            )


def _transform_masks(
    records: Sequence[ObjectRecord], transform: Callable[[Mask], Sequence[Mask]], context: RunContext
) -> dict[ObjectRecord, Sequence[Mask]]:
    """Apply `transform` to the mask of each of `records` in parallel, and return the resulting masks by record."""
    chunks = list(batched(records, len(records) // _MAX_CHUNK_COUNT + 1, strict=False))
    results = context.map(lambda chunk: [transform(record.mask) for record in context.iterate_items(chunk)], chunks)
    return dict(zip(records, chain.from_iterable(results), strict=True))
