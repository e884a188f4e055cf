"""Dividing a crop into a graph of a few hundred superpixel patches, from a cut of its Gestalt merge tree."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats, Ints, sum_by_group
from segstudio.engine.clustering.kmeans import fit_kmeans
from segstudio.engine.gestalt.grouping import Grouping
from segstudio.engine.gestalt.region_sums import RegionSums
from segstudio.engine.graph.tree_builder import find_joining_merges
from segstudio.engine.nn.network import SparseMatrix
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel

_REGION_COUNT = 450
# The tree merges uniform areas first. A grid subdivides them, so that a box or a click can select a part of one.
_GRID_CELL_COUNT = 170
_TREE_CUT_REGION_COUNTS = (110, 30, 9)
_COLOUR_CLUSTER_COUNTS = (48, 12)
NEIGHBOURHOOD_COUNT = 3 + len(_TREE_CUT_REGION_COUNTS) + len(_COLOUR_CLUSTER_COUNTS)
"""Each patch has two neighbourhoods by adjacency, one per tree cut, one per colour clustering, and the whole crop."""


class Patches(NamedTuple):
    """A graph of N patches and E pairs of adjacent ones. Lengths are in units of the square root of the crop's area."""

    unit_length: float
    """That unit, in the crop's pixels."""
    areas: Doubles
    centres: Doubles
    """(N, 2): x and y."""
    descriptors: Doubles
    """(N, 7): log size, contact with the crop's border, mean Lab colour (3), spread of L*, and edge strength."""
    histograms: Floats
    """(N, histograms, bins), each summing to 1."""
    pairs: Ints
    """(E, 2): the indices of adjacent patches."""
    border_lengths: Doubles
    """(E,): the length of each pair's shared border."""
    merge_heights: Doubles
    """(E,): the height at which the tree merges each pair."""
    edge_costs: Doubles
    """(2, E): the cost of crossing each border, by its boundary strength and by the change of colour."""
    gather_matrix: SparseMatrix
    scatter_matrix: SparseMatrix
    """Applying `gather_matrix` and then this gives each patch the weighted mean over each of its neighbourhoods."""


def compute_patches(grouping: Grouping, context: RunContext) -> tuple[Patches, Ints]:
    """Return the patches of `grouping`, and (H, W) labels that number them from 1, with 0 for invalid pixels."""
    (partition, base_sums) = grouping
    unit_length = grouping.partition.base.size**0.5
    tree = partition.tree
    coordinate_sums = np.zeros((partition.base_count + 1, 2))
    assert tree is not None
    _sum_coordinates(partition.base, coordinate_sums)
    base_centres = coordinate_sums[1:] / base_sums.regions["area"][:, None]
    cells = (base_centres * (_GRID_CELL_COUNT**0.5 / unit_length)).astype(np.int64)
    keys = tree.find_representatives(_REGION_COUNT).astype(np.int64) << 40 | cells[:, 0] << 20 | cells[:, 1]
    _, first_leaves, patch_by_leaf = np.unique(keys, return_index=True, return_inverse=True)
    sums = base_sums.merge_regions(patch_by_leaf.astype(np.int32), len(first_leaves))
    areas, lengths = sums.regions["area"], sums.borders["length"]
    centres = np.column_stack([sum_by_group(patch_by_leaf, axis) for axis in coordinate_sums[1:].T])
    centres = centres / areas[:, None] / unit_length
    heights = np.append(tree.heights, 0)[find_joining_merges(tree, first_leaves.astype(np.int32)[sums.pairs])]
    descriptors = _compute_descriptors(sums, unit_length)
    (first, second) = sums.pairs.T
    distances = np.linalg.norm(centres[first] - centres[second], axis=1)
    contrasts = np.linalg.norm(descriptors[first, 2:] - descriptors[second, 2:], axis=1)
    edge_costs = np.stack(
        [sums.borders["strength"] / lengths + 2 * heights + 0.3 * distances, contrasts**2 + 0.3 * distances]
    )

    appearance = descriptors[:, 2:].T.astype(np.float32, order="C")
    clusterings: list[Array] = [
        np.unique(tree.find_representatives(count)[first_leaves], return_inverse=True)[1]
        for count in _TREE_CUT_REGION_COUNTS
    ]
    clusterings += [
        fit_kmeans(appearance, None, count, 0, context, init_count=1)[0] - 1 for count in _COLOUR_CLUSTER_COUNTS
    ]
    matrix_pairs = [
        _create_adjacency_matrices(sums.pairs, weights, len(areas))
        for weights in (lengths * np.exp(-8 * heights), lengths)
    ]
    matrix_pairs += [_create_cluster_matrices(labels, areas) for labels in (*clusterings, np.zeros(len(areas), int))]
    histograms = (sums.regions["histograms"] / areas[:, None, None]).astype(np.float32)
    gather_matrix, scatter_matrix = (_interleave_matrices(matrices) for matrices in zip(*matrix_pairs, strict=True))
    patches = Patches(
        unit_length,
        areas / unit_length**2,
        centres,
        descriptors,
        histograms,
        sums.pairs,
        lengths / unit_length,
        heights,
        edge_costs,
        gather_matrix,
        scatter_matrix,
    )
    return patches, np.append(0, patch_by_leaf + 1).astype(np.int32).take(partition.base)


