"""Measurements of selected regions that are computed on demand."""

from typing import NamedTuple

from segstudio.core.arrays import Bools, Table
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.measure.histograms import ChannelHistograms, compute_channel_histograms
from segstudio.engine.measure.neighbours import compute_neighbour_table
from segstudio.engine.measure.texture import Texture, compute_region_texture
from segstudio.engine.runtime.context import RunContext


class RegionDetail(NamedTuple):
    """The histograms, texture and neighbours of a region, as `Segmentation.inspect` returns them.

    Attributes
    ----------
    channels : ChannelHistograms
        `channels.counts` holds one histogram per channel, as (channels, bins).
    texture : Texture
        The mean filter `energies`, and the histogram of gradient `directions`.
    neighbours : dict of str to ndarray
        The columns `label`, `colour_distance`, `centroid_distance` and `shared_border`, with one row per neighbour.
    """

    channels: ChannelHistograms
    texture: Texture
    neighbours: Table


def compute_region_detail(
    image: Image, partition: Partition, stats: Table, is_selected: Bools, label: int, context: RunContext
) -> RegionDetail:
    """Return the histograms and texture of the regions that `is_selected` marks, and the neighbours of `label`.

    `is_selected` is indexed by label, and `stats` is the region table of `partition`.
    """
    return RegionDetail(
        compute_channel_histograms(image, partition, is_selected, context),
        compute_region_texture(image, partition, is_selected, context),
        compute_neighbour_table(image, partition, stats, label),
    )
