"""Staging output files, and committing all or none of them to a directory without overwriting a user's files."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from segstudio.core.errors import ExportError
from segstudio.io.filesystem.atomic_write import move_path
from segstudio.io.filesystem.directories import (
    compute_file_digest,
    is_reserved_on_windows,
    is_safe_relative_path,
)
from segstudio.io.filesystem.staging import reserve_staging_path
from segstudio.io.filesystem.transaction import commit_files, lock_directory, recover_directory, translate_write_errors
from segstudio.paths import OUTPUT_MARKER

Digests = Mapping[str, str]
"""The content digests of files, by path relative to the output directory."""


type RecordBuilder = Callable[[dict[str, str]], Mapping[str, bytes]]
"""Takes the digests of the files that a commit owns. Returns bookkeeping files to commit too, by relative path."""


class StagedOutput:
    """Files that are written under `staging_directory` and then committed to `output_directory`.

    `open_staged_output` creates one, and removes `temporary_directory` afterwards.
    """

    def __init__(self, output_directory: Path, temporary_directory: Path) -> None:
        self.output_directory = output_directory
        self.staging_directory = temporary_directory / "new"
        self.stale_file_count = 0
        """The number of an earlier export's files that the commit removed without a replacement."""
        self._names: dict[str, str] = {}
        self.staging_directory.mkdir()

    def reserve_path(self, name: str) -> Path:
        """Return the staging path for the relative path `name`. Raise ExportError if it is invalid or already reserved.

        Names are compared without case, as on Windows and macOS.
        """
        if name.casefold() in self._names:
            raise ExportError(f"Two files would both be named {name}. Rename one of their images.")
        if is_reserved_on_windows(name):
            raise ExportError(f"Windows does not allow the name {name}. Rename its image.")
        if not is_safe_relative_path(name):
            raise ExportError(f"{name} is too long, or would lie outside the export's folder. Rename its image.")
        self._names[name.casefold()] = name
        (self.staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging_directory / name

    def write_files(self, files: Iterator[tuple[str, bytes]]) -> list[str]:
        """Stage the (name, content) pairs in `files`, appending if a name repeats. Return the distinct names."""
        paths: dict[str, Path] = {}
        for name, content in files:
            paths[name] = paths.get(name) or self.reserve_path(name)
            with paths[name].open("ab") as file:
                file.write(content)
        return list(paths)

    def discard_files(self, names: Collection[str]) -> None:
        """Remove the staged files `names`."""
        for name in names:
            (self.staging_directory / self._names.pop(name.casefold())).unlink()

    def lock_destination(self) -> AbstractContextManager[None]:
        """Lock the output directory if it exists, so that records read from it stay valid until the commit."""
        return lock_directory(self.output_directory) if self.output_directory.is_dir() else nullcontext()

    def commit(
        self,
        previous_digests: Digests,
        obsolete: Collection[str] = (),
        adopt_identical: bool = False,
        build_records: RecordBuilder = lambda _: {},
    ) -> dict[str, str]:
        """Move the staged files into the output directory, and return the digests of those that this export owns.

        An existing file is replaced, or removed if it is in `obsolete`, only if it still matches `previous_digests`.
        Any other conflict raises ExportError.

        An existing file that already has the staged content is not owned, unless it is in `previous_digests` or
        `adopt_identical` is set. A batch needs that for files that it wrote but did not record before it was
        interrupted.
        """
        digests = {name: compute_file_digest(self.staging_directory / name) for name in sorted(self._names.values())}
        if not os.path.lexists(self.output_directory):
            self._stage_records({OUTPUT_MARKER: b"", **build_records(digests)})
            if self._rename_to_destination():
                return digests
        with lock_directory(self.output_directory):
            return self._merge_into_destination(digests, previous_digests, obsolete, adopt_identical, build_records)

    def _rename_to_destination(self) -> bool:
        """Create the output directory with one rename. Return False if another writer has created it meanwhile."""
        self.output_directory.parent.mkdir(parents=True, exist_ok=True)
        try:
            move_path(self.staging_directory, self.output_directory)
        except OSError:
            if not self.output_directory.is_dir():
                raise
            return False
        return True

    def _merge_into_destination(
        self,
        digests: Digests,
        previous_digests: Digests,
        obsolete: Collection[str],
        adopt_identical: bool,
        build_records: RecordBuilder,
    ) -> dict[str, str]:
        """Commit into the existing, locked output directory, by the rules of `commit`."""
        existing_digests = {name: compute_file_digest(self.output_directory / name) for name in (*digests, *obsolete)}
        for name, digest in digests.items():
            target = self.output_directory / name
            replaceable_digests = digest, previous_digests.get(name, digest)
            if (target.exists() or target.is_symlink()) and existing_digests[name] not in replaceable_digests:
                raise create_conflict_error(target, name in previous_digests)
        owned_digests = {
            name: digest
            for name, digest in digests.items()
            if adopt_identical or existing_digests[name] != digest or name in previous_digests
        }
        # An empty directory was probably created for this export, so it is marked like a new one.
        marker = {OUTPUT_MARKER: b""} if _has_only_bookkeeping(self.output_directory) else {}
        records = self._stage_records({**marker, **build_records(owned_digests)})
        existing_digests |= {name: compute_file_digest(self.output_directory / name) for name in records}
        added_digests = {
            name: digest for name, digest in {**digests, **records}.items() if existing_digests[name] != digest
        }
        stale_names = [
            name for name in obsolete if name not in digests and existing_digests[name] == previous_digests.get(name)
        ]
        removed_names = [name for name in (*added_digests, *stale_names) if existing_digests[name]]
        commit_files(self.staging_directory, self.output_directory, added_digests, removed_names)
        self.stale_file_count = sum(bool(existing_digests[name]) for name in stale_names)
        return owned_digests

    def _stage_records(self, records: Mapping[str, bytes]) -> dict[str, str]:
        """Stage the bookkeeping files `records`, and return their digests."""
        for name, content in records.items():
            (self.staging_directory / name).parent.mkdir(exist_ok=True)
            (self.staging_directory / name).write_bytes(content)
        return {name: compute_file_digest(self.staging_directory / name) for name in records}


def create_conflict_error(path: Path, was_exported: bool) -> ExportError:
    """Return the error for the existing file `path`, which an export must not replace."""
    reason = "has changed since it was exported" if was_exported else "is not from this export"
    return ExportError(f"{path} {reason}, so it is left alone. Choose another folder, or move it away.")


def _has_only_bookkeeping(directory: Path) -> bool:
    with os.scandir(directory) as entries:
        return all(entry.name.startswith(".segstudio-") for entry in entries)


@contextmanager
def open_staged_output(output_directory: Path, recover: bool = True) -> Iterator[StagedOutput]:
    """Yield a StagedOutput on the file system of `output_directory`. Files that are not committed are removed.

    With `recover`, the temporary files of killed writers are cleaned up first, which lists the directory.
    """
    with translate_write_errors(output_directory):
        if recover:
            recover_directory(output_directory)
        existing_ancestor = next(
            ancestor for ancestor in (output_directory, *output_directory.absolute().parents) if ancestor.exists()
        )
        with reserve_staging_path(existing_ancestor) as temporary_directory:
            temporary_directory.mkdir()
            yield StagedOutput(output_directory, temporary_directory)
