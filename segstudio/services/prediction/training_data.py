"""Selection of the annotations that train the region classifier.

Predicted pixels are excluded from training until the user marks their image as finished.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core import slide
from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError, SegStudioError
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import FINISHED_STATUSES, ImageRecord, ImageStatus
from segstudio.core.slide import Plane, PlaneRegion, Slide, read_region
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.masks.region_selection import convert_annotation_to_region
from segstudio.engine.prediction import region_embeddings
from segstudio.engine.prediction.classifier import Classifier, TrainingSample
from segstudio.engine.prediction.predict import ClassPrediction, predict_classes
from segstudio.engine.prediction.region_features import BACKGROUND, RegionFeatures, get_region_features
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.prediction.slide_regions import get_slide_region, list_training_regions
from segstudio.services.project.image_edits import ImageChange, get_image_change_status
from segstudio.services.project.project import Project

_MAX_TRAINING_IMAGE_COUNT = 16
# Bounded because the objects are loaded on the GUI thread.
_MAX_OBJECT_COUNT = 20_000
_CACHE_BYTES = 128 * 2**20


class TooFewClassesError(SegStudioError):
    """The training data has fewer than two classes. The message tells the user what to label next."""


class TrainingImage(NamedTuple):
    """An immutable snapshot of an annotated image, which a worker thread can read."""

    path: Path
    image_record: ImageRecord
    annotation: Annotation
    background_class_ids: frozenset[int]


class TrainingSet(NamedTuple):
    """The training samples, one per usable training image, or per region of a slide."""

    samples: list[TrainingSample]
    unusable_paths: list[str]
    """The paths of the images that have changed since they were annotated, or cannot be read."""

    def check_class_count(self) -> None:
        """Raise TooFewClassesError unless the samples have at least two classes."""
        if not (class_ids := _collect_class_ids(self.samples)):
            raise TooFewClassesError("Paint or assign a little of each class, and of the background.")
        if len(class_ids) == 1:
            missing_label = (
                "something to find. Add a class for it"
                if class_ids == {BACKGROUND}
                else "some background, or a second class"
            )
            raise TooFewClassesError(f"Now label {missing_label}.")

    def train_classifier(self, channel_signature: int, context: RunContext) -> Classifier:
        """Train a classifier on the samples whose images have `channel_signature`.

        The signature is 0 for grey and colour images, and otherwise the channel count.
        """
        self.check_class_count()
        samples = [sample for sample in self.samples if sample.channel_group == channel_signature]
        if len(_collect_class_ids(samples)) < 2:
            raise TooFewClassesError(
                "Your labels are on images with other channels. Label two classes on one like this."
            )
        return Classifier.from_samples(samples, context)


class TrainingSetBuilder:
    """Builds training sets for one open project.

    It tracks which pixels were predicted, which the project file does not record.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.predicted_masks: dict[tuple[int, int], Mask] = {}
        """The predicted pixels, keyed by (object id, class id), so that a reclassified object counts as manual."""
        self._sample_cache = WorkCache(_CACHE_BYTES)
        self.readers = SharedPlaneReaders()

    @property
    def background_class_ids(self) -> frozenset[int]:
        """The ids of the background classes."""
        return frozenset(
            object_class.id for object_class in self.project.classes.values() if object_class.is_background
        )

    def is_trainable(self, image_record: ImageRecord) -> bool:
        """Return whether `image_record` can be used for training.

        An image in review cannot, because its objects may be the unchecked results of a method.
        """
        return image_record.status != ImageStatus.REVIEW and self.project.is_started(image_record)

    def select_training_images(self, current_record: ImageRecord | None) -> tuple[TrainingImage, ...]:
        """Select the training images: `current_record`, the newest one with each class, then the newest overall.

        The last group is bounded by the maximum image and object counts.
        """
        project, background_class_ids = self.project, self.background_class_ids
        newest_records = [
            image_record
            for _, image_record in sorted(project.image_records_by_id.items(), reverse=True)
            if self.is_trainable(image_record)
        ]
        selected_records = {current_record} if current_record and current_record in newest_records else set()
        for class_id in project.classes:
            records_with_class = (record for record in newest_records if project.object_counts[record.id, class_id])
            selected_records.update(islice(records_with_class, 1))
        remaining_object_count = _MAX_OBJECT_COUNT
        for image_record in newest_records:
            remaining_object_count -= sum(
                project.object_counts[image_record.id, class_id] for class_id in project.classes
            )
            if len(selected_records) >= _MAX_TRAINING_IMAGE_COUNT or remaining_object_count < 0:
                break
            selected_records.add(image_record)
        return tuple(
            TrainingImage(
                project.image_directory / image_record.path,
                image_record,
                project.get_annotation(image_record),
                background_class_ids,
            )
            for image_record in sorted(selected_records)
        )

    def remove_predicted_pixels(self, annotation: Annotation) -> Annotation:
        """Return `annotation` without its predicted pixels.

        This method and those below it may be called from any thread.
        """
        remainders = (
            (record, record.mask - self.predicted_masks.get((record.id, record.class_id), EMPTY_MASK))
            for record in annotation.objects
        )
        return Annotation(tuple(record._replace(mask=manual_mask) for record, manual_mask in remainders if manual_mask))

    def build_training_set(
        self, training_images: Sequence[TrainingImage], displayed_image: Image | None, context: RunContext
    ) -> TrainingSet:
        """Compute a sample from each of `training_images`. `displayed_image` is reused and not read again."""
        training_set = TrainingSet([], [])
        for index, training_image in enumerate(training_images):
            image_context = context.create_subcontext(index / len(training_images), (index + 1) / len(training_images))
            try:
                samples = self._list_samples(training_image, displayed_image, image_context)
            except ImageError:
                training_set.unusable_paths.append(training_image.image_record.path)
            else:
                training_set.samples.extend(sample for sample in samples if len(sample.classes))
        return training_set

    def predict_image(
        self, training_images: Sequence[TrainingImage], image: Image, context: RunContext
    ) -> tuple[ClassPrediction, TrainingSet]:
        """Predict a class for each region of `image`, and return that with the training set that was used."""
        region_features = get_region_features(image, context)
        training_set = self.build_training_set(training_images, image, context)
        region_classes = next(
            (
                self._compute_region_classes(training_image, region_features, get_slide_region(image))
                for training_image in training_images
                if self._is_same_image(image, training_image)
            ),
            None,
        )
        classifier = training_set.train_classifier(region_features.channel_group, context)
        return classify_regions(image, region_features, classifier, region_classes, context), training_set

    def _list_samples(
        self, training_image: TrainingImage, displayed_image: Image | None, context: RunContext
    ) -> list[TrainingSample]:
        """Return the cached sample of `training_image`, or of each region of it if it is a slide.

        Raise ImageError if its file is unreadable or has changed.
        """
        record, stamp = training_image.image_record, read_file_stamp(training_image.path)
        shown_image = (
            displayed_image if displayed_image and self._is_same_image(displayed_image, training_image) else None
        )

        @cache
        def open_annotated_plane() -> Plane:
            plane = self.readers.open_plane(training_image.path, record.plane)
            if get_image_change_status(record, plane) != ImageChange.SAME:
                raise ImageError(f"{training_image.path} has changed since it was annotated.")
            return plane

        def compute_sample(region: PlaneRegion | None) -> TrainingSample | None:
            if shown_image and shown_image.slide_region == region:
                image, feature_context = shown_image, context
            else:  # Bypass the cache, to avoid evicting the displayed image's entries.
                try:
                    image = read_region(open_annotated_plane(), region or PlaneRegion(get_full_box(record.shape), 1))
                except ImageError:
                    return None  # It is cached, so that each stroke does not decode the file again.
                feature_context = replace(context, cache=None)
            region_features = get_region_features(image, feature_context)
            return TrainingSample.from_regions(
                region_features,
                self._compute_region_classes(training_image, region_features, region),
                region_embeddings.get_region_embeddings(image, region_features, feature_context),
            )

        keys: dict[PlaneRegion | None, Hashable] = {None: training_image}
        # The header is read first, because opening a large ordinary image decodes it.
        if (
            math.prod(record.shape) > slide.SLIDE_MIN_PIXELS
            and not (shown_image and shown_image.slide_region is None)
            and self.readers.read_header(training_image.path, record.plane).is_tiled
            and isinstance(open_annotated_plane(), Slide)
        ):
            # A stroke changes only the samples of the regions that it touches.
            annotation = training_image.annotation
            keys = {
                region: (
                    record,
                    training_image.background_class_ids,
                    region,
                    *annotation.find_objects_in_box(region.box),
                )
                for region in list_training_regions(annotation, record.shape, displayed_image, shown_image is not None)
            }
        samples = [
            self._sample_cache.get_or_compute(
                (key, stamp, region_embeddings.can_compute_embeddings()),
                partial(compute_sample, region),
                lambda sample: sample.nbytes if sample else 1,
                context.check_cancelled,
            )
            for region, key in keys.items()
        ]
        if not all(samples):
            raise ImageError(f"{training_image.path} is unreadable, or has changed since it was annotated.")
        return list(filter(None, samples))

    def _compute_region_classes(
        self, training_image: TrainingImage, region_features: RegionFeatures, slide_region: PlaneRegion | None
    ) -> Array:
        """Return the labelled class of each region. In a finished image, unlabelled regions are background."""
        is_finished = training_image.image_record.status in FINISHED_STATUSES
        annotation = training_image.annotation
        if slide_region:
            annotation = Annotation(tuple(annotation.find_objects_in_box(slide_region.box)))
        annotation = annotation if is_finished else self.remove_predicted_pixels(annotation)
        objects = (convert_annotation_to_region(annotation, slide_region) if slide_region else annotation).objects
        relabelled_objects = (
            record._replace(class_id=BACKGROUND) if record.class_id in training_image.background_class_ids else record
            for record in objects
        )
        return region_features.compute_known_classes(Annotation(tuple(relabelled_objects)), is_finished)

    def _is_same_image(self, image: Image, training_image: TrainingImage) -> bool:
        """Return whether `image` is the plane of `training_image`, with the pixels that were annotated.

        For a region of a slide, `_list_samples` verifies the pixels.
        """
        image_key = image.path and self.project.find_image_key(image.path, image.plane)
        return image_key == training_image.image_record.image_key and (
            image.slide_region is not None
            or get_image_change_status(training_image.image_record, image) == ImageChange.SAME
        )


def classify_regions(
    image: Image, regions: RegionFeatures, classifier: Classifier, known_classes: Array | None, context: RunContext
) -> ClassPrediction:
    """Return `predict_classes` for the `regions` of `image`, computing embeddings only if `classifier` uses them."""
    embeddings = (
        region_embeddings.get_region_embeddings(image, regions, context) if classifier.embedding_weight else None
    )
    prediction = predict_classes(regions, classifier, known_classes, context, embeddings)
    return replace(prediction, slide_region=get_slide_region(image))


def _collect_class_ids(samples: Sequence[TrainingSample]) -> set[int]:
    return {class_id for sample in samples for class_id in np.unique(sample.classes).tolist()}
