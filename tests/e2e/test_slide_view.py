"""A slide in the window: viewing, Compare on a region, and its project."""

import csv
import os
import shutil

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPoint

import segstudio
from segstudio.core import slide as slide_module
from segstudio.core.slide import PlaneRegion
from segstudio.engine.rendering import region_viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.region_conversion import RegionConverter
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.results.result_export import export_result, get_export_stem
from segstudio.services.runs.recipe import Recipe
from tests.driver import LEFT_BUTTON, NO_MODIFIER

SQUARE_BOX = 1200, 640, 1264, 688
SQUARE_COLOUR, GLASS_COLOUR = (200, 30, 90), (240, 235, 230)
RECIPE = Recipe("kmeans", {"clusters": 2})


@pytest.fixture
def slide_path(tmp_path, monkeypatch):
    """A 2048 × 1024 tiled file of 0.5 µm pixels with one rectangle, which opens as a slide with a 1/8 overview."""
    monkeypatch.setattr(slide_module, "SLIDE_MIN_PIXELS", 1_000_000)
    monkeypatch.setattr(slide_module, "OVERVIEW_MAX_SIDE", 256)
    monkeypatch.setattr(region_viewport, "MAX_REGION_LENGTH", 256)
    monkeypatch.setattr("segstudio.gui.canvas.region_follower._REST_MS", 0)
    pixels = np.full((1024, 2048, 3), GLASS_COLOUR, np.uint8)
    pixels[SQUARE_BOX[1] : SQUARE_BOX[3], SQUARE_BOX[0] : SQUARE_BOX[2]] = SQUARE_COLOUR
    (tmp_path / "slides").mkdir()
    metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(
        path := tmp_path / "slides/a.ome.tif", pixels, tile=(256, 256), compression="zlib", metadata=metadata
    )
    return path


def open_slide(launch, path):
    app = launch(path, wait=False)
    app.show_recipes(RECIPE)
    return app


def draw_region(app, box):
    app.click_widget(app.window.region_bar.source_control.buttons["drawn"])
    app.drag_mouse(app.panes[0].view, app.map_to_view(0, *box[:2]), app.map_to_view(0, *box[2:]))
    app.wait_until_idle()


