"""Division of an image into superpixels, with the features by which each is classified."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array, Doubles, Floats, Ints
from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.partition import Partition
from segstudio.engine.clustering.slic import compute_base_superpixels
from segstudio.engine.features.downscale import compute_downscaled_shape, downscale_image
from segstudio.engine.features.filters import apply_gaussian_blur, compute_gradient
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.graph.region_graph import compute_region_means, compute_squared_distances, find_adjacent_labels
from segstudio.engine.pipeline.edge_snapping import snap_to_edges
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.runtime.context import RunContext

BACKGROUND, UNKNOWN = 0, -1
"""Special class ids. Those of real classes start at 1."""

_MAX_WORKING_PIXELS = 1_100_000
_MAX_WORKING_VALUES = 8_000_000
_PIXELS_PER_REGION = 12
_MAX_REGIONS = 50_000
_CONTEXT_SIGMAS = (2, 4, 8, 16, 32)
_TEXTURE_SIGMAS = (1, 2, 4)
_MIN_COVERAGE = 0.3
_SELF_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class RegionFeatures:
    """The superpixels of an image and their features. Row `i` of each array is the region with label `i + 1`."""

    channel_group: int
    """0 for grey and colour images, otherwise the channel count. Only images of one group share a classifier."""
    partition: Partition
    """The superpixels at full resolution."""
    working_labels: Ints
    """The superpixel labels at working resolution."""
    features: Floats
    areas: Doubles
    """The area of each region in working pixels."""
    edges: Ints
    """(E, 2): the row indices of adjacent regions."""
    smoothing_matrix: Any
    """A sparse matrix that averages each region with its neighbours, weighted by colour similarity."""

    @property
    def nbytes(self) -> int:
        return self.partition.base.nbytes + self.working_labels.nbytes + 2 * self.features.nbytes

    @property
    def region_width(self) -> float:
        """The square root of the mean region area, in full-resolution pixels."""
        return float(self.areas.mean() * self.partition.base.size / self.working_labels.size) ** 0.5

    def compute_known_classes(self, annotation: Annotation, is_complete: bool) -> Array:
        """Return the class id that the objects of `annotation` give each region, or UNKNOWN.

        If `is_complete`, pixels outside every object count as BACKGROUND.
        """
        classes, class_indices = np.unique(np.append(BACKGROUND, annotation.class_ids), return_inverse=True)
        class_map = np.full(self.working_labels.shape, is_complete, np.int32)
        z_order = annotation.drawing_order
        stack = MaskStack([annotation.objects[index].mask for index in z_order], class_indices[1:][z_order] + 1)
        stack.draw_labels(*_compute_sample_grid(self.partition.base.shape, self.working_labels.shape), class_map)
        covered = np.flatnonzero(class_map)
        label_count = len(self.areas) + 1
        keys = (class_map.take(covered) - 1) * label_count + self.working_labels.take(covered)
        votes = np.bincount(keys, None, len(classes) * label_count)
        coverage = votes.reshape(-1, label_count)[:, 1:] / np.maximum(self.areas, 1)
        # The threshold drops for a stroke thinner than the regions, so that it still labels those it covers most.
        coverage[coverage < np.minimum(coverage.max(axis=1, keepdims=True) / 2, _MIN_COVERAGE)] = 0
        return np.where(coverage.any(axis=0), classes[coverage.argmax(axis=0)], UNKNOWN)


def get_region_features(image: Image, context: RunContext) -> RegionFeatures:
    """Return the region features of `image`, cached in `context`. Raise ImageError if it has no valid pixels."""
    return context.get_or_compute(
        ("region_features", image), lambda: _compute_region_features(image, context), lambda regions: regions.nbytes
    )


def _compute_region_features(image: Image, context: RunContext) -> RegionFeatures:
    if image.valid is not None and not image.valid.any():
        raise ImageError(f"{image.name} has no valid pixels, so there is nothing to predict.")
    shape = compute_downscaled_shape(image, min(_MAX_WORKING_PIXELS, _MAX_WORKING_VALUES / image.channel_count))
    reduced = downscale_image(image, shape, context.create_subcontext(0, 0.2))
    planes = compute_features(reduced, "lab", 0, 0, context.create_subcontext(0.2, 0.3))
    area = reduced.area if reduced.valid is None else int(reduced.valid.sum())
    region_count = min(area // _PIXELS_PER_REGION + 1, _MAX_REGIONS)
    partition = compute_base_superpixels(planes, reduced.valid, region_count, context.create_subcontext(0.3, 0.4))
    if reduced is not image:
        partition = snap_to_edges(partition, reduced, image, 0, context.create_subcontext(0.4, 0.7))
    working_labels = partition.base[np.ix_(*_compute_sample_grid(image.shape, shape))]
    areas, colours = (values[1:] for values in compute_region_means(working_labels, partition.base_count, planes))
    brightness = planes.mean(axis=0) if image.is_multichannel else planes[0]

    def average_by_region(values: Floats) -> Doubles:
        return compute_region_means(working_labels, partition.base_count, values)[1][1:]

    blurred = context.create_subcontext(0.7, 0.8).map(
        lambda sigma: average_by_region(_blur_downsampled(planes, sigma)), _CONTEXT_SIGMAS
    )
    textures = context.create_subcontext(0.8, 0.9).map(
        lambda sigma: average_by_region(_compute_texture(brightness, sigma)), _TEXTURE_SIGMAS
    )
    contrasts = [means - colours for means in blurred]
    features = np.hstack(
        [colours, _normalise_colours(colours), blurred[0] / 2, blurred[1] / 2, *contrasts, *textures], dtype=np.float32
    )
    edges = find_adjacent_labels(partition.base, context.create_subcontext(0.9, 1)) - np.int32(1)
    channel_group = image.channel_count * image.is_multichannel
    return RegionFeatures(
        channel_group,
        partition,
        working_labels,
        features,
        areas,
        edges,
        _build_smoothing_matrix(np.ascontiguousarray(colours), edges),
    )


def _compute_sample_grid(shape: tuple[int, ...], working_shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Return the rows and columns of an image of `shape` at the pixel centres of a grid of `working_shape`."""
    rows, columns = (
        ((np.arange(count) + 0.5) * length / count).astype(np.int32)
        for length, count in zip(shape, working_shape, strict=True)
    )
    return rows, columns


