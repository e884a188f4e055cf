"""Collecting the content of an export from a project's objects or from a run's regions."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from segstudio.core.arrays import Bools
from segstudio.core.errors import ExportError, ImageError
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.labels import split_labels_into_masks
from segstudio.core.records import FINISHED_STATUSES, ImageRecord, ObjectClass, ObjectRecord
from segstudio.engine.pipeline.segmentation import Segmentation
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import AttributeChoices, ClassMask, ExportImage
from segstudio.io.filesystem.directories import UnreadableDirectoryError
from segstudio.io.images.reader import open_image_source, read_file_stamp
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.exchange.empty_objects import EMPTY_OBJECTS_KEY, decode_empty_objects
from segstudio.services.exchange.export_selection import PlaneDecision, PlaneRule
from segstudio.services.exchange.receipt import ImageNotes, format_suggestion_note
from segstudio.services.exchange.source_image import SourceImage, open_file_planes
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.attribute_edits import get_attribute_choices
from segstudio.services.project.class_edits import create_class_record
from segstudio.services.project.image_edits import ImageChange, format_resized_message, get_image_change_status
from segstudio.services.project.project import Project
from segstudio.services.results.file_naming import create_unique_stems, format_plane_stem
from segstudio.services.runs.steps import UNCLASSIFIED_NAME

REGION_CLASS_NAME = "region"
"""The class, in annotation formats, of a region that no step has classified."""
MAX_REGIONS = 100_000


@dataclass
class ExportContent:
    """The images, objects and classes to export, independent of the format."""

    origin: Path
    """Identifies the source of the content. An export replaces an earlier one only if their origins are equal."""
    image_directory: Path | None
    """The directory of the original images, or None for an image without a file."""
    is_complete: bool
    """Whether it covers the entire project, and not a selection of images or objects."""
    class_colours: Mapping[str, int]
    images: list[ExportImage] = field(default_factory=list)
    """The planes of one file are consecutive. Each `split` is the imported one."""
    sources: dict[str, SourceImage] = field(default_factory=dict)
    """The file of each image, by its name."""
    pixel_hashes: dict[str, list[str]] = field(default_factory=dict)
    """The content hashes of each image's planes, by its name."""
    class_fields: Mapping[str, JsonObject] = EMPTY_JSON
    attribute_choices: Mapping[str, AttributeChoices] = EMPTY_JSON
    source_fields: JsonObject = EMPTY_JSON
    notes: list[str] = field(default_factory=list)
    has_omitted_images: bool = False
    """Whether the image directory may hold images that are not exported."""
    review_count: int = 0
    """The number of planes that were left out because they are in review."""
    suggestion_count: int = 0
    """The number of unaccepted suggestions on the selected images."""
    unreadable_names: set[str] = field(default_factory=set)
    listing_errors: list[UnreadableDirectoryError] = field(default_factory=list)


def is_exported_class(object_class: ObjectClass) -> bool:
    """Return whether `object_class` is exported. The background class is only if an imported file declared it."""
    return not object_class.is_background or bool(object_class.source_fields)


