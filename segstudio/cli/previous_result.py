"""Backing up the file that a command's `--out` replaces."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from segstudio.cli.main import print_diagnostic
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.filesystem.directories import compute_file_digest
from segstudio.io.filesystem.transaction import lock_directory


@contextmanager
def keep_previous_result(path: Path) -> Iterator[None]:
    """If the block changes the existing file `path`, keep its old content as `<stem>_previous<N><suffix>`."""
    with lock_directory(path.parent):
        if not (digest := compute_file_digest(path)):
            yield
            return
        candidates = (path.with_stem(f"{path.stem}_previous{number}") for number in count(1))
        backup_path = next(candidate for candidate in candidates if not candidate.exists(follow_symlinks=False))
        with open_atomic(backup_path) as file:
            file.write(path.read_bytes())
        try:
            yield
        finally:
            if compute_file_digest(path) == digest:
                backup_path.unlink()
            else:
                print_diagnostic(f"Kept the previous {path.name} as {backup_path}.")
