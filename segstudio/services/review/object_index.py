"""Tables with a row for each object or suggestion of a project, updated only for the images that an edit changed."""

import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.json_object import JsonObject
from segstudio.core.records import FINISHED_STATUSES, ImageKey, ImageRecord, ObjectClass, ObjectRecord
from segstudio.engine.masks.linking import NO_TRACK
from segstudio.engine.measure.convex_hulls import compute_feret_diameters
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.measure.shape_properties import compute_shape_columns
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import read_file_stamp
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.object_table import ProjectObjects, measure_project_objects
from segstudio.services.project.project import Project
from segstudio.services.project.suggestion_reader import SuggestionReader
from segstudio.services.review.dismissals import DISMISSALS_PROPERTY
from segstudio.services.review.mistakes import compute_mistake_columns
from segstudio.services.suggestion.edits import select_undecided_suggestions

SHAPE_COLUMNS = (
    "area", "width", "height", "perimeter", "circularity", "solidity", "eccentricity", "major_axis", "minor_axis",
    "feret_diameter", "pieces", "centroid_x", "centroid_y",
)  # fmt: skip
"""The measurements that need no pixels, in display order."""

_CHUNK_OBJECT_COUNT = 1000
_SUGGESTION_DTYPE = [("image_id", "i8"), ("id", "i8"), ("class_id", "i8"), ("area", "i8"), ("score", "f8")]


class ProjectSnapshot(NamedTuple):
    """A project at one moment, which a worker thread can read."""

    image_directory: Path
    image_records: Mapping[int, ImageRecord]
    classes: Mapping[int, ObjectClass]
    object_versions: Mapping[int, int]
    """See `RecordIndex.object_versions`."""
    read_objects: Callable[[ImageRecord], list[ObjectRecord]]
    suggestion_versions: Mapping[int, int]
    suggestion_reader: SuggestionReader
    dismissals: JsonObject

    @classmethod
    def from_project(cls, project: Project) -> ProjectSnapshot:
        return cls(
            project.image_directory,
            dict(project.image_records_by_id),
            dict(project.classes),
            dict(project.object_versions),
            project.create_object_reader(),
            dict(project.suggestion_versions),
            project.create_suggestion_reader(),
            project.get_property(DISMISSALS_PROPERTY),
        )

    def get_image_versions(self) -> dict[int, Hashable]:
        """Return, by image id, a value that changes whenever the image's foreground objects may have changed."""
        background_ids = frozenset(item.id for item in self.classes.values() if item.is_background)
        return {
            image_id: (version, background_ids)
            for image_id, version in self.object_versions.items()
            if image_id in self.image_records
        }


class ObjectIndex(NamedTuple):
    """A row for each object or suggestion, with at least the columns `id` and `image_id`. It must not be modified."""

    table: Table
    image_versions: Mapping[int, Hashable]
    """The version of each image that `table` describes, by image id."""
    pending_image_count: int = 0
    """The number of images that are yet to be read."""


EMPTY_INDEX = ObjectIndex({"id": np.empty(0, np.int64), "image_id": np.empty(0, np.int64)}, {})


def update_object_index(
    index: ObjectIndex, snapshot: ProjectSnapshot, context: RunContext, max_object_count: float = np.inf
) -> ObjectIndex:
    """Return `index` with the rows of new and changed images computed from `snapshot`. No image file is read.

    The table has SHAPE_COLUMNS, those of `compute_mistake_columns`, `class_id`, `track_id` (or NO_TRACK), `attributes`,
    `is_locked`, `is_hidden` and `mask_checksum`. Reading stops after about `max_object_count` objects, and a further
    call continues.
    """
    versions = snapshot.get_image_versions()
    records = _list_stale_images(index, versions, snapshot)
    read_ids: list[int] = []
    tables, object_count = [], 0
    for image_ids, objects in _iterate_chunks(records, snapshot, context):
        read_ids += image_ids
        tables += [_compute_rows(objects, context)] if objects else []
        if (object_count := object_count + len(objects)) >= max_object_count:
            break
    return _replace_rows(index, versions, read_ids, tables)._replace(pending_image_count=len(records) - len(read_ids))


def update_pixel_index(
    index: ObjectIndex, snapshot: ProjectSnapshot, overrides: PixelSizeOverrides, context: RunContext
) -> ObjectIndex:
    """Return `index` with the numeric columns of `measure_project_objects`, measuring only new and changed images.

    Raise ImageError or ProjectError if an image is unreadable or has been resized.
    """
    versions = snapshot.get_image_versions()
    for image_id, version in versions.items():
        path = snapshot.image_directory / snapshot.image_records[image_id].path
        versions[image_id] = version, read_file_stamp(path), overrides.get_size_texts(path)
    records = _list_stale_images(index, versions, snapshot)
    class_names = {item.id: item.name for item in snapshot.classes.values() if not item.is_background}

    def read_objects(image_record: ImageRecord) -> list[ObjectRecord]:
        """Return the objects without their attributes, which would become columns."""
        return [ObjectRecord(*record[:4]) for record in snapshot.read_objects(image_record)]

    objects = ProjectObjects(snapshot.image_directory, records, read_objects, class_names, overrides)
    table = measure_project_objects(objects, context)
    image_ids = {record.image_key: record.id for record in records}
    image_keys = map(ImageKey, table["image"], table.pop("plane"), strict=True)
    table["image_id"] = np.array([image_ids[key] for key in image_keys], np.int64)
    tables = [{name: column for name, column in table.items() if column.dtype != object}] if len(table["id"]) else []
    return _replace_rows(index, versions, list(image_ids.values()), tables)


