"""The table of the current image's objects."""

import numpy as np
from PySide6.QtCore import QItemSelection, QItemSelectionModel, Qt, QTimer
from PySide6.QtGui import QResizeEvent, QShowEvent

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array
from segstudio.core.image import Image
from segstudio.core.records import ImageStatus, ObjectClass, ObjectRecord
from segstudio.engine.rendering.object_style import get_object_colour
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.object_commands import ObjectCommands
from segstudio.gui.annotate.views.panel_table import (
    CLASS_COLUMN,
    FLAGS_BY_COLUMN,
    HIDDEN_COLUMN,
    KEY_COLUMN,
    QUANTITY_COLUMN,
    ModelIndex,
    PanelModel,
    PanelTable,
    RowContent,
)
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.basic import format_tooltip
from segstudio.gui.widgets.key_hints import format_key_hint, get_key_name
from segstudio.gui.widgets.tables import get_selected_rows, select_rows
from segstudio.io.images.sample_images import is_sample_directory
from segstudio.services.project.attribute_edits import format_value
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.project.protection import get_object_numbers, match_visible_objects

_MIN_REVEALED_PIXELS = 24
_SUGGESTION_HINT = (
    "The dashed outlines are suggestions. With Select or Smart select, click one to accept it, or right-click to "
    "reject it.\n\n{suggestion.accept_and_finish} accepts all, and goes to the next image."
)
_OPEN_DIRECTORY_HINT = "To label your own images, choose File > Open folder."


class _ObjectModel(PanelModel):
    """One row for each object. `order` maps each row to its index in `annotation.objects`."""

    HEADINGS = ("No.", "Class", "Area (px)")
    NOUN, SWATCH_COLUMN = "object", KEY_COLUMN

    def __init__(self, view_state: ViewState) -> None:
        super().__init__()
        self._view_state = view_state
        self.annotation = Annotation()
        self.classes: dict[int, ObjectClass] = {}
        self.order: Array = np.empty(0, np.intp)
        self.sort_key = KEY_COLUMN, Qt.SortOrder.AscendingOrder

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self.sort_key = column, order
        values = self._compute_sort_values(column)
        self.order = np.argsort(values if order == Qt.SortOrder.AscendingOrder else -values, kind="stable")
        self.endResetModel()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.order)

    def get_row_content(self, row: int) -> RowContent:
        record = self.annotation.objects[object_index := self.order.item(row)]
        object_class, number = self.classes[record.class_id], get_object_numbers(self.annotation)[object_index]
        return RowContent(
            (f"{number}", object_class.name, f"{record.mask.area:,}"),
            get_object_colour(self._view_state.object_style, record.colour_key, record.class_id, self.classes),
            record.is_hidden or object_class.is_hidden,
            record.is_locked or object_class.is_locked,
        )

    def format_row_tooltip(self, row: int, column: int) -> str | None:
        record = self.annotation.objects[self.order[row]]
        lines = (f"{name}: {format_value(value)}" for name, value in record.attributes.items())
        return (
            format_tooltip("\n".join([self.classes[record.class_id].name, *lines])) if column == CLASS_COLUMN else None
        )

    def _compute_sort_values(self, column: int) -> Array:
        """Return an integer for each object, in whose ascending order `column` sorts them."""
        annotation = self.annotation
        if column == CLASS_COLUMN:
            class_ids, indices = np.unique(annotation.class_ids, return_inverse=True)
            names = [self.classes[class_id].name.casefold() for class_id in class_ids.tolist()]
            return np.argsort(np.argsort(names))[indices]
        if column in FLAGS_BY_COLUMN:
            return -(annotation.hidden_flags if column == HIDDEN_COLUMN else annotation.locked_flags).astype(np.int8)
        return annotation.areas if column == QUANTITY_COLUMN else get_object_numbers(annotation)


