"""Feature spaces: the per-pixel values that methods compare.

Features are planar, (F, H, W) float32, so that kernels run along rows in vector registers.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import accumulate, pairwise

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.features.filters import (
    TEXTURE_NAMES,
    compute_blur_radius,
    compute_gradient,
    iterate_texture_energies,
)
from segstudio.engine.features.intensity import blur_intensity, convert_to_rgb, split_into_intensity_chunks
from segstudio.engine.features.lab import convert_srgb_to_lab
from segstudio.engine.features.motion import compute_motion_features
from segstudio.engine.features.stains import STAIN_NAMES, separate_stains
from segstudio.engine.runtime.context import RunContext


class FeatureInput(Enum):
    """The array that a FeatureExtractor's `compute` receives."""

    ROW_CHUNK = auto()
    """(rows, W, C) blurred values from 0 to 255, one chunk of rows at a time: for features of single pixels."""
    INTENSITY = auto()
    """The (H, W) blurred intensity: for filters."""
    PIXELS = auto()
    """All pixels of the image, as stored."""
    FLOW = auto()
    """The (2, H, W) blurred and scaled optical flow to the next frame."""


@dataclass(frozen=True)
class FeatureExtractor:
    """One feature space."""

    names: tuple[str, ...]
    """One for each feature plane."""
    compute: Callable[[Image, Array], Array | Iterable[Array]]
    """Return the feature planes, given the image and the array that `input` selects."""
    description: str
    """Help text for the `features` parameter."""
    input: FeatureInput = FeatureInput.ROW_CHUNK
    is_colour: bool = False
    """Whether a multichannel image, which has no colour, has one plane per channel instead of those in `names`."""

    def get_names(self, image: Image) -> tuple[str, ...]:
        """Return the name of each plane that `compute` returns for `image`."""
        return image.channel_names if self.is_colour and image.is_multichannel else self.names


def _compute_rgb(image: Image, values: Floats) -> Array:
    return (values if image.is_multichannel else convert_to_rgb(values)).transpose(2, 0, 1)


def _convert_colours(convert: Callable[[Floats], Array], image: Image, values: Floats) -> Array:
    """Return `convert(values)`, or the channels of a multichannel `image` scaled to the range of L*, 0 to 100."""
    return values.transpose(2, 0, 1) * np.float32(100 / 255) if image.is_multichannel else convert(values)


def _convert_to_luv(values: Floats) -> Array:
    return cv2.cvtColor(convert_to_rgb(values * np.float32(1 / 255)), cv2.COLOR_RGB2Luv).transpose(2, 0, 1)


def _convert_to_stains(values: Floats) -> Array:
    return separate_stains(convert_to_rgb(values)).transpose(2, 0, 1) * np.float32(100)


def _compute_intensity(image: Image, values: Floats) -> Array:
    return (values.mean(axis=2) if image.is_multichannel else cv2.cvtColor(convert_to_rgb(values), cv2.COLOR_RGB2GRAY))[
        None
    ]


def _compute_position(image: Image, weight: float) -> tuple[Array, Array]:
    """Return x and y, which broadcast to (H, W). The longer side runs from 0 to 100 times `weight`."""
    step = weight * 100 / max(image.shape)
    return np.arange(image.width) * step, np.arange(image.height)[:, None] * step


_RGB_NAMES = "red", "green", "blue"

FEATURE_EXTRACTORS = {
    "lab": FeatureExtractor(
        ("L*", "a*", "b*"),
        partial(_convert_colours, lambda values: convert_srgb_to_lab(convert_to_rgb(values))),
        "Colour as people see it (CIE L*a*b*).",
        is_colour=True,
    ),
    "rgb": FeatureExtractor(_RGB_NAMES, _compute_rgb, "Red, green and blue, from 0 to 255.", is_colour=True),
    "luv": FeatureExtractor(
        ("L*", "u*", "v*"),
        partial(_convert_colours, _convert_to_luv),
        "Colour as people see it (CIE L*u*v*).",
        is_colour=True,
    ),
    "stains": FeatureExtractor(
        STAIN_NAMES,
        partial(_convert_colours, _convert_to_stains),
        "Haematoxylin, eosin and DAB in a stained slide, as optical density times 100.",
        is_colour=True,
    ),
    "intensity": FeatureExtractor(("intensity",), _compute_intensity, "Brightness alone, from 0 to 255."),
    "texture": FeatureExtractor(
        TEXTURE_NAMES,
        lambda _, intensity: iterate_texture_energies(intensity),
        "How strong edges and spots are nearby, at two scales.",
        FeatureInput.INTENSITY,
    ),
    "gradient": FeatureExtractor(
        ("df/dx", "df/dy"),
        lambda _, intensity: compute_gradient(intensity),
        "How fast the brightness changes across and down.",
        FeatureInput.INTENSITY,
    ),
    "position": FeatureExtractor(
        ("x", "y"),
        lambda image, _: _compute_position(image, 1.0),
        "Where the pixel is; the longer side runs from 0 to 100.",
        FeatureInput.PIXELS,
    ),
    "motion": FeatureExtractor(
        ("motion x", "motion y"),
        lambda _, flow: flow,
        "How the pixel moves to the next frame of a video or a sequence (optical flow).",
        FeatureInput.FLOW,
    ),
    "channels": FeatureExtractor(
        _RGB_NAMES, _compute_rgb, "Every channel of the image, each from 0 to 255.", is_colour=True
    ),
}
FEATURE_DESCRIPTIONS = {space: extractor.description for space, extractor in FEATURE_EXTRACTORS.items()}
DISTANCE_DESCRIPTIONS = {
    "euclidean": "The straight-line distance between feature vectors.",
    "cosine": "One minus the cosine between feature vectors. On RGB it ignores shading.",
}


