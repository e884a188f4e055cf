"""Reading untrusted zip and NumPy archives with bounded memory, whatever sizes they declare."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, Literal

import numpy as np

from segstudio.core.arrays import Array

_ENCRYPTED_FLAG = 1


def read_zip_members(archive: zipfile.ZipFile, members: Sequence[zipfile.ZipInfo], max_bytes: int) -> list[bytes]:
    """Return the contents of `members` of `archive`. Raise ValueError above `max_bytes`, or if one is corrupt.

    Only stored and deflated members are accepted, and each is read by its declared length. With any other method,
    zipfile decompresses a member without a limit.
    """
    if sum(member.file_size for member in members) > max_bytes:
        raise ValueError(f"it unpacks to more than {max_bytes:,} bytes")
    contents = []
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is compressed by a method other than deflate")
        try:
            with archive.open(member) as stream:
                contents.append(stream.read(member.file_size))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            reason = "is encrypted" if member.flag_bits & _ENCRYPTED_FLAG else f"is corrupt: {error}"
            raise ValueError(f"{member.filename} {reason}") from None
    return contents


def read_npz_arrays(file: Path | BinaryIO, max_bytes: int) -> dict[str, Array]:
    """Return the arrays in the `.npz` `file` by name. Raise ValueError above `max_bytes`, or if one is not real."""
    with zipfile.ZipFile(file) as archive:
        contents = zip(archive.namelist(), read_zip_members(archive, archive.infolist(), max_bytes), strict=True)
    return {name.removesuffix(".npy"): parse_npy(content) for name, content in contents}


def read_npy_header(file: BinaryIO) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype[Any]]:
    """Return the shape, memory order and dtype from the header of the `.npy` `file`.

    Raise ValueError unless the dtype is real and no dimension is negative: NumPy divides by zero on a negative
    dimension with zero-size items.
    """
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    try:
        shape, is_fortran, dtype = read_header(file)
    except (TokenError, SyntaxError, TypeError, RecursionError) as error:  # The header is parsed as Python source.
        raise ValueError("the header of an array is malformed") from error
    if dtype.kind not in "biuf" or min(shape, default=0) < 0:
        raise ValueError(f"an array of {dtype} with the shape {shape} is not a valid array of real numbers")
    return shape, "F" if is_fortran else "C", dtype


def parse_npy(content: bytes) -> Array:
    """Return a view of the array in the `.npy` `content`. np.load would allocate whatever shape the header declares."""
    shape, order, dtype = read_npy_header(file := io.BytesIO(content))
    return np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order=order)
