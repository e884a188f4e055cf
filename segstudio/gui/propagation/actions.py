"""The actions of Annotate > Follow, and their buttons in the plane bar and the suggestion bar."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.propagation.commands import PropagationCommands
from segstudio.gui.sequence.controller import SequenceController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import connect_action_button

_BUTTON_TITLES = {
    "propagation.accept": "Accept all frames",
    "propagation.backwards": "← Follow",
    "propagation.forwards": "Follow →",
    "propagation.stop": "Stop following",
}


class PropagationActions(QObject):
    """Registers the `propagation.*` actions, and updates them and their buttons. `button_row` is for the plane bar."""

    def __init__(
        self,
        registry: ActionRegistry,
        workspace: AnnotateWorkspace,
        sequence_controller: SequenceController,
        state: AppState,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._registry, self._workspace, self._state = registry, workspace, state
        self._sequence_controller = sequence_controller
        self.commands = PropagationCommands(workspace, sequence_controller, state, self)
        self._register_actions()
        registry.register_menu("annotate.follow", "Follo&w", ["propagation.*"])
        self.button_row = QWidget(parent)
        self.buttons = {action_id: QPushButton(title) for action_id, title in _BUTTON_TITLES.items()}
        layout = QHBoxLayout(self.button_row)
        layout.setContentsMargins(0, 0, 0, 0)
        for action_id, button in self.buttons.items():
            connect_action_button(button, registry[action_id])
            button.clicked.connect(workspace.focus_canvas)
        accept_button, *follow_buttons, stop_button = self.buttons.values()
        workspace.suggestion_bar.add_button(accept_button)
        for button in (*follow_buttons, stop_button):
            layout.addWidget(button)
        layout.setSpacing(6)
        for button in follow_buttons:
            button.ensurePolished()
        # A row of constant width keeps the slider beside it from moving under the pointer.
        stop_button.setMinimumWidth(sum(button.sizeHint().width() for button in follow_buttons) + layout.spacing())
        for signal in (
            self.commands.queue.changed,
            sequence_controller.changed,
            state.image_state.image_changed,
            state.view_state.mode_changed,
            workspace.suggestions.changed,
            workspace.project_controller.changed,
        ):
            signal.connect(self._update_controls)
        self._update_controls()

    def _register_actions(self) -> None:
        commands, call_when_idle = self.commands, self._workspace.cutout_controller.call_when_idle
        for name, text, help_text, callback, keys in (
            ("forwards", "Follow &forwards", "Outline the selected objects, or else all, on the following frames",
             partial(commands.follow_objects, 1), ["Shift+D"]),
            ("backwards", "Follow &backwards", "Outline the selected objects, or else all, on the preceding frames",
             partial(commands.follow_objects, -1), ["Shift+A"]),
            ("interpolate", "&Interpolate between labelled frames",
             "Blend the shapes between this frame and the nearest labelled ones, without a model",
             commands.interpolate_objects, ["Shift+I"]),
            ("accept", "&Accept on all frames",
             "Make objects of the suggestions of the selected tracks, or else of all tracks, on every frame",
             commands.accept_tracks, ["Ctrl+Shift+Y"]),
            ("reclassify", "Apply &class to whole track",
             "Give the class of each selected object to its track on every frame",
             commands.reclassify_tracks, ["Shift+T"]),
            ("remove", "&Remove track from here on",
             "Delete the objects and suggestions of the selected track on this frame and the following ones",
             commands.remove_tracks, ["Shift+Del"]),
        ):  # fmt: skip
            action = self._registry.register(
                f"propagation.{name}", text, help_text, partial(call_when_idle, callback), keys
            )
            action.setAutoRepeat(False)
        help_text = "Stop following objects, as {segment.stop} does. The suggestions so far are kept"
        self._registry.register("propagation.stop", "&Stop following", help_text, commands.queue.stop_runs)

    def _has_unaccepted_tracks(self) -> bool:
        """Return whether this frame has a track's suggestion, or a track's object while others have suggestions."""
        controller = self._workspace.project_controller
        return any(record.is_propagated for record in self._workspace.suggestions.records) or bool(
            controller.project
            and controller.project.count_unaccepted_suggestions()
            and any(record.track_id is not None for record in controller.annotation.objects)
        )

    def _update_controls(self) -> None:
        state, controller, buttons = self._state, self._sequence_controller, self.buttons
        has_frames = bool(controller.axes) or len(controller.numbered_files.paths) > 1
        is_available = state.view_state.is_annotating and has_frames and not state.image_state.slide
        is_running = bool(self.commands.queue.runs)
        for name in ("forwards", "backwards", "interpolate", "accept", "reclassify", "remove"):
            self._registry[f"propagation.{name}"].setEnabled(is_available)
        self._registry["propagation.stop"].setEnabled(is_running)
        self.button_row.setVisible(is_available)
        buttons["propagation.accept"].setVisible(is_available and self._has_unaccepted_tracks())
        buttons["propagation.stop"].setVisible(is_running)
        for action_id in ("propagation.backwards", "propagation.forwards"):
            buttons[action_id].setVisible(not is_running)
