"""Format-aware mutations of valid files, and encoders for the binary formats.

Each `mutate_*` function draws from `random`, a `random.Random`, and returns the corrupted content.
"""

import io
import json
import math
import re
import struct
import zipfile
import zlib

import numpy as np

INTEGERS = (0, 1, -1, 2, 7, 255, 256, 65_536, 10**7, 2**31 - 1, 2**31, -(2**31), 2**32, 2**63 - 1, -(2**63), 10**30)
FLOATS = (0.5, -0.5, 1e-320, 1e9, 1e38, 1e308, -1e308, math.nan, math.inf, -math.inf)
STRINGS = ("", " ", "x", "7", "nan", "a\0b", "~\0", "a\nb", "\udc80", "\ud800", "猫", "../x.png", "x" * 300, "9" * 5000)
JSON_VALUES = (*INTEGERS, *FLOATS, *STRINGS, None, True, False, [], {}, [[]], [None], [1, 2], {"x": 1}, 10**400)

_NESTING_PLACEHOLDER = "\N{SNOWMAN}"
_TOKENS = (
    *map(str, (*INTEGERS, *FLOATS)),
    *("", '""', "true", "[]", "{}", "[1, 2]", "#", ":", "=", "\n", "\0", "1979-05-27", '"~\\u0000"', "&a [*a]", "*a"),
    *("9" * 5000, "0x" + "f" * 5000, "[" * 2000, "[" * 300 + "]" * 300, "{a=" * 2000, "a." * 2000 + "a", "x" * 300),
)
_DTYPES = ("?", "u1", "i1", ">i2", "i8", "u8", "f2", "f4", "f8", "c8", "S3", "U2", "M8[s]", [("a", "i4")])


def mutate_bytes(random, content):
    """Flip, overwrite, truncate, delete or repeat bytes of `content`, mostly near the header."""
    data = bytearray(content)
    for _ in range(random.choice((1, 1, 2, 6))):
        offset = random.randrange(min(len(data), random.choice((64, 400, 10**9))) or 1)
        length = random.randint(1, 40)
        match random.randrange(8):
            case 0 | 1 | 2 if data:
                data[offset] ^= 1 << random.randrange(8)
            case 3 | 4:
                width, byte_order = random.choice((1, 2, 4)), random.choice(("big", "little"))
                offset -= offset % width
                data[offset : offset + width] = (random.choice(INTEGERS) % 256**width).to_bytes(width, byte_order)
            case 5:
                del data[offset:]
            case 6:
                del data[offset : offset + length]
            case _:
                data[offset:offset] = data[offset : offset + length] * random.choice((1, 50))
    return bytes(data)


def mutate_text(random, content):
    """Replace up to three tokens of the text `content` with boundary values or with its other tokens."""
    tokens = re.split(r'("[^"]*"|[-\w.]+)', content.decode(errors="replace"))
    for _ in range(random.choice((1, 1, 3))):
        index = random.randrange(len(tokens)) | (len(tokens) > 1 and random.random() < 0.8)
        tokens[index % len(tokens)] = random.choice(_TOKENS if random.random() < 0.7 else tokens)
    return "".join(tokens).encode()


def mutate_json(random, content, values=JSON_VALUES):
    """Delete, nest, repeat or replace up to three nodes of the JSON `content`, drawing replacements from `values`."""
    root = [json.loads(content)]
    for _ in range(random.choice((1, 1, 3))):
        parent, key = root, 0
        while isinstance(child := parent[key], dict | list) and child and random.random() < 0.9:
            parent = child
            key = random.choice(list(child) if isinstance(child, dict) else range(len(child)))
        match random.randrange(10):
            case 0 if parent is not root:
                del parent[key]
            case 1:
                parent[key] = [child]
            case 2 if isinstance(child, list):
                parent[key] = child * 20
            case 3:
                parent[key] = _NESTING_PLACEHOLDER
            case 4 if isinstance(child, str) and values is JSON_VALUES:
                parent[key] = mutate_bytes(random, child.encode(errors="replace")).decode("latin-1")
            case _:
                parent[key] = json.loads(json.dumps(random.choice(values)))
    depth = random.choice((40, 900, 100_000))
    return json.dumps(root[0]).replace(json.dumps(_NESTING_PLACEHOLDER), "[" * depth + "]" * depth).encode()


