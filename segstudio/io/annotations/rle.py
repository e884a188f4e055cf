"""COCO's column-major run-length encoding, at a cost proportional to a mask's outline and not to the image's area."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from segstudio.core.arrays import Array, concatenate_ranges
from segstudio.core.errors import AnnotationError
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.mask_batch import MaskBatch, compute_segmented_cumsum
from segstudio.io.annotations.base import ImageShape

# A number is stored as five bits per character, least significant first. The sixth bit is set if more follow.
_CONTINUATION_BIT = 32
_VALUE_MASK = 31
_ASCII_OFFSET = ord("0")
_MAX_CHARACTERS_PER_NUMBER = 7


def encode_masks(masks: MaskBatch, image_shape: ImageShape) -> list[str]:
    """Return the compressed COCO `counts` string of each of `masks`, in an image of `image_shape`."""
    (height, width) = image_shape
    transposed = masks.transpose_masks(max(image_shape))
    area = height * width
    # The masks are concatenated, so the last run of each ends at the offset where the next mask begins.
    offsets = (
        transposed.mask_indices * area
        + (transposed.span_bounds >> 32) * height
        + (transposed.span_bounds & (ROW_STRIDE - 1))
    )
    mask_indices = transposed.mask_indices
    adjacent_ends = np.flatnonzero(offsets[1:] == offsets[:-1])
    adjacent_ends = adjacent_ends[mask_indices[adjacent_ends] == mask_indices[adjacent_ends + 1]]
    is_run_boundary = offsets != (mask_indices + 1) * area
    is_run_boundary[adjacent_ends] = is_run_boundary[adjacent_ends + 1] = False
    run_counts = np.bincount(mask_indices[is_run_boundary], minlength=len(masks.lengths)) + 1
    ends = np.arange(1, len(run_counts) + 1) * area
    numbers = np.diff(np.sort(np.concatenate([offsets[is_run_boundary], ends]), kind="stable"), prepend=0)
    numbers[2:] -= numbers[:-2] * (concatenate_ranges(0 * run_counts, run_counts)[2:] > 2)
    character_counts = (np.frexp(np.where(numbers < 0, ~numbers, numbers))[1] // 5 + 1).astype(np.int64)
    codes = (
        numbers.repeat(character_counts) >> 5 * concatenate_ranges(0 * character_counts, character_counts) & _VALUE_MASK
        | _CONTINUATION_BIT
    )
    codes[(stops := character_counts.cumsum()) - 1] &= _VALUE_MASK
    text = (codes + _ASCII_OFFSET).astype(np.uint8).tobytes().decode()
    return [text[start:stop] for start, stop in pairwise([0, *stops[run_counts.cumsum() - 1].tolist()])]


def parse_counts(texts: Sequence[str]) -> list[Array]:
    """Decode each compressed COCO string in `texts` to an array of run lengths, or raise AnnotationError.

    The decoder of pycocotools is not used, since it produces only full-size images and does not validate its input.
    """
    if not texts:
        return []
    codes = np.frombuffer("".join(texts).encode(), np.uint8).astype(np.int64) - _ASCII_OFFSET
    stops = np.flatnonzero(codes & _CONTINUATION_BIT == 0) + 1
    text_stops = np.cumsum([len(text) for text in texts])
    character_counts = np.diff(stops, prepend=0)
    is_terminated = all(texts) and not (codes[text_stops - 1] & _CONTINUATION_BIT).any()
    if not is_terminated or (codes >> 6).any() or character_counts.max() > _MAX_CHARACTERS_PER_NUMBER:
        raise AnnotationError(f"its counts are not a run-length code; got {texts[0][:40]!r}.")
    numbers = codes[starts := stops - character_counts] & _VALUE_MASK
    for position in range(1, character_counts.max()):
        indices = np.flatnonzero(character_counts > position)
        numbers[indices] |= (codes[starts[indices] + position] & _VALUE_MASK) << 5 * position
    numbers -= codes[stops - 1] >> 4 << 5 * character_counts
    number_stops = stops.searchsorted(text_stops, "right")
    _add_preceding_counts(numbers, number_stops)
    return [numbers[start:stop] for start, stop in pairwise([0, *number_stops.tolist()])]


def _add_preceding_counts(numbers: Array, stops: Array) -> None:
    """Convert the `numbers` of several masks, which end at the indices `stops`, to run lengths in place.

    From a mask's fourth on, each run length is stored as its difference from the one two positions earlier.
    """
    starts = np.concatenate([[0], stops[:-1]])
    absolute_indices = concatenate_ranges(starts, np.minimum(starts + 3, stops))
    for parity in range(2):
        if len(segment_starts := absolute_indices[absolute_indices & 1 == parity] // 2):
            values = numbers[parity::2]
            values[:] = compute_segmented_cumsum(values, np.diff(segment_starts, append=len(values)))


def decode_masks(
    count_arrays: Sequence[Array], image_shape: ImageShape, check_size: Callable[[int], None] = lambda _: None
) -> list[Mask]:
    """Return a mask for each array of run lengths in `count_arrays`, in an image of `image_shape`.

    `check_size` receives the outlines' horizontal length, then their vertical length, before each is allocated, and may
    raise. Raise AnnotationError if a mask's run lengths are negative or do not sum to the image's area.
    """
    if not count_arrays:
        return []
    (height, width) = image_shape
    counts = np.concatenate(count_arrays)
    run_counts = np.array([len(run_lengths) for run_lengths in count_arrays])
    offsets = compute_segmented_cumsum(counts, run_counts)
    last_indices = run_counts.cumsum() - 1
    if (
        not run_counts.all()
        or counts.min() < 0
        or counts.max() > height * width
        or (offsets[last_indices] != height * width).any()
    ):
        raise AnnotationError(f"its run lengths do not add up to the {width} × {height} pixels of its image.")
    runs = MaskBatch(np.delete(offsets, last_indices[run_counts & 1 == 1]), run_counts & -2)
    columns, rows = np.divmod(runs.span_bounds, height)
    # A run that continues past the bottom of a column becomes one span in each column that it covers.
    span_counts = np.where(rows[1::2] == 0, columns[1::2], columns[1::2] + 1).clip(columns[::2]) - columns[::2]
    check_size(2 * int(span_counts.sum()))
    span_columns = concatenate_ranges(columns[::2], columns[::2] + span_counts)
    starts, stops = (
        (runs.span_bounds[end::2].repeat(span_counts) - span_columns * height).clip(0, height) for end in range(2)
    )
    toggles = np.column_stack([span_columns * ROW_STRIDE + starts, span_columns * ROW_STRIDE + stops]).ravel()
    transposed = MaskBatch(
        toggles, 2 * np.bincount(runs.mask_indices[::2], span_counts, len(run_counts)).astype(np.int64)
    )
    return transposed.transpose_masks(max(image_shape), check_size).masks
