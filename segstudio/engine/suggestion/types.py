"""The inputs and results of suggesting objects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from segstudio.core.image import Image
from segstudio.core.mask import Mask

MAX_TRAINING_IMAGES = 16


class Suggestion(NamedTuple):
    """A candidate object."""

    mask: Mask
    class_id: int
    score: float
    """From 0 to 1, and calibrated so that those from 0.5 are worth accepting."""


class LabelledImage(NamedTuple):
    """An image to learn from."""

    key: str
    """Identifies the pixels, so that their features can be found without loading them."""
    shape: tuple[int, int]
    load_image: Callable[[], Image]
    masks: Sequence[Mask]
    class_ids: Sequence[int]
    """The class of each of `masks`."""
    negative_masks: Sequence[Mask] = ()
    """Rejected suggestions and background strokes."""
    is_complete: bool = True
    """Whether every object is labelled, so that the rest of the image is background."""
    unlabelled_weight: float = 0
    """Unless `is_complete`, the weight of the unlabelled pixels as background, from 0 to 1."""
    factor: int = 1
    """For a crop of a slide, the reduction of its resolution."""

    def list_masks(self, class_id: int) -> list[Mask]:
        """Return the masks of the class `class_id`."""
        return [
            mask for mask, mask_class_id in zip(self.masks, self.class_ids, strict=True) if mask_class_id == class_id
        ]


class QualityEstimate(NamedTuple):
    """The precision and recall at score 0.5 and IoU 0.5, from leaving out each of `image_count` images in turn."""

    precision: float
    recall: float
    image_count: int
