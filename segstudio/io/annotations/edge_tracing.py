"""Tracing the outlines of many masks at once, along their pixel edges.

Each entry of a batch's `span_bounds` is a vertical edge of one pixel. A span's start (an even index) points up, and its
stop (an odd index) points down. A ring is a cycle of the permutation that maps each edge to its successor. The lowest
index in a ring is even for an exterior. It is odd for a hole, and the preceding index is then in the same component.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.mask_batch import MaskBatch

Polygons = list[list[Array]]
"""The (N, 2) rings of each polygon, exterior first, without a repeated closing vertex."""


def trace_edge_polygons(masks: Sequence[Mask]) -> list[Polygons]:
    """Return, for each of `masks`, an exact and valid polygon for each of its 4-connected components."""
    graph = _EdgeGraph(masks)
    graph.split_rings_at_contacts()
    polygons: list[Polygons] = [[] for _ in masks]
    component_rings: list[list[Array]] = []
    ring_indices = graph.compute_ring_indices()
    for edge, (mask_index, ring) in zip(graph.first_edges.tolist(), graph.list_rings(), strict=True):
        if edge & 1:
            component_rings.append(component_rings[ring_indices[edge - 1]])
        else:
            component_rings.append([])
            polygons[mask_index].append(component_rings[-1])
        component_rings[-1].append(ring)
    return polygons


def trace_edge_paths(masks: Sequence[Mask]) -> list[list[Array]]:
    """Return, for each of `masks`, an (N, 2) path for each 4-connected component, with zero-width cuts to holes."""
    graph = _EdgeGraph(masks)
    graph.connect_holes()
    paths: list[list[Array]] = [[] for _ in masks]
    for mask_index, ring in graph.list_rings():
        paths[mask_index].append(ring)
    return paths


class _EdgeGraph:
    """The vertical edges of `masks`, linked into rings. Pixels that touch diagonally are initially not connected."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        batch = MaskBatch.from_masks(masks)
        self._mask_indices = batch.mask_indices
        ys, self._xs = batch.span_bounds // ROW_STRIDE, batch.span_bounds & (ROW_STRIDE - 1)
        is_stop = np.arange(len(ys)) & 1
        self._head_ys = ys + is_stop
        row_offsets = self._mask_indices * (ys.max(initial=0) + 2)
        # In row-major order, the nth head is joined to the nth tail. At a diagonal contact, the stop sorts first.
        head_keys, tail_keys = (
            ((row_offsets + endpoint_ys) * (self._xs.max(initial=0) + 1) + self._xs) * 2 + 1 - is_stop
            for endpoint_ys in (self._head_ys, ys + 1 - is_stop)
        )
        self._head_order = head_keys.argsort(kind="stable")
        self._tail_order = tail_keys.argsort(kind="stable")
        self._head_positions, self._tail_positions = head_keys[self._head_order] >> 1, tail_keys[self._tail_order] >> 1
        self._successors = np.empty_like(self._head_order)
        self._successors[self._head_order] = self._tail_order
        self._find_cycles()

    @property
    def first_edges(self) -> Array:
        """The lowest edge index of each ring."""
        return self._edge_order[self._ring_offsets[:-1]]

    def compute_ring_indices(self) -> Array:
        """Return the index of the ring that contains each edge."""
        ring_indices = np.empty_like(self._edge_order)
        ring_indices[self._edge_order] = np.arange(len(self._ring_offsets) - 1).repeat(np.diff(self._ring_offsets))
        return ring_indices

    def split_rings_at_contacts(self) -> None:
        """Split each ring at the diagonal contacts that it passes twice, since a valid ring does not touch itself."""
        is_contact = (np.diff(self._head_positions) == 0) | (np.diff(self._tail_positions) == 0)
        first_edges, second_edges = self._head_order[:-1][is_contact], self._head_order[1:][is_contact]
        ring_indices = self.compute_ring_indices()
        is_same_ring = ring_indices[first_edges] == ring_indices[second_edges]
        # Consecutive contacts in one row share a horizontal edge, so the two ends of that edge are relinked separately.
        ranks = np.flatnonzero(is_contact)[is_same_ring]
        if not len(ranks):
            return
        head_order, tail_order = self._head_order.copy(), self._tail_order.copy()
        for order, positions in ((head_order, self._head_positions), (tail_order, self._tail_positions)):
            tied_ranks = ranks[positions[ranks] == positions[ranks + 1]]
            order[tied_ranks], order[tied_ranks + 1] = order[tied_ranks + 1], order[tied_ranks]
        self._successors[head_order] = tail_order
        self._find_cycles()

    def connect_holes(self) -> None:
        """Merge each hole into the ring on its left, with a horizontal cut along the top of the span between them."""
        is_hole = self.first_edges & 1 == 1
        if not is_hole.any():
            return
        successors = self._successors
        last_edges = self._edge_order[self._ring_offsets[1:][is_hole] - 1]
        for span_start, last_edge in zip((self.first_edges[is_hole] - 1).tolist(), last_edges.tolist(), strict=True):
            successors[span_start], successors[last_edge] = successors[last_edge], successors[span_start]
        self._find_cycles()

    def list_rings(self) -> list[tuple[int, Array]]:
        """Return the mask index and the (N, 2) corners of each ring."""
        xs, next_xs = self._xs[self._edge_order], self._xs[self._successors[self._edge_order]]
        corner_indices = np.flatnonzero(xs != next_xs)
        ys = self._head_ys[self._edge_order[corner_indices]]
        vertices = np.column_stack([xs[corner_indices], ys, next_xs[corner_indices], ys]).astype(np.int32)
        vertices = vertices.reshape(-1, 2)
        vertex_offsets = (2 * corner_indices.searchsorted(self._ring_offsets)).tolist()
        rings = [vertices[start:stop] for start, stop in pairwise(vertex_offsets)]
        return list(zip(self._mask_indices[self.first_edges].tolist(), rings, strict=True))

    def _find_cycles(self) -> None:
        """List the edges ring by ring, each ring from its lowest index, and store the offset of each ring."""
        successors = self._successors.tolist()
        edge_order, ring_offsets = [], [0]
        for edge, successor in enumerate(successors):
            if successor >= 0:
                while (successor := successors[edge]) >= 0:
                    edge_order.append(edge)
                    successors[edge] = -1
                    edge = successor
                ring_offsets.append(len(edge_order))
        self._edge_order: Array = np.array(edge_order, np.int64)
        self._ring_offsets: Array = np.array(ring_offsets)
