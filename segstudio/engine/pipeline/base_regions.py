"""The base regions that a graph method starts from: pixels or superpixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segstudio.core.arrays import Floats, Ints
from segstudio.core.image import Image
from segstudio.core.parameters import Choice, Number, param
from segstudio.core.partition import Partition
from segstudio.engine.clustering.slic import compute_base_superpixels
from segstudio.engine.graph.region_graph import RegionGraph, compute_region_means, find_adjacent_labels
from segstudio.engine.pipeline.method import FeatureParams
from segstudio.engine.runtime.context import RunContext

BASE_DESCRIPTIONS = {
    "superpixels": "Small patches that follow edges. Fast, and less sensitive to texture.",
    "pixels": "Every pixel is a region, as in the textbook algorithm. Slower.",
}
MAX_REGIONS = 1_000_000
EIGHT_NEIGHBOUR_RADIUS = 1.5
"""The radius that includes the diagonal neighbours of a pixel."""


def create_superpixels_field(default: int) -> Any:
    """Return the dataclass field for the parameter `superpixels`."""
    kind = Number(1, MAX_REGIONS, is_integer=True, log=True)
    return param(default, kind, "Superpixels", "The approximate number of superpixels to start from.", advanced=True)


@dataclass(frozen=True)
class BaseRegionParams(FeatureParams):
    """The parameters of a method that starts from a graph of pixels or superpixels."""

    base: str = param("superpixels", Choice(BASE_DESCRIPTIONS), "Start from", "The kind of initial region.")
    superpixels: int = create_superpixels_field(450)

    @property
    def is_pixel_based(self) -> bool:
        return self.base == "pixels"

    def compute_base_regions(self, image: Image, planes: Floats, context: RunContext) -> Partition:
        """Return the base regions of `image`: its pixels, or superpixels of the (F, H, W) features `planes`."""
        if self.is_pixel_based:
            return create_pixel_partition(image)
        return compute_base_superpixels(planes, image.valid, self.superpixels, context)

    def build_base_graph(
        self, base: Partition, planes: Floats, pixel_radius: float, context: RunContext
    ) -> RegionGraph:
        """Return the graph of `base`, whose edges join adjacent superpixels, or pixels within `pixel_radius`."""
        areas, means = compute_region_means(base.base, base.base_count, planes)
        edges = (
            compute_pixel_edges(base.base, pixel_radius)
            if self.is_pixel_based
            else find_adjacent_labels(base.base, context) - 1
        )
        context.check_cancelled()
        return RegionGraph(edges, areas[1:], means[1:])


def create_pixel_partition(image: Image) -> Partition:
    """Return a Partition in which every valid pixel of `image` is a region, in raster order."""
    if image.valid is None:
        return Partition(np.arange(1, image.area + 1, dtype=np.int32).reshape(image.shape), image.area)
    labels = np.cumsum(image.valid, dtype=np.int32).reshape(image.shape)
    return Partition(labels * image.valid, int(labels[-1, -1]))


def compute_pixel_edges(labels: Ints, radius: float) -> Ints:
    """Return (E, 2) edges in raster order: each pair of labelled pixels within `radius` once, as label - 1."""
    margin = int(radius)
    (height, width) = labels.shape
    offsets = [
        (dy, dx)
        for dy in range(margin + 1)
        for dx in range(-margin if dy else 1, margin + 1)
        if dy**2 + dx**2 <= radius**2
    ]
    padded = np.pad(labels - 1, margin, constant_values=-1)
    edges = np.empty((height, width, len(offsets), 2), np.int32)
    edges[..., 0] = padded[margin:-margin, margin:-margin, None]
    for offset_index, (dy, dx) in enumerate(offsets):
        edges[:, :, offset_index, 1] = padded[margin + dy :, margin + dx :][:height, :width]
    # Each pair is selected as one 64-bit item, which numpy does several times faster.
    return edges.view(np.int64)[..., 0][(edges[..., 0] | edges[..., 1]) >= 0].view(np.int32).reshape(-1, 2)
