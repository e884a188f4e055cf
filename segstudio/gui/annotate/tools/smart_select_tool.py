"""The Smart select tool, which turns gestures into prompts."""

import math
from functools import partial

from PySide6.QtGui import QPainter

from segstudio.core.rasterize import PointF
from segstudio.engine.cutout.apply_prompt import create_box_prompt, create_stroke_prompt
from segstudio.gui.annotate.tools.base_tool import Tool, ToolContext, get_rectangle_outline
from segstudio.gui.annotate.tools.cutout_controller import ClickAction
from segstudio.gui.annotate.tools.prompt_overlay import draw_preview, draw_prompts
from segstudio.gui.annotate.tools.tool_painting import MapToWidget
from segstudio.gui.widgets.key_hints import get_key_name

_SUGGESTION_HINT = "Click a suggestion to accept it, right-click to reject it. Then Shift+click adds to it."


def describe_next_click(context: ToolContext) -> str:
    """Return a hint that says what a left click does at the pointer. The options bar fits about 35 characters."""
    editor, preview = context.editor, context.hover_preview.preview
    action = context.cutout_controller.get_click_action(context.hover_preview.pixel)
    if context.cutout_controller.is_busy:
        return "Selecting…"  # The next click's meaning depends on the pending mask.
    if context.suggestions.hovered_record:
        return "Click: accept · right: reject"
    if action is ClickAction.REOPEN:
        return "Click: reopen this object"
    if action is ClickAction.ADD:
        return "Click: add to it · Enter: finish"
    hint = f"Click: new {editor.current_class.name if editor.current_class else 'object'}"
    if preview and preview.proposal_count > 1:
        hint += (
            f" · size {preview.proposal_index + 1}/{preview.proposal_count} ({get_key_name('annotate.cycle_proposal')})"
        )
    return hint


class SmartSelectTool(Tool):
    """Sends box, click and stroke prompts to the CutoutController, and the pointer's position to the HoverPreview."""

    TITLE, SHORTCUT_KEY = "Smart select", "C"
    HINT = (
        "Click, or drag a box. Shift adds, right-click removes. {annotate.cycle_proposal}: part, object, group. "
        "Enter finishes."
    )
    OPTION_NAMES = ("cutout_backend", "overlap_policy", "is_object_per_stroke")

    _box_end: PointF | None = None
    """Where the last box ended, until the pointer leaves. A preview there would outline the object's background."""

    def handle_hover(self, point: PointF | None) -> None:
        if point and self._box_end and math.dist(point, self._box_end) > 2 * self.hit_radius:
            self._box_end = None
        pixel = self.get_pixel_at(point) if point and not self._box_end else None
        self._context.hover_preview.set_pixel(None if self._context.suggestions.find_record_at(pixel) else pixel)

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        super().handle_press(point, is_removing, is_adding)
        self._is_foreground = not is_removing
        self._is_stroke = is_removing or is_adding
        self._proposal_index = self._context.hover_preview.get_proposal_index(self.get_pixel_at(point))
        self.handle_hover(None)

    def handle_release(self) -> None:
        points, controller = self.stroke_points, self._context.cutout_controller
        self.cancel_gesture()
        if not points:
            return
        pixel = self.get_pixel_at(points[0])
        if max(math.dist(points[0], point) for point in points) <= self.hit_radius / 2:
            if self._decide_on_suggestion(pixel):
                return
            if pixel and not (controller.resume_object_at(pixel) and self._is_foreground):
                self._submit_click(points[0])
        elif self._is_stroke:
            if pixel:
                controller.resume_object_at(pixel)
            width = max(self.hit_radius / 4, 1)
            controller.submit_prompt(
                partial(create_stroke_prompt, points=points, width=width, include=self._is_foreground)
            )
        else:
            self._box_end = points[-1]
            controller.submit_prompt(partial(create_box_prompt, corners=(*points[0], *points[-1])))

    def finish_object(self) -> None:
        self._context.cutout_controller.end_session()

    def undo_input(self) -> bool:
        return super().undo_input() or self._context.cutout_controller.undo_prompt()

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        super().paint(painter, map_to_widget)
        if self._context.view_state.is_overlay_visible:
            if preview := self._context.hover_preview.preview:
                draw_preview(painter, preview.outline, map_to_widget)
            controller = self._context.cutout_controller
            draw_prompts(painter, [*controller.queued_prompts, *controller.prompts], map_to_widget)

    @property
    def hint(self) -> str:
        return _SUGGESTION_HINT if self._context.suggestions.records else self.HINT

    @property
    def outline(self) -> list[PointF]:
        return (
            self.stroke_points if self.stroke_points and self._is_stroke else get_rectangle_outline(self.stroke_points)
        )

    def _decide_on_suggestion(self, pixel: tuple[int, int] | None) -> bool:
        """Accept the suggestion at `pixel`, or reject it for a right click, and return whether there is one.

        Shift+click, and a right click on the current object, correct that object instead.
        """
        suggestions, target = self._context.suggestions, self.editor.target_object
        if not (pixel and (record := suggestions.find_record_at(pixel))):
            return False
        if not self._is_foreground and not (target and target.mask.contains_pixel(*pixel)):
            suggestions.reject_records([record])
        elif self._is_stroke:
            return False
        else:
            self._context.cutout_controller.adopt_objects(suggestions.accept_records([record]))
        return True

    def _submit_click(self, point: PointF) -> None:
        self._context.cutout_controller.submit_prompt(
            lambda image: create_stroke_prompt(image, [point], 1, self._is_foreground)._replace(
                proposal_index=self._proposal_index
            ),
            may_start_object=not self._is_stroke,
        )
