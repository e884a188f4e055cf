"""Opening the groups and arrays of an untrusted local Zarr store. Only an OME-Zarr source imports this module."""

import math
from pathlib import Path
from typing import Any

import zarr
from zarr.errors import ContainsArrayError
from zarr.storage import LocalStore

from segstudio.core.errors import ImageError

_MAX_CHUNK_BYTES = 2**30
# Zarr 2 takes any numcodecs codec, including those that deserialise objects.
_ALLOWED_ZARR_2_CODECS = (
    *("blosc", "zlib", "gzip", "bz2", "lzma", "zstd", "lz4"),
    *("delta", "shuffle", "bitround", "quantize", "fixedscaleoffset", "packbits"),
    *("crc32", "crc32c", "adler32", "fletcher32"),
)


class _ConfinedStore(LocalStore):
    """A local store that reads only regular files below its `root`, which must be a resolved path."""

    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        self._check_key(key)
        return await super().get(key, *arguments, **options)

    def get_sync(self, key: str, *arguments: Any, **options: Any) -> Any:
        self._check_key(key)
        return super().get_sync(key, *arguments, **options)

    def _check_key(self, key: str) -> None:
        path = self.root / key
        if not path.resolve().is_relative_to(self.root):
            raise ImageError(f"Its entry {key} leads outside the store. Replace the link with a copy of its target.")
        if (path.exists() or path.is_symlink()) and not path.is_file():
            raise ImageError(f"Its entry {key} is not a regular file.")


class ZarrStore:
    """The read-only store in `directory`. Paths are relative to it."""

    def __init__(self, directory: Path) -> None:
        self._store = _ConfinedStore(directory.resolve(), read_only=True)
        self._format: Any = 3 if (directory / "zarr.json").exists() else 2

    def has_group(self, path: str) -> bool:
        return (self._store.root / path / ("zarr.json" if self._format == 3 else ".zgroup")).exists()

    def read_attributes(self, path: str) -> dict[str, Any]:
        """Return the OME attributes of the group `path`, which NGFF 0.5 nests under "ome"."""
        try:
            group = zarr.open_group(self._store, mode="r", path=path, zarr_format=self._format, use_consolidated=False)
        except ContainsArrayError:
            return {}
        attributes: dict[str, Any] = dict(group.attrs)
        return dict(attributes.get("ome", attributes))

    def open_array(self, path: str) -> Any:
        """Return the array `path`. Raise ImageError if its dtype, a codec or its chunk size is unsupported."""
        array: Any = zarr.open_array(self._store, mode="r", path=path, zarr_format=self._format)
        if array.dtype.kind not in "buif":
            raise ImageError(f"Its array {path} must have a bool, integer or floating-point dtype, not {array.dtype}.")
        for codec in (*array.filters, *array.compressors) if self._format == 2 else ():
            if codec.codec_id not in _ALLOWED_ZARR_2_CODECS:
                raise ImageError(f"Its array {path} uses the codec {codec.codec_id}, which SegStudio does not run.")
        if not (array.size and 0 < math.prod(array.chunks) * array.dtype.itemsize <= _MAX_CHUNK_BYTES):
            raise ImageError(
                f"Its array {path} must be non-empty, with chunks of at most {_MAX_CHUNK_BYTES // 2**30} GiB; "
                f"got shape={array.shape}, chunks={array.chunks}."
            )
        return array
