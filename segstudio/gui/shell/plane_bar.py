"""The bar below the canvas, with a control for each axis of a stack, a video or numbered files."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QHBoxLayout, QToolButton, QWidget

from segstudio.gui.sequence.axis_control import AxisControl
from segstudio.gui.sequence.controller import SequenceController
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import create_icon_button, create_label, set_help_text

_PROJECTION_HELP = "Show and segment the maximum or the mean of all planes along an axis, in Compare."


class PlaneBar(QFrame):
    """Shows the axes of `sequence`, with playback and projection. It is hidden for an image without axes."""

    index_requested = Signal(str, int)
    """Carries the name of an axis, and an index along it, counted from 0."""

    def __init__(self, sequence: SequenceController, registry: ActionRegistry, view_state: ViewState) -> None:
        super().__init__()
        self._sequence, self._view_state = sequence, view_state
        self.setObjectName("planes")
        self.controls: list[AxisControl] = []
        """One for each axis, in order. Those beyond the last axis are hidden."""
        self.play_button = _create_action_button(registry["sequence.play"])
        self.projection_label = set_help_text(create_label(role="projection"), "Projection", _PROJECTION_HELP)
        self.projection_button = create_icon_button("projection", "Projection", _PROJECTION_HELP)
        self.projection_button.setProperty("role", "menu")
        self.projection_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.projection_button.setMenu(registry.get_menu("sequence.projections"))
        self._axis_row = QHBoxLayout()
        self._axis_row.setSpacing(14)
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(8, 3, 8, 3)
        self._row.addWidget(self.play_button)
        self._row.addLayout(self._axis_row, 1)
        self._row.addWidget(self.projection_label, 0, Qt.AlignmentFlag.AlignRight)
        self._row.addWidget(self.projection_button)
        for signal in (sequence.changed, view_state.mode_changed):
            signal.connect(self._update_controls)
        self.hide()

    def add_widget(self, widget: QWidget) -> None:
        """Add `widget` at the right end of the bar. Its owner controls its visibility."""
        self._row.addWidget(widget)

    def _update_controls(self) -> None:
        sequence = self._sequence
        axes, active_axis, projection = sequence.axes, sequence.active_axis, sequence.projection
        self.setVisible(bool(axes) and self._view_state.mode != WorkspaceMode.REVIEW)
        while len(self.controls) < len(axes):
            self._add_control()
        for control, axis in zip(self.controls, axes, strict=False):
            is_projected = projection is not None and axis.name == projection.axis_name
            control.show_axis(axis, sequence.get_marks(axis), axis is active_axis and len(axes) > 1, is_projected)
            self._axis_row.setStretchFactor(control, 0 if axis.index_titles else 1)
        for control in self.controls[len(axes) :]:
            control.hide()
        self.projection_label.setText(projection.title if projection else "")
        self.projection_label.setVisible(projection is not None)
        self.projection_button.setVisible(self._view_state.is_comparing and bool(sequence.projectable_axes))

    def _add_control(self) -> None:
        control = AxisControl()
        control.index_requested.connect(partial(self._request_index, len(self.controls)))
        self._axis_row.addWidget(control, 1)
        previous: QWidget = self.controls[-1].slider if self.controls else self.play_button
        for widget in (control.series_box, control.number_box, control.slider):
            QWidget.setTabOrder(previous, previous := widget)
        self.controls.append(control)

    def _request_index(self, control_index: int, index: int) -> None:
        self.index_requested.emit(self.controls[control_index].axis_name, index)


def _create_action_button(action: QAction) -> QToolButton:
    button = set_help_text(QToolButton(), action.iconText(), action.toolTip())
    button.setDefaultAction(action)
    button.setProperty("role", "small")
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return button