def count_features(image: Image, features: str, spatial_weight: float) -> int:
    """Return the number of planes that `compute_features` returns for the same arguments."""
    return len(get_feature_names(image, features, spatial_weight))


def get_feature_names(image: Image, features: str, spatial_weight: float) -> list[str]:
    """Return the name of each plane that `compute_features` returns for the same arguments."""
    names = [name for space in features.split("+") for name in FEATURE_EXTRACTORS[space].get_names(image)]
    return names + ["weighted x", "weighted y"] * (spatial_weight > 0)


def compute_features(image: Image, features: str, spatial_weight: float, sigma: float, context: RunContext) -> Floats:
    """Return the (F, H, W) features of `image` after a Gaussian blur of `sigma` pixels.

    `features` holds keys of FEATURE_EXTRACTORS joined by "+". If `spatial_weight` is positive, the last two planes are
    the position multiplied by it. Raise ImageError if a feature is not finite: kernels do not check bounds, and derive
    indices from feature values.
    """
    planes = np.empty((count_features(image, features, spatial_weight), *image.shape), np.float32)
    extractors = {space: FEATURE_EXTRACTORS[space] for space in features.split("+")}
    plane_counts = [len(extractor.get_names(image)) for extractor in extractors.values()]
    bounds = 0, *accumulate(plane_counts), len(planes)
    *planes_by_space, weighted_position = (planes[start:stop] for start, stop in pairwise(bounds))
    outputs = dict(zip(extractors, planes_by_space, strict=True))
    has_filters = any(extractor.input is FeatureInput.INTENSITY for extractor in extractors.values())
    if has_filters:
        outputs.setdefault("intensity", np.empty((1, *image.shape), np.float32))
    sources = {FeatureInput.INTENSITY: outputs["intensity"][0]} if has_filters else {}
    if "motion" in extractors:
        sources[FeatureInput.FLOW] = compute_motion_features(image, sigma, context)
    image = _fill_invalid_pixels(image)

    def check_finite(values: Floats) -> None:
        if not np.isfinite(values).all():
            raise ImageError(f"features={features} of {image.name} must be finite; got NaN or infinity.")

    _fill_from_row_chunks(image, outputs, sigma, check_finite, context.create_subcontext(0, 0.3 if has_filters else 1))
    for space, extractor in extractors.items():
        if extractor.input is not FeatureInput.ROW_CHUNK:
            source = sources.get(extractor.input, image.pixels)
            for plane, values in zip(outputs[space], extractor.compute(image, source), strict=True):
                context.check_cancelled()
                plane[:] = values
                check_finite(plane)
    if spatial_weight > 0:
        weighted_position[0], weighted_position[1] = _compute_position(image, spatial_weight)
        check_finite(weighted_position)
    return planes


def convert_to_feature_space(image: Image, values: Floats, space: str) -> Array:
    """Return normalised `values` (rows, W, C) of `image` as (F, rows, W) planes of a `space` with ROW_CHUNK input."""
    return np.asarray(FEATURE_EXTRACTORS[space].compute(image, values))


def compute_unit_vectors(vectors: Array) -> Array:
    """Return `vectors` (F, ...) as unit vectors (F + 1, ...), so that half their squared distance is 1 - cosine.

    Zero vectors map to the added axis: they are equal to each other, and orthogonal to all other vectors.
    """
    lengths = np.sqrt(np.einsum("f...,f...->...", vectors, vectors))
    is_zero = lengths == 0
    normalized = np.empty((len(vectors) + 1, *vectors.shape[1:]), vectors.dtype)
    np.divide(vectors, lengths + is_zero, out=normalized[:-1])
    normalized[-1] = is_zero
    return normalized


def _fill_from_row_chunks(
    image: Image, outputs: dict[str, Floats], sigma: float, check_chunk: Callable[[Floats], None], context: RunContext
) -> None:
    """Fill the planes of each space in `outputs` that has ROW_CHUNK input, blurring each chunk only once.

    `check_chunk` receives each filled chunk while it is in the CPU cache. Those of an 8-bit image are always finite.
    """

    def fill_rows(rows: slice) -> None:
        values = blur_intensity(image, rows, sigma)
        for space, planes in outputs.items():
            if FEATURE_EXTRACTORS[space].input is FeatureInput.ROW_CHUNK:
                planes[:, rows] = convert_to_feature_space(image, values, space)
                if image.pixels.dtype != np.uint8:
                    check_chunk(planes[:, rows])

    context.map(fill_rows, split_into_intensity_chunks(image, min_rows=12 * compute_blur_radius(sigma)))


def _fill_invalid_pixels(image: Image) -> Image:
    """Return `image` with each invalid pixel set to the nearest valid one, so that filters detect no edge there."""
    if image.valid is None or not image.valid.any():
        return image
    with IMPORT_LOCK:
        from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(~image.valid, return_distances=False, return_indices=True)
    return replace(image, pixels=image.pixels[rows, columns], valid=None, known_range=image.intensity_range)
