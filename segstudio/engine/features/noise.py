"""Statistical test of whether an image holds objects, or only noise and uneven illumination.

The image is split into octave bands (differences of Gaussians). In noise, correlated or not, each band has a symmetric
distribution with short tails. A few objects are outliers on one side of it, and many objects skew it or,
through their edges, lengthen both tails.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.engine.features.blobs import Blobs
from segstudio.engine.features.filters import apply_gaussian_blur

_SIGMA = 1.2
"""Each band is the difference of Gaussians of this sigma and twice it, in the pixels of its octave."""
_WHITE_NOISE_GAIN = math.sqrt((1 + 1 / 4 - 4 / 5) / (4 * math.pi)) / _SIGMA
_MARGIN = 5
"""Within this many band pixels of the border, reflection turns a gradient into a ridge."""
_MIN_BAND_SIDE = 16
_SAMPLE_SIZE = 30_000
_MIN_Z_SCORE = 7
_TAIL_QUANTILE, _TAIL_Z_SCORE = 0.001, 3.1
_EDGE_QUANTILE, _MIN_EDGE_Z_SCORE, _MIN_EDGE_WHITE_RATIO = 0.01, 3.3, 12
_STEP_QUANTILE, _MIN_STEP_RATIO = 0.98, 6
_SMOOTHED_NOISE_GAIN, _SMOOTHED_STEP_GAIN = 0.3, 0.6
_MIN_SKEW, _SKEW_CLIP = 0.2, 3
_STANDARD_ERRORS = 9
"""Limits on a band's shape rise by this over the square root of its independent sample count."""
_MIN_PEAK_RATIO = 0.6
"""Smooth illumination has a quarter of the next band's amplitude, and an edge has the same amplitude."""
_EPSILON = 1e-3


class Band(NamedTuple):
    """One octave of an image's difference-of-Gaussians pyramid, with its significance thresholds."""

    response: Floats
    """(H / step, W / step), positive in bright objects. It is 0 in the margin and at invalid pixels."""
    step: int
    """The number of image pixels per band pixel, along each axis."""
    min_responses: dict[int, float]
    """The smallest significant magnitude of `response`, for each sign."""
    is_dense: bool
    """Whether objects cover too much of the band for its spread to measure the noise."""

    def find_significant_pixels(self, sign: int) -> Bools:
        """Return where `response` times `sign` exceeds the noise."""
        return sign * self.response > self.min_responses[sign]

    @property
    def diameter(self) -> float:
        """The diameter in image pixels of the disc that gives the largest response."""
        return 4 * _SIGMA * self.step

    @property
    def is_one_sided(self) -> bool:
        """Whether the response has mainly one sign, as for a blob. The edge of a larger object gives both equally."""
        weaker, stronger = sorted((float(self.response.max()), -float(self.response.min())))
        return stronger > 1.5 * weaker

    def has_outliers(self, sign: int) -> bool:
        """Return whether any pixel is significant with `sign`."""
        return bool(self.find_significant_pixels(sign).any())


def find_significant_bands(plane: Floats, valid: Bools, quantization_step: float) -> list[Band]:
    """Return the octave bands of `plane` (H, W) that noise and illumination do not explain.

    `quantization_step` is the largest step that rounding or JPEG blocks explain, in the units of `plane`.
    """
    # The median removes hot pixels and isolated photons.
    median = np.asarray(cv2.medianBlur(plane, 3), np.float32)
    white_sigma = _estimate_white_noise(plane, median, valid)
    smoothed = apply_gaussian_blur(median, _SIGMA)
    noise_level = max(_SMOOTHED_NOISE_GAIN * white_sigma, _SMOOTHED_STEP_GAIN * quantization_step)
    has_step_edges = _has_step_edges(median, valid, max(white_sigma, quantization_step)) or _has_step_edges(
        smoothed, valid, noise_level
    )
    responses = list(_compute_responses(smoothed, valid))
    peaks = [float(np.abs(response).max()) for response, _ in responses]
    bands = []
    for octave, (response, sample) in enumerate(responses[:-1]):
        if not len(sample):
            continue
        if not has_step_edges and peaks[octave] <= max(_MIN_PEAK_RATIO * peaks[octave + 1], quantization_step):
            continue
        white_floor = max(white_sigma * _WHITE_NOISE_GAIN / 2**octave, _EPSILON)
        sigma = max(1.4826 * float(np.median(np.abs(sample))), white_floor)
        # The opposite tail also measures noise that is stronger in a part of the image, or sparse as after JPEG.
        tails = np.quantile(sample, [_TAIL_QUANTILE, 1 - _TAIL_QUANTILE]) * [-1, 1]
        min_responses = {
            sign: max(_MIN_Z_SCORE * max(sigma, float(tail) / _TAIL_Z_SCORE), quantization_step)
            for sign, tail in zip((1, -1), tails, strict=True)
        }
        sample_count = _count_independent_samples(response, sample)
        min_edge_z_score = _MIN_EDGE_Z_SCORE + _STANDARD_ERRORS / math.sqrt(sample_count)
        min_edge_response = max(min_edge_z_score * sigma, _MIN_EDGE_WHITE_RATIO * white_floor, quantization_step)
        has_edges = np.abs(np.quantile(sample, [_EDGE_QUANTILE, 1 - _EDGE_QUANTILE])).max() > min_edge_response
        is_dense = bool(has_step_edges or has_edges or _is_skewed(sample, sigma, white_floor, sample_count))
        if is_dense:
            min_responses = dict.fromkeys((1, -1), max(2 * sigma, _MIN_Z_SCORE * white_floor, quantization_step))
        band = Band(response, 2**octave, min_responses, is_dense)
        if is_dense or any(band.has_outliers(sign) for sign in (1, -1)):
            bands.append(band)
    return bands


