"""The sparse affinity graph of pixels or superpixels, and its parameters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Doubles, Ints, as_read_only
from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.parameters import Number, param
from segstudio.core.partition import Partition
from segstudio.engine.graph.region_graph import compute_region_means, compute_squared_distances
from segstudio.engine.pipeline.base_regions import BaseRegionParams, create_superpixels_field
from segstudio.engine.pipeline.method import ResourceEstimate
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel
from segstudio.engine.spectral.csr_graph import CsrGraph

# Without a minimum, any tiny region with a sharp boundary is nearly disconnected, and takes up an eigenvector.
_MIN_FEATURE_AFFINITY = {"pixels": 1e-3, "superpixels": 1e-4}
_TAIL_EXPONENT = 3
_AUTO_PIXEL_EDGES = 400_000
_EDGES_PER_CHUNK = 40_000


def create_feature_sigma_field(default: float) -> Any:
    """Return the dataclass field for the parameter `feature_sigma`."""
    description = "The difference in features at which two pixels or superpixels stop being similar (σ_F)."
    return param(default, Number(0.01, 1000, log=True), "Feature sigma (σ)", description)


@dataclass(frozen=True)
class AffinityParams(BaseRegionParams):
    """The parameters of the affinity graph, shared by spectral clustering and normalized cuts."""

    feature_sigma: float = create_feature_sigma_field(2.8)
    radius: float = param(
        1.0,
        Number(1, 10),
        "Radius",
        "How many pixels or superpixels away an affinity reaches. At 1, only direct neighbours count.",
    )
    spatial_sigma: float = param(
        4.0,
        Number(0.1, 100, log=True),
        "Spatial fall-off",
        "The distance, in pixels or superpixels, over which affinity fades (σ_s).",
        advanced=True,
    )
    superpixels: int = create_superpixels_field(800)

    @property
    def is_regularized(self) -> bool:
        """Whether the graph has self-affinities, heavy-tailed feature affinities and border-length weights."""
        return False

    def estimate_resources(self, eigenvector_count: int) -> ResourceEstimate:
        """Estimate the working size and the memory needed to compute `eigenvector_count` eigenvectors."""
        if not self.is_pixel_based:
            return ResourceEstimate(auto_megapixels=1.0, bytes_per_pixel=64)
        edges_per_pixel = math.pi * self.radius**2 / 2 + 1
        return ResourceEstimate(
            _AUTO_PIXEL_EDGES / edges_per_pixel / 1e6,
            bytes_per_pixel=120 + 110 * edges_per_pixel + 40 * (eigenvector_count + 8),
        )


def build_affinity_graph(image: Image, params: AffinityParams, context: RunContext) -> tuple[Partition, CsrGraph]:
    """Return the base regions of `image`, and the affinity graph that joins those within `params.radius`.

    An edge's weight is exp(-|F_i - F_j|² / 2σ_F² - |x_i - x_j|² / 2σ_s²), for mean features F and centroids x.
    Centroids are in units of the side of a mean base region.

    In a regularized graph, the feature factor is rational quadratic. At `params.radius` 1, a border shorter than that
    side scales its edge's weight in proportion. A node's affinity with itself is its area relative to the mean: without
    it, a textured area, whose edges are all weak, has almost no volume.
    """
    planes = params.get_features(image, context.create_subcontext(0, 0.3))
    base = params.compute_base_regions(image, planes, context.create_subcontext(0.3, 0.8))
    edges, areas, means = params.build_base_graph(base, planes, params.radius, context.create_subcontext(0.8, 1))
    positions = compute_region_means(base.base, base.base_count, np.indices(image.shape, np.float32))[1][1:]
    mean_side = areas.mean() ** 0.5
    positions /= mean_side
    if params.radius > 1 and not params.is_pixel_based:
        edges = _add_pairs_within_radius(edges, positions, params.radius)
    weights = np.empty(len(edges))

    def fill_weights(start: int) -> None:
        chunk = slice(start, start + _EDGES_PER_CHUNK)
        exponents = compute_squared_distances(positions, edges[chunk]) / (-2 * params.spatial_sigma**2)
        weights[chunk] = np.exp(np.maximum(exponents, -30)) * compute_feature_affinities(
            means, edges[chunk], params.feature_sigma, params.base, is_heavy_tailed=params.is_regularized
        )

    context.create_subcontext(1, 1).map(fill_weights, range(0, len(edges), _EDGES_PER_CHUNK))
    if params.is_regularized and params.radius == 1 and not params.is_pixel_based:
        weights *= np.minimum(_compute_border_lengths(base, edges) / mean_side, 1)
    graph = CsrGraph.from_edges(base.base_count, edges, weights)
    return base, graph._replace(self_affinities=areas / areas.mean() if params.is_regularized else None)


def compute_feature_affinities(
    features: Doubles, edges: Ints, feature_sigma: float, base: str, *, is_heavy_tailed: bool = False
) -> Doubles:
    """Return the affinity (E,) of `features` (N, F) across `edges`, not below the minimum for `base`.

    It is Gaussian, or rational quadratic if `is_heavy_tailed`. The two agree at distances well below `feature_sigma`.
    """
    exponents = compute_squared_distances(features, edges) / (2 * feature_sigma**2)
    affinities = (1 + exponents / _TAIL_EXPONENT) ** -_TAIL_EXPONENT if is_heavy_tailed else np.exp(-exponents)
    return np.maximum(affinities, _MIN_FEATURE_AFFINITY[base])


def _compute_border_lengths(base: Partition, edges: Ints) -> Doubles:
    """Return the number of pixel edges (E,) that each pair in `edges` shares. `edges` is sorted, lower node first."""
    lengths = np.zeros(len(edges))
    _count_border_pixels(
        as_read_only(base.base), edges, np.searchsorted(edges[:, 0], np.arange(base.base_count)), lengths
    )
    return lengths


@kernel
def _count_border_pixels(labels: Ints, edges: Ints, first_edges: Array, lengths: Doubles) -> None:
    """Add each pixel edge between two non-zero `labels` to `lengths`. Node `i`'s `edges` start at `first_edges[i]`."""
    for dy in range(2):
        dx = 1 - dy
        for y in range(len(labels) - dy):
            row, neighbour_row = labels[y], labels[y + dy, dx:]
            for x in range(len(neighbour_row)):
                label, neighbour = row[x], neighbour_row[x]
                if label != neighbour and label and neighbour:
                    edge = first_edges[min(label, neighbour) - 1]
                    while edges[edge, 1] != max(label, neighbour) - 1:
                        edge += 1
                    lengths[edge] += 1


def _add_pairs_within_radius(edges: Ints, positions: Doubles, radius: float) -> Ints:
    """Return the union of `edges` (E, 2) and the pairs of `positions` (N, 2) that are at most `radius` apart."""
    with IMPORT_LOCK:
        from scipy.spatial import KDTree

    pairs = np.vstack([edges, KDTree(positions).query_pairs(radius, output_type="ndarray")]).astype(np.int32)
    return np.unique(pairs.view(np.int64)).view(np.int32).reshape(-1, 2)
