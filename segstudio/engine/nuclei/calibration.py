"""Measuring the size and the brightness of an image's nuclei, from a bounded number of windows.

The network is trained to detect nuclei of about 6 to 46 pixels, and nothing at distant scales. So it is run at scales a
factor of three apart, and the one with the most confident detections shows the size. If that evidence is weak, the
search is repeated on more windows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.mask import Box
from segstudio.engine.nuclei.instances import Instances, decode_instances
from segstudio.engine.nuclei.network import WORKING_DIAMETER, NucleusNetwork
from segstudio.engine.nuclei.signal_pyramid import LEVEL_RATIO, SignalPyramid
from segstudio.engine.runtime.context import RunContext

_WINDOW_SIDE, _MIN_LEVEL_SIDE = 224, 24
_MIN_CONCLUSIVE_SCORE, _MIN_REDUCTION = 0.22, 0.5
_PRIOR_WEIGHT = 2
"""A thorough probe with this `total_weight` keeps half its score, so that many detections outweigh a single one."""
_INITIAL_DIAMETER, _MIN_PROBE_AREA = 12, 10
_MAX_SCALE_ERROR = 1.5
_CONFIDENT, _MIN_CONFIDENCE = 0.9, 0.75
_BACKGROUND_QUANTILE, _WINDOW_QUANTILE, _NUCLEUS_QUANTILE = 0.02, 0.998, 0.97


class Calibration(NamedTuple):
    """The size and the brightness of an image's nuclei."""

    diameter: float
    """Of the typical nucleus, in the image's pixels."""
    background: float
    peak: float
    """The signal that is mapped to 1, as `background` is to 0."""

    def normalize_plane(self, plane: Floats) -> Floats:
        return (plane - np.float32(self.background)) / np.float32(max(self.peak - self.background, 1e-6))


class _Effort(NamedTuple):
    """A probe stops after `window_count` windows, or once it has `sufficient_count` confident detections."""

    window_count: int
    sufficient_count: int


_QUICK, _THOROUGH = _Effort(3, 6), _Effort(12, 40)


class _Probe(NamedTuple):
    """The result of running the network on the windows of one scale."""

    calibration: Calibration
    reduction: float
    confident_count: int
    total_weight: float
    """The number of detections, each weighted by a power of its confidence."""
    score: float


def calibrate_nuclei(
    pyramid: SignalPyramid, network: NucleusNetwork, diameter: float | None, context: RunContext
) -> Calibration | None:
    """Return the calibration of the nuclei in `pyramid`, or None if it has none. A `diameter` that is set is kept."""
    prober = _Prober(pyramid, network, context)
    if diameter is None:
        probes = prober.search_scales()
    else:
        probes = (prober.probe_scale(diameter / WORKING_DIAMETER, effort) for effort in (_QUICK, _THOROUGH))
    for probe in filter(None, probes):
        if prober.exceeds_noise(probe.reduction):
            return probe.calibration._replace(diameter=diameter or probe.calibration.diameter)
    return None


