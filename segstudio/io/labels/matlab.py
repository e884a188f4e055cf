"""Reading segmentations from MATLAB files up to version 7.

scipy.io.loadmat trusts the types, sizes and nesting depth that a file declares, and crashes the process if one of them
is corrupt.
"""

import io
import math
import struct
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.safe_reading import SizeLimitError, decompress_zlib

_HEADER_BYTES = 128
_MAX_BYTES = 256 * 2**20
_MAX_VALUES = 64_000_000
_MAX_ARRAYS = 1000
_STRUCT_HEADER_ELEMENTS = 5
"""The elements before a struct's fields: flags, shape, name, field name length and field names."""
_MATRIX, _COMPRESSED = 14, 15
_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CELL = 1
_STRUCT = 2
_NUMERIC = range(6, 16)
_COMPLEX = 0x800
_SIZE_REMEDY = "Save the labels as TIFF or .npy."


class _Element(NamedTuple):
    """A data element: its type code, its payload and the byte order of the file."""

    type_code: int
    data: memoryview
    byte_order: str

    @property
    def numbers(self) -> Array:
        return np.frombuffer(self.data, self.byte_order + _DTYPES[self.type_code])


class _Matrix(NamedTuple):
    """A parsed matrix element. `elements` are those after its flags, shape and name."""

    flags: int
    shape: tuple[int, ...]
    name: str
    elements: list[_Element]


def read_segmentations(file: BinaryIO) -> list[Array]:
    """Return the label arrays in the MAT `file`. Raise ImageError if it has none or exceeds the size limits.

    BSDS stores ground truth as a cell array of structs, and results as a cell array of matrices.
    """
    if len(content := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
        raise ImageError(f"It is larger than {_MAX_BYTES // 2**20} MiB. {_SIZE_REMEDY}")
    if 0 in content[:4]:
        return [_read_version_4(content)]
    byte_order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    if struct.unpack_from(f"{byte_order}H", content, _HEADER_BYTES - 4) == (0x200,):
        raise ImageError("It is a MATLAB 7.3 file. Save it again with the option -v7.")
    matrices = _parse_variables(memoryview(content)[_HEADER_BYTES:], byte_order)
    variables = {matrix.name: matrix for matrix in matrices if matrix.name}
    arrays = list(islice(_extract_segmentations(variables[_select_variable(list(variables))], True), _MAX_ARRAYS + 1))
    if not arrays:
        raise ImageError("It holds no segmentation.")
    if len(arrays) > _MAX_ARRAYS or sum(array.size for array in arrays) > _MAX_VALUES:
        raise ImageError(f"It has over {_MAX_ARRAYS:,} arrays or {_MAX_VALUES // 10**6} million values. {_SIZE_REMEDY}")
    return arrays


def _read_version_4(content: bytes) -> Array:
    """Return the matrix in the version 4 file `content`.

    SciPy is safe here: version 4 has only plain matrices, its parser is pure Python, and reading from memory bounds its
    allocations.
    """
    with IMPORT_LOCK:
        from scipy.io import loadmat

    with np.errstate(all="raise"):
        variables = loadmat(io.BytesIO(content))
    return np.asarray(variables[_select_variable(list(variables))])


def _select_variable(names: list[str]) -> str:
    """Return "groundTruth" if it is in `names`, or else the only name. Raise ImageError otherwise."""
    if "groundTruth" not in names and len(names) != 1:
        raise ImageError(
            f"It needs a variable groundTruth, or only one variable. It has: {', '.join(names) or 'none'}."
        )
    return "groundTruth" if "groundTruth" in names else names[0]


def _parse_variables(data: memoryview, byte_order: str) -> Iterator[_Matrix]:
    """Yield the top-level matrices in `data`, decompressing at most _MAX_BYTES in total."""
    remaining_bytes = _MAX_BYTES
    for element in _parse_elements(data, byte_order):
        if element.type_code == _COMPRESSED:
            try:
                decompressed = decompress_zlib(element.data, remaining_bytes)
            except SizeLimitError:
                raise ImageError(f"It unpacks to more than {_MAX_BYTES // 2**20} MiB. {_SIZE_REMEDY}") from None
            remaining_bytes -= len(decompressed)
            [element] = _parse_elements(memoryview(decompressed), byte_order)
        yield _parse_matrix(element)


def _parse_elements(data: memoryview, byte_order: str) -> list[_Element]:
    """Split `data` into its tagged data elements."""
    elements, offset = list[_Element](), 0
    while offset < len(data):
        type_code, length = struct.unpack_from(f"{byte_order}II", data, offset)
        start = offset + 8
        if type_code >> 16:  # In the small element format, up to 4 bytes of data are packed into the 8-byte tag.
            type_code, length, start = type_code & 0xFFFF, type_code >> 16, offset + 4
        if start + length > len(data):
            raise ValueError("it is truncated")
        if len(elements) >= _MAX_ARRAYS + _STRUCT_HEADER_ELEMENTS:
            raise ImageError(f"It has over {_MAX_ARRAYS:,} arrays. {_SIZE_REMEDY}")
        elements.append(_Element(type_code, data[start : start + length], byte_order))
        offset = start + length + (0 if type_code == _COMPRESSED else (offset - start - length) % 8)
    return elements


def _parse_matrix(element: _Element) -> _Matrix:
    if element.type_code != _MATRIX:
        raise ValueError("an array is missing")
    flags, shape, name, *elements = _parse_elements(element.data, element.byte_order)
    dimensions = tuple(shape.numbers[:32].tolist())
    return _Matrix(int(flags.numbers[0]), dimensions, str(name.data[:100], "latin-1"), elements)


def _extract_segmentations(matrix: _Matrix, is_variable: bool) -> Iterator[Array]:
    """Yield the label arrays in `matrix`. A cell array is accepted only if it `is_variable`, which bounds recursion."""
    array_class = matrix.flags & 0xFF
    if array_class == _CELL and is_variable:
        if len(matrix.elements) != math.prod(matrix.shape):
            raise ValueError("a cell is missing")
        for cell in matrix.elements:
            yield from _extract_segmentations(_parse_matrix(cell), False)
    elif array_class == _STRUCT:
        name_length, packed_names, *fields = matrix.elements
        names = np.frombuffer(packed_names.data, f"S{name_length.numbers[0]}")[: len(fields)].tolist()
        if b"Segmentation" not in names:
            raise ImageError("Its structs have no field Segmentation.")
        yield from (_read_values(_parse_matrix(field)) for field in fields[names.index(b"Segmentation") :: len(names)])
    else:
        yield _read_values(matrix)


def _read_values(matrix: _Matrix) -> Array:
    """Return the values of the real, dense `matrix`. Raise ValueError for any other class."""
    if matrix.flags & 0xFF not in _NUMERIC or matrix.flags & _COMPLEX:
        raise ValueError("it holds something other than a full matrix of real numbers")
    return matrix.elements[0].numbers.reshape(matrix.shape, order="F")
