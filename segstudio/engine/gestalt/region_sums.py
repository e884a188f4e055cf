"""Additive statistics of regions and their borders, so that merging two regions only adds their records."""

import math
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bytes, Doubles, Floats, Ints
from segstudio.core.partition import Partition
from segstudio.engine.gestalt.input_planes import BIN_COUNT, HISTOGRAM_COUNT, compute_histogram_bins
from segstudio.engine.gestalt.pixel_features import PixelFeatures
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel

_REGION_DTYPE = np.dtype(
    [
        ("area", float),
        ("frame", float),  # The length of outline on the image frame or beside invalid pixels.
        ("strength", float),
        ("lab", float, 3),
        ("lab_squares", float, 3),
        ("histograms", float, (HISTOGRAM_COUNT, BIN_COUNT)),
    ]
)
# A border's fields are sums over the pairs of 4-adjacent pixels that it separates. Boundary strength is summed under
# several nonlinear transforms, which distinguish a uniformly strong border from one with gaps.
_BORDER_DTYPE = np.dtype(
    [
        ("length", float),
        ("x", float),
        ("y", float),
        ("colour_distance", float),
        ("strength", float),
        ("squared_strength", float),
        ("sqrt_strength", float),
        ("log_strength", float),
        ("gap_score", float),
        ("clipped_strength", float),
        ("separation", float, 2),
        ("sqrt_separation", float, 2),
        ("normal", float, 2),  # (x, y), from the pair's first region into its second.
    ]
)


class RegionSums(NamedTuple):
    """The region adjacency graph of a label image, with a record of sums for each region and each border."""

    shape: tuple[int, int]
    regions: Array
    """One _REGION_DTYPE record per region. Index `i` is the region with label `i + 1`."""
    pairs: Ints
    """(E, 2): the indices of adjacent regions, the lower index first."""
    borders: Array
    """One _BORDER_DTYPE record per row of `pairs`."""

    @classmethod
    def from_partition(cls, partition: Partition, pixel_features: PixelFeatures, context: RunContext) -> RegionSums:
        """Sum `pixel_features` over the base regions of `partition`, each of which must be connected."""
        labels, region_count = partition.base, partition.base_count
        regions = np.zeros(region_count + 1, _REGION_DTYPE)
        # The region adjacency graph is planar, so it has fewer than three edges per node.
        pair_index = _PairIndex.from_capacity(region_count, 3 * region_count)
        borders = np.zeros(3 * region_count, _BORDER_DTYPE)
        frame_lengths = np.zeros(region_count + 1)
        lab, valid, strength, separation = pixel_features
        tasks = (
            lambda: _sum_regions(labels, lab, strength, compute_histogram_bins(lab, valid), regions),
            lambda: _sum_borders(labels, lab, strength, separation, pair_index, borders, frame_lengths),
        )
        context.map(lambda task: task(), tasks)
        regions["frame"] = frame_lengths
        return cls(labels.shape, regions[1:], pair_index.pairs[: pair_index.size[0]], borders[: pair_index.size[0]])

    def merge_regions(self, target_indices: Ints, region_count: int) -> RegionSums:
        """Return the sums after merging each region `i` into region `target_indices[i]` of `region_count` regions."""
        pairs = target_indices[self.pairs]
        borders = self.borders.copy()
        borders["normal"][pairs[:, 0] > pairs[:, 1]] *= -1
        pair_index = _PairIndex.from_capacity(region_count, len(pairs))
        pair_rows = np.empty(len(pairs), np.int32)
        _index_pairs(pairs, pair_index, pair_rows)
        pair_count = pair_index.size[0]
        regions = sum_records(self.regions, target_indices, region_count)
        return RegionSums(
            self.shape, regions, pair_index.pairs[:pair_count], sum_records(borders, pair_rows, pair_count)
        )


def sum_records(records: Array, target_indices: Ints, target_count: int) -> Array:
    """Sum `records`, whose fields are all float64, by `target_indices`. Records with index -1 are skipped."""
    sums = np.zeros(target_count, records.dtype)
    field_count = records.dtype.itemsize // 8
    _add_rows(records.view(float).reshape(-1, field_count), target_indices, sums.view(float).reshape(-1, field_count))
    return sums


