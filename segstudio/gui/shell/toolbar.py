"""The main window's toolbar."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QSizePolicy, QSlider, QToolBar, QToolButton, QWidget

from segstudio.engine.rendering.overlay import TRUTH_VIEWS, VIEW_TITLES, ViewMode
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import SegmentedControl, create_label, set_help_text
from segstudio.gui.widgets.modifier_names import ALT
from segstudio.gui.widgets.theme import create_icon

_WORKSPACE_ACTION_IDS = {
    WorkspaceMode.COMPARE: (
        "segment.over_under",
        "segment.methods",
        "segment.sweep",
        "segment.count",
        "segment.add_pane",
        "view.wipe",
        "view.explain",
    ),
    WorkspaceMode.ANNOTATE: ("suggestion.suggest", "view.measurements"),
}
_SPLIT_MENUS = {"segment.count": "segment.counting_methods", "suggestion.suggest": "annotate.suggest"}
_ICON_ONLY_IDS = (
    "file.open",
    "file.export",
    "segment.add_pane",
    "view.measurements",
    "view.wipe",
    "view.fit",
    "view.actual_size",
)


class Toolbar(QToolBar):
    """Shows the workspace switch, the current workspace's main actions or `tool_options`, and the view controls."""

    workspace_requested = Signal(object)
    """Carries the WorkspaceMode to switch to."""

    def __init__(self, comparison: ComparisonState, view_state: ViewState) -> None:
        """Create an empty toolbar of its final height, which `populate_controls` fills."""
        super().__init__("Toolbar", movable=False, iconSize=QSize(18, 18))
        self._comparison, self._view_state = comparison, view_state
        self.buttons: dict[str, QToolButton] = {}
        """The button of each action, by action id."""
        self.setObjectName("toolbar")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toggleViewAction().setVisible(False)
        self.view_selector = set_help_text(
            QComboBox(), "View", f"How regions are drawn ({ALT}1 to {ALT}{len(VIEW_TITLES)}). V hides them."
        )
        self.view_selector.activated.connect(
            lambda: view_state.update_style(view=ViewMode(self.view_selector.currentData()))
        )
        self.view_selector.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.opacity_slider = set_help_text(
            QSlider(Qt.Orientation.Horizontal), "Opacity", "How strongly the colours or the outlines cover the image."
        )
        self.opacity_slider.setRange(0, 100)
        self.opacity_slider.setFixedWidth(60)
        self.opacity_slider.valueChanged.connect(self._set_opacity)
        self.display_button = set_help_text(
            QToolButton(), "Display", "Colours, names, outlines, brightness and contrast."
        )
        self.display_button.setText("Display")
        self.display_button.setIcon(create_icon("display"))
        self.display_button.setIconSize(self.iconSize())
        self.display_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.display_button.setProperty("role", "menu")
        self.workspace_selector = SegmentedControl(
            {
                WorkspaceMode.COMPARE: "See segmentations side by side ({view.switch_workspace}).",
                WorkspaceMode.ANNOTATE: "Label the objects of an image ({view.switch_workspace}).",
                WorkspaceMode.REVIEW: "Check the objects of the whole project (Shift+F4).",
            }
        )
        self.workspace_selector.setFixedWidth(self.workspace_selector.sizeHint().width() + 16)
        self.workspace_selector.option_selected.connect(lambda mode: self.workspace_requested.emit(WorkspaceMode(mode)))
        controls = self.view_selector, self.display_button, self.workspace_selector
        placeholder = QWidget()
        placeholder.setFixedHeight(max(control.sizeHint().height() for control in controls))
        self.addWidget(placeholder)

    def populate_controls(self, registry: ActionRegistry, tool_options: QWidget) -> None:
        """Add the controls, `tool_options` and the actions of `registry`."""
        self._registry, comparison, view_state = registry, self._comparison, self._view_state
        self.display_button.setMenu(registry.get_menu("view.display"))
        self.clear()
        self._build_layout(tool_options)
        view_state.mode_changed.connect(self._update_workspace_actions)
        for signal in (view_state.style_changed, view_state.object_style_changed, comparison.truth_changed):
            signal.connect(self._update_style_controls)
        self._update_workspace_actions()
        self._update_style_controls()

    def _build_layout(self, tool_options: QWidget) -> None:
        self._add_button("file.open")
        self._add_button("file.export")
        self.addSeparator()
        self.addWidget(self.workspace_selector)
        self.addSeparator()
        self._tool_options_action = self.addWidget(tool_options)
        tool_options.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self._workspace_actions = [
            (mode, self._add_button(action_id))
            for mode, action_ids in _WORKSPACE_ACTION_IDS.items()
            for action_id in action_ids
        ]
        self._workspace_actions.append((WorkspaceMode.ANNOTATE, self.addSeparator()))
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self._spacer_action = self.addWidget(spacer)
        self._view_selector_action = self.addWidget(self.view_selector)
        self._opacity_actions = [self.addWidget(create_label("Opacity", "muted")), self.addWidget(self.opacity_slider)]
        self._canvas_actions = [
            self.addWidget(self.display_button),
            *map(self._add_button, ("view.fit", "view.actual_size")),
        ]

    def _add_button(self, action_id: str) -> QAction:
        """Add a button for `action_id`, and return an action that hides only that button, and not its menu item."""
        self.buttons[action_id] = button = QToolButton(autoRaise=True)
        button.setIconSize(self.iconSize())
        button.setDefaultAction(self._registry[action_id])
        button.setAccessibleName(button.text())
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if action_id not in _ICON_ONLY_IDS:
            button.setToolButtonStyle(self.toolButtonStyle())
        if menu_id := _SPLIT_MENUS.get(action_id):
            button.setMenu(self._registry.get_menu(menu_id))
            button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
            button.setProperty("role", "split")
        return self.addWidget(button)

    def _set_opacity(self, percent: int) -> None:
        if percent != round(100 * self._view_state.overlay_opacity):
            self._view_state.set_overlay_opacity(percent / 100)

    def _update_workspace_actions(self) -> None:
        mode = self._view_state.mode
        self.workspace_selector.set_current_option(mode)
        for action_mode, action in self._workspace_actions:
            action.setVisible(action_mode == mode)
        self._tool_options_action.setVisible(mode == WorkspaceMode.ANNOTATE)
        self._spacer_action.setVisible(mode != WorkspaceMode.ANNOTATE)
        self._view_selector_action.setVisible(mode == WorkspaceMode.COMPARE)
        for action in self._canvas_actions:
            action.setVisible(mode != WorkspaceMode.REVIEW)

    def _update_style_controls(self) -> None:
        style = self._view_state.style
        views = [view for view in VIEW_TITLES if self._comparison.truth or view not in TRUTH_VIEWS]
        if len(views) != self.view_selector.count():
            self.view_selector.clear()
            for view in views:
                self.view_selector.addItem(VIEW_TITLES[view], view.value)
        self.view_selector.setCurrentText(VIEW_TITLES[style.view])
        self.opacity_slider.setValue(round(100 * self._view_state.overlay_opacity))
        has_opacity = self._view_state.is_annotating or (
            self._view_state.is_comparing and style.view in (ViewMode.OUTLINES, ViewMode.COLOURS)
        )
        for action in self._opacity_actions:
            action.setVisible(has_opacity or self._view_state.is_comparing)  # Hiding would move the view selector.
            action.setEnabled(has_opacity)
