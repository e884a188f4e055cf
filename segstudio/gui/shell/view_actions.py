"""The actions of the View menu."""

from dataclasses import asdict
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.engine.rendering.image_adjustment import ImageAdjustment
from segstudio.engine.rendering.object_style import ObjectStyle
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, VIEW_TITLES, OverlayStyle
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.shell.dock_layout import DockLayout
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.theme import SCHEME_TITLES, ThemeController
from segstudio.services.runs.presets import create_level_recipes
from segstudio.services.runs.recipe import Recipe

_ZOOM_FACTOR = 1.5


class ViewActions(QObject):
    """Registers the `view.*` actions, and updates their checked and enabled states."""

    workspace_requested = Signal(object)
    """Carries the WorkspaceMode to switch to."""

    def __init__(
        self,
        registry: ActionRegistry,
        comparison: ComparisonState,
        view_state: ViewState,
        camera: Camera,
        dock_layout: DockLayout,
        theme_controller: ThemeController,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._registry, self._comparison, self._view_state = registry, comparison, view_state
        self._camera, self._dock_layout = camera, dock_layout
        self._register_overlay_actions()
        self._register_zoom_actions()
        self._register_layout_actions()
        self._register_themes(theme_controller)
        for signal in (comparison.changed, view_state.style_changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _register_overlay_actions(self) -> None:
        register, view_state = self._registry.register, self._view_state
        for shortcut_digit, (view, title) in enumerate(VIEW_TITLES.items(), 1):
            show_view = partial(view_state.update_style, view=view)
            register(f"view.mode.{view}", title, f"Show {title.lower()}", show_view, [f"Alt+{shortcut_digit}"])
        self._registry.make_exclusive("view.mode.*")
        register(
            "view.overlay",
            "Show &regions",
            "Show or hide the regions",
            lambda: view_state.set_overlay_visible(not view_state.is_overlay_visible),
            ["V"],
        ).setCheckable(True)
        register(
            "view.wipe", "&Wipe", "Slide between the active pane and another", self._toggle_wipe, ["W"], "wipe"
        ).setCheckable(True)

    def _register_zoom_actions(self) -> None:
        register, camera = self._registry.register, self._camera
        register("view.zoom_in", "Zoom &in", "Zoom in", partial(self._zoom_image, _ZOOM_FACTOR), ["Ctrl++", "Ctrl+="])
        register("view.zoom_out", "Zoom &out", "Zoom out", partial(self._zoom_image, 1 / _ZOOM_FACTOR), ["Ctrl+-"])
        register("view.fit", "&Fit", "Show the whole image", camera.fit_image, ["Ctrl+0"], "fit")
        register(
            "view.actual_size",
            "&Actual size",
            "One image pixel on each screen pixel",
            camera.zoom_to_actual_size,
            ["Ctrl+1"],
            "actual",
        )

    def _register_layout_actions(self) -> None:
        registry, docks = self._registry, self._dock_layout
        registry.register(
            "view.switch_workspace",
            "&Compare or annotate",
            "Switch between the Compare and Annotate workspaces",
            self._switch_workspace,
            ["F4", "Ctrl+Tab"],
        )
        registry.register(
            "view.review",
            "Re&view or annotate",
            "Switch between Review and Annotate",
            self._toggle_review,
            ["Shift+F4"],
        )
        registry.register_action("view.parameters", docks.settings_dock.toggleViewAction())
        registry.register_action("view.results", docks.results_dock.toggleViewAction())
        registry.register_action(
            "view.explain",
            docks.explain_dock.toggleViewAction(),
            "Show why the active pane's method grouped as it did",
            ["Ctrl+I"],
            "explain",
        )
        measurements_action = registry.register(
            "view.measurements",
            "Mea&surements…",
            "Show the table and plots of the objects, and filter or classify them",
            lambda: docks.set_measurements_visible(docks.measurements_dock.isHidden()),
            ["Ctrl+L"],
            "measurements",
        )
        measurements_action.setCheckable(True)
        measurements_action.setIconText("Measurements")
        docks.measurements_dock.toggleViewAction().toggled.connect(measurements_action.setChecked)
        registry.register(
            "view.switch_settings",
            "Parameters or i&mage",
            "Show the channels, display range and pixel size",
            docks.toggle_settings_tab,
            ["F3"],
        )
        registry.register(
            "view.reset_layout", "Reset &layout", "Restore the panels, panes and parameters", self._reset_layout
        )

    def _register_themes(self, theme_controller: ThemeController) -> None:
        registry = self._registry
        for scheme, title in SCHEME_TITLES.items():
            set_theme = partial(theme_controller.set_theme, scheme)
            registry.register(f"view.theme.{scheme}", title, "Choose the colours", set_theme)
        registry.make_exclusive("view.theme.*")
        registry.register_menu("view.themes", "&Theme", ["view.theme.*"])
        current_scheme = theme_controller.scheme if theme_controller.scheme in SCHEME_TITLES else "system"
        registry[f"view.theme.{current_scheme}"].setChecked(True)

    def _zoom_image(self, factor: float) -> None:
        """Zoom the camera by `factor`, except in Review, where the zoom actions resize the crops."""
        if self._view_state.mode != WorkspaceMode.REVIEW:
            self._camera.zoom_by(factor)

    def _switch_workspace(self) -> None:
        is_annotating = self._view_state.is_annotating
        self.workspace_requested.emit(WorkspaceMode.COMPARE if is_annotating else WorkspaceMode.ANNOTATE)

    def _toggle_review(self) -> None:
        is_reviewing = self._view_state.mode == WorkspaceMode.REVIEW
        self.workspace_requested.emit(WorkspaceMode.ANNOTATE if is_reviewing else WorkspaceMode.REVIEW)

    def _toggle_wipe(self) -> None:
        comparison = self._comparison
        comparison.set_wipe_pane(None if comparison.wipe_pane else comparison.next_pane)

    def _reset_layout(self) -> None:
        """Restore the workspace, docks, style, panes and zoom of a first launch."""
        self.workspace_requested.emit(WorkspaceMode.COMPARE)
        self._dock_layout.reset_layout()
        self._view_state.update_style(**asdict(OverlayStyle()))
        self._view_state.update_object_style(**asdict(ObjectStyle()))
        self._view_state.set_image_adjustment(ImageAdjustment())
        self._comparison.arrange_panes(lambda _: create_level_recipes(Recipe()))
        self._camera.fit_image()

    def _update_actions(self) -> None:
        registry, comparison, view_state = self._registry, self._comparison, self._view_state
        registry["view.overlay"].setChecked(view_state.is_overlay_visible)
        registry[f"view.mode.{view_state.style.view}"].setChecked(True)
        registry.set_enabled(comparison.truth is not None, *(f"view.mode.{view}" for view in TRUTH_VIEWS))
        registry["view.wipe"].setEnabled(len(comparison.panes) > 1 and view_state.is_comparing)
        is_reviewing = view_state.mode == WorkspaceMode.REVIEW
        registry.set_enabled(not is_reviewing, "view.measurements", "view.parameters", "view.switch_settings")
        registry.set_enabled(not is_reviewing, "view.fit", "view.actual_size")
        registry["view.wipe"].setChecked(comparison.wipe_pane is not None)
        registry["view.explain"].setEnabled(view_state.is_comparing)
