"""The docks around the canvas, and their saved layout."""

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QToolBar, QWidget

from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.basic import create_label

_DEFAULT_WINDOW_SIZE = QSize(1560, 940)
_WINDOW_FRAME_SIZE = QSize(8, 36)
_SETTINGS_WIDTH, _RESULTS_WIDTH, _ANNOTATION_WIDTH, _MEASUREMENTS_WIDTH = 256, 330, 290, 370
_Area = Qt.DockWidgetArea


class DockLayout:
    """Puts the panels into named docks, and shows those of the current workspace.

    It is the layout manager of `main_window`, and uses only Qt's docking and geometry methods on it.
    """

    def __init__(self, main_window: QMainWindow, tool_rail: QToolBar) -> None:
        """Add empty docks, for panels that are set later, and `tool_rail`, which only Annotate shows."""
        self._main_window = main_window
        self._default_areas: dict[QDockWidget, Qt.DockWidgetArea] = {}
        self._mode = WorkspaceMode.COMPARE
        self._is_measuring = self._tool_uses_regions = False
        self._is_settings_open, self._is_results_open, self._is_explain_open = True, True, False
        """Whether each dock was open when another workspace or the Measurements dock replaced it."""
        self._results_width, self._annotation_width = _RESULTS_WIDTH, _ANNOTATION_WIDTH
        self.settings_tabs = QTabWidget(documentMode=True)
        self.settings_tabs.tabBar().setDrawBase(False)
        text_width = self.settings_tabs.fontMetrics().horizontalAdvance("Smallest regionSuperpixels")
        self.settings_tabs.setMinimumWidth(text_width + 84)
        self.settings_dock = self._add_dock("Parameters", _Area.LeftDockWidgetArea, has_title=False)
        self.set_panel(self.settings_dock, self.settings_tabs)
        self.results_dock = self._add_dock("Results", _Area.RightDockWidgetArea)
        # Its tabs identify it, and the plots need the height.
        self.explain_dock = self._add_dock("Explain", _Area.BottomDockWidgetArea, has_title=False)
        self.explain_dock.hide()
        self.annotation_dock = self._add_dock("Annotation", _Area.RightDockWidgetArea, has_title=False)
        self.annotation_dock.hide()
        self.measurements_dock = self._add_dock("Measurements", _Area.RightDockWidgetArea, has_title=False)
        self.measurements_dock.hide()
        self.measurements_dock.toggleViewAction().setVisible(False)
        main_window.setCorner(Qt.Corner.BottomRightCorner, _Area.RightDockWidgetArea)
        self._filmstrip_bar = QToolBar("Filmstrip", movable=False)
        self._filmstrip_bar.setObjectName("filmstrip")
        self._filmstrip_bar.toggleViewAction().setVisible(False)
        main_window.addToolBar(Qt.ToolBarArea.BottomToolBarArea, self._filmstrip_bar)
        self._tool_rail = tool_rail
        main_window.addToolBar(Qt.ToolBarArea.LeftToolBarArea, tool_rail)

    def set_settings_panels(self, parameter_panel: QWidget, image_panel: QWidget) -> None:
        self.settings_tabs.addTab(parameter_panel, "Parameters")
        self.settings_tabs.addTab(image_panel, "Image")
        self.settings_tabs.setTabToolTip(1, "Channels, the display range and the pixel size (F3)")

    def set_panel(self, dock: QDockWidget, panel: QWidget) -> None:
        """Replace the placeholder of `dock` with `panel`."""
        placeholder = dock.widget()
        dock.setWidget(panel)
        panel.show()
        placeholder.deleteLater()

    def set_filmstrip(self, filmstrip: QWidget) -> None:
        self._filmstrip_bar.addWidget(filmstrip)

    def restore_layout(self, settings: WindowSettings) -> None:
        """Apply the geometry and docks stored in `settings`."""
        main_window = self._main_window
        main_window.resize(_DEFAULT_WINDOW_SIZE.boundedTo(main_window.screen().availableSize() - _WINDOW_FRAME_SIZE))
        docks, widths = [self.settings_dock, self.results_dock], [_SETTINGS_WIDTH, _RESULTS_WIDTH]
        main_window.resizeDocks(docks, widths, Qt.Orientation.Horizontal)
        main_window.restoreGeometry(QByteArray.fromBase64(settings.geometry.encode()))
        main_window.restoreState(QByteArray.fromBase64(settings.dock_state.encode()))
        self._filmstrip_bar.hide()
        self._tool_rail.hide()
        self._annotation_width = settings.annotation_width or _ANNOTATION_WIDTH

    def store_layout(self, settings: WindowSettings) -> None:
        """Write the window's geometry and docks into `settings`, as Base64. Measurements is stored apart."""
        settings.is_measuring = self._is_measuring
        self.set_measurements_visible(False)
        settings.annotation_width = self._annotation_width
        settings.geometry, settings.dock_state = (
            bytes(data.toBase64().data()).decode()
            for data in (self._main_window.saveGeometry(), self._main_window.saveState())
        )

    def reset_layout(self) -> None:
        """Move the docks to their default areas, and give them the default visibility and width."""
        self.set_measurements_visible(False)
        for dock, area in self._default_areas.items():
            self._main_window.addDockWidget(area, dock)
        self._is_settings_open, self._is_results_open, self._is_explain_open = True, True, False
        self._results_width, self._annotation_width = _RESULTS_WIDTH, _ANNOTATION_WIDTH
        self._show_docks(_MEASUREMENTS_WIDTH)
        self._update_workspace_widgets()
        self._main_window.resizeDocks([self.settings_dock], [_SETTINGS_WIDTH], Qt.Orientation.Horizontal)

    def toggle_settings_tab(self) -> None:
        """Switch the settings dock between its Parameters and Image tabs, or show its Image tab if it is hidden."""
        self.settings_tabs.setCurrentIndex(
            1 if self.settings_dock.isHidden() else 1 - self.settings_tabs.currentIndex()
        )
        self.settings_dock.show()

    def set_measurements_visible(self, is_visible: bool) -> None:
        """Show the Measurements dock instead of the workspace's right dock, or restore that dock."""
        if is_visible != self._is_measuring:
            self._switch_docks(self._mode, is_visible)

    def set_filmstrip_visible(self, is_visible: bool) -> None:
        self._filmstrip_bar.setVisible(is_visible)

    def show_workspace(self, mode: WorkspaceMode) -> None:
        """Replace the docks of the current workspace with those of `mode`."""
        if mode != self._mode:
            if self._mode == WorkspaceMode.COMPARE:
                self._is_settings_open = not self.settings_dock.isHidden()
            self._switch_docks(mode, self._is_measuring)
            self._update_workspace_widgets()

    def set_tool_uses_regions(self, uses_regions: bool) -> None:
        """Show the Parameters dock in the Annotate workspace if the current tool `uses_regions`, and hide it if not."""
        if uses_regions != self._tool_uses_regions:
            self._tool_uses_regions = uses_regions
            if self._mode == WorkspaceMode.ANNOTATE:
                self._update_workspace_widgets()

    def _update_workspace_widgets(self) -> None:
        is_annotating = self._mode == WorkspaceMode.ANNOTATE
        self._tool_rail.setVisible(is_annotating)
        self.settings_dock.setVisible(
            self._is_settings_open if self._mode == WorkspaceMode.COMPARE else is_annotating and self._tool_uses_regions
        )

    def _switch_docks(self, mode: WorkspaceMode, is_measuring: bool) -> None:
        if self._mode == WorkspaceMode.COMPARE:
            self._is_explain_open = not self.explain_dock.isHidden()
            if not self._is_measuring:
                self._is_results_open, self._results_width = not self.results_dock.isHidden(), self.results_dock.width()
        if self.annotation_dock.isVisible():
            self._annotation_width = self.annotation_dock.width()
        measurements_width = self.measurements_dock.width() if self._is_measuring else _MEASUREMENTS_WIDTH
        self._mode, self._is_measuring = mode, is_measuring
        self._show_docks(measurements_width)

    def _show_docks(self, measurements_width: int) -> None:
        """Show the right and bottom docks of the current workspace, and hide the others."""
        mode = self._mode
        if self._is_measuring and mode != WorkspaceMode.REVIEW:
            right_dock, width, is_open = self.measurements_dock, measurements_width, True
        elif mode == WorkspaceMode.COMPARE:
            right_dock, width, is_open = self.results_dock, self._results_width, self._is_results_open
        else:
            right_dock, width, is_open = self.annotation_dock, self._annotation_width, mode == WorkspaceMode.ANNOTATE
        for dock in (self.results_dock, self.annotation_dock, self.measurements_dock):
            if dock is not right_dock:
                dock.hide()  # First, because two docks that are visible together would make the window taller.
        right_dock.setVisible(is_open)
        self.explain_dock.setVisible(self._is_explain_open and mode == WorkspaceMode.COMPARE)
        self.results_dock.toggleViewAction().setEnabled(right_dock is self.results_dock)
        self._main_window.resizeDocks([right_dock], [width], Qt.Orientation.Horizontal)

    def _add_dock(self, title: str, area: Qt.DockWidgetArea, has_title: bool = True) -> QDockWidget:
        dock = QDockWidget(title, self._main_window)
        dock.setObjectName(title)  # Stored layouts identify the dock by this name.
        dock.setFeatures(dock.DockWidgetFeature.DockWidgetMovable | dock.DockWidgetFeature.DockWidgetClosable)
        dock.setTitleBarWidget(create_label(title.upper(), "dock") if has_title else QWidget())
        dock.setWidget(QWidget())
        self._main_window.addDockWidget(area, dock)
        self._default_areas[dock] = area
        return dock
