"""Convolution and resampling kernels for (H, W, C) tensors, and their gradients.

A tensor that is convolved with a 3 x 3 filter or resampled has a zero margin one cell wide. Every output has a multiple
of 16 channels. Summation order is fixed, so results do not depend on how rows are divided among threads.
"""

from typing import Any

import numpy as np

from segstudio.core.arrays import Floats, Ints
from segstudio.engine.runtime.jit import float32, inline, kernel
from segstudio.engine.runtime.simd import WIDE_LANE_COUNT, clamp_min, load_scalar, load_wide_vector, store_vector

# Six accumulators of 16 floats fill the vector registers of an AVX2 processor.
_TILE_SIZE = 6
_Tile = tuple[Any, Any, Any, Any, Any, Any]


@inline
def _compute_tile_indices(start: int, step: int, remaining: int) -> _Tile:
    """Return six indices `step` apart from `start`, of which at most `remaining` are distinct.

    Past the end the last index repeats. That writes the same values twice, but avoids a slower remainder loop.
    """
    last = remaining - 1
    return (
        start,
        start + min(1, last) * step,
        start + min(2, last) * step,
        start + min(3, last) * step,
        start + min(4, last) * step,
        start + min(5, last) * step,
    )


@inline
def _load_tile(matrix: Floats, indices: _Tile) -> _Tile:
    """Load the 16-float vectors of `matrix` at the six `indices`."""
    a, b, c, d, e, f = indices
    return (
        load_wide_vector(matrix, a),
        load_wide_vector(matrix, b),
        load_wide_vector(matrix, c),
        load_wide_vector(matrix, d),
        load_wide_vector(matrix, e),
        load_wide_vector(matrix, f),
    )


@inline
def _accumulate_products(
    sums: _Tile, factors: Floats, starts: _Tile, step: int, matrix: Floats, row: int, row_step: int, count: int
) -> _Tile:
    """Return `sums` plus six dot products of length `count`: the micro-kernel of matrix multiplication.

    Each multiplies the scalars of `factors` at `starts[i] + k * step` by the vectors of `matrix` at `row + k *
    row_step`.
    """
    a, b, c, d, e, f = sums
    for index in range(count):
        lanes = load_wide_vector(matrix, row + index * row_step)
        offset = index * step
        a += load_scalar(factors, starts[0] + offset) * lanes
        b += load_scalar(factors, starts[1] + offset) * lanes
        c += load_scalar(factors, starts[2] + offset) * lanes
        d += load_scalar(factors, starts[3] + offset) * lanes
        e += load_scalar(factors, starts[4] + offset) * lanes
        f += load_scalar(factors, starts[5] + offset) * lanes
    return a, b, c, d, e, f


@kernel
def convolve(
    source: Floats, weights: Floats, bias: Floats, min_value: float, margin: int, top: int, bottom: int, out: Floats
) -> None:
    """Add the convolution of `source` with `weights`, and `bias`, to rows `top` to `bottom` of `out`.

    `weights` has shape (size, size, inputs, outputs). The result is clamped from below at `min_value`: 0 gives a ReLU
    and -inf a linear layer. `source` and `out` are padded by `margin` cells.
    """
    size, _, channel_count, output_count = weights.shape
    stride = source.shape[1]
    vector_count = output_count // WIDE_LANE_COUNT
    shift = margin - size // 2
    width, tap_count = stride - 2 * margin, size * channel_count
    for y in range(top, bottom):
        for vector in range(vector_count):
            for x in range(0, width, _TILE_SIZE):
                indices = _compute_tile_indices(
                    ((y + margin) * stride + x + margin) * vector_count + vector, vector_count, width - x
                )
                sums = _load_tile(out, indices)
                for dy in range(size):
                    starts = _compute_tile_indices(
                        ((y + shift + dy) * stride + x + shift) * channel_count, channel_count, width - x
                    )
                    sums = _accumulate_products(
                        sums,
                        source,
                        starts,
                        1,
                        weights,
                        dy * tap_count * vector_count + vector,
                        vector_count,
                        tap_count,
                    )
                for index in range(_TILE_SIZE):
                    store_vector(
                        out, indices[index], clamp_min(float32(min_value), sums[index] + load_wide_vector(bias, vector))
                    )