class _PairIndex(NamedTuple):
    """Assigns consecutive rows to distinct pairs. Each region has a short linked list of its lower neighbours."""

    heads: Ints
    """For each region, the first row of its list, or -1."""
    next_rows: Ints
    """For each row, the next row of its list, or -1."""
    pairs: Ints
    size: Ints
    """The number of rows in use, as a one-element array so that kernels can update it."""

    @classmethod
    def from_capacity(cls, region_count: int, max_pairs: int) -> _PairIndex:
        heads = np.full(region_count, -1, np.int32)
        return cls(heads, np.empty(max_pairs, np.int32), np.empty((max_pairs, 2), np.int32), np.zeros(1, np.int32))


@inline
def _find_or_add_pair(pair_index: _PairIndex, first: int, second: int) -> int:
    """Return the row of the unordered pair (`first`, `second`), adding it to `pair_index` if it is new."""
    low = min(first, second)
    high = max(first, second)
    row = pair_index.heads[high]
    while row >= 0 and pair_index.pairs[row, 0] != low:
        row = pair_index.next_rows[row]
    if row < 0:
        row = pair_index.size[0]
        pair_index.next_rows[row] = pair_index.heads[high]
        pair_index.heads[high] = row
        pair_index.pairs[row, 0], pair_index.pairs[row, 1] = low, high
        pair_index.size[0] += 1
    return row


@kernel
def _index_pairs(pairs: Ints, pair_index: _PairIndex, pair_rows: Ints) -> None:
    """Fill `pair_rows` with the row of each of `pairs` in `pair_index`, or -1 where both regions are the same."""
    for pair in range(len(pairs)):
        pair_rows[pair] = (
            _find_or_add_pair(pair_index, pairs[pair, 0], pairs[pair, 1]) if pairs[pair, 0] != pairs[pair, 1] else -1
        )


@kernel
def _add_rows(rows: Doubles, target_indices: Ints, sums: Doubles) -> None:
    for index in range(len(rows)):
        if target_indices[index] >= 0:
            row, total = rows[index], sums[target_indices[index]]
            for column in range(len(row)):
                total[column] += row[column]


@kernel
def _sum_regions(labels: Ints, lab: Floats, strength: Floats, bins: Bytes, regions: Array) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            region = regions[labels[y, x]]
            region["area"] += 1
            region["strength"] += strength[y, x]
            for plane in range(3):
                region["lab"][plane] += lab[plane, y, x]
                region["lab_squares"][plane] += lab[plane, y, x] ** 2
            for histogram in range(HISTOGRAM_COUNT):
                region["histograms"][histogram, bins[histogram, y, x]] += 1


@kernel
def _sum_borders(
    labels: Ints,
    lab: Floats,
    strength: Floats,
    separation: Floats,
    pair_index: _PairIndex,
    borders: Array,
    frame_lengths: Doubles,
) -> None:
    """Accumulate `borders` and `frame_lengths` by comparing each pixel with its right and lower neighbours."""
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            label = labels[y, x]
            if x == 0 or y == 0:
                frame_lengths[label] += (x == 0) + (y == 0)
            for dy in range(2):
                y2, x2 = y + dy, x + 1 - dy
                neighbour = labels[y2, x2] if y2 < height and x2 < width else 0
                if label == neighbour:
                    continue
                if not (label and neighbour):
                    frame_lengths[label + neighbour] += 1
                    continue
                border = borders[_find_or_add_pair(pair_index, label - 1, neighbour - 1)]
                _add_strength(border, max((strength[y, x] + strength[y2, x2]) / 2, 1e-5))
                squared_distance = 0.0
                for plane in range(3):
                    squared_distance += (lab[plane, y, x] - lab[plane, y2, x2]) ** 2
                border["colour_distance"] += math.sqrt(squared_distance)
                for radius_index in range(2):
                    probability = (
                        separation[y >> 1, x >> 1, 2 * radius_index + dy]
                        + separation[y2 >> 1, x2 >> 1, 2 * radius_index + dy]
                    ) / 2
                    border["separation"][radius_index] += probability
                    border["sqrt_separation"][radius_index] += math.sqrt(probability)
                border["normal"][dy] += 1 if label < neighbour else -1
                border["length"] += 1
                border["x"] += x
                border["y"] += y


@inline
def _add_strength(border: Array, strength: float) -> None:
    border["strength"] += strength
    border["squared_strength"] += strength * strength
    border["sqrt_strength"] += math.sqrt(strength)
    border["log_strength"] += math.log(strength)
    border["gap_score"] += 0.02 / (strength + 0.02)
    border["clipped_strength"] += min(4 * strength, 1)
