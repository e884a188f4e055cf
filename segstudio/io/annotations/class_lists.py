"""Finding and parsing the files that name the values or colours of class masks."""

import csv
import json
import re
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import AnnotationError
from segstudio.io.annotations.base import AmbiguousClassListError
from segstudio.io.annotations.file_probe import prefix_errors, read_file
from segstudio.io.annotations.parsing import MAX_CLASS_FILE_BYTES, parse_text, read_numbered_lines
from segstudio.io.labels.void import VOID_COLOUR, VOID_VALUE
from segstudio.io.labels.writers import escape_csv_cell

LABEL_MAP = "labelmap.txt"
BACKGROUND = "background"

_FILE_NAMES = (
    LABEL_MAP,
    "class_names.txt",
    "label_names.txt",
    "classes.txt",
    "labels.txt",
    "label_colors.txt",
    "_classes.csv",
    "classes.csv",
    "class_dict.csv",
    "dataset_meta.json",
)
_IGNORE_NAME = "__ignore__"
_VOID_NAMES = ("ignore", "ignored", "void")
_BACKGROUND_NAMES = (BACKGROUND, "bg", "unlabeled", "unlabelled", "void")
_COLOUR_PATTERN = re.compile(r"(\d+) *, *(\d+) *, *(\d+)")
_CAMVID_LINE_PATTERN = re.compile(r"(\d+)\s+(\d+)\s+(\d+)\s+(.+)")
_NUMBERED_LINE_PATTERN = re.compile(r"(\d{1,9})(?:\s*[:,]\s*|\s+)(.+)")


class ClassRow(NamedTuple):
    """One class of a class list."""

    name: str
    colour: int | None = None
    """0xRRGGBB, if the list states it."""
    details: str = ":"
    """The parts and actions of a label map's line."""


class ClassList(NamedTuple):
    """The classes of a data set by their value in a greyscale or palette mask."""

    rows: dict[int, ClassRow]
    path: Path | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_colours(self) -> bool:
        return any(row.colour is not None for row in self.rows.values())

    def find_background_values(self) -> list[int]:
        """Return the values of the classes named "background", or else of the black ones, or else 0."""
        named_values = [value for value, row in self.rows.items() if row.name.casefold() == BACKGROUND]
        black_values = [value for value, row in self.rows.items() if row.colour == 0]
        return named_values or black_values or ([] if self.has_colours else [0])

    def find_void_values(self) -> list[int]:
        """Return the values of the classes that stand for unlabelled pixels, such as Datumaro's "ignored"."""
        return [
            value
            for value, (name, colour, _) in self.rows.items()
            if name == _IGNORE_NAME
            or (name.casefold() in _VOID_NAMES and (colour == VOID_COLOUR or value == VOID_VALUE))
        ]

    def select_object_rows(self) -> dict[int, ClassRow]:
        """Return the rows that are neither background nor void."""
        excluded_values = {*self.find_background_values(), *self.find_void_values()}
        return {value: row for value, row in self.rows.items() if value not in excluded_values}


def find_class_list(directory: Path) -> ClassList | None:
    """Return the class list in `directory`, or None. Raise AmbiguousClassListError if it has several that differ."""
    paths = [directory / name for name in _FILE_NAMES if (directory / name).exists()]
    class_lists = list(map(read_class_list, paths))
    if len({tuple(row.name for row in class_list.select_object_rows().values()) for class_list in class_lists}) > 1:
        file_names = " and ".join(path.name for path in paths)
        raise AmbiguousClassListError(f"{directory}: {file_names} list different classes. Choose a class list.", paths)
    return class_lists[0] if class_lists else None


def read_class_list(path: Path) -> ClassList:
    """Parse the class list `path`: a label map, a name on each line, a CSV table, or Datumaro's JSON."""
    with prefix_errors(path):
        if path.suffix.lower() == ".json":
            return _parse_metadata(path)
        if path.suffix.lower() == ".csv":
            return _parse_table(path)
        lines = dict(read_numbered_lines(path, MAX_CLASS_FILE_BYTES))
        if all(matches := [_CAMVID_LINE_PATTERN.fullmatch(line) for line in lines.values()]):
            rows = (ClassRow(match[4], _pack_colour(*match.groups()[:3])) for match in matches if match)
            return ClassList(dict(enumerate(rows)), path)
        if (
            all(matches := [_NUMBERED_LINE_PATTERN.fullmatch(line) for line in lines.values()])
            and path.name != LABEL_MAP
        ):
            return ClassList({int(match[1]): ClassRow(match[2]) for match in matches if match}, path)
    if path.name == LABEL_MAP or any(":" in line and _COLOUR_PATTERN.search(line) for line in lines.values()):
        return _parse_label_map(path, lines)
    return _number_names(path, list(lines.values()))


