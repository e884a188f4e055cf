"""An endless stream of augmented crops of real and synthetic scenes, with the network's targets."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from numpy.random import Generator

from training.nuclei.scenes import Scene, create_noise, create_tissue_texture, sample_log_uniform
from training.nuclei.synthesis import create_empty_scene, create_fluorescence_scene, create_tissue_scene

# The ranges of a crop's median diameter, in pixels. The method resizes images to about 22, and finds that scale by
# trying others: so the network must also detect nuclei roughly at nearby scales, and nothing at distant ones.
_USUAL_DIAMETERS, _DETECTED_DIAMETERS = (16, 30), (6, 46)
_TOO_SMALL_DIAMETERS, _TOO_LARGE_DIAMETERS = (1, 3.5), (75, 200)

_SOURCE_RATES = {
    "real fluorescence": 0.35,
    "real stained": 0.2,
    "real brightfield": 0.09,
    "tissue": 0.19,
    "fluorescence": 0.11,
    "large": 0.03,
    "empty": 0.03,
}
_POOL_SIZE, _SAMPLES_PER_SYNTHETIC_SCENE = 24, 16


class SampleStream(torch.utils.data.IterableDataset):
    """Yields (plane, targets) for crops of `crop_size` pixels, from the real `scenes` and from synthetic ones."""

    def __init__(self, scenes: list[Scene], crop_size: int, seed: int) -> None:
        self._scenes = scenes
        self._crop_size = crop_size
        self._seed = seed

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        cv2.setNumThreads(1)
        worker = torch.utils.data.get_worker_info()
        rng = np.random.default_rng([self._seed, worker.id if worker else 0])
        pools: dict[str, list[Scene]] = {source: [] for source in _SOURCE_RATES}
        for scene in self._scenes:
            # Otherwise the many small images of one experiment would dominate.
            pools[f"real {scene.modality}"] += [scene] * min(1 + int(scene.labels.max()) // 50, 3)
        rates = np.array([rate * bool(pools[source] or "real" not in source) for source, rate in _SOURCE_RATES.items()])
        while True:
            source = rng.choice(list(_SOURCE_RATES), p=rates / rates.sum())
            pool = pools[source]
            if not source.startswith("real") and (not pool or rng.random() < 1 / _SAMPLES_PER_SYNTHETIC_SCENE):
                pool[:] = [*pool[1 - _POOL_SIZE :], _create_synthetic_scene(rng, source)]
            yield create_sample(rng, pool[rng.integers(len(pool))], self._crop_size)


def create_sample(rng: Generator, scene: Scene, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a random (1, `size`, `size`) crop of `scene`, and its targets."""
    if scene.diameter > _TOO_LARGE_DIAMETERS[0] and rng.random() < 0.9:
        diameters = _TOO_LARGE_DIAMETERS
    elif scene.modality == "brightfield" and rng.random() < 0.2:
        diameters = _TOO_SMALL_DIAMETERS  # At that scale, whole cells resemble nuclei.
    else:
        ranges = _USUAL_DIAMETERS, _DETECTED_DIAMETERS, _TOO_SMALL_DIAMETERS, _TOO_LARGE_DIAMETERS
        diameters = ranges[rng.choice(4, p=(0.76, 0.19, 0.025, 0.025))]
    zoom = sample_log_uniform(rng, *diameters) / scene.diameter
    plane, labels = _crop_scene(rng, scene, zoom, size)
    if diameters in (_TOO_SMALL_DIAMETERS, _TOO_LARGE_DIAMETERS):
        labels[:] = 0
    return _augment_intensities(rng, plane, labels, scene.modality, zoom * scene.diameter)[None], compute_targets(
        labels
    )


