"""The table of the pointer tools of the Annotate workspace."""

from segstudio.gui.annotate.tools.base_tool import Tool
from segstudio.gui.annotate.tools.box_tool import BoxTool
from segstudio.gui.annotate.tools.brush_tools import BrushTool, EraserTool
from segstudio.gui.annotate.tools.knife_tool import KnifeTool
from segstudio.gui.annotate.tools.lasso_tool import LassoTool
from segstudio.gui.annotate.tools.polygon_tool import PolygonTool
from segstudio.gui.annotate.tools.regions_tool import RegionsTool
from segstudio.gui.annotate.tools.ruler_tool import RulerTool
from segstudio.gui.annotate.tools.scissors_tool import ScissorsTool
from segstudio.gui.annotate.tools.select_tool import SelectTool
from segstudio.gui.annotate.tools.smart_select_tool import SmartSelectTool

TOOLS: dict[str, type[Tool]] = {
    "select": SelectTool,
    "cutout": SmartSelectTool,
    "box": BoxTool,
    "polygon": PolygonTool,
    "lasso": LassoTool,
    "scissors": ScissorsTool,
    "brush": BrushTool,
    "eraser": EraserTool,
    "regions": RegionsTool,
    "knife": KnifeTool,
    "ruler": RulerTool,
}
