"""Applying an edit of one step to existing objects."""

from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest
import tifffile

from segstudio.core.mask import Mask
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_image
from segstudio.services.analysis.counting_settings import CountingSettings, list_counted_steps, stage_counting_settings
from segstudio.services.analysis.filter_widening import requires_recount
from segstudio.services.analysis.object_step_edit import ObjectStepEdit
from segstudio.services.analysis.step_edit import StepEdit
from segstudio.services.measurement.object_table import ProjectObjects
from segstudio.services.measurement.statistics_cache import MeasurementCache
from segstudio.services.project.class_edits import get_or_add_class
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.object_edits import OverlapPolicy, paint_masks
from segstudio.services.project.project import Project
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.steps import RangeClassifier, RangeFilter, RegionLimit


def test_filter_spares_locked_objects_and_images_without_its_column(tmp_path):
    tifffile.imwrite(tmp_path / "colour.tif", np.zeros((8, 8, 3), np.uint8))
    tifffile.imwrite(tmp_path / "grey.tif", np.zeros((8, 8), np.uint8))
    masks = [Mask.from_array(np.indices((8, 8))[0] == row) for row in (1, 5)]
    with closing(Project.from_path(tmp_path)) as project:
        for name in ("colour.tif", "grey.tif"):
            with project.open_transaction("Add") as transaction:
                class_id = get_or_add_class(transaction, "cell").id
                paint_masks(transaction, read_image(tmp_path / name, 0), masks, class_id, None, OverlapPolicy.OVERLAP)
        record = project.get_annotation_by_key(("colour.tif", 0)).objects[0]
        with project.open_transaction("Lock") as transaction:
            transaction.stage_change(record, record._replace(is_locked=True))

        edit = StepEdit(None, RangeFilter("mean_red", 1), ())
        object_edit = ObjectStepEdit(edit, project, ProjectObjects.from_project(project), "cell")
        with project.open_transaction("Filter") as transaction:
            object_edit.compute_changes(MeasurementCache(), RunContext()).stage_changes(transaction)
        assert project.get_annotation_by_key(("colour.tif", 0)).ids.tolist() == [record.id]
        assert len(project.get_annotation_by_key(("grey.tif", 0)).objects) == 2
        assert [failure.message.split(":")[0] for failure in object_edit.failures] == ["grey.tif"]


def test_removing_a_filter_does_not_restore_an_object_that_was_drawn_again(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 20), np.uint8))
    step = RangeFilter("area", 30)
    with closing(Project.from_path(tmp_path)) as project:

        def add_boxes(*boxes):
            with project.open_transaction("Add") as transaction:
                class_id, masks = get_or_add_class(transaction, "cell").id, list(map(create_box_mask, boxes))
                paint_masks(
                    transaction, read_image(tmp_path / "a.tif", 0), masks, class_id, None, OverlapPolicy.OVERLAP
                )

        def apply_edit(edit):
            object_edit = ObjectStepEdit(edit, project, ProjectObjects.from_project(project), "cell")
            with project.open_transaction(edit.title) as transaction:
                object_edit.compute_changes(MeasurementCache(), RunContext()).stage_changes(transaction)

        add_boxes((0, 0, 5, 5), (10, 10, 15, 15))
        apply_edit(StepEdit(None, step, ()))
        add_boxes((0, 0, 6, 6))
        apply_edit(StepEdit(step, None, (step,)))
        assert project.get_annotation_by_key(("a.tif", 0)).boxes.tolist() == [[10, 10, 15, 15], [0, 0, 6, 6]]


def edit_all_images(project, edit):
    object_edit = ObjectStepEdit(edit, project, ProjectObjects.from_project(project), "cell", True)
    with project.open_transaction(edit.title) as transaction:
        return object_edit.compute_changes(MeasurementCache(), RunContext()).stage_changes(transaction)


def store_counted_steps(project, *steps):
    with project.open_transaction("Count") as transaction:
        stage_counting_settings(transaction, CountingSettings(Recipe("watershed", steps=steps), "cell", steps))


def test_edit_of_all_images_changes_only_its_own_step_in_the_stored_recipe(tmp_path):
    counted_step, pane_step, new_step = (RangeFilter(name, 1) for name in ("area", "solidity", "perimeter"))
    with closing(Project.from_path(tmp_path)) as project:
        store_counted_steps(project, counted_step)
        edit_all_images(project, StepEdit(None, new_step, (pane_step,)))
        assert list_counted_steps(project) == (counted_step, new_step)
        edit_all_images(project, StepEdit(counted_step, changed_step := RangeFilter("area", 2), ()))
        assert list_counted_steps(project) == (changed_step, new_step)
        edit_all_images(project, StepEdit(new_step, None, ()))
        assert list_counted_steps(project) == (changed_step,)


def create_square(side):
    return RegionLimit([(0, 0), (side, 0), (side, side), (0, side)])


