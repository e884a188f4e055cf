"""Computing the suggestions of one image plane, on a worker thread or on a cluster's worker."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from segstudio.core.errors import ModelError, ParameterError, SegStudioError
from segstudio.core.image import Image
from segstudio.core.records import DEFAULT_MIN_SCORE, ImageKey, ImageRecord, ImageStatus, format_image_error
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.engine.masks.region_selection import BoxF
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import QualityEstimate, Suggestion
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.project.image_edits import create_image_record
from segstudio.services.suggestion.slide_search import SlideScale, choose_search_region, convert_suggestions_to_plane

MAX_LOW_SCORE_COUNT = 200
"""So many suggestions under DEFAULT_MIN_SCORE are kept for an image, or as many as it has above, if that is more."""
SLIDE_MESSAGE = "It is a slide. Open it in the window, zoom in, and use Suggest on this image for the visible area."


class ObjectSuggester(Protocol):
    """A fitted or loaded model."""

    def suggest_objects(self, image: Image, context: RunContext) -> list[Suggestion]:
        """Return the candidate objects of `image`. Thread-safe."""


class SuggestionModel(NamedTuple):
    """A suggester with what a run needs to know about it. It can be sent to a cluster's worker."""

    name: str
    """As stored with each suggestion."""
    fingerprint: str
    """Equal for models that make the same suggestions."""
    suggester: ObjectSuggester
    published_models: tuple[ModelSpec, ...] = ()
    """The models that `suggester` needs downloaded."""
    class_names: tuple[str, ...] | None = None
    """The names that the suggestions' class ids index, or None if those are the ids of the project's classes."""
    quality: QualityEstimate | None = None
    warnings: tuple[str, ...] = ()
    """A message for each labelled image that could not be learned from."""
    thread_count: int | None = None
    """The number of threads for one image. By default it is that of the context."""
    slide_scale: SlideScale | None = None
    """The scale at which a slide is searched. By default, the view sets it."""


class PlaneTask(NamedTuple):
    """An image plane that is due."""

    path: Path
    image_key: ImageKey
    progress_range: tuple[float, float]
    """Its interval of the run's progress."""


class PlaneResult(NamedTuple):
    """The suggestions of one image plane, before they are stored."""

    image_record: ImageRecord
    """The metadata of the file as it was read. Its id is 0."""
    suggestions: list[Suggestion]
    region: PlaneRegion | None = None
    """The part of a slide that was searched."""


def compute_plane_result(
    model: SuggestionModel, image: Plane, image_key: ImageKey, context: RunContext, visible_box: BoxF | None = None
) -> PlaneResult:
    """Return the suggestions of `model` for `image`, with a bounded number of low scores.

    A slide is searched in `visible_box`. Raise ParameterError if that is None or too large.
    """
    region = None
    if not isinstance(image, Slide):
        suggestions = model.suggester.suggest_objects(image, context)
    elif visible_box is None:
        raise ParameterError(SLIDE_MESSAGE)
    else:
        region = choose_search_region(visible_box, image.shape, model.slide_scale)
        suggestions = model.suggester.suggest_objects(image.read_region(region), context)
        suggestions = convert_suggestions_to_plane(suggestions, region, image.shape)
    suggestions = sorted(suggestions, key=lambda item: -item.score)
    confident_count = sum(item.score >= DEFAULT_MIN_SCORE for item in suggestions)
    del suggestions[confident_count + max(confident_count, MAX_LOW_SCORE_COUNT) :]
    for suggestion in suggestions:
        suggestion.mask.precompute_properties()
    return PlaneResult(create_image_record(0, image_key, image, ImageStatus.TODO), suggestions, region)


def run_plane_task(
    task: PlaneTask,
    model: SuggestionModel,
    context: RunContext | None = None,
    readers: SharedPlaneReaders | None = None,
) -> PlaneResult | str:
    """Return the result of `task`, or the message of an error in its image. Raise ModelError if `model` fails.

    Without `context`, this runs on a cluster's worker, which downloads the published models that it lacks.
    """
    if context is None:
        context = RunContext()
        for published_model in model.published_models:
            download_model_if_needed(published_model, None)
    context = replace(context, thread_count=model.thread_count or context.thread_count)
    context.report_progress(0)
    try:
        image = (readers.open_plane if readers else open_plane)(task.path, task.image_key.plane)
        return compute_plane_result(model, image, task.image_key, context)
    except ModelError:
        raise
    except SegStudioError as error:
        return format_image_error(task.image_key, error)
    except MemoryError:
        return f"{task.image_key.path}: there is not enough memory to suggest objects. Close other programs."
