"""Attribute values, their migration when definitions change, and their exports."""

import json
from contextlib import closing

import pytest

import segstudio
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project import attribute_edits, display_edits
from segstudio.services.project.attribute_edits import BUILT_IN_DEFINITIONS, AttributeDefinition, AttributeType
from segstudio.services.project.attribute_migration import AttributeMigration, DefinitionEdit
from segstudio.services.project.project import Project
from tests.services.project.full_project import create_json

FLAG, CHOICE, NUMBER, TEXT = AttributeType
KEY = ImageKey("a.png")
AGE, NOTE = AttributeDefinition("age", TEXT), AttributeDefinition("note", TEXT)


@pytest.fixture
def project(image_directory):
    with segstudio.open_project(image_directory) as api_project:
        api_project.add_box("a.png", (0, 0, 9, 9), "cat", attributes={"age": "3", "note": "x", "imported": 1})
        api_project.add_box("a.png", (12, 0, 20, 9), "cat", attributes={"age": "old"})
    with closing(Project.from_path(image_directory)) as project:
        migrate(project, [(None, AGE), (None, NOTE)])
        yield project


def migrate(project, edits):
    migration = AttributeMigration(project, project.ordered_classes[0].id, [DefinitionEdit(*edit) for edit in edits])
    with project.open_transaction("") as transaction:
        return migration.compute_changes(RunContext()).stage_changes(transaction).lost_count


def read_attributes(project):
    return [dict(record.attributes) for record in project.get_annotation_by_key(KEY).objects]


@pytest.mark.parametrize(
    ("edits", "expected", "lost_count"),
    [
        ([("age", NOTE), ("note", AGE)], [{"note": "3", "age": "x", "imported": 1}, {"note": "old"}], 0),
        ([("age", AGE._replace(type=NUMBER)), ("note", NOTE)], [{"age": 3, "note": "x", "imported": 1}, {}], 1),
        ([("age", AGE._replace(name="imported"))], [{"imported": "3"}, {"imported": "old"}], 2),
        ([(None, AttributeDefinition("imported", FLAG))], [{"imported": True}, {}], 3),
    ],
    ids=["swap", "retype", "replace", "adopt"],
)
def test_migration_moves_values_and_counts_losses(project, edits, expected, lost_count):
    original = read_attributes(project)
    assert migrate(project, edits) == lost_count
    assert read_attributes(project) == expected
    assert set(attribute_edits.get_definitions(project, project.ordered_classes[0].id)) == {edit[1] for edit in edits}
    project.undo()
    assert read_attributes(project) == original


def test_migration_renames_but_never_deletes_values_of_locked_objects(project):
    with project.open_transaction("") as transaction:
        display_edits.set_class_flag(transaction, project.ordered_classes[0].id, display_edits.LOCKED, True)
    migrate(project, [("age", AGE._replace(name="years")), ("note", NOTE)])
    with pytest.raises(segstudio.ProjectError, match="locked"):
        migrate(project, [])
    assert read_attributes(project)[1] == {"years": "old"}


@pytest.mark.parametrize(
    ("name", "attribute_type", "message"),
    [("", TEXT, "one line"), ("crowd", TEXT, "reserved"), ("age", TEXT, "Two"), ("size", CHOICE, "options")],
)
def test_migration_rejects_invalid_definition(project, name, attribute_type, message):
    with pytest.raises(segstudio.ProjectError, match=message):
        migrate(project, [("age", AGE), (None, AttributeDefinition(name, attribute_type))])


@pytest.mark.parametrize("text", ["nan", "inf", "1,5", "three"])
def test_convert_value_rejects_invalid_number(text):
    with pytest.raises(segstudio.ProjectError, match="must be a number"):
        attribute_edits.convert_value(AttributeDefinition("age", NUMBER), text)


def test_summarize_attributes_reports_mixed_and_undefined_values():
    attribute_sets = [create_json(crowd=False, score=0.5, note="x"), create_json(score=0.5, occluded=True)]
    assert attribute_edits.summarize_attributes(BUILT_IN_DEFINITIONS, attribute_sets) == [
        (("occluded", FLAG, ()), None, True),
        (("crowd", FLAG, ()), False, False),
        (("score", NUMBER, ()), 0.5, False),
        (("note", TEXT, ()), None, True),
    ]


@pytest.mark.parametrize("format", ["coco", "cvat", "labelme"])
def test_built_in_flags_survive_export_and_import(project, tmp_path, format):
    for object_id, definition in zip(
        project.get_annotation_by_key(KEY).ids.tolist(), BUILT_IN_DEFINITIONS, strict=True
    ):
        with project.open_transaction("") as transaction:
            attribute_edits.set_object_attribute(transaction, KEY, [object_id], definition, True)
    project.close()
    with segstudio.open_project(project.file_path) as api_project:
        api_project.export(format, output_directory := tmp_path / "export")
        for item in api_project.objects("a.png"):
            api_project.remove_object("a.png", item.id)
        api_project.import_annotations(output_directory)
        flags = [
            (item.attributes.get("occluded"), item.attributes.get("crowd")) for item in api_project.objects("a.png")
        ]
    assert flags == [(True, None), (None, True)]
    text = next(output_directory.rglob("*.xml" if format == "cvat" else "[!.]*.json")).read_text()
    if format == "cvat":
        assert text.count('occluded="1"') == 1
    elif format == "coco":
        assert [item["iscrowd"] for item in json.loads(text)["annotations"]] == [0, 1]
    else:
        assert [shape["flags"] for shape in json.loads(text)["shapes"]] == [{"occluded": True}, {"crowd": True}]
