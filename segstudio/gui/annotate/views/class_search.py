"""Choosing a class by typing its name: the ranking, the search field, and the Class menu."""

from collections.abc import Collection, Sequence
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QMenu, QWidgetAction

from segstudio.core.records import ObjectClass
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.views.panel_table import create_swatch
from segstudio.gui.widgets.basic import TextBox, escape_menu_text, set_help_text
from segstudio.services.project.class_edits import SHORTCUT_KEYS

MAX_UNRANKED_COUNT = len(SHORTCUT_KEYS)
"""Up to this many classes are listed in the project's order, without a search field."""

_MAX_MENU_CLASS_COUNT = 12
_ROW_OFFSETS: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}


def rank_classes(classes: Sequence[ObjectClass], text: str, present_ids: Collection[int]) -> list[ObjectClass]:
    """Return those of `classes` whose name contains `text`, ignoring case: an exact match first, then prefixes.

    Among equals, and with more than MAX_UNRANKED_COUNT classes, those in `present_ids` come first.
    """
    text = text.strip().casefold()
    first_ids = present_ids if len(classes) > MAX_UNRANKED_COUNT else ()

    def compute_rank(object_class: ObjectClass) -> tuple[bool, bool, bool]:
        name = object_class.name.casefold()
        return name != text, not name.startswith(text), object_class.id not in first_ids

    return sorted((item for item in classes if text in item.name.casefold()), key=compute_rank)


class ClassSearchField(TextBox):
    """A text field that reports the keys that act on its list of matches."""

    accepted = Signal()
    cancelled = Signal()
    row_moved = Signal(int)
    """Carries -1 for the Up key, and 1 for the Down key."""

    def __init__(self) -> None:
        super().__init__(placeholderText="Find a class")
        set_help_text(self, "Find a class", "Type part of a class's name. Enter chooses the highlighted class.")

    def event(self, event: QEvent) -> bool:
        is_override = event.type() == QEvent.Type.ShortcutOverride
        if is_override and isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
            event.accept()  # The window's shortcut would clear the selection that is being reclassified.
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.accepted.emit()
        elif event.key() == Qt.Key.Key_Escape:
            self.cancelled.emit()
        elif event.key() in _ROW_OFFSETS:
            self.row_moved.emit(_ROW_OFFSETS[event.key()])
        else:
            super().keyPressEvent(event)


class ClassMenu(QMenu):
    """The menu that gives the selected objects a class. With many classes, it lists the matches of a search field."""

    def __init__(self, editor: Editor) -> None:
        super().__init__("&Class")
        self._editor = editor
        self.search_field = ClassSearchField()
        self._search_action = QWidgetAction(self)
        self._search_action.setDefaultWidget(self.search_field)
        self._match_count = self._current_index = 0
        self.aboutToShow.connect(self._reset_search)
        self.search_field.textEdited.connect(self._list_matches)
        self.search_field.row_moved.connect(lambda offset: self._highlight_match(self._current_index + offset))
        self.search_field.accepted.connect(self._choose_match)
        self.search_field.cancelled.connect(self.close)

    def _reset_search(self) -> None:
        project = self._editor.project_controller.project
        self.search_field.clear()
        self.removeAction(self._search_action)
        self.clear()
        if project and len(project.classes) > _MAX_MENU_CLASS_COUNT:
            self.addAction(self._search_action)
            self.search_field.setFocus()
        self._list_matches("")

    def _list_matches(self, text: str) -> None:
        controller = self._editor.project_controller
        for action in self.actions():
            if action is not self._search_action:
                self.removeAction(action)
                action.deleteLater()
        classes = controller.project.ordered_classes if controller.project else []
        matches = rank_classes(classes, text, set(controller.annotation.class_ids.tolist()))
        for item in matches[:_MAX_MENU_CLASS_COUNT]:
            set_class = partial(self._editor.set_selection_class, item.id)
            self.addAction(create_swatch(item.colour), escape_menu_text(item.name), set_class)
        self._match_count = min(len(matches), _MAX_MENU_CLASS_COUNT)
        if (omitted_count := len(matches) - self._match_count) or not matches:
            note = f"Type to find {omitted_count:,} more" if matches else "No class matches"
            self.addAction(note).setEnabled(False)
        self._highlight_match(0 if text else -1)

    def _highlight_match(self, index: int) -> None:
        self._current_index = min(max(index, -1), self._match_count - 1)
        if self._current_index >= 0:
            self.setActiveAction(self.actions()[self._current_index + 1])
            self.search_field.setFocus()

    def _choose_match(self) -> None:
        if (action := self.activeAction()) and action is not self._search_action and action.isEnabled():
            while popup := QApplication.activePopupWidget():
                popup.close()
            action.trigger()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Send text to the search field, which loses the focus when the pointer moves over the menu."""
        is_text = event.key() == Qt.Key.Key_Backspace or (event.text() and event.text().isprintable())
        if is_text and self.search_field.isVisible():
            self.search_field.setFocus()
            self.search_field.keyPressEvent(event)
        else:
            super().keyPressEvent(event)