class ObjectList(PanelTable):
    """A sortable table of objects whose selection is synchronised with the editor's."""

    def __init__(self, editor: Editor, commands: ObjectCommands, state: AppState, camera: Camera) -> None:
        help_text = "Click an object to select and reveal it. Right-click for what can be done to it."
        super().__init__("Objects", help_text, model := _ObjectModel(state.view_state))
        self.object_model = model
        self._editor, self._camera, self._image_state = editor, camera, state.image_state
        self._is_syncing = self._has_suggestions = False
        self._shown_ids = editor.selected_ids
        header = self.horizontalHeader()
        header.setSortIndicator(*model.sort_key)
        header.setSelectionModel(QItemSelectionModel(model, self))
        self.setSortingEnabled(True)
        self.fit_column(QUANTITY_COLUMN, model.HEADINGS[QUANTITY_COLUMN])
        model.modelReset.connect(self._select_editor_rows)
        self.selectionModel().selectionChanged.connect(self._sync_selection_to_editor)
        # A click on the row of the object being drawn does not change the selection.
        self.clicked.connect(lambda: editor.select_objects(editor.selected_ids, is_explicit=True))
        self.flag_clicked.connect(
            lambda row, flag: commands.toggle_flag(flag, [model.annotation.objects[model.order[row]].id])
        )
        editor.project_controller.changed.connect(self._update_model)
        editor.changed.connect(self._sync_selection_from_editor)
        state.view_state.object_style_changed.connect(self.viewport().update)
        self._update_model()

    def set_has_suggestions(self, has_suggestions: bool) -> None:
        """Set whether an empty list explains the shown suggestions, instead of how to draw an object."""
        self._has_suggestions = has_suggestions
        self._update_placeholder_text()

    def select_adjacent_object(self, offset: int) -> None:
        """Select and reveal the next visible object in the list if `offset` is 1, or the previous if it is -1.

        The search wraps around, and starts at an end of the list if nothing is selected.
        """
        self._editor.project_controller.end_gesture()
        visible_indices, next_position = self._find_next_position(offset)
        if len(visible_indices):
            record = self.object_model.annotation.objects[visible_indices[next_position % len(visible_indices)]]
            self._editor.select_objects([record.id], is_explicit=True)
            self._reveal_object(record)

    def is_last_object_selected(self, offset: int) -> bool:
        """Return whether `select_adjacent_object(offset)` would wrap around."""
        visible_indices, next_position = self._find_next_position(offset)
        return next_position == len(visible_indices)

    def _find_next_position(self, offset: int) -> tuple[Array, int]:
        """Return the visible objects' indices in the direction `offset`, and the position there after the selection."""
        model = self.object_model
        order = model.order[::offset]
        visible_rows = np.flatnonzero(match_visible_objects(model.annotation, model.classes)[order])
        selected_rows = np.flatnonzero(model.annotation.match_ids(self._editor.selected_ids)[order])
        return order[visible_rows], int(np.searchsorted(visible_rows, selected_rows.max(initial=-1), "right"))

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Keep the selected row in view when the attribute form below takes its space."""
        super().resizeEvent(event)
        row_rect = self.visualRect(self.currentIndex())
        if self._shown_ids and row_rect.bottom() >= event.size().height() and row_rect.top() < event.oldSize().height():
            self.scrollTo(self.currentIndex())

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        QTimer.singleShot(0, self, self._scroll_to_selection)

    def _scroll_to_selection(self) -> None:
        """Scroll to the first selected row, unless a selected row is fully in view."""
        self.executeDelayedItemsLayout()  # After a model reset, this updates the scroll bar's range.
        if len(rows := get_selected_rows(self)):
            first_row, end_row = self.rowAt(0), self.rowAt(self.viewport().height())
            if end_row < 0:
                end_row = self.object_model.rowCount()
            if not ((rows >= first_row) & (rows < end_row)).any():
                self.scrollTo(self.object_model.index(int(rows.min()), KEY_COLUMN))

    def _update_model(self) -> None:
        project_controller, model = self._editor.project_controller, self.object_model
        content = (
            project_controller.annotation,
            dict(project_controller.project.classes) if project_controller.project else {},
        )
        if content != (model.annotation, model.classes):
            model.annotation, model.classes = content
            model.sort(*model.sort_key)
            max_number = get_object_numbers(model.annotation).max(initial=10)
            self.fit_column(KEY_COLUMN, "0" * len(str(max_number)), self.iconSize().width() + 20)
            area_texts = model.HEADINGS[QUANTITY_COLUMN], f"{model.annotation.areas.max(initial=0):,}"
            self.fit_column(QUANTITY_COLUMN, max(area_texts, key=self.fontMetrics().horizontalAdvance))
        self._update_placeholder_text()

    def _update_placeholder_text(self) -> None:
        text = _get_placeholder_text(self._editor.project_controller, self._image_state.image)
        self.placeholder_label.setText(format_key_hint(_SUGGESTION_HINT) if self._has_suggestions else text)

    def _sync_selection_from_editor(self) -> None:
        if self._editor.selected_ids != self._shown_ids:
            self._select_editor_rows()

    def _select_editor_rows(self) -> None:
        """Select the rows of the editor's selection, and scroll to them only if that selection has changed."""
        model, scroll_bar = self.object_model, self.verticalScrollBar()
        if self._is_syncing or model.annotation is not self._editor.project_controller.annotation:
            return
        scroll_position, is_new = scroll_bar.value(), self._editor.selected_ids != self._shown_ids
        self._is_syncing, self._shown_ids = True, self._editor.selected_ids
        is_selected = model.annotation.match_ids(self._shown_ids)[model.order]
        select_rows(self, is_selected)
        if is_selected.any():  # The arrow keys continue from the current row.
            self.setAutoScroll(False)
            index = model.index(int(is_selected.argmax()), KEY_COLUMN)
            self.selectionModel().setCurrentIndex(index, QItemSelectionModel.SelectionFlag.NoUpdate)
            self.setAutoScroll(True)
        if is_new:  # Deferred, because the table's size and scroll range may be out of date.
            QTimer.singleShot(0, self, self._scroll_to_selection)
        else:
            scroll_bar.setValue(scroll_position)
        self._is_syncing = False

    def _sync_selection_to_editor(self, *_: QItemSelection) -> None:
        """Select the objects of the selected rows, and move the camera to the object if there is exactly one."""
        if self._is_syncing:
            return
        annotation = self.object_model.annotation
        object_indices = self.object_model.order[get_selected_rows(self)]
        self._shown_ids = frozenset(annotation.ids[object_indices].tolist())
        self._editor.select_objects(self._shown_ids, is_explicit=True)
        if len(object_indices) == 1:
            self._reveal_object(annotation.objects[object_indices[0]])

    def _reveal_object(self, record: ObjectRecord) -> None:
        if record.mask:
            self._camera.reveal_box(*record.mask.box, _MIN_REVEALED_PIXELS * self.devicePixelRatioF())


def _get_placeholder_text(project_controller: ProjectController, image: Image | None) -> str:
    """Return the hint to show in place of an empty object table."""
    if project_controller.error_message or project_controller.image_change_status == ImageChange.RESIZED:
        return "The objects cannot be shown. The bar above the image says why."
    if image is None:
        return (
            "Choose an image in the filmstrip, or File > Open folder."
            if project_controller.project
            else _OPEN_DIRECTORY_HINT
        )
    if image.path is None:
        return "A pasted image cannot be labelled. Save it as a file, and open that."
    if project_controller.image_record and project_controller.image_record.status == ImageStatus.EMPTY:
        return "This image is marked as having nothing to label. Drawing an object takes that back."
    instructions = "Click an object with Smart select, or draw it with another tool. Enter finishes the object."
    if is_sample_directory(image.path.parent):
        return f"{instructions}\n\nThis is a sample. {_OPEN_DIRECTORY_HINT}"
    return f"{instructions}\n\nNothing to label here? {get_key_name('annotate.finish_image')} marks the image as empty."
