"""Axes, playback, projection and numbered files in the window."""

import cv2
import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPoint, Qt

from segstudio.core.mask import Mask
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.images import plane_axes
from segstudio.services.runs.recipe import Recipe

# The planes differ in brightness, so that each has its own intensity range.
STACK = (np.random.default_rng(0).integers(0, 100, (4, 3, 24, 32)) * np.arange(1, 13).reshape(4, 3, 1, 1)).astype("u2")


@pytest.fixture(autouse=True)
def fast_playback(monkeypatch):
    monkeypatch.setattr(plane_axes, "DEFAULT_FRAME_SECONDS", 0.001)


@pytest.fixture
def app(launch, tmp_path):
    metadata = {"axes": "TZYX", "PhysicalSizeZ": 0.5, "PhysicalSizeZUnit": "µm"}
    tifffile.imwrite(tmp_path / "stack.ome.tif", STACK, photometric="minisblack", metadata=metadata)
    app = launch(tmp_path / "stack.ome.tif", wait=False)
    app.state.comparison.arrange_panes(lambda _: [Recipe("kmeans")])
    app.wait_until_idle()
    return app


def get_pixels(app):
    app.wait_until_idle()
    return app.state.image_state.image.pixels[..., 0]


def record_planes(app):
    """Return a list that receives the index of each plane that is shown from now on."""
    planes = []
    app.state.image_state.image_changed.connect(lambda: planes.append(app.state.image_state.image.plane))
    return planes


def test_keys_step_along_last_used_axis_and_keep_display_range(app):
    display, control = app.state.image_state.display, app.get_axis_control("Z")
    assert display.intensity_range.white[0] > STACK[0, 0].max()
    app.press_shortcut(".")
    assert np.array_equal(get_pixels(app), STACK[1, 0])
    app.enter_text(control.number_box, "3")
    app.press_shortcut(",")
    assert np.array_equal(get_pixels(app), STACK[1, 1])
    assert (control.number_box.text(), control.offset_label.text()) == ("2/3", "0.5 µm")
    assert app.state.image_state.pyramid.display == display
    assert app.state.comparison.active_pane.is_current


def test_slider_drag_shows_first_and_last_request_without_queueing_others(app):
    planes = record_planes(app)
    for index in (1, 2, 1, 2, 3):
        app.get_axis_control("T").slider.setValue(index)
    app.wait_until_idle()
    assert planes == [3, 9]
    assert app.state.comparison.active_pane.is_current


def test_marks_and_jump_keys_follow_objects_and_undo(app):
    workspace, slider = app.window.workspace, app.get_axis_control("T").slider
    workspace.show_workspace(WorkspaceMode.ANNOTATE)
    slider.setValue(2)
    app.wait_until_idle()
    workspace.editor.paint_masks("Paint", [Mask.from_array(STACK[0, 0] > 50)], None)
    slider.setValue(0)
    app.wait_until_idle()
    assert slider.marks.object_indices == (2,)
    assert app.get_axis_control("Z").slider.marks.object_indices == ()
    app.press_shortcut(">")
    assert np.array_equal(get_pixels(app), STACK[2, 0])
    app.qtbot.mouseClick(slider, Qt.MouseButton.LeftButton, pos=QPoint(2, slider.height() // 2))
    assert np.array_equal(get_pixels(app), STACK[0, 0])
    app.press_shortcut("Ctrl+Z")
    app.wait_until_idle()
    assert slider.marks.object_indices == ()
    workspace.editor.set_image_status("empty")
    assert workspace.filmstrip.progress_label.text() == "1 of 12 planes finished"


def test_playback_in_compare_shows_every_plane_with_its_run(app):
    planes, pane, segmented_planes = record_planes(app), app.state.comparison.active_pane, set()
    app.state.comparison.changed.connect(lambda: pane.run and segmented_planes.add(pane.run.result.image.plane))
    for _ in range(2):
        app.press_shortcut("Shift+Space")
        app.wait_until_idle()
    assert planes == [3, 6, 9, 0, 3, 6, 9]
    assert segmented_planes == {0, 3, 6, 9}


def test_playback_pauses_on_escape_and_at_click_in_annotate(app):
    app.window.workspace.use_tool("select")
    planes = record_planes(app)
    for action_id in ("sequence.play", "segment.stop", "sequence.play"):
        app.window.action_registry[action_id].trigger()
    assert app.window.sequence_actions.playback.is_playing
    app.qtbot.mouseClick(app.window.workspace.canvas.view, Qt.MouseButton.LeftButton)
    app.wait_until_idle()
    assert planes == []


def test_projection_is_segmented_in_compare_and_ends_in_annotate(app):
    window = app.window
    window.action_registry["sequence.projection.max"].trigger()
    assert np.array_equal(get_pixels(app), STACK[0].max(axis=0))
    assert window.plane_bar.projection_label.text() == "Maximum projection along Z"
    assert window.windowTitle().startswith("Maximum projection along Z of stack.ome.tif")
    app.press_shortcut(".")
    assert np.array_equal(get_pixels(app), STACK[1].max(axis=0))
    assert np.array_equal(app.state.comparison.active_pane.run.result.image.pixels[..., 0], STACK[1].max(axis=0))
    app.get_axis_control("T").slider.setValue(3)
    window.action_registry["segment.stop"].trigger()
    app.qtbot.waitUntil(lambda: app.get_axis_control("T").slider.value() == 1)
    assert window.workspace.project_controller.image_key is None
    assert not window.action_registry["annotate.accept_run"].isEnabled()
    window.workspace.show_workspace(WorkspaceMode.ANNOTATE)
    assert np.array_equal(get_pixels(app), STACK[1, 0])
    assert window.plane_bar.projection_label.isHidden()


def test_numbered_photographs_become_sequence_only_when_played(launch, tmp_path):
    for index, plane in enumerate(STACK[:, 0]):
        cv2.imwrite(str(tmp_path / f"IMG_{index}.png"), plane)
    app = launch(tmp_path, wait=False)
    app.state.comparison.arrange_panes(lambda _: [Recipe("kmeans")])
    app.wait_until_idle()
    assert app.window.plane_bar.isHidden()
    app.press_shortcut("Shift+Space")
    assert np.array_equal(get_pixels(app), STACK[3, 0])
    assert app.get_axis_control("file").number_box.text() == "4/4"
    display = app.state.image_state.display
    app.press_shortcut("A")
    assert np.array_equal(get_pixels(app), STACK[2, 0])
    assert app.state.image_state.display == display
    assert display.intensity_range is not None


def test_series_list_keeps_position_and_replaces_display_range(launch, tmp_path):
    with tifffile.TiffWriter(tmp_path / "wells.ome.tif") as writer:
        for name, pixels, axes in (
            ("A1", STACK[:, 0], "TYX"),
            ("<b>", STACK[:2, 0], "TYX"),
            ("Map", STACK[0, 0], "YX"),
        ):
            writer.write(pixels, photometric="minisblack", metadata={"axes": axes, "Name": name})
    app = launch(tmp_path / "wells.ome.tif", wait=False)
    app.state.comparison.arrange_panes(lambda _: [Recipe("kmeans")])
    app.wait_until_idle()
    app.get_axis_control("T").slider.setValue(3)
    app.select_item(app.get_axis_control("series").series_box, "2: <b>")
    assert np.array_equal(get_pixels(app), STACK[1, 0])
    assert app.get_axis_control("T").number_box.text() == "2/2"
    app.select_item(app.get_axis_control("series").series_box, "3: Map")
    assert np.array_equal(get_pixels(app), STACK[0, 0])
    assert app.state.image_state.display.intensity_range is None
