"""The Classes section of the side panel: each class with its key, its count on this image, and its flags."""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QAbstractItemView, QColorDialog, QMenu, QPushButton, QWidget

from segstudio.core.annotation import Annotation
from segstudio.core.records import ObjectClass
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.object_commands import FLAG_VERBS
from segstudio.gui.annotate.views.class_search import MAX_UNRANKED_COUNT, ClassSearchField, rank_classes
from segstudio.gui.annotate.views.panel_table import (
    CLASS_COLUMN,
    KEY_COLUMN,
    LOCKED_COLUMN,
    QUANTITY_COLUMN,
    ModelIndex,
    PanelModel,
    PanelTable,
    Role,
    RowContent,
    SectionHeader,
    stack_widgets,
)
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_row, format_tooltip, set_help_text
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.services.project import class_edits, display_edits
from segstudio.services.project.project import Transaction, UndoEntry

_EMPTY_HINT = "Add a class for each kind of thing that you will label, such as car or nucleus."


class _ClassModel(PanelModel):
    """One row for each class that matches the search. The shortcut key and the name are editable."""

    NOUN, SWATCH_COLUMN, MUTED_COLUMNS = "class", CLASS_COLUMN, (KEY_COLUMN,)

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._project_controller = editor.project_controller
        self._annotation = Annotation()
        self.classes: list[ObjectClass] = []
        self.object_counts: Counter[int] = Counter()
        """The number of objects on the current image, by class id."""

    def reload_classes(self, search_text: str, is_editing: bool) -> None:
        """Reload the classes that match `search_text`, resetting the model only if their ids or order changed.

        While `is_editing`, only added or removed classes are reloaded, because a reload discards the typed text.
        """
        project, annotation = self._project_controller.project, self._project_controller.annotation
        if annotation is not self._annotation:
            class_ids, counts = (values.tolist() for values in np.unique_counts(annotation.class_ids))
            self._annotation, self.object_counts = annotation, Counter(dict(zip(class_ids, counts, strict=True)))
        classes = rank_classes(project.ordered_classes if project else [], search_text, self.object_counts)
        if is_editing and {item.id for item in classes} == {item.id for item in self.classes}:
            return
        if [object_class.id for object_class in classes] != [object_class.id for object_class in self.classes]:
            self.beginResetModel()
            self.classes = classes
            self.endResetModel()
        elif classes:
            self.classes = classes
            self.dataChanged.emit(self.index(0, 0), self.index(len(classes) - 1, LOCKED_COLUMN))

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.classes)

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if index.column() <= CLASS_COLUMN else flags

    def get_row_content(self, row: int) -> RowContent:
        object_class = self.classes[row]
        object_count = self.object_counts[object_class.id]
        texts = object_class.shortcut_key, object_class.name, f"{object_count:,}" if object_count else ""
        return RowContent(texts, object_class.colour, object_class.is_hidden, object_class.is_locked)

    def format_row_tooltip(self, row: int, column: int) -> str | None:
        if (project := self._project_controller.project) is None:
            return None
        object_class = self.classes[row]
        areas = self._annotation.areas[self._annotation.class_ids == object_class.id]
        object_count, area = project.class_counts[object_class.id], project.class_areas[object_class.id]
        return format_tooltip(
            f"{object_class.name}\nOn this image: {format_count(len(areas), 'object')}, {areas.sum():,} px\n"
            f"In the whole project: {format_count(object_count, 'object')}, {area:,} px\n"
            "Double-click the name or the key to change it."
        )

    def setData(self, index: ModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        class_id = self.classes[index.row()].id
        is_key = index.column() == KEY_COLUMN
        change = class_edits.set_class_key if is_key else class_edits.rename_class
        if value != self.data(index):
            self._project_controller.apply_edit(
                "Change a key" if is_key else "Rename a class", lambda transaction: change(transaction, class_id, value)
            )
        return True


class ClassList(QWidget):
    """The class table with its search field, and the commands that edit the highlighted class."""

    def __init__(self, editor: Editor, notifier: Notifier, focus_canvas: Callable[[], None]) -> None:
        """Build the table. `focus_canvas` is called to return the keyboard focus to the canvas."""
        super().__init__()
        self._editor, self._notifier, self._focus_canvas = editor, notifier, focus_canvas
        self._is_searching = False
        self._shown_class_id: int | None = None
        self._click_entry: UndoEntry | None = None
        """The undo entry with which the last click on a class gave it to the selected objects."""
        self.model = _ClassModel(editor)
        self.table = PanelTable("Classes", "Click a class, or press its key, to paint with it.", self.model)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.setEditTriggers(
            QAbstractItemView.EditTrigger.DoubleClicked | QAbstractItemView.EditTrigger.EditKeyPressed
        )
        self.table.fit_column(KEY_COLUMN, "0", 18)
        self.header = SectionHeader("Classes", "Rename, recolour, reorder or delete the highlighted class.")
        self.add_button = set_help_text(
            QPushButton("Add"), "Add class", "Make a class, and name it ({annotate.new_class})."
        )
        self.add_button.setProperty("role", "small")
        self.header.add_button(self.add_button)
        self.search_field = ClassSearchField()
        self.search_field.setProperty("role", "small")
        self._search_row = create_row(self.search_field)
        self._search_row.setContentsMargins(8, 1, 8, 4)
        stack_widgets(self, self.header, self._search_row, self.table, stretched_widget=self.table)
        self._connect_signals()
        self._update_table()

    @property
    def highlighted_class(self) -> ObjectClass | None:
        """The class of the current row: the editor's, unless the keyboard or a right click has moved the row."""
        row = self.table.currentIndex().row()
        return self.model.classes[row] if row >= 0 else None

    def set_menu(self, menu: QMenu) -> None:
        """Use `menu` for the header's button, and as the context menu of the rows."""

        def show_context_menu(position: QPoint) -> None:
            menu.popup(self.table.viewport().mapToGlobal(position))

        self.header.set_menu(menu)
        self.table.customContextMenuRequested.connect(show_context_menu)
        # Deferred, because a menu hides before it triggers the chosen action.
        menu.aboutToHide.connect(lambda: QTimer.singleShot(0, self, self._update_table))

    def add_class(self) -> None:
        """Add a class and make it current: the one in the search field, or else one whose default name is edited."""
        if name := self.search_field.text().strip():
            self._choose_named_class(name)
            return

        def add_numbered_class(transaction: Transaction) -> ObjectClass:
            existing_names = {object_class.name for object_class in transaction.project.classes.values()}
            return class_edits.add_class(
                transaction,
                next(name for n in count(len(existing_names) + 1) if (name := f"class {n}") not in existing_names),
            )

        self._end_search()  # This moves the focus, so an open cell editor commits its text.
        if new_class := self._editor.project_controller.apply_edit("Add a class", add_numbered_class):
            self._editor.select_objects(())
            self._editor.select_class(new_class.id)
            self.rename_class()

    def start_search(self) -> None:
        """Show the search field, and give it the keyboard focus."""
        self._is_searching = True
        self._update_table()
        self.search_field.setFocus()
        self.search_field.selectAll()

    def rename_class(self) -> None:
        """Start editing the name of the highlighted class."""
        if self.highlighted_class and self.table.state() != self.table.State.EditingState:
            self.table.edit(self.table.currentIndex().siblingAtColumn(CLASS_COLUMN))

    def move_class(self, offset: int) -> None:
        """Move the highlighted class by `offset` positions in the project's order."""
        self._edit_class(self.highlighted_class, "Move a class", class_edits.move_class, offset)

    def toggle_flag(self, flag: str, object_class: ObjectClass | None = None) -> None:
        """Invert `flag` for `object_class`, by default the highlighted class."""
        if object_class := object_class or self.highlighted_class:
            is_set = getattr(object_class, flag)
            title = f"{FLAG_VERBS[flag][is_set]} the class {object_class.name}"
            self._edit_class(object_class, title, display_edits.set_class_flag, flag, not is_set)

    def delete_class(self) -> None:
        """Delete the highlighted class with its objects."""
        project, object_class = self._editor.project_controller.project, self.highlighted_class
        if project and object_class:
            object_count_text = format_count(project.class_counts[object_class.id], "object")
            self._edit_class(object_class, f"Delete the class {object_class.name}", class_edits.delete_class)
            if object_class.id not in project.classes:
                self._notifier.show_status(
                    f"Deleted {object_class.name} and its {object_count_text}. "
                    f"{get_key_name('edit.undo')} brings them back."
                )

    def show_colour_dialog(self) -> None:
        """Open a dialog that recolours the highlighted class."""
        if object_class := self.highlighted_class:
            dialog = QColorDialog(QColor(object_class.colour), self)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.colorSelected.connect(
                lambda colour: self._edit_class(
                    object_class, "Recolour a class", class_edits.recolour_class, colour.rgb()
                )
            )
            dialog.open()

    def _connect_signals(self) -> None:
        table, field = self.table, self.search_field
        self.add_button.clicked.connect(self.add_class)
        for signal in (table.clicked, table.activated):
            signal.connect(self._choose_highlighted_class)
        table.doubleClicked.connect(self._undo_first_click)
        field.accepted.connect(self._accept_search)
        table.flag_clicked.connect(lambda row, flag: self.toggle_flag(flag, self.model.classes[row]))
        table.flag_clicked.connect(self._restore_canvas_focus)
        table.itemDelegate().closeEditor.connect(lambda: QTimer.singleShot(0, self, self._restore_canvas_focus))
        field.textEdited.connect(self._show_matches)
        field.cancelled.connect(self._end_search)
        field.row_moved.connect(lambda offset: self._highlight_row(table.currentIndex().row() + offset))
        for change_signal in (self._editor.changed, self._editor.project_controller.changed):
            change_signal.connect(self._update_table)

    def _choose_highlighted_class(self) -> None:
        if (object_class := self.highlighted_class) and self.table.state() != QAbstractItemView.State.EditingState:
            previous_entry = self._get_last_undo_entry()
            self._editor.select_class(object_class.id)
            self._click_entry = entry if (entry := self._get_last_undo_entry()) is not previous_entry else None
            self._end_search()

    def _undo_first_click(self) -> None:
        """Restore the selected objects' class, because a double click only edits the cell."""
        if self._click_entry and self._click_entry is self._get_last_undo_entry():
            self._editor.project_controller.undo()
            self._notifier.show_status("")
        self._click_entry = None

    def _get_last_undo_entry(self) -> UndoEntry | None:
        project = self._editor.project_controller.project
        return project.undo_stack[-1] if project and project.undo_stack else None

    def _accept_search(self) -> None:
        if not self.model.classes and (name := self.search_field.text().strip()):
            self._choose_named_class(name)
        else:
            self._choose_highlighted_class()

    def _choose_named_class(self, name: str) -> None:
        """Select the class `name`, adding it if it does not exist. An invalid `name` stays in the search field."""
        if object_class := self._editor.project_controller.apply_edit(
            "Add a class", lambda transaction: class_edits.get_or_add_class(transaction, name)
        ):
            self._editor.select_class(object_class.id)
            self._end_search()

    def _show_matches(self) -> None:
        self._update_table()
        self._highlight_row(0)

    def _end_search(self) -> None:
        self._focus_canvas()
        self._is_searching = False
        self.search_field.clear()
        self._update_table()

    def _restore_canvas_focus(self) -> None:
        if self.table.state() != QAbstractItemView.State.EditingState:
            self._focus_canvas()
            self._update_table()

    def _highlight_row(self, row: int) -> None:
        if 0 <= row < len(self.model.classes) and row != self.table.currentIndex().row():
            self.table.setCurrentIndex(self.model.index(row, CLASS_COLUMN))

    def _update_table(self) -> None:
        project, text = self._editor.project_controller.project, self.search_field.text()
        class_count, old_ids = len(project.classes) if project else 0, [item.id for item in self.model.classes]
        self.model.reload_classes(text, is_editing=self.table.state() == QAbstractItemView.State.EditingState)
        self.table.placeholder_label.setText(
            f"No class matches. Enter adds the class “{text.strip()}”." if text.strip() else _EMPTY_HINT
        )
        self.table.fit_column(QUANTITY_COLUMN, f"{max(self.model.object_counts.values(), default=0):,}")
        self._search_row.setVisible(class_count > MAX_UNRANKED_COUNT or self._is_searching or bool(text))
        self.header.summary_label.setText(f"{class_count:,}" if class_count > MAX_UNRANKED_COUNT else "")
        ids, current_class = [item.id for item in self.model.classes], self._editor.current_class
        if current_class and not text and self.table.state() != QAbstractItemView.State.EditingState:
            self._highlight_row(ids.index(current_class.id))
            if ids != old_ids and current_class.id == self._shown_class_id:
                self.table.scrollToTop()  # The classes on this image are listed first.
            self._shown_class_id = current_class.id

    def _edit_class(
        self, object_class: ObjectClass | None, title: str, change: Callable[..., None], *arguments: Any
    ) -> None:
        """Call `change(transaction, object_class.id, *arguments)` as one undo entry named `title`."""
        if object_class:
            self._editor.project_controller.apply_edit(
                title, lambda transaction: change(transaction, object_class.id, *arguments)
            )
