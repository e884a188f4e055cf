"""An open project with transactions and an undo history."""

import contextlib
import os
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from segstudio.core.annotation import Annotation
from segstudio.core.errors import ProjectError
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.records import (
    FINISHED_STATUSES,
    ImageKey,
    ImageRecord,
    ImageStatus,
    MaskRecord,
    ObjectClass,
    ObjectRecord,
    ProjectProperty,
    Record,
)
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project.schema import SUFFIX as SUFFIX
from segstudio.io.project.validation import validate_mask_record
from segstudio.io.project.versions import is_preserved_version
from segstudio.services.project import protection
from segstudio.services.project.history import UndoEntry as UndoEntry
from segstudio.services.project.history import encode_inverse
from segstudio.services.project.history_replay import StepReplay, list_invalidated_ids
from segstudio.services.project.record_index import LARGE_EDIT_RECORD_COUNT
from segstudio.services.project.repository import Change, ProjectRepository

FILE_NAME = f"annotations{SUFFIX}"


class Transaction:
    """The changes of one undo step, collected before any of them is applied."""

    def __init__(self, project: Project, context: RunContext) -> None:
        self.project, self.context = project, context
        self.changes: dict[int, Change] = {}
        self.property_ids: dict[str, int] = {}
        """The id of each property that this transaction sets, by name."""
        self.undo_entry: UndoEntry | None = None
        """The undo step that committing it added, if any."""
        self.skipped_objects: dict[int, ObjectRecord] = {}
        """The hidden or locked objects that the edit left unchanged, by id."""
        self.may_change_protected = False
        """Whether hidden and locked objects may be changed, as when another version of them is merged in."""

    def skip_protected(self, records: Iterable[ObjectRecord]) -> list[ObjectRecord]:
        """Return `records` without the hidden and locked objects, which are added to `skipped_objects`."""
        editable_records = []
        for record in records:
            if protection.is_protected(record, self.project.classes):
                self.skipped_objects[record.id] = record
            else:
                editable_records.append(record)
        return editable_records

    def stage_change(self, before: Record | None, after: Record | None) -> None:
        """Stage the replacement of `before` with `after`. None as `before` inserts, and as `after` deletes.

        Repeated changes to one record are combined, and keep the first `before`. Raise ProjectError if `after` is an
        object or a suggestion with a value that the file cannot hold.
        """
        self.context.check_cancelled()
        record = after or before
        assert record is not None
        if isinstance(after, MaskRecord):
            try:
                validate_mask_record(after)
            except ValueError as error:
                raise ProjectError(f"Cannot store an object: {error}.") from None
        self.changes[record.id] = Change(self.changes[record.id].before if record.id in self.changes else before, after)

    def get_staged_record(self, image_record: ImageRecord) -> ImageRecord:
        """Return `image_record` with any change that this transaction has staged for it."""
        pending_change = self.changes.get(image_record.id)
        return (
            pending_change.after if pending_change and isinstance(pending_change.after, ImageRecord) else image_record
        )

    def list_staged_objects(self, ids: Iterable[int]) -> list[ObjectRecord]:
        """Return the staged versions of the changed objects `ids`, without those that this transaction deletes."""
        return [record for object_id in ids if isinstance(record := self.changes[object_id].after, ObjectRecord)]

    def get_staged_property(self, name: str) -> JsonObject:
        """Return the value of the project property `name`, with any change that this transaction has staged for it."""
        if name not in self.property_ids:
            return self.project.get_property(name)
        record = self.changes[self.property_ids[name]].after
        return record.value if isinstance(record, ProjectProperty) else EMPTY_JSON