def update_suggestion_index(index: ObjectIndex, snapshot: ProjectSnapshot, context: RunContext) -> ObjectIndex:
    """Return `index` with a row for each result of `list_pending_suggestions`, reading only the changed images.

    The table has `class_id`, `area` and `score`, unless it is empty. Masks are decoded only for images with objects.
    """
    versions = {
        image_id: (version, snapshot.object_versions.get(image_id))
        for image_id, version in snapshot.suggestion_versions.items()
        if (record := snapshot.image_records.get(image_id)) and record.status not in FINISHED_STATUSES
    }
    records, reader = _list_stale_images(index, versions, snapshot), snapshot.suggestion_reader

    def iterate_rows() -> Iterator[tuple[float, ...]]:
        for record in records:
            context.check_cancelled()
            image_rows = reader.read_pending_rows(record.id)
            if image_rows and record.id in snapshot.object_versions:
                masks = [item.mask for item in snapshot.read_objects(record)]
                ids = {item.id for item in select_undecided_suggestions(reader.read_suggestions(record), masks)}
                image_rows = [row for row in image_rows if row[0] in ids]
            yield from ((record.id, *row) for row in image_rows)

    rows = np.fromiter(iterate_rows(), _SUGGESTION_DTYPE)
    table = {name: rows[name] for name, _ in _SUGGESTION_DTYPE}
    return _replace_rows(index, versions, [record.id for record in records], [table])


def find_rows(ids: Array, target_ids: Array) -> Array:
    """Return the index in the unique `ids` of each of `target_ids`, or -1 if it is absent."""
    if not len(ids):
        return np.full(len(target_ids), -1)
    order = ids.argsort()
    rows = order[ids.searchsorted(target_ids, sorter=order).clip(max=len(ids) - 1)]
    return np.where(ids[rows] == target_ids, rows, -1)


def _list_stale_images(
    index: ObjectIndex, versions: Mapping[int, Hashable], snapshot: ProjectSnapshot
) -> list[ImageRecord]:
    """Return the images whose entry of `versions` differs from that of `index`, those that it already has first."""
    stale_ids = (image_id for image_id, version in versions.items() if index.image_versions.get(image_id) != version)
    return sorted(
        (snapshot.image_records[image_id] for image_id in stale_ids),
        key=lambda record: (record.id not in index.image_versions, record.path, record.plane),
    )


def _iterate_chunks(
    image_records: Iterable[ImageRecord], snapshot: ProjectSnapshot, context: RunContext
) -> Iterator[tuple[list[int], list[ObjectRecord]]]:
    """Yield the ids and the foreground objects of consecutive `image_records`, in chunks of whole images."""
    class_ids = {item.id for item in snapshot.classes.values() if not item.is_background}
    image_ids: list[int] = []
    objects: list[ObjectRecord] = []
    for image_record in image_records:
        context.check_cancelled()
        image_ids.append(image_record.id)
        objects += (record for record in snapshot.read_objects(image_record) if record.class_id in class_ids)
        if len(objects) >= _CHUNK_OBJECT_COUNT:
            yield image_ids, objects
            image_ids, objects = [], []
    yield image_ids, objects


def _compute_rows(objects: Sequence[ObjectRecord], context: RunContext) -> Table:
    """Return the rows of `objects`, which are all the objects of some images, in id order within each."""
    spans = RegionSpans.from_masks([record.mask for record in objects])
    shapes = compute_shape_columns(spans, None, context)[0]
    shapes["width"], shapes["height"] = shapes["x1"] - shapes["x0"], shapes["y1"] - shapes["y0"]
    shapes["feret_diameter"] = compute_feret_diameters(spans, [(1, 1)])[0]
    return {
        "id": np.array([record.id for record in objects], np.int64),
        "image_id": np.array([record.image_record_id for record in objects], np.int64),
        "class_id": np.array([record.class_id for record in objects], np.int64),
        "track_id": np.array(
            [NO_TRACK if record.track_id is None else record.track_id for record in objects], np.int64
        ),
        "is_locked": np.array([record.is_locked for record in objects], bool),
        "is_hidden": np.array([record.is_hidden for record in objects], bool),
        "mask_checksum": np.array([zlib.crc32(record.mask.span_bounds.tobytes()) for record in objects], np.int64),
        # As text, which the garbage collector does not visit.
        "attributes": np.array([record.attributes.text for record in objects], object),
        **{name: shapes[name] for name in SHAPE_COLUMNS},
        **compute_mistake_columns(objects),
    }


def _replace_rows(
    index: ObjectIndex, versions: Mapping[int, Hashable], read_ids: Sequence[int], tables: Sequence[Table]
) -> ObjectIndex:
    """Return `index` with `tables` in place of the images `read_ids`, and without the images that `versions` lacks."""
    new_versions = {image_id: version for image_id, version in index.image_versions.items() if image_id in versions}
    is_kept = np.isin(index.table["image_id"], list(new_versions.keys() - read_ids))
    tables = [{name: column[is_kept] for name, column in index.table.items()}, *tables]
    tables = [table for table in tables if len(table["id"])] or tables[:1]
    merged_table = {
        name: np.concatenate([table[name] if name in table else np.full(len(table["id"]), np.nan) for table in tables])
        for name in dict.fromkeys(name for table in tables for name in table)
    }
    return ObjectIndex(merged_table, new_versions | {image_id: versions[image_id] for image_id in read_ids})
