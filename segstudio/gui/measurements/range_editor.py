"""The controls below the histogram: the limits of a range, and the buttons that make it a step."""

import math

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from segstudio.core.text_format import has_ambiguous_comma
from segstudio.gui.measurements.plots import ValueRange
from segstudio.gui.widgets.basic import ElidedLabel, TextBox, create_label, set_help_text, set_role
from segstudio.services.runs.steps import RangeClassifier, RangeFilter, Step

_LIMIT_WIDTH = 72


class RangeEditor(QWidget):
    """Shows a range and how many rows it holds, and lets the user type its limits and its classes."""

    range_typed = Signal(object)
    """Carries a ValueRange, or None if both limits are empty."""

    def __init__(self) -> None:
        super().__init__()
        self.limit_fields = [
            set_help_text(
                TextBox(placeholderText=placeholder), name, f"The {name.lower()} of the range. Empty is no limit."
            )
            for name, placeholder in (("Minimum", "lowest"), ("Maximum", "highest"))
        ]
        self.count_label = ElidedLabel("muted")
        self.keep_button = set_help_text(
            QPushButton("Keep only"), "Keep only", "Keep the objects in the range, and filter out the others."
        )
        self.classify_button = set_help_text(
            QPushButton("Classify"),
            "Classify",
            "Give the first class to the objects in the range, and the second to the others.",
        )
        self.class_field = set_help_text(
            TextBox("positive"), "Class in the range", "The class of the objects in the range."
        )
        self.other_class_field = set_help_text(
            TextBox("negative", placeholderText="unchanged"),
            "Class outside the range",
            "The class of the other objects. If it is empty, they keep their class.",
        )
        self._else_label = create_label("else", "muted")
        self._is_valid = True
        for field in self.limit_fields:
            field.setFixedWidth(_LIMIT_WIDTH)
            field.textEdited.connect(self._on_limit_edited)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        minimum_field, maximum_field = self.limit_fields
        for widgets in (
            (
                create_label("From", "muted"),
                minimum_field,
                create_label("to", "muted"),
                maximum_field,
                self.count_label,
            ),
            (
                self.keep_button,
                self.classify_button,
                self.class_field,
                self._else_label,
                self.other_class_field,
            ),
        ):
            layout.addLayout(row := QHBoxLayout())
            row.setSpacing(3)
            for widget in widgets:
                row.addWidget(widget, widget is self.count_label)
        for button in (self.keep_button, self.classify_button):
            button.setProperty("role", "compact")

    def show_range(self, value_range: ValueRange | None) -> None:
        """Write the limits of `value_range` into the fields, or clear them for None."""
        self._is_valid = True
        for field, limit in zip(self.limit_fields, value_range or (None, None), strict=True):
            field.setText("" if limit is None else repr(float(limit)).removesuffix(".0"))
            field.setCursorPosition(0)

    def show_step_controls(self, edited_step: Step | None) -> None:
        """Show only the controls for the type of `edited_step`, or all of them for None."""
        self.keep_button.setVisible(not isinstance(edited_step, RangeClassifier))
        for widget in (self.classify_button, self.class_field, self._else_label, self.other_class_field):
            widget.setVisible(not isinstance(edited_step, RangeFilter))

    def show_count(self, match_count: int | None, total_count: int, missing_count: int) -> None:
        """Show that the range holds `match_count` of `total_count` rows, of which `missing_count` have no value.

        None means that there is no range.
        """
        if not self._is_valid:
            is_ambiguous = any(has_ambiguous_comma(field.text()) for field in self.limit_fields)
            text = "Omit the comma" if is_ambiguous else "Invalid range"
        elif match_count is None and missing_count:
            text = f"{missing_count:,} not plotted"
        elif match_count is None:
            text = "Drag on the plot" if total_count else ""
        else:
            text = f"{match_count:,} of {total_count:,} ({match_count / max(total_count, 1):.1%})"
        self.count_label.setText(text)
        set_role(self.count_label, "problem" if not self._is_valid else "muted" if match_count is None else "title")
        for button in (self.keep_button, self.classify_button):
            button.setEnabled(match_count is not None and total_count > 0)

    def _on_limit_edited(self) -> None:
        try:
            minimum, maximum = (_parse_limit(field.text()) for field in self.limit_fields)
            self._is_valid = minimum is None or maximum is None or minimum <= maximum
        except ValueError:
            self._is_valid = False
        self.range_typed.emit((minimum, maximum) if self._is_valid and (minimum, maximum) != (None, None) else None)


def _parse_limit(text: str) -> float | None:
    """Return the number in `text`, or None if it is empty. Raise ValueError unless it is a finite number.

    A comma is a decimal mark, and is rejected where it may be a thousands separator.
    """
    if not text.strip():
        return None
    if has_ambiguous_comma(text) or not math.isfinite(value := float(text.replace(",", "."))):
        raise ValueError(f"A limit must be finite and unambiguous; got {text!r}.")
    return value
