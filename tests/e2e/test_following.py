"""Following objects in the window, with a tracker that follows bright blobs."""

from threading import Semaphore

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.core.mask import Mask
from segstudio.core.records import ImageKey
from segstudio.engine.propagation.tracker import TrackedMask
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.services.suggestion.edits import list_pending_suggestions
from tests.annotate_driver import AnnotateDriver
from tests.fake_tracker import FakeTracker, create_frames, create_square, install_fake_tracker, write_stack

STACK = "stack.tif"


@pytest.fixture
def annotator(launch, tmp_path, monkeypatch):
    """A window on the first of six slices, where both squares are labelled."""
    install_fake_tracker(monkeypatch)
    write_stack(tmp_path / STACK, create_frames(6))
    with segstudio.open_project(tmp_path) as project:
        for row in (0, 1):
            project.add_object(STACK, create_square(0, row), "cell")
    annotator = AnnotateDriver(launch(tmp_path, tool_name="select"))
    annotator.press_shortcuts("I")
    return annotator


def list_label_distances(annotator, track_id):
    """Return for each slice 0 if the track has an object, the number of frames tracked for a suggestion, or None."""
    project, distances = annotator.workspace.project_controller.project, []
    for plane in range(6):
        image_record = project.image_records.get(ImageKey(STACK, plane))
        records = *project.get_annotation(image_record).objects, *list_pending_suggestions(project, image_record)
        scores = [getattr(record, "score", 1) for record in records if record.track_id == track_id]
        assert len(scores) <= 1
        distances.append(round(100 - 100 * scores[0]) if scores else None)
    return distances


def go_to_plane(annotator, plane):
    annotator.workspace.navigator.go_to_image(ImageKey(STACK, plane))
    annotator.app.wait_until_idle()


def test_follow_button_shows_each_track_and_accepts_in_one_step(annotator):
    app, buttons = annotator.app, annotator.app.window.propagation_actions.buttons
    plane_bar_geometry = app.window.plane_bar.geometry()
    assert not annotator.workspace.filmstrip.filter_bar.attribute_box.isVisible()
    app.click_widget(buttons["propagation.forwards"])
    app.wait_until_idle()
    assert app.state.image_state.image.plane == 5
    assert annotator.workspace.suggestion_bar.isVisible()
    assert app.window.plane_bar.geometry() == plane_bar_geometry
    suggestion_pixels = app.grab_view(annotator.view)
    assert sorted(text for text, _ in annotator.view._frame.name_badges) == ["#1", "#2"]
    app.click_widget(buttons["propagation.accept"])
    assert list_label_distances(annotator, 1) == list_label_distances(annotator, 2) == [0] * 6
    assert not np.array_equal(app.grab_view(annotator.view), suggestion_pixels)
    assert sorted(annotator.workspace.project_controller.annotation.colour_keys) == [1, 2]
    annotator.press_shortcuts("Ctrl+Z")
    assert list_label_distances(annotator, 2) == [0, 1, 2, 3, 4, 5]


def test_corrected_frame_keeps_canvas_size_and_accept_button(annotator):
    app, accept_button = annotator.app, annotator.app.window.propagation_actions.buttons["propagation.accept"]
    annotator.press_shortcuts("Shift+D")
    canvas_size = annotator.view.size()
    go_to_plane(annotator, 0)
    assert (annotator.view.size(), accept_button.isVisible()) == (canvas_size, True)
    go_to_plane(annotator, 3)
    app.click_widget(annotator.workspace.suggestion_bar.buttons["suggestion.accept_all"])
    annotator.press_shortcuts("Esc")
    assert (annotator.view.size(), accept_button.isVisible()) == (canvas_size, True)
    app.click_widget(accept_button)
    app.wait_until_idle()
    assert list_label_distances(annotator, 1) == list_label_distances(annotator, 2) == [0] * 6
    assert (annotator.view.size(), accept_button.isVisible()) == (canvas_size, False)
    go_to_plane(annotator, 4)
    assert not annotator.workspace.suggestion_bar.isVisible()


