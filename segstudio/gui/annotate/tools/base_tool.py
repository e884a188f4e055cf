"""The base class of the pointer tools.

Points are (x, y) in image coordinates, and may lie outside the image.
"""

import math
from typing import ClassVar, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter

from segstudio.core.mask import EMPTY_MASK
from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.mask_transforms import MaskTransformer
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.annotate.tools.cutout_controller import CutoutController
from segstudio.gui.annotate.tools.hover_preview import HoverPreview
from segstudio.gui.annotate.tools.live_wire_loader import LiveWireLoader
from segstudio.gui.annotate.tools.region_index_loader import RegionIndexLoader
from segstudio.gui.annotate.tools.tool_painting import MapToWidget, draw_polyline
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.state.view_state import ViewState


class ToolContext(NamedTuple):
    """The objects that a pointer tool acts on."""

    editor: Editor
    mask_transformer: MaskTransformer
    cutout_controller: CutoutController
    hover_preview: HoverPreview
    notifier: Notifier
    view_state: ViewState
    image_state: ImageState
    live_wire_loader: LiveWireLoader
    region_index_loader: RegionIndexLoader
    suggestions: ShownSuggestions


class Tool:
    """The base class of pointer tools, for an image whose `image_shape` is (height, width).

    `TITLE`, `SHORTCUT_KEY` and `HINT` describe the tool to the user. `OPTION_NAMES` lists the ToolOptions fields that
    it uses.
    """

    TITLE = SHORTCUT_KEY = HINT = ""
    OPTION_NAMES: ClassVar[tuple[str, ...]] = ()

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        self._context = context
        self.editor = context.editor
        self.image_shape = image_shape
        self.stroke_points: list[PointF] = []
        """The points of the gesture in progress. Empty between gestures."""
        self.hit_radius = 1.0
        """The distance within which two points count as the same, in image pixels at the current zoom."""
        self.brush_scale = 1.0
        """Image pixels per unit of the brush width. On a slide below 100% zoom, that unit is the screen pixel."""
        self.pointer_point: PointF | None = None
        """The position of the mouse pointer while `paint` runs, or None if it is outside the view."""
        self.modifiers = Qt.KeyboardModifier.NoModifier
        """The modifier keys that were held when the button was pressed, until it is released."""
        self.pressure = 1.0
        """The pen pressure, from 0 to 1. It is 1 for a mouse."""
        self.cursor = Qt.CursorShape.CrossCursor
        """The mouse cursor, which the view reads after each event."""
        self.is_context_menu_requested = False
        """Whether the view requests the objects' context menu when the pressed button is released."""

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        """Start a gesture at `point`. `is_removing` is set for the right button, and `is_adding` for Shift."""
        self.stroke_points = [point]

    def handle_drag(self, point: PointF) -> None:
        """Extend the gesture to `point`."""
        if self.stroke_points:
            self.stroke_points.append(point)

    def handle_release(self) -> None:
        """Handle the release of the mouse button."""
        self.cancel_gesture()

    def handle_double_click(self, point: PointF) -> bool:
        """Handle the second press of a left double click. If this returns False, `handle_press` receives it."""
        return False

    def commit_gesture(self) -> None:
        """Commit the gesture in progress, because the tool, the image or the workspace is about to change."""
        self.handle_release()

    def handle_tool_change(self) -> None:
        """Handle the user's change to another tool, which is already the editor's current one."""

    def handle_hover(self, point: PointF | None) -> None:
        """Handle a move to `point` with no button held. `point` is None when the pointer leaves the view."""

    def handle_scroll(self, step_count: int) -> None:
        """Handle `step_count` steps of Shift+wheel."""

    def finish_object(self) -> None:
        """Finish the current object, so that the next gesture starts a new one."""
        self.editor.select_objects(())

    def delete_handle(self) -> bool:
        """Delete the vertex that is hovered or active, and return whether there is one."""
        return False

    def nudge_handle(self, dx: int, dy: int) -> bool:
        """Move the active vertex or handle by (`dx`, `dy`) pixels, and return whether there is one."""
        return False

    def undo_input(self) -> bool:
        """Undo input that is not yet in the project's undo history, and return whether there was any."""
        was_drawing = self.has_gesture
        self.cancel_gesture()
        return was_drawing

    def cancel_gesture(self) -> None:
        """Discard the gesture in progress and its draft mask."""
        self.stroke_points = []
        self.editor.show_draft(EMPTY_MASK)

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        """Draw the tool's overlay with the anti-aliasing `painter`. The default draws `outline`."""
        draw_polyline(painter, self.outline, map_to_widget)

    @property
    def has_gesture(self) -> bool:
        """Whether there is input in progress that Esc would cancel."""
        return bool(self.stroke_points)

    @property
    def hint(self) -> str:
        """The usage hint for the present selection."""
        return self.HINT

    @property
    def outline(self) -> list[PointF]:
        """The polyline to draw over the image."""
        return []

    def get_pixel_at(self, point: PointF) -> tuple[int, int] | None:
        """Return the (x, y) pixel that contains `point`, or None if it is outside the image."""
        x, y = math.floor(point[0]), math.floor(point[1])
        return (x, y) if 0 <= x < self.image_shape[1] and 0 <= y < self.image_shape[0] else None


def get_rectangle_outline(stroke_points: list[PointF]) -> list[PointF]:
    """Return the closed rectangle whose opposite corners are the first and last of `stroke_points`."""
    if len(stroke_points) < 2:
        return []
    (x0, y0), (x1, y1) = stroke_points[0], stroke_points[-1]
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]
