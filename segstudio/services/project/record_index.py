"""The in-memory index of a project's records. Objects and suggestions are loaded for each image on first use."""

import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

from segstudio.core.annotation import Annotation
from segstudio.core.errors import ProjectDamaged
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.records import (
    DEFAULT_MIN_SCORE,
    ImageKey,
    ImageRecord,
    MaskRecord,
    ObjectClass,
    ObjectRecord,
    ProjectProperty,
    Record,
    SuggestionRecord,
    SuggestionState,
)
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.services.project.suggestion_reader import SuggestionReader

LARGE_EDIT_RECORD_COUNT = 1000
"""An edit of more records may take longer than a frame."""

_TRACK_ID_LIMIT = 2**62
"""New track ids ignore the imported ones from here on, so that they cannot overflow 64 bits."""
_EMPTY_ANNOTATION = Annotation()
_OBJECT_VERSIONS = count(1)


class Change(NamedTuple):
    """One record before and after an edit. `before` is None for an insertion, and `after` for a deletion."""

    before: Record | None
    after: Record | None


class IndexUpdate(NamedTuple):
    """The parts of a RecordIndex that some changes replace. Computing it is slow, and publishing it is fast."""

    other_changes: list[Change]
    """The changes of records that are neither objects nor suggestions."""
    objects: dict[int, dict[int, ObjectRecord]]
    suggestions: dict[int, dict[int, SuggestionRecord]]
    annotations: dict[int, Annotation]
    object_count_deltas: Counter[tuple[int, int]]
    suggestion_count_deltas: Counter[tuple[int, int]]
    pending_count_deltas: Counter[int]
    confident_count_deltas: Counter[int]
    class_count_deltas: Counter[int]
    class_area_deltas: Counter[int]


class PreloadedObjects(NamedTuple):
    """The objects of one image, decoded on a worker thread."""

    image_id: int
    version: int
    """The image's entry of `object_versions` before they were read."""
    objects: dict[int, ObjectRecord]
    annotation: Annotation


