"""Writing complete project files, and preserving conflicting or damaged versions in the same directory."""

import os
import re
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

from segstudio.core.errors import ExportError, WriteError
from segstudio.io.filesystem.atomic_write import move_path, open_atomic, sync_file
from segstudio.io.project.schema import SUFFIX

VersionKind = Literal["conflict", "damaged"]

_PRESERVED_NAME_PATTERN = re.compile(rf".*\.(conflict|damaged)-\d{{8}}-\d{{6}}(-\d+)?{re.escape(SUFFIX)}", re.DOTALL)
_MAX_STEM_BYTES = 180


def is_preserved_version(path: Path) -> bool:
    """Return whether `path` is named like a conflict copy or a preserved damaged file."""
    return _PRESERVED_NAME_PATTERN.fullmatch(path.name) is not None


def write_new_file(path: Path, content: bytes) -> None:
    """Create `path` with `content` atomically and durably. An existing file is not replaced."""
    try:
        with open_atomic(path, only_if_new=True) as file:
            file.write(content)
    except ExportError as error:
        raise WriteError(str(error)) from None


def write_conflict_copy(path: Path, content: bytes) -> Path:
    """Write `content` beside the project `path`, unless an identical copy is there. Return the copy's path."""
    with suppress(OSError):
        for sibling in filter(is_preserved_version, path.parent.iterdir()):
            if sibling.stat().st_size == len(content) and sibling.read_bytes() == content:
                return sibling
    write_new_file(copy_path := _choose_preserved_path(path, "conflict"), content)
    return copy_path


def replace_and_preserve(path: Path, content: bytes, kind: VersionKind) -> Path:
    """Put `content` at `path`, and return the new name of the file that was there.

    That file is renamed and not copied, so a program that is still writing it completes the preserved version.
    """
    target_path = path.resolve()
    preserved_path = _choose_preserved_path(target_path, kind)
    try:
        with open_atomic(target_path, only_if_new=True) as file:
            file.write(content)
            sync_file(file)  # A full disk must fail before the rename.
            move_path(target_path, preserved_path)
            for suffix in ("-journal", "-wal", "-shm"):  # SQLite would apply these to the new file.
                with suppress(FileNotFoundError):
                    move_path(Path(f"{target_path}{suffix}"), Path(f"{preserved_path}{suffix}"))
    except ExportError as error:
        raise WriteError(str(error)) from None
    with suppress(OSError):
        shutil.copymode(preserved_path, target_path)
        target_path.chmod(target_path.stat().st_mode | 0o600)
    return preserved_path


def _choose_preserved_path(path: Path, kind: VersionKind) -> Path:
    """Return an unused sibling of `path` whose name has `kind` and the current time."""
    stem = os.fsencode(path.stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
    prefix = f"{stem}.{kind}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = (path.with_name(f"{prefix}{f'-{index}' * (index > 1)}{SUFFIX}") for index in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
