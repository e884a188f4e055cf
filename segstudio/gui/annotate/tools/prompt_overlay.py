"""The prompts and the hover preview of Smart select, drawn over the image."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from segstudio.core.mask import Mask
from segstudio.engine.cutout.prompts import Prompt, StrokePrompt
from segstudio.engine.masks.boxes import map_points_between_boxes, resample_mask

_SHADOW_COLOUR, _WHITE = QColor(0, 0, 0, 170), QColor("white")
_COLOUR_BY_INCLUDE = {True: QColor("#1fa855"), False: QColor("#e02d3c")}
_MARKER_RADIUS, _SIGN_HALF_LENGTH = 6, 3
_PREVIEW_FILL = QColor(255, 255, 255, 56)
_MAX_TRACE_LENGTH, _MAX_TRACE_SCALE = 2048, 4
_TRACE_TOLERANCE = 0.8  # In pixels. It exceeds the depth of the steps along a diagonal edge.


def trace_outline(mask: Mask) -> QPainterPath:
    """Return the simplified outline of the non-empty `mask` in image coordinates, at a bounded cost."""
    left, top, right, bottom = mask.box
    # Contours pass through pixel centres, so upscaling a small mask moves them towards its edge.
    scale = min(_MAX_TRACE_LENGTH / max(right - left, bottom - top), _MAX_TRACE_SCALE)
    scaled_box = 0, 0, max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
    pixels = resample_mask(mask, mask.box, scaled_box).to_array(scaled_box)
    path = QPainterPath()
    for contour in cv2.findContours(pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        vertices = cv2.approxPolyDP(contour, _TRACE_TOLERANCE * max(scale, 1), closed=True)[:, 0]
        points = map_points_between_boxes(vertices + 0.5, scaled_box, mask.box)
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in points.tolist()]))
        path.closeSubpath()
    return path


def draw_preview(painter: QPainter, outline: QPainterPath, map_to_widget: Callable[[float, float], QPointF]) -> None:
    """Draw `outline` with a light fill, and without a class colour so that it does not look like an object."""
    origin, unit = map_to_widget(0, 0), map_to_widget(1, 1)
    path = QTransform(unit.x() - origin.x(), 0, 0, unit.y() - origin.y(), origin.x(), origin.y()).map(outline)
    painter.fillPath(path, _PREVIEW_FILL)
    for colour, width in ((_SHADOW_COLOUR, 3), (_WHITE, 1.4)):
        painter.strokePath(path, QPen(colour, width))


def draw_prompts(
    painter: QPainter, prompts: Iterable[Prompt], map_to_widget: Callable[[float, float], QPointF]
) -> None:
    """Draw `prompts` with `painter`, converting image coordinates with `map_to_widget`.

    A plus or minus sign distinguishes foreground from background strokes without relying on colour.
    """
    for prompt in prompts:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if not isinstance(prompt, StrokePrompt):
            for pen in (QPen(_SHADOW_COLOUR, 1.2), QPen(_WHITE, 1.2, Qt.PenStyle.DashLine)):
                painter.setPen(pen)
                painter.drawRect(QRectF(map_to_widget(*prompt[:2]), map_to_widget(*prompt[2:])))
            continue
        points = [map_to_widget(x + 0.5, y + 0.5) for x, y in prompt.points]
        for colour, width in ((_WHITE, 5), (_COLOUR_BY_INCLUDE[prompt.include], 3)):
            painter.setPen(QPen(colour, width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin))
            painter.drawPolyline(QPolygonF(points))
        painter.setPen(QPen(_WHITE, 1.4))
        painter.setBrush(_COLOUR_BY_INCLUDE[prompt.include])
        painter.drawEllipse(points[0], _MARKER_RADIUS, _MARKER_RADIUS)
        for offset in (QPointF(_SIGN_HALF_LENGTH, 0), QPointF(0, _SIGN_HALF_LENGTH))[: 1 + prompt.include]:
            painter.drawLine(points[0] - offset, points[0] + offset)
