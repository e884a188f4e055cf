"""Writing a batch's aggregate files: the statistics, summary and track tables, and the formats' index files.

They are streamed from the journal, so the results are never all in memory.
"""

import codecs
import csv
import io
import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.errors import SegStudioError
from segstudio.core.partition import Partition
from segstudio.core.sequence_plane import list_axis_columns
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import ClassMask, EncodedFiles, ExportImage
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.filesystem.directories import compute_file_digest, compute_source_digest
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.io.labels.reader import read_label_values
from segstudio.io.labels.writers import encode_csv_rows, escape_csv_cell, write_table
from segstudio.services.batch import journal
from segstudio.services.batch.catalog import (
    PLANE_IN_SUMMARY,
    STATISTICS_FILE_NAME,
    SUMMARY_FILE_NAME,
    TRACKS_FILE_NAME,
    ResultRecord,
)
from segstudio.services.batch.result_staging import create_region_write_options
from segstudio.services.batch.table_units import choose_common_unit, convert_table_unit, split_table_lines
from segstudio.services.batch.task import BatchConfig, list_class_counts, list_written_formats
from segstudio.services.batch.tracks import BatchTracks, decode_entry_masks, link_batch_results
from segstudio.services.exchange.export_content import REGION_CLASS_NAME
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.measurement.track_columns import merge_column_names
from segstudio.services.results.result_export import RESULT_FORMATS

type _RecordEntries = Iterator[tuple[ResultRecord, dict[str, Any]]]


def write_aggregate_files(records: Sequence[ResultRecord], config: BatchConfig, context: RunContext) -> list[str]:
    """Write the tables and index files that cover `records`, and return their paths in the output directory.

    The caller must hold the lock of the output directory.
    """

    def read_entries(format_name: str | None = None) -> _RecordEntries:
        """Yield each record with its journal entry, only if it was written in `format_name` when that is set."""
        for record in records:
            context.check_cancelled()
            entry = journal.read_valid_entry(config.output_directory, record.entry_name)
            if "key" in entry and (format_name is None or format_name in list_written_formats(entry)):
                yield record, entry

    def read_converted_entries(unit: str | None) -> _RecordEntries:
        """Yield each record with its journal entry, whose table is converted to `unit` when that is set."""
        for record, entry in read_entries():
            yield record, entry | {"table": convert_table_unit(entry.get("table", ""), unit)} if unit else entry

    with open_staged_output(config.output_directory, recover=False) as staged_output:
        file_names = []
        if config.has_table:
            has_stack = False
            for record, entry in read_entries():
                _add_missing_table(record, entry, config.output_directory, context)
                has_stack |= bool(PLANE_IN_SUMMARY.search(entry["summary"]))
            has_origin = len({(record.input_directory, record.settings_digest) for record in records}) > 1
            origin_columns: Sequence[str] = ("source", "plane", "recipe") if has_origin else ("plane",) * has_stack
            tracks = link_batch_results(read_entries(), config, replace(context, on_progress=None))
            origin_columns = (*origin_columns, *list_axis_columns(tracks.axis_cells.values()))
            unit = choose_common_unit(entry.get("table", "") for _, entry in read_entries())
            file_names += staged_output.write_files(
                chain(
                    _encode_statistics_table(
                        read_converted_entries(unit), read_converted_entries(unit), origin_columns, tracks
                    ),
                    _encode_summary_table(read_converted_entries(unit), origin_columns, tracks),
                    _encode_track_table(tracks.tracks, config.output_directory),
                )
            )
        for format_name in config.formats:
            if format_name not in RESULT_FORMATS:
                export_images = (_create_export_image(record, entry) for record, entry in read_entries(format_name))
                file_names += staged_output.write_files(
                    ANNOTATION_FORMATS[format_name].encode_index(
                        export_images, create_region_write_options(format_name, config)
                    )
                )
        if file_names:
            journal.commit_with_entry(staged_output, journal.SHARED_FILES_ENTRY, {})
    return file_names


def _add_missing_table(
    record: ResultRecord, entry: dict[str, Any], output_directory: Path, context: RunContext
) -> None:
    """Add the statistics table to a journal `entry` that has none, from its label file and its source image.

    A single-image run computes no statistics. The entry is not updated if either file has changed since that run.
    """
    if "table" in entry or not record.source_path:
        return
    for file_name, digest in entry["files"].items():
        is_label_file = file_name in (
            record.entry_name + RESULT_FORMATS[format_name].ending for format_name in ("png", "tiff", "npy")
        )
        if is_label_file and compute_file_digest(output_directory / file_name) == digest:
            with suppress(SegStudioError):  # If the image is unreadable, the summary has only the region count.
                image_path = Path(record.source_path)
                if compute_source_digest(image_path) == entry.get("image_digest"):
                    image = PixelSizeOverrides({}, str(entry.get("pixel_size", ""))).read_image(
                        image_path, record.plane
                    )
                    labels = read_label_values(output_directory / file_name, image.shape)[0].astype(np.int32)
                    write_table(
                        buffer := io.BytesIO(), compute_region_table(image, Partition.from_labels(labels), context)
                    )
                    journal.write_entry(
                        output_directory, record.entry_name, entry | {"table": buffer.getvalue().decode()}
                    )
            return


def _create_export_image(record: ResultRecord, entry: dict[str, Any]) -> ExportImage:
    """Rebuild the ExportImage of `record` from the compressed masks in its journal `entry`."""
    image_shape, masks = tuple(entry["size"]), decode_entry_masks(entry).masks
    class_names = entry.get("mask_classes", [REGION_CLASS_NAME] * len(masks))
    class_masks = [ClassMask(mask, class_names[index], index + 1) for index, mask in enumerate(masks)]
    return ExportImage(record.name, record.entry_name, image_shape, class_masks, plane=record.plane)