@pytest.mark.parametrize("format_name", ["coco", "csv"])
def test_python_and_command_line_exports_count_unaccepted_suggestions(tmp_path, monkeypatch, cli, format_name):
    install_fake_tracker(monkeypatch)
    write_stack(tmp_path / STACK, create_frames(3))
    expected_note = "Without 2 suggestions that you have not accepted."
    with segstudio.open_project(tmp_path) as project:
        project.add_object(STACK, create_square(0, 0), "cell")
        project.propagate_objects(STACK)
        assert expected_note in project.export(format_name, tmp_path / "python").notes
    assert expected_note in cli(f"export . --format {format_name} --out command")[1]


def test_following_continues_after_navigation_refuses_acceptance_and_stops_on_escape(annotator, monkeypatch):
    app, semaphore, track_objects = annotator.app, Semaphore(1), FakeTracker.track_objects

    def track_when_released(tracker, image, context, excluded_ids):
        while not semaphore.acquire(timeout=0.005):
            context.check_cancelled()
        return track_objects(tracker, image, context, excluded_ids)

    monkeypatch.setattr(FakeTracker, "track_objects", track_when_released)
    annotator.draw_stroke((20, 20))
    app.press_shortcut("Shift+D")
    app.qtbot.waitUntil(lambda: app.state.image_state.image.plane == 1)
    app.press_shortcut(",")
    app.qtbot.waitUntil(lambda: app.state.image_state.image.plane == 0)  # Esc would also cancel a load in progress.
    semaphore.release()
    app.qtbot.waitUntil(lambda: list_label_distances(annotator, 1)[2] == 2)
    app.press_shortcut("Ctrl+Shift+Y")
    assert "still being followed" in app.window.status_bar.message_label.text()
    annotator.press_shortcuts("Esc")
    assert app.state.image_state.image.plane == 0
    assert list_label_distances(annotator, 1) == [0, 1, 2, None, None, None]
    assert list_label_distances(annotator, 2) == [None] * 6


def test_correction_keeps_the_track_and_reruns_from_its_frame(annotator):
    annotator.press_shortcuts("Shift+D")
    go_to_plane(annotator, 2)
    annotator.press_shortcuts("B")
    annotator.draw_stroke((30, 20), (30, 36))
    annotator.press_shortcuts("X")
    annotator.draw_stroke((21, 54), (44, 77))
    annotator.app.wait_until_idle()
    assert list_label_distances(annotator, 1) == list_label_distances(annotator, 2) == [0, 1, 0, 1, 2, 3]
    assert annotator.masks[0][create_square(2)].all()
    assert annotator.app.state.image_state.image.plane == 2
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z")
    assert list_label_distances(annotator, 1)[2] == list_label_distances(annotator, 2)[2] == 2


@pytest.mark.parametrize("displayed_plane", [2, 4])
@pytest.mark.parametrize("is_interpolated", [False, True])
def test_undo_and_redo_of_a_correction_reach_the_later_frames(annotator, monkeypatch, displayed_plane, is_interpolated):
    def list_later_masks():
        project = annotator.workspace.project_controller.project
        image_records = (project.image_records[ImageKey(STACK, plane)] for plane in (3, 4))
        return [{item.track_id: item.mask for item in list_pending_suggestions(project, key)} for key in image_records]

    def copy_labels(tracker, image, context, excluded_ids):
        return {key: TrackedMask(mask, 0.9) for key, mask in tracker.masks.items()}

    monkeypatch.setattr(FakeTracker, "track_objects", copy_labels)
    if is_interpolated:
        go_to_plane(annotator, 5)
        annotator.press_shortcuts("X")
        annotator.draw_stroke((10, 10), (29, 29))
    annotator.press_shortcuts("Shift+I" if is_interpolated else "Shift+D")
    original_masks = list_later_masks()
    go_to_plane(annotator, 2)
    annotator.press_shortcuts("B", "Escape")
    annotator.draw_stroke((20, 20), (70, 20))
    annotator.app.wait_until_idle()
    corrected_masks = list_later_masks()
    assert corrected_masks != original_masks
    for shortcut, expected_masks in (("Ctrl+Z", original_masks), ("Ctrl+Shift+Z", corrected_masks)):
        go_to_plane(annotator, displayed_plane)
        annotator.press_shortcuts(shortcut)
        assert list_later_masks() == expected_masks, shortcut
    assert annotator.workspace.project_controller.project.undo_stack[-1].title == "Brush"