class RecordIndex(ABC):
    """The records of a database mirror with any later changes, indexed for queries."""

    def __init__(self) -> None:
        self._last_id = 0
        self.index_lock = threading.RLock()
        """An edit changes the index only under this lock. Hold it to read while another thread edits."""

    def allocate_id(self) -> int:
        """Return an unused record id. Ids are unique across all record types."""
        self._last_id += 1
        return self._last_id

    def get_annotation(self, image_record: ImageRecord | None) -> Annotation:
        """Return the objects of `image_record` in id order, or an empty annotation for None."""
        if image_record is None:
            return _EMPTY_ANNOTATION
        if image_record.id not in self._annotations:
            self._annotations[image_record.id] = _create_annotation(self._load_objects(image_record.id))
        return self._annotations[image_record.id]

    def preload_objects(self, image_key: ImageKey) -> PreloadedObjects | None:
        """Decode the objects of `image_key` for `add_preloaded_objects`, unless they are few or loaded. Thread-safe."""
        record = self.image_records.get(image_key)
        if record is None or self.image_object_counts[record.id] <= LARGE_EDIT_RECORD_COUNT:
            return None
        # The version is read first, so that an edit or a reload during the other reads invalidates the result.
        version, mirror = self.object_versions.get(record.id), self._get_mirror()
        if version is None or mirror is None or record.id in self._objects:
            return None
        objects = {item.id: item for item in mirror.read_objects(record)}
        return PreloadedObjects(record.id, version, objects, _create_annotation(objects).precompute_properties())

    def add_preloaded_objects(self, preloaded: PreloadedObjects) -> None:
        """Cache `preloaded`, unless the image's objects have been loaded or changed since it was read."""
        image_id = preloaded.image_id
        if image_id not in self._objects and self.object_versions.get(image_id) == preloaded.version:
            self._objects[image_id], self._annotations[image_id] = preloaded.objects, preloaded.annotation

    def find_object(self, image_id: int, object_id: int) -> ObjectRecord | None:
        return self._load_objects(image_id).get(object_id)

    def find_suggestion(self, image_id: int, suggestion_id: int) -> SuggestionRecord | None:
        return self._load_suggestions(image_id).get(suggestion_id)

    def list_dependent_suggestions(self, parent_ids: set[int]) -> list[SuggestionRecord]:
        """Return the suggestions whose image record or class has an id in `parent_ids`."""
        keys = +self.suggestion_counts if parent_ids else ()
        return [
            record
            for image_id in sorted({key[0] for key in keys if not parent_ids.isdisjoint(key)})
            for record in self.list_suggestions(self.image_records_by_id[image_id])
            if image_id in parent_ids or record.class_id in parent_ids
        ]

    def create_object_reader(
        self, image_ids: Iterable[int] | None = None
    ) -> Callable[[ImageRecord], list[ObjectRecord]]:
        """Return a thread-safe function that lists an image's objects in id order.

        It reads a snapshot of the objects that are loaded now, and the database mirror for other images. With
        `image_ids`, it is valid only for those images.
        """
        loaded_objects = self._copy_loaded_objects(self._objects if image_ids is None else image_ids)
        mirror = self._get_mirror()

        def read_objects(image_record: ImageRecord) -> list[ObjectRecord]:
            objects = (
                loaded_objects.get(image_record.id, {}).values()
                if image_record.id in loaded_objects or not mirror
                else mirror.read_objects(image_record)
            )
            return sorted(objects, key=lambda record: record.id)

        return read_objects

    def create_attribute_reader(self, image_ids: Iterable[int]) -> Callable[[int], Iterable[tuple[int, str]]]:
        """Return a thread-safe function of one of `image_ids`, like `DatabaseMirror.read_object_attributes`."""
        loaded_objects, mirror = self._copy_loaded_objects(image_ids), self._get_mirror()

        def read_attributes(image_id: int) -> Iterable[tuple[int, str]]:
            if mirror and image_id not in loaded_objects:
                return mirror.read_object_attributes(image_id)
            return {(record.class_id, record.attributes.text) for record in loaded_objects.get(image_id, {}).values()}

        return read_attributes

    def create_suggestion_reader(self) -> SuggestionReader:
        """Return a thread-safe reader of the suggestions."""
        return SuggestionReader(dict(self._suggestions), self._get_mirror())

    def list_suggestions(self, image_record: ImageRecord | None) -> list[SuggestionRecord]:
        """Return the suggestions of `image_record` in every state, in id order."""
        suggestions = self._load_suggestions(image_record.id) if image_record else {}
        return [suggestions[record_id] for record_id in sorted(suggestions)]

    def find_next_track_id(self, image_ids: set[int]) -> int:
        """Return a positive track id above those of the objects and suggestions of `image_ids`."""
        stored_rows = mirror.read_max_track_ids(_TRACK_ID_LIMIT) if (mirror := self._get_mirror()) else []
        track_ids = [track_id for image_id, track_id in stored_rows if image_id in image_ids]
        for cache in (self._objects, self._suggestions):  # These have the changes that are not written yet.
            track_ids += (item.track_id or 0 for key in image_ids & cache.keys() for item in cache[key].values())
        return max([0, *(track_id for track_id in track_ids if track_id < _TRACK_ID_LIMIT)]) + 1

    def get_property(self, name: str) -> JsonObject:
        """Return the value of the project property `name`, which is empty if it is not set."""
        return self.properties[name].value if name in self.properties else EMPTY_JSON

    @abstractmethod
    def _get_mirror(self) -> DatabaseMirror | None:
        """Return the stored records, or None if the project has no file yet."""

    def _copy_loaded_objects(self, image_ids: Iterable[int]) -> dict[int, dict[int, ObjectRecord]]:
        """Return a snapshot. An edit replaces the dictionary of an image, and never modifies it."""
        return {image_id: self._objects[image_id] for image_id in list(image_ids) if image_id in self._objects}

    def _rebuild_index(self) -> None:
        """Discard the index, and load the classes, image records, properties and totals from the mirror."""
        self.classes: dict[int, ObjectClass] = {}
        self.image_records: dict[ImageKey, ImageRecord] = {}
        self.image_records_by_id: dict[int, ImageRecord] = {}
        self.object_counts: Counter[tuple[int, int]] = Counter()
        """The number of objects, keyed by (image id, class id)."""
        self.image_object_counts: Counter[int] = Counter()
        """The number of objects of any class, keyed by image id."""
        self.object_versions: dict[int, int] = {}
        """By image id, a number that changes whenever the image's objects do."""
        self.class_counts: Counter[int] = Counter()
        self.class_areas: Counter[int] = Counter()
        self._objects: dict[int, dict[int, ObjectRecord]] = {}
        self._annotations: dict[int, Annotation] = {}
        self.properties: dict[str, ProjectProperty] = {}
        self.suggestion_counts: Counter[tuple[int, int]] = Counter()
        """The number of suggestions in any state, keyed by (image id, class id)."""
        self.pending_suggestion_counts: Counter[int] = Counter()
        """The number of pending suggestions, keyed by image id."""
        self.confident_suggestion_counts: Counter[int] = Counter()
        """The number of pending suggestions with a score of at least DEFAULT_MIN_SCORE, keyed by image id."""
        self.suggestion_versions: dict[int, int] = {}
        """By image id, a number that changes whenever the image's suggestions do."""
        self._suggestions: dict[int, dict[int, SuggestionRecord]] = {}
        self.last_object_ids: dict[int, int] = {}
        """By image id, the largest id of its objects, or 0. Ids ascend, so this orders images by their latest label."""
        self.last_suggestion_ids: dict[int, int] = {}
        """By image id, the largest id of its suggestions in any state, or 0."""
        self.last_rejection_ids: dict[int, int] = {}
        """By image id, the largest id of its rejected suggestions, or 0."""
        self.is_damaged = False
        """Whether a stored object, suggestion or pinned run has failed validation."""
        if (mirror := self._get_mirror()) is None:
            return
        # The counter never decreases, because a caller may still hold the id of a record that a reload has removed.
        self._last_id = max(self._last_id, mirror.read_max_id())
        records: list[Record] = [*mirror.read_classes(), *mirror.read_image_records(), *mirror.read_properties()]
        for record in records:
            self._add_record(record)
        for image_id, class_id, object_count, area in mirror.read_object_totals():
            self.object_counts[image_id, class_id] = object_count
            self.image_object_counts[image_id] += object_count
            self.object_versions[image_id] = next(_OBJECT_VERSIONS)
            self.class_counts[class_id] += object_count
            self.class_areas[class_id] += area
        for image_id, class_id, suggestion_count, pending_count, confident_count in mirror.read_suggestion_counts():
            self.suggestion_counts[image_id, class_id] = suggestion_count
            self.pending_suggestion_counts[image_id] += pending_count
            self.confident_suggestion_counts[image_id] += confident_count
            self.suggestion_versions[image_id] = next(_OBJECT_VERSIONS)
        self.last_suggestion_ids = mirror.read_last_suggestion_ids()
        self.last_object_ids, self.last_rejection_ids = mirror.read_last_object_ids(), mirror.read_last_rejection_ids()

    def _prepare_update(self, changes: Sequence[Change], context: RunContext) -> IndexUpdate:
        """Return the update that applies `changes`. The index stays as it is, also if reading its records fails."""
        update = IndexUpdate([], {}, {}, {}, Counter(), Counter(), Counter(), Counter(), Counter(), Counter())
        for change in context.iterate_items(changes):
            for record, sign in ((change.before, -1), (change.after, 1)):
                if isinstance(record, MaskRecord):
                    self._add_to_update(update, record, sign)
                elif record is not None:
                    update.other_changes.append(change)
                    break
        if len(changes) > LARGE_EDIT_RECORD_COUNT:
            for image_id, objects in update.objects.items():
                if len(objects) > LARGE_EDIT_RECORD_COUNT:
                    update.annotations[image_id] = _create_annotation(objects).precompute_properties()
        else:
            for image_id, objects in update.objects.items():
                if len(objects) > LARGE_EDIT_RECORD_COUNT and (previous := self._annotations.get(image_id)):
                    ids = {record.id for change in changes for record in change if record}
                    added_objects = [objects[object_id] for object_id in ids if object_id in objects]
                    update.annotations[image_id] = previous.replace_objects(ids, added_objects)
        return update

    def _add_to_update(self, update: IndexUpdate, record: MaskRecord, sign: int) -> None:
        """Add `record` to `update` if `sign` is 1, and remove it if `sign` is -1."""
        image_id, class_id = key = record.image_record_id, record.class_id
        if isinstance(record, ObjectRecord):
            if image_id not in update.objects:
                update.objects[image_id] = self._load_objects(image_id).copy()
            update.object_count_deltas[key] += sign
            update.class_count_deltas[class_id] += sign
            update.class_area_deltas[class_id] += sign * record.mask.area
        else:
            if image_id not in update.suggestions:
                update.suggestions[image_id] = self._load_suggestions(image_id).copy()
            update.suggestion_count_deltas[key] += sign
            if record.state == SuggestionState.PENDING:
                update.pending_count_deltas[image_id] += sign
                update.confident_count_deltas[image_id] += sign * (record.score >= DEFAULT_MIN_SCORE)
        siblings: dict[int, Any] = (update.objects if type(record) is ObjectRecord else update.suggestions)[image_id]
        if sign > 0:
            siblings[record.id] = record
        else:
            del siblings[record.id]

    def _publish_update(self, update: IndexUpdate) -> None:
        """Apply `update`, in a time that depends on its number of images and not of objects."""
        for before, _ in update.other_changes:
            self._remove_record(before)
        for _, after in update.other_changes:
            self._add_record(after)
        self._objects |= update.objects
        self._suggestions |= update.suggestions
        for image_id, objects in update.objects.items():
            self._annotations.pop(image_id, None)
            self.image_object_counts[image_id] = len(objects)
            self.object_versions[image_id] = next(_OBJECT_VERSIONS)
            self.last_object_ids[image_id] = max(objects, default=0)
        for image_id, suggestions in update.suggestions.items():
            self.last_suggestion_ids[image_id] = max(suggestions, default=0)
            rejected_ids = (record.id for record in suggestions.values() if record.state == SuggestionState.REJECTED)
            self.last_rejection_ids[image_id] = max(rejected_ids, default=0)
        self._annotations |= update.annotations
        self.object_counts.update(update.object_count_deltas)
        self.suggestion_counts.update(update.suggestion_count_deltas)
        self.pending_suggestion_counts.update(update.pending_count_deltas)
        self.confident_suggestion_counts.update(update.confident_count_deltas)
        self.suggestion_versions.update(zip(update.suggestions, _OBJECT_VERSIONS, strict=False))
        self.class_counts.update(update.class_count_deltas)
        self.class_areas.update(update.class_area_deltas)

    def _load_objects(self, image_id: int) -> dict[int, ObjectRecord]:
        return self._load_mask_records(self._objects, DatabaseMirror.read_objects, image_id)

    def _load_suggestions(self, image_id: int) -> dict[int, SuggestionRecord]:
        return self._load_mask_records(self._suggestions, DatabaseMirror.read_suggestions, image_id)

    def _load_mask_records[RecordType: MaskRecord](
        self,
        cache: dict[int, dict[int, RecordType]],
        read_records: Callable[[DatabaseMirror, ImageRecord], list[RecordType]],
        image_id: int,
    ) -> dict[int, RecordType]:
        """Return `cache[image_id]`, filling it with `read_records` on first use: there may be thousands of images."""
        if image_id not in cache:
            mirror = self._get_mirror()
            image_record = self.image_records_by_id.get(image_id)
            try:
                records = read_records(mirror, image_record) if mirror and image_record else []
            except ProjectDamaged:
                self.is_damaged = True
                raise
            cache[image_id] = {record.id: record for record in records}
        return cache[image_id]

    def _add_record(self, record: Record | None) -> None:
        if isinstance(record, ObjectClass):
            self.classes[record.id] = record
        elif isinstance(record, ImageRecord):
            self.image_records[record.image_key] = self.image_records_by_id[record.id] = record
        elif isinstance(record, ProjectProperty):
            self.properties[record.name] = record

    def _remove_record(self, record: Record | None) -> None:
        if isinstance(record, ObjectClass):
            del self.classes[record.id]
        elif isinstance(record, ImageRecord):
            del self.image_records[record.image_key], self.image_records_by_id[record.id]
        elif isinstance(record, ProjectProperty):
            del self.properties[record.name]


def _create_annotation(objects: dict[int, ObjectRecord]) -> Annotation:
    return Annotation(tuple(objects[object_id] for object_id in sorted(objects)))
