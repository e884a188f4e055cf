"""Measuring the objects of one image or of a whole project, as one table with a row for each object."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.errors import ImageError, ProjectError
from segstudio.core.image import Image
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.records import ImageKey, ImageRecord, ImageStatus, ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.measure.column_names import choose_table_unit, get_unit_conversions
from segstudio.engine.measure.region_table import DEFAULT_RING_WIDTH, RING_WIDTH_KIND
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.attribute_columns import add_attribute_columns
from segstudio.services.measurement.object_tracks import ObjectPlane, SequenceColumns, measure_object_tracks
from segstudio.services.measurement.statistics_cache import MeasurementCache, ObjectStatistics, update_statistics
from segstudio.services.measurement.track_columns import concatenate_tables
from segstudio.services.project.image_edits import format_resized_message
from segstudio.services.project.project import Project
from segstudio.services.project.sequence_lookup import TRACK_AXES_PROPERTY


class ImageObjects(NamedTuple):
    """The objects of one image plane at one moment, which a worker thread can read."""

    image_key: ImageKey
    image_record: ImageRecord | None
    objects: Sequence[ObjectRecord]
    """The objects in id order, without background strokes."""
    class_names: Mapping[int, str]

    @classmethod
    def from_project(cls, project: Project, image_key: ImageKey) -> ImageObjects:
        """Capture the objects of the image `image_key` in `project`."""
        record = project.image_records.get(image_key)
        return cls(image_key, record, project.get_foreground_annotation(record).objects, _get_class_names(project))


class ProjectObjects(NamedTuple):
    """The objects of a project at one moment, which a worker thread can read."""

    image_directory: Path
    image_records: Sequence[ImageRecord]
    """The planes to measure, in order of path and plane."""
    read_objects: Callable[[ImageRecord], list[ObjectRecord]]
    class_names: Mapping[int, str]
    """The name of each class that is not a background class, by id."""
    pixel_size_overrides: PixelSizeOverrides
    track_axes: Mapping[str, object] = EMPTY_JSON
    suggestion_count: int = 0
    """The number of unaccepted suggestions on `image_records`."""

    @classmethod
    def from_project(
        cls,
        project: Project,
        pixel_size_overrides: PixelSizeOverrides | None = None,
        paths: Collection[str] | None = None,
    ) -> ProjectObjects:
        """Capture the objects of the images `paths` in `project`, or of all images if it is None."""
        records = [record for record in project.image_records.values() if paths is None or record.path in paths]
        suggestion_counts = project.count_unaccepted_suggestions()
        return cls(
            project.image_directory,
            sorted(records, key=lambda record: record.image_key),
            project.create_object_reader(),
            _get_class_names(project),
            PixelSizeOverrides.from_project(project, pixel_size_overrides),
            project.get_property(TRACK_AXES_PROPERTY),
            sum(suggestion_counts.get(record.id, 0) for record in records),
        )

    def get_image_objects(self, record: ImageRecord) -> ImageObjects:
        """Return the objects of the plane `record`."""
        objects = [item for item in self.read_objects(record) if item.class_id in self.class_names]
        return ImageObjects(record.image_key, record, objects, self.class_names)


def measure_image_objects(
    image: Plane,
    image_objects: ImageObjects,
    context: RunContext,
    cache: MeasurementCache | None = None,
    ring_width: float = DEFAULT_RING_WIDTH,
) -> Table:
    """Return a row for each of `image_objects` on `image`, with the columns of docs/measuring.md.

    With `cache`, only the objects that have changed since the last call are measured, and the rings near them. Raise
    ProjectError if `image` has been resized since it was annotated, and ParameterError for an invalid `ring_width`.
    """
    ring_width = RING_WIDTH_KIND.parse("ring_width", ring_width)
    cache = MeasurementCache() if cache is None else cache
    statistics = _measure_plane(image, image_objects, cache.get(image_objects.image_key), ring_width, context)
    cache[image_objects.image_key] = statistics
    return _assemble_table([(image_objects, statistics)])


def measure_project_objects(
    project_objects: ProjectObjects,
    context: RunContext,
    cache: MeasurementCache | None = None,
    ring_width: float = DEFAULT_RING_WIDTH,
) -> Table:
    """Return the rows of `measure_image_objects` for every plane of `project_objects`, whatever its status.

    One plane is in memory at a time, and one that has not changed since it was stored in `cache` is not read. Raise
    ImageError if a file with objects cannot be read.
    """
    return measure_project_solids(project_objects, context, cache, ring_width)[0]


def measure_project_solids(
    project_objects: ProjectObjects,
    context: RunContext,
    cache: MeasurementCache | None = None,
    ring_width: float = DEFAULT_RING_WIDTH,
) -> tuple[Table, Array]:
    """Return the table of `measure_project_objects`, and the `SequenceColumns.solid_indices` of its rows."""
    ring_width = RING_WIDTH_KIND.parse("ring_width", ring_width)
    cache = MeasurementCache() if cache is None else cache
    records, overrides = project_objects.image_records, project_objects.pixel_size_overrides
    planes = []
    for name, indexed_records in groupby(enumerate(records), key=lambda item: item[1].path):
        path = project_objects.image_directory / name
        file_version = path, read_file_stamp(path), overrides.get_size_texts(path), ring_width
        with closing(SharedPlaneReaders()) as readers:
            for index, record in indexed_records:
                plane_context = context.create_subcontext(index / len(records), (index + 1) / len(records))
                plane_context.report_progress(0)
                if not (image_objects := project_objects.get_image_objects(record)).objects:
                    continue
                statistics = cache.get(record.image_key)
                if statistics is None or not statistics.is_current(file_version, image_objects.objects):
                    try:
                        image = overrides.apply_to_image(readers.open_plane(path, record.plane), path)
                    except ImageError as error:
                        raise ImageError(
                            f"Cannot measure the objects of {name}. {error} Restore or relink the image, or delete its "
                            "annotation."
                        ) from error
                    statistics = _measure_plane(image, image_objects, statistics, ring_width, plane_context)
                    cache[record.image_key] = statistics._replace(file_version=file_version)
                    del image
                planes.append((image_objects, statistics))
    if not planes:
        # A table without rows still has the columns that every image has.
        no_objects = ImageObjects(ImageKey(""), None, (), {})
        return measure_image_objects(Image(np.zeros((1, 1), np.uint8)), no_objects, context), np.zeros(0, np.intp)
    object_planes = [
        ObjectPlane(plane.image_record, plane.objects, statistics.pixel_size)
        for plane, statistics in planes
        if plane.image_record
    ]
    sequence_columns = measure_object_tracks(project_objects.image_directory, object_planes, project_objects.track_axes)
    return _assemble_table(planes, sequence_columns), sequence_columns.solid_indices


def _get_class_names(project: Project) -> dict[int, str]:
    return {item.id: item.name for item in project.classes.values() if not item.is_background}


def _measure_plane(
    image: Plane, image_objects: ImageObjects, previous: ObjectStatistics | None, ring_width: float, context: RunContext
) -> ObjectStatistics:
    """Return `update_statistics` for `image_objects`. Raise ProjectError if `image` has another shape than theirs."""
    if (record := image_objects.image_record) and record.shape != image.shape:
        raise ProjectError(format_resized_message(record, image))
    return update_statistics(previous, image, image_objects.objects, ring_width, context)


def _assemble_table(
    planes: Sequence[tuple[ImageObjects, ObjectStatistics]], sequence_columns: SequenceColumns | None = None
) -> Table:
    """Return the table of the objects of one or more `planes`, in new arrays."""
    row_counts = [len(plane.objects) for plane, _ in planes]
    objects = [record for plane, _ in planes for record in plane.objects]
    class_names = planes[0][0].class_names
    statuses = [str(plane.image_record.status if plane.image_record else ImageStatus.TODO) for plane, _ in planes]
    table: Table = {
        "image": np.array([plane.image_key.path for plane, _ in planes], object).repeat(row_counts),
        "plane": np.array([plane.image_key.plane for plane, _ in planes], np.int64).repeat(row_counts),
        "id": np.array([record.id for record in objects], np.int64),
        "class": np.array([class_names[record.class_id] for record in objects], object),
        "status": np.array(statuses, object).repeat(row_counts),
    }
    table |= sequence_columns.axes if sequence_columns else {}
    if any(record.track_id is not None for record in objects):
        table["track_id"] = np.array([record.track_id for record in objects], np.float64)
    target_unit = choose_table_unit(statistics.unit for _, statistics in planes)
    table |= concatenate_tables([_convert_unit(statistics, target_unit) for _, statistics in planes], row_counts)
    table |= sequence_columns.objects if sequence_columns else {}
    return add_attribute_columns(table, [record.attributes for record in objects])


def _convert_unit(statistics: ObjectStatistics, target_unit: str | None) -> Table:
    """Return the columns of `statistics`, with the physical ones in `target_unit` if they are convertible."""
    conversions = get_unit_conversions(statistics.unit, target_unit)
    table = {}
    for name, column in (statistics.region_columns | statistics.ring_columns).items():
        converted_name, factor = conversions.get(name, (name, None))
        table[converted_name] = column if factor is None else column * factor
    return table
