"""The form for a figure's size, grid and style."""

from functools import partial
from typing import Any

from msgspec import structs
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from segstudio.gui.widgets.basic import NumberBox, create_row, set_help_text
from segstudio.services.figures.options import (
    DPI_RANGE,
    FONT_SIZE_RANGE,
    LINE_WIDTH_RANGE,
    MAX_COLUMN_COUNT,
    MAX_SIDE_LENGTH,
    SIZE_PRESETS,
    FigureOptions,
)

_CUSTOM_SIZE = "Custom"
# By field: the label, the help text, the range, the suffix and the step.
_NUMBER_FIELDS: dict[str, tuple[str, str, tuple[float, float], str, float]] = {
    "width": ("Width", "The width of the whole figure.", (1, MAX_SIDE_LENGTH), "", 10),
    "height": ("Height", "The height of the whole figure. 0 fits it to the panels.", (0, MAX_SIDE_LENGTH), "", 10),
    "dpi": ("Resolution", "The pixels per inch of a PNG, and of the images in an SVG or a PDF.", DPI_RANGE, " dpi", 50),
    "column_count": ("Columns", "The panels in a row. 0 chooses the count.", (0, MAX_COLUMN_COUNT), "", 1),
    "font_size": ("Font size", "The size of the captions.", FONT_SIZE_RANGE, " pt", 1),
    "line_width": (
        "Line width",
        "The width of outlines. Other lines are in proportion.",
        LINE_WIDTH_RANGE,
        " pt",
        0.25,
    ),
}
# By field: the label, the help text, and the title of each value.
_CHOICE_FIELDS: dict[str, tuple[str, str, dict[Any, str]]] = {
    "unit": ("Unit", "The unit of the width and the height.", {"px": "px", "mm": "mm"}),
    "is_zoomed": ("Show", "The part of the image that each panel shows.", {False: "Whole image", True: "Current zoom"}),
    "is_dark": ("Background", "The figure's background, whatever the window's theme.", {False: "Light", True: "Dark"}),
}
_FLAG_FIELDS = {
    "has_letters": ("Panel letters", "Start the captions with (a), (b) and so on."),
    "has_legend": ("Legend", "Explain the colours of the views and plots in which they have a meaning."),
    "has_parameters": ("Parameters", "List the parameters in the panes' default captions."),
    "has_scores": ("Scores", "List the scores against the ground truth in the panes' default captions."),
}


class OptionsForm(QWidget):
    """Edits `options` and the figure's title."""

    changed = Signal()

    def __init__(self, options: FigureOptions) -> None:
        super().__init__()
        self.options = options
        self.title_field = set_help_text(QLineEdit(placeholderText="None"), "Title", "The text above the panels.")
        self.preset_box = set_help_text(QComboBox(), "Size", "Set the size, the font size and the line width at once.")
        self.preset_box.addItems(list(SIZE_PRESETS))
        self.preset_box.setPlaceholderText(_CUSTOM_SIZE)
        self.number_boxes = {name: self._create_number_box(name) for name in _NUMBER_FIELDS}
        self.choice_boxes = {name: self._create_choice_box(name) for name in _CHOICE_FIELDS}
        self.check_boxes = {name: self._create_check_box(name) for name in _FLAG_FIELDS}
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addRow("Title", self.title_field)
        layout.addRow("Size", self.preset_box)
        editors: dict[str, QWidget] = {**self.number_boxes, **self.choice_boxes}
        for name in (
            "width",
            "height",
            "unit",
            "dpi",
            "column_count",
            "font_size",
            "line_width",
            "is_zoomed",
            "is_dark",
        ):
            layout.addRow(editors[name].accessibleName(), editors[name])
        check_boxes = list(self.check_boxes.values())
        layout.addRow(create_row(*check_boxes[:2]))
        layout.addRow(create_row(*check_boxes[2:]))
        self.title_field.textChanged.connect(self.changed)
        self.preset_box.activated.connect(
            lambda: self.update_options(**SIZE_PRESETS[self.preset_box.currentText()]._asdict())
        )
        self._show_options()

    def update_options(self, **changes: Any) -> None:
        """Replace the fields of `options` that `changes` names."""
        self.options = structs.replace(self.options, **changes)
        self._show_options()
        self.changed.emit()

    def _create_number_box(self, name: str) -> NumberBox:
        label, help_text, (low, high), suffix, step = _NUMBER_FIELDS[name]
        is_integer = name in ("dpi", "column_count")
        box = NumberBox(decimals=0 if is_integer else 2, suffix=suffix, singleStep=step)
        box.setKeyboardTracking(False)
        box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
        box.setRange(low, high)
        box.setSpecialValueText("Automatic" if low == 0 else "")
        box.valueChanged.connect(lambda value: self.update_options(**{name: int(value) if is_integer else value}))
        return set_help_text(box, label, help_text)

    def _create_choice_box(self, name: str) -> QComboBox:
        label, help_text, titles = _CHOICE_FIELDS[name]
        box = set_help_text(QComboBox(), label, help_text)
        box.addItems(list(titles.values()))
        box.activated.connect(partial(self._on_choice_activated, name))
        return box

    def _create_check_box(self, name: str) -> QCheckBox:
        box = set_help_text(QCheckBox(_FLAG_FIELDS[name][0]), *_FLAG_FIELDS[name])
        box.toggled.connect(lambda is_checked: self.update_options(**{name: is_checked}))
        return box

    def _on_choice_activated(self, name: str, index: int) -> None:
        """Set the field `name`. A new unit keeps the figure's size."""
        old_options = self.options
        options = structs.replace(old_options, **{name: list(_CHOICE_FIELDS[name][2])[index]})
        factor = old_options.points_per_unit / options.points_per_unit
        width, height = (
            min(round(side * factor, 2 if options.unit == "mm" else 0), MAX_SIDE_LENGTH)
            for side in (options.width, options.height)
        )
        self.update_options(**{name: getattr(options, name)}, width=max(width, 1), height=height)

    def _show_options(self) -> None:
        options = self.options
        for name, number_box in self.number_boxes.items():
            with QSignalBlocker(number_box):
                number_box.setValue(getattr(options, name))
        for name, choice_box in self.choice_boxes.items():
            choice_box.setCurrentText(_CHOICE_FIELDS[name][2][getattr(options, name)])
        for name, check_box in self.check_boxes.items():
            with QSignalBlocker(check_box):
                check_box.setChecked(getattr(options, name))
        size = options.width, options.height, options.unit
        indices = (index for index, preset in enumerate(SIZE_PRESETS.values()) if preset[:3] == size)
        self.preset_box.setCurrentIndex(next(indices, -1))
