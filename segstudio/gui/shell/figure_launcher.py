"""Opening the Figure dialog of the main window."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings

if TYPE_CHECKING:
    from segstudio.gui.canvas.camera import Camera
    from segstudio.gui.explain.panel import ExplainPanel
    from segstudio.gui.figures.dialog import FigureDialog


class FigureLauncher:
    """Imports and builds the Figure dialog on first use. It offers the panes and the plots of `window`."""

    def __init__(
        self,
        state: AppState,
        camera: Camera,
        explain_panel: ExplainPanel,
        commands: FileCommands,
        settings: WindowSettings,
        window: QWidget,
    ) -> None:
        self.dialog: FigureDialog | None = None
        self._state, self._camera, self._explain_panel = state, camera, explain_panel
        self._commands, self._settings, self._window = commands, settings, window

    def show_dialog(self) -> None:
        """Show the dialog in front."""
        self.get_or_create_dialog().show_dialog()

    def get_or_create_dialog(self) -> FigureDialog:
        from segstudio.gui.figures.dialog import FigureDialog
        from segstudio.gui.figures.sources import create_window_provider

        if self.dialog is None:
            state, commands = self._state, self._commands
            get_path = partial(commands.get_default_path, "_figure")
            provider = create_window_provider(state, self._camera, self._window, self._explain_panel, get_path)
            self.dialog = FigureDialog(state, provider, commands, self._settings, self._window)
            self._explain_panel.page_shown.connect(self.dialog.schedule_update)
            state.view_state.mode_changed.connect(self.dialog.close)
        return self.dialog
