"""Smart select with the built-in backend, and background removal, by mouse and keyboard."""

import threading
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog

import segstudio
from segstudio.gui.annotate.tools import cutout_controller
from tests.annotate_driver import AnnotateDriver
from tests.driver import SHIFT_MODIFIER
from tests.sample_images import create_disc_image

PIXELS, TRUTH = create_disc_image(150, 200)
RIGHT_BUTTON = Qt.MouseButton.RightButton


@pytest.fixture
def annotator(launch, tmp_path):
    for name in ("a.png", "b.png"):
        Image.fromarray(PIXELS).save(tmp_path / name)
    annotator = AnnotateDriver(launch(tmp_path))
    annotator.press_shortcuts("C")
    return annotator


def send_prompt(annotator, *points, **stroke_options):
    """Draw a stroke through `points`, wait for the prediction, and return the disc labels of every object."""
    annotator.draw_stroke(*points, **stroke_options)
    annotator.app.wait_until_idle()
    return identify_discs(annotator.masks)


def identify_discs(masks):
    """Return the labels of the discs in each mask, or None for a mask that differs from them by 5% or more."""
    disc_labels = [[label for label in range(1, 7) if mask[label == TRUTH].mean() > 0.5] for mask in masks]
    error_fractions = [
        (mask != np.isin(TRUTH, labels)).sum() / mask.sum() for mask, labels in zip(masks, disc_labels, strict=True)
    ]
    return [
        labels if error_fraction < 0.05 else None
        for labels, error_fraction in zip(disc_labels, error_fractions, strict=True)
    ]


def test_prompt_refines_object_and_is_saved_and_undoable(annotator, tmp_path):
    assert send_prompt(annotator, (70, 8), (130, 72)) == [[2]]
    assert send_prompt(annotator, (164, 40)) == [[2, 3]]
    assert send_prompt(annotator, (95, 35), (105, 45), button=RIGHT_BUTTON) == [[3]]
    with segstudio.open_project(tmp_path) as project:
        assert identify_discs([obj.mask for obj in project.objects("a.png")]) == [[3]]
    for expected in ([[2, 3]], [[2]], []):
        annotator.press_shortcuts("Ctrl+Z")
        assert identify_discs(annotator.masks) == expected
    annotator.press_shortcuts("Ctrl+Shift+Z")
    assert send_prompt(annotator, (95, 111), (105, 111), modifier=SHIFT_MODIFIER) == [[2, 5]]
    assert len(annotator.workspace.cutout_controller.prompts) == 1


def test_enter_or_distant_box_starts_new_object(annotator):
    send_prompt(annotator, (36, 40))
    annotator.press_shortcuts("Return")
    assert send_prompt(annotator, (100, 111)) == [[1], [5]]
    assert send_prompt(annotator, (134, 8), (195, 72)) == [[1], [5], [3]]


def test_prompts_queued_during_prediction_are_all_applied(annotator):
    annotator.draw_stroke((36, 40))
    annotator.draw_stroke((100, 40))
    annotator.app.press_shortcut("Return")
    assert send_prompt(annotator, (164, 111)) in ([[1, 2], [6]], [[6], [1, 2]])


def test_prompt_without_effect_has_own_undo_step(annotator):
    send_prompt(annotator, (36, 40))
    annotator.press_shortcuts("Return")
    assert send_prompt(annotator, (68, 75), button=RIGHT_BUTTON) == [[1]]
    annotator.press_shortcuts("Ctrl+Z")
    assert (identify_discs(annotator.masks), annotator.workspace.cutout_controller.prompts) == ([[1]], [])


def test_prompt_reopens_painted_object_and_keeps_its_pixels(annotator):
    annotator.press_shortcuts("B")
    annotator.draw_stroke((60, 75), (140, 75))
    annotator.press_shortcuts("Return", "C")
    [brush_mask] = annotator.masks
    send_prompt(annotator, (100, 75))
    assert (len(annotator.editor.selected_ids), annotator.masks[0].tolist()) == (1, brush_mask.tolist())
    send_prompt(annotator, (36, 40))
    assert (annotator.masks[0] >= brush_mask).all()
    assert identify_discs([annotator.masks[0] & ~brush_mask]) == [[1]]


