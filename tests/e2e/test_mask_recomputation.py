"""Boxes to masks and Refine in the window."""

from threading import Event

import pytest
from PIL import Image
from PySide6.QtWidgets import QMessageBox

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.cutout.grabcut.backend import GrabCutBackend
from segstudio.gui.annotate.tools import mask_recomputation_controller
from tests.annotate_driver import AnnotateDriver
from tests.driver import TIMEOUT_MS
from tests.engine.cutout.helpers import compute_iou
from tests.sample_images import create_disc_image

PIXELS, LABELS = create_disc_image(150, 200)
BOXES = {label: Mask.from_array(label == LABELS).box for label in (1, 2, 3)}


@pytest.fixture
def annotator(launch, tmp_path):
    """Open a project with two boxes on a.png and one on b.png, both done."""
    with segstudio.open_project(tmp_path) as project:
        for name, labels in (("a.png", (1, 2)), ("b.png", (3,))):
            Image.fromarray(PIXELS).save(tmp_path / name)
            for label in labels:
                project.add_box(name, BOXES[label], "disc")
            project.set_state(name, "done")
    annotator = AnnotateDriver(launch(tmp_path / "a.png"))
    annotator.press_shortcuts("I")
    annotator.editor.set_option("cutout_backend", "grabcut")
    return annotator


@pytest.fixture
def pause(monkeypatch):
    """Make the backend wait at the last box. Yield the events (is_paused, may_resume)."""
    is_paused, may_resume, predict_mask = Event(), Event(), GrabCutBackend.predict_mask

    def predict_after_pause(self, image, state, prompt, context):
        while prompt == BOXES[3] and not may_resume.wait(0.01):
            is_paused.set()
            context.check_cancelled()
        return predict_mask(self, image, state, prompt, context)

    monkeypatch.setattr(GrabCutBackend, "predict_mask", predict_after_pause)
    yield is_paused, may_resume
    may_resume.set()


def choose_scope(annotator, button_text, uses_sam=False):
    annotator.press_shortcuts("Shift+M")
    dialog = annotator.app.get_dialog()
    dialog.checkBox().setChecked(uses_sam)
    annotator.app.click_widget(next(item for item in dialog.buttons() if item.text().replace("&", "") == button_text))
    annotator.app.activate_window()


def start_paused_conversion(annotator, pause):
    choose_scope(annotator, "Whole project (3)")
    annotator.app.qtbot.waitUntil(pause[0].is_set, timeout=TIMEOUT_MS)


def decline_download(model, state, parent, on_ready, on_unavailable):
    (on_unavailable if model else on_ready)()


def compute_disc_ious(annotator):
    return [compute_iou(mask, label == LABELS) for label, mask in enumerate(annotator.masks, 1)]


def describe_project(annotator):
    """Return (status, geometry of each object) for each image."""
    project = annotator.workspace.project_controller.project
    return [
        (record.status, *(item.geometry.kind for item in project.get_annotation(record).objects))
        for _, record in sorted(project.image_records.items())
    ]


def test_boxes_to_masks_and_refine_change_selection_or_image(annotator, monkeypatch):
    annotator.draw_stroke((36, 40))
    annotator.press_shortcuts("Shift+M")
    assert describe_project(annotator) == [("done", "mask", "box"), ("done", "box")]

    with monkeypatch.context() as patch:
        patch.setattr(mask_recomputation_controller, "request_model", decline_download)
        choose_scope(annotator, "This image (1)", uses_sam=True)
        annotator.app.wait_until_idle()
    assert describe_project(annotator) == [("done", "mask", "box"), ("done", "box")]

    choose_scope(annotator, "This image (1)")
    annotator.app.wait_until_idle()
    assert describe_project(annotator) == [("done", "mask", "mask"), ("done", "box")]
    assert min(compute_disc_ious(annotator)) > 0.95

    annotator.press_shortcuts("Ctrl+A", "G", "G")
    grown_ious = compute_disc_ious(annotator)
    assert max(grown_ious) < 0.9
    annotator.press_shortcuts("Shift+F")
    assert min(compute_disc_ious(annotator)) > 0.99
    annotator.press_shortcuts("Ctrl+Z")
    assert compute_disc_ious(annotator) == grown_ious


def test_boxes_to_masks_skips_deleted_box_and_unreadable_image(annotator, pause, tmp_path):
    start_paused_conversion(annotator, pause)
    annotator.draw_stroke((36, 40))
    annotator.app.press_shortcut("Del")
    pause[1].set()
    annotator.app.wait_until_idle()
    assert describe_project(annotator) == [("review", "mask"), ("review", "mask")]
    annotator.press_shortcuts("Ctrl+Z")
    assert describe_project(annotator) == [("done", "box"), ("done", "box")]

    (tmp_path / "b.png").write_bytes(b"not an image")
    choose_scope(annotator, "Whole project (2)")
    annotator.app.wait_until_idle()
    assert "b.png" in annotator.app.get_dialog(QMessageBox).text()
    assert describe_project(annotator) == [("review", "mask"), ("done", "box")]


def test_boxes_to_masks_keeps_finished_masks_on_cancel_and_on_close(annotator, pause, tmp_path):
    start_paused_conversion(annotator, pause)
    messages = []
    annotator.app.state.notifier.status_message.connect(messages.append)
    annotator.press_shortcuts("Esc")
    assert describe_project(annotator) == [("review", "mask", "mask"), ("done", "box")]
    assert "Stopped early. Converted 2 of 3 boxes. Marked 1 image for review." in messages

    annotator.press_shortcuts("Ctrl+Z")
    pause[0].clear()
    start_paused_conversion(annotator, pause)
    annotator.app.window.close()
    with segstudio.open_project(tmp_path) as project:
        assert [item.geometry for name in project.images for item in project.objects(name)] == ["mask", "mask", "box"]
