"""The names of objects, painted on the image as badges that do not overlap."""

from collections.abc import Mapping, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QGuiApplication, QPainter

from segstudio.core.arrays import Array
from segstudio.core.geometry import GeometryKind
from segstudio.core.mask import ROW_STRIDE
from segstudio.core.records import MaskRecord, ObjectClass, SuggestionRecord
from segstudio.engine.rendering.object_layer import ObjectLayer
from segstudio.engine.rendering.viewport import Viewport
from segstudio.services.project.protection import get_object_numbers

MAX_NAME_COUNT = 60
"""Only this many objects, by priority and then by size, are considered. This bounds the time of a frame."""
# In device-independent pixels.
_MIN_OBJECT_SIZE, _MAX_CLASS_NAME_WIDTH, _PADDING, _GAP = 12, 110, 4, 2
_FONT_SCALE = 0.85
_BADGE_COLOUR = QColor(16, 19, 24, 200)
_MIN_TEXT_LIGHTNESS = 0.78
_MAX_ANCHOR_SPAN_COUNT = 10_000
_MAX_COVERED_FRACTION = 0.3


def draw_object_names(
    painter: QPainter,
    layer: ObjectLayer,
    colours: Array,
    priorities: Array,
    classes: Mapping[int, ObjectClass],
    viewport: Viewport,
) -> list[tuple[str, QRectF]]:
    """Paint the class name and number of the objects of `layer`, and return the text and rectangle of each badge.

    `viewport` is in the logical pixels of `painter`. `colours` (0xRRGGBB) and `priorities` have an entry for each
    object. An object is omitted if its priority is negative, or if it is 0 and the object is small. Higher priorities
    are drawn first. A name that would overlap an earlier one is omitted.
    """
    metrics = _set_badge_font(painter)
    numbers = get_object_numbers(layer.annotation)
    badges: list[tuple[str, QRectF]] = []
    placed_boxes = np.empty((MAX_NAME_COUNT, 4))
    for index in _choose_objects(layer, priorities, viewport):
        record = layer.annotation.objects[index]
        text, size = _format_badge(metrics, classes[record.class_id].name, _format_track(record) or str(numbers[index]))
        if (badge := _position_badge(record, size, viewport)) is None:
            continue
        box = np.array(badge.getCoords())
        others = placed_boxes[: len(badges)]
        if ((others[:, :2] < box[2:] + _GAP) & (others[:, 2:] > box[:2] - _GAP)).all(axis=1).any():
            continue
        placed_boxes[len(badges)] = box
        badges.append((text, badge))
        _draw_badge(painter, badge, text, QColor(int(colours[index])))
    return badges


def draw_suggestion_name(
    painter: QPainter, record: SuggestionRecord, object_class: ObjectClass, viewport: Viewport
) -> list[tuple[str, QRectF]]:
    """Paint the class name and the score of `record`, and return its badge as `draw_object_names` does."""
    text, size = _format_badge(
        _set_badge_font(painter), object_class.name, f"{_format_track(record)} · {record.score:.2f}".lstrip()
    )
    if (badge := _position_badge(record, size, viewport)) is None:
        return []
    _draw_badge(painter, badge, text, QColor(object_class.colour))
    return [(text, badge)]


def draw_track_numbers(
    painter: QPainter,
    tracks: Sequence[tuple[MaskRecord, int]],
    other_badges: Sequence[tuple[str, QRectF]],
    viewport: Viewport,
) -> list[tuple[str, QRectF]]:
    """Paint the track id of each (record, 0xRRGGBB colour) of `tracks`, and return the badges.

    One that would overlap an earlier one, or one of `other_badges`, is omitted.
    """
    metrics, badges = _set_badge_font(painter), list(other_badges)
    view_left, view_top, view_right, view_bottom = viewport.compute_image_box()
    for record, colour in tracks:
        left, top, right, bottom = record.mask.box
        text, size = _format_badge(metrics, "", _format_track(record))
        is_in_view = left < view_right and right > view_left and top < view_bottom and bottom > view_top
        badge = _position_badge(record, size, viewport) if is_in_view else None
        if badge and not any(badge.intersects(other) for _, other in badges):
            badges.append((text, badge))
            _draw_badge(painter, badge, text, QColor(colour))
    return badges[len(other_badges) :]


def _format_track(record: MaskRecord) -> str:
    return "" if record.track_id is None else f"#{record.track_id}"


def _set_badge_font(painter: QPainter) -> QFontMetricsF:
    font = QGuiApplication.font()
    font.setPointSizeF(_FONT_SCALE * painter.fontInfo().pointSizeF())
    painter.setFont(font)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    return QFontMetricsF(font)


