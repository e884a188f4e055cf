"""An editor for each kind of parameter."""

import math
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QGridLayout,
    QMenu,
    QPushButton,
    QSlider,
    QWidget,
)

from segstudio.core.parameters import (
    Channels,
    Choice,
    ChoiceOrNumber,
    Combination,
    Directory,
    File,
    Number,
    Parameter,
    format_option,
)
from segstudio.gui.widgets.basic import (
    NumberBox,
    create_icon_button,
    create_label,
    escape_menu_text,
    format_tooltip,
    set_help_text,
)
from segstudio.gui.widgets.dialogs import show_directory_dialog, show_open_dialog

_SLIDER_STEP_COUNT = 1000
_MAX_LINEAR_SLIDER_VALUE = 10**6
_MEGAPIXEL_OPTIONS = (0.15, 0.5, 2, 8)


class ParameterField(QWidget):
    """The base class of parameter editors: a caption, an editor and a button that removes the override."""

    value_edited = Signal(str, object)
    """Carries the parameter's name and its new value."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.parameter = parameter
        self.caption = create_label(parameter.label)
        self.caption.setToolTip(format_tooltip(parameter.help))
        self.reset_button = create_icon_button("reset", f"Reset {parameter.label}", "Go back to the preset's value.")
        policy = self.reset_button.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.reset_button.setSizePolicy(policy)
        self.reset_button.clicked.connect(lambda: self.emit_value(None))
        self.grid = QGridLayout(self)
        self.grid.setContentsMargins(0, 0, 0, 0)
        self.grid.setSpacing(2)
        self.grid.setColumnStretch(0, 1)
        self.grid.addWidget(self.caption, 0, 0)
        self.grid.addWidget(self.reset_button, 0, 1)

    def show_value(self, value: Any, is_overridden: bool) -> None:
        """Display `value` without emitting `value_edited`, and show the reset button if `is_overridden`."""
        self.reset_button.setVisible(is_overridden)

    def show_chosen_value(self, value: Any) -> None:
        """Add `value`, which the method chose, to the text "auto". None removes it. Call it after `show_value`."""

    def emit_value(self, value: Any) -> None:
        """Emit `value_edited` with `value`. None removes the override."""
        self.value_edited.emit(self.parameter.name, value)

    def add_editor(self, editor: QWidget, *, is_inline: bool = True) -> None:
        """Add `editor` beside the caption, or on the row below if not `is_inline`."""
        set_help_text(editor, self.parameter.label, self.parameter.help)
        editor.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        editor.installEventFilter(self)
        if is_inline:
            self.grid.addWidget(editor, 0, 2)
        else:
            self.grid.addWidget(editor, 1, 0, 1, 3)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Block wheel events to an editor without focus, so that scrolling the panel changes no value."""
        if event.type() == QEvent.Type.Wheel and isinstance(watched, QWidget) and not watched.hasFocus():
            event.ignore()
            return True
        return False


