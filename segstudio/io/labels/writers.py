"""Writing label images, CSV tables and rendered images, and reading back the metadata written with them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import msgspec
import numpy as np
from PIL import Image, PngImagePlugin

from segstudio.core.arrays import Array, Bytes, Ints, Table
from segstudio.core.errors import ExportError
from segstudio.core.palette import get_distinct_colours
from segstudio.core.pixel_size import PixelSize
from segstudio.core.process_setup import silence_decoder_logs
from segstudio.core.safe_reading import open_regular_file

MAX_PNG_LABEL = 65_535

_SOFTWARE = "SegStudio"
_LEGEND_KEY, _LEGEND_TAG = "SegStudio classes", 65_100
_ROWS_PER_CHUNK = 10_000


def write_label_png(file: BinaryIO, labels: Ints, legend: str = "", palette: Sequence[int] = ()) -> None:
    """Write (H, W) `labels` as a greyscale PNG, of 8 bits if they fit or else 16. Raise ExportError above 65,535.

    `legend` is stored as text metadata. An 8-bit file gets `palette`, the 0xRRGGBB colours from label 0, if it is set.
    """
    max_label = int(labels.max())
    if max_label > MAX_PNG_LABEL:
        raise ExportError(f"PNG holds labels up to 65,535, and this result reaches {max_label:,}. Export it as tiff.")
    pillow_image = Image.fromarray(labels.astype(np.uint8 if max_label <= 255 else np.uint16))
    if palette and max_label <= 255:
        pillow_image.putpalette(b"".join(colour.to_bytes(3) for colour in palette))
    _save_png(file, pillow_image, 3, legend)


def create_palette(colours: Mapping[int, int]) -> list[int]:
    """Return 256 colours as 0xRRGGBB: black for label 0, then those in `colours` by label, or else distinct ones."""
    defaults = enumerate(get_distinct_colours(np.arange(1, 256)).tolist(), 1)
    return [0, *(colours.get(label, int.from_bytes(bytes(colour))) for label, colour in defaults)]


def write_label_tiff(file: BinaryIO, labels: Ints, pixel_size: PixelSize | None, legend: str = "") -> None:
    """Write (H, W) `labels` as a 32-bit TIFF, with `legend` in a private tag.

    `pixel_size` is stored in ImageJ's format, which allows any unit.
    """
    import tifffile

    description = f"ImageJ=1.11a\nunit={escape_imagej_unit(pixel_size)}\n" if pixel_size else None
    resolution = (1 / pixel_size.x, 1 / pixel_size.y) if pixel_size else None
    tifffile.imwrite(
        file,
        labels.view(np.uint32),
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 3},
        resolution=resolution,
        resolutionunit="none",
        description=description,
        software=_SOFTWARE,
        metadata=None,
        extratags=[(_LEGEND_TAG, "s", 0, legend, True)] if legend else [],
    )


def escape_imagej_unit(pixel_size: PixelSize) -> str:
    """Return the unit of `pixel_size` in the ASCII form that ImageJ's TIFF description uses."""
    return "".join(char if char.isascii() and char.isprintable() else f"\\u{ord(char):04X}" for char in pixel_size.unit)


def write_label_npy(file: BinaryIO, labels: Ints) -> None:
    """Write `labels` to `file` in the `.npy` format."""
    np.save(file, labels, allow_pickle=False)


def write_table(file: BinaryIO, table: Table, delimiter: str = ",") -> None:
    """Write `table` to `file` as CSV with a header row. NaN and None are empty cells, and no text is a formula."""
    file.write(encode_csv_rows([map(escape_csv_cell, table)], delimiter))
    write_table_rows(file, table, delimiter)


def write_table_rows(file: BinaryIO, table: Table, delimiter: str = ",") -> None:
    """Write the rows of `table` as `write_table` does, without the header."""
    for start in range(0, len(next(iter(table.values()))), _ROWS_PER_CHUNK):
        columns = (_encode_cells(column[start : start + _ROWS_PER_CHUNK], delimiter) for column in table.values())
        # As in the csv module, a row of one empty cell is quoted, so that it is not a blank line.
        rows = [row or b'""' for row in map(delimiter.encode().join, zip(*columns, strict=True))]
        file.write(b"\r\n".join([*rows, b""]))


