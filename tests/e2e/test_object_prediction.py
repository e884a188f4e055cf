"""Predicting objects from a few labelled strokes, for one image and for its directory."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.views.panel_table import LOCKED_COLUMN
from segstudio.services.prediction.apply_predictions import BatchPrediction
from segstudio.services.prediction.training_data import TrainingSetBuilder
from segstudio.services.suggestion.edits import list_pending_suggestions
from tests.annotate_driver import AnnotateDriver
from tests.sample_images import create_disc_image

TRUTH = create_disc_image(150, 200)[1]
# Disc 6 is darker than the others, so a background stroke on it can exclude it from the prediction.
PIXELS = np.array([60, 190, 190, 190, 190, 190, 165], np.uint8)[TRUTH]


@pytest.fixture
def image_directory(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    Image.fromarray(PIXELS[::-1]).convert("RGB").save(tmp_path / "b.png")
    Image.fromarray(PIXELS[:, ::-1]).save(tmp_path / "c.png")
    return tmp_path


@pytest.fixture
def annotator(launch, image_directory):
    annotator = AnnotateDriver(launch(image_directory))
    annotator.press_shortcuts("Shift+B", "B")
    annotator.add_class("cell")
    return annotator


def paint_stroke(annotator, key, *points):
    """Paint one object through `points`, in the class whose shortcut is `key` ("0" is background)."""
    annotator.press_shortcuts(key)
    annotator.draw_stroke(*points)
    annotator.press_shortcuts("Return")


def paint_training_strokes(annotator):
    paint_stroke(annotator, "1", (30, 40), (42, 40))
    paint_stroke(annotator, "0", (10, 76), (190, 76))


def get_predicted_discs(annotator):
    """Return the labels in TRUTH of which more than 90% is predicted as foreground."""
    prediction = annotator.workspace.prediction_controller.prediction
    foreground = prediction.classes[prediction.regions.partition.base] > 0
    return [label for label in range(7) if foreground[label == TRUTH].mean() > 0.9]


def read_cell_masks(image_directory, name, plane=0):
    with segstudio.open_project(image_directory) as project:
        return [obj.mask for obj in project.objects(name, plane) if obj.class_name == "cell"]


def read_suggested_masks(annotator, *image_key):
    project = annotator.workspace.project_controller.project
    records = list_pending_suggestions(project, project.image_records.get(ImageKey(*image_key)))
    return [record.mask.to_array((0, 0, 200, 150)) for record in records if record.score >= 0.5]


def test_accepted_prediction_goes_around_locked_stroke(annotator):
    paint_stroke(annotator, "1", (30, 40), (42, 40))
    controller = annotator.workspace.project_controller
    annotator.app.click_cell(annotator.workspace.object_list, 0, LOCKED_COLUMN)
    [locked] = controller.annotation.objects
    paint_stroke(annotator, "0", (10, 76), (190, 76))
    annotator.press_shortcuts("Shift+R")
    first, _, *predicted = controller.annotation.objects
    assert first == locked
    assert len(predicted) == 6
    assert not any(record.mask & locked.mask for record in predicted)


def test_prediction_learns_from_correction_and_is_accepted_in_one_undo_step(annotator, image_directory):
    prediction_bar, predictor = annotator.workspace.prediction_bar, annotator.workspace.prediction_controller

    # A prediction needs one object stroke and one background stroke.
    assert "each class" in prediction_bar.status_label.text()
    assert not prediction_bar.accept_button.isEnabled()
    paint_stroke(annotator, "1", (30, 40), (42, 40))
    assert "some background" in prediction_bar.status_label.text()
    x, y = annotator.view.map_pixel_to_widget(100, 40).toPoint().toTuple()
    paint_stroke(annotator, "0", (10, 76), (190, 76))
    assert get_predicted_discs(annotator) == [1, 2, 3, 4, 5, 6]
    red, _, blue = annotator.app.grab_view(annotator.view)[y, x - 14 : x + 14].astype(int).T
    assert 0.2 < np.mean(red > blue + 50) < 0.7, "the prediction overlay must be hatched"

    # A background stroke on disc 6 removes it from the prediction.
    paint_stroke(annotator, "0", (150, 111), (178, 111))
    assert get_predicted_discs(annotator) == [1, 2, 3, 4, 5]

    # Accepting creates one object per disc, keeps the strokes, and is one undo step.
    masks_before, initial_prediction = annotator.masks, predictor.prediction
    annotator.app.click_widget(prediction_bar.accept_button)
    annotator.app.wait_until_idle()
    cell_masks = read_cell_masks(image_directory, "a.png")
    assert sorted(TRUTH[mask].max() for mask in cell_masks) == [1, 2, 3, 4, 5]
    assert np.mean(np.sum(cell_masks, axis=0) != np.isin(TRUTH, range(1, 6))) < 0.01
    assert any(mask[masks_before[0]].all() for mask in cell_masks)
    assert np.array_equal(annotator.masks[:2], masks_before[1:])
    assert np.array_equal(predictor.prediction.classes, initial_prediction.classes), (
        "accepted objects must not be used for training"
    )
    annotator.press_shortcuts("Shift+R")
    assert "adds nothing" in annotator.app.window.status_bar.message_label.text()
    annotator.press_shortcuts("Ctrl+Z")
    assert np.array_equal(annotator.masks, masks_before)

    # The next image gets its own prediction; a finished image gets none.
    annotator.press_shortcuts("Ctrl+Shift+Z", "Ctrl+Return")
    assert predictor.prediction.regions is not initial_prediction.regions
    annotator.press_shortcuts("Shift+R", "A")
    assert (len(read_cell_masks(image_directory, "b.png")), predictor.prediction) == (5, None)
    assert "finished" in prediction_bar.status_label.text()


def test_directory_prediction_is_idempotent_and_keeps_user_objects(annotator, image_directory):
    # Add an unreadable file, a stack and an image with other channels; finish c.png, then delete it.
    (image_directory / "d.png").write_text("not an image")
    tifffile.imwrite(
        image_directory / "e.tif", np.stack([PIXELS, PIXELS]).astype(np.uint16) * 257, photometric="minisblack"
    )
    tifffile.imwrite(image_directory / "f.tif", np.stack([PIXELS] * 5), imagej=True, metadata={"axes": "CYX"})
    annotator.rescan_directory()
    project = annotator.workspace.project_controller.project
    annotator.press_shortcuts("D", "D", "Ctrl+Return")
    annotator.workspace.navigator.go_to_image(ImageKey("a.png"))
    annotator.app.wait_until_idle()
    (image_directory / "c.png").unlink()
    paint_training_strokes(annotator)
    assert "not 1 changed or missing" in annotator.workspace.prediction_bar.status_label.text()
    user_masks = annotator.masks

    # A cancelled prediction changes nothing.
    annotator.app.press_shortcut("Ctrl+Shift+R")
    annotator.app.click_widget(annotator.app.window.status_bar.cancel_button)
    annotator.app.wait_until_idle()
    assert project.compute_file_statuses() == {"a.png": "todo", "c.png": "empty"}

    # A second prediction gives the same suggestions, and each reports the two unusable files.
    for _ in range(2):
        annotator.press_shortcuts("Ctrl+Shift+R")
        message_box = annotator.app.get_dialog()
        assert "d.png" in message_box.text()
        assert "f.tif has other channels" in message_box.text()
        message_box.accept()
        annotator.app.activate_window()
        assert read_cell_masks(image_directory, "b.png") == [], "a suggestion must not be an object"
        assert [
            len(read_suggested_masks(annotator, *image_key)) for image_key in (["b.png"], ["e.tif", 0], ["e.tif", 1])
        ] == [6, 6, 6]
    assert np.mean(np.sum(read_suggested_masks(annotator, "b.png"), axis=0) != (TRUTH[::-1] > 0)) < 0.01
    assert np.array_equal(annotator.masks, user_masks)
    assert [
        training_image.image_record.path
        for training_image in annotator.workspace.prediction_controller.builder.select_training_images(None)
    ] == [
        "c.png",
        "a.png",
    ]

    # Each prediction is one undo step.
    annotator.press_shortcuts("Ctrl+Z", "Ctrl+Z")
    assert project.compute_file_statuses() == {"a.png": "todo", "c.png": "empty"}
    assert read_suggested_masks(annotator, "b.png") == []


def test_directory_prediction_skips_image_edited_by_user(annotator, image_directory):
    paint_training_strokes(annotator)
    annotator.press_shortcuts("Ctrl+Shift+R", "D")

    # Edit b.png after the prediction is computed and before it is applied.
    controller = annotator.workspace.project_controller
    training_set_builder = annotator.workspace.prediction_controller.builder
    prediction = BatchPrediction.from_paths(training_set_builder, ["b.png", "c.png"], None).compute_predictions(
        None, RunContext()
    )
    paint_stroke(annotator, "0", (150, 39), (178, 39))
    corrected_masks = annotator.masks
    assert (
        controller.apply_edit("Predict", prediction.apply_changes)
        == "Made 6 suggestions on 1 image. Left 1 begun image alone."
    )
    annotator.press_shortcuts("Ctrl+Shift+R")
    assert np.array_equal(annotator.masks, corrected_masks)
    assert len(read_suggested_masks(annotator, "c.png")) == 5, "the correction must be used for training"
    assert [
        training_image.image_record.path
        for training_image in TrainingSetBuilder(controller.project).select_training_images(controller.image_record)
    ] == ["a.png", "b.png"]
