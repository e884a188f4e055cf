"""The contingency table of two label images: how many pixels each pair of regions has in common."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Doubles, Ints, as_read_only, sum_by_group
from segstudio.engine.runtime.jit import int64, kernel
from segstudio.engine.runtime.thread_pool import get_core_count, parallel_map, split_into_row_chunks

_CHUNK_PIXELS = 500_000


class ContingencyTable(NamedTuple):
    """A sparse contingency table, with one entry per pair of a result region and a reference region that overlap."""

    result_labels: Array
    reference_labels: Array
    intersections: Doubles
    """Each entry's intersection area in pixels."""
    result_areas: Doubles
    """The area of each result region, indexed by label."""
    reference_areas: Doubles
    """The area of each reference region, indexed by label."""

    @classmethod
    def from_labels(cls, labels: Ints, reference: Ints, valid: Bools | None = None) -> ContingencyTable:
        """Return the table of `labels` against `reference`, both (H, W), over the pixels that `valid` marks."""

        def count_chunk_pairs(rows: slice) -> tuple[Array, Array, Doubles]:
            result_labels, reference_labels = (
                as_read_only(label_image[rows].ravel() if valid is None else label_image[rows][valid[rows]])
                for label_image in (labels, reference)
            )
            starts = np.empty(len(result_labels) + 1, np.int32)
            starts = starts[: _find_label_changes(result_labels, reference_labels, starts)]
            return _sum_duplicate_entries(
                result_labels[starts], reference_labels[starts], np.diff(starts, append=len(result_labels))
            )

        height, width = labels.shape
        chunk_tables = parallel_map(
            count_chunk_pairs, split_into_row_chunks(height, width, _CHUNK_PIXELS // width + 1), get_core_count()
        )
        return cls._from_entries(*map(np.concatenate, zip(*chunk_tables, strict=True)))

    @classmethod
    def _from_entries(cls, result_labels: Array, reference_labels: Array, intersections: Doubles) -> ContingencyTable:
        """Return the table of the given entries, summing duplicates."""
        result_labels, reference_labels, intersections = _sum_duplicate_entries(
            result_labels, reference_labels, intersections
        )
        return cls(
            result_labels,
            reference_labels,
            intersections,
            sum_by_group(result_labels, intersections),
            sum_by_group(reference_labels, intersections),
        )

    def relabel_result(self, lookup: Ints) -> ContingencyTable:
        """Return the table after each result label `i` becomes `lookup[i]`, without a pass over the pixels."""
        return self._from_entries(lookup[self.result_labels], self.reference_labels, self.intersections)

    @property
    def total_area(self) -> float:
        """The number of pixels counted."""
        return float(self.intersections.sum())

    @property
    def ious(self) -> Doubles:
        """Each entry's intersection over union."""
        return self.intersections / (
            self.result_areas[self.result_labels] + self.reference_areas[self.reference_labels] - self.intersections
        )

    def find_best_matches(self) -> tuple[Ints, Ints]:
        """Return, indexed by label, the reference region that overlaps each result region most, and the reverse."""
        order = np.argsort(self.intersections, kind="stable")
        result_matches = np.zeros(len(self.result_areas), np.int32)
        reference_matches = np.zeros(len(self.reference_areas), np.int32)
        result_matches[self.result_labels[order]], reference_matches[self.reference_labels[order]] = (
            self.reference_labels[order],
            self.result_labels[order],
        )
        return result_matches, reference_matches

    def find_background_regions(self) -> Bools:
        """Return, indexed by result label, whether the region stands for the background.

        That is label 0. In a result without that label, it is each region that is mostly the reference's label 0.
        """
        if self.result_areas[:1].any():
            return np.arange(len(self.result_areas)) == 0
        return (
            2 * sum_by_group(self.result_labels, self.intersections * (self.reference_labels == 0)) > self.result_areas
        )

    def compute_conditional_entropy(self, condition_areas: Doubles) -> float:
        """Return the entropy in bits of one labelling conditioned on the other.

        `condition_areas` holds, for each entry, the area of its region in the conditioning labelling.
        """
        return float(np.sum(self.intersections * np.log2(condition_areas / self.intersections))) / self.total_area

    def count_pixel_pairs(self) -> tuple[float, float, float, float]:
        """Count the pixel pairs within one region: in both labellings, in the result and in the reference.

        The fourth value returned is the number of all pixel pairs.
        """
        joint_pairs, result_pairs, reference_pairs = (
            float(np.sum(areas * (areas - 1))) / 2
            for areas in (self.intersections, self.result_areas, self.reference_areas)
        )
        return joint_pairs, result_pairs, reference_pairs, self.total_area * (self.total_area - 1) / 2

    def measure_foreground(self) -> tuple[float, float]:
        """Return the intersection area of the two foregrounds (labels above 0), and the sum of their areas."""
        intersection = self.intersections[(self.result_labels > 0) & (self.reference_labels > 0)].sum()
        return float(intersection), float(self.result_areas[1:].sum() + self.reference_areas[1:].sum())


def _sum_duplicate_entries(
    result_labels: Array, reference_labels: Array, counts: Array
) -> tuple[Array, Array, Doubles]:
    """Return each distinct pair of labels once, with the sum of its `counts`."""
    column_count = int(reference_labels.max(initial=0)) + 1
    keys = result_labels.astype(np.int64) * column_count + reference_labels
    if keys.max(initial=0) < 16 * len(keys):
        pairs = np.flatnonzero(table := sum_by_group(keys, counts))
        intersections = table[pairs]
    else:
        pairs, pair_indices = np.unique(keys, return_inverse=True)
        intersections = sum_by_group(pair_indices, counts)
    return pairs // column_count, pairs % column_count, intersections


@kernel
def _find_label_changes(result_labels: Ints, reference_labels: Ints, starts: Ints) -> int:
    """Write the indices at which either label changes into `starts`, and return how many there are.

    It writes at every pixel, since a branch would often be mispredicted.
    """
    change_count = np.uint64(0)
    previous_result = -1
    previous_reference = -1
    for pixel in range(len(result_labels)):
        starts[change_count] = pixel
        change_count += np.uint64(
            (result_labels[pixel] != previous_result) | (reference_labels[pixel] != previous_reference)
        )
        previous_result, previous_reference = result_labels[pixel], reference_labels[pixel]
    return int64(change_count)
