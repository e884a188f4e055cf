"""The brush and the eraser, and the base class of tools that accumulate a mask during a drag."""

from PySide6.QtGui import QPainter

from segstudio.core import rasterize
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.rasterize import PointF
from segstudio.core.records import SuggestionRecord
from segstudio.gui.annotate.tools.base_tool import Tool
from segstudio.gui.annotate.tools.tool_painting import MapToWidget, draw_circle
from segstudio.gui.widgets.modifier_names import CTRL


class StrokeTool(Tool):
    """A tool that accumulates a mask while the button is held, and commits it as one edit on release."""

    IS_ERASER = False
    IS_EXACT = True
    """Whether the user draws the mask. Specks are removed when a computed mask is applied."""

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        super().handle_press(point, is_removing, is_adding)
        self.editor.show_draft(EMPTY_MASK, is_removing or self.IS_ERASER)
        self.handle_drag(point)

    def handle_drag(self, point: PointF) -> None:
        if self.stroke_points:
            self.editor.show_draft(
                self._extend_mask(self.editor.draft, self.stroke_points[-1], point), self.editor.is_draft_erasing
            )
            self.stroke_points.append(point)

    def handle_release(self) -> None:
        mask = self.editor.draft if self.stroke_points else EMPTY_MASK
        erases = self.editor.is_draft_erasing
        suggestion = self._find_suggestion_to_correct(mask, erases) if mask else None
        self.cancel_gesture()
        project = self.editor.project_controller.project
        accepted_ids = self._context.suggestions.accept_records([suggestion]) if suggestion else []
        acceptance = project.undo_stack[-1] if project and accepted_ids else None
        if accepted_ids:
            self.editor.select_objects(accepted_ids)
        if mask and erases:
            self.editor.erase_mask(mask, exact=self.IS_EXACT)
        elif mask:
            self.editor.paint_stroke(self.TITLE, mask, exact=self.IS_EXACT)
        if project and acceptance and len(project.undo_stack) > 1 and project.undo_stack[-2] is acceptance:
            project.merge_last_undo_entries(keeps_later_title=True)

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        if self.pointer_point and "brush_width" in self.OPTION_NAMES:
            x, y = (value // 1 + 0.5 for value in self.pointer_point)
            centre = map_to_widget(x, y)
            draw_circle(painter, centre, map_to_widget(x + self._stroke_width / 2, y).x() - centre.x())

    @property
    def _stroke_width(self) -> float:
        """The brush width in image pixels, scaled by the pen pressure."""
        return max(self.editor.options.brush_width * self.brush_scale * self.pressure, 1)

    def _find_suggestion_to_correct(self, mask: Mask, erases: bool) -> SuggestionRecord | None:
        """Return the propagated suggestion that the stroke `mask` erases from, or starts on with the same class."""
        editor, suggestions = self.editor, self._context.suggestions
        if editor.selected_ids or editor.options.is_object_per_stroke or not self.IS_EXACT:
            return None
        if erases:
            touched_ids = suggestions.find_ids_in_mask(mask)
            records = (record for record in suggestions.records if record.is_propagated and record.id in touched_ids)
            return max(records, key=lambda record: record.mask.compute_intersection_area(mask), default=None)
        record, object_class = (
            suggestions.find_record_at(self.get_pixel_at(self.stroke_points[0])),
            editor.current_class,
        )
        return (
            record if record and record.is_propagated and object_class and record.class_id == object_class.id else None
        )

    def _extend_mask(self, mask: Mask, start: PointF, end: PointF) -> Mask:
        """Return `mask` plus the pixels that a pointer move from `start` to `end` covers."""
        return mask | rasterize.rasterize_stroke(start, end, self._stroke_width, self.image_shape)


class BrushTool(StrokeTool):
    """Paints with a round brush, or erases with the right button."""

    TITLE, SHORTCUT_KEY = "Brush", "B"
    HINT = f"Paint; the right button erases. Enter finishes the object. [ and ] or {CTRL}wheel set the size."
    OPTION_NAMES = ("brush_width", "overlap_policy", "is_object_per_stroke")


class EraserTool(StrokeTool):
    """Erases with a round brush."""

    TITLE, SHORTCUT_KEY = "Eraser", "E"
    HINT = "Erases from the selected objects, or from any if none is selected."
    OPTION_NAMES = ("brush_width",)
    IS_ERASER = True