def test_negative_prompt_restores_pixels_taken_from_other_object(annotator):
    send_prompt(annotator, (100, 40))
    annotator.press_shortcuts("Return")
    [first_mask] = annotator.masks
    annotator.app.select_item(annotator.workspace.options_bar.overlap_policy_box, "Take from others")
    send_prompt(annotator, (36, 40))
    send_prompt(annotator, (100, 40))
    assert annotator.masks[-1][40, 100]
    assert send_prompt(annotator, (100, 40), button=RIGHT_BUTTON) == [[2], [1]]
    assert np.array_equal(annotator.masks[0], first_mask)


def test_pending_prompt_is_not_applied_to_next_image(annotator):
    annotator.draw_stroke((36, 40))
    annotator.press_shortcuts("D")
    assert annotator.app.state.image_state.image.name == "b.png"
    assert annotator.masks == []
    assert annotator.workspace.cutout_controller.prompts == []


def test_remove_background_writes_file_and_clipboard(annotator, tmp_path):
    send_prompt(annotator, (100, 111))

    # The file has the selected object opaque and the rest transparent.
    annotator.press_shortcuts("Ctrl+B")
    annotator.app.click_widget(annotator.app.find_dialog_button(QDialog, "Save"))
    annotator.app.select_file(tmp_path / "out.png")
    rgba = np.array(Image.open(tmp_path / "out.png"))
    assert identify_discs([rgba[..., 3] > 127]) == [[5]]
    assert rgba[111, 100].tolist() == [*PIXELS[111, 100], 255]

    # In the Compare workspace, the clipboard receives the selected region, cropped.
    annotator.press_shortcuts("F4")
    annotator.app.click_pixel(1, 36, 40)
    annotator.press_shortcuts("Ctrl+Shift+C")
    clipboard_image = QGuiApplication.clipboard().image()
    assert clipboard_image.width() == pytest.approx((TRUTH == 1).any(axis=0).sum(), abs=6)
    assert [clipboard_image.pixelColor(*point).alpha() for point in ((0, 0), (20, 20))] == [0, 255]
    QGuiApplication.clipboard().clear()


def test_sam_offline_explains_failure_and_falls_back_to_grabcut(hub, annotator):
    hub.max_response_bytes = 0
    annotator.app.select_item(annotator.workspace.options_bar.cutout_backend_box, "Segment Anything")
    annotator.app.click_widget(
        next(button for button in annotator.app.get_dialog().buttons() if button.text() == "Download")
    )
    annotator.app.wait_until_idle()
    assert "offline" in annotator.app.get_dialog().text()
    annotator.app.get_dialog().accept()
    assert annotator.workspace.options_bar.cutout_backend_box.currentText() == "GrabCut"
    assert send_prompt(annotator, (36, 40)) == [[1]]


def test_finish_image_waits_for_pending_prompt(annotator, tmp_path):
    annotator.draw_stroke((70, 8), (130, 72))
    assert annotator.masks == []
    annotator.press_shortcuts("Ctrl+Return")
    assert annotator.app.state.image_state.image.name == "b.png"
    assert annotator.status_by_path == {"a.png": "done"}
    with segstudio.open_project(tmp_path) as project:
        assert identify_discs([obj.mask for obj in project.objects("a.png")]) == [[2]]


def test_escape_discards_rejected_box(annotator):
    send_prompt(annotator, (70, 8), (130, 72))
    annotator.press_shortcuts("Return")
    assert send_prompt(annotator, (90, 30), (110, 50)) == [[2]]
    annotator.press_shortcuts("Esc")
    assert annotator.workspace.cutout_controller.prompts == []
    assert send_prompt(annotator, (36, 40)) == [[2], [1]]


