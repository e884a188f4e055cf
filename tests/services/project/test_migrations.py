"""Format migration, tested with formats that exist only here, and validation messages."""

import shutil
from contextlib import closing

import pytest

import segstudio
from segstudio.io.project.backups import BACKUP_DIRECTORY_NAME
from segstudio.io.project.migrations import FORMATS, ProjectFormat
from segstudio.services.project.project import FILE_NAME, Project
from tests.services.project.helpers import (
    add_objects,
    execute_script,
    list_seeds,
    query_rows,
    read_seeds,
    write_objects,
)

NOTES_DDL = "CREATE TABLE notes (class_name TEXT);"
FORMAT_4 = ProjectFormat(FORMATS[3].ddl + NOTES_DDL, (NOTES_DDL, "UPDATE classes SET name = 'old ' || name"))
FORMAT_5 = ProjectFormat(
    FORMATS[3].ddl + "CREATE TABLE notes (class_name TEXT, author TEXT);", ("ALTER TABLE notes ADD author TEXT",)
)


@pytest.fixture
def project_path(image_directory):
    """A project of format 3 with two objects."""
    write_objects(image_directory, [0, 1])
    return image_directory / FILE_NAME


@pytest.fixture
def old_project_path(project_path, monkeypatch):
    """A project of format 3, with format 4 as the latest."""
    monkeypatch.setitem(FORMATS, 4, FORMAT_4)
    return project_path


def read_migration_backups(path):
    return [backup.read_bytes() for backup in path.parent.glob(f"{BACKUP_DIRECTORY_NAME}/*/format-3-*.bak")]


def test_reading_old_format_migrates_only_in_memory(old_project_path):
    content = old_project_path.read_bytes()
    with segstudio.open_project(old_project_path) as project:
        assert (project.classes, list_seeds(project)) == (["old class 0", "old class 1"], [0, 1])
    with closing(Project.from_path(old_project_path)) as project:
        project.layout_json = "{}"
    assert (old_project_path.read_bytes(), read_migration_backups(old_project_path)) == (content, [])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("latest_version", [4, 5])
def test_first_edit_backs_up_and_migrates_file_once(old_project_path, monkeypatch, latest_version):
    if latest_version == 5:
        monkeypatch.setitem(FORMATS, 5, FORMAT_5)
    content = old_project_path.read_bytes()
    with segstudio.open_project(old_project_path) as reader:
        write_objects(old_project_path, [2, 5])
        assert (reader.classes, list_seeds(reader)) == (["old class 0", "old class 1", "class 2"], [0, 1, 2, 5])
    assert query_rows(old_project_path, "PRAGMA user_version") == [(latest_version,)]
    assert read_migration_backups(old_project_path) == [content]


def test_failure_during_file_migration_rolls_back_and_allows_retry(old_project_path, monkeypatch):
    content = old_project_path.read_bytes()
    with segstudio.open_project(old_project_path) as project:
        statements = (*FORMAT_4.migration_statements, "DROP TABLE missing")
        monkeypatch.setitem(FORMATS, 4, FORMAT_4._replace(migration_statements=statements))
        with pytest.raises(segstudio.ProjectError, match="no such table: missing"):
            add_objects(project, [2])
        assert (old_project_path.read_bytes(), list_seeds(project)) == (content, [0, 1])
        monkeypatch.setitem(FORMATS, 4, FORMAT_4)
        add_objects(project, [2])
    assert (read_seeds(old_project_path), read_migration_backups(old_project_path)) == ([0, 1, 2], [content])


def test_backup_failure_prevents_migration(old_project_path):
    content = old_project_path.read_bytes()
    shutil.rmtree(backup_directory := old_project_path.parent / BACKUP_DIRECTORY_NAME)
    backup_directory.touch()
    with pytest.raises(segstudio.ProjectError, match="Cannot back up"):
        write_objects(old_project_path, [2])
    assert old_project_path.read_bytes() == content


@pytest.mark.parametrize(
    ("statements", "reason"), [((NOTES_DDL, NOTES_DDL), "already exists"), ((), "differ from those of format 4")]
)
def test_faulty_migration_is_not_treated_as_damage(project_path, monkeypatch, statements, reason):
    monkeypatch.setitem(FORMATS, 4, FORMAT_4._replace(migration_statements=statements))
    content = project_path.read_bytes()
    with pytest.raises(segstudio.ProjectError, match=f"from format 3 to format 4: .*{reason}"):
        segstudio.open_project(project_path, recover="salvage")
    assert project_path.read_bytes() == content


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("PRAGMA user_version = 5", r"newer SegStudio \(format 5; this one reads 4\)"),
        ("PRAGMA user_version = 4", "differ from those of format 4"),
        (NOTES_DDL, "differ from those of format 3"),
        ("UPDATE sheets SET width = -1", r"sheets row \d: width must be a positive integer; got -1\."),
        ("UPDATE sheets SET plane = 1", r"sheets row \d: plane must be an integer from 0 to planes - 1; got 1\."),
        ("UPDATE objects SET class_id = 99", r"objects row \d: class_id must be the id of a row of classes; got 99\."),
    ],
)
def test_open_project_rejects_newer_or_invalid_file(old_project_path, script, reason):
    execute_script(old_project_path, script)
    content = old_project_path.read_bytes()
    with pytest.raises(segstudio.ProjectError, match=reason):
        segstudio.open_project(old_project_path)
    assert old_project_path.read_bytes() == content


def test_recovery_restores_backup_of_old_format(old_project_path):
    old_project_path.write_bytes(b"")
    with (
        pytest.warns(UserWarning, match="Restored"),
        segstudio.open_project(old_project_path, recover="backup") as project,
    ):
        assert (project.classes, list_seeds(project)) == (["old class 0", "old class 1"], [0, 1])
