"""Reading untrusted files and zlib streams without blocking and with bounded memory."""

import stat
import zlib
from collections.abc import Buffer
from io import BufferedReader
from pathlib import Path


class NotRegularFileError(OSError):
    """A path names a directory, a pipe or a device."""


class SizeLimitError(ValueError):
    """Decompressed data would exceed its size limit."""


def open_regular_file(path: Path) -> BufferedReader:
    """Open `path` for binary reading, or raise NotRegularFileError: a pipe or a device could block or never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise NotRegularFileError(f"{path} is not a regular file")
    return path.open("rb")


def decompress_zlib(data: Buffer, max_bytes: int) -> bytes:
    """Return the decompressed zlib stream `data`.

    Raise SizeLimitError as soon as it exceeds `max_bytes`, and ValueError if it is corrupt or truncated.
    """
    decompressor = zlib.decompressobj()
    try:
        content = decompressor.decompress(data, max_bytes + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if len(content) > max_bytes:
        raise SizeLimitError(f"the data decompresses to more than {max_bytes:,} bytes")
    if not decompressor.eof:
        raise ValueError("the compressed data is truncated")
    return content
