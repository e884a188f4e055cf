"""Automatic mask generation: prompting the model with a grid of points."""

import numpy as np

from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.encoded_crop import INCLUDE, EncodedCrop

_MIN_PREDICTED_IOU = 0.7
_MIN_STABILITY = 0.8
_DUPLICATE_IOU = 0.8


def generate_masks(image: Image, crop: EncodedCrop, points_per_side: int, context: RunContext) -> list[Mask]:
    """Return the distinct masks that a square grid of point prompts yields, by descending predicted IoU.

    `crop` is the encoding of all of `image`. The masks may overlap.
    """
    fractions = (np.arange(points_per_side) + 0.5) / points_per_side
    points = sorted({(int(x * image.width), int(y * image.height)) for x in fractions for y in fractions})
    candidates = []
    for index, (x, y) in enumerate(points):
        context.report_progress(index / len(points))
        if image.valid is None or image.valid[y, x]:
            prediction = crop.predict_masks(np.array([(x, y)]), [INCLUDE], None, context)
            outputs = zip(prediction.logits, prediction.predicted_ious, prediction.stabilities, strict=True)
            for logits, predicted_iou, stability in list(outputs)[1:]:
                if predicted_iou >= _MIN_PREDICTED_IOU and stability > _MIN_STABILITY:
                    candidates.append((predicted_iou, crop.box.create_mask(logits)))
    distinct_masks: list[Mask] = []
    for _, mask in sorted(candidates, key=lambda candidate: -candidate[0]):
        context.check_cancelled()
        if mask and not any(_is_duplicate(mask, other) for other in distinct_masks):
            distinct_masks.append(mask)
    return distinct_masks


def _is_duplicate(mask: Mask, other: Mask) -> bool:
    # The ratio of the areas bounds the IoU, and is cheaper to compute.
    smaller_area, larger_area = sorted((mask.area, other.area))
    return smaller_area > _DUPLICATE_IOU * larger_area and mask.compute_iou(other) > _DUPLICATE_IOU
