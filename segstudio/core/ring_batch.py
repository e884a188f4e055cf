"""Many polygon rings in one array, so that an operation on all of them takes one numpy call instead of one per ring."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Doubles


class RingBatch(NamedTuple):
    """The concatenated vertices of several closed rings."""

    vertices: Doubles
    """(N, 2): the x and y of each vertex."""
    lengths: Array
    """The vertex count of each ring, which may be 0."""

    @classmethod
    def from_rings(cls, rings: Sequence[Array]) -> RingBatch:
        """Return the batch of the (N, 2) `rings`, in their order."""
        vertices = np.concatenate([np.empty((0, 2)), *rings], dtype=np.float64)
        return cls(vertices, np.fromiter(map(len, rings), np.int64, len(rings)))

    @property
    def rings(self) -> list[Doubles]:
        return [self.vertices[start:stop] for start, stop in pairwise([0, *self.lengths.cumsum().tolist()])]

    @property
    def ring_indices(self) -> Array:
        """The index of the ring to which each vertex belongs."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @property
    def next_vertices(self) -> Doubles:
        """(N, 2): the successor of each vertex. That of a ring's last vertex is its first."""
        lengths = self.lengths[self.lengths > 0]
        stops = lengths.cumsum()
        next_vertices = np.empty_like(self.vertices)
        next_vertices[:-1] = self.vertices[1:]
        next_vertices[stops - 1] = self.vertices[stops - lengths]
        return next_vertices

    def split_rings(self, ring_count: int) -> tuple[RingBatch, RingBatch]:
        """Return the batch of the first `ring_count` rings, and that of the others."""
        vertex_count = self.lengths[:ring_count].sum()
        return (
            RingBatch(self.vertices[:vertex_count], self.lengths[:ring_count]),
            RingBatch(self.vertices[vertex_count:], self.lengths[ring_count:]),
        )
