"""Per-pixel inputs to grouping: colour and the boundary network's predictions."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Floats
from segstudio.engine.gestalt.boundary_network import predict_boundary_logits
from segstudio.engine.nn.network import ForwardPass, Weights, sigmoid
from segstudio.engine.runtime.context import RunContext

TRAINING_IMAGE_AREA = 200_000
"""The approximate area in pixels of the images that the boundary network is trained on."""

_COARSE_WEIGHT = 0.7


class PixelFeatures(NamedTuple):
    """The input planes of an image and the boundary network's probabilities for it."""

    lab: Floats
    """(3, H, W): the input planes."""
    valid: Bools | None
    """(H, W): the pixels that have data, or None if all do."""
    boundary_strength: Floats
    """(H, W): the probability of a boundary at each pixel."""
    separation: Floats
    """(H/2, W/2, 4): the probability that the pixels to either side lie in different segments.

    The channels are horizontal, then vertical, for each of the boundary network's two radii.
    """


def compute_pixel_features(lab: Floats, valid: Bools | None, weights: Weights, context: RunContext) -> PixelFeatures:
    """Run the boundary network on `lab` (3, H, W).

    For an image of more than twice TRAINING_IMAGE_AREA, blend in the logits of a copy reduced to that area.
    """
    _, height, width = lab.shape
    boundary, separation = _predict_logits(lab, weights, context)
    if height * width > 2 * TRAINING_IMAGE_AREA:
        # At full size the network localises boundaries well, but its receptive field is too small to rate them.
        scale = (TRAINING_IMAGE_AREA / (height * width)) ** 0.5
        reduced = np.stack([_resize_array(plane, round(height * scale), round(width * scale)) for plane in lab])
        coarse_logits = _predict_logits(reduced, weights, context.create_subcontext(1, 1))
        for logits, coarse in zip((boundary, separation), coarse_logits, strict=True):
            logits += _COARSE_WEIGHT * (_resize_array(coarse, *logits.shape[:2]) - logits)
    return PixelFeatures(lab, valid, sigmoid(boundary), sigmoid(separation))


def _predict_logits(lab: Floats, weights: Weights, context: RunContext) -> tuple[Floats, Floats]:
    """Return the boundary logits (H, W) and the separation logits (H/2, W/2, 4) of `lab`."""
    _, height, width = lab.shape
    cells = predict_boundary_logits(lab, ForwardPass(weights, context)).values
    pixels = np.empty((2 * cells.shape[0], 2 * cells.shape[1]), np.float32)
    for subpixel in range(4):
        pixels[subpixel // 2 :: 2, subpixel % 2 :: 2] = cells[..., subpixel]
    # The four pixels of a cell have separate weights, which leaves a faint chequerboard artefact. The blur removes it.
    return np.asarray(cv2.GaussianBlur(pixels[:height, :width], (3, 3), 0), np.float32), cells[..., 4:8].copy()


def _resize_array(values: Floats, height: int, width: int) -> Floats:
    interpolation = cv2.INTER_AREA if height * width < values.shape[0] * values.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(values, (max(width, 1), max(height, 1)), interpolation=interpolation), np.float32)
