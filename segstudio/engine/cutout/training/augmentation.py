"""The patch network's training data: objects derived from reference segmentations, in randomly augmented crops."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from segstudio.core.arrays import Array, Bools, Doubles, Ints, sum_by_group
from segstudio.engine.cutout.grabcut.patches import Patches, compute_patches
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.gestalt.grouping import compute_grouping
from segstudio.engine.gestalt.superpixels import DEFAULT_SEED_COUNT
from segstudio.engine.gestalt.training.augmentation import TrainingExample, sample_rotation_angle
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.masks.boxes import get_box_slices
from segstudio.engine.nn.network import Weights
from segstudio.engine.runtime.context import RunContext

_MIN_AREA_FRACTION, _MAX_AREA_FRACTION = 0.003, 0.75
_MAX_OBJECTS_PER_CROP = 6
_CLOSE_UP_PROBABILITY, _TRUNCATION_PROBABILITY, _PASTE_PROBABILITY = 0.65, 0.3, 0.25
_MAX_CROP_PIXELS = 160_000


class _TrainingObject(NamedTuple):
    has_part: Bools
    """Whether it contains each part of its example. A part is a set of pixels that no reference divides."""
    area: int
    sampling_weight: float
    """An estimate of how likely a user is to cut it out."""


class _SourceImage(NamedTuple):
    example: TrainingExample
    objects: list[_TrainingObject]

    def sample_object(self, rng: np.random.Generator) -> _TrainingObject:
        return self.objects[sample_index([candidate.sampling_weight for candidate in self.objects], rng)]


class TrainingCrop(NamedTuple):
    """An augmented crop, divided into patches, with the ground-truth masks of some objects in it."""

    patches: Patches
    labels: Array
    """Each pixel's patch index from 0, at half resolution."""
    packed_masks: list[Array]
    """One for each object, at half resolution, as `np.packbits` returns it."""
    sampling_weights: Doubles
    """One for each object."""


def sample_index(weights: Sequence[float] | Doubles, rng: np.random.Generator) -> int:
    """Return a random index into `weights`, with probability proportional to its weight."""
    return int(rng.choice(len(weights), p=np.divide(weights, np.sum(weights))))


def generate_training_crops(
    examples: Sequence[TrainingExample], crop_count: int, seed: int, context: RunContext
) -> list[TrainingCrop]:
    """Return up to `crop_count` random crops of `examples`; those that contain no suitable object are dropped."""
    sources = [source for source in context.create_subcontext(0, 0.1).map(_find_objects, examples) if source.objects]
    source_weights = np.sqrt([sum(candidate.sampling_weight for candidate in source.objects) for source in sources])
    serial_context = replace(context, thread_count=1, on_progress=None)
    gestalt_weights = load_model(None)

    def generate_crop(crop_index: int) -> TrainingCrop | None:
        rng = np.random.default_rng([seed, crop_index])
        source = sources[sample_index(source_weights, rng)]
        if rng.random() < _PASTE_PROBABILITY:
            source = _paste_object(source, sources[rng.integers(len(sources))].example, rng)
        return _sample_crop(source, gestalt_weights, rng, serial_context)

    return [crop for crop in context.create_subcontext(0.1, 1).map(generate_crop, range(crop_count)) if crop]


def _find_objects(example: TrainingExample) -> _SourceImage:
    """Return `example` with its candidate objects.

    They are the single segments of each reference, and the connected components that remain when the segments along
    the image border are removed.
    """
    parts = example.joint_labels
    objects = dict[bytes, _TrainingObject]()
    areas = np.bincount(parts.ravel())
    border = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    neighbours = (parts[1:], parts[:-1]), (parts[:, 1:], parts[:, :-1])
    edges = np.concatenate(
        [np.column_stack([first[first != second], second[first != second]]) for first, second in neighbours]
    )
    agreement = example.compute_separation(*edges.T)
    histograms = _compute_colour_histograms(example)

    def add_candidate(has_part: Bools) -> None:
        """Add the object, weighted up if it is large, the references agree on its outline, and it is not truncated."""
        area = int(areas[has_part].sum())
        outline = has_part[edges[:, 0]] != has_part[edges[:, 1]]
        if _MIN_AREA_FRACTION < area / parts.size < _MAX_AREA_FRACTION:
            interior_fraction = outline.sum() / (outline.sum() + has_part[border].sum())
            weight = float(area**0.5 * agreement[outline].mean() ** 4 * interior_fraction**3)
            duplicate = objects.get(has_part.tobytes())
            objects[has_part.tobytes()] = _TrainingObject(
                has_part, area, weight + (duplicate.sampling_weight if duplicate else 0)
            )

    for segments in example.segments.T:
        segment_areas = sum_by_group(segments, areas)
        for segment in np.flatnonzero(segment_areas > _MIN_AREA_FRACTION * parts.size):
            add_candidate(segments == segment)
        # Objects touch the bottom border more often than the top one, so contact there has a lower weight.
        border_contact = np.bincount(
            segments[border], np.repeat([1.5, 0.4, 1, 1], np.repeat(parts.shape[::-1], 2)), len(segment_areas)
        )
        for max_contact in (0.01, 0.6, 1.2):
            labels, _ = ndimage.label((border_contact < max_contact * np.sqrt(segment_areas))[segments][parts])
            for index in np.flatnonzero(np.bincount(labels.ravel())[1:] > _MIN_AREA_FRACTION * parts.size):
                has_part = sum_by_group(parts.ravel(), labels.ravel() == index + 1) > areas / 2
                add_candidate(_remove_enclosed_background(has_part, segments, histograms))
    return _SourceImage(example, list(objects.values()))


