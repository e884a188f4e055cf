"""Pair features: the merge classifier's inputs for two adjacent regions, grouped into Gestalt cues."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles, Floats, Ints
from segstudio.engine.gestalt.input_planes import BIN_COUNT, COLOUR_HISTOGRAMS, HISTOGRAM_COUNT, TEXTURE_HISTOGRAMS
from segstudio.engine.gestalt.junctions import compute_junction_sums
from segstudio.engine.gestalt.region_sums import RegionSums
from segstudio.engine.runtime.jit import reduction_kernel


class _AdjacentPairs:
    """All E pairs of adjacent regions, with the intermediate values that several cues use."""

    def __init__(self, region_sums: RegionSums) -> None:
        self.shape, self.regions, self.indices, self.borders = region_sums
        self.areas, self.length = self.regions["area"], self.borders["length"]
        first, second = self.indices.T
        is_first_larger = self.areas[first] > self.areas[second]
        self.by_size = np.where(is_first_larger, self.indices.T[::-1], self.indices.T)
        """(2, E): the index of each pair's smaller region, then that of its larger region."""
        self.strength = self.average_along_borders("sqrt_strength")
        """(E,): the mean square root of the boundary probability along each border."""
        self.perimeters = self.sum_by_region(self.length)
        self.normals = self.borders["normal"] / self.length[:, None]
        sqrt_histograms = np.sqrt(
            self.regions["histograms"].astype(np.float32) / self.areas.astype(np.float32)[:, None, None]
        )
        self.histogram_distances = np.empty((HISTOGRAM_COUNT, len(self.indices)), np.float32)
        _compute_hellinger_distances(sqrt_histograms, self.indices, self.histogram_distances)

    def average_along_borders(self, field: str) -> Doubles:
        """Return the mean of `field` along each border."""
        return self.borders[field].T / self.length

    def average_over_regions(self, field: str) -> Doubles:
        """Return the mean of `field` over each region."""
        return self.regions[field].T / self.areas

    def sum_by_region(self, values: Array) -> Array:
        """Return, for each region, the sum of the per-border `values` over its borders."""
        return np.bincount(self.indices.ravel(), values.repeat(2), len(self.regions))


@reduction_kernel
def _compute_hellinger_distances(sqrt_histograms: Floats, pairs: Ints, distances: Floats) -> None:
    """Fill `distances` (HISTOGRAM_COUNT, E) with the Hellinger distances between each pair's histograms."""
    for pair in range(len(pairs)):
        for histogram in range(HISTOGRAM_COUNT):
            first = sqrt_histograms[pairs[pair, 0], histogram]
            second = sqrt_histograms[pairs[pair, 1], histogram]
            total = np.float32(0)
            for bin_index in range(BIN_COUNT):
                total += (first[bin_index] - second[bin_index]) ** 2
            distances[histogram, pair] = np.sqrt(total)


def _compute_boundary_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return statistics of the boundary network's outputs, and the colour distance, along each border."""
    mean = pairs.average_along_borders("strength")
    std = np.sqrt(np.maximum(pairs.average_along_borders("squared_strength") - mean**2, 0))
    colour_distance = np.log1p(pairs.average_along_borders("colour_distance"))
    separations = *pairs.average_along_borders("separation"), *pairs.average_along_borders("sqrt_separation")
    transformed = (
        pairs.average_along_borders("log_strength"),
        pairs.average_along_borders("gap_score"),
        pairs.average_along_borders("clipped_strength"),
    )
    return [mean, pairs.strength, *transformed, std, colour_distance, *separations]


def _compute_colour_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return the differences in mean colour, each region's standard deviation, and the colour histogram distances."""
    means = pairs.average_over_regions("lab")
    stds = np.sqrt(np.maximum(pairs.average_over_regions("lab_squares") - means**2, 0).sum(axis=0))[pairs.by_size]
    lightness, a, b = (means[:, pairs.by_size[0]] - means[:, pairs.by_size[1]]) ** 2
    relative_distance = np.sqrt(lightness + a + b) / (stds.sum(axis=0) + 1)
    differences = np.log1p([np.sqrt(lightness), np.sqrt(a + b), 4 * relative_distance, *stds])
    return [*differences, *pairs.histogram_distances[COLOUR_HISTOGRAMS]]