def _format_badge(metrics: QFontMetricsF, class_name: str, suffix: str) -> tuple[str, QSizeF]:
    """Return the text and the size of a badge with the elided `class_name` and `suffix`."""
    text = f"{metrics.elidedText(class_name, Qt.TextElideMode.ElideRight, _MAX_CLASS_NAME_WIDTH)} {suffix}".lstrip()
    return text, QSizeF(round(metrics.horizontalAdvance(text)) + 2 * _PADDING, round(metrics.height()) + 1)


def _choose_objects(layer: ObjectLayer, priorities: Array, viewport: Viewport) -> list[int]:
    """Return the indices of the visible objects that may be named, by descending priority."""
    indices = np.flatnonzero((priorities >= 0) & layer.match_box(viewport.compute_image_box()))
    left, top, right, bottom = layer.boxes.take(indices, axis=1)
    sizes = np.maximum(right - left, bottom - top)
    is_legible = (priorities[indices] > 0) | (sizes * viewport.zoom >= _MIN_OBJECT_SIZE)
    indices, sizes = indices[is_legible], sizes[is_legible]
    # The index breaks ties, so that panning does not change which of two equal objects is named.
    ranks = indices - (sizes + (priorities[indices].astype(np.int64) << 29) << 32)
    if len(indices) > MAX_NAME_COUNT:
        best = ranks.argpartition(MAX_NAME_COUNT)[:MAX_NAME_COUNT]
        indices, ranks = indices[best], ranks[best]
    return list(indices[ranks.argsort()].tolist())


def _position_badge(record: MaskRecord, size: QSizeF, viewport: Viewport) -> QRectF | None:
    """Return the rectangle of a badge of `size` for `record` within `viewport`, or None if it has no visible anchor.

    It is centred on the object, or above it if it is wider or would cover much of it. That of a box is at the top
    left corner.
    """
    left, top, right, _ = record.mask.box
    badge = QRectF(QPointF(), size)
    top_edge = (top - viewport.y) * viewport.zoom - _GAP
    if record.geometry.kind == GeometryKind.BOX:
        badge.moveBottomLeft(QPointF((left - viewport.x) * viewport.zoom, top_edge))
    elif (
        size.width() > (right - left) * viewport.zoom
        or size.width() * size.height() > _MAX_COVERED_FRACTION * record.mask.area * viewport.zoom**2
    ):
        badge.moveBottomLeft(QPointF(((left + right) / 2 - viewport.x) * viewport.zoom - size.width() / 2, top_edge))
    elif anchor := _find_anchor(record, viewport):
        badge.moveCenter(QPointF(anchor[0] - viewport.x, anchor[1] - viewport.y) * viewport.zoom)
    else:
        return None
    badge.moveLeft(round(max(min(badge.left(), viewport.width - size.width()), 0)))
    badge.moveTop(round(max(min(badge.top(), viewport.height - size.height()), 0)))
    return badge


def _find_anchor(record: MaskRecord, viewport: Viewport) -> tuple[float, float] | None:
    """Return the image point at the centre of a long visible span of `record` near its middle row, or None."""
    left, top, right, bottom = viewport.compute_image_box()
    span_bounds = record.mask.span_bounds
    first, stop = span_bounds.searchsorted([int(top) * ROW_STRIDE, int(bottom) * ROW_STRIDE])
    spans = span_bounds[first:stop].reshape(-1, 2)
    ys, xs = np.divmod(spans[:: len(spans) // _MAX_ANCHOR_SPAN_COUNT + 1], ROW_STRIDE)
    starts, stops, ys = np.maximum(xs[:, 0], left), np.minimum(xs[:, 1], right), ys[:, 0]
    lengths = np.maximum(stops - starts, 0)
    if not (area := lengths.sum()):
        return None
    best = (lengths / (1 + 4 * np.abs(ys - lengths @ ys / area) / (ys[-1] - ys[0] + 1))).argmax()
    return float(starts[best] + stops[best]) / 2, float(ys[best]) + 0.5


def _draw_badge(painter: QPainter, badge: QRectF, text: str, colour: QColor) -> None:
    """Paint `text` on a dark `badge`, in `colour` lightened until it is legible."""
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_BADGE_COLOUR)
    painter.drawRoundedRect(badge, 3, 3)
    lightness = max(colour.lightnessF(), _MIN_TEXT_LIGHTNESS)
    painter.setPen(QColor.fromHslF(colour.hslHueF(), colour.hslSaturationF(), lightness))
    painter.drawText(badge, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, text)
