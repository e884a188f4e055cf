"""The cues from which a proposal is scored. None depends on the kind of object, so one network serves all."""

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.suggestion.descriptors import (
    Descriptors,
    compute_cosines,
    compute_patch_weights,
    normalize_lengths,
    normalize_sums,
)
from segstudio.engine.suggestion.image_statistics import sample_evenly
from segstudio.engine.suggestion.proposals import Proposals, compute_soft_ious
from segstudio.engine.suggestion.tile import CELL_COUNT, Tile

CUE_COUNT = 66
"""Those of `compute_cues`, and then those of `compute_output_cues`."""

_WIDE_RING_SIGMA = 2.5
_MAX_PART_COUNT = 48
_PEER_SHARPNESS = 10
_MIN_CONTAINED_FRACTION, _MIN_AREA_RATIO = 0.8, 1.25
_PRIOR_SHAPE_SPREADS = np.array([0.5, 0.4, 0.3, 0.15], np.float32)
"""The standard deviations of `Descriptors.shapes` that are assumed for one example."""


def compute_cues(
    tile: Tile,
    proposals: Proposals,
    descriptors: Descriptors,
    evidence_maps: Floats,
    examples: Descriptors,
    centre: Floats,
) -> Floats:
    """Return a row of cues for each of `proposals`, whose `descriptors` are compared with the `examples` of one class.

    Each row of `evidence_maps` has a value of about 0 to 1 for each patch. `centre` is a mean patch feature.
    """
    coverage = proposals.coverage
    weights, ring_weights = compute_patch_weights(coverage)
    wide_weights = compute_patch_weights(coverage, _WIDE_RING_SIGMA)[1]
    columns: list[Array] = [*proposals.traits.T]
    areas = np.maximum(weights.sum(axis=1), 1e-3)
    mean_weights = [normalize_sums(rows) for rows in (weights**2, ring_weights, wide_weights)]
    overlaps = [weights @ evidence / (areas + 3 * ring_weights @ evidence) for evidence in evidence_maps]
    for evidence, overlap in zip(evidence_maps, overlaps, strict=True):
        inside, ring, wide_ring = (rows @ evidence for rows in mean_weights)
        spread = np.sqrt(np.maximum(mean_weights[0] @ evidence**2 - inside**2, 0))
        peak = ((weights > 0.5 * weights.max(axis=1, keepdims=True)) * evidence).max(axis=1)
        columns += [inside, ring, wide_ring, spread, overlap, peak, inside - ring, np.full(len(areas), evidence.max())]
    similarities = compute_cosines(descriptors.inside, examples.inside, centre)
    qualities = np.where(proposals.traits[:, -1], 1, proposals.traits[:, 0]) * overlaps[0]
    columns += _compare_appearance(descriptors, examples, similarities, centre)
    columns += _compare_peers(descriptors, qualities, similarities.max(axis=1), coverage, centre)
    columns += _compare_parts(tile, weights, examples, centre)
    columns += _compare_shapes(descriptors, examples)
    columns += _compare_neighbours(coverage, qualities, similarities.max(axis=1))
    borders = coverage[:, :, 0], coverage[:, 0], coverage[:, :, -1], coverage[:, -1]
    columns += [np.log(areas.clip(0.25)), np.max(borders, axis=2).sum(axis=0)]
    return np.column_stack(columns).astype(np.float32)


def compute_output_cues(proposals: Proposals, output_ious: Floats) -> Floats:
    """Return (N, 2): how well the outputs that gave each of `proposals` reproduce the examples, for a point and a box.

    If a click gives the example as its smallest mask, the other objects are probably not their clicks' largest masks.
    """
    box_shares, point_shares = proposals.traits[:, 2], proposals.traits[:, 3:6]
    return np.column_stack([point_shares @ (output_ious - output_ious.max()), box_shares * output_ious.max()])


