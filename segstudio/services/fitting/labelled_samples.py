"""Images with their ground truth, from label files or from a project's annotation."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Ints
from segstudio.core.errors import AnnotationError, ProjectError
from segstudio.core.image import Image
from segstudio.core.records import FINISHED_STATUSES, ImageKey, ImageRecord, ImageStatus
from segstudio.io.annotations.base import ImportEntry
from segstudio.io.images.reader import read_image
from segstudio.io.images.registry import is_ordinary_directory
from segstudio.io.labels.reader import read_ground_truth
from segstudio.services.datasets.discovery import find_labelled_images, list_image_names
from segstudio.services.exchange.ground_truth import is_object_annotation_path, match_truth_entries, rasterize_entry
from segstudio.services.project.image_edits import ImageChange, get_image_change_status
from segstudio.services.project.project import SUFFIX, Project, find_project_file


class LabelledSample(NamedTuple):
    """An image file and the source of its ground truth: a label file, a project's annotation or an import entry."""

    path: Path
    truth: Path | tuple[ImageRecord, Annotation] | tuple[ImageKey, ImportEntry]

    def read_image_and_references(self) -> tuple[Image, list[Ints]]:
        """Return the image and its reference label arrays. Raise ProjectError if it changed since it was annotated."""
        if isinstance(self.truth, Path):
            image = read_image(self.path)
            return image, read_ground_truth(self.truth, image.shape)
        image_record, annotation = self.truth
        if isinstance(annotation, ImportEntry):
            image = read_image(self.path, image_record.plane)
            return image, [rasterize_entry(annotation, image.shape, image.name, image.orientation)]
        assert isinstance(image_record, ImageRecord)
        if (
            get_image_change_status(image_record, image := read_image(self.path, image_record.plane))
            != ImageChange.SAME
        ):
            raise ProjectError(f"{self.path} has changed since it was annotated. Open it in the window, and check it.")
        return image, [annotation.rasterize_labels(image.shape)]


def find_labelled_samples(source: Path, truth: Path | None) -> tuple[list[LabelledSample], list[str]]:
    """Return the labelled images in `source`, and a warning for each reason that images are skipped.

    If `truth` is None, a project's objects take precedence over label files.
    """
    if truth is None and (source.suffix == SUFFIX or (source.is_dir() and find_project_file(source))):
        with closing(Project.from_path(source)) as project:
            if project.class_counts.total() or not source.is_dir():
                return _find_project_samples(project)
    samples, unlabelled_paths = (
        _find_annotation_file_samples(source, truth)
        if truth and is_object_annotation_path(truth)
        else _find_label_file_samples(source, truth)
    )
    warnings = (
        [f"Left out for lack of ground truth: {len(unlabelled_paths)}, such as {unlabelled_paths[0]}."]
        if unlabelled_paths
        else []
    )
    return samples, warnings


def _find_label_file_samples(source: Path, truth: Path | None) -> tuple[list[LabelledSample], list[Path]]:
    """Return the images in `source` that have a label file, and the paths of the others."""
    pairs, unlabelled_paths = find_labelled_images(source, truth)
    return [LabelledSample(*pair) for pair in pairs.items()], unlabelled_paths


def _find_annotation_file_samples(source: Path, truth: Path) -> tuple[list[LabelledSample], list[Path]]:
    """Return the images in `source` that the annotations at `truth` describe, and the paths of the others."""
    directory, names = (
        (source, list(list_image_names(source))) if is_ordinary_directory(source) else (source.parent, [source.name])
    )
    if not (entries := match_truth_entries(directory, names, truth)):
        raise AnnotationError(f"{truth} describes no image in {source}.")
    samples = [
        LabelledSample(directory / image_key.path, (image_key, entry)) for image_key, entry in sorted(entries.items())
    ]
    return samples, [directory / name for name in sorted(set(names) - {image_key.path for image_key in entries})]


def _find_project_samples(project: Project) -> tuple[list[LabelledSample], list[str]]:
    """Return the finished images of `project`, and warnings. If none is done, include every image with objects.

    Unfinished images are otherwise skipped, because their missing objects would be learnt as background.
    """
    image_records = sorted(project.image_records.values(), key=lambda record: record.image_key)
    started_records = [record for record in image_records if project.get_annotation(record).objects]
    if not started_records:
        raise ProjectError(f"{project.file_path} has no objects yet.")
    selected_records = [record for record in image_records if record.status in FINISHED_STATUSES]
    warnings = []
    if not any(record.status == ImageStatus.DONE for record in selected_records):
        selected_records = selected_records + started_records
        warnings = ["No image is marked as done, so every image with objects is used."]
    elif unfinished_records := [record for record in started_records if record.status not in FINISHED_STATUSES]:
        warnings = [f"Left out as unfinished: {len(unfinished_records)}, such as {unfinished_records[0].path}."]
    return [
        LabelledSample(project.image_directory / record.path, (record, project.get_foreground_annotation(record)))
        for record in selected_records
    ], warnings
