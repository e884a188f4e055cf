"""The Explain panel's response to the theme."""

import numpy as np
from PIL import Image

from tests.sample_images import load_sample_pixels


def test_explain_panel_recomputes_region_colours_on_theme_change(launch, tmp_path):
    Image.fromarray(load_sample_pixels("Coffee", 4)).save(tmp_path / "coffee.png")
    app = launch(tmp_path / "coffee.png")
    app.window.action_registry["view.theme.light"].trigger()
    page = app.open_explain_page("Feature space")
    light_colours, explanation = page.scatter.colours, page.explanation

    app.window.action_registry["view.theme.dark"].trigger()
    dark_colours = page.scatter.colours
    app.window.action_registry["view.theme.light"].trigger()

    assert (dark_colours >= light_colours).all()
    assert (dark_colours > light_colours).any()
    assert np.array_equal(page.scatter.colours, light_colours)
    assert page.explanation is explanation
