"""Training the patch network on simulated cut-out sessions."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Ints
from segstudio.engine.cutout.grabcut.patch_features import PatchPrompts
from segstudio.engine.cutout.grabcut.patch_network import PATCH_NETWORK_LAYERS, predict_patch_logits
from segstudio.engine.cutout.training.augmentation import TrainingCrop, sample_index
from segstudio.engine.cutout.training.click_simulator import simulate_click
from segstudio.engine.nn.network import ForwardPass, Weights, create_random_weights, sigmoid
from segstudio.engine.nn.optimizer import fit_with_muon
from segstudio.engine.runtime.context import RunContext

_BATCH_SIZE = 6
_LEARNING_RATE = 0.012
_WEIGHT_DECAY = 0.1
_BOX_PROBABILITY = 0.6
_SPLIT_PROBABILITY = 0.06


def train_patch_network(crops: Sequence[TrainingCrop], step_count: int, seed: int, context: RunContext) -> Weights:
    """Return the patch network's weights after `step_count` optimiser steps on `crops`, from a random start."""
    weights = create_random_weights(PATCH_NETWORK_LAYERS, np.random.default_rng(seed))
    for name in weights:
        weights[name] *= 0.3 if name.startswith(("hear", "weigh")) else 1  # The residual layers start small.
    crop_weights = np.sqrt([crop.sampling_weights.max() for crop in crops])

    def compute_gradients(sample_number: int, context: RunContext) -> Weights:
        rng = np.random.default_rng([seed, sample_number])
        session_gradients = list(_simulate_session(crops[sample_index(crop_weights, rng)], weights, rng, context))
        return {name: np.sum([gradients[name] for gradients in session_gradients], axis=0) for name in weights}

    fit_with_muon(
        weights,
        compute_gradients,
        step_count=step_count,
        batch_size=_BATCH_SIZE,
        max_learning_rate=_LEARNING_RATE,
        weight_decay=_WEIGHT_DECAY,
        context=context,
    )
    return weights


def _simulate_session(
    crop: TrainingCrop, weights: Weights, rng: np.random.Generator, context: RunContext
) -> Iterator[Weights]:
    """Cut out a random object of `crop` with simulated prompts, and yield the loss gradients of each prediction."""
    patches = crop.patches
    labels = crop.labels.astype(np.intp)
    packed_mask = crop.packed_masks[sample_index(crop.sampling_weights, rng)]
    truth = np.unpackbits(packed_mask, count=labels.size).reshape(labels.shape).view(bool)
    if rng.random() < _SPLIT_PROBABILITY:
        truth = _split_randomly(truth, rng)
    patch_count = len(patches.areas)
    areas = np.bincount(labels.ravel(), minlength=patch_count) + 1e-3
    targets = np.bincount(labels[truth], minlength=patch_count) / areas
    no_strokes = np.zeros(patch_count, bool)
    prompts = PatchPrompts(None, np.zeros(patch_count), no_strokes, no_strokes, no_strokes, np.zeros(patch_count))
    has_box = rng.random() < _BOX_PROBABILITY
    if has_box:
        left, top, right, bottom = box = _sample_loose_box(truth, rng)
        box_coverage = np.bincount(labels[top:bottom, left:right].ravel(), minlength=patch_count) / areas
        prompts = prompts._replace(box=2 * box / patches.unit_length, box_coverage=box_coverage)
    for iteration in range(2 + (rng.random() < 0.3) * 2 if has_box else rng.integers(2, 9)):
        # The backend runs the network twice for a first prompt, so the second iteration often has no new click.
        is_second_pass = iteration == 1 and rng.random() < 0.75
        if not (is_second_pass or (has_box and iteration == 0)):
            if (click := simulate_click(truth, (prompts.previous_coverage > 0.5)[labels], rng)) is None:
                return
            latest = np.arange(patch_count) == labels[click[1], click[0]]
            included, excluded = (
                np.where(latest, click[2] == include, is_marked)
                for include, is_marked in ((True, prompts.included), (False, prompts.excluded))
            )
            prompts = prompts._replace(included=included, excluded=excluded, latest=latest)
        forward_pass = ForwardPass(weights, context, is_training=True)
        logits = predict_patch_logits(patches, prompts, forward_pass)
        probabilities = sigmoid(logits.values[0, :, 0])
        logits.gradient.values[0, :, 0] = _compute_loss_gradient(probabilities, targets, areas)
        yield forward_pass.compute_gradients()
        prompts = prompts._replace(
            previous_coverage=((probabilities > 0.5) | prompts.included) * ~prompts.excluded * 1.0
        )


def _split_randomly(truth: Bools, rng: np.random.Generator) -> Bools:
    """Return the 30% to 70% of `truth` that lies on one side of a random line.

    This imitates similar objects that touch without a visible edge, where only the prompts locate the boundary.
    """
    projections = np.tensordot(rng.normal(size=2), np.indices(truth.shape), 1)
    return truth & (projections <= np.quantile(projections[truth], rng.uniform(0.3, 0.7)))


def _sample_loose_box(truth: Bools, rng: np.random.Generator) -> Ints:
    """Return the bounding box of `truth` with a random margin on each side, as a user would draw it."""
    left, top, width, height = cv2.boundingRect(truth.view(np.uint8))
    median_margin = rng.choice([rng.uniform(0, 8), rng.exponential(0.07) * (width * height) ** 0.5])
    margins = np.rint(median_margin * rng.lognormal(0, rng.uniform(0, 0.6), 4) * (-1, -1, 1, 1)).astype(np.int32)
    return (np.array([left, top, left + width, top + height]) + margins).clip(0, truth.shape[::-1] * 2)


def _compute_loss_gradient(probabilities: Array, targets: Doubles, areas: Array) -> Doubles:
    """Return the gradient of cross-entropy plus soft IoU loss with respect to each patch's logit.

    Both terms are divided by the area of the union, so that small and large objects have equal weight.
    """
    intersection = np.sum(areas * probabilities * targets)
    union = np.sum(areas * (probabilities + targets)) - intersection
    iou_gradient = (intersection / union * (1 - targets) - targets) * probabilities * (1 - probabilities)
    return areas / union * (0.5 * (probabilities - targets) + 2 * iou_gradient)
