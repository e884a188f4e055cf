"""Correcting a count that has steps: drawn objects, a corrected pixel size, and a filter after a restart."""

import json
from functools import partial

import numpy as np
import pytest

from segstudio.core.mask import Mask
from segstudio.gui.measurements.panel import PROJECT_SCOPE
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.analysis.counting_settings import list_counted_steps
from segstudio.services.project.class_edits import get_or_add_class
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RangeClassifier, RangeFilter, RegionLimit
from tests.counting_images import CLASSIFY_STEP, FILTER_STEP, create_pixels, write_image
from tests.measurements_driver import click, click_dialog_button, press, read_column

RECIPE = Recipe("watershed", {"channels": "1"})
COUNTED_STEPS = RangeFilter("area", 200), RangeClassifier("mean_GFP", 100)


@pytest.fixture
def app(launch, tmp_path):
    app = launch(write_image(tmp_path / "plate/a.tif").parent, wait=False)
    app.show_recipes(RECIPE)
    return app


def count_all_images(app, *steps):
    app.show_recipes(RECIPE.replace_steps(steps))
    press(app, "Ctrl+Shift+K")


def draw_dark_object(app):
    pixels = create_pixels()[0] < 0
    pixels[36:44, 36:44] = True
    app.window.workspace.editor.paint_stroke("Brush", Mask.from_array(pixels))
    app.wait_until_idle()


def correct_first_object(app, class_name):
    """Give `class_name`, which becomes the current class, to the first object of the open image."""
    editor, controller = app.window.workspace.editor, app.window.workspace.project_controller
    object_class = controller.apply_edit("Add a class", partial(get_or_add_class, name=class_name))
    app.wait_until_idle()
    selection = app.window.measurements_controller.selection
    selection.select_rows(np.array(read_column(app, "id")) == controller.annotation.ids[0])
    app.window.workspace.canvas.view.setFocus()
    press(app, object_class.shortcut_key)
    assert (editor.current_class, controller.annotation.objects[0].class_id) == (object_class, object_class.id)


def show_compare(app):
    app.window.workspace.show_workspace(WorkspaceMode.COMPARE)
    app.wait_until_idle()


def edit_step(app, old_step, new_step):
    app.window.measurements_controller.step_controller.edit_step(old_step, new_step)
    app.wait_until_idle()


def test_drawn_object_is_unclassified_until_the_step_is_applied_again(app):
    count_all_images(app, RangeClassifier("mean_GFP", 100))
    [row] = app.window.measurements_panel.step_list.rows
    assert not row.apply_button.isVisible()
    draw_dark_object(app)
    assert sorted(read_column(app, "class")) == ["negative"] * 3 + ["object"] + ["positive"] * 3
    assert row.apply_button.text() == "Reclassify 1"
    click(app, row.apply_button)
    assert sorted(read_column(app, "class")) == ["negative"] * 4 + ["positive"] * 3
    assert not row.apply_button.isVisible()


def test_corrected_pixel_size_offers_to_count_again(app):
    field = app.window.image_panel.pixel_size_field
    app.enter_text(field, "1 um")
    app.wait_until_idle()
    count_all_images(app, RangeFilter("area_um2", 200))
    assert len(read_column(app, "area")) == 5
    show_compare(app)
    app.enter_text(field, "2 um")
    click_dialog_button(app, "Apply")
    click_dialog_button(app, "Count again…")
    click_dialog_button(app, "Replace")
    assert len(read_column(app, "area")) == 6


def test_corrected_pixel_size_keeps_a_corrected_class(app):
    field, controller = app.window.image_panel.pixel_size_field, app.window.workspace.project_controller
    app.enter_text(field, "1 um")
    app.wait_until_idle()
    count_all_images(app, RangeClassifier("area_um2", 50), RangeClassifier("area_um2", 1e6, None, "huge", ""))
    assert read_column(app, "class") == ["positive"] * 6
    assert "(100.0%,&nbsp;key&nbsp;2)" in app.window.measurements_panel.class_label.text()
    correct_first_object(app, "negative")
    for text, expected_name in (("0.1 um", "negative"), ("2 um", "positive")):
        show_compare(app)
        app.enter_text(field, text)
        click_dialog_button(app, "Apply")
        names = [controller.project.classes[record.class_id].name for record in controller.annotation.objects]
        assert names == ["negative"] + [expected_name] * 5


