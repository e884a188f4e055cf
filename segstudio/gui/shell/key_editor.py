"""The editor of the key bindings."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QKeyCombination, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from segstudio.gui.shell.command_table import CommandTable
from segstudio.gui.shell.key_bindings import KeyBindings, format_key, format_native_key, parse_key
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.gui.widgets.dialogs import show_confirmation_dialog


class KeyRecorder(QPushButton):
    """A button that, while it is checked, records the next key press. Esc or a loss of focus cancels that."""

    key_recorded = Signal(str)
    """Carries the result of `format_key`."""

    def __init__(self) -> None:
        super().__init__("Change key…", autoDefault=False)
        self.setCheckable(True)
        self.setMinimumWidth(self.sizeHint().width() + 8)
        self.toggled.connect(self._on_toggled)

    def event(self, event: QEvent) -> bool:
        is_key_event = event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress)
        if not (is_key_event and isinstance(event, QKeyEvent) and self.isChecked()):
            return super().event(event)
        event.accept()
        if event.type() == QEvent.Type.KeyPress and (key := _format_pressed_key(event)):
            self.setChecked(False)
            if key != "Esc":
                self.key_recorded.emit(key)
        return True

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.setChecked(False)
        super().focusOutEvent(event)

    def _on_toggled(self, is_recording: bool) -> None:
        self.setText("Press a key…" if is_recording else "Change key…")
        if is_recording:
            self.setFocus()


class KeyEditor(QWidget):
    """Lists every command with its keys, and changes, clears or resets them. Each change is saved at once."""

    def __init__(self, bindings: KeyBindings) -> None:
        super().__init__()
        self._bindings = bindings
        self.command_table = CommandTable(list(bindings.commands.values()), marks_disabled=False)
        self.recorder = set_help_text(KeyRecorder(), "Change key", "Press the command's new key next. Esc cancels.")
        self.clear_button = _create_button("Clear", "Remove the command's keys.")
        self.reset_button = _create_button("Reset", "Restore the command's default keys.")
        self.reset_all_button = _create_button("Reset all…", "Restore the default keys of every command.")
        self.message_label = create_label(role="problem")
        button_row = QHBoxLayout()
        for widget in (self.recorder, self.clear_button, self.reset_button):
            button_row.addWidget(widget)
        button_row.addWidget(self.message_label, 1)
        button_row.addWidget(self.reset_all_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 10, 0, 0)
        layout.addWidget(self.command_table)
        layout.addLayout(button_row)
        self.command_table.activated.connect(lambda: self.recorder.setChecked(self.recorder.isEnabled()))
        self.command_table.current_changed.connect(self._update_buttons)
        self.recorder.key_recorded.connect(lambda key: self._request_keys([key]))
        self.clear_button.clicked.connect(lambda: self._request_keys([]))
        self.reset_button.clicked.connect(lambda: self._request_keys(None))
        self.reset_all_button.clicked.connect(self._confirm_reset)
        bindings.changed.connect(self.command_table.update_rows)
        self.setFocusProxy(self.command_table)
        self._update_buttons()

    def _request_keys(self, keys: Sequence[str] | None) -> None:
        """Bind `keys`, or the defaults if None, to the current command. Ask before taking a key from another."""
        if (command := self.command_table.current_command) is None:
            return
        new_keys, bindings = command.default_keys if keys is None else keys, self._bindings
        for key in new_keys:
            if use := bindings.get_reserved_use(command, key):
                self.message_label.setText(f"{format_native_key(key)} {use}.")
                return
        if conflicts := bindings.find_conflicts(command, new_keys):
            lines = [
                f"{format_native_key(key)} is the key of “{other.name}” ({other.menu_path})."
                for key, other in conflicts
            ]
            question = "\n".join([*lines, f"Use it for “{command.name}” instead?"])
            show_confirmation_dialog(self, question, "Reassign", lambda: bindings.set_keys(command, new_keys))
        else:
            bindings.set_keys(command, new_keys)

    def _confirm_reset(self) -> None:
        question = "Restore the default keys of every command?"
        show_confirmation_dialog(self, question, "Reset all", self._bindings.reset_all_keys)

    def _update_buttons(self) -> None:
        command, commands = self.command_table.current_command, self._bindings.commands.values()
        self.message_label.clear()
        self.recorder.setEnabled(command is not None)
        self.clear_button.setEnabled(bool(command and command.keys))
        self.reset_button.setEnabled(command is not None and command.keys != command.default_keys)
        self.reset_all_button.setEnabled(any(other.keys != other.default_keys for other in commands))


def _create_button(text: str, help_text: str) -> QPushButton:
    return set_help_text(QPushButton(text, autoDefault=False), text.removesuffix("…"), help_text)


def _format_pressed_key(event: QKeyEvent) -> str:
    """Return the key of `event` as a shortcut, or an empty string if it is only a modifier."""
    modifiers = event.modifiers() & ~(Qt.KeyboardModifier.KeypadModifier | Qt.KeyboardModifier.GroupSwitchModifier)
    if Qt.Key.Key_Space < event.key() < Qt.Key.Key_Escape and not chr(min(event.key(), 0x10FFFF)).isalpha():
        modifiers &= ~Qt.KeyboardModifier.ShiftModifier  # Shift has produced the symbol, such as "?".
    return parse_key(format_key(QKeySequence(QKeyCombination(modifiers, Qt.Key(event.key())))))
