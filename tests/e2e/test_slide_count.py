"""Counting a whole slide in the window."""

import json

import numpy as np

from segstudio.core.text_format import format_number
from segstudio.gui.slide import count_controller
from segstudio.gui.slide.count_dialog import SlideCountDialog
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RegionLimit
from tests.synthetic_slides import RADIUS, draw_discs, use_small_tiles, write_slide

RECIPE = Recipe("watershed", {"merging": 0.1})


def start_count(app):
    app.click_widget(app.window.slide_counter.count_button)
    app.click_widget(app.get_dialog(SlideCountDialog).confirm_button)


def has_coloured_outline(app):
    """Return whether the pane has a saturated pixel at the right edge of the disc at (200, 200)."""
    x, y = app.map_to_view(0, 200 + RADIUS, 200).toTuple()
    return np.ptp(app.grab_pane(0)[y - 4 : y + 5, x - 4 : x + 5], axis=2).max() > 60


def test_count_whole_slide_shows_reopens_and_stops(launch, tmp_path, monkeypatch):
    use_small_tiles(monkeypatch)
    monkeypatch.setattr("segstudio.gui.canvas.region_follower.RegionFollower._update_region", lambda *_: None)
    path = write_slide(tmp_path / "a.tif", draw_discs([(200, 200), (100, 60)], shape=(300, 400))[0])
    app = launch(path, wait=False)
    app.show_recipes(RECIPE)
    bar = app.window.slide_counter.bar
    assert not bar.isVisible()
    assert not has_coloured_outline(app)

    start_count(app)
    app.wait_until_idle()
    assert app.window.slide_counter.bar.outlines_checkbox.isChecked()
    assert bar.text_label.text().startswith("Whole slide: 2 objects")
    assert has_coloured_outline(app)
    assert app.panes[0].detail_label.text() == "the saved count"
    assert not app.window.action_registry["annotate.accept_run"].isEnabled()
    bar.outlines_checkbox.click()
    assert not has_coloured_outline(app)
    assert app.panes[0].detail_label.text() != "the saved count"

    app.show_recipes(Recipe("kmeans"))
    app.window.action_registry["slide.open_count"].trigger()
    app.select_file(tmp_path / "a_count" / "a_summary.json")
    assert app.state.comparison.active_pane.recipe == RECIPE
    assert has_coloured_outline(app)

    monkeypatch.setattr(count_controller, "count_slide_objects", lambda *args: args[-1].cancel_event.wait(10))
    start_count(app)
    app.state.comparison.cancel_jobs()  # As Esc does.
    assert bar.stop_button.isVisible()
    app.click_widget(bar.stop_button)
    assert not bar.stop_button.isVisible()
    assert not app.state.jobs.find_job("count slide")

    start_count(app)
    assert not app.window.close()
    assert app.get_dialog().text() == "a.tif is still being counted. A stopped count writes no files."
    app.get_dialog().reject()
    assert app.state.jobs.find_job("count slide")


def test_counts_with_different_region_steps_are_named_as_regions_and_both_kept(launch, tmp_path, monkeypatch):
    use_small_tiles(monkeypatch)
    monkeypatch.setattr("segstudio.gui.canvas.region_follower.RegionFollower._update_region", lambda *_: None)
    app = launch(write_slide(tmp_path / "a.tif", draw_discs([(200, 200), (100, 60)], shape=(300, 400))[0]), wait=False)
    app.show_recipes(RECIPE)
    for left, right in ((0, 150), (150, 400)):
        app.show_recipes(RECIPE.replace_steps([RegionLimit(((left, 0), (right, 0), (right, 300), (left, 300)))]))
        start_count(app)
        app.wait_until_idle()
        assert app.window.slide_counter.bar.text_label.text().startswith("Region: 1 object")
    names = sorted(path.name for path in (tmp_path / "a_count").glob("*.csv"))
    assert names == ["a_region_0_0_150_300_regions.csv", "a_region_150_0_400_300_regions.csv"]


def test_density_follows_a_corrected_pixel_size(launch, tmp_path, monkeypatch):
    use_small_tiles(monkeypatch)
    app = launch(write_slide(tmp_path / "a.tif", draw_discs([(200, 200), (100, 60)], shape=(300, 400))[0]), wait=False)
    app.show_recipes(RECIPE)
    field, label = app.window.image_panel.pixel_size_field, app.window.slide_counter.bar.text_label
    app.enter_text(field, "1 um")
    app.wait_until_idle()
    start_count(app)
    app.wait_until_idle()
    density = json.loads((tmp_path / "a_count/a_summary.json").read_bytes())["density_per_mm2"]
    assert label.text().endswith(f"{format_number(density)} per mm²")
    app.enter_text(field, "2 um")
    app.wait_until_idle()
    assert f"{format_number(density / 4)} per mm². Count again" in label.text()
