"""A plug-in reader for 8-bit binary PGM files without comments."""

import numpy as np

from segstudio.plugins import Image, ImageHeader, ImageReader, SingleLevelSource


class PgmSource(SingleLevelSource):
    def __init__(self, file):
        _magic, size, _max_value = (file.readline() for _ in range(3))
        self._file = file
        self._data_offset = file.tell()
        self._header = ImageHeader(*map(int, size.split()), pixel_bytes=1)

    def read_header(self, index=0):
        return self._header

    def decode_plane(self, index):
        self._file.seek(self._data_offset)
        return Image(np.frombuffer(self._file.read(), np.uint8).reshape(self._header.shape))


READER = ImageReader("PGM", (".pgm",), lambda _path, prefix: prefix.startswith(b"P5\n"), PgmSource, (".pgm",))
