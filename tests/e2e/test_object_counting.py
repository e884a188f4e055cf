"""Counting and measuring objects in one image and in a directory."""

import csv

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtGui import QDesktopServices
from skimage.segmentation import clear_border

from segstudio.gui.canvas.pane import PaneWidget
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.gui.exchange.result_export_dialog import ResultExportDialog
from segstudio.services.runs.recipe import Recipe


def create_disc_row_image(count):
    """Return a 240 x 120 uint8 image with `count` bright discs in a row."""
    y, x = np.mgrid[:120, :240]
    return (20 + 200 * sum(np.hypot(x - 30 - 44 * index, y - 60) < 12 for index in range(count))).astype(np.uint8)


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def app(launch, tmp_path):
    (tmp_path / "more").mkdir()
    for name, count in (("five.png", 5), ("more/three.png", 3)):
        Image.fromarray(create_disc_row_image(count)).save(tmp_path / name)
    app = launch(tmp_path / "five.png")
    app.window.action_registry["segment.counting_method.watershed"].trigger()
    app.wait_until_idle()
    return app


def get_count_button(app):
    return app.window.toolbar.buttons["segment.count"]


def test_count_button_runs_nuclei_and_shows_chosen_values(launch, tmp_path):
    pixels = np.zeros((120, 240, 3), np.uint8)
    pixels[..., 2] = create_disc_row_image(5)
    Image.fromarray(pixels).save(tmp_path / "blue.png")
    app = launch(tmp_path / "blue.png")
    app.click_widget(get_count_button(app))
    app.wait_until_idle()
    result = app.state.comparison.active_pane.run.result
    diameter = result.chosen_values["diameter"]
    assert (result.method.name, diameter) == ("nuclei", pytest.approx(24, rel=0.25))
    (pane_widget,) = (widget for widget in app.window.findChildren(PaneWidget) if widget.isVisible())
    assert pane_widget.detail_label.text().startswith(f"5 regions · Channels: Blue · Diameter: {diameter:g} px")
    assert app.fields["diameter"].box.text() == f"auto ({diameter:g})"
    app.enter_text(app.fields["min_size"].box, "0")
    app.wait_until_idle()
    assert app.fields["min_size"].box.text() == "0 px²"


def test_count_button_remembers_method_from_its_menu(app, launch, tmp_path):
    assert [action.isChecked() for action in get_count_button(app).menu().actions()] == [False, True]
    assert app.fields["polarity"].box.currentText() == "Auto (bright)"
    app.state.comparison.set_recipe(Recipe("slic"))
    app.window.close()
    app = launch(tmp_path / "five.png")
    app.press_shortcut("Ctrl+K")
    assert app.state.comparison.active_pane.recipe.method_name == "watershed"


def test_form_hides_irrelevant_parameters_unless_overridden(app):
    assert {name for name, field in app.fields.items() if field.isHidden()} == {"seed", "spatial_weight"}
    app.state.comparison.set_recipe(Recipe("watershed", {"seed": 3}))
    assert not app.fields["seed"].isHidden()


def test_count_excludes_background(app, tmp_path):
    panel, labels = app.window.measurements_panel, app.state.comparison.active_pane.run.result.labels
    assert app.region_counts == [5]
    assert panel.isVisible()
    assert panel.heading.text() == "5 regions"
    app.click_pixel(0, 5, 5)
    assert "That is background" in app.window.status_bar.message_label.text()
    app.click_widget(panel.save_button)
    app.select_file(tmp_path / "table")
    assert [int(row["area"]) for row in read_csv_rows(tmp_path / "table.csv")] == np.bincount(labels.ravel())[
        1:
    ].tolist()


def test_count_shortcut_keeps_parameter_overrides(app):
    app.enter_text(app.fields["threshold"].box, "0.3")
    app.press_shortcut("Ctrl+K")
    assert app.state.comparison.active_pane.recipe.overrides == {"threshold": 0.3}


def test_shortcuts_work_during_and_after_pixel_size_edit(app):
    app.press_shortcut("F3")
    field = app.window.image_panel.pixel_size_field
    app.enter_text(field, "2 um")
    app.wait_until_idle()
    app.press_shortcut("V")
    assert not app.state.view_state.is_overlay_visible
    assert field.text() == "2 µm"
    field.setFocus()
    app.press_shortcut("Ctrl+E")
    assert app.get_dialog(ResultExportDialog)