def test_correction_reaches_the_next_numbered_file_in_a_new_window(launch, tmp_path, monkeypatch):
    install_fake_tracker(monkeypatch)
    for index, frame in enumerate(create_frames(4)):
        Image.fromarray(frame).save(tmp_path / f"IMG_{index}.png")
    with segstudio.open_project(tmp_path) as project:
        project.add_object("IMG_0.png", create_square(0), "cell")
        project.propagate_objects("IMG_0.png")
    annotator = AnnotateDriver(launch(tmp_path))
    annotator.press_shortcuts("D", "D", "B")
    annotator.draw_stroke((30, 20), (30, 36))
    annotator.press_shortcuts("D")
    assert [record.score for record in annotator.workspace.suggestions.records] == [pytest.approx(0.99)]


def test_rejecting_and_removing_end_a_track(annotator):
    annotator.press_shortcuts("Shift+D")
    go_to_plane(annotator, 3)
    for y, key in ((20, "Shift+Y"), (65, "Shift+Del")):
        annotator.app.move_mouse(annotator.view, annotator.view.map_pixel_to_widget(38, y).toPoint())
        annotator.press_shortcuts(key)
    assert list_label_distances(annotator, 1) == list_label_distances(annotator, 2) == [0, 1, 2, None, None, None]
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z")
    assert list_label_distances(annotator, 1) == list_label_distances(annotator, 2) == [0, 1, 2, 3, 4, 5]


def test_following_asks_before_downloading_and_interpolation_needs_no_model(annotator, empty_hub_cache, monkeypatch):
    monkeypatch.setattr("segstudio.engine.propagation.tracker.PROPAGATION_MODELS", (SAM_MODEL,))
    annotator.press_shortcuts("Shift+D")
    dialog = annotator.app.get_dialog()
    assert "Following objects needs 1 model" in dialog.text()
    dialog.reject()
    annotator.app.activate_window()
    go_to_plane(annotator, 3)
    annotator.press_shortcuts("X")
    annotator.draw_stroke((28, 10), (47, 29))
    annotator.press_shortcuts("Shift+I")
    assert list_label_distances(annotator, 1) == [0, 10, 10, 0, None, None]
    assert not FakeTracker.tracked_planes


