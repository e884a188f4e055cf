"""The preview of Remove background, by mouse and keyboard."""

import threading

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication

import segstudio
from segstudio.gui.annotate.tools import background_dialog
from segstudio.gui.annotate.tools.background_dialog import BackgroundDialog
from tests.annotate_driver import AnnotateDriver
from tests.sample_images import create_disc_image

PIXELS, TRUTH = create_disc_image(150, 200)
MASK = TRUTH == 5


@pytest.fixture
def annotator(launch, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    annotator = AnnotateDriver(launch(tmp_path))
    annotator.press_shortcuts("C")
    annotator.draw_stroke((100, 111))
    annotator.app.wait_until_idle()
    return annotator


def open_dialog(annotator):
    annotator.press_shortcuts("Ctrl+B")
    annotator.app.wait_until_idle()
    return annotator.app.get_dialog(BackgroundDialog)


def test_preview_shows_backdrops_zooms_and_copies(annotator):
    app, dialog = annotator.app, open_dialog(annotator)
    preview, camera = dialog.preview, dialog.preview.camera
    assert np.unique(app.grab_view(preview)[:16, :16]).tolist() == [0xC4, 0xF0]
    app.select_item(dialog.backdrop_box, "Black")
    assert not app.grab_view(preview)[:16, :16].any()
    assert app.grab_view(preview)[preview.height() // 2, preview.width() // 2] == pytest.approx(
        PIXELS[111, 100], abs=30
    )

    fitted_zoom, centre_x = camera.zoom, camera.x
    app.scroll_wheel(preview, preview.rect().center(), 2)
    app.drag_mouse(preview, QPoint(100, 100), QPoint(200, 100))
    assert camera.zoom > fitted_zoom
    assert camera.x < centre_x - 1
    app.qtbot.keyClick(preview, Qt.Key.Key_1)
    assert camera.zoom == 1
    left = camera.x
    for key in (Qt.Key.Key_Plus, Qt.Key.Key_Plus, Qt.Key.Key_Minus, Qt.Key.Key_Right):
        app.qtbot.keyClick(preview, key)
    assert camera.zoom == pytest.approx(1.25)
    assert camera.x > left
    app.qtbot.keyClick(preview, Qt.Key.Key_0)
    assert (camera.zoom, camera.x) == (fitted_zoom, centre_x)

    app.click_widget(dialog.copy_button)
    app.wait_until_idle()
    assert QGuiApplication.clipboard().image().width() == pytest.approx(MASK.any(axis=0).sum(), abs=6)
    QGuiApplication.clipboard().clear()


@pytest.mark.parametrize("edge", ["Automatic", "Hard"])
def test_save_writes_the_selected_edge(annotator, tmp_path, edge):
    app, dialog = annotator.app, open_dialog(annotator)
    app.select_item(dialog.edge_box, edge)
    app.wait_until_idle()
    app.click_widget(dialog.save_button)
    app.select_file(tmp_path / "out.png")
    mask = annotator.workspace.project_controller.annotation.objects[0].mask.to_array((0, 0, 200, 150))
    hard_rgba = np.dstack([PIXELS, np.full(mask.shape, 255)]) * mask[..., None]
    expected = hard_rgba if edge == "Hard" else segstudio.Cutout(PIXELS, mask=mask).rgba()
    assert np.array_equal(Image.open(tmp_path / "out.png"), expected)


def test_cancel_stops_the_running_job(annotator, monkeypatch, qtbot):
    started, cancelled = threading.Event(), threading.Event()

    def wait_until_cancelled(image, mask, context, is_hard_edge):
        started.set()
        if context.cancel_event.wait(30):
            cancelled.set()
        context.check_cancelled()

    monkeypatch.setattr(background_dialog, "remove_image_background", wait_until_cancelled)
    annotator.app.window.action_registry["file.remove_background"].trigger()
    dialog = annotator.app.get_dialog(BackgroundDialog)
    qtbot.waitUntil(started.is_set)
    assert not dialog.save_button.isEnabled()
    assert not dialog.copy_button.isEnabled()
    qtbot.keyClick(dialog, Qt.Key.Key_Escape)
    qtbot.waitUntil(cancelled.is_set)
