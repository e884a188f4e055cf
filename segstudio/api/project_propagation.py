"""The methods of an open project that carry objects through a sequence."""

from collections.abc import Callable

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.core.errors import ParameterError
from segstudio.core.records import DEFAULT_MIN_SCORE
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.project import Transaction, warn_caller
from segstudio.services.project.protection import describe_protection
from segstudio.services.propagation.blocking_run import FRAME_COUNT_KIND, open_sequence, prepare_propagation
from segstudio.services.propagation.interpolation_run import InterpolationRun
from segstudio.services.propagation.sequence_run import PropagationReport
from segstudio.services.propagation.track_edits import accept_tracks
from segstudio.services.suggestion.blocking_run import SCORE_KIND


class PropagationMethods(ProjectHandle):
    """The members of `OpenProject` that propagate and interpolate objects."""

    @synchronized
    def propagate_objects(
        self,
        image: PathLike,
        plane: int = 0,
        frame_count: int | None = None,
        *,
        backwards: bool = False,
        axis: str | None = None,
    ) -> PropagationReport:
        """Follow the objects of an image through the following planes or numbered files, and store suggestions.

        Each object gets a track id, which its suggestions share. They replace that track's pending suggestions. A later
        labelled frame corrects the tracks that it overlaps, and its other objects are followed too. The first call
        downloads Segment Anything, with a progress bar.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the labelled plane in a stack or video.
        frame_count : int, optional
            The number of following frames. By default, all.
        backwards : bool, default False
            Whether to go through the preceding frames instead.
        axis : str, optional
            The axis of a stack to move along, such as "T". By default Z if there is one, and otherwise T.

        Returns
        -------
        PropagationReport
            `frame_count` and `image_keys` of the frames that received suggestions, and their `track_ids`.

        Raises
        ------
        ParameterError
            If an argument is invalid, or there is no object or no following frame.
        SegStudioError
            If a frame cannot be read or stored, or the download fails. The frames before it stay stored.

        Examples
        --------
        >>> report = project.propagate_objects("00000.jpg", frame_count=30)  # doctest: +SKIP
        """
        if not isinstance(backwards, bool):
            raise ParameterError(f"backwards must be True or False; got {backwards!r}.")
        frame_count = None if frame_count is None else int(FRAME_COUNT_KIND.parse("frame_count", frame_count))
        sequence = open_sequence(self._project, self._find_image_key(image, plane), axis, backwards)
        return prepare_propagation(self._project, sequence, self._commit_change, frame_count).run_to_end(RunContext())

    @synchronized
    def interpolate_objects(self, image: PathLike, plane: int = 0, *, axis: str | None = None) -> PropagationReport:
        """Suggest interpolated shapes between a frame and the nearest labelled frame on each side. It needs no model.

        If the frame has no objects, the gap around it is filled. Objects are paired by track id, or else within their
        class by overlap or distance, and each pair gets one track id.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the plane in a stack or video.
        axis : str, optional
            As for `propagate_objects`.

        Returns
        -------
        PropagationReport
            As for `propagate_objects`.

        Raises
        ------
        ParameterError
            If `axis` is invalid, or there is no gap with a pair of objects across it.
        SegStudioError
            If a frame cannot be read or stored.

        Examples
        --------
        >>> report = project.interpolate_objects("stack.tif", plane=10)  # doctest: +SKIP
        """
        sequence = open_sequence(self._project, self._find_image_key(image, plane), axis)
        return InterpolationRun(self._project, sequence, self._commit_change).run_to_end(RunContext())

    @synchronized
    def accept_tracks(self, image: PathLike, min_score: float = DEFAULT_MIN_SCORE) -> int:
        """Turn the propagated and interpolated suggestions of a whole sequence into objects, as one undo step.

        Parameters
        ----------
        image : str or os.PathLike
            The stack or video, or any one of the numbered files.
        min_score : float, default 0.5
            The lowest score to accept, from 0 to 1.

        Returns
        -------
        int
            The number of new objects.

        Raises
        ------
        ParameterError
            If `min_score` is invalid.
        ProjectError
            If `image` is not in the project, or the project cannot be written.

        Warns
        -----
        UserWarning
            If suggestions stay pending because their class is hidden or locked.

        Examples
        --------
        >>> object_count = project.accept_tracks("00000.jpg")  # doctest: +SKIP
        """
        project, min_score = self._project, SCORE_KIND.parse("min_score", min_score)
        sequence = open_sequence(project, self._find_image_key(image), None)
        with self._open_transaction() as transaction:
            object_count, _ = accept_tracks(transaction, sequence.list_file_records(project), None, min_score)
        if skipped_objects := transaction.skipped_objects.values():
            reason = describe_protection(skipped_objects, project.classes)
            warn_caller(f"{reason}, so {len(skipped_objects):,} of the suggestions stay pending.")
        return object_count

    def _commit_change(self, title: str | None, change: Callable[[Transaction], object]) -> None:
        with self._open_transaction(title) as transaction:
            change(transaction)
