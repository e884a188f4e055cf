"""The watershed basins of an elevation map, by steepest descent."""

import numpy as np

from segstudio.core.arrays import Floats, Ints
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

_COLOUR_WEIGHT = np.float32(0.01)


def label_basins(elevation: Floats, context: RunContext, lab: Floats | None = None) -> tuple[Ints, int]:
    """Return the labels (H, W) of the basins of `elevation`, which are 0 where it is infinite, and their number.

    Each pixel that has no lower 4-neighbour starts a basin. With the colours `lab` (3, H, W), a pixel prefers a lower
    neighbour of similar colour.
    """
    parents, labels = np.empty(elevation.shape, np.int32), np.zeros(elevation.shape, np.int32)
    planes = np.empty((0, 0, 0), np.float32) if lab is None else lab
    context.map(
        lambda rows: _find_descent_parents(elevation, planes, rows.start, rows.stop, parents),
        split_into_row_chunks(*elevation.shape),
    )
    return labels, _label_trees(parents.ravel(), labels.ravel())


@kernel
def _find_descent_parents(elevation: Floats, lab: Floats, top: int, bottom: int, parents: Ints) -> None:
    """Store in `parents`, for rows `top` to `bottom`, the flat index of a lower 4-neighbour of each pixel.

    `lab` may be empty. A local minimum is its own parent, and an invalid pixel gets -1.
    """
    height, width = elevation.shape
    for y in range(top, bottom):
        for x in range(width):
            if not elevation[y, x] < np.inf:
                parents[y, x] = -1
                continue
            min_cost = np.float32(np.inf)
            parent = y * width + x
            for y2, x2 in (
                (max(y - 1, 0), x),
                (y, max(x - 1, 0)),
                (y, min(x + 1, width - 1)),
                (min(y + 1, height - 1), x),
            ):
                cost = elevation[y2, x2]
                for plane in range(3 if len(lab) else 0):
                    cost += _COLOUR_WEIGHT * abs(lab[plane, y2, x2] - lab[plane, y, x])
                is_better = (elevation[y2, x2] < elevation[y, x]) & (cost < min_cost)
                min_cost, parent = cost if is_better else min_cost, y2 * width + x2 if is_better else parent
            parents[y, x] = parent


@kernel
def _label_trees(parents: Ints, labels: Ints) -> int:
    """Give pixels with the same root in `parents` the same label, from 1, and return the number of labels."""
    basin_count = 0
    for pixel in range(len(parents)):
        if parents[pixel] < 0:
            continue
        root = pixel
        while not labels[root] and parents[root] != root:
            root = parents[root]
        if not labels[root]:
            basin_count += 1
            labels[root] = basin_count
        node = pixel
        while node != root:
            labels[node] = labels[root]
            node = parents[node]
    return basin_count
