"""Resolving the overlaps of many masks, against boolean arrays."""

import numpy as np
import pytest

from segstudio.core.mask import Mask
from segstudio.engine.masks.precedence import subtract_earlier_masks


@pytest.mark.parametrize("densities", [(), (0, 0), (0.3, 0, 0.9, 0.5, 1, 0.2), (0.05,) * 20])
def test_subtract_earlier_masks_matches_boolean_arrays(densities):
    rng = np.random.default_rng(0)
    arrays = [rng.random((9, 14)) < density for density in densities]
    expected = [Mask.from_array(array & ~np.any(arrays[:index], axis=0)) for index, array in enumerate(arrays)]
    assert subtract_earlier_masks([Mask.from_array(array) for array in arrays]) == expected
