"""Downloading a published model into the Hugging Face hub's cache, and removing it."""

import errno
import shutil
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from segstudio.core.errors import SegStudioError
from segstudio.engine.pretrained.checksums import compute_checksum, record_checksum
from segstudio.engine.pretrained.model_spec import ModelFile, ModelSpec, verify_file
from segstudio.engine.pretrained.transfer import (
    POLL_INTERVAL_SECONDS,
    HubConnectionError,
    HubStatusError,
    get_hub_host,
    stream_file,
)
from segstudio.engine.runtime.context import RunContext

if TYPE_CHECKING:
    from filelock import FileLock

_REMOVAL_LOCK_TIMEOUT_SECONDS = 0.5


class DownloadError(SegStudioError):
    """A model could not be downloaded."""


class OfflineError(DownloadError):
    """A model could not be downloaded because the hub is unreachable."""


class _ChecksumError(Exception):
    """The received file, whose name is the message, does not have its pinned checksum."""


def download_model(model: ModelSpec, context: RunContext) -> None:
    """Download the missing and damaged files of `model`, with progress and cancellation through `context`.

    An interrupted download is resumed. Raise DownloadError, with the cause and the remedy, if it fails.
    """
    try:
        with _acquire_lock(model, context):
            completed_bytes = 0
            for file in model.files:
                start_fraction = completed_bytes / model.size_bytes
                completed_bytes += file.size_bytes
                if not verify_file(model.pinned_directory, file, context):
                    file_context = context.create_subcontext(start_fraction, completed_bytes / model.size_bytes)
                    _download_file(model, file, file_context)
    except (HubConnectionError, HubStatusError, _ChecksumError, OSError) as error:
        error_type = OfflineError if isinstance(error, HubConnectionError) else DownloadError
        raise error_type(f"{model.repository} could not be downloaded: {_describe_failure(model, error)}") from error
    context.report_progress(1)


def download_model_if_needed(model: ModelSpec, location: str | None) -> None:
    """Download `model`, with a progress bar on stderr, unless it is cached intact or `location` is a local directory.

    This is for Python and the command line, where naming a method is the consent to download its model.
    """
    if model.is_local_directory(location) or model.find_verified_directory(RunContext()):
        return
    from tqdm import tqdm

    class ProgressBar(tqdm):
        """A subclass, so that setting its lock leaves the caller's progress bars unchanged."""

    # The default lock starts multiprocessing's resource tracker, which the bundle cannot run.
    ProgressBar.set_lock(threading.RLock())
    with ProgressBar(desc=f"Downloading {model.repository}", total=model.size_bytes, unit="B", unit_scale=True) as bar:
        download_model(
            model, RunContext(on_progress=lambda fraction: bar.update(round(fraction * model.size_bytes) - bar.n))
        )


def remove_model(model: ModelSpec) -> None:
    """Delete the `files` of `model` from the hub's cache. Other files of its repository, if any, are kept."""
    from filelock import Timeout

    if not model.cache_directory.exists():
        return
    try:
        with _create_lock(model).acquire(timeout=_REMOVAL_LOCK_TIMEOUT_SECONDS):
            _delete_files(model)
    except Timeout:
        raise SegStudioError(f"{model.repository} is being downloaded. Cancel that before removing it.") from None
    except OSError as error:
        raise SegStudioError(f"{model.repository} could not be removed: {error}.") from error


def _delete_files(model: ModelSpec) -> None:
    from huggingface_hub import scan_cache_dir

    snapshots = model.list_snapshots()
    paths = [directory / file.name for directory in snapshots for file in model.files]
    # The hub client knows which blobs other files link to. It skips partial files and inconsistent repositories.
    cache, names = scan_cache_dir(model.cache_directory.parent), {file.name for file in model.files}
    revisions = [revision for repo in cache.repos if repo.repo_id == model.repository for revision in repo.revisions]
    cache.delete_files(
        *(file for revision in revisions for file in revision.files if file.file_name in names)
    ).execute()
    for path in (*paths, *map(model.get_partial_path, model.files)):
        path.unlink(missing_ok=True)
    for directory in snapshots:
        with suppress(OSError):  # It is missing, or holds other files.
            directory.rmdir()
    if not any(model.cache_directory.glob("snapshots/*")):
        shutil.rmtree(model.cache_directory)


