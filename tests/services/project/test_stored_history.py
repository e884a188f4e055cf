"""The undo history in the project file: restarts, limits, damage, and writes that are no undo step."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import segstudio
from segstudio.core.errors import ProjectError
from segstudio.core.records import ObjectRecord
from segstudio.io.project.history_codec import RecordPatch, encode_patches
from segstudio.services.project import history
from segstudio.services.project.project import FILE_NAME, Project
from tests.services.project.full_project import (
    CAT,
    DOG,
    FORMAT_2_DIRECTORY,
    IMAGE,
    POLYGON,
    PROPERTY,
    RECORDS,
    SUGGESTION,
    list_records,
    read_records,
)
from tests.services.project.helpers import add_objects, execute_script, query_rows, read_seeds, write_objects

OPEN_CLASS = CAT._replace(is_hidden=False)
OBJECT = POLYGON._replace(is_hidden=False)
TODO_IMAGE = IMAGE._replace(status="todo")


@pytest.fixture
def project(tmp_path):
    with closing(Project.from_path(tmp_path)) as project:
        yield project


def commit_changes(project, title, *changes):
    with project.open_transaction(title) as transaction:
        for before, after in changes:
            transaction.stage_change(before, after)
    project.raise_if_write_failed()


def insert_records(project, title, *records):
    commit_changes(project, title, *((None, record) for record in records))


def list_titles(stack):
    return [entry.title for entry in stack]


def test_format_3_fixture_replays_every_field(tmp_path):
    path = shutil.copy(FORMAT_2_DIRECTORY.with_name("project-3") / FILE_NAME, tmp_path / FILE_NAME)
    with closing(Project.from_path(path)) as project:
        assert (list_titles(project.undo_stack), list_titles(project.redo_stack)) == (["Add all"], ["Delete all"])
        assert list_records(project) == RECORDS
        for replay, expected in ((project.redo, []), (project.undo, RECORDS), (project.undo, [])):
            replay()
            assert read_records(path) == expected


def test_format_2_project_gains_history_at_first_edit(tmp_path):
    path = shutil.copy(FORMAT_2_DIRECTORY / FILE_NAME, tmp_path / FILE_NAME)
    with closing(Project.from_path(path)) as project:
        commit_changes(project, "Delete", (PROPERTY, None))
    with closing(Project.from_path(path)) as project:
        assert project.undo().title == "Delete"
    assert read_records(path) == RECORDS


def test_history_is_on_disk_without_closing(project, tmp_path):
    insert_records(project, "Add", *RECORDS)
    commit_changes(project, "Delete", (PROPERTY, None))
    project.undo()
    copy_path = tmp_path / "copy.segstudio"
    with closing(sqlite3.connect(project.file_path)) as connection:
        copy_path.write_bytes(connection.serialize())
    with closing(Project.from_path(copy_path)) as copy:
        assert (copy.redo().title, list_records(copy)) == ("Delete", RECORDS[:-1])


def test_python_edits_join_history_and_python_undoes_only_its_own(image_directory):
    write_objects(image_directory, [0, 1])
    with segstudio.open_project(image_directory) as api_project:
        add_objects(api_project, [2])
        assert [api_project.undo(), api_project.undo()] == [True, False]
    with closing(Project.from_path(image_directory)) as project:
        assert project.undo().title == "Edit from Python"
    assert read_seeds(image_directory) == [0]


def test_insertion_stores_no_mask_in_history(image_directory):
    write_objects(image_directory, [0])
    [(spans, patches)] = query_rows(image_directory / FILE_NAME, "SELECT spans, patches FROM objects, history")
    assert len(patches) < 100 < len(spans)


def test_allocate_id_skips_ids_in_history(project):
    insert_records(project, "Add", *RECORDS)
    project.undo()
    with closing(Project.from_path(project.file_path)) as reopened:
        assert reopened.allocate_id() == RECORDS[-1].id + 1


def test_history_restores_path_that_is_not_utf8(project):
    record = IMAGE._replace(path=os.fsdecode(b"\xff.png") if os.name == "posix" else "a.png")
    insert_records(project, f"Add {record.path}", record)
    project.undo()
    project.close()
    with closing(Project.from_path(project.file_path)) as reopened:
        reopened.redo()
        assert list_records(reopened) == [record]


@pytest.mark.parametrize(("limit_name", "limit", "kept_count"), [("MAX_STEP_COUNT", 4, 4), ("MAX_HISTORY_BYTES", 1, 2)])
def test_history_drops_oldest_steps_beyond_limit(project, monkeypatch, limit_name, limit, kept_count):
    monkeypatch.setattr(history, "MIN_STEP_COUNT", 2)
    monkeypatch.setattr(history, limit_name, limit)
    titles = list("abcdef")
    for index, title in enumerate(titles, 1):
        insert_records(project, title, DOG._replace(id=index, name=title))
    assert list_titles(project.undo_stack) == titles[-kept_count:]
    assert [title for (title,) in query_rows(project.file_path, "SELECT title FROM history")] == titles[-kept_count:]


def test_joined_steps_stay_one_step_after_reopening(project):
    insert_records(project, "First", OPEN_CLASS)
    commit_changes(project, "Second", (OPEN_CLASS, OPEN_CLASS._replace(name="lynx")), (None, IMAGE))
    project.history.join_last_entries()
    project.close()
    with closing(Project.from_path(project.file_path)) as reopened:
        assert (reopened.undo().title, list_records(reopened), reopened.undo()) == ("First", [], None)


def encode_blob_literal(*patch_values):
    return f"x'{encode_patches([RecordPatch(*patch_values)]).hex()}'"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("UPDATE history SET patches = substr(patches, 1, 20)", "checksum"),
        ("UPDATE objects SET z_order = 7", "row 5 of objects was changed"),
        ("INSERT INTO objects (id, sheet_id, class_id, area, spans) SELECT 50, 3, 1, area, spans FROM objects", "50"),
        (f"UPDATE history SET patches = {encode_blob_literal('classes', 9, None, None, (9, 0))}", "9 columns"),
        (f"UPDATE history SET patches = {encode_blob_literal('properties', 9, None, None, (9, 'a', '['))}", "JSON"),
    ],
)
def test_undo_drops_corrupt_or_stale_step_without_changes(project, script, reason):
    insert_records(project, "Add", OPEN_CLASS, IMAGE, OBJECT)
    project.close()
    execute_script(project.file_path, script)
    expected = read_records(project.file_path)
    with closing(Project.from_path(project.file_path)) as reopened:
        with pytest.raises(ProjectError, match=f"Cannot undo “Add”: .*{reason}"):
            reopened.undo()
        assert (list_records(reopened), reopened.undo()) == (expected, None)
    assert query_rows(project.file_path, "SELECT * FROM history") == []


@pytest.mark.parametrize("assignment", ["step = 'x'", "undone = 2", "max_record_id = -1", "patches = 1", "id = -id"])
def test_invalid_history_column_leaves_project_usable(image_directory, assignment):
    write_objects(image_directory, [0, 1])
    execute_script(image_directory / FILE_NAME, f"UPDATE history SET {assignment}")
    write_objects(image_directory, [2])
    with closing(Project.from_path(image_directory)) as project:
        assert (project.undo().title, project.undo()) == ("Edit from Python", None)
    assert read_seeds(image_directory) == [0, 1]


def test_undo_keeps_image_record_that_gained_suggestions(project):
    insert_records(project, "Class", OPEN_CLASS)
    insert_records(project, "Draw", IMAGE, OBJECT)
    insert_records(project, None, SUGGESTION)
    assert project.undo().title == "Draw"
    _, image_record, suggestion = read_records(project.file_path)
    assert (image_record.status, suggestion) == ("todo", SUGGESTION)
    project.redo()
    assert read_records(project.file_path) == [OPEN_CLASS, IMAGE, OBJECT, SUGGESTION]


def test_undo_of_class_deletes_later_suggestions_and_redo_restores_them(project):
    insert_records(project, "Class", OPEN_CLASS)
    insert_records(project, None, IMAGE, SUGGESTION)
    project.undo()
    assert read_records(project.file_path) == [IMAGE]
    project.redo()
    assert read_records(project.file_path) == [OPEN_CLASS, IMAGE, SUGGESTION]


def test_undo_of_accept_skips_replaced_suggestion(project):
    insert_records(project, None, OPEN_CLASS, TODO_IMAGE, SUGGESTION)
    accepted, replacement = SUGGESTION._replace(state="accepted"), SUGGESTION._replace(id=20)
    commit_changes(project, "Accept", (SUGGESTION, accepted), (None, OBJECT))
    commit_changes(project, None, (accepted, None), (None, replacement))
    project.undo()
    assert read_records(project.file_path) == [OPEN_CLASS, TODO_IMAGE, replacement]
    project.redo()
    assert read_records(project.file_path) == [OPEN_CLASS, TODO_IMAGE, OBJECT, replacement]


def test_redo_adopts_suggestions_of_recreated_image_and_class(project):
    insert_records(project, "Draw", OPEN_CLASS, IMAGE, OBJECT)
    second_object = ObjectRecord(6, IMAGE.id, OPEN_CLASS.id, OBJECT.mask)
    insert_records(project, "Draw again", second_object)
    project.undo()
    project.undo()
    suggestion = SUGGESTION._replace(id=22, image_record_id=21, class_id=20)
    insert_records(project, None, OPEN_CLASS._replace(id=20), TODO_IMAGE._replace(id=21), suggestion)
    assert [project.redo().title, project.redo().title] == ["Draw", "Draw again"]
    assert read_records(project.file_path) == [OPEN_CLASS, IMAGE, OBJECT, second_object, SUGGESTION._replace(id=22)]