def are_blobs_significant(blobs: Blobs, bands: list[Band], signs: tuple[int, ...]) -> Bools:
    """Return, for each of `blobs`, whether a band of its scale is significant there with one of `signs`."""
    is_significant = np.zeros(len(blobs.ys), bool)
    for band in bands:
        pixels = np.any([band.find_significant_pixels(sign) for sign in signs], axis=0)
        rows, columns = (
            np.minimum((coordinates + band.step // 2) // band.step, length - 1)
            for coordinates, length in zip((blobs.ys, blobs.xs), pixels.shape, strict=True)
        )
        is_significant |= pixels[rows, columns] & (np.abs(np.log2(blobs.diameters / band.diameter)) <= 1)
    return is_significant


def _compute_responses(inner: Floats, valid: Bools) -> Iterator[tuple[Floats, Array]]:
    """Yield each octave's median-centred response and a sample of it. `inner` is the image blurred by _SIGMA."""
    for octave in itertools.count():
        outer = apply_gaussian_blur(inner, _SIGMA * math.sqrt(3))
        response = inner - outer
        margin_y, margin_x = (min(_MARGIN, length // 3) for length in response.shape)
        usable = np.zeros_like(valid)
        interior = np.s_[margin_y : -margin_y or None, margin_x : -margin_x or None]
        usable[interior] = valid[interior]
        sample = _sample_pixels(response, usable)
        center = np.median(sample) if len(sample) else np.float32(0)
        yield (response - center) * usable, sample - center
        if octave and max(response.shape) < _MIN_BAND_SIDE:
            return
        inner = outer[::2, ::2].copy()
        valid = valid[::2, ::2]


def _sample_pixels(values: Array, mask: Bools) -> Array:
    """Return about _SAMPLE_SIZE evenly spaced `values` within `mask`."""
    selected = values[mask]
    return selected[:: len(selected) // _SAMPLE_SIZE | 1]


def _estimate_white_noise(plane: Floats, median: Floats, valid: Bools) -> float:
    """Return the RMS of `plane - median`, limiting hot pixels. A quantile would be 0 at low photon counts."""
    residuals = np.abs(_sample_pixels(plane - median, valid))
    nonzero = residuals[residuals > _EPSILON]
    return float(np.sqrt(np.mean(np.minimum(residuals, 5 * np.median(nonzero)) ** 2))) if len(nonzero) else 0.0


def _has_step_edges(plane: Floats, valid: Bools, noise_level: float) -> bool:
    """Return whether `plane` has steps far above `noise_level` and its typical gradient.

    This finds sharp objects that fill a small image, where every band's spread is that of the edges themselves.
    """
    dx, dy = (cv2.Sobel(plane, -1, *order, scale=1 / 4) for order in ((1, 0), (0, 1)))
    magnitudes = np.hypot(_sample_pixels(dx, valid), _sample_pixels(dy, valid))
    typical, step = np.quantile(magnitudes, [0.5, _STEP_QUANTILE])
    return bool(step > _MIN_STEP_RATIO * max(typical, noise_level, _EPSILON))


def _count_independent_samples(response: Floats, sample: Array) -> float:
    """Return the number of pixels in `sample` divided by the correlation area of `response`."""
    rows = response[:: response.size // _SAMPLE_SIZE | 1]
    roughness = float(np.sum(np.diff(rows, axis=1) ** 2)) / max(float(np.sum(rows**2)), _EPSILON)
    pixel_count = len(sample) if len(sample) < _SAMPLE_SIZE // 2 else response.size
    return max(pixel_count * roughness, 1)


def _is_skewed(sample: Array, sigma: float, white_floor: float, sample_count: float) -> bool:
    """Return whether the bulk of `sample` is asymmetric. Clipping keeps a few objects from deciding it."""
    clipped = sample.clip(-_SKEW_CLIP * sigma, _SKEW_CLIP * sigma).astype(np.float64)
    clipped -= clipped.mean()
    deviation = math.sqrt(np.mean(clipped**2))
    # Photon noise is skewed too, but no stronger than its pixel variance predicts.
    if deviation <= 2.5 * white_floor:
        return False
    return abs(float(np.mean(clipped**3))) / deviation**3 > _MIN_SKEW + _STANDARD_ERRORS / math.sqrt(sample_count)