def test_click_reopens_object_when_taking_from_others(annotator):
    for point in ((36, 40), (100, 40)):
        send_prompt(annotator, point)
        annotator.press_shortcuts("Return")
    objects_before = annotator.workspace.project_controller.annotation.objects
    annotator.app.select_item(annotator.workspace.options_bar.overlap_policy_box, "Take from others")
    send_prompt(annotator, (100, 40))
    assert annotator.workspace.project_controller.annotation.objects == objects_before
    assert annotator.editor.selected_ids == {objects_before[1].id}


def test_right_click_removes_only_clicked_part_of_finished_object(annotator):
    send_prompt(annotator, (100, 40))
    annotator.press_shortcuts("B")
    annotator.draw_stroke((100, 60), (100, 74))
    annotator.press_shortcuts("Return", "C")
    assert send_prompt(annotator, (100, 74), button=RIGHT_BUTTON) == [[2]]
    assert not annotator.masks[0][68:].any()


@pytest.mark.parametrize("finish_keys", [["Return"], []])
def test_knife_splits_one_object_after_another(annotator, finish_keys):
    send_prompt(annotator, (36, 40))
    annotator.press_shortcuts("Return")
    send_prompt(annotator, (100, 40))
    annotator.press_shortcuts(*finish_keys, "K")
    for x, expected_count in ((100, 3), (36, 4)):
        send_prompt(annotator, (x, 5), (x, 75))
        assert len(annotator.masks) == expected_count
    assert not annotator.editor.selected_ids


def queue_two_boxes(annotator, monkeypatch):
    """Queue boxes around the discs 2 and 3, and return the event that lets the first one finish."""
    apply_prompt, may_finish = cutout_controller.apply_pending_prompt, threading.Event()

    def delay_first_box(backend, checkpoint, pending, context):
        assert pending.prompt[0] > 100 or may_finish.wait(30)
        return apply_prompt(backend, checkpoint, pending, context)

    monkeypatch.setattr(cutout_controller, "apply_pending_prompt", delay_first_box)
    controller = annotator.workspace.cutout_controller
    for box in ((70, 8, 130, 72), (134, 8, 196, 72)):
        controller.submit_prompt(lambda _, box=box: box)
        controller.end_session()
    assert len(controller.queued_prompts) == 2
    return may_finish


def test_objects_are_committed_in_the_order_of_their_prompts(annotator, monkeypatch):
    may_finish = queue_two_boxes(annotator, monkeypatch)
    annotator.app.qtbot.wait(300)
    may_finish.set()
    annotator.app.wait_until_idle()
    assert identify_discs(annotator.masks) == [[2], [3]]


def test_undo_removes_the_last_queued_prompt(annotator, monkeypatch):
    may_finish = queue_two_boxes(annotator, monkeypatch)
    annotator.workspace.undo()
    may_finish.set()
    annotator.app.wait_until_idle()
    assert identify_discs(annotator.masks) == [[2]]


def test_waiting_commands_run_in_order_but_not_on_the_next_image(annotator, monkeypatch):
    may_finish, suggest_for_all = queue_two_boxes(annotator, monkeypatch), Mock()
    monkeypatch.setattr(annotator.workspace.suggestion_commands, "suggest_for_all", suggest_for_all)
    for shortcut in ("Ctrl+Return", "Ctrl+Return", "Ctrl+Shift+R"):
        annotator.app.press_shortcut(shortcut)
    may_finish.set()
    annotator.app.wait_until_idle()
    assert (annotator.status_by_path, suggest_for_all.call_count) == ({"a.png": "done"}, 1)


def test_closing_the_window_waits_for_queued_prompts(annotator, monkeypatch, tmp_path):
    may_finish = queue_two_boxes(annotator, monkeypatch)
    assert not annotator.app.window.close()
    may_finish.set()
    annotator.app.qtbot.waitUntil(annotator.app.window.isHidden, timeout=30_000)
    with segstudio.open_project(tmp_path) as project:
        assert identify_discs([item.mask for item in project.objects("a.png")]) == [[2], [3]]
