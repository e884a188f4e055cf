"""The hierarchy of region merges, from the base regions to a single region."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segstudio.core.arrays import Doubles, Ints

_COARSE_REGION_COUNT = 4096


@dataclass(frozen=True, eq=False)
class MergeTree:
    """A sequence of merges: merge `i` adds the region `pairs[i, 1]` to the region `pairs[i, 0]`, at `costs[i]`.

    Leaves are numbered from 0, and a region is identified by one of its leaves, its representative. The merged region
    keeps the representative `pairs[i, 0]`, so it can keep its colour from one cut to the next. Disconnected parts of
    the image merge last, at infinite cost.
    """

    pairs: Ints
    """(leaf_count - 1, 2): the representatives of the surviving and the absorbed region of each merge."""
    costs: Doubles
    ncuts: Doubles | None = None
    """In a tree made by splitting, the Ncut value of the split that each merge undoes."""

    @property
    def leaf_count(self) -> int:
        return len(self.costs) + 1

    @cached_property
    def heights(self) -> Doubles:
        """The running maximum of `costs`, which are not monotonic for every linkage."""
        return np.maximum.accumulate(self.costs)

    def is_valid(self, leaf_count: int) -> bool:
        """Return whether the arrays describe one tree over `leaf_count` leaves, which kernels assume."""
        pairs = self.pairs
        merge_indices = np.arange(leaf_count - 1)
        values = [self.costs] if self.ncuts is None else [self.costs, self.ncuts]
        if pairs.shape != (leaf_count - 1, 2) or any(array.shape != merge_indices.shape for array in values):
            return False
        if pairs.min(initial=0) < 0 or pairs.max(initial=0) >= leaf_count or np.isnan(self.costs).any():
            return False
        absorbed_at = np.full(leaf_count, leaf_count)
        absorbed_at[pairs[:, 1]] = merge_indices
        return bool(
            (absorbed_at[pairs[:, 0]] > merge_indices).all() and (absorbed_at[pairs[:, 1]] == merge_indices).all()
        )

    def count_regions_at(self, height: float) -> int:
        """Return the number of regions that remain after all merges up to and including `height`."""
        return self.leaf_count - int(np.searchsorted(self.heights, height, side="right"))

    def find_representatives(self, region_count: int) -> Ints:
        """Return, for each leaf, the representative of its region when the tree is cut into `region_count` regions."""
        if region_count < _COARSE_REGION_COUNT < self.leaf_count:
            tree, leaves, leaf_indices = self._coarse_tree
            return leaves[tree.find_representatives(region_count)].take(leaf_indices)
        surviving, absorbed = self.pairs[: max(self.leaf_count - region_count, 0)].T
        representatives = np.arange(self.leaf_count, dtype=np.int32)
        representatives[absorbed] = surviving
        while not np.array_equal(ancestors := representatives.take(representatives), representatives):
            representatives = ancestors
        return representatives

    @cached_property
    def _coarse_tree(self) -> tuple[MergeTree, Ints, Ints]:
        """The tree of the last merges, the leaf here that each of its leaves is, and each leaf's index there.

        Dragging a cut then repeats only those merges.
        """
        merges = slice(self.leaf_count - _COARSE_REGION_COUNT, None)
        leaves = np.unique(self.pairs[merges]).astype(np.int32)
        indices = np.zeros(self.leaf_count, np.int32)
        indices[leaves] = np.arange(len(leaves))
        leaf_indices = indices.take(self.find_representatives(_COARSE_REGION_COUNT))
        return MergeTree(indices[self.pairs[merges]], self.costs[merges]), leaves, leaf_indices


def compute_log_spaced_counts(max_count: int) -> list[int]:
    """Return up to 56 distinct region counts from 1 to `max_count`, evenly spaced on a logarithmic scale."""
    return np.unique(np.rint(np.geomspace(1, max(max_count, 1), 56)).astype(int)).tolist()
