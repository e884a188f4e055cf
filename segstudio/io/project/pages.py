"""Reading rows directly from the pages of a damaged database, where SQLite stops at the first error.

The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from types import UnionType
from typing import Any, NamedTuple

from segstudio.io.project.migrations import get_column_defaults
from segstudio.io.project.schema import HEADER_SIZE, Row

_MAGIC = b"SQLite format 3\0"
_DEFAULT_PAGE_SIZE = 4096
_INTERIOR_PAGE, _LEAF_PAGE = 0x05, 0x0D
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_PARSE_ERRORS = (ValueError, IndexError, struct.error)


class TableLayout(NamedTuple):
    """What is needed to find and recognise the rows of a table without its schema."""

    default_root_page: int
    """The root page, used if the schema table is unreadable. It is 0 for a table that a migration may have added."""
    column_types: tuple[type | UnionType, ...]
    added_column_types: tuple[type | UnionType, ...] = ()
    """The columns that format 2 added. A row that was written before the migration does not store them."""

    def matches_row(self, row: Row) -> bool:
        """Return whether `row` has the column count and types of this table, in either format."""
        all_types = self.column_types + self.added_column_types
        return len(row) in (len(self.column_types), len(all_types)) and all(
            map(isinstance, row, all_types, strict=False)
        )


_LAYOUTS = {
    "settings": TableLayout(2, (str, str)),
    "classes": TableLayout(4, (int, int, str, int, str), (str, str, int, int)),
    "sheets": TableLayout(5, (int, str, int, int, int, int, int, int, str, str), (str, str, str)),
    "objects": TableLayout(6, (int, int, int, int, bytes), (str, str, str, int | None, int, str, int, int)),
    "runs": TableLayout(8, (int, str, str, str, bytes)),
    # SQLite stores a whole REAL value as an integer.
    "suggestions": TableLayout(0, (int, int, int, int, bytes, float | int, str, str, str, str, str, int | None, str)),
    "properties": TableLayout(0, (int, str, str)),
}


class TableScan(NamedTuple):
    """The readable rows of a table, and whether all of its pages and cells were readable."""

    rows: list[Row]
    """Each has the table's column count in the latest format. The values are not validated."""
    is_complete: bool


def scan_tables(content: bytes) -> dict[str, TableScan]:
    """Return the readable rows of each project table in the database image `content`."""
    reader = _PageReader(content)
    schema = reader.read_tree(1)
    root_pages = {
        row[1]: row[3] for row in schema.rows if len(row) == 5 and row[0] == "table" and isinstance(row[3], int)
    }
    is_format_1 = schema.is_complete and root_pages.keys() == {
        name for name, layout in _LAYOUTS.items() if layout.default_root_page
    }
    trees = {
        name: TableScan([], True)
        if is_format_1 and name not in root_pages
        else reader.read_tree(root_pages.get(name, layout.default_root_page))
        for name, layout in _LAYOUTS.items()
    }
    orphans = [] if all(tree.is_complete for tree in trees.values()) else reader.read_orphan_rows()
    scans = {}
    for name, tree in trees.items():
        layout = _LAYOUTS[name]
        rows = [row for row in tree.rows if len(row) >= len(layout.column_types)]
        is_complete = tree.is_complete and len(rows) == len(tree.rows)
        if not is_complete:
            known_keys = {row[0] for row in rows}
            rows += {row[0]: row for row in orphans if layout.matches_row(row) and row[0] not in known_keys}.values()
        defaults = tuple(get_column_defaults(name).values())
        scans[name] = TableScan([row[: len(defaults)] + defaults[len(row) :] for row in rows], is_complete)
    return scans


