"""Storing, migrating, validating, salvaging and merging the fields that format 2 added."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import segstudio
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.records import ImageRecord, ObjectRecord
from segstudio.io.project.backups import BACKUP_DIRECTORY_NAME
from segstudio.services.project.project import FILE_NAME, Project
from segstudio.services.project.recovery import recover_project
from tests.services.project.full_project import (
    BOX,
    CAT,
    DOG,
    FORMAT_2_DIRECTORY,
    IMAGE,
    POLYGON,
    PROPERTY,
    RECORDS,
    SUGGESTION,
    create_json,
    read_records,
    write_records,
)
from tests.services.project.helpers import execute_script, query_rows, write_objects

PAGE_SIZE = 4096


@pytest.fixture
def project_path(image_directory):
    """A copy of the format 2 fixture, without backups."""
    return shutil.copy(FORMAT_2_DIRECTORY / FILE_NAME, image_directory / FILE_NAME)


@pytest.fixture
def format_1_path(request, tmp_path):
    """A copy of a format 1 fixture: by default the one with objects."""
    name = getattr(request, "param", "project-1")
    return shutil.copytree(FORMAT_2_DIRECTORY.parent / name, tmp_path / "released") / FILE_NAME


def erase_page(path, page_number):
    with path.open("r+b") as file:
        file.seek((page_number - 1) * PAGE_SIZE)
        file.write(bytes(PAGE_SIZE))


def mark_first_image_for_review(path):
    with closing(Project.from_path(path)) as project, project.open_transaction("") as transaction:
        record = next(iter(project.image_records.values()))
        transaction.stage_change(record, record._replace(status="review", split="val"))


def test_format_2_fixture_loads_every_field(project_path):
    records = read_records(project_path)
    assert records == RECORDS
    assert repr(records[POLYGON.id - 1].geometry) == repr(POLYGON.geometry)


def test_new_project_has_schema_and_rows_of_format_2_fixture(project_path, tmp_path):
    new_path = write_records(tmp_path)
    query = "SELECT name, rootpage, sql FROM sqlite_master WHERE name != 'history'"
    assert query_rows(new_path, query) == query_rows(project_path, query)
    assert read_records(new_path) == RECORDS


def test_reading_and_exporting_leave_format_1_unchanged(format_1_path, tmp_path):
    content = format_1_path.read_bytes()
    with segstudio.open_project(format_1_path) as project:
        geometries = {item.geometry for image in project.images for item in project.objects(image)}
        project.export("coco", tmp_path / "export")
    assert geometries == {"mask"}
    assert format_1_path.read_bytes() == content
    assert not (format_1_path.parent / BACKUP_DIRECTORY_NAME).exists()


@pytest.mark.parametrize("format_1_path", ["project-1", "release-0.1.0/project"], indirect=True)
def test_migration_backs_up_format_1_and_keeps_its_columns(format_1_path):
    content = format_1_path.read_bytes()
    queries = []
    for table in ("classes", "sheets", "objects", "runs"):
        columns = [row[1] for row in query_rows(format_1_path, f"PRAGMA table_info({table})")]
        queries.append(f"SELECT {', '.join(columns)} FROM {table}")
    expected_rows = [query_rows(format_1_path, query) for query in queries]
    with closing(Project.from_path(format_1_path)) as project, project.open_transaction("") as transaction:
        project.set_property(transaction, PROPERTY.name, PROPERTY.value)
    [backup_path] = format_1_path.parent.glob(f"{BACKUP_DIRECTORY_NAME}/*/format-1-*.bak")
    assert backup_path.read_bytes() == content
    assert query_rows(format_1_path, "PRAGMA user_version") == [(3,)]
    assert [query_rows(format_1_path, query) for query in queries] == expected_rows
    assert read_records(format_1_path)[-1].value == PROPERTY.value


@pytest.mark.parametrize("is_migrated", [False, True])
def test_salvage_reads_rows_of_format_1_without_schema(format_1_path, is_migrated):
    if is_migrated:
        mark_first_image_for_review(format_1_path)
        shutil.rmtree(format_1_path.parent / BACKUP_DIRECTORY_NAME)
    expected = read_records(format_1_path)
    erase_page(format_1_path, 1)
    recover_project(format_1_path, "salvage")
    assert read_records(format_1_path) == expected


def test_salvage_of_format_1_does_not_report_absent_tables_as_lost(format_1_path):
    execute_script(format_1_path, "UPDATE classes SET colour = 'red'")
    assert "missing" not in recover_project(format_1_path, "salvage")


def test_salvage_reads_every_field_without_schema(project_path):
    erase_page(project_path, 1)
    recover_project(project_path, "salvage")
    assert read_records(project_path) == RECORDS


@pytest.mark.parametrize("method", ["salvage", "backup"])
@pytest.mark.parametrize("table", ["classes", "sheets", "objects", "suggestions", "properties"])
def test_recovery_takes_every_field_from_backup(image_directory, table, method):
    path = write_records(image_directory)
    [(page_number,)] = query_rows(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    erase_page(path, page_number)
    recover_project(path, method)
    assert read_records(path) == RECORDS


@pytest.mark.parametrize(
    ("record", "table", "assignment", "message", "reset_field"),
    [
        (CAT, "classes", "attribute_definitions = '[]'", "must be a JSON object", "attribute_definitions"),
        (CAT, "classes", "source_fields = x'00'", "source_fields must be text", "source_fields"),
        (CAT, "classes", "hidden = 2", "hidden must be an integer from 0 to 1; got 2", "is_hidden"),
        (DOG, "classes", "locked = 'yes'", "locked must be", "is_locked"),
        (IMAGE, "sheets", "split = x'00'", "split must be text", "split"),
        (IMAGE, "sheets", "attributes = '{'", "attributes must be a JSON object", "attributes"),
        (POLYGON, "objects", "geometry = 'circle'", "geometry must be one of 'mask', 'polygon', 'box'", "geometry"),
        (POLYGON, "objects", "geometry = 'box'", "a box must have one ring", "geometry"),
        (POLYGON, "objects", "outline = replace(outline, '12.1', 'NaN')", "two finite numbers", "geometry"),
        (POLYGON, "objects", "outline = replace(outline, '[1]', '[2]')", "hole index", "geometry"),
        (POLYGON, "objects", "outline = '[]'", "invalid outline", "geometry"),
        (POLYGON, "objects", "attributes = printf('%.*c', 100000, '[')", "expected a JSON object", "attributes"),
        (POLYGON, "objects", "track_id = 0.5", "track_id must be an integer or NULL", "track_id"),
        (POLYGON, "objects", "z_order = 'top'", "z_order must be an integer", "z_order"),
        (SUGGESTION, "suggestions", "state = 'maybe'", "state must be one of", "state"),
        (SUGGESTION, "suggestions", "source_fields = '1'", "expected a JSON object", "source_fields"),
    ],
)
def test_invalid_optional_value_is_reported_and_salvage_resets_only_it(
    project_path, record, table, assignment, message, reset_field
):
    execute_script(project_path, f"UPDATE {table} SET {assignment} WHERE id = {record.id}")
    with pytest.raises(segstudio.ProjectError, match=f"{table} row {record.id}: .*{message}"):
        read_records(project_path)
    assert "reset in 1 record" in recover_project(project_path, "salvage")
    repaired = record._replace(**{reset_field: record._field_defaults[reset_field]})
    assert read_records(project_path) == [repaired if other is record else other for other in RECORDS]


@pytest.mark.parametrize(
    ("record", "table", "assignment", "message"),
    [
        (SUGGESTION, "suggestions", "score = 1.5", "score must be a number from 0 to 1; got 1.5"),
        (SUGGESTION, "suggestions", "sheet_id = 99", "sheet_id must be the id of a row of sheets"),
        (SUGGESTION, "suggestions", "spans = x'00'", "is damaged"),
        (PROPERTY, "properties", "value = 'null'", "value must be a JSON object"),
    ],
)
def test_invalid_required_value_is_reported_and_salvage_drops_its_record(
    project_path, record, table, assignment, message
):
    execute_script(project_path, f"UPDATE {table} SET {assignment} WHERE id = {record.id}")
    with pytest.raises(segstudio.ProjectError, match=message):
        read_records(project_path)
    assert "could not be recovered" in recover_project(project_path, "salvage")
    assert read_records(project_path) == [other for other in RECORDS if other is not record]


def test_slide_object_has_area_but_no_mask_array(project_path):
    with segstudio.open_project(project_path) as project:
        [item] = project.objects("slide.svs")
    assert item.area == 200_000 * 2_000
    with pytest.raises(segstudio.ImageError, match="got 200,000 × 200,000"):
        np.count_nonzero(item.mask)


def test_export_reports_malformed_imported_fields(image_directory, tmp_path):
    with closing(Project.from_path(image_directory)) as project, project.open_transaction("") as transaction:
        project.set_property(transaction, "source_fields", create_json(coco={"train": {"categories": [1]}}))
    write_objects(image_directory, [0])
    with (
        segstudio.open_project(image_directory) as project,
        pytest.raises(segstudio.ExportError, match="COCO fields that the project stores are malformed"),
    ):
        project.export("coco", tmp_path / "export")
    assert not (tmp_path / "export").exists()


def test_merge_into_empty_project_copies_every_field(project_path, tmp_path):
    with segstudio.open_project(tmp_path) as project:
        assert project.merge(project_path) == 3
        assert project.merge(project_path) == 0

    def describe_record(record):
        return type(record), record[3:] if hasattr(record, "mask") else record[1:]

    records = read_records(tmp_path)
    assert len(records) == len(RECORDS)
    assert set(map(describe_record, records)) == set(map(describe_record, RECORDS))


def test_merge_fills_unset_fields_and_keeps_own_values(project_path, tmp_path):
    own_polygon = ObjectRecord(*POLYGON[:4], attributes=create_json(occluded=False), track_id=9)
    own_records = [CAT._replace(source_fields=EMPTY_JSON), DOG, ImageRecord(*IMAGE[:10]), own_polygon, BOX]
    with segstudio.open_project(write_records(tmp_path, own_records)) as project:
        project.merge(project_path)
    merged_polygon = POLYGON._replace(
        attributes=create_json(occluded=False, note=POLYGON.attributes["note"]), track_id=9
    )
    assert read_records(tmp_path)[:5] == [CAT, DOG, IMAGE, merged_polygon, BOX]


@pytest.mark.parametrize(
    "script", ["DELETE FROM suggestions", "DELETE FROM properties", "UPDATE objects SET z_order = 0"]
)
def test_replacement_that_lacks_only_new_fields_is_detected(image_directory, project_path, tmp_path, script):
    with closing(Project.from_path(project_path)) as project:
        with project.open_transaction("") as transaction:
            transaction.stage_change(DOG, DOG._replace(name="hound"))
        with closing(sqlite3.connect(project_path)) as source, closing(sqlite3.connect(tmp_path / "other")) as target:
            source.backup(target)
            target.executescript(script)
        (tmp_path / "other").replace(project_path)
        project.refresh_records()
        assert project.reports[0].conflict_path.exists()
    assert read_records(project_path)[2:] == RECORDS[2:]
