"""Writing a label image of any size as a tiled, pyramidal OME-TIFF, from the spans of its objects."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np

from segstudio.core.arrays import Array, concatenate_ranges
from segstudio.core.pixel_size import PixelSize, get_unit_ratio

TILE_SIDE = 512


def write_label_pyramid(
    path: Path,
    shape: tuple[int, int],
    pixel_size: PixelSize | None,
    bands: Iterable[Array],
    report_progress: Callable[[float], None],
) -> None:
    """Write uint32 labels of `shape` to `path`, with levels that each keep every second row and column.

    Each of `bands` holds the spans (4, N) of the next TILE_SIDE rows, as y, start, stop and label. Memory is bounded by
    one band: the spans of the next level are kept in a temporary file.
    """
    import tifffile

    shapes = [shape]
    while max(shapes[-1]) > TILE_SIDE:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    band_counts = [-(-height // TILE_SIDE) for height, _ in shapes]
    metadata: dict[str, Any] = {"axes": "YX"}
    if pixel_size and (ratio := get_unit_ratio(pixel_size.unit, "µm")):
        metadata |= {"PhysicalSizeX": pixel_size.x * ratio, "PhysicalSizeY": pixel_size.y * ratio}

    def encode_level(level: int, bands: Iterable[Array], spill_file: IO[bytes]) -> Iterator[bytes]:
        for index, spans in enumerate(bands):
            report_progress(1 - 4.0**-level * (1 - 0.75 * index / band_counts[level]))
            np.save(spill_file, _halve_spans(spans))
            yield from _encode_band(spans, shapes[level][1])

    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as writer, ExitStack() as stack:
        for level, level_shape in enumerate(shapes):
            spill_file = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
            options: dict[str, Any] = (
                {"subfiletype": 1} if level else {"subifds": len(shapes) - 1, "metadata": metadata}
            )
            writer.write(
                encode_level(level, bands, spill_file),
                shape=level_shape,
                dtype=np.uint32,
                photometric="minisblack",
                tile=(TILE_SIDE, TILE_SIDE),
                compression="zlib",
                software="SegStudio",
                **options,
            )
            bands = _read_halved_bands(spill_file, band_counts[level])


def _halve_spans(spans: Array) -> Array:
    """Return the spans of the even rows and columns of `spans`."""
    ys, starts, stops, labels = spans[:, spans[0] & 1 == 0]
    halved = np.array([ys >> 1, (starts + 1) >> 1, (stops + 1) >> 1, labels], np.int32)
    return halved[:, halved[1] < halved[2]]


def _read_halved_bands(spill_file: IO[bytes], count: int) -> Iterator[Array]:
    """Yield the `count` arrays in `spill_file`, joined in pairs."""
    spill_file.seek(0)
    for index in range(0, count, 2):
        yield np.hstack([np.load(spill_file) for _ in range(min(2, count - index))])


def _encode_band(spans: Array, width: int) -> Iterator[bytes]:
    """Yield the compressed tiles of one band of `width` pixels."""
    first_columns, stop_columns = spans[1] // TILE_SIDE, (spans[2] - 1) // TILE_SIDE + 1
    columns = concatenate_ranges(first_columns, stop_columns)
    order = np.argsort(columns, kind="stable")
    span_indices = np.arange(spans.shape[1]).repeat(stop_columns - first_columns)[order]
    column_count = -(-width // TILE_SIDE)
    offsets = columns[order].searchsorted(np.arange(column_count + 1))
    empty_tile = None
    for column in range(column_count):
        ys, starts, stops, labels = spans[:, span_indices[offsets[column] : offsets[column + 1]]]
        if len(ys) or empty_tile is None:
            starts, stops = (
                ys % TILE_SIDE * TILE_SIDE + (xs - column * TILE_SIDE).clip(0, TILE_SIDE) for xs in (starts, stops)
            )
            tile = np.zeros(TILE_SIDE**2, np.uint32)
            tile[concatenate_ranges(starts, stops)] = labels.repeat(stops - starts)
            content = bytes(imagecodecs.deflate_encode(tile, level=1))
            empty_tile = empty_tile if len(ys) else content
            yield content
        else:
            yield empty_tile
