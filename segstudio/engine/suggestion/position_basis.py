"""Removing from DINOv2's patch features the directions that encode a patch's position, whatever it shows."""

from functools import cache
from pathlib import Path

import numpy as np

from segstudio import paths
from segstudio.core.arrays import Array, Floats


def remove_position(features: Floats) -> Floats:
    """Return unit vectors for the (N, FEATURE_COUNT) `features`, orthogonal to the position basis.

    That basis holds a tenth of their energy, and makes a patch resemble its neighbours and the same patch of each tile.
    """
    basis = _load_basis()
    residuals = features - features @ basis.T @ basis
    return np.asarray(residuals / np.linalg.norm(residuals, axis=1, keepdims=True))


def get_basis_path() -> Path:
    """Return the path of the array whose orthonormal rows are the position basis."""
    return paths.get_resource_path("suggestion_position_basis.npy")


@cache
def _load_basis() -> Array:
    return np.asarray(np.load(get_basis_path()))
