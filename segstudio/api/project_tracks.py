"""The methods of the Python API that link objects into tracks."""

from collections.abc import Iterable

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.core.sequence_plane import LinkAxis
from segstudio.engine.masks.linking import DEFAULT_MIN_OVERLAP, MIN_OVERLAP_KIND
from segstudio.engine.runtime.context import RunContext
from segstudio.services.analysis.counting_settings import list_counted_class_names
from segstudio.services.project.track_edits import LinkReport, link_project_objects


class TrackMethods(ProjectHandle):
    """The part of `OpenProject` that links objects."""

    @synchronized
    def link_objects(
        self,
        images: PathLike | Iterable[PathLike] | None = None,
        *,
        axis: str = "auto",
        min_overlap: float = DEFAULT_MIN_OVERLAP,
    ) -> LinkReport:
        """Give track ids to the objects of one class that overlap on adjacent planes. Existing ids are kept.

        Parameters
        ----------
        images : str, os.PathLike or iterable of them, optional
            Stacks, videos, or any file of each sequence of numbered files. By default, all.
        axis : {"auto", "T", "Z"}, default "auto"
            Whether numbered files, and the planes of a stack with one axis, are time points or slices. "auto" uses the
            choice of an earlier call, then the file's own axes, and otherwise time.
        min_overlap : float, default 0.1
            The fraction of the smaller object that two objects must share, from 0 to 1.

        Returns
        -------
        report
            The number of `objects` that received an id, and the number of `tracks`.

        Raises
        ------
        ParameterError
            If `axis` or `min_overlap` is invalid.
        ProjectError
            If one of `images` is not in the project, no sequence has objects, or the project cannot be written.

        Examples
        --------
        >>> report = project.link_objects("stack.tif", axis="Z")  # doctest: +SKIP
        """
        link_axis, min_overlap = LinkAxis.parse(axis), MIN_OVERLAP_KIND.parse("min_overlap", min_overlap)
        paths = self._find_image_paths(images)
        with self._open_transaction() as transaction:
            class_names = list_counted_class_names(transaction.project)
            return link_project_objects(transaction, paths, link_axis, RunContext(), min_overlap, class_names)
