"""Loading the project and the first image of a path that the user opened, on a worker thread."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ImageError, ProjectDamaged, ProjectError
from segstudio.core.slide import Plane
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.settings import WindowSettings
from segstudio.io.images.registry import is_ordinary_directory
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.discovery import ListingScope, choose_listing_scope, find_initial_image, find_project
from segstudio.services.project.project import SUFFIX, Project

PLANE_CACHE_BYTES = 128 * 2**20


class OpenResult(NamedTuple):
    """What `OpenRequest.load_path` loaded."""

    project: Project | None
    error: ProjectError | None
    scope: ListingScope
    loaded_image: LoadedImage | None


class OpenRequest(NamedTuple):
    """An image, directory or project file to open, with the window's state at that moment."""

    path: Path
    plane: int
    root_directory: Path | None
    """If `path` is inside it, the project and the listing are those of this directory."""
    current_project: Project | None
    current_scope: ListingScope | None
    external_projects: Mapping[str, str]
    size_overrides: PixelSizeOverrides
    readers: SharedPlaneReaders

    @classmethod
    def from_settings(
        cls, settings: WindowSettings, readers: SharedPlaneReaders, path: Path, plane: int, root_directory: Path | None
    ) -> OpenRequest:
        """Return the request to open `plane` of `path` in a window that has no project."""
        path = Path(os.path.abspath(path))  # noqa: PTH100
        external_projects = dict(settings.external_projects)
        return cls(path, plane, root_directory, None, None, external_projects, settings.pixel_size_overrides, readers)

    def load_path(self, context: RunContext) -> OpenResult:
        """Find the project and the scope of `path`, and load the image to show first."""
        path, plane, root_directory, current_project, scope, external_projects, *_ = self
        is_image = not (is_ordinary_directory(path) or path.suffix == SUFFIX)
        image = self.readers.open_plane(path, plane) if is_image else None
        if image and current_project and scope and scope.contains_path(path):
            return OpenResult(current_project, None, scope, self._load_plane(image, current_project, context))
        project = None
        project_error = None
        search_path = root_directory if root_directory and path.is_relative_to(root_directory) else path
        try:
            project = find_project(search_path, external_projects, current_project)
        except ProjectError as error:
            if path.suffix == SUFFIX and not isinstance(error, ProjectDamaged):
                raise
            project_error = error
        new_scope = choose_listing_scope(search_path, project)
        if image is None and (initial_image := find_initial_image(project, new_scope)):
            with suppress(ImageError):  # Selecting this image in the filmstrip shows its error.
                image = self.readers.open_plane(*initial_image)
        elif image is None and not project_error and not (project and project.image_records):
            raise ImageError(f"There are no images in {new_scope.directory}.")
        return OpenResult(
            project, project_error, new_scope, self._load_plane(image, project, context) if image else None
        )

    def _load_plane(self, plane: Plane, project: Project | None, context: RunContext) -> LoadedImage:
        assert plane.path is not None
        plane = PixelSizeOverrides.from_project(project, self.size_overrides).apply_to_image(plane, plane.path)
        return LoadedImage.from_image(plane, project, context).add_header(self.readers)


class InitialLoad:
    """Loads `path`, or the previous session's image if it is None, on a thread of its own. It needs no QApplication."""

    def __init__(self, settings: WindowSettings, path: Path | None) -> None:
        self.is_restored = path is None
        plane, root_directory = 0, None
        if path is None:
            path, plane = Path(settings.last_image_path or get_sample_path(DEFAULT_SAMPLE)), settings.last_plane
            root_directory = Path(settings.last_directory) if settings.last_directory else None
        readers = SharedPlaneReaders(PLANE_CACHE_BYTES)
        self.request = OpenRequest.from_settings(settings, readers, path, plane, root_directory)
        executor = ThreadPoolExecutor(1, "initial-load")
        self.future = executor.submit(self.request.load_path, RunContext())
        executor.shutdown(wait=False)

    def get_result(self) -> OpenResult | None:
        """Return the result without waiting, or None if the load is still running or has failed."""
        return self.future.result() if self.future.done() and not self.future.exception() else None
