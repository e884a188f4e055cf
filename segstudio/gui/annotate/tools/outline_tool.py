"""The base class of the tools that draw a closed outline: the polygon, the lasso and the scissors."""

from functools import partial

from PySide6.QtCore import Qt

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.mask import Mask
from segstudio.core.rasterize import PointF, rasterize_geometry, rasterize_polygon
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.polygon_operations import clip_geometry
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.tools.base_tool import Tool, ToolContext
from segstudio.gui.widgets.modifier_names import CTRL
from segstudio.services.project.outline_edits import OutlineMode, add_outline, subtract_outline

MODE_HELP_TEXTS: dict[str, str] = {
    OutlineMode.NEW: "Each outline makes a new object.",
    OutlineMode.ADD: "Add the outline to the selected object, or else to the one that it overlaps most (hold Shift).",
    OutlineMode.SUBTRACT: f"Remove the outline from the selected objects, or else from any (hold Alt, or {CTRL}click).",
}

# Many X11 window managers use Alt+click themselves, so Ctrl subtracts too.
_SUBTRACT_MODIFIERS = Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.ControlModifier
# Above this number of objects, the draft of a subtraction shows the whole outline, which is quicker to compute.
_MAX_DRAFT_OBJECT_COUNT = 50


class OutlineTool(Tool):
    """A tool whose outline becomes a polygon object, is added to an object, or is subtracted from objects."""

    OPTION_NAMES = ("outline_mode", "outline_overlap_policy")

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._mode_override: OutlineMode | None = None

    @property
    def mode(self) -> OutlineMode:
        """The mode of the outline in progress: that of a modifier key, or else that of the options bar."""
        return (self.stroke_points and self._mode_override) or self.editor.options.outline_mode

    def _update_mode_override(self, is_subtracting: bool, is_adding: bool) -> None:
        """Record the modifiers of a press. They apply until the outline is closed."""
        if is_subtracting or self.modifiers & _SUBTRACT_MODIFIERS:
            self._mode_override = OutlineMode.SUBTRACT
        elif is_adding:
            self._mode_override = OutlineMode.ADD
        elif not self.stroke_points:
            self._mode_override = None

    def _show_draft(self) -> None:
        """Show the pixels that closing `outline` would add or remove."""
        editor, mask = self.editor, rasterize_polygon(self.outline, self.image_shape)
        if is_erasing := bool(mask) and self.mode == OutlineMode.SUBTRACT:
            records = editor.selected_objects or editor.editable_annotation.find_objects_in_box(mask.box)
            if len(records) <= _MAX_DRAFT_OBJECT_COUNT:
                mask &= Mask.from_union(record.mask for record in records)
        editor.show_draft(mask, is_erasing)

    def _apply_outline(self, vertices: list[PointF]) -> None:
        """End the gesture, and apply the polygon with `vertices` in the current mode, as one undo entry."""
        editor, mode = self.editor, self.mode
        self.cancel_gesture()
        outline = clip_geometry(Geometry(GeometryKind.POLYGON, (tuple(vertices),)), self.image_shape)
        if len(vertices) < 3 or not (mask := rasterize_geometry(outline, self.image_shape)):
            return
        if mode == OutlineMode.SUBTRACT:
            subtract = partial(subtract_outline, outline=outline, ids=editor.selected_ids)
            if editor.apply_image_edit("Subtract", subtract) == []:
                scope = "selected" if editor.selected_ids else "editable"
                self._context.notifier.show_status(f"Nothing was subtracted: the outline covers no {scope} object.")
            return
        target = self._find_target(mask) if mode == OutlineMode.ADD else None
        add = partial(
            add_outline,
            outline=outline,
            target_id=target.id if target else None,
            overlap_policy=editor.options.outline_overlap_policy,
        )
        if (object_ids := editor.edit_image("Add to object" if target else self.TITLE, add)) == []:
            editor.report_mask_covered()
        elif object_ids:
            editor.select_objects(object_ids if mode == OutlineMode.ADD else ())

    def _find_target(self, mask: Mask) -> ObjectRecord | None:
        """Return the object to add `mask` to: the only selected one, or else the one that it overlaps most."""
        annotation = self.editor.editable_annotation
        selected_records = annotation.select_objects(self.editor.selected_ids)
        if len(selected_records) == 1:
            return selected_records[0]
        candidates = selected_records or annotation.find_objects_in_box(mask.box)
        target = max(candidates, key=lambda record: record.mask.compute_intersection_area(mask), default=None)
        return target if target and target.mask & mask else None


def describe_next_outline(editor: Editor) -> str:
    """Return which class or objects the next outline applies to, in the mode of the options bar."""
    if editor.options.outline_mode == OutlineMode.NEW:
        return f"Class: {editor.current_class.name}" if editor.current_class else ""
    if editor.options.outline_mode == OutlineMode.ADD:
        return "To the selection" if editor.selected_ids else "To the object beneath"
    return "From the selection" if editor.selected_ids else "From any object"