class Project(ProjectRepository):
    """A project repository with transactions, undo and redo, and queries by image."""

    @classmethod
    def from_path(cls, path: Path) -> Project:
        """Open the project of the directory or project file `path`. Nothing is written until the first edit."""
        file_path = resolve_project_path(path)
        return cls(file_path.parent, file_path)

    @property
    def undo_stack(self) -> deque[UndoEntry]:
        return self.history.undo_stack

    @property
    def redo_stack(self) -> deque[UndoEntry]:
        return self.history.redo_stack

    @property
    def ordered_classes(self) -> list[ObjectClass]:
        """The classes in the order of the class list."""
        return sorted(self.classes.values(), key=lambda object_class: object_class.position)

    def find_image_key(self, path: Path, plane: int = 0) -> ImageKey | None:
        """Return the key of `plane` of the image file `path`, or None if it is outside the image directory."""
        for resolve in (os.path.abspath, os.path.realpath):
            if (absolute_path := Path(resolve(path))).is_relative_to(directory := resolve(self.image_directory)):
                return ImageKey(absolute_path.relative_to(directory).as_posix(), plane)
        return None

    def get_annotation_by_key(self, image_key: ImageKey) -> Annotation:
        """Return all objects of the image `image_key`, including background strokes."""
        return self.get_annotation(self.image_records.get(image_key))

    def get_foreground_annotation(self, image_record: ImageRecord | None) -> Annotation:
        """Return the objects of `image_record`, except those of a background class."""
        objects = self.get_annotation(image_record).objects
        return Annotation(tuple(record for record in objects if not self.classes[record.class_id].is_background))

    def get_image_status(self, image_key: ImageKey) -> str:
        """Return the status of the image `image_key`, which is "todo" if it has no record."""
        return self.image_records[image_key].status if image_key in self.image_records else ImageStatus.TODO

    def count_unaccepted_suggestions(self) -> Counter[int]:
        """Return the number of confident pending suggestions on each unfinished image that has any, by image id."""
        records = self.image_records_by_id
        return Counter(
            {
                image_id: count
                for image_id, count in self.confident_suggestion_counts.items()
                if count and image_id in records and records[image_id].status not in FINISHED_STATUSES
            }
        )

    def is_started(self, image_record: ImageRecord) -> bool:
        """Return whether `image_record` has objects, or a status other than "todo"."""
        return image_record.status != ImageStatus.TODO or self.image_object_counts[image_record.id] > 0

    def relocate_image_directory(self, old_path: str, new_path: Path) -> bool:
        """Update the image directory if the image `old_path` has been found outside it, at `new_path`.

        This applies only if `new_path` ends with the relative `old_path`, and no annotated image remains in the current
        directory. Return whether the directory was changed.
        """
        if (
            self.find_image_key(new_path) is not None
            or not new_path.as_posix().endswith(f"/{old_path}")
            or (self.image_directory / old_path).exists()
        ):
            return False
        if any((self.image_directory / image_record.path).exists() for image_record in self.image_records.values()):
            return False
        self.acquire_write_lock()
        self.image_directory = new_path.parents[old_path.count("/")]
        self.write_pending_changes()
        return True

    def compute_file_statuses(self) -> dict[str, str]:
        """Return the status of each image file that has a record, keyed by its relative path.

        A stack is finished only when every plane is.
        """
        records_by_path: dict[str, list[ImageRecord]] = {}
        for image_record in self.image_records.values():
            records_by_path.setdefault(image_record.path, []).append(image_record)
        return {path: combine_plane_statuses(image_records) for path, image_records in records_by_path.items()}

    @contextmanager
    def open_transaction(self, title: str | None, context: RunContext | None = None) -> Iterator[Transaction]:
        """Yield a transaction, and commit it as one undo step named `title` if the block raises no error.

        If `title` is None, it is no undo step and keeps the redo steps. Such a transaction may change suggestions, and
        add their classes and image records. Changing any other record makes the steps that refer to it stale.
        Cancelling `context` raises Cancelled and changes nothing, unless the commit has begun.
        """
        context = context or RunContext()
        self.acquire_write_lock()
        yield (transaction := Transaction(self, context))
        if not transaction.may_change_protected:
            protection.validate_changes(context.iterate_items(transaction.changes.values()), self.classes)
        self._delete_dependent_suggestions(transaction)
        self._update_image_statuses(transaction)
        if changes := tuple(change for change in transaction.changes.values() if change.before != change.after):
            if title is None:
                self.apply_changes(changes, context)
            else:
                blobs = encode_inverse(changes, context)
                self.apply_changes(changes, context, lambda: self.history.push_entry(title, changes, blobs))
                transaction.undo_entry = self.undo_stack[-1]

    def set_property(self, transaction: Transaction, name: str, value: JsonObject) -> None:
        """Stage `value` for the project property `name` in `transaction`. An empty `value` deletes the property."""
        stored_property = self.properties.get(name)
        if name not in transaction.property_ids:
            transaction.property_ids[name] = stored_property.id if stored_property else self.allocate_id()
        record = ProjectProperty(transaction.property_ids[name], name, value)
        transaction.changes[record.id] = Change(stored_property, record if value else None)

    def merge_last_undo_entries(self, keeps_later_title: bool = False) -> None:
        """Combine the last two undo entries into one, which has the earlier title unless `keeps_later_title`."""
        self.history.join_last_entries(keeps_later_title)
        entry = self.undo_stack[-1]
        if entry.record_count > LARGE_EDIT_RECORD_COUNT:
            return  # Combining the changes of each record would take as long as an undo.
        context = RunContext()
        changes = [Change(after, before) for before, after in StepReplay(self, entry, True, context).changes]
        self.history.drop_last_entry()
        if changes:
            self.history.push_entry(entry.title, changes, encode_inverse(changes, context))

    def undo(self, context: RunContext | None = None) -> UndoEntry | None:
        """Revert the latest undo entry and return it, or return None if there is none.

        If it is corrupt or no longer matches the records, drop it and the earlier ones, and raise ProjectError.
        """
        return self._replay_entry(context or RunContext(), is_undo=True)

    def redo(self, context: RunContext | None = None) -> UndoEntry | None:
        """Reapply the latest reverted entry and return it, or return None if there is none. Raise like `undo`."""
        return self._replay_entry(context or RunContext(), is_undo=False)

    def raise_if_write_failed(self) -> None:
        """If the last write failed, discard its changes and raise its error, so that the caller can retry.

        Otherwise emit the pending `reports` as warnings.
        """
        if write_error := self.write_error:
            self.discard_pending_changes()
            raise write_error
        self.warn_about_reports()

    def warn_about_reports(self) -> None:
        """Emit the pending `reports` as warnings, for a caller without a window."""
        while self.reports:
            warn_caller(self.reports.pop(0).message)

    def _replay_entry(self, context: RunContext, is_undo: bool) -> UndoEntry | None:
        self.acquire_write_lock()
        if not (stack := self.undo_stack if is_undo else self.redo_stack):
            return None
        entry = stack[-1]
        try:
            replay = StepReplay(self, entry, is_undo, context)
        except ValueError as error:
            with self.index_lock:
                self.history.clear_stack(stack)
            self.write_pending_changes()
            verb, others = ("undo", "earlier") if is_undo else ("redo", "later")
            raise ProjectError(
                f"Cannot {verb} “{entry.title}”: {error}. The annotations are unchanged. "
                f"This step and the {others} ones have been removed from the history."
            ) from None
        changes = replay.changes
        blobs = encode_inverse(changes, context)
        self.apply_changes(
            changes + replay.untracked_changes, context, lambda: self.history.move_entry(is_undo, changes, blobs)
        )
        entry.image_keys = replay.list_changed_images()
        entry.reshaped_track_ids = replay.list_reshaped_track_ids() if len(entry.image_keys) == 1 else set()
        return entry

    def _delete_dependent_suggestions(self, transaction: Transaction) -> None:
        """Delete the stored suggestions whose class `transaction` deletes, or whose image it deletes or resizes."""
        for record in self.list_dependent_suggestions(list_invalidated_ids(transaction.changes.values())):
            if record.id not in transaction.changes:
                transaction.stage_change(record, None)

    def _update_image_statuses(self, transaction: Transaction) -> None:
        """Reset to "todo" an "empty" image that gains an object, and a "done" image that loses its last one."""
        count_deltas: dict[int, int] = {}
        for before, after in transaction.changes.values():
            if isinstance(record := after or before, ObjectRecord):
                count_deltas[record.image_record_id] = (
                    count_deltas.get(record.image_record_id, 0) + (before is None) - (after is None)
                )
        for image_id, count_delta in count_deltas.items():
            is_deleted = image_id in transaction.changes and transaction.changes[image_id].after is None
            if count_delta and image_id in self.image_records_by_id and not is_deleted:
                image_record = transaction.get_staged_record(self.image_records_by_id[image_id])
                object_count = count_delta + sum(self.object_counts[image_id, class_id] for class_id in self.classes)
                if image_record.status == (ImageStatus.EMPTY if object_count else ImageStatus.DONE):
                    transaction.stage_change(image_record, image_record._replace(status=ImageStatus.TODO))


