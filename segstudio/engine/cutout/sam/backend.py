"""Predicting an object's mask from prompts with Segment Anything."""

from typing import ClassVar, NamedTuple

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Box, Mask
from segstudio.engine.cutout.prompts import CutoutState, Point, Prompt, Proposals, StrokePrompt, resolve_proposal_index
from segstudio.engine.cutout.sam.box_prediction import predict_box_logits
from segstudio.engine.cutout.sam.mask_selection import blend_masks, select_alternatives
from segstudio.engine.cutout.sam.prompt_encoding import LabelledPoint, encode_box, encode_strokes
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.encoded_crop import EXCLUDE, INCLUDE, EncodedCrop
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.engine.sam.outline import refine_outline

_LOGIT_THRESHOLD = -0.75
"""At a reduced input size, the model's masks are too thin at a threshold of 0."""
_MIN_BOX_ZOOM, _MIN_CLICK_ZOOM = 1.5, 3
"""The magnification from which a closer crop is used. After a click, it costs a second encoding."""


class _SamState(NamedTuple):
    """The previous prediction, which is the mask prompt of the next."""

    crop_box: CropBox
    logits: Floats

    def create_coarse_mask(self) -> Mask:
        return self.crop_box.create_mask(self.logits - _LOGIT_THRESHOLD)


class SamBackend:
    """The CutoutBackend for SAM 2. `model_location` is a local model directory, or None for the published model."""

    title: ClassVar[str] = SAM_MODEL.name
    model: ClassVar[ModelSpec | None] = SAM_MODEL
    prefetches: ClassVar[bool] = True

    def __init__(self, model_location: str | None = None) -> None:
        self._model_location = model_location

    def prepare(self, image: Image, context: RunContext) -> None:
        """Compute and cache the embedding of all of `image`, and load the decoder."""
        self._predict_alternatives(image, (0, 0), context)

    def propose_masks(self, image: Image, point: Point, context: RunContext) -> Proposals:
        """Return the model's alternatives for a click at `point`, without the closer crop and the refined outline."""
        alternatives, default_index = self._predict_alternatives(image, point, context)
        return Proposals(tuple(alternative.create_coarse_mask() for alternative in alternatives), default_index)

    def predict_mask(
        self, image: Image, state: CutoutState, prompt: Prompt, context: RunContext
    ) -> tuple[Mask, _SamState | None]:
        """Return the mask for all prompts in `state`, from a crop that suits the object's size, and the new state."""
        # A box locates the object anew, so the previous prediction would only mislead the model.
        mask, sam_state = (state.mask, state.backend_state) if isinstance(prompt, StrokePrompt) else (EMPTY_MASK, None)
        points = encode_box(state.box) + encode_strokes(state.strokes)
        if all(point.label == EXCLUDE for point in points):
            return mask, sam_state
        if mask:
            crop_box = _select_crop_box(image, mask, sam_state, points, _MIN_CLICK_ZOOM)
            # The state of a reopened mask describes the last proposal, and not the corrected mask.
            mask_prompt = _create_mask_prompt(crop_box, mask, None if state.is_reopened else sam_state)
            reference = mask_prompt if state.is_reopened else None
            sam_state = self._predict_logits(image, crop_box, points, context, mask_prompt, reference)
        elif state.box:
            crop = self._encode_crop(image, _select_crop_box(image, mask, sam_state, points, _MIN_BOX_ZOOM), context)
            sam_state = _SamState(crop.box, predict_box_logits(crop, _omit_distant_points(points, crop.box), context))
        else:
            sam_state = self._predict_new_object(image, points, state.strokes[-1].proposal_index, context)
        mask = self._create_mask(image, sam_state, context)
        if mask and not state.box and sam_state.crop_box.truncates_box(mask.box, image):
            crop_box = _select_crop_box(image, mask, None, points, _MIN_CLICK_ZOOM)
            sam_state = self._predict_logits(image, crop_box, points, context, crop_box.create_mask_prompt(mask))
            mask = self._create_mask(image, sam_state, context)
        return mask, sam_state

    def _predict_new_object(
        self, image: Image, points: list[LabelledPoint], proposal_index: int | None, context: RunContext
    ) -> _SamState:
        """Find the object at `points` in all of `image`, and then predict it again, more precisely."""
        if len(points) == 1:
            alternatives, default_index = self._predict_alternatives(image, points[0][:2], context)
            sam_state = alternatives[resolve_proposal_index(proposal_index, default_index, len(alternatives))]
        else:
            sam_state = self._predict_logits(image, CropBox.from_image(image), points, context)
        mask = sam_state.crop_box.create_mask(sam_state.logits)
        box = _compute_bounding_box(mask, points)
        crop_box = CropBox.from_object_box(box, image, _MIN_CLICK_ZOOM)
        reference = _create_mask_prompt(crop_box, mask, sam_state)
        if crop_box != sam_state.crop_box:
            # The first mask of a small object is too coarse to serve as a prompt.
            return self._predict_logits(image, crop_box, points, context, reference=reference)
        return self._predict_logits(image, crop_box, encode_box(box) + points, context, reference, reference)

    def _predict_alternatives(self, image: Image, point: Point, context: RunContext) -> tuple[list[_SamState], int]:
        crop = self._encode_crop(image, CropBox.from_image(image), context)
        alternatives, default_index = select_alternatives(
            crop.predict_masks(np.array([point]), [INCLUDE], None, context)
        )
        return [_SamState(crop.box, logits) for logits in alternatives], default_index

    def _predict_logits(
        self,
        image: Image,
        crop_box: CropBox,
        points: list[LabelledPoint],
        context: RunContext,
        mask_prompt: Floats | None = None,
        reference: Floats | None = None,
    ) -> _SamState:
        """Return the prediction for `points` and `mask_prompt` in `crop_box`, preferring masks like `reference`."""
        points = _omit_distant_points(points, crop_box)
        prediction = self._encode_crop(image, crop_box, context).predict_masks(
            np.array(points)[:, :2], [point.label for point in points], mask_prompt, context
        )
        return _SamState(crop_box, blend_masks(prediction, crop_box, points, reference))

    def _create_mask(self, image: Image, sam_state: _SamState, context: RunContext) -> Mask:
        crop = self._encode_crop(image, sam_state.crop_box, context)
        return refine_outline(image, crop, sam_state.logits - _LOGIT_THRESHOLD, context)

    def _encode_crop(self, image: Image, crop_box: CropBox, context: RunContext) -> EncodedCrop:
        return EncodedCrop.from_image(image, crop_box, self._model_location, context)


