"""The dialog that reports errors to the user."""

import logging
import traceback

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMessageBox, QWidget

from segstudio import paths
from segstudio.core.errors import SegStudioError

_logger = logging.getLogger("segstudio")


def show_error(parent: QWidget, error: BaseException) -> None:
    """Show `error` in a message box over `parent`, unless one with the same text is already visible.

    A SegStudioError shows its own message. Any other exception is logged, and its traceback is offered for a bug
    report.
    """
    is_expected = isinstance(error, SegStudioError)
    text = str(error)
    if not is_expected:
        _logger.error("Unexpected error", exc_info=error)
        text = f"Something unexpected went wrong. Your work is still open.\n\nIt is recorded in {paths.get_log_path()}."
    # An exception in a paint event would otherwise open a dialog for every frame.
    if any(message_box.isVisible() and message_box.text() == text for message_box in parent.findChildren(QMessageBox)):
        return
    severity_icon = QMessageBox.Icon.Warning if is_expected else QMessageBox.Icon.Critical
    message_box = QMessageBox(severity_icon, "SegStudio", text, QMessageBox.StandardButton.Ok, parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if not is_expected:
        details = "".join(traceback.format_exception(error))
        message_box.setDetailedText(details)
        copy_button = message_box.addButton("Copy details", QMessageBox.ButtonRole.ActionRole)
        copy_button.clicked.connect(lambda: QGuiApplication.clipboard().setText(details))
    message_box.open()
