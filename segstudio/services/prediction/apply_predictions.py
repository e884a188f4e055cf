"""Conversion of class predictions to objects of one image, or to suggestions on a directory's unlabelled images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from segstudio.core.annotation import Annotation
from segstudio.core.errors import ImageError, ProjectError
from segstudio.core.image import Image
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.mask import Mask
from segstudio.core.records import FINISHED_STATUSES, ImageKey, ImageRecord, ImageStatus, ObjectRecord
from segstudio.core.slide import Plane, Slide
from segstudio.core.text_format import format_count
from segstudio.engine.prediction.classifier import Classifier
from segstudio.engine.prediction.predict import ClassPrediction
from segstudio.engine.prediction.predicted_objects import PredictedObject, extract_predicted_objects
from segstudio.engine.prediction.region_features import get_region_features
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import Suggestion
from segstudio.io.images.reader import read_file_header, read_file_stamp
from segstudio.services.prediction.training_data import (
    TooFewClassesError,
    TrainingImage,
    TrainingSet,
    TrainingSetBuilder,
    classify_regions,
)
from segstudio.services.project.class_edits import find_class
from segstudio.services.project.image_edits import create_image_record, get_or_add_image_record
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.protection import is_protected
from segstudio.services.suggestion.edits import replace_suggestions
from segstudio.services.suggestion.runner import MAX_UNNAMED_PLANE_COUNT

# Bounded because a batch is held in memory and written in one transaction.
_MAX_OBJECT_COUNT = 50_000
_MODEL_NAME = "strokes"


class PredictionChanges(NamedTuple):
    """The changes to an image's objects that result from accepting a prediction."""

    original_annotation: Annotation
    predicted_objects: list[PredictedObject]
    predicted_masks: list[Mask]
    """For each predicted object, the pixels that the user did not label."""
    remaining_masks: dict[ObjectRecord, Mask]
    """The remaining pixels of each existing object that a predicted object absorbs."""

    @classmethod
    def from_prediction(
        cls, prediction: ClassPrediction, annotation: Annotation, builder: TrainingSetBuilder, context: RunContext
    ) -> PredictionChanges:
        """Compute the changes that `prediction` makes to `annotation`. It may be called from any thread."""
        protected_ids = {record.id for record in annotation.objects if is_protected(record, builder.project.classes)}
        predicted_objects = extract_predicted_objects(prediction, annotation, context, protected_ids)
        manual_annotation = builder.remove_predicted_pixels(annotation)
        predicted_masks = []
        remaining_masks: dict[ObjectRecord, Mask] = {}
        for _, mask, absorbed_objects in predicted_objects:
            predicted_masks.append(
                mask - Mask.from_union(record.mask for record in manual_annotation.find_objects_in_box(mask.box))
            )
            for record in absorbed_objects:
                remaining_masks[record] = remaining_masks.get(record, record.mask) - mask
        return cls(annotation, predicted_objects, predicted_masks, remaining_masks)

    def apply_changes(self, transaction: Transaction, image: Plane, builder: TrainingSetBuilder) -> int:
        """Stage the changes in `transaction`, and return the number of objects created or extended.

        Raise ProjectError if the objects of `image` have changed since the changes were computed.
        """
        image_record = get_or_add_image_record(transaction, image)
        if (
            transaction.project.get_annotation_by_key(image_record.image_key).objects
            != self.original_annotation.objects
        ):
            raise ProjectError("The objects changed while the areas were being accepted. Accept them again.")
        for old_record, remaining_mask in self.remaining_masks.items():
            transaction.stage_change(old_record, old_record.replace_mask(remaining_mask) if remaining_mask else None)
        return len(_add_objects(transaction, image_record, self.predicted_objects, self.predicted_masks, builder))


class _ImagePrediction(NamedTuple):
    """The suggestions of one image plane. A score is the fraction of the area that is not uncertain."""

    image_record: ImageRecord
    """The metadata of the file as it was read. Its id is 0."""
    suggestions: list[Suggestion]


