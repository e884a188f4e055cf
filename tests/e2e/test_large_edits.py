"""Edits on a worker thread, and undo after a restart."""

import threading

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest

import segstudio
from segstudio.core.errors import ProjectError
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project import edit_runner
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.services.project import class_edits, project, record_index, repository
from tests.annotate_driver import AnnotateDriver

TIMEOUT_SECONDS = 30


@pytest.fixture
def annotator(launch, tmp_path, monkeypatch):
    """A window in which every edit counts as large, on an image with two objects that Python added."""
    monkeypatch.setattr(edit_runner, "LARGE_EDIT_RECORD_COUNT", 0)
    (directory := tmp_path / "images").mkdir()
    Image.new("L", (30, 20)).save(directory / "a.png")
    with segstudio.open_project(directory) as project:
        for left in (2, 8):
            project.add_object("a.png", np.pad(np.ones((5, 5), bool), ((5, 10), (left, 25 - left))), "cell")
    annotator = AnnotateDriver(launch(directory))
    annotator.press_shortcuts("I")
    return annotator


def test_large_edits_apply_and_undo_reaches_earlier_session(annotator):
    original_masks = annotator.masks
    annotator.press_shortcuts("Ctrl+A", "G")
    assert [int(mask.sum()) for mask in annotator.masks] == [45, 40]  # The first gains the pixels between them.
    assert len(annotator.editor.selected_ids) == 2
    annotator.press_shortcuts("Del", "Ctrl+Z", "Ctrl+Z")
    np.testing.assert_array_equal(annotator.masks, original_masks)
    annotator.press_shortcuts("Ctrl+Z")
    np.testing.assert_array_equal(annotator.masks, original_masks[:1])


def test_large_edit_processes_timers_and_defers_jobs_and_other_edits(annotator, monkeypatch):
    monkeypatch.setattr(edit_runner, "_PROGRESS_DELAY_SECONDS", 0)
    controller, jobs = annotator.workspace.project_controller, annotator.app.state.jobs
    job_ended, timer_fired, events = threading.Event(), threading.Event(), []

    def add_class(name):
        return lambda transaction: class_edits.add_class(transaction, name)

    def wait_and_add_class(transaction):
        assert timer_fired.wait(TIMEOUT_SECONDS)
        return add_class("first")(transaction)

    def on_timeout():
        bar = annotator.app.window.status_bar
        if job_ended.is_set() and bar.activity_label.isVisible() and not timer_fired.is_set():
            events.append((bar.activity_label.text(), bar.cancel_button.isEnabled(), len(controller.project.classes)))
            timer_fired.set()
            controller.apply_edit("Second", add_class("second"))

    timer = QTimer(interval=5)
    timer.timeout.connect(on_timeout)
    timer.start()
    jobs.submit_job("job", "", lambda _: job_ended.set(), lambda _: events.append("job"), events.append)
    events.append(controller.apply_edit("First", wait_and_add_class).name)
    timer.stop()
    annotator.app.wait_until_idle()
    assert events == [("First…", True, 1), "first", "job"]
    assert [entry.title for entry in controller.project.undo_stack][-2:] == ["First", "Second"]


def test_error_in_large_edit_is_shown_and_changes_nothing(annotator):
    controller = annotator.workspace.project_controller

    def add_class_and_fail(transaction):
        class_edits.add_class(transaction, "other")
        raise ProjectError("The edit failed.")

    assert controller.apply_edit("Fail", add_class_and_fail) is None
    dialog = annotator.app.get_dialog()
    assert (dialog.text(), len(controller.project.classes)) == ("The edit failed.", 1)
    dialog.accept()


def test_precomputed_annotation_draws_like_incremental_one(annotator, monkeypatch):
    def grab_after_undo_and_redo():
        annotator.press_shortcuts("Ctrl+Z", "Ctrl+Y")
        return annotator.app.grab_view(annotator.view)

    annotator.press_shortcuts("Ctrl+A", "G")
    expected = grab_after_undo_and_redo()
    monkeypatch.setattr(record_index, "LARGE_EDIT_RECORD_COUNT", 0)
    np.testing.assert_array_equal(grab_after_undo_and_redo(), expected)


