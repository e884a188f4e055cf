"""Tests of user actions that start while another image is loading."""

import gc
import threading
import weakref

import numpy as np
import pytest
from PIL import Image as Pillow

from segstudio.gui.exchange.import_dialog import ImportDialog
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.monkey import image_directory


@pytest.fixture
def app(launch, tmp_path):
    """Return the Driver of a window that shows colour.png.

    Job results arrive only while events are processed, so a test's actions before `wait_until_idle` precede them.
    """
    image_directory.create_test_files(tmp_path)
    app = launch(tmp_path / "images" / "colour.png")
    app.show_recipes(Recipe("watershed"))
    return app


def test_cancelled_navigation_stays_on_current_image(app):
    navigator = app.window.workspace.navigator
    navigator.go_to_offset(1)
    app.state.comparison.cancel_jobs()
    app.wait_until_idle()
    assert (navigator.target_key.path, app.state.image_state.image.name) == ("colour.png", "colour.png")


def test_export_keeps_render_options_of_its_image(app, tmp_path):
    def export_overlay(file_name, on_dialog_open):
        app.window.exchange_controller.show_export_dialog()
        dialog = app.get_dialog(ResultExportDialog)
        on_dialog_open()
        app.wait_until_idle()
        dialog.format_box.setCurrentIndex(dialog.format_box.findData("overlay"))
        app.enter_text(dialog.path_field, str(tmp_path / file_name))
        app.wait_until_idle()
        return np.asarray(Pillow.open(tmp_path / file_name))

    expected = export_overlay("first.png", lambda: None)
    actual = export_overlay(
        "second.png", lambda: app.window.open_controller.open_path(tmp_path / "images" / "stack.tif")
    )
    assert np.array_equal(actual, expected)


def test_import_dialog_closes_when_project_changes(app, tmp_path):
    app.window.open_controller.open_path(tmp_path / "other")
    app.window.exchange_controller.show_import_dialog()
    assert app.get_dialog(ImportDialog)
    app.wait_until_idle()
    assert not any(dialog.isVisible() for dialog in app.window.findChildren(ImportDialog))


def test_polygon_started_during_project_change_is_saved_to_its_image(app, tmp_path):
    annotator = AnnotateDriver(app)
    annotator.press_shortcuts("P")
    app.window.open_controller.open_path(tmp_path / "other")
    for vertex in ((10.0, 10.0), (50.0, 10.0), (50.0, 40.0)):
        annotator.view.tool.handle_press(vertex, is_removing=False, is_adding=False)
    app.wait_until_idle()
    assert not annotator.workspace.project_controller.project.image_records
    app.window.open_controller.open_path(tmp_path / "images" / "colour.png")
    app.wait_until_idle()
    assert len(annotator.masks) == 1


def test_hidden_workspace_releases_previous_image(app, tmp_path):
    annotator = AnnotateDriver(app)
    annotator.press_shortcuts("C")
    app.grab_view(annotator.view)
    annotator.press_shortcuts("F4")
    weak_refs = weakref.ref(app.state.image_state.image), weakref.ref(app.state.image_state.pyramid)
    app.window.open_controller.open_path(tmp_path / "other" / "row.png")
    app.wait_until_idle()
    gc.collect()
    assert [weak_ref() for weak_ref in weak_refs] == [None, None]


def test_surviving_job_does_not_retain_previous_image(app, tmp_path):
    started_event = threading.Event()
    resume_event = threading.Event()
    image_ref = weakref.ref(app.state.image_state.image)
    app.state.jobs.submit_job(
        "long", "", lambda _: (started_event.set(), resume_event.wait(60)), id, id, survives_image_change=True
    )
    started_event.wait()
    app.window.open_controller.open_path(tmp_path / "other" / "row.png")
    app.qtbot.waitUntil(
        lambda: app.state.image_state.image.name == "row.png" and app.state.comparison.active_pane.is_current,
        timeout=60_000,
    )
    gc.collect()
    retained_image = image_ref()
    resume_event.set()
    assert retained_image is None
