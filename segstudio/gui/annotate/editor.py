"""The edit operations on the objects of the open image."""

from collections.abc import Callable, Sequence
from functools import partial

from segstudio.core.errors import ProjectError
from segstudio.core.mask import Mask
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.core.slide import Plane
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor_state import EditorState
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.services.project import class_edits, image_edits, object_edits, protection, shape_edits
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Transaction

_DEFAULT_CLASS_NAME = "object"


class Editor(EditorState):
    """Applies object edits to the project, with the current class, selection and tool options."""

    def select_class(self, class_id: int) -> None:
        """Make `class_id` the current class.

        Assign it to the selected objects if `is_selection_explicit`. Otherwise finish them by clearing the selection.
        """
        self._class_id = class_id
        if self.is_selection_explicit:
            annotation = self.project_controller.annotation
            self.set_selection_class(class_id)
            if self.project_controller.annotation is not annotation and self.tool_name != "select":
                self._state.notifier.show_status(
                    f"Changed the selection's class. {get_key_name('edit.undo')} undoes that."
                )
            self.select_objects(self.selected_ids, is_explicit=True)
        else:
            if any(record.class_id != class_id for record in self.selected_objects):
                self._state.notifier.show_status("To change an object's class, click it in the list first.")
            self.selected_ids = frozenset()
        self.changed.emit()

    def edit_image(
        self, title: str, change: Callable[[Transaction, Plane, int], list[int]], class_id: int | None = None
    ) -> list[int] | None:
        """Call `change(transaction, image, class_id)` as one undo entry, and return its object ids, or None on error.

        `class_id` defaults to the current class. A default class is added if the project has none.
        """

        def apply_change(transaction: Transaction, image: Plane) -> list[int]:
            object_class = transaction.project.classes.get(class_id or 0) or self.current_class
            object_class = object_class or class_edits.get_or_add_class(transaction, _DEFAULT_CLASS_NAME)
            object_ids = change(transaction, image, object_class.id)
            protection.validate_new_objects(transaction.changes.values(), object_class)
            return object_ids

        return self.apply_image_edit(title, apply_change)

    def apply_image_edit(
        self, title: str, change: Callable[[Transaction, Plane], list[int]], is_large: bool = False
    ) -> list[int] | None:
        """Call `change(transaction, image)` as one undo entry, and return its object ids, or None on error."""
        image = self._state.image_state.plane

        def apply_change(transaction: Transaction) -> list[int]:
            if self.project_controller.is_projection_shown:
                raise ProjectError("A projection cannot be annotated, because objects belong to single planes.")
            if image is None or image.path is None:
                raise ProjectError("A pasted image has no file to keep a project beside. Save it, and open that file.")
            return change(transaction, image)

        return self.project_controller.apply_edit(title, apply_change, is_large)

    def edit_existing_objects[Result](
        self, title: str, change: Callable[[Transaction, ImageKey], Result]
    ) -> Result | None:
        """Return `change(transaction, image_key)`, called as one undo entry, or None on error or without objects."""
        if (image_key := self.project_controller.image_key) and self.project_controller.annotation.objects:
            return self.project_controller.apply_edit(title, lambda transaction: change(transaction, image_key))
        return None

    def paint_masks(
        self, title: str, masks: Sequence[Mask], target: ObjectRecord | None, exact: bool = True
    ) -> list[int]:
        """Add `masks` to `target`, or create objects if it is None, and return the ids of the resulting objects.

        Unless `exact` is set, the masks are computed regions, which are merged without creating specks.
        """

        def apply_change(transaction: Transaction, image: Plane, class_id: int) -> list[int]:
            target_id = target.id if target else None
            overlap_policy = self.options.overlap_policy
            if exact:
                return object_edits.paint_masks(transaction, image, masks, class_id, target_id, overlap_policy)
            return object_edits.assign_regions(
                transaction, image, Mask.from_union(masks), class_id, target_id, overlap_policy
            )

        if (object_ids := self.edit_image(title, apply_change) if any(masks) else None) == []:
            self.report_mask_covered()
        return object_ids or []

    def report_mask_covered(self) -> None:
        """Report that nothing was painted because other objects cover the mask."""
        if self.options.overlap_policy == OverlapPolicy.REPLACE:
            text = "Hidden or locked objects cover all of that. To paint there, choose Overlap others."
        else:
            subject = (
                "Other objects"
                if self.visible_annotation is self.project_controller.annotation
                else "Other objects, perhaps hidden,"
            )
            text = f"{subject} cover all of that. To paint there, choose Overlap or Take from others."
        self._state.notifier.show_status(text)

    def paint_stroke(self, title: str, mask: Mask, exact: bool = True) -> None:
        """Add `mask` to the target object or to a new one, and select it unless each stroke is its own object."""
        object_ids = self.paint_masks(title, [mask], self.target_object, exact)
        self.select_objects(() if self.options.is_object_per_stroke else object_ids or self.selected_ids)

    def erase_mask(self, mask: Mask, exact: bool = True) -> None:
        """Subtract `mask` from the selected objects, or from all objects if none is selected."""
        self.edit_existing_objects(
            "Erase", partial(object_edits.erase_pixels, mask=mask, ids=self.selected_ids, exact=exact)
        )

    def delete_selection(self) -> None:
        self.edit_existing_objects(
            f"Delete {self._selection_text}", partial(object_edits.delete_objects, ids=self.selected_ids)
        )

    def set_selection_class(self, class_id: int) -> None:
        if self.selected_ids:
            self.edit_existing_objects(
                f"Reclass {self._selection_text}",
                partial(object_edits.set_object_class, ids=self.selected_ids, class_id=class_id),
            )

    def move_selection(self, offset: tuple[int, int]) -> None:
        """Move the editable selected objects by `offset` (dx, dy), as far as the image's border allows."""
        if any(offset) and (ids := [record.id for record in self.editable_selected_objects]):
            self.edit_existing_objects(
                f"Move {format_count(len(ids), 'object')}",
                partial(shape_edits.translate_objects, ids=ids, offset=offset),
            )

    def replace_shapes(self, title: str, new_shapes: shape_edits.NewShapes) -> None:
        """Give each object in `new_shapes` its geometry and mask, as one undo entry named `title`."""
        self.edit_existing_objects(title, partial(shape_edits.replace_shapes, new_shapes=new_shapes))

    def merge_selection(self) -> None:
        self.edit_existing_objects(
            f"Merge {self._selection_text}", partial(object_edits.merge_objects, ids=self.selected_ids)
        )

    def set_image_status(self, status: str, ignores_suggestions: bool = False) -> bool:
        """Set the current image's status, and return whether that succeeded.

        An image without objects is marked as empty instead of done. See `image_edits.set_image_status`.
        """
        image = self._state.image_state.plane
        if image is None:
            return False
        change = partial(
            image_edits.set_image_status, image=image, status=status, ignores_suggestions=ignores_suggestions
        )
        applied_status = self.project_controller.apply_edit(f"Mark as {status}", change)
        if applied_status and applied_status != status:
            self._state.notifier.show_status(
                f"{image.name} has no objects, so it is marked as empty. {get_key_name('edit.undo')} takes that back."
            )
        return applied_status is not None

    @property
    def _selection_text(self) -> str:
        return format_count(len(self.selected_ids), "object")
