"""Synthetic scenes of what the real images lack: crowded tissue, pale and speckled nuclei, debris and empty fields."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from training.nuclei.scenes import Scene, create_noise, create_tissue_texture, sample_log_uniform

_SIZE = 256
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_HARMONICS = np.arange(2, 7)[:, None]


class _Layout(NamedTuple):
    labels: np.ndarray
    depths: np.ndarray
    """Each pixel's distance to the outline of its nucleus, in pixels."""
    overlaps: np.ndarray
    """The pixels that two nuclei cover."""


def create_tissue_scene(rng: Generator, diameter: float) -> Scene:
    """Return the haematoxylin density of a tissue section, with dense, vesicular and spindle-shaped nuclei."""
    layout = _place_nuclei(
        rng, diameter, rng.uniform(0.1, 1.1), size_spread=0.25, spindle_rate=rng.uniform(0, 0.7) ** 2
    )
    labels, count = layout.labels, layout.labels.max() + 1
    background = rng.uniform(0.1, 0.6) * create_tissue_texture(rng, _SIZE, diameter)
    areas = np.bincount(labels.ravel(), minlength=count)
    # Large nuclei tend to be pale, with their chromatin at the envelope.
    pallor = rng.uniform(-0.4, 0.9) + 0.35 * np.log(areas / diameter**2 + 0.05) + rng.normal(0, 0.25, count)
    pallor = pallor.clip(0, 0.95)[labels]
    rim = np.exp(-((layout.depths / (diameter * rng.uniform(0.06, 0.16) + 0.6)) ** 2))
    rim *= (1 + 0.3 * create_noise(rng, _SIZE, diameter * 0.3)).clip(0.2, 1.3)
    chromatin = sum(rng.uniform(0.03, 0.2) * create_noise(rng, _SIZE, diameter * ratio) for ratio in (0.1, 0.22))
    nucleoli = _create_speckles(rng, diameter * rng.uniform(0.15, 0.3)) * (layout.depths > 0.12 * diameter)
    density = 1 - pallor * (1 - rng.uniform(0.5, 1) * rim) + chromatin + rng.uniform(0, 0.9) * pallor * nucleoli
    density *= rng.uniform(0.4, 1, count)[labels] * (1 + 0.4 * layout.overlaps)
    # Shrinkage leaves a clear halo around some nuclei.
    halo = cv2.GaussianBlur(np.float32(rng.random(count) < 0.5)[labels] * (labels > 0), None, 0.15 * diameter)
    background *= (1 - rng.uniform(-1, 3) * halo).clip(0)
    plane = np.where(labels > 0, density + rng.uniform(0.4, 1) * np.median(background), background)
    return _create_scene(rng, plane, labels, diameter, "tissue")


def create_fluorescence_scene(rng: Generator, diameter: float) -> Scene:
    """Return cultured cells of uneven brightness, with chromocentres, nucleoli, haze and bright debris."""
    layout = _place_nuclei(rng, diameter, sample_log_uniform(rng, 0.05, 0.9), size_spread=0.16, spindle_rate=0.02)
    labels, count = layout.labels, layout.labels.max() + 1
    texture = 1 + sum(rng.uniform(0, 0.12) * create_noise(rng, _SIZE, diameter * ratio) for ratio in (0.05, 0.15, 0.4))
    texture += max(rng.uniform(-0.5, 1.3), 0) * _create_speckles(rng, diameter * rng.uniform(0.05, 0.16))
    texture *= 1 - max(rng.uniform(-0.5, 0.8), 0) * _create_speckles(rng, diameter * rng.uniform(0.2, 0.3))
    dome = (layout.depths / (diameter * rng.uniform(0.02, 0.35) + 0.5)).clip(0, 1) ** rng.uniform(0.05, 0.5)
    plane = texture * dome * rng.lognormal(0, rng.uniform(0.1, 0.55), count)[labels] * (1 + 0.4 * layout.overlaps)
    haze = cv2.GaussianBlur(plane.astype(np.float32), None, min(diameter * rng.uniform(0.3, 1), 20))
    plane += rng.uniform(0, 0.5) * haze * (1 + 0.3 * create_noise(rng, _SIZE, diameter / 2))
    plane *= np.exp(rng.uniform(0, 0.4) * create_noise(rng, _SIZE, _SIZE))
    return _create_scene(rng, plane + _create_debris(rng, diameter) * (labels == 0), labels, diameter, "fluorescence")


