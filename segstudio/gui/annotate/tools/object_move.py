"""The preview of objects that are being dragged."""

from collections.abc import Sequence

from PySide6.QtGui import QPainter

from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.shape_handles import create_box_geometry
from segstudio.gui.annotate.tools.shape_painting import OutlineOverlay
from segstudio.gui.annotate.tools.tool_painting import MapToWidget
from segstudio.services.project import shape_edits
from segstudio.services.project.polygon_conversion import list_outlines

_MAX_OUTLINE_COUNT, _MAX_TRACED_EDGE_COUNT = 200, 20_000


class ObjectMove:
    """A drag of the non-empty `records` within an image of `image_shape`."""

    def __init__(self, records: Sequence[ObjectRecord], image_shape: tuple[int, int]) -> None:
        self.offset = 0, 0
        self._limits = min_dx, min_dy, max_dx, max_dy = shape_edits.compute_offset_limits(records, image_shape)
        if (
            len(records) <= _MAX_OUTLINE_COUNT
            and sum(len(record.mask.span_bounds) for record in records) <= _MAX_TRACED_EDGE_COUNT
        ):
            outlines = list_outlines(records)
            self._overlay = OutlineOverlay(ring for outline in outlines for rings in outline for ring in rings)
        else:  # Tracing would stall the window, so the preview is the bounding box of the objects.
            box = create_box_geometry((-min_dx, -min_dy), (image_shape[1] - max_dx, image_shape[0] - max_dy))
            self._overlay = OutlineOverlay.from_geometries([box])

    def set_offset(self, dx: float, dy: float) -> None:
        """Set `offset` to the nearest whole pixels to (`dx`, `dy`) that keep the objects within the image."""
        self.offset = shape_edits.clamp_offset((round(dx), round(dy)), self._limits)

    def paint(self, painter: QPainter, map_to_widget: MapToWidget) -> None:
        """Draw the objects' outlines at `offset`."""
        dx, dy = self.offset
        self._overlay.paint(painter, lambda x, y: map_to_widget(x + dx, y + dy))
