"""The rows of the speed benchmark: each workload, its peer, and the target speed ratios."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from skimage.metrics import contingency_table

import segstudio
from benchmarks.data import BSDS_MEGAPIXELS
from segstudio.engine.registry.methods import METHODS


@dataclass(frozen=True)
class SpeedComparison:
    """One speed comparison. A ratio is the peer's time divided by SegStudio's."""

    name: str
    peer_workload: str
    """The name of a function in benchmarks.peers, which receives `peer_arguments`."""
    min_ratio: float
    """The required ratio, printed as "must"."""
    goal_ratio: float
    workload: str = "prepare_segmentation"
    """The name of a function in benchmarks.workloads, which receives `arguments`."""
    arguments: dict = field(default_factory=dict)
    peer_arguments: dict = field(default_factory=dict)
    megapixels: tuple = (BSDS_MEGAPIXELS, 2, 12)
    needs_labels: bool = False
    shares_process: bool = False
    """Whether both libraries' calls are interleaved in one process. The peer then also avoids page faults through
    `prime_allocator`, and its OpenMP threads, which spin after a call, compete with SegStudio's."""
    compare_quality: Callable | None = None
    """Takes (image, references, labels, peer labels) for each photograph, and returns a comparison as text."""


def _compare_inertia(cases):
    def compute_inertia(image, labels):
        points, labels = segstudio.features(image).reshape(-1, 3).astype(float), labels.ravel()
        sizes = np.maximum(np.bincount(labels), 1)
        return (points**2).sum() - sum((np.bincount(labels, axis) ** 2 / sizes).sum() for axis in points.T)

    ratios = [
        compute_inertia(image, labels) / compute_inertia(image, peer_labels) for image, _, labels, peer_labels in cases
    ]
    return f"inertia {np.mean(ratios):.3f}x, worst {max(ratios):.3f}x"


def _compare_achievable_accuracy(cases):
    def compute_accuracy(labels, references):
        tables = (contingency_table(labels.astype(int), reference, sparse_type="array") for reference in references)
        return np.mean([table.max(axis=1).sum() / labels.size for table in tables])

    scores = [
        (compute_accuracy(labels, references), compute_accuracy(peer_labels, references))
        for _, references, labels, peer_labels in cases
        if references
    ]
    return "accuracy {:.4f} against {:.4f}".format(*np.mean(scores, axis=0)) if scores else ""


def _create_full_resolution_arguments(method, **parameters):
    return {"method": method, "resolution": "full", **parameters}


def _create_linkage_row(linkage, min_ratio, goal_ratio, max_megapixels):
    arguments = _create_full_resolution_arguments("agglomerative", base="pixels", linkage=linkage)
    return SpeedComparison(
        f"linkage-{linkage}",
        "prepare_higra_linkage",
        min_ratio,
        goal_ratio,
        "prepare_segmentation",
        arguments,
        {"linkage": linkage},
        (BSDS_MEGAPIXELS, max_megapixels),
    )


SPEED_COMPARISONS = [
    SpeedComparison(
        "gestalt",
        "prepare_skimage_felzenszwalb",
        1,
        2,
        arguments=_create_full_resolution_arguments("gestalt"),
        megapixels=(BSDS_MEGAPIXELS, 0.6, 2),
    ),
    SpeedComparison(
        "felzenszwalb",
        "prepare_opencv_felzenszwalb",
        5,
        8,
        arguments=_create_full_resolution_arguments("felzenszwalb", scale=300, sigma=0.8, min_size=50),
    ),
    SpeedComparison(
        "slic",
        "prepare_fast_slic",
        1.3,
        2,
        arguments=_create_full_resolution_arguments("slic", regions=400),
        shares_process=True,
        compare_quality=_compare_achievable_accuracy,
    ),
    SpeedComparison(
        "kmeans",
        "prepare_opencv_kmeans",
        5,
        15,
        arguments=_create_full_resolution_arguments("kmeans", clusters=8),
        compare_quality=_compare_inertia,
    ),
    SpeedComparison(
        "meanshift",
        "prepare_opencv_meanshift",
        6,
        20,
        arguments=_create_full_resolution_arguments("meanshift", spatial_radius=16, range_radius=19, min_size=40),
        megapixels=(BSDS_MEGAPIXELS, 2),
    ),
    _create_linkage_row("single", 3, 6, max_megapixels=2),
    *(_create_linkage_row(linkage, 8, 20, max_megapixels=0.6) for linkage in ("average", "complete", "ward")),
    SpeedComparison(
        "spectral",
        "prepare_sklearn_spectral",
        6,
        15,
        arguments=_create_full_resolution_arguments("spectral", base="pixels", clusters=8, radius=1),
        megapixels=(BSDS_MEGAPIXELS, 2),
    ),
    SpeedComparison(
        "ncut",
        "prepare_skimage_ncut",
        10,
        30,
        arguments=_create_full_resolution_arguments("ncut", superpixels=400),
        megapixels=(BSDS_MEGAPIXELS, 2),
    ),
    SpeedComparison(
        "statistics", "prepare_skimage_regionprops", 10, 30, workload="prepare_statistics", needs_labels=True
    ),
    SpeedComparison("measuring", "prepare_skimage_measuring", 2, 10, workload="prepare_measuring"),
    SpeedComparison("scoring", "prepare_skimage_scoring", 5, 5, workload="prepare_scoring", needs_labels=True),
    SpeedComparison(
        "recut", "prepare_pyqtgraph_recolour", 10, 20, workload="prepare_recut", megapixels=(24,), needs_labels=True
    ),
    *(
        SpeedComparison(f"default-{name}", "prepare_skimage_slic", 4, 12, arguments={"method": name}, megapixels=(12,))
        for name in METHODS
    ),
]
