"""The graphics items of a `PlotCanvas` that paint images, legends and colour bars."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF
from PySide6.QtGui import QFont, QImage, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QGraphicsItem

from segstudio.gui.plots.legend import ColourBar, LegendEntry, paint_legend_entry, paint_vertical_colour_bar
from segstudio.gui.plots.marks import Raster
from segstudio.gui.widgets.basic import convert_to_qimage

# SVG and PDF readers interpolate images, so one with sharp cells is enlarged to about this many pixels first.
_MIN_SHARP_SIDE = 768


def reset_svg_clip(painter: QPainter) -> None:
    """Clip `painter` to the whole drawing if it writes SVG.

    QSvgGenerator ignores the clip that QPainter.restore() reinstates, and would keep that of a preceding item.
    """
    if isinstance(device := painter.device(), QSvgGenerator):
        transform = painter.transform()
        painter.resetTransform()
        painter.setClipRect(device.viewBox())
        painter.setTransform(transform)


class RasterItem(QGraphicsItem):
    """An image over the unit square of a view whose y axis points up."""

    def __init__(self) -> None:
        super().__init__()
        self._image = QImage()

    def set_raster(self, raster: Raster) -> None:
        """Replace the image with that of `raster`."""
        image = convert_to_qimage(raster.rgba[::-1].copy())
        factor = 1 if raster.is_smooth else max(_MIN_SHARP_SIDE // max(raster.rgba.shape[:2]), 1)
        self._image = image.scaled(image.size() * factor)
        self.update()

    def setExportMode(self, *_: object) -> None:
        """Accept pyqtgraph's export mode, which does not affect an image."""

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, 1, 1)

    def paint(self, painter: QPainter, *_: object) -> None:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(self.boundingRect(), self._image)


class LegendItem(QGraphicsItem):
    """A chart's legend and colour bar, in widget coordinates."""

    def __init__(self) -> None:
        super().__init__()
        self._legend: Sequence[tuple[LegendEntry, QRectF]] = ()
        self._colour_bar: ColourBar | None = None
        self._plot_rect, self._bounds, self._font = QRectF(), QRectF(), QFont()

    def set_contents(
        self,
        legend: Sequence[tuple[LegendEntry, QRectF]],
        colour_bar: ColourBar | None,
        plot_rect: QRectF,
        bounds: QRectF,
        font: QFont,
    ) -> None:
        """Show `legend`, and `colour_bar` beside `plot_rect`, within `bounds` and in `font`."""
        self.prepareGeometryChange()
        self._legend, self._colour_bar = legend, colour_bar
        self._plot_rect, self._bounds, self._font = plot_rect, bounds, font
        self.setVisible(bool(legend or colour_bar))

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter, *_: object) -> None:
        reset_svg_clip(painter)
        painter.setFont(self._font)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for entry, rect in self._legend:
            paint_legend_entry(painter, entry, rect)
        if self._colour_bar:
            paint_vertical_colour_bar(painter, self._colour_bar, self._plot_rect)
