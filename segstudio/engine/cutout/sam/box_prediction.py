"""Predicting the object in a new box from several variants of the prompt."""

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.cutout.sam.mask_selection import blend_masks
from segstudio.engine.cutout.sam.prompt_encoding import LabelledPoint
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.encoded_crop import EncodedCrop

_INSET_FRACTION = 0.03
_TEMPERATURE = 0.15
_LOGIT_BIAS = 0.5
"""Averaging erodes the thin parts on which the variants disagree. This bias restores them."""


def predict_box_logits(crop: EncodedCrop, points: list[LabelledPoint], context: RunContext) -> Floats:
    """Return the mean logits of three prompts: `points`, the same with the first result, and a slightly smaller box.

    `points` starts with the two corners of the box. The model was trained on tight boxes, and drawn ones are looser.
    """
    coordinates, labels = np.array(points, float)[:, :2], [point.label for point in points]

    def predict_logits(prompt_coordinates: Array, mask_prompt: Floats | None = None) -> Floats:
        prediction = crop.predict_masks(prompt_coordinates, labels, mask_prompt, context)
        return blend_masks(prediction, crop.box, points, None, _TEMPERATURE)

    inset_coordinates = coordinates.copy()
    inset_coordinates[:2] += _INSET_FRACTION * (coordinates[1::-1] - coordinates[:2])
    logits = predict_logits(coordinates)
    variants = [logits, predict_logits(coordinates, logits), predict_logits(inset_coordinates)]
    mean_logits: Floats = np.mean(variants, axis=0) + _LOGIT_BIAS
    return mean_logits
