"""Morphological operations on a mask, and splitting it. Components are 8-connected.

Memory is bounded for a mask of any extent: only a small bounding box is rasterised.
"""

import math

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Ints
from segstudio.core.mask import ROW_STRIDE, Box, Mask
from segstudio.engine.masks.boxes import create_box_mask, get_box_area, pad_box
from segstudio.engine.masks.specks import find_new_specks, label_spans, select_components

_MAX_RASTER_AREA = 2**24
"""Up to this area of a bounding box, its array is faster to process than the graph of its spans."""


def split_components(mask: Mask) -> list[Mask]:
    """Return the connected components of `mask`, the largest first."""
    span_labels = _label_components(mask, connectivity=8)
    return sorted(
        group_spans_by_label(mask.span_bounds.reshape(-1, 2), span_labels), key=lambda component: -component.area
    )


def group_spans_by_label(spans: Array, span_labels: Array) -> list[Mask]:
    """Return one mask for each distinct value in `span_labels` (N,), from `spans` (N, 2) in raster order."""
    order = np.argsort(span_labels, kind="stable")
    return [Mask(group.ravel()) for group in np.split(spans[order], np.flatnonzero(np.diff(span_labels[order])) + 1)]


def fill_holes(mask: Mask) -> Mask:
    """Return `mask` with its holes filled: the 4-connected background components that it encloses."""
    if not mask:
        return mask
    # The frame connects all of the outer background, so that is the component of the first span.
    _, _, right, bottom = (shifted := mask.translate(1 - mask.box[0], 1 - mask.box[1])).box
    background = create_box_mask((0, 0, right + 1, bottom + 1)) - shifted
    span_labels = _label_components(background, connectivity=4)
    holes = Mask(background.span_bounds.reshape(-1, 2)[span_labels != span_labels[0]].ravel())
    return mask | holes.translate(mask.box[0] - 1, mask.box[1] - 1)


def remove_small_components(mask: Mask, min_fraction: float = 0.05) -> Mask:
    """Return `mask` without the components whose area is below `min_fraction` of the largest component's."""
    component_masks = split_components(mask)
    return Mask.from_union(
        component for component in component_masks if component.area >= min_fraction * component_masks[0].area
    )


def dilate_or_erode_mask(mask: Mask, distance: int, shape: tuple[int, int]) -> Mask:
    """Return `mask` dilated by `distance` pixels, or eroded if `distance` is negative, in an image of `shape`.

    The image border is not a boundary of the mask, so nothing erodes from there.
    """
    box = pad_box(mask.box, abs(distance), shape)
    if distance > 0:
        return _dilate_mask(mask, distance, box)
    return mask - _dilate_mask(create_box_mask(box) - mask, -distance, box)


def split_along_line(mask: Mask, line: Mask) -> list[Mask]:
    """Return the parts into which `line` divides `mask`, the largest first, or `[mask]` if it does not divide it.

    No pixel is lost: each pixel of `line` joins the nearest part.
    """
    sides = _grow_sides(mask, line) if get_box_area(mask.box) > _MAX_RASTER_AREA else _assign_nearest_sides(mask, line)
    if len(sides) < 2:
        return [mask]
    sides.sort(key=lambda side: -side.area)
    # Components that the line does not touch stay with the largest side.
    return _merge_specks(mask, [mask - Mask.from_union(sides[1:]), *sides[1:]])


def _assign_nearest_sides(mask: Mask, line: Mask) -> list[Mask]:
    """Return the parts of `mask` that touch `line`, each with the pixels of `line` that are nearest to it."""
    pixels, remainder = mask.to_array(mask.box), (mask - line).to_array(mask.box)
    if label_connected_pixels(remainder).max() <= label_connected_pixels(pixels).max():
        return []
    _, nearest_labels = cv2.distanceTransformWithLabels(
        (~remainder).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_CCOMP
    )
    adjacent_labels = np.unique(np.asarray(nearest_labels)[pixels & ~remainder])
    return [Mask.from_array(pixels & (nearest_labels == label), *mask.box[:2]) for label in adjacent_labels]


def _grow_sides(mask: Mask, line: Mask) -> list[Mask]:
    """Return the parts of `mask` that touch `line`, each dilated into `line` in turn, without rasterising them."""
    unassigned = mask & line
    parts = split_components(mask - line)
    if len(parts) <= len(split_components(mask)):
        return []
    touched = _dilate_mask(unassigned, math.sqrt(2), mask.box)
    sides = [part for part in parts if part & touched]
    previous_area = 0
    while unassigned and unassigned.area != previous_area:
        previous_area = unassigned.area
        for index, side in enumerate(sides):
            sides[index] = side | (unassigned & _dilate_mask(side, math.sqrt(2), mask.box))
            unassigned -= sides[index]
    return sides


def _merge_specks(mask: Mask, sides: list[Mask]) -> list[Mask]:
    """Move each speck that dividing `mask` into `sides` created to the largest side that it touches."""
    for index in reversed(range(len(sides))):
        specks = find_new_specks(mask, sides[index])
        for other_index in range(len(sides)):
            if specks and other_index != index:
                sides[other_index] = select_components(sides[other_index] | specks, sides[other_index])
                sides[index], specks = sides[index] - sides[other_index], specks - sides[other_index]
    return [side for side in sides if side]


def label_connected_pixels(pixels: Bools, connectivity: int = 8) -> Ints:
    """Return (H, W) labels that number the connected components of `pixels` from 1, with 0 for the background."""
    return np.asarray(cv2.connectedComponents(pixels.view(np.uint8), connectivity=connectivity)[1], np.int32)


def _label_components(mask: Mask, connectivity: int) -> Array:
    """Return the label of the connected component of each span of `mask`."""
    if get_box_area(mask.box) > _MAX_RASTER_AREA:
        return label_spans(mask, diagonal=connectivity == 8)
    ys, xs = np.divmod(mask.span_bounds[::2], ROW_STRIDE)
    return label_connected_pixels(mask.to_array(mask.box), connectivity)[ys - mask.box[1], xs - mask.box[0]]


def _dilate_mask(mask: Mask, radius: float, box: Box) -> Mask:
    """Return the pixels of `box`, which contains `mask`, within the Euclidean `radius` of `mask`."""
    (left, top, right, bottom), dys = box, np.arange(-int(radius), int(radius) + 1)[:, None, None]
    ys, xs = np.divmod(mask.span_bounds.reshape(-1, 2), ROW_STRIDE)
    ys, xs = ys + dys, (xs + np.sqrt(radius**2 - dys**2).astype(np.int64) * [-1, 1]).clip(left, right)
    # The union sorts and merges the spans, so they need not be in order.
    return Mask.from_union([Mask((ys * ROW_STRIDE + xs)[(ys >= top) & (ys < bottom)])])
