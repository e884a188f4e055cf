"""Choosing among the four masks that Segment Anything predicts for a prompt, at the resolution of its logits."""

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.cutout.sam.prompt_encoding import LabelledPoint
from segstudio.engine.sam.architectures import LOGITS_SIZE
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.encoded_crop import BOTTOM_RIGHT, EXCLUDE, INCLUDE, TOP_LEFT
from segstudio.engine.sam.network import Prediction

# The weights of the terms that are added to a mask's predicted IoU. Each satisfied click adds 1.
_BOX_WEIGHT, _REFERENCE_WEIGHT = 0.5, 2.0
_LOG_AREA_WEIGHT = 0.4
_ALTERNATIVE_BIASES = (0.15, 0, 0)
_SCORE_TEMPERATURE = 0.05
_MAX_DISTINCT_IOU = 0.9


def blend_masks(
    prediction: Prediction,
    crop_box: CropBox,
    points: list[LabelledPoint],
    reference: Floats | None,
    temperature: float = _SCORE_TEMPERATURE,
) -> Floats:
    """Return the mean of the logits in `prediction`, weighted by a softmax of their scores at `temperature`.

    A mask scores for its predicted IoU, for each click among `points` that it satisfies, for the IoU of its bounding
    box with the box among `points`, and for its IoU with the logits `reference`.
    """
    masks = prediction.logits > 0
    coordinates, labels = np.array(points)[:, :2], np.array(points)[:, 2]
    cells = crop_box.normalize_points(coordinates) * LOGITS_SIZE
    columns, rows = cells.astype(int).clip(0, LOGITS_SIZE - 1).T
    is_satisfied = masks[:, rows, columns] == (labels == INCLUDE)
    scores = prediction.predicted_ious + is_satisfied[:, np.isin(labels, (INCLUDE, EXCLUDE))].sum(axis=1)
    if len(corners := cells[np.isin(labels, (TOP_LEFT, BOTTOM_RIGHT))]):
        scores += _BOX_WEIGHT * np.array([_compute_box_iou(mask, corners) for mask in masks])
    if reference is not None:
        scores += _REFERENCE_WEIGHT * _compute_iou(masks, reference > 0)
    weights = np.exp((scores - scores.max()) / temperature)
    return np.average(prediction.logits, 0, weights).astype(np.float32)


def select_alternatives(prediction: Prediction) -> tuple[list[Floats], int]:
    """Return the distinct logits for a single click by ascending area, and the index of the most likely one.

    The model's predicted IoU favours parts, which have simple outlines. So a mask also scores for its area and its
    stability, and loses the fraction of the image's border that it covers, as a background does.
    """
    logits, predicted_ious = prediction.logits[1:], prediction.predicted_ious[1:]
    masks = logits > 0
    areas = masks.sum(axis=(1, 2))
    border_fractions = (masks[:, [0, -1]].mean(axis=(1, 2)) + masks[..., [0, -1]].mean(axis=(1, 2))) / 2
    scores = predicted_ious + _LOG_AREA_WEIGHT * np.log(areas + 2) + prediction.stabilities[1:] - border_fractions
    best_index, *other_indices = np.argsort(-scores - _ALTERNATIVE_BIASES, kind="stable")
    indices = [best_index]
    for index in other_indices:
        if areas[index] and _compute_iou(masks[indices], masks[index]).max() <= _MAX_DISTINCT_IOU:
            indices.append(index)
    indices.sort(key=areas.__getitem__)
    return list(logits[indices]), indices.index(best_index)


def _compute_iou(masks: Array, other: Array) -> Array:
    """Return the IoU of each of `masks` (N, H, W) with `other` (H, W)."""
    return (masks & other).sum(axis=(1, 2)) / np.maximum((masks | other).sum(axis=(1, 2)), 1)


def _compute_box_iou(mask: Array, corners: Array) -> float:
    """Return the IoU of the bounding box of `mask` with the box between the (x, y) `corners` (2, 2)."""
    start, size = np.reshape(cv2.boundingRect(mask.view(np.uint8)), (2, 2))
    intersection = (np.minimum(start + size, corners[1]) - np.maximum(start, corners[0])).clip(0).prod()
    return float(intersection / max(size.prod() + (corners[1] - corners[0]).prod() - intersection, 1))
