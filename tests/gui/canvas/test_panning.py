"""A frame that reuses the pixels from before a pan or a zoom, compared with one that is rendered whole."""

import numpy as np
import pytest

from segstudio.engine.rendering.overlay import VIEW_TITLES
from segstudio.gui.canvas import frame_cache
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver

OFFSETS = (7, -3), (-11, 0), (1, 9), (-30, -20)
# A line that a strip cuts is divided into other segments, which moves it by up to a quarter of a pixel.
MAX_DIFFERENCE = 64
# A full render of the Consensus view lacks the votes of the boundaries outside the view.
BORDER = 10


def assert_pan_equals_full_render(app, view, change_content=lambda: None):
    app.grab_view(view)
    for offset in OFFSETS:
        app.camera.pan_by(*offset)
        if offset == OFFSETS[-1]:
            change_content()
        pixels = app.grab_view(view)
    app.camera.centre_on(app.camera.x, app.camera.y)  # This ends the pan, so only the visible area is rendered.
    view._clear_frames()
    differences = np.abs(np.subtract(pixels, app.grab_view(view), dtype=int))[BORDER:-BORDER, BORDER:-BORDER]
    assert differences.max() <= MAX_DIFFERENCE, app.state.view_state.style.view
    assert differences.mean() < 0.005


def test_panned_pane_equals_a_full_render_in_every_view(app):
    app.show_recipes(Recipe("slic", {"regions": 200}), Recipe("slic", {"regions": 60}))
    comparison = app.state.comparison
    comparison.set_truth(GroundTruth("Truth", [comparison.panes[1].run.result.labels], app.state.image_state.image))
    app.click_pixel(0, 300, 150)
    app.wait_until_idle()
    for zoom in (0.9, 2.3):
        app.camera.zoom_by(zoom / app.camera.zoom)
        for view_mode in VIEW_TITLES:
            app.state.view_state.update_style(view=view_mode)
            assert_pan_equals_full_render(app, app.panes[0].view)
    assert_pan_equals_full_render(app, app.panes[0].view, comparison.clear_selection)


def test_panned_objects_equal_a_full_render(app):
    app.show_recipes(Recipe("slic", {"regions": 200}))
    annotator = AnnotateDriver(app)
    annotator.press_shortcuts("S")
    annotator.workspace.region_converter.convert_regions(only_selected=False)
    app.wait_until_idle()
    object_ids = annotator.workspace.project_controller.annotation.ids.tolist()
    assert len(object_ids) > 100
    # Where two outlines coincide, rounding decides which colour a pixel has.
    app.state.view_state.update_object_style(is_coloured_by_object=False)
    app.camera.zoom_by(1.7)
    assert_pan_equals_full_render(app, annotator.view)
    assert_pan_equals_full_render(app, annotator.view, lambda: annotator.editor.select_objects(object_ids[70:130:25]))


def zoom_by_gesture(app, monkeypatch, max_frame_seconds, factor):
    """Zoom a pane of flat colours by `factor` about the pointer, and return its view and its pixels."""
    monkeypatch.setattr(frame_cache, "_MAX_ZOOM_FRAME_SECONDS", max_frame_seconds)
    app.show_recipes(Recipe("slic", {"regions": 60}))
    app.state.view_state.update_style(view="mean")
    app.camera.zoom_by(2)
    app.grab_view(view := app.panes[0].view)
    app.camera.zoom_by(factor, (100, 80))
    return view, app.grab_view(view)


def test_slow_frame_is_scaled_during_a_zoom_gesture_and_rendered_after_it(app, qtbot, monkeypatch):
    view, preview = zoom_by_gesture(app, monkeypatch, 0, 1.4)
    assert view._frame._viewport.zoom == pytest.approx(app.camera.zoom / 1.4)
    qtbot.waitUntil(lambda: view._frame._viewport.zoom == app.camera.zoom)
    # Only the interpolation at the regions' boundaries differs.
    assert 0.85 < (preview == app.grab_view(view)).all(axis=2).mean() < 1


def test_continued_zoom_out_renders_one_wider_frame_for_several_steps(app, monkeypatch):
    app.camera._zoom_timer.setInterval(10**6)
    view, _ = zoom_by_gesture(app, monkeypatch, 0, 4)
    rendered_zooms = set()
    for _ in range(4):
        app.camera.zoom_by(0.9, (100, 80))
        preview = app.grab_view(view)
        rendered_zooms.add(view._frame._viewport.zoom)
    assert list(rendered_zooms) == [pytest.approx(app.camera.zoom / 0.9**3 / 1.5)]
    app.camera.pan_by(0, 0)
    assert 0.85 < (preview == app.grab_view(view)).all(axis=2).mean() < 1


@pytest.mark.parametrize(("max_frame_seconds", "factor"), [(np.inf, 1.4), (0, 0.7), (0, 4)])
def test_zoom_gesture_renders_if_fast_or_uncovered_or_too_coarse(app, monkeypatch, max_frame_seconds, factor):
    view, _ = zoom_by_gesture(app, monkeypatch, max_frame_seconds, factor)
    assert view._frame._viewport.zoom == app.camera.zoom


def test_other_pane_shows_the_new_consensus_after_a_recut(app, qtbot):
    app.show_recipes(*(Recipe("agglomerative", {"regions": count}) for count in (5, 40)))
    app.state.view_state.update_style(view="consensus")
    view = app.panes[1].view
    app.grab_view(view)
    qtbot.waitUntil(lambda: not view._vote_timer.isActive())
    app.wait_until_idle()
    previous_pixels = view._frame._background
    app.state.comparison.set_recipe(Recipe("agglomerative", {"regions": 40}), app.state.comparison.panes[0])
    qtbot.waitUntil(lambda: not np.array_equal(view._frame._background, previous_pixels))