def _compare_appearance(
    descriptors: Descriptors, examples: Descriptors, similarities: Array, centre: Floats
) -> list[Array]:
    inside, ring = descriptors.inside, descriptors.ring
    contrasts = normalize_lengths(inside - ring) @ normalize_lengths(examples.inside - examples.ring).T
    colour_distances = np.linalg.norm(descriptors.colours[:, None] - examples.colours, axis=2)
    return [
        similarities.max(axis=1),
        similarities.max(axis=1) - similarities.max(),
        compute_cosines(inside, examples.inside.mean(axis=0, keepdims=True), centre)[:, 0],
        compute_cosines(inside, examples.inside).max(axis=1),
        compute_cosines(ring, examples.ring, centre).max(axis=1),
        contrasts.max(axis=1),
        contrasts.mean(axis=1),
        (normalize_lengths(inside - centre) * normalize_lengths(ring - centre)).sum(axis=1),
        np.linalg.norm(inside, axis=1),
        np.linalg.norm(inside, axis=1) - np.linalg.norm(examples.inside, axis=1).mean(),
        np.log1p(colour_distances.min(axis=1)),
    ]


def _compare_peers(
    descriptors: Descriptors, qualities: Array, similarities: Array, coverage: Floats, centre: Floats
) -> list[Array]:
    """Return how much each mask resembles the other, separate masks that are most like the examples."""
    cosines = compute_cosines(descriptors.inside, descriptors.inside, centre)
    weights = qualities * np.exp(_PEER_SHARPNESS * similarities) * (compute_soft_ious(coverage, coverage) < 0.02)
    return [
        (normalize_sums(weights) * cosines).sum(axis=1),
        (np.minimum(cosines, similarities) * (weights > 0)).max(axis=1),
        qualities - qualities.max(),
    ]


def _compare_parts(tile: Tile, weights: Floats, examples: Descriptors, centre: Floats) -> list[Array]:
    """Return how well each mask contains the examples' parts, also against the whole tile, and they explain it."""
    parts = sample_evenly(examples.parts.reshape(-1, examples.parts.shape[2]), _MAX_PART_COUNT)
    similarities = compute_cosines(tile.features, parts.astype(np.float32), centre)
    matches = np.array([similarities[row >= 0.5 * row.max()].max(axis=0) for row in weights])
    return [
        matches.mean(axis=1),
        (matches - similarities.max(axis=0)).mean(axis=1),
        matches.std(axis=1),
        normalize_sums(weights**2) @ similarities.max(axis=1),
    ]


def _compare_shapes(descriptors: Descriptors, examples: Descriptors) -> list[Array]:
    count, shapes = len(examples.shapes), descriptors.shapes
    spreads = np.sqrt((count * examples.shapes.var(axis=0) + 2 * _PRIOR_SHAPE_SPREADS**2) / (count + 1))
    deviations = ((shapes - examples.shapes.mean(axis=0)) / spreads).clip(-6, 6)
    distances = np.linalg.norm((shapes[:, None] - examples.shapes) / _PRIOR_SHAPE_SPREADS, axis=2)
    return [*deviations.T, *np.abs(deviations.T), np.log1p(distances.min(axis=1)), shapes[:, 3], shapes[:, 2]]


def _compare_neighbours(coverage: Floats, *qualities: Array) -> list[Array]:
    """Return for each of `qualities` by how much the best container, part and rival of each mask exceed its own."""
    cells = coverage.reshape(-1, CELL_COUNT**2)
    products = cells @ cells.T
    areas = np.maximum(products.diagonal(), 1e-6)
    fractions, ratios = products / areas[:, None], areas / areas[:, None]
    is_container = (fractions > _MIN_CONTAINED_FRACTION) & (ratios > _MIN_AREA_RATIO)
    is_part = is_container.T & (ratios > 0.15)
    is_rival = (np.maximum(fractions, fractions.T) > 0.5) & ~np.eye(len(areas), dtype=bool)
    columns = [np.log1p(is_part.sum(axis=1)), np.log1p(is_container.sum(axis=1))]
    for values in qualities:
        for is_related in (is_container, is_part, is_rival):
            columns.append(np.where(is_related, values - values[:, None], -0.5).max(axis=1).clip(-0.5))
    return columns
