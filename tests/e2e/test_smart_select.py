"""Smart select with a model: its offer, the hover preview, proposals, consecutive objects and prefetching."""

import json

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

import segstudio
from segstudio import paths
from segstudio.engine.cutout.backends import CUTOUT_BACKENDS
from segstudio.gui.annotate.tools import backend_chooser
from segstudio.gui.state.jobs import JobKey
from tests.annotate_driver import AnnotateDriver
from tests.driver import SHIFT_MODIFIER
from tests.fake_cutout_backend import create_fake_backend
from tests.sample_images import create_disc_image

PART_AREA, OBJECT_AREA, GROUP_AREA = 9**2, 21**2, 41**2


@pytest.fixture
def backend(monkeypatch):
    monkeypatch.setitem(CUTOUT_BACKENDS, "sam", backend_type := create_fake_backend())
    return backend_type


@pytest.fixture
def open_annotator(backend, launch, tmp_path):
    """Return a function that opens six grey images in a window with the default backend."""
    for index, name in enumerate("abcdef"):
        Image.new("RGB", (160, 60), (90 + index,) * 3).save(tmp_path / f"{name}.png")
    return lambda: AnnotateDriver(launch(tmp_path, cutout_backend=None))


@pytest.fixture
def annotator(open_annotator):
    annotator = open_annotator()
    annotator.press_shortcuts("C")
    return annotator


@pytest.fixture
def offers(backend, monkeypatch):
    """Remove the model, and return the (on_ready, on_unavailable) callbacks of each request to download it."""
    backend.model.is_on_disk, callbacks = False, []

    def request_model(model, _state, _parent, on_ready, on_unavailable):
        if model is None or model.is_downloaded():
            on_ready()
        else:
            callbacks.append((on_ready, on_unavailable))

    monkeypatch.setattr(backend_chooser, "request_model", request_model)
    return callbacks


def move_pointer(annotator, x, y):
    annotator.app.move_mouse(annotator.view, annotator.view.map_pixel_to_widget(x, y).toPoint())


def hover_pixel(annotator, x, y):
    """Move the pointer to (x, y), and return the box of the preview once the window is idle, or None."""
    move_pointer(annotator, x, y)
    annotator.app.wait_until_idle()
    preview = annotator.workspace.hover_preview.preview
    return preview and preview.mask.box


def click_pixel(annotator, x, y, **options):
    """Click (x, y), and return the area of every object once the window is idle."""
    annotator.draw_stroke((x, y), **options)
    annotator.app.wait_until_idle()
    return list_areas(annotator)


def list_areas(annotator):
    return [mask.sum() for mask in annotator.masks]


def get_hint(annotator):
    return annotator.workspace.options_bar.status_label.text()


def test_declined_offer_is_repeated_only_by_the_list(offers, open_annotator, backend):
    annotator = open_annotator()
    assert offers == []
    annotator.press_shortcuts("C")
    [(_, decline)] = offers
    decline()
    assert "not downloaded, so Smart select uses GrabCut" in annotator.app.window.status_bar.message_label.text()
    annotator.press_shortcuts("B", "C")
    annotator.app.window.close()

    annotator = open_annotator()
    annotator.press_shortcuts("C")
    assert (len(offers), annotator.editor.options.cutout_backend) == (1, "grabcut")
    annotator.app.select_item(annotator.workspace.options_bar.cutout_backend_box, "Segment Anything")
    backend.model.is_on_disk = True
    offers[1][0]()
    assert annotator.editor.options.cutout_backend == "sam"


def test_model_on_disk_is_default_unless_built_in_method_was_chosen(open_annotator):
    # Release 0.1.0 stored "grabcut" without the user's choice.
    (paths.get_settings_directory() / "window.json").write_text(json.dumps({"cutter": "grabcut"}))
    annotator = open_annotator()
    assert annotator.editor.options.cutout_backend == "sam"
    annotator.app.select_item(annotator.workspace.options_bar.cutout_backend_box, "GrabCut")
    annotator.app.window.close()
    assert open_annotator().editor.options.cutout_backend == "grabcut"


def test_hover_draws_what_click_creates_and_is_never_stale(annotator):
    background = annotator.app.grab_view(annotator.view)
    assert hover_pixel(annotator, 30, 30) == (20, 20, 41, 41)
    rows, columns = np.nonzero((annotator.app.grab_view(annotator.view) != background).any(axis=2))
    corners = [annotator.view.map_pixel_to_widget(value, value).toTuple() for value in (19.5, 40.5)]
    assert np.allclose([(columns.min(), rows.min()), (columns.max(), rows.max())], corners, atol=4)
    assert annotator.masks == []

    preview = annotator.workspace.hover_preview
    for invalidate in (
        lambda: QApplication.sendEvent(annotator.view, QEvent(QEvent.Type.Leave)),
        lambda: annotator.app.state.image_state.show_image(annotator.workspace.navigator.prefetcher.loaded_image),
        lambda: annotator.app.press_shortcut("B"),
    ):
        assert hover_pixel(annotator, 30, 30)
        invalidate()
        assert preview.preview is None

    annotator.press_shortcuts("C")
    click_pixel(annotator, 30, 30)
    annotator.press_shortcuts("Return")
    assert (hover_pixel(annotator, 30, 30), get_hint(annotator)) == (None, "Click: reopen this object")
    assert hover_pixel(annotator, 45, 30) == (41, 20, 56, 41)
    assert click_pixel(annotator, 45, 30) == [OBJECT_AREA, 15 * 21]


def test_no_preview_appears_at_the_end_of_a_box_until_the_pointer_has_left_it(annotator):
    annotator.draw_stroke((18, 18), (45, 45))
    for pixel, expected_pixel in (((46, 46), None), ((100, 45), (100, 45)), ((46, 46), (46, 46))):
        move_pointer(annotator, *pixel)
        assert annotator.workspace.hover_preview.pixel == expected_pixel


