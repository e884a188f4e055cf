"""Estimating the polarity, size and contrast of an image's objects, and whether noise limits their detection."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Bools, Floats
from segstudio.core.image import Image
from segstudio.engine.features.blobs import Blobs, find_blobs
from segstudio.engine.features.noise import Band, are_blobs_significant
from segstudio.engine.features.quantization import estimate_quantization_step
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.watershed.labelling import PEAK_RANGE, compute_elevation
from segstudio.engine.watershed.object_signal import (
    EPSILON,
    POLARITY_SIGNS,
    ObjectSignal,
    correct_polarity,
    estimate_polarity,
    find_object_bands,
)
from segstudio.engine.watershed.object_size import compute_weighted_median, estimate_diameter, find_level_factors
from segstudio.engine.watershed.sampling import MAX_SAMPLE_AREA, Sample, iterate_samples

_MIN_WORKING_DIAMETER = 40
"""Objects are reduced by the largest integer factor that leaves them at least this many pixels wide."""
_MAX_ACCURATE_FACTOR, _MAX_WORKING_DIAMETER = 3, 320
"""A larger factor moves outlines by several pixels, so it serves only to limit the diameter, and thus the tiles."""
_MAX_SMOOTHING = 2
_MIN_THRESHOLD_Z_SCORE = 4
_BACKGROUND_QUANTILE = 0.3
_COLOUR_SAMPLE_SIZE = 100_000

type FeatureFunction = Callable[[Image, int], Floats]
"""Returns the (F, H, W) features of an image that is reduced by the factor in its second argument."""


class CalibrationOptions(NamedTuple):
    """The parameters of the method on which a calibration depends, apart from the features."""

    polarity: str
    object_size: float | None
    threshold: float
    rejects_noise: bool
    allows_reduction: bool


@dataclass(frozen=True)
class Calibration:
    """What all tiles of an image share."""

    signal: ObjectSignal
    diameter: float
    """That of a typical object, in full-size pixels."""
    factor: int
    """The reduction at which the tiles are segmented."""
    max_sigma: float
    """The limit on smoothing, in working pixels."""
    baseline: float
    contrast: float
    """The elevation of a typical object above `baseline`, which is that of the background."""
    quantization_step: float
    is_noise_limited: bool
    """Whether each object must contain a significant blob."""


class _Detections(NamedTuple):
    """The signal of a sample that may hold objects, with its blobs and significant bands."""

    sample: Sample
    signal: Floats
    bands: list[Band]
    blobs: Blobs


def get_valid_mask(image: Image) -> Bools:
    """Return `image.valid`, or a mask of all pixels if that is None."""
    return np.ones(image.shape, bool) if image.valid is None else image.valid


def calibrate_objects(
    image: Image, compute_features: FeatureFunction, options: CalibrationOptions, context: RunContext
) -> Calibration | None:
    """Return the calibration of `image` from bounded samples of it, or None if they hold no object."""
    samples = [
        (sample, compute_features(sample.image, sample.factor))
        for sample in iterate_samples(image, context.create_subcontext(0, 0))
        if get_valid_mask(sample.image).any()
    ]
    colours = _sample_colours(image, compute_features, samples)
    median_colour = np.median(colours, axis=0)
    polarity = estimate_polarity(colours - median_colour) if options.polarity == "auto" else options.polarity
    quantization_step = estimate_quantization_step(image)
    sample_bands: list[list[Band]] = [[] for _ in samples]
    if options.rejects_noise:
        sample_bands = context.create_subcontext(0.1, 0.4).map(
            lambda item: find_object_bands(item[1], get_valid_mask(item[0].image), polarity, quantization_step), samples
        )
        if not any(sample_bands):
            return None
        if options.polarity == "auto":
            polarity = correct_polarity(polarity, [band for bands in sample_bands for band in bands])
    signal = ObjectSignal.from_samples([planes for _, planes in samples], polarity, median_colour)
    detections = []
    for index, ((sample, planes), bands) in enumerate(zip(samples, sample_bands, strict=True)):
        values, valid = signal.compute_plane(planes), get_valid_mask(sample.image)
        if (bands or not options.rejects_noise) and np.ptp(values[valid]) >= EPSILON:
            progress = 0.4 + 0.5 * index / len(samples)
            blobs = find_blobs(values, context.create_subcontext(progress, progress))
            detections.append(_Detections(sample, values, bands, _select_blobs(blobs, valid[blobs.ys, blobs.xs])))
    context.report_progress(0.9)
    for is_noise_limited in (False, True):
        if not (detections := [found for found in detections if len(found.blobs.ys)]):
            return None
        diameter = options.object_size or estimate_diameter(
            [found.sample for found in detections], [found.blobs for found in detections], min(image.shape)
        )
        diameter = min(diameter, max(image.shape))
        factor = _compute_reduction_factor(diameter) if options.allows_reduction else 1
        max_sigma = math.inf if is_noise_limited else _MAX_SMOOTHING
        baseline, contrast, is_noisy = _measure_contrast(detections, diameter, max_sigma * factor, options.threshold)
        if is_noise_limited or not is_noisy:
            break
        signs = POLARITY_SIGNS[polarity]
        detections = [
            found._replace(blobs=_select_blobs(found.blobs, are_blobs_significant(found.blobs, found.bands, signs)))
            for found in detections
        ]
    return Calibration(signal, diameter, factor, max_sigma, baseline, contrast, quantization_step, is_noise_limited)


def _compute_reduction_factor(diameter: float) -> int:
    factor = min(int(diameter / _MIN_WORKING_DIAMETER), _MAX_ACCURATE_FACTOR)
    return max(factor, math.ceil(diameter / _MAX_WORKING_DIAMETER))


def _sample_colours(image: Image, compute_features: FeatureFunction, samples: list[tuple[Sample, Floats]]) -> Floats:
    """Return the (N, F) features of evenly spaced valid pixels of `image`, whose `samples` come with their features."""
    sample, planes = samples[-1]
    valid = get_valid_mask(sample.image)
    if sample.factor > 1:
        # Averaging would lower the contrast of small objects against the illumination.
        stride = math.ceil(math.sqrt(4 * image.area / MAX_SAMPLE_AREA))
        if get_valid_mask(strided := image.crop(np.s_[::stride, ::stride])).any():
            planes, valid = compute_features(strided, stride), get_valid_mask(strided)
    return planes.reshape(len(planes), -1)[:, np.flatnonzero(valid)[:: int(valid.sum()) // _COLOUR_SAMPLE_SIZE | 1]].T


def _select_blobs(blobs: Blobs, is_selected: Bools) -> Blobs:
    return Blobs(*(values[is_selected] for values in blobs))


def _measure_contrast(
    detections: list[_Detections], diameter: float, max_sigma: float, threshold: float
) -> tuple[float, float, bool]:
    """Return the background's elevation, a typical object's above it, and whether noise limits the detection.

    `diameter` and `max_sigma` are in full-size pixels.
    """
    factor = int(find_level_factors([found.sample for found in detections], np.array(diameter)))
    detections = [found for found in detections if found.sample.factor == factor]
    diameter /= factor
    elevations = [compute_elevation(found.signal, diameter, max_sigma / factor) for found in detections]
    valid_values = [
        elevation[get_valid_mask(found.sample.image)] for found, elevation in zip(detections, elevations, strict=True)
    ]
    sample_weights = np.array([found.sample.weight for found in detections])
    baselines = np.array([np.quantile(values, _BACKGROUND_QUANTILE) for values in valid_values])
    baseline = compute_weighted_median(baselines, sample_weights)
    peaks = [elevation[found.blobs.ys, found.blobs.xs] for found, elevation in zip(detections, elevations, strict=True)]
    weights = [
        found.sample.weight * found.blobs.strengths**1.5 * np.exp(-2 * np.log(found.blobs.diameters / diameter) ** 2)
        for found in detections
    ]
    contrast = max(compute_weighted_median(np.concatenate(peaks), np.concatenate(weights)) - baseline, EPSILON)
    is_noisy = [
        bool(found.bands) and _is_noise_limited(found, values, diameter, threshold * contrast)
        for found, values in zip(detections, valid_values, strict=True)
    ]
    return baseline, contrast, bool(np.average(is_noisy, weights=sample_weights) >= 0.5)


def _is_noise_limited(detections: _Detections, values: Floats, diameter: float, threshold: float) -> bool:
    """Return whether noise in the elevations `values` reaches `threshold`, or `diameter` is the illumination's."""
    bands = detections.bands
    min_illumination_size = max(3 * max(band.diameter for band in bands), min(detections.signal.shape) / 4)
    if diameter > min_illumination_size and any(band.is_one_sided and not band.is_dense for band in bands):
        return True
    if any(band.is_dense and band.diameter <= 1.5 * diameter for band in bands):
        return False
    # The lower tail holds no objects. For Gaussian noise, these quantiles are 1.8 standard deviations apart.
    low, high = np.quantile(values[:: len(values) // 30_000 | 1], [0.01, _BACKGROUND_QUANTILE])
    # At low photon counts both quantiles are 0, but neighbouring pixels still differ.
    sigma = max((high - low) / 1.8, np.abs(np.diff(values)).mean() if len(values) > 1 else 0)
    return bool(_MIN_THRESHOLD_Z_SCORE * sigma > threshold * PEAK_RANGE[0])