class ProjectSnapshot(NamedTuple):
    """A project's state at one moment, which a worker thread can read."""

    image_directory: Path
    classes: list[ObjectClass]
    image_records: list[ImageRecord]
    read_objects: Callable[[ImageRecord], list[ObjectRecord]]
    source_fields: JsonObject
    size_overrides: PixelSizeOverrides
    suggestion_counts: Mapping[int, int]
    """The number of unaccepted suggestions, by image id."""

    @classmethod
    def from_project(cls, project: Project, size_overrides: PixelSizeOverrides | None = None) -> ProjectSnapshot:
        """Capture `project`, whose stored pixel sizes take precedence over the entries of `size_overrides`."""
        return cls(
            project.image_directory,
            project.ordered_classes,
            list(project.image_records.values()),
            project.create_object_reader(),
            project.get_property("source_fields"),
            PixelSizeOverrides.from_project(project, size_overrides),
            project.count_unaccepted_suggestions(),
        )

    def collect_content(
        self,
        only_finished: bool,
        paths: Collection[str] | None,
        object_ids: Collection[int] | None,
        context: RunContext,
        include_review: bool = False,
        is_filtered: bool = False,
    ) -> ExportContent:
        """Collect the objects `object_ids` on the images `paths`. None selects all objects or all images.

        An image is included if it has a selected object or, without `object_ids`, if it is finished. With
        `only_finished`, unfinished images are excluded. An image in review is included only with `include_review`,
        `object_ids`, or `paths` that the user named: `is_filtered` says that a filter chose them instead. Raise
        ExportError if an included image has been resized.
        """
        classes = list(filter(is_exported_class, self.classes))
        class_names = {object_class.id: object_class.name for object_class in classes}
        content = ExportContent(
            self.image_directory,
            self.image_directory,
            paths is None and object_ids is None,
            {object_class.name: object_class.colour for object_class in classes},
            class_fields={object_class.name: object_class.source_fields for object_class in classes},
            attribute_choices={object_class.name: get_attribute_choices(object_class) for object_class in classes},
            source_fields=self.source_fields,
        )
        known_paths = {
            *list_image_names(self.image_directory, on_error=content.listing_errors.append),
            *(record.path for record in self.image_records),
        }
        stems = create_unique_stems({name: name for name in sorted(known_paths)})
        selected_records = sorted(
            (record for record in self.image_records if paths is None or record.path in paths),
            key=lambda record: record.image_key,
        )
        is_named = not (content.is_complete or is_filtered)
        rule = PlaneRule(only_finished, include_review or is_named, include_empty=object_ids is None)
        notes = ImageNotes()
        exported_records = []
        review_paths = []
        for index, image_record in enumerate(selected_records):
            context.report_progress(index / len(selected_records))
            path = image_record.path
            objects = [
                record for record in self.read_objects(image_record) if object_ids is None or record.id in object_ids
            ]
            foreground = [record for record in objects if record.class_id in class_names]
            is_finished = image_record.status in FINISHED_STATUSES
            decision = rule.decide_plane(image_record, bool(foreground))
            if decision == PlaneDecision.IN_REVIEW:
                review_paths.append(path)
                notes.add_note("Left out as in review", path)
            if decision != PlaneDecision.INCLUDED:
                continue
            export_image = _create_export_image(image_record, stems[path], foreground, class_names)
            content.images.append(export_image if object_ids is None else export_image._replace(empty_objects=()))
            exported_records.append(image_record)
            notes.add_note("Not marked as done, so objects may be missing", path, not is_finished)
            background_note = "The class background marks pixels outside any object, and was left out"
            notes.add_note(background_note, path, len(foreground) < len(objects))
        for _, records in groupby(exported_records, key=lambda record: record.path):
            context.check_cancelled()
            self._add_source(content, list(records), notes)
        omitted_paths = set(known_paths if paths is None else paths).difference(content.sources, review_paths)
        for name in sorted(omitted_paths if object_ids is None else ()):
            notes.add_note("Left out as unfinished", name)
        content.notes = [*map(str, content.listing_errors), *notes.format_lines()]
        if object_ids is None:
            content.suggestion_count = sum(self.suggestion_counts.get(record.id, 0) for record in selected_records)
        if content.suggestion_count:
            content.notes.append(format_suggestion_note(content.suggestion_count))
        content.review_count = len(review_paths)
        content.has_omitted_images = bool(content.listing_errors) or not known_paths <= content.sources.keys()
        return content

    def find_unreadable_paths(self, records: Iterable[ImageRecord], context: RunContext) -> set[str]:
        """Return the paths of `records` that `collect_content` would find unreadable."""
        content = ExportContent(self.image_directory, self.image_directory, False, {})
        for _, planes in groupby(sorted(records, key=lambda record: record.image_key), key=lambda record: record.path):
            context.check_cancelled()
            with suppress(ExportError):  # The export itself reports a resized image, if it is included.
                self._add_source(content, list(planes), ImageNotes())
        return content.unreadable_names

    def _add_source(self, content: ExportContent, records: Sequence[ImageRecord], notes: ImageNotes) -> None:
        """Add the file whose planes are `records` to `content`, with a note if it is unreadable or has changed."""
        name = records[0].path
        path = self.image_directory / name
        source = SourceImage(path, records[0].plane_count, partial(open_file_planes, path, self.size_overrides))
        content.sources[name] = source
        content.pixel_hashes[name] = [record.pixel_hash for record in records]
        try:
            notes.add_note("The image has changed since it was annotated", name, _has_changed(records, path, source))
        except ImageError:
            notes.add_note("The image is missing or cannot be read", name)
            content.unreadable_names.add(name)


