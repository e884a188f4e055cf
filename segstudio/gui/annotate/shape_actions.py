"""The actions that edit the selected objects as shapes: Convert to polygon, and the nudges."""

from functools import partial

from PySide6.QtCore import QObject

from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.action_registry import ActionRegistry

_NUDGE_OFFSETS = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}


class ShapeActions(QObject):
    """Registers `objects.convert_to_polygon`, and the menu `objects.nudge` with its `nudge.*` actions."""

    def __init__(
        self, registry: ActionRegistry, workspace: AnnotateWorkspace, view_state: ViewState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._registry, self._workspace, self._view_state = registry, workspace, view_state
        registry.register(
            "objects.convert_to_polygon",
            "Convert to p&olygon…",
            "Give the selected masks vertices to edit, or simplify the selected polygons",
            self._convert_to_polygon,
            ["Shift+P"],
        ).setAutoRepeat(False)
        for direction, offset in _NUDGE_OFFSETS.items():
            registry.register(
                f"nudge.{direction.lower()}",
                f"Nudge {direction.lower()}",
                f"Move the selected objects, or the clicked vertex or handle, {direction.lower()} by a pixel",
                partial(self._nudge_selection, offset),
                [f"Alt+{direction}"],
            )
        registry.register_menu("objects.nudge", "&Nudge", ["nudge.*"])
        for signal in (workspace.editor.changed, workspace.mode_changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _convert_to_polygon(self) -> None:
        workspace = self._workspace
        workspace.project_controller.end_gesture()
        selected_ids = workspace.editor.selected_ids
        workspace.use_tool("select")  # It shows the vertices of the result.
        workspace.editor.select_objects(selected_ids)
        workspace.canvas.view.open_polygon_conversion()

    def _nudge_selection(self, offset: tuple[int, int]) -> None:
        tool = self._workspace.canvas.view.tool
        if not (tool.has_gesture or tool.nudge_handle(*offset)):
            self._workspace.editor.move_selection(offset)

    def _update_actions(self) -> None:
        has_selection = self._view_state.is_annotating and bool(self._workspace.editor.selected_ids)
        self._registry.set_enabled(has_selection, "objects.convert_to_polygon", "objects.nudge", "nudge.*")
