"""The search for hair, fur and blur: the pixels near an outline whose colours are mixtures of its two sides."""

import math

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Bytes, Floats
from segstudio.engine.cutout.matting.sampling import ColourSamples, estimate_alpha
from segstudio.engine.masks.distances import compute_signed_distances
from segstudio.engine.runtime.context import RunContext

SAMPLING_RATIO = 1.5
"""The background is sampled up to this multiple of the search radius from the outline."""
_MAX_WORKING_AREA = 1_000_000
# The search radius is this fraction of the square root of the object's area.
_SEARCH_FRACTION = 0.2
# The following lengths are in pixels at the working resolution.
_MIN_RADIUS, _MAX_RADIUS = 8, 64
# Strands are narrower than this. A wider opaque area outside the mask is another object.
_MAX_STRAND_WIDTH = 7
# Mixed pixels are dilated by this, which closes gaps in faint strands.
_BRIDGE_RADIUS = 1
# Mixed pixels nearer to the outline than this occur on a hard edge too.
_MIN_SOFT_DEPTH = 2
# Fractions of the search radius: the depths from which each side is sampled.
_INNER_FRACTION, _OUTER_FRACTION = 0.25, 0.25
# The fraction of the search radius within which blur and dense fur are accepted.
_BLUR_FRACTION = 0.2
_LINE_RADIUS, _LINE_DIRECTION_COUNT, _MIN_LINE_RATIO = 4, 8, 2.5
# The fraction of the mixed pixels in a window that must lie on lines.
_MIN_LINE_FRACTION = 0.2
_LABEL_PRIOR, _MIXTURE_PRIOR = 0.99, 0.55
# Hysteresis thresholds on the probability that a pixel is unmixed and has the mask's label.
_STRONG_PURITY, _WEAK_PURITY = 0.12, 0.45
_MIN_ALPHA_CHANGE = 0.08
# The distance in 8-bit RGB between two colours below which their mixtures cannot be told from shading.
_MIN_CONTRAST = 40
_CHUNK_SIZE = 2**15


def get_working_scale(pixel_count: int) -> int:
    """Return the integer factor by which an area of `pixel_count` is downscaled for the search."""
    return max(math.ceil(math.sqrt(pixel_count / _MAX_WORKING_AREA)), 1)


def get_search_radius(object_area: int, scale: int) -> float:
    """Return how far from the outline strands are sought, in pixels of the image downscaled by `scale`."""
    return min(max(_SEARCH_FRACTION * math.sqrt(object_area) / scale, _MIN_RADIUS), _MAX_RADIUS)


def dilate_pixels(pixels: Bools, radius: int) -> Bools:
    """Return `pixels` (H, W) dilated by a square that extends `radius` pixels from its centre."""
    return cv2.dilate(pixels.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def find_soft_pixels(colours: Bytes, foreground: Bools, valid: Bools, radius: float, context: RunContext) -> Bools:
    """Return the pixels within `radius` of the outline of `foreground` that may be partly transparent.

    They are connected to the outline, and their `colours` (H, W, 3) are explained by a mixture of both sides much
    better than by their own side. Clutter fails that test, because the background samples include its colours.
    """
    distances = compute_signed_distances(foreground)
    stride = max(round(radius / 8), 2)

    def sample_colours(source: Bytes, region: Bools, neighbour_count: int) -> ColourSamples:
        points = np.argwhere((region & valid)[::stride, ::stride]) * stride
        return ColourSamples(points, source[*points.T], neighbour_count)

    inner_radius = _INNER_FRACTION * radius
    # The median erases strands, so that the background can be sampled between them.
    medians = np.asarray(cv2.medianBlur(colours, _MAX_STRAND_WIDTH), np.uint8)
    inner_samples = sample_colours(colours, (distances > inner_radius) & (distances < radius), 16)
    near = sample_colours(medians, (distances < -_OUTER_FRACTION * radius) & (distances > -radius), 24)
    far = sample_colours(colours, (distances <= -radius) & (distances > -SAMPLING_RATIO * radius), 24)
    points = np.argwhere((distances > -radius) & (distances < inner_radius) & valid)
    if not (len(points) and inner_samples.neighbour_count and near.neighbour_count):
        return np.zeros_like(foreground)
    purity, alpha_change = np.ones(foreground.shape, np.float32), np.zeros(foreground.shape, np.float32)

    def classify_chunk(chunk: Array) -> None:
        labels = foreground[*chunk.T]
        priors = np.where(labels, _LABEL_PRIOR, 1 - _LABEL_PRIOR)
        estimates = estimate_alpha(
            chunk, colours[*chunk.T], priors, _MIXTURE_PRIOR, ([inner_samples], [near, far]), 2 * stride
        )
        purity[*chunk.T] = np.where(estimates.compute_contrasts() > _MIN_CONTRAST, estimates.purity, 1)
        alpha_change[*chunk.T] = np.abs(estimates.alpha - labels)

    context.map(classify_chunk, np.array_split(points, math.ceil(len(points) / _CHUNK_SIZE)))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_MAX_STRAND_WIDTH,) * 2)
    blobs = cv2.morphologyEx((alpha_change > 0.7).view(np.uint8), cv2.MORPH_OPEN, disc).view(bool)
    weak = (purity < _WEAK_PURITY) & (alpha_change > _MIN_ALPHA_CHANGE) & ~dilate_pixels(blobs, _MAX_STRAND_WIDTH // 2)
    # Further out only strands count: a smooth or speckled area there is a shadow or another surface.
    # The vote over a window keeps the points where strands cross.
    votes = weak * (_find_lines(alpha_change) - _MIN_LINE_FRACTION)
    weak &= (cv2.blur(votes, (2 * _LINE_RADIUS + 1,) * 2) > 0) | (distances > -_BLUR_FRACTION * radius)
    weak = _select_components(weak, purity < _STRONG_PURITY)
    # A soft edge extends to both sides of the outline. Mixed colours on the inside alone are the object's pattern.
    outer = weak & (distances < -_MIN_SOFT_DEPTH)
    inner = weak & foreground & dilate_pixels(outer, round(inner_radius))
    return _select_components(dilate_pixels(outer | inner, _BRIDGE_RADIUS), np.abs(distances) < _MIN_SOFT_DEPTH + 1)


def _find_lines(values: Floats) -> Bools:
    """Return the pixels where the mean of `values` (H, W) is much higher in one direction than in another."""
    rows, columns = np.mgrid[-_LINE_RADIUS : _LINE_RADIUS + 1, -_LINE_RADIUS : _LINE_RADIUS + 1]
    highest, lowest = np.zeros_like(values), np.ones_like(values)
    for angle in np.linspace(0, np.pi, _LINE_DIRECTION_COUNT, endpoint=False):
        offsets = np.abs(rows * np.cos(angle) + columns * np.sin(angle))
        line = (1 - offsets).clip(0) * (np.hypot(rows, columns) < _LINE_RADIUS + 0.5)
        means = cv2.filter2D(values, -1, line / line.sum())
        highest, lowest = np.maximum(highest, means), np.minimum(lowest, means)
    return highest > _MIN_LINE_RATIO * lowest


def _select_components(pixels: Bools, seeds: Bools) -> Bools:
    """Return the 8-connected components of `pixels` that contain one of `seeds`."""
    labels = cv2.connectedComponents(pixels.view(np.uint8))[1]
    return np.isin(labels, labels[seeds & pixels], kind="table")