def _create_lock(model: ModelSpec) -> FileLock:
    from filelock import FileLock

    return FileLock(model.cache_directory.parent / ".locks" / model.cache_directory.name / "segstudio.lock")


@contextmanager
def _acquire_lock(model: ModelSpec, context: RunContext) -> Iterator[None]:
    """Hold the lock on the partial files of `model`, waiting for any other download until `context` is cancelled."""
    from filelock import Timeout

    lock = _create_lock(model)
    while not lock.is_locked:
        context.check_cancelled()
        with suppress(Timeout):
            lock.acquire(timeout=POLL_INTERVAL_SECONDS, poll_interval=POLL_INTERVAL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def _download_file(model: ModelSpec, file: ModelFile, context: RunContext) -> None:
    """Complete and verify the partial file of `file`, and move it into the pinned snapshot."""
    partial_path, path = model.get_partial_path(file), model.pinned_directory / file.name
    while True:
        was_resumed = _get_file_size(partial_path) > 0
        _complete_partial_file(model, file, context)
        if compute_checksum(partial_path, context) == file.sha256:
            break
        partial_path.unlink()
        if not was_resumed:  # Otherwise the bytes from an earlier attempt may be the damaged ones.
            raise _ChecksumError(file.name)
    # The hub client links a snapshot's files to blobs. Replacing a damaged blob repairs every link to it.
    is_cache_link = path.exists() and path.resolve().is_relative_to(model.cache_directory.parent.resolve())
    partial_path.replace(path.resolve() if is_cache_link else path)
    record_checksum(path, file.sha256)


def _complete_partial_file(model: ModelSpec, file: ModelFile, context: RunContext) -> None:
    """Append the missing bytes to the partial file of `file`, reconnecting for as long as each attempt adds some."""
    partial_path = model.get_partial_path(file)
    for directory in (partial_path.parent, model.pinned_directory):
        directory.mkdir(parents=True, exist_ok=True)
    while (offset := _get_file_size(partial_path)) < file.size_bytes:
        if shutil.disk_usage(partial_path.parent).free < file.size_bytes - offset:
            raise OSError(errno.ENOSPC, "No space left on device")
        try:
            _append_chunks(model, file, offset, context)
            return
        except HubConnectionError:
            if _get_file_size(partial_path) <= offset:
                raise
        finally:
            if _get_file_size(partial_path) == 0:
                partial_path.unlink(missing_ok=True)


def _append_chunks(model: ModelSpec, file: ModelFile, offset: int, context: RunContext) -> None:
    with (
        model.get_partial_path(file).open("ab") as output,
        closing(stream_file(model, file, offset, context)) as chunks,
    ):
        for chunk_offset, content in chunks:
            if chunk_offset == 0:
                output.truncate(0)
            output.write(content)
            output.flush()
            if (received_bytes := chunk_offset + len(content)) > file.size_bytes:
                return
            context.report_progress(received_bytes / file.size_bytes)
        if _get_file_size(model.get_partial_path(file)) == 0:
            raise _ChecksumError(file.name)


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _describe_failure(model: ModelSpec, error: Exception) -> str:
    """Return the cause of `error` and its remedy."""
    host, hub_directory = get_hub_host(), model.cache_directory.parent
    match error:
        case HubConnectionError():
            return (
                f"this computer is offline, or cannot reach {host} ({error}). Check the connection and try again, "
                f"or set model to a folder with its {model.file_list_text}."
            )
        case HubStatusError(status_code=HTTPStatus.UNAUTHORIZED | HTTPStatus.FORBIDDEN):
            return f"access to {host} is not authorised ({error}). Check or unset HF_TOKEN, and check any proxy."
        case HubStatusError(status_code=HTTPStatus.NOT_FOUND):
            return f"{host} does not have its revision {model.revision} ({error}). Check HF_ENDPOINT."
        case HubStatusError():
            return f"{host} reported an error ({error}). Try again later."
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return (
                f"the disk that holds {hub_directory} is full. The model needs {model.size_text}. "
                "Free some space, or set HF_HOME to a directory on another disk."
            )
        case OSError():
            return f"{hub_directory} cannot be written ({error.strerror}). Set HF_HOME to a writable directory."
    return f"{error} arrived damaged from {host} (its SHA-256 is not the published one), and was discarded. Try again."