def _normalise_colours(colours: Doubles) -> Doubles:
    """Return `colours` relative to their median and range, which transfers to images of another exposure."""
    offsets = colours - np.median(colours, axis=0)
    return 25 * offsets / (np.percentile(np.linalg.norm(offsets, axis=1), 99) + 1)


def _blur_downsampled(planes: Floats, sigma: int) -> Floats:
    """Approximate a Gaussian blur of `planes` by `sigma` pixels, working on a downsampled copy for speed."""
    _, height, width = planes.shape
    reduced_size = -(-2 * width // sigma), -(-2 * height // sigma)
    blurred = (
        apply_gaussian_blur(np.asarray(cv2.resize(plane, reduced_size, interpolation=cv2.INTER_AREA)), 2)
        for plane in planes
    )
    return np.stack([cv2.resize(plane, (width, height)) for plane in blurred])


def _compute_texture(brightness: Floats, sigma: int) -> Floats:
    """Return three planes at scale `sigma`: gradient magnitude, its local mean, and the local mean of |Laplacian|.

    All are rotation invariant, since objects can have any orientation.
    """
    blurred = apply_gaussian_blur(brightness, sigma)
    dx, dy = compute_gradient(blurred)
    edges = np.sqrt(dx**2 + dy**2) * sigma  # cv2.magnitude's last bit depends on memory alignment.
    blobs = np.abs(cv2.Laplacian(blurred, -1, borderType=cv2.BORDER_REFLECT)) * sigma**2
    return np.concatenate([edges[None], _blur_downsampled(np.stack([edges, blobs]), 3 * sigma)])


def _build_smoothing_matrix(colours: Doubles, edges: Ints) -> Any:
    """Return the row-normalised sparse affinity matrix of regions with mean `colours` and adjacency `edges`."""
    with IMPORT_LOCK:
        from scipy import sparse

    distances = compute_squared_distances(colours, edges)
    region_count = len(colours)
    similarities = np.exp(-distances * len(distances) / (distances.sum() + 1e-9))
    matrix = sparse.coo_array((similarities, edges.T), shape=(region_count, region_count))
    matrix = matrix + matrix.T + _SELF_WEIGHT * sparse.eye_array(region_count)
    return (sparse.diags_array(1 / matrix.sum(axis=1)) @ matrix).tocsr().astype(np.float32)
