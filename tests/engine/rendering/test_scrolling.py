"""The reuse of pixels after a pan."""

import numpy as np
import pytest

from segstudio.engine.rendering.scrolling import scroll_pixels
from segstudio.engine.rendering.viewport import Viewport

PREVIOUS_VIEWPORT = Viewport(50, 50, 2, 60, 40)


def render_coordinates(viewport):
    rows, columns = np.indices((viewport.height, viewport.width))
    return ((rows + round(viewport.y * viewport.zoom)) << 16 | columns + round(viewport.x * viewport.zoom)).astype(
        np.uint32
    )


@pytest.mark.parametrize(
    ("changes", "padding", "expected_pixel_count"),
    [
        ({"x": 51.5}, 0, 3 * 40),
        ({"x": 48, "y": 51}, 0, 2 * 60 + 4 * 38),
        ({"y": 49}, 3, (2 + 2 * 3) * 60),
        ({"x": 51, "width": 58}, 0, 0),
        ({"width": 65}, 0, 5 * 40),
        ({"x": 70}, 0, 60 * 40),
        ({"x": 500, "y": -500}, 0, 60 * 40),
        ({"x": 50.2}, 0, 60 * 40),
        ({"zoom": 2.1}, 0, 60 * 40),
    ],
)
def test_scrolling_equals_a_full_render_and_renders_only_exposed_pixels(changes, padding, expected_pixel_count):
    viewport, pixel_counts = PREVIOUS_VIEWPORT._replace(**changes), []
    expected = render_coordinates(viewport)

    def render_area(area, index):
        pixel_counts.append(area.width * area.height)
        np.testing.assert_array_equal(render_coordinates(area), expected[index])
        return render_coordinates(area)

    pixels = scroll_pixels(render_coordinates(PREVIOUS_VIEWPORT), PREVIOUS_VIEWPORT, viewport, render_area, padding)
    np.testing.assert_array_equal(pixels, expected)
    assert sum(pixel_counts) == expected_pixel_count
