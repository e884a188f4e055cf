"""Finding the other parts of an object that an occluder divides."""

from collections.abc import Iterator, Sequence

import numpy as np

from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import Mask
from segstudio.engine.grouping.part_cues import PartCues, measure_part_cues
from segstudio.engine.runtime.context import RunContext

_MAX_CANDIDATES = 12
_MAX_GAP_COVERAGE, _MAX_GAP_SIMILARITY = 0.3, 0.85
_MIN_CONTINUITY = 0.3
_CUE_WEIGHTS = PartCues(
    relative_gap=-6.19,
    size_ratio=-0.07,
    concavity=-0.32,
    smaller_corner=0.62,
    larger_corner=1.1,
    contact_turn=-2.83,
    span_overlap=0.5,
    gap_coverage=-6.0,
    gap_similarity=-6.61,
    surroundings_similarity=2.46,
    contact_similarity=3.09,
)
"""The coefficients of a logistic regression, which `python -m training.joining` prints with _MIN_SCORE."""
_MIN_SCORE = 3.61


def find_occluded_partners(
    image: Image, mask: Mask, candidates: Sequence[Mask], context: RunContext
) -> list[tuple[int, float]]:
    """Return the indices of the `candidates` that continue `mask` behind an occluder, best first.

    Each index comes with its affinity, from 0.5 to 1. The occluder need not be a candidate. In a flat drawing,
    whose outlines are exact, their continuity also suffices.
    """
    cues_by_index = dict(iterate_candidate_cues(image, mask, candidates, context))
    # A gap that holds other candidates or only the surroundings contains no occluder.
    indices = [
        index
        for index, cues in cues_by_index.items()
        if cues.gap_coverage <= _MAX_GAP_COVERAGE and cues.gap_similarity <= _MAX_GAP_SIMILARITY
    ]
    if not indices or (image.valid is not None and not image.valid.any()):
        return []
    margins = np.array([cues_by_index[index] for index in indices]) @ _CUE_WEIGHTS - _MIN_SCORE
    affinities = 1 / (1 + np.exp(-margins))
    with IMPORT_LOCK:  # This module imports scipy, which would slow the start-up.
        from segstudio.engine.grouping.mask_continuity import compute_drawing_continuity

    continuities = compute_drawing_continuity(image, mask, [candidates[index] for index in indices], context)
    affinities = np.maximum(affinities, np.interp(continuities, (0, _MIN_CONTINUITY, 1), (0, 0.5, 1)))
    partners = [partner for partner in zip(indices, affinities.tolist(), strict=True) if partner[1] >= 0.5]
    return sorted(partners, key=lambda partner: -partner[1])


def iterate_candidate_cues(
    image: Image, mask: Mask, candidates: Sequence[Mask], context: RunContext
) -> Iterator[tuple[int, PartCues]]:
    """Yield the index and the cues of those of the _MAX_CANDIDATES nearest `candidates` that are apart from `mask`."""
    if not mask:
        return
    indices = [index for index, candidate in enumerate(candidates) if candidate and not candidate & mask]
    others = Mask.from_union(candidates)
    for index in sorted(indices, key=lambda index: _compute_box_gap(mask, candidates[index]))[:_MAX_CANDIDATES]:
        context.check_cancelled()
        if cues := measure_part_cues(image, mask, candidates[index], others, context):
            yield index, cues


def _compute_box_gap(first: Mask, second: Mask) -> float:
    boxes = np.array([first.box, second.box])
    return float(np.hypot(*(boxes[:, :2].max(axis=0) - boxes[:, 2:].min(axis=0)).clip(0)))