@pytest.mark.parametrize(
    ("step_versions", "expected"),
    [
        (
            [RangeFilter("area", minimum) for minimum in (200, 300, 200, 100, 150, 200)],
            [False, False, True, True, False],
        ),
        ([RangeFilter("area", 5, 50), RangeFilter("area", 9), RangeFilter("solidity", 0.5)], [True, True]),
        ([RangeFilter("area", 200), None], [True]),
        ([None, RangeFilter("area", 200), None], [False, False]),
        ([RangeClassifier("area", 200), RangeClassifier("area", 100)], [False]),
        ([create_square(side) for side in (10, 5, 8, 15)], [False, False, True]),
    ],
)
def test_recount_is_required_while_a_step_is_wider_than_that_of_the_count(tmp_path, step_versions, expected):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 20), np.uint8))
    with closing(Project.from_path(tmp_path)) as project:
        with project.open_transaction("Add") as transaction:
            get_or_add_image_record(transaction, read_image(tmp_path / "a.tif", 0))
        store_counted_steps(project, *filter(None, step_versions[:1]))
        for (old_step, new_step), is_required in zip(pairwise(step_versions), expected, strict=True):
            edit_all_images(project, StepEdit(old_step, new_step, ()))
            assert requires_recount(project) == is_required


@pytest.mark.parametrize("is_filtered", [True, False])
@pytest.mark.parametrize(
    ("new_limit", "expected_names"),
    [(None, ["large", "small"]), (10, ["large", "large"]), (40, ["large", "small"]), (50, ["small", "small"])],
)
def test_corrected_class_stays_until_its_classifier_is_reapplied(tmp_path, is_filtered, new_limit, expected_names):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 20), np.uint8))
    classifier, area_filter = RangeClassifier("area", 50, None, "large", "small"), RangeFilter("area", 30)
    with closing(Project.from_path(tmp_path)) as project:

        def apply_edit(old_step, new_step, steps):
            return edit_all_images(project, StepEdit(old_step, new_step, steps)).edit.steps

        for name, box in (("large", (0, 0, 5, 5)), ("small", (10, 10, 15, 15))):
            with project.open_transaction("Add") as transaction:
                class_id, masks = get_or_add_class(transaction, name).id, [create_box_mask(box)]
                paint_masks(transaction, read_image(tmp_path / "a.tif"), masks, class_id, None, OverlapPolicy.OVERLAP)
        steps = apply_edit(None, area_filter, (classifier,)) if is_filtered else (classifier,)
        assert len(project.get_annotation_by_key(("a.tif", 0)).objects) == (0 if is_filtered else 2)
        if new_limit:
            steps = apply_edit(classifier, RangeClassifier("area", new_limit, None, "large", "small"), steps)
        apply_edit(area_filter, None, steps)
        objects = project.get_annotation_by_key(("a.tif", 0)).objects
        assert [project.classes[record.class_id].name for record in objects] == expected_names


@pytest.mark.parametrize("other_class_name", ["small", ""])
@pytest.mark.parametrize("seed", range(6))
def test_corrected_classes_survive_any_series_of_changed_ranges(tmp_path, seed, other_class_name):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 20), np.uint8))
    random, corrected_names, other_name = Random(seed), {}, other_class_name or "cell"
    classifier, area_filter = RangeClassifier("area", 5, None, "large", other_class_name), RangeFilter("area", 0)
    with closing(Project.from_path(tmp_path)) as project:
        with project.open_transaction("Add") as transaction:
            masks = [create_box_mask((0, 2 * area, area, 2 * area + 1)) for area in range(1, 10)]
            class_id = get_or_add_class(transaction, "cell").id
            paint_masks(transaction, read_image(tmp_path / "a.tif"), masks, class_id, None, OverlapPolicy.OVERLAP)
        steps = edit_all_images(project, StepEdit(None, classifier, (area_filter,))).edit.steps
        for _ in range(12):
            record = random.choice(project.get_annotation_by_key(("a.tif", 0)).objects)
            if random.random() < 0.3:
                with project.open_transaction("Change the class") as transaction:
                    name = other_name if project.classes[record.class_id].name == "large" else "large"
                    corrected_names[record.mask.area] = name
                    transaction.stage_change(record, record._replace(class_id=get_or_add_class(transaction, name).id))
            old_step = random.choice(steps)
            minimum = random.choice([value for value in range(10) if value != old_step.minimum])
            edit = StepEdit(old_step, replace(old_step, minimum=minimum), steps, counted_steps=steps)
            area_filter, classifier = steps = edit_all_images(project, edit).edit.steps
            objects = project.get_annotation_by_key(("a.tif", 0)).objects
            assert {item.mask.area: project.classes[item.class_id].name for item in objects} == {
                area: corrected_names.get(area, "large" if area >= classifier.minimum else other_name)
                for area in range(max(int(area_filter.minimum), 1), 10)
            }


def test_changed_classifier_classifies_an_image_that_it_was_never_applied_to(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 20), np.uint8))
    step = RangeClassifier("area", 5, None, "large", "")
    with closing(Project.from_path(tmp_path)) as project:
        with project.open_transaction("Add") as transaction:
            class_id, masks = get_or_add_class(transaction, "cell").id, [create_box_mask((0, 0, 4, 4))]
            paint_masks(transaction, read_image(tmp_path / "a.tif"), masks, class_id, None, OverlapPolicy.OVERLAP)
        object_edit = edit_all_images(project, StepEdit(step, replace(step, minimum=6), (step,)))
        assert list(object_edit.new_class_names.values()) == ["large"]
