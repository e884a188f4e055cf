"""A replacement for the suggestion engine that needs no model: it suggests each bright blob of an image.

A blob's score is its brightest value divided by 255, so a test sets scores by the values that it draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import ndimage

from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import LabelledImage, QualityEstimate, Suggestion

MIN_BLOB_VALUE = 26


def find_blobs(image: Image, class_id: int) -> list[Suggestion]:
    """Return a suggestion for each connected component of values from MIN_BLOB_VALUE, by descending score."""
    values = np.atleast_3d(image.pixels).max(axis=2)
    labels, _ = ndimage.label(values >= MIN_BLOB_VALUE)
    suggestions = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        pixels = labels[box] == label
        score = min(float(values[box][pixels].max()) / 255, 1.0)
        suggestions.append(Suggestion(Mask.from_array(pixels, box[1].start, box[0].start), class_id, score))
    return sorted(suggestions, key=lambda suggestion: -suggestion.score)


@dataclass
class FakeSuggester:
    class_id: int
    quality: QualityEstimate | None = None

    def suggest_objects(self, image: Image, context: RunContext) -> list[Suggestion]:
        context.check_cancelled()
        return find_blobs(image, self.class_id)


class FakeSimilarObjectFinder:
    def __init__(self, image: Image, examples: Sequence[Mask], context: RunContext, **slide_options: object) -> None:
        self._blobs, self._examples = find_blobs(image, 0), [] if slide_options.get("example_crop") else list(examples)

    def rank_objects(self, negatives: Sequence[Mask], context: RunContext) -> list[Suggestion]:
        excluded = Mask.from_union([*self._examples, *negatives])
        return [blob for blob in self._blobs if not blob.mask & excluded]


@dataclass
class FakeEngine:
    """Records the training images of each call of `fit_suggester`."""

    training_sets: list[Sequence[LabelledImage]] = field(default_factory=list)

    def fit_suggester(self, images: Sequence[LabelledImage], context: RunContext) -> FakeSuggester:
        """Return a suggester for the class of the first object. With two complete images it has a quality."""
        self.training_sets.append(images)
        if not (class_ids := [class_id for image in images for class_id in image.class_ids]):
            raise ParameterError("images must have at least one object.")
        complete_count = sum(image.is_complete for image in images)
        return FakeSuggester(class_ids[0], QualityEstimate(0.9, 0.8, complete_count) if complete_count > 1 else None)


def install_fake_engine(monkeypatch: pytest.MonkeyPatch) -> FakeEngine:
    """Replace the engine, and empty `models.SUGGESTION_MODELS` so that nothing is downloaded."""
    engine = FakeEngine()
    monkeypatch.setattr("segstudio.engine.suggestion.learning.fit_suggester", engine.fit_suggester)
    monkeypatch.setattr("segstudio.engine.suggestion.similarity.SimilarObjectFinder", FakeSimilarObjectFinder)
    monkeypatch.setattr("segstudio.engine.suggestion.models.SUGGESTION_MODELS", ())
    return engine
