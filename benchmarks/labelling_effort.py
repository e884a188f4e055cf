"""The clicks and key presses with which a simulated user labels the grapes, with suggestions and without.

The user sends input events to the main window, and judges by the data set's labels: an object or a suggestion is
correct at an IoU above 0.5. The window is offscreen unless QT_QPA_PLATFORM is set. The user never waits for
relearning, which runs concurrently, so the figures vary slightly between runs.
"""

import os
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest

from benchmarks.data import DATA_DIRECTORY
from benchmarks.labelled_sets import load_label_images
from benchmarks.window import WindowHarness
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import ImageKey, ImageStatus
from segstudio.engine.cutout.training.click_simulator import simulate_click
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.suggestion.matching import match_masks
from segstudio.engine.suggestion.models import SUGGESTION_MODELS
from segstudio.gui.annotate.tools.cutout_controller import ClickAction

_DATA_SET = "few-shot/grapes"
_TRAINING_COUNT, _MAX_CORRECTION_COUNT, _MIN_IOU = 5, 5, 0.5
_WINDOW_SIZE = (1280, 720)
_TIMEOUT_SECONDS = 300
_LEFT_BUTTON, _RIGHT_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
_NO_MODIFIER, _SHIFT_MODIFIER = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier
_ACTION_NAMES = ("rejections", "first_clicks", "corrections", "keys")


def _match_single_class(masks, true_masks):
    return match_masks(masks, [0] * len(masks), true_masks, [0] * len(true_masks))


def _compute_best_iou(true_mask, masks):
    return max(map(true_mask.compute_iou, masks), default=0)


class SimulatedUser:
    """Labels the images of `directory` in the window of `harness`. `counts` holds the current image's actions."""

    def __init__(self, harness, directory):
        self.harness, self.workspace, self.counts = harness, harness.window.workspace, Counter()
        harness.window.open_controller.open_path(directory)
        harness.wait_until_idle()
        self.press_shortcut("I")
        self.press_shortcut("C")
        harness.wait_until_idle()
        assert self.workspace.editor.options.cutout_backend == "sam"
        self.counts.clear()

    @property
    def object_masks(self):
        return [record.mask for record in self.workspace.project_controller.annotation.objects]

    @property
    def suggested_masks(self):
        return [record.mask for record in self.workspace.suggestions.records]

    def wait_until(self, predicate):
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        self.harness.app.processEvents()
        while not predicate():
            if time.monotonic() > deadline:
                raise TimeoutError(f"The window did not reach the expected state in {_TIMEOUT_SECONDS} s.")
            time.sleep(0.005)
            self.harness.app.processEvents()

    def press_shortcut(self, shortcut):
        combination = QKeySequence(shortcut)[0]
        QTest.keyClick(self.harness.window.windowHandle(), combination.key(), combination.keyboardModifiers())
        self.counts["keys"] += 1
        self.harness.app.processEvents()

    def click_pixel(self, action_name, pixel, button=_LEFT_BUTTON, modifier=_NO_MODIFIER):
        """Click the image's `pixel`, count that under `action_name`, and wait for the resulting mask."""
        view = self.workspace.canvas.view
        QTest.mouseClick(view, button, modifier, view.map_pixel_to_widget(*pixel).toPoint())
        self.counts[action_name] += 1
        self.wait_until(lambda: not self.workspace.cutout_controller.is_busy)

    def label_image(self, name, true_masks, finish_shortcut):
        """Label and finish the image `name` once it is displayed, and return its counts."""
        controller, commands = self.workspace.project_controller, self.workspace.suggestion_commands
        image_key = ImageKey(name)
        self.wait_until(lambda: controller.image_key == image_key)
        self.wait_until(lambda: not commands.run_controller.is_displayed_image_due)
        self._reject_wrong_suggestions(true_masks)
        for true_mask in true_masks:
            if _compute_best_iou(true_mask, self.object_masks + self.suggested_masks) <= _MIN_IOU:
                self._add_object(true_mask)
        self.press_shortcut(finish_shortcut)
        assert controller.project.get_image_status(image_key) == ImageStatus.DONE, f"{name} is unfinished."
        masks = [record.mask for record in controller.project.get_annotation_by_key(image_key).objects]
        counts, self.counts = self.counts, Counter()
        counts.update(
            true_objects=len(true_masks),
            objects=len(masks),
            correct_objects=int(_match_single_class(masks, true_masks).sum()),
            iou_sum=sum(_compute_best_iou(true_mask, masks) for true_mask in true_masks),
        )
        return counts

    def _find_click(self, expected_mask, mask=EMPTY_MASK):
        """Return (x, y, include) deepest inside the larger error of `mask`, or None if it equals `expected_mask`."""
        image = self.harness.state.image_state.image
        box = 0, 0, image.width, image.height
        return simulate_click(expected_mask.to_array(box), mask.to_array(box))

    def _reject_wrong_suggestions(self, true_masks):
        masks = self.suggested_masks
        is_correct = _match_single_class(masks, true_masks)
        self.counts.update(suggestions=len(masks), correct_suggestions=int(is_correct.sum()))
        wrong_masks = [mask for mask, is_match in zip(masks, is_correct, strict=True) if not is_match]
        for mask in sorted(wrong_masks, key=lambda mask: mask.area):
            # A click hits the smallest suggestion at its pixel.
            smaller_masks = (other for other in self.suggested_masks if other.area < mask.area)
            if click := self._find_click(mask - Mask.from_union(smaller_masks)):
                self.click_pixel("rejections", click[:2], _RIGHT_BUTTON)

    def _add_object(self, true_mask):
        """Click the part of `true_mask` that nothing covers, and correct the result until its IoU is sufficient."""
        editor = self.workspace.editor
        free_mask = true_mask - Mask.from_union(self.object_masks + self.suggested_masks)
        if (click := self._find_click(free_mask)) is None:
            return
        if self.workspace.cutout_controller.get_click_action(click[:2]) is not ClickAction.START:
            self.press_shortcut("Return")
        self.click_pixel("first_clicks", click[:2])
        for _ in range(_MAX_CORRECTION_COUNT):
            mask = editor.target_object.mask if editor.target_object else EMPTY_MASK
            if true_mask.compute_iou(mask) > _MIN_IOU:
                break
            if (click := self._find_click(free_mask | (true_mask & mask), mask)) is None:
                break
            button, modifier = (_LEFT_BUTTON, _SHIFT_MODIFIER) if click[2] else (_RIGHT_BUTTON, _NO_MODIFIER)
            self.click_pixel("corrections", click[:2], button, modifier)


