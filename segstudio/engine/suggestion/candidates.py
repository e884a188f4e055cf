"""Finding the candidate objects of an image, with the cues by which they are scored."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.mask import Mask
from segstudio.engine.dino.model import GRID_SIZE
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.cues import CUE_COUNT, compute_cues, compute_output_cues
from segstudio.engine.suggestion.descriptors import Descriptors, compute_cosines, normalize_sums
from segstudio.engine.suggestion.image_statistics import ImageStatistics, sample_evenly
from segstudio.engine.suggestion.patch_model import PatchModel, PatchMoments
from segstudio.engine.suggestion.prompts import (
    choose_prompts,
    choose_residual_boxes,
    choose_search_prompts,
    normalize_similarities,
)
from segstudio.engine.suggestion.proposals import (
    Proposals,
    SamProposer,
    compute_soft_ious,
    find_nuclei,
    propose_nuclei,
)
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.tile import Tile, reduce_to_patches
from segstudio.engine.suggestion.types import LabelledImage

_MAX_EXAMPLE_COUNT = 96
"""Of one class."""
_MAX_EXAMPLE_OVERLAP = 0.4
_SIMILARITY_RANGE = 0.05, 0.75
"""The cosines to an example that count as evidence of 0 and of 1."""


class Candidates(NamedTuple):
    """Proposals, each with the class that it most probably has."""

    cues: Floats
    class_ids: Array
    features: Floats
    """The mean patch feature of each."""
    true_ious: Floats
    """The IoU of each with the best labelled object of its class, or 0."""
    mask_factories: Sequence[Callable[[], Mask]]


class ObjectModel(NamedTuple):
    """What labelled objects look like."""

    scale: ObjectScale
    class_ids: Sequence[int]
    patch_model: PatchModel
    examples: Sequence[Descriptors]
    """Those of each of `class_ids`."""
    uses_nuclei: bool
    """Whether the nucleus network makes the proposals, instead of Segment Anything."""
    output_ious: Floats = np.zeros(3, np.float32)
    """The result of `measure_output_ious` for examples in the searched image, and otherwise zeros."""

    @classmethod
    def from_statistics(
        cls, statistics: Sequence[ImageStatistics], scale: ObjectScale, uses_nuclei: bool
    ) -> ObjectModel:
        """Return the model of the classes that have an object in `statistics`."""
        examples = Descriptors.concatenate([item.examples for item in statistics])
        example_class_ids = np.concatenate([item.example_class_ids for item in statistics])
        class_ids = np.unique(example_class_ids).tolist()
        return cls(
            scale,
            class_ids,
            PatchModel.from_moments(PatchMoments.add_up([item.moments for item in statistics]), class_ids),
            [
                examples.select_rows(sample_evenly(np.flatnonzero(example_class_ids == class_id), _MAX_EXAMPLE_COUNT))
                for class_id in class_ids
            ],
            uses_nuclei,
        )

    def find_candidates(
        self,
        tiles: Sequence[Tile],
        context: RunContext,
        truth: LabelledImage | None = None,
        example_masks: Sequence[Mask] = (),
    ) -> Candidates:
        """Return the candidates in the `tiles` of one image, compared with `truth` if it is given.

        If the model was learned from `example_masks` in this image alone, its regression has taken the other objects
        for background. Similarity then chooses the prompts, and the examples themselves are left out.
        """
        feature_count = tiles[0].features.shape[1]
        empty = np.empty((0, CUE_COUNT), np.float32), np.empty(0, int), np.empty((0, feature_count), np.float32)
        groups = [Candidates(*empty, np.empty(0, np.float32), [])]
        for index, tile in enumerate(tiles):
            subcontext = context.create_subcontext(index / len(tiles), (index + 1) / len(tiles))
            groups += self._find_tile_candidates(tile, subcontext, truth, example_masks)
        cues, class_ids, features, true_ious = map(np.concatenate, list(zip(*groups, strict=True))[:-1])
        factories = [factory for group in groups for factory in group.mask_factories]
        return Candidates(cues, class_ids, features, true_ious, factories)

    def _find_tile_candidates(
        self, tile: Tile, context: RunContext, truth: LabelledImage | None, example_masks: Sequence[Mask]
    ) -> list[Candidates]:
        centre, unit = self.patch_model.centre, self.scale.get_unit(tile.image.shape)
        similarities = [compute_cosines(tile.features, group.inside, centre).max(axis=1) for group in self.examples]
        maps = [
            self.patch_model.predict_probabilities(tile.features),
            np.interp(similarities, _SIMILARITY_RANGE, (0, 1)),
        ]
        evidence = np.array(maps[::-1] if example_masks else maps, np.float32)
        example_coverage = tile.compute_coverage([Mask.from_union(example_masks)])
        evidence *= reduce_to_patches(example_coverage) < _MAX_EXAMPLE_OVERLAP
        proposals = self._create_proposals(tile, evidence[0].max(axis=0), example_masks, context)
        shared_areas = (proposals.coverage * example_coverage).sum(axis=(1, 2))
        smaller_areas = np.minimum(proposals.coverage.sum(axis=(1, 2)), example_coverage.sum())
        proposals = proposals.select_rows(np.flatnonzero(shared_areas <= _MAX_EXAMPLE_OVERLAP * smaller_areas))
        descriptors = Descriptors.from_coverage(tile, proposals.coverage, unit)
        class_indices = (normalize_sums(reduce_to_patches(proposals.coverage)) @ evidence[0].T).argmax(axis=1)
        groups = []
        for class_index in np.unique(class_indices).tolist():
            class_id, indices = self.class_ids[class_index], np.flatnonzero(class_indices == class_index)
            selected, described = proposals.select_rows(indices), descriptors.select_rows(indices)
            cues = compute_cues(tile, selected, described, evidence[:, class_index], self.examples[class_index], centre)
            cues = np.column_stack([cues, compute_output_cues(selected, self.output_ious)])
            true_masks = truth.list_masks(class_id) if truth else []
            true_coverage = tile.compute_coverage(tile.select_overlapping_masks(true_masks))
            true_ious = compute_soft_ious(selected.coverage, true_coverage).max(axis=1, initial=0)
            groups.append(
                Candidates(cues, np.full(len(indices), class_id), described.inside, true_ious, selected.mask_factories)
            )
        return groups

    def _create_proposals(
        self, tile: Tile, evidence: Floats, example_masks: Sequence[Mask], context: RunContext
    ) -> Proposals:
        if self.uses_nuclei:
            return propose_nuclei(tile, find_nuclei(tile.image, context))
        patch_size = np.divide(tile.box.size, GRID_SIZE)
        object_area = (self.scale.typical_size * self.scale.get_unit(tile.image.shape)) ** 2 / patch_size.prod()
        if example_masks:
            boxes, evidence = np.array([mask.box for mask in example_masks]), normalize_similarities(evidence)
            box_size = np.median(boxes[:, 2:] - boxes[:, :2], axis=0) / patch_size
            prompts = choose_search_prompts(evidence, object_area, box_size)
        else:
            prompts = choose_prompts(evidence, object_area)
        proposer = SamProposer(tile)
        proposer.add_prompts(prompts, context)
        proposals = proposer.select_proposals()
        residual_boxes = choose_residual_boxes(evidence, reduce_to_patches(proposals.coverage), proposals.traits[:, 0])
        return proposer.select_proposals() if proposer.add_prompts(residual_boxes, context) else proposals
