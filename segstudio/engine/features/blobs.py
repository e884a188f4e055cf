"""Multiscale detection of bright blobs, by the determinant of the Hessian (Lindeberg, 1998)."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.runtime.context import RunContext

SCALES_PER_OCTAVE = 3
_FIRST_SIGMA = 1.6
_DIAMETER_PER_SIGMA = 2 * 2**0.5


class Blobs(NamedTuple):
    """Detected blobs as parallel arrays, with centres and diameters in image pixels."""

    ys: Array
    xs: Array
    diameters: Array
    strengths: Array
    """Proportional to each blob's contrast, independent of its size. Edges and lines have a strength of 0."""


def find_blobs(intensity: Floats, context: RunContext) -> Blobs:
    """Return the maxima, over position and scale, of the blob response of `intensity` (H, W)."""
    detections, stride = [np.empty((4, 0))], 1
    sigmas = _FIRST_SIGMA * 2 ** (np.arange(SCALES_PER_OCTAVE + 2) / SCALES_PER_OCTAVE)
    smoothed = apply_gaussian_blur(intensity, _FIRST_SIGMA)
    while min(smoothed.shape) > 2 * _FIRST_SIGMA:
        layers = context.map(
            partial(apply_gaussian_blur, smoothed), [(sigma**2 - sigmas[0] ** 2) ** 0.5 for sigma in sigmas]
        )
        responses = context.map(_compute_response, list(zip(layers, sigmas, strict=True)))
        local_maxima = [cv2.dilate(response, np.ones((3, 3), np.uint8)) for response in responses]
        for scale_index in range(1, SCALES_PER_OCTAVE + 1):
            response = responses[scale_index]
            ys, xs = np.nonzero(
                (response > 0) & (response >= np.maximum.reduce(local_maxima[scale_index - 1 : scale_index + 2]))
            )
            diameters = np.full(len(ys), _DIAMETER_PER_SIGMA * sigmas[scale_index] * stride)
            detections.append(np.array([ys * stride, xs * stride, diameters, np.sqrt(response[ys, xs])]))
        smoothed = layers[SCALES_PER_OCTAVE][::2, ::2].copy()
        stride = 2 * stride
    ys, xs, diameters, strengths = np.hstack(detections)
    return Blobs(ys.astype(np.intp), xs.astype(np.intp), diameters, strengths)


def _compute_response(layer: tuple[Floats, float]) -> Array:
    """Return the scale-normalised Hessian determinant of `layer`, a (smoothed image, sigma) pair, or 0 where dark."""
    smoothed, sigma = layer
    xx, yy, xy = (cv2.Sobel(smoothed, -1, dx, dy, scale=sigma**2 / 4) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    return (xx * yy - xy * xy) * (xx < 0)
