"""The size, grid and style of a figure."""

import math
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

POINTS_PER_INCH, MILLIMETRES_PER_INCH = 72, 25.4
MAX_SIDE_LENGTH, MAX_COLUMN_COUNT = 20_000, 36
DPI_RANGE, FONT_SIZE_RANGE, LINE_WIDTH_RANGE = (30, 1200), (4, 72), (0.1, 10)

_MAX_AUTOMATIC_COLUMN_COUNT = 3

type LengthUnit = Literal["mm", "px"]


class FigureOptions(Struct, frozen=True):
    """The settings of a figure. The field names are keys in users' `window.json`, and must not change."""

    width: Annotated[float, Meta(ge=1, le=MAX_SIDE_LENGTH)] = 1920
    height: Annotated[float, Meta(ge=0, le=MAX_SIDE_LENGTH)] = 1080
    """0 fits the height to the panels."""
    unit: LengthUnit = "px"
    dpi: Annotated[int, Meta(ge=DPI_RANGE[0], le=DPI_RANGE[1])] = 144
    font_size: Annotated[float, Meta(ge=FONT_SIZE_RANGE[0], le=FONT_SIZE_RANGE[1])] = 16
    """In points."""
    line_width: Annotated[float, Meta(ge=LINE_WIDTH_RANGE[0], le=LINE_WIDTH_RANGE[1])] = 1.25
    """The width of the regions' outlines in points. Other lines are in proportion."""
    column_count: Annotated[int, Meta(ge=0, le=MAX_COLUMN_COUNT)] = 0
    """0 chooses the count that gives the largest panels."""
    is_dark: bool = False
    is_zoomed: bool = False
    """Whether image panels show the area that is visible in the window, instead of the whole image."""
    has_letters: bool = False
    has_legend: bool = True
    has_parameters: bool = True
    has_scores: bool = True

    @property
    def points_per_unit(self) -> float:
        return POINTS_PER_INCH / (MILLIMETRES_PER_INCH if self.unit == "mm" else self.dpi)

    @property
    def colours(self) -> FigureColours:
        return _DARK_COLOURS if self.is_dark else _LIGHT_COLOURS


def choose_column_count(panel_count: int) -> int:
    """Return a column count of at most 3 that fills the rows evenly."""
    return math.ceil(panel_count / math.ceil(panel_count / _MAX_AUTOMATIC_COLUMN_COUNT))


class FigureColours(NamedTuple):
    """The colours of a figure, as "#rrggbb" strings."""

    background: str
    text: str
    muted: str
    grid: str


class SizePreset(NamedTuple):
    """The values of the FigureOptions fields that suit one medium."""

    width: float
    height: float
    unit: LengthUnit
    dpi: int
    font_size: float
    line_width: float


SIZE_PRESETS = {
    "Slide, 16:9": SizePreset(1920, 1080, "px", 144, 16, 1.25),
    "Slide, 4:3": SizePreset(1440, 1080, "px", 144, 14, 1.25),
    "Paper, one column": SizePreset(85, 0, "mm", 600, 7, 0.4),
    "Paper, two columns": SizePreset(175, 0, "mm", 300, 8, 0.6),
}

_LIGHT_COLOURS = FigureColours("#ffffff", "#14181d", "#525b67", "#e3e6eb")
_DARK_COLOURS = FigureColours("#15171a", "#f0f2f5", "#a9b1bd", "#343941")
