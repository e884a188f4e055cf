"""Moving markers apart, so that none hides another."""

import numpy as np
from PySide6.QtCore import QRectF

from segstudio.core.arrays import Array

# Candidate offsets in pixels on a sunflower spiral, by increasing distance.
_OFFSET_INDICES = np.arange(400)
_OFFSETS = 4 * np.sqrt(_OFFSET_INDICES) * np.exp(1j * np.pi * (3 - 5**0.5) * _OFFSET_INDICES)


def separate_markers(positions: Array, diameters: Array, bounds: QRectF) -> Array:
    """Return (N, 2) centres near `positions` at which discs of (N,) `diameters` do not overlap.

    The largest discs move least. A disc stays at its position if that is outside `bounds`, or if there is no space.
    """
    centres = positions[:, 0] + 1j * positions[:, 1]
    bounds = bounds.adjusted(-0.01, -0.01, 0.01, 0.01)
    order = [index for index in np.argsort(-diameters, kind="stable") if bounds.contains(*positions[index].tolist())]
    for rank, index in enumerate(order):
        candidates, others = centres[index] + _OFFSETS, order[:rank]
        is_free = (np.abs(candidates[:, None] - centres[others]) >= (diameters[index] + diameters[others]) / 2).all(1)
        is_free &= (bounds.left() <= candidates.real) & (candidates.real <= bounds.right())
        is_free &= (bounds.top() <= candidates.imag) & (candidates.imag <= bounds.bottom())
        centres[index] = candidates[is_free.argmax()]
    return np.column_stack([centres.real, centres.imag])
