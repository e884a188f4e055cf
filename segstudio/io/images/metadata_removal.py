"""Removing personal metadata from JPEG and PNG files without decoding them.

Both functions keep only the parts that a decoder needs, so an unknown kind of metadata is removed too.
"""

import re

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
# Inside entropy-coded data, 0xFF is followed only by a stuffed zero, a restart marker or another fill byte.
_JPEG_MARKER_PATTERN = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_START_OF_SCAN = 0xDA
_JFIF_HEADER_BYTES = 12
_COLOUR_SEGMENT_PREFIXES = {0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE}

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_RETAINED_PNG_CHUNKS = {b"IHDR", b"IDAT", b"IEND", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"pHYs"}
_PNG_DEPTH_AND_COLOUR_TYPE = slice(24, 26)
_8_BIT_GREY_OR_RGB = (b"\x08\x00", b"\x08\x02")


def strip_jpeg_metadata(data: bytes) -> bytes | None:
    """Return the JPEG `data` with its colour profile, but without other metadata, thumbnails or appended images.

    Return None unless `data` is a complete 8-bit grey or RGB JPEG.
    """
    if not data.startswith(_JPEG_START):
        return None
    parts = [_JPEG_START]
    position = len(_JPEG_START)
    is_in_scan = False
    while match := _JPEG_MARKER_PATTERN.search(data, position):
        if is_in_scan:
            parts.append(data[position : match.start()])
        if match[0] == _JPEG_END:
            return b"".join([*parts, _JPEG_END])
        marker = match[0][1]
        position = match.end() + max(int.from_bytes(data[match.end() : match.end() + 2]), 2)
        payload = data[match.end() + 2 : position]
        is_in_scan = marker == _START_OF_SCAN
        is_frame_header = 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC)
        if is_frame_header and payload[:1] + payload[5:6] not in (b"\x08\x01", b"\x08\x03"):
            return None
        if marker == 0xE0 and payload.startswith(b"JFIF\0"):
            # The two last bytes give the thumbnail a size of 0 × 0.
            parts.append(b"\xff\xe0\x00\x10" + payload[:_JFIF_HEADER_BYTES].ljust(_JFIF_HEADER_BYTES + 2, b"\0"))
        elif marker not in _METADATA_MARKERS or payload.startswith(_COLOUR_SEGMENT_PREFIXES.get(marker, ())):
            parts.append(data[match.start() : position])
    return None


def strip_png_metadata(data: bytes) -> bytes | None:
    """Return the PNG `data` with its colour information and resolution, but without EXIF, text or other chunks.

    Return None unless `data` is a complete 8-bit grey or RGB PNG.
    """
    if not data.startswith(_PNG_SIGNATURE) or data[_PNG_DEPTH_AND_COLOUR_TYPE] not in _8_BIT_GREY_OR_RGB:
        return None
    parts = [_PNG_SIGNATURE]
    position = len(_PNG_SIGNATURE)
    while chunk_type := data[position + 4 : position + 8]:
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if chunk_type in _RETAINED_PNG_CHUNKS:
            parts.append(data[position:end])
        if chunk_type == b"IEND":
            return b"".join(parts)
        position = end
    return None