def _compute_colour_histograms(example: TrainingExample) -> Doubles:
    """Return the (parts, 512) pixel counts of each part of `example` in 8 × 8 × 8 Lab bins."""
    levels = ((example.lab + np.reshape((0, 36, 36), (3, 1, 1))) // np.reshape((12.6, 10, 10), (3, 1, 1))).clip(0, 7)
    bins = example.joint_labels * 512 + np.tensordot((64, 8, 1), levels, 1).astype(int)
    return np.bincount(bins.ravel(), minlength=512 * len(example.segments)).reshape(-1, 512).astype(float)


def _remove_enclosed_background(has_part: Bools, segments: Ints, histograms: Doubles) -> Bools:
    """Return `has_part` without the segments whose colours match the background better than the rest of the object.

    An example is the ground between an animal's legs, which does not touch the image border either.
    """
    remaining = has_part.copy()
    background = histograms[~has_part].sum(axis=0)
    for segment in np.unique(segments[has_part]):
        counts, other_counts = (
            histograms[has_part & ((segments == segment) == is_same)].sum(axis=0) for is_same in (True, False)
        )
        log_likelihoods = [
            (counts * np.log(model / (model.sum() + 1) + 1e-3)).sum() / counts.sum()
            for model in (background, other_counts)
        ]
        if counts.sum() < other_counts.sum() and log_likelihoods[0] > log_likelihoods[1] + 0.3:
            remaining[segments == segment] = False
    return remaining


def _paste_object(source: _SourceImage, background: TrainingExample, rng: np.random.Generator) -> _SourceImage:
    """Return a random object of `source` composited onto `background`, which gives a known outline a new context."""
    target = source.sample_object(rng)
    example = source.example
    background_lab = background.augment_crop(
        example.joint_labels.shape, rng.uniform(0.8, 1.4), sample_rotation_angle(rng), rng
    ).lab
    alpha = apply_gaussian_blur(target.has_part[example.joint_labels].astype(np.float32), rng.uniform(0.6, 1.2))
    # Shift the background towards the source's mean colour, or the object would always have a high contrast.
    background_lab += rng.random() * (example.lab.mean(axis=(1, 2)) - background_lab.mean(axis=(1, 2)))[:, None, None]
    return _SourceImage(
        example._replace(lab=(alpha * example.lab + (1 - alpha) * background_lab).astype(np.float32)), [target]
    )


def _sample_crop(
    source: _SourceImage, gestalt_weights: Weights, rng: np.random.Generator, context: RunContext
) -> TrainingCrop | None:
    """Return an augmented copy of all of `source`, or of a close-up that may truncate its object.

    Return None if no object is sufficiently visible in it.
    """
    example = source.example
    min_visible_fraction = 0.75
    if rng.random() < _CLOSE_UP_PROBABILITY:
        left, top, width, height = cv2.boundingRect(
            source.sample_object(rng).has_part[example.joint_labels].view(np.uint8)
        )
        margins = np.full(4, rng.uniform(0.05, 0.5) * (width * height) ** 0.5 + 10)
        if rng.random() < _TRUNCATION_PROBABILITY:
            is_truncated = rng.random(4) < (0.3, 0.15, 0.3, 0.8)
            margins[is_truncated] = (-rng.uniform(0, 0.3, 4) * (width, height, width, height))[is_truncated]
            min_visible_fraction = 0.45
        box = np.rint((left, top, left + width, top + height) + margins * (-1, -1, 1, 1)).clip(0).astype(int)
        slices = get_box_slices(tuple(box))
        example = TrainingExample(example.lab[:, *slices], example.joint_labels[slices].copy(), example.segments)
    zoom = min(math.exp(rng.uniform(-0.55, 0.45)), (_MAX_CROP_PIXELS / example.joint_labels.size) ** 0.5)
    shape = max(round(example.joint_labels.shape[0] * zoom), 8), max(round(example.joint_labels.shape[1] * zoom), 8)
    # Rotate only some crops: a rotated image is mirrored beyond its border, which duplicates the objects there.
    angle = sample_rotation_angle(rng) if rng.random() < 0.4 else 0
    lab, parts, _ = example.augment_crop(shape, zoom, angle, rng)
    lab = (lab + rng.normal(0, rng.exponential(1.0), lab.shape)).astype(np.float32)
    masks = ((candidate, candidate.has_part[parts[::2, ::2]]) for candidate in source.objects)
    visible = [
        (candidate.sampling_weight, np.packbits(mask))
        for candidate, mask in masks
        if min_visible_fraction < 4 * mask.sum() / zoom**2 / candidate.area < 1.1 and 0.004 < mask.mean() < 0.85
    ]
    if not visible:
        return None
    weights = np.array([weight for weight, _ in visible])
    indices = rng.choice(len(visible), min(len(visible), _MAX_OBJECTS_PER_CROP), False, weights / weights.sum())
    patches, labels = compute_patches(
        compute_grouping(lab, None, gestalt_weights, DEFAULT_SEED_COUNT, context), context
    )
    return TrainingCrop(
        patches, (labels[::2, ::2] - 1).astype(np.int16), [visible[index][1] for index in indices], weights[indices]
    )
