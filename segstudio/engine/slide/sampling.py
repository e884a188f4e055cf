"""A bounded sample of a slide's tissue, from which a method's automatic parameters are estimated."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.image import Image
from segstudio.core.mask import Box
from segstudio.core.slide import Plane, PlaneRegion, Slide, compute_overview_factor, read_region
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.masks.boxes import get_box_area, get_box_slices
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.slide.tissue import Background

_PATCH_SIDE, _PATCHES_PER_AXIS = 480, 3
"""The number is odd, so that the windows of `sample_mosaic` lie within patches."""
_BAND_HEIGHT = 2048


class Overview(NamedTuple):
    """A box of a slide, reduced to about 2048 pixels or less."""

    image: Image
    region: PlaneRegion


def align_region(box: Box, factor: int) -> PlaneRegion:
    """Return the region of `box` at `factor`, extended to the left and top to multiples of that."""
    return PlaneRegion((box[0] - box[0] % factor, box[1] - box[1] % factor, box[2], box[3]), factor)


def read_overview(plane: Plane, box: Box, context: RunContext) -> Overview:
    """Return the overview of `box` in `plane`. Unlike that of a slide without a pyramid, it omits no tile."""
    region = align_region(box, compute_overview_factor((box[3] - box[1], box[2] - box[0])))
    if not isinstance(plane, Slide):
        return Overview(read_region(plane, region), region)
    if region == plane.overview_region and not plane.is_overview_sampled:
        return Overview(plane.overview, region)
    left, top, right, bottom = region.box
    bands = [(left, y, right, min(y + _BAND_HEIGHT, bottom)) for y in range(top, bottom, _BAND_HEIGHT)]
    images = context.map(lambda band: plane.read_region(PlaneRegion(band, region.factor)), bands)
    return Overview(_join_images([[image] for image in images]), region)


def read_tissue_sample(plane: Plane, overview: Overview, factor: int, takes_peaks: bool, context: RunContext) -> Image:
    """Return the box of `overview` reduced by `factor` if that is small, or else a mosaic of patches of its tissue.

    With `takes_peaks`, the patches are those with the strongest detail. The sample measures its own intensity range,
    since the reduced overview hides the peaks of small objects.
    """
    box = overview.region.box
    if get_box_area(box) <= 2 * (_PATCH_SIDE * _PATCHES_PER_AXIS * factor) ** 2:
        return replace(read_region(plane, align_region(box, factor)), known_range=None)
    patches = context.map(lambda region: read_region(plane, region), _choose_patches(*overview, factor, takes_peaks))
    row_count = _PATCHES_PER_AXIS if len(patches) % _PATCHES_PER_AXIS == 0 else 1
    rows = [patches[index::row_count] for index in range(row_count)]
    return replace(_join_images(rows), known_range=None)


def _join_images(rows: list[list[Image]]) -> Image:
    pixels = np.vstack([np.hstack([image.pixels for image in row]) for row in rows])
    valid = np.block(
        [[np.ones(image.shape, bool) if image.valid is None else image.valid for image in row] for row in rows]
    )
    return replace(rows[0][0], pixels=pixels, valid=valid)


def _choose_patches(overview: Image, region: PlaneRegion, factor: int, takes_peaks: bool) -> list[PlaneRegion]:
    """Return patches of equal size that are spread over the tissue in `region`, or else have the strongest detail."""
    is_foreground = Background.from_overview(overview).find_foreground(overview)
    brightness = normalize_intensity(overview, slice(None)).mean(axis=2)
    detail = np.abs(brightness - cv2.blur(brightness, (5, 5)))
    left, top, right, bottom = align_region(region.box, factor).box
    width, height = (max(min(_PATCH_SIDE, length // factor), 1) * factor for length in (right - left, bottom - top))
    # The last patch of a row or column overlaps the previous one, so that the patches reach the edge.
    xs, ys = (
        np.arange(start, stop, side).clip(start, max((stop - side) // factor * factor, start))
        for start, stop, side in ((left, right, width), (top, bottom, height))
    )
    boxes = np.array(
        [(x, y, min(x + width, right), min(y + height, bottom)) for y in np.unique(ys) for x in np.unique(xs)]
    )
    cells = (boxes - np.tile(region.box[:2], 2)).clip(0) / region.factor
    cells = np.hstack([np.floor(cells[:, :2]), np.ceil(cells[:, 2:])]).astype(int)
    slices = [get_box_slices(cell) for cell in cells.tolist()]
    coverages = np.array([is_foreground[index].mean() for index in slices])
    details = np.array([detail[index].mean() for index in slices])
    # Pen marks and the edge of a coverslip have the strongest detail, so tissue is sampled evenly instead.
    candidates = np.flatnonzero((coverages > coverages.max() / 2) & (coverages > 0.25))
    candidates = candidates[np.argsort(details[candidates], kind="stable")][len(candidates) // 4 :]
    patch_count = _PATCHES_PER_AXIS**2
    if len(candidates) >= patch_count and not takes_peaks:
        indices = candidates[(2 * np.arange(patch_count) + 1) * len(candidates) // (2 * patch_count)]
    else:
        indices = np.argsort([-detail[index].max() for index in slices], kind="stable")[:patch_count]
    return [PlaneRegion(tuple(patch_box), factor) for patch_box in boxes[indices].tolist()]
