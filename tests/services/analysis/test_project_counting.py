"""Counting and classifying the images of a project."""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import segstudio
from segstudio import ParameterError, RangeClassifier, RangeFilter
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.services.analysis import project_counting
from segstudio.services.analysis.filter_widening import requires_recount
from segstudio.services.analysis.project_classification import ProjectClassification
from segstudio.services.analysis.project_counting import ProjectCounting
from segstudio.services.project.image_edits import set_image_status
from segstudio.services.project.object_edits import delete_objects
from segstudio.services.project.project import Project
from segstudio.services.runs.recipe import Recipe
from tests.counting_images import CLASSIFY_STEP, DISCS, RECIPE, write_image

NAMES = ["a.tif", "b.tif", "c.tif"]


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        write_image(name)


@pytest.fixture
def project():
    with segstudio.open_project(".") as opened_project:
        yield opened_project


@pytest.fixture
def service_project():
    with closing(Project.from_path(Path.cwd())) as opened_project:
        yield opened_project


def count_by_class(project, name, plane=0):
    return Counter(item.class_name for item in project.objects(name, plane))


def count_all_images(service_project, context=None):
    counting = ProjectCounting(service_project, Recipe.from_data(RECIPE), NAMES)
    return counting.count_all_images(lambda: service_project.open_transaction("Count"), context or RunContext())


def test_count_objects_skips_labelled_and_finished_planes_and_is_one_undo_step(project, monkeypatch):
    monkeypatch.setattr(project_counting, "_MAX_CHUNK_OBJECTS", 1)
    write_image("blank.tif", [])
    write_image("stack.tif", plane_count=3)
    project.add_box("a.tif", (0, 0, 5, 5), "manual")
    project.set_state("b.tif", "empty")
    project.add_box("stack.tif", (0, 0, 5, 5), "manual", plane=1)
    report = project.count_objects(RECIPE)
    assert str(report) == (
        "Counted 15 objects on 4 images: 6 positive (40.0%), 9 negative (60.0%). "
        "Skipped 3 images with objects or a finished status."
    )
    assert [project.state(name) for name in project.images] == ["todo", "empty", "review", "review", "review"]
    assert count_by_class(project, "a.tif") == count_by_class(project, "stack.tif", 1) == {"manual": 1}
    assert count_by_class(project, "stack.tif", 2) == {"positive": 2, "negative": 3}
    expected_labels = segstudio.segment("c.tif", **RECIPE).labels
    assert np.array_equal(
        sum(item.mask * label for label, item in enumerate(project.objects("c.tif"), 1)), expected_labels
    )
    assert project.recipe == Recipe.from_data(RECIPE).to_data()
    assert project.undo()
    assert (project.classes, project.recipe, project.state("c.tif")) == (["manual"], None, "todo")
    assert project.measure_objects()["class"].tolist() == ["manual"] * 2


def test_recount_keeps_images_that_are_locked_or_edited_during_the_count(service_project):
    def list_objects(name):
        return service_project.get_annotation_by_key(ImageKey(name, 0)).objects

    count_all_images(service_project)
    with service_project.open_transaction("Lock") as transaction:
        transaction.stage_change(record := list_objects("a.tif")[0], record._replace(is_locked=True))
    records = list(service_project.image_records.values())
    counting = ProjectCounting(service_project, Recipe.from_data(RECIPE), NAMES, recounted_records=records)
    with service_project.open_transaction("Delete") as transaction:
        delete_objects(transaction, ImageKey("b.tif", 0), [list_objects("b.tif")[0].id])
    previous_objects = {name: list_objects(name) for name in NAMES}
    report = counting.count_all_images(lambda: service_project.open_transaction("Count"), RunContext())
    assert (report.image_count, report.skipped_count, len(list_objects("c.tif"))) == (1, 2, 5)
    assert [list_objects(name) == previous_objects[name] for name in NAMES] == [True, True, False]


def test_recount_is_required_until_every_image_in_review_is_counted_with_the_wider_filter(service_project):
    def count_images(names, minimum_area):
        recipe = Recipe.from_data(RECIPE).replace_steps([RangeFilter("area", minimum_area)])
        records = list(service_project.image_records.values())
        counting = ProjectCounting(service_project, recipe, names, recounted_records=records)
        counting.count_all_images(lambda: service_project.open_transaction("Count"), RunContext())
        return requires_recount(service_project)

    assert not count_images(NAMES, 20)
    assert count_images(NAMES[:1], 10)
    assert not count_images(NAMES, 10)


def test_count_objects_reports_bad_images_and_remembers_recipe(project):
    write_image("b.tif", marker_name="RFP")
    Path("c.tif").write_bytes(b"corrupt")
    with pytest.warns(UserWarning, match="b.tif: A step needs the column|c.tif") as warnings:
        report = project.count_objects(RECIPE)
    assert (len(warnings), report.image_count, project.state("b.tif")) == (2, 1, "todo")
    project.close()
    write_image("b.tif", DISCS[:3])
    with segstudio.open_project(".") as reopened_project:
        assert reopened_project.count_objects(images="b.tif").class_counts == {"positive": 1, "negative": 1}


