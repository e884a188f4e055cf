"""The blocking steps that `project.suggest_objects` and `segstudio suggest` share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from segstudio.core.errors import ParameterError
from segstudio.core.parameters import Number
from segstudio.core.records import ImageKey, SuggestionRecord
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion import models
from segstudio.services.project.project import Project
from segstudio.services.runs.executors import BatchExecutor, open_local_executor
from segstudio.services.suggestion import model_loading
from segstudio.services.suggestion.edits import accept_suggestions, list_pending_suggestions
from segstudio.services.suggestion.task import SuggestionModel
from segstudio.services.suggestion.training_set import TrainingSnapshot, mark_unchecked

SCORE_KIND = Number(0, 1)

# Each image in progress holds the encoders' activations, and is itself computed on several threads.
_MAX_CONCURRENT_IMAGES = 4
_MAX_CHUNK_OBJECTS = 5000


def prepare_model(
    project: Project, model_path: Path | None, open_context: Callable[[], AbstractContextManager[RunContext]]
) -> SuggestionModel:
    """Return the user's model at `model_path`, or else learn one from `project` in a context from `open_context`.

    The published models that it needs are downloaded. Raise ParameterError, before any download, if there is nothing
    to learn from.
    """
    if model_path is not None:
        model = model_loading.open_user_model(model_path)
        model_loading.download_published_models(model.published_models)
        return model
    if not (snapshot := TrainingSnapshot.from_project(project)).object_count:
        raise ParameterError(model_loading.NO_LABELS_MESSAGE)
    model_loading.download_published_models(models.SUGGESTION_MODELS)
    with open_context() as context:
        return model_loading.fit_model(snapshot, context)


def open_suggestion_executor(core_count: int) -> AbstractContextManager[BatchExecutor]:
    """Return a local executor for `core_count` cores, which computes a bounded number of images at a time."""
    return open_local_executor(min(core_count, _MAX_CONCURRENT_IMAGES))


def accept_above_score(project: Project, image_keys: Sequence[ImageKey], min_score: float) -> tuple[int, int]:
    """Accept the pending suggestions of `image_keys` from `min_score`, as one undo step.

    They are written in chunks, so that memory is bounded. An image that has no other objects is marked as unchecked, so
    that no model learns from its own output. Return the number of objects added, and the number of suggestions that
    stay pending because their class is hidden or locked.
    """
    accepted_count = skipped_count = 0
    for records in _iterate_chunks(project, image_keys, min_score):
        with project.open_transaction("Accept suggestions") as transaction:
            object_count = len(accept_suggestions(transaction, records))
            mark_unchecked(transaction)
        project.raise_if_write_failed()
        if accepted_count and object_count and len(project.undo_stack) > 1:
            project.history.join_last_entries()
        accepted_count += object_count
        skipped_count += len(transaction.skipped_objects)
        project.unload_records(with_objects=True)
    return accepted_count, skipped_count


def _iterate_chunks(
    project: Project, image_keys: Sequence[ImageKey], min_score: float
) -> Iterator[list[SuggestionRecord]]:
    """Yield the pending suggestions of `image_keys` from `min_score`, in lists of whole images."""
    records: list[SuggestionRecord] = []
    for image_key in image_keys:
        project.unload_records()
        pending_records = list_pending_suggestions(project, project.image_records.get(image_key))
        records += (record for record in pending_records if record.score >= min_score)
        if len(records) >= _MAX_CHUNK_OBJECTS:
            yield records
            records = []
    if records:
        yield records