def label_images(indices, first_suggested_index=None):
    """Label copies of the images with `indices` in a new window, and return the counts of each.

    Suggestions are used from `first_suggested_index`, or never if it is None.
    """
    paths, images = sorted((DATA_DIRECTORY / _DATA_SET).glob("*.jpg")), load_label_images(f"{_DATA_SET}/*")
    with tempfile.TemporaryDirectory() as parent_directory:
        os.environ["SEGSTUDIO_SETTINGS"] = parent_directory
        (directory := Path(parent_directory) / "grapes").mkdir()
        for index in indices:
            shutil.copyfile(paths[index], directory / paths[index].name)
        harness = WindowHarness()
        harness.window.resize(*_WINDOW_SIZE)
        QTest.qWaitForWindowActive(harness.window)
        user, rows, finish_shortcut = SimulatedUser(harness, directory), [], "Ctrl+Return"
        for index in indices:
            name = paths[index].name
            if index == first_suggested_index:
                user.wait_until(lambda name=name: user.workspace.project_controller.image_key == ImageKey(name))
                user.press_shortcut("Ctrl+Shift+R")
                finish_shortcut = "Ctrl+Shift+Return"
            rows.append(user.label_image(name, images[index].masks, finish_shortcut))
            print_counts(name, rows[-1:])
        harness.window.close()
        harness.window.shut_down()
    return rows


def print_counts(title, rows):
    """Print the totals of `rows`. The mean IoU is over the true objects, each with its best match."""
    total = sum(rows, Counter())
    text = (
        f"{title}: {sum(total[name] for name in _ACTION_NAMES)} actions "
        f"({', '.join(f'{total[name]} {name}' for name in _ACTION_NAMES)}) for {total['true_objects']} objects; "
        f"F1 {2 * total['correct_objects'] / (total['objects'] + total['true_objects']):.3f}, "
        f"mean IoU {total['iou_sum'] / total['true_objects']:.3f}"
    )
    if total["suggestions"]:
        text += (
            f"; {total['suggestions']} suggestions, precision {total['correct_suggestions'] / total['suggestions']:.2f}"
            f", recall {total['correct_suggestions'] / total['true_objects']:.2f}"
        )
    print(text, flush=True)


def run_benchmark():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    for model in SUGGESTION_MODELS:
        download_model_if_needed(model, None)
    indices = range(len(list((DATA_DIRECTORY / _DATA_SET).glob("*.jpg"))))
    suggested_rows = label_images(indices, _TRAINING_COUNT)
    # The training images are labelled with Smart select alone in both arms.
    manual_rows = suggested_rows[:_TRAINING_COUNT] + label_images(indices[_TRAINING_COUNT:])
    middle = (_TRAINING_COUNT + len(indices)) // 2
    for start, stop in (
        (0, len(indices)),
        (_TRAINING_COUNT, len(indices)),
        (_TRAINING_COUNT, middle),
        (middle, len(indices)),
    ):
        print_counts(f"images {start}-{stop - 1}, Suggest", suggested_rows[start:stop])
        print_counts(f"images {start}-{stop - 1}, Smart select", manual_rows[start:stop])
