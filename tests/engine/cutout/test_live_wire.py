"""The live wire of the magnetic scissors."""

import numpy as np
import pytest
from skimage.graph import MCP_Geometric

from segstudio.core.image import Image
from segstudio.engine.cutout.live_wire import LiveWire, find_cheapest_path
from segstudio.engine.runtime.context import RunContext


@pytest.mark.parametrize("seed", range(4))
def test_cheapest_path_matches_scikit_image(seed):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(0.1, 3, (23, 31)).astype(np.float32)
    start, end = rng.integers(0, (31, 23), (2, 2)).tolist()
    reference = MCP_Geometric(costs.astype(float))
    reference.find_costs([start[::-1]])
    assert find_cheapest_path(costs, start, end).tolist() == [[x, y] for y, x in reference.traceback(end[::-1])]


@pytest.mark.parametrize(("radius", "channel_count"), [(30, 1), (30, 5), (200, 3)])
def test_live_wire_follows_a_circle(radius, channel_count):
    centre = 1.5 * radius
    ys, xs = np.mgrid[: 3 * radius, : 3 * radius] + 0.5
    pixels = np.where(np.hypot(xs - centre, ys - centre) < radius, 200, 60).astype(np.uint8)
    live_wire = LiveWire.from_image(Image(np.dstack([pixels] * channel_count)), RunContext())
    start, end = (centre + radius, centre), (centre, centre + radius)
    vertices = live_wire.find_path(start, end)
    assert (vertices[0], vertices[-1]) == (start, end)
    assert 3 <= len(vertices) <= 12
    assert np.hypot(*(np.array(vertices) - centre).T) == pytest.approx(radius, abs=1 + radius / 100)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 40)])
def test_live_wire_accepts_points_outside_a_uniform_image(shape):
    live_wire = LiveWire.from_image(Image(np.zeros(shape, np.uint8)), RunContext())
    vertices = live_wire.find_path((-20.0, -5.0), (90.0, 70.0))
    assert (vertices[0], vertices[-1]) == ((-20, -5), (90, 70))
    assert all(0 < x < shape[1] and 0 < y < shape[0] for x, y in vertices[1:-1])


def test_live_wire_returns_along_the_other_side_of_a_thin_part():
    pixels = np.full((70, 100), 120, np.uint8)
    pixels[30:38, :80], pixels[38:] = 150, 20  # The lower side of the bar has the higher contrast.
    live_wire = LiveWire.from_image(Image(pixels), RunContext())
    fixed_path = live_wire.find_path((5.0, 38.0), (80.0, 38.0))

    def get_middle_y(vertices):
        return np.interp(50, *np.array(vertices)[::-1].T)

    assert get_middle_y(live_wire.find_path((80.0, 38.0), (10.0, 30.0))) == pytest.approx(38, abs=2)
    assert get_middle_y(live_wire.find_path((80.0, 38.0), (10.0, 30.0), fixed_path)) == pytest.approx(30, abs=2)
