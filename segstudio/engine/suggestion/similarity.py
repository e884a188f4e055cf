"""Finding the objects of an image that are like a few examples in it."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.runtime.blas_threads import one_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.candidates import ObjectModel
from segstudio.engine.suggestion.descriptors import compute_cosines
from segstudio.engine.suggestion.image_statistics import ImageStatistics, choose_tiles, describe_masks
from segstudio.engine.suggestion.learning import create_suggestions, encode_tiles
from segstudio.engine.suggestion.matching import MaskSet
from segstudio.engine.suggestion.proposals import are_nuclei, measure_output_ious
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.scorer import compute_penalties, load_scorer
from segstudio.engine.suggestion.selection import select_candidates
from segstudio.engine.suggestion.tile import ImageHandle
from segstudio.engine.suggestion.types import LabelledImage, Suggestion

_MAX_TILE_COUNT = 6
_MAX_PROMPTED_EXAMPLE_COUNT = 4
_MIN_SCORE = 0.02
_PENALTY_WEIGHT = 4
"""A negative in the same image is stronger evidence than one in another image."""
_MIN_OUTLIER_RATIO, _DISTANCE_OFFSET = 4, 0.01
"""An outlier's cosine distance to the examples exceeds this multiple of the median distance plus this offset."""


class SimilarObjectFinder:
    """The candidates in `image` for objects like `examples`. With `truth`, they are also compared with its objects.

    If the examples lie elsewhere on a slide, `examples` are in the pixels of `example_crop`, which has the resolution
    of `image`. Raise ParameterError if there is no example, or one is empty.
    """

    @one_blas_thread
    def __init__(
        self,
        image: Image,
        examples: Sequence[Mask],
        context: RunContext,
        truth: LabelledImage | None = None,
        example_crop: LabelledImage | None = None,
        max_tile_count: int = _MAX_TILE_COUNT,
    ) -> None:
        if not (examples and all(examples)):
            raise ParameterError("examples must be one or more masks, each with at least one pixel.")
        # Examples from elsewhere are moved out of `image`, where they still give the size of the prompts.
        self._examples = [mask.translate(image.width, 0) for mask in examples] if example_crop else examples
        labelled = example_crop or LabelledImage(
            image.content_hash, image.shape, lambda: image, examples, [0] * len(examples)
        )
        scale = ObjectScale.from_masks(examples, [labelled.shape] * len(examples))
        # One example says little about the others' sizes, so both tiles and the whole image are searched.
        search_scale = scale.widen_range(image.shape)
        self._tiles = encode_tiles(
            ImageHandle.from_image(image), search_scale, context.create_subcontext(0, 0.4), max_tile_count
        )
        example_tiles = self._tiles
        if example_crop:
            example_tiles = encode_tiles(
                ImageHandle.from_labelled(example_crop), scale, context.create_subcontext(0.4, 0.4)
            )
        statistics = ImageStatistics.from_tiles(labelled, example_tiles, scale, context)
        uses_nuclei = are_nuclei(labelled, context.create_subcontext(0.4, 0.4))
        self._model = ObjectModel.from_statistics([statistics], scale, uses_nuclei)
        if not uses_nuclei:
            masks, subcontext = examples[:_MAX_PROMPTED_EXAMPLE_COUNT], context.create_subcontext(0.4, 0.4)
            output_ious = [
                measure_output_ious(example_tiles[index], mask, subcontext)
                for index, mask in zip(choose_tiles(masks, example_tiles), masks, strict=True)
            ]
            self._model = self._model._replace(output_ious=np.mean(output_ious, axis=0))
        self.candidates = self._model.find_candidates(
            self._tiles, context.create_subcontext(0.4, 1), truth, self._examples
        )

    @one_blas_thread
    def rank_objects(self, negatives: Sequence[Mask], context: RunContext) -> list[Suggestion]:
        """Return the objects that are neither examples nor `negatives`, by descending score.

        Candidates score lower by `compute_outlier_penalties`.
        """
        candidates, model, scorer = self.candidates, self._model, load_scorer("same_image")
        negatives = list(filter(None, negatives))
        negative_features = describe_masks(negatives, self._tiles, model.scale).inside
        logits = scorer.compute_logits(candidates.cues)
        if negatives:
            rejected = MaskSet(negatives)
            overlaps = (rejected.list_overlaps(create_mask()) for create_mask in candidates.mask_factories)
            logits[np.array([any(iou > 0.5 for _, iou, _ in group) for group in overlaps], bool)] = -np.inf
        context.check_cancelled()
        indices = select_candidates(candidates, logits, self._examples)
        # After the selection, so that an object with a penalty does not return as a worse mask of itself.
        logits[indices] -= compute_outlier_penalties(
            candidates.features[indices],
            scorer.compute_scores(logits[indices]) >= 0.5,
            model.examples[0].inside,
            negative_features,
            model.patch_model.centre,
        )
        indices.sort(key=lambda index: -logits[index])
        return create_suggestions(candidates, indices, scorer.compute_scores(logits), _MIN_SCORE)


def compute_outlier_penalties(
    features: Floats, is_confident: Bools, positives: Floats, negatives: Floats, centre: Floats
) -> Array:
    """Return what to subtract from the logit of each of `features` that is an outlier and resembles `negatives`.

    Objects of one class vary, so a true one is often nearer to a negative than to the few `positives`. The rows that
    are `is_confident` and not nearer to a negative measure that variation, and only rows far outside it are outliers.
    """
    penalties = _PENALTY_WEIGHT * compute_penalties(features, positives, negatives, centre)
    distances = 1 - compute_cosines(features, positives, centre).max(axis=1)
    inlier_distances = distances[is_confident & (penalties == 0)]
    median_distance = np.median(inlier_distances) if len(inlier_distances) else np.inf
    return np.where(distances > _MIN_OUTLIER_RATIO * (median_distance + _DISTANCE_OFFSET), penalties, 0)
