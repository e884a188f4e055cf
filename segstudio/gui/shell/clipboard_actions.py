"""The Cut, Copy and Paste actions, which act on objects in the Annotate workspace."""

from PySide6.QtCore import QObject
from PySide6.QtGui import QGuiApplication

from segstudio.gui.annotate.object_clipboard import ObjectClipboard
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.files.open_controller import OpenController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.action_registry import ActionRegistry


class ClipboardActions(QObject):
    """Registers `edit.cut`, `edit.copy`, `edit.paste` and `edit.copy_previous`, and updates their enabled state."""

    def __init__(
        self,
        registry: ActionRegistry,
        state: AppState,
        workspace: AnnotateWorkspace,
        open_controller: OpenController,
        file_commands: FileCommands,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._registry, self._state, self._editor = registry, state, workspace.editor
        self._open_controller, self._file_commands = open_controller, file_commands
        self._clipboard = clipboard = ObjectClipboard(workspace.editor, workspace.navigator, state.notifier)
        register = registry.register
        register("edit.cut", "Cut", "Copy the selected objects, and delete them", clipboard.cut_selection, ["Ctrl+X"])
        register(
            "edit.copy",
            "&Copy",
            "Copy the selected objects, or in Compare the selected region's statistics",
            self._copy_selection,
            ["Ctrl+C"],
        )
        register(
            "edit.paste",
            "&Paste",
            "Add the copied objects to this image, or open the image on the clipboard",
            self._paste_clipboard,
            ["Ctrl+V"],
        ).setAutoRepeat(False)
        register(
            "edit.copy_previous",
            "Copy from the pre&vious image",
            "Add the objects of the previous image or plane to this one",
            clipboard.copy_from_previous_image,
            ["Ctrl+Shift+V"],
        ).setAutoRepeat(False)
        for signal in (state.comparison.changed, state.comparison.selection_changed, workspace.editor.changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _copy_selection(self) -> None:
        if self._state.view_state.is_annotating:
            self._clipboard.copy_selection()
        else:
            self._file_commands.copy_region_statistics()

    def _paste_clipboard(self) -> None:
        """Paste the copied objects, unless an image or a file was copied after them."""
        mime_data = QGuiApplication.clipboard().mimeData()
        if self._clipboard.copies is None or (mime_data and self._open_controller.is_openable(mime_data)):
            self._open_controller.paste_image()
        elif self._state.view_state.is_annotating:
            self._clipboard.paste_objects()
        else:
            self._state.notifier.show_status("Switch to Annotate to paste the copied objects.")

    def _update_actions(self) -> None:
        registry, is_annotating = self._registry, self._state.view_state.is_annotating
        has_selection = len(self._editor.selected_ids if is_annotating else self._state.comparison.selection) > 0
        registry["edit.copy"].setText("&Copy" if is_annotating else "&Copy region statistics")
        registry["edit.copy"].setEnabled(has_selection)
        registry["edit.cut"].setEnabled(has_selection and is_annotating)
        registry["edit.copy_previous"].setEnabled(is_annotating)
