"""The parameter sweep dialog."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QGridLayout, QLineEdit, QVBoxLayout, QWidget

from segstudio.core.errors import ParameterError
from segstudio.core.parameters import Channels, File
from segstudio.core.text_format import format_count
from segstudio.engine.pipeline.method import REFERENCE_AREA
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.widgets.basic import create_label, set_help_text, set_role
from segstudio.services.runs.presets import MAX_PANES, create_sweep_recipes, split_values, suggest_sweep_values
from segstudio.services.runs.recipe import Recipe


class SweepDialog(QDialog):
    """Fills the panes with the active recipe at several values of one parameter, or a grid of two."""

    def __init__(self, image_state: ImageState, comparison: ComparisonState, parent: QWidget) -> None:
        super().__init__(parent)
        self._comparison = comparison
        pane = comparison.active_pane
        self._recipe, method = pane.recipe, pane.recipe.method
        area = image_state.image.area if image_state.image else REFERENCE_AREA
        self._current_params = (
            pane.run.result.params
            if pane.run and pane.is_current
            else method.resolve_params(pane.recipe.overrides, area)
        )
        self.setWindowTitle("Sweep")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(520)
        self.parameter_boxes = [
            set_help_text(QComboBox(), f"Parameter {direction}", f"The parameter that varies {direction} the grid.")
            for direction in ("across", "down")
        ]
        self.value_fields = [
            set_help_text(QLineEdit(), f"Values {direction}", "Separated by commas.")
            for direction in ("across", "down")
        ]
        self.parameter_boxes[1].addItem("Nothing", None)
        for box in self.parameter_boxes:
            for name, parameter in method.parameters.items():
                if not isinstance(parameter.kind, File | Channels) and method.is_parameter_relevant(name):
                    box.addItem(parameter.label, name)
            box.setMaxVisibleItems(20)
        self.parameter_boxes[0].setCurrentIndex(self.parameter_boxes[0].findData(method.granularity.name))
        self.message_label = create_label(wrap=True)
        button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.confirm_button = button_box.addButton("Sweep", QDialogButtonBox.ButtonRole.AcceptRole)
        self.confirm_button.setDefault(True)
        self._build_layout(button_box)
        button_box.accepted.connect(self.accept)
        button_box.rejected.connect(self.reject)
        for row in range(2):
            self.parameter_boxes[row].currentIndexChanged.connect(self._suggest_values)
            self.value_fields[row].textChanged.connect(self._validate_form)
        self._previous_names: list[Any] = [None, None]
        self._suggest_values()

    def accept(self) -> None:
        """Replace the panes with the sweep's recipes, and close the dialog."""
        recipes, column_count = self._build_recipe_grid()
        self._comparison.arrange_panes(lambda _: recipes, column_count)
        super().accept()

    def _build_layout(self, button_box: QDialogButtonBox) -> None:
        grid = QGridLayout()
        grid.setSpacing(8)
        grid.setColumnStretch(2, 1)
        for row, title in enumerate(("Across", "Down")):
            grid.addWidget(create_label(title), row, 0)
            grid.addWidget(self.parameter_boxes[row], row, 1)
            grid.addWidget(self.value_fields[row], row, 2)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 18, 20, 16)
        layout.setSpacing(10)
        layout.addWidget(create_label(self._recipe.title, "title", wrap=True))
        layout.addWidget(create_label("A pane for each value. Choose a second parameter for a grid.", "muted"))
        layout.addLayout(grid)
        layout.addWidget(self.message_label)
        layout.addWidget(button_box)

    def _suggest_values(self) -> None:
        """Fill in suggested values, keeping those that the user typed until their parameter changes."""
        value_count = 3 if self.parameter_boxes[1].currentData() else 6
        for row, (box, field) in enumerate(zip(self.parameter_boxes, self.value_fields, strict=True)):
            name = box.currentData()
            field.setEnabled(name is not None)
            if name != self._previous_names[row] or not field.isModified():
                parameter = self._recipe.method.parameters.get(name)
                values = (
                    suggest_sweep_values(parameter, getattr(self._current_params, name), value_count)
                    if parameter
                    else []
                )
                field.setText(", ".join(str(value).removesuffix(".0") for value in values))
            self._previous_names[row] = name
        self._validate_form()

    def _build_recipe_grid(self) -> tuple[list[Recipe], int | None]:
        """Return the sweep's recipes and the column count, which is None for a single parameter.

        Raise ParameterError if a value is invalid, a parameter is repeated or there are more than MAX_PANES recipes.
        """
        value_texts = [
            (box.currentData(), field.text())
            for box, field in zip(self.parameter_boxes, self.value_fields, strict=True)
            if box.currentData()
        ]
        values = {name: split_values(name, text) for name, text in value_texts}
        if len(values) < len(value_texts):
            raise ParameterError("Choose two different parameters.")
        column_count, *row_counts = map(len, values.values())
        if (pane_count := column_count * sum(row_counts or [1])) > MAX_PANES:
            raise ParameterError(f"That makes {pane_count} panes, but the maximum is {MAX_PANES}. Give fewer values.")
        return create_sweep_recipes(self._recipe, values), column_count if row_counts else None

    def _validate_form(self) -> None:
        try:
            text = format_count(len(self._build_recipe_grid()[0]), "pane")
            is_valid = True
        except ParameterError as error:
            text, is_valid = str(error), False
        self.message_label.setText(text)
        set_role(self.message_label, "muted" if is_valid else "problem")
        self.confirm_button.setEnabled(is_valid)
