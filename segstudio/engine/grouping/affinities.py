"""The affinity matrix of each Gestalt factor, with values from 0 to 1."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from segstudio.core.arrays import Array, Floats
from segstudio.core.image import Image
from segstudio.engine.features.motion import compute_flow
from segstudio.engine.grouping.continuity import compute_continuity
from segstudio.engine.grouping.elements import Elements
from segstudio.engine.grouping.layout import Layout
from segstudio.engine.grouping.shape_affinities import compute_closure, compute_parallelism, compute_symmetry
from segstudio.engine.grouping.tracking import refine_velocities
from segstudio.engine.runtime.context import RunContext

_PROXIMITY_RANGE_IN_GAPS = 3
_PHOTOGRAPH_GAP_RATIO = 0.02
_MIN_SPEED_SCALE = 0.5
_SIBLING_AFFINITY, _CONTENT_AFFINITY, _NESTED_AFFINITY = 1.0, 0.6, 0.4


def compute_affinity(factor: str, image: Image, elements: Elements, layout: Layout, context: RunContext) -> Floats:
    """Return the symmetric (N, N) affinities of the `elements` of `image` by `factor`, one of FACTORS."""
    return {
        "proximity": lambda: _compute_proximity(elements, layout),
        "similarity": lambda: _compute_similarity(elements),
        "common_fate": lambda: _compute_common_fate(image, elements, context),
        "symmetry": lambda: compute_symmetry(elements, layout),
        "parallelism": lambda: compute_parallelism(elements, layout),
        "closure": lambda: compute_closure(elements, layout),
        "common_region": lambda: _compute_common_region(elements, layout),
        "continuity": lambda: compute_continuity(elements),
    }[factor]()


def _compute_proximity(elements: Elements, layout: Layout) -> Floats:
    """Return affinities that fall with the gap, relative to the median gap between nearest elements."""
    unit_gap = _PHOTOGRAPH_GAP_RATIO * float(np.hypot(*elements.labels.shape))
    if elements.is_drawing:
        nearest_gaps = np.nan_to_num(layout.gaps.min(axis=1), posinf=0)
        unit_gap = max(float(np.median(nearest_gaps)), float(np.median(elements.radii)) / 2)
    return np.asarray(1 / (1 + (layout.gaps / (_PROXIMITY_RANGE_IN_GAPS * unit_gap)) ** 2), np.float32)


def _compute_excess_distances(points: Array, threshold: float, scale: float) -> Floats:
    """Return by how many `scale` the distances between `points` (N, F) exceed the just noticeable `threshold`."""
    return np.asarray((cdist(points, points).astype(np.float32) - threshold).clip(0) / scale)


def _compute_similarity(elements: Elements) -> Floats:
    """Return affinities that fall with the differences in colour, size, orientation and texture."""
    distances = _compute_excess_distances(elements.colours, 5, 20)
    # The size and orientation of a region in a photograph depend mostly on where the base segmentation cut it.
    shape_scale = 1 if elements.is_drawing else 12
    distances += _compute_excess_distances(np.log(elements.areas + 10)[:, None], 0.25, 1.5 * shape_scale)
    distances += _compute_excess_distances(elements.orientations, 0.35, 1.5 * shape_scale)
    if elements.boundary_probabilities is None:
        return np.exp(-distances)
    gradients = np.abs(np.stack([cv2.Sobel(elements.lab[0], -1, 1 - axis, axis, ksize=1) for axis in range(2)]))
    distances += _compute_excess_distances(np.log1p(elements.compute_means(gradients)), 0.2, 2)
    return np.asarray(0.25 * np.exp(-distances) + 0.75 * (1 - elements.boundary_probabilities), np.float32)


def _compute_common_fate(image: Image, elements: Elements, context: RunContext) -> Floats:
    """Return affinities that fall with the difference in mean optical flow, or zeros without a next frame."""
    flow = compute_flow(image, context)
    if flow is None:
        return np.zeros((elements.count,) * 2, np.float32)
    velocities = elements.compute_means(flow)
    if elements.is_drawing:
        velocities = refine_velocities(image, elements, velocities, context)
    scale = max(float(np.sqrt(velocities.var(axis=0).sum())), _MIN_SPEED_SCALE)
    if not elements.is_drawing:
        # The error of optical flow grows with the speed relative to the camera, so high speeds are compressed.
        velocities -= np.median(flow, axis=(1, 2))
        velocities *= 2 * scale / (np.linalg.norm(velocities, axis=1, keepdims=True) + 2 * scale)
    return np.asarray(1 / (1 + _compute_excess_distances(velocities, _MIN_SPEED_SCALE / 2, scale) ** 2), np.float32)


def _compute_common_region(elements: Elements, layout: Layout) -> Floats:
    """Return affinities that are highest for elements in one enclosure, and lower for an element and its enclosure."""
    if not layout.is_container.any():
        return np.zeros((elements.count,) * 2, np.float32)
    # Outlines that share a side are one element, whose cells are separate components of the background.
    cells = ndimage.label(elements.labels == elements.count + 1)[0]
    xs, ys = np.array([contour[0] for contour in elements.contours]).T
    cell_indices = np.where(layout.parents >= 0, cells[(ys - 1).clip(0), xs], 0)
    keys = cell_indices.astype(np.int64) * (elements.count + 1) + layout.parents
    is_content = ~layout.is_container & ((layout.parents >= 0) | elements.is_drawing)
    matrix = ((keys[:, None] == keys) & is_content[:, None] & is_content) * np.float32(_SIBLING_AFFINITY)
    children = np.flatnonzero(layout.parents >= 0)
    matrix[children, layout.parents[children]] = matrix[layout.parents[children], children] = np.where(
        layout.is_container[children], _NESTED_AFFINITY, _CONTENT_AFFINITY
    )
    return np.asarray(matrix, np.float32)
