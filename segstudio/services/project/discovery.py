"""Finding the project, the image list and the initial image for a path that the user opened."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ProjectError
from segstudio.core.records import ImageRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.directories import UnreadableDirectoryError
from segstudio.io.images.registry import is_image_present, is_ordinary_directory
from segstudio.io.images.sample_images import SAMPLE_FILES, get_sample_directory, is_sample_directory
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.project.image_edits import RelinkCandidate, find_renamed_images
from segstudio.services.project.project import FILE_NAME, SUFFIX, Project, find_project_file
from segstudio.services.project.saved_layout import SavedLayout


class ListingScope(NamedTuple):
    """The directory whose images are listed, and whether its subdirectories are included."""

    directory: Path
    is_recursive: bool

    def contains_path(self, path: Path) -> bool:
        """Return whether the file `path` is within this scope."""
        return path.is_relative_to(self.directory) if self.is_recursive else path.parent == self.directory


class ImageListing(NamedTuple):
    """The images of a scope, including annotated ones whose files are missing."""

    paths: list[str]
    """Relative to the project's image directory, with the missing ones last."""
    missing_paths: list[str]
    rename_candidates: dict[str, RelinkCandidate]
    """The image file with identical pixels, keyed by the missing path for which one was found."""
    error_messages: tuple[str, ...] = ()
    """A message for each directory that could not be read."""


def find_project(path: Path, external_projects: Mapping[str, str], current_project: Project | None) -> Project:
    """Return the nearest project at or above `path`, or else a new one that has no file yet.

    `path` is a project file, a directory or an image. `external_projects` maps image directories to project files that
    are stored outside them. `current_project` is returned if it is the match.
    """
    if path.suffix == SUFFIX and not path.is_dir():
        if not path.exists():
            raise ProjectError(f"{path} does not exist. Check its name and folder.")
        return current_project if current_project and current_project.file_path == path else Project(path.parent, path)
    start_directory = path if is_ordinary_directory(path) else path.parent
    for directory in (start_directory, *start_directory.parents):
        if (
            current_project
            and current_project.image_directory == directory
            and (directory == start_directory or current_project.has_file or current_project.pending_change_count)
        ):
            return current_project
        external_paths = (Path(external_projects[str(directory)]),) if str(directory) in external_projects else ()
        if file_path := next(filter(Path.is_file, (*external_paths, directory / FILE_NAME)), None) or (
            directory == start_directory and find_project_file(directory)
        ):
            return Project(directory, file_path)
    return Project(start_directory, None if is_sample_directory(start_directory) else start_directory / FILE_NAME)


def choose_listing_scope(path: Path, project: Project | None) -> ListingScope:
    """Return the scope to list after opening `path`.

    An image outside any existing project lists its directory without subdirectories, since that might be the root of a
    large home directory.
    """
    if is_ordinary_directory(path):
        return ListingScope(path, is_recursive=True)
    if project and project.has_file and (path.suffix == SUFFIX or path.is_relative_to(project.image_directory)):
        return ListingScope(project.image_directory, is_recursive=True)
    return ListingScope(path.parent, is_recursive=False)


def find_initial_image(project: Project | None, scope: ListingScope) -> tuple[Path, int] | None:
    """Return the path and plane to show first, or None if `scope` has no image.

    That is the image in the project's saved layout if it is within `scope`, and otherwise the first one.
    """
    image_key = SavedLayout.from_json(project.layout_json).image_key if project else None
    if (
        project
        and image_key
        and scope.contains_path(path := project.image_directory / image_key.path)
        and is_image_present(path)
    ):
        return path, image_key.plane
    errors: list[UnreadableDirectoryError] = []
    name = next(list_image_names(scope.directory, on_error=errors.append), None)
    if name is None and errors and not (project and project.image_records):
        raise errors[0]
    return None if name is None else (scope.directory / name, 0)


def list_images(
    image_directory: Path, scope: ListingScope, image_records: list[ImageRecord], context: RunContext
) -> ImageListing:
    """List the images in `scope`, and report those of `image_records` whose files are missing or renamed."""
    subdirectory = scope.directory.relative_to(image_directory).as_posix()
    errors: list[UnreadableDirectoryError] = []
    names = list_image_names(scope.directory, scope.is_recursive, errors.append)
    paths = [name if subdirectory == "." else f"{subdirectory}/{name}" for name in names]
    if scope == ListingScope(
        get_sample_directory(), is_recursive=False
    ):  # It also holds scikit-image's own test files.
        paths = [path for path in paths if Path(path).name in SAMPLE_FILES.values()]
    listed_paths = set(paths)
    unlisted_records = {
        image_record.path: image_record
        for image_record in image_records
        if image_record.path not in listed_paths and scope.contains_path(image_directory / image_record.path)
    }
    missing_paths = [path for path in unlisted_records if not is_image_present(image_directory / path)]
    rename_candidates = find_renamed_images(
        image_directory, [unlisted_records[path] for path in missing_paths], paths, context
    )
    paths = [*paths, *(path for path in unlisted_records if path not in missing_paths), *missing_paths]
    return ImageListing(paths, missing_paths, rename_candidates, tuple(map(str, errors)))
