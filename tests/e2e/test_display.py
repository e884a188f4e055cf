"""The Display menu: object colours and names, outline settings, dense regions, and image adjustment."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon

import segstudio
from segstudio.engine.rendering.overlay import OverlayStyle
from segstudio.gui.annotate.views import object_frame
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver

GREY = 64
CLASS_NAME = "<b>R&D</b>"
CENTRES = [(30, 50), (70, 50), (110, 50)]


@pytest.fixture
def annotator(launch, tmp_path):
    """Open a plain image with three touching squares of one class, with the Select tool."""
    Image.new("RGB", (140, 100), (GREY,) * 3).save(tmp_path / "a.png")
    with segstudio.open_project(tmp_path) as project:
        for x, _ in CENTRES:
            project.add_object("a.png", np.pad(np.ones((40, 40), bool), ((30, 30), (x - 20, 120 - x))), CLASS_NAME)
    annotator = AnnotateDriver(launch(tmp_path / "a.png"))
    annotator.press_shortcuts("I")
    return annotator


def trigger_actions(app, *action_ids):
    for action_id in action_ids:
        app.window.action_registry[action_id].trigger()


def get_colours(annotator, points=CENTRES):
    canvas = annotator.app.grab_view(annotator.view)
    positions = [annotator.view.map_pixel_to_widget(*point).toPoint() for point in points]
    return [tuple(canvas[position.y(), position.x()].tolist()) for position in positions]


def test_object_fills_follow_colouring_opacity_and_visibility(annotator):
    assert len(set(get_colours(annotator))) == 3
    trigger_actions(annotator.app, "view.colour_by_class")
    annotator.app.window.toolbar.opacity_slider.setValue(100)
    class_colour = tuple(annotator.editor.current_class.colour.to_bytes(3))
    assert get_colours(annotator) == [class_colour] * 3
    annotator.draw_stroke(CENTRES[1])
    annotator.press_shortcuts("H")
    assert get_colours(annotator) == [class_colour, (GREY,) * 3, class_colour]


def test_second_class_switches_automatic_colours_to_class_colours(annotator):
    annotator.app.window.toolbar.opacity_slider.setValue(100)
    object_colours, class_colour = get_colours(annotator), tuple(annotator.editor.current_class.colour.to_bytes(3))
    annotator.add_class("other")
    assert get_colours(annotator) == [class_colour] * 3 != object_colours
    swatch = annotator.workspace.object_list.model().index(0, 0).data(Qt.ItemDataRole.DecorationRole)
    assert QIcon(swatch).pixmap(12).toImage().pixelColor(6, 6).getRgb()[:3] == class_colour
    trigger_actions(annotator.app, "view.colour_by_object")
    assert get_colours(annotator) == object_colours


def test_object_names_are_plain_text_and_do_not_overlap(annotator):
    app, frame = annotator.app, annotator.view._frame
    unnamed_canvas = app.grab_view(annotator.view)
    trigger_actions(app, "view.object_names")
    assert (app.grab_view(annotator.view) != unnamed_canvas).any()
    ids = annotator.workspace.project_controller.annotation.ids
    assert [text for text, _ in frame.name_badges] == [f"{CLASS_NAME} {number}" for number in ids]
    app.press_shortcut("Ctrl+1")
    app.grab_view(annotator.view)
    assert 1 <= len(frame.name_badges) < 3
    assert not any(first.intersects(second) for (_, first), (_, second) in combinations(frame.name_badges, 2))


def test_image_adjustment_changes_display_only_and_resets(annotator):
    app = annotator.app
    action, popup = app.window.action_registry["view.adjust_image"], app.window.display_actions.adjustment_popup
    initial_canvas, run = app.grab_view(annotator.view), app.state.comparison.active_pane.run
    action.trigger()
    assert (popup.isVisible(), action.isChecked()) == (True, False)
    app.qtbot.keyClick(popup.sliders["brightness"], Qt.Key.Key_End)
    assert get_colours(annotator, [(70, 90)])[0] == pytest.approx([GREY + 127.5] * 3, abs=1)
    assert action.isChecked()
    assert app.window.is_idle
    assert app.state.comparison.active_pane.run is run
    assert (app.state.image_state.pyramid.colours == GREY).all()
    app.click_widget(popup.reset_button)
    app.qtbot.keyClick(popup, Qt.Key.Key_Escape)
    assert (popup.isVisible(), action.isChecked()) == (False, False)
    assert np.array_equal(app.grab_view(annotator.view), initial_canvas)


def test_display_settings_apply_in_both_workspaces_and_persist(annotator, launch):
    action_ids = "view.outline_colour.red", "view.outline_width.thick", "view.colour_by_class", "view.object_names"
    trigger_actions(annotator.app, *action_ids)
    annotator.app.window.toolbar.opacity_slider.setValue(70)
    annotator.app.window.close()
    app = launch()
    assert all(app.window.action_registry[action_id].isChecked() for action_id in action_ids)
    assert app.state.view_state.object_style.opacity == 0.7


def test_scattered_clusters_are_filled_unless_disabled(launch, tmp_path):
    def count_pixels(colour):
        return (app.grab_pane(0) == tuple(colour.to_bytes(3))).all(axis=2).sum()

    Image.fromarray(np.random.default_rng(0).integers(0, 200, (200, 300), np.uint8)).save(tmp_path / "noise.png")
    app = launch(tmp_path / "noise.png")
    app.show_recipes(Recipe("kmeans", {"clusters": 3}))
    assert count_pixels(OverlayStyle.line_colour) == 0
    assert (np.ptp(app.grab_pane(0), axis=2) > 30).mean() > 0.5
    trigger_actions(app, "view.fill_dense_regions")
    assert count_pixels(OverlayStyle.line_colour) > 1000
    trigger_actions(app, "view.outline_colour.red")
    assert count_pixels(0xFF4040) > 1000


def test_object_names_are_drawn_for_hovered_and_selected_objects_when_off(annotator):
    app, view = annotator.app, annotator.view
    names = [f"{CLASS_NAME} {number}" for number in annotator.workspace.project_controller.annotation.ids]

    def get_names_at(point):
        app.move_mouse(view, view.map_pixel_to_widget(*point).toPoint())
        app.grab_view(view)
        return [text for text, _ in view._frame.name_badges]

    assert get_names_at(CENTRES[0]) == names[:1]
    assert get_names_at((5, 5)) == []
    annotator.draw_stroke(CENTRES[2])
    assert get_names_at(CENTRES[0]) == names[::2]
    annotator.press_shortcuts("B")
    assert get_names_at(CENTRES[0]) == []
    assert annotator.workspace.options_bar.status_label.short_text == "Enter finishes"


def test_selection_that_is_too_large_to_name_has_no_names(annotator, monkeypatch):
    monkeypatch.setattr(object_frame, "MAX_NAME_COUNT", 2)
    ids = annotator.workspace.project_controller.annotation.ids.tolist()
    annotator.workspace.use_tool("select")
    for selected_count, expected_count in ((2, 2), (3, 0)):
        annotator.editor.select_objects(ids[:selected_count])
        annotator.app.grab_view(annotator.view)
        assert len(annotator.view._frame.name_badges) == expected_count