def _select_crop_box(
    image: Image, mask: Mask, sam_state: _SamState | None, points: list[LabelledPoint], min_zoom: float
) -> CropBox:
    """Return the crop of `sam_state` if it contains the object's `points`, or else one around them and `mask`."""
    if sam_state and all(sam_state.crop_box.contains_point(x, y) for x, y, label in points if label != EXCLUDE):
        return sam_state.crop_box
    return CropBox.from_object_box(_compute_bounding_box(mask, points), image, min_zoom)


def _omit_distant_points(points: list[LabelledPoint], crop_box: CropBox) -> list[LabelledPoint]:
    """Return `points` without the exclude clicks that are outside `crop_box`."""
    return [point for point in points if point.label != EXCLUDE or crop_box.contains_point(point.x, point.y)]


def _create_mask_prompt(crop_box: CropBox, mask: Mask, sam_state: _SamState | None) -> Floats | None:
    """Return the previous logits if they are for `crop_box`, or else `mask` as logits, or None if it is empty."""
    if sam_state and sam_state.crop_box == crop_box:
        return sam_state.logits
    return crop_box.create_mask_prompt(mask) if mask else None


def _compute_bounding_box(mask: Mask, points: list[LabelledPoint]) -> Box:
    """Return the box around `mask` and those of `points` that are not exclude clicks."""
    object_points = [point for point in points if point.label != EXCLUDE]
    xs, ys, _ = zip(*object_points, *encode_box(mask.box if mask else None), strict=True)
    return min(xs), min(ys), max(xs) + 1, max(ys) + 1
