"""The image readers, built in and from the entry-point group `segstudio.image_readers`."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from segstudio.core.errors import ImageError
from segstudio.core.image_source import ImageReader, ImageSource
from segstudio.core.registry import Registry
from segstudio.io.images.decoders.heif import AvifSource, HeicSource
from segstudio.io.images.decoders.jpeg import JpegSource
from segstudio.io.images.decoders.ome_zarr import OME_ZARR_READER
from segstudio.io.images.decoders.pillow import open_bmp, open_gif, open_webp
from segstudio.io.images.decoders.png import PngSource
from segstudio.io.images.decoders.vendor.readers import (
    DICOM_SUFFIXES,
    create_opener,
    detect_dicom,
    detect_dicom_directory,
)
from segstudio.io.images.decoders.video.source import VideoSource

_SIGNATURE_BYTES = 48


def _create_detector(signature: bytes) -> Callable[[Path, bytes], bool]:
    """Return a `detect` function that matches the regular expression `signature` at the start of a file."""
    return lambda _path, prefix: bool(re.match(signature, prefix[:_SIGNATURE_BYTES], re.DOTALL))


def _detect_nd2(path: Path, prefix: bytes) -> bool:
    """Return whether a file is an ND2. One of the first version has the signature of JPEG 2000."""
    is_jpeg_2000 = prefix.startswith(b"\0\0\0\x0cjP  ")
    return prefix.startswith(b"\xda\xce\xbe\n") or (is_jpeg_2000 and path.suffix.lower() == ".nd2")


def _open_tiff(file: Any) -> ImageSource:
    from segstudio.io.images.decoders.tiff import TiffSource

    return TiffSource(file)


def _validate_reader(name: str, reader: object) -> ImageReader:
    if not isinstance(reader, ImageReader):
        raise TypeError(f"the entry point {name!r} must be an ImageReader, not {type(reader).__name__}")
    return reader


# Detection follows this order. AVIF comes before HEIC, because an AVIF file also has HEIC's generic brands.
# DICOM comes before TIFF, because its preamble may be a TIFF header.
_BUILT_IN_READERS = {
    "jpeg": ImageReader(
        "JPEG", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), _create_detector(rb"\xff\xd8\xff"), JpegSource
    ),
    "png": ImageReader("PNG", (".png", ".apng"), _create_detector(rb"\x89PNG"), PngSource, label_suffixes=(".png",)),
    "dicom": ImageReader(
        "DICOM",
        DICOM_SUFFIXES,
        detect_dicom,
        create_opener("dicom", "open_dicom_file"),
        detect_directory=lambda path: detect_dicom_directory(path, list_image_suffixes()),
        open_directory=create_opener("dicom", "open_dicom_directory"),
    ),
    "tiff": ImageReader(
        "TIFF",
        (".tif", ".tiff", ".btf", ".svs", ".ndpi", ".qptiff"),
        _create_detector(rb"II[*+]\0|MM\0[*+]"),
        _open_tiff,
        label_suffixes=(".tif", ".tiff"),
    ),
    "avif": ImageReader("AVIF", (".avif",), _create_detector(rb"....ftyp(....)*avi[fs]"), AvifSource),
    "heic": ImageReader(
        "HEIC",
        (".heic", ".heif", ".hif"),
        _create_detector(rb"....ftyp(....)*(hei[cxms]|hev[cxms]|m[is]f1)"),
        HeicSource,
    ),
    "webp": ImageReader("WebP", (".webp",), _create_detector(rb"RIFF....WEBP"), open_webp),
    "bmp": ImageReader(
        "BMP", (".bmp",), _create_detector(rb"BM.{12}[\x0c-\x7c]\0\0\0"), open_bmp, label_suffixes=(".bmp",)
    ),
    "gif": ImageReader("GIF", (".gif",), _create_detector(rb"GIF8[79]a"), open_gif, label_suffixes=(".gif",)),
    "czi": ImageReader("CZI", (".czi",), _create_detector(rb"ZISRAWFILE"), create_opener("czi", "CziSource")),
    "nd2": ImageReader("ND2", (".nd2",), _detect_nd2, create_opener("nikon", "Nd2Source")),
    "lif": ImageReader("LIF", (".lif",), _create_detector(rb"p\0\0\0....\*....<\0"), create_opener("lif", "LifSource")),
    "mp4": ImageReader(
        "MP4/MOV",
        (".mp4", ".m4v", ".mov"),
        _create_detector(rb"\0...(ftyp(?!crx )|moov|wide|free|skip)|....mdat"),
        VideoSource,
    ),
    "matroska": ImageReader("MKV/WebM", (".mkv", ".webm"), _create_detector(rb"\x1a\x45\xdf\xa3"), VideoSource),
    "avi": ImageReader("AVI", (".avi",), _create_detector(rb"RIFF....AVI "), VideoSource),
    "ome-zarr": OME_ZARR_READER,
}
_VIDEO_SUFFIXES = tuple(
    suffix for reader in _BUILT_IN_READERS.values() if reader.open_source is VideoSource for suffix in reader.suffixes
)
IMAGE_READERS = Registry("segstudio.image_readers", _BUILT_IN_READERS, _validate_reader)


def list_image_suffixes() -> tuple[str, ...]:
    """Return the file suffixes of all readers, including those of plug-ins."""
    return tuple(dict.fromkeys(suffix for reader in IMAGE_READERS.values() for suffix in reader.suffixes))


def has_video_suffix(name: str) -> bool:
    """Return whether the file name `name` ends in the suffix of a video format, in any case."""
    return name.lower().endswith(_VIDEO_SUFFIXES)


def detect_directory_reader(path: Path) -> ImageReader | None:
    """Return the first reader for which the directory `path` is one image, or None, also if it is unreadable."""
    for reader in IMAGE_READERS.values():
        with suppress(OSError):
            if reader.detect_directory and reader.detect_directory(path):
                return reader
    return None


def is_image_directory(path: Path) -> bool:
    """Return whether `path` is a directory that is one image, such as an OME-Zarr store. No pixels are read."""
    return path.is_dir() and detect_directory_reader(path) is not None


def is_ordinary_directory(path: Path) -> bool:
    """Return whether `path` is a directory that may hold images, and is not one itself."""
    return path.is_dir() and detect_directory_reader(path) is None


def is_image_present(path: Path) -> bool:
    """Return whether `path` is a file, or a directory that is one image."""
    return path.is_file() or is_image_directory(path)


def detect_reader(path: Path, prefix: bytes) -> ImageReader:
    """Return the first reader that detects the file `path`, which starts with `prefix`, or raise ImageError.

    Plug-ins are imported only if no built-in reader detects the file.
    """
    for readers in (IMAGE_READERS.built_in, IMAGE_READERS):
        for reader in readers.values():
            if reader.detect(path, prefix):
                return reader
    titles = ", ".join(reader.title for reader in IMAGE_READERS.values())
    raise ImageError(f"It is not an image in a format that SegStudio reads: {titles}.")
