"""Signals that relay status messages and errors to the user interface."""

from PySide6.QtCore import QObject, Signal


class Notifier(QObject):
    """Relays messages to the status bar and errors to a dialog, so that senders depend on neither widget."""

    status_message = Signal(str)
    error_reported = Signal(object)

    def show_status(self, text: str) -> None:
        """Show `text` in the status bar for a few seconds."""
        self.status_message.emit(text)

    def show_error(self, error: Exception) -> None:
        """Show `error` in a dialog."""
        self.error_reported.emit(error)
