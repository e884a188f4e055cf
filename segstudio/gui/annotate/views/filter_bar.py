"""The controls of the image filter."""

from collections.abc import Iterable
from typing import Any

from PySide6.QtCore import QEvent, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QComboBox, QGridLayout, QHBoxLayout, QLineEdit, QSizePolicy, QWidget

from segstudio.core.records import ImageKey
from segstudio.core.text_format import format_count
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.widgets.basic import ElidedLabel, TextBox, create_icon_button, set_help_text, set_role
from segstudio.services.project.image_filter import STATUS_FILTER_TITLES, ImageFilter

_COLUMN_WIDTH_IN_CHARACTERS = 18
_MAX_POPUP_WIDTH = 400


class FilterBar(QWidget):
    """Edits the navigator's filter, and shows how many images match it."""

    editing_finished = Signal()
    """The keyboard focus should return to the canvas."""

    def __init__(self, navigator: ImageNavigator, project_controller: ProjectController) -> None:
        super().__init__()
        self._navigator, self._project_controller = navigator, project_controller
        self.name_field = set_help_text(
            TextBox(placeholderText="Filter by name"),
            "Filter by name",
            "Show only images whose path contains these words ({filter.edit}). Enter opens the first one.",
        )
        self.name_field.setProperty("role", "small")
        self.status_box = _create_combo_box("Filter by status", "Show only images with this status.")
        self.class_box = _create_combo_box("Filter by class", "Show only images with an object of this class.")
        self.attribute_box = _create_combo_box(
            "Filter by attribute", "Show only images that have this attribute, or an object that has it."
        )
        self.value_box = _create_combo_box("Attribute value", "Choose or type the value that the attribute must have.")
        self._value_field = QLineEdit(placeholderText="Any value")
        self.value_box.setLineEdit(self._value_field)
        self.value_box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.count_label = ElidedLabel("muted")
        self.clear_button = create_icon_button("close", "Clear the filter", "Show all images ({filter.clear}).")
        self.clear_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._build_layout()
        self._connect_signals()
        self._update_controls()

    def focus_name_field(self) -> None:
        if self.isVisible():
            self.name_field.setFocus()
            self.name_field.selectAll()

    def leave_text_field(self) -> None:
        """Give the focus back if a text field has it, where it would consume one-letter shortcuts."""
        if self.name_field.hasFocus() or self.value_box.hasFocus():
            self.editing_finished.emit()

    def clear_filter(self) -> None:
        self._navigator.set_filter(ImageFilter())
        self.editing_finished.emit()

    def event(self, event: QEvent) -> bool:
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.ShortcutOverride
            and event.key() == Qt.Key.Key_Escape
        ):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """On Enter, open the first match unless the current image is one. Enter and Escape leave the controls."""
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._navigator.finish_search()
            if self._navigator.filtered_paths and not self._navigator.target_rows:
                self._navigator.go_to_image(ImageKey(self._navigator.filtered_paths[0]))
        elif event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
            return
        self.editing_finished.emit()

    def _build_layout(self) -> None:
        count_row = QHBoxLayout()
        count_row.setSpacing(2)
        count_row.addWidget(self.count_label, 1)
        count_row.addWidget(self.clear_button)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        for index, widget in enumerate((self.name_field, self.status_box, self.class_box, self.attribute_box)):
            grid.addWidget(widget, *divmod(index, 2))
        grid.addLayout(count_row, 2, 0)
        grid.addWidget(self.value_box, 2, 1)
        for widget in (self.name_field, self.count_label, *self.findChildren(QComboBox)):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            widget.setFixedHeight(self.status_box.fontMetrics().height() + 9)
        for column in range(2):
            grid.setColumnStretch(column, 1)
        self.setFixedWidth(2 * _COLUMN_WIDTH_IN_CHARACTERS * self.fontMetrics().horizontalAdvance("x"))

    def _connect_signals(self) -> None:
        self.name_field.textChanged.connect(lambda text: self._update_filter(text=text))
        self.status_box.activated.connect(lambda: self._update_filter(status=self.status_box.currentData()))
        self.class_box.activated.connect(lambda: self._update_filter(class_id=self.class_box.currentData()))
        self.attribute_box.activated.connect(
            lambda: self._update_filter(attribute_name=self.attribute_box.currentData(), attribute_value="")
        )
        self.value_box.editTextChanged.connect(lambda text: self._update_filter(attribute_value=text))
        for box in (self.status_box, self.class_box, self.attribute_box):
            box.activated.connect(self.leave_text_field)
        self.value_box.view().pressed.connect(self.editing_finished)
        self.clear_button.clicked.connect(self.clear_filter)
        navigator = self._navigator
        for signal in (navigator.filter_changed, navigator.attributes_indexed, self._project_controller.changed):
            signal.connect(self._update_controls)

    def _update_filter(self, **criteria: Any) -> None:
        self._navigator.set_filter(self._navigator.image_filter._replace(**criteria))

    def _update_controls(self) -> None:
        navigator, project = self._navigator, self._project_controller.project
        text, status, class_id, attribute_name, attribute_value = image_filter = navigator.image_filter
        if self.name_field.text() != text:
            self.name_field.setText(text)
        classes = {record.id: record.name for record in project.ordered_classes} if project else {}
        names = filter(None, [*navigator.attribute_index.list_names(), attribute_name])
        _set_items(self.status_box, {"": "Any status"} | STATUS_FILTER_TITLES, status)
        _set_items(self.class_box, {None: "Any class", **classes}, class_id)
        _set_items(self.attribute_box, {"": "Any attribute"} | {name: name for name in names}, attribute_name)
        values = navigator.attribute_index.list_values(attribute_name) if attribute_name else []
        with QSignalBlocker(self.value_box):
            _replace_items(self.value_box, zip(values, values, strict=True))
            if self.value_box.currentText() != attribute_value:
                self.value_box.setEditText(attribute_value)
        is_flag = set(values) <= {"true", "false"}
        self.attribute_box.setVisible(self.attribute_box.count() > 1)
        self.value_box.setVisible(bool(attribute_value) or not is_flag)
        self.clear_button.setVisible(image_filter.is_active)
        count_text = f"{len(navigator.filtered_paths):,} of " * image_filter.is_active
        self.count_label.setText(count_text + format_count(len(navigator.listing.paths), "image"))
        self.count_label.short_text = f"{count_text}{len(navigator.listing.paths):,}"
        set_role(self.count_label, "title" if image_filter.is_active else "muted")
        set_role(self.name_field, "filtering" if text.strip() else "small")


def _create_combo_box(name: str, help_text: str) -> QComboBox:
    box = set_help_text(QComboBox(maxVisibleItems=20), name, help_text)
    box.setProperty("role", "small")
    box.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # After a click, one-letter shortcuts still reach the canvas.
    return box


def _set_items(box: QComboBox, titles: dict[Any, str], current_value: object) -> None:
    """Fill `box` with `titles`, keyed by value, select `current_value`, and highlight it unless it is the first."""
    _replace_items(box, titles.items())
    box.setCurrentIndex(index := list(titles).index(current_value) if current_value in titles else 0)
    set_role(box, "filtering" if index else "small")


def _replace_items(box: QComboBox, items: Iterable[tuple[Any, str]]) -> None:
    """Fill `box` with `items` of (value, title), unless it has them already, so that an open popup stays as it is."""
    new_items = list(items)
    if new_items != [(box.itemData(index), box.itemText(index)) for index in range(box.count())]:
        box.clear()
        for value, title in new_items:
            box.addItem(title, value)
        box.view().setMinimumWidth(min(box.view().sizeHintForColumn(0) + 30, _MAX_POPUP_WIDTH))
