"""The Help menu's dialogs."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QGridLayout,
    QHBoxLayout,
    QMessageBox,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from segstudio import __version__
from segstudio.gui.downloads.models_dialog import ModelsDialog
from segstudio.gui.shell.command_palette import CommandPalette
from segstudio.gui.shell.key_bindings import KeyBindings
from segstudio.gui.shell.key_editor import KeyEditor
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import create_label
from segstudio.gui.widgets.modifier_names import CTRL

ShortcutSection = tuple[str, dict[str, str]]
"""A heading, and the description of each shortcut under it."""

_PANE_SHORTCUTS = {
    "Click": "Select a region",
    "Shift+click": "Add it, or take it out",
    "Wheel": "Zoom at the pointer",
    "Drag": "Pan",
    "Arrows": "Move the crosshair",
    "Shift+arrows": "Move it by one pixel",
    "Enter": "Click at the crosshair",
    ", and .": "Move the wipe's divider",
}
_RUN_LIST_SHORTCUTS = {"Double click": "Show in the active pane", "Right click": "Pin, export or copy", "F2": "Rename"}
_TOOL_SHORTCUTS = {
    "1 to 9": "Choose a class",
    "Right button": "Take out, or erase",
    "Shift+click": "Add to the current object",
    "Enter": "Finish the object",
    "Esc": "Drop the stroke, or deselect",
    "Shift+Enter": "Use the tool at the crosshair",
    "Shift+wheel": "Grow or shrink the region to assign",
    f"{CTRL}wheel": "Size the brush",
    "Space+drag": "Pan, as does the middle button",
}


def register_help_actions(
    registry: ActionRegistry, state: AppState, get_key_bindings: Callable[[], KeyBindings], parent: QWidget
) -> None:
    """Register the `help.*` actions, whose dialogs open over `parent`."""
    registry.register(
        "help.command_palette",
        "&Command palette…",
        "Find any command by its name, and run it",
        lambda: CommandPalette(list(get_key_bindings().commands.values()), parent).open(),
        ["Ctrl+Shift+P"],
    )
    registry.register(
        "help.shortcuts",
        "&Keyboard and mouse…",
        "List and change the shortcuts",
        lambda: _show_shortcuts(get_key_bindings(), parent),
        ["F1"],
    )
    registry.register(
        "help.models", "&Models…", "Download or remove models", lambda: ModelsDialog(state, parent).open()
    )
    registry.register("help.about", "&About SegStudio", "The version and credits", partial(_show_about, parent))


def _show_shortcuts(key_bindings: KeyBindings, parent: QWidget) -> None:
    """Open a dialog with the editor of the key bindings, and a list of the mouse gestures and fixed keys."""
    gesture_columns = [
        [("In a pane", _PANE_SHORTCUTS), ("In the list of runs", _RUN_LIST_SHORTCUTS)],
        [("With a tool", _TOOL_SHORTCUTS)],
    ]
    tabs = QTabWidget(documentMode=True)
    tabs.tabBar().setDrawBase(False)
    tabs.addTab(key_editor := KeyEditor(key_bindings), "Shortcuts")
    tabs.addTab(_create_page(gesture_columns), "Mouse and fixed keys")
    dialog = QDialog(parent)
    dialog.setWindowTitle("Keyboard and mouse")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    layout = QVBoxLayout(dialog)
    layout.setContentsMargins(20, 8, 20, 16)
    layout.addWidget(tabs)
    layout.addWidget(buttons)
    dialog.resize(760, 580)
    key_editor.setFocus()
    dialog.open()


def _create_page(columns: Sequence[Sequence[ShortcutSection]]) -> QWidget:
    """Return a tab page that shows `columns` side by side, each a vertical list of sections."""
    layout = QHBoxLayout(page := QWidget())
    layout.setContentsMargins(12, 0, 12, 0)
    layout.setSpacing(36)
    for sections in columns:
        grid = QGridLayout()
        grid.setHorizontalSpacing(14)
        grid.setVerticalSpacing(4)
        for heading, descriptions in sections:
            grid.addWidget(create_label(heading.upper(), "section"), grid.rowCount(), 0, 1, 2)
            for shortcut, description in descriptions.items():
                grid.addWidget(create_label(shortcut, "title"), row_index := grid.rowCount(), 0)
                grid.addWidget(create_label(description), row_index, 1)
        grid.setRowStretch(grid.rowCount(), 1)
        grid.setColumnStretch(1, 1)
        layout.addLayout(grid)
    return page


def _show_about(parent: QWidget) -> None:
    QMessageBox.about(
        parent,
        "About SegStudio",
        f"<b>SegStudio {__version__}</b>"
        "<p>Compare segmentations side by side, inspect their regions and export exact masks.</p>"
        "<p>Built with Qt for Python, NumPy, numba and OpenCV. The samples come with scikit-image.</p>"
        "<p>The built-in models were trained on the Berkeley Segmentation Data Set (Arbeláez, Maire, Fowlkes "
        "and Malik, 2011), which is for non-commercial research and education.</p>",
    )