def _create_export_image(
    image_record: ImageRecord, stem: str, objects: Sequence[ObjectRecord], class_names: Mapping[int, str]
) -> ExportImage:
    """Return `image_record` and its `objects` as a format takes them. `class_names` is keyed by class id."""
    class_masks = [
        ClassMask(
            record.mask,
            class_names[record.class_id],
            number,
            record.geometry,
            record.attributes,
            record.track_id,
            record.source_fields,
            record.z_order,
            record.id,
        )
        for number, record in enumerate(objects, 1)
    ]
    format_fields = {name: value for name, value in image_record.source_fields.items() if name != EMPTY_OBJECTS_KEY}
    return ExportImage(
        image_record.path,
        format_plane_stem(stem, image_record.plane),
        image_record.shape,
        class_masks,
        image_record.split,
        image_record.plane,
        attributes=image_record.attributes,
        source_fields=JsonObject.from_mapping(format_fields),
        empty_objects=decode_empty_objects(image_record.source_fields),
    )


def _has_changed(records: Sequence[ImageRecord], path: Path, source: SourceImage) -> bool:
    """Return whether the pixels of one of `records`, which are planes of the file `path`, have changed.

    Raise ImageError if the file is unreadable, and ExportError if a plane has been resized.
    """
    stamp = read_file_stamp(path)
    with open_image_source(path) as image_source:
        # Check the header too, since a damaged project may store a shape that differs from the image's.
        stale_records = [
            record
            for record in records
            if stamp != (record.file_size, record.modification_time)
            or sorted(image_source.read_header(record.plane)[:2]) != sorted(record.shape)
        ]
    if not stale_records:
        return False
    has_changed = False
    for record, image in zip(stale_records, source.open_planes(record.plane for record in stale_records), strict=True):
        change_status = get_image_change_status(record, image)
        if change_status == ImageChange.RESIZED:
            raise ExportError(format_resized_message(record, image))
        has_changed |= change_status == ImageChange.CHANGED
    return has_changed


def list_region_class_names(result: Segmentation) -> list[str]:
    """Return the class in annotation formats of each region of `result`, in label order."""
    names = result.class_names or [UNCLASSIFIED_NAME] * result.count
    return [REGION_CLASS_NAME if name == UNCLASSIFIED_NAME else name for name in names]


def create_region_classes(class_names: Iterable[str]) -> dict[str, int]:
    """Return the 0xRRGGBB colours, by name, of REGION_CLASS_NAME followed by the distinct `class_names`."""
    classes: list[ObjectClass] = []
    for name in dict.fromkeys([REGION_CLASS_NAME, *class_names]):
        classes.append(create_class_record(classes, 0, name))
    return {object_class.name: object_class.colour for object_class in classes}


def convert_result_to_image(
    result: Segmentation, name: str, stem: str, selected_labels: Bools | None = None
) -> ExportImage:
    """Return an ExportImage with each region of `result` as an object.

    `selected_labels` is a boolean array indexed by label, or None for all regions. Raise ExportError if `result` has
    more than MAX_REGIONS regions.
    """
    if result.count > MAX_REGIONS:
        raise ExportError(
            f"The result has {result.count:,} regions, and at most {MAX_REGIONS:,} can be exported as objects. "
            "Export as tiff."
        )
    masks = split_labels_into_masks(result.labels, MAX_REGIONS)
    image = result.image
    class_names = list_region_class_names(result)
    labels = (label for label in masks if selected_labels is None or selected_labels[label])
    class_masks = [ClassMask(masks[label], class_names[label - 1], number) for number, label in enumerate(labels, 1)]
    return ExportImage(
        name,
        format_plane_stem(stem, image.plane),
        image.shape,
        class_masks,
        plane=image.plane,
        pixel_size=image.pixel_size,
    )


def collect_result_content(result: Segmentation, selected_labels: Bools | None) -> ExportContent:
    """Return the regions of `result` as export content. `selected_labels` is as in `convert_result_to_image`."""
    image = result.image
    export_image = convert_result_to_image(
        result, image.path.name if image.path else "image.png", Path(image.name).stem, selected_labels
    )
    image_directory = image.path.parent if image.path else None
    origin = (image_directory or Path()) / ".regions"
    sources = {export_image.name: SourceImage.from_image(image)}
    return ExportContent(
        origin,
        image_directory,
        False,
        create_region_classes(sorted(list_region_class_names(result))),
        [export_image],
        sources,
    )
