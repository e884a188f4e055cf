"""The part of the main window that exists before the first picture is painted."""

from functools import partial

from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QMainWindow, QVBoxLayout, QWidget

from segstudio import paths
from segstudio.gui.canvas.pane_grid import PaneGrid
from segstudio.gui.shell.dock_layout import DockLayout
from segstudio.gui.shell.menu_bar import add_menu_titles
from segstudio.gui.shell.session import restore_view, store_view
from segstudio.gui.shell.status_bar import StatusBar
from segstudio.gui.shell.tool_rail import ToolRail
from segstudio.gui.shell.toolbar import Toolbar
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.run_scheduler import RunScheduler
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.error_dialog import show_error
from segstudio.gui.widgets.theme import ThemeController


class WindowFrame(QMainWindow):
    """The state, the panes and the status bar, with empty docks and toolbars at their final sizes.

    A subclass may fill these containers but not add or remove one: for a maximized window, Qt keeps a copy of the
    restored layout and applies it after the window is shown.
    """

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__()
        self.settings = settings
        self.theme_controller = ThemeController(settings.theme, self)
        self.state = state = AppState.from_recipes(settings.get_pane_recipes(), self)
        self._run_scheduler = RunScheduler(state, self)
        restore_view(settings, state.comparison, state.view_state)
        self.pane_grid = PaneGrid(state)
        self.setCentralWidget(central_widget := QWidget())
        self._central_layout = QVBoxLayout(central_widget)
        self._central_layout.setContentsMargins(0, 0, 0, 0)
        self._central_layout.addWidget(self.pane_grid)
        self.status_bar = StatusBar(state.image_state, state.view_state, state.jobs, self.pane_grid.camera)
        self.setStatusBar(self.status_bar)
        add_menu_titles(self.menuBar())
        self.toolbar = Toolbar(state.comparison, state.view_state)
        self.addToolBar(self.toolbar)
        self.tool_rail = ToolRail()
        self.dock_layout = DockLayout(self, self.tool_rail)
        self.dock_layout.restore_layout(settings)
        self.pane_grid.focus_active_pane()
        self.setWindowIcon(QIcon(str(paths.get_resource_path("icons/segstudio.svg"))))
        state.notifier.error_reported.connect(partial(show_error, self))
        state.notifier.status_message.connect(self.status_bar.show_status)

    def _save_settings(self) -> None:
        settings = self.settings
        self.dock_layout.store_layout(settings)
        store_view(settings, self.state.comparison, self.state.view_state)
        settings.theme = self.theme_controller.scheme
        settings.save()