def _number_names(path: Path, names: list[str]) -> ClassList:
    """Assign values to `names` but `__ignore__`: from 0 if the first is the background, or else from 1."""
    rows = [ClassRow(name) for name in names if name != _IGNORE_NAME]
    if not rows or rows[0].name.strip("_").casefold() in _BACKGROUND_NAMES:
        return ClassList(dict(enumerate(rows)), path)
    note = f"{path.name} does not begin with a background class, so its first class, {rows[0].name}, is the value 1."
    return ClassList(dict(enumerate(rows, 1)), path, (note,))


def _parse_label_map(path: Path, lines: dict[int, str]) -> ClassList:
    """Parse CVAT's `name:R,G,B:parts:actions` in `lines`, which are keyed by line number."""
    rows: dict[str, ClassRow] = {}
    has_fields = any(":" in line for line in lines.values())
    for line_number, line in lines.items():
        with prefix_errors(f"{path}, line {line_number}"):
            name, colour, parts, actions, *_ = (field.strip() for field in f"{line}:::".split(":"))
            colour_match = _COLOUR_PATTERN.fullmatch(colour)
            if name in rows or (colour and not colour_match) or (has_fields and ":" not in line):
                raise AnnotationError(f"expected a unique name and its colour, as in cat:128,0,0::; got {line[:80]!r}.")
            rows[name] = ClassRow(
                name, _pack_colour(*colour_match.groups()) if colour_match else None, f"{parts}:{actions}"
            )
    if not has_fields and next(iter(rows), "") == _IGNORE_NAME:
        del rows[_IGNORE_NAME]
    return ClassList(dict(enumerate(rows.values())), path)


def _parse_table(path: Path) -> ClassList:
    """Parse rows of `value, name`, as Roboflow and SegStudio write them, after any header.

    A row may instead be `name, R, G, B` or `R, G, B, name`.
    """
    rows: dict[int, ClassRow] = {}
    for index, (row_number, cells) in enumerate(_read_table_rows(path).items()):
        if len(cells) == 4 and all(map(str.isdecimal, cells[1:])):
            rows[len(rows)] = ClassRow(cells[0], _pack_colour(*cells[1:]))
        elif len(cells) == 4 and all(map(str.isdecimal, cells[:3])):
            rows[len(rows)] = ClassRow(cells[3], _pack_colour(*cells[:3]))
        elif len(cells) > 1 and cells[0].isdecimal():
            if int(cells[0]) in rows:
                raise AnnotationError(f"row {row_number}: the pixel value {cells[0]} already has a class name.")
            rows[int(cells[0])] = ClassRow(cells[1][1:] if escape_csv_cell(cells[1][1:]) == cells[1] else cells[1])
        elif index:
            raise AnnotationError(f"row {row_number}: expected a pixel value and a class name; got {cells[:4]}.")
    return ClassList(rows, path)


def _read_table_rows(path: Path) -> dict[int, list[str]]:
    """Return the stripped cells of the CSV file `path` by 1-based row number, without empty rows and columns.

    The delimiter is the most frequent of comma, semicolon and tab in the first non-blank line.
    """
    text = read_file(path, MAX_CLASS_FILE_BYTES).decode("utf-8-sig")
    lines = text.splitlines(keepends=True)
    delimiter = max(",;\t", key=next(filter(str.strip, lines), "").count)
    records = enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1)
    rows = {row_number: [cell.strip() for cell in cells] for row_number, cells in records if "".join(cells).strip()}
    used_columns = {column for cells in rows.values() for column, cell in enumerate(cells) if cell}
    return {
        row_number: [cell for column, cell in enumerate(cells) if column in used_columns]
        for row_number, cells in rows.items()
    }


def _parse_metadata(path: Path) -> ClassList:
    """Parse Datumaro's `dataset_meta.json`."""
    metadata = json.loads(read_file(path, MAX_CLASS_FILE_BYTES))
    if "label_map" not in metadata:
        return _number_names(path, [parse_text(name, "label") for name in metadata["labels"]])
    colours = dict(enumerate(_pack_colour(*colour) for colour in metadata.get("segmentation_colors", ())))
    names = {int(value): parse_text(name, "label") for value, name in metadata["label_map"].items()}
    return ClassList({value: ClassRow(name, colours.get(value)) for value, name in names.items()}, path)


def _pack_colour(*channels: str | int) -> int:
    red, green, blue = map(int, channels)
    return int.from_bytes(bytes((red, green, blue)))
