"""The base class of the tools that edit the selected polygon or box by its handles."""

import math
from typing import ClassVar, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.rasterize import PointF, rasterize_geometry
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.shape_handles import (
    BOX_HANDLE_SIDES,
    BoxHandles,
    Handle,
    PolygonHandles,
    ShapeHandles,
    create_handles,
)
from segstudio.gui.annotate.tools.base_tool import Tool, ToolContext
from segstudio.gui.annotate.tools.shape_painting import OutlineOverlay, draw_handles, draw_highlighted_handle
from segstudio.gui.annotate.tools.tool_painting import MapToWidget

_Cursor = Qt.CursorShape
_VERTEX_DECIMALS = 2  # Finer than a screen pixel at the maximum zoom.
_DRAG_THRESHOLD_FRACTION = 0.5  # Of the hit radius.


class SelectedShape(NamedTuple):
    """A selected polygon or box, with the data for hit tests and painting."""

    record: ObjectRecord
    handles: ShapeHandles
    overlay: OutlineOverlay


class HandleDrag(NamedTuple):
    """A pressed handle of `shape`, and its `target` position, which is None until the drag threshold is exceeded."""

    shape: SelectedShape
    handle: Handle
    target: PointF | None = None


class ShapeTool(Tool):
    """Shows the handles of the selected object, if it is the only one and its kind is in `HANDLE_KINDS`.

    Dragging a handle reshapes the object on release. Clicking a handle activates it for the keyboard.
    """

    HANDLE_KINDS: ClassVar[tuple[GeometryKind, ...]] = ()

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._cached_shape: SelectedShape | None = None
        self._hover_point: PointF | None = None
        self._active_handle: Handle | None = None
        self._handle_drag: HandleDrag | None = None

    def handle_hover(self, point: PointF | None) -> None:
        self._hover_point = point
        shape, handle = self._get_selected_shape(), self._find_handle(point)
        if shape is None or handle is None:
            self.cursor = _Cursor.CrossCursor
        elif isinstance(shape.handles, BoxHandles):
            self.cursor = _get_resize_cursor(*BOX_HANDLE_SIDES[handle.point_index])
        else:
            self.cursor = _Cursor.ArrowCursor

    def handle_double_click(self, point: PointF) -> bool:
        # The first click may have selected the polygon, so the second must not insert a vertex.
        return bool((handle := self._find_handle(point)) and handle.is_on_edge)

    def handle_drag(self, point: PointF) -> None:
        if (drag := self._handle_drag) is None:
            super().handle_drag(point)
        elif drag.target or self._exceeds_drag_threshold(point):
            (start_x, start_y), (x, y) = self.stroke_points[0], drag.handle.point
            target = self._snap_point((x + point[0] - start_x, y + point[1] - start_y), drag.shape.record.geometry.kind)
            self._handle_drag = drag._replace(target=target)

    def cancel_gesture(self) -> None:
        super().cancel_gesture()
        self._handle_drag = None

    def delete_handle(self) -> bool:
        shape, handle = self._get_selected_shape(), self._find_handle(self._hover_point)
        handle = handle if handle and not handle.is_on_edge else self._active_handle
        return bool(shape and handle and self._delete_vertex(shape, handle))

    def nudge_handle(self, dx: int, dy: int) -> bool:
        shape = self._get_selected_shape()
        if shape is None or (handle := self._active_handle) is None:
            return False
        self._move_handle(shape, handle, self._clamp_point((handle.point[0] + dx, handle.point[1] + dy)))
        if shape := self._get_selected_shape():
            x, y = shape.handles.points[handle.point_index].tolist()
            self._active_handle = Handle(handle.point_index, (x, y))
        return True

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        super().paint(painter, map_to_widget)
        if (drag := self._handle_drag) and drag.target:
            geometry = drag.shape.handles.move_handle(drag.handle, drag.target)
            OutlineOverlay.from_geometries([geometry]).paint(painter, map_to_widget, has_vertices=True)
            if geometry.kind == GeometryKind.POLYGON:
                draw_highlighted_handle(painter, drag.target, map_to_widget, has_plus=False)
        elif shape := self._get_selected_shape():
            shape.overlay.paint(painter, map_to_widget)
            draw_handles(painter, shape.handles.points, map_to_widget)
            for handle in filter(None, (self._active_handle, self._find_handle(self._hover_point))):
                draw_highlighted_handle(painter, handle.point, map_to_widget, handle.is_on_edge)

    def _get_only_selected_object(self) -> ObjectRecord | None:
        """Return the selected object, or None unless exactly one is selected and it can be edited."""
        editor = self.editor
        return next(iter(editor.editable_selected_objects), None) if len(editor.selected_ids) == 1 else None

    def _get_selected_shape(self) -> SelectedShape | None:
        """Return the shape whose handles are shown. When it changes, no handle is active."""
        record = self._get_only_selected_object() if self._context.view_state.is_overlay_visible else None
        if record is None or record.geometry.kind not in self.HANDLE_KINDS:
            self._cached_shape = self._active_handle = None
        elif self._cached_shape is None or self._cached_shape.record is not record:
            overlay = OutlineOverlay.from_geometries([record.geometry])
            self._cached_shape = SelectedShape(record, create_handles(record.geometry), overlay)
            self._active_handle = None
        return self._cached_shape

    def _find_handle(self, point: PointF | None) -> Handle | None:
        """Return the handle of the selected shape at `point`."""
        if point is None or (shape := self._get_selected_shape()) is None:
            return None
        radius, mask = self.hit_radius, shape.record.mask
        if (pixel := self.get_pixel_at(point)) and mask.contains_pixel(*pixel):
            # The handles of a small shape must leave some of its interior for moving it.
            radius = min(radius, math.sqrt(mask.area) / 4)
        return shape.handles.find_handle(point, radius)

    def _press_handle(self, point: PointF) -> bool:
        """Start dragging the handle at `point`, and return whether there is one."""
        shape, handle = self._get_selected_shape(), self._find_handle(point)
        self._active_handle = None
        if shape and handle:
            self.stroke_points, self._handle_drag = [point], HandleDrag(shape, handle)
        return handle is not None

    def _release_handle(self) -> bool:
        """Commit the drag or the click of a handle, and return whether one was pressed."""
        if (drag := self._handle_drag) is None:
            return False
        self.cancel_gesture()
        if drag.shape is not self._get_selected_shape():
            return True  # A shortcut changed or deselected the object during the drag.
        if drag.target or drag.handle.is_on_edge:
            target = drag.target or self._snap_point(drag.handle.point, GeometryKind.POLYGON)
            self._move_handle(drag.shape, drag.handle, target)
        else:
            self._active_handle = drag.handle
        return True

    def _move_handle(self, shape: SelectedShape, handle: Handle, target: PointF) -> None:
        polygon_title = "Insert vertex" if handle.is_on_edge else "Move vertex"
        title = "Resize box" if isinstance(shape.handles, BoxHandles) else polygon_title
        self._replace_geometry(title, shape.record, shape.handles.move_handle(handle, target))

    def _delete_vertex(self, shape: SelectedShape, handle: Handle, deletes_ring: bool = False) -> bool:
        """Delete the vertex `handle`, or its entire ring. Return False, and do nothing, unless it is a vertex."""
        if handle.is_on_edge or not isinstance(handles := shape.handles, PolygonHandles):
            return False
        self.cancel_gesture()
        if geometry := handles.delete_ring(handle) if deletes_ring else handles.delete_vertex(handle):
            title = "Delete vertex" if len(geometry.rings) == len(handles.geometry.rings) else "Delete hole or part"
            self._replace_geometry(title, shape.record, geometry)
        else:
            self._context.notifier.show_status("A polygon needs at least one part with 3 vertices.")
        return True

    def _replace_geometry(self, title: str, record: ObjectRecord, geometry: Geometry) -> None:
        """Give `record` the shape `geometry` as one undo entry named `title`, unless it is unchanged or empty."""
        if geometry.rings == record.geometry.rings:
            return
        if mask := rasterize_geometry(geometry, self.image_shape):
            self.editor.replace_shapes(title, {record: (geometry, mask)})
        else:
            self._context.notifier.show_status(f"The {geometry.kind} would contain no pixel, so it is unchanged.")

    def _exceeds_drag_threshold(self, point: PointF) -> bool:
        """Return whether `point` is far enough from the start of the gesture that it is a drag and not a click."""
        return math.dist(self.stroke_points[0], point) > self.hit_radius * _DRAG_THRESHOLD_FRACTION

    def _snap_point(self, point: PointF, kind: GeometryKind) -> PointF:
        """Return `point` within the image, at a pixel corner for a box and with sub-pixel precision for a polygon."""
        decimals = 0 if kind == GeometryKind.BOX else _VERTEX_DECIMALS
        return self._clamp_point((round(point[0], decimals), round(point[1], decimals)))

    def _clamp_point(self, point: PointF) -> PointF:
        height, width = self.image_shape
        return min(max(0.0, point[0]), float(width)), min(max(0.0, point[1]), float(height))


def _get_resize_cursor(x_side: int, y_side: int) -> Qt.CursorShape:
    if x_side and y_side:
        return _Cursor.SizeFDiagCursor if x_side == y_side else _Cursor.SizeBDiagCursor
    return _Cursor.SizeHorCursor if x_side else _Cursor.SizeVerCursor
