"""The region adjacency graph: which regions are adjacent, and the area and mean features of each."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats, Ints, as_read_only
from segstudio.core.partition import Partition
from segstudio.engine.regions.connected_components import find_connected_components
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel

_PAIRS_PER_CHUNK = 200_000


class RegionGraph(NamedTuple):
    """A region adjacency graph, in which node `i` is the base region with label `i + 1`."""

    edges: Ints
    """(E, 2): each pair of regions that share a pixel edge, once."""
    areas: Doubles
    """(N,): each region's area in pixels."""
    means: Doubles
    """(N, F): each region's mean features."""


def build_region_graph(partition: Partition, planes: Floats, context: RunContext) -> RegionGraph:
    """Return the adjacency graph of the base regions of `partition`, with their means of `planes` (F, H, W)."""
    areas, means = compute_region_means(partition.base, partition.base_count, planes)
    return RegionGraph(find_adjacent_labels(partition.base, context) - np.int32(1), areas[1:], means[1:])


def compute_squared_distances(points: Doubles, edges: Ints) -> Doubles:
    """Return the squared Euclidean distance between the two `points` (N, F) that each of `edges` (E, 2) joins."""
    distances = np.empty(len(edges))
    _fill_squared_distances(points, edges, distances)
    return distances


def find_adjacent_labels(labels: Ints, context: RunContext) -> Ints:
    """Return the distinct pairs (E, 2) of non-zero `labels` that share a pixel edge, the lower label first."""
    components = find_connected_components(labels, context)
    component_labels = components.labels.astype(np.int64)

    def find_chunk_keys(start: int) -> Array:
        first, second = component_labels[components.adjacent_pairs[start : start + _PAIRS_PER_CHUNK].T]
        return _sort_unique(np.minimum(first, second) << 32 | np.maximum(first, second))

    chunk_starts = range(0, len(components.adjacent_pairs) + 1, _PAIRS_PER_CHUNK)
    keys = _sort_unique(np.concatenate(context.map(find_chunk_keys, chunk_starts)))
    keys = keys[keys >> 32 != 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)


def _sort_unique(keys: Array) -> Array:
    """Sort the non-negative `keys` in place, and return them without duplicates."""
    keys.sort()
    return keys[np.diff(keys, prepend=-1) != 0]


def compute_region_means(labels: Ints, region_count: int, planes: Floats) -> tuple[Doubles, Doubles]:
    """Return the area and the mean of `planes` (F, H, W) for each label from 0 to `region_count`."""
    areas, sums = np.zeros(region_count + 1), np.zeros((region_count + 1, len(planes)))
    _sum_features(as_read_only(labels), planes, areas, sums)
    return areas, sums / np.maximum(areas, 1)[:, None]


@kernel
def _sum_features(labels: Ints, planes: Floats, areas: Doubles, sums: Doubles) -> None:
    feature_count, height, width = planes.shape
    for y in range(height):
        for x in range(width):
            label = np.uint32(labels[y, x])
            areas[label] += 1
            for feature in range(feature_count):
                sums[label, feature] += planes[feature, y, x]


@kernel
def _fill_squared_distances(points: Doubles, edges: Ints, distances: Doubles) -> None:
    for edge in range(len(edges)):
        first_point = points[edges[edge, 0]]
        second_point = points[edges[edge, 1]]
        squared_distance = 0.0
        for feature in range(len(first_point)):
            squared_distance += (first_point[feature] - second_point[feature]) ** 2
        distances[edge] = squared_distance
