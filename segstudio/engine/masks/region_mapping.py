"""Mapping masks, boxes and points between a plane and the pixel grid of a PlaneRegion.

No function allocates an array of the plane's size. A region that starts at the origin with factor 1 maps every point,
and every mask inside it, to itself.
"""

import cv2
import numpy as np

from segstudio.core.mask import EMPTY_MASK, ROW_STRIDE, Box, Mask
from segstudio.core.rasterize import PointF
from segstudio.core.slide import PlaneRegion
from segstudio.engine.masks.boxes import contains_box, create_box_mask, pad_box, resample_mask

_MIN_LEVEL = 0.1
"""The minimum magnitude of the smoothed signed field at a pixel's centre. It preserves one-pixel features."""


def convert_point_to_region(point: PointF, region: PlaneRegion) -> PointF:
    """Return the plane's (x, y) `point` in the coordinates of `region`. It may lie outside the region."""
    return (point[0] - region.box[0]) / region.factor, (point[1] - region.box[1]) / region.factor


def convert_point_to_plane(point: PointF, region: PlaneRegion) -> PointF:
    """Return the (x, y) `point` of `region` in the plane's coordinates."""
    return region.box[0] + point[0] * region.factor, region.box[1] + point[1] * region.factor


def convert_pixel_to_region(pixel: tuple[int, int], region: PlaneRegion) -> tuple[int, int] | None:
    """Return the (x, y) pixel of `region` that contains the plane's `pixel`, or None if there is none."""
    (x, y), (left, top, right, bottom) = pixel, region.box
    is_inside = left <= x < right and top <= y < bottom
    return ((x - left) // region.factor, (y - top) // region.factor) if is_inside else None


def convert_pixel_to_plane(pixel: tuple[int, int], region: PlaneRegion) -> tuple[int, int]:
    """Return the plane's (x, y) pixel at the centre of the `pixel` of `region`."""
    x, y = convert_point_to_plane((pixel[0] + 0.5, pixel[1] + 0.5), region)
    return min(int(x), region.box[2] - 1), min(int(y), region.box[3] - 1)


def convert_box_to_region(box: Box, region: PlaneRegion) -> Box | None:
    """Return the smallest box of `region` that covers its part of the plane's `box`, or None if they are disjoint."""
    (left, top, right, bottom), factor = region.box, region.factor
    x0, y0, x1, y1 = max(box[0], left), max(box[1], top), min(box[2], right), min(box[3], bottom)
    if x0 >= x1 or y0 >= y1:
        return None
    return (x0 - left) // factor, (y0 - top) // factor, -((left - x1) // factor), -((top - y1) // factor)


def convert_box_to_plane(box: Box, region: PlaneRegion) -> Box:
    """Return the plane's box that the `box` of `region` covers."""
    (left, top, right, bottom), factor = region.box, region.factor
    x0, y0, x1, y1 = (coordinate * factor for coordinate in box)
    return left + x0, top + y0, min(left + x1, right), min(top + y1, bottom)


def convert_mask_to_region(mask: Mask, region: PlaneRegion) -> Mask:
    """Return the part of the plane's `mask` in `region`, sampled at the centres of the region's pixels."""
    (left, top, _, _), factor = region.box, region.factor
    if (box := convert_box_to_region(mask.box, region)) is None:
        return EMPTY_MASK
    if factor == 1 and contains_box(region.box, mask.box):
        return mask.translate(-left, -top) if left or top else mask
    x0, y0, x1, y1 = (coordinate * factor for coordinate in box)
    return resample_mask(mask, (left + x0, top + y0, left + x1, top + y1), box)


def convert_mask_to_plane(mask: Mask, region: PlaneRegion) -> Mask:
    """Return the `mask` of `region` in the plane's pixels, with a smooth outline.

    The outline is the zero level of a bilinear field that is positive at the centres of the mask's pixels and negative
    at the others. Only the cells that it crosses are evaluated at full resolution.
    """
    (left, top, right, bottom), factor = region.box, region.factor
    if factor == 1 or not mask:
        return mask.translate(left, top) if left or top else mask
    box = pad_box(mask.box, 2, region.shape)
    # Repeating the border keeps a mask flush with the region's edge. The outer columns close every row's last span.
    pixels = np.pad(np.pad(mask.to_array(box), 1, "edge"), ((0, 0), (1, 1)))
    field = cv2.GaussianBlur(pixels[:, 1:-1].astype(np.float32), (3, 3), 0, borderType=cv2.BORDER_REPLICATE) - 0.5
    field = np.pad(field, ((0, 0), (1, 1)))
    field = np.where(pixels, np.maximum(field, _MIN_LEVEL), np.minimum(field, -_MIN_LEVEL))
    is_edge = pixels[:, :-1] != pixels[:, 1:]
    rows, columns = np.nonzero(is_edge[:-1] | is_edge[1:] | (pixels[:-1, 1:] != pixels[1:, 1:]))
    weights = (np.arange(factor, dtype=np.float32) + 0.5) / factor
    starts, stops = (
        np.outer(field[rows, xs], 1 - weights) + np.outer(field[rows + 1, xs], weights) for xs in (columns, columns + 1)
    )
    cells, steps = np.nonzero((starts > 0) != (stops > 0))
    offsets = starts[cells, steps] / (starts[cells, steps] - stops[cells, steps])
    xs = np.ceil(left + (columns[cells] + box[0] - 1.5 + offsets) * factor - 0.5).clip(left, right).astype(np.int64)
    ys = top + (rows[cells] + box[1]) * factor - factor // 2 + steps
    return Mask.from_crossings((ys * ROW_STRIDE + xs)[(ys >= top) & (ys < bottom)])


def merge_region_edit(original: Mask, edited: Mask, region: PlaneRegion) -> Mask:
    """Return the plane's mask `original`, changed where `edited` differs from its conversion to `region`.

    Pixels outside the region, and those over one region pixel away from a difference, stay exactly as they are.
    """
    before, converted = convert_mask_to_region(original, region), convert_mask_to_plane(edited, region)
    if not original:
        return converted
    removed = _cover_neighbourhood(before - edited, region) - converted
    return (original - removed) | (converted & _cover_neighbourhood(edited - before, region))


def _cover_neighbourhood(mask: Mask, region: PlaneRegion) -> Mask:
    """Return the plane's pixels under the `mask` of `region`, and in a reduced region also under its 8 neighbours."""
    if region.factor == 1 or not mask:
        return convert_mask_to_plane(mask, region)
    box = pad_box(mask.box, 1, region.shape)
    pixels = cv2.dilate(mask.to_array(box).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    (left, top, _, _), (height, width) = convert_box_to_plane(box, region), pixels.shape
    target = left, top, left + width * region.factor, top + height * region.factor
    blocks = resample_mask(Mask.from_array(pixels), (0, 0, width, height), target)
    return blocks & create_box_mask(convert_box_to_plane(box, region))