class _PageReader:
    """Parses the table b-trees of a database image, visiting each page at most once."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._has_header = content.startswith(_MAGIC) and len(content) >= HEADER_SIZE
        declared_size = int.from_bytes(content[16:18]) if self._has_header else 0
        declared_size = 65536 if declared_size == 1 else declared_size
        self._page_size = declared_size if declared_size in (2**n for n in range(9, 17)) else _DEFAULT_PAGE_SIZE
        self._visited: set[int] = set()

    def read_tree(self, root_page: int) -> TableScan:
        """Return the readable rows of the table b-tree whose root is `root_page`."""
        rows: list[Row] = []
        pending_pages = [root_page]
        is_complete = True
        while pending_pages:
            try:
                cell_rows, children = self._read_tree_page(pending_pages.pop())
            except _PARSE_ERRORS:
                is_complete = False
                continue
            rows += filter(None, cell_rows)
            pending_pages += children
            is_complete &= all(cell_rows)
        return TableScan(rows, is_complete)

    def read_orphan_rows(self) -> list[Row]:
        """Return the rows of leaves that no tree reaches. Free pages hold deleted rows, and are skipped."""
        rows: list[Row] = []
        skipped_pages = self._visited | set(self._iterate_free_pages())
        for page_number in range(2, len(self._content) // self._page_size + 1):
            if page_number not in skipped_pages:
                with suppress(*_PARSE_ERRORS):
                    rows += filter(None, self._read_tree_page(page_number)[0])
        return rows

    def _iterate_free_pages(self) -> Iterator[int]:
        trunk = int.from_bytes(self._content[32:36]) if self._has_header else 0
        visited_trunks = {0}
        with suppress(*_PARSE_ERRORS):
            while trunk not in visited_trunks:
                visited_trunks.add(trunk)
                yield trunk
                page = self._get_page(trunk)
                trunk, leaf_count = struct.unpack_from(">II", page)
                yield from struct.unpack_from(f">{leaf_count}I", page, 8)

    def _get_page(self, page_number: int) -> bytes:
        if page_number < 1 or not (
            page := self._content[(page_number - 1) * self._page_size : page_number * self._page_size]
        ):
            raise ValueError(f"page {page_number} is outside the file")
        return page

    def _read_tree_page(self, page_number: int) -> tuple[list[Row | None], list[int]]:
        """Return the page's rows, with None for an unreadable cell, and its child pages."""
        page = self._get_page(page_number)
        start = HEADER_SIZE if page_number == 1 else 0
        page_type, cell_count = struct.unpack_from(">B2xH", page, start)
        if page_number in self._visited or page_type not in (_INTERIOR_PAGE, _LEAF_PAGE):
            raise ValueError(f"page {page_number} is not an unvisited table page")
        self._visited.add(page_number)
        offsets = struct.unpack_from(f">{cell_count}H", page, start + (8 if page_type == _LEAF_PAGE else 12))
        if page_type == _LEAF_PAGE:
            return [self._read_cell(page, offset) for offset in offsets], []
        return [], [int.from_bytes(page[offset : offset + 4]) for offset in (start + 8, *reversed(offsets))]

    def _read_cell(self, page: bytes, offset: int) -> Row | None:
        with suppress(*_PARSE_ERRORS):
            size, offset = _parse_varint(page, offset)
            row_id, offset = _parse_varint(page, offset)
            first_value, *other_values = _parse_record(self._read_payload(page, offset, size))
            # An INTEGER PRIMARY KEY is stored as NULL.
            return (row_id if first_value is None else first_value, *other_values)
        return None

    def _read_payload(self, page: bytes, offset: int, size: int) -> bytes:
        """Return the `size` bytes of the cell payload at `offset`, following its overflow pages."""
        max_local, min_local = self._page_size - 35, (self._page_size - 12) * 32 // 255 - 23
        local_size = size
        if size > max_local:
            local_size = min_local + (size - min_local) % (self._page_size - 4)
            local_size = local_size if local_size <= max_local else min_local
        payload = bytearray(page[offset : offset + local_size])
        next_page = int.from_bytes(page[offset + local_size : offset + local_size + 4])
        while len(payload) < size:
            if size <= max_local or next_page in self._visited:
                raise ValueError("the payload is truncated")
            overflow = self._get_page(next_page)
            self._visited.add(next_page)
            next_page = int.from_bytes(overflow[:4])
            payload += overflow[4:]
        return bytes(payload[:size])


def _parse_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return int.from_bytes((value << 8 | data[offset + 8]).to_bytes(8), signed=True), offset + 9


def _parse_record(payload: bytes) -> list[Any]:
    header_size, offset = _parse_varint(payload, 0)
    values: list[Any] = []
    start = header_size
    while offset < header_size:
        serial_type, offset = _parse_varint(payload, offset)
        if serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
            continue
        size = 8 if serial_type == 7 else _INTEGER_SIZES.get(serial_type, (serial_type - 12) // 2)
        if len(data := payload[start : start + size]) != size:
            raise ValueError(f"serial type {serial_type} does not fit the payload")
        start += size
        if serial_type >= 12:
            values.append(data.decode("utf-8", "surrogateescape") if serial_type % 2 else data)
        else:
            values.append(struct.unpack(">d", data)[0] if serial_type == 7 else int.from_bytes(data, signed=True))
    return values
