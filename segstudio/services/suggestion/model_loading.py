"""Creating the model of a run: fitted to a project's labels, or loaded from a user's ONNX file.

Nothing here downloads: Python and the command line call `download_published_models`, and the window asks for consent.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from segstudio.core.errors import ModelError, ParameterError
from segstudio.core.image import Image
from segstudio.core.records import normalize_class_name
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.engine.suggestion import models
from segstudio.engine.suggestion.scale import ObjectScale
from segstudio.engine.suggestion.types import QualityEstimate, Suggestion
from segstudio.services.suggestion.slide_search import SlideScale
from segstudio.services.suggestion.task import SuggestionModel
from segstudio.services.suggestion.training_set import TrainingSnapshot
from segstudio.version import __version__

LEARNED_MODEL_NAME = "learned"
NO_LABELS_MESSAGE = "There are no objects to learn from. Label a few images first."


def fit_model(snapshot: TrainingSnapshot, context: RunContext) -> SuggestionModel:
    """Return the model that is learned from `snapshot`. Raise ParameterError if no usable image has an object."""
    from segstudio.engine.suggestion import learning  # On first use, to keep start-up fast.

    fingerprint, messages = snapshot.fingerprint, list[str]()
    images = snapshot.list_labelled_images(messages)
    if not any(image.masks for image in images):
        raise ParameterError(" ".join([NO_LABELS_MESSAGE, *messages[:1]]))
    suggester = learning.fit_suggester(images, context)
    # Objects that scale with their image, as in photographs, say nothing about the resolution to search a slide at.
    scale = ObjectScale.from_images(images)
    slide_scale = None if scale.is_relative else SlideScale(max(image.factor for image in images), scale.typical_size)
    return SuggestionModel(
        LEARNED_MODEL_NAME,
        fingerprint,
        suggester,
        models.SUGGESTION_MODELS,
        None,
        suggester.quality,
        tuple(messages),
        slide_scale=slide_scale,
    )


def open_user_model(path: Path) -> SuggestionModel:
    """Return the model in the ONNX file `path`. Raise ModelError if it is unreadable or unsupported."""
    from segstudio.engine.user_models import load_user_model

    user_model = load_user_model(path)
    return SuggestionModel(
        path.name.encode(errors="replace").decode(),
        f"{__version__}:{user_model.fingerprint[:16]}",
        _ModelFile(user_model.path, user_model.fingerprint),
        (SAM_MODEL,) if user_model.needs_sam else (),
        tuple(map(normalize_class_name, user_model.class_names)),
    )


def download_published_models(published_models: Iterable[ModelSpec]) -> None:
    """Download each of `published_models` that is missing, with a progress bar on standard error."""
    for published_model in published_models:
        download_model_if_needed(published_model, None)


def format_quality(quality: QualityEstimate | None) -> str:
    """Return `quality` as a sentence, or the reason that there is no estimate."""
    if quality is None:
        return "No quality estimate: it needs two completely labelled images."
    return (
        f"Estimated precision {quality.precision:.0%} and recall {quality.recall:.0%}, "
        f"by leaving out each of {quality.image_count} labelled images in turn."
    )


@dataclass(frozen=True)
class _ModelFile:
    """A reference to a user's model, which each process loads itself, since an ONNX session cannot be sent."""

    path: Path
    fingerprint: str

    def suggest_objects(self, image: Image, context: RunContext) -> list[Suggestion]:
        from segstudio.engine.user_models import load_user_model

        user_model = load_user_model(self.path)  # It stays loaded.
        if user_model.fingerprint != self.fingerprint:
            raise ModelError(f"The model {self.path} changed while it was in use. Suggest again.")
        return user_model.suggest_objects(image, context)
