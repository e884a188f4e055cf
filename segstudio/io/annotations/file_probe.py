"""Reading an annotation file, with errors that name it, and probing it for its format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from segstudio.core.errors import AnnotationError, SegStudioError
from segstudio.core.safe_reading import NotRegularFileError, open_regular_file

MAX_FILE_BYTES = 2**30


@dataclass
class FileProbe:
    """A file whose format is being detected. All formats share it, so that it is parsed at most once."""

    path: Path

    @cached_property
    def json(self) -> Any:
        """The parsed content. Raises AnnotationError if the file is not JSON."""
        with prefix_errors(self.path):
            return read_json(self.path)


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Convert any error in the block to an AnnotationError whose message begins with `location`."""
    try:
        yield
    except MemoryError:
        raise AnnotationError(f"{location}: there is not enough memory to read it.") from None
    except SegStudioError as error:
        raise AnnotationError(f"{location}: {error}") from None
    except KeyError as error:
        raise AnnotationError(f"{location}: the key {error} is missing.") from None
    except UnicodeDecodeError:
        raise AnnotationError(f"{location}: it is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise AnnotationError(f"{location}: {error.strerror or error}.") from None
    except Exception as error:  # Parsers report damage with errors of every type.
        raise AnnotationError(f"{location}: it is malformed ({' '.join(str(error).split())[:200]}).") from error


def read_file(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of the regular file `path`, which may hold at most `max_bytes`."""
    if (byte_count := path.stat().st_size) > max_bytes:
        raise AnnotationError(
            f"the file has {byte_count:,} bytes, over the limit of {max_bytes // 2**20:,} MiB. Split it."
        )
    try:
        with open_regular_file(path) as file:
            return file.read()
    except NotRegularFileError:
        raise AnnotationError("it is a folder, a pipe or a device, and not a file.") from None


def read_json(path: Path) -> Any:
    """Parse the JSON file `path`."""
    content = read_file(path)
    with suppress(ValueError):  # msgspec is faster, but rejects NaN, byte order marks, UTF-16 and lone surrogates.
        return msgspec.json.decode(content)
    return json.loads(content)
