"""Pixel sizes that are typed in the window, and stored in the project."""

import csv
import shutil
from pathlib import Path

import pytest

import segstudio
from segstudio.gui.state.settings import WindowSettings
from tests.counting_images import write_image

HALF_MICROMETRE = segstudio.PixelSize(0.5, 0.5, "µm")


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "images"
    for name in ("a.tif", "b.tif"):
        write_image(directory / name)
    with segstudio.open_project(directory) as project:
        for name in ("a.tif", "b.tif"):
            project.add_box(name, (0, 0, 4, 4), "cell")
    return directory


def enter_pixel_size(app, text):
    app.enter_text(app.window.image_panel.pixel_size_field, text)
    app.wait_until_idle()


def measure_areas(directory, **options):
    with segstudio.open_project(directory) as project:
        table = project.measure_objects(**options)
    return table["area_um2"].tolist() if "area_um2" in table else None


def test_typed_size_gives_one_table_in_window_command_line_and_python(launch, cli, directory, tmp_path):
    app = launch(directory)
    enter_pixel_size(app, "0.5 um")
    app.window.image_panel.directory_checkbox.click()
    app.wait_until_idle()
    assert app.window.settings.pixel_sizes == {}
    app.window.close()

    moved_directory = directory.rename(tmp_path / "moved")
    app = launch(moved_directory)
    assert app.state.image_state.image.pixel_size == HALF_MICROMETRE
    app.press_shortcut("Ctrl+L")
    (source := app.window.measurements_controller.source).set_whole_project(True)
    app.wait_until_idle()
    assert source.rows.table["area_um2"].tolist() == measure_areas(moved_directory) == [4, 4]
    assert measure_areas(moved_directory, pixel_size="2 um") == [64, 64]
    assert cli("export moved --format csv --out table.csv")[0] == 0
    rows = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    assert [float(row["area_um2"]) for row in rows] == [4, 4]
    assert cli("export moved --format tiff --out masks")[0] == 0
    assert {segstudio.open_image(path).pixel_size for path in tmp_path.glob("masks/**/*.tif")} == {HALF_MICROMETRE}


def test_typed_size_is_undone_and_follows_a_relinked_image(launch, directory):
    app = launch(directory)
    enter_pixel_size(app, "0.5 um")
    controller = app.window.workspace.project_controller
    for replay_entry, expected_size in ((controller.undo, None), (controller.redo, HALF_MICROMETRE)):
        replay_entry()
        app.wait_until_idle()
        assert app.state.image_state.image.pixel_size == expected_size
    app.window.close()
    (directory / "a.tif").rename(directory / "c.tif")
    with segstudio.open_project(directory) as project:
        project.relink("a.tif", "c.tif")
    assert measure_areas(directory, images="c.tif") == [4]


def test_typed_size_creates_the_project_and_applies_to_a_count(launch, tmp_path):
    app = launch(write_image(tmp_path / "a.tif"))
    enter_pixel_size(app, "0.5 um")
    app.window.close()
    recipe = {
        "method": "watershed",
        "channels": "1",
        "steps": [{"type": "filter", "column": "area_um2", "minimum": 50}],
    }
    with segstudio.open_project(tmp_path) as project:
        assert project.count_objects(recipe).object_count == 5


def test_size_in_window_settings_applies_to_format_1_and_is_stored_by_the_next_edit(launch, tmp_path):
    directory = shutil.copytree(Path(__file__).parents[1] / "fixtures/project-1", tmp_path / "old")
    WindowSettings(pixel_sizes={str(directory): "0.5 um", str(tmp_path / "other"): "9 um"}).save()
    app = launch(directory)
    assert app.state.image_state.image.pixel_size == HALF_MICROMETRE
    controller = app.window.workspace.project_controller
    assert not controller.project.has_edits
    app.window.workspace.editor.select_objects(controller.annotation.ids[:1].tolist())
    app.window.workspace.editor.delete_selection()
    assert dict(controller.project.get_property("pixel_sizes")) == {".": "0.5 um"}

    app.window.image_panel.pixel_size_field.clear()
    app.window.image_panel.directory_checkbox.click()
    app.wait_until_idle()
    assert app.state.image_state.image.pixel_size is None


def test_size_of_a_sample_is_stored_in_the_window_settings(app):
    enter_pixel_size(app, "0.5 um")
    assert app.state.image_state.image.pixel_size == HALF_MICROMETRE
    assert list(WindowSettings.load().pixel_sizes.values()) == ["0.5 um"]
    assert not app.window.workspace.project_controller.project.has_unsaved_work


def test_correcting_the_directory_size_also_changes_the_image_on_which_it_was_typed(launch, directory):
    app = launch(directory)
    checkbox = app.window.image_panel.directory_checkbox
    enter_pixel_size(app, "0.5 um")
    checkbox.click()
    app.wait_until_idle()
    app.window.workspace.navigator.go_to_offset(1)
    app.wait_until_idle()
    assert checkbox.isChecked()
    enter_pixel_size(app, "2")
    app.window.close()
    assert measure_areas(directory) == [64, 64]


def test_image_with_its_own_size_neither_follows_nor_changes_the_directory_size(launch, directory):
    write_image(directory / "c.tif")
    with segstudio.open_project(directory) as project:
        project.add_box("c.tif", (0, 0, 4, 4), "cell")
    app = launch(directory)
    checkbox, navigator = app.window.image_panel.directory_checkbox, app.window.workspace.navigator
    enter_pixel_size(app, "1 um")
    navigator.go_to_offset(1)
    app.wait_until_idle()
    enter_pixel_size(app, "0.5 um")
    checkbox.click()
    app.wait_until_idle()
    navigator.go_to_offset(-1)
    app.wait_until_idle()
    assert not checkbox.isChecked()
    enter_pixel_size(app, "2 um")
    app.window.close()
    assert measure_areas(directory) == [64, 4, 4]


def test_size_passed_to_a_count_of_all_images_is_stored(cli, tmp_path):
    for name in ("a/1.tif", "a/sub/2.tif", "b/1.tif", "c/1.tif"):
        write_image(tmp_path / name)
    assert cli("count a --method watershed --channels 1 --pixel-size 0.5um")[0] == 0
    for name, images in (("b", None), ("c", "1.tif")):
        with segstudio.open_project(tmp_path / name) as project:
            project.count_objects({"method": "watershed", "channels": "1"}, images, pixel_size="0.5 um")
    expected = measure_areas(tmp_path / "c", pixel_size="0.5 um")
    assert [measure_areas(tmp_path / name) for name in "abc"] == [2 * expected, expected, None]
