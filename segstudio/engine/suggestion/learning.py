"""Learning from labelled images, and suggesting objects on others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.engine.masks.specks import remove_new_specks
from segstudio.engine.runtime.blas_threads import one_blas_thread
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.candidates import Candidates, ObjectModel
from segstudio.engine.suggestion.image_statistics import ImageStatistics
from segstudio.engine.suggestion.matching import match_masks
from segstudio.engine.suggestion.proposals import are_nuclei
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.scorer import Scorer, compute_penalties, load_scorer
from segstudio.engine.suggestion.selection import select_candidates
from segstudio.engine.suggestion.tile import ImageHandle, Tile
from segstudio.engine.suggestion.types import LabelledImage, QualityEstimate, Suggestion

_MAX_TILE_COUNT = 36
_MAX_HELD_OUT_COUNT = 8
_MIN_SCORE = 0.1

_statistics_cache = WorkCache(64 * 2**20)


@dataclass(frozen=True)
class Suggester:
    """Suggests objects like those that it was fitted to. It holds only arrays, and threads may share it."""

    model: ObjectModel
    scorer: Scorer
    negative_features: Floats
    quality: QualityEstimate | None
    """None if fewer than two images are complete."""

    @one_blas_thread
    def suggest_objects(self, image: Image, context: RunContext) -> list[Suggestion]:
        """Return the objects of `image` with scores from 0.1, by descending score."""
        tiles = encode_tiles(ImageHandle.from_image(image), self.model.scale, context.create_subcontext(0, 0.4))
        candidates = self.model.find_candidates(tiles, context.create_subcontext(0.4, 1))
        positives = np.concatenate([group.inside for group in self.model.examples])
        logits = self.scorer.compute_logits(candidates.cues) - compute_penalties(
            candidates.features, positives, self.negative_features, self.model.patch_model.centre
        )
        return create_suggestions(
            candidates, select_candidates(candidates, logits), self.scorer.compute_scores(logits), _MIN_SCORE
        )


@one_blas_thread
def fit_suggester(images: Sequence[LabelledImage], context: RunContext) -> Suggester:
    """Return a suggester for the objects of `images`. Raise ParameterError if they have none.

    Each complete image is left out in turn. Its candidates then correct and calibrate the scores, and show how well
    new images will be labelled.
    """
    if not any(image.masks for image in images):
        raise ParameterError("There is nothing to learn from. Label the objects of at least one image first.")
    scale = ObjectScale.from_images(images)
    uses_nuclei = are_nuclei(max(images, key=lambda image: len(image.masks)), context.create_subcontext(0, 0))

    def create_subcontext(index: int, start: float) -> RunContext:
        return context.create_subcontext(start + index / len(images) / 2, start + (index + 1) / len(images) / 2)

    statistics = [load_statistics(image, scale, create_subcontext(index, 0)) for index, image in enumerate(images)]
    held_out: list[tuple[LabelledImage, Candidates]] = []
    for index in [index for index, image in enumerate(images) if image.is_complete][:_MAX_HELD_OUT_COUNT]:
        others = images[:index], images[index + 1 :]
        if any(other.masks and other.is_complete for group in others for other in group):
            model = ObjectModel.from_statistics(statistics[:index] + statistics[index + 1 :], scale, uses_nuclei)
            subcontext = create_subcontext(index, 0.5)
            tiles = encode_tiles(ImageHandle.from_labelled(images[index]), scale, subcontext)
            held_out.append((images[index], model.find_candidates(tiles, subcontext, images[index])))
    scorer, quality = _fit_scorer(held_out)
    negatives = np.concatenate([item.negatives.inside for item in statistics])
    return Suggester(ObjectModel.from_statistics(statistics, scale, uses_nuclei), scorer, negatives, quality)


def load_statistics(image: LabelledImage, scale: ObjectScale, context: RunContext) -> ImageStatistics:
    """Return the statistics of `image` at `scale`, which are cached in memory by its pixels, labels and tiles."""

    def compute_statistics() -> ImageStatistics:
        tiles = encode_tiles(ImageHandle.from_labelled(image), scale, context)
        return ImageStatistics.from_tiles(image, tiles, scale, context)

    labels = tuple(image.masks), tuple(image.class_ids), tuple(image.negative_masks)
    tiling = tuple(scale.list_tiles(image.shape, _MAX_TILE_COUNT)), scale.get_unit(image.shape)
    key_byte_count = sum(mask.span_bounds.nbytes for mask in (*image.masks, *image.negative_masks))
    return _statistics_cache.get_or_compute(
        (image.key, labels, image.is_complete, image.unlabelled_weight, tiling),
        compute_statistics,
        lambda statistics: statistics.byte_count + key_byte_count,
        context.check_cancelled,
    )


def encode_tiles(
    image: ImageHandle, scale: ObjectScale, context: RunContext, max_count: int = _MAX_TILE_COUNT
) -> list[Tile]:
    """Return the tiles of `image` that suit `scale`."""
    boxes, tiles = scale.list_tiles(image.shape, max_count), []
    for index, box in enumerate(boxes):
        context.report_progress(index / len(boxes))
        tiles.append(Tile.from_box(image, box, context))
    return tiles


def create_suggestions(
    candidates: Candidates, indices: Sequence[int], scores: Array, min_score: float
) -> list[Suggestion]:
    """Return the `candidates` at `indices` whose entry of `scores` is at least `min_score`, without specks."""
    return [
        Suggestion(
            remove_new_specks(EMPTY_MASK, candidates.mask_factories[index]()),
            int(candidates.class_ids[index]),
            float(scores[index]),
        )
        for index in indices
        if scores[index] >= min_score
    ]


def find_survivors(
    image: LabelledImage, candidates: Candidates, logits: Array, examples: Sequence[Mask] = ()
) -> tuple[Array, Array]:
    """Return the logit of each of `candidates` that survives suppression, and whether it is an object of `image`."""
    indices = select_candidates(candidates, logits, examples)
    masks = [candidates.mask_factories[index]() for index in indices]
    return logits[indices], match_masks(masks, candidates.class_ids[indices].tolist(), image.masks, image.class_ids)


def _fit_scorer(held_out: Sequence[tuple[LabelledImage, Candidates]]) -> tuple[Scorer, QualityEstimate | None]:
    built_in = load_scorer("few_shot")
    if len(held_out) < 2:
        return built_in, None

    def fit_without(excluded: Candidates | None) -> Scorer:
        groups = [candidates for _, candidates in held_out if candidates is not excluded]
        return built_in.fit_correction(
            np.concatenate([group.cues for group in groups]), np.concatenate([group.true_ious for group in groups])
        )

    survivors = [
        find_survivors(image, group, fit_without(group).compute_logits(group.cues)) for image, group in held_out
    ]
    logits, is_right = map(np.concatenate, zip(*survivors, strict=True))
    scorer = fit_without(None).fit_calibration(logits, is_right)
    is_accepted = scorer.compute_scores(logits) >= 0.5
    hit_count, true_count = int(is_right[is_accepted].sum()), sum(len(image.masks) for image, _ in held_out)
    return scorer, QualityEstimate(
        hit_count / max(int(is_accepted.sum()), 1), hit_count / max(true_count, 1), len(held_out)
    )
