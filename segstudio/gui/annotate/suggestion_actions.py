"""The actions of the Suggest menu."""

from functools import partial

from PySide6.QtCore import QObject

from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.gui.widgets.basic import escape_menu_text

_MENU_ITEMS = [
    "suggestion.suggest", "suggestion.suggest_all", "suggestion.stop", "suggestion.find_similar",
    "suggestion.next_useful", SEPARATOR,
    "suggestion.accept", "suggestion.reject", "suggestion.accept_all", "suggestion.reject_all",
    "suggestion.accept_and_finish", SEPARATOR,
    "suggestion.use_model", "prediction.toggle", "annotate.prediction",
]  # fmt: skip
_USE_MODEL_TEXT = "Use my &ONNX model…"


class SuggestionActions(QObject):
    """Registers the `suggestion.*` actions, connects the suggestion bar to them, and updates their enabled state."""

    def __init__(
        self, registry: ActionRegistry, workspace: AnnotateWorkspace, view_state: ViewState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._registry, self._workspace, self._view_state = registry, workspace, view_state
        self._suggestions, self._commands = workspace.suggestions, workspace.suggestion_commands
        self._register_actions()
        registry.register_menu("annotate.suggest", "&Suggest", _MENU_ITEMS)
        workspace.suggestion_bar.connect_buttons(registry)
        for signal in (
            self._suggestions.changed,
            self._suggestions.hover_changed,
            self._commands.run_controller.changed,
            workspace.prediction_controller.changed,
            view_state.mode_changed,
        ):
            signal.connect(self._update_actions)
        self._update_actions()

    def _register_actions(self) -> None:
        workspace, commands, suggestions = self._workspace, self._commands, self._suggestions
        call_when_idle = workspace.cutout_controller.call_when_idle  # A pending prompt's object is a label too.
        for name, text, help_text, callback, keys in (
            ("suggest", "Suggest on this &image", "Learn from your labels, and outline the objects of this image",
             self._suggest_on_image, ["R"]),
            ("suggest_all", "Suggest for &all unfinished", "Suggest on every unfinished image, while you keep working",
             self._suggest_for_all, ["Ctrl+Shift+R"]),
            ("stop", "&Stop suggesting", "Stop suggesting and learning. The suggestions so far are kept",
             commands.run_controller.stop_run, []),
            ("find_similar", "Find si&milar", "Suggest, and count, the objects like the selected or the newest one",
             self._find_similar, ["J"]),
            ("next_useful", "&Next most useful image", "Go to the unfinished image with the least certain suggestions",
             partial(call_when_idle, commands.go_to_most_useful_image), ["Shift+N"]),
            ("accept", "A&ccept", "Accept the selected suggestions, or the one under the pointer",
             lambda: suggestions.accept_records(suggestions.target_records), ["Y"]),
            ("reject", "&Reject", "Reject the selected suggestions, or the one under the pointer",
             lambda: suggestions.reject_records(suggestions.target_records), ["Shift+Y"]),
            ("accept_all", "Acce&pt all", "Make objects of the suggestions that are shown",
             commands.accept_all, ["Shift+R"]),
            ("reject_all", "Re&ject all", "Reject the suggestions that are shown, and learn from that",
             commands.reject_all, []),
            ("accept_and_finish", "Accept all, &done, and next",
             "Accept the suggestions that are shown, mark this image as done, and go to the next unfinished",
             partial(workspace.finish_image, accepts_suggestions=True), ["Ctrl+Shift+Return", "Ctrl+Shift+Enter"]),
            ("use_model", _USE_MODEL_TEXT, "Suggest with a model of your own instead of learning from your labels",
             commands.toggle_user_model, []),
        ):  # fmt: skip
            icon_name = "predict" * (name == "suggest")
            self._registry.register(f"suggestion.{name}", text, help_text, callback, keys, icon_name).setAutoRepeat(
                False
            )
        self._registry["suggestion.suggest"].setIconText("Suggest")

    def _suggest_on_image(self) -> None:
        self._workspace.show_workspace(WorkspaceMode.ANNOTATE)
        self._workspace.cutout_controller.call_when_idle(self._commands.suggest_on_image)

    def _suggest_for_all(self) -> None:
        if self._view_state.is_comparing:
            self._workspace.show_workspace(WorkspaceMode.ANNOTATE)
        self._workspace.cutout_controller.call_when_idle(self._commands.suggest_for_all, requires_same_image=False)

    def _find_similar(self) -> None:
        self._workspace.project_controller.end_gesture()
        self._workspace.cutout_controller.call_when_idle(self._commands.find_similar)

    def _update_actions(self) -> None:
        registry, suggestions, is_annotating = self._registry, self._suggestions, self._view_state.is_annotating
        run_controller, user_model = self._commands.run_controller, self._commands.provider.user_model
        # While areas are filled from strokes, Shift+R and Ctrl+Shift+R belong to that classifier.
        prediction_controller = self._workspace.prediction_controller
        has_shown, is_filling = (
            is_annotating and bool(suggestions.records),
            is_annotating and prediction_controller.is_enabled,
        )
        registry["suggestion.suggest"].setEnabled(self._view_state.mode != WorkspaceMode.REVIEW)
        registry["suggestion.suggest_all"].setEnabled(not is_filling)
        registry["suggestion.stop"].setEnabled(run_controller.is_active or run_controller.is_displayed_image_due)
        registry.set_enabled(has_shown and bool(suggestions.target_records), "suggestion.accept", "suggestion.reject")
        registry["suggestion.accept_all"].setEnabled(has_shown and prediction_controller.prediction is None)
        registry["suggestion.reject_all"].setEnabled(has_shown)
        registry.set_enabled(
            is_annotating,
            *(f"suggestion.{name}" for name in ("find_similar", "next_useful", "accept_and_finish", "use_model")),
        )
        registry["suggestion.use_model"].setText(
            escape_menu_text(f"Stop using {user_model.name}") if user_model else _USE_MODEL_TEXT
        )
