"""Building a valid project from the readable rows of a damaged one."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import SegStudioError
from segstudio.core.geometry import GeometryKind
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import (
    STATUS_TITLES,
    ImageKey,
    ImageRecord,
    ImageStatus,
    ObjectClass,
    ObjectRecord,
    PinnedRun,
    ProjectProperty,
    Record,
    SuggestionRecord,
)
from segstudio.io.filesystem.directories import is_valid_path
from segstudio.io.images.slide_reader import open_plane
from segstudio.io.project.migrations import get_column_defaults
from segstudio.io.project.mirror import DatabaseMirror, convert_writes
from segstudio.io.project.pages import TableScan, scan_tables
from segstudio.io.project.schema import (
    Row,
    convert_to_row,
    parse_class_row,
    parse_geometry,
    parse_image_row,
    parse_object_row,
    parse_property_row,
    parse_suggestion_row,
)
from segstudio.io.project.validation import (
    is_class_name,
    is_image_path,
    is_json_object,
    is_valid_id,
    is_valid_row,
    reset_invalid_values,
)
from segstudio.services.project.class_edits import create_class_record
from segstudio.services.project.image_edits import refresh_image_record
from segstudio.services.project.pinned_runs import is_valid_pinned_run


class SalvageResult(NamedTuple):
    """A rebuilt project, with counts of the records that were lost or substituted."""

    mirror: DatabaseMirror
    backup_object_count: int
    """The number of objects that were unreadable in the file, and came from the backup."""
    dropped_object_count: int
    dropped_suggestion_count: int
    dropped_run_count: int
    dropped_property_count: int
    reset_record_count: int
    """The number of records in which an invalid optional value, such as the attributes, took its default."""
    placeholder_class_count: int
    is_complete: bool
    """False if unreadable pages may have held further records."""


def salvage_records(path: Path, content: bytes, backup: DatabaseMirror | None) -> SalvageResult:
    """Rebuild the project `path` from its bytes `content`, taking what is unreadable from `backup`."""
    scans = scan_tables(content)
    backup = backup or DatabaseMirror(path)
    settings = backup.read_settings() | {
        name: value
        for name, value in scans["settings"].rows
        if is_valid_row("settings", (name, value)) and (name != "folder" or is_valid_path(value))
    }
    builder = _ProjectBuilder(path.parent / settings.get("folder", "."), scans, backup)
    builder.add_image_records()
    builder.add_classes()

    def recover_rows(table: str, add_row: Callable[[Row], bool]) -> tuple[int, int]:
        """Add the rows of `table`. Return the number that came from `backup`, and the number that are lost."""
        is_recovered = {row[0]: add_row(row) for row in scans[table].rows}
        backup_count = 0
        for row in backup.read_table(table):
            is_lost = not is_recovered.get(row[0], scans[table].is_complete)
            has_image = table not in ("objects", "suggestions") or builder.has_backup_image(row[1])
            if is_lost and has_image and add_row(row):
                is_recovered[row[0]] = True
                backup_count += 1
        return backup_count, list(is_recovered.values()).count(False)

    backup_object_count, dropped_object_count = recover_rows("objects", partial(builder.add_mask_record, "objects"))
    _, dropped_suggestion_count = recover_rows("suggestions", partial(builder.add_mask_record, "suggestions"))
    _, dropped_run_count = recover_rows("runs", builder.add_run)
    _, dropped_property_count = recover_rows("properties", builder.add_property)
    mirror = DatabaseMirror(path)
    writes = {(type(record), record.id): record for record in builder.records.values()}
    mirror.write_rows(convert_writes(writes), settings)
    return SalvageResult(
        mirror,
        backup_object_count,
        dropped_object_count,
        dropped_suggestion_count,
        dropped_run_count,
        dropped_property_count,
        builder.reset_record_count,
        builder.placeholder_class_count,
        all(scan.is_complete for table, scan in scans.items() if table != "settings"),
    )


def _is_valid_geometry(kind: object, outline: object) -> bool:
    if isinstance(kind, str) and isinstance(outline, str):
        with suppress(ValueError):
            parse_geometry(kind, outline)
            return True
    return False


class _ProjectBuilder:
    """Merges duplicate classes and images, repairs invalid values, and renumbers ids that collide."""

    def __init__(self, image_directory: Path, scans: dict[str, TableScan], backup: DatabaseMirror) -> None:
        self._image_directory, self._scans = image_directory, scans
        self._backup_classes = {record.id: record for record in backup.read_classes()}
        self._backup_images = {record.id: record for record in backup.read_image_records()}
        self.records: dict[int, Record] = {}
        self.placeholder_class_count = 0
        self.reset_record_count = 0
        self._property_names: set[str] = set()
        # Keyed by the id in the damaged file, and by the identity that must be unique.
        self._classes: dict[object, ObjectClass] = {}
        self._images: dict[object, ImageRecord] = {}
        self._classes_by_name: dict[str, ObjectClass] = {}
        self._images_by_key: dict[ImageKey, ImageRecord] = {}
        self._object_ids = {row[0] for row in (*scans["objects"].rows, *backup.read_table("objects"))}
        stored_ids = {row[0] for scan in scans.values() for row in scan.rows} | self._object_ids
        self._free_ids = (record_id for record_id in count(1) if record_id not in stored_ids)

    def add_image_records(self) -> None:
        for row in self._scans["sheets"].rows:
            if image_record := self._repair_image_record(parse_image_row(self._repair_row("sheets", row))):
                self._add_image_record(row[0], image_record)
        for image_record in self._list_missing_records("sheets", 1, self._backup_images, self._images):
            self._add_image_record(image_record.id, image_record)

    def add_classes(self) -> None:
        for row in self._scans["classes"].rows:
            record = parse_class_row(self._repair_row("classes", row))
            if isinstance(record.name, str) and is_class_name(record.name):
                is_valid = is_valid_row("classes", convert_to_row(record._replace(id=1)))
                self._add_class(row[0], record if is_valid else self._reset_class_style(record))
        for record in self._list_missing_records("classes", 2, self._backup_classes, self._classes):
            self._add_class(record.id, record)

    def has_backup_image(self, image_id: int) -> bool:
        """Return whether `image_id` names the same image in the backup as in the salvaged project."""
        return image_id in self._images and self._images[image_id].image_key == self._backup_images[image_id].image_key

    def add_mask_record(self, table: str, row: Row) -> bool:
        """Add the object or suggestion in `row` of `table`. Return False if its mask, image or score is invalid."""
        record_id, image_id, class_id, _, compressed_spans = row[:5]
        if (image_record := self._images.get(image_id)) is None or not isinstance(compressed_spans, bytes):
            return False
        try:
            [mask] = MaskBatch.from_compressed_spans([compressed_spans], image_record.shape).masks
        except ValueError:
            return False
        row = self._repair_row(table, (1, image_record.id, 1, mask.area, *row[4:]))
        if table == "suggestions" and not is_valid_row(table, row):
            return False
        if class_id not in self._classes:
            self.placeholder_class_count += class_id not in self._backup_classes
            placeholder = self._create_class(class_id, f"recovered {self.placeholder_class_count}")
            self._add_class(class_id, self._backup_classes.get(class_id, placeholder))
        row = (record_id, image_record.id, self._classes[class_id].id, *row[3:])
        if table == "objects":
            self._add_record(parse_object_row(row, mask))
        else:
            self._add_record(parse_suggestion_row(row, mask))
        return True

    def add_property(self, row: Row) -> bool:
        """Add the property in `row` unless its name is taken. Return whether it is valid."""
        is_valid = is_valid_row("properties", (1, *row[1:])) and is_json_object(row[2])
        if is_valid and row[1] not in self._property_names:
            self._property_names.add(row[1])
            self._add_record(parse_property_row(row))
        return is_valid

    def add_run(self, row: Row) -> bool:
        """Add the pinned run in `row` if it is valid, and return whether it is."""
        run = PinnedRun(*row)
        if is_valid := is_valid_row("runs", run._replace(id=1)) and is_valid_pinned_run(run):
            self._add_record(run)
        return is_valid

    def _list_missing_records[RecordType](
        self, table: str, column: int, backup_records: dict[int, RecordType], known_ids: Iterable[object]
    ) -> list[RecordType]:
        """Return the backup's records that `table` may have lost, or that a mask record refers to in `column`."""
        missing_ids = backup_records.keys() - set(known_ids)
        if self._scans[table].is_complete:
            missing_ids &= {row[column] for row in (*self._scans["objects"].rows, *self._scans["suggestions"].rows)}
        return [backup_records[record_id] for record_id in sorted(missing_ids)]

    def _repair_image_record(self, image_record: ImageRecord) -> ImageRecord | None:
        """Return `image_record` with invalid values recomputed from its image file, or None if that fails."""
        if not (isinstance(image_record.path, str) and is_image_path(image_record.path)):
            return None
        image_record = (
            image_record if image_record.status in STATUS_TITLES else image_record._replace(status=ImageStatus.REVIEW)
        )
        if is_valid_row("sheets", convert_to_row(image_record._replace(id=1))):
            return image_record
        if isinstance(image_record.plane, int) and image_record.plane >= 0:
            with suppress(SegStudioError):
                image = open_plane(self._image_directory / image_record.path, image_record.plane)
                return refresh_image_record(image_record, image)
        return None

    def _create_class(self, class_id: int, name: str) -> ObjectClass:
        return create_class_record(self._classes_by_name.values(), class_id, name)

    def _reset_class_style(self, record: ObjectClass) -> ObjectClass:
        """Return `record` with the position, colour and shortcut key of a new class."""
        template = self._create_class(record.id, record.name)
        return record._replace(position=template.position, colour=template.colour, shortcut_key=template.shortcut_key)

    def _repair_row(self, table: str, row: Row) -> Row:
        """Return `row` with defaults in place of invalid optional values. An invalid outline leaves a plain mask."""
        values = dict(zip(get_column_defaults(table), row, strict=True))
        if "outline" in values and not _is_valid_geometry(values["geometry"], values["outline"]):
            values |= {"geometry": GeometryKind.MASK, "outline": EMPTY_JSON.text}
        repaired_row = reset_invalid_values(table, tuple(values.values()))
        self.reset_record_count += repaired_row != row
        return repaired_row

    def _add_image_record(self, stored_id: object, image_record: ImageRecord) -> None:
        if image_record.image_key not in self._images_by_key:
            self._images_by_key[image_record.image_key] = self._add_record(image_record)
        self._images[stored_id] = self._images_by_key[image_record.image_key]

    def _add_class(self, stored_id: object, record: ObjectClass) -> None:
        if record.name not in self._classes_by_name:
            if record.shortcut_key and any(
                other_class.shortcut_key == record.shortcut_key for other_class in self._classes_by_name.values()
            ):
                record = self._reset_class_style(record)
            self._classes_by_name[record.name] = self._add_record(record)
        self._classes[stored_id] = self._classes_by_name[record.name]

    def _add_record[RecordType: (ObjectClass, ImageRecord, ObjectRecord, SuggestionRecord, ProjectProperty, PinnedRun)](
        self, record: RecordType
    ) -> RecordType:
        """Add and return `record`, with a new id if its own is invalid or taken.

        Objects keep their ids where possible, since callers of the Python API hold them.
        """
        is_reserved = record.id in self._object_ids and not isinstance(record, ObjectRecord)
        if is_reserved or record.id in self.records or not is_valid_id(record.id):
            record = record._replace(id=next(self._free_ids))
        self.records[record.id] = record
        return record
