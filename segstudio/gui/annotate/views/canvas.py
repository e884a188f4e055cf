"""The canvas of the Annotate workspace."""

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget

from segstudio.gui.annotate.views.focus_filter import EnterKeyFilter
from segstudio.gui.annotate.views.tool_view import ToolView


class AnnotateCanvas(QWidget):
    """Holds `view`, and returns the keyboard focus to it on Enter, or when the focused widget disappears."""

    def __init__(self, view: ToolView) -> None:
        super().__init__()
        self.view = view
        self._enter_filter = EnterKeyFilter(view)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(view, 1)
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._reclaim_focus)

    def showEvent(self, event: QShowEvent) -> None:
        self.window().installEventFilter(self._enter_filter)

    def hideEvent(self, event: QHideEvent) -> None:
        self.window().removeEventFilter(self._enter_filter)

    def _reclaim_focus(self, previous: QWidget | None, current: QWidget | None) -> None:
        """Take the focus that Qt passes from a hidden or disabled widget to the next one, which may be a text field."""
        window = self.window()
        if (
            previous
            and current
            and previous.window() is window
            and current.window() is window
            and not (previous.isVisible() and previous.isEnabled())
            and self.isVisible()
        ):
            self.view.setFocus()
