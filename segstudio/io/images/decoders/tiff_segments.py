"""Decoding a box of one TIFF page from only the tiles or strips that it overlaps."""

import math
from itertools import product
from typing import Any

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.image import check_plane_size
from segstudio.core.image_source import PixelBox

_READ_BUFFER_BYTES = 16 * 2**20


def check_page_complete(page: Any) -> None:
    """Raise EOFError if a tile or strip of `page` is unlisted or ends past its file. tifffile would leave it blank."""
    keyframe = page.keyframe
    offsets, byte_counts = page.dataoffsets, page.databytecounts
    if not keyframe.is_contiguous and min(len(offsets), len(byte_counts)) < math.prod(keyframe.chunked):
        raise EOFError("its table of tiles or strips is incomplete")
    if max(map(sum, zip(offsets, byte_counts, strict=True))) > page.parent.filehandle.size:
        raise EOFError("its pixel data is truncated")


def get_segment_shape(keyframe: Any) -> tuple[int, int]:
    """Return the (height, width) of a tile or strip of `keyframe`."""
    if keyframe.is_tiled:
        return keyframe.tilelength, keyframe.tilewidth
    return keyframe.rowsperstrip, keyframe.imagewidth


def read_segment_box(page: Any, box: PixelBox, out: Array) -> None:
    """Decode `box` of `page` into `out`, of shape (separate samples, depth, height, width, interleaved samples).

    The file is locked only while bytes are read, so threads decode in parallel. A tile of no bytes, as in a sparse
    file, has the page's no-data value.
    """
    keyframe = page.keyframe
    left, top, right, bottom = box
    height, width = get_segment_shape(keyframe)
    check_plane_size(width, height, keyframe.tiledepth * out.shape[4] * out.itemsize)
    row_count, column_count = -(-keyframe.imagelength // height), -(-keyframe.imagewidth // width)
    layer_count = out.shape[0] * -(-keyframe.imagedepth // keyframe.tiledepth)
    indices = [
        (layer * row_count + row) * column_count + column
        for layer, row, column in product(
            range(layer_count), range(top // height, -(-bottom // height)), range(left // width, -(-right // width))
        )
    ]
    file = page.parent.filehandle
    with file.lock:
        decode = keyframe.decode
    segments = file.read_segments(
        [page.dataoffsets[index] for index in indices],
        [page.databytecounts[index] for index in indices],
        indices,
        buffersize=_READ_BUFFER_BYTES,
    )
    for data, index in segments:
        segment, (sample, z, y, x, _), shape = decode(
            data, index, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader
        )
        y0, y1, x0, x1 = max(y, top), min(y + height, bottom), max(x, left), min(x + width, right)
        target = out[sample, z : z + shape[0], y0 - top : y1 - top, x0 - left : x1 - left]
        if segment is None:
            target.fill(keyframe.nodata)
        else:
            source = segment[: len(target), y0 - y : y1 - y, x0 - x : x1 - x]
            np.copyto(target, source.reshape(target.shape))


def read_raw_box(keyframe: Any, file: Any, offset: int, box: PixelBox, out: Array) -> None:
    """Read `box` into `out`, as `read_segment_box` does, from an uncompressed page at `offset` in the handle `file`."""
    left, top, right, bottom = box
    row_shape = keyframe.shaped[3:]
    row_bytes = math.prod(row_shape) * out.itemsize
    if offset + keyframe.nbytes > file.size:
        raise EOFError("its pixel data is truncated")
    dtype = keyframe.parent.byteorder + keyframe.dtype.char
    row_step = max(_READ_BUFFER_BYTES // row_bytes, 1)
    for layer_index, layer in enumerate(out.reshape(-1, *out.shape[2:])):
        for row in range(top, bottom, row_step):
            target = layer[row - top : row - top + row_step]
            with file.lock:
                file.seek(offset + (layer_index * keyframe.imagelength + row) * row_bytes)
                rows = file.read_array(dtype, len(target) * math.prod(row_shape))
            target[:] = rows.reshape(-1, *row_shape)[:, left:right]
