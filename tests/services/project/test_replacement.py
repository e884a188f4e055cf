"""A project file that is overwritten, replaced or deleted while it is open."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import segstudio
from segstudio.io.project import database
from segstudio.services.project.project import FILE_NAME, Project
from tests.services.project.helpers import add_objects, execute_script, list_seeds, read_seeds, write_objects


def replace_by_rename(source_path, target_path):
    shutil.copyfile(source_path, temporary_path := target_path.with_name("incoming.tmp"))
    temporary_path.replace(target_path)


@pytest.fixture(params=[shutil.copyfile, shutil.copy2, replace_by_rename])
def replace_file(request):
    return request.param


@pytest.fixture
def project_path(image_directory):
    write_objects(image_directory, [0, 1])
    return image_directory / FILE_NAME


@pytest.fixture
def other_path(project_path, tmp_path):
    """A copy of the project, with its own images."""
    return shutil.copytree(project_path.parent, tmp_path / "other") / FILE_NAME


def find_conflict_copy(project_path):
    [copy_path] = project_path.parent.glob("*.conflict-*.segstudio")
    return copy_path


@pytest.mark.parametrize("other_seeds", [[], [10], [10, 11, 12]])
def test_edit_after_replacement_keeps_both_versions(project_path, other_path, replace_file, other_seeds):
    write_objects(other_path, other_seeds)
    with segstudio.open_project(project_path) as project:
        add_objects(project, [2])
        replace_file(other_path, project_path)
        with pytest.warns(UserWarning, match="replaced by a different version") as caught:
            add_objects(project, [3])
        copy_path = find_conflict_copy(project_path)
        assert copy_path.name in str(caught[0].message)
        assert caught[0].filename.endswith("helpers.py")
        assert (read_seeds(project_path), copy_path.read_bytes()) == ([0, 1, 2, 3], other_path.read_bytes())
        assert (project.merge(copy_path), project.merge(copy_path)) == (len(other_seeds), 0)
        assert read_seeds(project_path) == [0, 1, 2, 3, *other_seeds]
        assert project.state("a.png") == ("review" if other_seeds else "todo")
        assert project.undo()
        assert project.images == ["a.png", "sub/b.png"]


def test_close_after_replacement_keeps_both_versions(project_path, other_path, replace_file):
    project = segstudio.open_project(project_path)
    add_objects(project, [2])
    replace_file(other_path, project_path)
    with pytest.warns(UserWarning, match="replaced"):
        project.close()
    assert (read_seeds(project_path), read_seeds(find_conflict_copy(project_path))) == ([0, 1, 2], [0, 1])


def test_exit_without_close_keeps_both_versions(project_path, other_path):
    script = """
