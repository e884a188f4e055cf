"""Suggestions as the Python API returns them, and finding the objects that resemble some examples."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from segstudio.api.images import ImageLike, open_image
from segstudio.core.annotation import check_raster_size
from segstudio.core.arrays import Array, Bools
from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.labels import convert_to_mask
from segstudio.core.mask import Box, Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion import models
from segstudio.services.suggestion.model_loading import download_published_models


@dataclass(frozen=True)
class ScoredMask:
    """A candidate object, as `find_similar_objects` returns it.

    Attributes
    ----------
    score : float
        From 0 to 1. Those from 0.5 are worth accepting.
    box : tuple of int
        The bounding box (left, top, right, bottom) in pixels. Right and bottom are exclusive.
    area : int
        The number of pixels in the mask.
    """

    score: float
    box: Box
    area: int
    _mask: Mask = field(repr=False)
    _shape: tuple[int, int] = field(repr=False)

    @property
    def mask(self) -> Bools:
        """The pixels as a boolean array of the image's shape (H, W), computed at each access.

        It raises ImageError for an image of over 250 megapixels. Use `cropped_mask` there.
        """
        check_raster_size(self._shape, "Use cropped_mask and box instead.")
        return self._mask.to_array((0, 0, self._shape[1], self._shape[0]))

    @property
    def cropped_mask(self) -> Bools:
        """The pixels as a boolean array that covers only `box`. It raises ImageError above 250 megapixels."""
        left, top, right, bottom = self.box
        check_raster_size((bottom - top, right - left))
        return self._mask.to_array(self.box)


@dataclass(frozen=True)
class SuggestedObject(ScoredMask):
    """A snapshot of one pending suggestion, as `OpenProject.get_suggestions` returns it.

    Attributes
    ----------
    id : int
        The suggestion's id. Accepting it adds an object with another id.
    class_name : str
        The name of the suggested class.
    track_id : int or None
        Shared by the suggestions and objects that show one thing on several planes or images.
    """

    id: int
    class_name: str
    track_id: int | None


def find_similar_objects(image: ImageLike, masks: Iterable[Array], negatives: Iterable[Array] = ()) -> list[ScoredMask]:
    """Find the other objects in an image that resemble one or a few examples.

    The first call downloads the published models that it needs, with a progress bar.

    Parameters
    ----------
    image : str, os.PathLike, Image, PIL.Image.Image or ndarray
        The image, as for `open_image`.
    masks : iterable of numpy.ndarray
        The examples: for each, an array of the image's shape (H, W) with at most two distinct values.
    negatives : iterable of numpy.ndarray, optional
        The masks of things that should not be found, such as wrong results of an earlier call.

    Returns
    -------
    list of ScoredMask
        The candidates by descending `score`, without the examples. Those under 0.5 are probably wrong.

    Raises
    ------
    ImageError
        If `image` cannot be read, or a mask has another shape.
    ParameterError
        If `masks` is empty, or a mask is invalid or has no true pixel.

    Examples
    --------
    >>> found = segstudio.find_similar_objects("grapes.jpg", [mask])  # doctest: +SKIP
    >>> object_count = 1 + sum(item.score >= 0.5 for item in found)  # doctest: +SKIP
    """
    from segstudio.engine.suggestion import similarity  # On first use, to keep start-up fast.

    loaded_image = open_image(image)
    if not (examples := _parse_masks("masks", masks, loaded_image)):
        raise ParameterError("masks must have at least one example; got none.")
    negative_masks = _parse_masks("negatives", negatives, loaded_image)
    download_published_models(models.SUGGESTION_MODELS)
    context = RunContext()
    return [
        ScoredMask(float(score), mask.box, mask.area, mask, loaded_image.shape)
        for mask, _, score in similarity.SimilarObjectFinder(loaded_image, examples, context).rank_objects(
            negative_masks, context
        )
    ]


def _parse_masks(name: str, arrays: Iterable[Array], image: Image) -> list[Mask]:
    """Return the argument `arrays` as non-empty masks of `image`. `name` is its parameter in error messages."""
    if not isinstance(arrays, Iterable) or (isinstance(arrays, np.ndarray) and arrays.ndim != 3):
        raise ParameterError(f"{name} must be a list of (H, W) arrays, such as [mask]; got {type(arrays).__name__}.")
    masks = [convert_to_mask(array, image) for array in arrays]
    for index, mask in enumerate(masks):
        if not mask:
            raise ParameterError(f"{name}[{index}] has no true pixel.")
    return masks
