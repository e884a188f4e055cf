"""Candidate masks for a tile, from Segment Anything or from the nucleus network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.mask import Mask
from segstudio.engine.dino.model import GRID_SIZE
from segstudio.engine.masks.region_mask_index import RegionMaskIndex
from segstudio.engine.methods.nuclei import METHOD as NUCLEI_METHOD
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.encoded_crop import BOTTOM_RIGHT, INCLUDE, TOP_LEFT, EncodedCrop
from segstudio.engine.suggestion.matching import match_masks
from segstudio.engine.suggestion.prompts import Prompt
from segstudio.engine.suggestion.tile import CELL_COUNT, ImageHandle, Tile, reduce_to_cells
from segstudio.engine.suggestion.types import LabelledImage

_LOGIT_STEP = 0.125
"""Logits are cached as int8 multiples of this."""
_MIN_CELL_COUNT = 1.5
_DUPLICATE_IOU = 0.9
_MIN_INNER_DEPTH = 0.85
"""Of the maximum of a blurred mask."""
_MIN_NUCLEUS_RECALL, _MIN_CLASS_RECALL, _MIN_CLASS_SIZE = 0.55, 0.25, 3


class Proposals(NamedTuple):
    """The candidate masks of one tile."""

    coverage: Floats
    """(N, CELL_COUNT, CELL_COUNT)."""
    traits: Floats
    """(N, 9): what their source says of them. See `SamProposer.select_proposals`."""
    mask_factories: Sequence[Callable[[], Mask]]
    """Each returns a mask in image pixels."""

    def select_rows(self, indices: Array) -> Proposals:
        return Proposals(
            self.coverage[indices], self.traits[indices], [self.mask_factories[index] for index in indices]
        )


class SamProposer:
    """The masks of Segment Anything for a growing set of prompts in `tile`. Each prompt is processed once."""

    def __init__(self, tile: Tile) -> None:
        self._tile = tile
        self._prompts: list[Prompt] = []
        # These have an entry for each output mask.
        self._mask_factories: list[Callable[[], Mask]] = []
        self._coverage = np.empty((0, CELL_COUNT, CELL_COUNT), np.float32)
        self._traits = np.empty((0, 6), np.float32)
        self._ious = np.empty((0, 0), np.float32)
        self._is_valid = np.empty(0, bool)

    def add_prompts(self, prompts: Sequence[Prompt], context: RunContext) -> bool:
        """Decode those of `prompts` that are new, and return whether there were any."""
        tile, prompts = self._tile, [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._prompts]
        if not prompts:
            return False
        logits, traits = zip(*_decode_prompts(tile, prompts, context), strict=True)
        coverage = reduce_to_cells(np.concatenate(logits) > 0)
        cross_ious = compute_soft_ious(self._coverage, coverage)
        is_valid = (coverage.sum(axis=(1, 2)) >= _MIN_CELL_COUNT) & ~_match_truncated(tile, coverage)
        self._prompts += prompts
        self._mask_factories += [
            partial(_load_mask, tile, prompt, slot, plane)
            for prompt, planes in zip(prompts, logits, strict=True)
            for slot, plane in enumerate(planes)
        ]
        self._coverage = np.concatenate([self._coverage, coverage])
        self._traits = np.concatenate([self._traits, *traits])
        self._ious = np.block([[self._ious, cross_ious], [cross_ious.T, compute_soft_ious(coverage, coverage)]])
        self._is_valid = np.concatenate([self._is_valid, is_valid])
        return True

    def select_proposals(self) -> Proposals:
        """Return the distinct masks of the prompts so far, except those that the edge of the tile truncates.

        The traits are the predicted IoU, the stability, the shares of the four kinds of output, the logarithm of the
        number of prompts that gave the mask, their share of the prompts on it, and 0.
        """
        coverage, traits, is_free = self._coverage, self._traits, self._is_valid.copy()
        # A point is the box whose two corners coincide.
        corners = np.reshape([(*prompt[:2], *prompt[-2:]) for prompt in self._prompts], (-1, 2, 2))
        xs, ys = (corners.mean(axis=1) * CELL_COUNT // GRID_SIZE).astype(int).T
        prompt_counts, vote_counts = coverage[:, ys, xs].sum(axis=1), (self._ious > 0.7).sum(axis=1)
        indices, rows = [], []
        for index in np.argsort(-traits[:, 0] * traits[:, 1], kind="stable").tolist():
            if is_free[index]:
                is_duplicate = self._ious[index] > _DUPLICATE_IOU
                is_free &= ~is_duplicate
                vote_share = min(vote_counts[index] / max(prompt_counts[index], 1), 2)
                kinds = traits[is_duplicate, 2:].mean(axis=0)
                indices.append(index)
                rows.append([*traits[index, :2], *kinds, np.log(vote_counts[index]), vote_share, 0])
        factories = [cache(self._mask_factories[index]) for index in indices]
        return Proposals(coverage[indices], np.array(rows, np.float32).reshape(-1, 9), factories)


def measure_output_ious(tile: Tile, mask: Mask, context: RunContext) -> Floats:
    """Return (3,): the mean IoU with `mask` of each of the outputs for a point, over a few points inside it."""
    coverage = tile.compute_coverage([mask])
    depths = cv2.GaussianBlur(coverage[0], (0, 0), max(float(coverage.sum()) ** 0.5 / 6, 0.5)) * coverage[0]
    cells = np.argwhere(depths >= _MIN_INNER_DEPTH * depths.max())[:, ::-1]
    points = (cells[(len(cells) * np.array([0.25, 0.5, 0.75])).astype(int)] + 0.5) * GRID_SIZE / CELL_COUNT
    outputs = _decode_prompts(tile, list(map(tuple, points.tolist())), context)
    ious = [compute_soft_ious(reduce_to_cells(logits > 0), coverage)[:, 0] for logits, _ in outputs]
    return np.asarray(np.mean(ious, axis=0))


def find_nuclei(image: ImageHandle, context: RunContext) -> list[Mask]:
    """Return the masks that the `nuclei` method finds in `image`."""

    def segment_image() -> list[Array]:
        partition = run_method(image.load_image(), NUCLEI_METHOD, {}, context).partition
        labels = range(1, partition.count + 1)
        masks = RegionMaskIndex(partition, context).create_region_masks(partition, labels, True) if labels else []
        return [mask.span_bounds for mask in masks if mask]

    return [Mask(span_bounds) for span_bounds in image.get_or_compute("nuclei", segment_image, context)]


def are_nuclei(image: LabelledImage, context: RunContext) -> bool:
    """Return whether the `nuclei` method finds most of the objects of `image`, and misses no whole class."""
    nuclei = find_nuclei(ImageHandle.from_labelled(image), context)
    is_found = match_masks(image.masks, [0] * len(image.masks), nuclei, [0] * len(nuclei))
    class_indices, counts = np.unique(image.class_ids, return_inverse=True, return_counts=True)[1:]
    is_class_missed = (counts >= _MIN_CLASS_SIZE) & (np.bincount(class_indices, is_found) < _MIN_CLASS_RECALL * counts)
    return bool(is_found.mean() >= _MIN_NUCLEUS_RECALL and not is_class_missed.any())


def propose_nuclei(tile: Tile, nuclei: Sequence[Mask]) -> Proposals:
    """Return the `nuclei` whose centres are in `tile`. Only their last trait is set."""
    masks = tile.select_overlapping_masks(nuclei)
    masks = [mask for mask in masks if tile.box.contains_point(*np.reshape(mask.box, (2, 2)).sum(axis=0) // 2)]
    traits = np.zeros((len(masks), 9), np.float32)
    traits[:, -1] = 1
    return Proposals(tile.compute_coverage(masks), traits, [partial(Mask, mask.span_bounds) for mask in masks])


def compute_soft_ious(first: Floats, second: Floats) -> Floats:
    """Return the (N, M) Tanimoto coefficients of two stacks of coverage, which are IoUs for binary coverage."""
    first, second = (stack.reshape(-1, CELL_COUNT**2) for stack in (first, second))
    products = first @ second.T
    norms = np.einsum("ij,ij->i", first, first)[:, None] + np.einsum("ij,ij->i", second, second)
    return np.asarray(products / np.maximum(norms - products, 1e-6))


def _decode_prompts(tile: Tile, prompts: Sequence[Prompt], context: RunContext) -> list[Sequence[Array]]:
    """Return for each of `prompts` the int8 logits and the traits of its masks: one for a box, three for a point."""
    get_crop = cache(lambda: EncodedCrop.from_image(tile.image.load_image(), tile.box, None, context))
    # The prompts run in parallel, so threads within the decoder would only compete for the same cores.
    decoder_context = replace(context, thread_count=1)

    def decode_prompt(prompt: Prompt) -> list[Array]:
        crop, is_box = get_crop(), len(prompt) == 4
        points = (np.reshape(prompt, (-1, 2)) / GRID_SIZE).astype(np.float32)
        labels = [TOP_LEFT, BOTTOM_RIGHT] if is_box else [INCLUDE]
        prediction = crop.network.predict_masks(crop.embedding, points, labels, None, decoder_context)
        slots = [0] if is_box else [1, 2, 3]
        traits = np.column_stack([prediction.predicted_ious, prediction.stabilities, np.eye(4)])
        logits = np.rint(prediction.logits[slots] / _LOGIT_STEP).clip(-127, 127)
        return [logits.astype(np.int8), traits[slots].astype(np.float32)]

    return context.map(
        lambda prompt: tile.image.get_or_compute((tile.box, prompt), partial(decode_prompt, prompt), context), prompts
    )


def _match_truncated(tile: Tile, coverage: Floats) -> Array:
    """Return whether each mask reaches an edge of `tile` that is not an edge of its image."""
    edges = coverage[:, :, 0], coverage[:, 0], coverage[:, :, -1], coverage[:, -1]
    is_interior = np.not_equal(tile.box, (0, 0, *tile.image.shape[::-1]))
    return np.asarray((np.array([edge.max(axis=1) > 0.5 for edge in edges]).T & is_interior).any(axis=1))


def _load_mask(tile: Tile, prompt: Prompt, slot: int, logits: Array) -> Mask:
    """Return the mask of `logits`, which are output `slot` of `prompt`. It is cached in memory like them."""
    key = tile.box, prompt, slot
    return Mask(*tile.image.get_or_compute(key, lambda: [_create_mask(tile, logits).span_bounds], RunContext()))


def _create_mask(tile: Tile, logits: Array) -> Mask:
    """Return the mask of `logits`, without holes and parts of under a tenth of its largest part."""
    values = logits.astype(np.float32) - 0.5
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((values > 0).view(np.uint8))
    areas = statistics[1:, 4]
    values[np.append(False, areas < 0.1 * areas.max()).take(np.asarray(labels, np.intp))] = -1
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((values < 0).view(np.uint8), connectivity=4)
    values[np.append(False, statistics[1:, 4] < 0.01 * areas.max()).take(np.asarray(labels, np.intp))] = 1
    return tile.box.create_mask(values)
