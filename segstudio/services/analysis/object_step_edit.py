"""Applying the edit of one analysis step to objects that already exist."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.errors import ProjectError, SegStudioError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import ImageRecord, ObjectRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.services.analysis.class_overrides import read_class_overrides, stage_class_overrides
from segstudio.services.analysis.counting_report import ImageFailure
from segstudio.services.analysis.counting_settings import find_counting_settings, stage_counting_settings
from segstudio.services.analysis.filtered_objects import FilterHistory
from segstudio.services.analysis.step_conflicts import match_corrections
from segstudio.services.analysis.step_edit import StepEdit
from segstudio.services.measurement.object_table import ProjectObjects, measure_project_objects
from segstudio.services.measurement.statistics_cache import MeasurementCache
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.suggestion_duplicates import drop_duplicates
from segstudio.services.runs.step_data import encode_steps
from segstudio.services.runs.steps import (
    RangeClassifier,
    Step,
    apply_steps,
    check_regions_overlap,
    list_class_names,
    select_classifiers,
)

STEP_EDIT_PROPERTY = "step_edit"
"""The project property with the steps `before` and `after` the last edit of a step that has not been undone."""


class ObjectStepEdit:
    """The effect of `edit` on `project_objects`, which spares locked objects.

    Only the edited step is applied, so that a new filter does not revert corrected classes, nor a new classifier delete
    corrected objects. If the old step is a filter, the objects that steps have deleted return if they pass every step,
    and are classified unless their class was corrected. An object that loses a step's class gets `default_class_name`.
    With `is_whole_project`, `edit` is also applied to the recipe that counted the project.

    Call `compute_changes` on any thread, and then `stage_changes` on the project's thread.
    """

    def __init__(
        self,
        edit: StepEdit,
        project: Project,
        project_objects: ProjectObjects,
        default_class_name: str,
        is_whole_project: bool = False,
    ) -> None:
        self.is_whole_project = is_whole_project
        self.edit, self._project_objects, self._default_class_name = edit, project_objects, default_class_name
        self._removed_objects: dict[int, dict[int, ObjectRecord]] = defaultdict(dict)
        self._filter_history = FilterHistory.from_project(project) if edit.can_restore_objects else FilterHistory()
        self.deleted_objects: list[ObjectRecord] = []
        self.restored_objects: list[ObjectRecord] = []
        self.new_class_names: dict[int, str] = {}
        """By object id, each class that changes."""
        self.failures: list[ImageFailure] = []
        """An entry for each image that the step does not apply to, and that stays unchanged."""
        self._override_ids = set(read_class_overrides(project))
        """The objects whose class was corrected."""
        self.kept_correction_count = 0
        """The number of objects that keep their corrected class, to which the edit would give another."""
        self._track_values: dict[int, float] = {}
        """By object id, the value of the edit's `track_column`."""
        self._original_objects: dict[ImageRecord, Sequence[ObjectRecord]] = {}

    def compute_changes(self, cache: MeasurementCache, context: RunContext) -> ObjectStepEdit:
        """Measure the objects, record what the edit does to them, and return self."""
        records = self._project_objects.image_records
        if self.edit.can_restore_objects:
            for item in self._filter_history.list_objects(records, context.create_subcontext(0, 0)):
                if item.class_id in self._project_objects.class_names:
                    self._removed_objects[item.image_record_id][item.id] = item
        if column := self.edit.track_column:
            table = measure_project_objects(self._project_objects, context.create_subcontext(0, 0), cache)
            values = table.get(column, np.full(len(table["id"]), np.nan))
            self._track_values = dict(zip(table["id"].tolist(), values.tolist(), strict=True))
        for index, record in enumerate(records):
            try:
                plane_context = context.create_subcontext(index / len(records), (index + 1) / len(records))
                self._compute_plane_changes(record, cache, plane_context)
            except SegStudioError as error:
                self.failures.append(ImageFailure.from_error(record.image_key, error))
        return self

    def stage_changes(self, transaction: Transaction) -> ObjectStepEdit:
        """Stage the changes, and return self. Raise ProjectError if the objects have changed since they were read."""
        project = transaction.project
        for image_record, objects in self._original_objects.items():
            is_present = image_record.id in project.image_records_by_id
            if not is_present or project.get_foreground_annotation(image_record).objects != tuple(objects):
                raise ProjectError("The objects changed while they were being measured. Apply the step again.")
        existing_objects = [record for objects in self._original_objects.values() for record in objects]
        self.deleted_objects = transaction.skip_protected(self.deleted_objects)
        transaction.skip_protected(record for record in existing_objects if record.id in self.new_class_names)
        for object_id in transaction.skipped_objects:
            self.new_class_names.pop(object_id, None)
        names = [*list_class_names(self.edit.object_steps), *self.new_class_names.values()]
        class_ids = get_or_add_classes(transaction, dict.fromkeys(names if self.new_class_names else ()))
        for record in self.restored_objects:
            transaction.stage_change(None, record)
        for record in (*existing_objects, *self.restored_objects):
            if name := self.new_class_names.get(record.id):
                transaction.stage_change(record, record._replace(class_id=class_ids[name]))
        for record in self.deleted_objects:
            transaction.stage_change(record, None)
        override_ids = frozenset(self._override_ids)
        if self.is_whole_project and self.edit.replaces_corrections:  # That includes those of deleted objects.
            override_ids &= {record.id for record in existing_objects}
        stage_class_overrides(transaction, override_ids)
        if self.is_whole_project and (settings := find_counting_settings(project)):
            recipe = settings.recipe.replace_steps(self.edit.apply_to_steps(settings.recipe.steps))
            stage_counting_settings(transaction, settings._replace(recipe=recipe))
        steps = {"before": encode_steps(self.edit.previous_steps), "after": encode_steps(self.edit.steps)}
        # The id makes each edit a change of the property, and so an undo step, even if it repeats the last one.
        project.set_property(
            transaction, STEP_EDIT_PROPERTY, JsonObject.from_mapping({**steps, "id": project.allocate_id()})
        )
        return self

    def _compute_plane_changes(self, image_record: ImageRecord, cache: MeasurementCache, context: RunContext) -> None:
        old_step, new_step, *_ = self.edit
        objects = self._project_objects.get_image_objects(image_record).objects
        candidates = {record.id: record for record in objects}
        removed_objects = [
            item for item in self._removed_objects[image_record.id].values() if item.id not in candidates
        ]
        candidates |= {record.id: record for record in _omit_redrawn_objects(removed_objects, objects)}
        if not (records := [candidates[object_id] for object_id in sorted(candidates)]):
            return
        plane_objects = self._project_objects._replace(image_records=[image_record], read_objects=lambda _: records)
        table = measure_project_objects(plane_objects, context, cache)
        table = cache[image_record.image_key].add_default_names(table)
        new_steps = [new_step] if new_step else []
        check_regions_overlap(new_steps, image_record.shape)
        is_existing = np.isin(table["id"], [record.id for record in objects])
        if column := self.edit.track_column:
            table = table | {column: np.array([self._track_values[key] for key in table["id"].tolist()], float)}
        is_kept, class_names = apply_steps(table, new_steps)
        if column:  # A track has no speed at its first time point, which is no reason to delete that object.
            is_kept |= np.isnan(table[column])
        if isinstance(old_step, RangeClassifier):
            class_names = self._classify_rows(table, [old_step])
        if not is_existing.all():
            is_kept = np.where(is_existing, is_kept, apply_steps(table, self.edit.object_steps).is_kept)
            class_names = np.where(is_existing, class_names, self._classify_rows(table, self.edit.object_steps))
        if self.edit.replaces_corrections:
            self._override_ids -= set(table["id"][class_names != ""].tolist())
        else:
            is_corrected = self._record_corrections(plane_objects, table, is_existing, context)
            if isinstance(old_step, RangeClassifier):
                is_conflict = (class_names != "") & (class_names != table["class"])
                self.kept_correction_count += int(np.count_nonzero(is_corrected & is_conflict))
            class_names[is_corrected] = ""
        is_reclassified = is_kept & (class_names != "") & (class_names != table["class"])
        self.new_class_names |= zip(table["id"][is_reclassified].tolist(), class_names[is_reclassified], strict=True)
        self.deleted_objects += compress(records, is_existing & ~is_kept)
        self.restored_objects += compress(records, ~is_existing & is_kept)
        self._original_objects[image_record] = objects

    def _classify_rows(self, table: Table, stale_steps: Sequence[Step]) -> Array:
        """Return the class that the steps give each row, or else the default if it has a class of `stale_steps`."""
        class_names = apply_steps(table, select_classifiers(self.edit.object_steps)).class_names
        is_stale = (class_names == "") & np.isin(table["class"], list_class_names(stale_steps))
        class_names[is_stale] = self._default_class_name
        return class_names

    def _record_corrections(
        self, plane_objects: ProjectObjects, table: Table, is_existing: Bools, context: RunContext
    ) -> Bools:
        """Return for each row of `table` whether its class contradicts the classifiers, or did at an earlier edit."""
        if (sizes := self.edit.previous_pixel_sizes) is not None:
            cache, context = MeasurementCache(), context.create_subcontext(1, 1)
            table = measure_project_objects(plane_objects._replace(pixel_size_overrides=sizes), context, cache)
            table = cache[plane_objects.image_records[0].image_key].add_default_names(table)
        steps, is_counted = self.edit.previous_object_steps, bool(select_classifiers(self.edit.counted_steps))
        is_corrected = is_existing & match_corrections(table, steps, self._default_class_name, is_counted)
        self._override_ids.update(table["id"][is_corrected].tolist())
        return np.array([object_id in self._override_ids for object_id in table["id"].tolist()], bool)


def _omit_redrawn_objects(removed: Sequence[ObjectRecord], existing: Sequence[ObjectRecord]) -> list[ObjectRecord]:
    """Return `removed` without those that a newer one of `existing` mostly covers or lies mostly in.

    Of two removed objects with an IoU above 0.5, only the newer is returned.
    """
    annotation = Annotation(tuple(existing))
    return [
        record
        for record in drop_duplicates(sorted(removed, key=lambda record: -record.id), (), is_mutual=True)
        if not any(
            other.id > record.id
            and 2 * other.mask.compute_intersection_area(record.mask) > min(other.mask.area, record.mask.area)
            for other in annotation.find_objects_in_box(record.mask.box)
        )
    ]
