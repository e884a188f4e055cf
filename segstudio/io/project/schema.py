"""Constants of the project file, and conversion between records and table rows."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from segstudio.core.geometry import MASK_GEOMETRY, Geometry, GeometryKind
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import (
    ImageRecord,
    ObjectClass,
    ObjectRecord,
    PinnedRun,
    ProjectProperty,
    Record,
    SuggestionRecord,
)

APPLICATION_ID = int.from_bytes(b"SegS")
SUFFIX = ".segstudio"
HEADER_SIZE = 100
"""The size of the SQLite file header, in bytes."""

Row = tuple[Any, ...]

TABLES: dict[type[Record], str] = {
    ObjectClass: "classes",
    ImageRecord: "sheets",
    ObjectRecord: "objects",
    PinnedRun: "runs",
    SuggestionRecord: "suggestions",
    ProjectProperty: "properties",
}


def convert_to_row(record: Record, encode_mask: Callable[[Mask], bytes] = attrgetter("compressed_spans")) -> Row:
    """Return the column values of `record` in table order, which is the order of its fields."""
    values: list[Any] = []
    for value in record:
        if type(value) is Mask:
            values += value.area, encode_mask(value)
        elif type(value) is Geometry:
            values += str(value.kind), _format_outline(value)
        else:
            values.append(value.text if type(value) is JsonObject else value)
    return tuple(values)


def bind_row(row: Row) -> tuple[list[str], Row]:
    """Return the SQL placeholders and parameters for `row`. Text is bound as bytes, as a path need not be UTF-8."""
    placeholders = ["CAST(? AS TEXT)" if isinstance(value, str) else "?" for value in row]
    values = (value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value for value in row)
    return placeholders, tuple(values)


def insert_rows(connection: sqlite3.Connection, table: str, rows: Sequence[Row]) -> None:
    """Insert or replace `rows` in `table`."""
    if rows:
        statement = f"INSERT OR REPLACE INTO {table} VALUES ({{}})"
        try:
            connection.executemany(statement.format(", ".join("?" * len(rows[0]))), rows)
        except UnicodeEncodeError:
            for placeholders, values in map(bind_row, rows):
                connection.execute(statement.format(", ".join(placeholders)), values)


def parse_class_row(row: Row) -> ObjectClass:
    """Return the class in a validated `row` of `classes`."""
    definitions, source_fields, hidden, locked = row[5:]
    return ObjectClass._make((*row[:5], JsonObject(definitions), JsonObject(source_fields), bool(hidden), bool(locked)))


def parse_image_row(row: Row) -> ImageRecord:
    """Return the image record in a validated `row` of `sheets`."""
    return ImageRecord._make((*row[:-2], *map(JsonObject, row[-2:])))


def parse_property_row(row: Row) -> ProjectProperty:
    """Return the property in a validated `row` of `properties`."""
    return ProjectProperty(row[0], row[1], JsonObject(row[2]))


def parse_masks(rows: Sequence[Row], image_record: ImageRecord) -> list[Mask]:
    """Return the masks that `rows` of `objects` or `suggestions` store for `image_record`.

    Raise ValueError if a mask is corrupt or differs from its stored area.
    """
    mask_batch = MaskBatch.from_compressed_spans([row[4] for row in rows], image_record.shape)
    if mask_batch.areas.tolist() != [row[3] for row in rows]:
        raise ValueError(f"a mask on {image_record.path} differs from its stored area")
    masks = mask_batch.masks
    for mask, row in zip(masks, rows, strict=True):  # Fill the cached properties, which storing it again needs.
        vars(mask).update(area=row[3], compressed_spans=row[4])
    return masks


def parse_object_row(row: Row, mask: Mask) -> ObjectRecord:
    """Return the object in `row` of `objects`, with its decoded `mask`. Raise ValueError for invalid JSON."""
    object_id, image_id, class_id, _, _, kind, outline, attributes, track_id, z_order, fields, hidden, locked = row
    return ObjectRecord(
        object_id,
        image_id,
        class_id,
        mask,
        parse_geometry(kind, outline),
        JsonObject.from_text(attributes),
        track_id,
        z_order,
        JsonObject.from_text(fields),
        bool(hidden),
        bool(locked),
    )


def parse_suggestion_row(row: Row, mask: Mask) -> SuggestionRecord:
    """Return the suggestion in `row` of `suggestions`, with its decoded `mask`. Raise ValueError for invalid JSON."""
    record_id, image_id, class_id, _, _, score, model, state, kind, outline, attributes, track_id, fields = row
    return SuggestionRecord(
        record_id,
        image_id,
        class_id,
        mask,
        score,
        model,
        state,
        parse_geometry(kind, outline),
        JsonObject.from_text(attributes),
        track_id,
        JsonObject.from_text(fields),
    )


def parse_geometry(kind: str, outline: str) -> Geometry:
    """Return the geometry in the columns `geometry` and `outline`. Raise ValueError if they are invalid."""
    if kind == GeometryKind.MASK and outline == EMPTY_JSON.text:
        return MASK_GEOMETRY
    try:
        values = json.loads(outline)
        geometry = Geometry(
            GeometryKind(kind),
            tuple(tuple(map(tuple, ring)) for ring in values["rings"]),
            tuple(values["hole_indices"]),
            JsonObject.from_mapping(values["source_fields"]),
        )
        geometry.validate()
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"invalid outline ({error})") from None
    return geometry


def _format_outline(geometry: Geometry) -> str:
    """Return the `outline` column. JSON restores every coordinate exactly, and keeps an integer an integer."""
    if geometry is MASK_GEOMETRY or geometry == MASK_GEOMETRY:
        return EMPTY_JSON.text
    values = {
        "rings": geometry.rings,
        "hole_indices": geometry.hole_indices,
        "source_fields": geometry.source_fields.to_dict(),
    }
    return json.dumps(values, separators=(",", ":"), default=lambda numpy_value: numpy_value.tolist())
