"""The specification of a published model, and the lookup of its files on disk. Nothing here uses the network."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ModelError
from segstudio.engine.pretrained.checksums import compute_checksum, find_recorded_checksum, record_checksum
from segstudio.engine.runtime.context import RunContext


class ModelFile(NamedTuple):
    """One file of a published model."""

    name: str
    size_bytes: int
    sha256: str


class ModelState(StrEnum):
    """The state of a model's files in the hub's cache, from best to worst. The values are shown to the user."""

    DOWNLOADED = "downloaded"
    UNVERIFIED = "not yet verified"
    """Every file has its expected size, but one has not been hashed since it was written."""
    DAMAGED = "damaged"
    PARTIAL = "partly downloaded"
    MISSING = "not downloaded"


@dataclass(frozen=True)
class ModelSpec:
    """A model on the Hugging Face hub, which a method or a cut-out backend declares as its `model`.

    A `location` argument is the value of the user's `model` parameter: a local directory that holds `files`, or else
    None or `repository`, which both select the published model.
    """

    name: str
    """As shown to the user."""
    repository: str
    revision: str
    """The hash of the commit that is downloaded."""
    files: tuple[ModelFile, ...]
    licence: str
    benefit: str = ""
    """A sentence that tells the user what the download is for."""

    @property
    def size_bytes(self) -> int:
        """The total size of `files`."""
        return sum(file.size_bytes for file in self.files)

    @property
    def size_text(self) -> str:
        """The total size of `files`, such as "156 MB"."""
        return f"{self.size_bytes / 1e6:.0f} MB"

    @property
    def file_list_text(self) -> str:
        """The names of `files`, for a message."""
        return " and ".join(file.name for file in self.files)

    @property
    def not_downloaded_message(self) -> str:
        """The message that `find_directory` raises if the published model is not in the hub's cache."""
        return (
            f"{self.name} needs its model. Download it ({self.size_text}), or set Model, under Advanced, to its folder."
        )

    @property
    def damaged_message(self) -> str:
        """The message that `find_directory` raises if a cached file has the wrong size or checksum."""
        return f"The downloaded model of {self.name} is damaged. Download it again ({self.size_text})."

    @property
    def cache_directory(self) -> Path:
        """The directory of `repository` in the hub's cache."""
        from huggingface_hub import constants  # Unlike the client, this module imports no HTTP library.

        return Path(constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}")

    @property
    def pinned_directory(self) -> Path:
        """The snapshot directory of `revision`, into which `files` are downloaded."""
        return self.cache_directory / "snapshots" / self.revision

    def get_partial_path(self, file: ModelFile) -> Path:
        """Return the path that holds the received bytes of `file` until its download completes."""
        return self.cache_directory / "blobs" / f"{file.sha256}.segstudio.incomplete"

    def list_snapshots(self) -> list[Path]:
        """Return `pinned_directory`, and then the other cached revisions, which may hold identical files."""
        return [self.pinned_directory, *sorted(set(self.cache_directory.glob("snapshots/*")) - {self.pinned_directory})]

    def get_state(self) -> ModelState:
        """Return the state of the cached files. No file is hashed, so the GUI thread may call this."""
        for state in (ModelState.DOWNLOADED, ModelState.UNVERIFIED):
            if any(self._get_snapshot_state(directory) == state for directory in self.list_snapshots()):
                return state
        states = {get_file_state(self.pinned_directory, file) for file in self.files}
        if ModelState.DAMAGED in states:
            return ModelState.DAMAGED
        has_partial_file = any(self.get_partial_path(file).exists() for file in self.files)
        return ModelState.PARTIAL if has_partial_file or states != {ModelState.MISSING} else ModelState.MISSING

    def is_downloaded(self) -> bool:
        """Return whether all `files` are in the hub's cache, and none is known to be damaged."""
        return self.get_state() in (ModelState.DOWNLOADED, ModelState.UNVERIFIED)

    def is_local_directory(self, location: str | None) -> bool:
        """Return whether `location` names a local directory rather than the published model."""
        return location not in (None, self.repository)

    def find_verified_directory(self, context: RunContext, *, rehash: bool = False) -> Path | None:
        """Return the cached snapshot whose `files` have the expected checksums, or None.

        Only files without a recorded checksum are hashed, unless `rehash` is true.
        """
        for directory in self.list_snapshots():
            if all(verify_file(directory, file, context, rehash=rehash) for file in self.files):
                return directory
        return None

    def find_directory(self, location: str | None) -> Path:
        """Return the directory with the `files` of `location`. Raise ModelError if a file is missing or damaged.

        The first call may hash the published model's files, so the GUI thread must not call this.
        """
        if not self.is_local_directory(location):
            if directory := self.find_verified_directory(RunContext()):
                return directory
            is_damaged = self.get_state() == ModelState.DAMAGED
            raise ModelError(self.damaged_message if is_damaged else self.not_downloaded_message)
        directory = Path(str(location))
        for file in self.files:
            if not (directory / file.name).is_file():
                raise ModelError(
                    f"There is no {file.name} in {directory}. Choose a folder with the {self.file_list_text} "
                    f"of a model such as {self.repository}, or leave model unset."
                )
        return directory

    def _get_snapshot_state(self, directory: Path) -> ModelState:
        return max((get_file_state(directory, file) for file in self.files), key=list(ModelState).index)


def get_file_state(directory: Path, file: ModelFile) -> ModelState:
    """Return the state of `file` in `directory`, from its size and its recorded checksum."""
    path = directory / file.name
    try:
        if path.stat().st_size != file.size_bytes:
            return ModelState.DAMAGED
    except OSError:
        return ModelState.MISSING
    if (checksum := find_recorded_checksum(path)) is None:
        return ModelState.UNVERIFIED
    return ModelState.DOWNLOADED if checksum == file.sha256 else ModelState.DAMAGED


def verify_file(directory: Path, file: ModelFile, context: RunContext, *, rehash: bool = False) -> bool:
    """Return whether `file` in `directory` has its expected checksum. Hash it if none is recorded, or if `rehash`."""
    path, state = directory / file.name, get_file_state(directory, file)
    if state == ModelState.UNVERIFIED or (rehash and state == ModelState.DOWNLOADED):
        try:
            record_checksum(path, checksum := compute_checksum(path, context))
        except OSError as error:
            raise ModelError(f"The model file {path} cannot be read: {error.strerror}.") from error
        return checksum == file.sha256
    return state == ModelState.DOWNLOADED
