"""The record of earlier exports in an output directory, which determines the files that an export may replace."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from segstudio.core.errors import ExportError
from segstudio.io.filesystem.directories import compute_file_digest, is_safe_relative_path
from segstudio.io.filesystem.staged_output import StagedOutput, create_conflict_error
from segstudio.services.exchange.export_options import Options

_RECORD_FILE_NAME = ".segstudio-export"


class _ExportRecord(NamedTuple):
    """What an earlier export wrote: each file's digest by path, the images' stems, and the options by name."""

    files: dict[str, str]
    stems: list[str]
    options: dict[str, Any]


def format_record_key(format: str, origin: Path) -> str:
    """Return the key of the record of the exports in `format` whose content comes from `origin`."""
    return f"{format} {hashlib.sha256(os.fsencode(origin.resolve())).hexdigest()[:16]}"


def check_names_replaceable(output_directory: Path, record_key: str, names: Collection[str]) -> None:
    """Raise ExportError if one of the files `names` exists and is not from the export `record_key`.

    Call this before long work, whose commit would be refused.
    """
    record = _read_export_records(output_directory).get(record_key, _ExportRecord({}, [], {}))
    for name in names:
        if (path := output_directory / name).exists() and compute_file_digest(path) != record.files.get(name):
            raise create_conflict_error(path, name in record.files)


def commit_export(
    staged_output: StagedOutput,
    record_key: str,
    is_complete: bool,
    stems: Collection[str],
    options: Options,
    index_files: Sequence[str],
    is_split: bool,
) -> None:
    """Move `staged_output` into its output directory, and update the record `record_key` there.

    The export replaces the previous one if it `is_complete` or its `stems` cover the previous ones. Otherwise it is
    added to it, which requires identical `index_files` and `options`, no explicit validation fraction and, if it
    `is_split`, no image in both exports; if not, raise ExportError.
    """
    stems = set(stems)
    option_values = asdict(options)
    previous = _read_export_records(staged_output.output_directory).get(record_key, _ExportRecord({}, [], {}))
    if is_complete or stems >= set(previous.stems):
        retained = _ExportRecord({}, [], option_values)
        obsolete = previous.files
    else:
        has_index_changed = any(
            compute_file_digest(staged_output.staging_directory / name) != previous.files.get(name)
            for name in index_files
        )
        may_mix_splits = options.validation or (is_split and not stems.isdisjoint(previous.stems))
        if has_index_changed or may_mix_splits or previous.options != option_values:
            raise ExportError(
                f"{staged_output.output_directory} holds an export of other images, which conflicts with this one. "
                "Choose another folder, or export them all."
            )
        retained = previous
        obsolete = {}

    def build_records(files: dict[str, str]) -> dict[str, bytes]:
        record = _ExportRecord(retained.files | files, sorted(stems.union(retained.stems)), retained.options)
        records = _read_export_records(staged_output.output_directory) | {record_key: record}
        return {_RECORD_FILE_NAME: json.dumps(records, sort_keys=True).encode()}

    staged_output.commit(previous.files, obsolete, build_records=build_records)


def _read_export_records(output_directory: Path) -> dict[str, _ExportRecord]:
    """Return the export records in `output_directory` by key.

    Return {} if the record file is missing or invalid, so that no existing file counts as written by an export.
    """
    try:
        return {
            key: _ExportRecord(
                {name: files[name] for name in files if is_safe_relative_path(name)},
                list(map(str, stems)),
                _parse_options_repr(options) if isinstance(options, str) else asdict(Options()) | dict(options),
            )
            for key, (files, stems, options) in json.loads((output_directory / _RECORD_FILE_NAME).read_bytes()).items()
        }
    except OSError, ValueError, TypeError, AttributeError, RecursionError:
        return {}


def _parse_options_repr(text: str) -> dict[str, Any]:
    """Return the options by name from the `repr` that version 0.1.0 stored, in which validation=0 was the default."""
    values = {name: json.loads(value.lower()) for name, value in re.findall(r"(\w+)=(True|False|[\d.e+-]+)", text)}
    return asdict(Options()) | values | {"validation": values.get("validation") or None}
