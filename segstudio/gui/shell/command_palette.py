"""The command palette, which finds and runs any action."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QVBoxLayout, QWidget

from segstudio.gui.shell.command_table import CommandTable
from segstudio.gui.shell.key_bindings import Command


class CommandPalette(QDialog):
    """A dialog that searches `commands`, and runs the selected one on Enter or a double click."""

    def __init__(self, commands: Sequence[Command], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Command palette")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.command_table = CommandTable([command for command in commands if command.action.isVisible()], True)
        self.command_table.activated.connect(self._run_command)
        QVBoxLayout(self).addWidget(self.command_table)
        self.resize(680, 400)
        self.command_table.setFocus()

    def _run_command(self) -> None:
        command = self.command_table.current_command
        if command and command.action.isEnabled():
            self.accept()
            QTimer.singleShot(0, command.action, command.action.trigger)  # After the focus has returned to the window.
