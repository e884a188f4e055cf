"""Converting masks that overlap and leave gaps into a partition with a merge tree."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Bools, Floats
from segstudio.core.mask import Mask
from segstudio.core.partition import Partition
from segstudio.engine.graph.agglomeration import merge_regions
from segstudio.engine.graph.region_graph import build_region_graph, compute_region_means
from segstudio.engine.masks.boxes import get_box_slices
from segstudio.engine.regions.connected_components import absorb_fragments, find_connected_components
from segstudio.engine.runtime.context import RunContext

_MIN_AREA_FRACTION = 2e-4
_COLOUR_WEIGHT = 0.03


def create_partition(masks: Sequence[Mask], planes: Floats, valid: Bools | None, context: RunContext) -> Partition:
    """Return the regions that result from painting `masks`, the largest first, with a Ward merge tree over them.

    Neighbouring regions merge first if the same masks cover them, and next if their means of the colour `planes`
    (F, H, W) are close. Pixels outside `valid` get label 0.
    """
    labels = np.ones(planes.shape[1:], np.int32)
    for label, mask in enumerate(sorted(masks, key=lambda mask: -mask.area), 2):
        context.check_cancelled()
        labels[get_box_slices(mask.box)][mask.to_array(mask.box)] = label
    if valid is not None:
        labels[~valid] = 0
    components = find_connected_components(labels, context)
    colours = compute_region_means(labels, len(masks) + 1, planes)[1]
    is_large = components.areas >= _MIN_AREA_FRACTION * labels.size
    region_count = len(absorb_fragments(components, is_large, colours.astype(np.float32), labels, context))
    graph = build_region_graph(Partition(labels, region_count), planes, context)
    covered_areas = [
        np.bincount(labels[get_box_slices(mask.box)][mask.to_array(mask.box)], minlength=region_count + 1)[1:]
        for mask in masks
    ]
    means = np.column_stack([_COLOUR_WEIGHT * graph.means, *(areas / graph.areas for areas in covered_areas)])
    return Partition(labels, region_count, merge_regions(graph._replace(means=means), "ward", False, context))
