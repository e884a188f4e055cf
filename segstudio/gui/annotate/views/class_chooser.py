"""A popup that chooses a class by typing part of its name."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from segstudio.core.records import ObjectClass
from segstudio.gui.annotate.views.class_search import rank_classes
from segstudio.gui.annotate.views.panel_table import create_swatch
from segstudio.gui.widgets.basic import set_help_text

_SIZE = 240, 320


class ClassChooser(QFrame):
    """A search field above the matching classes. Enter or a click chooses one, and Esc closes the popup."""

    class_chosen = Signal(object)
    """Carries the id of the class."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self._classes: Sequence[ObjectClass] = ()
        self.search_box = set_help_text(QLineEdit(), "Find a class", "Type part of a name, and press Enter.")
        self.search_box.setPlaceholderText("Find a class")
        self.class_list = set_help_text(QListWidget(), "Classes", "Click the class for the selected objects.")
        self.class_list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.class_list.setFrameShape(QFrame.Shape.NoFrame)
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.setFixedSize(*_SIZE)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 6)
        layout.addWidget(self.search_box)
        layout.addWidget(self.class_list)
        self.search_box.textChanged.connect(self._update_list)
        self.search_box.returnPressed.connect(self._choose_current_class)
        self.class_list.itemClicked.connect(self._choose_current_class)

    def show_classes(self, classes: Sequence[ObjectClass], bottom_left: QPoint) -> None:
        """Open the popup with `classes`, with its bottom left corner at the global position `bottom_left`."""
        self._classes = classes
        self.search_box.clear()
        self._update_list()
        screen_rect = self.screen().availableGeometry()
        x, y = min(bottom_left.x(), screen_rect.right() - self.width()), bottom_left.y() - self.height()
        self.move(x, max(y, screen_rect.top()))
        self.show()
        self.search_box.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            self.class_list.keyPressEvent(event)
            event.accept()
        else:
            super().keyPressEvent(event)

    def _update_list(self) -> None:
        """List the classes that contain the search text: an equal name first, then those that start with it."""
        self.class_list.clear()
        for object_class in rank_classes(self._classes, self.search_box.text(), ()):
            key_text = f"  ({object_class.shortcut_key})" if object_class.shortcut_key else ""
            icon = create_swatch(object_class.colour)
            item = QListWidgetItem(icon, object_class.name + key_text, self.class_list)
            item.setData(Qt.ItemDataRole.UserRole, object_class.id)
        self.class_list.setCurrentRow(0)

    def _choose_current_class(self) -> None:
        if item := self.class_list.currentItem():
            self.close()
            self.class_chosen.emit(item.data(Qt.ItemDataRole.UserRole))