def test_class_of_a_correction_is_not_taken_for_that_of_unclassified_objects(app):
    count_all_images(app, step := RangeClassifier("mean_GFP", 100, None, "positive", ""))
    correct_first_object(app, "debris")
    edit_step(app, step, RangeClassifier("mean_GFP", 1e9, None, "positive", ""))
    assert read_column(app, "class") == ["debris"] + ["object"] * 5
    press(app, "Ctrl+Shift+K")
    click_dialog_button(app, "Replace")
    assert read_column(app, "class") == ["object"] * 6


def test_count_gives_the_current_class_if_it_has_no_objects(app):
    count_all_images(app)
    workspace = app.window.workspace
    object_class = workspace.project_controller.apply_edit("Add a class", partial(get_or_add_class, name="grain"))
    workspace.editor.select_class(object_class.id)
    press(app, "Ctrl+Shift+K")
    click_dialog_button(app, "Replace")
    assert read_column(app, "class") == ["grain"] * 6


def test_widening_a_filter_of_the_count_offers_to_count_again(app):
    count_all_images(app, step := RangeFilter("area", 200))
    edit_step(app, step, RangeFilter("area", 90))
    assert len(read_column(app, "id")) == 5
    click_dialog_button(app, "Count again…")
    click_dialog_button(app, "Replace")
    assert len(read_column(app, "id")) == 6


def test_declined_recount_is_offered_in_the_panel_also_after_a_restart(app, launch, tmp_path):
    count_all_images(app, step := RangeFilter("area", 200))
    assert not app.window.measurements_panel.recount_button.isVisible()
    edit_step(app, step, RangeFilter("area", 90))
    click_dialog_button(app, "Cancel")
    app.window.close()
    app = launch(tmp_path / "plate")
    button = app.window.measurements_panel.recount_button
    assert button.isVisible()
    click(app, button)
    click_dialog_button(app, "Replace")
    assert len(read_column(app, "id")) == 6
    assert not button.isVisible()


def test_changing_a_step_offers_only_the_button_of_its_type(app):
    count_all_images(app, *COUNTED_STEPS)
    panel = app.window.measurements_panel
    editor = panel.histogram_page.range_editor
    visibilities = []
    for index in (0, 1, 1):
        click(app, panel.step_list.rows[index].change_button)
        visibilities.append((editor.keep_button.isVisible(), editor.classify_button.isVisible()))
    assert visibilities == [(True, False), (False, True), (True, True)]


def test_removing_a_filter_after_a_restart_restores_its_objects(app, launch, tmp_path):
    count_all_images(app)
    draw_dark_object(app)
    expected_ids = read_column(app, "id")
    edit_step(app, None, strict_step := RangeFilter("area", 200))
    edit_step(app, strict_step, step := RangeFilter("area", 90))
    assert len(read_column(app, "id")) == 6
    app.window.close()
    app = launch(tmp_path / "plate")
    edit_step(app, step, None)
    click_dialog_button(app, "All images")
    assert read_column(app, "id") == expected_ids


def test_corrected_pixel_size_filters_converted_objects_again(app):
    field = app.window.image_panel.pixel_size_field
    app.enter_text(field, "1 um")
    press(app, "Ctrl+L")
    click(app, app.window.measurements_panel.convert_button)
    edit_step(app, None, RangeFilter("area_um2", 200))
    counts = [len(read_column(app, "id"))]
    for text in ("2 um", "1 um"):
        show_compare(app)
        app.enter_text(field, text)
        click_dialog_button(app, "Apply")
        counts.append(len(app.window.workspace.project_controller.annotation.objects))
    assert counts == [5, 6, 5]


def test_objects_that_were_filtered_before_a_new_count_never_return(app):
    count_all_images(app)
    draw_dark_object(app)
    edit_step(app, None, step := RangeFilter("area", 200))
    press(app, "Ctrl+Shift+K")
    click_dialog_button(app, "Replace")
    expected_ids = read_column(app, "id")
    edit_step(app, step, None)
    assert read_column(app, "id") == expected_ids


