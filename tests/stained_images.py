"""Synthetic nuclei in fluorescence channels and in absorbing stains."""

import numpy as np
from scipy import ndimage

HAEMATOXYLIN, EOSIN, DAB, BLOOD = (0.6, 0.75, 0.28), (0.15, 0.9, 0.35), (0.3, 0.58, 0.75), (0.1, 0.75, 0.65)
"""Optical densities in red, green and blue, which differ from the reference vectors as real stains do."""
SIDE = 160


def create_disc_labels(radius=7, spacing=32, side=SIDE):
    """Return the labels of discs on a jittered grid."""
    rng = np.random.default_rng(0)
    centres = np.mgrid[spacing // 2 : side : spacing, spacing // 2 : side : spacing].reshape(2, -1)
    centres = (centres + rng.integers(-1, 2, centres.shape)).clip(0, side - 1)
    seeds = np.zeros((side, side), int)
    seeds[*centres] = np.arange(1, centres.shape[1] + 1)
    distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    return seeds[*nearest] * (distances <= radius)


def create_random_field(sigma, seed=0):
    """Return smooth noise with a standard deviation of 1."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), sigma)
    return field / field.std()


def render_fluorescence(*structures):
    """Return noisy uint8 pixels with a channel for each of `structures`."""
    planes = np.dstack([ndimage.gaussian_filter(np.asarray(structure, float), 1) for structure in structures])
    planes /= np.maximum(planes.max(axis=(0, 1)), 1e-9)
    return (15 + 180 * planes + np.random.default_rng(0).normal(0, 3, planes.shape)).clip(0, 255).astype(np.uint8)


def render_stains(*stains):
    """Return the uint8 RGB pixels of `stains`, each a pair of a density plane and a stain vector."""
    density = sum(ndimage.gaussian_filter(np.asarray(plane, float), 1)[..., None] * vector for plane, vector in stains)
    return (245 * 10**-density + np.random.default_rng(0).normal(0, 2, density.shape)).clip(0, 255).astype(np.uint8)
