"""The magnetic scissors."""

from itertools import pairwise

from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.tools.base_tool import ToolContext
from segstudio.gui.annotate.tools.polygon_tool import PolygonTool


class ScissorsTool(PolygonTool):
    """Draws an outline through the clicked anchors, with edges that follow the image's boundaries."""

    TITLE, SHORTCUT_KEY = "Scissors", "T"
    HINT = "Click along an edge, and the line follows it. Enter closes it. A right click removes the last anchor."

    def __init__(self, context: ToolContext, image_shape: tuple[int, int]) -> None:
        super().__init__(context, image_shape)
        self._edges: dict[tuple[PointF, PointF], list[PointF]] = {}
        """The edges of the outline as last shown, by their end points."""

    def _connect_points(self, points: list[PointF]) -> list[PointF]:
        """Return the path along boundaries through `points`, or straight edges until the image is prepared."""
        if (loader := self._context.live_wire_loader).live_wire is None:
            return super()._connect_points(points)
        vertices, edges = points[:1], {}
        for start, end in pairwise(points):
            if start != end:
                edges[start, end] = self._edges.get((start, end)) or loader.find_path(start, end, vertices)
            vertices += edges.get((start, end), [start, end])[1:]
        self._edges = edges
        return vertices
