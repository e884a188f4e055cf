"""The neighbours of a region, with their colour and centroid distances from it."""

import math

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.image import Image
from segstudio.core.partition import Partition


def compute_neighbour_table(image: Image, partition: Partition, stats: Table, label: int) -> Table:
    """Return a table of the regions that share a pixel edge with region `label`, in ascending colour distance.

    `stats` is the region table of `partition`. The column `shared_border` counts pixel edges.
    """
    (left, top, _, _), factor = image.slide_region or ((0, 0, 0, 0), 1)
    x0, y0, x1, y1 = (
        math.ceil((stats[bound][label - 1] - origin) / factor)
        for bound, origin in (("x0", left), ("y0", top), ("x1", left), ("y1", top))
    )
    labels = partition.get_labels_in(np.s_[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1])
    is_inside = labels == label
    border_lengths = np.zeros(partition.count + 1, np.int64)
    for pixels, neighbours in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        is_border = is_inside[pixels] != is_inside[neighbours]
        border_lengths += np.bincount(
            labels[pixels][is_border] - label + labels[neighbours][is_border], minlength=len(border_lengths)
        )
    rows = np.flatnonzero(border_lengths[1:])

    def compute_distances(column_names: list[str]) -> np.ndarray:
        with np.errstate(over="ignore"):  # `hypot` overflows only if the distance itself exceeds float64.
            return np.asarray(np.hypot.reduce([stats[name][rows] - stats[name][label - 1] for name in column_names]))

    colour_channels = image.channel_keys if image.is_multichannel else ("lab_l", "lab_a", "lab_b")
    table = {
        "label": rows + 1,
        "colour_distance": compute_distances([f"mean_{name}" for name in colour_channels]),
        "centroid_distance": compute_distances(["centroid_x", "centroid_y"]),
        "shared_border": border_lengths[rows + 1] * factor,
    }
    order = np.argsort(table["colour_distance"], kind="stable")
    return {name: column[order] for name, column in table.items()}