def test_export_dialog_counts_unaccepted_suggestions_and_clears_outdated_receipt(annotator):
    app = annotator.app
    annotator.press_shortcuts("Shift+D", "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    assert dialog.suggestion_label.isVisible()
    assert dialog.suggestion_label.text().startswith("Without 10 suggestions")
    assert not dialog.include_review_checkbox.isVisible()
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    assert dialog.message_label.text().startswith("Wrote 2 objects")
    app.select_item(dialog.format_box, "YOLO")
    assert not dialog.message_label.isVisible()
    dialog.reject()
    app.activate_window()
    annotator.press_shortcuts("Ctrl+Shift+Y", "Ctrl+E")
    assert not app.get_dialog(ObjectExportDialog).suggestion_label.isVisible()


def test_done_in_the_filmstrip_leaves_frames_with_only_suggestions_unfinished(annotator):
    annotator.press_shortcuts("Shift+D")
    annotator.workspace.filmstrip.commands.set_status([STACK], "done")
    annotator.app.wait_until_idle()
    project = annotator.workspace.project_controller.project
    assert [project.get_image_status(ImageKey(STACK, plane)) for plane in range(6)] == ["done"] + ["todo"] * 5
    assert "Left 5 images" in annotator.app.window.status_bar.message_label.text()


@pytest.mark.parametrize(
    ("shortcut", "expected_message"),
    [("Ctrl+Return", "have 2 suggestions"), ("Ctrl+Shift+Return", "have 2 suggestions"), ("Ctrl+Shift+Y", "Left 10")],
)
def test_suggestions_of_a_hidden_class_are_reported_and_stay_pending(annotator, shortcut, expected_message):
    annotator.press_shortcuts("Shift+D")
    annotator.workspace.panel.class_list.toggle_flag("is_hidden")
    annotator.press_shortcuts(shortcut)
    assert expected_message in annotator.app.window.status_bar.message_label.text()
    assert list_label_distances(annotator, 1) == [0, 1, 2, 3, 4, 5]


def test_new_class_of_an_object_reaches_the_suggestions_of_its_track_in_one_undo_step(annotator):
    annotator.press_shortcuts("Shift+D")
    go_to_plane(annotator, 0)
    annotator.add_class("debris")
    controller = annotator.workspace.project_controller
    project, [record, _] = controller.project, controller.annotation.objects

    def get_class_names():
        suggestions = list_pending_suggestions(project, project.image_records[ImageKey(STACK, 4)])
        return {item.track_id == record.track_id: project.classes[item.class_id].name for item in suggestions}

    annotator.editor.select_objects([record.id], is_explicit=True)
    annotator.press_shortcuts("2")
    assert get_class_names() == {True: "debris", False: "cell"}
    annotator.press_shortcuts("Ctrl+Z")
    assert get_class_names() == {True: "cell", False: "cell"}


def test_class_of_one_frame_is_reported_and_can_be_applied_to_the_whole_track(annotator):
    annotator.press_shortcuts("Shift+D", "Ctrl+Shift+Y")
    go_to_plane(annotator, 0)
    annotator.add_class("debris")
    controller = annotator.workspace.project_controller
    project, [record, _] = controller.project, controller.annotation.objects
    debris_id = project.ordered_classes[-1].id
    frame_count = len(+project.image_object_counts)
    annotator.editor.select_objects([record.id], is_explicit=True)
    annotator.press_shortcuts("2")
    expected_message = f"Changed this frame only. Shift+T changes the track's {frame_count - 1} other objects."
    annotator.app.qtbot.waitUntil(lambda: annotator.app.window.status_bar.message_label.text() == expected_message)
    assert project.class_counts[debris_id] == 1
    annotator.press_shortcuts("Shift+T")
    objects = [item for image in project.image_records.values() for item in project.get_annotation(image).objects]
    assert [item.track_id for item in objects if item.class_id == debris_id] == [record.track_id] * frame_count
    annotator.press_shortcuts("Ctrl+Z")
    assert project.class_counts[debris_id] == 1


def test_rejecting_reports_the_later_suggestions_that_it_deletes(annotator):
    annotator.press_shortcuts("Shift+D")
    go_to_plane(annotator, 3)
    annotator.app.move_mouse(annotator.view, annotator.view.map_pixel_to_widget(38, 20).toPoint())
    annotator.press_shortcuts("Shift+Y")
    expected_message = "Ended the track, without its 2 later suggestions. Ctrl+Z takes that back."
    annotator.app.qtbot.waitUntil(lambda: annotator.app.window.status_bar.message_label.text() == expected_message)


def test_object_that_is_deleted_and_drawn_again_rejoins_its_track(annotator):
    annotator.press_shortcuts("Shift+D", "Ctrl+Shift+Y")
    go_to_plane(annotator, 3)
    controller = annotator.workspace.project_controller
    [record] = controller.annotation.find_objects_at(38, 20)
    annotator.editor.select_objects([record.id], is_explicit=True)
    annotator.press_shortcuts("Del", "Ctrl+Z", "Ctrl+Y", "X")
    annotator.draw_stroke((28, 10), (47, 29))
    assert list_label_distances(annotator, record.track_id) == [0] * 6
    annotator.press_shortcuts("Ctrl+Z")
    annotator.add_class("debris")
    annotator.draw_stroke((28, 10), (47, 29))
    assert list_label_distances(annotator, record.track_id) == [0, 0, 0, None, 0, 0]
    annotator.editor.select_objects([controller.annotation.objects[-1].id], is_explicit=True)
    annotator.press_shortcuts("1")
    assert list_label_distances(annotator, record.track_id) == [0] * 6
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z")
    annotator.draw_stroke((70, 35), (80, 45))
    assert controller.annotation.objects[-1].track_id is None
    assert not annotator.app.window.status_bar.message_label.text().startswith("Undid")


def test_removing_an_accepted_backward_track_keeps_the_label_that_it_came_from(annotator):
    annotator.press_shortcuts("Ctrl+A", "Del")
    go_to_plane(annotator, 4)
    annotator.press_shortcuts("X")
    left, top, right, bottom = Mask.from_array(create_square(4, 0)).box
    annotator.draw_stroke((left, top), (right - 1, bottom - 1))
    annotator.press_shortcuts("I", "Esc", "Shift+A", "Ctrl+Shift+Y")
    go_to_plane(annotator, 2)
    annotator.press_shortcuts("Ctrl+A", "Shift+Del")
    assert list_label_distances(annotator, 1) == [None, None, None, 0, 0, None]


def test_object_that_is_drawn_in_the_wrong_class_replaces_its_suggestion_once_it_is_corrected(annotator):
    annotator.press_shortcuts("Shift+D")
    go_to_plane(annotator, 3)
    annotator.add_class("debris")
    annotator.press_shortcuts("X")
    annotator.draw_stroke((28, 10), (47, 29))
    controller = annotator.workspace.project_controller
    annotator.editor.select_objects(controller.annotation.ids.tolist(), is_explicit=True)
    annotator.press_shortcuts("1")
    assert list_label_distances(annotator, 1) == [0, 1, 2, 0, 1, 2]
    assert controller.project.pending_suggestion_counts[controller.image_record.id] == 1


def test_only_the_largest_part_of_a_split_object_stays_in_its_track(annotator):
    annotator.press_shortcuts("Shift+D", "Ctrl+Shift+Y")
    go_to_plane(annotator, 3)
    annotator.press_shortcuts("K")
    annotator.draw_stroke((33, 3), (33, 36))
    annotator.app.wait_until_idle()
    objects = annotator.workspace.project_controller.annotation.find_objects_in_box((0, 0, 100, 35))
    assert [record.track_id for record in sorted(objects, key=lambda record: -record.mask.area)] == [1, None]


def test_object_that_is_drawn_before_the_old_one_is_deleted_takes_its_track(annotator):
    annotator.press_shortcuts("Shift+D", "Ctrl+Shift+Y")
    go_to_plane(annotator, 3)
    controller = annotator.workspace.project_controller
    annotator.press_shortcuts("Ctrl+Shift+V")
    [old_record], object_count = controller.annotation.find_objects_at(38, 20), len(controller.annotation.objects)
    assert object_count == 2
    annotator.press_shortcuts("X")
    annotator.draw_stroke((28, 10), (47, 29))
    annotator.editor.select_objects([old_record.id], is_explicit=True)
    annotator.press_shortcuts("Del")
    [record] = controller.annotation.find_objects_at(38, 20)
    assert (record.track_id, record.id > old_record.id) == (old_record.track_id, True)