def _compute_descriptors(sums: RegionSums, unit_length: float) -> Doubles:
    """Return `Patches.descriptors`, each shifted and scaled to about unit range."""
    regions = sums.regions
    areas = sums.regions["area"]
    lab = regions["lab"] / areas[:, None]
    lightness_std = np.sqrt(np.maximum(regions["lab_squares"][:, 0] / areas - lab[:, 0] ** 2, 0))
    return np.column_stack(
        [
            np.log(areas / unit_length**2) / 2 + 3.5,
            np.minimum(regions["frame"] / np.sqrt(areas), 1.5),
            (lab - np.average(lab, axis=0, weights=areas)) / (25, 12, 12),
            np.log1p(lightness_std) / 1.5 - 1,
            2 * np.sqrt(regions["strength"] / areas) - 0.5,
        ]
    )


def _create_adjacency_matrices(
    pairs: Ints, pair_weights: Doubles, patch_count: int
) -> tuple[SparseMatrix, SparseMatrix]:
    """Return gather and scatter matrices that each average a patch with its adjacent ones: two random-walk steps."""
    indices = np.arange(patch_count)
    sources, targets = np.concatenate([pairs, pairs[:, ::-1], np.column_stack([indices, indices])]).T
    weights = np.concatenate([pair_weights, pair_weights, np.full(patch_count, 2.0)])
    return (matrix := SparseMatrix(sources, targets, weights / sum_by_group(targets, weights)[targets])), matrix


def _create_cluster_matrices(cluster_labels: Array, areas: Doubles) -> tuple[SparseMatrix, SparseMatrix]:
    """Return a gather matrix that averages the patches of each cluster, and a scatter matrix that copies that back."""
    indices = np.arange(len(cluster_labels))
    sizes = np.sqrt(areas)
    weights = (sizes / sum_by_group(cluster_labels, sizes)[cluster_labels]).astype(np.float32)
    return SparseMatrix(indices, cluster_labels, weights), SparseMatrix(
        cluster_labels, indices, np.ones(len(indices), np.float32)
    )


def _interleave_matrices(matrices: tuple[SparseMatrix, ...]) -> SparseMatrix:
    """Return one matrix that applies each of `matrices` to its own group of sixteen channels."""
    sources, targets = (
        np.concatenate(
            [matrix[end] * NEIGHBOURHOOD_COUNT + index for index, matrix in enumerate(matrices)], dtype=np.int32
        )
        for end in range(2)
    )
    return SparseMatrix(sources, targets, np.concatenate([matrix.weights for matrix in matrices], dtype=np.float32))


@kernel
def _sum_coordinates(labels: Ints, sums: Doubles) -> None:
    """Add the (x, y) centre of each pixel to the row of `sums` that `labels` gives."""
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            sums[labels[y, x], 0] += x + 0.5
            sums[labels[y, x], 1] += y + 0.5
