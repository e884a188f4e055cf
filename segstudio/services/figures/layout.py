"""The positions of a figure's panels and text, in points from its top left corner."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from segstudio.core.errors import ExportError
from segstudio.services.figures.options import FigureOptions, choose_column_count
from segstudio.services.figures.panels import Caption, Panel, PlotContent
from segstudio.services.figures.text import LINE_SPACING, measure_text, wrap_text

_TITLE_SCALE = 1.4
_PLOT_ASPECT_RATIO = 1.4
# In multiples of the font size.
_GAP, _CAPTION_GAP, _MIN_PANEL_SIZE, _MIN_CAPTION_WIDTH, _MIN_PLOT_SIZE = 0.9, 0.25, 2, 14, 7
_SWATCH_SIZE, _SWATCH_ADVANCE = 0.8, 1.15
_CAPTION_SCALES = 1, 0.85, 0.7, 0.6
"""The captions' font size, relative to the figure's, in order of preference."""
_MAX_CAPTION_FRACTION = 0.45
_MIN_CELL_RATIO = 2 / 3
"""If the figure's height is automatic, a taller image is narrower than its cell."""


class Rectangle(NamedTuple):
    """An area of the figure."""

    left: float
    top: float
    width: float
    height: float


class TextLine(NamedTuple):
    """A line of text that starts at `left`, in a line box that starts at `top`."""

    left: float
    top: float
    text: str
    font_size: float
    is_bold: bool = False
    is_muted: bool = False


class FigureLayout(NamedTuple):
    """The size of a figure, the rectangle of each panel, all text outside the panels, and the legend's swatches."""

    width: float
    height: float
    panel_rectangles: list[Rectangle]
    text_lines: list[TextLine]
    swatches: list[tuple[Rectangle, int]]


class _Grid(NamedTuple):
    """The panels and captions, from a top of 0. Of two grids, the one with the greater `quality` is preferred."""

    rectangles: list[Rectangle]
    text_lines: list[TextLine]
    height: float
    quality: float
    caption_fraction: float
    """The share of `height` that is not panels."""


