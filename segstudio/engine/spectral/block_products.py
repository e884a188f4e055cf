"""Products of tall matrices stored as panels of eight columns, (panels, N, 8).

BLAS could use this layout only after a copy.
"""

from functools import cache
from typing import Any

import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.engine.runtime.jit import inline, kernel
from segstudio.engine.runtime.simd import LANE_COUNT, load_scalar, load_vector, store_vector, zeros_like

_ROWS_PER_TILE = 128
_UNIT_WEIGHTS = np.empty(0, np.float32)


def compute_inner_products(
    left: Floats, right: Floats, weights: Floats | None, rows: range, is_symmetric: bool = False
) -> Floats:
    """Return leftᵀ diag(weights) right, restricted to `rows`.

    `weights` of None means all ones. With `is_symmetric`, only the upper triangle is computed, and then mirrored.
    """
    blocks = np.zeros((len(left), len(right), LANE_COUNT, LANE_COUNT), np.float32)
    _add_inner_products(
        left, right, _UNIT_WEIGHTS if weights is None else weights, rows.start, rows.stop, is_symmetric, blocks
    )
    products = blocks.transpose(0, 2, 1, 3).reshape(len(left) * LANE_COUNT, -1)
    return np.where(_get_lower_triangle(len(products)), products.T, products) if is_symmetric else products


@cache
def _get_lower_triangle(size: int) -> Bools:
    return np.tri(size, dtype=bool)


def add_linear_combination(panels: Floats, coefficients: Array, rows: range, out: Floats) -> None:
    """Add `panels[:, rows] @ coefficients` to `out`, treating both panel arrays as matrices."""
    blocks = (
        coefficients.reshape(len(panels), LANE_COUNT, len(out), LANE_COUNT)
        .transpose(0, 2, 1, 3)
        .astype(np.float32, order="C")
    )
    _add_block_products(panels, blocks, rows.start, out)


@inline
def _load_block_rows(block: Floats) -> Any:
    """Return the rows of the (8, 8) `block` as SIMD vectors."""
    return (
        load_vector(block, 0),
        load_vector(block, 1),
        load_vector(block, 2),
        load_vector(block, 3),
        load_vector(block, 4),
        load_vector(block, 5),
        load_vector(block, 6),
        load_vector(block, 7),
    )


@kernel
def _add_inner_products(
    left: Floats, right: Floats, weights: Floats, first_row: int, stop_row: int, is_symmetric: bool, blocks: Floats
) -> None:
    """Add the (8, 8) product of each pair of panels, over rows `first_row:stop_row`, to `blocks`."""
    for tile_start in range(first_row, stop_row, _ROWS_PER_TILE):
        for left_index in range(len(left)):
            for right_index in range(left_index if is_symmetric else 0, len(right)):
                lhs, rhs, block = left[left_index], right[right_index], blocks[left_index, right_index]
                a = b = c = d = e = f = g = h = zeros_like(load_vector(block, 0))
                for row in range(tile_start, min(tile_start + _ROWS_PER_TILE, stop_row)):
                    lanes = load_vector(rhs, row) * load_scalar(weights, row) if len(weights) else load_vector(rhs, row)
                    offset = row * LANE_COUNT
                    a, b = a + load_scalar(lhs, offset) * lanes, b + load_scalar(lhs, offset + 1) * lanes
                    c, d = c + load_scalar(lhs, offset + 2) * lanes, d + load_scalar(lhs, offset + 3) * lanes
                    e, f = e + load_scalar(lhs, offset + 4) * lanes, f + load_scalar(lhs, offset + 5) * lanes
                    g, h = g + load_scalar(lhs, offset + 6) * lanes, h + load_scalar(lhs, offset + 7) * lanes
                for lane, total in enumerate((a, b, c, d, e, f, g, h)):
                    store_vector(block, lane, load_vector(block, lane) + total)


@kernel
def _add_block_products(panels: Floats, blocks: Floats, first_row: int, out: Floats) -> None:
    """Add to each panel of `out` the products of `panels`, from `first_row`, with their (8, 8) `blocks`."""
    for tile_start in range(0, out.shape[1], _ROWS_PER_TILE):
        for source in range(len(panels)):
            for target in range(len(out)):
                source_panel = panels[source]
                target_panel = out[target]
                factors = _load_block_rows(blocks[source, target])
                for row in range(tile_start, min(tile_start + _ROWS_PER_TILE, out.shape[1])):
                    total = load_vector(target_panel, row)
                    for lane in range(LANE_COUNT):
                        total += load_scalar(source_panel, (first_row + row) * LANE_COUNT + lane) * factors[lane]
                    store_vector(target_panel, row, total)