def test_counting_keeps_finished_images_when_cancelled(service_project):
    fractions = []

    def cancel_in_second_image(fraction):
        fractions.append(fraction)
        if fraction > 0.4:
            context.cancel_event.set()

    context = RunContext(on_progress=cancel_in_second_image, thread_count=1)
    with pytest.raises(Cancelled):
        count_all_images(service_project, context)
    assert list(service_project.image_records) == [ImageKey("a.tif")]
    assert max(fractions) < 0.7
    assert count_all_images(service_project).image_count == 2


def test_counting_discards_images_that_changed_meanwhile(service_project):
    counting = ProjectCounting(service_project, Recipe.from_data(RECIPE), NAMES)
    while not counting.is_finished:
        counting.count_next_images(RunContext())
    with service_project.open_transaction("Edit") as transaction:
        set_image_status(transaction, segstudio.open_image("a.tif"), "empty")
    write_image("b.tif", plane_count=2)
    with service_project.open_transaction("Count") as transaction:
        counting.stage_counts(transaction)
    counting.merge_undo_entries()
    assert service_project.compute_file_statuses() == {"a.tif": "empty", "c.tif": "review"}
    assert counting.report.error_messages == ["b.tif changed while it was being counted. Count it again."]
    assert [entry.title for entry in service_project.undo_stack] == ["Edit", "Count"]


def test_classify_objects_applies_changed_range_without_counting(project):
    project.count_objects(RECIPE, class_name="cell")
    project.remove_object("a.tif", project.objects("a.tif")[0].id)
    ids = project.measure_objects()["id"].tolist()
    report = project.classify_objects([RangeFilter("area", 1e6), CLASSIFY_STEP | {"minimum": 20}])
    assert (report.class_counts, report.image_count) == ({"positive": 14, "negative": 0}, 3)
    assert project.measure_objects()["id"].tolist() == ids
    assert [step["minimum"] for step in project.recipe["steps"]] == [200, 20]
    project.classify_objects([RangeClassifier("mean_channel2", 100, None, "bright", "")], images="b.tif")
    assert count_by_class(project, "b.tif") == {"bright": 2, "cell": 3}
    assert [project.undo(), project.undo()] == [True, True]
    assert count_by_class(project, "b.tif") == {"positive": 2, "negative": 3}
    assert [step["minimum"] for step in project.recipe["steps"]] == [200, 100]


def test_classify_objects_returns_to_the_first_class_in_a_project_that_was_never_counted(project):
    mask = np.zeros(segstudio.read_header("a.tif").shape, bool)
    mask[:3, :3] = True
    project.add_object("a.tif", mask, "cell")
    project.classify_objects([RangeClassifier("area", 5, class_name="large", other_class_name="")])
    assert count_by_class(project, "a.tif") == {"large": 1}
    project.classify_objects([RangeClassifier("area", 50, class_name="large", other_class_name="")])
    assert count_by_class(project, "a.tif") == {"cell": 1}


def test_classify_objects_changes_nothing_for_invalid_steps(project):
    project.count_objects(RECIPE, images="a.tif")
    table, recipe = project.measure_objects(), project.recipe
    with pytest.raises(ParameterError, match="type classify"):
        project.classify_objects([RangeFilter("area", 1)])
    with pytest.warns(UserWarning, match=r"a\.tif: A step needs the column 'area_um2'"):
        project.classify_objects([RangeClassifier("area_um2", 1, None, "large", "small")])
    assert (project.recipe, project.classes) == (recipe, ["object", "positive", "negative"])
    assert project.measure_objects()["class"].tolist() == table["class"].tolist()
    assert project.classify_objects([RangeClassifier("area_um2", 1000)], pixel_size="2um").class_counts["positive"] == 5


def test_classification_skips_locked_objects_and_edited_images(service_project):
    count_all_images(service_project)
    image_key = ImageKey("a.tif")
    first_record = service_project.get_annotation_by_key(image_key).objects[0]
    with service_project.open_transaction("Lock") as transaction:
        transaction.stage_change(first_record, locked_record := first_record._replace(is_locked=True))
    steps = [RangeClassifier("area", 1, None, "large", "")]
    classification = ProjectClassification(service_project, steps).compute_classes(RunContext())
    with service_project.open_transaction("Delete") as transaction:
        delete_objects(transaction, ImageKey("b.tif"), service_project.get_annotation_by_key(ImageKey("b.tif")).ids[:1])
    with service_project.open_transaction("Classify") as transaction:
        report = classification.stage_classes(transaction)
    assert (report.class_counts["large"], len(report.error_messages)) == (9, 1)
    assert service_project.get_annotation_by_key(image_key).objects[0] == locked_record


def test_count_command_counts_resumes_and_reclassifies(cli):
    steps_json = json.dumps(RECIPE["steps"], separators=(",", ":"))
    assert cli(f"count . --method watershed --channels 1 --steps {steps_json}")[:2] == (
        0,
        "Counted 15 objects on 3 images: 6 positive (40.0%), 9 negative (60.0%).\n",
    )
    write_image("d.tif")
    write_image("e.tif", marker_name="RFP")
    exit_code, output, errors = cli("count .")
    assert (exit_code, "e.tif: A step needs" in errors) == (1, True)
    assert output.startswith("Counted 5 objects on 1 image: 2 positive")
    assert "20 positive (100.0%)" in cli(f"count . --reclassify --steps {steps_json.replace('100.0', '20')}")[1]
    assert [
        cli(f"count . {flags}")[0] for flags in ("--reclassify --method slic", "--steps [", "--class background")
    ] == [2] * 3
