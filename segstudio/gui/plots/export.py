"""Rendering a plot as PNG or SVG, and writing its data as CSV."""

import codecs
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.dom import minidom

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QColor, QImage, QImageWriter, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QWidget

from segstudio.core.errors import ExportError
from segstudio.gui.widgets import theme
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.labels.writers import encode_csv_rows, escape_csv_cell

type DataRows = Sequence[Sequence[object]]
"""A header row, then a row for each plotted value."""
type PaintFunction = Callable[[QPainter], None]

IMAGE_FORMATS = {".png": "PNG image", ".svg": "SVG drawing"}
DATA_FORMATS = {".csv": "CSV table"}

_MIN_PIXEL_RATIO = 2
_COORDINATE_ATTRIBUTES = {"path": "d", "polyline": "points"}
_POINT_PATTERN = re.compile(r"([-+.\de]+),([-+.\de]+)")


def render_image(widget: QWidget, paint: PaintFunction) -> QImage:
    """Return what `paint` draws at the size of `widget`, with at least two image pixels per logical pixel."""
    pixel_ratio = max(widget.devicePixelRatioF(), _MIN_PIXEL_RATIO)
    image = QImage(widget.size() * pixel_ratio, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(pixel_ratio)
    _paint_on_background(image, widget, paint)
    return image


def write_image(path: Path, widget: QWidget, paint: PaintFunction) -> None:
    """Write what `paint` draws to `path`, as PNG or SVG by its suffix. Raise ExportError on failure."""
    _check_suffix(path, IMAGE_FORMATS)
    content = _encode_svg(widget, paint) if path.suffix.lower() == ".svg" else _encode_png(render_image(widget, paint))
    with open_atomic(path) as file:
        file.write(content)


def write_data(path: Path, rows: DataRows) -> None:
    """Write `rows` to `path` as CSV that is safe to open in a spreadsheet. Raise ExportError on failure."""
    _check_suffix(path, DATA_FORMATS)
    with open_atomic(path) as file:
        # Without the byte order mark, Excel does not read the file as UTF-8.
        file.write(codecs.BOM_UTF8 + encode_csv_rows(map(escape_csv_cell, row) for row in rows))


def _encode_png(image: QImage) -> bytes:
    writer = QImageWriter(buffer := QBuffer(), b"png")
    if not writer.write(image):
        raise ExportError(f"Cannot encode the plot as PNG: {writer.errorString()}.")
    return bytes(buffer.data().data())


def _encode_svg(widget: QWidget, paint: PaintFunction) -> bytes:
    generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # The default, SVG Tiny, cannot clip a zoomed plot.
    generator.setOutputDevice(buffer := QBuffer())
    generator.setResolution(widget.logicalDpiX())
    generator.setSize(widget.size())
    generator.setViewBox(widget.rect())
    generator.setTitle(widget.accessibleName())
    generator.setDescription("Exported by SegStudio")
    _paint_on_background(generator, widget, paint)
    # XML forbids most control characters, which a channel name may contain.
    document = minidom.parseString(re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"", buffer.data().data()))
    for group in document.getElementsByTagName("g"):
        _flatten_transform(group)
    for text in document.getElementsByTagName("text"):
        # Qt may name an alias of its own, such as "Sans Serif", which other programs cannot resolve.
        text.setAttribute("font-family", f"'{widget.fontInfo().family()}', sans-serif")
    return document.toxml(encoding="utf-8")


def _flatten_transform(group: minidom.Element) -> None:
    """Apply the transform of an SVG `group` to its coordinates, if it holds only paths with non-scaling strokes.

    pyqtgraph draws with cosmetic pens. Many SVG readers ignore `vector-effect`, and would scale those strokes until
    they cover the plot.
    """
    shapes = [child for child in group.childNodes if isinstance(child, minidom.Element)]
    matrix = re.fullmatch(r"matrix\((.*)\)", group.getAttribute("transform"))
    if not matrix or not all(
        shape.tagName in _COORDINATE_ATTRIBUTES and shape.getAttribute("vector-effect") == "non-scaling-stroke"
        for shape in shapes
    ):
        return
    m11, m12, m21, m22, dx, dy = map(float, matrix[1].split(","))

    def map_point(match: re.Match[str]) -> str:
        x, y = float(match[1]), float(match[2])
        return f"{m11 * x + m21 * y + dx:.2f},{m12 * x + m22 * y + dy:.2f}"

    for shape in shapes:
        attribute = _COORDINATE_ATTRIBUTES[shape.tagName]
        shape.setAttribute(attribute, _POINT_PATTERN.sub(map_point, shape.getAttribute(attribute)))
    group.removeAttribute("transform")


def _paint_on_background(device: QImage | QSvgGenerator, widget: QWidget, paint: PaintFunction) -> None:
    with QPainter(device) as painter:
        painter.setFont(widget.font())
        painter.fillRect(widget.rect(), QColor(theme.colours.window))
        paint(painter)


def _check_suffix(path: Path, formats: dict[str, str]) -> None:
    if path.suffix.lower() not in formats:
        raise ExportError(f"Cannot export {path.name}: the file name must end in {' or '.join(formats)}.")
