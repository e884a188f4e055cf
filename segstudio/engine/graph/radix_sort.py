"""A stable radix sort of 64-bit keys by their upper half, which on edge keys is over twice as fast as numpy's sort."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel

_MAX_DIGIT_BITS = 12
_CHUNK_SIZE = 400_000


def sort_by_upper_half(keys: Array, min_value: int, max_value: int, context: RunContext) -> Array:
    """Return the uint64 `keys` stably sorted by their upper 32 bits, overwriting `keys` as scratch space.

    Every key's upper half must be between `min_value` and `max_value`, inclusive.
    """
    bit_count = max((max_value - min_value).bit_length(), 1)
    pass_count = -(-bit_count // _MAX_DIGIT_BITS)
    digit_bits = -(-bit_count // pass_count)
    chunks = [slice(start, start + _CHUNK_SIZE) for start in range(0, len(keys), _CHUNK_SIZE)]
    scratch = np.empty_like(keys)
    for pass_index in range(pass_count):
        _sort_by_digit(keys, scratch, chunks, (min_value, pass_index * digit_bits, 2**digit_bits - 1), context)
        keys, scratch = scratch, keys
    return keys


def _sort_by_digit(
    keys: Array, out: Array, chunks: Sequence[slice], digit_spec: tuple[int, int, int], context: RunContext
) -> None:
    """Counting-sort `keys` into `out` by the digit that `digit_spec`, (min_value, shift, mask), selects."""
    offsets = np.zeros((len(chunks), digit_spec[2] + 1), np.uint32)
    context.map(
        lambda chunk_index: _count_digits(keys[chunks[chunk_index]], *digit_spec, offsets[chunk_index]),
        range(len(chunks)),
    )
    _convert_counts_to_offsets(offsets)
    context.map(
        lambda chunk_index: _scatter_keys(keys[chunks[chunk_index]], *digit_spec, offsets[chunk_index], out),
        range(len(chunks)),
    )


@inline
def _extract_digit(key: np.uint64, min_value: int, shift: int, mask: int) -> np.uint64:
    return ((key >> np.uint64(32)) - np.uint64(min_value)) >> np.uint64(shift) & np.uint64(mask)


@kernel
def _count_digits(keys: Array, min_value: int, shift: int, mask: int, counts: Array) -> None:
    for index in range(len(keys)):
        counts[_extract_digit(keys[index], min_value, shift, mask)] += 1


@kernel
def _convert_counts_to_offsets(counts: Array) -> None:
    """Replace `counts` (chunks, digits) with their exclusive prefix sum, ordered by digit and then by chunk."""
    total = 0
    for digit in range(counts.shape[1]):
        for chunk in range(len(counts)):
            counts[chunk, digit], total = total, total + counts[chunk, digit]


@kernel
def _scatter_keys(keys: Array, min_value: int, shift: int, mask: int, offsets: Array, out: Array) -> None:
    for index in range(len(keys)):
        key = keys[index]
        digit = _extract_digit(key, min_value, shift, mask)
        offset = offsets[digit]
        out[offset] = key
        offsets[digit] = offset + 1
