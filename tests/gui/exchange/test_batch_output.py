"""Tests of the window with unreadable directories, a second batch into one output directory, and steps."""

import csv

import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QMessageBox

from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe
from tests.annotate_driver import AnnotateDriver
from tests.counting_images import RECIPE, write_image
from tests.faults import deny_listing
from tests.sample_images import load_sample_pixels


@pytest.fixture
def day_directories(tmp_path):
    for index, name in enumerate(("day1/a.png", "day2/a.png", "day2/locked/b.png")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.roll(load_sample_pixels(step=8), 9 * index, axis=1)).save(tmp_path / name)
    return tmp_path / "day1", tmp_path / "day2"


def test_filmstrip_reports_unreadable_directory_once(launch, day_directories, monkeypatch):
    app = launch(day_directories[0])
    deny_listing(monkeypatch, day_directories[1] / "locked")
    errors = []
    app.state.notifier.error_reported.connect(errors.append)
    app.window.open_controller.open_path(day_directories[1])
    app.qtbot.waitUntil(lambda: bool(errors))
    app.get_dialog(QMessageBox).accept()
    app.wait_until_idle()
    (annotator := AnnotateDriver(app)).rescan_directory()
    assert list(map(str, errors)) == [f"Cannot read the folder {day_directories[1] / 'locked'}: Permission denied."]
    assert annotator.workspace.navigator.listing.paths == ["a.png"]


def test_batch_dialog_keeps_earlier_batch_and_reports_unreadable_directory(launch, day_directories, monkeypatch):
    app = launch(day_directories[0])
    deny_listing(monkeypatch, day_directories[1] / "locked")
    app.press_shortcut("Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    for directory in day_directories:
        dialog.input_field.setText(str(directory))
        app.click_widget(dialog.confirm_button)
        app.wait_until_idle()
    assert "locked: Permission denied" in dialog.details_box.toPlainText()
    rows = csv.DictReader((day_directories[0] / "results/summary.csv").read_text("utf-8-sig").splitlines())
    assert {row["image"]: row["source"] for row in rows} == {
        "a.png": str(day_directories[0] / "a.png"),
        "day2/a.png": str(day_directories[1] / "a.png"),
    }
    assert np.array_equal(
        Image.open(day_directories[0] / "results/a_labels.png"), app.state.comparison.active_pane.run.result.labels
    )


def test_batch_dialog_repeats_steps_of_active_pane(launch, tmp_path):
    app = launch(write_image(tmp_path / "cells/a.tif").parent)
    app.state.comparison.set_recipe(recipe := Recipe.from_data(RECIPE))
    app.wait_until_idle()
    app.press_shortcut("Ctrl+Shift+B")
    app.click_widget(app.get_dialog(BatchDialog).confirm_button)
    app.wait_until_idle()
    [row] = csv.DictReader((tmp_path / "cells/results/summary.csv").read_text("utf-8-sig").splitlines())
    assert (row["count"], row["count_positive"]) == ("5", "2")
    assert read_recipe(tmp_path / "cells/results/recipe.toml") == recipe
