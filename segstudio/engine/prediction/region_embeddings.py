"""DINOv2's features for each superpixel, which the classifier uses if that model has been downloaded."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.errors import ModelError
from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.engine.dino import features as dino_features
from segstudio.engine.dino.model import DINO_MODEL, FEATURE_COUNT, GRID_SIZE
from segstudio.engine.graph.region_graph import compute_region_means
from segstudio.engine.prediction.region_features import RegionFeatures
from segstudio.engine.runtime.blas_threads import one_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.crop import CropBox

_EMBEDDING_LENGTH = 128
_MAX_WEIGHT = 60
"""The length of a unit vector, in the colour units of the other features."""
_VARIANCE_RANGE = 0.55, 0.65
"""The patch variances over which the weight rises from 0 to its maximum."""


class RegionEmbeddings(NamedTuple):
    """The embeddings of some regions of one image."""

    vectors: Floats
    """(regions, _EMBEDDING_LENGTH), of about unit length."""
    patch_variance: float
    """The total variance of all the image's patch features, from 0 to 1. It is low if the image shows one texture."""


def can_compute_embeddings() -> bool:
    """Return whether DINOv2 has been downloaded."""
    return DINO_MODEL.is_downloaded()


def get_region_embeddings(image: Image, regions: RegionFeatures, context: RunContext) -> RegionEmbeddings | None:
    """Return the embeddings of the `regions` of `image`, cached in `context`, or None without an intact DINOv2."""
    if not can_compute_embeddings():
        return None
    try:
        return context.get_or_compute(
            ("region_embeddings", image),
            lambda: _compute_region_embeddings(image, regions, context),
            lambda embeddings: embeddings.vectors.nbytes,
        )
    except ModelError:  # Verification has marked the model as damaged, which Help > Models shows.
        return None


def compute_embedding_weight(image_embeddings: Sequence[RegionEmbeddings | None]) -> float:
    """Return the weight of the embeddings beside the other features, for training images with `image_embeddings`.

    In a field of similar small objects, such as nuclei, a patch is too coarse for an outline and the embeddings only
    add noise. Such images have a low patch variance, and get the weight 0.
    """
    variances = [embeddings.patch_variance for embeddings in image_embeddings if embeddings is not None]
    if len(variances) < len(image_embeddings):
        return 0
    return float(np.interp(np.mean(variances), _VARIANCE_RANGE, (0, _MAX_WEIGHT)))


def append_embeddings(features: Floats, embeddings: RegionEmbeddings | None, weight: float) -> Floats:
    """Return `features` with the columns of `embeddings` times `weight`, unless that is 0."""
    if not weight:
        return features
    if embeddings is None:
        raise ModelError(DINO_MODEL.not_downloaded_message)
    return np.hstack([features, embeddings.vectors * np.float32(weight)])


@one_blas_thread
def _compute_region_embeddings(image: Image, regions: RegionFeatures, context: RunContext) -> RegionEmbeddings:
    """Interpolate the patch features at each region's centroid. A region is much smaller than a patch."""
    with IMPORT_LOCK:
        from scipy import ndimage

    patches = dino_features.compute_patch_features(image, CropBox.from_image(image), context)
    labels = regions.working_labels
    coordinates = np.indices(labels.shape, np.float32)
    centroids = compute_region_means(labels, len(regions.areas), coordinates)[1][1:]
    positions = ((centroids + 0.5) * GRID_SIZE / labels.shape - 0.5).T
    planes = np.moveaxis(patches @ _create_projection(), -1, 0)
    vectors = np.column_stack([ndimage.map_coordinates(plane, positions, order=1, mode="nearest") for plane in planes])
    return RegionEmbeddings(vectors, float(patches.var(axis=(0, 1)).sum()))


@cache
def _create_projection() -> Floats:
    """Return a seeded random projection, which roughly preserves distances and is the same for every image."""
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(FEATURE_COUNT, _EMBEDDING_LENGTH))).Q
    return (basis * (FEATURE_COUNT / _EMBEDDING_LENGTH) ** 0.5).astype(np.float32)
