"""Training examples and their geometric and colour augmentation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats, Ints
from segstudio.core.image import Image
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel

_GREYSCALE_PROBABILITY = 0.12
_UNIFORM_ANGLE_PROBABILITY = 0.25
_FALSE_COLOUR_PROBABILITY = 0.15


class TrainingExample(NamedTuple):
    """An image's input planes with one or more reference segmentations."""

    lab: Floats
    """(3, H, W): the input planes."""
    joint_labels: Ints
    """(H, W): pixels have the same joint label if every reference puts them in one segment. 0 is invalid."""
    segments: Ints
    """(joint labels, references): the segment index, from 0, of each joint label in each reference."""

    @classmethod
    def from_image(cls, image: Image, references: Sequence[Ints], context: RunContext) -> TrainingExample:
        """Return the example for `image` and its `references`, which are (H, W) label images in which -1 is void."""
        lab = compute_input_planes(image, 0, context)
        valid = (np.min(references, axis=0) >= 0) & (True if image.valid is None else image.valid)
        references = [reference.clip(0) for reference in references]
        joint_labels = np.zeros(lab[0].size, np.int64)
        for reference in references:
            keys = joint_labels * (int(reference.max()) + 1) + reference.ravel()
            _, first_pixels, joint_labels = np.unique(keys, return_index=True, return_inverse=True)
        columns = [np.unique(reference.ravel()[first_pixels], return_inverse=True)[1] for reference in references]
        joint_labels = (joint_labels.reshape(lab[0].shape) + 1) * valid
        return cls(
            lab, joint_labels.astype(np.int32), np.pad(np.column_stack(columns), ((1, 0), (0, 0))).astype(np.int32)
        )

    def compute_separation(self, first: Ints, second: Ints) -> Floats:
        """Return the fraction of references that separate the joint labels `first` and `second`, element by element.

        The result is -1 where either label is invalid.
        """
        fractions = np.empty(first.shape, np.float32)
        _compute_separation(first.flatten(), second.flatten(), self.segments, fractions.ravel())
        return fractions

    def augment_crop(
        self, shape: tuple[int, int], zoom: float, angle: float, rng: np.random.Generator
    ) -> TrainingExample:
        """Return a random crop of `shape`, scaled by `zoom` and rotated by `angle` radians.

        The crop is mirrored at random and its colours are jittered. The image is reflected beyond its border.
        """
        mirror = rng.choice([-1, 1])
        cosine, sine = math.cos(angle) / zoom, math.sin(angle) / zoom
        rotation = np.array([[mirror * cosine, -sine], [mirror * sine, cosine]])
        image_extent, crop_extent = np.array(self.joint_labels.shape[::-1]) - 1, np.array(shape[::-1]) - 1
        max_offset = np.maximum(image_extent - crop_extent / zoom, 0) / 2
        # Sampling from a wider range and clipping makes crops include the image border more often.
        centre = image_extent / 2 + max_offset * rng.uniform(-1.3, 1.3, 2).clip(-1, 1)
        matrix = np.column_stack([rotation, centre - rotation @ crop_extent / 2])

        def warp_plane(plane: Array, interpolation: int) -> Array:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(plane, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)

        lab = np.stack([warp_plane(plane, cv2.INTER_LINEAR) for plane in self.lab])
        joint_labels = warp_plane(self.joint_labels.view(np.float32), cv2.INTER_NEAREST).view(np.int32)
        return TrainingExample(_jitter_colours(lab, rng), joint_labels, self.segments)


def sample_rotation_angle(rng: np.random.Generator) -> float:
    """Return a random angle in radians, usually near 0 because photographs have a natural vertical orientation."""
    return rng.uniform(-math.pi, math.pi) if rng.random() < _UNIFORM_ANGLE_PROBABILITY else rng.normal(0, 0.15)


def _jitter_colours(lab: Floats, rng: np.random.Generator) -> Floats:
    """Return `lab` with random contrast, brightness, saturation, hue and colour cast."""
    is_false_colour = rng.random() < _FALSE_COLOUR_PROBABILITY
    contrast = rng.lognormal(0, 0.2) * (rng.choice([-1, 1]) if is_false_colour else 1)
    chroma = rng.lognormal(0, 0.25) * (rng.random() > _GREYSCALE_PROBABILITY)
    hue = rng.uniform(-math.pi, math.pi) if is_false_colour else rng.normal(0, 0.2)
    cosine, sine = chroma * math.cos(hue), chroma * math.sin(hue)
    lightness, a, b = lab
    a_shift, b_shift = (chroma * rng.normal(0, 3) for _ in range(2))
    lightness = ((lightness - 50) * float(contrast) + rng.normal(50, 6)).clip(0, 100)
    return np.stack([lightness, cosine * a - sine * b + a_shift, sine * a + cosine * b + b_shift])


@kernel
def _compute_separation(first: Ints, second: Ints, segments: Ints, fractions: Floats) -> None:
    for index in range(len(fractions)):
        label = first[index]
        other_label = second[index]
        count = 0
        for reference in range(segments.shape[1] if label != other_label else 0):
            count += segments[label, reference] != segments[other_label, reference]
        fractions[index] = count / segments.shape[1] if label and other_label else -1
