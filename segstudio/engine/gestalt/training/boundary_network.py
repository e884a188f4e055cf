"""Training the boundary network."""

import math
from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Floats, Ints
from segstudio.engine.gestalt.boundary_network import BOUNDARY_LAYERS, SEPARATION_RADII, predict_boundary_logits
from segstudio.engine.gestalt.training.augmentation import TrainingExample, sample_rotation_angle
from segstudio.engine.nn.network import Activation, ForwardPass, Weights, create_random_weights, sigmoid
from segstudio.engine.nn.optimizer import fit_with_muon
from segstudio.engine.runtime.context import RunContext

_CROP_SIZE = 192
_BATCH_SIZE = 6
_LEARNING_RATE = 0.02
_WEIGHT_DECAY = 0.02
_ZOOM_RANGE = (0.7, 1.35)


def fit_boundary_network(
    examples: Sequence[TrainingExample], step_count: int, seed: int, context: RunContext
) -> Weights:
    """Return boundary network weights trained for `step_count` steps on augmented crops of `examples`."""
    weights = create_random_weights(BOUNDARY_LAYERS, np.random.default_rng(seed))

    def compute_sample_gradients(sample_index: int, context: RunContext) -> Weights:
        rng = np.random.default_rng([seed, sample_index])
        crop = _sample_crop(examples, rng)
        forward_pass = ForwardPass(weights, context, is_training=True)
        _set_output_gradient(predict_boundary_logits(crop.lab, forward_pass), crop)
        return forward_pass.compute_gradients()

    fit_with_muon(
        weights,
        compute_sample_gradients,
        step_count=step_count,
        batch_size=_BATCH_SIZE,
        max_learning_rate=_LEARNING_RATE,
        weight_decay=_WEIGHT_DECAY,
        context=context,
    )
    return weights


def _sample_crop(examples: Sequence[TrainingExample], rng: np.random.Generator) -> TrainingExample:
    zoom = math.exp(rng.uniform(*np.log(_ZOOM_RANGE)))
    example = examples[int(rng.integers(len(examples)))]
    return example.augment_crop((_CROP_SIZE, _CROP_SIZE), zoom, sample_rotation_angle(rng), rng)


def _compute_loss_gradient(logits: Floats, targets: Floats) -> Array:
    """Return the gradient of the mean cross-entropy with respect to `logits`, ignoring `targets` of -1."""
    return (sigmoid(logits) - targets) * (targets >= 0) / targets.size


def _set_output_gradient(logits: Activation, crop: TrainingExample) -> None:
    """Fill `logits.gradient` with the gradient of the loss against the references of `crop`."""
    padding = max(SEPARATION_RADII)
    padded = np.pad(crop.joint_labels, padding)

    def shift_labels(dy: int, dx: int, stride: int) -> Ints:
        top, left = padding + dy, padding + dx
        return padded[top : top + _CROP_SIZE : stride, left : left + _CROP_SIZE : stride]

    boundary = np.maximum(
        *(crop.compute_separation(shift_labels(-y, -x, 1), shift_labels(y, x, 1)) for y, x in ((0, 1), (1, 0)))
    )
    targets = [boundary[subpixel // 2 :: 2, subpixel % 2 :: 2] for subpixel in range(4)]
    for radius in SEPARATION_RADII:
        targets.append(crop.compute_separation(shift_labels(0, 1 - radius, 2), shift_labels(0, radius, 2)))
        targets.append(crop.compute_separation(shift_labels(1 - radius, 0, 2), shift_labels(radius, 0, 2)))
    for channel, target in enumerate(targets):
        logits.gradient.values[..., channel] = _compute_loss_gradient(logits.values[..., channel], target)
