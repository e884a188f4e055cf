"""Tracing the boundaries of a label image as vector polylines."""

from collections.abc import Iterator

import numpy as np
import shapely

from segstudio.core.arrays import Array, Doubles, Ints

_SMOOTHING_PASS_COUNT = 6
_CORNER_LENGTH = 3
"""Two perpendicular edges of at least this many pixels form a corner, and not a step of a diagonal."""
_MAX_SHIFT, _SIMPLIFICATION_TOLERANCE = 0.5, 0.1


def trace_outlines(labels: Ints, colours: Array, is_smooth: bool = True) -> Iterator[tuple[int, Doubles, Array]]:
    """Yield each colour of the boundaries in `labels`, their (N, 2) vertices, and a mask of those that start a line.

    `colours` (H, W) is the colour of the boundaries of each pixel, or 0 for none. An edge between two pixels is traced
    once, in the greater colour. If `is_smooth`, vertices other than corners and junctions move by up to half a pixel.
    """
    edge_groups, colour_groups = [], []
    for before, after, start in ((np.s_[:, :-1], np.s_[:, 1:], (1, 0)), (np.s_[:-1], np.s_[1:], (0, 1))):
        edge_colours = np.maximum(colours[before], colours[after])
        rows, columns = np.nonzero((labels[before] != labels[after]) & (edge_colours != 0))
        edge_groups.append(np.column_stack([columns, rows])[:, None] + np.array([start, (1, 1)], float))
        colour_groups.append(edge_colours[rows, columns])
    edges, edge_colours = np.concatenate(edge_groups), np.concatenate(colour_groups)
    order = np.argsort(edge_colours, kind="stable")
    distinct_colours, starts = np.unique(edge_colours[order], return_index=True)
    for colour, group in zip(distinct_colours.tolist(), np.split(edges[order], starts)[1:], strict=True):
        lines = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(group)))
        if is_smooth:
            vertices, line_indices = shapely.get_coordinates(lines, return_index=True)
            lines = shapely.linestrings(_smooth_vertices(vertices, line_indices), indices=line_indices)
        lines = shapely.simplify(lines, _SIMPLIFICATION_TOLERANCE, preserve_topology=False)
        vertices, line_indices = shapely.get_coordinates(lines, return_index=True)
        yield colour, vertices, np.diff(line_indices, prepend=-1) != 0


def _smooth_vertices(vertices: Doubles, line_indices: Array) -> Doubles:
    """Return `vertices`, which are one pixel apart, averaged along each line. Line ends and corners stay fixed."""
    is_fixed = (np.diff(line_indices, prepend=-1) != 0) | (np.diff(line_indices, append=-1) != 0)
    behind, ahead = (np.roll(vertices, shift, axis=0) - vertices for shift in (_CORNER_LENGTH, -_CORNER_LENGTH))
    is_fixed |= np.abs(behind[:, 0] * ahead[:, 1] - behind[:, 1] * ahead[:, 0]) == _CORNER_LENGTH**2
    # Wide smoothing would shrink the outline of a speck to a point.
    is_fixed |= (np.bincount(line_indices) <= 2 * _CORNER_LENGTH)[line_indices]
    smoothed = vertices
    for _ in range(_SMOOTHING_PASS_COUNT):
        averages = (np.roll(smoothed, 1, axis=0) + 2 * smoothed + np.roll(smoothed, -1, axis=0)) / 4
        smoothed = np.where(is_fixed[:, None], vertices, averages)
    return np.clip(smoothed, vertices - _MAX_SHIFT, vertices + _MAX_SHIFT)
