"""Converting a mask to paths through the centres of its boundary pixels, and joining and simplifying paths."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import ROW_STRIDE, Mask


def trace_centre_paths(mask: Mask) -> list[Array]:
    """Return an (N, 2) path through every boundary pixel of each component of `mask`, with a cut to each hole."""
    pixels = mask.to_array(mask.box).view(np.uint8)
    contours, [hierarchy] = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE, offset=mask.box[:2])
    component_rings = {index: [contours[index][:, 0]] for index in np.flatnonzero(hierarchy[:, 3] < 0).tolist()}
    for index in np.flatnonzero(hierarchy[:, 3] >= 0).tolist():
        component_rings[hierarchy[index, 3]].append(contours[index][:, 0])
    return [_connect_holes(rings, mask) for rings in component_rings.values()]


def bridge_paths(paths: Sequence[Array]) -> Array:
    """Join the closed `paths` into one (N, 2) path, with bridges of minimal total length, since bridges add pixels."""
    if len(paths) == 1:
        return paths[0]
    with IMPORT_LOCK:
        from scipy.sparse import coo_array, csgraph
        from scipy.spatial import Delaunay

    points = np.concatenate(paths)
    path_indices = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    unique_indices = np.unique(points, axis=0, return_index=True)[1]
    # Add three distant points, so that even collinear paths have a triangulation.
    far_points = np.array([[-1, -1], [3, -1], [-1, 3]]) * 3 * (points.max() + 1)
    triangles = Delaunay(np.concatenate([points[unique_indices], far_points])).simplices
    pairs = np.concatenate([triangles[:, :2], triangles[:, 1:], triangles[:, ::2]])
    pairs = np.sort(unique_indices[pairs[(pairs < len(unique_indices)).all(axis=1)]], axis=1)
    pairs = np.unique(pairs[path_indices[pairs[:, 0]] != path_indices[pairs[:, 1]]], axis=0)
    lengths = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    path_edge_starts = np.flatnonzero(path_indices[1:] == path_indices[:-1])
    edge_endpoints = np.concatenate([pairs, np.column_stack([path_edge_starts, path_edge_starts + 1])]).T
    tree = csgraph.minimum_spanning_tree(
        coo_array((np.r_[lengths, path_edge_starts * 0 + 0.5], edge_endpoints), (len(points),) * 2)
    ).tocoo()
    return _splice_rings(
        paths, [pair for pair in zip(tree.row, tree.col, strict=True) if path_indices[pair[0]] != path_indices[pair[1]]]
    )


def simplify_path(path: Array, simplify: float = 0) -> Array:
    """Return the closed (N, 2) `path` without collinear vertices, padded to the three that a polygon needs.

    `simplify` is the simplification tolerance in pixels. It is ignored if fewer than three vertices would remain.
    """
    steps = np.diff(np.concatenate([path[-1:], path, path[:1]]), axis=0)
    incoming, outgoing = steps[:-1], steps[1:]
    is_straight = (incoming[:, 0] * outgoing[:, 1] == incoming[:, 1] * outgoing[:, 0]) & (
        (incoming * outgoing).sum(axis=1) > 0
    )
    corners = path[~is_straight]
    if simplify and len(simplified := cv2.approxPolyDP(corners, simplify, True)[:, 0]) > 2:
        corners = np.asarray(simplified)
    return np.concatenate([corners, corners[-1:].repeat(max(3 - len(corners), 0), axis=0)])


def _connect_holes(rings: Sequence[Array], mask: Mask) -> Array:
    """Join the exterior `rings[0]` and the holes `rings[1:]` of a component of `mask` into one path.

    Each hole is connected from the left along a span of `mask`, so that the cut adds no pixel.
    """
    if len(rings) == 1:
        return rings[0]
    keys = [ring[:, 1].astype(np.int64) * ROW_STRIDE + ring[:, 0] for ring in rings]
    ring_offsets = np.cumsum([0, *map(len, rings)])
    vertex_indices = dict(zip(keys[0].tolist(), range(ring_offsets[1]), strict=True))

    def generate_links() -> Iterator[tuple[int, int]]:
        for hole_index in sorted(range(1, len(rings)), key=lambda hole_index: rings[hole_index][:, 0].min()):
            leftmost_vertex = int(np.lexsort(rings[hole_index].T[::-1])[0])
            span_start = int(
                mask.span_bounds[(mask.span_bounds.searchsorted(keys[hole_index][leftmost_vertex], "right") - 1) & -2]
            )
            yield vertex_indices[span_start], ring_offsets[hole_index] + leftmost_vertex
            vertex_indices.update(
                zip(
                    keys[hole_index].tolist(),
                    range(ring_offsets[hole_index], ring_offsets[hole_index + 1]),
                    strict=True,
                )
            )

    return _splice_rings(rings, list(generate_links()))


def _splice_rings(rings: Sequence[Array], links: Sequence[tuple[int, int]]) -> Array:
    """Return one closed path through all `rings` that traverses each of `links` in both directions.

    A link is a pair of indices into the concatenated vertices of `rings`.
    """
    vertices = list(range(sum(map(len, rings))))
    successors = list[int]()
    for ring in rings:
        successors += [*range(len(successors) + 1, len(successors) + len(ring)), len(successors)]
    for start, end in links:
        successors += [successors[end], successors[start]]
        successors[start], successors[end] = len(vertices), len(vertices) + 1
        vertices += [end, start]
    order, position = [], 0
    for _ in vertices:
        order.append(vertices[position])
        position = successors[position]
    return np.concatenate(rings)[order]