class NumberField(ParameterField):
    """A spin box for a number, with a slider unless the range is linear and very wide."""

    def __init__(self, parameter: Parameter, kind: Number) -> None:
        super().__init__(parameter)
        self._kind = kind
        self._slider_max = kind.high
        self.box = NumberBox(decimals=kind.decimals, minimum=kind.low, maximum=kind.high)
        self.box.setSuffix(f" {kind.unit}" if kind.unit else "")
        self.box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.box.setStepType(QAbstractSpinBox.StepType.AdaptiveDecimalStepType if kind.log else self.box.stepType())
        self.box.setCorrectionMode(QAbstractSpinBox.CorrectionMode.CorrectToNearestValue)
        self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.box.setFixedWidth(self.fontMetrics().horizontalAdvance("auto (0000)") + 16)
        self.box.valueChanged.connect(lambda value: self.emit_value(value if value >= kind.low else None))
        if parameter.default is None:
            self.box.setMinimum(0 if kind.low > 0 else kind.low - 10**-kind.decimals)
            self.box.setSpecialValueText("auto")
        self.add_editor(self.box)
        self.slider = QSlider(Qt.Orientation.Horizontal, self)
        self.slider.setMaximum(_SLIDER_STEP_COUNT)
        self.slider.setSingleStep(_SLIDER_STEP_COUNT // 100)
        self.slider.setPageStep(_SLIDER_STEP_COUNT // 10)
        self.slider.actionTriggered.connect(self._on_slider_action)
        if kind.log or kind.high <= _MAX_LINEAR_SLIDER_VALUE:
            self.add_editor(self.slider, is_inline=False)
        else:
            self.slider.hide()

    def set_slider_maximum(self, maximum: float) -> None:
        """Set the slider's upper end to `maximum`. The spin box still accepts larger values."""
        self._slider_max = max(min(maximum, self._kind.high), self._kind.low + 1)

    def show_value(self, value: Any, is_overridden: bool) -> None:
        super().show_value(value, is_overridden)
        value = self.box.minimum() if value is None else value
        if not self.box.hasFocus() or (value != self.box.value() and self.box.value() >= self._kind.low):
            with QSignalBlocker(self.box):
                self.box.setValue(value)
        self._move_slider(value)

    def show_chosen_value(self, value: Any) -> None:
        if self.parameter.default is not None or self.box.value() >= self._kind.low:
            return
        is_number = isinstance(value, int | float)
        text = f"auto ({value:g})" if is_number else "auto"
        # Setting the text again would discard what the user is typing.
        if text != self.box.specialValueText():
            self.box.setSpecialValueText(text)
        if is_number:
            self._move_slider(value)

    def _move_slider(self, value: float) -> None:
        if not self.slider.isSliderDown():
            low, high = self._to_slider_scale(self._kind.low), self._to_slider_scale(self._slider_max)
            self.slider.setValue(
                round(_SLIDER_STEP_COUNT * (self._to_slider_scale(max(value, self._kind.low)) - low) / (high - low))
            )

    def _on_slider_action(self, action: int) -> None:
        """Set the spin box to the rounded value at the slider's position."""
        low, high = self._to_slider_scale(self._kind.low), self._to_slider_scale(self._slider_max)
        scaled_value = low + (high - low) * self.slider.sliderPosition() / _SLIDER_STEP_COUNT
        value = math.exp(scaled_value) - self._log_offset if self._kind.log else scaled_value
        value = round(value if self._kind.is_integer and value < 10_000 else float(f"{value:.3g}"), self.box.decimals())
        position_delta = self.slider.sliderPosition() - self.slider.value()
        if value == self.box.value() and action != QSlider.SliderAction.SliderMove.value and position_delta:
            # A key press always changes the value by at least one step.
            value += math.copysign(10 ** -self.box.decimals(), position_delta)
        self.box.setValue(value)

    @property
    def _log_offset(self) -> float:
        """The offset that keeps the logarithm finite when the range starts at 0."""
        return 0 if self._kind.low > 0 else 1 if self._kind.is_integer else 0.2

    def _to_slider_scale(self, value: float) -> float:
        return math.log(value + self._log_offset) if self._kind.log else value


class ChoiceField(ParameterField):
    """A drop-down list of options. For a ChoiceOrNumber it also lists sizes in megapixels."""

    def __init__(self, parameter: Parameter, kind: Choice | ChoiceOrNumber) -> None:
        super().__init__(parameter)
        self.box = QComboBox()
        self.box.setFixedWidth(_compute_editor_width(self))
        for option, description in (kind if isinstance(kind, Choice) else kind.choice).options.items():
            self.box.addItem(format_option(option), option)
            self.box.setItemData(self.box.count() - 1, format_tooltip(description), Qt.ItemDataRole.ToolTipRole)
        for megapixels in _MEGAPIXEL_OPTIONS if isinstance(kind, ChoiceOrNumber) else ():
            self._find_or_add_item(float(megapixels))
        self.box.activated.connect(lambda: self.emit_value(self.box.currentData()))
        self.add_editor(self.box)

    def show_value(self, value: Any, is_overridden: bool) -> None:
        super().show_value(value, is_overridden)
        self.box.setCurrentIndex(self._find_or_add_item(value))

    def show_chosen_value(self, value: Any) -> None:
        if (index := self.box.findData("auto")) >= 0:
            self.box.setItemText(index, "Auto" if value is None else f"Auto ({value})")

    def _find_or_add_item(self, value: Any) -> int:
        """Return the index of `value`, first adding it as a size in megapixels if it is not listed."""
        if self.box.findData(value) < 0:
            self.box.addItem(f"{value:g} MP", value)
        return self.box.findData(value)


class _MenuComboBox(QComboBox):
    """A combo box whose popup is a menu, so that several entries can be checked."""

    def __init__(self) -> None:
        super().__init__()
        self.menu = QMenu(self, toolTipsVisible=True)
        self.addItem("")

    def showPopup(self) -> None:
        self.menu.popup(self.mapToGlobal(self.rect().bottomLeft()))


class CombinationField(ParameterField):
    """A drop-down list of checkable options, whose value is the checked names joined by `+`."""

    def __init__(self, parameter: Parameter, kind: Combination) -> None:
        super().__init__(parameter)
        self.box = _MenuComboBox()
        self.box.setFixedWidth(_compute_editor_width(self))
        self.option_actions = {option: self.box.menu.addAction(format_option(option)) for option in kind.options}
        for option, action in self.option_actions.items():
            action.setCheckable(True)
            action.setToolTip(format_tooltip(kind.options[option]))
        self.box.menu.triggered.connect(self._on_option_triggered)
        self.add_editor(self.box)

    def show_value(self, value: Any, is_overridden: bool) -> None:
        super().show_value(value, is_overridden)
        checked_options = value.split("+")
        text = "+".join(map(format_option, checked_options))
        self.box.setItemText(0, self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, self.box.width() - 34))
        for option, action in self.option_actions.items():
            action.setChecked(option in checked_options)

    def set_option_available(self, option: str, is_available: bool) -> None:
        """List `option` only if `is_available`, or while it is checked, so that it can be unchecked."""
        if action := self.option_actions.get(option):
            action.setVisible(is_available or action.isChecked())

    def _on_option_triggered(self, action: QAction) -> None:
        """Emit the checked options, or check `action` again if it was the last one."""
        checked_options = [option for option, option_action in self.option_actions.items() if option_action.isChecked()]
        if checked_options:
            self.emit_value("+".join(checked_options))
        else:
            action.setChecked(True)


class FileField(ParameterField):
    """A button that shows a file or directory name, and opens a dialog to change it."""

    def __init__(self, parameter: Parameter, kind: File) -> None:
        super().__init__(parameter)
        self._kind, self._path = kind, ""
        self.box = QPushButton()
        self.box.setFixedWidth(_compute_editor_width(self))
        self.box.clicked.connect(self._show_file_dialog)
        self.add_editor(self.box)

    def show_value(self, value: Any, is_overridden: bool) -> None:
        super().show_value(value, is_overridden)
        self._path = str(value or "")
        name = Path(value).name if value else "Standard…" if isinstance(self._kind, Directory) else "Built in…"
        elided_name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, self.box.width() - 24)
        self.box.setText(escape_menu_text(elided_name))
        self.box.setToolTip(format_tooltip(self._path or self.parameter.help))

    def _show_file_dialog(self) -> None:
        if isinstance(self._kind, Directory):
            show_directory_dialog(self, self.parameter.label, self._path, self.emit_value)
        else:
            show_open_dialog(self, self.parameter.label, self._path, self._kind.filter, self.emit_value)


def _compute_editor_width(field: ParameterField) -> int:
    return field.fontMetrics().horizontalAdvance("Unnormalized") + 38


def create_parameter_field(parameter: Parameter) -> ParameterField:
    """Return the editor for the kind of `parameter`, which must not be Channels."""
    kind = parameter.kind
    if isinstance(kind, Number):
        return NumberField(parameter, kind)
    if isinstance(kind, File):
        return FileField(parameter, kind)
    assert not isinstance(kind, Channels)
    return CombinationField(parameter, kind) if isinstance(kind, Combination) else ChoiceField(parameter, kind)
