"""Axis scales and ticks, including extreme ranges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segstudio.gui.plots.axis import Axis
from tests.extreme_images import draw_level_pair


@pytest.mark.parametrize(
    ("axis", "start", "stop", "expected"),
    [
        (Axis("", 0, 10_000), 0, 1, ["0", "5,000", "10,000"]),
        (Axis("", 0, 100), 0.4999, 0.50025, ["49.99", "50", "50.01", "50.02"]),
        (Axis("", 1e7, 1e7 + 2), 0, 1, ["10,000,000", "10,000,000.5", "10,000,001", "10,000,001.5", "10,000,002"]),
        (Axis("", 0.9, 2000, is_logarithmic=True), 0, 1, ["1", "10", "100", "1,000"]),
        (Axis("", 0, 3, category_ticks=((0.5, "a"), (1.5, "b"), (2.5, "c"))), 0.4, 1, ["b", "c"]),
    ],
)
def test_compute_ticks_labels_the_visible_range(axis, start, stop, expected):
    assert [label for _, label in axis.compute_ticks(start, stop, 4)] == expected


@given(draw_level_pair(), st.booleans(), st.sampled_from([1, 0.001]))
def test_axis_maps_extreme_ranges_to_finite_fractions(levels, is_logarithmic, visible_width):
    for axis in (Axis("", *levels.tolist()), Axis.from_values("", levels, is_logarithmic=is_logarithmic)):
        ticks = axis.compute_ticks(1 - visible_width, 1, 5)
        fractions = np.append(axis.to_fractions(levels), [fraction for fraction, _ in ticks])
        assert np.all((fractions >= 0) & (fractions <= 1))
        assert len({label for _, label in ticks}) == len(ticks) <= 6
