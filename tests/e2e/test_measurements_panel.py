"""The Measurements panel: its table and plots, the analysis steps, and counting a whole project."""

import codecs
import csv
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication

import segstudio
from segstudio.core.errors import ParameterError
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.services.figures.captions import build_captions
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RangeClassifier, RangeFilter
from tests.counting_images import DISCS as MARKED_DISCS
from tests.counting_images import create_pixels, write_image
from tests.driver import LEFT_BUTTON, NO_MODIFIER
from tests.measurements_driver import click, click_dialog_button, press, read_column

# For each image, the radius and the GFP value of each disc.
DISCS = {
    "a.tif": ((7, 40), (12, 200), (12, 50), (13, 220)),
    "b.tif": ((12, 210), (7, 230), (13, 60)),
    "c.tif": ((12, 30), (13, 45)),
}
RECIPE = Recipe("watershed", {"channels": "1"})


def get_centre(index):
    return 30 + 44 * index, 40


@pytest.fixture
def app(launch, tmp_path):
    (directory := tmp_path / "images").mkdir()
    y, x = np.mgrid[:80, :200]
    for name, discs in DISCS.items():
        pixels = np.full((2, 80, 200), 10, np.uint8)
        for index, (radius, value) in enumerate(discs):
            pixels[:, np.hypot(x - get_centre(index)[0], y - 40) < radius] = [[200], [value]]
        metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        tifffile.imwrite(directory / name, pixels, ome=True, metadata=metadata)
    app = launch(directory, wait=False)
    app.state.comparison.arrange_panes(lambda _: [RECIPE])
    app.wait_until_idle()
    assert not app.window.measurements_panel.isVisible()
    press(app, "Ctrl+L")
    return app


@pytest.fixture
def panel(app):
    return app.window.measurements_panel


def type_range(app, title, minimum):
    """Choose the column `title` on the histogram, type `minimum`, and return the range editor."""
    page = app.window.measurements_panel.histogram_page
    app.click_tab(app.window.measurements_panel.tabs, "Histogram")
    app.select_item(page.column_box, title)
    app.enter_text(page.range_editor.limit_fields[0], minimum)
    return page.range_editor


def get_steps(app):
    return app.state.comparison.active_pane.recipe.steps


def test_panel_counts_corrects_classifies_and_exports_a_directory(app, panel, tmp_path):
    assert app.window.centralWidget().width() > app.window.width() / 2
    assert (app.window.width(), app.window.height(), panel.heading.text()) == (1280, 720, "4 regions")
    click(app, panel.convert_button)
    view = app.window.workspace.canvas.view
    app.qtbot.mouseClick(view, LEFT_BUTTON, NO_MODIFIER, view.map_pixel_to_widget(*get_centre(0)).toPoint())
    for shortcut, heading in (("Del", "3 objects"), ("Ctrl+Z", "4 objects"), ("Ctrl+Y", "3 objects")):
        press(app, shortcut)
        assert panel.heading.text() == heading

    # A drag beyond the end of the axis leaves the range open.
    page = panel.histogram_page
    app.click_tab(panel.tabs, "Histogram")
    app.select_item(page.column_box, "Mean GFP")
    start = page.plot.map_to_position(120, 1).toPoint()
    app.drag_mouse(page.plot, start, QPoint(page.plot.width(), start.y()))
    assert page.range_editor.count_label.text() == "2 of 3 (66.7%)"
    assert len(app.window.workspace.editor.selected_ids) == 2
    click(app, page.range_editor.classify_button)
    assert get_steps(app) == (RangeClassifier("mean_GFP", get_steps(app)[0].minimum),)
    assert "2 positive (66.7%, key 2)" in panel.class_label.text().replace("&nbsp;", " ")
    assert app.window.action_registry["view.colour_by_class"].isChecked()
    assert app.window.measurements_controller.source.rows.classes == [("positive", 0xFF9330), ("negative", 0x3D8BFF)]
    assert [label for _, label in page.plot.y_axis.compute_ticks(0, 1, 20)] == ["0", "1", "2", "3", "4"]

    click(app, panel.count_all_button)
    assert (panel.heading.text(), panel.summary_table.isVisible()) == ("8 objects", True)
    app.click_tab(panel.tabs, "Table")
    expected_discs = [disc for discs in DISCS.values() for disc in discs][1:]
    assert read_column(app, "class") == ["positive" if value > 120 else "negative" for _, value in expected_discs]
    assert read_column(app, "median_GFP") == [value for _, value in expected_discs]
    click(app, panel.save_button)
    app.select_file(tmp_path / "table")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [row["image"] for row in rows] == ["a.tif"] * 3 + ["b.tif"] * 3 + ["c.tif"] * 2

    # A row of another image opens that image, and Copy takes the selected rows.
    app.click_cell(panel.table, 7)
    app.wait_until_idle()
    assert app.state.image_state.image.name == "c.tif"
    assert app.window.workspace.editor.selected_ids == {int(rows[7]["id"])}
    panel.table.setFocus()
    press(app, "Ctrl+C")
    copied_rows = csv.DictReader(QGuiApplication.clipboard().text().splitlines(), delimiter="\t")
    assert [row["area_um2"] for row in copied_rows] == [rows[7]["area_um2"]]
    press(app, "Ctrl+Z")
    assert panel.heading.text() == "3 objects"


