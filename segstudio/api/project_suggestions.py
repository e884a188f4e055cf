"""The methods of an open project that compute, list, accept and reject suggestions."""

import os
import reprlib
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from numbers import Integral
from pathlib import Path

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.api.suggestions import SuggestedObject
from segstudio.core.errors import ParameterError, ProjectError
from segstudio.core.records import DEFAULT_MIN_SCORE, SuggestionRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import get_core_count
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.project.project import warn_caller
from segstudio.services.project.protection import describe_protection
from segstudio.services.suggestion import edits
from segstudio.services.suggestion.blocking_run import SCORE_KIND, open_suggestion_executor, prepare_model
from segstudio.services.suggestion.runner import SuggestionReport, SuggestionRun


class SuggestionMethods(ProjectHandle):
    """The members of `OpenProject` that concern suggestions."""

    @synchronized
    def suggest_objects(
        self, images: PathLike | Iterable[PathLike] | None = None, model: PathLike | None = None
    ) -> SuggestionReport:
        """Learn from the labelled images, and store suggestions for each plane that is not done or empty.

        They replace a plane's pending suggestions, and are no objects until accepted. A plane that already has those of
        the same labels or model is skipped, so an interrupted call resumes. This is no undo step. The first call
        downloads the published models that it needs, with a progress bar.

        Parameters
        ----------
        images : str, os.PathLike or an iterable of them, optional
            The images to suggest on. By default, all except videos and stacks of over 500 planes.
        model : str or os.PathLike, optional
            An ONNX file to use instead of learning. Its class names become the project's classes.

        Returns
        -------
        SuggestionReport
            `image_count`, `suggestion_count`, `confident_count`, `up_to_date_count`, `finished_count`,
            `error_messages`, and `quality`, which has the estimated `precision` and `recall`, or is None.

        Raises
        ------
        ParameterError
            If there is no `model`, and no object to learn from.
        ProjectError
            If one of `images` does not exist, or the project cannot be written.
        SegStudioError
            If `model` is unsupported, or a download fails.

        Warns
        -----
        UserWarning
            For each image that cannot be read, has changed since it was annotated, or is a slide. It is skipped.

        Examples
        --------
        >>> report = project.suggest_objects()  # doctest: +SKIP
        """
        if not isinstance(model, str | os.PathLike | None):
            raise ParameterError(f"model must be the path of an ONNX file; got {type(model).__name__}.")
        project, selected_paths = self._project, self._find_image_paths(images)
        paths = list(list_image_names(project.image_directory)) if selected_paths is None else sorted(selected_paths)
        suggestion_model = prepare_model(
            project, None if model is None else Path(model), lambda: nullcontext(RunContext())
        )
        run = SuggestionRun(project, suggestion_model, paths, are_paths_named=selected_paths is not None)
        with open_suggestion_executor(get_core_count()) as executor:
            report = run.suggest_all_images(executor, partial(self._open_transaction, None), RunContext())
        for message in (*suggestion_model.warnings, *report.error_messages):
            warn_caller(message)
        return report

    @synchronized
    def get_suggestions(self, image: PathLike, plane: int = 0) -> list[SuggestedObject]:
        """Return the pending suggestions of an image, at any score. A finished image has none.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the plane in a stack.

        Returns
        -------
        list of SuggestedObject
            The suggestions by descending `score`. Those from 0.5 are worth accepting.

        Raises
        ------
        ProjectError
            If `image` is not in the project, or a stored mask is damaged.

        Examples
        --------
        >>> masks = [item.mask for item in project.get_suggestions("a.jpg") if item.score >= 0.5]
        """
        project = self._project
        return [
            SuggestedObject(
                record.score,
                record.mask.box,
                record.mask.area,
                record.mask,
                project.image_records_by_id[record.image_record_id].shape,
                record.id,
                project.classes[record.class_id].name,
                record.track_id,
            )
            for record in self._select_suggestions(image, plane, None)
        ]

    @synchronized
    def accept_suggestions(
        self,
        image: PathLike,
        plane: int = 0,
        min_score: float = DEFAULT_MIN_SCORE,
        *,
        ids: Iterable[int] | None = None,
    ) -> list[int]:
        """Turn pending suggestions of an image into objects, as one undo step.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the plane in a stack.
        min_score : float, default 0.5
            The lowest score to accept, from 0 to 1.
        ids : iterable of int, optional
            The suggestions to accept, whatever their scores.

        Returns
        -------
        list of int
            The ids of the new objects.

        Raises
        ------
        ParameterError
            If `min_score` or `ids` is invalid.
        ProjectError
            If `image` is not in the project, one of `ids` is not pending on it, or the project cannot be written.

        Warns
        -----
        UserWarning
            If suggestions stay pending because their class is hidden or locked.

        Examples
        --------
        >>> object_ids = project.accept_suggestions("a.jpg", min_score=0.8)
        """
        min_score = SCORE_KIND.parse("min_score", min_score)
        with self._open_transaction() as transaction:
            records = self._select_suggestions(image, plane, ids)
            object_ids = edits.accept_suggestions(
                transaction, [record for record in records if ids is not None or record.score >= min_score]
            )
        if skipped_objects := transaction.skipped_objects.values():
            reason = describe_protection(skipped_objects, self._project.classes)
            warn_caller(f"{reason}, so {len(skipped_objects):,} of the suggestions stay pending.")
        return object_ids

    @synchronized
    def reject_suggestions(self, image: PathLike, plane: int = 0, *, ids: Iterable[int] | None = None) -> int:
        """Reject pending suggestions of an image, as one undo step. They are learned from, and not suggested again.

        Parameters
        ----------
        image : str or os.PathLike
            The image's path, relative to the project's image directory or absolute.
        plane : int, default 0
            The index of the plane in a stack.
        ids : iterable of int, optional
            The suggestions to reject. By default, all that are pending.

        Returns
        -------
        int
            The number of rejected suggestions.

        Raises
        ------
        ParameterError
            If `ids` is invalid.
        ProjectError
            If `image` is not in the project, one of `ids` is not pending on it, or the project cannot be written.

        Examples
        --------
        >>> small_ids = [item.id for item in project.get_suggestions("a.jpg") if item.area < 20]
        >>> rejected_count = project.reject_suggestions("a.jpg", ids=small_ids)
        """
        with self._open_transaction() as transaction:
            return edits.reject_suggestions(transaction, self._select_suggestions(image, plane, ids))

    def _select_suggestions(self, image: PathLike, plane: int, ids: Iterable[int] | None) -> list[SuggestionRecord]:
        """Return the pending suggestions of `image` with `ids`, or all of them if that is None."""
        project = self._project
        project.unload_records()
        records = edits.list_pending_suggestions(project, project.image_records.get(self._find_image_key(image, plane)))
        if ids is None:
            return records
        id_list = list(ids) if isinstance(ids, Iterable) else None
        if id_list is None or not all(isinstance(item, Integral) for item in id_list):
            raise ParameterError(f"ids must be an iterable of suggestion ids; got {reprlib.repr(ids)}.")
        selected_ids = set(id_list)
        if unknown_ids := selected_ids - {record.id for record in records}:
            raise ProjectError(f"{image} has no pending suggestion with id {min(unknown_ids)} on plane {plane}.")
        return [record for record in records if record.id in selected_ids]
