"""Replaced, deleted and damaged project files in the window."""

import shutil

import pytest
from PIL import Image

import segstudio
from segstudio.services.project.project import FILE_NAME
from tests.annotate_driver import AnnotateDriver
from tests.sample_images import create_disc_image
from tests.services.project.helpers import execute_script

PIXELS, LABELS = create_disc_image(150, 200)


@pytest.fixture
def project_path(tmp_path):
    (directory := tmp_path / "photos").mkdir()
    Image.fromarray(PIXELS).save(directory / "a.png")
    with segstudio.open_project(directory) as project:
        project.add_object("a.png", LABELS == 1, "disc")
    return directory / FILE_NAME


def paint_object(annotator, point):
    annotator.press_shortcuts("B")
    annotator.draw_stroke(point)
    annotator.press_shortcuts("Return")


def count_objects(project_path):
    with segstudio.open_project(project_path) as project:
        return len(project.objects("a.png"))


def get_save_status(annotator):
    return annotator.app.window.status_bar.save_status_label.text()


@pytest.mark.parametrize(("button", "expected_count"), [("Merge both", 4), ("Switch versions", 2), ("Dismiss", 3)])
def test_window_keeps_both_versions_of_an_overwritten_project(launch, project_path, tmp_path, button, expected_count):
    other_path = shutil.copytree(project_path.parent, tmp_path / "other") / FILE_NAME
    with segstudio.open_project(other_path) as project:
        project.add_object("a.png", LABELS == 6, "other class")
    annotator = AnnotateDriver(launch(project_path.parent))
    paint_object(annotator, (100, 40))
    shutil.copyfile(other_path, project_path)
    paint_object(annotator, (164, 40))
    [copy_path] = project_path.parent.glob("*.conflict-*")
    assert copy_path.name in annotator.notice.message_label.text()
    assert get_save_status(annotator) == "Saved"
    annotator.click_notice_button(button)
    assert len(annotator.masks) == expected_count
    assert count_objects(project_path) == expected_count
    assert count_objects(copy_path) == 2
    if button == "Switch versions":
        annotator.click_notice_button("Switch versions")
        assert (len(annotator.masks), count_objects(project_path)) == (3, 3)
    else:
        assert not annotator.notice.isVisible()


def test_window_rewrites_a_deleted_project_without_an_edit(launch, project_path):
    annotator = AnnotateDriver(launch(project_path.parent))
    project_path.unlink()
    annotator.app.qtbot.waitUntil(annotator.notice.isVisible)
    assert "was deleted" in annotator.notice.message_label.text()
    assert get_save_status(annotator) == "Saved"
    assert count_objects(project_path) == 1


def test_notice_shows_the_newest_report_first(launch, project_path):
    older_bytes = project_path.read_bytes()
    annotator = AnnotateDriver(launch(project_path.parent))
    project_path.unlink()
    paint_object(annotator, (100, 40))
    project_path.write_bytes(older_bytes)
    annotator.app.qtbot.waitUntil(lambda: "different version" in annotator.notice.message_label.text())
    annotator.click_notice_button("Dismiss")
    assert "was deleted" in annotator.notice.message_label.text()


def test_window_shows_not_saved_while_the_directory_is_gone(launch, project_path, tmp_path):
    annotator = AnnotateDriver(launch(project_path.parent))
    paint_object(annotator, (100, 40))
    moved_directory = project_path.parent.rename(tmp_path / "moved")
    annotator.app.qtbot.waitUntil(lambda: get_save_status(annotator) == "Not saved")
    assert not annotator.app.window.close()
    annotator.app.get_dialog().reject()
    moved_directory.rename(project_path.parent)
    annotator.workspace.project_controller.save_project()
    assert get_save_status(annotator) == "Saved"
    assert not annotator.notice.isVisible()
    assert count_objects(project_path) == 2


def test_window_stays_open_to_report_a_conflict_found_on_closing(launch, project_path):
    older_bytes = project_path.read_bytes()
    annotator = AnnotateDriver(launch(project_path.parent))
    paint_object(annotator, (100, 40))
    project_path.write_bytes(older_bytes)
    assert not annotator.app.window.close()
    assert "different version" in annotator.notice.message_label.text()
    assert annotator.app.window.close()
    assert count_objects(project_path) == 2


@pytest.mark.parametrize("button", ["Salvage", "Restore backup"])
@pytest.mark.parametrize("damage", ["header", "mask"])
def test_window_recovers_a_damaged_project(launch, project_path, button, damage):
    if damage == "header":
        project_path.write_bytes(bytes(100) + project_path.read_bytes()[100:])
    else:
        execute_script(project_path, "UPDATE objects SET spans = x'00'")
    damaged_bytes = project_path.read_bytes()
    annotator = AnnotateDriver(launch(project_path))
    assert "is damaged" in annotator.notice.message_label.text()
    assert get_save_status(annotator) == ""
    annotator.click_notice_button(button)
    [damaged_copy_path] = project_path.parent.glob("*.damaged-*")
    assert damaged_copy_path.read_bytes() == damaged_bytes
    assert damaged_copy_path.name in annotator.notice.message_label.text()
    assert [mask.tolist() for mask in annotator.masks] == [(LABELS == 1).tolist()]
    paint_object(annotator, (100, 40))
    assert (count_objects(project_path), get_save_status(annotator)) == (2, "Saved")
