"""The lifetime, locking and path resolution of a project that is open in the Python API."""

import atexit
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Self

from segstudio.core.errors import ProjectError
from segstudio.core.parameters import PLANE_INDEX_KIND
from segstudio.core.records import ImageKey
from segstudio.core.slide import Plane
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.registry import is_image_present
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.project.locking import get_project_lock
from segstudio.services.project.project import Project, Transaction, resolve_project_path, warn_caller
from segstudio.services.project.recovery import recover_project

PathLike = str | os.PathLike[str]


def synchronized[Handle: ProjectHandle, **Parameters, Result](
    method: Callable[Concatenate[Handle, Parameters], Result],
) -> Callable[Concatenate[Handle, Parameters], Result]:
    """Run `method` under the project's mutex, after handling any external change to the file."""

    @wraps(method)
    def call_locked(self: Handle, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with self._lock.mutex:
            self._lock.refresh_writer()
            self._project.refresh_records()
            self._project.warn_about_reports()
            return method(self, *args, **kwargs)

    return call_locked


class ProjectHandle:
    """The base of `OpenProject`, which documents the parameters."""

    def __init__(self, path: PathLike, recover: str | None = None) -> None:
        file_path = resolve_project_path(Path(path))
        self._lock = get_project_lock(file_path)
        self._cached_image: Plane | None = None
        self._readers = SharedPlaneReaders()
        with self._lock.mutex:
            self._lock.refresh_writer()
            if recover is not None and (report := recover_project(file_path, recover)):
                warn_caller(report)
            self._open_project: Project | None = Project(file_path.parent, file_path)
        _open_projects[id(self)] = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """Verify the project file, back up any changes and release the write lock. Further calls do nothing.

        Warns
        -----
        UserWarning
            If the file was replaced or deleted while it was open.
        """
        with self._lock.mutex:
            project = self._open_project
            self._open_project = None
            self._cached_image = None
            self._readers.close()
            if project:
                self._lock.remove_writer(project)
                project.close()
                project.warn_about_reports()
                if project.write_error and project.has_unsaved_work:
                    warn_caller(str(project.write_error))

    @property
    def _project(self) -> Project:
        if self._open_project is None:
            raise ProjectError("The project is closed. Open it again.")
        return self._open_project

    @contextmanager
    def _open_transaction(self, title: str | None = "Edit from Python") -> Iterator[Transaction]:
        """Yield a transaction and commit it. If the write fails, discard it and raise, so that the caller can retry."""
        self._lock.transfer_write_lock(project := self._project)
        with project.open_transaction(title) as transaction:
            yield transaction
        project.raise_if_write_failed()

    def _find_image_key(self, image: PathLike, plane: int = 0) -> ImageKey:
        """Return the key of `image`. Raise ProjectError if it has neither a record nor a file."""
        project = self._project
        image_key = self._resolve_image_key(image, plane)
        if image_key not in project.image_records and not is_image_present(project.image_directory / image_key.path):
            raise ProjectError(f"There is no image {image_key.path} in {project.image_directory}.")
        return image_key

    def _list_images(self) -> list[str]:
        project = self._project
        annotated_paths = (
            image_record.path for image_record in project.image_records.values() if project.is_started(image_record)
        )
        return list(dict.fromkeys([*list_image_names(project.image_directory), *annotated_paths]))

    def _find_image_paths(self, images: PathLike | Iterable[PathLike] | None) -> set[str] | None:
        """Return the project-relative paths of `images`, which is one path or several, or None if it is None."""
        names = [images] if isinstance(images, str | os.PathLike) else images
        return None if names is None else {self._find_image_key(name).path for name in names}

    def _resolve_image_key(self, image: PathLike, plane: int) -> ImageKey:
        """Return the key of `image`, a path relative to the image directory or else to the working directory."""
        project = self._project
        if not isinstance(image, str | os.PathLike):
            raise ProjectError(f"image must be a str or os.PathLike path; got {type(image).__name__}.")
        project_image_path = project.image_directory / image
        image_key = project.find_image_key(
            project_image_path if project_image_path.exists() or not Path(image).exists() else Path(image),
            int(PLANE_INDEX_KIND.parse("plane", plane)),
        )
        if image_key is None:
            raise ProjectError(f"{image} is not in the project's folder, {project.image_directory}.")
        return image_key

    def _read_image(self, image: PathLike, plane: int) -> Plane:
        """Read `plane` of `image`. The last image is cached, since consecutive calls usually name the same one."""
        image_key = self._resolve_image_key(image, plane)
        cached_image = self._cached_image
        path = self._project.image_directory / image_key.path
        version = path, image_key.plane, read_file_stamp(path)
        if cached_image is None or (cached_image.path, cached_image.plane, cached_image.stamp) != version:
            self._cached_image = cached_image = self._readers.open_plane(path, image_key.plane)
        return cached_image


_open_projects: weakref.WeakValueDictionary[int, ProjectHandle] = weakref.WeakValueDictionary()


@atexit.register
def _close_open_projects() -> None:
    """Give a script that never calls `close` the final check of its file, and a backup."""
    for reference in _open_projects.valuerefs():
        if project := reference():
            project.close()
