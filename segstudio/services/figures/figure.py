"""A figure, and its encoding as PNG, SVG or PDF."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ExportError
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.services.figures.options import FigureOptions
from segstudio.services.figures.panels import Panel

FIGURE_FORMATS = {".png": "PNG picture", ".svg": "SVG drawing", ".pdf": "PDF document"}


def check_figure_name(path: Path) -> None:
    """Raise ExportError unless the suffix of `path` is in FIGURE_FORMATS."""
    if path.suffix.lower() not in FIGURE_FORMATS:
        raise ExportError(f"A figure is an SVG, a PNG or a PDF. End the name {path.name} in .svg, .png or .pdf.")


class Figure(NamedTuple):
    """A grid of `panels`, with the plain text `title` above it and `footer` below it."""

    panels: Sequence[Panel]
    options: FigureOptions
    title: str = ""
    footer: str = ""

    def encode(self, format_name: str, context: RunContext, max_size: tuple[int, int] | None = None) -> bytes:
        """Return the figure as "png", "jpeg", "svg" or "pdf". Raise ExportError if it is empty or does not fit.

        With `max_size`, a width and a height in pixels, the same layout is drawn at the dpi that fills that size.
        """
        from segstudio.services.figures.drawing import draw_figure

        if not self.panels:
            raise ExportError("The figure has no panels. Tick at least one.")
        return draw_figure(self.panels, self.options, self.title, self.footer, format_name, max_size, context)

    def write(self, path: Path, context: RunContext) -> None:
        """Write the figure to `path` atomically, in the format of its suffix. Raise ExportError on failure."""
        check_figure_name(path)
        content = self.encode(path.suffix[1:].lower(), context)
        context.check_cancelled()
        with open_atomic(path) as file:
            file.write(content)
