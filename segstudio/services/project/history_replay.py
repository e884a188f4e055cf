"""Turning the patches of an undo step into changes of the current records, after verifying that they apply.

Suggestions and pinned runs are also written without an undo step, so a patch of one that has changed since is
skipped. Any other difference makes the whole step stale.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import batched, groupby
from typing import Any

from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.mask import Mask
from segstudio.core.records import (
    ImageKey,
    ImageRecord,
    ImageStatus,
    MaskRecord,
    ObjectClass,
    ObjectRecord,
    PinnedRun,
    ProjectProperty,
    Record,
    SuggestionRecord,
    SuggestionState,
)
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project.history_codec import RecordPatch, compute_digest
from segstudio.io.project.schema import (
    Row,
    parse_class_row,
    parse_image_row,
    parse_masks,
    parse_object_row,
    parse_property_row,
    parse_suggestion_row,
)
from segstudio.io.project.validation import validate_detached_rows
from segstudio.services.project.history import UndoEntry
from segstudio.services.project.record_index import LARGE_EDIT_RECORD_COUNT, Change
from segstudio.services.project.repository import ProjectRepository
from segstudio.services.project.suggestion_duplicates import list_duplicates

_SKIPPABLE_TABLES = ("suggestions", "runs")
_ROW_PARSERS: dict[str, Callable[[Row], Record]] = {
    "classes": parse_class_row,
    "sheets": parse_image_row,
    "properties": parse_property_row,
    "runs": PinnedRun._make,
}


class StepReplay:
    """The changes that replay `entry` in `project`, as an undo if `is_undo`, and otherwise as a redo.

    Raise ValueError if its patches are corrupt, do not match the records, or would make the project invalid.
    """

    def __init__(self, project: ProjectRepository, entry: UndoEntry, is_undo: bool, context: RunContext) -> None:
        self._project, self._context = project, context
        self._changes: dict[int, Change] = {}
        self._untracked_changes: dict[int, Change] = {}
        self._classes, self._images = dict(project.classes), dict(project.image_records_by_id)
        mask_patches: defaultdict[tuple[str, Any], list[tuple[Record | None, Row]]] = defaultdict(list)
        patches = project.history.read_patches(entry, context)
        if entry.is_loaded:
            _validate_target_rows(patches)
        for patch in context.iterate_items(patches):
            current = self._find_current_record(patch)
            if compute_digest(current) != patch.expected_digest:
                if patch.table not in _SKIPPABLE_TABLES:
                    raise ValueError(f"row {patch.record_id} of {patch.table} was changed outside the history")
            elif patch.target_row is None:
                self._stage_change(current, None)
            elif parse_row := _ROW_PARSERS.get(patch.table):
                self._stage_change(current, parse_row(patch.target_row))
            else:
                mask_patches[patch.table, patch.target_row[1]].append((current, patch.target_row))
        for (table, image_id), group in mask_patches.items():
            self._stage_mask_records(table, image_id, group)
        self._move_suggestions_from_duplicates()
        if is_undo:
            self._keep_images_with_suggestions()
        self._delete_orphaned_suggestions()
        self._delete_covered_suggestions()
        self._check_objects()
        self._check_unique_keys()

    @property
    def changes(self) -> list[Change]:
        """The changes that the opposite step reverts."""
        return [change for change in self._changes.values() if change.before != change.after]

    @property
    def untracked_changes(self) -> list[Change]:
        """Further changes, to records that no undo step made."""
        return list(self._untracked_changes.values())

    def list_changed_images(self) -> list[ImageKey]:
        """Return the keys, after the replay, of the images that it changes."""
        records = [record for change in self._changes.values() for record in change if record]
        image_records = {record.id: record for record in records if isinstance(record, ImageRecord)} | self._images
        image_ids = (record.image_record_id if isinstance(record, MaskRecord) else record.id for record in records)
        return [image_records[image_id].image_key for image_id in dict.fromkeys(image_ids) if image_id in image_records]

    def list_reshaped_track_ids(self) -> set[int]:
        """Return the tracks that get a mask from the replay which none of its changed records had before."""
        changes = self._changes.values()
        track_masks = [
            (after.track_id, after.mask)
            for _, after in changes
            if isinstance(after, MaskRecord) and after.track_id is not None
        ]
        previous_masks = {before.mask for before, _ in changes if track_masks and isinstance(before, MaskRecord)}
        return {track_id for track_id, mask in track_masks if mask not in previous_masks}

    def _find_current_record(self, patch: RecordPatch) -> Record | None:
        project, (table, record_id, parent_key, *_) = self._project, patch
        if table == "objects":
            return project.find_object(parent_key, record_id) if isinstance(parent_key, int) else None
        if table == "suggestions":
            return project.find_suggestion(parent_key, record_id) if isinstance(parent_key, int) else None
        if table in ("classes", "sheets"):
            return (project.classes if table == "classes" else project.image_records_by_id).get(record_id)
        records = project.list_pinned_runs(str(parent_key)) if table == "runs" else project.properties.values()
        return next((record for record in records if record.id == record_id), None)

    def _stage_change(self, before: Record | None, after: Record | None, is_tracked: bool = True) -> None:
        if (record := after or before) is None:
            return
        (self._changes if is_tracked else self._untracked_changes)[record.id] = Change(before, after)
        if isinstance(record, ObjectClass | ImageRecord):
            records: dict[int, Any] = self._classes if isinstance(record, ObjectClass) else self._images
            records[record.id] = record
            if after is None:
                del records[record.id]

    def _stage_mask_records(self, table: str, image_id: int, group: Sequence[tuple[Record | None, Row]]) -> None:
        """Stage each (current record, target row) of `group`, whose rows are of `table` and the image `image_id`."""
        valid_group = [item for item in group if image_id in self._images and item[1][2] in self._classes]
        if table == "objects" and len(valid_group) < len(group):
            raise ValueError("the class or the image of an object no longer exists")
        parse_row = parse_object_row if table == "objects" else parse_suggestion_row
        for batch in self._context.iterate_items(batched(valid_group, LARGE_EDIT_RECORD_COUNT, strict=False)):
            masks = parse_masks([row for _, row in batch], self._images[image_id])
            for (current, row), mask in zip(batch, masks, strict=True):
                self._stage_change(current, parse_row(row, mask))

    def _list_unchanged_suggestions(self, parent_ids: Iterable[int]) -> list[SuggestionRecord]:
        """Return the suggestions without a staged change whose image or class is among `parent_ids`."""
        return [
            record
            for record in self._project.list_dependent_suggestions(set(parent_ids))
            if record.id not in self._changes and record.id not in self._untracked_changes
        ]

    def _move_suggestions_from_duplicates(self) -> None:
        """Replace each class or image record that was added for suggestions with the same one that is restored."""
        project = self._project
        classes_by_name = {record.name: record for record in project.classes.values()}
        new_ids: dict[int, int] = {}
        for before, after in self._changes.values():
            duplicate: ObjectClass | ImageRecord | None = None
            if before is None and isinstance(after, ObjectClass):
                duplicate = classes_by_name.get(after.name)
            elif before is None and isinstance(after, ImageRecord):
                image_record = project.image_records.get(after.image_key)
                duplicate = image_record if image_record and image_record.shape == after.shape else None
            if after and duplicate and duplicate.id not in self._changes:
                new_ids[duplicate.id] = after.id
                self._stage_change(duplicate, None, is_tracked=False)
        for record in self._list_unchanged_suggestions(new_ids):
            image_id, class_id = (new_ids.get(key, key) for key in (record.image_record_id, record.class_id))
            if image_id in self._images and class_id in self._classes:
                self._stage_change(record, record._replace(image_record_id=image_id, class_id=class_id), False)

    def _keep_images_with_suggestions(self) -> None:
        """Reset, instead of deleting, each image record that has gained suggestions since the step created it."""
        deleted_ids = self._project.image_records_by_id.keys() - self._images.keys() - self._untracked_changes.keys()
        used_keys = {record.image_key for record in self._images.values()} if deleted_ids else set()
        for suggestion in self._list_unchanged_suggestions(deleted_ids):
            record = self._project.image_records_by_id[suggestion.image_record_id]
            if suggestion.class_id in self._classes and record.image_key not in used_keys:
                used_keys.add(record.image_key)
                self._stage_change(
                    record,
                    record._replace(status=ImageStatus.TODO, split="", attributes=EMPTY_JSON, source_fields=EMPTY_JSON),
                )

    def _delete_orphaned_suggestions(self) -> None:
        for record in self._list_unchanged_suggestions(self._list_invalidated_ids()):
            self._stage_change(record, None)

    def _delete_covered_suggestions(self) -> None:
        """Delete the pending suggestions that duplicate a restored object. They would be counted, but never shown."""
        masks_by_image: defaultdict[int, list[Mask]] = defaultdict(list)
        for before, after in self._changes.values():
            if before is None and isinstance(after, ObjectRecord):
                masks_by_image[after.image_record_id].append(after.mask)
        records = (
            item for item in self._list_unchanged_suggestions(masks_by_image) if item.state == SuggestionState.PENDING
        )
        for image_id, group in groupby(records, key=lambda record: record.image_record_id):
            for record in list_duplicates(list(group), masks_by_image[image_id]):
                self._stage_change(record, None)

    def _list_invalidated_ids(self) -> set[int]:
        return list_invalidated_ids((*self._changes.values(), *self._untracked_changes.values()))

    def _check_objects(self) -> None:
        """Raise ValueError if an object would outlast its class or its image record, or no longer fit its image."""
        if not (invalidated_ids := self._list_invalidated_ids()):
            return
        project = self._project
        for image_id in {key[0] for key in +project.object_counts if not invalidated_ids.isdisjoint(key)}:
            height, width = self._images[image_id].shape if image_id in self._images else (0, 0)
            for record in project.get_annotation(project.image_records_by_id[image_id]).objects:
                if record.id not in self._changes and (
                    record.class_id not in self._classes
                    or (image_id in invalidated_ids and (record.mask.box[2] > width or record.mask.box[3] > height))
                ):
                    raise ValueError(f"object {record.id} was added outside the history")

    def _check_unique_keys(self) -> None:
        properties: dict[int, Record | None] = {record.id: record for record in self._project.properties.values()}
        properties |= {key: change.after for key, change in self._changes.items()}
        keys_by_noun: Mapping[str, list[Hashable]] = {
            "class": [record.name for record in self._classes.values()],
            "image": [record[1:3] for record in self._images.values()],
            "property": [record.name for record in properties.values() if isinstance(record, ProjectProperty)],
        }
        for noun, keys in keys_by_noun.items():
            if len(set(keys)) < len(keys):
                raise ValueError(f"it would duplicate the name of another {noun}")


def _validate_target_rows(patches: Iterable[RecordPatch]) -> None:
    rows_by_table: defaultdict[str, list[Row]] = defaultdict(list)
    for patch in patches:
        if patch.target_row is not None:
            rows_by_table[patch.table].append(patch.target_row)
    validate_detached_rows(rows_by_table)


def list_invalidated_ids(changes: Iterable[Change]) -> set[int]:
    """Return the ids of the classes that `changes` delete, and of the image records that they delete or resize."""
    return {
        before.id
        for before, after in changes
        if (after is None and isinstance(before, ObjectClass | ImageRecord))
        or (isinstance(before, ImageRecord) and isinstance(after, ImageRecord) and before.shape != after.shape)
    }