def create_empty_scene(rng: Generator) -> Scene:
    """Return a field without nuclei: noise of any correlation, shading, hot pixels, rounding and JPEG blocks."""
    if rng.random() < 0.15:
        return Scene.from_planes([create_tissue_texture(rng, _SIZE, 20)], np.zeros((_SIZE, _SIZE), np.uint16), "empty")
    plane = rng.standard_normal((_SIZE, _SIZE), np.float32)
    if rng.random() < 0.4:
        plane = cv2.GaussianBlur(plane, None, sample_log_uniform(rng, 0.5, 5))
        plane /= plane.std()
    plane += rng.choice([0, 1, 10]) * create_noise(rng, _SIZE, rng.uniform(100, 400))
    plane += 30 * (rng.random(plane.shape) < rng.choice([0, 0, 1e-4, 3e-3]))
    pixels = (plane * sample_log_uniform(rng, 0.2, 10) + rng.choice([0, 30, 128])).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 95))])[1]
        pixels = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    return Scene.from_planes([pixels.astype(np.float32)], np.zeros(plane.shape, np.uint16), "empty")


def _place_nuclei(rng: Generator, diameter: float, density: float, size_spread: float, spindle_rate: float) -> _Layout:
    """Return irregular ellipses that overlap a little. `density` is their total area before any is rejected."""
    labels, depths = np.zeros((_SIZE, _SIZE), np.uint16), np.zeros((_SIZE, _SIZE), np.float32)
    overlaps = np.zeros((_SIZE, _SIZE), bool)
    crowding = create_noise(rng, _SIZE, 4 * diameter) * rng.uniform(0, 1.5)
    irregularity, max_overlap, main_angle = rng.uniform(0.03, 0.2), rng.uniform(0.03, 0.25), rng.uniform(0, np.pi)
    for label in range(1, int(1.6 * density * (_SIZE / diameter) ** 2) + 3):
        x, y = rng.integers(_SIZE, size=2)
        if labels[y, x] or crowding[y, x] < rng.normal(-0.7):
            continue
        is_spindle = rng.random() < spindle_rate
        stretch = np.sqrt(rng.uniform(2, 5) if is_spindle else 1 + abs(rng.normal(0, 0.45)))
        radius = diameter / 2 * rng.lognormal(-0.25 * is_spindle, size_spread)
        waves = (
            rng.normal(0, irregularity, (5, 1)) / _HARMONICS * np.cos(_HARMONICS * _ANGLES + 6.3 * rng.random((5, 1)))
        )
        outline = radius * (1 + waves.sum(axis=0)) * (stretch * np.cos(_ANGLES) + 1j * np.sin(_ANGLES) / stretch)
        outline = outline * np.exp(1j * rng.normal(main_angle, 0.3 if is_spindle else 2))
        patch_radius = int(abs(outline).max()) + 2
        patch = np.zeros((2 * patch_radius + 1,) * 2, np.uint8)
        cv2.fillPoly(patch, [np.int32(16 * (np.column_stack([outline.real, outline.imag]) + patch_radius))], 1, shift=4)
        left, top = max(x - patch_radius, 0), max(y - patch_radius, 0)
        slices = np.s_[top : y + patch_radius + 1, left : x + patch_radius + 1]
        height, width = labels[slices].shape
        own_depths = cv2.distanceTransform(patch, cv2.DIST_L2, 3)[top - y + patch_radius :, left - x + patch_radius :][
            :height, :width
        ]
        shared = (own_depths > 0) & (labels[slices] > 0)
        if shared.sum() <= max_overlap * np.count_nonzero(own_depths):
            labels[slices][own_depths > depths[slices]] = label
            depths[slices] = np.maximum(depths[slices], own_depths)
            overlaps[slices] |= shared & (rng.random() < 0.4)
    return _Layout(labels, depths, overlaps)


def _create_speckles(rng: Generator, period: float) -> np.ndarray:
    return (1.5 * (create_noise(rng, _SIZE, period) - rng.uniform(0.6, 1.4))).clip(0, 1)


def _create_debris(rng: Generator, diameter: float) -> np.ndarray:
    """Return specks and short threads that are much smaller than a nucleus, and often much brighter."""
    debris = np.zeros((_SIZE, _SIZE), np.float32)
    for _ in range(rng.choice([0, 0, 2, 6, 20])):
        path = rng.integers(_SIZE, size=2) + rng.normal(0, diameter * rng.uniform(0.01, 0.1), (4, 2)).cumsum(axis=0)
        thickness = max(int(diameter * rng.uniform(0.03, 0.17)), 1)
        cv2.polylines(debris, [path.astype(np.int32)], False, sample_log_uniform(rng, 0.3, 10), thickness)
    return debris


def _create_scene(rng: Generator, plane: np.ndarray, labels: np.ndarray, diameter: float, modality: str) -> Scene:
    """Return the scene of `plane` as a camera records it, with blur and noise."""
    plane = cv2.GaussianBlur(plane.astype(np.float32), None, rng.uniform(0.5, 0.8 + 0.03 * diameter))
    plane += sample_log_uniform(rng, 0.005, 0.07) * rng.standard_normal(plane.shape, np.float32)
    return Scene.from_planes([plane], labels, modality)._replace(diameter=diameter)
