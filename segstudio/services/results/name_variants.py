"""Reversing the changes that annotation programs make to an image's path and file name."""

import re
from urllib.parse import unquote

from segstudio.io.annotations.split_names import parse_split_name
from segstudio.io.labels.naming import IMAGEJ_PREFIX_PATTERN

type PathParts = tuple[str, ...]
"""The case-folded components of a path."""

# Only known image suffixes are stripped, so that cell.001 does not match cell.jpg.
_IMAGE_SUFFIX = r"(?:avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|png|p[gp]m|tiff?|webp)"
_IMAGE_SUFFIX_PATTERN = re.compile(rf"(\.ome)?\.{_IMAGE_SUFFIX}$", re.IGNORECASE)
_LAYOUT_DIRECTORY_PATTERN = re.compile(r"images?|imgs?|jpegimages|data|obj_[a-z]+_data")
_LOCAL_FILE_PATTERN = re.compile(r"local-files(?:/?\?d=|/)([^&]+)")
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+-]{1,15}://[^/]*/([^?#]+)", re.IGNORECASE)
_UPLOAD_PATTERN = re.compile(r"(?:^|/)upload/(?:\d+/)?([^/]+)$")
_ORIGINAL_NAME_PATTERNS = (
    # Label Studio prepends eight hexadecimal digits. A date or a zero-padded counter is part of the name.
    re.compile(r"(?!000\d{5}|(?:19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(?:-|__)(?P<stem>.+)"),
    # Roboflow moves the suffix into the stem, and appends a hash.
    re.compile(rf"(?P<stem>.+?)(?:_(?P<suffix>{_IMAGE_SUFFIX}))?\.rf\.[0-9a-z]{{6,}}(?:\.\w+)?", re.IGNORECASE),
    # ImageJ prepends this to the title of the image that Analyze Particles reads.
    re.compile(rf"{IMAGEJ_PREFIX_PATTERN.pattern}(?P<stem>.+)"),
)
_MAX_FILE_NAME_LENGTH = 1000


def remove_image_suffix(name: str) -> str:
    """Return `name` without a known image suffix, such as `.jpg` or `.ome.tif`."""
    return _IMAGE_SUFFIX_PATTERN.sub("", name)


def remove_storage_prefixes(name: str) -> list[str]:
    """Return the paths that `name` may stand for: without a URL's host and query, an upload directory, or URL quoting.

    The directories of a URL or of Label Studio's local storage need not exist locally, so its file name is listed too.
    """
    path = name.replace("\\", "/")
    if storage_match := _LOCAL_FILE_PATTERN.search(path) or _UPLOAD_PATTERN.search(path) or _URL_PATTERN.match(path):
        path = unquote(storage_match[1]).replace("\\", "/")
        return [path, path.rpartition("/")[2]]
    return [path, unquote(path).replace("\\", "/")]


def restore_original_names(path: str) -> list[str]:
    """Return `path` after each successive removal of a program's prefix or hash from its file name."""
    directory, separator, file_name = path.rpartition("/")
    original_paths = []
    for pattern in _ORIGINAL_NAME_PATTERNS:
        if len(file_name) <= _MAX_FILE_NAME_LENGTH and (name_match := pattern.fullmatch(file_name)):
            file_name = ".".join(filter(None, name_match.groups()))
            original_paths.append(directory + separator + file_name)
    return original_paths


def parse_split_directory(name: str) -> str:
    """Return the split that the directory `name` states, "default" for CVAT's unsplit subset, and otherwise ""."""
    return name if name == "default" else parse_split_name(name)


def has_split_directory(parts: PathParts) -> bool:
    """Return whether a directory in `parts` names a split, such as "train" or "val2017"."""
    return any(map(parse_split_directory, parts[:-1]))


def remove_layout_directories(parts: PathParts) -> PathParts:
    """Return `parts` without generic directories such as "images", and with "valid" or "val2017" reduced to "val"."""
    directories = (
        parse_split_directory(directory) or directory
        for directory in parts[:-1]
        if not _LAYOUT_DIRECTORY_PATTERN.fullmatch(directory)
    )
    return *directories, *parts[-1:]


def remove_split_directories(parts: PathParts) -> PathParts:
    """Return `parts` without generic directories and without those that name a split."""
    directories = remove_layout_directories(parts)[:-1]
    return *(directory for directory in directories if not parse_split_directory(directory)), *parts[-1:]


def normalize_separators(parts: PathParts) -> PathParts:
    """Return `parts` without generic directories, and with one hyphen for each run of punctuation in the file name.

    Label Studio and Roboflow replace the spaces and the punctuation in the name of an uploaded file.
    """
    file_names = (re.sub(r"[\W_]+", "-", file_name).strip("-") for file_name in parts[-1:])
    return *remove_layout_directories(parts)[:-1], *file_names