def test_objects_are_decoded_with_their_image_unless_edited_meanwhile(annotator, monkeypatch):
    monkeypatch.setattr(record_index, "LARGE_EDIT_RECORD_COUNT", 1)
    controller, navigator = annotator.workspace.project_controller, annotator.workspace.navigator
    project, read_objects, thread_ids = controller.project, DatabaseMirror.read_objects, []

    def record_thread(*arguments):
        thread_ids.append(threading.get_ident())
        return read_objects(*arguments)

    project.discard_pending_changes()  # This unloads the objects.
    outdated_objects = project.preload_objects(controller.image_key)
    project.discard_pending_changes()
    loaded_image = navigator.create_loader(controller.image_key)(RunContext())
    monkeypatch.setattr(DatabaseMirror, "read_objects", record_thread)
    navigator.show_image(loaded_image)
    assert controller.annotation is loaded_image.preloaded_objects.annotation
    assert threading.get_ident() not in thread_ids
    annotator.press_shortcuts("Ctrl+A", "Del")
    project.discard_pending_changes()
    project.add_preloaded_objects(outdated_objects)
    assert controller.annotation.objects == ()


def send_input_during_edit(annotator, monkeypatch, owner, function_name, send_input):
    """Block the next call of `owner.function_name` on the edit's thread until `send_input(window)` has returned."""
    monkeypatch.setattr(edit_runner, "_PROGRESS_DELAY_SECONDS", 0)
    function, is_blocked, is_sent = getattr(owner, function_name), threading.Event(), threading.Event()
    window = annotator.app.window

    def wait_and_call(*arguments):
        is_blocked.set()
        assert is_sent.wait(TIMEOUT_SECONDS)
        return function(*arguments)

    def on_timeout():
        if is_blocked.is_set() and window.status_bar.activity_label.isVisible():
            timer.stop()
            send_input(window)
            is_sent.set()

    monkeypatch.setattr(owner, function_name, wait_and_call)
    timer = QTimer(window, interval=5)
    timer.timeout.connect(on_timeout)
    timer.start()


def press_escape(window):
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_Escape)


def press_undo(window):
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)


def click_cancel(window):
    position = window.status_bar.cancel_button.mapTo(window, QPoint(4, 4))
    QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=position)


@pytest.mark.parametrize("cancel", [press_escape, click_cancel])
@pytest.mark.parametrize(
    ("shortcut", "message"), [("Del", "Cancelled: Delete 2 objects"), ("Ctrl+Z", "Cancelled the undo.")]
)
def test_cancelled_edit_changes_nothing_and_drops_later_keys(annotator, monkeypatch, cancel, shortcut, message):
    original_masks, controller = annotator.masks, annotator.workspace.project_controller
    original_bytes = controller.project.file_path.read_bytes()
    send_input_during_edit(
        annotator, monkeypatch, project, "encode_inverse", lambda window: (press_undo(window), cancel(window))
    )
    annotator.press_shortcuts("Ctrl+A", shortcut)
    annotator.app.qtbot.wait(20)
    np.testing.assert_array_equal(annotator.masks, original_masks)
    assert annotator.app.window.status_bar.message_label.text() == message
    assert (len(annotator.editor.selected_ids), controller.project.file_path.read_bytes()) == (2, original_bytes)
    annotator.press_shortcuts(shortcut)
    assert len(annotator.masks) == (0 if shortcut == "Del" else 1)


def test_input_during_edit_is_replayed_in_order(annotator, monkeypatch):
    def undo_and_paint(window):
        press_undo(window)
        QTest.keyClick(window.windowHandle(), Qt.Key.Key_B)
        position = annotator.view.mapTo(window, annotator.view.rect().center() + QPoint(150, 100))
        QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=position)

    original_masks, controller = annotator.masks, annotator.workspace.project_controller
    send_input_during_edit(annotator, monkeypatch, project, "encode_inverse", undo_and_paint)
    annotator.press_shortcuts("Ctrl+A", "Del")
    annotator.app.qtbot.waitUntil(lambda: len(annotator.masks) == 3)
    np.testing.assert_array_equal(annotator.masks[:2], original_masks)
    assert controller.project.undo_stack[-1].title == "Brush"


def test_escape_after_commit_has_begun_cancels_nothing(annotator, monkeypatch):
    send_input_during_edit(annotator, monkeypatch, repository, "convert_writes", press_escape)
    annotator.press_shortcuts("Ctrl+A", "G")
    annotator.app.qtbot.waitUntil(lambda: not annotator.editor.selected_ids)
    assert [int(mask.sum()) for mask in annotator.masks] == [45, 40]
