"""Assigning the ids and the categories of one COCO file, keeping those that were imported."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from segstudio.io.annotations.base import ClassMask, WriteOptions
from segstudio.io.annotations.formats.coco.fields import Record, get_fields, get_record, parse_class_name

RecordId = int | float | str


class IdSequence:
    """Generates ids above all of `imported_ids`. They are strings if those are, since consumers sort ids."""

    def __init__(self, imported_ids: Iterable[Any]) -> None:
        ids = [record_id for record_id in imported_ids if isinstance(record_id, RecordId)]
        texts = [str(record_id) for record_id in ids]
        self._reserved_texts = set(texts)
        self._uses_strings = bool(ids) and all(isinstance(record_id, str) for record_id in ids)
        # A larger id would overflow the 64-bit integers of consumers.
        self._numbers = count(max((int(text) for text in texts if text.isdecimal() and len(text) < 19), default=0) + 1)

    def allocate_id(self, imported_id: Any, used_ids: set[str]) -> RecordId:
        """Return `imported_id` and add it to `used_ids`, or return a new id if it is None or is already used."""
        if isinstance(imported_id, RecordId) and str(imported_id) not in used_ids:
            used_ids.add(str(imported_id))
            self._reserved_texts.add(str(imported_id))
            return imported_id
        while (text := str(number := next(self._numbers))) in self._reserved_texts:
            pass
        used_ids.add(text)
        return text if self._uses_strings else number


class CategoryTable:
    """The `categories` of the file for `split`: those of the imported file in their order, then the other classes."""

    def __init__(self, split: str, options: WriteOptions) -> None:
        headers = get_fields(options.source_fields)
        imported_records = {
            name: get_fields(options.class_fields.get(name, {})).get("categories", []) for name in options.class_colours
        }
        # By its imported name, the current name of each class.
        self._class_names = {name: name for name in options.class_colours} | {
            parse_class_name(record): name for name, records in imported_records.items() for record in records
        }
        listed_records = [record for header in headers.values() for record in header["categories"]]
        new_ids = IdSequence(
            record["id"] for records in (listed_records, *imported_records.values()) for record in records
        )
        self.records: list[Record] = []
        """The category records, including each one whose id `find_category_id` has returned."""
        self._ids_by_class: dict[str, dict[str, RecordId]] = {}
        used_ids = set[str]()
        for record in select_header(split, options).get("categories", []):
            imported_name = parse_class_name(record)
            if imported_name in self._class_names:
                self._add_record(record, self._class_names[imported_name])
                used_ids.add(str(record["id"]))
        # A class that only the other splits' files list is added on first use.
        other_names = {self._class_names.get(parse_class_name(record)) for record in listed_records if split in headers}
        self._deferred_records: dict[str, Record] = {}
        for name, records in imported_records.items():
            if name not in self._ids_by_class:
                record = records[0] if records else {"id": None, "name": name, "supercategory": ""}
                record = record | {"id": new_ids.allocate_id(record["id"], used_ids)}
                if name in other_names:
                    self._deferred_records[name] = record
                else:
                    self._add_record(record, name)

    def find_category_id(self, class_mask: ClassMask) -> RecordId | None:
        """Return the category id for `class_mask`, or None if its class has been deleted.

        Among several categories with its class's name, it is the one that the object was imported with.
        """
        name = class_mask.class_name if class_mask.mask else self._class_names.get(class_mask.class_name, "")
        if name in self._deferred_records:
            self._add_record(self._deferred_records.pop(name), name)
        ids = self._ids_by_class.get(name, {})
        imported_id = get_record(class_mask.source_fields).get("category_id")
        return ids.get(str(imported_id), next(iter(ids.values()), None))

    def _add_record(self, record: Record, class_name: str) -> None:
        self.records.append(record if parse_class_name(record) == class_name else record | {"name": class_name})
        self._ids_by_class.setdefault(class_name, {})[str(record["id"])] = record["id"]


def select_header(split: str, options: WriteOptions) -> Record:
    """Return the top-level fields of the file imported for `split`, or else of the first imported file."""
    headers: dict[str, Record] = get_fields(options.source_fields)
    default_header: Record = {"info": {}, "licenses": []}
    return headers.get(split) or next(iter(headers.values()), default_header)
