"""SHA-256 checksums of files, cached by path, size and modification time so that each file is hashed once."""

import hashlib
from contextlib import suppress
from pathlib import Path

from segstudio.engine.runtime.context import RunContext
from segstudio.paths import get_cache_directory

_CHUNK_BYTES = 2**20
_DIGEST_LENGTH = 64

_checksums_by_record_path: dict[Path, str] = {}
"""The checksums that this process computed. They take effect even if the cache directory is read-only."""


def compute_checksum(path: Path, context: RunContext) -> str:
    """Return the SHA-256 of the file `path`, checking `context` for cancellation after each chunk."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            context.check_cancelled()
            digest.update(chunk)
    return digest.hexdigest()


def find_recorded_checksum(path: Path) -> str | None:
    """Return the checksum recorded for `path`, or None if there is none or the file has changed since."""
    with suppress(OSError, UnicodeError):
        record_path = _get_record_path(path)
        checksum = _checksums_by_record_path.get(record_path) or record_path.read_text(encoding="ascii")
        if len(checksum) == _DIGEST_LENGTH:  # An interrupted write leaves a shorter record.
            return checksum
    return None


def record_checksum(path: Path, checksum: str) -> None:
    """Record `checksum` for the current version of the file `path`."""
    record_path = _get_record_path(path)
    _checksums_by_record_path[record_path] = checksum
    with suppress(OSError):
        record_path.parent.mkdir(parents=True, exist_ok=True)
        record_path.write_text(checksum, encoding="ascii")


def _get_record_path(path: Path) -> Path:
    status = path.stat()
    version = str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return get_cache_directory() / "checksums" / hashlib.sha256(ascii(version).encode()).hexdigest()
