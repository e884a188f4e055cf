"""The actions of View > Planes."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.sequence.controller import SequenceController
from segstudio.gui.sequence.display_range import DisplayRangeController
from segstudio.gui.sequence.playback import Playback
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.gui.widgets.basic import escape_menu_text
from segstudio.gui.widgets.theme import create_icon
from segstudio.services.images.projection import PROJECTION_TITLES, Projection


class SequenceActions(QObject):
    """Constructs the SequenceController and its playback, and registers the `sequence.*` actions."""

    def __init__(
        self, registry: ActionRegistry, workspace: AnnotateWorkspace, state: AppState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._registry, self._workspace, self._state = registry, workspace, state
        self.controller = SequenceController(workspace.navigator, workspace.project_controller, state, self)
        self.playback = Playback(self.controller, workspace.project_controller, workspace.canvas.view, state, self)
        DisplayRangeController(self.controller, workspace.navigator, state, self)
        self._other_projection_actions: list[QAction] = []
        self._register_actions()
        for signal in (self.controller.changed, state.view_state.mode_changed, state.comparison.panes_changed):
            signal.connect(self._update_actions)
        registry["segment.stop"].triggered.connect(self.playback.pause)
        self.playback.changed.connect(self._update_play_action)
        self._update_actions()

    @property
    def is_idle(self) -> bool:
        """Whether no other plane is about to be shown."""
        return self.controller.is_idle and not self.playback.is_playing

    def go_to_index(self, axis_name: str, index: int) -> None:
        """Call `SequenceController.go_to_index` once pending cut-outs have been applied."""
        self._workspace.cutout_controller.call_when_idle(partial(self.controller.go_to_index, axis_name, index))

    def _register_actions(self) -> None:
        registry, register, controller = self._registry, self._registry.register, self.controller
        call_when_idle = self._workspace.cutout_controller.call_when_idle  # Navigating discards pending prompts.
        for name, direction, step_key, jump_key in (("previous", -1, ",", "<"), ("next", 1, ".", ">")):
            register(
                f"sequence.{name}_plane",
                f"{name.capitalize()} plane",
                f"Go to the {name} frame or slice along the axis last used",
                partial(call_when_idle, partial(controller.go_to_offset, direction)),
                [step_key],
            )
            register(
                f"sequence.{name}_labelled",
                f"{name.capitalize()} labelled plane",
                f"Go to the {name} frame or slice that has objects or suggestions",
                partial(call_when_idle, partial(controller.go_to_labelled_plane, direction)),
                [jump_key],
            )
        help_text = "Play or pause along the axis last used"
        toggle_playing = partial(call_when_idle, self._toggle_playing)
        register("sequence.play", "&Play", help_text, toggle_playing, ["Shift+Space"], "play").setAutoRepeat(False)
        register("sequence.next_axis", "Next &axis", "Step and play along the next axis", controller.activate_next_axis)
        register(
            "sequence.numbered_files",
            "Numbered &files are a sequence",
            "Step through and play the files that differ from this one only in their number",
            lambda: controller.set_files_as_sequence(not controller.numbered_files.is_sequence),
        ).setCheckable(True)
        register("sequence.projection.none", "&Single plane", "Show one plane", partial(self._show_projection, None))
        for method, title in PROJECTION_TITLES.items():
            help_text = f"Show and segment the {title.lower()} of all planes along an axis, in Compare"
            register(f"sequence.projection.{method}", title, help_text, partial(self._project_first_axis, method))
        for action in registry.get_actions("sequence.projection.*"):
            action.setCheckable(True)
        menu = registry.register_menu("sequence.projections", "P&rojection", ["sequence.projection.*"])
        menu.aboutToShow.connect(self._list_other_projections)
        items = ["sequence.*_plane", "sequence.*_labelled", "sequence.play", "sequence.next_axis", SEPARATOR]
        registry.register_menu("view.planes", "P&lanes", [*items, "sequence.projections", "sequence.numbered_files"])

    def _toggle_playing(self) -> None:
        if not self.controller.axes:
            self.controller.set_files_as_sequence(True)
        self.playback.toggle_playing()

    def _project_first_axis(self, method: str) -> None:
        if axes := self.controller.projectable_axes:
            self._show_projection(Projection(method, axes[0].name))

    def _show_projection(self, projection: Projection | None) -> None:
        if projection:
            self._workspace.show_workspace(WorkspaceMode.COMPARE)
        self.controller.show_projection(projection)
        self._update_actions()  # The check mark moves only once the projection is shown.

    def _list_other_projections(self) -> None:
        """Add an item to the projection menu for each method and each axis after the first."""
        menu = self._registry.get_menu("sequence.projections")
        while self._other_projection_actions:
            menu.removeAction(action := self._other_projection_actions.pop())
            action.deleteLater()
        for axis in self.controller.projectable_axes[1:]:
            for method in PROJECTION_TITLES:
                projection = Projection(method, axis.name)
                action = menu.addAction(escape_menu_text(projection.title), partial(self._show_projection, projection))
                action.setCheckable(True)
                action.setChecked(projection == self.controller.projection)
                self._other_projection_actions.append(action)

    def _update_play_action(self) -> None:
        action = self._registry["sequence.play"]
        action.setText("&Pause" if self.playback.is_playing else "&Play")
        action.setIcon(create_icon("pause" if self.playback.is_playing else "play"))

    def _update_actions(self) -> None:
        registry, controller = self._registry, self.controller
        is_image_shown = self._state.view_state.mode != WorkspaceMode.REVIEW
        has_axis = is_image_shown and controller.active_axis is not None
        has_numbered_files = is_image_shown and len(controller.numbered_files.paths) > 1
        # During a wipe, the same keys move its divider.
        registry.set_enabled(has_axis and self._state.comparison.wipe_pane is None, "sequence.*_plane")
        registry.set_enabled(has_axis and controller.projection is None, "sequence.*_labelled")
        registry["sequence.play"].setEnabled(has_axis or (has_numbered_files and not controller.axes))
        registry["sequence.next_axis"].setEnabled(has_axis and len(controller.axes) > 1)
        registry["sequence.numbered_files"].setEnabled(has_numbered_files)
        registry["sequence.numbered_files"].setChecked(controller.numbered_files.is_sequence)
        axes = controller.projectable_axes
        registry.set_enabled(is_image_shown and bool(axes), "sequence.projection.*", "sequence.projections")
        registry["sequence.projection.none"].setChecked(controller.projection is None)
        for method in PROJECTION_TITLES:
            projection, action = (
                Projection(method, axes[0].name if axes else ""),
                registry[f"sequence.projection.{method}"],
            )
            action.setText(escape_menu_text(projection.title))
            action.setChecked(projection == controller.projection)
