"""The popup with the brightness, contrast and gamma sliders."""

import math

from PySide6.QtCore import QPoint, QSignalBlocker, Qt
from PySide6.QtWidgets import QFrame, QGridLayout, QPushButton, QSlider, QWidget

from segstudio.engine.rendering.image_adjustment import ImageAdjustment
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.basic import create_label, set_help_text

_SLIDER_LIMIT = 100
_MAX_GAMMA = 4
_HELP_TEXTS = {
    "brightness": "Lighten or darken the whole image.",
    "contrast": "Increase or reduce the difference between light and dark.",
    "gamma": "Above 1, lighten the shadows and keep the highlights.",
}


class AdjustmentPopup(QFrame):
    """Edits `ViewState.image_adjustment`. It closes on Esc and on a click outside it."""

    def __init__(self, view_state: ViewState, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self._view_state = view_state
        self.setAccessibleName("Brightness and contrast")
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.sliders = {
            name: set_help_text(QSlider(Qt.Orientation.Horizontal), name.capitalize(), help_text)
            for name, help_text in _HELP_TEXTS.items()
        }
        self._value_labels = {name: create_label(role="muted") for name in self.sliders}
        self.reset_button = set_help_text(QPushButton("Reset"), "Reset", "Show the image without adjustments.")
        self._build_layout()
        for slider in self.sliders.values():
            slider.valueChanged.connect(self._apply_sliders)
        self.reset_button.clicked.connect(lambda: view_state.set_image_adjustment(ImageAdjustment()))
        view_state.image_adjustment_changed.connect(self._update_controls)
        self._update_controls()

    def show_at(self, top_right: QPoint) -> None:
        """Show the popup with its top right corner at the global position `top_right`."""
        self.adjustSize()
        self.move(top_right - QPoint(self.width(), 0))
        self.show()
        self.sliders["brightness"].setFocus()

    def _build_layout(self) -> None:
        layout = QGridLayout(self)
        layout.setContentsMargins(12, 12, 12, 10)
        layout.setSpacing(10)
        for row, (name, slider) in enumerate(self.sliders.items()):
            slider.setRange(-_SLIDER_LIMIT, _SLIDER_LIMIT)
            slider.setFixedWidth(125)
            self._value_labels[name].setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            for column, widget in enumerate((create_label(name.capitalize()), slider, self._value_labels[name])):
                layout.addWidget(widget, row, column)
        layout.setColumnMinimumWidth(2, self.fontMetrics().horizontalAdvance("+1000"))
        layout.addWidget(create_label("Changes the display only.", "muted"), 3, 0, 1, 2)
        layout.addWidget(self.reset_button, 3, 1, 1, 2, Qt.AlignmentFlag.AlignRight)

    def _apply_sliders(self) -> None:
        brightness, contrast, log_gamma = (slider.value() / _SLIDER_LIMIT for slider in self.sliders.values())
        self._view_state.set_image_adjustment(ImageAdjustment(brightness, contrast, _MAX_GAMMA**log_gamma))

    def _update_controls(self) -> None:
        brightness, contrast, gamma = adjustment = self._view_state.image_adjustment
        for name, fraction in zip(self.sliders, (brightness, contrast, math.log(gamma, _MAX_GAMMA)), strict=True):
            position = round(_SLIDER_LIMIT * fraction)
            with QSignalBlocker(self.sliders[name]):
                self.sliders[name].setValue(position)
            position_text = f"{position:+}" if position else "0"
            self._value_labels[name].setText(f"{gamma:.2f}" if name == "gamma" else position_text)
        self.reset_button.setEnabled(not adjustment.is_neutral)
