"""Linking objects into tracks, and exporting tiles, through the window."""

import numpy as np
import pytest
import tifffile

import segstudio
from segstudio.gui.exchange.batch_dialog import BatchDialog
from segstudio.gui.exchange.object_export_dialog import ObjectExportDialog
from segstudio.gui.measurements.column_titles import format_column_title
from segstudio.gui.measurements.panel import PROJECT_SCOPE
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RangeClassifier, RangeFilter
from tests.annotate_driver import AnnotateDriver
from tests.cli.test_batch_planes import read_columns
from tests.cli.test_batch_tracks import create_moving_discs
from tests.measurements_driver import click, press


def test_window_links_numbered_files_and_exports_tiles(launch, tmp_path):
    (directory := tmp_path / "frames").mkdir()
    with segstudio.open_project(directory) as project:
        for index, frame in enumerate(create_moving_discs(2)):
            tifffile.imwrite(directory / f"f{index}.tif", frame)
            project.add_box(f"f{index}.tif", (index, 0, 9, 9), "cell")
    app = launch(directory)
    controller = AnnotateDriver(app).workspace.project_controller
    app.window.action_registry["link.time"].trigger()
    app.wait_until_idle()
    assert [record.track_id for record in controller.annotation.objects] == [1]
    app.press_shortcut("Ctrl+Z")
    app.wait_until_idle()
    assert [record.track_id for record in controller.annotation.objects] == [None]

    app.press_shortcut("Ctrl+E")
    dialog = app.get_dialog(ObjectExportDialog)
    dialog.tiles_checkbox.click()
    dialog.tile_size_box.setValue(32)
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    assert sorted(path.stem for path in dialog.output_field.path.rglob("*.tif")) == ["f0_x0_y0", "f1_x0_y0"]
    dialog.reject()
    app.activate_window()

    app.state.comparison.set_recipe(Recipe("watershed"))
    app.wait_until_idle()
    app.press_shortcut("Ctrl+Shift+B")
    dialog = app.get_dialog(BatchDialog)
    app.select_item(dialog.link_box, "Link through Z, also numbered files")
    app.click_widget(dialog.confirm_button)
    app.wait_until_idle()
    assert read_columns(directory / "results/tracks.csv", "first_Z", "last_Z") == [("0", "1")] * 2


def test_format_column_title_gives_units_of_track_columns():
    titles = map(format_column_title, ("volume_um3", "displacement", "speed_um_per_s"))
    assert list(titles) == ["Volume (µm³)", "Displacement (px)", "Speed (µm/s)"]


def test_steps_on_speed_use_the_whole_track_and_do_not_enter_the_recipe(launch, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((3, 60, 60), np.uint8), imagej=True, metadata={"axes": "TYX"})
    with segstudio.open_project(tmp_path) as project:
        for plane in range(3):
            for top, speed in ((0, 1), (30, 6)):
                project.add_box("a.tif", (speed * plane, top, speed * plane + 20, top + 20), "cell", plane=plane)
    app = launch(tmp_path)
    project = AnnotateDriver(app).workspace.project_controller.project
    app.window.action_registry["link.time"].trigger()
    app.press_shortcut("Ctrl+L")
    controller = app.window.measurements_controller
    controller.source.set_whole_project(True)

    def apply_step(step):
        controller.step_controller.edit_step(None, step)
        app.wait_until_idle()
        assert controller.step_controller.steps == ()
        return {item.name: project.class_counts[item.id] for item in project.classes.values()}

    assert apply_step(RangeClassifier("speed", 3, None, "fast", "slow")) == {"cell": 2, "fast": 2, "slow": 2}
    assert apply_step(RangeFilter("speed", None, 3)) == {"cell": 2, "fast": 0, "slow": 2}


