"""A division of an image into regions, which is the output of a segmentation method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from segstudio.core.arrays import Ints, as_read_only
from segstudio.core.merge_tree import MergeTree


@dataclass(frozen=True, eq=False)
class Partition:
    """Base regions, and optionally a merge tree over them with the region count at which it is cut.

    A base label identifies a base region. A label, from 1 to `count`, identifies a region after the cut.
    """

    base: Ints
    """(H, W): every label from 1 to `base_count`, and 0 outside any region. Label `i + 1` is the tree's leaf `i`."""
    base_count: int
    tree: MergeTree | None = None
    requested_count: int | None = None
    """The region count at which `tree` is cut, or None to keep the base regions."""
    connected: bool = True
    """Whether every region is one connected component. Otherwise the regions are clusters."""
    min_area: float = 0
    """The area in pixels below which the method merges a region into a neighbour."""
    chosen_values: Mapping[str, float | str] = field(default_factory=dict)
    """By parameter name, what the method chose for an unset or "auto" parameter: a number, or text to display."""
    working_shape: tuple[int, int] | None = None
    """The (height, width) to which the method itself reduced the image, if it did."""
    unfiltered_count: int | None = None
    """The number of regions before the method merged those under its minimum size, if it reports that."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "base", as_read_only(self.base))

    @classmethod
    def from_labels(cls, labels: Ints) -> Partition:
        """Return the partition of external `labels` (H, W), which need not be consecutive or connected."""
        return cls(labels, int(labels.max()), connected=False)

    @property
    def count(self) -> int:
        """The number of regions after the cut."""
        return self.base_count if self.requested_count is None else min(self.requested_count, self.base_count)

    def cut(self, region_count: int) -> Partition:
        """Return a copy whose tree is cut into `region_count` regions."""
        return replace(self, requested_count=region_count)

    @cached_property
    def base_representatives(self) -> Ints:
        """For each base label, the base label that represents its region. These are stable across cuts."""
        representatives = np.arange(self.base_count + 1, dtype=np.int32)
        if self.tree is not None and self.count < self.base_count:
            representatives[1:] = self.tree.find_representatives(self.count) + 1
        return as_read_only(representatives)

    @cached_property
    def region_representatives(self) -> Ints:
        """For each label, the base label that represents its region."""
        return as_read_only(
            np.flatnonzero(self.base_representatives == np.arange(self.base_count + 1)).astype(np.int32)
        )

    @cached_property
    def label_lookup(self) -> Ints:
        """For each base label, the label of its region."""
        label_by_representative = np.zeros(self.base_count + 1, np.int32)
        label_by_representative[self.region_representatives] = np.arange(self.count + 1)
        return as_read_only(label_by_representative.take(self.base_representatives))

    def get_labels_in(self, index: slice | tuple[slice, slice]) -> Ints:
        """Return the labels at `index`, a slice of rows or (rows, columns), without computing the full label image."""
        base_labels = self.base[index]
        return base_labels if self.count == self.base_count else as_read_only(self.label_lookup[base_labels])

    def get_label_at(self, x: int, y: int) -> int:
        """Return the label of the pixel (`x`, `y`)."""
        return int(self.label_lookup[self.base[y, x]])

    def get_labels_at(self, points: Ints) -> Ints:
        """Return the labels at `points` (N, 2), each of which is (x, y)."""
        return self.label_lookup[self.base[points[:, 1], points[:, 0]]]
