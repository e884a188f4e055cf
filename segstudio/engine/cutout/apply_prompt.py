"""Creating prompts, and applying one to a cut-out. The mask satisfies every prompt that no later one overrides."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from segstudio.core import rasterize
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Box, Mask
from segstudio.core.slide import Plane
from segstudio.engine.cutout.anchors import find_anchors
from segstudio.engine.cutout.correction import correct_mask, get_editable_part
from segstudio.engine.cutout.prompts import CutoutBackend, CutoutState, Prompt, StrokePrompt
from segstudio.engine.masks.boxes import contains_box, create_box_mask, get_valid_part, pad_box
from segstudio.engine.masks.specks import remove_new_specks
from segstudio.engine.runtime.context import RunContext


def create_box_prompt(image: Plane, corners: Sequence[float]) -> Box:
    """Return the box between the `corners` (x0, y0, x1, y1), given in any order, clipped to `image`.

    Raise ParameterError if it contains no valid pixel.
    """
    (left, right), (top, bottom) = sorted(corners[::2]), sorted(corners[1::2])
    box = pad_box((round(left), round(top), round(right), round(bottom)), 0, image.shape)
    if box[0] >= box[2] or box[1] >= box[3]:
        raise ParameterError(
            f"The box {tuple(corners)} holds no pixel of the {image.width} × {image.height} image. "
            "A box is (x0, y0, x1, y1), where x1 and y1 are exclusive."
        )
    if not get_valid_part(create_box_mask(box), image):
        raise ParameterError(f"Every pixel in the box {box} is transparent or has no data.")
    return box


def create_stroke_prompt(image: Plane, points: Sequence[rasterize.PointF], width: float, include: bool) -> StrokePrompt:
    """Return the stroke of `width` pixels through the (x, y) `points`; a single point is a click.

    Raise ParameterError if it lies outside `image`, or if `include` is true and it covers no valid pixel.
    """
    mask = Mask.from_union(
        rasterize.rasterize_stroke(*ends, width, image.shape) for ends in pairwise([*points, points[-1]])
    )
    x, y = points[0]
    if not mask:
        raise ParameterError(
            f"({x:g}, {y:g}) is outside the {image.width} × {image.height} image. A point is (x, y), from the top left."
        )
    if include and not (mask := get_valid_part(mask, image)):
        raise ParameterError(
            f"The image is transparent or has no data at ({x:g}, {y:g}), so that cannot be part of an object."
        )
    vertices = np.floor(points).clip(0, (image.width - 1, image.height - 1)).astype(int).tolist()
    return StrokePrompt(mask, tuple((x, y) for x, y in vertices), include)


def apply_prompt(
    image: Image, backend: CutoutBackend, state: CutoutState, prompt: Prompt, context: RunContext
) -> CutoutState:
    """Return the state that follows `state` after `prompt`: `backend`'s prediction, constrained by all prompts."""
    state = add_prompt(state, prompt)
    if not (state.is_reopened and isinstance(prompt, StrokePrompt)):
        mask, backend_state = backend.predict_mask(image, state, prompt, context)
    elif get_editable_part(prompt.mask, state.mask, prompt.include):
        anchored = replace(state, strokes=(*find_anchors(state.mask, state.strokes, image.shape), *state.strokes))
        proposal, backend_state = backend.predict_mask(image, anchored, prompt, context)
        mask = correct_mask(image, state.mask, prompt, proposal, context)
    else:
        return state  # The mask already satisfies the stroke.
    if state.box:
        # If the backend finds nothing in a new box, the object is the whole box.
        mask = mask & create_box_mask(state.box) or (
            mask if isinstance(prompt, StrokePrompt) else create_box_mask(state.box)
        )
        mask &= create_box_mask(state.box)
    return replace(state, mask=enforce_prompts(image, state, mask).precompute_properties(), backend_state=backend_state)


def enforce_prompts(image: Image, state: CutoutState, mask: Mask) -> Mask:
    """Return the predicted `mask` made to satisfy the strokes of `state`, without invalid pixels and new specks."""
    included, excluded = state.get_marked_pixels(include=True), state.get_marked_pixels(include=False)
    mask = get_valid_part((mask | included) - excluded, image)
    mask = remove_new_specks(state.mask if state.is_reopened else EMPTY_MASK, mask, included, excluded)
    return get_valid_part(mask, image)


def add_prompt(state: CutoutState, prompt: Prompt) -> CutoutState:
    """Return `state` with `prompt` added, and without the earlier prompts that it overrides. The mask is unchanged."""
    if isinstance(prompt, StrokePrompt):
        strokes = (stroke for stroke in state.strokes if stroke.mask - prompt.mask)
        exceeds_box = prompt.include and state.box and not contains_box(state.box, prompt.mask.box)
        is_reopened = bool(state.mask) and (state.is_reopened or state.backend_state is None)
        # The backend state of a reopened mask describes a proposal, and not the corrected mask.
        backend_state = None if state.is_reopened and not is_reopened else state.backend_state
        return CutoutState(
            state.mask, None if exceeds_box else state.box, (*strokes, prompt), backend_state, is_reopened
        )
    box_mask = create_box_mask(prompt)
    strokes = (stroke._replace(mask=stroke.mask & box_mask) for stroke in state.strokes)
    return replace(state, box=prompt, strokes=tuple(stroke for stroke in strokes if stroke.mask), is_reopened=False)
