"""The commands that hide, lock, reorder, flag and reveal objects."""

from collections.abc import Collection
from functools import partial

from segstudio.core.arrays import Array
from segstudio.core.text_format import format_count
from segstudio.engine.masks.boxes import compute_bounding_box
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.state.notifier import Notifier
from segstudio.services.project import attribute_edits, display_edits
from segstudio.services.project.attribute_edits import OCCLUDED

FLAG_VERBS = {display_edits.HIDDEN: ("Hide", "Show"), display_edits.LOCKED: ("Lock", "Unlock")}
"""By flag, the command that changes it, indexed by its current value."""

_ZOOM_MARGIN_FRACTION = 0.15
_MIN_ZOOM_MARGIN = 8  # In image pixels.


class ObjectCommands:
    """Applies the commands of the object menu that change no pixel."""

    def __init__(self, editor: Editor, camera: Camera, notifier: Notifier) -> None:
        self._editor, self._camera, self._notifier = editor, camera, notifier
        self._project_controller = editor.project_controller

    def is_flag_set(self, flag: str, ids: Collection[int]) -> bool:
        """Return whether there are objects with `ids`, and each of them or its class has `flag`."""
        project, records = self._project_controller.project, self._project_controller.annotation.select_objects(ids)
        return bool(project and records) and all(
            getattr(record, flag) or (project and getattr(project.classes[record.class_id], flag)) for record in records
        )

    def is_selection_occluded(self) -> bool:
        """Return whether every selected object that can be edited is occluded, and there is one."""
        records = self._editor.editable_annotation.select_objects(self._editor.selected_ids)
        return bool(records) and all(record.attributes.get(OCCLUDED.name) for record in records)

    def toggle_flag(self, flag: str, ids: Collection[int] | None = None) -> None:
        """Set `flag` for the objects with `ids`, by default the selected ones, or clear it if all have it."""
        controller = self._project_controller
        controller.end_gesture()
        ids = self._editor.selected_ids if ids is None else ids
        if not ((project := controller.project) and (image_key := controller.image_key) and ids):
            return
        is_set = self.is_flag_set(flag, ids)
        classes = {project.classes[record.class_id] for record in controller.annotation.select_objects(ids)}
        controller.apply_edit(
            f"{FLAG_VERBS[flag][is_set]} {format_count(len(ids), 'object')}",
            partial(display_edits.set_object_flag, image_key=image_key, ids=ids, flag=flag, value=not is_set),
        )
        if is_set and (name := next((item.name for item in classes if getattr(item, flag)), None)):
            state, verb = flag.removeprefix("is_"), FLAG_VERBS[flag][True]
            self._notifier.show_status(f"The whole class {name} is {state}. {verb} it in the list of classes.")

    def clear_flag(self, flag: str) -> None:
        """Clear `flag` for every class, and for the objects of the current image."""
        if image_key := self._project_controller.image_key:
            change = partial(display_edits.clear_flag, image_key=image_key, flag=flag)
            self._project_controller.apply_edit(f"{FLAG_VERBS[flag][True]} all", change)

    def toggle_occluded(self) -> None:
        """Mark the selected objects as occluded, or unmark them if all are."""
        if image_key := self._project_controller.image_key:
            ids, value = self._editor.selected_ids, not self.is_selection_occluded()
            self._project_controller.apply_edit(
                f"Set {OCCLUDED.name}",
                lambda transaction: attribute_edits.set_object_attribute(transaction, image_key, ids, OCCLUDED, value),
            )

    def reorder_selection(self, to_front: bool) -> None:
        """Bring the selected objects to the front, or send them to the back."""
        if image_key := self._project_controller.image_key:
            ids = self._editor.selected_ids
            self._project_controller.apply_edit(
                "Bring to front" if to_front else "Send to back",
                partial(display_edits.reorder_objects, image_key=image_key, ids=ids, to_front=to_front),
            )

    def zoom_to_selection(self) -> None:
        """Fit the selected objects in the view, with a margin."""
        annotation = self._project_controller.annotation
        self.zoom_to_boxes(annotation.boxes[annotation.match_ids(self._editor.selected_ids) & (annotation.areas > 0)])

    def zoom_to_boxes(self, boxes: Array) -> None:
        """Fit the (N, 4) `boxes` in the view, with a margin."""
        if len(boxes):
            left, top, right, bottom = compute_bounding_box(boxes)
            margin = max(_ZOOM_MARGIN_FRACTION * max(right - left, bottom - top), _MIN_ZOOM_MARGIN)
            self._camera.fit_box(left - margin, top - margin, right + margin, bottom + margin)
