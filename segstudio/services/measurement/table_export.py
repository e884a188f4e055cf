"""Exporting the table of a project's objects as a CSV file."""

import codecs
import io
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.errors import ExportError, ParameterError
from segstudio.core.records import FINISHED_STATUSES, ImageStatus
from segstudio.core.sequence_plane import AXIS_COLUMNS
from segstudio.engine.measure.region_table import DEFAULT_RING_WIDTH
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.io.labels.writers import write_table
from segstudio.services.exchange.export_options import Options
from segstudio.services.exchange.export_record import commit_export, format_record_key
from segstudio.services.exchange.receipt import ExportReceipt, ImageNotes, format_suggestion_note
from segstudio.services.measurement.object_table import ProjectObjects, measure_project_objects

TABLE_FORMAT = "csv"
TABLE_FILE_NAME = "objects.csv"

# The table always includes the images in review, and never copies images.
_SUPPORTED_OPTIONS = ("only_finished", "include_review", "seed")


@dataclass
class TableReceipt(ExportReceipt):
    """The result of exporting the table of objects, which was written to `file_name` in `output_directory`."""

    file_name: str = TABLE_FILE_NAME

    @property
    def verification_summary(self) -> str:
        """A sentence that names the file."""
        return f"{self.file_name} has a row for each object."


def export_object_table(
    project_objects: ProjectObjects,
    output_path: Path,
    options: Options,
    context: RunContext,
    object_ids: Collection[int] | None = None,
    ring_width: float = DEFAULT_RING_WIDTH,
) -> TableReceipt:
    """Write the rows `object_ids`, or all rows, of the table of `project_objects`, and return the receipt.

    `output_path` is the file if it ends in ".csv", and otherwise the directory for TABLE_FILE_NAME. Raise
    ParameterError if one of `options` does not apply to a table, and ExportError if there is no row or the write fails.
    """
    for name, value in asdict(options).items():
        if value and name not in _SUPPORTED_OPTIONS:
            raise ParameterError(f"{name} does not apply to the format {TABLE_FORMAT}. Omit it.")
    records = [
        record
        for record in project_objects.image_records
        if record.status in FINISHED_STATUSES or not options.only_finished
    ]
    table = measure_project_objects(
        project_objects._replace(image_records=records), context.create_subcontext(0, 0.8), ring_width=ring_width
    )
    if object_ids is not None:
        is_selected = np.isin(table["id"], list(object_ids))
        table = {name: column[is_selected] for name, column in table.items()}
    if not len(table["id"]):
        raise ExportError(f"There is nothing to export: no {'finished ' * options.only_finished}image has objects.")
    write_spreadsheet_table(buffer := io.BytesIO(), table)
    context.check_cancelled()
    if output_path.suffix.lower() == ".csv" and not output_path.is_dir():
        with open_atomic(output_path) as file:
            file.write(buffer.getbuffer())
    else:
        _write_into_directory(buffer.getvalue(), output_path, project_objects.image_directory)
        output_path /= TABLE_FILE_NAME
    image_keys = set(zip(table["image"].tolist(), table["plane"].tolist(), strict=True))
    notes = ImageNotes()
    for record in project_objects.image_records if object_ids is None else ():
        is_included, title = record.image_key in image_keys, record.image_key.title
        notes.add_note("Included, with the status review", title, is_included and record.status == ImageStatus.REVIEW)
        is_skipped = options.only_finished and record.status not in FINISHED_STATUSES
        notes.add_note("Left out as unfinished" if is_skipped else "No objects, so no rows", title, not is_included)
    note_lines = notes.format_lines()
    if project_objects.suggestion_count and object_ids is None:
        note_lines.append(format_suggestion_note(project_objects.suggestion_count))
    return TableReceipt(
        TABLE_FORMAT,
        output_path.parent,
        len(image_keys),
        len(table["id"]),
        notes=note_lines,
        file_name=output_path.name,
    )


def write_spreadsheet_table(file: BinaryIO, table: Table) -> None:
    """Write `table` to `file` as CSV, with a byte order mark, which Excel needs to detect UTF-8."""
    index_columns = {  # These are floats so that they can hold NaN, and 7 would be written as 7.0.
        name: np.array([None if np.isnan(value) else int(value) for value in table[name].tolist()], object)
        for name in table.keys() & {"track_id", *AXIS_COLUMNS}
    }
    file.write(codecs.BOM_UTF8)
    write_table(file, table | index_columns)


def _write_into_directory(content: bytes, output_directory: Path, image_directory: Path) -> None:
    """Write TABLE_FILE_NAME, replacing only an unedited table of the project in `image_directory`."""
    with open_staged_output(output_directory) as staged_output:
        staged_output.write_files(iter([(TABLE_FILE_NAME, content)]))
        with staged_output.lock_destination():
            record_key = format_record_key(TABLE_FORMAT, image_directory)
            commit_export(staged_output, record_key, True, (), Options(), (), False)
