"""Conversion of any image to the model's three input planes, and per-pixel colour and texture histogram bins."""

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Bytes, Floats
from segstudio.core.image import Image
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.runtime.blas_threads import one_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import float32, inline, kernel

BIN_COUNT = 16
COLOUR_HISTOGRAMS, TEXTURE_HISTOGRAMS = slice(0, 3), slice(3, 5)
HISTOGRAM_COUNT = 5

_TEXTURE_SIGMAS = (0.0, 1.5)
_SAMPLE_SIZE = 20_000
_MAX_COMPONENTS = 9
_MIN_STD_RATIO = 0.1


def compute_input_planes(image: Image, sigma: float, context: RunContext) -> Floats:
    """Return the (3, H, W) L*a*b* planes of `image`, blurred by `sigma` pixels.

    For a multichannel image, return its principal components in their place.
    """
    planes = compute_features(image, "lab", 0, sigma, context)
    return _project_principal_components(planes, image.valid) if image.is_multichannel else planes


@one_blas_thread
def _project_principal_components(planes: Floats, valid: Bools | None) -> Floats:
    """Project `planes` (C, H, W) onto three planes, with the first centred on 50 and scaled to fit the range of L*."""
    # Blurring gives a channel of noise less variance than a channel with structure.
    sample = np.stack([_sample_valid_pixels(apply_gaussian_blur(plane, 1.5), valid) for plane in planes]).astype(
        np.float64
    )
    variances, axes = np.linalg.eigh(np.cov(sample, bias=True))
    projection = np.zeros((3, len(planes)))
    for rank, axis in enumerate(axes.T[::-1][:_MAX_COMPONENTS]):
        # Components after the third are added to the two chroma planes, so that structure unique to them is kept.
        if rank < 3 or variances[-1 - rank] > _MIN_STD_RATIO**2 * variances[-1]:
            projection[2 - rank % 2 if rank else 0] += axis * np.sign(axis[np.abs(axis).argmax()])
    projected = projection @ sample
    low, high = np.quantile(projected[0], (0.001, 0.999))
    gain = 100 / max(high - low, 100)
    offsets = np.array([50 - gain * (low + high) / 2, *(-gain * np.median(projected[1:], axis=1))], np.float32)
    return np.tensordot((gain * projection).astype(np.float32), planes, 1) + offsets[:, None, None]


def _sample_valid_pixels(plane: Floats, valid: Bools | None) -> Floats:
    """Return about _SAMPLE_SIZE evenly spaced valid values of `plane`."""
    values = plane.ravel() if valid is None else plane[valid]
    return values[:: len(values) // _SAMPLE_SIZE | 1]


def compute_histogram_bins(lab: Floats, valid: Bools | None) -> Bytes:
    """Return each pixel's bin in each histogram, with shape (HISTOGRAM_COUNT, H, W).

    The histograms are of L*, a*, b*, and the gradient's magnitude and orientation at two scales.
    """
    bins = np.empty((HISTOGRAM_COUNT, *lab.shape[1:]), np.uint8)
    _bin_lightness(lab[0].ravel(), bins[0].ravel())
    for plane, out in zip(lab[1:], bins[1:3], strict=True):
        _bin_chroma(plane.ravel(), float32(np.median(_sample_valid_pixels(plane, valid)[::7])), out.ravel())
    for sigma, out in zip(_TEXTURE_SIGMAS, bins[TEXTURE_HISTOGRAMS], strict=True):
        blurred = apply_gaussian_blur(lab[0], sigma)
        dx, dy = (cv2.Sobel(blurred, -1, 1 - axis, axis, ksize=1, scale=1 + sigma) for axis in range(2))
        _bin_gradients(np.asarray(dx, np.float32).ravel(), np.asarray(dy, np.float32).ravel(), out.ravel())
    return bins


@inline
def _clamp_bin(position: float) -> int:
    return int(min(max(position, float32(0)), float32(BIN_COUNT - 1)))


@kernel
def _bin_lightness(values: Floats, bins: Bytes) -> None:
    for index in range(len(bins)):
        bins[index] = _clamp_bin(values[index] * np.float32(BIN_COUNT / 100))


@kernel
def _bin_chroma(values: Floats, centre: float, bins: Bytes) -> None:
    """Quantise `values` into `bins`, which are narrow near `centre`, the image's median, and wide far from it."""
    for index in range(len(bins)):
        offset = values[index] - centre
        bins[index] = _clamp_bin(np.float32(8.5) + np.float32(9) * offset / (abs(offset) + np.float32(14)))


@kernel
def _bin_gradients(dx: Floats, dy: Floats, bins: Bytes) -> None:
    """Quantise gradients into 4 magnitudes x 4 orientations. A norm of at most 0.1 gets orientation 0."""
    for index in range(len(bins)):
        x, y = dx[index], dy[index]
        squared_norm = x * x + y * y
        magnitude_bin = (
            (squared_norm > np.float32(1.5**2))
            + (squared_norm > np.float32(4.5**2))
            + (squared_norm > np.float32(13**2))
        )
        axial, diagonal = x * x - y * y, np.float32(2) * x * y
        orientation_bin = (axial < 0) if abs(axial) >= abs(diagonal) else 2 + (diagonal < 0)
        bins[index] = 4 * magnitude_bin + orientation_bin * (squared_norm > np.float32(0.01))
