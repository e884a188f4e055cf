"""Choosing where to prompt Segment Anything, from a probability for each patch of a tile."""

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.dino.model import GRID_SIZE

Prompt = tuple[float, ...]
"""A point (x, y) or a box (left, top, right, bottom), in patches. Both lie on a lattice, so that they can be cached."""

_MIN_POINT_PROBABILITY, _MIN_BLOB_PROBABILITY = 0.25, 0.5
_MIN_POINT_COUNT, _MAX_POINT_COUNT, _POINTS_PER_OBJECT = 20, 80, 2.5
_MAX_BOX_COUNT, _MAX_LOOSE_BOX_COUNT, _MAX_RESIDUAL_BOX_COUNT = 12, 4, 3
_MIN_LOOSE_PROBABILITY = 0.27
_MIN_EXPLAINED_PROBABILITY, _MAX_EXPLAINED_OVERLAP = 0.3, 0.3
_MIN_SEARCH_POINT_COUNT = 40
_MIN_PEAK_SIMILARITY = 0.45
"""A tile's similarities are divided by their maximum, or by this if it is larger."""


def choose_prompts(probabilities: Floats, object_area: float) -> list[Prompt]:
    """Return points and boxes where the (GRID_SIZE²,) `probabilities` are high. `object_area` is in patches."""
    grid = probabilities.reshape(GRID_SIZE, GRID_SIZE)
    return list(dict.fromkeys([*_choose_points(grid, object_area, _MIN_POINT_COUNT), *_choose_blob_boxes(grid)]))


def choose_search_prompts(probabilities: Floats, object_area: float, box_size: Array) -> list[Prompt]:
    """Like `choose_prompts`, for the weaker evidence of one example: more points, and boxes of its `box_size`."""
    grid = probabilities.reshape(GRID_SIZE, GRID_SIZE)
    points = _choose_points(grid, object_area, _MIN_SEARCH_POINT_COUNT)
    return list(dict.fromkeys([*points, *_choose_blob_boxes(grid), *_choose_sized_boxes(grid, box_size)]))


def choose_residual_boxes(probabilities: Floats, patch_weights: Floats, predicted_ious: Floats) -> list[Prompt]:
    """Return boxes around the probable patches that the best separate masks leave out, as of a partly hidden object.

    Each mask has a row of `patch_weights`, its coverage of the patches, and an entry of `predicted_ious`.
    """
    gains = patch_weights @ (probabilities - _MIN_EXPLAINED_PROBABILITY)
    products = patch_weights @ patch_weights.T
    areas, is_free, residuals = products.diagonal(), gains > 0, probabilities.copy()
    for index in np.argsort(-(predicted_ious**2) * np.sqrt(gains.clip(0)), kind="stable").tolist():
        if is_free[index]:
            is_free &= products[index] < _MAX_EXPLAINED_OVERLAP * np.minimum(areas, areas[index])
            residuals -= probabilities * patch_weights[index]
    return _choose_blob_boxes(residuals.clip(0).reshape(GRID_SIZE, GRID_SIZE))[:_MAX_RESIDUAL_BOX_COUNT]


def normalize_similarities(similarities: Floats) -> Floats:
    """Return a tile's `similarities` to one example, scaled so that they can serve as probabilities."""
    return similarities / max(similarities.max(), np.float32(_MIN_PEAK_SIMILARITY))


def _choose_points(grid: Array, object_area: float, min_count: int) -> list[Prompt]:
    """Return patch centres, spread over the probable patches."""
    area = float(grid[grid > _MIN_POINT_PROBABILITY].sum())
    count = int(np.clip(_POINTS_PER_OBJECT * area / max(object_area, 1), min_count, _MAX_POINT_COUNT))
    squared_radius = max(area / count, 1)
    priorities = (grid + cv2.GaussianBlur(grid, (3, 3), 0)) * (grid > _MIN_POINT_PROBABILITY)
    ys, xs = np.indices(grid.shape)
    points: list[Prompt] = []
    while len(points) < count and priorities.max() > _MIN_POINT_PROBABILITY:
        y, x = divmod(int(priorities.argmax()), GRID_SIZE)
        points.append((x + 0.5, y + 0.5))
        priorities = priorities * -np.expm1(-((xs - x) ** 2 + (ys - y) ** 2) / (1.5 * squared_radius))
    return points


def _choose_blob_boxes(grid: Array) -> list[Prompt]:
    """Return boxes around probable patches, and looser ones that include an object's less typical parts."""
    loose_boxes = _find_component_boxes(cv2.GaussianBlur(grid, (0, 0), 1), _MIN_LOOSE_PROBABILITY)
    return [*_find_component_boxes(grid, _MIN_BLOB_PROBABILITY), *loose_boxes[:_MAX_LOOSE_BOX_COUNT]]


def _find_component_boxes(grid: Array, min_probability: float) -> list[Prompt]:
    """Return the boxes of the largest connected components above `min_probability`, to the nearest half patch."""
    is_probable = cv2.resize(grid, None, fx=2, fy=2) > min_probability
    statistics = cv2.connectedComponentsWithStats(is_probable.view(np.uint8), connectivity=4)[2][1:]
    largest = statistics[np.argsort(-statistics[:, 4], kind="stable")[:_MAX_BOX_COUNT]].tolist()
    return [(x / 2, y / 2, (x + width) / 2, (y + height) / 2) for x, y, width, height, area in largest if area >= 4]


def _choose_sized_boxes(grid: Array, box_size: Array) -> list[Prompt]:
    """Return boxes of about `box_size` patches around the peaks of `grid`, which overlap each other by at most half."""
    half_width, half_height = np.maximum(np.rint(box_size), 1).astype(int).tolist()  # In half patches.
    enlarged = cv2.resize(grid, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    priorities = np.asarray(cv2.GaussianBlur(enlarged, (0, 0), half_width / 2, sigmaY=half_height / 2))
    boxes: list[Prompt] = []
    while len(boxes) < _MAX_BOX_COUNT and priorities.max() > _MIN_POINT_PROBABILITY:
        y, x = divmod(int(priorities.argmax()), 2 * GRID_SIZE)
        corners = np.add((x, y, x, y), (-half_width, -half_height, half_width, half_height)) + 0.5
        boxes.append(tuple((corners / 2).clip(0, GRID_SIZE).tolist()))
        priorities[max(y - half_height, 0) : y + half_height + 1, max(x - half_width, 0) : x + half_width + 1] = 0
    return boxes
