"""Choosing channels and stains by name in the window, and the images to which the choice carries over."""

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import Qt

from segstudio.core.image import Image
from segstudio.services.runs.channel_choice import adapt_channel_choice
from segstudio.services.runs.recipe import Recipe
from tests.stained_images import HAEMATOXYLIN, create_disc_labels, render_fluorescence, render_stains

NUCLEI = create_disc_labels(side=64) > 0
COMPOSITE = render_fluorescence(NUCLEI, NUCLEI[::-1], NUCLEI.T)


@pytest.fixture
def directory(tmp_path):
    (directory := tmp_path / "images").mkdir()
    for stem, names in {"a": ["GFP", "DAPI"], "b": ["GFP", "DAPI"], "c": ["DAPI", "Cy5"]}.items():
        metadata = {"axes": "CYX", "Labels": names}
        tifffile.imwrite(directory / f"{stem}.tif", COMPOSITE.T[:2], imagej=True, metadata=metadata)
    tifffile.imwrite(directory / "composite.tif", COMPOSITE)
    tifffile.imwrite(directory / "slide.tif", render_stains((0.6 * NUCLEI, HAEMATOXYLIN)))
    return directory


def launch_with_choice(launch, path, channel_name):
    app = launch(path, wait=False)
    app.show_recipes(Recipe("watershed"))
    app.select_item(app.window.parameter_panel.channel_field.combo_box, channel_name)
    app.wait_until_idle()
    assert get_choice(app) == channel_name
    return app


def get_choice(app):
    pane = app.state.comparison.active_pane
    assert pane.is_current
    return pane.recipe.overrides.get("channels")


def open_image(app, path):
    app.window.open_controller.open_path(path)
    app.wait_until_idle()
    assert app.state.image_state.image.path == path


def test_channel_choice_carries_over_only_to_same_channels(launch, directory):
    app = launch_with_choice(launch, directory, "DAPI")
    assert [row[0] for row in app.read_cells(app.window.image_panel.channel_list)] == ["GFP", "DAPI"]
    app.press_shortcut("D")
    app.wait_until_idle()
    assert (app.state.image_state.image.name, get_choice(app)) == ("b.tif", "DAPI")
    app.press_shortcut("D")
    app.wait_until_idle()
    assert (app.state.image_state.image.name, get_choice(app)) == ("c.tif", None)
    assert [run.recipe for run in app.state.comparison.data.runs] == [Recipe("watershed")]


def test_channel_choice_is_cleared_between_composite_and_slide(launch, directory):
    app = launch_with_choice(launch, directory / "composite.tif", "Blue")
    app.state.image_state.show_image(None)
    open_image(app, directory / "slide.tif")
    assert get_choice(app) is None

    # A stain replaces the colour channels, and clearing its checkbox restores them.
    table, combo_box = app.window.image_panel.channel_list, app.window.parameter_panel.channel_field.combo_box
    for row, expected in ((3, "Haematoxylin"), (5, "Haematoxylin+DAB"), (3, "DAB"), (5, None)):
        table.setCurrentIndex(table.model().index(row, 2))
        app.qtbot.keyClick(table, Qt.Key.Key_Space)
        app.wait_until_idle()
        assert get_choice(app) == expected
        assert combo_box.currentText() == (expected or "Auto").replace("+", " + ")


def test_restored_channel_choice_applies_only_to_same_channels(launch, directory):
    launch_with_choice(launch, directory / "a.tif", "DAPI").window.close()
    app = launch(directory / "b.tif")
    assert get_choice(app) == "DAPI"
    app.window.close()
    assert get_choice(launch(directory / "c.tif")) is None


def test_project_restores_channel_choice_after_image_with_other_channels(launch, directory, tmp_path):
    app = launch_with_choice(launch, directory, "DAPI")
    app.state.comparison.toggle_pin(app.state.comparison.active_pane.run)  # This creates the project file.
    tifffile.imwrite(tmp_path / "grey.tif", COMPOSITE[..., 0])
    open_image(app, tmp_path / "grey.tif")
    assert get_choice(app) is None
    open_image(app, directory / "b.tif")
    assert get_choice(app) == "DAPI"


def test_channel_choice_of_earlier_version_is_retained_if_image_has_it():
    recipe = Recipe("watershed", {"channels": "2"})
    assert adapt_channel_choice(recipe, (), Image(COMPOSITE)) == recipe
    assert adapt_channel_choice(recipe, (), Image(np.zeros((4, 4)))) == Recipe("watershed")