def mutate_array(random, array):
    """Return `array` with another dtype, shape or scale, or with one element set to a boundary value."""
    with np.errstate(all="ignore"):
        match random.randrange(6):
            case 0:
                return array.astype(random.choice(_DTYPES))
            case 1:
                flat = array.ravel()
                return random.choice((flat, flat[1:], flat[:0], array[..., None], array.T, np.array(7), flat.repeat(2)))
            case 2:
                return array * np.array(random.choice((0, -1, 100, 10**6, *FLOATS)))
            case _:
                value = np.array(random.choice((*INTEGERS[:-1], *FLOATS)))
                mutated = array.astype(random.choice((array.dtype, value.dtype)))
                mutated.flat[random.randrange(array.size)] = value.astype(mutated.dtype)
                return mutated


def mutate_npy(random, content):
    """Replace the header of the .npy `content`, or mutate its array."""
    if random.random() < 0.2:
        shape = tuple(random.choices(INTEGERS, k=random.randint(1, 3)))
        header = {"descr": random.choice(("<i4", "|V0", "|S0", "|O")), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
        return file.getvalue() + content[128:]
    np.save(file := io.BytesIO(), mutate_array(random, np.load(io.BytesIO(content))))
    return file.getvalue()


def mutate_zip(random, content):
    """Mutate or remove one member of the ZIP `content`, keeping the checksums valid."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice(list(members))
    members[name] = mutate_file(random, name, members[name])
    if random.random() < 0.1:
        del members[name]
    return encode_zip(members)


def mutate_png(random, content):
    """Mutate one chunk of the PNG `content`, keeping its checksum valid."""
    chunks, offset = [], 8
    while offset < len(content):
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        chunks.append([chunk_type, content[offset + 8 : offset + 8 + length]])
        offset += length + 12
    chunk = random.choice(chunks)
    is_compressed = chunk[0] == b"IDAT"
    chunk[1] = (
        zlib.compress(mutate_bytes(random, zlib.decompress(chunk[1])))
        if is_compressed
        else mutate_bytes(random, chunk[1])
    )
    return encode_png_chunks(chunks)


def mutate_mat(random, content):
    """Mutate the MAT-file `content` after its header. A compressed element is mutated before recompression."""
    if content[128] != 15:
        return content[:128] + mutate_bytes(random, content[128:])
    return content[:128] + encode_compressed_mat_element([mutate_bytes(random, zlib.decompress(content[136:]))])


_MUTATORS_BY_SUFFIX = {
    **dict.fromkeys(("json", "geojson", "segstudio-export"), mutate_json),
    **dict.fromkeys(("txt", "yaml", "toml", "xml"), mutate_text),
    **dict.fromkeys(("zip", "npz"), mutate_zip),
    "npy": mutate_npy,
    "png": mutate_png,
    "mat": mutate_mat,
}


def mutate_file(random, name, content):
    """Mutate `content` by the format that the suffix of `name` implies or, a quarter of the time, as raw bytes."""
    mutate = _MUTATORS_BY_SUFFIX.get(name.rpartition(".")[2], mutate_bytes)
    return (mutate if random.random() < 0.75 else mutate_bytes)(random, content)


def encode_zip(members, compression=zipfile.ZIP_STORED):
    """Return a ZIP archive of `members`, a mapping from name to content."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def compress_chunks(chunks):
    """Return one zlib stream of the byte strings in `chunks`."""
    compressor = zlib.compressobj()
    return b"".join([*map(compressor.compress, chunks), compressor.flush()])


def encode_compressed_mat_element(chunks):
    """Return a compressed MAT-file data element that contains `chunks`."""
    return struct.pack("<II", 15, len(compressed := compress_chunks(chunks))) + compressed


def encode_png_chunks(chunks):
    """Return a PNG file of `chunks`, a sequence of (type, data) pairs."""
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)
        for chunk_type, data in chunks
    )