def _compute_texture_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return the gradient histogram distances, and each region's mean gradient magnitude bin and their difference."""
    fine_histograms = pairs.regions["histograms"][:, TEXTURE_HISTOGRAMS.start]
    roughness = (np.einsum("rb,b->r", fine_histograms, np.arange(BIN_COUNT) // 4 * 1.0) / pairs.areas)[pairs.by_size]
    return [*pairs.histogram_distances[TEXTURE_HISTOGRAMS], *roughness, np.abs(roughness[0] - roughness[1])]


def _compute_size_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return the region areas, and the border length relative to the image, the smaller region and each perimeter."""
    areas = pairs.areas[pairs.by_size]
    total_area = pairs.areas.sum()
    shared_fractions = np.sqrt(pairs.length / pairs.perimeters[pairs.by_size])
    lengths = np.log([pairs.length / np.sqrt(total_area), pairs.length / np.sqrt(areas[0])])
    return [*np.log(areas / total_area + 1e-5), *np.sqrt(areas / total_area), *lengths, *shared_fractions]


def _compute_closure_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return the mean boundary strength around each region, around their union and inside each region.

    The last two columns are the fraction of each region's outline that lies on the image frame.
    """
    perimeters = pairs.perimeters[pairs.by_size]
    strengths = pairs.sum_by_region(pairs.borders["sqrt_strength"])[pairs.by_size]
    other_lengths = perimeters - pairs.length
    other_strengths = strengths - pairs.borders["sqrt_strength"]
    union_mean = other_strengths.sum(axis=0) / (other_lengths.sum(axis=0) + 1)
    frame_lengths = pairs.regions["frame"][pairs.by_size]
    interior_means = np.sqrt(pairs.average_over_regions("strength"))[pairs.by_size]
    other_means = other_strengths / (other_lengths + 1)
    return [
        *strengths / perimeters,
        *other_means,
        union_mean,
        *interior_means,
        *frame_lengths / (frame_lengths + perimeters),
    ]


def _compute_continuation_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return the straightness of each border, its number of common neighbours and its mean junction features."""
    junctions = compute_junction_sums(pairs.indices, pairs.normals, pairs.strength, len(pairs.regions))
    means = np.array(junctions[1:]) / np.maximum(junctions.neighbour_count, 1)
    return [np.sqrt((pairs.normals**2).sum(axis=1)), np.log1p(junctions.neighbour_count), *means]


def _compute_other_borders_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return each region's maximum border strength, this border's excess over its minimum, and its log degree."""
    endpoints = pairs.indices.ravel()
    strengths = pairs.strength.repeat(2)
    min_strength = np.ones(len(pairs.regions))
    max_strength = np.zeros(len(pairs.regions))
    np.minimum.at(min_strength, endpoints, strengths)
    np.maximum.at(max_strength, endpoints, strengths)
    return [
        *max_strength[pairs.by_size],
        *(pairs.strength - min_strength[pairs.by_size]),
        *np.log(np.bincount(endpoints)[pairs.by_size]),
    ]


def _compute_position_cue(pairs: _AdjacentPairs) -> list[Array]:
    """Return the normalised position of each border and the components of its mean normal."""
    height, width = pairs.shape
    return [
        pairs.average_along_borders("y") / height,
        np.abs(pairs.average_along_borders("x") / width - 0.5),
        *np.abs(pairs.normals.T),
    ]


class Cue(NamedTuple):
    """A group of related feature columns."""

    description: str
    """The text that the window shows for the cue."""
    compute_columns: Callable[[_AdjacentPairs], list[Array]]
    column_count: int
    """The number of columns that `compute_columns` returns."""


CUES = {
    "boundary": Cue("How strong the boundary between them is, at three scales.", _compute_boundary_cue, 11),
    "colour": Cue("How alike their colours are.", _compute_colour_cue, 8),
    "texture": Cue("How alike their textures are.", _compute_texture_cue, 5),
    "size": Cue("Their sizes, and how much of their outlines they share.", _compute_size_cue, 8),
    "closure": Cue("How well each is enclosed, and how well they would be together.", _compute_closure_cue, 9),
    "continuation": Cue("Whether their outlines continue smoothly into each other.", _compute_continuation_cue, 6),
    "other borders": Cue("How this border compares with their other borders.", _compute_other_borders_cue, 6),
    "position": Cue("Where the border lies, and which way it faces.", _compute_position_cue, 4),
}
COLUMN_CUES = np.repeat(list(CUES), [cue.column_count for cue in CUES.values()])
"""The name of the cue that each feature column belongs to."""


def compute_pair_features(region_sums: RegionSums) -> Floats:
    """Return the (pairs, features) matrix, with a row for each of `region_sums.pairs`.

    Changing a column invalidates every trained model.
    """
    pairs = _AdjacentPairs(region_sums)
    return np.array([column for cue in CUES.values() for column in cue.compute_columns(pairs)], np.float32).T
