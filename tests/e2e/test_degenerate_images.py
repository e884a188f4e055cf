"""Extreme pixel values and blank fields in the window, batches and prediction."""

import csv

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPoint

from segstudio.core.image import Image
from segstudio.engine.prediction.region_features import get_region_features
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.recipe import Recipe
from tests.blank_fields import BLANK_FIELDS
from tests.extreme_images import LEVEL_PAIRS, MASK, create_two_level_image

BLANK_FIELD = BLANK_FIELDS["gaussian 16-bit"](np.random.default_rng(0), (100, 120))


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_window_displays_and_measures_extreme_values(launch, tmp_path):
    paths = [tmp_path / f"{index}.tif" for index in range(len(LEVEL_PAIRS))]
    for path, levels in zip(paths, LEVEL_PAIRS.values(), strict=True):
        tifffile.imwrite(path, create_two_level_image(levels))
    app = launch(paths[0])
    app.show_recipes(Recipe("kmeans"))
    app.press_shortcut("F3")
    for path in paths:
        app.window.open_controller.open_path(path)
        app.wait_until_idle()
        app.click_pixel(0, 18, 15)
        app.wait_until_idle()
        assert np.array_equal(app.state.comparison.active_pane.run.result.labels, MASK + 1)
        assert app.state.comparison.active_pane.run.stats["std_grey"].tolist() == [0, 0]
        plot = app.window.image_panel.histogram_plot
        assert plot.levels.counts[plot.levels.counts > 0].tolist() == [(~MASK).sum(), MASK.sum()]
        app.drag_mouse(plot, QPoint(8, 20), QPoint(40, 20))
        app.wait_until_idle()
        app.window.grab()


def test_explain_accepts_nearly_constant_image(launch, tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", create_two_level_image(LEVEL_PAIRS["one ulp"]))
    app = launch(tmp_path / "image.tif")
    app.press_shortcut("Ctrl+I")
    tabs = app.window.explain_panel.tabs
    errors = []
    app.state.notifier.error_reported.connect(errors.append)
    for method in METHODS:
        app.show_recipes(Recipe(method))
        app.click_pixel(0, 18, 15)
        for index in range(tabs.count()):
            if tabs.isTabVisible(index):
                tabs.setCurrentIndex(index)
                app.wait_until_idle()
                app.window.explain_panel.grab()
    assert errors == []


@pytest.mark.parametrize("levels", LEVEL_PAIRS.values(), ids=LEVEL_PAIRS)
def test_prediction_features_match_rescaled_image(levels):
    actual, expected = (
        get_region_features(Image(create_two_level_image(pair)), RunContext())
        for pair in (levels, np.array([0.0, 1.0]))
    )
    assert np.array_equal(actual.partition.base, expected.partition.base)
    assert np.array_equal(actual.features, expected.features)


def test_batch_counts_extreme_values_and_blank_field(cli, tmp_path):
    (input_directory := tmp_path / "images").mkdir()
    tifffile.imwrite(input_directory / "blank.tif", BLANK_FIELD)
    for index, levels in enumerate(LEVEL_PAIRS.values()):
        tifffile.imwrite(input_directory / f"extreme{index}.tif", create_two_level_image(levels))
    assert cli("run images --out results --method watershed --jobs 1")[0] == 0
    assert [row["count"] for row in read_csv_rows(tmp_path / "results" / "summary.csv")] == ["0"] + ["1"] * len(
        LEVEL_PAIRS
    )


def test_count_reports_zero_objects_in_blank_field(launch, tmp_path):
    tifffile.imwrite(tmp_path / "blank.tif", BLANK_FIELD)
    app = launch(tmp_path / "blank.tif")
    app.press_shortcut("Ctrl+K")
    app.wait_until_idle()
    panel = app.window.measurements_panel
    assert (app.region_counts, panel.heading.text()) == ([0], "0 regions")
    app.click_widget(panel.save_button)
    app.select_file(tmp_path / "table")
    assert read_csv_rows(tmp_path / "table.csv") == []
    app.show_recipes(Recipe("watershed"))
    assert app.window.parameter_panel.run_summary_label.text().endswith("set Advanced > Noise to Keep.")
