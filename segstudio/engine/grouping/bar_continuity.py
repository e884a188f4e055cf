"""Continuity in a photograph across a straight bar, such as a pole: elements that face each other in one colour."""

import cv2
import numpy as np

from segstudio.core.arrays import Doubles, Floats, Ints
from segstudio.engine.grouping.elements import Elements

_MIN_ELONGATION = 0.9
_MIN_LENGTH = 40
_MIN_REGULAR_FRACTION = 0.6
"""The least fraction of a bar's length on which it has its median width, and both sides are in the image."""
_SAMPLE_OFFSET = 4
"""The distance in pixels from the bar's edge at which each side is sampled."""
_MIN_CONTRAST = 8
_COLOUR_SCALE = 14
_LENGTH_PRIOR = 8
"""Added to each contact's length in pixels, so that a short contact has a low affinity."""
_AFFINITY_RANGE = (0.05, 0.6)
"""The scores that map to the affinities 0 and 1."""


def compute_bar_continuity(elements: Elements) -> Floats:
    """Return (N, N) how much of two elements' contacts with a bar lie opposite each other, in matching colours.

    Unlike `compute_continuity`, this needs no outlines that correspond, so either side may be cut into any elements.
    """
    lab = np.asarray(cv2.GaussianBlur(np.dstack(list(elements.lab)), (0, 0), 1.5), np.float32)
    # The maximum counts a bar once, although it recurs on several levels.
    totals = np.zeros((2, elements.count, elements.count))
    for level, _ in elements.iterate_levels():
        for index in np.flatnonzero(np.linalg.norm(level.orientations, axis=1) > _MIN_ELONGATION).tolist():
            if (points := _sample_cross_sections(level, index)) is not None:
                np.maximum(totals, _count_facing_samples(elements, lab, points), out=totals)
    matches, counts = totals + totals.transpose(0, 2, 1)
    lengths = counts.sum(axis=1)
    scores = matches / (np.sqrt(np.outer(lengths, lengths)) + _LENGTH_PRIOR)
    # An element has one continuation, so a pair counts only if each is the other's best match.
    best_scores = scores.max(axis=1)
    is_mutual = scores >= np.maximum.outer(best_scores, best_scores)
    return np.asarray(np.interp(scores * is_mutual, _AFFINITY_RANGE, (0, 1)), np.float32)


def _sample_cross_sections(elements: Elements, index: int) -> Ints | None:
    """Return (2, 3, P) the y and x of points on each side of and inside the element `index`, or None if no bar."""
    cosine, sine = elements.orientations[index]
    axis = np.exp(0.5j * np.arctan2(sine, cosine))
    outline = elements.contours[index] @ (1, 1j) / axis
    positions, section_indices = np.unique(np.rint(outline.real), return_inverse=True)
    if len(positions) < _MIN_LENGTH:
        return None
    starts, stops = np.full(len(positions), np.inf), np.full(len(positions), -np.inf)
    np.minimum.at(starts, section_indices, outline.imag)
    np.maximum.at(stops, section_indices, outline.imag)
    width = np.median(stops - starts)
    offsets = np.stack([starts - _SAMPLE_OFFSET, stops + _SAMPLE_OFFSET, (starts + stops) / 2])
    samples = (positions + 1j * offsets) * axis
    points = np.rint([samples.imag, samples.real]).astype(np.int32)
    is_inside = ((points >= 0) & (points < np.reshape(elements.labels.shape, (2, 1, 1)))).all(axis=(0, 1))
    is_regular = is_inside & (np.abs(stops - starts - width) < 2 + 0.1 * width)
    return points[..., is_regular] if is_regular.mean() >= _MIN_REGULAR_FRACTION else None


def _count_facing_samples(elements: Elements, lab: Floats, points: Ints) -> Doubles:
    """Return (2, N, N) the summed colour match and the number of the cross-sections `points` between two elements.

    Both are zero unless the bar differs more from its two sides than they do from each other.
    """
    totals = np.zeros((2, elements.count, elements.count))
    colours, indices = lab[tuple(points)], elements.labels[tuple(points[:, :2])] - 1
    differences = np.linalg.norm(colours[0] - colours[1], axis=1)
    contrast = np.median(np.linalg.norm(colours[:2] - colours[2], axis=2).min(axis=0))
    if contrast >= max(np.median(differences), _MIN_CONTRAST):
        is_element = ((indices >= 0) & (indices < elements.count)).all(axis=0)
        pairs = tuple(indices[:, is_element])
        np.add.at(totals[0], pairs, 1 / (1 + (differences[is_element] / _COLOUR_SCALE) ** 2))
        np.add.at(totals[1], pairs, 1)
    return totals
