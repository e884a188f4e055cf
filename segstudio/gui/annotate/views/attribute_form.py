"""The Attributes section of the side panel: a form for the selected objects, or else for the image."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFrame, QGridLayout, QScrollArea, QSizePolicy, QWidget

from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.views.panel_table import SectionHeader, stack_widgets
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.widgets.basic import ElidedLabel, TextBox, escape_menu_text, format_tooltip, set_help_text
from segstudio.services.project import attribute_edits
from segstudio.services.project.attribute_edits import (
    AttributeDefinition,
    AttributeSummary,
    AttributeType,
    format_value,
)

_MIXED_TEXT = "Mixed"
_COMMAND_MODIFIERS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
_MAX_FORM_HEIGHT = 140
_MAX_FIELD_COUNT = 200


class _FlagField(QCheckBox):
    """A check box that is partly checked for mixed values. A click then checks it."""

    value_edited = Signal(object)

    def __init__(self, definition: AttributeDefinition) -> None:
        super().__init__(escape_menu_text(definition.name))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(lambda: self.value_edited.emit(self.isChecked()))

    def show_summary(self, summary: AttributeSummary) -> None:
        state = Qt.CheckState.Checked if summary.value else Qt.CheckState.Unchecked
        self.setCheckState(Qt.CheckState.PartiallyChecked if summary.is_mixed else state)
        self.setTristate(summary.is_mixed)


class _ChoiceField(QComboBox):
    """A list of options, with an empty one that unsets the attribute."""

    value_edited = Signal(object)

    def __init__(self, definition: AttributeDefinition) -> None:
        super().__init__(placeholderText=_MIXED_TEXT)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.activated.connect(lambda index: self.value_edited.emit(self.itemText(index)))

    def show_summary(self, summary: AttributeSummary) -> None:
        text = format_value(summary.value)
        options = list(dict.fromkeys(["", *summary.definition.choices, text]))
        if options != [self.itemText(index) for index in range(self.count())]:
            self.clear()
            self.addItems(options)
        self.setCurrentIndex(-1 if summary.is_mixed else options.index(text))

    def event(self, event: QEvent) -> bool:
        is_override = event.type() == QEvent.Type.ShortcutOverride
        if (
            is_override
            and isinstance(event, QKeyEvent)
            and event.text().isalnum()
            and not event.modifiers() & _COMMAND_MODIFIERS
        ):
            event.accept()  # Typing selects an option, and must not trigger a one-letter shortcut.
            return True
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # The wheel scrolls the form, and must not change a value.


class _TextField(TextBox):
    """A field for a text or a number, which keeps typed text until that is committed."""

    value_edited = Signal(object)

    def __init__(self, definition: AttributeDefinition) -> None:
        super().__init__()
        self._is_edited = False
        self.textEdited.connect(self._mark_edited)
        self.editingFinished.connect(self.commit_text)

    def show_summary(self, summary: AttributeSummary) -> None:
        if not self._is_edited:
            self.setPlaceholderText(_MIXED_TEXT if summary.is_mixed else "")
            if (text := format_value(summary.value)) != self.text():
                self.setText(text)
                self.setCursorPosition(0)

    def commit_text(self) -> None:
        """Emit `value_edited` if text has been typed since the last commit."""
        if self._is_edited:
            self._is_edited = False
            self.value_edited.emit(self.text())

    def _mark_edited(self) -> None:
        self._is_edited = True


type _Field = _FlagField | _ChoiceField | _TextField

_FIELD_TYPES: dict[AttributeType, type[_Field]] = {
    AttributeType.FLAG: _FlagField,
    AttributeType.CHOICE: _ChoiceField,
    AttributeType.NUMBER: _TextField,
    AttributeType.TEXT: _TextField,
}


class AttributeForm(QWidget):
    """Shows and edits the attributes of all selected objects at once, or those of the image if none is selected."""

    def __init__(self, editor: Editor, image_state: ImageState) -> None:
        super().__init__()
        self._editor, self._project_controller, self._image_state = editor, editor.project_controller, image_state
        self.fields: dict[str, _Field] = {}
        self._definitions: list[AttributeDefinition] = []
        self._target: object = None
        """Identifies the objects or the image whose values the fields show."""
        self._stage_value: Callable[..., None] | None = None
        """Sets a value of `_target`, even if the selection has changed since."""
        self._inputs: object = None
        self.header = SectionHeader("Attributes", "Define the attributes of a class, or of images.")
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        rule = QFrame()
        rule.setObjectName("rule")
        rule.setFixedHeight(1)
        stack_widgets(self, rule, self.header, self._scroll_area, stretched_widget=self._scroll_area)
        # Deferred, since the selection can change inside a transaction, where typed text cannot be committed.
        self._update_timer = QTimer(self, singleShot=True, interval=0)
        self._update_timer.timeout.connect(self._update_form)
        for signal in (editor.changed, self._project_controller.changed):
            signal.connect(self._update_timer.start)
        for signal in (self._project_controller.about_to_switch, self._project_controller.about_to_close):
            signal.connect(self._commit_typed_text)
        self._create_fields([])

    def _commit_typed_text(self) -> None:
        for field in list(self.fields.values()):
            if isinstance(field, _TextField):
                field.commit_text()

    def _set_value(self, definition: AttributeDefinition, value: Any) -> None:
        self._inputs = None  # A rejected value must be replaced by the stored one.
        if self._stage_value:
            change = partial(self._stage_value, definition=definition, value=value)
            self._project_controller.apply_edit(f"Set {definition.name}", change)

    def _update_form(self) -> None:
        controller, ids, image = self._project_controller, self._editor.selected_ids, self._image_state.plane
        project, image_key = controller.project, controller.image_key
        if (target := (project, image_key, ids)) != self._target:
            self._commit_typed_text()
        if (inputs := (target, project and project.revision, controller.error_message)) == self._inputs:
            return
        self._target, self._inputs = target, inputs
        summaries, title, is_editable = [], "", True
        if not (project and image_key and image) or controller.error_message:
            self._stage_value = None
        elif records := self._editor.selected_objects:
            definitions = attribute_edits.get_common_definitions(project, {record.class_id for record in records})
            summaries = attribute_edits.summarize_attributes(definitions, (record.attributes for record in records))
            title = f"object {records[0].id}" if len(records) == 1 else format_count(len(records), "object")
            is_editable = bool(self._editor.editable_annotation.match_ids(ids).any())
            self._stage_value = partial(attribute_edits.set_object_attribute, image_key=image_key, ids=ids)
        else:
            attributes = controller.image_record.attributes if controller.image_record else EMPTY_JSON
            summaries = attribute_edits.summarize_attributes(
                attribute_edits.get_definitions(project, None), [attributes]
            )
            title = "this image" if summaries else "none for this image"
            self._stage_value = partial(attribute_edits.set_image_attribute, image=image)
        self.header.summary_label.setText(title if is_editable else f"{title}, read-only")
        summaries = summaries[:_MAX_FIELD_COUNT]
        if (definitions := [summary.definition for summary in summaries]) != self._definitions:
            self._commit_typed_text()
            self._create_fields(definitions)
        for summary in summaries:
            self.fields[summary.definition.name].show_summary(summary)
        self._scroll_area.setEnabled(is_editable)

    def _create_fields(self, definitions: list[AttributeDefinition]) -> None:
        """Replace the fields with one for each of `definitions`: first the flags, two to a row, then the others."""
        self._definitions, self.fields = definitions, {}
        grid = QGridLayout(content := QWidget())
        grid.setContentsMargins(8, 2, 8, 8)
        grid.setVerticalSpacing(4)
        for column in range(2):
            grid.setColumnStretch(column, 2 + column)
        flag_count = 0
        for definition in sorted(definitions, key=lambda item: item.type != AttributeType.FLAG):
            field = self.fields[definition.name] = _FIELD_TYPES[definition.type](definition)
            set_help_text(field, definition.name, f"The {definition.type} attribute {definition.name}")
            field.setProperty("role", "small")
            field.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            field.value_edited.connect(partial(self._set_value, definition))
            if definition.type == AttributeType.FLAG:
                grid.addWidget(field, *divmod(flag_count, 2))
                flag_count += 1
            else:
                label = ElidedLabel()
                label.setText(definition.name)
                label.setToolTip(format_tooltip(definition.name))
                label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
                grid.addWidget(label, row := grid.rowCount(), 0)
                grid.addWidget(field, row, 1)
        if old_content := self._scroll_area.takeWidget():
            old_content.deleteLater()
        self._scroll_area.setWidget(content)
        content.show()
        self._scroll_area.setFixedHeight(min(content.sizeHint().height(), _MAX_FORM_HEIGHT) if definitions else 3)
        previous_widget: QWidget = self.header.menu_button
        for field in self.fields.values():
            QWidget.setTabOrder(previous_widget, previous_widget := field)
