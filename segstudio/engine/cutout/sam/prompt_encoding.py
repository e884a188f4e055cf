"""Converting a cut-out's box and strokes to the labelled points that Segment Anything takes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from segstudio.core.mask import Box
from segstudio.engine.cutout.prompts import StrokePrompt
from segstudio.engine.sam.encoded_crop import BOTTOM_RIGHT, EXCLUDE, INCLUDE, TOP_LEFT

_POINTS_PER_STROKE = 4


class LabelledPoint(NamedTuple):
    """A pixel of the image, whose `label` is INCLUDE, EXCLUDE, TOP_LEFT or BOTTOM_RIGHT."""

    x: int
    y: int
    label: int


def encode_box(box: Box | None) -> list[LabelledPoint]:
    """Return the top-left and bottom-right pixels of `box`, or no points if it is None."""
    if box is None:
        return []
    return [LabelledPoint(box[0], box[1], TOP_LEFT), LabelledPoint(box[2] - 1, box[3] - 1, BOTTOM_RIGHT)]


def encode_strokes(strokes: Iterable[StrokePrompt]) -> list[LabelledPoint]:
    """Return up to four points along each of `strokes`; a click yields one."""
    return [
        LabelledPoint(x, y, INCLUDE if stroke.include else EXCLUDE)
        for stroke in strokes
        for x, y in _sample_points(stroke)
    ]


def _sample_points(stroke: StrokePrompt) -> Iterable[tuple[int, int]]:
    """Return evenly spaced pixels along `stroke`, without duplicates."""
    path = np.array(stroke.points)
    arc_lengths = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    offsets = (np.arange(_POINTS_PER_STROKE) + 0.5) / _POINTS_PER_STROKE * arc_lengths[-1]
    return dict.fromkeys(
        (round(np.interp(offset, arc_lengths, path[:, 0])), round(np.interp(offset, arc_lengths, path[:, 1])))
        for offset in offsets
    )
