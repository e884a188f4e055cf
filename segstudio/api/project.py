"""The Python API for annotation projects."""

from pathlib import Path

from segstudio.api.project_analysis import AnalysisMethods
from segstudio.api.project_exchange import ExchangeMethods
from segstudio.api.project_handle import PathLike, synchronized
from segstudio.api.project_masks import MaskMethods
from segstudio.api.project_measurements import MeasurementMethods
from segstudio.api.project_objects import ObjectMethods
from segstudio.api.project_propagation import PropagationMethods
from segstudio.api.project_suggestions import SuggestionMethods
from segstudio.api.project_tracks import TrackMethods
from segstudio.services.project import image_edits
from segstudio.services.project.merging import merge_version


class OpenProject(
    ObjectMethods,
    MaskMethods,
    SuggestionMethods,
    AnalysisMethods,
    MeasurementMethods,
    TrackMethods,
    PropagationMethods,
    ExchangeMethods,
):
    """An open annotation project, as `open_project` returns it.

    Every change is on disk when its call returns. If it cannot be written, the call raises ProjectError and nothing
    changes. Every member is thread-safe: calls on the same project file run one at a time. As a context manager, the
    project is closed on exit.

    Parameters
    ----------
    path : str or os.PathLike
        An image directory or a project file.
    recover : {"salvage", "backup"}, optional
        How to recover a damaged project. See `open_project`.
    """

    @property
    @synchronized
    def path(self) -> Path | None:
        """The path of the project file, which the first change creates."""
        return self._project.file_path

    @property
    @synchronized
    def images(self) -> list[str]:
        """The relative paths of the images in the directory, followed by annotated images whose files are missing."""
        return self._list_images()

    @property
    @synchronized
    def classes(self) -> list[str]:
        """The class names, in the order of the class list."""
        return [object_class.name for object_class in self._project.ordered_classes]

    @synchronized
    def state(self, image: PathLike, plane: int = 0) -> str:
        """Return the annotation status of an image.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the plane in a stack.

        Returns
        -------
        {"todo", "done", "empty", "review"}
            The status, which is "todo" for an image that was never annotated.

        Raises
        ------
        ProjectError
            If `image` is outside the project's image directory.

        Examples
        --------
        >>> unfinished = [image for image in project.images if project.state(image) == "todo"]
        """
        return str(self._project.get_image_status(self._resolve_image_key(image, plane)))

    @synchronized
    def set_state(self, image: PathLike, state: str, plane: int = 0) -> None:
        """Set the annotation status of an image.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        state : {"todo", "done", "empty", "review"}
            The new status. For an image without objects, "done" is stored as "empty".
        plane : int, default 0
            The index of the plane in a stack.

        Raises
        ------
        ImageError
            If `image` cannot be read.
        ParameterError
            If `state` is unknown.
        ProjectError
            If `state` is "empty" and the image has objects, if it is "done" and the image has only pending suggestions,
            or if the project cannot be written.

        Examples
        --------
        >>> project.set_state("a.jpg", "done")
        """
        with self._open_transaction() as transaction:
            image_edits.set_image_status(transaction, self._read_image(image, plane), state)

    @synchronized
    def relink(self, old: PathLike, new: PathLike) -> None:
        """Move an image's annotation to another file, such as the same image after a rename.

        Parameters
        ----------
        old : str or os.PathLike
            The path under which the annotation is stored. The file need not exist.
        new : str or os.PathLike
            The path of the file that receives the annotation.

        Raises
        ------
        ImageError
            If `new` cannot be read.
        ProjectError
            If the annotation cannot be moved to `new`, or the project cannot be written.

        Examples
        --------
        >>> project.relink("a.jpg", "cats/a.jpg")
        """
        with self._open_transaction() as transaction:
            image_edits.relink_image(
                transaction,
                self._resolve_image_key(old, 0).path,
                image_edits.RelinkCandidate.from_image(self._read_image(new, 0)),
            )

    @synchronized
    def undo(self) -> bool:
        """Revert the last change since the project was opened.

        It stops at a change that was made elsewhere, such as in the window or through another project object.

        Returns
        -------
        bool
            Whether there was a change to revert.

        Raises
        ------
        ProjectError
            If the project cannot be written.

        Examples
        --------
        >>> project.set_state("a.jpg", "review")
        >>> project.undo()
        True
        """
        self._lock.transfer_write_lock(project := self._project)
        project.acquire_write_lock()
        undo_entry = project.undo() if project.undo_stack and not project.undo_stack[-1].is_loaded else None
        project.raise_if_write_failed()
        return undo_entry is not None

    @synchronized
    def merge(self, path: PathLike) -> int:
        """Add the classes, objects, attributes, image statuses and pinned runs that only another project file has.

        Parameters
        ----------
        path : str or os.PathLike
            The other project file, such as a conflict copy.

        Returns
        -------
        int
            The number of objects added.

        Raises
        ------
        ProjectError
            If `path` cannot be opened, an image has another size there, or this project cannot be written.

        Examples
        --------
        >>> added_count = project.merge("photos/annotations.conflict-20260101-120000.segstudio")
        """
        with self._open_transaction() as transaction:
            return merge_version(transaction, Path(path))


def open_project(path: PathLike, *, recover: str | None = None) -> OpenProject:
    """Open the project of an image directory, or a project file. If none exists, the first change creates it.

    Parameters
    ----------
    path : str or os.PathLike
        An image directory or a project file.
    recover : {"salvage", "backup"}, optional
        How to recover a damaged project: keep what is readable, or restore the newest automatic backup. Both preserve
        the damaged file. An undamaged project is opened unchanged.

    Returns
    -------
    OpenProject
        The project. Close it, or use it as a context manager.

    Raises
    ------
    ProjectError
        If `path` does not exist, has a newer format, or is damaged and `recover` is None.
    ParameterError
        If `recover` is unknown.

    Warns
    -----
    UserWarning
        With the outcome, if the project was recovered.

    Examples
    --------
    >>> result = segstudio.segment("photos/a.jpg")
    >>> with segstudio.open_project("photos") as project:
    ...     object_id = project.add_object("a.jpg", result.labels == 1, "cat")
    ...     project.set_state("a.jpg", "done")
    """
    return OpenProject(path, recover)
