"""The titles and the display order of the measurement columns."""

import re

from segstudio.core.arrays import Table
from segstudio.core.sequence_plane import AXIS_COLUMNS
from segstudio.engine.measure.column_names import LENGTH_COLUMNS, STAIN_SUFFIXES

IDENTIFYING_COLUMNS = ("image", "plane", *AXIS_COLUMNS, "id", "label", "class", "track_id")

_FIXED_TITLES = {
    "id": "ID",
    "track_id": "Track",
    "volume": "Volume (voxels)",
    "speed": "Speed (px/frame)",
    "area_percent": "Area (%)",
    "ring_area": "Ring area (px)",
    "centroid_x": "Centroid x (px)",
    "centroid_y": "Centroid y (px)",
    "x0": "Box left (px)",
    "y0": "Box top (px)",
    "x1": "Box right (px)",
    "y1": "Box bottom (px)",
    "mean_lab_l": "Mean L*",
    "mean_lab_a": "Mean a*",
    "mean_lab_b": "Mean b*",
}
_SIZE_PATTERN = re.compile(rf"(area|volume|displacement|{'|'.join(LENGTH_COLUMNS)})(?:_(.+))?")
_INTENSITY_PATTERN = re.compile(r"(mean|median|integrated|std|min|max|ring_mean|ring_median)_(.+)")
_HIDDEN_COLUMNS = ("inside_x", "inside_y")
# The most used columns come first, because the panel is narrow. Other columns follow in the table's order.
_LEADING_PATTERNS = r"mean_(?!lab_).+", "circularity", r"(integrated|median|ring_mean)_.+"


def format_column_title(name: str) -> str:
    """Return the title of the column `name` with its unit, such as "Area (µm²)" or "Mean DAPI"."""
    if name in _FIXED_TITLES:
        return _FIXED_TITLES[name]
    if match := _SIZE_PATTERN.fullmatch(name):
        unit = re.sub("^um", "µm", match[2] or "px").translate(str.maketrans("23", "²³"))
        return f"{_capitalize_words(match[1])} ({unit})"
    if match := re.fullmatch("speed_(.+)_per_(.+)", name):
        return f"Speed ({re.sub('^um', 'µm', match[1])}/{match[2]})"
    if match := _INTENSITY_PATTERN.fullmatch(name):
        channel = re.sub(r"^channel(\d+)$", r"channel \1", match[2]).replace("_", " ")
        if channel in STAIN_SUFFIXES:
            channel = f"{channel.replace('dab', 'DAB')} (OD)"
        return f"{'SD' if match[1] == 'std' else _capitalize_words(match[1])} {channel}"
    return _capitalize_words(name)


def get_column_titles(table: Table, hidden_columns: tuple[str, ...] = ()) -> dict[str, str]:
    """Return the title of each column to display, in display order.

    A run's table has a named channel's arrays under its numbered name too, which is omitted.
    """
    names_by_array = {id(column): name for name, column in table.items()}
    names = [name for name in names_by_array.values() if name not in (*hidden_columns, *_HIDDEN_COLUMNS)]
    area_pattern = "area_.+2" if any(re.fullmatch("area_.+2", name) for name in names) else "area"
    patterns = *IDENTIFYING_COLUMNS, area_pattern, *_LEADING_PATTERNS
    leading_names = [name for pattern in patterns for name in names if re.fullmatch(pattern, name)]
    return {name: format_column_title(name) for name in (*leading_names, *names)}


def _capitalize_words(name: str) -> str:
    return (name[:1].upper() + name[1:]).replace("_", " ")
