"""Simulated labelling tasks, each of which yields the candidates of one image with their true IoUs.

They use COCO and the `train` nuclei, but no group of objects that `benchmarks/suggestions.py` scores.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.labelled_sets import list_large_people, list_test_groups, load_coco_groups, load_label_images
from segstudio.core.mask import Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.candidates import Candidates, ObjectModel
from segstudio.engine.suggestion.image_statistics import ImageStatistics
from segstudio.engine.suggestion.learning import encode_tiles
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.similarity import SimilarObjectFinder
from segstudio.engine.suggestion.tile import ImageHandle, Tile
from segstudio.engine.suggestion.types import LabelledImage

_MIN_RELATIVE_SIZE = 0.035
"""Few-shot episodes use one tile, in which a smaller object is under a patch."""
_MIN_EXAMPLE_AREA = 80
_MAX_EXAMPLE_COUNT = 3


class Episode(NamedTuple):
    """The `candidates` for the objects of `truth`, of which `examples` are already labelled."""

    truth: LabelledImage
    candidates: Candidates
    examples: Sequence[Mask] = ()


def generate_few_shot_episodes(random: np.random.Generator) -> Iterator[Episode]:
    """Yield episodes that learn from up to five other images of the same class or kind."""
    test_keys, images_by_class = {image.key for image in list_large_people()}, defaultdict(list)
    for group in load_coco_groups():
        is_tested = group.class_name == "person" and group.image.key in test_keys
        if np.median(group.relative_sizes) > _MIN_RELATIVE_SIZE and not is_tested:
            images_by_class[group.class_name].append(group.image)
    for images in images_by_class.values():
        yield from _leave_out_images(images, random, uses_nuclei=False, round_count=1 + (len(images) > 5))
    for images in _load_nuclei():
        yield from _leave_out_images(images, random, uses_nuclei=True, round_count=1)
        yield from _leave_out_images(images[:8], random, uses_nuclei=False, round_count=1)


def generate_same_image_episodes(random: np.random.Generator) -> Iterator[Episode]:
    """Yield episodes that learn from one object of the same image."""
    test_indices = {group.image_index for group in list_test_groups()}
    images = [group.image for group in load_coco_groups() if group.image_index not in test_indices]
    for truth in [*images, *(image for images in _load_nuclei() for image in images)]:
        masks = [mask for mask in truth.masks if mask.area >= _MIN_EXAMPLE_AREA]
        if len(truth.masks) > 1:
            for index in random.permutation(len(masks))[:_MAX_EXAMPLE_COUNT]:
                finder = SimilarObjectFinder(truth.load_image(), [masks[index]], RunContext(), truth)
                yield Episode(truth, finder.candidates, [masks[index]])


def _load_nuclei() -> list[list[LabelledImage]]:
    """Return a sample of the small stained images, and one of the small fluorescence images."""
    patterns = "nuclei/train/stained*", "nuclei/train/fluorescence*0"
    return [[image for image in load_label_images(pattern) if max(image.shape) <= 360][:14] for pattern in patterns]


def _leave_out_images(
    images: Sequence[LabelledImage], random: np.random.Generator, uses_nuclei: bool, round_count: int
) -> Iterator[Episode]:
    context = RunContext()
    for index in list(range(len(images))) * round_count * (len(images) > 1):
        other_indices = random.permutation(np.delete(np.arange(len(images)), index))[: random.integers(3, 6)]
        others = [images[other_index] for other_index in other_indices]
        masks, shapes = zip(*((mask, image.shape) for image in others for mask in image.masks), strict=True)
        scale = ObjectScale.from_masks(masks, shapes)

        def load_tiles(image: LabelledImage, scale: ObjectScale = scale) -> list[Tile]:
            return encode_tiles(ImageHandle.from_labelled(image), scale, context, max_count=1)

        statistics = [ImageStatistics.from_tiles(image, load_tiles(image), scale, context) for image in others]
        model = ObjectModel.from_statistics(statistics, scale, uses_nuclei)
        yield Episode(images[index], model.find_candidates(load_tiles(images[index]), context, images[index]))
