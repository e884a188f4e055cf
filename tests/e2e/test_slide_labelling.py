"""The Annotate tools on a slide, which store objects in its full-resolution pixels."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

import segstudio
from segstudio.engine.cutout.backends import CUTOUT_BACKENDS
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.views import thumbnail_cache
from segstudio.gui.review import crop_loader
from segstudio.gui.review.crop_rendering import choose_viewport
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.fake_cutout_backend import create_fake_backend
from tests.fake_suggester import install_fake_engine
from tests.slide_files import SQUARE_BOXES, lower_slide_thresholds, write_slide

FIRST_VIEW, SECOND_VIEW = (300, 220, 600, 400), (3500, 1650, 3800, 1830)


@pytest.fixture
def open_annotator(launch, tmp_path, monkeypatch):
    """Return a function that opens a slide with an object for each of `boxes`."""
    lower_slide_thresholds(monkeypatch)
    install_fake_engine(monkeypatch)
    monkeypatch.setitem(CUTOUT_BACKENDS, "sam", create_fake_backend())
    path = write_slide(tmp_path / "slide.tif")

    def open_slide(*boxes):
        with segstudio.open_project(tmp_path) as project:
            for box in boxes:
                project.add_box(path, box, "cell")
        annotator = AnnotateDriver(launch(path, wait=False, cutout_backend="sam"))
        annotator.app.show_recipes(Recipe("kmeans", {"clusters": 2}))
        annotator.press_shortcuts("C")
        return annotator

    return open_slide


def show_box(annotator, box):
    annotator.app.camera.fit_box(*box)
    annotator.app.wait_until_idle()


def draw_and_wait(annotator, *points, **options):
    annotator.draw_stroke(*points, **options)
    annotator.app.wait_until_idle()


def get_masks(annotator):
    return [record.mask for record in annotator.workspace.project_controller.annotation.objects]


def get_suggested_boxes(annotator):
    return sorted(record.mask.box for record in annotator.workspace.suggestions.records)


def test_smart_select_on_slide_keeps_pixels_outside_the_region_and_away_from_the_change(open_annotator):
    box = 101, 103, 3651, 1701
    annotator = open_annotator(box)
    show_box(annotator, SECOND_VIEW)
    draw_and_wait(annotator, (3640, 1690), button=Qt.MouseButton.RightButton)
    [corrected] = get_masks(annotator)
    removed = create_box_mask(box) - corrected
    assert removed.contains_pixel(3640, 1690)
    assert not removed - create_box_mask((3620, 1670, 3660, 1710))

    annotator.press_shortcuts("0")
    draw_and_wait(annotator, (150, 150), button=Qt.MouseButton.RightButton)
    corner = create_box_mask((0, 0, 300, 300))
    assert not get_masks(annotator)[0].contains_pixel(150, 150)
    assert get_masks(annotator)[0] - corner == corrected - corner


def test_smart_select_on_slide_takes_its_preview_and_a_click_before_the_region_follows(open_annotator, monkeypatch):
    annotator = open_annotator()
    annotator.app.move_mouse(annotator.view, annotator.view.map_pixel_to_widget(2000, 1000).toPoint())
    annotator.app.wait_until_idle()
    preview = annotator.workspace.hover_preview.preview.mask
    draw_and_wait(annotator, (2000, 1000))
    assert get_masks(annotator) == [preview]
    assert preview.area == pytest.approx((21 * 8) ** 2, rel=0.01)
    annotator.press_shortcuts("Q", "Return")
    assert get_masks(annotator)[0].area == pytest.approx((41 * 8) ** 2, rel=0.01)

    show_box(annotator, FIRST_VIEW)
    monkeypatch.setattr("segstudio.gui.canvas.region_follower.RegionFollower._update_region", lambda _: None)
    show_box(annotator, SECOND_VIEW)
    draw_and_wait(annotator, (3610, 1710))
    assert get_masks(annotator)[1] == create_box_mask((3600, 1700, 3621, 1721))


def test_drawing_tools_on_slide_use_full_resolution(open_annotator):
    annotator = open_annotator()
    annotator.press_shortcuts("B")
    draw_and_wait(annotator, (2000, 1000))
    left, _, right, _ = get_masks(annotator)[0].box
    assert right - left == pytest.approx(15 / annotator.app.camera.zoom, abs=1)

    show_box(annotator, SECOND_VIEW)
    annotator.press_shortcuts("Return", "S")
    draw_and_wait(annotator, (3610, 1710))
    assert get_masks(annotator)[1] == create_box_mask(SQUARE_BOXES[2])
    annotator.press_shortcuts("Ctrl+Shift+C")
    assert QGuiApplication.clipboard().image().size().toTuple() == pytest.approx((24, 24), abs=2)
    annotator.press_shortcuts("Ctrl+C", "Ctrl+V")
    assert get_masks(annotator)[2] == get_masks(annotator)[1].translate(6, 6)

    annotator.press_shortcuts("Esc", "T")
    for point in ((3680, 1760), (3703, 1772), (3680, 1783)):
        annotator.draw_stroke(point)
    annotator.press_shortcuts("Return")
    assert get_masks(annotator)[3].compute_iou(create_box_mask(SQUARE_BOXES[3])) > 0.85


@pytest.mark.parametrize("key", ["J", "R"])
def test_suggestions_on_slide_cover_the_visible_area_and_keep_the_others(open_annotator, monkeypatch, key):
    monkeypatch.setattr("segstudio.services.suggestion.slide_search._MAX_OBJECTS_PER_SIDE", 64)
    annotator = open_annotator(SQUARE_BOXES[0])
    annotator.app.camera.fit_image()
    annotator.press_shortcuts(key)
    assert get_suggested_boxes(annotator) == []
    assert "Zoom in 2 times" in annotator.app.window.status_bar.message_label.text()
    show_box(annotator, FIRST_VIEW)
    annotator.press_shortcuts(key)
    assert get_suggested_boxes(annotator) == SQUARE_BOXES[1:2]
    assert annotator.workspace.suggestion_bar.detail_label.text().endswith("px at full resolution")
    show_box(annotator, SECOND_VIEW)
    annotator.press_shortcuts(key, key)
    assert get_suggested_boxes(annotator) == SQUARE_BOXES[1:]


def test_fill_areas_on_slide_learns_from_strokes_outside_the_view(open_annotator, tmp_path):
    with segstudio.open_project(tmp_path) as project:
        project.add_box("slide.tif", (340, 340, 560, 380), "background")
    annotator = open_annotator(SQUARE_BOXES[0])
    show_box(annotator, SECOND_VIEW)
    annotator.workspace.prediction_controller.set_enabled(True)
    annotator.app.wait_until_idle()
    hatched = annotator.app.grab_view(annotator.view)
    x, y = annotator.view.map_pixel_to_widget(3612, 1712).toPoint().toTuple()
    assert np.ptp(hatched[y - 5 : y + 5, x - 5 : x + 5], axis=2).max() > 40
    annotator.workspace.prediction_controller.accept_prediction()
    annotator.app.wait_until_idle()
    ious = [
        mask.compute_iou(create_box_mask(box))
        for mask, box in zip(get_masks(annotator)[2:], SQUARE_BOXES[2:], strict=True)
    ]
    assert min(ious) > 0.8


def test_review_crops_and_thumbnail_of_slide_show_its_pixels(tmp_path, monkeypatch, qapp):
    lower_slide_thresholds(monkeypatch)
    path = write_slide(tmp_path / "slide.tif")
    slide, context = open_plane(path), RunContext()
    for box, white_count in (((3590, 1690, 3634, 1734), 45**2), ((0, 0, 4096, 2048), 0)):
        mask = create_box_mask(box)
        viewport = choose_viewport(mask, slide.shape, 108).clip_to_image(slide.shape)[0]
        pixels = crop_loader._read_slide_crop(slide, mask, 108, context).render_viewport(viewport)
        assert np.count_nonzero(pixels & 255 > 200) == pytest.approx(white_count, rel=0.1)
    background = thumbnail_cache._load_background(path, 0, 1, None, context)
    assert (background.shape, background.pixels.shape) == ((2048, 4096), (47, 94, 4))
