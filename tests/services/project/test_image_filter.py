"""The image filter and its indexes, and edits of whole files."""

from contextlib import closing

import numpy as np
import pytest
import tifffile

import segstudio
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.slide_reader import open_plane
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.services.project.attribute_index import AttributeIndex, create_attribute_job
from segstudio.services.project.file_edits import delete_file_objects, read_missing_records, set_file_statuses
from segstudio.services.project.file_summaries import EMPTY_SUMMARY, FileSummaryIndex
from segstudio.services.project.image_filter import ImageFilter
from segstudio.services.project.project import Project
from tests.slide_files import lower_slide_thresholds, write_slide

PATHS = ["Été 1.tif", "day 2.tif", "stack.tif", "new.tif"]
MASK = np.eye(8, dtype=bool)


@pytest.fixture
def project(tmp_path):
    for path in PATHS:
        pixels = np.zeros((3, 8, 8) if path == "stack.tif" else (8, 8), np.uint8)
        tifffile.imwrite(tmp_path / path, pixels, photometric="minisblack")
    with segstudio.open_project(tmp_path) as open_project:
        open_project.add_object(PATHS[0], MASK, "cat", attributes={"occluded": True, "age": 2.0})
        open_project.add_object(PATHS[0], MASK, "dog", attributes={"occluded": False})
        open_project.set_state(PATHS[0], "done")
        open_project.add_object(PATHS[1], MASK, "background")
        open_project.add_object("stack.tif", MASK, "dog", plane=2, attributes={"occluded": True, "age": 0})
        open_project.set_state("stack.tif", "done", plane=2)
    with closing(Project.from_path(tmp_path)) as project:
        yield project


def test_filter_combines_criteria_without_decoding_masks(project, monkeypatch):
    monkeypatch.delattr(DatabaseMirror, "read_objects")
    with project.open_transaction("Set an attribute") as transaction:
        record = project.image_records[PATHS[1], 0]
        transaction.stage_change(record, record._replace(attributes=record.attributes.from_mapping({"light": "Low"})))
    summary_index, attribute_index = FileSummaryIndex(project), AttributeIndex()
    summary_index.update_summaries()
    attribute_index.update_files(create_attribute_job(project, summary_index.summaries)(RunContext()))
    dog_id = next(record.id for record in project.classes.values() if record.name == "dog")
    expected_rows = {
        ImageFilter(): [0, 1, 2, 3],
        ImageFilter(text="1 e\u0301TÉ"): [0],
        ImageFilter(status="done"): [0],
        ImageFilter(status="unfinished"): [1, 2, 3],
        ImageFilter(status="with objects"): [0, 2],
        ImageFilter(status="without objects", text="day"): [1],
        ImageFilter(class_id=dog_id): [0, 2],
        ImageFilter(attribute_name="occluded"): [0, 2],
        ImageFilter(attribute_name="occluded", class_id=dog_id): [2],
        ImageFilter(attribute_name="age"): [0, 2],
        ImageFilter(attribute_name="age", attribute_value="2"): [0],
        ImageFilter(attribute_name="light", attribute_value="low"): [1],
        ImageFilter(attribute_name="light", class_id=dog_id): [],
    }
    for image_filter, rows in expected_rows.items():
        paths = image_filter.select_paths(PATHS, project, summary_index.summaries, attribute_index)
        assert paths == [PATHS[row] for row in rows], image_filter
    assert attribute_index.list_names() == ["age", "light", "occluded"]


def test_summaries_update_only_changed_files_through_stack_edits_and_undo(project):
    index = FileSummaryIndex(project)
    index.update_summaries()
    summaries_before = dict(index.summaries)
    paths = ["stack.tif", "new.tif"]
    summaries = {path: index.summaries.get(path, EMPTY_SUMMARY) for path in paths}
    new_records = read_missing_records(project.image_directory, summaries, "done", RunContext())
    with project.open_transaction("Mark as done") as transaction:
        set_file_statuses(transaction, paths, "done", new_records)
    assert index.update_summaries() == set(paths)
    assert [record.status for record in index.summaries["stack.tif"].image_records] == ["empty", "empty", "done"]
    assert (index.summaries["stack.tif"][:2], index.summaries["new.tif"][:2]) == (("done", 1), ("empty", 0))
    with project.open_transaction("Delete") as transaction:
        assert delete_file_objects(transaction, ["stack.tif"]) == 1
    assert (index.update_summaries(), index.summaries["stack.tif"][:2]) == ({"stack.tif"}, ("todo", 0))
    project.undo()
    project.undo()
    assert (index.update_summaries(), index.summaries) == (set(paths), summaries_before)


def test_missing_record_of_a_slide_has_its_sampled_hash(tmp_path, monkeypatch):
    lower_slide_thresholds(monkeypatch)
    path = write_slide(tmp_path / "slide.tif")
    [record] = read_missing_records(tmp_path, {path.name: EMPTY_SUMMARY}, "done", RunContext())
    assert (record.shape, record.pixel_hash) == ((2048, 4096), open_plane(path).content_hash)