def test_region_outlines_show_only_for_regions_tool(annotator, tmp_path):
    Image.fromarray(create_disc_image(60, 80)[0]).save(path := tmp_path / "discs.png")
    annotator.app.window.open_controller.open_path(path)
    annotator.app.wait_until_idle()
    for key, shows_regions in (("C", False), ("B", False), ("S", True)):
        annotator.press_shortcuts(key)
        annotator.app.state.view_state.set_overlay_visible(False)
        pixels = annotator.app.grab_view(annotator.view)
        annotator.app.state.view_state.set_overlay_visible(True)
        assert (annotator.app.grab_view(annotator.view) != pixels).any() == shows_regions


def test_hover_computes_latest_position_and_does_not_delay_click(annotator, backend, qtbot):
    backend.calls.clear()
    backend.blocked_calls.add(("propose", (30, 30)))
    for x in (30, 60, 90, 120):
        move_pointer(annotator, x, 30)
    qtbot.waitUntil(lambda: bool(backend.calls))
    backend.blocked_calls.clear()
    assert hover_pixel(annotator, 120, 30) == (110, 20, 131, 41)
    assert backend.calls == [("propose", (30, 30)), ("propose", (120, 30))]
    backend.blocked_calls.add(("propose", (60, 30)))
    assert click_pixel(annotator, 60, 30) == [OBJECT_AREA]


def test_cycle_key_changes_preview_and_then_click_in_one_undo_step(annotator, tmp_path):
    hover_pixel(annotator, 30, 30)
    annotator.press_shortcuts("Q")
    assert get_hint(annotator) == "Click: new object · size 3/3 (Q)"
    assert click_pixel(annotator, 30, 30) == [GROUP_AREA]
    for expected in (PART_AREA, OBJECT_AREA):
        annotator.press_shortcuts("Q")
        assert list_areas(annotator) == [expected]
    with segstudio.open_project(tmp_path) as project:
        assert [record.mask.sum() for record in project.objects("a.png")] == [OBJECT_AREA]
    assert len(annotator.workspace.project_controller.project.undo_stack) == 1
    annotator.press_shortcuts("Ctrl+Z")
    assert annotator.masks == []
    annotator.press_shortcuts("Ctrl+Shift+Z")
    assert list_areas(annotator) == [OBJECT_AREA]

    # A corrected object is no longer replaced.
    click_pixel(annotator, 43, 30)
    annotator.press_shortcuts("Q")
    assert list_areas(annotator) == [34 * 21]

    annotator.press_shortcuts("Return")
    annotator.editor.set_option("is_object_per_stroke", True)
    click_pixel(annotator, 120, 30)
    annotator.press_shortcuts("Q")
    assert (list_areas(annotator), annotator.editor.selected_ids) == ([34 * 21, GROUP_AREA], set())


def test_distant_click_starts_next_object_until_one_is_corrected(annotator):
    click_pixel(annotator, 15, 30)
    assert hover_pixel(annotator, 28, 30) is None
    assert get_hint(annotator) == "Click: add to it · Enter: finish"
    assert hover_pixel(annotator, 50, 30)
    assert get_hint(annotator).startswith("Click: new object")
    assert click_pixel(annotator, 50, 30) == [OBJECT_AREA] * 2
    assert click_pixel(annotator, 80, 30, modifier=SHIFT_MODIFIER) == [OBJECT_AREA, 2 * OBJECT_AREA]
    assert hover_pixel(annotator, 110, 30) is None
    assert click_pixel(annotator, 110, 30) == [OBJECT_AREA, 3 * OBJECT_AREA]
    annotator.press_shortcuts("Return")
    assert click_pixel(annotator, 140, 30) == [OBJECT_AREA, 3 * OBJECT_AREA, OBJECT_AREA]


def test_input_during_encoding_is_applied_before_navigating(open_annotator, backend, tmp_path):
    backend.blocked_calls.add(("prepare", "a.png"))
    annotator = open_annotator()
    annotator.app.press_shortcut("C")
    annotator.draw_stroke((30, 30))
    annotator.app.press_shortcut("Q")
    for x in (80, 93):
        annotator.draw_stroke((x, 30))
    annotator.app.press_shortcut("D")
    backend.blocked_calls.clear()
    annotator.app.wait_until_idle()
    assert annotator.app.state.image_state.image.name == "b.png"
    with segstudio.open_project(tmp_path) as project:
        assert [record.mask.sum() for record in project.objects("a.png")] == [GROUP_AREA, 34 * 21]


def test_next_three_images_are_prepared_in_order_and_yield_to_prompts(annotator, backend, qtbot):
    assert backend.calls == [("prepare", f"{name}.png") for name in "abcd"]
    backend.calls.clear()
    backend.blocked_calls.add(("prepare", "e.png"))
    qtbot.waitUntil(lambda: annotator.workspace.navigator.prefetcher.loaded_image is not None)
    annotator.app.press_shortcut("D")
    assert annotator.app.state.image_state.image.name == "b.png"  # With no event processed in between.
    qtbot.waitUntil(lambda: len(backend.calls) == 2)
    assert backend.calls == [("prepare", "b.png"), ("prepare", "e.png")]
    prefetch_job = annotator.app.state.jobs.find_job(JobKey.PREFETCH_CUTOUT)
    annotator.draw_stroke((30, 30))
    assert prefetch_job.cancel_event.is_set()
    backend.blocked_calls.clear()
    annotator.app.wait_until_idle()
    assert backend.calls.count(("prepare", "e.png")) == 2
