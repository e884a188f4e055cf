"""The actions of the Annotate menu, with undo and redo."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from segstudio.core.records import STATUS_TITLES
from segstudio.engine.masks import morphology
from segstudio.gui.annotate.shape_actions import ShapeActions
from segstudio.gui.annotate.tools.pointer_tools import TOOLS
from segstudio.gui.annotate.track_actions import TrackActions
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.gui.widgets.basic import escape_menu_text
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.services.project.class_edits import SHORTCUT_KEYS

_ANNOTATE_ONLY_IDS = (
    "annotate.smaller_brush",
    "annotate.larger_brush",
    "annotate.new_class",
    "annotate.select_all",
    "annotate.convert_boxes",
)
# Review does not show the current image, so these would change it unnoticed.
_CURRENT_IMAGE_IDS = "annotate.*_image", "annotate.next_unfinished", "annotate.status.*"
_OBJECT_EDIT_IDS = tuple(
    f"objects.{name}" for name in ("refine", "split", "fill_holes", "remove_specks", "grow", "shrink")
)


class AnnotateActions(QObject):
    """Registers undo, redo and the `annotate.*` and `objects.*` actions, and updates their enabled state."""

    def __init__(
        self,
        registry: ActionRegistry,
        workspace: AnnotateWorkspace,
        comparison: ComparisonState,
        view_state: ViewState,
        notifier: Notifier,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._registry, self._workspace = registry, workspace
        self._editor, self._project_controller = workspace.editor, workspace.project_controller
        self._comparison, self._view_state, self._notifier = comparison, view_state, notifier
        registry.register("edit.undo", "&Undo", "Take back the project's last edit", workspace.undo, ["Ctrl+Z"])
        registry.register(
            "edit.redo", "&Redo", "Make it again", self._project_controller.redo, ["Ctrl+Shift+Z", "Ctrl+Y"]
        )
        self._register_tool_actions()
        self._register_run_actions()
        self._register_object_actions()
        self._register_image_actions()
        TrackActions(registry, self._editor, comparison, notifier, self)
        for signal in (
            self._editor.changed,
            self._project_controller.changed,
            comparison.changed,
            comparison.selection_changed,
            view_state.count_overlay_changed,
            view_state.mode_changed,
            workspace.suggestions.changed,
            workspace.suggestions.hover_changed,
        ):
            signal.connect(self._update_actions)
        self._update_actions()

    def _register_tool_actions(self) -> None:
        register, editor, workspace = self._registry.register, self._editor, self._workspace
        for name, tool in TOOLS.items():
            use_tool = partial(workspace.use_tool, name)
            register(f"annotate.tool.{name}", tool.TITLE, tool.HINT.rstrip("."), use_tool, [tool.SHORTCUT_KEY], name)
        self._registry.make_exclusive("annotate.tool.*")
        register(
            "annotate.cycle_proposal",
            "Part, object or group",
            "Change how much Smart select takes, under the pointer or for the last click",
            workspace.cycle_proposal,
            ["Q"],
        )
        register(
            "annotate.smaller_brush", "Smaller brush", "Make the brush smaller", partial(editor.resize_brush, -1), ["["]
        )
        register(
            "annotate.larger_brush", "Larger brush", "Make the brush larger", partial(editor.resize_brush, 1), ["]"]
        )
        tool_menu_items = ["annotate.tool.*", SEPARATOR, "annotate.cycle_proposal", "annotate.*_brush"]
        self._registry.register_menu("annotate.tools", "T&ools", tool_menu_items)
        register(
            "annotate.new_class", "&New class", "Make a class, and name it", workspace.class_list.add_class, ["Ctrl+N"]
        )
        for key in SHORTCUT_KEYS:  # On the canvas and in no menu, so that the digit keys work only while it is visible.
            action = QAction(workspace.canvas)
            action.setShortcut(key)
            action.triggered.connect(lambda _=False, key=key: self._select_class_by_key(key))
            workspace.canvas.addAction(action)

    def _register_run_actions(self) -> None:
        register = self._registry.register
        register(
            "annotate.accept_run",
            "Convert &regions to objects",
            "Make an object of each of the active run's regions",
            self._accept_all_regions,
            ["Ctrl+Shift+A"],
        )
        register(
            "annotate.accept_selection",
            "Convert the selected re&gions",
            "Make an object of each region that is selected in Compare",
            self._accept_selected_regions,
        )
        register(
            "annotate.use_as_truth",
            "Use as ground &truth",
            "Score the runs against this image's objects",
            self._workspace.use_annotation_as_truth,
        )

    def _register_object_actions(self) -> None:
        registry, register, editor = self._registry, self._registry.register, self._editor
        transformer = self._workspace.mask_transformer
        register("objects.merge", "&Merge", "Make one object of the selected ones", editor.merge_selection, ["M"])
        register(
            "objects.refine",
            "&Refine",
            "Snap the selected polygons and masks to the nearby edges of their objects",
            self._workspace.recomputation_controller.refine_selection,
            ["Shift+F"],
        ).setAutoRepeat(False)
        register(
            "annotate.convert_boxes",
            "&Boxes to masks",
            "Replace the selected boxes, or those of this image or the project, with the masks of their objects",
            self._workspace.recomputation_controller.convert_boxes,
            ["Shift+M"],
        ).setAutoRepeat(False)
        register(
            "objects.split",
            "Split into &parts",
            "Make an object of each separate part",
            partial(transformer.transform_selection, "Split", morphology.split_components),
        )
        register(
            "objects.fill_holes",
            "&Fill holes",
            "Fill whatever they enclose",
            partial(transformer.transform_selection, "Fill holes", lambda mask: [morphology.fill_holes(mask)]),
            ["F"],
        )
        register(
            "objects.remove_specks",
            "Drop &specks",
            "Remove parts under a twentieth of the largest",
            partial(
                transformer.transform_selection, "Drop specks", lambda mask: [morphology.remove_small_components(mask)]
            ),
        )
        register(
            "objects.grow", "&Grow", "Grow them by a pixel", partial(transformer.dilate_or_erode_selection, 1), ["G"]
        )
        register(
            "objects.shrink",
            "S&hrink",
            "Shrink them by a pixel",
            partial(transformer.dilate_or_erode_selection, -1),
            ["Shift+G"],
        )
        ShapeActions(registry, self._workspace, self._view_state, self)
        register(
            "objects.delete",
            "&Delete",
            "Delete the selected objects, or reject the selected suggestions",
            self._delete_vertex_or_selection,
            ["Del", "Backspace"],
        ).setAutoRepeat(False)  # A held key would delete a vertex and then its object.
        register(
            "annotate.select_all",
            "Select &all",
            "Select every object on this image",
            lambda: editor.select_objects(editor.editable_annotation.ids.tolist(), is_explicit=True),
            ["Ctrl+A"],
        )

    def _register_image_actions(self) -> None:
        register, navigator = self._registry.register, self._workspace.navigator
        call_when_idle = self._workspace.cutout_controller.call_when_idle  # Navigating discards pending prompts.
        register(
            "annotate.previous_image",
            "Previous image",
            "Go to the previous image",
            partial(call_when_idle, partial(navigator.go_to_offset, -1)),
            ["A", "PgUp"],
        )
        register(
            "annotate.next_image",
            "Next image",
            "Go to the next image",
            partial(call_when_idle, partial(navigator.go_to_offset, 1)),
            ["D", "PgDown"],
        )
        register(
            "annotate.next_unfinished",
            "Next &unfinished",
            "Go to the next image that is to do or to review",
            partial(call_when_idle, navigator.go_to_next_unfinished),
            ["N"],
        )
        register(
            "annotate.finish_image",
            "&Done, and next",
            "Mark this image as done, and go to the next unfinished",
            self._workspace.finish_image,
            ["Ctrl+Return", "Ctrl+Enter"],
        ).setAutoRepeat(False)
        for status, title in STATUS_TITLES.items():
            set_status = partial(self._editor.set_image_status, status)
            register(f"annotate.status.{status}", title, f"Mark this image as {title.lower()}", set_status)
        self._registry.register_menu("annotate.statuses", "&Mark as", ["annotate.status.*"])

    def _delete_vertex_or_selection(self) -> None:
        suggestions = self._workspace.suggestions
        if suggestions.selected_ids or not self._editor.selected_ids:
            suggestions.reject_records(suggestions.target_records)
        elif not self._workspace.canvas.view.tool.delete_handle():
            self._editor.delete_selection()

    def _accept_all_regions(self) -> None:
        workspace = self._workspace
        show_annotate = partial(workspace.show_workspace, WorkspaceMode.ANNOTATE)
        workspace.region_converter.request_conversion(show_annotate, workspace.canvas.window())

    def _accept_selected_regions(self) -> None:
        self._workspace.show_workspace(WorkspaceMode.ANNOTATE)
        self._workspace.region_converter.convert_regions(only_selected=True)

    def _select_class_by_key(self, key: str) -> None:
        project = self._project_controller.project
        for object_class in project.classes.values() if project else ():
            if object_class.shortcut_key == key:
                self._editor.select_class(object_class.id)
                return
        self._notifier.show_status(f"No class has the key {key}. Add one with {get_key_name('annotate.new_class')}.")

    def _update_actions(self) -> None:
        registry = self._registry
        project = self._project_controller.project
        is_annotating = self._view_state.is_annotating
        selected_count = len(self._editor.selected_ids) if is_annotating else 0
        can_convert = self._workspace.region_converter.can_convert
        undo_stack, redo_stack = (project.undo_stack, project.redo_stack) if project else ([], [])
        registry[f"annotate.tool.{self._editor.tool_name}"].setChecked(True)
        registry["edit.undo"].setText(escape_menu_text(f"Undo: {undo_stack[-1].title}") if undo_stack else "&Undo")
        registry["edit.redo"].setText(escape_menu_text(f"Redo: {redo_stack[-1].title}") if redo_stack else "&Redo")
        registry["edit.redo"].setEnabled(bool(redo_stack))
        registry["annotate.accept_run"].setEnabled(can_convert)
        registry["annotate.accept_selection"].setEnabled(
            can_convert and self._comparison.active_pane.is_current and len(self._comparison.selection) > 0
        )
        registry["annotate.use_as_truth"].setEnabled(bool(self._project_controller.annotation.objects))
        registry["objects.merge"].setEnabled(selected_count > 1)
        registry.set_enabled(selected_count > 0, *_OBJECT_EDIT_IDS)
        has_suggestion = is_annotating and bool(self._workspace.suggestions.target_records)
        registry["objects.delete"].setEnabled(selected_count > 0 or has_suggestion)
        registry["annotate.cycle_proposal"].setEnabled(self._editor.is_smart_select_active)
        registry.set_enabled(is_annotating, *_ANNOTATE_ONLY_IDS)
        registry.set_enabled(self._view_state.mode != WorkspaceMode.REVIEW, *_CURRENT_IMAGE_IDS)
