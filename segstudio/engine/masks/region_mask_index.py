"""An index that returns a result's regions as masks, at a cost proportional to the region and not to the image."""

from collections.abc import Iterable

import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.mask import EMPTY_MASK, ROW_STRIDE, Mask
from segstudio.core.merge_tree import MergeTree
from segstudio.core.partition import Partition
from segstudio.engine.graph.tree_builder import find_joining_merges
from segstudio.engine.masks.morphology import split_components
from segstudio.engine.regions.connected_components import find_connected_components
from segstudio.engine.runtime.context import RunContext

# One step along the merge tree changes the area by at least this ratio, since a smaller change is hardly visible.
_MIN_STEP_AREA_RATIO = 1.15


class RegionMaskIndex:
    """The row spans of `partition`'s base labels, grouped by connected component.

    One index serves every cut of that partition's merge tree, since all cuts share the base labels.
    """

    def __init__(self, partition: Partition, context: RunContext) -> None:
        components = find_connected_components(partition.base, context, diagonal=True)
        row_offsets, stops, _ = self._spans = components.spans
        rows = np.repeat(np.arange(len(row_offsets) - 1, dtype=np.int64), np.diff(row_offsets)) * ROW_STRIDE
        starts = np.roll(stops, 1)
        starts[row_offsets[:-1]] = 0
        self._toggles = np.column_stack([rows + starts, rows + stops])[
            np.argsort(components.span_components, kind="stable")
        ]
        self._component_offsets = np.append(0, np.bincount(components.span_components).cumsum())
        self._component_by_span, self._base_label_by_component = components.span_components, components.labels
        self._base_areas = np.bincount(components.labels, components.areas)
        if partition.tree:
            # Compile the kernel now, so that the first query, made on the GUI thread, does not block.
            find_joining_merges(partition.tree, np.zeros((1, 2), np.int32))

    def find_region_mask(
        self, partition: Partition, x: int, y: int, use_entire_cluster: bool, tree_steps: int = 0
    ) -> Mask:
        """Return the region of `partition` at pixel (`x`, `y`), or an empty mask if that pixel is invalid.

        With `use_entire_cluster`, return all components of its label, and not only the one at the pixel. A positive
        `tree_steps` selects an ancestor in the merge tree, and a negative one a descendant.
        """
        base_label = int(partition.base[y, x])
        if not base_label:
            return EMPTY_MASK
        if partition.tree is None and not use_entire_cluster:
            start, stop = self._spans.row_starts[y : y + 2]
            span_index = start + self._spans.stops[start:stop].searchsorted(x, "right")
            return self._create_mask(self._component_by_span[None, span_index])
        is_selected = partition.label_lookup == partition.label_lookup[base_label]
        if tree_steps and partition.tree:
            is_selected = self._move_along_tree(partition.tree, base_label, is_selected, tree_steps)
        mask = self._create_mask(np.flatnonzero(is_selected[self._base_label_by_component]))
        if use_entire_cluster or partition.connected:
            return mask
        return next(part for part in split_components(mask) if part.contains_pixel(x, y))

    def create_region_masks(self, partition: Partition, labels: Iterable[int], use_entire_clusters: bool) -> list[Mask]:
        """Return a mask for each of `labels` if `use_entire_clusters`, or else for each connected component."""
        component_labels = partition.label_lookup[self._base_label_by_component]
        order = np.argsort(component_labels, kind="stable")
        offsets = np.append(0, np.bincount(component_labels).cumsum())
        groups = (order[offsets[label] : offsets[label + 1]] for label in labels)
        if partition.tree is None and not use_entire_clusters:
            return [self._create_mask(component[None]) for group in groups for component in group]
        masks = [self._create_mask(group) for group in groups]
        return (
            masks
            if use_entire_clusters or partition.connected
            else [part for mask in masks for part in split_components(mask)]
        )

    def _move_along_tree(self, tree: MergeTree, base_label: int, is_selected: Bools, tree_steps: int) -> Bools:
        """Return which base labels are in the node `tree_steps` above `is_selected` on the path from `base_label`."""
        leaves = np.arange(tree.leaf_count, dtype=np.int32)
        common_ancestors = find_joining_merges(tree, np.column_stack([np.full_like(leaves, base_label - 1), leaves]))
        ancestors, leaf_levels = np.unique(common_ancestors, return_inverse=True)
        areas = np.bincount(leaf_levels, self._base_areas[1:]).cumsum()
        level = int(leaf_levels[is_selected[1:]].max())
        for _ in range(abs(tree_steps)):
            target_area = areas[level] * _MIN_STEP_AREA_RATIO ** np.sign(tree_steps)
            level = min(max(int(areas.searchsorted(target_area)) - (tree_steps < 0), 0), len(ancestors) - 1)
        return np.append(False, leaf_levels <= level)

    def _create_mask(self, components: Array) -> Mask:
        """Return the union of the connected components whose indices are `components`."""
        starts = self._component_offsets[components]
        span_counts = self._component_offsets[components + 1] - starts
        spans = np.repeat(starts - span_counts.cumsum() + span_counts, span_counts) + np.arange(span_counts.sum())
        return Mask.from_crossings(self._toggles[spans].ravel())
