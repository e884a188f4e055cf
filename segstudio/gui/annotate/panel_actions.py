"""The actions and menus of the side panel: those of classes, of attributes, and of objects that change no pixel."""

from functools import partial

from PySide6.QtCore import QObject, Qt

from segstudio.core.records import ObjectClass
from segstudio.gui.annotate.object_commands import FLAG_VERBS
from segstudio.gui.annotate.views.class_search import ClassMenu
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.services.project.display_edits import HIDDEN, LOCKED

# The `objects.*` actions that are in the object menu itself. The others are in its Shape submenu.
_TOP_LEVEL_IDS = ("objects.set_class", "objects.merge", "objects.delete")
_OBJECT_MENU_ITEMS = [
    "objects.set_class", "selection.choose_class", "selection.occluded", "selection.hide", "selection.lock", SEPARATOR,
    "selection.zoom", "selection.to_front", "selection.to_back", SEPARATOR,
    "annotate.shape_edits", "objects.merge", "annotate.join_parts", "objects.delete", SEPARATOR,
    "annotate.select_all", "annotate.next_object", "annotate.previous_object", "annotate.show_all",
    "annotate.unlock_all",
]  # fmt: skip
_CLASS_MENU_ITEMS = [
    "annotate.new_class", "annotate.find_class", SEPARATOR,
    "class.rename", "class.colour", "class.attributes", "class.hide", "class.lock", SEPARATOR,
    "class.move_up", "class.move_down", "class.delete", SEPARATOR,
    "annotate.show_all", "annotate.unlock_all",
]  # fmt: skip


