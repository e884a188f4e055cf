"""The tool that draws an outline freehand."""

from segstudio.core.rasterize import PointF
from segstudio.gui.annotate.tools.outline_tool import OutlineTool

_TOLERANCE_PER_HIT_RADIUS = 0.125  # One screen pixel, which removes the steps of the pointer's coordinates.


class LassoTool(OutlineTool):
    """Draws an outline while the button is held, and closes it on release. The right button subtracts."""

    TITLE, SHORTCUT_KEY = "Lasso", "L"
    HINT = "Drag around an object. Shift adds to an object, and the right button subtracts."

    def handle_press(self, point: PointF, is_removing: bool, is_adding: bool) -> None:
        self._update_mode_override(is_removing, is_adding)
        super().handle_press(point, is_removing, is_adding)

    def handle_drag(self, point: PointF) -> None:
        super().handle_drag(point)
        self._show_draft()

    def handle_release(self) -> None:
        import shapely

        vertices = self.stroke_points
        if len(vertices) > 2:
            line = shapely.LineString([*vertices, vertices[0]])
            tolerance = _TOLERANCE_PER_HIT_RADIUS * self.hit_radius
            vertices = line.simplify(tolerance, preserve_topology=False).coords[:-1]
        self._apply_outline(vertices)

    @property
    def outline(self) -> list[PointF]:
        return self.stroke_points
