"""The catalog, which records which input and settings each result in an output directory belongs to."""

import csv
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from segstudio.io.filesystem.directories import is_safe_relative_path
from segstudio.services.batch import journal
from segstudio.services.results.file_naming import format_plane_stem

STATISTICS_FILE_NAME, SUMMARY_FILE_NAME = "statistics.csv", "summary.csv"
TRACKS_FILE_NAME = "tracks.csv"
PLANE_IN_SUMMARY = re.compile(r" in plane (\d{1,9}) of ")
"""Matches the summary of a journal entry whose image is a stack."""

_CATALOG_ENTRY = "/catalog"
_CLASSES_ENTRY = "/classes"
_COCO_INDEX = "annotations/instances_default.json"


class ResultRecord(NamedTuple):
    """The output name, input and settings of one result.

    The fields from `source_path` on are empty for a journal entry whose input was not recorded. Records are stored as
    JSON lists, so the order of the fields is part of the file format.
    """

    name: str
    """The image's relative path, as the tables show it."""
    stem: str
    """The relative path of the result files, without the plane and the format's ending."""
    plane: int
    source_path: str = ""
    """The absolute path of the image."""
    input_directory: str = ""
    settings_digest: str = ""
    """A digest of the recipe and its model."""
    recipe_title: str = ""
    subdirectory: str = ""
    """The prefix of `name` and `stem` that separates this batch from earlier ones."""
    is_listed: bool = True
    """Whether the tables and index files include it."""

    @property
    def entry_name(self) -> str:
        """The name of this result's journal entry, which is also the stem of its files."""
        return format_plane_stem(self.stem, self.plane)


type Catalog = dict[str, ResultRecord]
"""The records by journal entry name, in the order of the tables' rows."""


def load_catalog(output_directory: Path) -> Catalog:
    """Return the stored records, and records derived for the journal entries that have none."""
    rows = journal.read_entry(output_directory, _CATALOG_ENTRY).get("results")
    records = (ResultRecord(*row) for row in rows if _is_valid_row(row)) if isinstance(rows, list) else ()
    catalog = {record.entry_name: record for record in records}
    unknown_ids = journal.list_entry_ids(output_directory)
    unknown_ids -= {
        journal.get_entry_id(name) for name in (*catalog, _CATALOG_ENTRY, _CLASSES_ENTRY, journal.SHARED_FILES_ENTRY)
    }
    if unknown_ids:
        catalog |= {record.entry_name: record for record in _derive_records(output_directory, unknown_ids)}
    return catalog


def save_catalog(output_directory: Path, catalog: Catalog) -> None:
    """Write `catalog` to the journal. The caller must hold the lock of `output_directory`."""
    journal.write_entry(output_directory, _CATALOG_ENTRY, {"results": list(catalog.values())})


def register_class_names(output_directory: Path, class_names: Iterable[str]) -> tuple[str, ...]:
    """Append the new `class_names` to the class list of `output_directory`, whose lock is held, and return the list.

    It is never reordered, because the files of earlier batches refer to classes by index.
    """
    stored_names = journal.read_entry(output_directory, _CLASSES_ENTRY).get("names")
    stored_names = list(map(str, stored_names)) if isinstance(stored_names, list) else []
    if (all_names := list(dict.fromkeys([*stored_names, *class_names]))) != stored_names:
        journal.write_entry(output_directory, _CLASSES_ENTRY, {"names": all_names})
    return tuple(all_names)


def _is_valid_row(row: Any) -> bool:
    """Return whether `row` has the field types of a ResultRecord, and a safe relative stem and subdirectory."""
    expected_types = list(map(type, ResultRecord("", "", 0)))
    return (
        isinstance(row, list)
        and list(map(type, row)) == expected_types
        and is_safe_relative_path(row[1])
        and (not row[7] or is_safe_relative_path(row[7]))
    )


def _derive_records(output_directory: Path, entry_ids: set[str]) -> list[ResultRecord]:
    """Reconstruct the records of the journal entries `entry_ids`, which the catalog lacks.

    An entry's id is a hash of its stem, so candidate stems are taken from its file names and from the listed image
    names, and are hashed and compared.
    """
    names_by_stem = {
        stem: name
        for name in _read_listed_names(output_directory)
        for stem in ("_".join(name.rsplit(".", 1)), posixpath.splitext(name)[0])
    }
    stems_by_plane: dict[int, dict[str, str]] = {}
    records = []
    for entry_id in sorted(entry_ids):
        if "key" not in (entry := journal.read_valid_entry_by_id(output_directory, entry_id)):
            continue
        plane = int(match[1]) if (match := PLANE_IN_SUMMARY.search(entry["summary"])) else 0
        if plane not in stems_by_plane:
            stems_by_plane[plane] = {
                journal.get_entry_id(format_plane_stem(stem, plane)): stem for stem in names_by_stem
            }
        candidates = chain([stems_by_plane[plane].get(entry_id, "")], _list_candidate_stems(entry["files"]))
        for stem in candidates:
            if stem and journal.get_entry_id(format_plane_stem(stem, plane)) == entry_id:
                records.append(ResultRecord(names_by_stem.get(stem, stem), stem, plane))
                break
    index_by_stem = {stem: index for index, stem in enumerate(names_by_stem)}
    return sorted(records, key=lambda record: (index_by_stem.get(record.stem, len(index_by_stem)), record.stem))


def _list_candidate_stems(file_names: Iterable[str]) -> Iterator[str]:
    """Yield each prefix of `file_names` that could be an image's stem in some format's directory layout."""
    for file_name in file_names:
        for path in (file_name, file_name.partition("/")[2], f"/{file_name}".replace("/labels/", "/images/")[1:]):
            yield from (path[: match.start()] for match in re.finditer(r"[_.]", path))


def _read_listed_names(output_directory: Path) -> list[str]:
    """Return the image names in the COCO index and the summary table, ignoring missing or corrupt files."""
    names: list[str] = []
    with suppress(OSError, ValueError, TypeError, LookupError, RecursionError):
        names += [
            str(image["file_name"]) for image in json.loads((output_directory / _COCO_INDEX).read_bytes())["images"]
        ]
    with (
        suppress(OSError, ValueError, csv.Error),
        (output_directory / SUMMARY_FILE_NAME).open(encoding="utf-8-sig", newline="") as file,
    ):
        names += [re.sub(r"^'(?=[-=+@])", "", row[0]) for row in csv.reader(file) if row][1:]
    return names