def test_steps_on_a_result_reach_conversion_recipe_file_and_batch(app, panel, tmp_path):
    click(app, type_range(app, "Area (µm²)", "70").keep_button)
    click(app, type_range(app, "Mean GFP", "120").classify_button)
    assert get_steps(app) == (RangeFilter("area_um2", 70), RangeClassifier("mean_GFP", 120))
    assert (app.region_counts, read_column(app, "class")) == ([3], ["positive", "negative", "positive"])
    assert (
        len({run.source_run or run for run in app.state.comparison.data.runs if run.recipe.method_name == "watershed"})
        == 1
    )

    # While a filter is being changed, the regions that it removed are plotted again.
    click(app, panel.step_list.rows[0].change_button)
    assert panel.histogram_page.range_editor.count_label.text() == "3 of 4 (75.0%)"
    click(app, type_range(app, "Area (µm²)", "1").keep_button)
    assert (get_steps(app)[0], app.region_counts) == (RangeFilter("area_um2", 1), [4])
    click(app, panel.step_list.rows[0].remove_button)

    app.window.action_registry["file.save_recipe"].trigger()
    app.select_file(tmp_path / "recipe")
    assert [step["column"] for step in tomllib.loads((tmp_path / "recipe.toml").read_text())["steps"]] == ["mean_GFP"]
    press(app, "Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    click(app, dialog.confirm_button)
    rows = csv.DictReader((dialog.output_field.path / "statistics.csv").read_text("utf-8-sig").splitlines())
    assert [row["class"] for row in rows].count("positive") == 4
    dialog.close()
    app.activate_window()
    click(app, panel.convert_button)
    assert read_column(app, "class") == ["negative", "positive", "negative", "positive"]


def test_step_on_objects_is_one_undo_step_and_its_removal_restores_them(app, panel):
    click(app, panel.convert_button)
    ids = read_column(app, "id")
    editor = type_range(app, "Area (µm²)", "7,000")
    assert (editor.count_label.text(), editor.keep_button.isEnabled()) == ("Omit the comma", False)
    click(app, type_range(app, "Area (µm²)", "69,5").keep_button)
    assert get_steps(app)[0].minimum == 69.5
    for shortcut, expected in (("Ctrl+Z", (ids, 0)), ("Ctrl+Y", (ids[1:], 1))):
        press(app, shortcut)
        assert (read_column(app, "id"), len(get_steps(app))) == expected
    click(app, type_range(app, "Mean GFP", "120").classify_button)
    click(app, panel.step_list.rows[0].remove_button)
    assert (read_column(app, "id"), read_column(app, "class")) == (ids, ["negative", "positive"] * 2)
    click(app, panel.step_list.rows[0].remove_button)
    assert read_column(app, "class") == ["object"] * 4


def test_diagonal_drag_draws_a_rectangle_that_stays_with_its_directory(app, panel, launch, qtbot, tmp_path_factory):
    image_path, view = app.state.image_state.image.path, app.panes[0].view
    click(app, panel.region_button)
    positions = [app.map_to_view(0, x, y) for x, y in np.linspace((52, 5), (190, 75), 8)]
    qtbot.mousePress(view, Qt.MouseButton.LeftButton, pos=positions[0])
    for position in positions[1:]:
        app.move_mouse(view, position, Qt.MouseButton.LeftButton)
    qtbot.mouseRelease(view, Qt.MouseButton.LeftButton, pos=positions[-1])
    app.wait_until_idle()
    assert np.round(read_column(app, "centroid_x")).tolist() == [get_centre(index)[0] for index in (1, 2, 3)]

    app.window.close()
    app = launch(image_path.parent)
    assert app.region_counts == [3]
    app.window.open_controller.open_path(Path(shutil.copy(image_path, tmp_path_factory.mktemp("other"))))
    app.wait_until_idle()
    assert app.state.comparison.active_pane.recipe.steps == ()
    assert app.region_counts[0] > 3


@pytest.mark.parametrize("has_project_file", [False, True])
def test_steps_stay_with_their_directory_and_are_restored(app, launch, tmp_path, has_project_file):
    directory, other_directory = tmp_path / "images", write_image(tmp_path / "other/a.tif").parent
    steps = RangeFilter("area", 200), RangeClassifier("mean_GFP", 100)
    if has_project_file:
        app.window.workspace.project_controller.set_pixel_sizes({str(directory): "1 um"})
    app.state.comparison.set_recipe(RECIPE.replace_steps(steps))

    def open_directory(path):
        app.window.open_controller.open_path(path)
        app.wait_until_idle()
        return app.state.comparison.active_pane.recipe, app.region_counts

    assert open_directory(other_directory) == (RECIPE, [6])
    assert open_directory(directory) == (RECIPE.replace_steps(steps), [3])
    app.window.close()
    app = launch(other_directory)
    assert (app.state.comparison.active_pane.recipe, app.region_counts) == (RECIPE, [6])
    assert open_directory(directory) == (RECIPE.replace_steps(steps), [3])
    assert open_directory(tmp_path)[0].steps == ()
    assert (directory / "annotations.segstudio").exists() == has_project_file


def test_drawn_region_limits_the_count_and_scatter_plot_follows_the_image(app, panel):
    click(app, panel.region_button)
    app.click_pixel(0, 5, 5)
    press(app, "Esc")
    click(app, panel.region_button)
    app.camera.zoom_by(3 / app.camera.zoom)  # At a whole zoom, the vertices have the same offset within their pixels.
    for x, y in ((52, 5), (190, 5), (190, 75), (52, 75)):
        app.click_pixel(0, x, y)
    press(app, "Return")
    assert np.round(read_column(app, "centroid_x")).tolist() == [get_centre(index)[0] for index in (1, 2, 3)]
    assert panel.step_list.rows[0].title_label.text() == f"1. Keep inside a region of {138 * 70 // 4:,} µm²"

    # A pixel size without a unit keeps the current unit.
    press(app, "F3")
    app.enter_text(app.window.image_panel.pixel_size_field, "0.5 x 1")
    app.wait_until_idle()
    assert panel.step_list.rows[0].title_label.text() == f"1. Keep inside a region of {138 * 70 // 2:,} µm²"

    app.click_tab(panel.tabs, "Scatter")
    plot = panel.scatter_page.plot
    app.select_item(panel.scatter_page.y_box, "Mean GFP")
    assert (plot.x_axis.title, plot.y_axis.title) == ("Area (µm²)", "Mean GFP")
    app.click_chart(plot, read_column(app, "area_um2")[1], read_column(app, "mean_GFP")[1])
    [point] = app.state.comparison.selection
    assert np.hypot(*(point - get_centre(2))) < 13
    app.click_pixel(0, *get_centre(3))
    [highlighted_point] = plot.create_overlay_marks()[0].points
    assert highlighted_point.tolist() == plot.to_fractions(*plot.points[plot.points[:, 1].argmax()]).tolist()


def test_undo_of_a_step_that_changed_no_object_keeps_the_previous_edit(app, panel):
    click(app, panel.convert_button)
    controller, workspace = app.window.measurements_controller.step_controller, app.window.workspace
    expected_objects = workspace.project_controller.annotation.objects
    controller.edit_step(None, step := RangeFilter("area", 1))
    app.wait_until_idle()
    assert controller.steps == (step,)
    press(app, "Ctrl+Z")
    assert (controller.steps, workspace.project_controller.annotation.objects) == ((), expected_objects)
    assert expected_objects


def test_caption_and_explain_panel_name_the_steps(app):
    app.window.dock_layout.explain_dock.show()
    assert not app.window.explain_panel.step_label.isVisible()
    app.show_recipes(RECIPE.replace_steps([RangeFilter("area", 1)]))
    assert app.window.explain_panel.step_label.isVisible()
    assert "after 1 step" in build_captions([app.state.comparison.active_pane.run])[0].text


def test_second_conversion_replaces_or_adds_objects_in_one_undo_step(app, panel):
    expected_areas = read_column(app, "area")
    app.show_recipes(RECIPE.replace_steps([RangeFilter("mean_GFP", 120)]))
    click(app, panel.convert_button)
    first_ids = read_column(app, "id")
    app.show_recipes(RECIPE)
    for answer, expected_kept_ids in (("Replace", set()), ("Add", set(first_ids))):
        press(app, "F4")
        click(app, panel.convert_button)
        click_dialog_button(app, answer)
        assert read_column(app, "area") == expected_areas
        assert set(read_column(app, "id")) & set(first_ids) == expected_kept_ids
        press(app, "Ctrl+Z")
        assert read_column(app, "id") == first_ids
    press(app, "Ctrl+Shift+A")
    click_dialog_button(app, "Cancel")
    assert read_column(app, "id") == first_ids


def test_count_shortcuts_work_in_annotate(app, panel):
    press(app, "F4")
    press(app, "Ctrl+Shift+K")
    assert panel.heading.text() == "9 objects"
    app.window.settings.counting_method = "watershed"
    press(app, "Ctrl+K")
    assert (panel.heading.text(), panel.table.isVisible()) == ("4 regions", True)


def test_per_image_tab_lists_counts_and_means_including_empty_images(app, panel, tmp_path):
    app.show_recipes(RECIPE.replace_steps([RangeFilter("median_GFP", 48), RangeClassifier("mean_GFP", 120)]))
    click(app, panel.count_all_button)
    assert [row[:4] for row in app.read_cells(panel.summary_table)] == [
        ["a.tif", "3", "2", "66.7"],
        ["b.tif", "3", "2", "66.7"],
        ["c.tif", "0", "0", ""],
    ]
    click(app, panel.save_button)
    app.select_file(tmp_path / "counts")
    assert (tmp_path / "counts.csv").read_bytes().startswith(codecs.BOM_UTF8)
    rows = list(csv.DictReader((tmp_path / "counts.csv").read_text("utf-8-sig").splitlines()))
    assert [row["count_negative"] for row in rows] == ["1", "1", "0"]
    assert float(rows[1]["average_area_um2"]) == pytest.approx(np.mean(read_column(app, "area_um2")[3:]))
    assert rows[2]["average_mean_GFP"] == ""
    app.click_cell(panel.summary_table, 2)
    app.wait_until_idle()
    assert app.state.image_state.image.name == "c.tif"
    click(app, panel.copy_button)
    assert QGuiApplication.clipboard().text().splitlines()[3].startswith("c.tif\t0\t0\t\t")


def test_count_all_images_offers_only_the_open_stack(launch, tmp_path):
    write_image(tmp_path / "other.tif")
    app = launch(write_image(tmp_path / "stack.tif", plane_count=2), wait=False)
    app.show_recipes(RECIPE)
    panel = app.window.measurements_panel
    assert app.state.image_state.display.channel_colours == (0x3060FF, 0x00FF00)
    press(app, "Ctrl+Shift+K")
    click_dialog_button(app, "This stack")
    stack_rows = [["stack.tif", "0", "0", "6"], ["stack.tif", "1", "1", "6"]]
    assert [row[:4] for row in app.read_cells(panel.summary_table)] == stack_rows
    click(app, panel.count_all_button)
    click_dialog_button(app, "All files")
    click_dialog_button(app, "Count only the rest")
    assert [row[:4] for row in app.read_cells(panel.summary_table)] == [["other.tif", "0", "", "6"], *stack_rows]


def test_panel_drops_the_previous_rows_if_measuring_a_new_run_fails(app, panel, monkeypatch):
    def raise_error(*_):
        raise ParameterError("The table does not fit.")

    assert panel.heading.text() == "4 regions"
    with monkeypatch.context() as patcher:
        patcher.setattr("segstudio.gui.state.measurement_scheduler.compute_result_table", raise_error)
        app.state.comparison.set_recipe(Recipe("watershed", {"channels": "1", "threshold": 0.6}))
        app.wait_until_idle()
    assert (panel.heading.text(), panel.placeholder_label.text()) == ("Measurements", "The table does not fit.")
    app.state.comparison.changed.emit()
    app.wait_until_idle()
    assert panel.heading.text() == "4 regions"


def test_count_all_images_stops_on_cancel(app, panel):
    app.click_widget(panel.count_all_button)
    assert app.window.status_bar.cancel_button.isVisible()
    click(app, app.window.status_bar.cancel_button)
    assert app.window.status_bar.message_label.text().startswith("Cancelled.")
    object_count = app.window.workspace.project_controller.project.image_object_counts.total()
    click(app, panel.count_all_button)
    if object_count:  # An image was counted before the cancellation.
        click_dialog_button(app, "Count only the rest")
    assert panel.heading.text() == "9 objects"


def test_count_all_images_replaces_objects_in_review_in_one_undo_step(app, panel):
    def read_counts():
        return [row[1] for row in app.read_cells(panel.summary_table)]

    click(app, panel.count_all_button)
    press(app, "Ctrl+Return")
    app.show_recipes(RECIPE.replace_steps([RangeFilter("median_GFP", 100)]))
    click(app, panel.count_all_button)
    assert app.get_dialog().text().startswith("Replace the 5 objects on 2 images in review")
    click_dialog_button(app, "Replace")
    assert read_counts() == ["4", "2", "0"]
    app.activate_window()
    press(app, "Ctrl+Z")
    assert read_counts() == ["4", "3", "2"]


def test_export_dialog_warns_that_counted_images_are_in_review(app, panel):
    click(app, panel.count_all_button)
    press(app, "Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    assert dialog.review_label.text().startswith("Without 9 objects on images in review.")
    assert (dialog.review_label.isVisible(), dialog.confirm_button.isEnabled()) == (True, False)
    dialog.include_review_checkbox.click()
    assert (dialog.review_label.isVisible(), dialog.confirm_button.isEnabled()) == (False, True)
    assert dialog.count_label.text() == "9 objects on 3 images"


def test_pinned_run_with_steps_is_restored_with_its_classes(app, panel):
    comparison, navigator = app.state.comparison, app.window.workspace.navigator
    app.show_recipes(RECIPE.replace_steps([RangeFilter("area_um2", 70), RangeClassifier("mean_GFP", 120)]))
    comparison.toggle_pin(comparison.active_pane.run)
    for offset in (1, -1):
        navigator.go_to_offset(offset)
        app.wait_until_idle()
    assert comparison.active_pane.run.pin_id is not None
    assert read_column(app, "class") == ["positive", "negative", "positive"]


def test_undo_and_redo_of_a_step_restore_the_recipe_after_a_restart(app, panel, launch, tmp_path):
    click(app, panel.convert_button)
    click(app, type_range(app, "Area (µm²)", "70").keep_button)
    expected_steps = get_steps(app)
    app.window.close()
    app = launch(tmp_path / "images")
    assert get_steps(app) == expected_steps != ()
    for shortcut, expected in (("Ctrl+Z", ((), 4)), ("Ctrl+Y", (expected_steps, 3))):
        press(app, shortcut)
        assert (get_steps(app), len(app.window.workspace.project_controller.annotation.objects)) == expected


def test_threshold_changed_for_all_images_is_the_one_that_reclassify_uses(app, panel, cli):
    old_step, new_step = RangeClassifier("mean_GFP", 120), RangeClassifier("mean_GFP", 48)
    app.show_recipes(RECIPE.replace_steps([old_step]))
    click(app, panel.count_all_button)
    app.window.measurements_controller.step_controller.edit_step(old_step, new_step)
    app.wait_until_idle()
    assert read_column(app, "class").count("positive") == 6
    app.window.close()
    assert cli("count images --reclassify")[0] == 0
    with segstudio.open_project("images") as project:
        assert project.measure_objects()["class"].tolist().count("positive") == 6


def test_count_all_images_offers_a_batch_of_the_shown_projection(launch, tmp_path):
    for name in ("a.tif", "b.tif"):
        planes = [create_pixels(MARKED_DISCS[:2]), create_pixels(MARKED_DISCS[2:])]
        tifffile.imwrite(tmp_path / name, np.stack(planes), ome=True, metadata={"axes": "ZCYX"})
    app = launch(tmp_path / "a.tif", wait=False)
    app.show_recipes(RECIPE)
    app.window.action_registry["sequence.projection.max"].trigger()
    app.wait_until_idle()
    press(app, "Ctrl+Shift+K")
    click_dialog_button(app, "Count projections…")
    click(app, app.get_dialog(BatchDialog).confirm_button)
    rows = csv.DictReader((tmp_path / "results/summary.csv").read_text("utf-8-sig").splitlines())
    assert [(row["image"], row["count"]) for row in rows] == [("a.tif", "6"), ("b.tif", "6")]
    assert not app.window.workspace.project_controller.project.image_records