import shutil, sys, segstudio
project = segstudio.open_project(sys.argv[1])
project.remove_object("a.png", project.objects("a.png")[0].id)
shutil.copyfile(sys.argv[2], sys.argv[1])
"""
    process = subprocess.run(
        [sys.executable, "-c", script, project_path, other_path], capture_output=True, text=True, check=True
    )
    assert "replaced by a different version" in process.stderr
    assert (read_seeds(project_path), read_seeds(find_conflict_copy(project_path))) == ([1], [0, 1])


def test_close_detects_overwrite_that_overlapped_a_commit(project_path, other_path, monkeypatch):
    project = segstudio.open_project(project_path)
    update_signature = database.ProjectDatabase._update_signature
    write_objects(other_path, [10])
    monkeypatch.setattr(
        database.ProjectDatabase,
        "_update_signature",
        lambda self: (shutil.copyfile(other_path, project_path), update_signature(self)),
    )
    add_objects(project, [2])
    with pytest.warns(UserWarning, match="replaced"):
        project.close()
    assert (read_seeds(project_path), read_seeds(find_conflict_copy(project_path))) == ([0, 1, 2], [0, 1, 10])


def test_unedited_project_opens_replacement_and_keeps_previous_version(project_path, other_path, replace_file):
    write_objects(project_path, [2])
    with segstudio.open_project(project_path) as project:
        replace_file(other_path, project_path)
        with pytest.warns(UserWarning, match="which is now open"):
            add_objects(project, [3])
    assert (read_seeds(project_path), read_seeds(find_conflict_copy(project_path))) == ([0, 1, 3], [0, 1, 2])


def test_replacement_that_only_adds_is_opened(project_path, other_path, replace_file):
    with segstudio.open_project(project_path) as project:
        add_objects(project, [2])
        shutil.copyfile(project_path, other_path)
        write_objects(other_path, [10], "sub/b.png")
        replace_file(other_path, project_path)
        with pytest.warns(UserWarning, match="all of this work and more"):
            add_objects(project, [3])
    assert read_seeds(project_path) == [0, 1, 2, 3, 10]
    assert list(project_path.parent.glob("*.segstudio")) == [project_path]


def test_older_copy_does_not_undo_a_deletion(project_path, other_path, replace_file):
    with segstudio.open_project(project_path) as project:
        project.remove_object("a.png", project.objects("a.png")[0].id)
        replace_file(other_path, project_path)
        with pytest.warns(UserWarning, match="different version"):
            assert list_seeds(project) == [1]


@pytest.mark.filterwarnings("error::UserWarning")
def test_identical_replacement_keeps_undo_history(project_path, other_path, replace_file):
    with segstudio.open_project(project_path) as project:
        add_objects(project, [2])
        shutil.copyfile(project_path, other_path)
        replace_file(other_path, project_path)
        assert project.undo()
    assert read_seeds(project_path) == [0, 1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_repeated_replacement_does_not_alternate_forever(project_path, other_path, replace_file):
    with segstudio.open_project(project_path) as project:
        add_objects(project, [2])
        for expected in ([0, 1, 2], [0, 1], [0, 1]):
            replace_file(other_path, project_path)
            assert list_seeds(project) == expected
    assert sorted(map(read_seeds, project_path.parent.glob("*.conflict-*"))) == [[0, 1], [0, 1, 2]]


@pytest.mark.parametrize("size", [0, 50, 9000])
def test_damaged_replacement_is_kept_and_project_rewritten(project_path, other_path, replace_file, size):
    other_path.write_bytes(content := other_path.read_bytes()[:size])
    with segstudio.open_project(project_path) as project:
        replace_file(other_path, project_path)
        with pytest.warns(UserWarning, match="replaced by a damaged file"):
            add_objects(project, [2], "sub/b.png")
    assert [preserved_path.read_bytes() for preserved_path in project_path.parent.glob("*.damaged-*")] == [content]
    assert read_seeds(project_path) == [0, 1, 2]


def test_newer_format_replacement_is_untouched_and_edits_are_kept(project_path, other_path, replace_file):
    execute_script(other_path, "PRAGMA user_version = 99")
    project = segstudio.open_project(project_path)
    add_objects(project, [2])
    replace_file(other_path, project_path)
    with pytest.raises(segstudio.ProjectError, match=r"newer SegStudio.* kept as"):
        add_objects(project, [3])
    with pytest.warns(UserWarning, match="kept as"):
        project.close()
    assert project_path.read_bytes() == other_path.read_bytes()
    assert read_seeds(find_conflict_copy(project_path)) == [0, 1, 2]


def test_deleted_file_is_rewritten_with_unread_images(project_path):
    with segstudio.open_project(project_path) as project:
        project_path.unlink()
        with pytest.warns(UserWarning, match="was deleted"):
            add_objects(project, [2], "sub/b.png")
        assert read_seeds(project_path) == [0, 1, 2]


def test_replacement_during_an_edit_keeps_both_versions(project_path, other_path, replace_file):
    write_objects(other_path, [10])
    with closing(Project.from_path(project_path)) as project, project.open_transaction("") as transaction:
        transaction.stage_change(project.get_annotation(next(iter(project.image_records.values()))).objects[0], None)
        replace_file(other_path, project_path)
    assert (read_seeds(project_path), read_seeds(find_conflict_copy(project_path))) == ([1], [0, 1, 10])


def test_merge_copies_classes_states_and_pinned_runs(tmp_path):
    fixture_directory = Path(__file__).parents[2] / "fixtures" / "project-1"
    source_path = shutil.copytree(fixture_directory, tmp_path / "source") / FILE_NAME
    with segstudio.open_project(tmp_path) as project:
        assert (project.merge(source_path), project.merge(source_path), project.classes) == (2, 0, ["ring", "Ecke ü"])
    with closing(Project.from_path(tmp_path)) as project:
        assert project.compute_file_statuses() == {"shapes.png": "done", "more/blank.png": "empty"}
        assert [
            run.name
            for image_record in project.image_records.values()
            for run in project.list_pinned_runs(image_record.pixel_hash)
        ] == ["kept"]


def test_directory_opens_its_project_and_not_a_conflict_copy(project_path, other_path):
    project_path = project_path.rename(project_path.with_name("mine.segstudio"))
    with segstudio.open_project(project_path) as project:
        add_objects(project, [2])
        shutil.copyfile(other_path, project_path)
        with pytest.warns(UserWarning, match="replaced"):
            add_objects(project, [3])
    assert read_seeds(project_path.parent) == [0, 1, 2, 3]
