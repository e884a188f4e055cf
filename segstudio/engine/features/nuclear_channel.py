"""The choice of the channel or stain that shows an image's nuclei (see docs/files.md)."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.image import Image
from segstudio.engine.features.blob_shape import ForegroundShape, measure_convexity, measure_foreground_shape
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.features.sampling import sample_mosaic, sample_pixels
from segstudio.engine.features.stains import (
    STAIN_NAMES,
    UNMIXING_MATRIX,
    compute_optical_density,
    has_colour,
    has_dab,
    is_bright_field,
    separate_stains,
)
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext

# In order of precedence: DNA dyes and histones, then descriptions that other structures' names also contain.
_NUCLEAR_NAME_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"dapi|hoe?chst|33342|33258|draq|h2b|sytox|to-?pro|propidium|7-?aad|nuc(blue|red|green|light|spot)",
        r"(?<![a-z])(nuc|nuclei|nucleus|nuclear|dna|histone|ha?ematoxylin)(?![a-z])"
        r"(?!.*(envelope|membrane|pore|speckle|lamin|damage|foci))",
    )
)
# Mostly the optical density in red, which haematoxylin absorbs, and eosin and red blood cells hardly do. Exact
# unmixing would amplify noise and JPEG artifacts, and lose nuclei whose hue differs from the reference stain's.
_HAEMATOXYLIN_WEIGHTS = (1.0, 0.15, -0.15)
_MIN_NUCLEAR_CONVEXITY = 0.25
_MIN_DAB_WEIGHT = 0.3
_POLARITY_SIGMA = 1.2
_SKEW_WEIGHT = 0.1
_FLUORESCENCE_PRIOR = 0.1
# Composites usually show nuclei in blue.
_BLUE_PRIOR = 1.3
# In mosaic pixels. The blur gives isolated points about the first radius, and nuclei reach the second.
_PUNCTUM_RADIUS, _NUCLEUS_RADIUS = 2.0, 4.0
# Of two nuclear channels, the counterstain has more objects than a marker of some cells.
_OBJECT_COUNT_EXPONENT = 0.3
# The coarse mosaic is used if the fine one holds no nuclei, or its windows are too small for them.
_MOSAIC_STRIDES = (2, 6)
_MIN_RADIUS, _MAX_RADIUS = 3.0, 15.0
_DAB_CROSSTALK = 0.25
"""Dense DAB in the cytoplasm unmixes partly as haematoxylin, so this fraction of it is subtracted."""

_stack_votes = WorkCache(256)
"""Each entry counts as one byte."""


@dataclass(frozen=True)
class NuclearSignal:
    """A per-pixel function of an image's channels in which nuclei are brighter than the background."""

    title: str
    """Such as "DAPI", "Haematoxylin + DAB" or "Grey, inverted"."""
    weights: tuple[float, ...]
    """The coefficient of each channel."""
    offset: float = 0.0
    is_optical_density: bool = False
    """Whether `weights` apply to optical densities instead of normalised intensities."""

    def compute_plane(self, image: Image) -> Floats:
        """Return the non-negative signal (H, W) of `image` or any crop or downscaled copy, with 0 at invalid pixels."""
        values = normalize_intensity(image, slice(None))
        if self.is_optical_density:
            values = compute_optical_density(values)
        plane: Floats = np.maximum(values @ np.array(self.weights, np.float32) + np.float32(self.offset), 0)
        if image.valid is not None:
            plane[~image.valid] = 0
        return plane


def choose_nuclear_signal(image: Image, context: RunContext) -> NuclearSignal:
    """Return the signal that shows the nuclei of `image`, chosen from a bounded sample of its pixels.

    If the user has selected channels or stains, `image` holds only those.
    """
    context.check_cancelled()
    names = image.channel_names
    if image.pixels.dtype.kind == "f" and set(names) <= set(STAIN_NAMES):
        return NuclearSignal(" + ".join(names), (1.0,) * len(names))
    if image.is_multichannel:
        return _choose_channel(image, context)
    if image.channel_count == 1 and _find_named_channels(names):
        return NuclearSignal(names[0], (1.0,))
    intensities = sample_pixels(image)
    if image.channel_count == 1 or not has_colour(intensities):
        return _create_grey_signal(image, _has_dark_objects(image, intensities))
    if not is_bright_field(intensities):
        return _choose_channel(image, context)
    if not has_colour(intensities * (255 / np.quantile(intensities, 0.99, axis=0))):
        return _create_grey_signal(image, _has_dark_objects(image, intensities))  # A colour cast, and no stain.
    return _choose_stains(image, intensities)


def _create_grey_signal(image: Image, is_inverted: bool) -> NuclearSignal:
    count = image.channel_count
    name = image.channel_names[0] if count == 1 else "Grey"
    if is_inverted:
        return NuclearSignal(f"{name}, inverted", (-1 / count,) * count, 255.0)
    return NuclearSignal(name, (1 / count,) * count)