@dataclass
class BatchPrediction:
    """A prediction for every unfinished image without manual annotation, trained on the annotated images.

    Create it with `from_paths`, call `compute_predictions` on a worker thread, and then `apply_changes`.
    """

    builder: TrainingSetBuilder
    paths: Sequence[str]
    training_images: Sequence[TrainingImage]
    image_records: dict[ImageKey, ImageRecord]
    skipped_keys: Collection[ImageKey]
    """The images that are finished or have manual annotation."""
    started_count: int
    """The number of those that are unfinished."""
    suggested_keys: Collection[ImageKey]
    """The images that have suggestions."""
    image_predictions: list[_ImagePrediction] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)
    is_truncated: bool = False
    """Whether the limit on objects, or on the planes of one file, left out an image."""

    @classmethod
    def from_paths(
        cls, builder: TrainingSetBuilder, paths: Sequence[str], current_record: ImageRecord | None
    ) -> BatchPrediction:
        """Snapshot the project for a prediction of the images `paths`.

        Images that have no suggestions yet come first, in case the object limit is reached.
        """
        image_records = dict(builder.project.image_records)
        listed_paths = set(paths)
        skipped_keys = {
            image_key
            for image_key, image_record in image_records.items()
            if image_key.path in listed_paths and not _is_unlabelled(builder.project, image_record)
        }
        started_count = sum(image_records[image_key].status not in FINISHED_STATUSES for image_key in skipped_keys)
        suggested_ids = {image_id for image_id, _ in +builder.project.suggestion_counts}
        suggested_keys = {image_key for image_key, record in image_records.items() if record.id in suggested_ids}
        suggested_paths = {image_key.path for image_key in suggested_keys}
        paths = sorted(paths, key=suggested_paths.__contains__)
        return cls(
            builder,
            paths,
            builder.select_training_images(current_record),
            image_records,
            skipped_keys,
            started_count,
            suggested_keys,
        )

    def compute_predictions(self, displayed_image: Image | None, context: RunContext) -> BatchPrediction:
        """Predict each image until the object limit is reached, and return self. It may run on any thread."""
        training_set = self.builder.build_training_set(
            self.training_images, displayed_image, context.create_subcontext(0, 0.1)
        )
        training_set.check_class_count()
        context = replace(context.create_subcontext(0.1, 1), cache=None)
        remaining_object_count = _MAX_OBJECT_COUNT
        classifiers: dict[int, Classifier] = {}
        readers = self.builder.readers
        for index, path in enumerate(self.paths):
            image_keys = self._list_due_keys(path)
            for offset, image_key in enumerate(image_keys):
                context.report_progress((index + offset / len(image_keys)) / len(self.paths))
                if remaining_object_count <= 0:
                    self.is_truncated = True
                    return self
                try:
                    image = readers.open_plane(self.builder.project.image_directory / path, image_key.plane)
                    if isinstance(image, Slide):
                        self.error_messages.append(f"{path} is a slide. Open it, and fill one visible area at a time.")
                        break
                    remaining_object_count -= self._predict_image(
                        image_key, image, training_set, classifiers, replace(context, on_progress=None)
                    )
                except ImageError as error:
                    self.error_messages.append(str(error))
                except TooFewClassesError:
                    self.error_messages.append(
                        f"{path} has other channels than your labelled images. Label one like it."
                    )
                    break
        return self

    def apply_changes(self, transaction: Transaction) -> str:
        """Stage the predictions as suggestions in `transaction`, and return a summary for the user.

        An image whose annotation or file has changed since the prediction is skipped.
        """
        project = transaction.project
        image_count = suggestion_count = 0
        for image_record, suggestions in self.image_predictions:
            stored_record = project.image_records.get(image_record.image_key)
            predicted_stamp = image_record.file_size, image_record.modification_time
            if (stored_record is None or _is_unlabelled(project, stored_record)) and read_file_stamp(
                project.image_directory / image_record.path
            ) == predicted_stamp:
                suggestion_count += len(replace_suggestions(transaction, image_record, suggestions, _MODEL_NAME))
                image_count += 1
        report = f"Made {format_count(suggestion_count, 'suggestion')} on {format_count(image_count, 'image')}."
        report = report if image_count else "There was no image to fill."
        if skipped_count := self.started_count + len(self.image_predictions) - image_count:
            report += f" Left {format_count(skipped_count, 'begun image')} alone."
        return (
            report + " The limit for one run was reached: apply it again for the remaining images." * self.is_truncated
        )

    def _list_due_keys(self, path: str) -> list[ImageKey]:
        """Return up to MAX_UNNAMED_PLANE_COUNT unlabelled planes of `path`, first those without suggestions."""
        record = self.image_records.get(ImageKey(path))
        try:
            plane_count = (
                record.plane_count if record else read_file_header(self.builder.project.image_directory / path).planes
            )
        except ImageError as error:
            self.error_messages.append(str(error))
            return []
        image_keys = [key for plane in range(plane_count) if (key := ImageKey(path, plane)) not in self.skipped_keys]
        image_keys.sort(key=self.suggested_keys.__contains__)
        self.is_truncated |= any(key not in self.suggested_keys for key in image_keys[MAX_UNNAMED_PLANE_COUNT:])
        return image_keys[:MAX_UNNAMED_PLANE_COUNT]

    def _predict_image(
        self,
        image_key: ImageKey,
        image: Image,
        training_set: TrainingSet,
        classifiers: dict[int, Classifier],
        context: RunContext,
    ) -> int:
        """Predict the objects of `image` and return their count. `classifiers` is a cache by channel signature."""
        region_features = get_region_features(image, context)
        if region_features.channel_group not in classifiers:
            classifiers[region_features.channel_group] = training_set.train_classifier(
                region_features.channel_group, context
            )
        prediction = classify_regions(image, region_features, classifiers[region_features.channel_group], None, context)
        uncertain_mask = Mask.from_array(prediction.is_uncertain[prediction.regions.partition.base])
        suggestions = [
            Suggestion(mask, class_id, 1 - mask.compute_intersection_area(uncertain_mask) / mask.area)
            for class_id, mask, _ in extract_predicted_objects(prediction, Annotation(), context)
        ]
        image_record = create_image_record(0, image_key, image, ImageStatus.TODO)
        self.image_predictions.append(_ImagePrediction(image_record, suggestions))
        return len(suggestions)


