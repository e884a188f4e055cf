"""Labelled scenes for training: real images, and textures that both they and synthetic scenes use."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

# Weights of the red, green and blue optical densities: their mean, red, green, and haematoxylin's unmixing vector.
_STAIN_WEIGHTS = np.float32([(1 / 3, 1 / 3, 1 / 3), (1, 0, 0), (0, 1, 0), (1.88, -0.07, -0.6)])


class Scene(NamedTuple):
    """An image of nuclei with its labels."""

    planes: list[np.ndarray]
    """Alternative (H, W) float32 planes with bright nuclei, normalised by `normalize_plane`."""
    labels: np.ndarray
    """(H, W) uint16, with 0 as background."""
    diameter: float
    """That of the median nucleus, in pixels."""
    modality: str

    @classmethod
    def from_planes(cls, planes: list[np.ndarray], labels: np.ndarray, modality: str) -> "Scene":  # noqa: UP037
        areas = np.bincount(labels.ravel())[1:]
        diameter = 2 * np.sqrt(np.median(areas[areas > 0]) / np.pi) if areas.any() else 20
        return cls([normalize_plane(plane) for plane in planes], labels.astype(np.uint16), float(diameter), modality)


def normalize_plane(plane: np.ndarray) -> np.ndarray:
    """Return `plane` with its 2nd percentile at 0 and its 99.8th at 1, as the method normalises an image."""
    low, high = np.percentile(plane[::2, ::2], (2, 99.8))
    return ((plane - low) / max(high - low, 1e-6)).astype(np.float32)


def load_scenes(directory: Path) -> list[Scene]:
    """Return the images of `directory`, each named MODALITY_ID.png, with labels in MODALITY_ID_labels.png."""
    scenes = []
    for labels_path in sorted(directory.glob("*_labels.png")):
        pixels = cv2.imread(str(labels_path).replace("_labels.png", ".png"), cv2.IMREAD_UNCHANGED).astype(np.float32)
        modality = labels_path.name.partition("_")[0]
        if modality == "fluorescence":
            planes = [pixels]
        elif pixels.ndim == 2:
            planes = [-pixels, -np.log(pixels + 8)]
        else:
            planes = [-np.log(pixels[..., ::-1] + 8) @ weights for weights in _STAIN_WEIGHTS]
        scenes.append(Scene.from_planes(planes, cv2.imread(str(labels_path), cv2.IMREAD_UNCHANGED), modality))
    return scenes


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a random value from `low` to `high`, whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def create_noise(rng: Generator, size: int, period: float, elongation: float = 1) -> np.ndarray:
    """Return a square of smooth noise of about unit variance, with features of `period` pixels along its columns."""
    shape = int(size / max(period, 1)) + 2, int(size / max(period * elongation, 1)) + 2
    return cv2.resize(rng.standard_normal(shape, np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def create_tissue_texture(rng: Generator, size: int, diameter: float) -> np.ndarray:
    """Return a square of cytoplasm, wavy fibres and gaps, from 0 to about 1, for nuclei of `diameter` pixels."""
    ys, xs = np.indices((size, size), np.float32)
    fibres = create_noise(rng, size, diameter * rng.uniform(0.08, 0.3), sample_log_uniform(rng, 1, 12))
    warp = diameter * rng.uniform(0, 1.2) * create_noise(rng, size, diameter * rng.uniform(2, 6))
    fibres = cv2.remap(fibres, xs, ys + warp + rng.normal() * xs, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    grain = sum(rng.uniform(0, 0.12) * create_noise(rng, size, diameter * ratio) for ratio in (0.08, 0.2, 0.5, 3))
    cover = create_noise(rng, size, diameter * rng.uniform(0.7, 5)) + 0.3 * fibres + rng.uniform(-0.3, 2.5)
    cover = (cover * rng.uniform(1.5, 8)).clip(0, 1)
    return cover * (0.65 + grain + rng.uniform(0, 0.25) * fibres).clip(0)