def test_linking_ignores_the_classes_of_a_classifier_and_unlinking_removes_the_ids(launch, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((3, 30, 30), np.uint8), imagej=True, metadata={"axes": "TYX"})
    with segstudio.open_project(tmp_path) as project:
        for plane, class_name in enumerate(("positive", "negative", "debris")):
            project.add_box("a.tif", (0, 0, 20, 20), class_name, plane=plane)
    app = launch(tmp_path)
    project = AnnotateDriver(app).workspace.project_controller.project
    app.state.comparison.set_recipe(Recipe("watershed", steps=(RangeClassifier("area", 3),)))
    app.window.workspace.editor.select_objects(project.get_annotation_by_key(("a.tif", 0)).ids.tolist())
    steps = ("link.time", [1, 1, 2]), ("link.remove_selected", [None, 1, 2]), ("link.remove", [None] * 3)
    for action_id, expected_ids in steps:
        app.window.action_registry[action_id].trigger()
        assert [
            project.get_annotation_by_key(("a.tif", plane)).objects[0].track_id for plane in range(3)
        ] == expected_ids


@pytest.mark.parametrize("object_count", [0, 1])
def test_plane_without_objects_has_its_axis_indices_per_image(launch, tmp_path, object_count):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 2, 9, 9), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    with segstudio.open_project(tmp_path) as project:
        for plane in range(4):
            if plane < object_count:
                project.add_box("a.tif", (0, 0, 4, 4), "cell", plane=plane)
            project.set_state("a.tif", "done", plane=plane)
    app = launch(tmp_path)
    app.press_shortcut("Ctrl+L")
    (source := app.window.measurements_controller.source).set_whole_project(True)
    app.wait_until_idle()
    summary = source.rows.summary
    assert [summary.table[name].tolist() for name in ("T", "Z") if name in summary.titles] == [
        [0, 0, 1, 1],
        [0, 1, 0, 1],
    ]


def test_histogram_of_a_track_column_counts_each_solid_once(launch, tmp_path):
    with segstudio.open_project(tmp_path) as project:
        for name in ("a.tif", "b.tif"):
            tifffile.imwrite(tmp_path / name, np.zeros((2, 3, 9, 30), np.uint8), imagej=True, metadata={"axes": "TZYX"})
            for plane in range(6):
                project.add_box(name, (0, 0, 4, 4), "cell", plane=plane)
            project.add_box(name, (10, 0, 12, 2), "cell")
        project.add_box("a.tif", (20, 0, 23, 3), "cell")
    app = launch(tmp_path)
    controller = app.window.workspace.project_controller

    def assign_track_ids(transaction):
        """Both stacks use the same ids, as after an import. The last box gets none."""
        for image_record in transaction.project.image_records.values():
            for record in transaction.project.get_annotation(image_record).objects:
                transaction.stage_change(record, record._replace(track_id={16: 1, 4: 2}.get(record.mask.area)))

    controller.apply_edit("Link", assign_track_ids)
    app.press_shortcut("Ctrl+L")
    app.window.measurements_controller.source.set_whole_project(True)
    app.click_tab(app.window.measurements_panel.tabs, "Histogram")
    app.wait_until_idle()
    page = app.window.measurements_panel.histogram_page
    cases = ("area", 10, [2, 1, 12], "12 of 15"), ("volume", 10, [2, 4], "4 of 6"), ("speed", 0, [2], "2 of 6")
    for column, minimum, expected_counts, expected_text in cases:
        page.show_step(RangeFilter(column, minimum))
        assert [count for *_, count in page.plot.get_data_rows()[1:] if count] == expected_counts
        assert page.range_editor.count_label.text().startswith(expected_text)


def test_measurements_count_the_solids_of_a_z_stack_and_outlast_review(launch, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((3, 60, 60), np.uint8), imagej=True, metadata={"axes": "ZYX"})
    with segstudio.open_project(tmp_path) as project:
        for plane, left in ((0, 0), (1, 0), (2, 0), (1, 30), (2, 30)):
            project.add_box("a.tif", (left, 0, left + 9, 9), "cell", plane=plane)
    app = launch(tmp_path)
    panel = app.window.measurements_panel
    press(app, "Ctrl+L")
    click(app, panel.scope_selector.buttons[PROJECT_SCOPE])
    assert panel.solid_label.text().startswith("Each Z slice is counted separately, in 5 objects.")
    app.window.action_registry["link.depth"].trigger()
    press(app, "Shift+F4")
    assert not panel.isVisible()
    press(app, "Shift+F4")
    assert panel.solid_label.isVisible()
    assert panel.solid_label.text() == "5 objects on Z slices form 2 solids."