class _Prober:
    """Runs `network` on windows of `pyramid`, once for each."""

    def __init__(self, pyramid: SignalPyramid, network: NucleusNetwork, context: RunContext) -> None:
        self._pyramid, self._network, self._context = pyramid, network, context
        self._windows: dict[tuple[tuple[int, int], Box], tuple[Floats, Instances]] = {}

    def search_scales(self) -> Iterator[_Probe | None]:
        """Yield a probe at each possible scale of the nuclei, the most likely first."""
        level_count = int(math.log(max(min(self._pyramid.image.shape) / _MIN_LEVEL_SIDE, 1), LEVEL_RATIO)) + 1
        reductions = [LEVEL_RATIO**level for level in reversed(range(level_count))]
        probes, effort = [], _QUICK
        for probe in filter(None, (self.probe_scale(reduction, effort) for reduction in reductions)):
            probes.append(probe)
            # Nuclei of this size are too large to be detected at the next scale.
            if probe.confident_count >= effort.sufficient_count and probe.calibration.diameter > 16 * probe.reduction:
                break
        probes.sort(key=lambda probe: -probe.score)
        if not probes or probes[0].score < _MIN_CONCLUSIVE_SCORE:
            # In tissue, the strongest contrast is often ink or a fold, and one clump of cells may pass for a nucleus.
            effort = _THOROUGH
            probes = list(filter(None, (self.probe_scale(value, effort) for value in (*reductions, _MIN_REDUCTION))))
            probes.sort(key=lambda probe: -probe.score * probe.total_weight / (probe.total_weight + _PRIOR_WEIGHT))
        for probe in probes:
            reduction = probe.calibration.diameter / WORKING_DIAMETER
            is_near = max(reduction / probe.reduction, probe.reduction / reduction) <= _MAX_SCALE_ERROR
            yield probe if is_near else self.probe_scale(reduction, effort)

    def probe_scale(self, reduction: float, effort: _Effort) -> _Probe | None:
        """Detect nuclei in windows of the image reduced `reduction` times. Return None if none is confident."""
        shape, windows = self._pyramid.compute_shape(reduction), []
        for box in _select_windows(self._pyramid.overview, shape, effort.window_count):
            windows.append(self._detect_nuclei(shape, box))
            confidences = np.concatenate([instances.confidences for _, instances in windows])
            if (confident_count := np.count_nonzero(confidences > _CONFIDENT)) >= effort.sufficient_count:
                break
        if not (confidences > _MIN_CONFIDENCE).any():
            return None
        areas = np.concatenate([instances.areas for _, instances in windows])
        weights = confidences**8
        values = np.concatenate([plane.ravel() for plane, _ in windows])
        is_nucleus = np.concatenate([instances.labels.ravel() > 0 for _, instances in windows])
        calibration = Calibration(
            _compute_typical_diameter(areas, weights) * reduction,
            float(np.quantile(values[::3], _BACKGROUND_QUANTILE)),
            float(np.quantile(values[is_nucleus], _NUCLEUS_QUANTILE)),
        )
        score = np.average(weights, weights=areas) * (areas @ weights / len(values)) ** 0.25
        return _Probe(calibration, reduction, int(confident_count), float(weights.sum()), float(score))

    def exceeds_noise(self, reduction: float) -> bool:
        """Return whether the image has structure when it is reduced `reduction` times, or at the next finer level.

        Normalisation gives an empty field full contrast, and some of its noise then resembles nuclei.
        """
        pyramid = self._pyramid
        return any(
            pyramid.exceeds_noise(pyramid.read_window(shape, box))
            for shape in dict.fromkeys(pyramid.compute_shape(max(reduction / ratio, 1)) for ratio in (1, LEVEL_RATIO))
            for box in _select_windows(pyramid.overview, shape, _QUICK.window_count)
        )

    def _detect_nuclei(self, shape: tuple[int, int], box: Box) -> tuple[Floats, Instances]:
        """Return `box` of the signal resized to `shape`, and the nuclei in it."""
        if (shape, box) not in self._windows:
            plane = self._pyramid.read_window(shape, box)
            window_range = np.quantile(plane[::2, ::2], (_BACKGROUND_QUANTILE, _WINDOW_QUANTILE))
            maps = self._network.predict_maps(Calibration(0, *window_range).normalize_plane(plane), self._context)
            self._windows[shape, box] = plane, _decode_any_size(maps)
        return self._windows[shape, box]


def _decode_any_size(maps: Floats) -> Instances:
    """Decode `maps` twice: first as small nuclei, which may split large ones, and then at the size that this gives."""
    instances = decode_instances(maps, _INITIAL_DIAMETER, 0.5, _MIN_PROBE_AREA)
    if not len(instances.areas):
        return instances
    diameter = _compute_typical_diameter(instances.areas, instances.confidences)
    return decode_instances(maps, diameter, 0.5, _MIN_PROBE_AREA)


def _compute_typical_diameter(areas: Array, weights: Array) -> float:
    """Return the median diameter of discs of `areas`. Each also weighs as its diameter, which discounts fragments."""
    diameters = 2 * np.sqrt(areas / np.pi)
    return float(np.quantile(diameters, 0.5, weights=weights * diameters, method="inverted_cdf"))


def _select_windows(overview: Floats, shape: tuple[int, int], max_count: int) -> Iterator[Box]:
    """Yield boxes of the image resized to `shape`, by descending contrast in its `overview`, that overlap little."""
    size = np.minimum(shape[::-1], _WINDOW_SIDE)
    ratios = np.divide(overview.shape, shape)[::-1]
    window_width, window_height = np.ceil(size * ratios).astype(int)
    # The square root limits the weight of a few very bright specks.
    contrast = np.sqrt(abs(overview - cv2.blur(overview, (9, 9))))
    scores: Array = cv2.blur(contrast, (window_width, window_height), borderType=cv2.BORDER_CONSTANT)
    for _ in range(min(max_count, math.ceil(shape[0] * shape[1] / size.prod()))):
        y, x = np.unravel_index(scores.argmax(), scores.shape)
        left, top = (np.add((x, y), 0.5) / ratios - size / 2).clip(0, shape[::-1] - size).astype(int).tolist()
        yield left, top, left + int(size[0]), top + int(size[1])
        scores[max(y - window_height, 0) : y + window_height, max(x - window_width, 0) : x + window_width] -= (
            scores.max()
        )
