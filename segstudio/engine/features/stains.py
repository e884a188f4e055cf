"""Colour deconvolution of bright-field images into haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001)."""

import numpy as np

from segstudio.core.arrays import Array, Floats
from segstudio.core.image import Image
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.features.sampling import sample_pixels

STAIN_NAMES = ("Haematoxylin", "Eosin", "DAB")
STAIN_VECTORS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""For each stain, the optical densities in red, green and blue of one unit."""
UNMIXING_MATRIX = np.linalg.inv(STAIN_VECTORS).astype(np.float32)
"""Optical densities (..., RGB) times this matrix are the densities of STAIN_NAMES."""

# Normalised intensities. A smaller difference between channels is a compression artifact.
_MIN_CHROMA = 6.0
# A bright-field image transmits this much in every channel of its lightest pixels, and in one channel of most pixels.
_MIN_TRANSMITTED_INTENSITY = 60.0
# The optical density, above the background's, from which a pixel's hue is reliable.
_MIN_STAINED_DENSITY = 0.2
# The fraction of the sampled pixels below which a colour is taken for noise or debris.
_MIN_COLOUR_FRACTION = 1e-3
# The largest fraction of the absorbing pixels whose hue may be outside the stains' range.
_MAX_FOREIGN_HUE_FRACTION = 0.1


def compute_optical_density(intensities: Floats) -> Floats:
    """Return -log10 of the transmittance of normalised `intensities`, of which those below 1 count as 1."""
    densities: Floats = np.log10(255 / np.maximum(intensities, 1))
    return densities


def separate_stains(intensities: Floats) -> Floats:
    """Return the non-negative optical densities (..., 3) of STAIN_NAMES in normalised RGB `intensities` (..., 3)."""
    densities: Floats = np.maximum(compute_optical_density(intensities) @ UNMIXING_MATRIX, 0)
    return densities


def compute_stain_densities(image: Image, rows: slice = slice(None)) -> Floats:
    """Return the optical densities (rows, W, 3) of STAIN_NAMES in the RGB `image`, with 0 at invalid pixels."""
    densities = separate_stains(normalize_intensity(image, rows))
    if image.valid is not None:
        densities[~image.valid[rows]] = 0
    return densities


def is_stained(image: Image) -> bool:
    """Return whether `image` is a bright-field image in the stains' colours, judged from a bounded sample of it."""
    if not image.is_rgb or not has_colour(intensities := sample_pixels(image)) or not is_bright_field(intensities):
        return False
    # Unlike most photographs, a slide has light gaps and no deep shadows.
    if np.quantile(intensities.min(axis=1), 0.95) < 110 or np.quantile(intensities.max(axis=1), 0.03) < 45:
        return False
    red, green, blue = _compute_stained_densities(intensities)
    # All three stains absorb green strongly, so no mixture of them is green, cyan or yellow.
    return bool(np.count_nonzero(green < 0.7 * np.maximum(red, 0.7 * blue)) <= _MAX_FOREIGN_HUE_FRACTION * len(green))


def has_colour(intensities: Array) -> bool:
    """Return whether the channels of normalised RGB `intensities` (N, 3) differ by more than compression artifacts."""
    red, green, blue = intensities.T
    chroma = np.maximum(np.abs(red - green), np.abs(blue - green))
    return bool(np.count_nonzero(chroma > _MIN_CHROMA) > _MIN_COLOUR_FRACTION * len(intensities))


def is_bright_field(intensities: Array) -> bool:
    """Return whether normalised RGB `intensities` (N, 3) are transmitted light, and not emission on black."""
    if not len(intensities):
        return False
    red, green, blue = intensities.T
    lightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return bool(np.minimum(np.quantile(lightest, 0.25), np.quantile(darkest, 0.95)) > _MIN_TRANSMITTED_INTENSITY)


def has_dab(intensities: Array) -> bool:
    """Return whether more of the normalised RGB `intensities` (N, 3) are brown than pink, unlike pigment in H&E."""
    red, green, blue = _compute_stained_densities(intensities)
    # Red blood cells also absorb blue, but almost no red.
    brown_count = np.count_nonzero((blue > 0.92 * green) & (blue > 1.25 * red) & (red > 0.2 * blue))
    pink_count = np.count_nonzero((green > 1.6 * red) & (green > 1.1 * blue))
    return bool(brown_count > pink_count and brown_count > _MIN_COLOUR_FRACTION * len(intensities))


def _compute_stained_densities(intensities: Array) -> Array:
    """Return the optical densities (RGB, M) of those `intensities` (N, 3) that absorb enough to have a hue."""
    densities = np.ascontiguousarray(compute_optical_density(intensities).T)
    peaks = densities.max(axis=0)
    stained_densities: Array = densities[:, peaks > peaks.min() + _MIN_STAINED_DENSITY]
    return stained_densities
