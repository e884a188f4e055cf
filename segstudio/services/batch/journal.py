"""The journal of a batch's finished images, stored in its output directory.

It lets an interrupted batch resume, and keeps results out of memory. Each entry is one file: a line with a SHA-256
checksum, followed by JSON.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from segstudio.core.image import MAX_PIXELS
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.filesystem.directories import is_safe_relative_path
from segstudio.io.filesystem.staged_output import StagedOutput
from segstudio.io.filesystem.staging import remove_abandoned_staging

SHARED_FILES_ENTRY = "/"
"""The entry of the tables and index files. No image's stem can equal this name."""

_JOURNAL_DIRECTORY = ".segstudio-batch"
_ENTRY_ID_PATTERN = re.compile(r"[0-9a-f]{24}")


def get_entry_id(name: str) -> str:
    """Return the file name of the entry `name`: the first 24 hexadecimal digits of its SHA-256 hash."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:24]


def list_entry_ids(output_directory: Path) -> set[str]:
    """Return the ids of the entries in `output_directory`, or an empty set if it has no journal."""
    try:
        return {
            path.name
            for path in (output_directory / _JOURNAL_DIRECTORY).iterdir()
            if _ENTRY_ID_PATTERN.fullmatch(path.name)
        }
    except FileNotFoundError, NotADirectoryError:
        return set()


def has_entry(output_directory: Path, name: str) -> bool:
    """Return whether the file of the entry `name` exists, without validating it."""
    return (output_directory / _JOURNAL_DIRECTORY / get_entry_id(name)).exists()


def read_entry(output_directory: Path, name: str) -> dict[str, Any]:
    """Return the entry `name` without validating its fields, or {} if it is missing or its checksum is wrong."""
    return _read_file(output_directory / _JOURNAL_DIRECTORY / get_entry_id(name))


def _read_file(path: Path) -> dict[str, Any]:
    try:
        digest, payload = path.read_bytes().split(b"\n", 1)
        entry = json.loads(payload) if hashlib.sha256(payload).hexdigest().encode() == digest else {}
    except OSError, ValueError, RecursionError:
        return {}
    return entry if isinstance(entry, dict) else {}


def read_valid_entry(output_directory: Path, name: str) -> dict[str, Any]:
    """Return the validated entry `name`, or {} if it is missing or invalid.

    Its "files" field maps the relative path of each written file to its digest.
    """
    return read_valid_entry_by_id(output_directory, get_entry_id(name))


def read_valid_entry_by_id(output_directory: Path, entry_id: str) -> dict[str, Any]:
    """Return the validated entry with the id `entry_id`, or {} if it is missing or invalid."""
    entry = _read_file(output_directory / _JOURNAL_DIRECTORY / entry_id)
    try:
        return entry if _is_valid_entry(entry) else {}
    except ValueError, TypeError, LookupError, AttributeError:
        return {}


def _is_valid_entry(entry: Any) -> bool:
    """Return whether `entry` has the expected fields and types.

    An entry written by another version may have a different structure, for which this can also raise ValueError,
    TypeError, LookupError or AttributeError.
    """
    files = entry["files"]
    if not (all(map(is_safe_relative_path, files)) and _is_string_list([*files.values()])):
        return False
    if entry.keys() == {"files"}:  # SHARED_FILES_ENTRY has no other field.
        return True
    (height, width) = entry["size"]
    files_per_format = entry["formats"].values()
    return (
        _is_string_list([entry["key"], entry["summary"], entry.get("table", ""), *entry["losses"].values()])
        and _is_string_list(entry.get("masks", []))
        and ("axes" not in entry or _are_valid_axes(*entry["axes"]))
        and isinstance(entry.get("projection", ""), str)
        and isinstance(entry.get("chosen_values", {}), dict)
        and _is_string_list(entry.get("mask_classes", []))
        and ("mask_classes" not in entry or len(entry["mask_classes"]) == len(entry["masks"]))
        and all(type(name) is str and type(count) is int for name, count in entry.get("class_counts", []))
        and _is_string_list(entry.get("earlier_formats", []))
        and all(type(length) is int and 0 < length <= MAX_PIXELS for length in (height, width))
        and all(_is_string_list(file_names) and files.keys() >= set(file_names) for file_names in files_per_format)
    )


def _are_valid_axes(coordinates: Any, steps: Any, pixel_size: Any) -> bool:
    lengths = [*steps.values(), *([pixel_size[::2], pixel_size[1:]] if pixel_size else [])]
    return all(type(index) is int for index in coordinates.values()) and all(
        value > 0 and type(unit) is str for value, unit in lengths
    )


def _is_string_list(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def encode_entry(name: str, entry: dict[str, Any]) -> dict[str, bytes]:
    """Return the file of `entry`, as its content by its path relative to the output directory."""
    payload = json.dumps(entry, sort_keys=True).encode()
    return {
        f"{_JOURNAL_DIRECTORY}/{get_entry_id(name)}": hashlib.sha256(payload).hexdigest().encode() + b"\n" + payload
    }


def write_entry(output_directory: Path, name: str, entry: dict[str, Any]) -> None:
    """Write `entry` atomically as the entry `name`, without waiting for the disk to flush it."""
    [(relative_path, content)] = encode_entry(name, entry).items()
    with open_atomic(output_directory / relative_path, durable=False) as file:
        file.write(content)


def commit_with_entry(staged_output: StagedOutput, name: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Commit the staged files and the entry `name` in one transaction. Return `entry` with the files' digests."""
    with staged_output.lock_destination():
        previous_files = read_valid_entry(staged_output.output_directory, name).get("files", {})

        def add_files(files: dict[str, str]) -> dict[str, Any]:
            return entry | {"files": previous_files | files}

        return add_files(
            staged_output.commit(
                previous_files, adopt_identical=True, build_records=lambda files: encode_entry(name, add_files(files))
            )
        )


def remove_temporary_files(output_directory: Path) -> None:
    """Delete the temporary files that a killed process left in the journal of `output_directory`."""
    remove_abandoned_staging(output_directory / _JOURNAL_DIRECTORY)