def _encode_cells(column: Array, delimiter: str) -> list[bytes]:
    """Return the text that the csv module writes for each value of the non-empty `column`, and b"" for NaN."""
    if column.dtype.kind not in "iuf":
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter)
        writer.writerows((escape_csv_cell(value), "") for value in column.tolist())
        return [line.removesuffix(f"{delimiter}\r\n").encode(errors="replace") for line in lines]
    # msgspec formats floats several times faster than `repr`, and identically where that uses no exponent.
    values = column.tolist()
    cells = msgspec.json.encode(values)[1:-1].split(b",")
    if column.dtype.kind == "f":
        magnitudes = np.abs(column, dtype=np.float64)
        for index in np.flatnonzero(~((magnitudes >= 1e-4) & (magnitudes < 1e16) | (magnitudes == 0))).tolist():
            cells[index] = repr(values[index]).encode().replace(b"nan", b"")
    return cells


def write_colour_png(file: BinaryIO, colours: Bytes) -> None:
    """Write the (H, W, 3 or 4) uint8 image `colours` to `file` as a PNG."""
    _save_png(file, Image.fromarray(colours), compression=1)


def encode_csv_rows(rows: Iterable[Iterable[object]], delimiter: str = ",") -> bytes:
    """Return `rows` as UTF-8 CSV lines."""
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue().encode(errors="replace")


def escape_csv_cell(value: object) -> object:
    """Prefix `value` with an apostrophe if it is text that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def read_legend(path: Path) -> str:
    """Return the legend that SegStudio stored in the label image `path`, or an empty string."""
    return _read_label_metadata(path).get(_LEGEND_KEY, "")


def is_method_result(path: Path) -> bool:
    """Return whether SegStudio wrote the label image `path` from a method's regions. One of objects has a legend."""
    metadata = _read_label_metadata(path)
    return metadata.get("Software") == _SOFTWARE and not metadata.get(_LEGEND_KEY)


def read_png_palette(path: Path) -> list[int]:
    """Return the palette of `path` as 0xRRGGBB colours, or an empty list if it is not a readable palette PNG."""
    with suppress(OSError, SyntaxError, ValueError), open_regular_file(path) as file:
        pillow_image = PngImagePlugin.PngImageFile(file)
        if pillow_image.mode == "P" and pillow_image.palette:
            return [int.from_bytes(colour) for colour in batched(pillow_image.palette.palette, 3, strict=False)]
    return []


def is_segstudio_png(path: Path) -> bool:
    """Return whether `path` is a readable PNG that SegStudio wrote."""
    return _read_png_metadata(path).get("Software") == _SOFTWARE


def is_foreign_png(path: Path) -> bool:
    """Return whether `path` is a PNG that another program wrote, such as a user's ground truth."""
    return _read_png_metadata(path, {"Software": _SOFTWARE}).get("Software") != _SOFTWARE


def _read_label_metadata(path: Path) -> dict[Any, Any]:
    """Return the metadata of the PNG `path`, or the software and legend of a TIFF that SegStudio wrote."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return _read_png_metadata(path)
    import tifffile

    silence_decoder_logs()
    with suppress(tifffile.TiffFileError, IndexError, OSError), tifffile.TiffFile(path) as tiff:
        if (page := tiff.pages.first).software == _SOFTWARE:
            return {"Software": _SOFTWARE, _LEGEND_KEY: str(page.tags.valueof(_LEGEND_TAG, ""))}
    return {}


def _read_png_metadata(path: Path, default: dict[Any, Any] | None = None) -> dict[Any, Any]:
    """Return the metadata of the PNG `path`, or `default` if it is not a readable PNG."""
    try:
        with PngImagePlugin.PngImageFile(path) as pillow_image:
            return pillow_image.info
    except OSError, SyntaxError, ValueError:
        return default or {}


def _save_png(file: BinaryIO, pillow_image: Image.Image, compression: int, legend: str = "") -> None:
    info = PngImagePlugin.PngInfo()
    info.add_text("Software", _SOFTWARE)
    if legend:
        info.add_text(_LEGEND_KEY, legend)
    pillow_image.save(file, "PNG", pnginfo=info, compress_level=compression)
