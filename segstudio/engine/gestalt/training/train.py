"""The training pipeline: the boundary network, then the merge classifier."""

import math
from collections.abc import Sequence

import numpy as np

from segstudio.core.errors import SegStudioError
from segstudio.engine.gestalt.grouping import SplitPredictor
from segstudio.engine.gestalt.merge_classifier import predict_split_probability
from segstudio.engine.gestalt.training.augmentation import TrainingExample, sample_rotation_angle
from segstudio.engine.gestalt.training.boundary_network import fit_boundary_network
from segstudio.engine.gestalt.training.merge_classifier import (
    PairDataset,
    TrainingInput,
    fit_merge_classifier,
    sample_region_pairs,
)
from segstudio.engine.nn.network import Weights
from segstudio.engine.runtime.context import RunContext

DEFAULT_STEP_COUNT = 10_000

# The length of every other stage is proportional to the boundary network's step count.
_FOLD_STEP_RATIO = 0.15
_CLASSIFIER_STEP_RATIO = 0.3
_IMAGES_PER_STEP = 0.1
_MIN_EXAMPLES_FOR_FOLDS = 4
_ZOOM_RANGE = (0.65, 1.2)


def train_model(examples: Sequence[TrainingExample], step_count: int, seed: int, context: RunContext) -> Weights:
    """Return the weights of a model trained on `examples`, with `step_count` steps for the boundary network.

    The same `examples`, `step_count` and `seed` give the same weights on any number of cores.
    """
    boundary_weights = fit_boundary_network(examples, step_count, seed, context.create_subcontext(0, 0.67))
    fold_weights = fit_fold_networks(examples, step_count, seed, context.create_subcontext(0.67, 0.87))
    dataset = build_pair_dataset(
        examples, boundary_weights, fold_weights, step_count, seed, context.create_subcontext(0.87, 0.98)
    )
    return boundary_weights | fit_merge_classifier(
        dataset, compute_classifier_step_count(step_count), seed, context.create_subcontext(0.98, 1)
    )


def compute_classifier_step_count(step_count: int) -> int:
    """Return the merge classifier's number of training steps, given the boundary network's `step_count`."""
    return max(round(_CLASSIFIER_STEP_RATIO * step_count), 200)


def fit_fold_networks(
    examples: Sequence[TrainingExample], step_count: int, seed: int, context: RunContext
) -> list[Weights]:
    """Return two briefly trained boundary networks for out-of-fold predictions, or none if `examples` are too few.

    Network 0 holds out the examples with even indices, and network 1 those with odd indices. A network is
    unrealistically accurate on its own training examples, so the merge classifier needs out-of-fold errors.
    """
    return [
        fit_boundary_network(
            examples[1 - fold :: 2],
            math.ceil(_FOLD_STEP_RATIO * step_count),
            seed + 1 + fold,
            context.create_subcontext(fold / 2, (fold + 1) / 2),
        )
        for fold in range(2 if len(examples) >= _MIN_EXAMPLES_FOR_FOLDS else 0)
    ]


def build_pair_dataset(
    examples: Sequence[TrainingExample],
    boundary_weights: Weights,
    fold_weights: Sequence[Weights],
    step_count: int,
    seed: int,
    context: RunContext,
) -> PairDataset:
    """Return the merge classifier's training pairs, sampled in two passes over augmented `examples`.

    The first pass merges by boundary strength, and the second by a classifier trained on the first. About half of the
    images use the out-of-fold network in `fold_weights` instead of `boundary_weights`. Raise SegStudioError if no image
    has two adjacent superpixels.
    """
    image_count = max(round(_IMAGES_PER_STEP * step_count), 8)
    order = np.random.default_rng(seed).permutation(len(examples))

    def sample_images(sample_indices: range, predict_split: SplitPredictor, context: RunContext) -> list[PairDataset]:
        def sample_image(sample_index: int) -> list[PairDataset]:
            rng = np.random.default_rng([seed, sample_index])
            index = order[sample_index % len(examples)]
            weights = fold_weights[index % 2] if fold_weights and rng.random() < 0.5 else boundary_weights
            return sample_region_pairs(
                TrainingInput(_augment_example(examples[index], rng), weights), predict_split, rng, context
            )

        return [dataset for datasets in context.map(sample_image, sample_indices) for dataset in datasets]

    first_pass = sample_images(
        range(image_count),
        lambda sums, _: sums.borders["sqrt_strength"] / sums.borders["length"],
        context.create_subcontext(0, 0.4),
    )
    if not first_pass:
        raise SegStudioError("The images are too small to learn from: none has two adjacent superpixels.")
    initial_weights = fit_merge_classifier(
        PairDataset.from_datasets(first_pass),
        compute_classifier_step_count(step_count) // 2,
        seed,
        context.create_subcontext(0.4, 0.5),
    )
    serial_context = RunContext(context.cancel_event, thread_count=1)
    second_pass = sample_images(
        range(image_count, 2 * image_count),
        lambda _, features: predict_split_probability(features, initial_weights, serial_context),
        context.create_subcontext(0.5, 1),
    )
    return PairDataset.from_datasets(first_pass + second_pass)


def _augment_example(example: TrainingExample, rng: np.random.Generator) -> TrainingExample:
    """Return `example` unchanged with probability 0.3, and otherwise an augmented copy."""
    if rng.random() < 0.3:
        return example
    zoom = math.exp(rng.uniform(*np.log(_ZOOM_RANGE)))
    height, width = (max(round(side * min(zoom, 1)), 1) for side in example.joint_labels.shape)
    return example.augment_crop((height, width), zoom, sample_rotation_angle(rng), rng)