def test_batch_uses_pixel_size_of_open_image(app, tmp_path, monkeypatch):
    app.enter_text(app.window.image_panel.pixel_size_field, "2 um")
    app.wait_until_idle()
    app.press_shortcut("Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    assert dialog.details_box.toPlainText().splitlines() == ["five.png: 5 regions", "more/three.png: 3 regions"]
    rows = read_csv_rows(tmp_path / "results" / "summary.csv")
    assert [(row["count"], float(row["median_area_um2"]) / float(row["median_area"])) for row in rows] == [
        ("5", 4),
        ("3", 4),
    ]

    # The results button opens the output directory.
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened_urls.append)
    app.click_widget(dialog.show_results_button)
    assert [url.toLocalFile() for url in opened_urls] == [(tmp_path / "results").as_posix()]

    # An invalid pixel size is reported in the dialog.
    dialog.pixel_size_field.setText("large")
    app.click_widget(dialog.confirm_button)
    assert "a length with its unit" in dialog.message_label.text()


def test_pixel_size_change_keeps_state_and_rescales_every_run(app, tmp_path):
    state, field = app.state, app.window.image_panel.pixel_size_field
    Image.fromarray(create_disc_row_image(5) // 128).save(tmp_path / "five_labels.png")
    app.enter_text(field, "2 um")
    app.wait_until_idle()
    state.comparison.load_truth(tmp_path / "five_labels.png")
    app.click_pixel(0, 30, 60)
    app.wait_until_idle()
    state.comparison.active_pane.run.name, runs = "Mine", list(state.comparison.data.runs)
    app.enter_text(field, "3 um")
    app.wait_until_idle()
    assert (state.comparison.data.runs, state.comparison.selection.tolist()) == (runs, [[30, 60]])
    assert state.comparison.truth.name == "five_labels.png"
    for table in (state.comparison.active_pane.run.stats, *(run.result.stats() for run in runs)):
        assert table["area_um2"].tolist() == (9 * table["area"]).tolist()


def test_restored_run_uses_new_directory_pixel_size(app, tmp_path):
    Image.fromarray(create_disc_row_image(2)).save(tmp_path / "two.png")
    app.state.comparison.active_pane.run.name = "Mine"
    app.window.open_controller.open_path(tmp_path / "two.png")
    app.wait_until_idle()
    app.enter_text(app.window.image_panel.pixel_size_field, "3 um")
    app.wait_until_idle()
    app.window.image_panel.directory_checkbox.click()
    app.wait_until_idle()
    app.window.open_controller.open_path(tmp_path / "five.png")
    app.wait_until_idle()
    run = app.state.comparison.active_pane.run
    assert (run.name, run.stats["area_um2"].tolist()) == ("Mine", (9 * run.stats["area"]).tolist())


def test_at_edge_drop_removes_objects_touching_border(app, tmp_path):
    Image.fromarray(create_disc_row_image(5)[:, 25:210]).save(tmp_path / "cropped.png")
    app.window.open_controller.open_path(tmp_path / "cropped.png")
    app.wait_until_idle()
    unfiltered_labels = app.state.comparison.active_pane.run.result.labels
    app.select_item(app.fields["at_edge"].box, "Drop")
    app.wait_until_idle()
    assert (unfiltered_labels.max(), app.region_counts) == (5, [3])
    assert np.array_equal(app.state.comparison.active_pane.run.result.labels > 0, clear_border(unfiltered_labels) > 0)


def test_batch_counts_selected_or_all_planes_of_each_stack(app, tmp_path):
    (stack_directory := tmp_path / "stacks").mkdir()
    for name, counts in (("a.tif", (1, 4)), ("b.tif", (2, 3))):
        tifffile.imwrite(stack_directory / name, np.stack([create_disc_row_image(count) for count in counts]))
    app.window.open_controller.open_path(stack_directory / "a.tif", 1)
    app.wait_until_idle()
    app.press_shortcut("Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    default_value = dialog.plane_box.value()
    for plane, expected_counts in ((2, ["4", "3"]), (default_value, ["4", "3", "1", "2"])):
        dialog.plane_box.setValue(plane)
        app.click_widget(dialog.confirm_button)
        app.wait_until_idle()
        assert [row["count"] for row in read_csv_rows(stack_directory / "results" / "summary.csv")] == expected_counts