def compute_layout(
    panels: Sequence[Panel], options: FigureOptions, title: str, footer: str, legend: dict[str, int]
) -> FigureLayout:
    """Lay out `title`, the grid of `panels`, `legend` and `footer`. Raise ExportError if the panels do not fit."""
    font_size, gap = options.font_size, _GAP * options.font_size
    width, height = options.width * options.points_per_unit, options.height * options.points_per_unit
    title_lines = _wrap_block(title, gap, gap, width - 2 * gap, _TITLE_SCALE * font_size, is_bold=True)
    top = gap + _measure_block(title_lines) + gap / 2 * bool(title_lines)
    footer_lines, swatches = arrange_legend(list(legend), gap, width - 2 * gap, font_size)
    footer_lines += [
        line._replace(is_muted=True)
        for line in _wrap_block(footer, gap, _measure_block(footer_lines), width - 2 * gap, font_size)
    ]
    footer_height = _measure_block(footer_lines) + gap / 2 * bool(footer_lines)
    max_height = height - top - footer_height - gap if height else None
    if options.has_letters:
        panels = [_add_letter(panel, index) for index, panel in enumerate(panels)]
    if options.column_count:
        column_counts = [min(options.column_count, len(panels))]
    elif height:  # For each number of rows, the column count that fills them most evenly.
        column_counts = sorted({-(-len(panels) // row_count) for row_count in range(1, len(panels) + 1)})
    else:
        column_counts = [choose_column_count(len(panels))]
    if not (grid := _choose_grid(panels, column_counts, width, max_height, font_size)):
        raise ExportError(
            f"The panels and their captions do not fit in {options.width:g} × {options.height or 'any'} {options.unit} "
            f"at a font size of {font_size:g} pt. Enlarge the figure, or reduce the font size, captions or panels."
        )
    top += (max_height - grid.height) / 2 if max_height else 0
    footer_top = top + grid.height + gap / 2
    indent = max(min(rectangle.left for rectangle in grid.rectangles) - gap, 0)
    indent = indent if len(swatches) == len(footer_lines) and _do_lines_fit(footer_lines, width - gap - indent) else 0
    return FigureLayout(
        width,
        height or top + grid.height + footer_height + gap,
        [rectangle._replace(top=rectangle.top + top) for rectangle in grid.rectangles],
        title_lines
        + [line._replace(top=line.top + top) for line in grid.text_lines]
        + [line._replace(left=line.left + indent, top=line.top + footer_top) for line in footer_lines],
        [
            (box._replace(left=box.left + indent, top=box.top + footer_top), colour)
            for box, colour in zip(swatches, legend.values(), strict=True)
        ],
    )


def _choose_grid(
    panels: Sequence[Panel], column_counts: Sequence[int], width: float, max_height: float | None, font_size: float
) -> _Grid | None:
    """Return the grid with the largest panels. Captions that would take up most of `max_height` get a smaller font."""
    grid = None
    for scale in _CAPTION_SCALES if max_height else (1,):
        grids = (_arrange_grid(panels, count, width, max_height, scale * font_size) for count in column_counts)
        grid = max(filter(None, grids), key=lambda grid: grid.quality, default=None)
        if grid and grid.caption_fraction <= _MAX_CAPTION_FRACTION:
            break
    return grid


def _arrange_grid(
    panels: Sequence[Panel], column_count: int, width: float, max_height: float | None, font_size: float
) -> _Grid | None:
    """Return `panels` in `column_count` columns, centred in `width`, or None if they exceed `max_height`."""
    gap = _GAP * font_size
    ratios = [None if isinstance(panel.content, PlotContent) else panel.content.aspect_ratio for panel in panels]
    cell_ratio = min(filter(None, ratios), default=_PLOT_ASPECT_RATIO)
    cell_width = full_width = (width - gap) / column_count - gap
    # Narrow the cells of height-limited images. That rewraps the captions, so iterate until it converges.
    while True:
        if cell_width < _MIN_PANEL_SIZE * font_size:
            return None
        captions = [_wrap_caption(panel.caption, cell_width, font_size) for panel in panels]
        caption_heights = [max(map(_measure_block, row)) for row in batched(captions, column_count, strict=False)]
        text_height = sum(caption_heights) + gap * (len(caption_heights) - 1)
        cell_height = cell_width / cell_ratio
        if max_height is None:
            cell_height = min(cell_height, full_width / _MIN_CELL_RATIO)
        if None in ratios:
            cell_height = max(cell_height, cell_width / _PLOT_ASPECT_RATIO, _MIN_PLOT_SIZE * font_size)
        if max_height is not None:
            cell_height = min(cell_height, (max_height - text_height) / len(caption_heights))
        required_width = max(cell_height * max(filter(None, ratios), default=0), _MIN_CAPTION_WIDTH * font_size)
        if None in ratios or required_width > cell_width - 1:
            break
        cell_width = required_width
    if min(cell_width, cell_height * max(cell_ratio, 1)) < font_size * (
        _MIN_PLOT_SIZE * 0.99 if None in ratios else _MIN_PANEL_SIZE
    ):
        return None
    rectangles, text_lines, top = [], [], 0.0
    margin = (width + gap - column_count * (cell_width + gap)) / 2
    for row_index, caption_height in enumerate(caption_heights):
        for column, index in enumerate(range(len(panels))[row_index * column_count :][:column_count]):
            left, ratio = margin + column * (cell_width + gap), ratios[index]
            panel_height = min(cell_height, cell_width / ratio) if ratio else cell_height
            panel_width = panel_height * ratio if ratio else cell_width
            rectangles.append(Rectangle(left, top + cell_height - panel_height, panel_width, panel_height))
            text_lines += [line._replace(left=left, top=line.top + top + cell_height) for line in captions[index]]
        top += cell_height + caption_height + gap
    quality = sum(
        min(box.width, box.height * (ratio or 2)) * box.height for box, ratio in zip(rectangles, ratios, strict=True)
    )
    return _Grid(rectangles, text_lines, top - gap, quality, text_height / (top - gap))


def _add_letter(panel: Panel, index: int) -> Panel:
    """Return `panel` with its letter before its caption. After (z) come (aa), (bb) and so on."""
    letter = chr(ord("a") + index % 26) * (index // 26 + 1)
    return panel._replace(caption=panel.caption._replace(text=f"({letter}) {panel.caption.text}"))


def _wrap_caption(caption: Caption, max_width: float, font_size: float) -> list[TextLine]:
    lines: list[TextLine] = []
    for index, text in enumerate(caption.text.strip().splitlines()):
        top = _measure_block(lines) or _CAPTION_GAP * font_size
        lines += _wrap_block(text or " ", 0, top, max_width, font_size, index == 0 or text in caption.bold_lines)
    return lines


def _wrap_block(
    text: str, left: float, top: float, max_width: float, font_size: float, is_bold: bool = False
) -> list[TextLine]:
    lines = [line for paragraph in text.splitlines() for line in wrap_text(paragraph, max_width, font_size, is_bold)]
    return [
        TextLine(left, top + index * LINE_SPACING * font_size, line, font_size, is_bold)
        for index, line in enumerate(lines)
    ]


def _measure_block(lines: Sequence[TextLine]) -> float:
    """Return the bottom of the last of `lines`, or 0 if there is none."""
    return lines[-1].top + LINE_SPACING * lines[-1].font_size if lines else 0


def _do_lines_fit(lines: Sequence[TextLine], right: float) -> bool:
    return all(line.left + measure_text(line.text, line.font_size) <= right for line in lines)


def arrange_legend(
    names: Sequence[str], left: float, max_width: float, font_size: float
) -> tuple[list[TextLine], list[Rectangle]]:
    """Return `names`, and a swatch before each, in rows of at most `max_width`, from a top of 0."""
    lines, swatches = [], []
    x = y = 0.0
    size, advance = _SWATCH_SIZE * font_size, _SWATCH_ADVANCE * font_size
    for name in names:
        entry_width = advance + measure_text(name, font_size)
        if x and x + entry_width > max_width:
            x, y = 0, y + LINE_SPACING * font_size
        swatches.append(Rectangle(left + x, y + (LINE_SPACING * font_size - size) / 2, size, size))
        lines.append(TextLine(left + x + advance, y, name, font_size))
        x += entry_width + font_size
    return lines, swatches
