"""The tool that splits objects along a line."""

from itertools import pairwise

from segstudio.core import rasterize
from segstudio.core.mask import Mask
from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.tools.base_tool import Tool


class KnifeTool(Tool):
    """Splits objects along a freehand line."""

    TITLE, SHORTCUT_KEY = "Knife", "K"
    HINT = "Draw a line right across objects to split them. If it splits selected objects, the others stay whole."

    def handle_release(self) -> None:
        line = Mask.from_union(
            rasterize.rasterize_stroke(*endpoints, 2, self.image_shape) for endpoints in pairwise(self.stroke_points)
        )
        self.cancel_gesture()
        if line:
            self._context.mask_transformer.split_objects_along(line)

    @property
    def outline(self) -> list[PointF]:
        return self.stroke_points
