"""Classifying the objects that a project already has, as one undo step."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from segstudio.core.errors import ParameterError, ProjectError, SegStudioError
from segstudio.engine.runtime.context import RunContext
from segstudio.services.analysis.class_overrides import read_class_overrides, stage_class_overrides
from segstudio.services.analysis.counting_report import CountingReport, ImageFailure
from segstudio.services.analysis.counting_settings import (
    choose_unclassified_name,
    find_counting_settings,
    list_classifier_names,
    stage_counting_settings,
)
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.object_table import (
    ImageObjects,
    ProjectObjects,
    measure_project_objects,
)
from segstudio.services.measurement.statistics_cache import MeasurementCache
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.protection import is_protected
from segstudio.services.runs.steps import (
    RangeClassifier,
    Step,
    apply_steps,
    list_class_names,
    select_classifiers,
)


class _ImageClasses(NamedTuple):
    """The objects of one image plane, and the class that the steps give each."""

    original: ImageObjects
    class_names: dict[int, str]
    """The classes by object id. An empty name means that no step gives one."""


class ProjectClassification:
    """Applies the classifiers among `steps` to the images `paths` of `project`, or to all, without counting again.

    Filters and regions are not applied, so no object is removed. Locked objects keep their class.
    Raise ParameterError if no step gives a class.

    Call `compute_classes` on any thread, and then `stage_classes` on the project's thread.
    """

    def __init__(
        self,
        project: Project,
        steps: Sequence[Step],
        pixel_size_overrides: PixelSizeOverrides | None = None,
        paths: Collection[str] | None = None,
    ) -> None:
        self._classifiers = select_classifiers(steps)
        if not self._classifiers:
            raise ParameterError("steps must include a step of type classify, which gives the classes.")
        self._project_objects = ProjectObjects.from_project(project, pixel_size_overrides, paths)
        self._is_whole_project = paths is None
        self._image_classes: list[_ImageClasses] = []
        self._failures: list[ImageFailure] = []

    def compute_classes(self, context: RunContext, cache: MeasurementCache | None = None) -> ProjectClassification:
        """Measure and classify each image's objects, and return self. An error in one image goes into the report."""
        records, start_index = self._project_objects.image_records, 0
        for _, group in groupby(records, key=lambda record: record.path):
            file_objects = self._project_objects._replace(image_records=list(group))
            stop_index = start_index + len(file_objects.image_records)
            file_cache = MeasurementCache() if cache is None else cache
            # This fills the cache while the file is open once. An error recurs below, for its own plane.
            with suppress(SegStudioError):
                file_context = context.create_subcontext(start_index / len(records), stop_index / len(records))
                measure_project_objects(file_objects, file_context, file_cache)
            for record in file_objects.image_records:
                plane_objects = file_objects._replace(image_records=[record])
                try:
                    self._classify_plane(plane_objects, file_context.create_subcontext(1, 1), file_cache)
                except SegStudioError as error:
                    self._failures.append(ImageFailure.from_error(record.image_key, error))
            start_index = stop_index
        return self

    def stage_classes(self, transaction: Transaction) -> CountingReport:
        """Stage the classes in `transaction`, and return the totals of the images that were classified.

        An object that no step classifies, and that has a class of these steps or of the project's recipe, returns to
        the class of `choose_unclassified_name`. For a whole project, the steps replace that recipe's classifiers.
        """
        project, step_class_names = transaction.project, list_class_names(self._classifiers)
        report = CountingReport(Counter(dict.fromkeys(step_class_names, 0)), self._failures, "Classified")
        stale_names = list_classifier_names(project, self._classifiers)
        default_name = choose_unclassified_name(project, self._classifiers)
        valid_images = []
        for image_classes in self._image_classes:
            image_key = image_classes.original.image_key
            if ImageObjects.from_project(project, image_key).objects != tuple(image_classes.original.objects):
                error = ProjectError("The objects changed while they were being measured. Classify them again.")
                report.failures.append(ImageFailure.from_error(image_key, error))
                continue
            for record in image_classes.original.objects:
                current_name = project.classes[record.class_id].name
                name = image_classes.class_names[record.id] or (
                    default_name if current_name in stale_names else current_name
                )
                image_classes.class_names[record.id] = current_name if is_protected(record, project.classes) else name
            report.class_counts.update(image_classes.class_names.values())
            valid_images.append(image_classes)
        if valid_images:
            class_ids = get_or_add_classes(transaction, dict.fromkeys(report.class_counts))
            for image_classes in valid_images:
                for record in image_classes.original.objects:
                    if (class_id := class_ids[image_classes.class_names[record.id]]) != record.class_id:
                        transaction.stage_change(record, record._replace(class_id=class_id))
            classified_ids = {object_id for image_classes in valid_images for object_id in image_classes.class_names}
            stage_class_overrides(transaction, read_class_overrides(project) - classified_ids)
            if self._is_whole_project and (settings := find_counting_settings(project)):
                other_steps = [step for step in settings.recipe.steps if not isinstance(step, RangeClassifier)]
                recipe = settings.recipe.replace_steps([*other_steps, *self._classifiers])
                stage_counting_settings(transaction, settings._replace(recipe=recipe))
        report.image_count = len(valid_images)
        return report

    def _classify_plane(self, plane_objects: ProjectObjects, context: RunContext, cache: MeasurementCache) -> None:
        """Add the classes of the one plane of `plane_objects` to the pending changes, if it has objects."""
        image_objects = plane_objects.get_image_objects(plane_objects.image_records[0])
        if image_objects.objects:
            table = measure_project_objects(plane_objects, context, cache)
            table = cache[image_objects.image_key].add_default_names(table)
            class_names = apply_steps(table, self._classifiers).class_names
            self._image_classes.append(
                _ImageClasses(image_objects, dict(zip(table["id"].tolist(), class_names, strict=True)))
            )
