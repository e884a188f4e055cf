"""Anchors: synthetic include clicks that describe a reopened mask, whose original prompts are unknown."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Bools
from segstudio.core.mask import Mask
from segstudio.engine.cutout.prompts import StrokePrompt
from segstudio.engine.cutout.scaled_crop import ScaledCrop, compute_depths, compute_distances
from segstudio.engine.masks.boxes import create_box_mask, map_points_between_boxes, pad_box

_MAX_ANCHOR_COUNT = 3
_MIN_RELATIVE_DEPTH = 0.5
_MAX_RELATIVE_GAP = 0.3
"""In units of the square root of the mask's area."""


def find_anchors(mask: Mask, strokes: Sequence[StrokePrompt], image_shape: tuple[int, int]) -> list[StrokePrompt]:
    """Return clicks deep inside `mask`, apart from each other and from the exclude strokes among `strokes`.

    Without them, a backend that has only an exclude click predicts an empty mask. There are none if
    the last stroke adds a separate part far from `mask`, since a backend would fill the gap between the two.
    """
    neighbourhood = pad_box(strokes[-1].mask.box, round(_MAX_RELATIVE_GAP * mask.area**0.5), image_shape)
    if not mask & create_box_mask(neighbourhood):
        return []
    crop = ScaledCrop.from_box(mask.box, 0, image_shape)
    depths = compute_depths(crop.rasterize_mask(mask))
    candidates = depths.copy()

    def suppress_around(pixels: Bools) -> None:
        candidates[compute_distances(pixels) <= 2 * depths[pixels].max(initial=0)] = 0

    for stroke in strokes:
        if not stroke.include:
            suppress_around(crop.rasterize_stroke(stroke))
    anchors: list[StrokePrompt] = []
    min_depth = _MIN_RELATIVE_DEPTH * candidates.max()
    while len(anchors) < _MAX_ANCHOR_COUNT and candidates.max() > min_depth:
        row, column = divmod(index := int(candidates.argmax()), depths.shape[1])
        suppress_around(np.arange(depths.size).reshape(depths.shape) == index)
        x, y = map_points_between_boxes(np.add((column, row), 0.5), crop.scaled_box, crop.box).astype(int).tolist()
        anchors.append(StrokePrompt.from_point((x, y)))
    return anchors