def _has_dark_objects(image: Image, intensities: Floats) -> bool:
    """Return whether the objects of the grey `image`, with sampled `intensities`, are darker than their background.

    The curvature of the edges decides in crowded fields, and the median's position in the range in sparse ones.
    """
    if not len(intensities):
        return False
    median = float(np.median(intensities))
    skew = math.log((256 - median) / (1 + median))
    convexity = measure_convexity(sample_mosaic(image).mean(axis=2), _POLARITY_SIGMA)
    is_all_light = image.pixels.dtype == np.uint8 and image.intensity_range.black[0] > 127
    return convexity + _SKEW_WEIGHT * skew + (-1 if is_all_light else 1) * _FLUORESCENCE_PRIOR < 0


def _choose_stains(image: Image, intensities: Floats) -> NuclearSignal:
    """Return the haematoxylin of the bright-field `image`, with its DAB if that has the shape of nuclei."""
    if not has_dab(intensities):
        return NuclearSignal("Haematoxylin", _HAEMATOXYLIN_WEIGHTS, is_optical_density=True)
    haematoxylin_weights, _, dab_weights = UNMIXING_MATRIX.T
    if measure_foreground_shape(separate_stains(sample_mosaic(image))[..., 2]).convexity < _MIN_NUCLEAR_CONVEXITY:
        weights = haematoxylin_weights - _DAB_CROSSTALK * dab_weights
        return NuclearSignal("Haematoxylin", tuple(weights.tolist()), is_optical_density=True)
    # DAB is usually the denser stain, and unweighted would make the blue nuclei look like background.
    haematoxylin_peak, _, dab_peak = np.quantile(separate_stains(intensities), 0.999, axis=0)
    weights = haematoxylin_weights + np.clip(haematoxylin_peak / max(dab_peak, 1e-3), _MIN_DAB_WEIGHT, 1) * dab_weights
    return NuclearSignal("Haematoxylin + DAB", tuple(weights.tolist()), is_optical_density=True)


def _choose_channel(image: Image, context: RunContext) -> NuclearSignal:
    """Return the fluorescence channel with a nuclear name, or else the one that looks most like nuclei."""
    names = image.channel_names
    candidates = _find_named_channels(names) or list(range(len(names)))
    index = candidates[0] if len(candidates) == 1 else _choose_stack_channel(image, candidates, context)
    return NuclearSignal(names[index], tuple(float(other == index) for other in range(len(names))))


def _choose_stack_channel(image: Image, candidates: list[int], context: RunContext) -> int:
    """Return the one of `candidates` that most sampled planes of the stack of `image` choose, so that all agree."""
    if (link := image.frame_link) is None or (identity := link.pair.stack_identity) is None:
        return _choose_plane_channel(image, candidates, context)

    def count_votes() -> Counter[int]:
        numbers = [index + 1 for index in link.channel_indices or ()]
        samples = (
            sample.select_channels(numbers) if numbers else sample for sample in link.pair.iterate_stack_samples()
        )
        return Counter(
            _choose_plane_channel(sample, candidates, context)
            for sample in samples
            if sample.channel_names == image.channel_names
        )

    votes = _stack_votes.get_or_compute(
        (identity, image.channel_names), count_votes, lambda _: 1, context.check_cancelled
    )
    return votes.most_common(1)[0][0] if votes else _choose_plane_channel(image, candidates, context)


def _choose_plane_channel(image: Image, candidates: list[int], context: RunContext) -> int:
    for max_stride in _MOSAIC_STRIDES:
        context.check_cancelled()
        mosaic = sample_mosaic(image, max_stride)
        shapes = {candidate: measure_foreground_shape(mosaic[..., candidate]) for candidate in candidates}
        index = _find_nuclear_shape(shapes, image.channel_names)
        if shapes[index].convexity > _MIN_NUCLEAR_CONVEXITY and _MIN_RADIUS < shapes[index].radius < _MAX_RADIUS:
            break
    return index


def _find_named_channels(names: tuple[str, ...]) -> list[int]:
    """Return the indices of the `names` that match the first of _NUCLEAR_NAME_PATTERNS that any of them matches."""
    for pattern in _NUCLEAR_NAME_PATTERNS:
        if indices := [index for index, name in enumerate(names) if pattern.search(name)]:
            return indices
    return []


def _find_nuclear_shape(shapes: dict[int, ForegroundShape], names: tuple[str, ...]) -> int:
    """Return the channel index, a key of `shapes`, whose foreground is most like nuclei."""
    scores = {
        index: _score_nuclear_shape(shape) * (_BLUE_PRIOR if names[index].casefold() == "blue" else 1)
        for index, shape in shapes.items()
    }
    best_index, *other_indices = sorted(scores, key=lambda index: -scores[index])
    best_shape = shapes[best_index]
    # Round cells score as high as their nuclei, which are as many and about half as wide.
    for index in other_indices:
        if (
            scores[index] > 0.6 * scores[best_index]
            and 0.35 < shapes[index].radius / best_shape.radius < 0.8
            and 0.6 < shapes[index].object_count / best_shape.object_count < 2.5
        ):
            return index
    return best_index


def _score_nuclear_shape(shape: ForegroundShape) -> float:
    """Return a score that is high if `shape` has many distinct convex objects that are larger than puncta."""
    size_factor = min(max((shape.radius - _PUNCTUM_RADIUS) / (_NUCLEUS_RADIUS - _PUNCTUM_RADIUS), 0.1), 1)
    count_factor: float = shape.object_count**_OBJECT_COUNT_EXPONENT
    return max(shape.convexity, 0.01) * shape.separability**2 * size_factor * count_factor
