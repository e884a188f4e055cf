"""The panel at the right of the Annotate workspace: classes, objects, and the attributes of the selection."""

from collections.abc import Callable
from functools import cached_property

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.object_commands import ObjectCommands
from segstudio.gui.annotate.views.attribute_dialog import AttributeDialog
from segstudio.gui.annotate.views.attribute_form import AttributeForm
from segstudio.gui.annotate.views.class_chooser import ClassChooser
from segstudio.gui.annotate.views.class_list import ClassList
from segstudio.gui.annotate.views.object_list import ObjectList
from segstudio.gui.annotate.views.panel_table import SectionHeader, stack_widgets
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.state.app_state import AppState


class SidePanel(QSplitter):
    """Constructs and lays out the three sections. PanelActions gives them their menus."""

    def __init__(self, editor: Editor, state: AppState, camera: Camera, focus_canvas: Callable[[], None]) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._editor, self._jobs = editor, state.jobs
        self.object_commands = ObjectCommands(editor, camera, state.notifier)
        self.class_list = ClassList(editor, state.notifier, focus_canvas)
        self.object_header = SectionHeader("Objects", "Reclass, hide, lock, reorder or edit the selected objects.")
        self.object_list = ObjectList(editor, self.object_commands, state, camera)
        self.attribute_form = AttributeForm(editor, state.image_state)
        widgets = self.object_header, self.object_list, self.attribute_form
        stack_widgets(object_section := QWidget(), *widgets, stretched_widget=self.object_list)
        self.addWidget(self.class_list)
        self.addWidget(object_section)
        self.setStretchFactor(0, 1)
        self.setStretchFactor(1, 1)
        self.setSizes([190, 330])
        self.setMinimumWidth(260)
        self.object_list.flag_clicked.connect(lambda: focus_canvas())
        editor.project_controller.changed.connect(self._update_object_summary)

    @cached_property
    def class_chooser(self) -> ClassChooser:
        chooser = ClassChooser(self)
        chooser.class_chosen.connect(self._editor.set_selection_class)
        return chooser

    def choose_class(self) -> None:
        """Open the popup that gives the selected objects another class."""
        if project := self._editor.project_controller.project:
            self.class_chooser.show_classes(project.ordered_classes, self.mapToGlobal(self.rect().bottomLeft()))

    def show_attribute_dialog(self, class_id: int | None) -> None:
        """Open the dialog that defines the attributes of the class `class_id`, or of images if it is None."""
        controller = self._editor.project_controller
        controller.end_gesture()
        if controller.project:
            AttributeDialog(controller, controller.project, class_id, self._jobs, self.window()).open()

    def _update_object_summary(self) -> None:
        object_count = len(self._editor.project_controller.annotation.objects)
        hidden_count = object_count - len(self._editor.visible_annotation.objects)
        text = f"{object_count:,}, {hidden_count:,} hidden" if hidden_count else f"{object_count:,}"
        self.object_header.summary_label.setText(text if object_count else "")
