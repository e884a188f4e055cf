"""The link between the selected rows and the selection on the image."""

import weakref
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QObject, Signal

from segstudio.core.arrays import Array, Bools
from segstudio.core.records import ImageKey
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.measurements.source import RowSource
from segstudio.gui.state.app_state import AppState

_MIN_REVEAL_SIZE = 12


class RowSelection(QObject):
    """Maps rows to the selected regions or objects, and back. Selected objects may be on several images."""

    changed = Signal()

    def __init__(
        self, source: RowSource, state: AppState, workspace: AnnotateWorkspace, camera: Camera, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._source, self._comparison, self._camera = source, state.comparison, camera
        self._workspace, self._editor = workspace, workspace.editor
        self._project_controller = workspace.project_controller
        self._object_ids: Array = np.zeros(0, np.int64)
        self._row_labels: Array = np.zeros(0, np.int32)
        self._labelled_rows: Callable[[], object] = lambda: None
        """A weak reference to the rows whose region labels `_row_labels` caches."""
        self._pending_key: ImageKey | None = None
        """The image that is being opened to reveal the selection."""
        self._editor_ids: frozenset[int] = frozenset()
        state.comparison.selection_changed.connect(self.changed)
        state.image_state.image_ready.connect(self._on_image_ready)
        workspace.editor.changed.connect(self._adopt_editor_selection)
        workspace.project_controller.about_to_close.connect(self._clear_objects)

    def compute_flags(self) -> Bools:
        """Return whether each of the source's rows is selected."""
        rows = self._source.rows
        if not rows.count:
            return np.zeros(0, bool)
        if rows.run is None:
            return np.isin(rows.table["id"], self._object_ids)
        # The labels of the rows are those of the source run while a step is omitted, so points identify them.
        run = rows.run.source_run or rows.run
        if self._labelled_rows() is not rows:
            self._labelled_rows = weakref.ref(rows)
            self._row_labels = run.result.partition.get_labels_at(self._get_inside_points())
        return self._comparison.data.compute_selection_flags(run)[self._row_labels]

    def select_rows(self, is_selected: Bools) -> None:
        """Select the regions or objects of the rows where `is_selected` is True."""
        rows = self._source.rows
        if rows.run:
            self._comparison.set_selection(self._get_inside_points(is_selected))
        elif rows.count:
            self._object_ids = rows.table["id"][is_selected]
            self._update_editor()

    def reveal_selection(self) -> None:
        """Open the image of the selected rows unless one is on this image, and bring a single one into view."""
        rows, indices = self._source.rows, np.flatnonzero(self.compute_flags())
        if not len(indices):
            return
        if rows.run is None:
            image_key = ImageKey(rows.table["image"][indices[0]], int(rows.table["plane"][indices[0]]))
            if not self._editor_ids and image_key != self._project_controller.image_key:
                self._pending_key = image_key
                self._workspace.navigator.go_to_image(image_key)
                return
        if len(indices) == 1:
            x0, y0, x1, y1 = (int(rows.table[edge][indices[0]]) for edge in ("x0", "y0", "x1", "y1"))
            self._camera.reveal_box(x0, y0, x1, y1, _MIN_REVEAL_SIZE)

    def _get_inside_points(self, index: Bools | slice = slice(None)) -> Array:
        points = np.column_stack([self._source.rows.table[name][index] for name in ("inside_x", "inside_y")])
        return self._comparison.convert_points_to_image(points)

    def _update_editor(self) -> None:
        annotation = self._project_controller.annotation
        self._editor_ids = frozenset(annotation.ids[np.isin(annotation.ids, self._object_ids)].tolist())
        self._editor.select_objects(self._editor_ids, is_explicit=True)
        self.changed.emit()

    def _adopt_editor_selection(self) -> None:
        """Replace the selected objects with the editor's if it has changed them."""
        if self._editor.selected_ids != self._editor_ids:
            self._editor_ids = self._editor.selected_ids
            self._object_ids = np.fromiter(self._editor_ids, np.int64)
            self.changed.emit()

    def _on_image_ready(self) -> None:
        """Select this image's objects among the selected ones, and reveal them if the image was opened for that."""
        is_revealing, self._pending_key = self._project_controller.image_key == self._pending_key, None
        if len(self._object_ids):
            self._update_editor()
            if is_revealing and self._editor_ids:
                self.reveal_selection()

    def _clear_objects(self) -> None:
        self._object_ids, self._pending_key = self._object_ids[:0], None
