"""Stacks, channels, the display range and the pixel size in the window."""

import csv

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog

import segstudio
from segstudio import PixelSize
from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.services.runs.recipe import Recipe
from tests.sample_images import create_disc_image

_, TRUTH = create_disc_image(150, 200)
# Each channel shows two of the six discs, and each plane is brighter than the previous one.
STACK = np.array(
    [
        [100 + 400 * (plane + 1) * np.isin(TRUTH, (1 + channel, 4 + channel)) for channel in range(3)]
        for plane in range(4)
    ],
    np.uint16,
)
STACK[..., 0, :5] = 4000
DISC_CENTRES = {1: (36, 40), 2: (100, 40), 3: (164, 40)}


@pytest.fixture
def stack_path(tmp_path):
    tifffile.imwrite(tmp_path / "cells.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(tmp_path / "grey.tif", STACK[0, 0])
    return tmp_path / "cells.tif"


@pytest.fixture
def app(launch, stack_path):
    app = launch(stack_path)
    app.show_recipes(Recipe("watershed"))
    app.state.view_state.update_style(view=ViewMode.ORIGINAL)
    app.press_shortcut("F3")
    app.wait_until_idle()
    return app


def get_disc_colour(app, disc_label):
    app.wait_until_idle()
    point = app.map_to_view(0, *DISC_CENTRES[disc_label])
    return app.grab_pane(0)[point.y(), point.x()].tolist()


def toggle_channel_checkbox(app, row, column):
    table = app.window.image_panel.channel_list
    table.setCurrentIndex(table.model().index(row, column))
    app.qtbot.keyClick(table, Qt.Key.Key_Space)
    app.wait_until_idle()


def test_display_range_and_tint_change_rendering_but_not_results(app):
    panel, run = app.window.image_panel, app.state.comparison.active_pane.run

    # Show only the first channel, then set its range by typing and by dragging, and change its tint.
    for row in (1, 2):
        toggle_channel_checkbox(app, row, 1)
    panel.channel_list.selectRow(0)
    assert get_disc_colour(app, 1) == pytest.approx([0, 255 * 500 / 4095, 0], abs=1)
    app.enter_text(panel.black_box, "100")
    app.enter_text(panel.white_box, "900")
    assert get_disc_colour(app, 1)[1] == pytest.approx(128, abs=8)
    app.drag_mouse(
        panel.histogram_plot, *(QPoint(round(panel.histogram_plot.map_to_x(value)), 30) for value in (900, 480))
    )
    app.click_widget(panel.colour_button)
    app.get_dialog(QColorDialog).setCurrentColor(QColor("red"))
    app.get_dialog(QColorDialog).accept()
    assert [get_disc_colour(app, 1), get_disc_colour(app, 2)] == [[255, 0, 0], [0, 0, 0]]
    app.state.view_state.update_style(view=ViewMode.MEAN)
    assert get_disc_colour(app, 1) == pytest.approx([255, 0, 0], abs=12)

    # The existing run is kept, and a new run ignores the display settings.
    assert app.state.comparison.active_pane.run is run
    app.show_recipes(Recipe("slic"))
    expected = segstudio.segment(app.state.image_state.image.path, "slic")
    assert np.array_equal(app.state.comparison.active_pane.run.result.labels, expected.labels)
    assert np.array_equal(
        app.state.comparison.active_pane.run.stats["mean_channel1"], expected.stats()["mean_channel1"]
    )


def test_display_range_persists_across_planes_and_resets_for_other_image_type(app, stack_path):
    panel = app.window.image_panel
    app.enter_text(panel.white_box, "1700")
    app.get_axis_control("Z").slider.setValue(3)
    assert get_disc_colour(app, 1)[1] == 255
    assert np.array_equal(app.state.image_state.image.pixels, STACK[3].transpose(1, 2, 0))
    toggle_channel_checkbox(app, 0, 2)
    app.window.open_controller.open_path(stack_path.with_name("grey.tif"))
    app.wait_until_idle()
    assert app.state.image_state.display.intensity_range is None
    assert app.state.comparison.active_pane.recipe == Recipe("watershed")
    assert app.state.comparison.active_pane.error_message == ""


def test_channel_selection_limits_segmentation_but_not_statistics(app, stack_path):
    for row in (0, 2, 1):
        toggle_channel_checkbox(app, row, 2)
    run = app.state.comparison.active_pane.run
    assert run.recipe.overrides == {"channels": "Channel 2"}
    assert [bool(run.result.labels[y, x]) for x, y in DISC_CENTRES.values()] == [False, True, False]
    assert np.array_equal(run.result.labels, segstudio.segment(STACK[0, 1], "watershed").labels)
    assert np.array_equal(run.result.labels, segstudio.segment(stack_path, "watershed", channels=[2]).labels)
    assert {"mean_channel1", "mean_channel3"} <= run.stats.keys()
    with pytest.raises(segstudio.SegStudioError, match="has 3 channels, so no channel 4"):
        segstudio.segment(stack_path, channels="1,4")


def test_pixel_size_override_adds_scale_bar_and_units_and_persists(app, launch, stack_path):
    panel = app.window.image_panel
    canvas_before = app.grab_pane(0)
    app.enter_text(panel.pixel_size_field, "0,5 um")
    app.wait_until_idle()
    stats = app.state.comparison.active_pane.run.stats
    assert np.array_equal(stats["area_um2"], stats["area"] / 4)
    scale_bar_mask = (app.grab_pane(0) == 255).all(axis=2) & (canvas_before != 255).any(axis=2)
    assert scale_bar_mask.sum(axis=1).max() == pytest.approx(
        app.camera.zoom * PixelSize(0.5, 0.5, "µm").choose_scale_bar(150 / app.camera.zoom)[0], abs=2
    )

    # Applied to the directory, the pixel size reaches a batch and a new window.
    panel.directory_checkbox.click()
    app.wait_until_idle()
    app.press_shortcut("Ctrl+Shift+B")
    app.click_widget(app.get_dialog(BatchDialog).confirm_button)
    app.wait_until_idle()
    rows = list(csv.DictReader((stack_path.parent / "results" / "statistics.csv").read_text("utf-8-sig").splitlines()))
    assert {(row["image"], float(row["area"]) / float(row["area_um2"])) for row in rows} == {
        ("cells.tif", 4),
        ("grey.tif", 4),
    }
    assert launch(stack_path.with_name("grey.tif")).state.image_state.image.pixel_size == PixelSize(0.5, 0.5, "µm")


@pytest.mark.parametrize(
    ("text", "max_pixels", "expected_caption"),
    [("0.65um", 150, "50 µm"), ("12 x 14 micron/px", 150, "1 mm"), ("2e-3 mm", 30, "50 µm"), ("3 ft", 10, "20 ft")],
)
def test_scale_bar_has_round_length(text, max_pixels, expected_caption):
    length_pixels, caption = PixelSize.parse(text).choose_scale_bar(max_pixels)
    assert caption == expected_caption
    assert max_pixels / 2.5 <= length_pixels <= max_pixels


@pytest.mark.parametrize("text", ["0.65", "um", "0 um", "-1 um", "1,000.5 mm", "1e999 m"])
def test_open_image_rejects_invalid_pixel_size(text):
    with pytest.raises(segstudio.SegStudioError, match="length with its unit"):
        segstudio.open_image(STACK[0, 0], pixel_size=text)
