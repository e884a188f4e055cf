"""Holding back user input during an edit, and replaying it afterwards."""

from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDropEvent, QGuiApplication, QInputEvent, QKeyEvent, QMouseEvent, QWindow
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

CANCEL_BUTTON_NAME = "cancel_jobs"
"""The `objectName` of the button that cancels like Esc."""

_RELEASE_TYPES = QEvent.Type.KeyRelease, QEvent.Type.MouseButtonRelease, QEvent.Type.TabletRelease


class InputQueue(QObject):
    """Queues the input events of all windows, except a request to cancel, and later delivers them in order.

    Qt's own ExcludeUserInputEvents would hold back that request too.
    """

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.cancel_work: Callable[[], bool] | None = None
        """Called for Esc or the Cancel button. If it returns False, or is None, that input is queued like any other."""
        self._events: deque[tuple[QWindow, QEvent]] = deque()
        self._windows: list[QWindow] = []
        self._is_replaying = False
        self._replay_timer = QTimer(self, interval=0)
        self._replay_timer.timeout.connect(self._replay_next_event)

    def pause_replay(self) -> None:
        """Keep the queued events until `resume_replay`."""
        self._replay_timer.stop()
        self._is_replaying = False

    def capture_input(self) -> None:
        """Queue all input from now on, until the replay has caught up."""
        self._windows = QGuiApplication.topLevelWindows()
        for window in self._windows:
            window.installEventFilter(self)

    def resume_replay(self) -> None:
        self.cancel_work = None
        if self._windows:
            self._replay_timer.start()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if self._is_replaying or not isinstance(watched, QWindow):
            return False
        if isinstance(event, QDropEvent):  # Its data is valid only during the call.
            event.ignore()
        elif event.type() == QEvent.Type.ShortcutOverride:  # Accepting it turns the shortcut into a key press.
            event.accept()
        elif isinstance(event, QCloseEvent):
            event.ignore()
            self._events.append((watched, QCloseEvent()))
        elif not isinstance(event, QInputEvent) or event.type() == QEvent.Type.Enter:
            return False
        elif _is_cancel_request(watched, event) and self.cancel_work and self.cancel_work():
            # The earlier input assumed that the edit would be applied. Releases end what began before the edit.
            self._events = deque(item for item in self._events if item[1].type() in _RELEASE_TYPES)
        else:
            self._events.append((watched, event.clone()))
        return True

    def _replay_next_event(self) -> None:
        """Deliver one event, which may start another edit. If none is left, stop capturing input."""
        if not self._events:
            self._replay_timer.stop()
            for window in filter(isValid, self._windows):
                window.removeEventFilter(self)
            self._windows = []
            return
        window, event = self._events.popleft()
        self._is_replaying = True
        if isValid(window):
            if isinstance(event, QCloseEvent):
                window.close()
            else:
                QCoreApplication.sendEvent(window, event)
        self._is_replaying = False


def _is_cancel_request(window: QWindow, event: QInputEvent) -> bool:
    if isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseButtonPress:
        top_widget = QWidget.find(window.winId())
        widget = top_widget.childAt(event.position()) if top_widget else None
        return widget is not None and widget.objectName() == CANCEL_BUTTON_NAME
    return isinstance(event, QKeyEvent) and (event.type(), event.key()) == (QEvent.Type.KeyPress, Qt.Key.Key_Escape)