def warn_caller(message: str) -> None:
    """Emit a UserWarning that is attributed to the first caller outside this package."""
    prefixes = f"{Path(__file__).parents[2]}{os.sep}", contextlib.__file__.removesuffix(".py")
    warnings.warn(message, stacklevel=2, skip_file_prefixes=prefixes)


def resolve_project_path(path: Path) -> Path:
    """Return the project file for a directory or file `path`. The file need not exist yet."""
    if path.is_dir():
        return find_project_file(path) or path / FILE_NAME
    if not path.exists() and not (path.suffix and path.parent.is_dir()):
        raise ProjectError(f"{path} does not exist. Check its name and folder.")
    return path


def find_project_file(directory: Path) -> Path | None:
    """Return the project file in `directory`, or None: the one named FILE_NAME, or else the only one.

    Raise ProjectError if there are several and none is named FILE_NAME.
    """
    if (directory / FILE_NAME).exists():
        return directory / FILE_NAME
    visible_paths = (path for path in directory.glob(f"*{SUFFIX}") if not path.name.startswith("."))
    project_paths = [path for path in visible_paths if path.is_file() and not is_preserved_version(path)]
    if len(project_paths) > 1:
        raise ProjectError(
            f"{directory} holds several projects, such as {project_paths[0].name} "
            f"and {project_paths[1].name}. Open one."
        )
    return project_paths[0] if project_paths else None


def combine_plane_statuses(image_records: list[ImageRecord]) -> str:
    """Return the status of a file from its planes' `image_records`. A plane without a record is "todo"."""
    statuses = {image_record.status for image_record in image_records} | (
        {ImageStatus.TODO} if len(image_records) < image_records[0].plane_count else set()
    )
    if statuses <= set(FINISHED_STATUSES):
        return ImageStatus.DONE if ImageStatus.DONE in statuses else ImageStatus.EMPTY
    return ImageStatus.REVIEW if ImageStatus.REVIEW in statuses else ImageStatus.TODO
