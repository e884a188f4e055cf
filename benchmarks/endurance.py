"""Memory over an hour of labelling with the published models: python -m benchmarks.endurance [IMAGES].

Each image gets Smart select clicks on its objects, brush strokes and an undo. Every fourth also gets suggestions, which
are accepted, and a visit to Review. Memory outside the bounded caches must be constant after the first quarter.
"""

import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from benchmarks.labelled_sets import load_coco_groups
from benchmarks.monkey import create_qtbot, print_row

_CLICK_COUNT, _STROKE_COUNT = 6, 6
_IMAGES_PER_SUGGESTION = 4
_MAX_GROWTH_FRACTION = 0.1
_POLL_SECONDS = 0.02


class _Labeller:
    """Labels through mouse and key events, and counts each as an action."""

    def __init__(self, app):
        from tests.annotate_driver import AnnotateDriver

        self._app, self._driver = app, AnnotateDriver(app)
        self.action_count = self.accepted_count = 0

    def press_shortcuts(self, *shortcuts):
        self._driver.press_shortcuts(*shortcuts)
        self.action_count += len(shortcuts)

    def label_image(self, points, with_suggestions):
        """Label the objects at `points`, each an (x, y), and finish the image."""
        self.press_shortcuts("C")
        for point in points:
            self._draw_stroke(point)
            self.press_shortcuts("Return")
        self.press_shortcuts("Tab", "B")
        for index in range(_STROKE_COUNT):
            x, y = points[index % len(points)]
            self._draw_stroke((x, y), (x + 3 * index, y + 5))
        self.press_shortcuts("Ctrl+Z", "Ctrl+Z", "Ctrl+Y", "Esc")
        if with_suggestions:
            self.press_shortcuts("R")
            self._driver.workspace.suggestion_bar.score_slider.setValue(10)
            self.accepted_count += len(self._driver.workspace.suggestions.records)
            self.press_shortcuts("Shift+R", "Ctrl+Z", "Ctrl+Y", "Shift+F4", "F4")
        assert self._app.state.view_state.is_annotating
        assert self._driver.workspace.project_controller.annotation.objects
        self.press_shortcuts("Ctrl+Return")

    def _draw_stroke(self, *points):
        self._driver.draw_stroke(*points)
        self._app.wait_until_idle()
        self.action_count += 1


def _sleep_until_idle(app):
    """Process events until the window is idle. QtBot's wait would take a core from the models."""
    QApplication.processEvents()
    while not app.window.is_idle:
        time.sleep(_POLL_SECONDS)
        QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def _copy_images(directory, image_count):
    """Copy `image_count` COCO images into `directory`, and return for each a point on up to _CLICK_COUNT objects."""
    masks_by_path = defaultdict(list)
    for group in load_coco_groups():
        masks_by_path[group.image.load_image.args[0]] += group.image.masks
    directory.mkdir()
    point_lists = []
    for index, path in enumerate(sorted(masks_by_path, key=lambda path: -len(masks_by_path[path]))[:image_count]):
        shutil.copy(path, directory / f"{index}.jpg")
        masks = sorted(masks_by_path[path], key=lambda mask: -mask.area)[:_CLICK_COUNT]
        point_lists.append([_find_middle_pixel(mask) for mask in masks])
    return point_lists


def _find_middle_pixel(mask):
    y, x = np.argwhere(mask.to_array(mask.box))[mask.area // 2].tolist()
    return mask.box[0] + x, mask.box[1] + y


def _measure_memory(window):
    from tests.monkey.invariants import measure_resource_usage

    usage = measure_resource_usage(window)
    names = "cached MiB", "other MiB", "threads", "QObjects", "Images", "Python objects"
    return {name: usage[name] for name in names}


def run_benchmark(image_count=60):
    with (
        tempfile.TemporaryDirectory() as directory,
        patch("segstudio.engine.runtime.array_cache.get_cache_directory", lambda: Path(directory)),
        patch("tests.driver.Driver.wait_until_idle", _sleep_until_idle),
    ):
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=str(Path(directory) / "settings"))
        from segstudio.engine.pretrained.download import download_model_if_needed
        from segstudio.engine.suggestion.models import SUGGESTION_MODELS
        from tests.driver import Driver

        for model in SUGGESTION_MODELS:
            download_model_if_needed(model, None)
        point_lists, rows = _copy_images(Path(directory) / "images", image_count), []
        app = Driver(create_qtbot(), Path(directory) / "images", cutout_backend="sam")
        labeller = _Labeller(app)
        labeller.press_shortcuts("F4")
        for image_number, points in enumerate(point_lists, 1):
            labeller.label_image(points, image_number % _IMAGES_PER_SUGGESTION == 0)
            counts = {"images": image_number, "actions": labeller.action_count, "accepted": labeller.accepted_count}
            rows.append({**counts, "CPU s": round(time.process_time()), **_measure_memory(app.window)})
            print_row(rows[-1], with_header=len(rows) == 1)
        app.close_window()
    _, second_quarter, _, last_quarter = map(np.median, np.array_split([row["other MiB"] for row in rows], 4))
    print(f"Outside the caches: {second_quarter:,.0f} MiB in the second quarter, {last_quarter:,.0f} in the last.")
    if last_quarter > (1 + _MAX_GROWTH_FRACTION) * second_quarter:
        sys.exit(1)


if __name__ == "__main__":
    run_benchmark(*map(int, sys.argv[1:]))
