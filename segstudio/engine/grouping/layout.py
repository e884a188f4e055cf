"""The spatial relations of elements: the gaps between their outlines, and which encloses which."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from segstudio.core.arrays import Bools, Floats, Ints
from segstudio.engine.grouping.elements import Elements

_MIN_NEIGHBOURS, _MAX_NEIGHBOURS, _MAX_NEIGHBOUR_PAIRS = 4, 24, 8000


class Layout(NamedTuple):
    """The spatial relations of N elements."""

    gaps: Floats
    """(N, N) in pixels: between the outlines of Voronoi neighbours, and otherwise between centroids.

    It is infinite on the diagonal, and in a drawing between an element and those that it encloses.
    """
    parents: Ints
    """The index of the innermost element that encloses each, or -1."""
    is_container: Bools
    """Whether each element encloses another."""

    def find_neighbour_pairs(self, is_eligible: Bools) -> Ints:
        """Return (P, 2) the ascending pairs of each element of `is_eligible` with its nearest other such elements."""
        indices = np.flatnonzero(is_eligible).astype(np.int32)
        if len(indices) < 2:
            return np.empty((0, 2), np.int32)
        count = min(max(_MAX_NEIGHBOUR_PAIRS // len(indices), _MIN_NEIGHBOURS), _MAX_NEIGHBOURS, len(indices) - 1)
        neighbours = indices[np.argpartition(self.gaps[np.ix_(indices, indices)], count - 1, axis=1)[:, :count]]
        pairs = np.unique(np.sort(np.column_stack([indices.repeat(count), neighbours.ravel()]), axis=1), axis=0)
        return np.asarray(pairs[np.isfinite(self.gaps[pairs[:, 0], pairs[:, 1]])])


def compute_layout(elements: Elements) -> Layout:
    """Return the gaps and the enclosure of `elements`, of which there must be at least one."""
    parents = _find_parents(elements)
    is_container = np.isin(np.arange(elements.count), parents)
    gaps = cdist(elements.centroids, elements.centroids).astype(np.float32)
    radii = elements.radii.astype(np.float32)
    np.maximum(gaps, np.abs(radii[:, None] - radii), out=gaps)
    _store_outline_gaps(gaps, elements.labels, np.ones(elements.count, bool))
    if elements.is_drawing and is_container.any():
        # An enclosure does not change the distances among its contents, and is itself at no distance from them.
        _store_outline_gaps(gaps, elements.labels, ~is_container)
        descendants, ancestors = np.arange(elements.count), parents
        while len(descendants := descendants[ancestors >= 0]):
            ancestors = ancestors[ancestors >= 0]
            gaps[descendants, ancestors] = gaps[ancestors, descendants] = np.inf
            ancestors = parents[ancestors]
    np.fill_diagonal(gaps, np.inf)
    return Layout(gaps, parents, is_container)


def _find_parents(elements: Elements) -> Ints:
    """Return the index of the smallest element whose outer contour encloses each element, or -1."""
    parents = np.full(elements.count, -1, np.int32)
    enclosing_indices = np.full(elements.labels.shape, -1, np.int32)
    for index in np.argsort([-cv2.contourArea(contour) for contour in elements.contours], kind="stable"):
        contour = elements.contours[index]
        candidates = enclosing_indices[contour[:, 1], contour[:, 0]]
        parents[index] = candidates[0] if (candidates == candidates[0]).all() else -1
        cv2.fillPoly(enclosing_indices, [contour], (int(index),))
    return parents


def _store_outline_gaps(gaps: Floats, labels: Ints, is_included: Bools) -> None:
    """Set `gaps` (N, N) to the distance between outlines, for the Voronoi neighbours among `is_included`."""
    is_site = np.concatenate([[False], is_included, [False]])[labels]
    ys, xs = ndimage.distance_transform_edt(~is_site, return_distances=False, return_indices=True)
    cells = labels[ys, xs] - 1
    firsts, seconds, distances = [], [], []
    for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        is_border = cells[before] != cells[after]
        firsts.append(cells[before][is_border])
        seconds.append(cells[after][is_border])
        distances.append(np.hypot(*(axis[before][is_border] - axis[after][is_border] for axis in (ys, xs))) - 1)
    rows, columns = np.concatenate(firsts + seconds), np.concatenate(seconds + firsts)
    gaps[rows, columns] = np.inf
    np.minimum.at(gaps, (rows, columns), np.concatenate(distances * 2).astype(np.float32))
