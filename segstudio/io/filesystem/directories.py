"""Listing files in natural order, validating relative paths and hashing files."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from segstudio.core.errors import SegStudioError
from segstudio.core.safe_reading import open_regular_file
from segstudio.paths import OUTPUT_MARKER

# Includes the thumbnail, recycle bin and metadata directories of Synology, Windows and macOS zip files.
_HIDDEN_PREFIXES = (".", "@eaDir", "#recycle", "$RECYCLE.BIN", "__MACOSX")
# At the root of a volume, where only an administrator may list them.
_SYSTEM_DIRECTORIES = ("lost+found", "System Volume Information")
_MAX_NAME_LENGTH, _MAX_PATH_LENGTH = 255, 4000
_WINDOWS_RESERVED_NAME = re.compile(
    r'[<>:"|?*\0-\x1f]|[. ]$|^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)', re.I
)
_DIGITS = re.compile(r"(\d+)")


class UnreadableDirectoryError(SegStudioError):
    """A directory cannot be listed."""


type ListingErrorHandler = Callable[[UnreadableDirectoryError], None]


def is_valid_path(text: object) -> bool:
    """Return whether the stored value `text` is a string that the operating system accepts as a path."""
    try:
        if not isinstance(text, str) or not 0 < len(os.fsencode(text)) <= _MAX_PATH_LENGTH or "\0" in text:
            return False
    except UnicodeEncodeError:
        return False
    # Linux counts a name's bytes, and the other systems its characters.
    names = re.split(r"[/\\]", text)
    return all(len(os.fsencode(name) if sys.platform == "linux" else name) <= _MAX_NAME_LENGTH for name in names)


def is_reserved_on_windows(relative_path: str) -> bool:
    """Return whether this is Windows and `relative_path` is invalid there, or names a device, a stream or an alias.

    A project from another operating system may hold such a path.
    """
    names = (name for name in re.split(r"[/\\]", relative_path) if name not in (".", ".."))
    return sys.platform == "win32" and any(map(_WINDOWS_RESERVED_NAME.search, names))


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 hex digest of the file `path`, or an empty string if it is not a readable regular file."""
    try:
        with open_regular_file(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError, ValueError:
        return ""


def compute_source_digest(path: Path) -> str:
    """Return `compute_file_digest(path)`, or for a directory a digest of its files' names, sizes and times."""
    if not path.is_dir():
        return compute_file_digest(path)
    digest = hashlib.sha256()
    try:
        for parent, subdirectories, file_names in path.walk():
            subdirectories.sort()
            for name in sorted(file_names):
                status = (parent / name).stat()
                digest.update(
                    ascii((parent.relative_to(path).parts, name, status.st_size, status.st_mtime_ns)).encode()
                )
    except OSError:
        return ""
    return digest.hexdigest()


def is_safe_relative_path(name: str) -> bool:
    """Return whether `name` is a valid relative path that cannot leave its base directory."""
    return (
        is_valid_path(name)
        and not is_reserved_on_windows(name)
        and not Path(name).anchor
        and ".." not in Path(name).parts
    )


def compute_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a case-insensitive sort key for `name` that compares digits as numbers: img2 precedes img10."""
    parts: list[str | int] = [*_DIGITS.split(name.casefold())]
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def list_files(
    directory: Path,
    suffixes: Sequence[str],
    recursive: bool = True,
    on_error: ListingErrorHandler | None = None,
    is_listed_directory: Callable[[Path], bool] | None = None,
) -> Iterator[str]:
    """Yield the relative POSIX paths of the files in `directory` that end in one of `suffixes`, in natural order.

    A directory's files precede those of its subdirectories, which are listed lazily, and only if `recursive`. Hidden
    entries, nested output directories and links to directories are skipped. A subdirectory that `is_listed_directory`
    accepts is listed like a file, and its contents are not.

    A directory that cannot be listed raises UnreadableDirectoryError, or is passed to `on_error` and skipped.
    """

    def handle_error(cause: OSError) -> None:
        if isinstance(cause, FileNotFoundError | NotADirectoryError):  # No file is omitted.
            return
        error = UnreadableDirectoryError(
            f"Cannot read the folder {cause.filename or directory}: {cause.strerror or cause}."
        )
        if on_error is None:
            raise error from None
        on_error(error)

    suffix_tuple = tuple(suffixes)
    for parent, subdirectories, file_names in os.walk(directory, onerror=handle_error):
        relative_parent = Path(parent).relative_to(directory).as_posix()
        if relative_parent != "." and OUTPUT_MARKER in file_names:
            subdirectories.clear()
            continue
        prefix = "" if relative_parent == "." else f"{relative_parent}/"
        names = (name for name in file_names if name.lower().endswith(suffix_tuple) and not name.startswith("."))
        visible_names = {
            name for name in subdirectories if not name.startswith(_HIDDEN_PREFIXES) and name not in _SYSTEM_DIRECTORIES
        }
        listed_names = {
            name for name in visible_names if is_listed_directory and is_listed_directory(Path(parent, name))
        }
        yield from (prefix + name for name in sorted((*names, *listed_names), key=compute_natural_sort_key))
        subdirectories[:] = sorted(visible_names - listed_names, key=compute_natural_sort_key) if recursive else []