def _is_unlabelled(project: Project, image_record: ImageRecord) -> bool:
    """Return whether `image_record` is unfinished and has no objects."""
    return image_record.status not in FINISHED_STATUSES and not project.image_object_counts[image_record.id]


def _add_objects(
    transaction: Transaction,
    image_record: ImageRecord,
    predicted_objects: Sequence[PredictedObject],
    predicted_masks: Sequence[Mask],
    builder: TrainingSetBuilder,
) -> tuple[ObjectRecord, ...]:
    """Stage `predicted_objects` as new objects, register their `predicted_masks`, and return the records."""
    deleted_ids = {
        record.id
        for predicted in predicted_objects
        for record in predicted.absorbed_objects
        if transaction.changes[record.id].after is None
    }
    new_objects = tuple(
        _create_object(transaction, image_record.id, predicted, deleted_ids) for predicted in predicted_objects
    )
    for record, mask in zip(new_objects, predicted_masks, strict=True):
        transaction.stage_change(None, record)
        builder.predicted_masks[record.id, record.class_id] = mask
    return new_objects


def _create_object(
    transaction: Transaction, image_id: int, predicted_object: PredictedObject, deleted_ids: set[int]
) -> ObjectRecord:
    """Return the record of `predicted_object`, with the fields of the largest object that it absorbs.

    That object's imported fields pass on only if it is in `deleted_ids`, and only once: its id is then removed.
    """
    class_id = find_class(transaction, predicted_object.class_id).id
    record_id = transaction.project.allocate_id()
    if not predicted_object.absorbed_objects:
        return ObjectRecord(record_id, image_id, class_id, predicted_object.mask)
    largest = max(predicted_object.absorbed_objects, key=lambda record: record.mask.area)
    source_fields = largest.source_fields if largest.id in deleted_ids else EMPTY_JSON
    deleted_ids.discard(largest.id)
    return largest.replace_mask(predicted_object.mask)._replace(
        id=record_id, class_id=class_id, source_fields=source_fields
    )
