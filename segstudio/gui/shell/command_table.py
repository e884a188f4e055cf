"""A searchable table of commands, which the key editor and the command palette share."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPalette, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QApplication, QHeaderView, QLineEdit, QTableView, QVBoxLayout, QWidget

from segstudio.gui.shell.key_bindings import Command
from segstudio.gui.widgets.basic import create_label, format_tooltip, set_help_text
from segstudio.gui.widgets.tables import ALIGN_LEFT, PlainTable

_NAVIGATION_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_COLUMN_WIDTHS = {1: 230, 2: 160}


class CommandTable(QWidget):
    """A search field above the name, menu and keys of each matching command.

    With `marks_disabled`, disabled commands are grey and listed last. Otherwise, changed keys are bold.
    """

    current_changed = Signal()
    activated = Signal()
    """The user pressed Enter, or double-clicked a row."""

    def __init__(self, commands: Sequence[Command], marks_disabled: bool) -> None:
        super().__init__()
        self._commands, self._marks_disabled = commands, marks_disabled
        self.listed_commands: list[Command] = []
        self.search_field = set_help_text(
            QLineEdit(placeholderText="Search commands", clearButtonEnabled=True),
            "Search commands",
            "Type words of a command's name, menu or description, or its key.",
        )
        self._model = QStandardItemModel(0, 3, self)
        self._model.setHorizontalHeaderLabels(["Command", "Menu", "Key"])
        self.table = PlainTable("Commands", "The commands that match the search.")
        self.table.setModel(self._model)
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(ALIGN_LEFT)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, width in _COLUMN_WIDTHS.items():
            header.resizeSection(column, width)
        self.description_label = create_label(role="muted", wrap=True)
        self.description_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.description_label.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 2)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.search_field, self.table, self.description_label):
            layout.addWidget(widget)
        self.search_field.installEventFilter(self)
        self.table.installEventFilter(self)
        self.search_field.textChanged.connect(lambda: self.update_rows(keeps_current=False))
        self.table.doubleClicked.connect(lambda: self.activated.emit())
        self.table.selectionModel().currentRowChanged.connect(self._on_current_changed)
        self.setFocusProxy(self.search_field)
        self.update_rows(keeps_current=False)

    @property
    def current_command(self) -> Command | None:
        row = self.table.currentIndex().row()
        return self.listed_commands[row] if 0 <= row < len(self.listed_commands) else None

    def update_rows(self, keeps_current: bool = True) -> None:
        """List the matching commands, the best first. Select the first, unless `keeps_current` keeps another."""
        text, current = self.search_field.text(), self.current_command if keeps_current else None
        scroll_position = self.table.verticalScrollBar().value() if keeps_current else 0
        commands = [command for command in self._commands if command is current or command.matches_words(text)]
        self.listed_commands = []
        self._model.setRowCount(0)
        self.listed_commands = sorted(commands, key=lambda command: self._rank_command(command, text))
        for command in self.listed_commands:
            self._model.appendRow(self._create_items(command))
        self.table.verticalScrollBar().setValue(scroll_position)
        self.table.setCurrentIndex(self._model.index(self.listed_commands.index(current) if current else 0, 0))
        self._on_current_changed()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress and isinstance(event, QKeyEvent):
            if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
                self.activated.emit()
                return True
            if watched is self.search_field and event.key() in _NAVIGATION_KEYS:
                QApplication.sendEvent(self.table, event)
                return True
        return False

    def _rank_command(self, command: Command, text: str) -> tuple[bool, ...]:
        """Return a sort key that prefers enabled commands, and then those whose name matches `text`."""
        name, text = command.name.casefold(), text.casefold().strip()
        is_disabled = self._marks_disabled and not command.action.isEnabled()
        is_name_match = all(word in name for word in text.split())
        return not is_name_match, is_disabled, name != text, not name.startswith(text)

    def _create_items(self, command: Command) -> list[QStandardItem]:
        items = [QStandardItem(text) for text in (command.name, command.menu_path, command.key_text)]
        for item in items:
            item.setToolTip(format_tooltip(item.text()))
            if self._marks_disabled and not command.action.isEnabled():
                item.setForeground(self.palette().color(QPalette.ColorGroup.Disabled, QPalette.ColorRole.Text))
                item.setAccessibleDescription("Not available now")
            elif not self._marks_disabled and command.keys != command.default_keys:
                font = item.font()
                font.setBold(True)
                item.setFont(font)
        return items

    def _on_current_changed(self) -> None:
        command = self.current_command
        text = command.action.toolTip() if command else "No command matches."
        is_disabled = command and self._marks_disabled and not command.action.isEnabled()
        self.description_label.setText(f"Not available now. {text}" if is_disabled else text)
        self.current_changed.emit()
