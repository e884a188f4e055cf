import numpy as np
import pytest

from segstudio.core.palette import get_distinct_colours
from segstudio.engine.rendering.colour_matching import neutralize_background


@pytest.mark.parametrize(("count", "is_grey"), [(79, False), (80, True)])
def test_only_a_dominant_region_is_grey(count, is_grey):
    indices = np.array([0, 7, 3], np.int32)
    colours = get_distinct_colours(neutralize_background(indices, np.repeat([7, 3], [count, 100 - count])))
    assert (colours.min(axis=1) == colours.max(axis=1)).tolist() == [False, is_grey, False]
