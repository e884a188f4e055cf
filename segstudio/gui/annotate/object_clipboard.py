"""Copying, cutting and pasting objects, and copying those of the previous image."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QGuiApplication

from segstudio.core.annotation import Annotation
from segstudio.core.slide import Plane
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.notifier import Notifier
from segstudio.services.project import object_copies
from segstudio.services.project.image_edits import get_image_key
from segstudio.services.project.object_copies import ObjectCopies
from segstudio.services.project.project import Transaction


class ObjectClipboard:
    """Holds the copied objects of a window, and adds them to the current image of any project."""

    def __init__(self, editor: Editor, navigator: ImageNavigator, notifier: Notifier) -> None:
        self._editor, self._navigator, self._notifier = editor, navigator, notifier
        self._project_controller = editor.project_controller
        self.copies: ObjectCopies | None = None

    def copy_selection(self) -> None:
        """Copy the selected objects. A summary replaces the content of the system's clipboard, which is now older."""
        project, image_key = self._project_controller.project, self._project_controller.image_key
        if project and image_key and (records := self._editor.selected_objects):
            self.copies = ObjectCopies.from_records(project, image_key, records)
            count_text = format_count(len(records), "object")
            QGuiApplication.clipboard().setText(f"{count_text} of {image_key.path}")
            self._notifier.show_status(f"Copied {count_text}.")

    def cut_selection(self) -> None:
        self.copy_selection()
        self._editor.delete_selection()

    def paste_objects(self) -> None:
        """Add the copied objects at their position, or offset from it if they are there already."""
        if self.copies:
            offset_copies = partial(ObjectCopies.offset_from_duplicates, is_slide=self._editor.is_slide)
            self._add_copies("Paste", self.copies, offset_copies)

    def copy_from_previous_image(self) -> None:
        """Add the objects of the previous plane or image, except those that the current one has already."""
        project, image_key = self._project_controller.project, self._project_controller.image_key
        # The filter is ignored, because the image that was just finished may no longer match it.
        paths = self._navigator.listing.paths
        row = paths.index(image_key.path) if image_key and self._navigator.is_listed(image_key.path) else 0
        previous_path = paths[row - 1] if row else None
        source_key = project and image_key and object_copies.find_previous_image_key(project, image_key, previous_path)
        if not (project and source_key):
            self._notifier.show_status("There is no previous image to copy from.")
        elif records := project.get_annotation_by_key(source_key).objects:
            copies = ObjectCopies.from_records(project, source_key, records)
            self._add_copies("Copy from the previous image", copies, ObjectCopies.remove_duplicates)
        else:
            self._notifier.show_status("The previous image has no objects to copy.")

    def _add_copies(
        self, title: str, copies: ObjectCopies, resolve_duplicates: Callable[[ObjectCopies, Annotation], ObjectCopies]
    ) -> None:
        """Add `copies` to the current image as one undo entry named `title`, select them, and report the counts."""
        outside_count = 0

        def apply_change(transaction: Transaction, image: Plane) -> list[int]:
            nonlocal outside_count
            clipped = copies.clip_to_image(image)
            outside_count = len(copies.records) - len(clipped.records)
            if not clipped.records:
                return []
            annotation = transaction.project.get_annotation_by_key(get_image_key(transaction.project, image))
            return object_copies.add_copies(transaction, image, resolve_duplicates(clipped, annotation))

        self._project_controller.end_gesture()
        if object_ids := self._editor.apply_image_edit(title, apply_change, is_large=True):
            editable_ids = [record.id for record in self._editor.editable_annotation.select_objects(object_ids)]
            self._editor.select_objects(editable_ids)
            message = f"Pasted {format_count(len(object_ids), 'object')}"
            if protected_count := len(object_ids) - len(editable_ids):
                message += f", {protected_count:,} in hidden or locked classes"
            if outside_count:
                message += f", and left out {outside_count:,} outside this image"
            self._notifier.show_status(f"{message}.")
        elif outside_count == len(copies.records):
            height, width = copies.image_shape
            self._notifier.show_status(
                f"Nothing was pasted: the objects lie outside this image. Theirs was {width} × {height}."
            )
        elif object_ids is not None:
            self._notifier.show_status("This image already has those objects.")