def test_slide_view_shows_full_resolution_and_segments_visible_area(launch, slide_path):
    app = open_slide(launch, slide_path)
    image_state, pane, view = app.state.image_state, app.state.comparison.active_pane, app.panes[0].view
    assert image_state.plane.shape == (1024, 2048)
    assert pane.run is None
    assert not view.overview_inset.isVisible()

    app.camera.fit_box(1150, 600, 1310, 730)
    view.grab()
    app.move_mouse(view, app.map_to_view(0, 1200, 660))
    app.wait_until_idle()
    assert image_state.region.factor == 1
    assert pane.run.result.count == 2
    assert app.window.status_bar.pointer_label.short_text == "x 1200   y 660     RGB 200  30  90"
    app.state.view_state.set_overlay_visible(False)
    app.state.view_state.set_hover_point(None)
    pixels = app.grab_pane(0)
    for x, expected in ((1199, GLASS_COLOUR), (1200, SQUARE_COLOUR)):
        assert tuple(pixels[app.map_to_view(0, x, 660).toTuple()[::-1]]) == expected

    inset = view.overview_inset
    app.qtbot.mouseClick(inset, LEFT_BUTTON, NO_MODIFIER, QPoint(inset.width() // 4, inset.height() // 4))
    assert (app.camera.x, app.camera.y) == pytest.approx((512, 256), abs=20)
    app.wait_until_idle()
    assert image_state.convert_point_to_image((512, 256)) is not None

    app.camera.fit_image()
    app.wait_until_idle()
    assert image_state.is_awaiting_region
    assert pane.run is None


def test_conversion_replaces_only_objects_inside_working_region(launch, slide_path):
    app = open_slide(launch, slide_path)
    id_sets = []
    for box in ((100, 100, 300, 300), (1100, 600, 1340, 800)):
        app.state.image_state.request_region(PlaneRegion(box))
        app.state.image_state.set_drawn_region(PlaneRegion(box))
        app.wait_until_idle()
        app.press_shortcut("Ctrl+Shift+A")
        app.wait_until_idle()
        id_sets.append({record.id for record in app.window.workspace.project_controller.annotation.objects})
        app.press_shortcut("F4")
    app.wait_until_idle()
    app.press_shortcut("Ctrl+Shift+A")
    assert app.get_dialog().text().startswith("This part of the slide already has 2 objects.")
    app.click_widget(next(button for button in app.get_dialog().buttons() if button.text() == "Replace"))
    app.wait_until_idle()
    final_ids = {record.id for record in app.window.workspace.project_controller.annotation.objects}
    assert (len(final_ids), final_ids & id_sets[1]) == (len(id_sets[1]), id_sets[0])


def test_drawn_region_has_slide_coordinates_in_statistics_objects_and_pins(launch, slide_path, tmp_path):
    app = open_slide(launch, slide_path)
    draw_region(app, (900, 400, 1600, 900))
    region, run = app.state.image_state.region, app.state.comparison.active_pane.run
    assert region.factor == 4
    assert "1/4 resolution, 2 µm a pixel" in app.window.region_bar.region_label.text()

    app.camera.fit_box(1150, 600, 1310, 730)
    app.click_pixel(0, 1230, 660)
    app.wait_until_idle()
    assert app.state.comparison.active_pane.run is run
    pixels = app.grab_pane(0)
    assert tuple(pixels[app.map_to_view(0, 1180, 660).toTuple()[::-1]]) == GLASS_COLOUR
    edge = app.map_to_view(0, 1199.5, 660)
    assert (pixels[edge.y(), edge.x() - 1 : edge.x() + 2, 2] > 230).any(), "the selection's outline is on the edge"

    neighbours = run.result.inspect(run.result.partition.get_label_at(*app.state.comparison.selection[0])).neighbours
    assert neighbours["shared_border"].tolist() == [2 * (64 + 48)]
    labels = app.state.comparison.data.get_selected_labels(run).tolist()
    export_result(run.result, tmp_path / "table.csv", "csv", RunContext(), labels)
    (row,) = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    names = "x0", "y0", "x1", "y1", "area", "area_um2", "centroid_x", "centroid_y"
    assert [float(row[name]) for name in names] == [*SQUARE_BOX, 64 * 48, 32 * 24, 1231.5, 663.5]
    assert get_export_stem(run.result.image).startswith(f"a.ome_x{region.box[0]}_y{region.box[1]}_w")

    RegionConverter(app.window.workspace.editor, app.state).convert_regions(only_selected=True)
    app.wait_until_idle()
    (record,) = app.window.workspace.project_controller.annotation.objects
    assert record.mask.box == SQUARE_BOX

    app.state.comparison.toggle_pin(run)
    app.click_widget(app.window.region_bar.source_control.buttons["visible"])
    app.wait_until_idle()
    assert app.state.image_state.region.factor == 1
    app.window.workspace.project_controller.close_project()
    app.window.open_controller.open_path(
        shutil.copytree(slide_path.parent, tmp_path / "copy", copy_function=shutil.copy) / slide_path.name
    )
    app.wait_until_idle()
    assert app.window.workspace.project_controller.image_change_status == ImageChange.SAME
    menu = app.window.region_bar.pinned_menu
    menu.aboutToShow.emit()
    menu.actions()[0].trigger()
    app.wait_until_idle()
    restored_run = app.state.comparison.active_pane.run
    assert restored_run.is_pinned
    assert PlaneRegion(*restored_run.result.image.slide_region) == region
    assert np.array_equal(restored_run.result.labels, run.result.labels)


def test_project_with_whole_image_hash_opens_after_copy(launch, slide_path, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(slide_module, "SLIDE_MIN_PIXELS", 10**8)
        app = open_slide(launch, slide_path)
        controller, comparison = app.window.workspace.project_controller, app.state.comparison
        app.click_pixel(0, 1230, 660)
        RegionConverter(app.window.workspace.editor, app.state).convert_regions(only_selected=True)
        app.wait_until_idle()
        assert controller.image_record.pixel_hash == segstudio.open_image(slide_path).content_hash
        shutil.copytree(slide_path.parent, tmp_path / "unpinned")
        comparison.toggle_pin(comparison.active_pane.run)
        shutil.copytree(slide_path.parent, tmp_path / "pinned")
    for directory_name, has_pin in (("unpinned", False), ("pinned", True)):
        os.utime(copied_path := tmp_path / directory_name / slide_path.name, (1e9, 1e9))
        app.window.open_controller.open_path(copied_path)
        app.wait_until_idle()
        assert (app.state.image_state.slide is None) == has_pin
        assert controller.image_change_status == ImageChange.SAME
        assert [record.mask.box for record in controller.annotation.objects] == [SQUARE_BOX]
        assert sum(run.is_pinned for run in comparison.data.runs) == has_pin
