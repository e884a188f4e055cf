"""The affinities that compare the outlines of two elements: symmetry, parallelism and closure."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.spatial import KDTree

from segstudio.core.arrays import Doubles, Floats, Ints
from segstudio.engine.grouping.elements import Elements
from segstudio.engine.grouping.layout import Layout

_SAMPLE_COUNT = 48
_MIN_RADIUS = 3.0
_PIXEL_TOLERANCE, _RELATIVE_TOLERANCE = 0.8, 0.035
_MIN_AFFINITY = 0.1
_RANGE_IN_RADII = 8
_MAX_STROKE_THICKNESS_RATIO = 0.6
_STRAIGHT_CLOSURE_RATIO = 0.5

type _Transform = Callable[[Doubles, Doubles], Doubles]
"""Maps centred outlines (P, S, 2), given the unit vectors (P, 1, 2) from the other element to each."""


def compute_symmetry(elements: Elements, layout: Layout) -> Floats:
    """Return (N, N) how well each outline matches the other's reflection in the bisector of their centroids."""
    return _match_outlines(
        elements,
        layout,
        lambda points, normals: points - 2 * (points * normals).sum(axis=2, keepdims=True) * normals,
        allows_part=False,
    )


def compute_parallelism(elements: Elements, layout: Layout) -> Floats:
    """Return (N, N) how well each outline matches the other's translation."""
    return _match_outlines(elements, layout, lambda points, _: points, allows_part=True)


def _sample_contour(contour: Ints) -> Doubles:
    return contour[np.arange(_SAMPLE_COUNT) * len(contour) // _SAMPLE_COUNT].astype(np.float64)


def _match_outlines(elements: Elements, layout: Layout, transform: _Transform, *, allows_part: bool) -> Floats:
    """Return (N, N) affinities from the RMS distance of each outline to its neighbours' outlines after `transform`."""
    centroids, radii = elements.centroids, elements.radii
    samples = np.array([_sample_contour(contour) for contour in elements.contours]) - centroids[:, None]
    tolerances = _PIXEL_TOLERANCE + _RELATIVE_TOLERANCE * radii
    trees = {
        index: KDTree(elements.contours[index] - centroids[index])
        for index in np.flatnonzero(radii > _MIN_RADIUS).tolist()
    }

    def compute_distances(index: int, points: Doubles) -> Doubles:
        return np.asarray(np.sqrt(np.mean(trees[index].query(points)[0] ** 2, axis=-1)))

    # A dot or a square matches every copy of itself, which is similarity and no evidence of a pair.
    is_oriented = np.zeros(elements.count, bool)
    for index in trees:
        is_oriented[index] = compute_distances(index, samples[index, :, ::-1] * (1, -1)) > tolerances[index]
    pairs = layout.find_neighbour_pairs(is_oriented)
    targets, sources = np.vstack([pairs, pairs[:, ::-1]]).T
    offsets = (centroids[sources] - centroids[targets])[:, None]
    points = transform(samples[sources], offsets / np.maximum(np.linalg.norm(offsets, axis=2, keepdims=True), 1e-6))
    distances = np.empty(len(targets))
    for index in np.unique(targets):
        distances[targets == index] = compute_distances(index, points[targets == index])

    # If `allows_part`, the smaller outline need only match a part of the larger, at the cost of their size ratio.
    min_radii, max_radii = np.sort(radii[pairs], axis=1).T
    size_ratios = min_radii / max_radii
    errors = np.where(
        allows_part & (size_ratios < 0.9), distances.reshape(2, -1).min(axis=0), distances.reshape(2, -1).mean(axis=0)
    )
    matches = size_ratios**0.5 / (1 + (errors / tolerances[pairs].min(axis=1)) ** 2)
    gaps = layout.gaps[pairs[:, 0], pairs[:, 1]]
    return _create_matrix(elements.count, pairs, matches, 1 / (1 + (gaps / (_RANGE_IN_RADII * max_radii)) ** 2))


def _create_matrix(count: int, pairs: Ints, scores: Doubles, factors: Doubles | float) -> Floats:
    """Return the symmetric matrix of `scores` times `factors` at `pairs`, with scores under _MIN_AFFINITY as 0."""
    matrix = np.zeros((count, count), np.float32)
    matrix[pairs[:, 0], pairs[:, 1]] = factors * (scores - _MIN_AFFINITY).clip(0) / (1 - _MIN_AFFINITY)
    return matrix + matrix.T


def compute_closure(elements: Elements, layout: Layout) -> Floats:
    """Return (N, N) how completely two strokes lie on their common convex hull, and how much of it they cover."""
    lengths = np.array([cv2.arcLength(contour, True) / 2 + 1 for contour in elements.contours])
    thicknesses = elements.areas / lengths
    is_stroke = (thicknesses < _MAX_STROKE_THICKNESS_RATIO * elements.radii) & (elements.radii > _MIN_RADIUS)
    # An outline that is already closed needs no other stroke.
    is_stroke &= np.array([cv2.contourArea(contour) for contour in elements.contours]) < 1.5 * elements.areas
    pairs = layout.find_neighbour_pairs(is_stroke)
    hulls = {index: cv2.convexHull(elements.contours[index]) for index in np.unique(pairs)}
    samples = {index: _sample_contour(elements.contours[index]) for index in hulls}
    is_straight = {index: cv2.contourArea(hull) < 1.2 * elements.areas[index] for index, hull in hulls.items()}
    scores = np.zeros(len(pairs))
    for pair_index, (first, second) in enumerate(pairs):
        hull = cv2.convexHull(np.vstack([hulls[first], hulls[second]]))[:, 0]
        if len(hull) < 3:
            continue
        edges = np.roll(hull, -1, axis=0) - hull
        edge_lengths = np.hypot(*edges.T)
        normals = edges[:, ::-1] * (-1, 1) / edge_lengths[:, None]
        depths = np.abs(np.stack([samples[first], samples[second]]) @ normals.T - (hull * normals).sum(axis=1))
        on_hull_fraction = (depths.min(axis=2) < 1.2 * thicknesses[[first, second], None] + 1).mean(axis=1).min()
        coverage = min((lengths[first] + lengths[second]) / edge_lengths.sum(), 1)
        scores[pair_index] = on_hull_fraction**4 * coverage**0.5
        if is_straight[first] and is_straight[second]:
            # Two straight strokes always lie on their hull, so only a corner between them is evidence.
            angle_term = np.linalg.norm(elements.orientations[first] - elements.orientations[second])
            scores[pair_index] *= _STRAIGHT_CLOSURE_RATIO * min(float(angle_term), 1)
    return _create_matrix(elements.count, pairs, scores, 1.0)
