"""The commands that apply to the objects selected in Review."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QObject

from segstudio.core.records import ImageKey
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.review.crop_grid import CropGrid
from segstudio.gui.review.suggestion_commands import SuggestionCommands
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.project import object_edits
from segstudio.services.review import dismissals, edits
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.suggestion_listing import Listing, SuggestionListing


class ReviewCommands(QObject):
    """Opens, reclasses, repairs or deletes the objects that are selected in `grid`, each as one undo step."""

    def __init__(
        self,
        grid: CropGrid,
        get_listing: Callable[[], Listing | None],
        suggestion_commands: SuggestionCommands,
        workspace: AnnotateWorkspace,
        state: AppState,
    ) -> None:
        super().__init__(grid)
        self._grid, self._get_listing, self._workspace, self._state = grid, get_listing, workspace, state
        self._suggestion_commands = suggestion_commands
        self._project_controller = workspace.project_controller
        self._pending_selection: tuple[ImageKey, list[int]] | None = None
        workspace.navigator.target_changed.connect(self._select_opened_objects)

    def open_selection(self) -> None:
        """Show the current object in Annotate, selected and zoomed, with the other selected objects of its image."""
        listing, grid = self._get_listing(), self._grid
        if listing is None or not grid.is_selected.any():
            return
        index = grid.current_index if grid.is_selected[grid.current_index] else grid.is_selected.argmax()
        image_ids = listing.table["image_id"][listing.rows]
        image_key = listing.snapshot.image_records[image_ids[index]].image_key
        self._pending_selection = image_key, grid.ids[grid.is_selected & (image_ids == image_ids[index])].tolist()
        self._workspace.use_tool("select")
        if image_key == self._project_controller.image_key == self._workspace.navigator.target_key:
            self._select_opened_objects()
        else:
            self._workspace.navigator.go_to_image(image_key)

    def delete_selection(self) -> None:
        self._edit_selection("Delete {}", "Deleted {}", object_edits.delete_objects)

    def remove_specks(self) -> None:
        self._edit_selection("Remove specks from {}", "Removed specks from {}", edits.remove_specks)

    def dismiss_selection(self) -> None:
        """Remove the selected objects from the shown list of likely mistakes, without changing them."""
        if (listing := self._get_listing()) and isinstance(mistake := listing.query.group, Mistake):
            rows = listing.rows[self._grid.is_selected]
            self._project_controller.apply_edit(
                f"Dismiss {format_count(len(rows), 'likely mistake')}",
                partial(dismissals.dismiss_mistakes, mistake=mistake, table=listing.table, rows=rows),
            )

    def restore_dismissed_objects(self) -> None:
        """List the objects that were dismissed from the shown list of likely mistakes again."""
        if (listing := self._get_listing()) and isinstance(mistake := listing.query.group, Mistake):
            self._project_controller.apply_edit(
                "Restore dismissed mistakes", partial(dismissals.restore_mistakes, mistake=mistake)
            )

    def set_selection_class(self, class_id: int) -> None:
        if isinstance(self._get_listing(), SuggestionListing):
            self._suggestion_commands.set_selection_class(class_id)
        else:
            edit = partial(object_edits.set_object_class, class_id=class_id)
            self._edit_selection("Reclass {}", "Reclassed {}", edit)

    def set_class_by_key(self, key: str) -> None:
        """Give the selected objects the class whose shortcut is the digit `key`."""
        project = self._project_controller.project
        classes = project.classes.values() if project else ()
        if object_class := next((item for item in classes if item.shortcut_key == key), None):
            self.set_selection_class(object_class.id)
        else:
            self._state.notifier.show_status(f"No class has the key {key}.")

    def _edit_selection(self, title: str, report: str, edit: edits.ImageEdit) -> None:
        """Apply `edit` to the selection. `title` and the status message `report` have a field for the object count."""
        listing, is_selected = self._get_listing(), self._grid.is_selected
        if listing is None or not is_selected.any():
            return
        image_ids, ids = (listing.table[name][listing.rows[is_selected]] for name in ("image_id", "id"))
        changed_count = self._project_controller.apply_edit(
            title.format(format_count(len(ids), "object")),
            partial(edits.edit_objects, image_ids=image_ids, object_ids=ids, edit=edit),
        )
        if changed_count == len(ids):  # Otherwise the status bar may say why objects were skipped.
            self._state.notifier.show_status(f"{report.format(format_count(changed_count, 'object'))}.")

    def _select_opened_objects(self) -> None:
        """Select and reveal the objects that were opened, once their image is shown."""
        if self._pending_selection is None:
            return
        (image_key, ids), workspace = self._pending_selection, self._workspace
        if workspace.navigator.target_key != image_key or self._state.view_state.mode != WorkspaceMode.ANNOTATE:
            self._pending_selection = None
        elif self._project_controller.image_key == image_key:
            self._pending_selection = None
            if isinstance(self._get_listing(), SuggestionListing):
                self._reveal_suggestions(ids)
            else:
                workspace.editor.select_objects(ids)
                workspace.panel.object_commands.zoom_to_selection()

    def _reveal_suggestions(self, ids: list[int]) -> None:
        """Select and zoom to the current image's suggestions `ids`, lowering Annotate's minimum score to show them."""
        workspace, suggestions = self._workspace, self._workspace.suggestions
        if records := [record for record in suggestions.pending_records if record.id in ids]:
            min_score = math.floor(100 * min(record.score for record in records)) / 100
            suggestions.set_min_score(min(suggestions.min_score, min_score))
            workspace.editor.select_objects([])
            suggestions.select_records([record.id for record in records])
            workspace.panel.object_commands.zoom_to_boxes(np.array([record.mask.box for record in records]))