def compute_targets(labels: np.ndarray) -> np.ndarray:
    """Return (5, H, W): foreground, core, the x and y offsets to the centroid, and the radius of the nucleus."""
    window = np.ones((3, 3), np.uint8)
    is_inside = labels > 0
    is_core = is_inside & (cv2.erode(labels, window) == cv2.dilate(labels, window))
    count, components = cv2.connectedComponents(is_inside.view(np.uint8))
    # Mirroring at the image's edge repeats labels, so each connected part is a nucleus of its own.
    ids = np.unique(labels.astype(np.int32) * count + components, return_inverse=True)[1].reshape(labels.shape)
    areas = np.bincount(ids.ravel())
    offsets = [(np.bincount(ids.ravel(), axis.ravel()) / areas)[ids] - axis for axis in np.indices(labels.shape)[::-1]]
    return np.float32([is_inside, is_core, *(offset * is_inside for offset in offsets), np.sqrt(areas / np.pi)[ids]])


def _create_synthetic_scene(rng: Generator, source: str) -> Scene:
    if source == "empty":
        return create_empty_scene(rng)
    if source == "large":
        return create_fluorescence_scene(rng, rng.uniform(80, 150))
    return (create_tissue_scene if source == "tissue" else create_fluorescence_scene)(rng, rng.uniform(14, 26))


def _crop_scene(rng: Generator, scene: Scene, zoom: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a rotated, sheared and possibly mirrored crop of a plane of `scene` and of its labels."""
    plane, shape = scene.planes[rng.integers(len(scene.planes))], np.array(scene.labels.shape)
    angle = rng.uniform(0, 2 * np.pi)
    matrix = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    matrix = matrix @ (np.diag([rng.choice([-1, 1]), 1]) + rng.normal(0, 0.08, (2, 2))) / zoom
    margin = np.minimum(0.5 * size / zoom, shape / 2)
    # Of a few centres, prefer one on a nucleus, as most of a sparse image is background.
    centres = rng.uniform(margin, shape - margin + 1e-6, (rng.choice([1, 12]), 2))
    centre = centres[(scene.labels[tuple(centres.astype(int).clip(0, shape - 1).T)] > 0).argmax()][::-1]
    # Sampling at a multiple of the crop's resolution, and then averaging, prevents aliasing.
    factor = min(int(1 / zoom + 0.7) or 1, 4)

    def warp(pixels: np.ndarray, scale: int, interpolation: int) -> np.ndarray:
        transform = np.column_stack([matrix / scale, centre - matrix.sum(axis=1) * (size - 1 / scale) / 2])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, transform, (size * scale,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT)

    plane = cv2.resize(warp(plane, factor, cv2.INTER_LINEAR), (size, size), interpolation=cv2.INTER_AREA)
    return plane, warp(scene.labels, 1, cv2.INTER_NEAREST)


def _augment_intensities(
    rng: Generator, plane: np.ndarray, labels: np.ndarray, modality: str, diameter: float
) -> np.ndarray:
    size = len(plane)
    if rng.random() < 0.5:
        plane = np.sign(plane) * abs(plane) ** rng.lognormal(0, 0.25)
    if modality == "stained" and rng.random() < 0.45:
        # These images have little cytoplasm or stroma, and few pale nuclei.
        interior = cv2.GaussianBlur(np.float32(cv2.erode(labels, np.ones((5, 5), np.uint8)) > 0), None, 1)
        plane = plane * (1 - rng.uniform(0, 0.7) * interior * create_noise(rng, size, 2 * diameter).clip(0, 1))
        plane += rng.uniform(0.1, 0.45) * create_tissue_texture(rng, size, diameter) * (1 - 0.4 * interior)
    if rng.random() < 0.3:
        plane = plane * np.exp(rng.uniform(0, 0.35) * create_noise(rng, size, size / 2))
        plane += rng.uniform(0, 0.1) * create_noise(rng, size, size)
    if rng.random() < 0.15:
        plane = cv2.GaussianBlur(plane, None, rng.uniform(0.5, 1.4))
    if rng.random() < 0.3:
        plane = plane + sample_log_uniform(rng, 0.005, 0.1) * create_noise(rng, size, rng.choice([1, 1, 1.5, 2.2]))
    if rng.random() < 0.1:
        plane = plane.clip(None, rng.uniform(0.5, 1))
    # Bright debris makes a normalised image dim, and sparse nuclei make it bright.
    gain = sample_log_uniform(rng, 0.15, 4) if rng.random() < 0.25 else rng.lognormal(0, 0.2)
    return (gain * plane + rng.normal(0, 0.03)).astype(np.float32)
