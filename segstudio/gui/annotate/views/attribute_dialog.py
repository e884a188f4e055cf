"""The dialog that defines the attributes of a class, or of images."""

import csv
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFrame,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from segstudio.core.errors import ProjectError
from segstudio.core.text_format import format_count
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.widgets.basic import create_icon_button, create_label, set_help_text
from segstudio.gui.widgets.dialogs import show_confirmation_dialog
from segstudio.services.project.attribute_edits import AttributeDefinition, AttributeType, get_definitions
from segstudio.services.project.attribute_migration import AttributeMigration, DefinitionEdit
from segstudio.services.project.project import Project


class DefinitionRow(QWidget):
    """The fields of one definition. `old_definition` is None for a new attribute."""

    def __init__(self, old_definition: AttributeDefinition | None) -> None:
        super().__init__()
        self._old_name = old_definition.name if old_definition else None
        name, attribute_type, choices = old_definition or AttributeDefinition("", AttributeType.FLAG)
        self.name_field = QLineEdit(name, placeholderText="Name")
        set_help_text(self.name_field, "Attribute name", "Renaming an attribute keeps its values.")
        self.type_box = set_help_text(QComboBox(), "Attribute type", "Changing the type converts the values.")
        self.type_box.addItems([item.capitalize() for item in AttributeType])
        self.type_box.setCurrentText(attribute_type.capitalize())
        self.choices_field = QLineEdit(_join_choices(choices), placeholderText="Options: red, green, blue")
        set_help_text(self.choices_field, "Options", "Separate options with commas. Quote one that has a comma.")
        size_policy = self.choices_field.sizePolicy()
        size_policy.setRetainSizeWhenHidden(True)
        self.choices_field.setSizePolicy(size_policy)
        self.remove_button = create_icon_button("delete", "Remove the attribute", "Remove it, and its values.")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for widget, stretch in ((self.name_field, 2), (self.type_box, 0), (self.choices_field, 3)):
            row.addWidget(widget, stretch)
        row.addWidget(self.remove_button)
        self.type_box.currentIndexChanged.connect(self._update_choices_field)
        self._update_choices_field()

    def get_edit(self) -> DefinitionEdit:
        """Return the definition that the fields describe."""
        attribute_type = list(AttributeType)[self.type_box.currentIndex()]
        text = " ".join(self.choices_field.text().splitlines()) if attribute_type == AttributeType.CHOICE else ""
        options = map(str.strip, next(csv.reader([text], skipinitialspace=True), []))
        choices = tuple(dict.fromkeys(filter(None, options)))
        return DefinitionEdit(
            self._old_name, AttributeDefinition(self.name_field.text().strip(), attribute_type, choices)
        )

    def _update_choices_field(self) -> None:
        self.choices_field.setVisible(self.get_edit().definition.type == AttributeType.CHOICE)


class AttributeDialog(QDialog):
    """Adds, renames, retypes and removes the attributes of the class `class_id`, or of images if it is None."""

    def __init__(
        self, controller: ProjectController, project: Project, class_id: int | None, jobs: JobRunner, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._controller, self._project, self._class_id, self._jobs = controller, project, class_id, jobs
        self.rows: list[DefinitionRow] = []
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Image attributes" if class_id is None else "Class attributes")
        description = (
            "Every image of the project has these attributes."
            if class_id is None
            else f"Every object of the class {project.classes[class_id].name} has these, besides occluded and crowd."
        )
        self._row_layout = QVBoxLayout(content := QWidget())
        self._row_layout.setContentsMargins(0, 0, 0, 0)
        self._row_layout.addStretch()
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll_area.setWidget(content)
        self.error_label = create_label(role="problem", wrap=True)
        self.add_button = set_help_text(QPushButton("&Add attribute"), "Add attribute", "Define another attribute.")
        self.add_button.setAutoDefault(False)
        self._buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self._buttons.addButton(self.add_button, QDialogButtonBox.ButtonRole.ResetRole)
        column = QVBoxLayout(self)
        for widget in (create_label(description, wrap=True), self._scroll_area, self.error_label, self._buttons):
            column.addWidget(widget)
        for definition in get_definitions(project, class_id):
            self._add_row(definition)
        if not self.rows:
            self._add_row(None)
        self.add_button.clicked.connect(lambda: self._add_row(None))
        self._buttons.accepted.connect(self.apply_definitions)
        self._buttons.rejected.connect(self.reject)
        self.finished.connect(lambda: jobs.cancel_job(self))
        self.resize(540, 280)

    def apply_definitions(self) -> None:
        """Compute the migration in the background, ask before it deletes values, apply it and close the dialog."""
        edits = [
            edit
            for row in self.rows
            if (edit := row.get_edit()).old_name is not None or edit.definition.name or edit.definition.choices
        ]
        try:
            if self._controller.project is not self._project or self._class_id not in (None, *self._project.classes):
                raise ProjectError("The class or the project is no longer open.")
            migration = AttributeMigration(self._project, self._class_id, edits)
        except ProjectError as error:
            self._show_error(error)
            return
        self.error_label.clear()
        self._jobs.submit_job(
            self, "Updating attributes", migration.compute_changes, self._confirm_losses, self._show_error
        )

    def _confirm_losses(self, migration: AttributeMigration) -> None:
        if migration.lost_count:
            values = format_count(migration.lost_count, "stored value")
            question = f"This deletes {values}: of a removed or replaced attribute, or not valid for the new type."
            show_confirmation_dialog(self, question, "Delete values", partial(self._commit_migration, migration))
        else:
            self._commit_migration(migration)

    def _commit_migration(self, migration: AttributeMigration) -> None:
        if self._controller.apply_edit("Define attributes", migration.stage_changes):
            self.accept()

    def _show_error(self, error: Exception) -> None:
        self.error_label.setText(str(error))

    def _add_row(self, definition: AttributeDefinition | None) -> None:
        row = DefinitionRow(definition)
        self._row_layout.insertWidget(len(self.rows), row)
        self.rows.append(row)
        row.remove_button.clicked.connect(lambda: self._remove_row(row))
        row.show()
        row.name_field.setFocus()
        self._row_layout.activate()
        self._scroll_area.ensureWidgetVisible(row)

    def _remove_row(self, row: DefinitionRow) -> None:
        self.rows.remove(row)
        self._row_layout.removeWidget(row)
        row.hide()
        row.deleteLater()


def _join_choices(choices: tuple[str, ...]) -> str:
    """Return `choices` as one line of comma-separated values, with a space after each comma."""
    return ", ".join(
        '"{}"'.format(choice.replace('"', '""')) if {",", '"'} & set(choice) else choice for choice in choices
    )
