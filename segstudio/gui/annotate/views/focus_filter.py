"""Returning the keyboard focus to the canvas, where single keys select tools and classes."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractItemView, QAbstractSpinBox, QLineEdit

from segstudio.gui.annotate.views.tool_view import ToolView

_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class EnterKeyFilter(QObject):
    """A window event filter that handles the Enter key after the focused widget has ignored it."""

    def __init__(self, view: ToolView) -> None:
        super().__init__(view)
        self._view = view

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress and isinstance(event, QKeyEvent) and event.key() in _ENTER_KEYS:
            self._handle_enter()
        return False

    def _handle_enter(self) -> None:
        """Move the focus to the canvas, and finish the current object unless a text field had the focus."""
        view = self._view
        focus_widget = self._view.window().focusWidget()
        is_text_field = isinstance(focus_widget, QLineEdit | QAbstractSpinBox)
        # A cell editor has not committed its text yet. Its table restores the focus afterwards.
        parent_widget = focus_widget.parentWidget() if focus_widget and is_text_field else None
        is_cell_editor = parent_widget is not None and isinstance(parent_widget.parentWidget(), QAbstractItemView)
        if focus_widget is not view and not is_cell_editor:
            view.setFocus()
            if not is_text_field:
                view.finish_object()
