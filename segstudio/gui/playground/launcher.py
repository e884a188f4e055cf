"""The action that opens the playground."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.action_registry import ActionRegistry

if TYPE_CHECKING:
    from segstudio.gui.figures.dialog import FigureDialog
    from segstudio.gui.playground.window import PlaygroundWindow


class PlaygroundLauncher:
    """Registers "help.playground", and imports and builds the playground's window on first use."""

    def __init__(
        self,
        registry: ActionRegistry,
        state: AppState,
        commands: FileCommands,
        settings: WindowSettings,
        parent: QWidget,
    ) -> None:
        self.window: PlaygroundWindow | None = None
        self.figure_dialog: FigureDialog | None = None
        self._registry, self._state, self._commands = registry, state, commands
        self._settings, self._parent = settings, parent
        registry.register(
            "help.playground", "&Playground…", "Try the clustering algorithms on 2-D points", self._show_window
        )

    def open_playground(self, data_set: str, algorithm: str) -> PlaygroundWindow:
        """Show the playground with `algorithm`, a method's name or "mincut", on `data_set`, a key of `DATA_SETS`."""
        window = self._show_window()
        window.show_preset(data_set, algorithm)
        return window

    def _show_window(self) -> PlaygroundWindow:
        """Show and activate the window, which keeps its points and settings while it is closed."""
        if self.window is None:
            from segstudio.gui.playground.window import PlaygroundWindow

            self.window = PlaygroundWindow(self._state.jobs, self._parent)
            self.figure_dialog = self._create_figure_dialog(self.window)
        self.window.figure_button.setShortcut(self._registry["file.figure"].shortcut())
        self.window.show()
        self.window.raise_()
        self.window.activateWindow()
        return self.window

    def _create_figure_dialog(self, window: PlaygroundWindow) -> FigureDialog:
        from segstudio.gui.figures.dialog import FigureDialog
        from segstudio.gui.figures.sources import SourceProvider

        signals = [panel.changed for panel in window.panels]
        provider = SourceProvider(
            window.list_figure_sources, signals, lambda: self._commands.get_directory() / "playground_figure"
        )
        dialog = FigureDialog(self._state, provider, self._commands, self._settings, window)
        dialog.reset_content("", ["points *"])
        window.figure_button.clicked.connect(dialog.show_dialog)
        return dialog
