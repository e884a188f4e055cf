"""The titles of Review's groups and sort keys, and the cell of each listed object or suggestion."""

import json
import math
from pathlib import PurePosixPath
from typing import Any

from segstudio.core.records import ImageRecord
from segstudio.core.text_format import format_number
from segstudio.engine.masks.linking import NO_TRACK
from segstudio.gui.measurements.column_titles import format_column_title
from segstudio.gui.review.crop_grid import CropCell
from segstudio.services.review.listing import ObjectListing, SortKey, SortSource
from segstudio.services.review.mistakes import Mistake, format_mistake_reason
from segstudio.services.review.suggestion_listing import SuggestionListing

MISTAKE_TITLES = {
    Mistake.DUPLICATE: "Duplicates",
    Mistake.OVERLAP: "Heavy overlaps",
    Mistake.SPECK: "Specks",
    Mistake.STRAY_VERTEX: "Stray vertices",
    Mistake.TINY: "Tiny objects",
    Mistake.SIZE_OUTLIER: "Unusual sizes",
}
MISTAKE_HELP = {
    Mistake.DUPLICATE: "Later copies of an object of the same class. The original is dashed, and is not listed.",
    Mistake.OVERLAP: "Objects that largely cover each other. The other object of the pair is dashed.",
    Mistake.SPECK: "Objects with a few stray pixels or a pinhole, which are circled.",
    Mistake.STRAY_VERTEX: "Polygons with a long thin spike, or an outline that crosses itself.",
    Mistake.TINY: "Objects of a few pixels, such as a stray click leaves.",
    Mistake.SIZE_OUTLIER: "Objects that are far larger or smaller than the rest of their class.",
}


def format_sort_title(sort_key: SortKey) -> str:
    """Return the title of `sort_key`, such as "Area (px)"."""
    if sort_key.source == SortSource.ATTRIBUTE:
        return f"Attribute: {sort_key.name}"
    return format_column_title(sort_key.name or sort_key.source)


def create_object_cell(listing: ObjectListing, index: int) -> CropCell:
    """Return the cell of the object at `index` in `listing`."""
    table, snapshot, query = listing.table, listing.snapshot, listing.query
    row, partner_row = listing.rows[index], listing.partner_rows[index]
    image_record, object_class = (
        snapshot.image_records[table["image_id"][row]],
        snapshot.classes[table["class_id"][row]],
    )
    title, detail = object_class.name, f"{table['area'][row]:,} px"
    plane_text = _format_plane_suffix(image_record)
    track_id = table["track_id"][row]
    track_text = "" if track_id == NO_TRACK else f", track {track_id}"
    tooltip_lines = [f"{title}, object {table['id'][row]}{track_text}, {detail}", image_record.path + plane_text]
    title += f" #{track_id}" if track_text else ""
    if listing.sort_values is not None:
        if query.sort_key != SortKey(SortSource.SHAPE, "area"):
            detail = _format_value(listing.sort_values[row])
            tooltip_lines.append(f"{format_sort_title(query.sort_key)}: {detail}")
        title += f" · {detail}" if isinstance(query.group, Mistake) else ""
    if isinstance(query.group, Mistake):
        partner_class = snapshot.classes.get(table["class_id"][partner_row]) if partner_row >= 0 else None
        detail = format_mistake_reason(query.group, table, row, partner_class.name if partner_class else "")
        tooltip_lines.append(detail)
    is_hidden = table["is_hidden"][row] or object_class.is_hidden
    return CropCell(
        image_record,
        snapshot.object_versions[image_record.id],
        object_class.colour,
        int(table["id"][partner_row]) if partner_row >= 0 else 0,
        query.group == Mistake.SPECK,
        False,
        title,
        detail,
        PurePosixPath(image_record.path).name + plane_text,
        "Locked" if table["is_locked"][row] or object_class.is_locked else "Hidden" if is_hidden else "",
        "\n".join(tooltip_lines),
    )


def create_suggestion_cell(listing: SuggestionListing, index: int) -> CropCell:
    """Return the cell of the suggestion at `index` in `listing`."""
    table, snapshot, row = listing.table, listing.snapshot, listing.rows[index]
    image_record = snapshot.image_records[table["image_id"][row]]
    object_class = snapshot.classes[table["class_id"][row]]
    score_text = f"{table['score'][row]:.2f}"
    area_text, plane_text = f"{table['area'][row]:,} px", _format_plane_suffix(image_record)
    is_sorted_by_area = listing.query.sort_key.source == SortSource.SHAPE
    return CropCell(
        image_record,
        snapshot.suggestion_versions[image_record.id],
        object_class.colour,
        0,
        False,
        True,
        object_class.name,
        f"{score_text} · {area_text}" if is_sorted_by_area else f"Score {score_text}",
        PurePosixPath(image_record.path).name + plane_text,
        "",
        f"Suggested {object_class.name}, score {score_text}, {area_text}\n{image_record.path}{plane_text}",
    )


def _format_plane_suffix(image_record: ImageRecord) -> str:
    return f", plane {image_record.plane + 1}/{image_record.plane_count}" if image_record.plane_count > 1 else ""


def _format_value(value: Any) -> str:
    """Return a measurement or an attribute's value as one line, with a dash if it is missing."""
    value = value.item() if hasattr(value, "item") else value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return json.dumps(value)
    return " ".join(value.split()) if isinstance(value, str) else format_number(value)
