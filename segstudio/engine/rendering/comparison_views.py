"""Views that compare a result with other results or with the ground truth."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bytes, Ints
from segstudio.core.partition import Partition
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.rendering.compositor import (
    OPAQUE,
    Layer,
    LineStyle,
    blend_over,
    composite_partition,
    sample_labels,
)
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import kernel

SPLIT_COLOUR, MERGED_COLOUR, SPLIT_AND_MERGED_COLOUR = 0x2F8CFF, 0xFF8A1F, 0xE040C8
MISSED_COLOUR, INVENTED_COLOUR = 0xE8202A, 0x20D8B0
TRUTH_COLOUR = 0x35F08A
# A colour ramp from boundaries that only one result has to boundaries that all results have.
CONSENSUS_COLOURS = (0xFF4D6D, 0xFFC53D, 0x5CFFB0)

_ERROR_ALPHA = 190
_UNSCORED, _BACKGROUND, _OBJECT = range(3)
_BOUNDARY_TOLERANCE = 2
_CONSENSUS_EXTRA_WIDTH, _TRUTH_EXTRA_WIDTH = 0.5, 2
_MAX_PARTITIONS = 255
_CACHED_VIEWPORT_COUNT = 2
"""A diagonal pan renders two strips in each pane."""
_MAX_SMOOTHED_ZOOM = 4


class BoundaryConsensus:
    """Counts how many partitions have a boundary at each screen pixel.

    Arrays for the latest viewports are cached, because every pane requests the same ones. Those of the `previous`
    instance are reused for the partitions that remain.
    """

    def __init__(self, partitions: Sequence[Partition], previous: BoundaryConsensus | None = None) -> None:
        self.partitions = partitions[:_MAX_PARTITIONS]
        self._cache: dict[Viewport, dict[Any, tuple[object, Array]]] = {
            viewport: {key: arrays[key] for key in list(arrays) if key[0] in partitions}
            for viewport, arrays in (previous._cache if previous else {}).items()
        }

    def get_labels(self, partition: Partition, viewport: Viewport) -> Ints:
        """Return the label of `partition` at each screen pixel of `viewport`, with a margin of one pixel."""
        return self.get_cached(
            (partition, "labels"),
            viewport,
            lambda: sample_labels(partition, *viewport.compute_sample_grid(partition.base.shape, 1)),
        )

    def get_boundaries(self, partition: Partition, viewport: Viewport, width: int) -> Bytes:
        """Return a 0/1 mask of the boundaries of `partition` in `viewport`, dilated to `width` screen pixels."""

        def compute_boundaries() -> Bytes:
            if width > 1:
                return _dilate_square(self.get_boundaries(partition, viewport, 1), width)
            labels = self.get_labels(partition, viewport)
            centre = labels[1:-1, 1:-1]
            return ((centre != labels[1:-1, 2:]) | (centre != labels[2:, 1:-1])).view(np.uint8)

        return self.get_cached((partition, width), viewport, compute_boundaries)

    def count_votes(self, viewport: Viewport, width: int) -> Bytes:
        """Return the number of partitions with a boundary in the `width` x `width` window around each screen pixel."""
        masks = (self.get_boundaries(partition, viewport, width) for partition in self.partitions)
        return self.get_cached((None, width), viewport, lambda: reduce(np.add, masks))

    def get_cached(self, key: Any, viewport: Viewport, compute: Callable[[], Array], version: object = None) -> Array:
        """Return the array cached under `key` for `viewport` and `version`, calling `compute` if there is none.

        `key[0]` is the partition that the array belongs to, or None. Only the latest version is kept.
        """
        if (arrays := self._cache.get(viewport)) is None:
            arrays = {}
            self._cache = dict([*self._cache.items(), (viewport, arrays)][-_CACHED_VIEWPORT_COUNT:])
        if key not in arrays or arrays[key][0] != version:
            arrays[key] = version, compute()
        return arrays[key][1]


def convert_to_grey(pixels: Array, brightness: float) -> Array:
    """Return the packed ARGB `pixels` in greyscale, scaled by `brightness`, so that overlay colours stand out."""
    grey = cv2.cvtColor(pixels[..., None].view(np.uint8), cv2.COLOR_BGRA2GRAY)
    return cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=brightness), cv2.COLOR_GRAY2BGRA).view("<u4")[..., 0]


def composite_consensus(
    background: Array, partition: Partition, consensus: BoundaryConsensus, viewport: Viewport, line: LineStyle
) -> Array:
    """Return `background` with the boundaries of `partition`, coloured by how many of `consensus` have one nearby."""
    line = line._replace(width=line.width + _CONSENSUS_EXTRA_WIDTH)
    votes = consensus.count_votes(viewport, 2 * round(_BOUNDARY_TOLERANCE * line.pixel_ratio) + 1)
    votes = votes * consensus.get_boundaries(partition, viewport, 1)
    # The votes at a boundary are spread over the width of its line, which smoothing can move by half an image pixel.
    window_size = 2 * math.ceil(line.line_extent + min(viewport.zoom, _MAX_SMOOTHED_ZOOM * line.pixel_ratio) / 2) + 1
    votes = _dilate_square(votes, window_size)
    # White lines on black are the coverage, which stays valid when another partition changes the votes.
    coverage = consensus.get_cached(
        (partition, "coverage"),
        viewport,
        lambda: _composite_boundaries(np.broadcast_to(np.uint32(0), votes.shape), partition, viewport, 0xFFFFFF, line),
        line,
    )
    pixels = cv2.LUT(votes, build_consensus_lookup(len(consensus.partitions))).view(np.uint32)
    _blend_by_coverage(coverage.ravel(), background.ravel(), pixels.ravel())
    return pixels


def compute_vote_radius(line: LineStyle) -> int:
    """Return the distance in screen pixels up to which a boundary affects a colour in `composite_consensus`."""
    extra_radius = _BOUNDARY_TOLERANCE + (_CONSENSUS_EXTRA_WIDTH + _MAX_SMOOTHED_ZOOM) / 2
    return math.ceil(line.line_extent + extra_radius * line.pixel_ratio) + 1


def _dilate_square(values: Bytes, width: int) -> Bytes:
    return np.asarray(cv2.dilate(values, np.ones((width, width), np.uint8)), np.uint8)


@kernel
def _blend_by_coverage(coverage: Array, background: Array, colours: Array) -> None:
    """Blend the 0xRRGGBB `colours` over `background` in place, with the lowest byte of `coverage` as their alpha."""
    for pixel in range(len(colours)):
        colours[pixel] = blend_over(np.uint32(np.uint32(coverage[pixel] << 24) | colours[pixel]), background[pixel])


@cache
def build_consensus_lookup(partition_count: int) -> Array:
    """Return the lookup table from vote count (0 to 255) to 0xRRGGBB colour, as int32."""
    stops = np.array([[colour >> shift & 255 for colour in CONSENSUS_COLOURS] for shift in (16, 8, 0)])
    fractions = (np.arange(_MAX_PARTITIONS + 1) - 1) / max(partition_count - 1, 1)
    red, green, blue = (
        np.interp(fractions, np.linspace(0, 1, len(CONSENSUS_COLOURS)), stop).astype(np.uint32) for stop in stops
    )
    return (red << 16 | green << 8 | blue).astype(np.int32)


def composite_truth(background: Array, consensus: BoundaryConsensus, viewport: Viewport, line: LineStyle) -> Array:
    """Return `background` with the boundaries of the references in `consensus`, more opaque where more agree."""
    line = line._replace(width=line.width + _TRUTH_EXTRA_WIDTH, opacity=len(consensus.partitions) ** -0.6)
    for reference in consensus.partitions:
        background = _composite_boundaries(background, reference, viewport, TRUTH_COLOUR, line)
    return background


def _composite_boundaries(
    background: Array, partition: Partition, viewport: Viewport, colour: int, line: LineStyle
) -> Array:
    outlines = np.full(partition.count + 1, colour | OPAQUE, np.uint32)
    layer = Layer(np.zeros_like(outlines), outlines, line)
    return composite_partition(background, viewport, partition, layer, RunContext())


def paint_errors(
    pixels: Array,
    partition: Partition,
    consensus: BoundaryConsensus,
    overlaps: Sequence[ContingencyTable],
    viewport: Viewport,
) -> None:
    """Colour `pixels` where `partition` disagrees with the references in `consensus`.

    A pixel is *missed* if only the reference has an object there, and *invented* if only `partition` has. Among the
    other pixels, one is *split* if most of its reference region lies in another region, and *merged* if most of its
    region lies in another reference region. Opacity grows with the number of references that give an error.
    `overlaps` holds the contingency table of `partition` with each reference.
    """
    labels = sample_labels(partition, *viewport.compute_sample_grid(partition.base.shape))
    votes = np.zeros(pixels.shape, np.uint64)
    for reference, table in zip(consensus.partitions, overlaps, strict=False):
        is_background = table.find_background_regions()
        is_same_kind = is_background[table.result_labels] == (table.reference_labels == 0)
        best_matches = table._replace(intersections=table.intersections * is_same_kind).find_best_matches()
        kinds = np.select([table.result_areas == 0, is_background], [_UNSCORED, _BACKGROUND], _OBJECT).astype(np.int32)
        _count_errors(labels, consensus.get_labels(reference, viewport), kinds, *best_matches, votes)
    _paint_errors(votes.ravel(), np.float32(_ERROR_ALPHA / len(consensus.partitions)), pixels.ravel())


@kernel
def _count_errors(
    labels: Ints, references: Ints, kinds: Ints, best_references: Ints, best_labels: Ints, votes: Array
) -> None:
    """Add one reference's votes to `votes`, whose bytes count correct, split, merged, both, missed and invented.

    `kinds` gives each label's kind of region, `best_references` its majority reference label, and `best_labels` the
    reverse.
    """
    for y in range(len(labels)):
        label_row, reference_row, vote_row = labels[y], references[y + 1, 1:], votes[y]
        for x in range(len(label_row)):
            label, reference = np.uint32(label_row[x]), np.uint32(reference_row[x])
            # Labels that occur only on invalid pixels are absent from the contingency table.
            if label < len(kinds) and reference < len(best_labels) and kinds[label] != _UNSCORED:
                if (kinds[label] == _BACKGROUND) == (reference == 0):
                    shift = 8 * (best_labels[reference] != label) + 16 * (best_references[label] != reference)
                else:
                    shift = 40 if reference == 0 else 32
                vote_row[x] += np.uint64(1 << shift)


@kernel
def _paint_errors(votes: Array, alpha_per_vote: np.float32, pixels: Array) -> None:
    for pixel in range(len(pixels)):
        low, high = np.uint32(votes[pixel]), np.uint32(votes[pixel] >> np.uint64(32))
        split, merged, both = np.uint8(low >> 8), np.uint8(low >> 16), np.uint8(low >> 24)
        missed, invented = np.uint8(high), np.uint8(high >> 8)
        colour = np.uint32(
            SPLIT_AND_MERGED_COLOUR if both > max(split, merged) else MERGED_COLOUR if merged > split else SPLIT_COLOUR
        )
        if max(missed, invented) > max(split, merged, both):
            colour = np.uint32(INVENTED_COLOUR if invented > missed else MISSED_COLOUR)
        alpha = np.uint32(np.int32(alpha_per_vote * np.float32(np.uint8(split + merged + both + missed + invented))))
        pixels[pixel] = blend_over(np.uint32(alpha << 24 | colour), pixels[pixel])
