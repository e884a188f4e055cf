"""Training the merge classifier on the region pairs that occur during merging."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from segstudio.core.arrays import Floats, Ints
from segstudio.engine.gestalt.grouping import SplitPredictor, iterate_merge_rounds
from segstudio.engine.gestalt.merge_classifier import (
    ENSEMBLE_SIZE,
    INPUT_LAYER,
    get_member_layer_shapes,
    run_ensemble_member,
    wrap_features,
)
from segstudio.engine.gestalt.pair_features import COLUMN_CUES, CUES
from segstudio.engine.gestalt.pixel_features import compute_pixel_features
from segstudio.engine.gestalt.region_sums import RegionSums
from segstudio.engine.gestalt.superpixels import DEFAULT_SEED_COUNT, compute_superpixels
from segstudio.engine.gestalt.training.augmentation import TrainingExample
from segstudio.engine.nn.network import ForwardPass, Weights, copy_aligned, create_random_weights, sigmoid
from segstudio.engine.nn.optimizer import fit_with_muon
from segstudio.engine.runtime.context import RunContext

_PAIRS_PER_ROUND = 100
_AREA_EXPONENT = 0.35
_BATCH_SIZE = 1024
_NOISE_STD = 0.3
_LEARNING_RATE = 0.02
_WEIGHT_DECAY = 0.3


class TrainingInput(NamedTuple):
    """A training example and the boundary network weights with which to compute its pixel features."""

    example: TrainingExample
    boundary_weights: Weights


class PairDataset(NamedTuple):
    """Training data for the merge classifier, with one row per pair of adjacent regions."""

    features: Floats
    targets: Floats
    """The probability that a random reference separates a random pixel of one region from one of the other."""
    sample_weights: Floats
    """The weight of each row in the loss, which grows with the area of the smaller region."""

    @classmethod
    def from_datasets(cls, datasets: Sequence[PairDataset]) -> PairDataset:
        """Return the concatenation of `datasets`."""
        return cls(*(np.concatenate(column, dtype=np.float32) for column in zip(*datasets, strict=True)))


def sample_region_pairs(
    training_input: TrainingInput, predict_split: SplitPredictor, rng: np.random.Generator, context: RunContext
) -> list[PairDataset]:
    """Merge the superpixels of `training_input` by `predict_split`, and return a sample of each round's pairs."""
    example = training_input.example
    context = replace(context, thread_count=1, on_progress=None)
    valid = example.joint_labels > 0
    if not valid.any():
        return []
    pixel_features = compute_pixel_features(
        example.lab, None if valid.all() else valid, training_input.boundary_weights, context
    )
    superpixels = compute_superpixels(pixel_features, DEFAULT_SEED_COUNT, context)
    overlaps = _count_overlaps(superpixels.base, superpixels.base_count, example)
    datasets = []
    superpixel_sums = RegionSums.from_partition(superpixels, pixel_features, context)
    for region_sums, features, _, _, next_indices in iterate_merge_rounds(superpixel_sums, predict_split, context):
        rows = rng.permutation(len(features))[:_PAIRS_PER_ROUND]
        first, second = region_sums.pairs[rows].T
        areas = region_sums.regions["area"]
        agreement = overlaps[first].multiply(overlaps[second]).sum(axis=1) / (areas[first] * areas[second])
        sample_weights = (np.minimum(areas[first], areas[second]) / areas.sum()) ** _AREA_EXPONENT
        datasets.append(PairDataset(features[rows], 1 - agreement / example.segments.shape[1], sample_weights))
        overlaps = csr_array((np.ones(len(next_indices)), (next_indices, np.arange(len(next_indices))))) @ overlaps
    return datasets


def _count_overlaps(labels: Ints, region_count: int, example: TrainingExample) -> csr_array:
    """Return the number of pixels that each region of `labels` shares with each segment of each reference."""
    joint_count, reference_count = example.segments.shape
    joint_overlaps = csr_array(
        (np.ones(labels.size), (labels.ravel(), example.joint_labels.ravel())), (region_count + 1, joint_count)
    )
    columns = (example.segments * reference_count + np.arange(reference_count)).ravel()
    membership = csr_array((np.ones(len(columns)), (np.arange(joint_count).repeat(reference_count), columns)))
    return joint_overlaps[1:] @ membership


def fit_merge_classifier(
    dataset: PairDataset, step_count: int, seed: int, context: RunContext, cues: Collection[str] = CUES
) -> Weights:
    """Return the weights of an ensemble whose members are each trained on `dataset` for `step_count` steps.

    The feature columns of any cue that is not in `cues` get zero weight.
    """
    means = dataset.features.mean(axis=0, dtype=np.float64).astype(np.float32)
    # The lower bound avoids amplifying a feature that is nearly constant in training, such as chroma in grey images.
    stds = np.maximum(dataset.features.std(axis=0, dtype=np.float64), 0.02)
    scales = (np.isin(COLUMN_CUES, list(cues)) / stds).astype(np.float32)
    standardised = PairDataset((dataset.features - means) * scales, dataset.targets, dataset.sample_weights)
    weights: Weights = {}
    for member in range(ENSEMBLE_SIZE):
        weights |= _fit_member(
            member,
            standardised,
            step_count,
            seed,
            context.create_subcontext(member / ENSEMBLE_SIZE, (member + 1) / ENSEMBLE_SIZE),
        )
        # Fold the standardisation into the input layer, so that inference takes raw features.
        name = INPUT_LAYER.format(member)
        weights[name] = input_weights = copy_aligned(weights[name] * scales[:, None])
        weights[f"{name}.bias"] -= (means[:, None] * input_weights[0, 0]).sum(axis=0)
    return weights


def _fit_member(member: int, dataset: PairDataset, step_count: int, seed: int, context: RunContext) -> Weights:
    """Train the ensemble member with index `member` on the standardised `dataset`, with Gaussian input noise."""
    rng = np.random.default_rng([seed, member])
    weights = create_random_weights(get_member_layer_shapes(member), rng)
    noise = _NOISE_STD * rng.standard_normal((16 * _BATCH_SIZE, dataset.features.shape[1]), np.float32)

    def compute_sample_gradients(sample_index: int, context: RunContext) -> Weights:
        rng = np.random.default_rng([seed, member, sample_index])
        rows = rng.integers(len(dataset.features), size=_BATCH_SIZE)
        forward_pass = ForwardPass(weights, context, is_training=True)
        features = dataset.features[rows] + noise[rng.integers(len(noise) - _BATCH_SIZE) :][:_BATCH_SIZE]
        logits = run_ensemble_member(member, wrap_features(features), forward_pass)
        errors = sigmoid(logits.values[0, :, 0]) - dataset.targets[rows]
        logits.gradient.values[0, :, 0] = errors * dataset.sample_weights[rows] / _BATCH_SIZE
        return forward_pass.compute_gradients()

    fit_with_muon(
        weights,
        compute_sample_gradients,
        step_count=step_count,
        batch_size=1,
        max_learning_rate=_LEARNING_RATE,
        weight_decay=_WEIGHT_DECAY,
        context=replace(context, thread_count=1),
    )
    return weights