def _get_origin_cells(record: ResultRecord, origin_columns: Sequence[str], tracks: BatchTracks) -> dict[str, object]:
    """Return the cells of `record` in `origin_columns`, which are among source, plane, recipe and the axes."""
    cells = {
        "source": escape_csv_cell(record.source_path),
        "plane": record.plane,
        "recipe": escape_csv_cell(record.recipe_title),
        **tracks.axis_cells.get(record.entry_name, {}),
    }
    return {name: cells.get(name, "") for name in origin_columns}


def _encode_statistics_table(
    header_entries: _RecordEntries, row_entries: _RecordEntries, origin_columns: Sequence[str], tracks: BatchTracks
) -> EncodedFiles:
    """Yield statistics.csv in chunks, with one row per region.

    `header_entries` and `row_entries` iterate over the same entries. The columns are the union over all images, because
    colour and greyscale images have different ones. A column that an image lacks is blank in its rows.
    """
    headers = dict.fromkeys(entry["table"].partition("\r\n")[0] for _, entry in header_entries if entry.get("table"))
    columns = list(dict.fromkeys(name for header in headers for name in next(csv.reader([header]))))
    track_columns = merge_column_names(list(tracks.columns.values()))
    yield (
        STATISTICS_FILE_NAME,
        codecs.BOM_UTF8 + encode_csv_rows([["image", *columns, *origin_columns, *track_columns]]),
    )
    for record, entry in row_entries:
        if not entry.get("table"):
            continue
        header, *rows = split_table_lines(entry["table"])
        if (image_columns := next(csv.reader([header]))) != columns:
            # Only the last cell, the class, may contain a comma. It keeps its quotes.
            cell_lists = (row.split(",", len(image_columns) - 1) for row in rows)
            row_mappings = (dict(zip(image_columns, cells, strict=True)) for cells in cell_lists)
            rows = [",".join(row_mapping.get(column, "") for column in columns) for row_mapping in row_mappings]
        row_prefix = encode_csv_rows([[escape_csv_cell(record.name), ""]]).rstrip(b"\r\n")
        origin_cells = _get_origin_cells(record, origin_columns, tracks).values()
        row_suffix = encode_csv_rows([["", *origin_cells] if origin_columns else []]).removesuffix(b"\r\n")
        row_endings = _encode_row_endings(tracks.columns.get(record.entry_name, {}), track_columns, len(rows))
        lines = (row_prefix + row.encode() + row_suffix + ending for row, ending in zip(rows, row_endings, strict=True))
        yield STATISTICS_FILE_NAME, b"".join(lines)


def _encode_row_endings(table: Table, column_names: Sequence[str], row_count: int) -> list[bytes]:
    """Return each row's cells in `column_names`, each after a comma, and a line break. `table` may lack columns."""
    if not table:
        return [b"," * len(column_names) + b"\r\n"] * row_count
    blank_column = np.full(row_count, np.nan)
    write_table(buffer := io.BytesIO(), {name: table.get(name, blank_column) for name in ("", *column_names)})
    return buffer.getvalue().splitlines(keepends=True)[1:]


def _encode_track_table(table: Table, output_directory: Path) -> EncodedFiles:
    """Yield tracks.csv, with one row per track, if `table` has any or an earlier batch wrote that file."""
    if table or TRACKS_FILE_NAME in journal.read_valid_entry(output_directory, journal.SHARED_FILES_ENTRY).get(
        "files", ()
    ):
        write_table(buffer := io.BytesIO(), table or {"image": np.empty(0), "track_id": np.empty(0)})
        yield TRACKS_FILE_NAME, codecs.BOM_UTF8 + buffer.getvalue()


def _encode_summary_table(entries: _RecordEntries, origin_columns: Sequence[str], tracks: BatchTracks) -> EncodedFiles:
    """Yield summary.csv, with one row per plane, including planes that have no regions."""
    rows = []
    for record, entry in entries:
        region_count = entry["summary"].partition(" ")[0].replace(",", "")
        totals = _compute_totals(entry["table"]) if entry.get("table") else {"count": region_count}
        for class_name, object_count, percent in list_class_counts(entry):
            totals[f"count_{class_name}"] = object_count
            totals[f"percent_{class_name}"] = "" if math.isnan(percent) else percent
        totals |= {f"chosen_{name}": escape_csv_cell(value) for name, value in entry.get("chosen_values", {}).items()}
        if "projection" in entry:
            totals["projection"] = escape_csv_cell(entry["projection"])
        rows.append(
            {"image": escape_csv_cell(record.name), **totals, **_get_origin_cells(record, origin_columns, tracks)}
        )
    columns = [*dict.fromkeys(name for row in rows for name in row if name not in origin_columns), *origin_columns]
    yield (
        SUMMARY_FILE_NAME,
        codecs.BOM_UTF8 + encode_csv_rows([columns, *([row.get(name, "") for name in columns] for row in rows)]),
    )


def _compute_totals(table_csv: str) -> dict[str, object]:
    """Return the region count, total area percentage, and mean and median areas of one image's `table_csv`."""
    header, *rows = split_table_lines(table_csv)
    area_columns = {
        name: [float(row.split(",", column_index + 1)[column_index]) for row in rows]
        for column_index, name in enumerate(next(csv.reader([header])))
        if name.startswith("area")
    }
    totals: dict[str, object] = {
        "count": len(rows),
        "area_percent": round(math.fsum(area_columns.pop("area_percent")), 10),
    }
    for name, values in area_columns.items():
        totals[f"mean_{name}"] = statistics.fmean(values) if values else ""
        totals[f"median_{name}"] = statistics.median(values) if values else ""
    return totals