class PanelActions(QObject):
    """Registers the `selection.*`, `class.*` and `attributes.*` actions, and the menus of the side panel.

    The `objects.*` actions that edit shapes must be registered already.
    """

    def __init__(
        self, registry: ActionRegistry, workspace: AnnotateWorkspace, view_state: ViewState, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._registry, self._workspace, self._view_state = registry, workspace, view_state
        self._editor, self._panel = workspace.editor, workspace.panel
        self._register_selection_actions()
        self._register_navigation_actions()
        self._register_class_actions()
        self._register_object_menu()
        self._register_attribute_menu()
        for signal in (self._editor.changed, self._editor.project_controller.changed, view_state.mode_changed):
            signal.connect(self._update_actions)
        workspace.suggestions.changed.connect(self._update_actions)
        self._update_actions()

    @property
    def _attribute_class(self) -> ObjectClass | None:
        """The class of the first selected object, or else the current class."""
        project, records = self._editor.project_controller.project, self._editor.selected_objects
        return project.classes[records[0].class_id] if project and records else self._editor.current_class

    def _register_selection_actions(self) -> None:
        commands = self._panel.object_commands
        for action_id, text, help_text, callback, key in (
            ("choose_class", "Set class by &name…", "Give the selected objects a class by typing its name",
             self._panel.choose_class, "F2"),
            ("hide", "Hide", "Hide or show the selected objects", partial(commands.toggle_flag, HIDDEN), "H"),
            ("lock", "Lock", "Lock or unlock the selected objects", partial(commands.toggle_flag, LOCKED), "Shift+L"),
            ("occluded", "&Occluded", "Mark the selected objects as occluded", commands.toggle_occluded, "O"),
            ("zoom", "&Zoom to selection", "Fit the selected objects in the view", commands.zoom_to_selection, "Z"),
            ("to_front", "Bring to &front", "Put the selected objects in front of those that they overlap",
             partial(commands.reorder_selection, True), "Ctrl+]"),
            ("to_back", "Send to &back", "Put the selected objects behind those that they overlap",
             partial(commands.reorder_selection, False), "Ctrl+["),
        ):  # fmt: skip
            self._registry.register(f"selection.{action_id}", text, help_text, callback, [key]).setAutoRepeat(False)
        self._registry["selection.occluded"].setCheckable(True)
        for action_id, flag, keys in (("annotate.show_all", HIDDEN, ["Shift+H"]), ("annotate.unlock_all", LOCKED, [])):
            verb = FLAG_VERBS[flag][True]
            help_text = f"{verb} every class, and every object on this image"
            self._registry.register(action_id, f"{verb} all", help_text, partial(commands.clear_flag, flag), keys)

    def _register_navigation_actions(self) -> None:
        view, object_list = self._workspace.canvas.view, self._panel.object_list
        for name, offset, key in (("next", 1, "Tab"), ("previous", -1, "Shift+Tab")):
            action = self._registry.register(
                f"annotate.{name}_object",
                f"{name.capitalize()} object",
                f"Select the {name} suggestion, or visible object in the list, and bring it into view",
                partial(self._workspace.select_adjacent_item, offset),
                [key],
            )
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)  # Elsewhere, Tab moves the focus.
            view.addAction(action)
        self._registry.register(
            "annotate.focus_panel",
            "Focus the image or the panel",
            "Move the keyboard focus from the image to the list of objects, or back",
            lambda: (object_list if view.hasFocus() else view).setFocus(Qt.FocusReason.ShortcutFocusReason),
            ["F6"],
        )

    def _register_class_actions(self) -> None:
        class_list = self._panel.class_list
        help_text = "Choose a class by typing its name"
        self._registry.register("annotate.find_class", "&Find a class", help_text, class_list.start_search, ["/"])
        for action_id, text, help_text, callback in (
            ("rename", "&Rename class", "Rename the class", class_list.rename_class),
            ("colour", "&Colour…", "Choose the class's colour", class_list.show_colour_dialog),
            ("attributes", "&Attributes…", "Define the attributes of the class's objects",
             lambda: self._define_class_attributes(class_list.highlighted_class)),
            ("hide", "Hide class", "Hide or show the class on every image", partial(class_list.toggle_flag, HIDDEN)),
            ("lock", "Lock class", "Lock or unlock the class on every image", partial(class_list.toggle_flag, LOCKED)),
            ("move_up", "Move &up", "Move the class up the list", partial(class_list.move_class, -1)),
            ("move_down", "Move d&own", "Move the class down the list", partial(class_list.move_class, 1)),
            ("delete", "&Delete class", "Delete the class, and its objects on every image", class_list.delete_class),
        ):  # fmt: skip
            self._registry.register(f"class.{action_id}", text, help_text, callback)
        menu = self._registry.register_menu("annotate.classes", "C&lasses", _CLASS_MENU_ITEMS)
        menu.aboutToShow.connect(self._update_class_titles)
        class_list.set_menu(menu)

    def _register_object_menu(self) -> None:
        registry, object_list = self._registry, self._panel.object_list
        self.class_menu = ClassMenu(self._editor)
        registry.register_existing_menu("objects.set_class", self.class_menu)
        shape_menu = registry.register_menu("annotate.shape_edits", "&Shape", ["objects.*", "annotate.convert_boxes"])
        for action in registry.get_actions(*_TOP_LEVEL_IDS):
            shape_menu.removeAction(action)
        menu = registry.register_menu("annotate.objects", "Obj&ects", _OBJECT_MENU_ITEMS)
        menu.aboutToShow.connect(self._update_object_titles)
        self._panel.object_header.set_menu(menu)
        self._workspace.canvas.view.context_menu_requested.connect(lambda position: menu.popup(position))
        object_list.customContextMenuRequested.connect(
            lambda position: menu.popup(object_list.viewport().mapToGlobal(position))
        )

    def _register_attribute_menu(self) -> None:
        register = self._registry.register
        register(
            "attributes.define_for_class",
            "Define class attributes…",
            "Define the attributes of the selected object's class, or of the current class",
            lambda: self._define_class_attributes(self._attribute_class),
        )
        register(
            "attributes.define_for_images",
            "Define image attributes…",
            "Define the attributes that every image has",
            partial(self._panel.show_attribute_dialog, None),
        )
        menu = self._registry.register_menu("annotate.attributes", "Attri&butes", ["attributes.*"])
        self._panel.attribute_form.header.set_menu(menu)

    def _define_class_attributes(self, object_class: ObjectClass | None) -> None:
        if object_class:
            self._panel.show_attribute_dialog(object_class.id)

    def _update_object_titles(self) -> None:
        """Update what depends on every selected object. This is too slow to do on each change of the selection."""
        commands = self._panel.object_commands
        self._registry["selection.occluded"].setChecked(commands.is_selection_occluded())
        for action_id, flag in (("selection.hide", HIDDEN), ("selection.lock", LOCKED)):
            self._registry[action_id].setText(FLAG_VERBS[flag][commands.is_flag_set(flag, self._editor.selected_ids)])

    def _update_class_titles(self) -> None:
        if object_class := self._panel.class_list.highlighted_class:
            for action_id, flag in (("class.hide", HIDDEN), ("class.lock", LOCKED)):
                self._registry[action_id].setText(f"{FLAG_VERBS[flag][getattr(object_class, flag)]} class")

    def _update_actions(self) -> None:
        registry, controller = self._registry, self._editor.project_controller
        is_annotating = self._view_state.is_annotating
        has_classes = is_annotating and self._editor.current_class is not None
        has_objects = is_annotating and bool(
            self._editor.visible_annotation.objects or self._workspace.suggestions.records
        )
        registry.set_enabled(is_annotating and bool(self._editor.selected_ids), "selection.*", "objects.set_class")
        registry.set_enabled(has_objects, "annotate.next_object", "annotate.previous_object")
        registry.set_enabled(has_classes, "class.*", "annotate.find_class", "attributes.define_for_class")
        registry.set_enabled(has_classes, "annotate.show_all", "annotate.unlock_all")
        registry["attributes.define_for_images"].setEnabled(is_annotating and controller.image_key is not None)
        registry["annotate.focus_panel"].setEnabled(is_annotating)
