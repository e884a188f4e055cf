"""The tool that selects, moves and reshapes existing objects."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter

from segstudio.core.geometry import GeometryKind
from segstudio.core.rasterize import PointF, rasterize_geometry
from segstudio.engine.masks.shape_handles import create_box_geometry
from segstudio.gui.annotate.tools.base_tool import ToolContext, get_rectangle_outline
from segstudio.gui.annotate.tools.object_move import ObjectMove
from segstudio.gui.annotate.tools.shape_tool import ShapeTool
from segstudio.gui.annotate.tools.tool_painting import MapToWidget

_HINTS_BY_KIND = {
    GeometryKind.MASK: "Drag it to move it. {objects.convert_to_polygon} gives this mask vertices to edit.",
    GeometryKind.POLYGON: "Drag a vertex, or click an edge to add one. Right-click deletes one. Drag inside to move.",
    GeometryKind.BOX: "Drag a handle to resize the box, or drag inside to move it.",
}
_MULTIPLE_SELECTION_HINT = "Drag one to move them all. A class's key reclasses them. Shift+drag selects more."
_SUGGESTION_HINT = "Click a suggestion to accept it, right-click to reject it. Drag a box to select several."
_SELECTED_SUGGESTION_HINT = "{suggestion.accept} accepts the selected suggestions, {suggestion.reject} rejects them."


class SelectTool(ShapeTool):
    """Selects objects by a click or a rubber band, and moves the selection by a drag that starts on it.

    A click on a suggestion accepts it, a right click rejects it, and Shift+click or a rubber band selects it.
    """

    TITLE, SHORTCUT_KEY = "Select", "I"
    HINT = "Click an object, or drag a box. Shift adds. A class's key reclasses the selection."
    HANDLE_KINDS = GeometryKind.POLYGON, GeometryKind.BOX

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._is_adding = self._starts_on_selection = False
        self._move: ObjectMove | None = None

    def handle_hover(self, point: PointF | None) -> None:
        super().handle_hover(point)
        if point and self.cursor == Qt.CursorShape.CrossCursor and self._is_on_selection(point):
            self.cursor = Qt.CursorShape.SizeAllCursor

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        self.is_context_menu_requested = False
        if is_removing:
            self._handle_right_press(point, deletes_ring=is_adding)
        elif is_adding or not self._press_handle(point):
            self.stroke_points = [point]
            self._is_adding, self._starts_on_selection = is_adding, not is_adding and self._is_on_selection(point)

    def handle_drag(self, point: PointF) -> None:
        if not (self.stroke_points and self._starts_on_selection):
            super().handle_drag(point)
            return
        if (
            self._move is None
            and self._exceeds_drag_threshold(point)
            and (records := self.editor.editable_selected_objects)
        ):
            self._move = ObjectMove(records, self.image_shape)
        if self._move:
            self._move.set_offset(point[0] - self.stroke_points[0][0], point[1] - self.stroke_points[0][1])

    def handle_release(self) -> None:
        if self._release_handle() or not self.stroke_points:
            return
        move, start, end = self._move, self.stroke_points[0], self.stroke_points[-1]
        is_rubber_band = self._exceeds_drag_threshold(end)
        self.cancel_gesture()
        if move:
            self.editor.move_selection(move.offset)
        elif is_rubber_band:
            self._select_in_box(start, end)
        else:
            self._select_at(start)

    def cancel_gesture(self) -> None:
        super().cancel_gesture()
        self._move, self._starts_on_selection = None, False

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        if self._move:
            self._move.paint(painter, map_to_widget)
        else:
            super().paint(painter, map_to_widget)

    @property
    def hint(self) -> str:
        suggestions = self._context.suggestions
        if suggestions.selected_ids:
            return _SELECTED_SUGGESTION_HINT
        if suggestions.records and not self.editor.selected_ids:
            return _SUGGESTION_HINT
        if record := self._get_only_selected_object():
            return _HINTS_BY_KIND[record.geometry.kind]
        return _MULTIPLE_SELECTION_HINT if len(self.editor.selected_ids) > 1 else self.HINT

    @property
    def outline(self) -> list[PointF]:
        return get_rectangle_outline(self.stroke_points)

    def _handle_right_press(self, point: PointF, deletes_ring: bool) -> None:
        """Delete the vertex at `point`, reject the suggestion there, or else request the object's context menu."""
        shape, handle = self._get_selected_shape(), self._find_handle(point)
        if not handle and (suggestion := self._context.suggestions.find_record_at(self.get_pixel_at(point))):
            self._context.suggestions.reject_records([suggestion])
        elif not (shape and handle and self._delete_vertex(shape, handle, deletes_ring)):
            self.is_context_menu_requested = True
            if not (handle or self._is_on_selection(point)):
                self.editor.select_objects(self._find_object_ids_at(point)[:1])

    def _select_in_box(self, start: PointF, end: PointF) -> None:
        """Select the objects and suggestions that have a pixel between those of `start` and `end`, inclusive."""
        corners = np.floor(np.minimum(start, end)).tolist(), (np.floor(np.maximum(start, end)) + 1).tolist()
        editor, box_mask = self.editor, rasterize_geometry(create_box_geometry(*corners), self.image_shape)
        left, top, right, bottom = box_mask.box
        annotation = editor.editable_annotation
        # Only the objects that cross the rubber band's border need a test of their pixels.
        is_inside = ((annotation.boxes[:, :2] >= (left, top)) & (annotation.boxes[:, 2:] <= (right, bottom))).all(
            axis=1
        )
        ids = set(annotation.ids[is_inside].tolist())
        ids |= {
            record.id
            for record in annotation.find_objects_in_box(box_mask.box)
            if record.id not in ids and record.mask & box_mask
        }
        suggestions = self._context.suggestions
        kept_suggestion_ids = suggestions.selected_ids if self._is_adding else frozenset()
        editor.select_objects(ids | editor.selected_ids if self._is_adding else ids)
        suggestions.select_records(kept_suggestion_ids | suggestions.find_ids_in_mask(box_mask))

    def _select_at(self, point: PointF) -> None:
        editor, hit_ids = self.editor, self._find_object_ids_at(point)
        self._active_handle, suggestions = None, self._context.suggestions
        suggestion = suggestions.find_record_at(self.get_pixel_at(point))
        if not self._is_adding:
            suggestions.select_records(())
        if suggestion and self._is_adding:
            suggestions.select_records(suggestions.selected_ids ^ {suggestion.id})
        elif suggestion:
            editor.select_objects(())
            suggestions.accept_records([suggestion])
        elif self._is_adding:
            editor.select_objects(editor.selected_ids ^ set(hit_ids[:1]))
        else:  # Repeated clicks cycle through the overlapping objects.
            next_index = next(
                (index + 1 for index, object_id in enumerate(hit_ids) if {object_id} == editor.selected_ids), 0
            )
            editor.select_objects((hit_ids[next_index:] or hit_ids)[:1])

    def _is_on_selection(self, point: PointF) -> bool:
        selected_ids = self.editor.selected_ids
        return bool(selected_ids) and not selected_ids.isdisjoint(self._find_object_ids_at(point))

    def _find_object_ids_at(self, point: PointF) -> list[int]:
        """Return the ids of the editable objects at `point`, the topmost first."""
        pixel = self.get_pixel_at(point)
        return [record.id for record in self.editor.editable_annotation.find_objects_at(*pixel)] if pixel else []
