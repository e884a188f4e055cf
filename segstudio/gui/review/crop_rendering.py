"""Drawing the crop of one object or suggestion, on a worker thread."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF

from segstudio.core.arrays import Array
from segstudio.core.mask import Mask
from segstudio.engine.masks.morphology import split_components
from segstudio.engine.masks.specks import find_isolated_specks
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.viewport import Viewport
from segstudio.io.annotations.edge_tracing import trace_edge_polygons

_CONTEXT_FACTOR = 1.3
_MIN_CROP_SIDE = 28
_MIN_SIMPLIFIED_SIDE = 8
_MAX_MARK_COUNT = 50
_DASH_LENGTHS = 6, 3
_MARK_RADIUS = 7
_MARK_COLOUR = "#ffe600"


class ReducedPyramid(NamedTuple):
    """The pyramid of an image whose sides were divided by `factor` as it was decoded."""

    pyramid: DisplayPyramid
    factor: int
    origin: tuple[int, int] = (0, 0)
    """For a region of a slide, the full-resolution (x, y) of its top left."""

    def render_viewport(self, viewport: Viewport) -> Array:
        """Return the packed pixels of `viewport`, which is in the coordinates of the full image."""
        return self.pyramid.render_viewport(viewport.convert_to_level(*self.origin, self.factor))


def render_crop(
    pyramid: ReducedPyramid | None,
    shape: tuple[int, int],
    mask: Mask,
    partner_mask: Mask | None,
    colour: int,
    marks_specks: bool,
    is_dashed: bool,
    size: int,
    pixel_ratio: float,
) -> QImage:
    """Return a square of `size` logical pixels that shows `mask` outlined in `colour`, on an image of `shape`.

    `partner_mask` gets a dashed outline, as does `mask` with `is_dashed`, and `marks_specks` circles the specks.
    Without `pyramid`, and outside the image, the background is transparent.
    """
    viewport = choose_viewport(mask, shape, round(size * pixel_ratio))
    pixels = np.zeros((viewport.height, viewport.width), np.uint32)
    if pyramid and (clipped := viewport.clip_to_image(shape)):
        visible, left, top = clipped
        pixels[top : top + visible.height, left : left + visible.width] = pyramid.render_viewport(visible)
    image = QImage(pixels.data, viewport.width, viewport.height, QImage.Format.Format_ARGB32_Premultiplied).copy()
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        path = _create_outline(mask, viewport)
        painter.fillPath(path, QColor.fromRgba(0x16 << 24 | colour))
        _stroke_outline(painter, path, QColor(colour), is_dashed, pixel_ratio)
        if partner_mask:
            partner_path = _create_outline(partner_mask, viewport)
            _stroke_outline(painter, partner_path, QColor("white"), True, pixel_ratio)
        if marks_specks:
            specks = Mask.from_union(speck for found in find_isolated_specks([mask]) for speck in found.values())
            marks = _create_marks(split_components(specks)[:_MAX_MARK_COUNT] if specks else (), viewport, pixel_ratio)
            _stroke_outline(painter, marks, QColor(_MARK_COLOUR), False, pixel_ratio)
    image.setDevicePixelRatio(pixel_ratio)
    return image


def choose_viewport(mask: Mask, shape: tuple[int, int], size: int) -> Viewport:
    """Return a square of `size` device pixels around `mask`, moved into an image of `shape` as far as possible."""
    left, top, right, bottom = mask.box
    side = min(max(_CONTEXT_FACTOR * max(right - left, bottom - top), _MIN_CROP_SIDE), max(shape))
    x, y = (
        (length - side) / 2 if side > length else min(max(centre - side / 2, 0), length - side)
        for centre, length in (((left + right) / 2, shape[1]), ((top + bottom) / 2, shape[0]))
    )
    return Viewport(x, y, size / side, size, size)


def _create_outline(mask: Mask, viewport: Viewport) -> QPainterPath:
    """Return the boundary of `mask` in the device pixels of `viewport`, without the staircase of its pixels."""
    path = QPainterPath()
    for ring in (ring for polygon in trace_edge_polygons([mask])[0] for ring in polygon):
        if np.ptp(ring, axis=0).min() >= _MIN_SIMPLIFIED_SIDE:
            ring = cv2.approxPolyDP(ring.astype(np.float32), max(1, 0.5 / viewport.zoom), closed=True)[:, 0]
        points = (ring - (viewport.x, viewport.y)) * viewport.zoom
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in points.tolist()]))
        path.closeSubpath()
    return path


def _create_marks(specks: Iterable[Mask], viewport: Viewport, pixel_ratio: float) -> QPainterPath:
    """Return a circle around each of `specks`."""
    path, radius = QPainterPath(), _MARK_RADIUS * pixel_ratio
    for speck in specks:
        corners = (np.reshape(speck.box, (2, 2)) - (viewport.x, viewport.y)) * viewport.zoom
        rect = QRectF(QPointF(*corners[0]), QPointF(*corners[1]))
        path.addEllipse(rect.adjusted(-radius, -radius, radius, radius))
    return path


def _stroke_outline(painter: QPainter, path: QPainterPath, colour: QColor, is_dashed: bool, scale: float) -> None:
    """Stroke `path` in `colour` over a dark halo, which keeps it visible on any background."""
    for pen_colour, width in ((QColor(0, 0, 0, 110), 3.2), (colour, 1.6)):
        pen = QPen(pen_colour, width * scale, c=Qt.PenCapStyle.FlatCap, j=Qt.PenJoinStyle.RoundJoin)
        if is_dashed:
            pen.setDashPattern([length / width for length in _DASH_LENGTHS])  # Qt's unit is the pen's width.
        painter.strokePath(path, pen)