def test_step_of_all_images_is_removed_from_all_whatever_the_scope(launch, tmp_path):
    for name in ("a.tif", "b.tif"):
        write_image(tmp_path / name)
    app = launch(tmp_path, wait=False)
    count_all_images(app)
    edit_step(app, None, region := RegionLimit([(0, 0), (40, 0), (40, 80), (0, 80)]))
    assert len(read_column(app, "id")) == 4
    (source := app.window.measurements_controller.source).set_whole_project(False)
    edit_step(app, region, None)
    click_dialog_button(app, "All images")
    source.set_whole_project(True)
    app.wait_until_idle()
    assert len(read_column(app, "id")) == 12


@pytest.mark.parametrize(
    ("is_counted", "answer", "expected_count"),
    [(True, "All images", 6), (True, "Only the pane", 5), (False, "This image", 6)],
)
def test_removing_an_applied_step_in_compare_asks_about_its_objects(app, is_counted, answer, expected_count):
    press(app, "Ctrl+L")
    panel = app.window.measurements_panel
    click(app, panel.count_all_button if is_counted else panel.convert_button)
    edit_step(app, None, RangeFilter("area", 200))
    show_compare(app)
    click(app, panel.step_list.rows[0].remove_button)
    click_dialog_button(app, answer)
    assert app.state.comparison.active_pane.recipe.steps == ()
    assert len(app.window.workspace.project_controller.annotation.objects) == expected_count


def count_on_command_line(cli, directory):
    steps = json.dumps([FILTER_STEP, CLASSIFY_STEP], separators=(",", ":"))
    assert cli(f"count {directory} --method watershed --channels 1 --steps {steps}")[0] == 0


def get_step_titles(app):
    return [row.title_label.text() for row in app.window.measurements_panel.step_list.rows]


def test_project_counted_on_the_command_line_opens_with_its_recipe(launch, cli, tmp_path):
    count_on_command_line(cli, write_image(tmp_path / "plate/a.tif").parent)
    app = launch(tmp_path / "plate")
    assert [pane.recipe for pane in app.state.comparison.panes] == [RECIPE.replace_steps(COUNTED_STEPS)]
    assert app.state.view_state.is_annotating


def test_counted_steps_that_the_pane_lacks_are_listed_and_editable(app, launch, cli, tmp_path):
    app.wait_until_idle()
    press(app, "Ctrl+L")
    click(app, app.window.measurements_panel.convert_button)
    app.window.close()
    write_image(tmp_path / "plate/b.tif")
    count_on_command_line(cli, tmp_path / "plate")
    app = launch(tmp_path / "plate")
    panel, project = app.window.measurements_panel, app.window.workspace.project_controller.project
    app.window.dock_layout.set_measurements_visible(True)
    click(app, panel.scope_selector.buttons[PROJECT_SCOPE])
    assert app.state.comparison.active_pane.recipe == RECIPE
    assert get_step_titles(app) == ["1. Keep Area (px) ≥ 200", "2. positive: Mean GFP ≥ 100"]
    edit_step(app, None, new_step := RangeFilter("solidity", 0.5))
    assert list_counted_steps(project) == (*COUNTED_STEPS, new_step)
    click(app, panel.step_list.rows[1].remove_button)
    assert list_counted_steps(project) == (COUNTED_STEPS[0], new_step)
    assert set(read_column(app, "class")) == {"object"}

    click(app, panel.count_all_button)
    click_dialog_button(app, "Last count")
    click_dialog_button(app, "Replace")
    assert read_column(app, "image").count("b.tif") == 5


def test_step_in_micrometres_names_the_missing_pixel_size(app, tmp_path):
    write_image(tmp_path / "plate/b.tif")
    app.window.workspace.navigator.rescan_files()
    app.wait_until_idle()
    count_all_images(app)
    app.enter_text(app.window.image_panel.pixel_size_field, "1 um")
    app.wait_until_idle()
    app.show_recipes(RECIPE.replace_steps([RangeFilter("area_um2", 50)]))
    panel = app.window.measurements_panel
    [row] = panel.step_list.rows
    assert not row.apply_button.isVisible()
    panel.tabs.setCurrentIndex(1)
    page = panel.histogram_page
    app.select_item(page.column_box, "Area (µm²)")
    assert page.range_editor.count_label.text() == "6 not plotted"
    app.window.image_panel.pixel_size_field.clear()
    app.enter_text(app.window.image_panel.pixel_size_field, "")
    app.wait_until_idle()
    click(app, panel.step_list.rows[0].change_button)
    assert "needs the pixel size" in app.window.status_bar.message_label.text()