@kernel
def add_weight_gradient(source: Floats, gradient: Floats, margin: int, out: Floats) -> None:
    """Add to `out` the gradient of a convolution's weights, given its input `source` and its output's `gradient`."""
    size, _, channel_count, output_count = out.shape
    stride = source.shape[1]
    vector_count = output_count // WIDE_LANE_COUNT
    shift = margin - size // 2
    # The gradient is zero in the margin, so the cells are processed as one flat row, in blocks that fit the cache.
    first_cell = margin * (stride + 1)
    tap_count = size * channel_count
    block_size = 96
    cell_count = len(source) * stride - 2 * first_cell
    for cell in range(0, cell_count, block_size):
        count = min(block_size, cell_count - cell)
        for dy in range(size):
            for tap in range(0, tap_count, _TILE_SIZE):
                starts = _compute_tile_indices(
                    ((shift + dy) * stride + shift + cell) * channel_count + tap, 1, tap_count - tap
                )
                for vector in range(vector_count):
                    indices = _compute_tile_indices(
                        (dy * tap_count + tap) * vector_count + vector, vector_count, tap_count - tap
                    )
                    row = (first_cell + cell) * vector_count + vector
                    sums = _accumulate_products(
                        _load_tile(out, indices), source, starts, channel_count, gradient, row, vector_count, count
                    )
                    for index in range(_TILE_SIZE):
                        store_vector(out, indices[index], sums[index])


@kernel
def backpropagate_relu(values: Floats, min_value: float, gradient: Floats, bias_gradient: Floats) -> None:
    """Zero `gradient` (cells, channels) where `values` was clamped at `min_value`, and add it to `bias_gradient`."""
    for cell in range(len(values)):
        cell_values, cell_gradient = values[cell], gradient[cell]
        for channel in range(len(cell_values)):
            derivative = cell_gradient[channel] * np.float32(cell_values[channel] > float32(min_value))
            cell_gradient[channel] = derivative
            bias_gradient[channel] += derivative


@kernel
def add_sparse_product(source: Floats, source_rows: Ints, target_rows: Ints, weights: Floats, out: Floats) -> None:
    """Add `weights[i] * source[source_rows[i]]` to `out[target_rows[i]]`, viewing both arrays as (N, 16)."""
    for entry in range(len(weights)):
        product = weights[entry] * load_wide_vector(source, source_rows[entry])
        store_vector(out, target_rows[entry], load_wide_vector(out, target_rows[entry]) + product)


@inline
def _sum_weighted_pair(tensor: Floats, near: int, far: int) -> Any:
    """Return 3 * `tensor[near]` + `tensor[far]`, for indices of 16-float vectors."""
    return 3 * load_wide_vector(tensor, near) + load_wide_vector(tensor, far)


@kernel
def add_downsampled(fine: Floats, gain: float, coarse: Floats) -> None:
    """Add `gain` times the 2x downsampling of `fine` to `coarse`.

    The filter is (1, 3, 3, 1) / 4 along each axis, with stride 2. This is the transpose of `add_upsampled`.
    """
    stride = fine.shape[1]
    vector_count = fine.shape[2] // WIDE_LANE_COUNT
    for y in range(1, len(coarse) - 1):
        for x in range(1, coarse.shape[1] - 1):
            left, right = (2 * x - 2) * vector_count, min(2 * x + 1, stride - 1) * vector_count
            for vector in range(vector_count):
                index = (y * coarse.shape[1] + x) * vector_count + vector
                total = load_wide_vector(coarse, index)
                for dy in range(4):
                    row = min(2 * y - 2 + dy, len(fine) - 1) * stride * vector_count + vector
                    half_sums = (
                        _sum_weighted_pair(fine, row + left + vector_count, row + left),
                        _sum_weighted_pair(fine, row + left + 2 * vector_count, row + right),
                    )
                    total += gain * (3 if 0 < dy < 3 else 1) / 16 * (half_sums[0] + half_sums[1])
                store_vector(coarse, index, total)


@kernel
def add_upsampled(coarse: Floats, gain: float, fine: Floats) -> None:
    """Add `gain` times the 2x bilinear upsampling of `coarse` to `fine`."""
    stride = coarse.shape[1]
    vector_count = coarse.shape[2] // WIDE_LANE_COUNT
    for y in range(1, len(fine) - 1):
        near_row, far_row = (y + 1) // 2 * stride * vector_count, (y // 2 + 1 - y % 2) * stride * vector_count
        for x in range(1, fine.shape[1] - 1):
            for vector in range(vector_count):
                near, far = (x + 1) // 2 * vector_count + vector, (x // 2 + 1 - x % 2) * vector_count + vector
                index = (y * fine.shape[1] + x) * vector_count + vector
                weighted_sum = 3 * _sum_weighted_pair(coarse, near_row + near, near_row + far) + _sum_weighted_pair(
                    coarse, far_row + near, far_row + far
                )
                store_vector(fine, index, load_wide_vector(fine, index) + gain / 16 * weighted_sum)
